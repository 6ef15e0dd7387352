"""The metrics that every grader has: scores, passes over trials, and usage."""

import math
from functools import partial

from floorline.metrics.metric import Metric, Totals, mean_of, ratio, spelling, with_prefix
from floorline.model.cases import Record

NAMES = ("score", "pass_rate", "accuracy", "pass@K", "pass^K", "cost", "tokens", "latency_p95")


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
        return Metric(name, partial(_mean_usage, name), is_mean=True, usage=True)
    if name == "latency_p95":
        return Metric(name, _latency_p95, usage=True)
    return None


def trials_key(passed: int, trials: int) -> str:
    """The tally key of a case that had several trials. One trial needs none."""
    return f"trials:{passed}/{trials}"


def _over_trials(k: int, needs_all: bool, totals: Totals) -> float | None:
    """The unbiased estimators of pass^k and pass@k; undefined if a case has under k trials."""
    cases = totals.get("n", 0.0)
    if k == 1:
        return ratio(totals.get("passed", 0.0), cases)
    groups = with_prefix(totals, "trials:")
    if sum(groups.values()) < cases - 0.5:
        return None
    terms = []
    for key, weight in groups.items():
        passed, trials = map(int, key.split("/"))
        if trials < k:
            return None
        chance = math.comb(passed if needs_all else trials - passed, k) / math.comb(trials, k)
        terms.append(weight * (chance if needs_all else 1 - chance))
    return ratio(math.fsum(terms), cases)


def usage_counts(record: Record) -> dict[str, float]:
    """What one trial used. Latency is a histogram, so that it adds up like the rest."""
    latency = None if record.latency is None else f"latency:{record.latency:.6g}"
    return {
        "unknown:cost" if record.cost is None else "cost": 1
        if record.cost is None
        else record.cost,
        "unknown:tokens" if record.tokens is None else "tokens": (
            1 if record.tokens is None else record.tokens
        ),
        latency or "unknown:latency": 1,
    }


def _mean_usage(key: str, totals: Totals) -> float | None:
    if totals.get(f"unknown:{key}"):
        return None
    return ratio(totals.get(key, 0.0), totals.get("n", 0.0))


def _latency_p95(totals: Totals) -> float | None:
    """The nearest rank: the least latency that 95% of the trials stayed within."""
    histogram = sorted((float(key), n) for key, n in with_prefix(totals, "latency:").items())
    if totals.get("unknown:latency"):
        return None
    left = 0.95 * math.fsum(n for _, n in histogram)
    for latency, n in histogram:
        left -= n
        if left <= 1e-9:
            return latency
    return None
