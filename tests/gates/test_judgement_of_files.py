"""The gate's finer rules, on suites of recorded outputs, for which no target has to start."""

import datetime
import re
import shutil

import msgspec
import pytest

from floorline.files import write_whole
from floorline.gates.evidence import Terms
from floorline.gates.judgement import judge
from floorline.gates.rules import Ask
from floorline.model.cases import Record, Run
from floorline.model.findings import Finding
from floorline.model.floors import Limit
from floorline.project import baselines
from floorline.project.config import load_project
from floorline.project.suites import LoadedProject
from support.changes import OUTPUTS, commit
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    append,
    call,
    case,
    cases,
    codes,
    expect,
    said,
)
from support.provider import Provider, verdicts
from support.ways import ANCHORED, FED, fed, recorded

LIVE = 'lane = "live"\n'


def answers(wrong=(), count=40, **extra):
    return [
        {"id": row["id"], "output": "other" if n in wrong else row["expected"], **extra}
        for n, row in enumerate(cases(count))
    ]


def calibrate(box, settings="", **options):
    """Measured floors near 0.8, on a suite that gets t00 wrong."""
    recorded(answers([0]), settings=settings, floors=None)(box)
    runs = [box.write(f"{n}.jsonl", answers([0], note=n)) for n in range(2)]
    expect(call(box, "calibrate", from_=runs, **options), 0)
    return box


def judged_by(server, box, count, floors):
    judge = f'name = "judge", model = "openai:m", criteria = ["x"], base_url = "{server.url}"'
    recorded(answers(count=count), floors=floors)(box)
    box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', f"{{ {judge}, api_key_env = false }}")


def measured(report, slice="overall"):
    return report.suites["tickets"].metrics[slice]["accuracy"]


def test_recorded_outputs_are_judged_once_and_set_against_the_baseline(box):
    calibrate(box).write(OUTPUTS, answers(range(20), 44))
    box.write(CASES, cases(44))
    report = expect(call(box, "gate"), 1, "19 cases that passed in every")
    suite = report.suites["tickets"]
    assert (suite.runs, suite.cases_left_out, suite.confusion["bug"]["bug"]) == (1, 0, 10)
    assert (measured(report).baseline, measured(report).holds) == (0.975, False)
    assert (suite.cases[0].change, suite.cases[0].before) == ("broken", "billing")
    assert codes(report, "note") == ["ratchet-not-checked"]
    assert report.waivers == []


def test_a_declared_floor_is_shown_on_all_cases_and_a_measured_one_on_its_own(box):
    calibrate(box).write(CASES, cases(44))
    box.write(OUTPUTS, answers([0, 41], 44))
    box.write(FLOORS, box.read(FLOORS).rpartition("accuracy")[0] + "accuracy = 0.95")
    report = expect(call(box, "gate"), 0)
    assert [measured(report, name).n for name in ("overall", "channel=email")] == [40, 22]
    box.write(OUTPUTS, answers([0], 43))
    expect(call(box, "gate"), 3, "1 of 42 cases has no score")
    box.write(OUTPUTS, [row for row in answers([0], 44) if row["id"] != "t42"])
    expect(call(box, "gate"), 0)


def test_with_declared_floors_a_baseline_only_shows_what_changed(box):
    calibrate(box).write(FLOORS, "[suites.tickets.overall]\naccuracy = 0.99")
    box.write(CASES, [case(0, input="refund 100"), *cases(44)[1:]])
    box.write(OUTPUTS, answers([0, 1], 44))
    report = expect(call(box, "gate"), 1)
    assert codes(report, "warning") == []
    before = {shown.id: shown.before for shown in report.suites["tickets"].cases}
    assert (before["t00"], before["t01"]) == (None, "billing")


def test_a_stale_suite_is_still_shown_and_gets_no_other_error(box):
    calibrate(box).write(CASES, cases()[1:])
    box.write(OUTPUTS, answers()[2:])
    report = expect(call(box, "gate"), 3, "1 case was calibrated, and now removed")
    assert (codes(report), measured(report).holds) == (["stale-baseline"], None)


