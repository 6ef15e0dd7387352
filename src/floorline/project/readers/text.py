"""A file's bytes and its text, whatever it was compressed or encoded with."""

import codecs
import io
import re
import stat
from pathlib import Path

from floorline.errors import DataError
from floorline.project.files import shown
from floorline.project.readers import limits
from floorline.project.readers.code_pages import rival_reading

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAVE_AS_UTF8 = "Save the file as UTF-8."
_OTHER_SCRIPT = rb"[\x80-\xff]{4,}|(?:\x83[\x40-\x96]){2,}"  # the second is Shift-JIS katakana
_SIGN_IN_A_WORD = rb"[a-z\xe0-\xff][\xb3\xb9\xbe\xbf][a-z\xe0-\xff]"  # letters in Windows-1250


def read_text(path: Path, root: Path) -> str:
    """The text of a file in any usual encoding, with LF line ends. Raises DataError."""
    return as_utf8(read_bytes(path, root), shown(path, root)).decode()


def read_bytes(path: Path, root: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    file = shown(path, root)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not an ordinary file")
        if status.st_size > limits.FILE_BYTES:
            raise limits.exceeded(f"is over {limits.FILE_BYTES // limits.MIB:,} MiB", file)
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
            while stream.read(limits.MIB):
                limits.check_unpacked(stream.tell(), len(packed), file)
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(f"is damaged gzip: {error}", file, "Compress it again.") from None


def as_utf8(content: bytes, file: str) -> bytes:
    """The same text as valid UTF-8, with no byte-order mark and with LF line ends."""
    if wide := _wide_encoding(content):
        try:
            content = content.decode(wide).encode()
        except UnicodeDecodeError:
            raise unreadable(f"is damaged {wide.upper()}", file, _SAVE_AS_UTF8) from None
    elif not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError as error:
            content = _western(content, file, content.count(b"\n", 0, error.start) + 1).encode()
    if not content.isascii():  # files joined with `cat` keep each one's mark
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removesuffix(b"\x1a")


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:400]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _western(content: bytes, file: str, line: int) -> str:
    """Text that is not UTF-8 is taken as Windows-1252 or Mac Roman, where it reads as such."""
    sample = content[: 4 * limits.MIB]
    if re.search(rb"[\x00-\x06\x0e-\x19]", sample[:4096]):
        raise unreadable("is not a text file", file, "Export it as CSV or JSON Lines.")
    high = len(sample) - len(sample.decode("ascii", "ignore"))
    valid = len(sample.decode("utf-8", "ignore").encode()) - (len(sample) - high)
    if valid > high / 2 or content.startswith(codecs.BOM_UTF8):
        raise unreadable("mixes UTF-8 with another encoding", file, _SAVE_AS_UTF8, line)
    foreign = sum(map(len, re.findall(_OTHER_SCRIPT, sample)))
    if foreign > high / 3 or len(re.findall(_SIGN_IN_A_WORD, sample)) > max(1, high / 20):
        raise unreadable("is neither UTF-8, UTF-16 nor Windows-1252", file, _SAVE_AS_UTF8, line)
    mac_letters = len(re.findall(rb"[a-z][\x81\x87-\x90\x9a\x9d\x9f]|[\x8e\x9f][a-z]", sample))
    if mac_letters > len(re.findall(rb"[\xdf-\xff]", sample)):
        return content.decode("mac_roman")
    if rival := rival_reading(sample):
        page, word = rival
        ours, theirs = (word[:40].decode(f"cp{number}", "replace") for number in (1252, page))
        raise unreadable(
            f'is not UTF-8, and may be Windows-{page} ("{theirs}") or Windows-1252 ("{ours}")',
            file,
            _SAVE_AS_UTF8,
            sample.count(b"\n", 0, sample.index(word)) + 1,
        )
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError:
        raise unreadable("is in an unknown encoding", file, _SAVE_AS_UTF8, line) from None


def whole_characters(text: str) -> str:
    """Escapes can spell half a surrogate pair, which no report could then be written with."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
