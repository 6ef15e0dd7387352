"""A right answer and some wrong ones for each case, with what the grader makes of them."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from floorline.graders.applying import apply, extracted
from floorline.graders.base import Grader
from floorline.graders.custom import Custom
from floorline.graders.value import Value
from floorline.model.cases import Case, Record
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Grade
from floorline.proving.bench import Bench
from floorline.proving.scales import ends_of_scale

_PERFECT = 1 - 1e-5  # a cosine of float32 vectors is not quite 1
_SWAPS = 3


class Answer(NamedTuple):
    record: Record
    grade: Grade

    @property
    def is_perfect(self) -> bool:
        return self.grade.ok and (self.grade.score or 0.0) >= _PERFECT


@dataclass(frozen=True, slots=True)
class Sheet:
    """One case's answers. `tried` are all that are meant to be wrong, however they were graded.

    `is_borrowed` when the right answer is a recorded output, since the grader's own fell short.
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
        return grade.score < best.score - TOLERANCE or (best.ok and not grade.ok)

    @property
    def wrong(self) -> list[Answer]:
        """Those that are scored and lose, the ones that fail the case first."""
        return sorted(filter(self.loses, self.tried), key=lambda answer: answer.grade.ok)


def defines(grader: Grader, method: str) -> bool:
    """Whether a user's grader has its own `ideal` or `corrupt`, and so vouches for them."""
    if not isinstance(grader, Custom):
        return False
    own = getattr(grader.own, method, None)
    return callable(own) and getattr(own, "__func__", None) is not getattr(Grader, method)


def answer_to(bench: Bench, case: Case, said: object) -> Answer:
    record = said if isinstance(said, Record) else Record(said)
    return Answer(record, apply(bench.bare.grader, case, record))


def sheets_of(bench: Bench) -> list[Sheet]:
    grader, cases = bench.bare.grader, bench.loaded.cases
    if isinstance(grader, Value):
        top, bottom = ends_of_scale(bench, grader)
        return [Sheet(c, answer_to(bench, c, top), [answer_to(bench, c, bottom)]) for c in cases]
    rights = [_right(bench, case) for case in cases]
    is_guess = isinstance(grader, Custom) and not defines(grader, "corrupt")
    swaps = _spread(right.record for right, _ in rights if right.is_perfect) if is_guess else []
    sheets = []
    for case, (right, is_borrowed) in zip(cases, rights, strict=True):
        wrong = [*grader.corrupt(case), *swaps] if right.grade.state == "scored" else []
        wrong += _real_outputs(bench, case) if wrong and is_guess else []
        tried = [answer_to(bench, case, said) for said in wrong]
        sheets.append(Sheet(case, right, tried, is_borrowed))
    return sheets


def _right(bench: Bench, case: Case) -> tuple[Answer, bool]:
    grader = bench.bare.grader
    if case.expected is None and grader.needs_gold:
        return answer_to(bench, case, ""), False
    ideal = answer_to(bench, case, grader.ideal(case))
    if ideal.is_perfect or defines(grader, "ideal"):
        return ideal, False
    real = [answer_to(bench, case, record) for record in _real_outputs(bench, case)]
    best = max(
        [ideal, *real],
        key=lambda one: (one.grade.ok, one.grade.score or 0, one.grade.tally is not None),
    )
    return best, best is not ideal


def _real_outputs(bench: Bench, case: Case) -> list[Record]:
    """The case's recorded outputs, as the grader sees them."""
    pattern, found = bench.loaded.grader.extract, []
    for record in bench.records_of(case.id):
        if record.error is None and record.output is not None:
            with contextlib.suppress(TimeoutError):
                output = extracted(pattern, record.output) if pattern else record.output
                found.append(msgspec.structs.replace(record, output=output))
    return found


def _spread(records: Iterable[Record]) -> list[Record]:
    """A few different right answers. To another case each is a wrong one of the right shape."""
    distinct = list({repr(record.output): record for record in records}.values())
    last = len(distinct) - 1
    places = {last * step // (_SWAPS - 1) for step in range(_SWAPS)} if distinct else ()
    return [distinct[place] for place in sorted(places)]


def right_answers(sheets: Sequence[Sheet]) -> list[Record]:
    return [sheet.right.record for sheet in sheets]
