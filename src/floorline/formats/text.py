"""A file's bytes and its text, whatever it was compressed or encoded with."""

import codecs
import io
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError
from floorline.files import shown
from floorline.formats import table
from floorline.model.findings import Finding
from floorline.model.settings import Misfit

_UNICODE = (
    *("utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be"),
)
_WESTERN = {"cp1252": "Windows-1252", "mac-roman": "Mac Roman"}
"""With more candidates than these, chardet takes some Western files for something else."""

_HEAD = 4096
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


@dataclass(frozen=True)
class Decoded:
    """Text as valid UTF-8, with no byte-order mark and with LF line ends.

    `notes` has one finding if the encoding was assumed.
    """

    utf8: bytes
    notes: Sequence[Finding] = ()

    @property
    def text(self) -> str:
        return self.utf8.decode()


def read_text(path: Path, root: Path, encoding: str | None = None) -> str:
    """A file's text, with LF line ends. Raises DataError."""
    return read_decoded(path, root, encoding).text


def read_decoded(path: Path, root: Path, encoding: str | None = None) -> Decoded:
    return decode(read_bytes(path, root), encoding, shown(path, root))


def decode(content: bytes, encoding: str | None = None, file: str = "the file") -> Decoded:
    """`encoding` is that of content which is not Unicode. Raises DataError."""
    found = detect(content)
    used = found if found in _UNICODE else encoding or found
    if used is None:
        raise unreadable("is not a text file", file, "Save it as text, in UTF-8.")
    if used == "utf-8" and _is_utf8(content):
        return Decoded(_normalised(content))
    try:
        text = content.decode(used)
        utf8 = _normalised(text.encode())
    except UnicodeError as error:
        remedy = "Save the file as UTF-8, or set `encoding` to the one that it was saved in."
        raise unreadable(f"is not valid {used}", file, remedy, _line_of(error, used)) from None
    is_assumed = encoding is None and used in _WESTERN
    return Decoded(utf8, [_assumed(utf8.decode(), used, file)] if is_assumed else ())


def detect(content: bytes) -> str | None:
    """The name of the content's codec, or None if it is not text.

    UTF-8 needs no guess, and chardet is slow to load. UTF-16 and UTF-32 can be valid UTF-8 too,
    but then they have zero bytes.
    """
    if b"\0" not in content[:_HEAD] and _is_utf8(content):
        return "utf-8"
    import chardet

    return chardet.detect(
        content,
        max_bytes=len(content),
        include_encodings=[*_UNICODE, *_WESTERN],
        compat_names=False,
    )["encoding"]


def is_unicode(content: bytes) -> bool:
    """Whether the content reads the same whatever `encoding` says."""
    return detect(content) in _UNICODE


def check_encoding(name: str) -> None:
    """Raises Misfit unless `name` is a codec for text."""
    try:
        "text".encode(name)
    except (LookupError, ValueError):
        raise Misfit(
            ["encoding"],
            f'there is no text encoding called "{name}"',
            'Name one that Python knows, such as "gbk", "shift_jis" or "windows-1251".',
        ) from None


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _normalised(utf8: bytes) -> bytes:
    if not utf8.isascii():  # files joined with `cat` keep each one's mark
        utf8 = utf8.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in utf8:
        utf8 = utf8.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return utf8.removesuffix(b"\x1a")


def _line_of(error: UnicodeError, encoding: str) -> int | None:
    if not isinstance(error, UnicodeDecodeError):
        return None
    return error.object[: error.start].decode(encoding, "replace").count("\n") + 1


def _assumed(text: str, encoding: str, file: str) -> Finding:
    """Shows the first word that another encoding would read differently."""
    first = _NOT_ASCII.search(text)
    at = first.start() if first else 0
    letters = r"[\w\x80-\U0010ffff]*"
    before = re.findall(letters, text[max(0, at - 20) : at][::-1])[0][::-1]
    word = before + re.findall(letters, text[at : at + 20])[0]
    return Finding.note(
        "assumed-encoding",
        f'{file}: is not Unicode, so it was read as {_WESTERN[encoding]}, which gives "{word}"',
        "If that word is wrong, save the file as UTF-8, or name its encoding in the suite, such as "
        'encoding = "gbk" (--encoding gbk on the command line).',
        file=file,
        line=text.count("\n", 0, at) + 1,
    )


def read_bytes(path: Path, root: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    file = shown(path, root)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not an ordinary file")
        if status.st_size > table.FILE_BYTES:
            raise table.exceeded(f"is over {table.FILE_BYTES // table.MIB:,} MiB", file)
        content = path.read_bytes()
    except FileNotFoundError:
        raise DataError(
            "file-not-found",
            "there is no such file",
            file=file,
            remedy="Check the path, and that the file is committed or made by an earlier step.",
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise unreadable(f"cannot be read: {cause}", file, "Name a file you can open.") from None
    if content.startswith(b"version https://git-lfs."):
        raise unreadable(
            "is a Git LFS pointer, not the data",
            file,
            "Run `git lfs pull`; in GitHub Actions, give the checkout step `lfs: true`.",
        )
    return _gunzipped(content, file) if content.startswith(b"\x1f\x8b") else content


def unreadable(what: str, file: str, remedy: str, line: int | None = None) -> DataError:
    return DataError("unreadable-file", what, file=file, line=line, remedy=remedy)


def _gunzipped(packed: bytes, file: str) -> bytes:
    """Measured before it is kept, so that a bomb costs no memory."""
    import gzip
    import zlib

    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            while stream.read(table.MIB):
                table.check_unpacked(stream.tell(), len(packed), file)
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(f"is damaged gzip: {error}", file, "Compress it again.") from None


def whole_characters(text: str) -> str:
    """Escapes can spell half a surrogate pair, which no report could then be written with."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
