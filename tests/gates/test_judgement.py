"""The rules of the ratchet, of health and of floors at their edges, with no file or process."""

import math

import msgspec
import pytest

from floorline.gates import ratchet
from floorline.gates.gold_changes import of_cases
from floorline.gates.graded import Graded, Noises
from floorline.gates.health import health_findings, missing_under_ceiling, worst_run
from floorline.gates.limits import check_limits, needs_repeat
from floorline.metrics.common import common_metric
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, GoldSet, Record, Run
from floorline.model.findings import Finding
from floorline.model.floors import Limit
from floorline.model.grades import Grade
from floorline.model.targets import SuiteSpec
from floorline.project.config import parse_project
from floorline.stats.noise import Noise
from support.samples import KEY, SCORE, of_scores, of_tallies, passing, scored, suite
from support.sandbox import REPO

NOISE = {"basis": "noise", "measured": 0.9, "runs": 5, "confirm": 3}


def whats(weakenings):
    return [weakening.what for weakening in weakenings]


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (Limit(floor=0.0), Limit(ceiling=1), "floor removed"),
        (Limit(floor=0.8), Limit(floor=0.8 - 1e-12), "floor lowered"),
        (Limit(floor=0.8), Limit(floor=0.8, **NOISE), "floor resized"),
        (Limit(floor=0.8), Limit(floor=0.8 + 1e-9, **NOISE), "floor resized"),
        (Limit(floor=0.8, **NOISE), Limit(floor=0.8, **NOISE | {"runs": 2}), "floor resized"),
        (Limit(floor=0.8, **NOISE), Limit(floor=0.81, **NOISE | {"runs": 2}), None),
        (Limit(floor=0.8), Limit(floor=0.8, measured=0.9), None),
        (Limit(ceiling=0.0), Limit(ceiling=1e-12), "ceiling raised"),
        (Limit(ceiling=0.0), Limit(floor=0.0), "ceiling removed"),
        (Limit(ceiling=1), Limit(floor=0.5, ceiling=1), None),
    ],
)
def test_a_limit_against_what_it_was(old, new, what):
    found = whats(ratchet.of_limits({KEY: old}, {KEY: new}))
    assert found == ([f"{what} on score"] if what else [])


def suites(*settings):
    text = '[suites.s]\ncases = "c"\ngrader = "exact"\n'
    return [parse_project(text + each, REPO / "floorline.toml").suites["s"] for each in settings]


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("", "gate = false"),
        ("", "held_out = true"),
        ('on_missing = "fail"', ""),
        ("confirm = 4", ""),
        ("false_alarm = 0.02", ""),
        ("max_age_days = 7", "max_age_days = 8"),
        ("max_age_days = 9999999999", ""),
        ('never_mention = ["a"]', ""),
        ('corpus = { notes = { path = "notes" } }', ""),
        ('rehearsals = [{ patch = "p" }]', ""),
        ('target = { command = "c" }', 'target = { command = "c", ok_exits = [0, 1] }'),
    ],
)
def test_a_setting_is_weaker_one_way_only(strict, loose):
    def between(old, new):
        return whats([*ratchet.of_settings(old, new, measured=True), *ratchet.of_running(old, new)])

    strict, loose = suites(strict, loose)
    assert len(between(strict, loose)) == 1
    assert between(loose, strict) == between(loose, loose) == between(strict, strict) == []


@pytest.mark.parametrize("name", ["s", "fed"])
@pytest.mark.parametrize(
    ("loose", "what"),
    [
        ('target = { outputs = "o" }', "target replaced by recorded outputs"),
        ('target = { python = "a:b" }\nlane = "live"', "lane changed"),
    ],
)
def test_a_run_may_not_give_way_to_a_recording_even_one_suite_away(name, loose, what):
    shared = 'cases = "c"\ngrader = "exact"\n'
    fed = f'[suites.fed]\n{shared}target = {{ suite = "s" }}\nlane = "offline"\n'
    strict, loose = (
        parse_project(f"{fed}[suites.s]\n{shared}{target}", REPO / "floorline.toml")
        for target in ('target = { python = "a:b" }', loose)
    )
    assert whats(ratchet.of_source(strict, loose, name)) == [what]
    for old, new in ((loose, strict), (loose, loose), (strict, strict)):
        assert whats(ratchet.of_source(old, new, name)) == []


