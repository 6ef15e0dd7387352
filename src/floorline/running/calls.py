"""One trial of one case on its way through a run."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from floorline.graders.base import Grader
from floorline.model.cases import Case, Record, Records, Spend
from floorline.project.fingerprints import input_digests
from floorline.running.job import Job


class Call(Struct, gc=False):
    """`record` is None until the target has answered. `spend` is all that the trial has used.

    `given` marks a record that the caller supplied, of which only the judge's part is made here.
    """

    case: Case
    trial: int
    record: Record | None = None
    spend: Spend | None = None
    given: bool = False

    def accepts(self, earlier: Record, grader: Grader) -> bool:
        """Whether a record from an earlier command can stand for this call.

        A judge can be asked again about an old output, but an agent's tests cannot be run again.
        """
        if earlier.error is not None or earlier.output is None:
            return False
        if grader.name != "judge" and not grader.is_current(self.case, earlier):
            return False
        return self.record is None or (self.given and self.record.output == earlier.output)


def plan(cases: Sequence[Case], given: Records, trials: int) -> list[Call]:
    """A call for each record that is given, and `trials` of them for every other case."""
    calls = []
    for case in cases:
        if case.id in given:
            kept = enumerate(given[case.id])
            calls += [Call(case, trial, record, given=True) for trial, record in kept]
        else:
            for trial in range(trials):
                calls.append(Call(case, trial))
    return calls


def inputs_of(calls: Sequence[Call], job: Job) -> dict[str, Any]:
    """For each case, a value that changes with anything of it that the target gets."""
    if not job.suite.target.case_fields:
        return {call.case.id: call.case.input for call in calls}
    return input_digests([call.case for call in calls], job.suite, job.project.root)


def spend_of(record: Record) -> Spend:
    """What the one call that made this record used."""
    refused = bool(record.extra and record.extra.get("refusal"))
    cost = record.cost if record.cost is not None and record.cost >= 0 else None
    return Spend(calls=1, refusals=int(refused), tokens=record.tokens or 0, cost=cost)
