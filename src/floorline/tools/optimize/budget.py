"""What a search has left to spend on the target, the judge and the proposer's model.

The step log is the only account, so a resumed search stops where an unbroken one would. Within a
run, `runs.budget.Budget` limits each call to what is left.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from floorline.errors import DataError, counted
from floorline.model.cases import Spend
from floorline.model.suites import Suite
from floorline.runs.job import total
from floorline.tools.optimize.loop import OutOfBudget
from floorline.tools.optimize.steps import StepLog

Calls = Mapping[str, int]
"""By payer: a suite's name, or the proposer."""


@dataclass
class SearchBudget:
    """`reserve` is kept back for the final part, so that a search that runs out still has a result.

    `round` is charged with what is spent now. `stopped` is why the budget last refused a step.
    """

    steps: StepLog
    max_calls: int | None
    max_cost: float | None
    reserve: Calls
    round: int = 0
    stopped: str | None = None
    is_final: bool = False

    def spent(self, round: int | None = None) -> Spend:
        return total(paid.spend for paid in self.steps.paid if round in (None, paid.round))

    def require(self, calls: Calls) -> None:
        """Raise unless a new step of these calls fits. None does after the final part."""
        if self.steps.looked and not self.is_final:
            raise OutOfBudget(self.steps.looked.stopped or "the final part has been run")
        calls_left, cost_left = self._left()
        if calls_left is not None and sum(calls.values()) > calls_left:
            raise self.refusal(f"the limit of {counted(self.max_calls or 0, 'call')}")
        if cost_left is not None and self._cost(calls) > cost_left + 1e-12:
            raise self.refusal()

    def limited(self, suite: Suite) -> Suite:
        """The suite with no more to spend than is left. Only the live lane reports its costs."""
        calls, cost = self._left()
        cost = cost if suite.lane == "live" else None
        return msgspec.structs.replace(
            suite,
            max_calls=min((n for n in (calls, suite.max_calls) if n is not None), default=None),
            max_cost=min((c for c in (cost, suite.max_cost) if c is not None), default=None),
        )

    def refusal(self, limit: str | None = None) -> Exception:
        if limit is None:
            limit = (
                "the budget" if self.max_cost is None else f"the cost limit of {self.max_cost:g}"
            )
        if self.is_final:
            return budget_error(f"the final part cannot be finished within {limit}")
        self.stopped = f"{limit} leaves no room for more, beside the final part"
        return OutOfBudget(self.stopped)

    def _left(self) -> tuple[int | None, float | None]:
        reserve = {} if self.is_final else self.reserve
        calls = self.spent().calls + sum(reserve.values())
        cost = sum(paid.spend.cost or 0.0 for paid in self.steps.paid) + self._cost(reserve)
        return (
            None if self.max_calls is None else max(0, self.max_calls - calls),
            None if self.max_cost is None else max(0.0, self.max_cost - cost),
        )

    def _cost(self, calls: Calls) -> float:
        """Estimates each call at the cost of a call in its suite's most expensive batch."""
        prices = dict.fromkeys(calls, 0.0)
        for paid in self.steps.paid:
            if paid.payer in calls and paid.spend.calls and paid.spend.cost:
                prices[paid.payer] = max(prices[paid.payer], paid.spend.cost / paid.spend.calls)
        return sum(prices[payer] * number for payer, number in calls.items())


def budget_error(problem: str) -> DataError:
    return DataError(
        "budget-spent",
        problem,
        remedy="Raise --max-calls or --max-cost, which default to the suite's, and add --resume.",
    )
