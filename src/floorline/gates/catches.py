"""How many steady cases must break before each rule reliably fails this suite."""

import math
from collections.abc import Mapping

from floorline.gates.contest import SCREEN
from floorline.gates.graded import Key, Noises, Sample, share_out
from floorline.gates.suspects import passed
from floorline.model.floors import OVERALL
from floorline.project.suites import LoadedSuite
from floorline.stats.balance import RELIABLY, cases_caught, runs_needed
from floorline.stats.distributions import upper_quantile


def rule_catches(loaded: LoadedSuite, sample: Sample, drops: Mapping[Key, float]) -> dict[str, int]:
    """By the first metric that has a measured floor overall. `drops` are what the floors catch.

    A rule that would need more steady cases than there are is left out.
    """
    suite, metrics, can_repeat = loaded.suite, loaded.metrics, loaded.can_repeat
    key = next((key for key in drops if key[0] == OVERALL and not metrics[key[1]].per_run), None)
    noise = Noises(sample).of(OVERALL, metrics[key[1]]) if key else None
    if key is None or noise is None or not noise.step:
        return {}
    within, variance = noise.within / noise.step**2, noise.variance / noise.step**2
    floor = max(1, math.ceil(drops[key] / noise.step - 1e-6))
    both = 1 / (suite.confirm if can_repeat else 1) + 1 / noise.runs
    chance = share_out(suite.false_alarm, drops)[key]
    found = {
        "floor": floor,
        "worse": max(floor, cases_caught(chance, within * both, variance * both)),
        "must_not_break": 1,
        "against_base": _against_base(suite.false_alarm / 2, within, variance, can_repeat),
    }
    passing = {tally for run in sample.runs for tally in set(run) if passed(tally)}
    steady = sum(map(passing.issuperset, zip(*sample.runs, strict=True)))
    return {rule: cases for rule, cases in found.items() if cases <= steady}


def _against_base(chance: float, within: float, variance: float, can_repeat: bool) -> int:
    """The drop has to show in the first pair of runs, and then over the fresh ones."""
    if not can_repeat:
        return cases_caught(chance, 2 * within, 2 * variance)
    runs = runs_needed(chance)
    quantiles = (upper_quantile(tail, max(1, 2 * runs - 2)) for tail in (chance, 1 - RELIABLY))
    return max(
        cases_caught(SCREEN, 2 * within, 2 * variance),
        cases_caught(chance, 2 * within / runs, 2 * variance / runs),
        math.ceil(sum(quantiles) * math.sqrt(2 * variance / runs)),
    )
