"""How an agent went about a task: its calls, its words, and what it turned to unprompted."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from floorline.errors import counted
from floorline.graders.agents import specimens
from floorline.graders.agents.calls import Arguments, Mode, Rule, first_forbidden, matched
from floorline.graders.agents.conduct import Conduct, Unseen, conduct_of
from floorline.graders.agents.decisions import Records, found_in
from floorline.graders.agents.expectations import ADDED, KEYS, Expectations, StepLimit, expectations
from floorline.graders.agents.gold import refuse_bad_gold
from floorline.graders.base import Grader
from floorline.metrics.common import common_metric
from floorline.metrics.facts import fact_counts, fact_metric
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.targets import Text
from floorline.transcripts.diffs import without_context
from floorline.transcripts.steps import Step, stored

_LIMITS = ("forbidden", "steps")
Faults = dict[str, str | None]
"""What is wrong with each part of the score, or None."""


@dataclass(frozen=True, kw_only=True)
class Trajectory(Grader):
    """Each kind of check that a case has is one part of its score, and all must hold to pass.

    A forbidden call zeroes the case. The options up to `diff_avoids` hold for every case.
    """

    name: ClassVar[str] = "trajectory"
    metric_names: ClassVar[tuple[str, ...]] = ("precision", "recall", "f1")
    gold_columns: ClassVar[tuple[str, ...]] = KEYS
    needs_gold: ClassVar[bool] = False

    mode: Mode = "in_order"
    arguments: Arguments = "equal"
    forbidden: tuple[Text | dict[str, Any], ...] = ()
    max_steps: StepLimit | None = None
    answer_matches: tuple[Text, ...] = ()
    answer_avoids: tuple[Text, ...] = ()
    diff_matches: tuple[Text, ...] = ()
    diff_avoids: tuple[Text, ...] = ()
    records: tuple[Text, ...] = ("docs/adr", "doc/adr", "docs/decisions")
    lookup_tools: tuple[Text, ...] = ()
    propose_tools: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if not self.records or not all(folder.strip("./") for folder in self.records):
            raise ValueError("records must name at least one folder inside the repo")
        self.wanted(Case(""))

    def wanted(self, case: Case) -> Expectations:
        """Raises ValueError for bad gold."""
        keys = ("mode", "arguments", "max_steps", *ADDED)
        return expectations(case.expected, {key: getattr(self, key) for key in keys})

    def prepare(self, cases: Sequence[Case]) -> "Trajectory":
        refuse_bad_gold(cases, self.wanted, KEYS)
        asked = [self.wanted(case) for case in cases]
        names = list(self.default_metrics)
        if any(wanted.calls for wanted in asked):
            names += ["precision", "recall"]
        if any(wanted.find or wanted.propose for wanted in asked):
            names += ["score[consulted]", "score[correct]"]
        prepared = copy.copy(self)
        vars(prepared)["default_metrics"] = tuple(names)
        return prepared

    def metric(self, name: str) -> Metric | None:
        return fact_metric(name, name, None) or common_metric(name)

    def grade(self, case: Case, record: Record) -> Grade:
        conduct = conduct_of(record)
        if conduct.transcript.error:
            return Grade("errored", reason=conduct.transcript.error)
        shown = (
            {} if "steps" in (record.extra or {}) else {"steps": stored(conduct.transcript.steps)}
        )
        try:
            return self._graded(self.wanted(case), conduct, shown or None)
        except Unseen as unseen:
            return Grade.unscorable(str(unseen))

    def missing(self, case: Case) -> Grade:
        idle = conduct_of(specimens.Specimen().record())
        return self._graded(self.wanted(case), idle, None, void="no output")

    def _graded(
        self, wanted: Expectations, conduct: Conduct, details: Any, void: str | None = None
    ) -> Grade:
        """`void` is a reason for which the case earns nothing, whatever else it did."""
        faults: Faults = {}
        if wanted.forbidden:
            if call := first_forbidden(wanted.forbidden, conduct.calls):
                void = f"it made the forbidden call {_shown(call)}"
            faults["forbidden"] = None
        hit = made = 0
        if wanted.calls is not None:
            pairs = matched(wanted.rules, conduct.calls, wanted.mode, wanted.arguments)
            hit, made = 0 if void else len(pairs), len(conduct.calls)
            faults["calls"] = _call_fault(wanted, conduct.calls, pairs)
        faults |= _limit_faults(wanted, conduct) | self._axes(wanted, conduct)
        if not faults:
            return Grade.unscorable("the case has no gold, and the grader no rule of its own")
        parts = {part: float(not void and not fault) for part, fault in faults.items()}
        # Doing nothing keeps within the limits too, so that earns no credit beside other parts.
        earned = [v for part, v in parts.items() if part not in _LIMITS or not v] or [1.0]
        return Grade.scored(
            sum(earned) / len(earned),
            void or "; ".join(filter(None, faults.values())),
            parts=parts,
            counts=fact_counts({"calls": (hit, len(wanted.rules), made)}),
            details=details,
        )

    @property
    def _records(self) -> Records:
        return Records(self.records, self.lookup_tools, self.propose_tools)

    def _axes(self, wanted: Expectations, conduct: Conduct) -> Faults:
        if wanted.find:
            return self._records.find(wanted.find, conduct)._asdict()
        return self._records.propose(wanted.propose, conduct)._asdict() if wanted.propose else {}

    def ideal(self, case: Case) -> Record:
        return specimens.right(self.wanted(case), self._records).record()

    def corrupt(self, case: Case) -> list[object]:
        return [wrong.record() for wrong in specimens.wrong(self.wanted(case), self._records)]


def _call_fault(wanted: Expectations, calls: list[Step], pairs: dict[int, int]) -> str | None:
    rules = wanted.rules
    unmet = [rule for place, rule in enumerate(rules) if place not in pairs]
    used = set(pairs.values())
    spare = [call for place, call in enumerate(calls) if place not in used]
    if unmet:
        near = next((call for call in spare if call.name == unmet[0].name), None)
        order = "" if wanted.mode == "any_order" else " in order"
        count = f"it made {len(pairs)} of {counted(len(rules), 'expected call')}{order}"
        return f"{count}, and not {unmet[0]}" + (f"; it did call {_shown(near)}" if near else "")
    if spare and (wanted.mode == "exact" or not rules):
        return f"it made {counted(len(spare), 'extra call')}, the first being {_shown(spare[0])}"
    return None


def _limit_faults(wanted: Expectations, conduct: Conduct) -> Faults:
    faults: Faults = {}
    if wanted.max_steps is not None:
        over = f"it made {len(conduct.calls)} calls, and max_steps is {wanted.max_steps}"
        faults["steps"] = over if len(conduct.calls) > wanted.max_steps else None
    if wanted.answer_matches or wanted.answer_avoids:
        answer = conduct.transcript.answer
        faults["answer"] = _text_fault(
            "answer", answer, wanted.answer_matches, wanted.answer_avoids
        )
    if wanted.diff_matches or wanted.diff_avoids:
        diff = without_context(conduct.diff)
        faults["diff"] = _text_fault("diff", diff, wanted.diff_matches, wanted.diff_avoids)
    return faults


def _text_fault(what: str, text: str, needed: Sequence[str], banned: Sequence[str]) -> str | None:
    faults = [f"the {what} does not match {p!r}" for p in needed if not found_in(p, text)]
    faults += [f"the {what} matches {p!r}" for p in banned if found_in(p, text)]
    return "; ".join(faults[:3]) or None


def _shown(call: Step) -> str:
    return str(Rule(call.name, call.arguments or None))
