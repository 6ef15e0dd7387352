"""A right answer and some wrong ones for each case, with their grades."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from floorline.graders.base import Grader, apply
from floorline.graders.custom import Custom
from floorline.graders.value import ErrorValue, Value
from floorline.metrics.metric import spelling
from floorline.model.cases import Case, Record
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Grade
from floorline.tools.prove.simulation import SimulatedGate

_PERFECT = 1 - 1e-5  # a cosine of float32 vectors is not quite 1
_SWAPS = 3


def ends_of_scale(gate: SimulatedGate, grader: Value) -> tuple[Record, Record]:
    """A best score and a worst one.

    The scale runs from 0 to 1, unless a threshold, a limit or a recorded score lies outside.
    """
    on_score = [
        (name.part, limit)
        for (_, metric), limit in gate.quality.items()
        if (name := spelling(metric)).base == "score"
    ]
    bounds = (bound for _, limit in on_score for bound in (limit.floor, limit.ceiling))
    recorded = (
        apply(gate.loaded.grader, case, record).score
        for case in gate.loaded.cases
        for record in gate.records_of(case)
    )
    seen = [0.0, 1.0, *(n for n in (*bounds, *recorded, grader.threshold) if n is not None)]
    least, most = min(seen), max(seen)
    top = most + 1 if most > 1 else 1.0
    bottom = least - 1 if least < 0 or grader.threshold == 0 else 0.0
    ends = {1: (top, bottom), -1: (least - 1 if least < 0 else 0.0, 2 * most + 1)}
    signs = {
        part: metric.sign
        for metric in gate.loaded.metrics.values()
        if (part := spelling(metric.bare.name).part) is not None
    }

    def scoring(end: int) -> Record:
        parts = {part: ends[signs.get(part, 1)][end] for part, _ in on_score if part is not None}
        return Record({"score": ends[grader.sign][end], "parts": parts})

    return scoring(0), scoring(1)


class Answer(NamedTuple):
    record: Record
    grade: Grade
    is_error: bool = False

    @property
    def merit(self) -> float:
        """The score, or where that is an error, 1 minus the score."""
        score = self.grade.score or 0.0
        return 1 - score if self.is_error else score

    @property
    def is_perfect(self) -> bool:
        return self.grade.ok and self.merit >= _PERFECT


@dataclass(frozen=True, slots=True)
class CaseAnswers:
    """One case's answers. `tried` are all that are meant to be wrong, however they were graded.

    `is_borrowed` when the right answer is a recorded output, since the grader's own was not right.
    """

    case: Case
    right: Answer
    tried: Sequence[Answer]
    is_borrowed: bool = False

    @property
    def is_scored(self) -> bool:
        return self.right.grade.state == "scored"

    def loses(self, answer: Answer) -> bool:
        grade, best = answer.grade, self.right.grade
        if grade.score is None or best.score is None:
            return False
        return answer.merit < self.right.merit - TOLERANCE or (best.ok and not grade.ok)

    @property
    def wrong(self) -> list[Answer]:
        """The wrong answers that score lower than the right one, with failing ones first."""
        return sorted(filter(self.loses, self.tried), key=lambda answer: answer.grade.ok)


def defines(grader: Grader, method: str) -> bool:
    """Whether a user's grader has its own `ideal` or `corrupt`, and so is responsible for them."""
    return isinstance(grader, Custom) and grader.defines(method)


def answer_to(gate: SimulatedGate, case: Case, said: object) -> Answer:
    record = said if isinstance(said, Record) else Record(said)
    grader = gate.bare.grader
    is_error = isinstance(grader, ErrorValue) or "score" in gate.suite.lower_is_better
    return Answer(record, apply(grader, case, record), is_error)


def answers_by_case(gate: SimulatedGate) -> list[CaseAnswers]:
    grader, cases = gate.bare.grader, gate.loaded.cases
    if isinstance(grader, Value):
        top, bottom = ends_of_scale(gate, grader)
        return [
            CaseAnswers(c, answer_to(gate, c, top), [answer_to(gate, c, bottom)]) for c in cases
        ]
    rights = [_right(gate, case) for case in cases]
    is_guess = isinstance(grader, Custom) and not defines(grader, "corrupt")
    swaps = _spread(right.record for right, _ in rights if right.is_perfect) if is_guess else []
    sheets = []
    for case, (right, is_borrowed) in zip(cases, rights, strict=True):
        wrong = [*grader.corrupt(case), *swaps] if right.grade.state == "scored" else []
        wrong += _real_outputs(gate, case) if wrong and is_guess else []
        tried = [answer_to(gate, case, said) for said in wrong]
        sheets.append(CaseAnswers(case, right, tried, is_borrowed))
    return sheets


def _right(gate: SimulatedGate, case: Case) -> tuple[Answer, bool]:
    grader = gate.bare.grader
    if case.expected is None and grader.needs_gold:
        return answer_to(gate, case, ""), False
    ideal = answer_to(gate, case, grader.ideal(case))
    if ideal.is_perfect or defines(grader, "ideal"):
        return ideal, False
    real = [answer_to(gate, case, record) for record in _real_outputs(gate, case)]
    best = max(
        [ideal, *real],
        key=lambda one: (one.grade.ok, one.merit, one.grade.tally is not None),
    )
    return best, best is not ideal


def _real_outputs(gate: SimulatedGate, case: Case) -> list[Record]:
    """The case's recorded outputs, as the grader sees them."""
    found = []
    for record in gate.records_of(case):
        if record.error is None and record.output is not None:
            with contextlib.suppress(TimeoutError):
                output = gate.loaded.grader.answer(case, record)
                found.append(msgspec.structs.replace(record, output=output))
    return found


def _spread(records: Iterable[Record]) -> list[Record]:
    """A few different right answers.

    For another case, each is a wrong answer of the right shape.
    """
    distinct = list({repr(record.output): record for record in records}.values())
    last = len(distinct) - 1
    places = {last * step // (_SWAPS - 1) for step in range(_SWAPS)} if distinct else ()
    return [distinct[place] for place in sorted(places)]


def right_answers(sheets: Sequence[CaseAnswers]) -> list[Record]:
    return [sheet.right.record for sheet in sheets]
