"""Checking a document's marked figures against the published ones."""

import bisect
import codecs
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Context, Decimal
from html.parser import HTMLParser
from itertools import pairwise

from floorline.errors import DataError, suggest
from floorline.formats.text import detect
from floorline.model.findings import Finding

Span = tuple[int, int]
HTML = (".html", ".htm", ".xhtml")
RST = (".rst", ".rest")

_CODE_TAGS = ("pre", "code", "script", "style", "textarea")
_PROSE_BLOCK = re.compile(r'(\s*)(?:(?:!!!|\?\?\?\+?|===) +["\w]|\[\^[^\]\s]+\]:)')
_CELL = re.compile(r"(?:\\.|[^|])+")
_RST_CODE = re.compile(r"\.\. +(?:code|code-block|sourcecode|parsed-literal|doctest) *::")

_MARKER = re.compile(
    r"<!--\s{0,80}(?P<slash>/\s?)?floorline(?![\w.'’/]|-(?!->))"
    r"(?:(?P<key>(?:(?!<!--).){0,500}?)-->)?",
    re.IGNORECASE | re.DOTALL,
)
_RST_MARKER = re.compile(
    r"(?<![^\r\n\ufeff])[ \t]*\.\. floorline (?P<key>[^\r\n:]*:[^\r\n]*)"
    r"(?:\s+\.\. \|[^|\r\n]+\| replace::[ \t]*(?P<figure>[^\r\n]*))?"
)

_LONGEST_FIGURE = 200
_GAP = "[ \u00a0\u2009\u202f]"
_MARKUP = r"</?[A-Za-z][^<>]*>|&#?\w+;"
_PERCENT = re.compile(
    rf"(?:{_GAP}|[\s*_`\\]|{_MARKUP})*?(?:[%％]|&percnt;|&#37;|per ?cent\b)", re.IGNORECASE
)
_NUMBER = re.compile(rf"{_MARKUP}|(?P<number>[-−]?(?:\d|[.,](?=\d))(?:\d|(?:[.,]|{_GAP})(?=\d))*)")
_PLAIN = re.compile(r"(?P<whole>\d*)(?:(?P<point>[.,])(?P<decimals>\d+))?")
_GROUPED = re.compile(
    rf"(?P<whole>[1-9]\d{{0,2}}(?P<gap>[.,]|{_GAP})\d{{3}}(?:(?P=gap)\d{{3}})*)"
    r"(?:(?!(?P=gap))(?P<point>[.,])(?P<decimals>\d+))?"
)
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
_SLACK = Decimal("1e-12")

EXAMPLE = "<!-- floorline SUITE:METRIC -->90.2%<!-- /floorline -->"
_SUGGESTIONS = 20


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
        return "".join([*pieces, self.text[done:]]).encode(self.encoding)


@dataclass
class Checker:
    """Checks one document. With `write`, a wrong figure becomes an edit instead of an error."""

    file: str
    numbers: Mapping[str, float | None]
    write: bool
    findings: list[Finding] = field(default_factory=list)
    edits: list[tuple[int, int, str]] = field(default_factory=list)
    true: int = 0

    def check(self, document: Document) -> None:
        for line, what in document.broken:
            self._broken(line, what)
        for claim in document.claims:
            if (value := self.numbers.get(claim.key)) is None:
                self._unknown(claim)
            elif self.write and not claim.text.strip():
                self._update(claim, 0, 0, first_figure(claim.following, value))
            else:
                self._compare(claim, value)
        self.findings.sort(key=lambda finding: finding.line or 0)

    def _compare(self, claim: Claim, value: float) -> None:
        written = read_figure(claim.text, claim.following, value)
        if written is None:
            self._broken(claim.line, f'"{_brief(claim.text)}" is not one figure')
        elif written.states(value):
            self.true += 1
        elif self.write:
            self._update(claim, written.start, written.end, written.spell(value))
        else:
            right = claim.text[: written.start] + written.spell(value) + claim.text[written.end :]
            self.findings.append(
                Finding.worse(
                    "false-claim",
                    f"{self.file}:{claim.line}: {claim.key} is quoted as {_brief(claim.text)}, "
                    f"but the published figure is {_brief(right)}",
                    "Run the same command with --write, then check that the sentence is still "
                    "true.",
                    file=self.file,
                    line=claim.line,
                )
            )

    def _update(self, claim: Claim, start: int, end: int, new: str) -> None:
        self.edits.append((claim.start + start, claim.start + end, new))
        self.findings.append(
            Finding.note(
                "claim-updated",
                f"{self.file}:{claim.line}: {claim.key} was "
                f"{_brief(claim.text[start:end]) or 'empty'} and is now {_brief(new)}",
                file=self.file,
                line=claim.line,
            )
        )

    def _unknown(self, claim: Claim) -> None:
        if claim.key in self.numbers:
            what, remedy = "is undefined (null)", "Quote a figure that has a value."
        else:
            what, remedy = "is not a published figure", "Use a key that metrics.json contains."
            if len(self.findings) < _SUGGESTIONS:  # each costs a pass over every key
                depth = max(1, claim.key.count(":"))
                remedy = suggest(claim.key, (k for k in self.numbers if k.count(":") <= depth))
        self.findings.append(
            Finding.unjudged(
                "unknown-claim",
                f'{self.file}:{claim.line}: "{_brief(claim.key)}" {what}',
                remedy,
                file=self.file,
                line=claim.line,
            )
        )

    def _broken(self, line: int, what: str) -> None:
        self.findings.append(
            Finding.unjudged(
                "broken-marker",
                f"{self.file}:{line}: {what}",
                f"Write the claim as {EXAMPLE}",
                file=self.file,
                line=line,
            )
        )


