"""Which column of a table plays which role, and finding it by the name that a user gave it."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any, Literal

from floorline.errors import DataError, listed
from floorline.files import shown
from floorline.formats import paths
from floorline.formats.delimited import no_header_remedy
from floorline.formats.registry import read_table
from floorline.formats.table import Request, Table, folded
from floorline.graders.support.values import structured
from floorline.model.suites import Fields, names_of

ROLES = ("id", "input", "expected", "output", "trial", "output_id")
_ABSENT = object()
_USUAL_NAMES = {
    "id": ("id", "key", "uid", "qid", "name"),
    "input": ("input", "question", "query", "prompt", "text"),
    "expected": ("expected", "gold", "gt", "truth", "label", "reference", "target", "answer"),
    "output": ("output", "pred", "response", "actual", "returned", "reward", "score", "answer"),
}


@dataclass(frozen=True)
class Layout:
    """How a suite's files are laid out.

    `columns` are the slice columns. `gold_columns` make up the gold where no `expected` is.
    `encoding` is that of a file which is not Unicode. `extract_gold` is the grader's option.
    """

    root: Path
    fields: Fields = field(default_factory=Fields)
    exclude: Mapping[str, Any] = field(default_factory=dict)
    gold_columns: Sequence[str] = ()
    columns: Sequence[str] = ()
    needs_gold: bool = True
    needs_input: bool = False
    encoding: str | None = None
    output_paths: Sequence[str] = ()
    context_paths: Sequence[str] = ()
    """These two are what graders read of an output, which a file may have in columns."""
    gold_paths: Sequence[str] = ()
    """The gold of each of several graders."""
    extract_gold: str | None = None
    has_cases: bool = True
    in_memory: Mapping[str, Table] = field(default_factory=dict)

    def named(self, role: str) -> list[str]:
        """The columns that `fields` gives a role; none if it leaves the role alone."""
        return names_of(getattr(self.fields, role))

    def role_columns(self) -> set[str]:
        """The folded name of every column that has a role."""
        return {folded(name) for role in ROLES for name in self.named(role) or [role]}

    def read(
        self, path: Path, side: Literal["cases", "outputs"], ids: Collection[str] = ()
    ) -> Table:
        if table := self.in_memory.get(path.name):
            return replace(table, findings=[])
        more = (*self.gold_columns, *self.gold_paths, *self.output_paths, *self.context_paths)
        names = {*self.role_columns(), "id", *map(folded, more)}
        names |= {name.partition(".")[0] for name in names}
        file = shown(path, self.root)
        given = self.fields.header if side == "cases" else self.fields.output_header
        header = given.split(",") if isinstance(given, str) else given or ()
        rows = self.fields.rows
        request = Request(file, side, frozenset(names), rows, ids, self.encoding, header)
        return read_table(path, self.root, request)


def find(table: Table, name: str) -> list[Any] | None:
    """Each row's value in a column, or None if no row has it. `a.b` reaches into JSON."""
    if (column := _spelt(table, name)) is not None:
        return list(map(dict.get, table.rows, repeat(column)))
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        if (column := _spelt(table, ".".join(parts[:cut]))) is not None:
            values = [_inside(row.get(column), parts[cut:]) for row in table.rows]
            if any(value is not _ABSENT for value in values):
                return [None if value is _ABSENT else value for value in values]
    return None


def holding(table: Table, wanted: Sequence[str]) -> dict[str, list[Any]]:
    """The columns that these paths name or lead into, of those that the table has."""
    names = (path if _spelt(table, path) else "".join(paths.steps(path)[:1]) for path in wanted)
    return {name: values for name in names if (values := find(table, name)) is not None}


def require(table: Table, name: str, role: str) -> list[Any]:
    values = find(table, name)
    if values is None:
        raise missing(table, name, role)
    return values


def role_values(table: Table, layout: Layout, role: str) -> list[Any] | None:
    """A role's value in each row; a list of columns makes an object.

    A column that `fields` names must be there. One that it leaves to the default need not.
    """
    given = getattr(layout.fields, role)
    if given is None:
        return find(table, role)
    if isinstance(given, str):
        return require(table, given, role)
    return objects(given, [require(table, name, role) for name in given])


def has_role(table: Table, layout: Layout, role: str) -> bool:
    names = layout.named(role) or [role]
    return all(_spelt(table, name) or find(table, name) is not None for name in names)


def objects(names: Sequence[str], columns: Sequence[list[Any]]) -> list[Any]:
    """An object for each row, or None where all of its cells are empty."""
    return [
        dict(zip(names, cells, strict=True)) if cells.count(None) < len(cells) else None
        for cells in zip(*columns, strict=True)
    ]


def missing(table: Table, name: str, role: str) -> DataError:
    """`role` is a key of `fields`, or "exclude"."""
    guess = _likely(table, name, role)
    if role == "exclude":
        remedy = f'Name one of them: exclude = {{ "{guess}" = [...] }}'
    else:
        remedy = (
            f'Name the column: fields = {{ {role} = "{guess}" }}, '
            f'or --field "{role}={guess}" on the command line.'
        )
    if role in ("input", "output") and guess == "COLUMN":
        remedy += " For an object whose keys are columns, give a list of them, or repeat the flag."
    usual = {name for names in _USUAL_NAMES.values() for name in names}
    if table.header and role != "exclude" and usual.isdisjoint(table.by_folded_name):
        remedy += f" {no_header_remedy('outputs' if role.startswith('output') else 'cases')}"
    return DataError(
        "missing-column",
        f'there is no column "{name}"',
        file=table.file,
        details=[f"Columns found: {listed((c[:60] for c in table.columns), 40) or 'none'}."],
        remedy=remedy,
    )


def _likely(table: Table, name: str, role: str) -> str:
    columns = [column for column in table.columns[:200] if len(column) < 100]
    columns = [column for column in columns if not column.startswith("__")]
    others = [column for column in columns if folded(column) not in _USUAL_NAMES]
    if close := difflib.get_close_matches(name, others if name == role else columns, 1, 0.7):
        return close[0]
    for usual in _USUAL_NAMES.get(role.removeprefix("output_"), ()):
        for column in others:
            if any(word.startswith(usual) for word in folded(column).split()):
                return column
    return others[0] if len(others) == 1 else "COLUMN"


def _spelt(table: Table, name: str) -> str | None:
    """The column as the file spells it."""
    if name in table.columns:
        return name
    alike = table.by_folded_name.get(folded(name), [])
    if len(alike) > 1:
        raise DataError(
            "ambiguous-column",
            f'"{name}" could be any of the columns {listed(alike)}',
            file=table.file,
            remedy="Spell the name exactly as the file does, or rename one of the columns.",
        )
    return alike[0] if alike else None


def _inside(value: Any, parts: list[str]) -> Any:
    """The value at a path, also through JSON that is written in a text cell."""
    try:
        return paths.follow(value, parts, folded, structured)
    except LookupError:
        return _ABSENT
