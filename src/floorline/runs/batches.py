"""Many cases in one call: all of them for a harness, or a list for a suite with `batch`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import msgspec

from floorline.digests import digest
from floorline.errors import counted
from floorline.model.cases import Case, Record, Run, Spend
from floorline.model.findings import Finding
from floorline.runs.budget import Budget, Caller, target_callee
from floorline.runs.job import Call, Job, spend_of, total
from floorline.runs.targets.base import Answers, Target, attempt_one


class BatchCall(Call, gc=False):
    """A harness's one call: budgeted, journalled and replayed whole, or not at all.

    `case` and `record` are the key and the value of its entry in the journal and the cache.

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
        error = None if is_whole else "some cases have no output"
        return _billed(Record(msgspec.to_builtins(run), error), records)

    def made(self) -> Run:
        """The records and findings of the batch; none if it never ran."""
        return msgspec.convert(self.record.output, Run) if self.record else Run({}, "fresh")


def _billed(whole: Record, records: Sequence[Record]) -> Record:
    """A call costs what its cases did, if each of them says."""
    costs = [record.cost for record in records if record.cost is not None]
    return msgspec.structs.replace(
        whole,
        cost=sum(costs) if costs and len(costs) == len(records) else None,
        tokens=sum(record.tokens or 0 for record in records) or None,
    )


def in_batches(calls: Sequence[Call], size: int) -> Iterator[Sequence[Call]]:
    """No batch has a case twice."""
    trials: dict[int, list[Call]] = {}
    for call in calls:
        trials.setdefault(call.trial, []).append(call)
    for own in trials.values():
        for start in range(0, len(own), size):
            yield own[start : start + size]


_NOTHING = Spend()
_LEFT_OUT = "the target gave an empty list for this input"


class Batches:
    """Calls a target on lists of inputs, and halves a list that fails until the bad case is alone.

    A list travels as the input of one case, so the budget, the timeout and a cluster treat it as
    any other call. `findings` tell of lists that failed with no bad case in them.
    """

    def __init__(self, job: Job, target: Target, budget: Budget) -> None:
        self.findings: list[Finding] = []
        self._suite, self._target = job.suite, target
        self._caller = Caller(target_callee(job), self._attempt, budget, job.suite.retries)

    def answer(self, calls: Sequence[Call]) -> list[Record]:
        """A record for each call. The batch's usage is put on the first call."""
        records = self._records(calls)
        for call in calls:
            call.spend = call.spend or _NOTHING
        if refusals := sum(spend_of(record).refusals for record in records if record.extra):
            calls[0].spend = total([calls[0].spend or _NOTHING, Spend(refusals=refusals)])
        return records

    def _attempt(self, call: Call) -> Record:
        whole = attempt_one(self._target, call.case)
        if not isinstance(whole.output, list):
            return whole
        try:
            records = msgspec.convert(whole.output, list[Record])
        except msgspec.ValidationError as error:
            return Record(error=f"what the target returned cannot be recorded: {error}")
        return _billed(msgspec.structs.replace(whole, output=records), records)

    def _records(self, calls: Sequence[Call]) -> list[Record]:
        first, size = calls[0], len(calls)
        inputs = [call.case.input for call in calls]
        asked = Call(Case(f"{first.trial} {size} {first.case.id}", inputs), 0, spend=first.spend)
        try:
            whole = self._caller.persist(asked)
        finally:
            first.spend = asked.spend
        if whole.error is not None:
            return [whole] if size == 1 else self._after_failure(calls, whole.error)
        if not isinstance(whole.output, list):
            return [Record(error=f"the target gave a {whole.output}, not a list of outputs")] * size
        if len(whole.output) != size:
            return self._after_miscount(calls, len(whole.output))
        share = round((whole.latency or 0.0) / size, 9)
        for record in whole.output:
            record.latency = share
        return whole.output

    def _halved(self, calls: Sequence[Call]) -> list[Record]:
        middle = len(calls) // 2
        return self._records(calls[:middle]) + self._records(calls[middle:])

    def _after_failure(self, calls: Sequence[Call], error: str) -> list[Record]:
        records = self._halved(calls)
        if all(record.error is None for record in records) and not self.findings:
            name = self._suite.name
            self.findings.append(
                Finding.warning(
                    "batch-split",
                    f"{name}: a batch of {len(calls):,} failed, but worked when split in two: "
                    f"{error}",
                    "Lower `batch`, raise `timeout`, or fix what fails in a longer list.",
                    suite=name,
                )
            )
        return records

    def _after_miscount(self, calls: Sequence[Call], given: int) -> list[Record]:
        """The halves are accepted only if they lose as many outputs as the whole batch did.

        Otherwise a reply that always has two items would fit some pair of cases.
        """
        size = len(calls)
        if size == 1 and not given:
            return [Record(error=_LEFT_OUT)]
        if given < size:
            records = self._halved(calls)
            if sum(record.error == _LEFT_OUT for record in records) == size - given:
                return records
        problem = f"the target gave {counted(given, 'output')} for {counted(size, 'input')}"
        return [Record(error=f"{problem}, so none can be matched to its case")] * size
