import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from floorline.errors import DataError
from floorline.gates.graded import Noises, share_out
from floorline.gates.limits import check_limits
from floorline.gates.paired import compare
from floorline.metrics.common import common_metric
from floorline.metrics.metric import Metric
from floorline.model.floors import Limit
from floorline.stats.intervals import interval
from support.samples import (
    KEY,
    SCORE,
    calibrated,
    label_grader,
    labelled,
    of_scores,
    of_tallies,
    passing,
    scored,
    suite,
)


def around(right, cases=100, **slices):
    return of_scores([passing(right + off, cases) for off in (0, 1, -1, 1, -1)], **slices)


def floor_of(sample, **options):
    return calibrated(sample, **options).limits[KEY].floor


def said(calibration):
    return [(finding.code, finding.level) for finding in calibration.findings]


def test_the_documented_formula():
    runs = np.random.default_rng(1).random((5, 200)) < 0.8
    variance = max(runs.var(0, ddof=1).sum(), runs.sum(1).var(ddof=1))
    z = stats.norm.isf(0.005)
    unseen = z**2 / 10
    room = unseen + np.sqrt(unseen**2 + z**2 * variance * (1 / 3 + 1 / 5))
    room += (z**2 - 1) / 6 * (1 / 3 - 1 / 5) + 1 / 6
    limit = calibrated(of_scores(runs)).limits[KEY]
    assert 0 <= runs.mean() - room / 200 - limit.floor < 1e-4
    assert limit == Limit(floor=limit.floor, measured=runs.mean(), basis="noise", runs=5, confirm=3)


def test_the_delta_method_agrees_with_the_exact_variance_of_a_mean():
    rng = np.random.default_rng(2)
    noises = Noises(of_scores(rng.random((5, 20)) * rng.random(20)))
    exact, linear = (noises.of("overall", m) for m in (SCORE, Metric("opaque", SCORE.value)))
    assert linear.within == pytest.approx(exact.within, rel=1e-4)


def test_the_settings_move_the_floor():
    usual = floor_of(around(80))
    assert floor_of(around(80), settings=suite(margin=0.05)) == pytest.approx(usual - 0.05)
    assert floor_of(around(80), settings=suite(false_alarm=1e-4)) < usual
    assert floor_of(around(80), confirm=1) < usual
    assert floor_of(around(80, half=range(50))) == usual


def test_the_floors_share_the_false_alarms():
    keys = [(slice, metric) for slice in ("overall", "a", "b", "c") for metric in "xy"]
    shares = share_out(0.01, keys)
    assert sum(shares.values()) == pytest.approx(0.01)
    assert shares["overall", "x"] == 3 * shares["a", "y"]


def test_runs_that_happen_to_agree_leave_room_for_a_case():
    assert 0.88 < floor_of(of_scores([passing(90)] * 5)) < 0.89


def test_drift_widens_the_floor_of_a_slice_that_barely_shows_it():
    rng = np.random.default_rng(3)
    own = rng.random((5, 40)) < 0.6
    calm, drifting = (
        np.hstack([own, rng.random((5, 960)) < 0.6 + size * np.array([[-1, 1, 0, 1, -1]]).T])
        for size in (0, 0.15)
    )
    wide, narrow = (
        calibrated(of_scores(runs, part=range(40))).limits["part", "score"].floor
        for runs in (drifting, calm)
    )
    assert wide < narrow - 0.1


@pytest.mark.parametrize(
    ("scores", "floor"),
    [(passing(29), 0.29), (passing(2, 3), 0.666666), ([-2.5, -1 / 3], -1.416667), ([5, 5], 5)],
)
def test_a_deterministic_floor_is_the_value_rounded_down(scores, floor):
    limit = calibrated(of_scores([scores] * 2), basis="deterministic").limits[KEY]
    assert (limit.floor, limit.basis, limit.confirm) == (floor, "deterministic", None)


def test_a_score_far_from_zero_gets_the_same_room():
    runs = np.random.default_rng(4).normal(0, 2, (5, 50))
    assert floor_of(of_scores(runs + 1000)) == pytest.approx(floor_of(of_scores(runs)) + 1000)


def test_a_rare_label_gets_room_for_its_one_case():
    grader, gold = label_grader("abc"), "ab" * 30 + "c"
    f1 = grader.metric("macro_f1")
    limits = calibrated(of_tallies([labelled(grader, gold, gold)] * 5), [f1]).limits
    [slip] = of_tallies([labelled(grader, gold, gold[:-1] + "a")]).values("overall", f1)
    assert 0.4 < limits["overall", "macro_f1"].floor < (slip + 2) / 3


def test_the_drop_that_is_said_to_be_caught_is_caught():
    assert calibrated(of_scores([passing(90)] * 2), basis="deterministic").catches == {KEY: 0.01}
    rng, caught = np.random.default_rng(5), []
    for _ in range(100):
        found = calibrated(of_scores(rng.random((5, 100)) < 0.8))
        first = rng.binomial(100, 0.8, 50) / 100 - found.catches[KEY]
        caught.append(first < found.limits[KEY].floor)
    assert np.mean(caught) > 0.94


