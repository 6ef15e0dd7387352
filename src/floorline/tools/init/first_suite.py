"""The first floorline.toml: for a gold file that the user has, or for a starter."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from floorline.errors import UsageError
from floorline.files import shown
from floorline.formats.table import Table, folded
from floorline.graders.building import build
from floorline.graders.support.values import fold, key_of, structured
from floorline.model.suites import Fields
from floorline.project import columns
from floorline.project.columns import Layout
from floorline.project.config import CONFIG, parse_project
from floorline.project.gold import load_cases
from floorline.tools.init.install import evals_folder
from floorline.tools.init.template import filled
from floorline.version import __version__

# What a gold file's columns and values suggest. It is only written down, for a person to read.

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


SCHEMA = "floorline.schema.json"


def starter(root: Path) -> dict[Path, str]:
    stem = f"{evals_folder(root)}/starter"
    target = {"python": f"{stem}.py:route"}
    found = Guess(fields={}, grader="label", slices=[], has_outputs=False)
    return {
        root / CONFIG: _config(root, "starter", f"{stem}.csv", target, found.grader, found),
        root / f"{stem}.csv": filled("starter.csv"),
        root / f"{stem}.py": filled("starter.py.j2"),
    }


def for_cases(
    root: Path,
    cases: Path,
    target: Mapping[str, str],
    grader: str | None,
    fields: Mapping[str, Any],
) -> dict[Path, str]:
    """Raises UsageError or DataError unless the config loads, and the cases load under it."""
    found = guess(cases, root, fields)
    if not target and not found.has_outputs:
        raise UsageError(
            "no-target",
            f"{shown(cases, root)} holds no outputs, and no system was named to make them",
            remedy="Add --target module:function, or --command TEXT for any other program.",
        )
    name = re.sub(r"[^a-z0-9_]+", "-", cases.name.lower().partition(".")[0]).strip("-")[:60]
    text = _config(root, name or "main", shown(cases, root), target, grader or found.grader, found)
    [suite] = parse_project(text, root / CONFIG).suites.values()
    built = build(suite.grader, root)
    layout = Layout(
        root,
        suite.fields,
        gold_columns=built.gold_columns,
        needs_gold=built.needs_gold,
        needs_input=bool(target),
    )
    load_cases(cases, layout)
    return {root / CONFIG: text}


def _config(
    root: Path, name: str, cases: str, target: Mapping[str, str], grader: str, found: Guess
) -> str:
    return filled(
        "config.toml.j2",
        schema=SCHEMA,
        evals=evals_folder(root),
        version=".".join(__version__.split(".")[:2]),
        name=name,
        cases=cases,
        fields={role: at for role, at in found.fields.items() if role != "output" or not target},
        target=dict(target),
        grader=grader,
        slices=found.slices[:3] or ["COLUMN"],
    )
