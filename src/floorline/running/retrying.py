"""Making one call within the budget, and again for as long as its faults are passing ones."""

from collections.abc import Callable
from dataclasses import dataclass

from floorline.model.cases import Record
from floorline.running.budget import Budget, Callee
from floorline.running.calls import Call, spend_of
from floorline.running.spending import total
from floorline.running.targets.base import Halt, Lost, Transient

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0
LONGEST_WAIT = 120.0
"""A server that asks for more than this is not waited for."""

_NO_ANSWER = Record(error="no answer")
_REFUSED = Record(error="refused", cost=0.0)


@dataclass(frozen=True)
class Caller:
    """`bill` picks out of a record what the callee's own call did: its error, cost and tokens."""

    callee: Callee
    attempt: Callable[[Call], Record]
    budget: Budget
    retries: int
    bill: Callable[[Record], Record] = lambda record: record

    def persist(self, call: Call) -> Record:
        """The first record that is no passing fault, or the last that is."""
        faults = 0
        while True:
            try:
                return self._once(call, is_retry=faults > 0)
            except Lost:
                continue
            except Transient as fault:
                if faults >= self.retries or (fault.wait or 0.0) > LONGEST_WAIT:
                    return fault.record
                self.budget.stopped.wait(backoff(faults, fault.wait))
                faults += 1

    def _once(self, call: Call, *, is_retry: bool) -> Record:
        admitted = self.budget.admit(self.callee)
        billed = _NO_ANSWER
        try:
            record = self.attempt(call)
            billed = self.bill(record)
            return record
        except Transient as fault:
            billed = self.bill(fault.record)
            if fault.throttled:
                wait = fault.wait or 0.0
                self.budget.slow_down(admitted, wait if wait <= LONGEST_WAIT else 0.0)
            raise
        except Halt:
            billed = _REFUSED
            self.budget.stop()
            raise
        finally:
            spend = spend_of(billed)
            spend.retries = int(is_retry)
            if self.callee == "free" and spend.cost is None:
                spend.cost = 0.0
            self.budget.settle(self.callee, spend, failed=billed.error is not None)
            call.spend = total([call.spend, spend]) if call.spend else spend


def backoff(faults: int, asked: float | None) -> float:
    """Never less than the server asked for, and scattered so that calls do not return together."""
    import random

    if asked is not None:
        return max(asked, 0.0) * random.uniform(1.0, 1.25) + random.uniform(0.0, 0.05)
    return min(FIRST_WAIT * 2.0**faults, LONGEST_BACKOFF) * random.uniform(0.5, 1.0)