def test_it_is_caught_also_when_spread_thin_over_cases_that_were_steady():
    rng, caught = np.random.default_rng(5), []
    chances = np.array([1.0] * 190 + [0.5] * 10)
    for _ in range(60):
        found = calibrated(of_scores(rng.random((5, 200)) < chances))
        thinned = chances * (1 - found.catches[KEY] / chances.mean())
        caught.append((rng.random((50, 200)) < thinned).mean(1) < found.limits[KEY].floor)
    assert 0.94 < np.mean(caught) < 0.99


def test_slices_that_cannot_bear_a_floor_are_named():
    found = calibrated(around(80, few=range(4), enough=range(5), hopeless=range(90, 100)))
    assert list(found.limits) == [KEY, ("enough", "score")]
    [finding] = found.findings
    assert finding.code == "slice-too-small"
    assert finding.message.endswith("2 slices: few (4 cases), hopeless (10 cases: score)")


def test_an_overall_floor_that_cannot_fail_is_a_warning():
    found = calibrated(of_scores([[1, 0], [0, 0]]))
    assert (found.limits[KEY].floor, said(found)) == (0, [("floor-guards-nothing", "warning")])


def test_usage_and_undefined_metrics_get_no_floor():
    metrics = [common_metric(name) for name in ("score", "cost", "pass@3")]
    found = calibrated(of_tallies([[scored(1, cost=0.1)] * 9] * 2), metrics)
    assert list(found.limits) == [KEY]
    assert said(found) == [("metric-not-calibrated", "note")]
    assert found.findings[0].message.endswith(": pass@3")


def test_one_run_calibrates_nothing():
    with pytest.raises(DataError, match="1 run cannot"):
        calibrated(of_scores([passing(9)]))


@pytest.mark.parametrize("lower", [False, True])
def test_declared_limits_are_never_rewritten(lower):
    existing = {KEY: Limit(floor=0.99), ("gone", "score"): Limit(ceiling=1, reason="promised")}
    assert calibrated(around(80), existing=existing, lower=lower).limits == existing


@pytest.mark.parametrize(
    ("right", "lower", "moves", "finding"),
    [
        (80, False, False, None),
        (82, False, False, None),
        (82, True, False, None),
        (86, False, True, ("floor-raised", "note")),
        (79, False, False, ("floor-not-lowered", "note")),
        (70, False, False, ("floor-not-lowered", "warning")),
        (70, True, True, ("floor-lowered", "note")),
    ],
)
def test_recalibrating(right, lower, moves, finding):
    old = calibrated(around(80)).limits
    found = calibrated(around(right), existing=old, previous=around(80), lower=lower)
    assert found.limits == (calibrated(around(right)).limits if moves else old)
    assert said(found) == ([finding] if finding else [])


def test_small_gains_add_up_though_the_baseline_followed_them():
    limits = first = calibrated(around(80)).limits
    for right in (82, 84):
        limits = calibrated(around(right), existing=limits, previous=around(right - 2)).limits
    assert limits[KEY].floor > first[KEY].floor


def test_a_deterministic_floor_rises_by_one_case_and_keeps_its_reason():
    old = Limit(floor=0.9, ceiling=0.99, measured=0.9, basis="deterministic", runs=5, reason="why")
    found = calibrated(of_scores([passing(91)] * 2), basis="deterministic", existing={KEY: old})
    limit = found.limits[KEY]
    assert (limit.floor, limit.ceiling, limit.reason) == (0.91, 0.99, "why")


def test_a_suite_that_turned_noisy_changes_basis_only_with_lower():
    old = {KEY: Limit(floor=0.8, measured=0.8, basis="deterministic", runs=5)}
    kept = calibrated(around(80), existing=old)
    assert (kept.limits, said(kept)) == (old, [("floor-not-lowered", "warning")])
    assert calibrated(around(80), existing=old, lower=True).limits[KEY].basis == "noise"


def test_a_fall_that_new_cases_caused_says_so():
    old = calibrated(around(80)).limits
    [finding] = calibrated(around(80, 130), existing=old, previous=around(80)).findings
    assert "it scores 0.800 and these runs 0.800" in finding.details[1]
    assert finding.remedy.endswith("floorline calibrate s --lower")


def test_the_floor_of_a_slice_that_is_gone_goes_only_with_lower():
    old = calibrated(around(80, part=range(50))).limits
    kept, gone = (calibrated(around(80), existing=old, lower=lower) for lower in (False, True))
    assert (kept.limits, said(kept)) == (old, [("floor-orphaned", "warning")])
    assert (list(gone.limits), said(gone)) == ([KEY], [("floor-removed", "note")])


@given(
    st.lists(
        st.lists(
            st.none() | st.sampled_from([0, 1]) | st.floats(-1e100, 1e100), min_size=6, max_size=6
        ),
        min_size=2,
        max_size=4,
    ),
    st.sampled_from(["noise", "deterministic"]),
)
def test_any_scores_give_finite_floors_that_their_own_runs_hold(runs, basis):
    sample = of_scores(runs, part=range(5))
    found = calibrated(sample, basis=basis)
    assert np.isfinite(
        [*(limit.floor for limit in found.limits.values()), *found.catches.values()]
    ).all()
    checks = check_limits(found.limits, {"score": SCORE}, sample, None, suite(), final=True)
    assert all(check.holds for check in checks)
    interval(SCORE, sample.counts(0, "overall"))
    compare(of_scores(runs[:1]), of_scores(runs[1:]), {"score": SCORE})
