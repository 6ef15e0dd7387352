"""A file's bytes and its text, whatever it was compressed or encoded with."""

import codecs
import io
import re
import stat
from pathlib import Path

from floorline.errors import DataError
from floorline.files import shown
from floorline.formats import table

# Telling Windows-1252 from the other Latin code pages, which spell other letters with its bytes.
#
# Detector libraries take too many Western files for something else,
# and their answers change between
# releases. This only raises a doubt, and only where the Western reading is no language's spelling.

_WESTERN = (
    "àçèéíïòóúü",  # Catalan
    "åæèéóòôø",  # Danish and Norwegian
    "áäèéêëíîïóôöúûü",  # Dutch and Afrikaans
    "äõöüšž",  # Estonian
    "äåéöšž",  # Finnish and Swedish
    "àâæçèéêëîïôœùûüÿ",  # French
    "äéößü",  # German
    "áæðéíóöøúýþ",  # Icelandic and Faroese
    "àèéìíòóùú",  # Italian
    "àáâãçéêíóôõúü",  # Portuguese
    "áéíñóúü",  # Spanish
)
_OTHERS = (
    ("1250", "čćđšž"),  # Croatian or Slovene
    ("1250", "áčďéěíňóřšťúůýž"),  # Czech
    ("1250", "áéíóöőúüű"),  # Hungarian
    ("1250", "ąćęłńóśźż"),  # Polish
    ("1250", "ăâîşţ"),  # Romanian
    ("1250", "áäčďéíĺľňóôŕšťúýž"),  # Slovak
    ("1254", "âçğıîöşûü"),  # Turkish
    ("1257", "āčēģīķļņšūž"),  # Latvian
    ("1257", "ąčęėįšųūž"),  # Lithuanian
)
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
_RARE = re.compile(r"[ðýþšž]|õ(?!e)|º[a-z]")
_ICELANDIC_VOWELS = set("áæéíóú")
_MARKS = set("ªºµ")
_STRAYS = 0.03
"""The share of words, such as foreign names, that may be outside the language's alphabet."""


def rival_reading(sample: bytes) -> tuple[str, bytes] | None:
    """The number of a Windows code page that reads better than 1252, and a word that differs."""
    words = [word for word in dict.fromkeys(_WORD.findall(sample)) if not word.isascii()]
    western = _read(words, "1252")
    if not _is_suspect(western):
        return None
    for page, alphabet in _OTHERS:
        other = _read(words, page)
        strays = sum(not _letters(word) <= set(alphabet) for word in other)
        if strays <= _STRAYS * len(words):
            for word, ours, theirs in zip(words, western, other, strict=True):
                if _letters(theirs) - _letters(ours):
                    return page, word
    return None


def _is_suspect(words: list[str]) -> bool:
    """A file may mix languages, so a mixture counts only within a word, or with a rare letter.

    A rare letter in a name, such as Škoda, says nothing of the text around it.
    """
    spellings = set(map(_letters, words))
    letters = frozenset[str]().union(*spellings)
    if _is_western(letters):
        return "ý" in letters and len(words) > 1 and not letters & _ICELANDIC_VOWELS
    has_rare = any(_RARE.search(word) for word in words if word.islower())
    return has_rare or not all(map(_is_western, spellings))


def _is_western(letters: frozenset[str]) -> bool:
    return any(letters <= set(alphabet) for alphabet in _WESTERN)


def _read(words: list[bytes], page: str) -> list[str]:
    return [word.decode(f"cp{page}", "replace") for word in words]


def _letters(word: str) -> frozenset[str]:
    """Those beyond ASCII, in lower case. The marks in `nº` and `1ª` are none."""
    return frozenset(c for c in word.lower() if c.isalpha() and not c.isascii()) - _MARKS


_TEXT_MARKS = (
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
    for mark, encoding in _TEXT_MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:400]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _western(content: bytes, file: str, line: int) -> str:
    """Text that is not UTF-8 is taken as Windows-1252 or Mac Roman, where it reads as such."""
    sample = content[: 4 * table.MIB]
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
