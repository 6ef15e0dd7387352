"""Markdown in which users' text stays text, cut to a size by leaving out what matters least."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from floorline.errors import counted
from floorline.model.escaping import log_line, visible
from floorline.reports.plain import as_text

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;", "`": "&#96;"}
_MARKUP = re.compile(
    r"""[&<>|`\\*~$\#]
    | (?<![^\W_])_ | _(?![^\W_])      # an underscore inside a word marks nothing up
    | (?<![^\W_])\[ | (?<=\])\(       # nor do the brackets of f1[billing]
    | (?<=:): | :(?=//) | (?<=www)\.  # workflow commands and bare links
    """,
    re.VERBOSE | re.IGNORECASE,
)
# GitHub finds mentions and references after it has undone escapes; only a character stops it.
_REFERENCE = re.compile(r"(?<![^\W_])@|@(?=[^\W\d])|\\#(?=\d)")
_FOOTNOTE_ROOM = 400


def escape(value: object, most: int = 1000) -> str:
    """One line that renders as the text itself. It must not be the first thing in a block."""
    text = visible(as_text(value, most))
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), text)
    return _REFERENCE.sub(r"\g<0>&#8203;", text)


def paragraph(text: str) -> str:
    """Text that may open a block, where a dash, a number or a slash would mean something."""
    escaped = escape(text.strip(), 2000)
    return re.sub(r"^(\d*)([^\w\s&\\])", lambda at: f"{at[1]}&#{ord(at[2])};", escaped)


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


@dataclass
class Block:
    """Items between a head and a tail, which are shown only if an item is.

    Blocks of a lower `rank` get room first. `total` counts the items there are, since `items`
    is lazy and may stop short; `noun` names one in the note on what was left out.
    """

    rank: int
    noun: str
    total: int
    items: Iterable[str]
    head: Sequence[str] = ()
    tail: Sequence[str] = ()
    kept: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._rest: Iterator[str] = iter(self.items)
        self._next = next(self._rest, None)

    def take(self, room: int) -> int:
        """Keep as many more items as fit in `room` bytes, and return the bytes used."""
        used = 0
        while self._next is not None:
            frame = [] if self.kept else [*self.head, *self.tail, ""]
            cost = _size([self._next, *frame])
            if used + cost > room:
                break
            used += cost
            self.kept.append(self._next)
            self._next = next(self._rest, None)
        return used


def fenced(rank: int, language: str, lines: Sequence[str]) -> Block:
    """A code block, whose fence is longer than any run of backticks in it."""
    safe = [log_line(as_text(line, 2000)) for line in lines]
    fence = "`" * (1 + max(map(len, re.findall("``+", "\n".join(safe))), default=2))
    return Block(rank, "line", len(safe), safe, [fence + language], [fence])


def fit(opening: Sequence[str], blocks: Sequence[Block], limit: int) -> str:
    """The opening, then the blocks in their order, in at most `limit` bytes of UTF-8."""
    room = limit - _size([*opening, ""]) - _FOOTNOTE_ROOM
    by_rank = sorted(blocks, key=lambda block: block.rank)
    for _, equals in groupby(by_rank, key=lambda block: block.rank):
        share = room // 2  # so that a flood of one kind leaves room for the next
        for block in equals:
            used = block.take(share)
            share, room = share - used, room - used
    for block in by_rank:
        room -= block.take(room)
    lines = [*opening, ""]
    for block in blocks:
        if block.kept:
            lines += [*block.head, *block.kept, *block.tail, ""]
    return "\n".join(lines + _footnote(by_rank))


def _footnote(blocks: Sequence[Block]) -> list[str]:
    missing: Counter[str] = Counter()
    for block in blocks:
        missing[block.noun] += block.total - len(block.kept)
    amounts = ", ".join(counted(number, noun) for noun, number in missing.items() if number)
    if not amounts:
        return []
    return [f"_To fit, this report has left out {amounts}. The HTML report shows more._", ""]


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)