def test_what_sizes_measured_floors_is_free_under_declared_ones():
    old, new = suites('target = { command = "c" }', "confirm = 1\nfalse_alarm = 1e-6")
    assert whats(ratchet.of_settings(old, new, measured=False)) == []
    assert whats([*ratchet.of_running(old, new), *ratchet.of_running(new, old)]) == []


@pytest.mark.parametrize(
    ("old", "new", "is_wider"),
    [("1%", "1.5%", True), (1, "1.9%", False), ("1.9%", 1, False), ("1%", 2, True), (1, 1, False)],
)
def test_two_shares_are_compared_as_shares_and_else_as_counts(old, new, is_wider):
    old, new = suite(max_unjudged=old), suite(max_unjudged=new)
    assert bool(whats(ratchet.of_allowance(old, new, 100))) == is_wider


def test_a_long_value_is_cut_and_still_told_apart():
    assert ratchet.spelt("x" * 120) == "x" * 120
    one, other = (ratchet.spelt("x" * 200 + end) for end in "ab")
    assert one != other
    assert len(one) < 130
    assert [ratchet.spelt(value) for value in (None, ["a"])] == ["none", '["a"]']


def gold_changes(old, new, release=None):
    sets = (GoldSet([Case("a", "q", fields.get("expected"), fields)]) for fields in (old, new))
    aspects = {"given": lambda case: case.input, "gold": lambda case: case.expected}
    return whats(of_cases(*sets, **aspects, columns=["topic"], release=release))


@pytest.mark.parametrize(
    ("old", "new", "release", "what"),
    [
        ({}, {"expected": "filled in"}, None, None),
        ({"expected": "a"}, {"expected": "b"}, None, "gold edited"),
        ({"topic": "hard"}, {"topic": "easy"}, None, "slices edited"),
        ({"since": "1"}, {"since": "2"}, None, "cases deferred"),
        ({"since": "2"}, {"since": "1"}, None, None),
        ({"since": "2"}, {}, None, None),
        ({}, {"note": "new"}, None, None),
        ({}, {"since": "v"}, None, "cases deferred"),
        ({}, {"since": "0"}, None, "cases deferred"),
        ({"since": "1"}, {"since": "2"}, "2", None),
        ({"since": "1"}, {"since": "3"}, "2", "cases deferred"),
        ({"since": "3"}, {"since": "4"}, "2", None),
        ({"expect_fail": ["a", "b"]}, {"expect_fail": "a"}, None, "expect_fail removed from cases"),
        ({"never_mention": "a"}, {}, None, "never_mention removed from cases"),
        ({"never_mention": "a"}, {"never_mention": ["a", "b"]}, None, None),
    ],
)
def test_a_case_against_what_it_was(old, new, release, what):
    assert gold_changes(old, new, release) == ([what] if what else [])


def test_a_case_that_is_gone_is_either_removed_or_excluded():
    old, new = GoldSet([Case("a"), Case("b")]), GoldSet([], excluded=["b"])
    found = of_cases(old, new, given=repr, gold=repr, columns=[], release=None)
    assert [(w.what, w.cases) for w in found] == [
        ("cases removed", ["a"]),
        ("cases excluded", ["b"]),
    ]


STATES = {
    "s": (Grade.passed(), Record("a")),
    "e": (Grade("errored", reason="boom"), Record(error="boom")),
    "u": (Grade("unscored", reason="no output"), Record()),
    "x": (Grade.unscorable("no gold"), Record("a")),
}


def graded(*runs, source="fresh", findings=()):
    """Each run is a letter for each case."""
    cases = [Case(str(at)) for at in range(len(runs[0]))]
    records = ({str(at): [STATES[state][1]] for at, state in enumerate(run)} for run in runs)
    made = [Run(each, source, findings=list(findings)) for each in records]
    grades = [[STATES[state][0] for state in run] for run in runs]
    return Graded(cases, made, grades, {"overall": range(len(cases)), "first": [0]})


