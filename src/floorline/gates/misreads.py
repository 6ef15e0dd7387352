"""Notes on a healthy run whose answers or gold may have been read in the wrong way."""

import contextlib
from itertools import islice

from floorline.errors import counted, listed
from floorline.gates.graded import Graded
from floorline.graders.base import Doubt, Grader
from floorline.graders.support.values import shown
from floorline.model.findings import MOST_CASES, Finding

MOST_LOOKED_AT = 2000
"""A misreading affects a whole file, so only this many cases are checked."""


def misread_notes(suite: str, grader: Grader, graded: Graded) -> list[Finding]:
    return [*_all_zero(suite, grader, graded), *_doubts(suite, grader, graded)]


def _all_zero(suite: str, grader: Grader, graded: Graded) -> list[Finding]:
    earned = (grade.score or grade.ok for grades in graded.grades for grade in grades)
    if len(graded.cases) < 2 or any(earned):
        return []
    records = graded.runs[0].records
    examples = (
        (case, record.output, grade)
        for case, grade in zip(graded.cases, graded.grades[0], strict=True)
        for record in records.get(case.id, [])[:1]
        if grade.state == "scored" and case.expected is not None and record.output is not None
    )
    return [
        Finding.note(
            "all-zero",
            f"{suite}: every case scores 0, so the gold and the outputs may just be formatted "
            f"differently",
            f"Check `fields`, and that `{grader.name}` suits this gold. To grade a part of either, "
            "set the grader's option `extract` or `extract_gold`.",
            suite=suite,
            details=[
                f"{case.id} gold:   {shown(case.expected, 200)}",
                f"{case.id} output: {shown(output, 200)}",
                *filter(None, [grade.reason]),
            ],
        )
        for case, output, grade in islice(examples, 1)
    ]


def _doubts(suite: str, grader: Grader, graded: Graded) -> list[Finding]:
    found: dict[str, dict[str, Doubt]] = {}
    records = graded.runs[0].records
    for case, grade in islice(zip(graded.cases, graded.grades[0], strict=True), MOST_LOOKED_AT):
        trials = records.get(case.id, []) if grade.state == "scored" else []
        for record in trials[grade.trial : grade.trial + 1]:
            with contextlib.suppress(TimeoutError):
                if record.output is not None and (doubt := grader.doubt(case, record, grade)):
                    found.setdefault(doubt.code, {})[case.id] = doubt
    looked_at = counted(min(len(graded.cases), MOST_LOOKED_AT), "case")
    return [
        Finding.note(
            code,
            f"{suite}: in {case}, {doubt.what}",
            doubt.remedy,
            suite=suite,
            details=[f"{len(doubts):,} of {looked_at} checked: {listed(doubts)}"],
            cases=list(doubts)[:MOST_CASES],
        )
        for code, doubts in found.items()
        for case, doubt in islice(doubts.items(), 1)
    ]
