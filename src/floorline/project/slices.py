"""Which cases share a value of a column."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from floorline.errors import DataError, listed
from floorline.formats.cells import cell_text
from floorline.graders.support.values import structured
from floorline.model.cases import AsRead, Case, Run
from floorline.model.extra import extra_of
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.project.releases import natural

MOST_VALUES = 10_000
BY_ID = "id"
_LOOSELY = re.compile(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])")
"""What people put between words."""
Slices = dict[str, Sequence[int]]
"""The positions of each slice's cases, `overall` first."""


def column_of(slice: str) -> str | None:
    return slice.partition("=")[0] if "=" in slice else None


def names_in(value: Any) -> list[str]:
    """The slice values that a field holds. A list, or a JSON list in a cell, holds several."""
    listed = structured(value)
    return sorted(
        set(filter(None, map(cell_text, listed if isinstance(listed, list) else [value])))
    )


def membership(case: Case, columns: Iterable[str]) -> list[str]:
    return [f"{col}={name}" for col in columns for name in names_in(case.fields.get(col))]


def slices_of(
    read: AsRead, columns: Iterable[str], runs: Sequence[Run] = (), earlier: Sequence[Run] = ()
) -> Slices:
    """Positions are in order of id. A column that the cases lack may stand in the outputs.

    The system chooses those values, so a case also stays in the slice that `earlier` runs gave it.
    """
    slices: Slices = {OVERALL: range(len(read.cases))}
    for column in columns:
        groups = _groups(read, (case.fields.get(column) for case in read.cases), column)
        if not groups:
            sides = [runs, *([run] for run in earlier)]
            values = (
                [n for side in sides for n in _beside_output(c.id, column, side)]
                for c in read.cases
            )
            groups = _groups(read, values, column)
        slices |= {f"{column}={name}": groups[name] for name in sorted(groups, key=natural)}
    return slices


def output_membership(case: str, columns: Iterable[str], runs: Sequence[Run]) -> list[str]:
    return [f"{col}={name}" for col in columns for name in _beside_output(case, col, runs)]


def misspelt_slices(suite: str, slices: Slices, limited: Collection[str]) -> list[Finding]:
    """A case typed `Critical` is not under the floor on `critical`."""
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys([*limited, *slices]):
        spellings[_LOOSELY.sub("", name.casefold())].append(name)
    return [
        Finding.warning(
            "slice-spelt-twice",
            f"{suite}: {names[0]} has a limit, which does not cover {listed(names[1:])}",
            "Spell the value the same way in every case. If the slices differ, give each a limit.",
            suite=suite,
            slice=names[0],
        )
        for names in spellings.values()
        if names[0] in limited and not set(names) <= set(limited)
    ]


def _beside_output(case: str, column: str, runs: Sequence[Run]) -> list[str]:
    for run in runs:
        for record in run.records.get(case, ()):
            if record.extra and column in extra_of(record).get("fields", ()):
                return names_in(extra_of(record)["fields"][column])
    return []


def _groups(read: AsRead, values: Iterable[Any], column: str) -> dict[str, list[int]]:
    by_text: defaultdict[str, list[int]] = defaultdict(list)
    groups: defaultdict[str, list[int]] = defaultdict(list)
    homes = [by_text[value if type(value) is str else _as_list(value)] for value in values]
    for position, home in enumerate(read.by_id(homes)):
        home.append(position)
    for text, positions in by_text.items():
        for name in names_in(text):
            groups[name] += positions
    if len(groups) > MOST_VALUES:
        raise DataError(
            "too-many-slices",
            f'the column "{column}" has {len(groups):,} values, and the limit is {MOST_VALUES:,}',
            remedy="Slice by a column whose values many cases share.",
        )
    return {name: sorted(positions) for name, positions in groups.items()}


def _as_list(value: object) -> str:
    return msgspec.json.encode(value if isinstance(value, list) else [value]).decode()
