import csv
import random
from statistics import fmean

import numpy as np
import pytest

from floorline.stats.intervals import wilson
from floorline.stats.ppi import corrected_rate


@pytest.fixture(scope="module")
def pairs(data):
    """The people's verdict and GPT-4's on each answer."""

    def verdicts(name):
        with (data / "qa-judge-vs-human" / name).open(encoding="utf-8", newline="") as file:
            rows = reversed(list(csv.DictReader(file, delimiter="\t")))
            return {(r["id"], r["Model answer"]): r["Acceptable?"] for r in rows}

    people, judge = verdicts("NQ301_human.tsv"), verdicts("NQ301_gpt-4.tsv")
    found = [(people[k] == "Yes", judge[k] == "Yes") for k in people if judge.get(k)]
    assert len(found) == 1486
    return found


def draws(pairs, size, times):
    generator = random.Random(0)
    for _ in range(times):
        drawn = set(generator.sample(range(len(pairs)), size))
        yield [pairs[at] for at in drawn], [p[1] for at, p in enumerate(pairs) if at not in drawn]


@pytest.mark.parametrize("size", [150, 20])
def test_the_interval_holds_the_peoples_rate_and_beats_the_labels_alone(pairs, size):
    truth, held, ours, alone = fmean(good for good, _ in pairs), 0, [], []
    for labelled, others in draws(pairs, size, 1000):
        found = corrected_rate(labelled, others)
        low, high = wilson(fmean(good for good, _ in labelled), size)
        held += found.low <= truth <= found.high
        ours.append(found.high - found.low)
        alone.append(high - low)
    print(f"{size} labels: held {held}, width {fmean(ours):.3f} against {fmean(alone):.3f}")
    assert held >= 930
    assert fmean(ours) < fmean(alone)


def test_it_agrees_with_ppi_python(pairs):
    from ppi_py import ppi_mean_ci

    for labelled, others in draws(pairs, 150, 20):
        people, judge = np.array(labelled, float).T
        bounds = ppi_mean_ci(people, judge, np.array(others, float), alpha=0.05)
        found = corrected_rate(labelled, others)
        assert [found.low, found.high] == pytest.approx(
            [bound.item() for bound in bounds], abs=1e-6
        )


def test_so_many_more_labels_do_halve_the_interval(pairs):
    first = [corrected_rate(*draw) for draw in draws(pairs, 100, 50)]
    size = 100 + round(fmean(found.to_halve for found in first))
    second = [corrected_rate(*draw) for draw in draws(pairs, size, 50)]
    before, after = (fmean(f.high - f.low for f in each) for each in (first, second))
    assert after / before == pytest.approx(0.5, abs=0.03)
    assert {found.to_halve for found in second} == {0}


@pytest.mark.parametrize("labelled", [[(True, True)] * 20, [(True, True), (False, False)] * 10])
def test_a_few_labels_that_all_agree_with_the_judge_leave_doubt(labelled):
    found = corrected_rate(labelled, [passed for _, passed in labelled] * 50)
    assert found.value - found.low > 0.13  # by the rule of three, 0.15 of verdicts may be wrong