def test_a_stale_live_suite_is_not_paid_for_but_an_offered_run_is_shown(box):
    calibrate(box, LIVE).write(CASES, cases()[2:])
    assert expect(call(box, "gate", live=True), 3, "2 cases were calibrated").suites == {}
    assert expect(call(box, "gate", from_=box / OUTPUTS), 3).suites["tickets"].source == "file"


def test_an_offered_run_stands_in_for_a_live_suite_s_baseline(box):
    calibrate(box, LIVE).write("worse.jsonl", answers(range(20)))
    expect(call(box, "gate", from_=box / "worse.jsonl"), 1)
    box.write(OUTPUTS, answers(range(20)))
    assert "stale: out.jsonl changed" in said(expect(call(box, "gate"), 3))


def test_an_ungated_suite_needs_no_floor_and_is_held_to_none(box):
    recorded(answers(range(20)), settings="gate = false", floors="accuracy = 0.99")(box)
    assert measured(call(box, "gate")).floor is None
    (box / FLOORS).unlink()
    assert codes(call(box, "gate"), "note") == ["ratchet-not-checked"]


def test_a_look_at_a_held_out_suite_is_counted_unless_the_run_is_offered(box):
    recorded(answers(), settings="held_out = true")(box)
    expect(call(box, "gate", "tickets", from_=box / OUTPUTS), 0)
    assert not (box / "evals/held-out.jsonl").exists()
    expect(call(box, "gate", "tickets"), 0)
    assert len(box.read("evals/held-out.jsonl").splitlines()) == 1


@pytest.mark.parametrize(("days", "code"), [(6, 0), (7, 0), (8, 3), (None, 3)])
def test_a_baseline_may_be_as_old_as_max_age_days(box, days, code):
    project = load_project(calibrate(box, LIVE + "max_age_days = 7").root)
    old = baselines.load_baseline(project, project.suites["tickets"])
    date = days and str(datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days))
    old.sidecar.runs[0] = msgspec.structs.replace(old.sidecar.runs[0], date=date)
    write_whole(baselines.files_of(old, project.evals), project.root)
    expect(call(box, "gate"), code)


def test_outputs_edited_in_the_cases_file_make_their_recording_stale(box):
    box.write(CONFIG, f'[suites.s]\ncases = "c.jsonl"\ngrader = "exact"\n{LIVE}')
    box.write(FLOORS, "[suites.s.overall]\naccuracy = 1")
    box.write("c.jsonl", [case(0, output="billing")])
    expect(call(box, "record"), 0)
    box.write("c.jsonl", [case(0, output="bug")])
    expect(call(box, "gate"), 3, "recorded with another output")


def test_a_live_grader_of_recorded_outputs_needs_no_depends_on(box):
    fed(settings=LIVE)(box)
    box.edit(CONFIG, 'target = { python = "app:route" }', "")
    box.write(CASES, [row | {"output": row["expected"]} for row in cases()])
    expect(call(box, "record", "b"), 0)
    expect(call(box, "gate", "b"), 0)


def test_a_judge_of_recorded_outputs_is_asked_anew_and_goes_stale_with_its_gold(box):
    with Provider(lambda call: verdicts(True)) as server:
        judged_by(server, box, 2, "score = 0.5")
        box.write(CASES, cases(2))
        expect(call(box, "record", live=True, runs=2), 0)
        assert len(server.calls) == 4
    expect(call(box, "gate"), 0)
    box.write(CASES, [case(0, expected="bug"), case(1)])
    expect(call(box, "gate"), 3, "1 case was recorded for other gold")


def test_a_fed_suite_with_a_baseline_of_its_own_replays_its_feeder_s(box):
    recorded(answers(), settings=LIVE + FED.replace("b.jsonl", CASES))(box)
    append(box, FLOORS, "[suites.b.overall]\naccuracy = 0.9")
    expect(call(box, "record"), 0)
    box.write(OUTPUTS, answers(range(20)))
    expect(call(box, "gate", "b"), 3, f"tickets: {BASELINE} is stale")


def weakened(box):
    report = call(box, "gate", base="main")
    return [f.message.split(": ")[2] for f in report.findings if f.code == "gate-weakened"]


