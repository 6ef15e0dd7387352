"""The first floorline.toml: for a gold file that the user has, or for a starter."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from floorline.errors import DataError, UsageError, counted, listed
from floorline.files import shown
from floorline.formats.table import Table, folded
from floorline.graders.base import Grader, apply
from floorline.graders.building import build
from floorline.graders.number import answer_pattern
from floorline.graders.registry import BUILT_IN
from floorline.graders.support import values as cells
from floorline.graders.support.values import fold, key_of, structured
from floorline.model.cases import Case, Record
from floorline.model.findings import Finding
from floorline.model.suites import Fields
from floorline.project import columns
from floorline.project.columns import Layout
from floorline.project.config import CONFIG, parse_project
from floorline.project.gold import load_cases
from floorline.project.suites import load_suite
from floorline.tools.init.install import evals_folder
from floorline.tools.init.rag import recognise
from floorline.tools.init.template import filled
from floorline.version import __version__

# What a gold file's columns and values suggest. It is only written down, for a person to read.

_KINDS = ("class", "intent", "category")
"""The gold of a classifier, but beside a column such as "Best Answer" only a slice."""
_NOT_GOLD = {"incorrect", "wrong", "bad", "rejected", "false", "model", "generated"}
_NAMES = {
    "id": ("id", "case id", "uid", "uuid", "qid", "key"),
    "output": ("output", "prediction", "predicted", "pred", "actual"),
    "expected": (
        *("expected", "expected output", "gold", "ground truth", "truth", "label", "answer"),
        *("answers", "reference", "ideal", "target", "relevant", "solution", *_KINDS),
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
_MOST_TRIED = 500


@dataclass(frozen=True)
class Guess:
    """`fields` names only those of the `roles` whose columns are not called after them."""

    fields: dict[str, Any]
    grader: str
    slices: list[str]
    has_outputs: bool
    roles: Mapping[str, Any] = field(default_factory=dict)
    extract_gold: str | None = None
    graders: dict[str, dict[str, Any]] | None = None
    """For a RAG pipeline, in place of `grader`."""


def guess(path: Path, root: Path, given: Mapping[str, Any], *, has_target: bool = False) -> Guess:
    """`given` are the roles that the user has named. Raises DataError for an unreadable file."""
    usual = [name for names in _NAMES.values() for name in names]
    table = Layout(root, Fields(**given), gold_columns=usual).read(path, "cases")
    roles = _roles(table, given)
    expected = roles.get("expected")
    gold = columns.find(table, expected) if isinstance(expected, str) else table.values
    taken = _taken(roles)
    texts = [value for value in (gold or [])[:_MOST_TRIED] if isinstance(value, str)]
    pattern = None if table.harness else answer_pattern(texts)
    rag = recognise(table, given, has_target=has_target)
    answers = columns.find(table, rag.reference) if rag and rag.reference else None
    for_answers = _grader(answers or [], "answer")
    return Guess(
        graders=rag.graders(for_answers if for_answers in _BY_GOLD_KEY else "qa") if rag else None,
        fields={
            role: name
            for role, name in roles.items()
            if not isinstance(name, str) or folded(name) != role
        },
        grader="value"
        if table.harness
        else "number"
        if pattern
        else _grader(gold or [], str(expected)),
        slices=[
            name for name in table.columns if folded(name) not in taken and _is_slice(table, name)
        ],
        has_outputs="output" in roles,
        roles=roles,
        extract_gold=pattern,
    )


def _taken(roles: Mapping[str, Any]) -> set[str]:
    lists = (
        [names] if isinstance(names, str) else names
        for role, names in roles.items()
        if role in columns.ROLES
    )
    return {folded(name) for names in lists for name in names}


def _roles(table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Whole names first, then a word of a name, then the only column that is left."""
    roles = dict(given)

    def free() -> list[str]:
        taken = _taken(roles)
        own = (column for column in table.columns if not column.startswith("__"))
        return [column for column in own if folded(column) not in taken]

    for whole in (True, False):
        for role, names in _NAMES.items():
            hits = [
                column
                for name in names
                for column in free()
                if (name == folded(column) if whole else name in folded(column).split())
                and (whole or role != "id" or _is_unique(table, column))
                and (role != "expected" or _NOT_GOLD.isdisjoint(folded(column).split()))
            ]
            if hits and role == "expected" and folded(hits[0]) in _KINDS:
                hits = [*filter(_names_an_answer, free()), *hits]
            if hits:
                roles.setdefault(role, hits[0])
    lacking = [role for role in ("input", "expected") if role not in roles]
    if len(lacking) == len(free()) == 1 and not table.is_bare:
        roles[lacking[0]] = free()[0]
    return {role: roles[role] for role in Fields.__struct_fields__ if role in roles}


