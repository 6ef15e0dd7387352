"""What a gold file's columns and values suggest. It is only written down, for a person to read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from floorline.graders.values import fold, key_of, structured
from floorline.model.suites import Fields
from floorline.project import columns
from floorline.project.layout import Layout
from floorline.project.readers.table import Table, folded

_NAMES = {
    "id": ("id", "case id", "uid", "uuid", "qid", "key"),
    "output": ("output", "prediction", "predicted", "pred", "actual"),
    "expected": (
        *("expected", "expected output", "gold", "ground truth", "truth", "label", "answer"),
        *("answers", "reference", "ideal", "target", "relevant", "class", "intent", "category"),
    ),
    "input": (
        *("input", "question", "query", "prompt", "text", "message", "sentence", "utterance"),
        *("body", "content"),
    ),
}
_BY_GOLD_KEY = {
    "rubric": ("citations", "phrases"),
    "skill_gate": ("expectedGates", "expectedLayers", "skills"),
    "verdict": ("expectedStatus", "issueCount", "agents"),
    "extraction": ("dates", "parties", "amounts"),
    "checks": ("contains", "lacks", "pattern"),
    "trajectory": ("calls",),
    "qa": ("answers",),
}
_MOST_SLICES = 20


@dataclass(frozen=True)
class Guess:
    """`fields` names only the columns that are not called after their role."""

    fields: dict[str, Any]
    grader: str
    slices: list[str]
    has_outputs: bool


def guess(path: Path, root: Path, given: Mapping[str, Any]) -> Guess:
    """`given` are the roles that the user has named. Raises DataError for an unreadable file."""
    usual = [name for names in _NAMES.values() for name in names]
    table = Layout(root, Fields(**given), gold_columns=usual).read(path, "cases")
    roles = _roles(table, given)
    expected = roles.get("expected")
    gold = columns.find(table, expected) if isinstance(expected, str) else table.values
    taken = _taken(roles)
    return Guess(
        fields={
            role: name
            for role, name in roles.items()
            if not isinstance(name, str) or folded(name) != role
        },
        grader="value" if table.harness else _grader(gold or [], str(expected)),
        slices=[
            name for name in table.columns if folded(name) not in taken and _is_slice(table, name)
        ],
        has_outputs="output" in roles,
    )


def _taken(roles: Mapping[str, Any]) -> set[str]:
    lists = ([names] if isinstance(names, str) else names for names in roles.values())
    return {folded(name) for names in lists for name in names}


def _roles(table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Whole names first, then a word of a name, then the only column that is left."""
    roles = dict(given)

    def free() -> list[str]:
        taken = _taken(roles)
        return [column for column in table.columns if folded(column) not in taken]

    for whole in (True, False):
        for role, names in _NAMES.items():
            hits = [
                column
                for name in names
                for column in free()
                if (name == folded(column) if whole else name in folded(column).split())
                and (whole or role != "id" or _is_unique(table, column))
            ]
            if hits:
                roles.setdefault(role, hits[0])
    lacking = [role for role in ("input", "expected") if role not in roles]
    if len(lacking) == len(free()) == 1 and not table.is_bare:
        roles[lacking[0]] = free()[0]
    return {role: roles[role] for role in Fields.__struct_fields__ if role in roles}


def _distinct(table: Table, column: str) -> int:
    return len({str(row.get(column)) for row in table.rows})


def _is_unique(table: Table, column: str) -> bool:
    return _distinct(table, column) == len(table.rows)


def _is_slice(table: Table, column: str) -> bool:
    return 1 < _distinct(table, column) <= min(_MOST_SLICES, len(table.rows) // 2)


def _grader(gold: list[Any], column: str) -> str:
    values = [structured(value) for value in gold if value is not None]
    if objects := [value for value in values if isinstance(value, dict)]:
        return _by_keys({key for value in objects for key in value}) or "exact"
    if not values:
        return "exact"
    if any(isinstance(value, list) for value in values):
        return "qa" if "answer" in folded(column) else "ranking"
    texts = [str(value) for value in values]
    repeats = len(set(map(fold, texts))) <= len(texts) / 2
    if repeats and max(map(len, texts)) <= 60:
        return "label"
    if all(map(_is_number, texts)):
        return "number"
    return "qa" if any(len(text.split()) > 3 for text in texts) else "exact"


def _by_keys(names: Iterable[str]) -> str | None:
    keys = set(map(key_of, names))
    found = (name for name, own in _BY_GOLD_KEY.items() if not keys.isdisjoint(map(key_of, own)))
    return next(found, None)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
