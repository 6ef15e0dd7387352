"""The built-in graders by name. Each is imported only when a suite uses it."""

import importlib

from floorline.graders.base import Grader
from floorline.model.suites import GraderSpec

BUILT_IN = {
    "exact": "exact:Exact",
    "label": "label:Label",
    "value": "value:Value",
    "ranking": "ranking:Ranking",
    "number": "number:Number",
    "qa": "qa:QA",
    "checks": "checks:Checks",
    "similarity": "similarity:Similarity",
    "rubric": "rubric:Rubric",
    "extraction": "extraction:Extraction",
    "anchoring": "anchoring:Anchoring",
    "verdict": "verdict:Verdict",
    "skill_gate": "skill_gate:SkillGate",
    "probability": "probability:Probability",
    "regression": "regression:Regression",
    "multilabel": "multilabel:MultiLabel",
    "spans": "spans:Spans",
    "text": "text:Text",
    "sql": "sql:Sql",
    "code": "code:Code",
    "scores": "scores:Scores",
    "judge": "judge:Judge",
    "integration": "integration:Integration",
    "trajectory": "trajectory:Trajectory",
    "choreography": "choreography:Choreography",
}


def built_in(name: str) -> type[Grader]:
    module, _, attribute = BUILT_IN[name].partition(":")
    found: type[Grader] = getattr(importlib.import_module(f"floorline.graders.{module}"), attribute)
    return found


def is_built_in(grader: GraderSpec) -> bool:
    """Whether none of a suite's graders is the user's own."""
    return all(spec.name in BUILT_IN for spec in grader.each().values())


def declared(name: str) -> type[Grader]:
    """The class that says what a suite's grader needs. A user's own grader has no effects."""
    return built_in(name) if name in BUILT_IN else Grader
