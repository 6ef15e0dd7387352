import pytest

from floorline.gates.limits import check_limits, needs_repeat
from floorline.metrics.common import common_metric
from floorline.model.floors import Limit
from support.samples import KEY, SCORE, calibrated, of_scores, of_tallies, passing, scored, suite

NOISY = [passing(right) for right in (90, 86, 88, 92, 84)]
STEADY = Limit(floor=0.9, measured=0.9, basis="deterministic", runs=5)


def checked(limit, runs, baseline=None, *, final=True, **settings):
    sample, before = of_scores(runs), baseline and of_scores(baseline)
    [check] = check_limits(
        {KEY: limit}, {"score": SCORE}, sample, before, suite(**settings), final=final
    )
    return check


@pytest.mark.parametrize(
    ("limit", "value", "holds"),
    [
        (Limit(floor=0.3), 0.3, True),
        (Limit(floor=0.3), 0.3 - 9e-10, True),
        (Limit(floor=0.3), 0.3 - 2e-9, False),
        (Limit(floor=0.0), -0.1, False),
        (Limit(ceiling=0.3), 0.3 + 9e-10, True),
        (Limit(ceiling=0.3), 0.3 + 2e-9, False),
        (Limit(ceiling=0.0), 0.1, False),
        (Limit(floor=0.2, ceiling=0.4), 0.3, True),
        (Limit(floor=0.2, ceiling=0.4), 0.1, False),
        (Limit(floor=0.2, ceiling=0.4), 0.5, False),
    ],
)
def test_a_value_equal_to_its_limit_passes(limit, value, holds):
    assert checked(limit, [[value]]).holds is holds


def test_what_is_undefined_cannot_be_judged():
    assert checked(Limit(floor=0.0), [[None, None]]).holds is None
    assert checked(Limit(floor=0.0), [[1, 1], [None, None]]).holds is None
    limits = {("gone", "score"): STEADY, ("overall", "unknown"): STEADY}
    checks = check_limits(limits, {"score": SCORE}, of_scores([[1]]), None, suite(), final=True)
    assert [check.holds for check in checks] == [None, None]


def test_the_mean_decides():
    limit = Limit(floor=0.8, measured=0.85, basis="noise", runs=5, confirm=3)
    assert checked(limit, [passing(70), passing(85), passing(85)]).holds
    assert checked(limit, [passing(69), passing(85), passing(85)]).holds is False


def test_only_a_missed_measured_floor_is_repeated_and_then_to_the_end():
    missed, held = (checked(STEADY, [passing(right)], final=False) for right in (89, 90))
    assert [needs_repeat([held, missed], runs, suite()) for runs in (1, 2, 3)] == [1, 1, 0]
    assert [needs_repeat([held], runs, suite()) for runs in (1, 2, 3)] == [0, 1, 0]
    assert not needs_repeat([missed], 1, suite(confirm=1))
    assert not needs_repeat([held, checked(Limit(floor=0.9), [passing(1)])], 1, suite())
    assert not needs_repeat([checked(STEADY, [[None]])], 1, suite())


def test_crashing_on_the_hard_cases_gains_nothing():
    baseline = [passing(90)] * 5
    hiding = checked(STEADY, [passing(85, 90) + [None] * 10], baseline)
    assert (hiding.value > 0.9, hiding.floor, hiding.holds) == (True, pytest.approx(1), False)


def test_losing_easy_cases_costs_nothing():
    check = checked(STEADY, [[None] * 20 + passing(70, 80)], [passing(90)] * 5)
    assert (check.floor, check.holds) == (pytest.approx(70 / 80), True)


def test_each_run_moves_the_floor_by_its_own_missing_cases():
    runs = [passing(90, 90) + [None] * 10, passing(90)]
    check = checked(STEADY, runs, [passing(90)] * 5)
    assert (check.floor, check.holds, check.turned_noisy) == (pytest.approx(0.95), True, False)


def test_a_declared_floor_never_moves():
    check = checked(Limit(floor=0.9), [[None] * 20 + passing(70, 80)], [passing(90)] * 5)
    assert (check.floor, check.holds) == (0.9, False)


def test_no_verdict_when_the_baseline_knows_none_of_the_scored_cases():
    assert checked(STEADY, [[1, None]], [[None, 1]] * 2).holds is None


def test_a_floor_judged_on_fewer_runs_is_the_one_sized_for_them():
    for_three, for_one = (calibrated(of_scores(NOISY), confirm=n).limits[KEY] for n in (3, 1))
    between = round(100 * (for_three.floor + for_one.floor) / 2)
    check = checked(for_three, [passing(between)], NOISY)
    assert (check.floor, check.holds) == (pytest.approx(for_one.floor, abs=0.002), True)
    assert checked(for_three, [passing(between)], NOISY, final=False).holds is False
    assert checked(for_three, [passing(between)] * 3, NOISY).holds is False
    assert checked(for_one, [passing(between - 5)], NOISY).floor == for_one.floor
    assert checked(for_three, [passing(88)], NOISY).floor == for_three.floor


@pytest.mark.parametrize("baseline", [None, [passing(70)]])
def test_with_one_baseline_run_the_written_room_grows_but_not_the_margin(baseline):
    limit = Limit(floor=0.76, measured=0.9, basis="noise", runs=5, confirm=3)
    assert checked(limit, [passing(70)], baseline, margin=0.1).floor == pytest.approx(0.74)


def test_a_floor_lowered_by_hand_is_not_lowered_again_in_proportion():
    limit = Limit(floor=0.5, measured=0.88, basis="noise", runs=5, confirm=3)
    assert 0.45 < checked(limit, [passing(40)], NOISY).floor < 0.5


def test_recording_a_wild_baseline_does_not_open_the_gate():
    limit = Limit(floor=0.86, measured=0.9, basis="noise", runs=5, confirm=3)
    assert checked(limit, [passing(70)], [passing(100), passing(20)]).floor == pytest.approx(0.82)


@pytest.mark.parametrize("runs", [1, 3])
def test_a_deterministic_floor_catches_one_case(runs):
    check = checked(STEADY, [passing(89)] * runs, [passing(90)] * 5)
    assert (check.floor, check.holds, check.turned_noisy) == (0.9, False, False)


@pytest.mark.parametrize(
    ("rights", "holds"),
    [
        ((89, 90, 90), True),
        ((87, 88, 87), False),
        ((60, 90, 90), False),
        ((70, 72, 69), False),
        ((88, 90, 88), True),
    ],
)
def test_a_deterministic_suite_whose_repeats_differ_gets_room_for_a_rare_flake_only(rights, holds):
    check = checked(STEADY, [passing(right) for right in rights], [passing(90)] * 5)
    assert (check.holds, check.turned_noisy) == (holds, True)


def test_a_change_of_latency_is_not_noise():
    runs = [[scored(s, **{f"latency:{run}": 1}) for s in passing(89)] for run in (1, 2, 3)]
    limits = {KEY: STEADY, ("overall", "latency_p95"): Limit(ceiling=9)}
    metrics = {"score": SCORE, "latency_p95": common_metric("latency_p95")}
    checks = check_limits(limits, metrics, of_tallies(runs), None, suite(), final=True)
    assert [(check.holds, check.turned_noisy) for check in checks] == [
        (False, False),
        (True, False),
    ]