def _names_an_answer(column: str) -> bool:
    *first, last = folded(column).split() or [""]
    return last in _NAMES["expected"] and last not in _KINDS and _NOT_GOLD.isdisjoint(first)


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
) -> tuple[dict[Path, str], list[Finding]]:
    """Raises UsageError or DataError unless the config loads, and its grader can use the cases."""
    found = guess(cases, root, fields, has_target=bool(target))
    name = re.sub(r"[^a-z0-9_]+", "-", cases.name.lower().partition(".")[0]).strip("-")[:60]
    if found.graders and not grader:
        return _with_graders(root, name or "main", cases, target, found)
    if not target and not found.has_outputs:
        raise UsageError(
            "no-target",
            f"{shown(cases, root)} contains no outputs, and no system was named to make them",
            remedy="Add --target module:function, or --command TEXT for any other program.",
        )
    chosen: str | dict[str, str] = grader or found.grader
    if found.extract_gold and chosen == "number":
        chosen = {"name": "number", "find": "last", "extract_gold": found.extract_gold}
    text = _config(root, name or "main", shown(cases, root), target, chosen, found)
    [suite] = parse_project(text, root / CONFIG).suites.values()
    built = build(suite.grader, root)
    layout = Layout(
        root,
        suite.fields,
        gold_columns=built.gold_columns,
        needs_gold=built.needs_gold,
        needs_input=bool(target),
        extract_gold=built.extract_gold,
    )
    gold = load_cases(cases, layout)
    guesses = _guesses(found, fields, None if grader else found.grader, gold.cases[0], bool(target))
    tried = _tried(built, gold.cases, shown(cases, root)) if built.name in BUILT_IN else []
    return {root / CONFIG: text}, [*gold.findings, *guesses, *tried]


def _with_graders(
    root: Path, name: str, cases: Path, target: Mapping[str, str], found: Guess
) -> tuple[dict[Path, str], list[Finding]]:
    """The judge is written as a comment, unless it is the only grader."""
    fields = {role: at for role, at in found.fields.items() if role in ("id", "input")}
    text = _config(root, name, shown(cases, root), target, None, replace(found, fields=fields))
    project = parse_project(text, root / CONFIG)
    gold = load_suite(project, project.suites[name]).gold
    note = Finding.note(
        "guessed",
        "this looks like a RAG pipeline, so each part of its output has a grader",
        f"If a field is wrong, correct it in {CONFIG}. Choose the judge's model there too.",
        details=[
            f"{key}: {table['name']}, on {listed(table['fields'].values())}"
            for key, table in (found.graders or {}).items()
        ],
    )
    return {root / CONFIG: text}, [*gold.findings, note]


def _guesses(
    found: Guess, given: Mapping[str, Any], grader: str | None, first: Case, has_target: bool
) -> list[Finding]:
    examples = {"id": first.id, "input": first.input, "expected": first.expected}
    lines = [
        f'{role}: the column "{column}"'
        + (f", such as {cells.shown(examples[role])}" if role in examples else "")
        for role, column in found.roles.items()
        if role not in given and not (role == "output" and has_target)
    ]
    if grader:
        lines.append(f"grader: {grader}")
    if grader == "number" and found.extract_gold:
        lines.append(f"the answer inside the gold: {found.extract_gold}")
    remedy = f"If one is wrong, correct `fields` or `grader` in {CONFIG}."
    return [Finding.note("guessed", "these were guessed", remedy, details=lines)] if lines else []


def _tried(grader: Grader, cases: list[Case], file: str) -> list[Finding]:
    """Grades the right answer to each case. Raises DataError if the grader can use none of them."""
    try:
        grader, cases = grader.prepare(cases), cases[:_MOST_TRIED]
        grades = [apply(grader, case, _right_record(grader, case)) for case in cases]
    except DataError as error:
        if not error.code.endswith("-unavailable"):
            raise
        return [Finding.from_error(error).as_note()]
    lost = [
        f"{case.id}: {grade.reason}"
        for case, grade in zip(cases, grades, strict=True)
        if grade.state != "scored"
    ]
    what = f"`{grader.name}` cannot grade {len(lost):,} of {counted(len(cases), 'case')} tried"
    if len(lost) == len(cases):
        remedy = "Nothing was written. Name another --grader, or the gold: --field expected=COLUMN."
        raise DataError("gold-unfit", what, file=file, details=lost[:3], remedy=remedy)
    remedy = "Correct those cases, or `exclude` them: until then the suite cannot be judged."
    return (
        [Finding.warning("gold-unfit", what, remedy, file=file, details=lost[:3])] if lost else []
    )


def _right_record(grader: Grader, case: Case) -> Record:
    ideal = "" if case.expected is None and grader.needs_gold else grader.ideal(case)
    return ideal if isinstance(ideal, Record) else Record("" if ideal is None else ideal)


def _config(
    root: Path, name: str, cases: str, target: Mapping[str, str], grader: object, found: Guess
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
        graders=found.graders if grader is None else {},
        slices=found.slices[:3] or ["COLUMN"],
    )
