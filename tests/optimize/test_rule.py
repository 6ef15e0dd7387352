"""The split and the rule, with no file or process."""

import random
import sys
from collections import Counter

import pytest
from scipy.stats import binomtest, ttest_rel

from floorline.metrics.common import common_metric
from floorline.model.cases import Case
from floorline.tools.optimize.parts import split
from floorline.tools.optimize.rule import Rule, Scores, bears_out, fewest_cases
from support.samples import SCORE, of_scores, of_tallies, passing, scored
from support.sandbox import REPO


def cases(count):
    return [
        Case(str(n), f"q {n}", "rare" if n % 10 == 0 else "usual", {"k": n % 3})
        for n in range(count)
    ]


def places(parts):
    return {c.id: part for part, own in parts.items() if part != "screen" for c in own}


def scores(*runs):
    return Scores(of_scores(runs), [scored(0)] * len(runs[0]))


def test_the_split_is_stratified_and_blind_to_order():
    parts = split(cases(600), ["k"])
    assert places(split(random.Random(0).sample(cases(600), 600), ["k"])) == places(parts)
    assert len(places(parts)) == 600
    for part, share in (("feedback", 0.3), ("selection", 0.35), ("final", 0.35)):
        strata = Counter((case.expected, case.fields["k"]) for case in parts[part])
        for (label, _), count in strata.items():
            assert abs(count - share * (20 if label == "rare" else 180)) <= 1


def test_new_cases_move_few_old_ones_and_none_from_feedback_to_final():
    before, after = places(split(cases(600), ["k"])), places(split(cases(630), ["k"]))
    moves = [{part, after[id]} for id, part in before.items() if after[id] != part]
    assert len(moves) <= 15 and {"feedback", "final"} not in moves


def test_the_same_question_is_never_in_two_parts():
    twins = [Case(f"t{case.id}", case.input.upper() + " ", "other") for case in cases(90)]
    found = places(split(cases(90) + twins))
    assert all(found[str(n)] == found[f"t{n}"] for n in range(90))


def test_the_p_value_is_the_one_sided_paired_one():
    old, new = [1] * 3 + [0] * 97, [0] * 3 + [1] * 12 + [0] * 85
    gain = Rule(SCORE, 1).gain(scores(old), scores(new))
    assert gain.p == pytest.approx(binomtest(12, 15, alternative="greater").pvalue)
    rng = random.Random(1)
    old = [rng.random() for _ in range(200)]
    new = [score + rng.gauss(0.02, 0.2) for score in old]
    expected = ttest_rel(new, old, alternative="greater").pvalue
    assert Rule(SCORE, 1).gain(scores(old), scores(new)).p == pytest.approx(expected, abs=0.01)


def test_more_rounds_ask_for_more():
    gain = Rule(SCORE, 1).gain(scores(passing(50)), scores(passing(56)))
    assert Rule(SCORE, 3).keeps(gain) and not Rule(SCORE, 4).keeps(gain)
    assert bears_out(gain) and fewest_cases(Rule(SCORE, 3).threshold) == 6
    assert not bears_out(Rule(SCORE, 1).gain(scores(passing(50)), scores(passing(55))))


def test_runs_that_drift_together_make_a_gain_less_sure():
    drifting = Rule.measured(SCORE, 1, of_scores([passing(n) for n in (40, 60, 45, 58, 50)]), 3)
    steady = Rule.measured(SCORE, 1, of_scores([passing(50)] * 5), 3)
    assert (drifting.runs, steady.runs) == (3, 1)
    sides = scores(*[passing(50)] * 3), scores(*[passing(60)] * 3)
    assert bears_out(steady.gain(*sides)) and drifting.gain(*sides).low < 0


def test_crashing_just_when_wrong_gains_nothing():
    coin = [[(case + run) % 2 for case in range(60)] for run in range(2)]
    sly = [[score or None for score in run] for run in coin]
    assert Rule(SCORE, 1, runs=2).gain(scores(*coin), scores(*sly)).gain == 0


def test_a_lower_cost_is_a_gain_and_a_missing_answer_is_not_free():
    def costing(cost):
        tally = cost and scored(1, cost=cost)
        return Scores(of_tallies([[tally] * 20]), [scored(0)] * 20)

    rule = Rule(common_metric("cost"), 1)
    gain = rule.gain(costing(3), costing(2))
    assert gain.gain == 1 and bears_out(gain)
    assert rule.gain(costing(3), costing(None)).gain == 0


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(REPO), *sys.path])
    from benchmarks import optimize

    return optimize


def test_the_benchmarks_bars_hold_for_the_rule_and_not_for_keeping_the_highest(benchmark_module):
    bench = benchmark_module
    nothing, a_gain = bench.SCENARIOS[0], bench.SCENARIOS[3]
    ours, usual = bench.simulate(nothing, 6)
    assert bench.holds(nothing, ours) and not bench.holds(nothing, usual)
    assert bench.holds(a_gain, bench.simulate(a_gain, 2)[0])
