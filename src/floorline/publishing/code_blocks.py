"""Where a document shows code, so that a marker there is an example and not a claim."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser
from itertools import pairwise

Span = tuple[int, int]
HTML = (".html", ".htm", ".xhtml")
RST = (".rst", ".rest")

_CODE_TAGS = ("pre", "code", "script", "style", "textarea")
_PROSE_BLOCK = re.compile(r'(\s*)(?:(?:!!!|\?\?\?\+?|===) +["\w]|\[\^[^\]\s]+\]:)')
_CELL = re.compile(r"(?:\\.|[^|])+")
_RST_CODE = re.compile(r"\.\. +(?:code|code-block|sourcecode|parsed-literal|doctest) *::")


def line_starts(text: str) -> list[int]:
    """The offset of each line, and last that of the end."""
    return [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text)), len(text)]


def code_spans(text: str, suffix: str) -> list[Span]:
    """The stretches of code, in no order. Anything but HTML and reStructuredText is Markdown."""
    starts = line_starts(text)
    lines = [text[start:end] for start, end in pairwise(starts)]
    if suffix.lower() in HTML:
        return _html(text)
    if suffix.lower() in RST:
        return list(_rst(lines, starts))
    spans = list(_markdown(text, lines, starts))
    return spans + _html(_blanked(text, spans))


def _markdown(text: str, lines: Sequence[str], starts: Sequence[int]) -> Iterator[Span]:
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


def _rst(lines: Sequence[str], starts: Sequence[int]) -> Iterator[Span]:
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
    """Collects the elements that hold code. One that is never closed hides nothing."""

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


def _html(text: str) -> list[Span]:
    elements = _CodeElements(text)
    elements.feed(text.replace("<![", "<!-"))  # the parser raises on an unknown `<![...`
    return elements.spans
