"""The first floorline.toml: for a gold file that the user has, or for a starter."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from floorline.errors import UsageError
from floorline.graders.building import build
from floorline.project.cases import Layout, load_cases
from floorline.project.config import CONFIG, parse_project
from floorline.project.files import shown
from floorline.scaffold.guessing import Guess, guess
from floorline.scaffold.templating import filled
from floorline.version import __version__

SCHEMA = "evals/floorline.schema.json"
_STARTER = "evals/starter"


def starter(root: Path) -> dict[Path, str]:
    target = {"python": f"{_STARTER}.py:route"}
    found = Guess(fields={}, grader="label", slices=[], has_outputs=False)
    return {
        root / CONFIG: _config("starter", f"{_STARTER}.csv", target, found.grader, found),
        root / f"{_STARTER}.csv": filled("starter.csv"),
        root / f"{_STARTER}.py": filled("starter.py.j2"),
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
    text = _config(name or "main", shown(cases, root), target, grader or found.grader, found)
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


def _config(name: str, cases: str, target: Mapping[str, str], grader: str, found: Guess) -> str:
    return filled(
        "config.toml.j2",
        schema=SCHEMA,
        version=".".join(__version__.split(".")[:2]),
        name=name,
        cases=cases,
        fields={role: at for role, at in found.fields.items() if role != "output" or not target},
        target=dict(target),
        grader=grader,
        slices=found.slices[:3] or ["COLUMN"],
    )