def test_a_file_that_a_grader_reads_may_not_change_or_go(box):
    recorded(answers(), floors="score = 0.5")(box)
    box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', '{ name = "mine:grade", n = 1 }')
    box.write("mine.py", "def grade(output, n): return True\ngrade.files = lambda: ['rules']")
    for name in "abc":
        box.write(f"rules/{name}", name)
    commit(box)
    box.write("rules/a", "edited")
    (box / "rules/b").unlink()
    box.edit(CONFIG, "n = 1", "n = 2")
    assert [what.partition(" changed")[0] for what in weakened(box)] == [
        "grader option n",
        "grader file rules/a",
        "grader file rules/b",
    ]
    assert "from 1 to 2" in weakened(box)[0]


def test_new_documents_are_free_and_an_option_spelt_out_is_no_change(box):
    ANCHORED(box)
    box.edit(CONFIG, '"docs" }', '"docs", exact = false }')
    box.write("docs/b.md", "unused")
    commit(box)
    box.edit(CONFIG, ", exact = false", "")
    (box / "docs/b.md").unlink()
    box.write("docs/c.md", "new")
    assert weakened(box) == []
    box.edit(CONFIG, ', folder = "docs"', "")
    assert len(weakened(box)) == 1


def test_a_feeder_s_gold_is_its_own_affair_and_a_gated_one_is_compared_once(box):
    fed()(box)
    box.edit(CONFIG, 'python = "app:route"', f'outputs = "{OUTPUTS}"')
    box.write(OUTPUTS, answers())
    commit(box)
    box.write(CASES, [case(0, expected="bug"), *cases()[1:]])
    assert weakened(box) == []
    box.edit(CONFIG, "gate = false", "")
    commit(box)
    box.write(CASES, [case(0, expected="bug", input="refund 100"), *cases()[1:]])
    assert len(weakened(box)) == 1
    box.write(CONFIG, box.read(CONFIG).replace("suites.tickets", "suites.new"))
    box.edit(CONFIG, '"tickets"', '"new"')
    assert any(what.startswith("in new, which feeds it") for what in weakened(box))


def test_one_measured_floor_among_declared_ones_is_enough_to_guard_confirm(box):
    append(calibrate(box), FLOORS, "kappa = 0.1")
    commit(box)
    append(box, CONFIG, "confirm = 1")
    assert weakened(box) == ["confirm changed, from 3 to 1"]


def test_depends_on_may_not_be_added_to_let_an_integration_suite_replay(box):
    recorded(answers(), floors="score = 0.5")(box)
    box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', '"mine:grade"')
    for tier, count in (("unit", 0), ("integration", 1)):
        box.write("mine.py", f"def grade(output): return True\ngrade.tier = '{tier}'")
        commit(box)
        append(box, CONFIG, 'depends_on = "app.py"')
        assert len(weakened(box)) == count
        box.edit(CONFIG, 'depends_on = "app.py"', "")


@pytest.mark.parametrize(
    ("tier", "settings", "source"),
    [
        ("integration", 'depends_on = "mine.py"', "cache"),
        ("integration", "", "fresh"),
        ("unit", 'depends_on = "mine.py"', "fresh"),
    ],
)
def test_only_an_integration_suite_that_lists_its_files_is_replayed(box, tier, settings, source):
    recorded([], settings=settings, floors="score = 0.5")(box)
    box.edit(CONFIG, f'outputs = "{OUTPUTS}"', 'command = "cat"')
    box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', '"mine:grade"')
    box.write("mine.py", f"def grade(output): return True\ngrade.tier = '{tier}'")
    box.write(CASES, cases(1))
    sources = [call(box, "gate", "tickets").suites["tickets"].source for _ in range(2)]
    assert sources == ["fresh", source]


def test_an_ungated_suite_may_go_and_a_broken_one_is_reported_once(box):
    recorded(answers(), settings=FED + "gate = false")(box)
    commit(box)
    box.write(CONFIG, box.read(CONFIG).partition("[suites.b]")[0])
    expect(call(box, "gate", base="main"), 0)
    box.write(CASES, "{")
    assert len(codes(expect(call(box, "gate", base="main"), 3))) == 1