def unhealthy(settings, runs, deferred=0):
    [found] = health_findings(settings, runs, *worst_run(runs, deferred), 0)
    return found


def test_health_is_that_of_the_worst_run_and_leaves_deferred_cases_out():
    found = unhealthy(suite(), graded("ssse", "suus"), deferred=2)
    assert found.message == "s: cannot be judged, 2 of 4 cases have no score and max_unjudged is 0"
    assert found.cases == ["1", "2"]
    assert found.details[0] == "2 scored, 0 errored, 2 unscored, 0 unscorable, 2 deferred"
    assert unhealthy(suite(), graded("e")).message.endswith("1 of 1 case has no score")


def test_a_suite_whose_every_case_is_deferred_is_not_healthy():
    assert unhealthy(suite(), graded(""), deferred=2).message.endswith("it has no case to score")


def test_the_commonest_cause_is_named_first():
    causes = unhealthy(suite(), graded("euu")).details[1:]
    assert causes == ["2 unscored: no output (1, 2)", "1 errored: boom (0)"]


@pytest.mark.parametrize(
    ("lane", "runs", "words"),
    [
        ("offline", graded("eex"), "made the target fail"),
        ("live", graded("eex"), "--resume"),
        ("live", graded("eex", source="baseline"), "made the target fail"),
        ("live", graded("exx"), "Fix the gold"),
        ("live", graded("u"), "Supply the missing outputs"),
        ("live", graded("u", findings=[Finding.note("n", "")]), "Supply the missing outputs"),
        ("live", graded("u", findings=[Finding.unjudged("n", "", "")]), "The run was stopped"),
    ],
)
def test_the_remedy_fits_the_commonest_cause(lane, runs, words):
    assert words in unhealthy(suite(lane=lane), runs).remedy


CAP = Limit(ceiling=0.5)


@pytest.mark.parametrize(
    ("limits", "runs", "allowed", "refused"),
    [
        ({KEY: CAP}, graded("ss", "su"), 0, True),
        ({KEY: CAP}, graded("su"), 1, False),
        ({KEY: CAP}, graded("se"), 0, False),
        ({KEY: Limit(floor=0.5)}, graded("su"), 0, False),
        ({("first", "score"): CAP}, graded("su"), 0, False),
        ({("overall", "cost"): CAP}, graded("su"), 0, False),
        ({("overall", "misspelt"): CAP}, graded("su"), 0, False),
    ],
)
def test_missing_outputs_may_not_pass_for_low_scores(limits, runs, allowed, refused):
    metrics = {name: common_metric(name) for name in ("score", "cost")}
    failing = suite(on_missing="fail", max_unjudged=allowed)
    assert bool(missing_under_ceiling(failing, runs, limits, metrics)) == refused
    assert not missing_under_ceiling(suite(), runs, limits, metrics)


def checks(limits, runs, baseline=None, metrics=None, **slices):
    sample, before = of_scores(runs, **slices), baseline and of_scores(baseline, **slices)
    return check_limits(limits, metrics or {"score": SCORE}, sample, before, suite(), final=True)


STEADY = Limit(floor=0.9, measured=0.9, basis="deterministic", runs=5)
ERRATIC = [passing(right) for right in (60, 66, 63, 61)]


@pytest.mark.parametrize(("calibrated_on", "before"), [(5, 5), (None, 4), (1, 1)])
def test_a_suite_that_turned_noisy_gets_no_room_from_its_own_noise(calibrated_on, before):
    step = Noises(of_scores(ERRATIC)).of("overall", SCORE).step
    room = Noise(before, 0.0, 0.0, step).room(0.005, 4)
    limit = Limit(floor=0.9, basis="deterministic", runs=calibrated_on)
    others = {("overall", "unknown"): Limit(floor=0), ("calm", "score"): STEADY}
    noisy, _, calm = checks({KEY: limit} | others, ERRATIC, calm=range(10))
    assert (noisy.floor, noisy.turned_noisy) == (pytest.approx(0.9 - room), True)
    assert calm.turned_noisy
    [wilder] = checks({KEY: limit}, [passing(right) for right in (90, 0, 90, 90)])
    assert (wilder.floor, wilder.holds) == (pytest.approx(noisy.floor), False)


