"""Ranking metrics, as trec_eval computes them.

A query's tally says what each rank adds to each measure. A metric at any cut-off is then a sum
over the ranks up to it, so the grader need not know which cut-offs will be asked for.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from floorline.metrics.keys import by_rank, rank_key
from floorline.metrics.metric import Metric, Totals, mean_of, ratio, spelling

NAMES = ("recall@K", "precision@K", "hit@K", "ndcg@K", "ndcg", "mrr", "mrr@K", "map")
_KEYS = {"recall": "recall", "precision": "found", "hit": "first", "ndcg": "ndcg", "mrr": "rr"}


def counts(
    ranking: Sequence[str], grades: Mapping[str, float], min_grade: float
) -> dict[str, float]:
    """One query's tally. A repeated document keeps its place and earns nothing more."""
    ranks: dict[str, int] = {}
    for rank, document in enumerate(ranking, 1):
        if document in grades:
            ranks.setdefault(document, rank)
    relevant = sum(grade >= min_grade for grade in grades.values())
    found = [rank for document, rank in ranks.items() if grades[document] >= min_grade]
    tally = _ndcg_steps({rank: grades[document] for document, rank in ranks.items()}, grades)
    for rank in found:
        tally[rank_key("found", rank)] = 1
        tally[rank_key("recall", rank)] = 1 / relevant
    if found:
        tally[rank_key("first", found[0])] = 1
        tally[rank_key("rr", found[0])] = 1 / found[0]
        tally["ap"] = math.fsum(hits / rank for hits, rank in enumerate(found, 1)) / relevant
    return tally


def _ndcg_steps(gains: Mapping[int, float], grades: Mapping[str, float]) -> dict[str, float]:
    """How nDCG changes at each rank. The gain is the grade, whatever counts as relevant."""
    best = dict(enumerate(sorted((g for g in grades.values() if g > 0), reverse=True), 1))
    steps = {}
    earned = possible = before = 0.0
    for rank in sorted(best.keys() | gains.keys()) if best else ():
        earned += max(gains.get(rank, 0), 0) / math.log2(rank + 1)
        possible += best.get(rank, 0) / math.log2(rank + 1)
        if (now := earned / possible) != before:
            steps[rank_key("ndcg", rank)], before = now - before, now
    return steps


def ranking_metric(name: str) -> Metric | None:
    base, mark, k, _ = spelling(name)
    if name == "map":
        return mean_of(name, "ap")
    if base in _KEYS and (mark == "@" or name in ("mrr", "ndcg")):
        scale = k if base == "precision" else 1
        return Metric(name, partial(_up_to, _KEYS[base], k or math.inf, scale), is_mean=True)
    return None


def _up_to(measure: str, k: float, scale: int, totals: Totals) -> float | None:
    steps = (step for rank, step in by_rank(totals, measure).items() if rank <= k)
    return ratio(math.fsum(steps), scale * totals.get("n", 0.0))
