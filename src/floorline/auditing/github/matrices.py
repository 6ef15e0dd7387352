"""The legs of a job's matrix, and the name that each leg's check gets."""

import itertools
from typing import Any

from floorline.auditing.documents import Table
from floorline.auditing.github.expressions import Scope, as_text, filled, open_scope, typed
from floorline.auditing.unknowns import Unknown, unknown_in

MOST_LEGS = 256
_LONGEST_NAME = 100


def legs(job: Table, scope: Scope) -> list[Scope]:
    """One scope for a job with no matrix, and one in which all is unknown if it is computed."""
    strategy = job.table("strategy")
    if "matrix" not in strategy:
        return [Scope({})]
    matrix = _worked_out(strategy["matrix"], scope)
    if not isinstance(matrix, dict) or not all(isinstance(v, list) for v in matrix.values()):
        causes = unknown_in(*matrix.values() if isinstance(matrix, dict) else [matrix]) or Unknown()
        return [open_scope(*causes.causes, computed=causes)]
    added, removed = (
        [row for row in matrix.pop(key, []) if isinstance(row, dict)][:MOST_LEGS]
        for key in ("include", "exclude")
    )
    combinations = itertools.islice(itertools.product(*matrix.values()), MOST_LEGS * bool(matrix))
    rows = [dict(zip(matrix, values, strict=True)) for values in combinations]
    rows = [row for row in rows if not any(gone.items() <= row.items() for gone in removed)]
    extra = []
    for addition in added:
        fitting = [r for r in rows if all(r[key] == addition.get(key, r[key]) for key in matrix)]
        for row in fitting:
            row.update(addition)
        extra += [] if fitting else [addition]
    return [Scope(row) for row in rows + extra] or [Scope({})]


def _worked_out(value: object, scope: Scope) -> Any:
    if isinstance(value, dict):
        return {key: _worked_out(inner, scope) for key, inner in value.items()}
    if isinstance(value, list):
        return [_worked_out(inner, scope) for inner in value]
    return typed(value, scope)


def check_name(id: str, job: Table, scope: Scope) -> str:
    """`name (a, b)`, unless the name already has an expression in it."""
    name = filled(job.get("name"), scope) or id
    if scope["matrix"] and "${{" not in job.text("name"):
        name += f" ({', '.join(_texts(scope['matrix']))})"
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [as_text(value)]