def test_a_floor_widens_as_the_standard_error_grows():
    limit = Limit(floor=0.8, measured=0.9, basis="noise", runs=6, confirm=3)
    [check] = checks({KEY: limit}, [passing(10)] * 2)
    assert check.floor == pytest.approx(0.9 - 0.1 * math.sqrt((1 / 2 + 1 / 6) / (1 / 3 + 1 / 6)))


@pytest.mark.parametrize(
    "changed",
    [{"measured": None}, {"runs": None}, {"confirm": None}, {"basis": "deterministic"}],
    ids=str,
)
def test_a_floor_that_does_not_say_how_it_was_sized_is_not_widened(changed):
    [check] = checks({KEY: Limit(floor=0.8, **NOISE | changed)}, [passing(10)])
    assert check.floor == 0.8


def test_more_runs_than_it_was_sized_for_do_not_raise_a_floor():
    assert checks({KEY: Limit(floor=0.8, **NOISE)}, [passing(10)] * 4)[0].floor == 0.8


def test_a_measured_ceiling_and_a_floor_with_no_baseline_are_judged_as_written():
    assert checks({KEY: Limit(ceiling=0.5, **NOISE)}, [passing(60)])[0].holds is False
    assert checks({KEY: STEADY}, [[1, None]])[0].floor == 0.9
    assert checks({KEY: STEADY}, [[1, None]], [[None, None]])[0].holds is None


def test_an_infinite_value_holds_no_floor():
    endless = {"score": Metric("score", lambda totals: math.inf)}
    assert checks({KEY: Limit(floor=0.5)}, [[1]], metrics=endless)[0].holds is None


def test_a_value_at_the_very_edge_of_the_tolerance_holds():
    assert checks({KEY: Limit(floor=1e-9)}, [[0]])[0].holds
    assert checks({KEY: Limit(ceiling=-1e-9)}, [[0]])[0].holds
    assert checks({KEY: Limit(floor=1e-9, **NOISE)}, [[0]])[0].floor == 1e-9


def test_a_declared_floor_is_never_confirmed():
    assert not needs_repeat(checks({KEY: Limit(floor=0.9)}, [[0], [0]]), 2, suite())


def test_runs_that_differ_only_in_cost_are_not_noisy():
    runs = [[scored(0, cost=run, **{"n:cost": 1})] for run in (1, 2, 3)]
    metrics = {"score": SCORE, "cost": common_metric("cost")}
    limits = {KEY: STEADY, ("overall", "cost"): Limit(ceiling=9)}
    found = check_limits(limits, metrics, of_tallies(runs), None, suite(), final=True)
    assert (found[1].value, found[0].turned_noisy) == (2, False)


def test_one_missing_trial_is_a_missing_output():
    runs = graded("s")
    runs.runs[0].records["0"].append(Record())
    assert missing_under_ceiling(suite(on_missing="fail"), runs, {KEY: CAP}, {"score": SCORE})


def test_a_case_with_no_row_is_a_missing_output():
    runs = graded("su")
    del runs.runs[0].records["1"]
    [found] = missing_under_ceiling(suite(on_missing="fail"), runs, {KEY: CAP}, {"score": SCORE})
    assert found.cases == ["1"]


def test_only_missing_outputs_are_blamed_on_the_suite_that_feeds():
    fed = msgspec.structs.replace(suite(), target=SuiteSpec(suite="t"))
    assert "come from t" in unhealthy(fed, graded("u")).remedy
    assert "Fix the gold" in unhealthy(fed, graded("x")).remedy


def test_a_slice_scored_in_one_run_only_hides_no_noise():
    runs = [[scored(0), None], [scored(1), scored(1)]]
    limits = {("second", "score"): STEADY, KEY: STEADY}
    sample = of_tallies(runs, second=[1])
    found = check_limits(limits, {"score": SCORE}, sample, None, suite(), final=True)
    assert [(check.holds is None, check.turned_noisy) for check in found] == [
        (True, False),
        (False, True),
    ]
