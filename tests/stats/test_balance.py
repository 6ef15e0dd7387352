"""The tests of a change, against scipy and against exact sums."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from floorline.metrics.metric import mean_of
from floorline.model.grades import Grade
from floorline.stats.balance import between_runs, runs_needed, weigh
from floorline.stats.sequential import Duel, streak_needed

PASS, FAIL = Grade.passed().tally, Grade.failed("").tally
SCORE = mean_of("score", "score")


@pytest.mark.parametrize(("lost", "gained"), [(8, 0), (15, 4), (40, 25), (120, 90)])
def test_the_sign_test_is_the_binomial_one(lost, gained):
    pairs = {(PASS, FAIL): lost, (PASS, PASS): 50} | ({(FAIL, PASS): gained} if gained else {})
    found = weigh(SCORE, pairs)
    exact = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
    assert (found.lost, found.gained) == (lost, gained)
    assert found.p == pytest.approx(exact)


def test_losses_of_several_sizes_are_close_to_a_permutation_test():
    losses = [0.9, 0.8, 0.7, 0.6, 0.5, 0.5, 0.4, 0.3, 0.2, 0.2, -0.1, -0.3, -0.4, -0.6]
    tallies = (
        (Grade.scored(max(loss, 0)).tally, Grade.scored(max(-loss, 0)).tally) for loss in losses
    )
    exact = stats.permutation_test(
        (losses,), np.sum, permutation_type="samples", alternative="greater", n_resamples=math.inf
    )
    assert exact.pvalue <= weigh(SCORE, Counter(tallies)).p <= 2 * exact.pvalue


def test_a_rise_is_a_loss_where_lower_is_better():
    error = replace(SCORE, lower_is_better=True)
    assert weigh(error, {(FAIL, PASS): 10}).p < 0.005
    assert weigh(error, {(PASS, FAIL): 10}).p == 1


def test_runs_are_compared_by_students_test_and_never_beyond_their_ranks():
    old, new = [0.9, 0.85, 0.88, 0.8, 0.86], [0.8, 0.84, 0.79, 0.83, 0.81]
    assert between_runs(old, new) == pytest.approx(
        stats.ttest_ind(old, new, alternative="greater").pvalue
    )
    assert between_runs([1.0] * 5, [0.0] * 5) == 1 / math.comb(10, 5)
    assert between_runs([1.0] * 5, [1.0] * 5) == 1
    assert runs_needed(0.005) == 5


@pytest.mark.parametrize(("cases", "runs"), [(48, 5), (200, 5), (1000, 5), (200, 10)])
def test_a_streak_is_the_shortest_that_no_pass_rate_makes_likely(cases, runs):
    def worst(streak):
        return cases * max((p / 1000) ** runs * (1 - p / 1000) ** streak for p in range(1000))

    needed = streak_needed(cases, runs, 0.002)
    assert worst(needed) <= 0.002 < worst(needed - 1)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_like_systems_rarely_end_a_duel_in_a_win(rate):
    """The exact chance, summed over every course that a duel can take."""
    states, won, win = {(0, 0, 0): 1.0}, 0.0, rate * (1 - rate)
    while states:
        later = Counter()
        for (wins, losses, pairs), chance in states.items():
            for up, down, step in ((1, 0, win), (0, 1, win), (0, 0, 1 - 2 * win)):
                duel = Duel(wins + up, losses + down, pairs + 1)
                if duel.evidence >= 500:
                    won += chance * step
                elif not duel.is_hopeless:
                    later[duel.wins, duel.losses, duel.pairs] += chance * step
        states = later
    assert 0 < won <= 1 / 500
