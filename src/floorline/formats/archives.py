"""Zip files, which hold workbooks and Inspect's logs, opened within the size limits."""

import io
import struct
import zipfile
import zlib

from floorline.errors import DataError
from floorline.formats import table
from floorline.formats.text import unreadable

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


class Archive:
    def __init__(self, content: bytes, file: str) -> None:
        self.content = content
        self.file = file
        try:
            self.zip = zipfile.ZipFile(io.BytesIO(content))
        except (*_FAULTS, OverflowError) as error:
            raise self.damaged(error) from None
        members = self.zip.infolist()
        table.check_unpacked(sum(member.file_size for member in members), len(content), file)
        if any(member.compress_type not in (0, 8, _ZSTANDARD) for member in members):
            raise self.damaged("unknown compression")
        self.names = list(dict.fromkeys(self.zip.namelist()))

    def read(self, name: str) -> bytes:
        """Never more than the size that the archive declares for the member."""
        member = self.zip.getinfo(name)
        try:
            if member.compress_type == _ZSTANDARD:
                return self._zstandard(member)
            with self.zip.open(member) as stream:
                return stream.read(member.file_size + 1)
        except (*_FAULTS, OverflowError) as error:
            raise self.damaged(error) from None

    def _zstandard(self, member: zipfile.ZipInfo) -> bytes:
        """`zipfile` reads this method only from Python 3.14."""
        import zstandard

        lengths = _LOCAL_HEADER.unpack_from(self.content, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        packed = self.content[start : start + member.compress_size]
        try:
            stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            content = stream.read(member.file_size)
        except zstandard.ZstdError as error:
            raise self.damaged(error) from None
        if zlib.crc32(content) != member.CRC:
            raise self.damaged(f"{member.filename} fails its checksum")
        return content

    def damaged(self, cause: object) -> DataError:
        return unreadable(f"is damaged: {cause}", self.file, "Save or download it again.")
