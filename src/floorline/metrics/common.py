"""The metrics that every grader has: scores, passes over trials, and usage."""

import math
from functools import partial

from floorline.metrics.keys import by_latency, by_trials, latency_key, unknown_key
from floorline.metrics.metric import Metric, Totals, amount, mean_of, ratio, spelling
from floorline.model.cases import Record
from floorline.model.extra import extra_of
from floorline.model.grades import Tally

NAMES = (
    "score",
    "pass_rate",
    "accuracy",
    "pass@K",
    "pass^K",
    "cost",
    "tokens",
    "latency_p95",
    "first_token_p95",
)


def common_metric(name: str) -> Metric | None:
    base, mark, k, part = spelling(name)
    if name == "score":
        return mean_of(name, "score")
    if name in ("pass_rate", "accuracy"):
        return mean_of(name, "passed")
    if base == "score" and part is not None:
        return mean_of(name, f"score:{part}", over=f"n:{part}")
    if base == "pass" and mark:
        return Metric(name, partial(_over_trials, k, mark == "^"), is_mean=True)
    if name in ("cost", "tokens"):
        mean = partial(_mean_usage, name)
        return Metric(name, mean, is_mean=True, usage=True, lower_is_better=True)
    if name in ("latency_p95", "first_token_p95"):
        value = partial(_p95, name.removesuffix("_p95"))
        return Metric(name, value, usage=True, lower_is_better=True)
    return None


def trials_of(tally: Tally | None) -> tuple[int, int]:
    """How many of a case's trials passed, and how many were scored."""
    if tally is None:
        return 0, 0
    return next(iter(by_trials(dict(tally))), (int(amount(tally, "passed")), 1))


def _over_trials(k: int, needs_all: bool, totals: Totals) -> float | None:
    """The unbiased estimators of pass^k and pass@k; undefined if a case has under k trials."""
    cases = totals.get("n", 0.0)
    if k == 1:
        return ratio(totals.get("passed", 0.0), cases)
    groups = by_trials(totals)
    if sum(groups.values()) < cases - 0.5:
        return None
    terms = []
    for (passed, trials), weight in groups.items():
        if trials < k:
            return None
        chance = math.comb(passed if needs_all else trials - passed, k) / math.comb(trials, k)
        terms.append(weight * (chance if needs_all else 1 - chance))
    return ratio(math.fsum(terms), cases)


def usage_counts(record: Record) -> dict[str, float]:
    """What one trial used."""
    counts: dict[str, float] = {}
    for measure, used in (("cost", record.cost), ("tokens", record.tokens)):
        counts |= {unknown_key(measure): 1} if used is None else {measure: used}
    counts[unknown_key("latency") if record.latency is None else latency_key(record.latency)] = 1
    if isinstance(wait := extra_of(record).get("first_token"), int | float):
        counts[latency_key(wait, "first_token")] = 1
    return counts


def _mean_usage(key: str, totals: Totals) -> float | None:
    if totals.get(unknown_key(key)):
        return None
    return ratio(totals.get(key, 0.0), totals.get("n", 0.0))


def _p95(measure: str, totals: Totals) -> float | None:
    """The nearest rank: the least latency that 95% of the trials stayed within."""
    histogram = by_latency(totals, measure)
    timed, trials = (math.fsum(n for _, n in each) for each in (histogram, by_latency(totals)))
    if totals.get(unknown_key("latency")) or timed < trials - 1e-9:
        return None
    left = 0.95 * timed
    for latency, n in histogram:
        left -= n
        if left <= 1e-9:
            return latency
    return None
