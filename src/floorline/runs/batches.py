"""A batch that is one call: budgeted, journalled and replayed whole, or not at all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import msgspec

from floorline.digests import digest
from floorline.model.cases import Case, Record, Run
from floorline.runs.job import Call
from floorline.runs.targets.base import Answers


class BatchCall(Call, gc=False):
    """`case` and `record` are the key and the value of its entry in the journal and the cache.

    No target or grader sees either. Their form is fixed by the entries that users have stored.
    """

    batch: Sequence[Case] = ()

    @classmethod
    def of(cls, batch: Sequence[Case], number: int) -> Self:
        inputs = {case.id: digest(case.input) for case in batch}
        return cls(Case(f"harness {number}", inputs), 0, batch=batch)

    def stored(self, answers: Iterable[Answers], clean: Callable[[Record], Record]) -> Record:
        """The entry's value. It is errored, so never reused, unless every case has an output."""
        parts = list(answers)
        trials = [list(map(clean, records)) for part in parts for records in part.records]
        run = Run(
            {case.id: own for case, own in zip(self.batch, trials, strict=True) if own},
            "fresh",
            findings=[finding for part in parts for finding in part.findings],
        )
        records = [record for own in trials for record in own]
        is_whole = all(trials) and all(
            record.error is None and record.output is not None for record in records
        )
        costs = [record.cost for record in records if record.cost is not None]
        return Record(
            output=msgspec.to_builtins(run),
            error=None if is_whole else "some cases have no output",
            cost=sum(costs) if costs and len(costs) == len(records) else None,
            tokens=sum(record.tokens or 0 for record in records) or None,
        )

    def made(self) -> Run:
        """The records and findings of the batch; none if it never ran."""
        return msgspec.convert(self.record.output, Run) if self.record else Run({}, "fresh")
