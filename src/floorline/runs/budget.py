"""When a call may start: within the budget, at the server's pace, and again after an error."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from floorline.errors import counted
from floorline.model.cases import Record, Spend
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.runs.job import Call, Job, spend_of, total
from floorline.runs.targets.base import Halt, Lost, Transient

Callee = Literal["target", "grader", "user", "free"]
"""Who is called. A `free` one is a target that need not report a price."""

_RESUME = "then add --resume to run only the missing cases."

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0
LONGEST_WAIT = 120.0
"""A server that asks for more than this is not waited for."""

_NO_ANSWER = Record(error="no answer")
_REFUSED = Record(error="refused", cost=0.0)


class Stopped(Exception):
    """The run is over, so the call is not made."""


def target_callee(job: Job) -> Callee:
    """A harness must report a price, since it may call a model itself."""
    target = job.suite.target
    pays_others = job.grader.asks_model or job.suite.user is not None
    is_free = pays_others and target.lane != "live" and not target.answers_all
    return "free" if is_free else "target"


def unpriced_target(job: Job, calls: Sequence[Call]) -> list[Finding]:
    """A `free` callee may be paying for a model of its own, where `max_cost` cannot see it."""
    suite = job.suite
    if suite.max_cost is None or target_callee(job) != "free":
        return []
    made = (call.record for call in calls if call.record and not call.given)
    if not any(record.output is not None and record.cost is None for record in made):
        return []
    paid = "the judge" if suite.user is None else "the simulated user and any judge"
    message = f"{suite.name}: the target reported no cost, so max_cost covers {paid} alone"
    remedy = "Have the target report its cost, even 0, or limit `max_calls` too."
    return [Finding.note("unpriced-target", message, remedy, suite=suite.name)]


class Budget:
    """One budget for all the runs of a command. A call is admitted first, and charged after."""

    def __init__(self, suite: Suite) -> None:
        self._max_calls, self._max_cost = suite.max_calls, suite.max_cost
        self._changed = threading.Condition()
        self._spends: list[Spend] = []
        self._admitted = 0
        self._in_flight: Counter[Callee] = Counter()
        self._cost = 0.0
        self._highest_cost: dict[Callee, float] = {"free": 0.0}
        self._unpriced = False
        self._allowed = float("inf")
        self._not_before = self._slowed_at = 0.0
        self.stopped = threading.Event()

    @property
    def is_limited(self) -> bool:
        return self._max_calls is not None or self._max_cost is not None

    def width(self, wanted: int, calls_each: int) -> int:
        """How many cases to have under way, so that the remaining calls can finish them all."""
        if self._max_calls is None:
            return wanted
        return max(1, min(wanted, (self._max_calls - self._admitted) // calls_each))

    @property
    def spend(self) -> Spend:
        return total(self._spends)

    def admit(self, callee: Callee) -> float:
        """Wait for a turn, and say when it came. Raises Halt when the budget has no room."""
        with self._changed:
            while not self.stopped.is_set():
                now = time.monotonic()
                if self._has_room(callee) and now >= self._not_before:
                    self._admitted += 1
                    self._in_flight[callee] += 1
                    return now
                self._changed.wait(self._not_before - now if now < self._not_before else None)
        raise Stopped

    def settle(self, callee: Callee, spend: Spend, *, failed: bool) -> None:
        """A call that failed without a price, as after a timeout, is charged as the most expensive
        so far.
        """
        with self._changed:
            self._in_flight[callee] -= 1
            self._spends.append(spend)
            highest = self._highest_cost.get(callee, 0.0)
            self._cost += highest if spend.cost is None else spend.cost
            if spend.cost is None:
                self._unpriced |= not failed or spend.tokens > 0
            elif spend.cost or not failed:
                self._highest_cost[callee] = max(highest, spend.cost)
            self._allowed += 1 / self._allowed
            self._changed.notify_all()

    def count(self, spends: list[Spend]) -> None:
        """Take note of what needed no admission."""
        self._spends += spends

    def slow_down(self, admitted: float, wait: float) -> None:
        """Halve the calls in flight, once for all that were under way together, and pause all."""
        with self._changed:
            now = time.monotonic()
            self._not_before = max(self._not_before, now + wait)
            if admitted >= self._slowed_at:
                self._allowed = max(1.0, min(self._allowed, self._in_flight.total()) / 2)
                self._slowed_at = now

    def start(self) -> None:
        self.stopped.clear()

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify_all()

    def _has_room(self, callee: Callee) -> bool:
        if self._max_calls is not None and self._admitted >= self._max_calls:
            raise Halt(
                "budget-spent",
                f"stopped after {counted(self._admitted, 'call')}, as max_calls is "
                f"{self._max_calls}",
                remedy=f"Raise `max_calls` (--dry-run counts the calls), {_RESUME}",
            )
        affordable = self._max_cost is None or self._can_afford(callee, self._max_cost)
        return affordable and self._in_flight.total() + 1 <= self._allowed

    def _can_afford(self, callee: Callee, limit: float) -> bool:
        """Every call in flight is expected to cost as much as the most expensive so far."""
        if self._unpriced:
            raise Halt(
                "unknown-price",
                "stopped, since max_cost is set and a call came back with no price",
                remedy=f"Give the price in the config, or limit `max_calls` instead, {_RESUME}",
            )
        left = limit - self._cost - self._highest_cost.get(callee, 0.0) + 1e-12
        if left < 0 or limit == 0:
            raise Halt(
                "budget-spent",
                f"stopped at a cost of {self._cost:.6g}, as another call could exceed the "
                f"max_cost of {limit:g}",
                remedy=f"Raise `max_cost`, {_RESUME}",
            )
        flying = +self._in_flight
        if not flying.keys() <= self._highest_cost.keys():  # one at a time until its price is known
            return False
        return sum(self._highest_cost[other] * calls for other, calls in flying.items()) <= left


@dataclass(frozen=True)
class Caller:
    """Makes one call within the budget, and retries it after a transient error."""

    callee: Callee
    attempt: Callable[[Call], Record]
    budget: Budget
    retries: int

    def persist(self, call: Call) -> Record:
        """The first record that is not a transient error, or the last one if all are."""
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
            billed = self.attempt(call)
            return billed
        except Transient as fault:
            billed = fault.record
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
            if self.callee in ("grader", "user"):  # refusals are counted of the system under test
                spend.refusals = 0
            if self.callee == "free" and spend.cost is None:
                spend.cost = 0.0
            self.budget.settle(self.callee, spend, failed=billed.error is not None)
            call.spend = total([call.spend, spend]) if call.spend else spend


def backoff(faults: int, asked: float | None) -> float:
    """Never less than the server asked for, with jitter so that calls do not retry together."""
    import random

    if asked is not None:
        return max(asked, 0.0) * random.uniform(1.0, 1.25) + random.uniform(0.0, 0.05)
    return min(FIRST_WAIT * 2.0**faults, LONGEST_BACKOFF) * random.uniform(0.5, 1.0)
