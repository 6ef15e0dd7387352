"""What every reader is asked, what it gives back, and how much a file may hold."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from floorline.errors import DataError
from floorline.model.findings import Finding

Row = dict[str, Any]
Lines = Callable[[int], int | None]

# How much a data file may hold. docs/reference/files.md lists the same figures.
MIB = 1 << 20
FILE_BYTES = 1024 * MIB
LINE_BYTES = 32 * MIB
LINES = 10_000_000
COLUMNS = 16_384
CELLS = 50_000_000
DEPTH = 100
ALIASED_VALUES = 1_000_000
ALIASED_BYTES = 256 * MIB
UNPACKED_FREELY = 64 * MIB
UNPACKED_RATIO = 200


def folded(name: str) -> str:
    """A column's name without what people vary: letter case, spaces, `_` and `-`.

    A leading `__` marks another tool's own column, such as promptfoo's `__expected`, and stays.
    """
    plain = unicodedata.normalize("NFKC", name).casefold()
    words = re.sub(r"[\s_\-\u200b\ufeff]+", " ", plain).strip()
    return f"__{words}" if plain.lstrip().startswith("__") else words


@dataclass(frozen=True)
class Request:
    """What the caller looks for, by which a reader tells a header from a title.

    `file` names the file in messages. `names` are the folded names of the columns wanted, `rows`
    is `fields.rows`, and `ids` are the case ids when outputs are read. `encoding` is that of a
    file which is not Unicode. `header` names the columns of a file that has no header.
    """

    file: str
    side: Literal["cases", "outputs"] = "cases"
    names: frozenset[str] = frozenset()
    rows: str | None = None
    ids: Collection[str] = ()
    encoding: str | None = None
    header: Sequence[str] = ()

    def hits(self, names: Iterable[object]) -> int:
        """How many of the wanted columns are among `names`."""
        short = (name for name in names if isinstance(name, str) and len(name) < 500)
        return len(self.names.intersection(map(folded, short)))

    def malformed(self, what: str, remedy: str, line: int | None = None) -> DataError:
        return malformed(what, self.file, remedy, line)


def malformed(what: str, file: str, remedy: str, line: int | None = None) -> DataError:
    return DataError("malformed-file", what, file=file, line=line, remedy=remedy)


def no_line(index: int) -> None:
    return None


@dataclass
class Table:
    """A file's rows. An empty cell is None. `line` gives the line on which a row starts.

    Some formats name no columns: `keys` are then the ids that the format itself gives, and
    `values` each row taken whole. `blank_tail` counts the empty lines dropped from the end.
    `id_columns` are a harness's other names for a case, any of which the cases may use.
    """

    file: str
    rows: list[Row]
    line: Lines = no_line
    header: Sequence[str] = ()
    keys: list[str] | None = None
    values: list[Any] | None = None
    blank_tail: int = 0
    harness: str | None = None
    id_columns: Sequence[str] = ()
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def columns(self) -> Sequence[str]:
        if self.header or not self.rows:
            return self.header
        first = self.rows[0]
        return [*first, *sorted(set().union(*self.rows).difference(first))]

    @cached_property
    def by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(folded(column), []).append(column)
        return found

    @property
    def is_bare(self) -> bool:
        """The rows are plain values, so there is no column that `fields` could name."""
        return self.values is not None and list(self.columns) == ["value"]

    def place(self, index: int) -> str:
        line = self.line(index)
        if line:
            return f"line {line}"
        return f'"{self.keys[index]}"' if self.keys else f"row {index + 1}"


def of_values(
    file: str, values: list[Any], line: Lines = no_line, keys: list[str] | None = None
) -> Table:
    """A table of JSON values: objects are rows, and anything else is a row's `value`."""
    kinds = set(map(type, values))
    if kinds <= {dict}:
        return Table(file, values, line, keys=keys, values=None if keys is None else values)
    table = Table(file, [v if type(v) is dict else {"value": v} for v in values], line, keys=keys)
    if dict in kinds and keys is None:
        index = next(i for i, value in enumerate(values) if type(value) is not dict)
        raise malformed(
            f"{table.place(index)} is not an object, as the other rows are",
            file,
            "Make every row an object, or remove this one.",
            line(index),
        )
    table.values = values
    return table


def exceeded(what: str, file: str, line: int | None = None) -> DataError:
    return DataError(
        "over-limit",
        what,
        file=file,
        line=line,
        remedy="Check that this is the right file. If it is, split it or leave the bulk out.",
    )


def too_deep(file: str, line: int | None = None) -> DataError:
    return exceeded(f"values are nested more than {DEPTH} deep", file, line)


def too_long(file: str, line: int | None = None) -> DataError:
    return exceeded(f"a line or cell is longer than {LINE_BYTES // MIB} MiB", file, line)


def check_unpacked(unpacked: int, packed: int, file: str) -> None:
    """Refuse a compressed file that grows beyond what real data does."""
    most = min(FILE_BYTES, max(UNPACKED_FREELY, UNPACKED_RATIO * packed))
    if unpacked > most:
        raise exceeded(f"unpacks to more than {most // MIB:,} MiB", file)


def check_shape(rows: int, columns: int, file: str) -> None:
    for count, most, noun in (
        (rows, LINES, "rows"),
        (columns, COLUMNS, "columns"),
        (rows * columns, CELLS, "cells"),
    ):
        if count > most:
            raise exceeded(f"has more than {most:,} {noun}", file)


def is_too_deep(values: list[Any]) -> bool:
    """Whether any of `values` nests lists and objects beyond the limit."""
    for _ in range(DEPTH + 1):
        values = [value for value in values if type(value) in (dict, list)]
        if not values:
            return False
        values = [x for value in values for x in (value.values() if type(value) is dict else value)]
    return True