def _brief(text: str) -> str:
    """Short, on one line, and free of the stand-ins for bytes that were not UTF-8."""
    return " ".join(text[:120].split())


def read_document(content: bytes, file: str) -> Document:
    document = _decoded(content, file)
    if "floorline" in document.text.lower():
        _Scanner(document, "." + file.rpartition(".")[2].lower()).scan()
    return document


def _decoded(content: bytes, file: str) -> Document:
    """The byte-order mark and line ends are kept, so that `edited` changes no other byte."""
    encoding = (detect(content) or "utf-8").removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be"
    try:
        return Document(content.decode(encoding), encoding)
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
        for marker in self._outside_code(_MARKER):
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
        for marker in self._outside_code(_RST_MARKER):
            if marker["figure"] is None:
                self._broken(marker, "no `.. |name| replace:: FIGURE` follows the marker")
            else:
                self._claim(marker, *marker.span("figure"), len(self.document.text))

    def _outside_code(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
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
        following = text[after : after + 40]
        self.document.claims.append(
            Claim(key, self._line(opener.start()), start, text[start:end], following)
        )

    def _broken(self, marker: re.Match[str], what: str) -> None:
        self.document.broken.append((self._line(marker.start()), what))

    def _line(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset)


@dataclass(frozen=True)
class QuotedFigure:
    """A figure as a person wrote it, with its precision and its form.

    `start` and `end` bound the number inside the marked text.
    """

    start: int
    end: int
    number: Decimal
    places: int
    percent: bool = False
    point: str = "."
    gap: str = ""
    minus: str = "-"
    leading_zero: bool = True

    def states(self, value: float) -> bool:
        """Whether the value rounds to this figure. At an exact tie, both neighbours are right."""
        half = Decimal(5).scaleb(-self.places - 1)
        return abs(self.number - self._scaled(value)) <= half + _SLACK

    def spell(self, value: float) -> str:
        """The value in this figure's precision and form."""
        rounded = _EXACT.quantize(self._scaled(value), Decimal(1).scaleb(-self.places))
        whole, _, decimals = f"{rounded.copy_abs():,f}".partition(".")
        whole = "" if whole == "0" and not self.leading_zero else whole.replace(",", self.gap)
        sign = self.minus if rounded < 0 else ""
        return sign + whole + (self.point + decimals if decimals else "")

    def _scaled(self, value: float) -> Decimal:
        return Decimal(repr(value)).scaleb(2 if self.percent else 0)


def read_figure(text: str, following: str, value: float) -> QuotedFigure | None:
    """The one number in `text`, or None. A percent sign may be in the text `following` it.

    `1,234` is a thousand and more when `value`, the true figure, is a count or is that large.
    """
    numbers = [found for found in _NUMBER.finditer(text[:_LONGEST_FIGURE]) if found["number"]]
    if len(numbers) != 1 or len(text) > _LONGEST_FIGURE:
        return None
    start, end = numbers[0].span()
    percent = _PERCENT.match(text[end:] + following) is not None
    digits = text[start:end].lstrip("-−")
    minus = text[start:end].removesuffix(digits)
    plain, grouped = _PLAIN.fullmatch(digits), _GROUPED.fullmatch(digits)
    is_large = not percent and (isinstance(value, int) or abs(value) >= 100)
    parts = grouped if grouped and (is_large or not plain) else plain
    if parts is None:
        return None
    gap, decimals = parts.groupdict().get("gap", ""), parts["decimals"] or ""
    whole = parts["whole"].replace(gap, "")
    return QuotedFigure(
        start=start,
        end=end,
        number=Decimal(f"{'-' if minus else ''}0{whole}.{decimals}0"),
        places=len(decimals),
        percent=percent,
        point=parts["point"] or ".",
        gap=gap,
        minus=minus or "-",
        leading_zero=bool(whole),
    )


def first_figure(following: str, value: float) -> str:
    """What an empty marker is filled with."""
    percent = _PERCENT.match(following) is not None
    places = 0 if isinstance(value, int) else 1 if percent else 3
    return QuotedFigure(0, 0, Decimal(0), places, percent).spell(value)


def line_starts(text: str) -> list[int]:
    """The offset of each line, and last that of the end."""
    return [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text)), len(text)]


