"""Grading one record: what holds for every grader, whoever wrote it."""

import msgspec

from floorline.errors import DataError
from floorline.graders import patterns
from floorline.graders.base import Grader
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

UNSCORED = Grade("unscored", reason="no output")
_NO_GOLD = Grade.unscorable("the case has no gold")


def apply(grader: Grader, case: Case, record: Record, *, fail_missing: bool = False) -> Grade:
    """The record's grade. A grader that raises costs that case its score, and nothing more."""
    if record.error is not None:
        return Grade("errored", reason=record.error)
    if record.output is None and not fail_missing:
        return UNSCORED
    if case.expected is None and grader.needs_gold:
        return _NO_GOLD
    try:
        if record.output is None:
            return grader.missing(case)
        if grader.extract is not None:
            return _grade_extracted(grader, grader.extract, case, record)
        return grader.grade(case, record)
    except DataError:
        raise
    except (Exception, SystemExit) as error:
        return Grade.unscorable(f"the grader raised {type(error).__name__}: {error}")


def extracted(pattern: str, output: object) -> str | None:
    """The first group that took part in the match, or the whole match if there is no group."""
    text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
    match = patterns.search(pattern, text)
    if match is None:
        return None
    return next((group for group in match.groups() if group is not None), match[0])


def _grade_extracted(grader: Grader, pattern: str, case: Case, record: Record) -> Grade:
    answer = extracted(pattern, record.output)
    if answer is not None:
        return grader.grade(case, msgspec.structs.replace(record, output=answer))
    lost = grader.missing(case)
    if lost.state != "scored":
        return lost
    return msgspec.structs.replace(lost, reason=f"nothing in the output matches {pattern!r}")