def test_a_weakening_names_its_suite_if_it_has_one(box):
    recorded(answers(), floors="[[[")(box)
    for floor, suite in (("0.9", None), ("0.8", "tickets")):
        commit(box)
        box.write(FLOORS, f"[suites.tickets.overall]\naccuracy = {floor}")
        assert expect(call(box, "gate", base="main"), 1).findings[0].suite == suite


def test_a_floored_slice_that_is_dropped_still_has_its_cases_compared(box):
    recorded(answers(), floors='accuracy = 0.5\n[suites.tickets."tag=x"]\naccuracy = 0.5')(box)
    box.write(CASES, [row | {"Tag": "x"} for row in cases()])
    commit(box)
    box.write(FLOORS, "[suites.tickets.overall]\naccuracy = 0.5")
    box.write(CASES, [row | {"Tag": "x"} for row in cases(41)])
    assert weakened(box) == ["floor removed on accuracy in tag=x, from 0.5 to none"]


def test_a_waiver_of_staleness_is_shown_only_while_it_excuses_something(box):
    commit(calibrate(box, LIVE))
    box.write(OUTPUTS, answers([0], note="tidied"))
    expect(call(box, "waive", reason="the same answers"), 0)
    assert len(expect(call(box, "gate", base="main"), 0).waivers) == 1
    box.write(OUTPUTS, answers([0]))
    assert expect(call(box, "gate", base="main"), 0).waivers == []


@pytest.fixture
def diluted(box):
    """Worse on the base's 40 cases, and calibrated again with 360 easy ones."""
    calibrate(box).write(FLOORS, box.read(FLOORS).partition('[suites.tickets."channel')[0])
    box.edit(CONFIG, 'slices = ["channel"]\n', "")
    append(box, FLOORS, "kappa = 0.5")
    commit(box)
    box.write(CASES, cases(400))
    runs = [box.write(f"{n}.jsonl", answers(range(20), 400, note=n)) for n in range(2)]
    box.write(OUTPUTS, answers(range(20), 400))
    expect(call(box, "calibrate", from_=runs), 0)
    return box


def test_a_hidden_regression_is_found_by_measured_and_declared_floors(diluted):
    report = expect(call(diluted, "gate", base="main"), 1, "The added cases lift")
    on_old_cases = [f.metric for f in report.findings if "that the base had" in f.message]
    assert on_old_cases == ["accuracy", "kappa"]


def test_it_is_not_sought_in_an_unhealthy_run_or_under_a_floor_that_is_gone(diluted):
    diluted.write(OUTPUTS, answers(range(20), 399))
    assert codes(call(diluted, "gate", base="main")) == ["unhealthy-run"]
    diluted.write(OUTPUTS, answers(range(20), 400))
    floors = re.sub("floor = [0-9.]+", "ceiling = 1", diluted.read(FLOORS))
    diluted.write(FLOORS, floors.replace("kappa = 0.5", "kappa = 0.1"))
    assert set(codes(call(diluted, "gate", base="main"))) == {"gate-weakened", "limit-wrong-way"}


def test_a_floor_lowered_over_a_fall_is_waived_by_the_two_figures(diluted):
    floors = re.sub("floor = [0-9.]+", "floor = 0.6", diluted.read(FLOORS))
    diluted.write(FLOORS, floors.replace("kappa = 0.5", "kappa = 0.1"))
    waivers = expect(call(diluted, "waive", reason="a little lower"), 0).waivers
    assert [(w.old, w.new) for w in waivers if "the base had" in w.what] == [("0.975", "0.500")]
    expect(call(diluted, "gate", base="main"), 0)
    diluted.write(OUTPUTS, answers(range(30), 400))
    expect(call(diluted, "gate", base="main"), 1, "that the base had, accuracy in overall is 0.250")


def test_waived_gold_excuses_no_fall_on_the_other_cases(diluted):
    diluted.write(CASES, cases(400)[1:])
    expect(call(diluted, "calibrate", from_=[diluted / "0.jsonl", diluted / "1.jsonl"]), 0)
    expect(call(diluted, "waive", reason="a duplicate"), 0)
    expect(call(diluted, "gate", base="main"), 1, "on the 39 cases that the base had, accuracy")


