"""The cases of a report, those that need attention first, each set against the baseline."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import Literal

from floorline.digests import digest
from floorline.gates.graded import Graded, Sample, distinct
from floorline.metrics.metric import amount
from floorline.model.cases import Case, Record, Run
from floorline.model.findings import MOST_CASES
from floorline.model.floors import OVERALL
from floorline.model.grades import Grade, Tally
from floorline.model.report import Attempt, CaseResult

Flip = Literal["broken", "flaky", "fixed", "added"]
_URGENCY = {"broken": 1, "flaky": 2, None: 3, "added": 4, "fixed": 5}


@dataclass(frozen=True)
class Before:
    """How the same cases, in the same order, did earlier. `runs` has the outputs, if known."""

    sample: Sample
    runs: Sequence[Run] = ()


@dataclass(frozen=True)
class Casebook:
    graded: Graded
    before: Before | None = None
    added: Collection[str] = ()

    @cached_property
    def failing(self) -> list[int]:
        """The positions of the cases that did not pass in every run."""
        failed = ([at for at, g in enumerate(grades) if not g.ok] for grades in self.graded.grades)
        return sorted(set().union(*failed))

    @cached_property
    def flips(self) -> dict[int, Flip]:
        cases = self.graded.cases
        flips: dict[int, Flip] = {}
        if self.added:
            flips = {at: "added" for at, case in enumerate(cases) if case.id in self.added}
        if self.before is not None:
            runs = self.before.sample.runs
            for at in sorted(self._changed(runs)):
                shares = [amount(tally, "passed") for run in runs if (tally := run[at])]
                if shares and at not in flips and (flip := self._flip(at, shares)):
                    flips[at] = flip
        return flips

    def _changed(self, before: Sequence[Sequence[Tally | None]]) -> set[int]:
        """The cases that may have changed result: those that failed at least once, then or now."""
        changed = set(self.failing)
        for run in distinct(before):
            failed = {tally for tally in set(run) if tally and amount(tally, "passed") == 0}
            changed.update(compress(count(), map(failed.__contains__, run)) if failed else ())
        return changed

    def ids(self, flip: Flip) -> list[str]:
        return [self.graded.cases[at].id for at in sorted(self.flips) if self.flips[at] == flip]

    def _flip(self, at: int, before: list[float]) -> Flip | None:
        now = [grades[at].ok for grades in self.graded.grades if grades[at].tally]
        if not now:
            return None
        if all(now):
            return "fixed" if max(before) == 0 else None
        if min(before) > 1 - 1e-9 and sum(now) * 2 < len(now):
            return "broken"
        return "flaky" if max(before) > 0 else None

    def results(self, most: int = MOST_CASES) -> list[CaseResult]:
        urgent = {*self.failing, *self.flips}
        if len(urgent) > most and not self.flips:
            scored = self.graded.grades[0]
            urgent = {*[at for at in self.failing if not scored[at].tally][:most]}
            urgent.update(self.failing[:most])
        chosen = heapq.nsmallest(most, urgent, key=self._urgency)
        rest = (at for at in range(len(self.graded.cases)) if at not in urgent)
        chosen += (at for _, at in zip(range(most - len(chosen)), rest, strict=False))
        slices = self._slices_of(set(chosen))
        return [self._result(at, slices.get(at, [])) for at in chosen]

    def _slices_of(self, chosen: set[int]) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name, positions in self.graded.slices.items():
            for at in () if name == OVERALL else chosen.intersection(positions):
                found.setdefault(at, []).append(name)
        return found

    def _worst(self, at: int) -> int:
        """The first run in which the case did worst."""
        grades = self.graded.grades
        if len(grades) == 1:
            return 0
        return min(range(len(grades)), key=lambda run: _grade_order(grades[run][at]))

    def _urgency(self, at: int) -> tuple[int, float, int]:
        """The sort order: no score first, then broken and flaky, then by the largest drop."""
        grade, flip = self.graded.grades[self._worst(at)][at], self.flips.get(at)
        earlier = [run[at] for run in self.before.sample.runs] if self.before else []
        least = min((amount(tally, "score") for tally in earlier if tally), default=1.0)
        rank = _URGENCY[flip] if grade.tally or flip else 0
        return rank, (grade.score or 0.0) - least, at

    def _result(self, at: int, slices: list[str]) -> CaseResult:
        graded = self.graded
        is_repeated = len(graded.runs) > 1
        case, run = graded.cases[at], self._worst(at) if is_repeated else 0
        grade = graded.grades[run][at]
        trials = graded.runs[run].records.get(case.id) or [Record()]
        record = trials[min(grade.trial, len(trials) - 1)] if grade.trial else trials[0]
        return CaseResult(  # by position, since this runs for every case shown
            case.id,
            grade.state,
            grade.ok,
            grade.score,
            case.input,
            case.expected,
            _outputs(trials),
            grade.reason,
            slices,
            grade.details,
            record.extra,
            self.flips.get(at),
            self._output_before(case) if self.before else None,
            dict(grade.graders) if grade.graders else {},
            grade.context,
            self._attempts(at) if is_repeated or grade.trials else [],
        )

    def _attempts(self, at: int) -> list[Attempt]:
        graded = self.graded
        found: list[Attempt] = []
        first: dict[str, int] = {}
        for number, (run, grades) in enumerate(zip(graded.runs, graded.grades, strict=True), 1):
            records = run.records.get(graded.cases[at].id, [])
            for trial, grade in enumerate(grades[at].trials or [grades[at]], 1):
                record = records[trial - 1] if trial <= len(records) else Record()
                own = grade.state, grade.score, record.output, grade.reason, grade.details
                graders = dict(grade.graders or {})
                place = first.setdefault(digest([own, record.extra]), len(found))
                found.append(
                    Attempt(
                        number, trial, grade.ok, None, *own, record.extra, graders, grade.context
                    )
                    if place == len(found)
                    else Attempt(number, trial, grade.ok, place)
                )
        return found if len(first) > 1 or len(found) > len(graded.runs) else []

    def _output_before(self, case: Case) -> object:
        for run in self.before.runs if self.before else ():
            if case.id in run.records:
                return _outputs(run.records[case.id])
        return None


def _outputs(trials: list[Record]) -> object:
    return trials[0].output if len(trials) == 1 else [trial.output for trial in trials]


def _grade_order(grade: Grade) -> tuple[bool, bool, float]:
    return grade.tally is not None, grade.ok, grade.score or 0.0
