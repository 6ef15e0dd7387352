"""Evals as a merge gate: green means judged, red means worse.

Each command is a function here that returns the same `Report` that the command prints. Names are
loaded on first use, so importing the package costs next to nothing.
"""

import importlib
from typing import TYPE_CHECKING

from floorline.version import __version__

if TYPE_CHECKING:
    from floorline.api.audit import audit
    from floorline.api.calibrate import calibrate
    from floorline.api.cases import add_cases
    from floorline.api.check import check
    from floorline.api.claims import claims
    from floorline.api.compare import compare
    from floorline.api.fresh import fresh
    from floorline.api.gate import gate
    from floorline.api.gate_projects import gate_projects
    from floorline.api.init import init
    from floorline.api.optimize import optimize
    from floorline.api.prove import prove
    from floorline.api.publish import publish
    from floorline.api.quarantine import quarantine
    from floorline.api.record import record
    from floorline.api.report import report
    from floorline.api.resolve import resolve
    from floorline.api.review import review
    from floorline.api.run import run
    from floorline.api.score import score
    from floorline.api.waive import waive
    from floorline.errors import DataError, FloorlineError, UsageError, VerdictError
    from floorline.graders.base import Grader
    from floorline.model.cases import Case, Record
    from floorline.model.findings import Finding
    from floorline.model.grades import Grade
    from floorline.model.report import Report

__all__ = [
    "Case",
    "DataError",
    "Finding",
    "FloorlineError",
    "Grade",
    "Grader",
    "Record",
    "Report",
    "UsageError",
    "VerdictError",
    "__version__",
    "add_cases",
    "audit",
    "calibrate",
    "check",
    "claims",
    "compare",
    "fresh",
    "gate",
    "gate_projects",
    "init",
    "optimize",
    "prove",
    "publish",
    "quarantine",
    "record",
    "report",
    "resolve",
    "review",
    "run",
    "score",
    "waive",
]

_HOMES = {
    "Case": "model.cases",
    "DataError": "errors",
    "Finding": "model.findings",
    "FloorlineError": "errors",
    "Grade": "model.grades",
    "Grader": "graders.base",
    "Record": "model.cases",
    "Report": "model.report",
    "UsageError": "errors",
    "VerdictError": "errors",
    "add_cases": "api.cases",
}


def _load(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'floorline' has no attribute {name!r}")
    home = _HOMES.get(name, f"api.{name}")
    return getattr(importlib.import_module(f"floorline.{home}"), name)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name
    __getattr__ = _load
