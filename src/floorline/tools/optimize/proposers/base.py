"""What a proposer is given, and what it gives back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from floorline.errors import counted
from floorline.gates.graded import Graded
from floorline.graders.support.values import as_text
from floorline.model.grades import State
from floorline.model.text import figure
from floorline.model.tool_results import Candidate, Fate
from floorline.tools.optimize.edits import Files

# All that a proposer is told. Nothing in it comes from the selection or the final cases.

FORMAT = 1
_CASES_IN_BRIEF, _ATTEMPTS_IN_BRIEF = 20, 5
_LONGEST_VALUE, _LONGEST_DIFF = 1000, 2000
_UNSEEN: dict[Fate, str] = {
    "kept": "better on cases that you cannot see",
    "no-gain": "not reliably better on cases that you cannot see",
    "broke-floor": "it made another metric, slice or suite worse",
    "unhealthy": "too many cases got no answer",
}


class Example(Struct):
    """A feedback case as the best version so far did on it. `reason` is the grader's."""

    id: str
    input: Any
    expected: Any
    output: Any
    state: State
    score: float | None
    reason: str


class Attempt(Struct):
    round: int
    fate: Fate
    reason: str
    diff: str


class Feedback(Struct, kw_only=True):
    """`edit` are paths from the folder of floorline.toml. `score` is on the feedback cases."""

    format: int = FORMAT
    suite: str
    metric: str
    better: Literal["higher", "lower"]
    round: int
    rounds: int
    edit: list[str]
    score: float | None
    cases: int
    failures: list[Example]
    history: list[Attempt]

    def goal(self) -> str:
        return (
            f'Make {self.metric} {self.better} in the eval suite "{self.suite}". It is '
            f"{figure(self.score)} on the {counted(self.cases, 'case')} that you may learn from. "
            "Your change is judged on other cases, so find the general cause of the failures: "
            "copying these answers gains nothing."
        )

    def evidence(self) -> str:
        """Failing cases, different ones each round if there are many, and the last attempts."""
        failures, lines = self.failures, []
        if len(failures) > _CASES_IN_BRIEF:
            start = (self.round - 1) * _CASES_IN_BRIEF % len(failures)
            failures = (failures[start:] + failures)[:_CASES_IN_BRIEF]
        lines += [f"## Failing cases ({len(failures)} of {len(self.failures):,})", ""]
        for case in failures:
            for key in ("input", "expected", "output", "reason"):
                lines.append(f"{key}: {_cut(as_text(getattr(case, key)), _LONGEST_VALUE)}")
            lines.append("")
        lines += ["## Already tried", ""] if self.history else []
        for attempt in self.history[-_ATTEMPTS_IN_BRIEF:]:
            verdict = "kept" if attempt.fate == "kept" else "discarded"
            hunks = attempt.diff[max(0, attempt.diff.find("--- ")) :]
            lines += [f"Round {attempt.round}, {verdict}: {attempt.reason}"]
            lines += [_cut(hunks, _LONGEST_DIFF)]
        return "\n".join(lines)


def examples(graded: Graded) -> list[Example]:
    found = []
    for case, grade in zip(graded.cases, graded.grades[0], strict=True):
        trials = graded.runs[0].records.get(case.id, [])
        output = trials[grade.trial].output if grade.trial < len(trials) else None
        found.append(
            Example(
                case.id, case.input, case.expected, output, grade.state, grade.score, grade.reason
            )
        )
    return found


def attempts(history: Sequence[Candidate]) -> list[Attempt]:
    """A candidate that got past the screen was judged on hidden cases: the proposer is told only
    its outcome.
    """
    return [
        Attempt(
            each.round,
            each.fate,
            (each.screen and _UNSEEN.get(each.fate)) or each.reason,
            each.diff,
        )
        for each in history
    ]


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [cut]"


class Refused(Exception):
    """The round gives nothing to run."""

    def __init__(self, fate: Fate, reason: str, changes: Files | None = None) -> None:
        super().__init__(reason)
        self.fate = fate
        self.changes = changes or {}


@dataclass(frozen=True)
class Task:
    """`edits` turn the original into the best version so far, whose editable files are `files`.

    `attempt` runs changes to those on some of the feedback `cases`, and may raise Unfit.
    """

    feedback: Feedback
    edits: Files
    files: Files
    cases: list[str]
    attempt: Callable[[Files, Collection[str]], list[Example]]


Proposer = Callable[[Task], Files]
"""Gives its changes to the task's files. Raises Refused."""