def test_an_unchanged_floor_is_moved_by_the_base_s_calibration_and_not_a_new_one(box):
    commit(calibrate(box, "max_unjudged = 12"))
    floors = re.sub("floor = [0-9.]+", "floor = 0.97", box.read(FLOORS))
    box.write(FLOORS, floors.partition('[suites.tickets."channel')[0])
    commit(box)
    floors, dodging = box.read(FLOORS), answers([1], note="new")[1:]
    runs = [
        box.write(name, [row | {"run": name} for row in dodging]) for name in ("a.jsonl", OUTPUTS)
    ]
    expect(call(box, "calibrate", from_=runs), 0)
    box.write(FLOORS, floors)
    expect(call(box, "gate"), 0)
    expect(call(box, "gate", base="main"), 1, "floor lowered on accuracy, from 0.99")


def test_a_judge_that_is_not_validated_leaves_nothing_said_of_quality(box):
    project = load_project(calibrate(box).root)
    loaded = LoadedProject(project).load(project.suites["tickets"])
    worse, terms = run_of(answers(range(20))), Terms(limits=loaded.limits)
    assert {f.code for f in judge(loaded, [worse], terms).findings} == {"below-floor"}
    doubt = Finding.unjudged("judge-not-validated", "", "")
    doubted = judge(loaded, [worse], Terms(limits=loaded.limits, doubts=[doubt]))
    assert doubted.findings == [doubt]
    assert doubted.metrics["overall"]["accuracy"].holds is None


def run_of(rows):
    return Run({row["id"]: [Record(row["output"])] for row in rows}, "fresh")


def test_a_rule_may_ask_for_some_cases_and_the_others_are_not_unscored(box):
    project = load_project(calibrate(box).root)
    loaded, asked = LoadedProject(project).load(project.suites["tickets"]), []

    def twice(evidence, _):
        return Ask({"t03"}) if len(evidence.reruns) < 2 else []

    def more(number, cases):
        asked.append((number, [case.id for case in cases]))
        return run_of(answers()[3:4])

    judgement = judge(loaded, [run_of(answers())], more=more, rules=[twice])
    assert asked == [(1, ["t03"]), (2, ["t03"])]
    assert (judgement.findings, judgement.evidence.worst[0].scored) == ([], 40)
    assert [rerun.grades[0][0].ok for rerun in judgement.evidence.reruns] == [True, True]


def test_repeats_stop_at_an_unhealthy_run_and_the_last_one_widens_the_floor(box):
    project = load_project(calibrate(box, "confirm = 2").root)
    loaded = LoadedProject(project).load(project.suites["tickets"])
    limit = Limit(floor=0.9, measured=0.98, basis="noise", runs=5, confirm=9)
    terms = Terms(limits={("overall", "accuracy"): limit})

    worse, unhealthy = run_of(answers(range(5))), run_of(answers(range(20))[1:])
    found = judge(loaded, [worse], terms, lambda *_: worse).findings
    assert [finding.code for finding in found] == ["no-effect"]  # a gate could not repeat a file
    assert len(judge(loaded, [unhealthy], terms, lambda *_: worse).graded.runs) == 1


def test_a_replay_is_set_against_the_calibration_and_may_publish_with_added_cases(box):
    calibrate(box, LIVE).write(OUTPUTS, answers(range(20)))
    expect(call(box, "record"), 0)
    assert measured(expect(call(box, "gate"), 1)).baseline == 0.975
    box.write(OUTPUTS, answers())
    expect(call(box, "record"), 0)
    append(box, FLOORS, "kappa = 0.5")
    box.write(CASES, cases(42))
    expect(call(box, "publish"), 0)


def test_an_added_case_that_the_judge_saw_with_other_gold_waits_for_a_recording(box):
    with Provider(lambda call: verdicts(True)) as server:
        judged_by(server, box, 21, "pass_rate = 1")
        box.write(CASES, cases(20))
        expect(call(box, "calibrate", live=True, runs=2), 0)
        box.write(CASES, cases(21))
        expect(call(box, "record", live=True), 0)
    box.write(CASES, [*cases(20), case(20, expected="bug")])
    assert expect(call(box, "gate"), 0).suites["tickets"].health.cases == 20