def code_spans(text: str, suffix: str) -> list[Span]:
    """The stretches of code, where a marker is an example and not a claim, in no order.

    Anything but HTML and reStructuredText is Markdown.
    """
    starts = line_starts(text)
    lines = [text[start:end] for start, end in pairwise(starts)]
    if suffix.lower() in HTML:
        return _html_code(text)
    if suffix.lower() in RST:
        return list(_rst_code(lines, starts))
    spans = list(_markdown_code(text, lines, starts))
    return spans + _html_code(_blanked(text, spans))


def _markdown_code(text: str, lines: Sequence[str], starts: Sequence[int]) -> Iterator[Span]:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    tokens = parser.parse("".join(_unindented(lines)).removeprefix("\ufeff"))
    rows = {token.map[0] for token in tokens if token.map and token.type == "tr_open"}
    for kind, first, last in dict.fromkeys((t.type, t.map[0], t.map[1]) for t in tokens if t.map):
        if kind in ("fence", "code_block"):
            yield starts[first], starts[last]
        elif kind == "tr_open":
            for cell in _CELL.finditer(text, starts[first], starts[last]):
                yield from _backticks(text, *cell.span())
        elif kind == "inline" and first not in rows:
            yield from _backticks(text, starts[first], starts[last])


def _unindented(lines: Sequence[str]) -> Iterator[str]:
    """The body of a footnote, or a MkDocs admonition or tab, is prose, though indented."""
    depths = [0]
    for line in lines:
        line = line.expandtabs(4)
        while line.strip() and not line.startswith(" " * depths[-1]):
            depths.pop()
        yield line[depths[-1] :] if line.strip() else line
        if opener := _PROSE_BLOCK.match(line):
            depths.append(len(opener[1]) + 4)


def _backticks(text: str, start: int, end: int) -> Iterator[Span]:
    """A run of backticks opens code, and the next run of the same length closes it."""
    runs = list(re.compile("`+").finditer(text, start, end))
    waiting: dict[str, deque[re.Match[str]]] = defaultdict(deque)
    for run in runs:
        waiting[run[0]].append(run)
    for run in runs:
        later = waiting[run[0]]
        later.popleft()
        if run.start() >= start and later and text[run.start() - 1 : run.start()] != "\\":
            start = later[0].end()
            yield run.start(), start


def _rst_code(lines: Sequence[str], starts: Sequence[int]) -> Iterator[Span]:
    """Literal blocks, code directives and inline literals."""
    code_below: int | None = None
    for line, start in zip(lines, starts, strict=False):
        words = line.strip().removeprefix("\ufeff")
        indent = len(line.expandtabs()) - len(line.expandtabs().lstrip())
        if not words or (code_below is not None and indent > code_below):
            yield start, start + len(line)
            continue
        opens = _RST_CODE.match(words) or (words.endswith("::") and not words.startswith(".. "))
        bullet = re.match(r"(?:[-*+]|\d+\.|#\.) +|", words)
        code_below = indent + (bullet.end() if bullet else 0) if opens else None
        for literal in re.finditer(r"``.{1,1000}?``", line):
            yield start + literal.start(), start + literal.end()


def _blanked(text: str, spans: list[Span]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


class _CodeElements(HTMLParser):
    """Collects the elements that contain code. One that is never closed hides nothing."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.opened: dict[str, int] = {}
        self.spans: list[Span] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _CODE_TAGS:
            self.opened[tag] = self._here()

    def handle_endtag(self, tag: str) -> None:
        if tag in self.opened:
            self.spans.append((self.opened.pop(tag), self._here()))

    def _here(self) -> int:
        line, column = self.getpos()
        return self.starts[line - 1] + column


def _html_code(text: str) -> list[Span]:
    elements = _CodeElements(text)
    elements.feed(text.replace("<![", "<!-"))  # the parser raises on an unknown `<![...`
    return elements.spans
