"""Finding the marked figures in a document, without disturbing a byte of it."""

import bisect
import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from floorline.errors import DataError
from floorline.publishing.code_blocks import RST, code_spans, line_starts

_MARKER = re.compile(
    r"<!--\s{0,80}(?P<slash>/\s?)?floorline(?![\w.'’/]|-(?!->))"
    r"(?:(?P<key>(?:(?!<!--).){0,500}?)-->)?",
    re.IGNORECASE | re.DOTALL,
)
_RST_MARKER = re.compile(
    r"(?<![^\r\n\ufeff])[ \t]*\.\. floorline (?P<key>[^\r\n:]*:[^\r\n]*)"
    r"(?:\s+\.\. \|[^|\r\n]+\| replace::[ \t]*(?P<figure>[^\r\n]*))?"
)
_WIDE = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class Claim:
    """`text` lies between the markers, from offset `start`; `following` comes after them."""

    key: str
    line: int
    start: int
    text: str
    following: str = ""


@dataclass
class Document:
    """`broken` gives a line and what is wrong there; `examples` counts the markers in code."""

    text: str
    encoding: str
    claims: list[Claim] = field(default_factory=list)
    broken: list[tuple[int, str]] = field(default_factory=list)
    examples: int = 0

    def edited(self, edits: list[tuple[int, int, str]]) -> bytes:
        """The file's bytes, with each stretch from start to end replaced."""
        pieces, done = [], 0
        for start, end, new in sorted(edits):
            pieces += [self.text[done:start], new]
            done = end
        return "".join([*pieces, self.text[done:]]).encode(self.encoding, "surrogateescape")


def read_document(content: bytes, file: str) -> Document:
    document = _decoded(content, file)
    if "floorline" in document.text.lower():
        _Scanner(document, "." + file.rpartition(".")[2].lower()).scan()
    return document


def _decoded(content: bytes, file: str) -> Document:
    """Markers and digits are ASCII, so the bytes of any 8-bit encoding can be kept as they are."""
    encoding = next((name for mark, name in _WIDE.items() if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and content[:400].count(0) * 4 > len(content[:400]):
        is_little = content[1:400:2].count(0) > content[0:400:2].count(0)
        encoding = "utf-16-le" if is_little else "utf-16-be"
    try:
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        return Document(content.decode(encoding, errors), encoding)
    except UnicodeError as error:
        raise DataError(
            "cannot-read", "is not a text file", file=file, remedy="Save it as UTF-8."
        ) from error


class _Scanner:
    def __init__(self, document: Document, suffix: str) -> None:
        self.document, self.suffix = document, suffix
        self.starts = line_starts(document.text)[:-1]
        self.is_code = bytearray(len(document.text) + 1)
        for start, end in code_spans(document.text, suffix):
            self.is_code[start:end] = b"\1" * (end - start)

    def scan(self) -> None:
        self._comments()
        if self.suffix in RST:
            self._substitutions()

    def _comments(self) -> None:
        opener: re.Match[str] | None = None
        for marker in self._live(_MARKER):
            if marker["key"] is None:
                self._broken(marker, "the marker does not end with -->")
            elif marker["slash"] and opener:
                self._claim(opener, opener.end(), marker.start(), marker.end())
            elif marker["slash"]:
                self._broken(marker, "the closing marker has no opening one")
            if opener and not marker["slash"]:
                self._broken(opener, "the marker is never closed")
            opener = marker if not marker["slash"] and marker["key"] is not None else None
        if opener:
            self._broken(opener, "the marker is never closed")

    def _substitutions(self) -> None:
        for marker in self._live(_RST_MARKER):
            if marker["figure"] is None:
                self._broken(marker, "no `.. |name| replace:: FIGURE` follows the marker")
            else:
                self._claim(marker, *marker.span("figure"), len(self.document.text))

    def _live(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        for marker in pattern.finditer(self.document.text):
            if not self.is_code[marker.start()]:
                yield marker
            elif not marker.groupdict().get("slash"):
                self.document.examples += 1

    def _claim(self, opener: re.Match[str], start: int, end: int, after: int) -> None:
        text = self.document.text
        if not (key := opener["key"].strip()):
            self._broken(opener, "the marker names no figure")
            return
        if self.document.encoding == "utf-8" and re.search("[\udc80-\udcff]", key):
            key = key.encode(errors="surrogateescape").decode("cp1252", "replace")
        following = text[after : after + 40]
        self.document.claims.append(
            Claim(key, self._line(opener.start()), start, text[start:end], following)
        )

    def _broken(self, marker: re.Match[str], what: str) -> None:
        self.document.broken.append((self._line(marker.start()), what))

    def _line(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset)