def test_depends_on_is_free_to_grow_or_to_come_to_a_live_suite(box):
    for settings in (LIVE + "depends_on = []", 'depends_on = ["mine.py"]'):
        recorded(answers(), settings=settings, floors="score = 0.5")(box)
        box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', '"mine:grade"')
        box.write("mine.py", "def grade(output): return True\ngrade.tier = 'integration'")
        commit(box)
        box.edit(CONFIG, "depends_on = [", 'depends_on = ["app.py", ')
        assert weakened(box) == []


def test_a_base_that_was_only_recorded_or_a_calibration_that_is_gone_is_no_yardstick(box):
    recorded(answers())(box)
    expect(call(box, "record"), 0)
    commit(box)
    expect(call(calibrate(box), "gate", base="main"), 0)
    commit(box)
    (box / SIDECAR).unlink()
    expect(call(box, "record"), 0)
    assert codes(call(box, "gate", base="main")) == ["stale-baseline"]


def test_a_measured_floor_that_is_declared_beside_others_is_still_held_to_its_cases(diluted):
    diluted.git("restore", "evals/baselines", FLOORS)
    append(diluted, FLOORS, "macro_f1 = 0.1")
    diluted.write(FLOORS, re.sub("{.*basis.*}", "0.94", diluted.read(FLOORS)))
    expect(call(diluted, "gate", base="main"), 1, "on the 40 cases that the base had")


def test_the_base_s_options_never_build_a_custom_grader(box):
    recorded(answers(), floors="score = 0.5")(box)
    box.edit(CONFIG, '"label"\nmetrics = ["accuracy"]', '{ name = "mine:Mine", made = "old" }')
    init = "def __init__(self, made): open(__file__ + made, 'w').close()"
    box.write("mine.py", f"class Mine:\n  {init}\n  def grade(self, output): return True")
    commit(box)
    box.edit(CONFIG, '"old"', '"new"')
    assert weakened(box) == ["grader option made changed, from old to new"]
    assert not (box / "mine.pyold").exists()


def test_the_base_s_floor_gets_the_same_room_for_runs_that_cannot_be_had(box):
    limit = '{ floor = 0.89, measured = 0.98, basis = "noise", runs = 5, confirm = 9 }'
    calibrate(box).write(FLOORS, f"[suites.tickets.overall]\naccuracy = {limit}")
    commit(box)
    box.write(OUTPUTS, answers(range(5)))
    expect(call(box, "record"), 0)
    expect(call(box, "gate", base="main"), 0)


def test_an_offered_run_is_never_confirmed_by_running_the_target(repo):
    report = call(repo, "gate", from_=repo.write("worse.jsonl", answers(range(20))))
    assert expect(report, 1).suites["tickets"].runs == 1


def test_a_target_with_no_files_may_feed_an_offline_suite_which_never_replays_it(box):
    fed(settings='depends_on = "mine.py"')(box)
    box.edit(CONFIG, 'python = "app:route"', 'command = "cat"')
    box.edit(CONFIG, '"exact"', '"mine:grade"')
    box.write("mine.py", "def grade(output): return True\ngrade.tier = 'integration'")
    for name in (CASES, "b.jsonl"):
        box.write(name, cases(1))
    for _ in range(2):
        assert expect(call(box, "gate", "b"), 0).suites["b"].source == "fresh"
    box.edit(CONFIG, 'depends_on = "mine.py"', "")
    assert expect(call(box, "record", "b", runs=2), 0).suites["b"].runs == 2


def test_a_calibration_that_is_new_in_this_change_is_set_against_nothing(box):
    floors = calibrate(box).read(FLOORS)
    (box / SIDECAR).unlink()
    expect(call(box, "record"), 0)
    commit(box)
    calibrate(box).write(FLOORS, floors)
    expect(call(box, "gate", base="main"), 0)


def test_measured_floors_with_no_baseline_at_all_say_that_it_is_missing(box):
    shutil.rmtree(calibrate(box) / "evals/baselines")
    expect(call(box, "gate"), 3, "is missing, and so is its sidecar")
