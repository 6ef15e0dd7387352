"""Judging a change: what changed, `fail_on`, `must_not_break`, `against_base` and `--fail-fast`."""

import datetime
import json
import random
import shutil
import socket
import sys
from pathlib import Path

import pytest

import floorline
from floorline.reports import annotations, junit, markdown, text
from support.projects import (
    APP,
    CASES,
    CONFIG,
    FLOORS,
    append,
    call,
    case,
    cases,
    codes,
    crash,
    expect,
    regress,
    router,
)
from support.sandbox import REPO, Sandbox

TEN_MORE = "4, 5, 1, 3, 7, 9, 11, 13, 15, 17, 19, 21"


def with_keys(box, *keys):
    append(box, CONFIG, "\n".join(keys))
    box.commit("Set the keys")
    return box


def gate(box, **options):
    return call(box, "gate", base="HEAD", **options)


def finding(report, code):
    return next(finding for finding in report.findings if finding.code == code)


def edit_wrong(box, old, new):
    box.edit("app.py", f"WRONG = {{{old}}}", f"WRONG = {{{new}}}")


@pytest.fixture
def unfloored(box):
    router(box, "against_base = true\n").commit()
    return box


def test_a_green_report_says_what_changed_in_every_format(repo):
    regress(repo, "4, 1")
    report = expect(call(repo, "gate"), 0)
    changes = {"against": "baseline", "broken": ["t01"], "fixed": ["t05"]}
    assert report.to_dict()["suites"]["tickets"]["changes"] == changes
    said = "1 case broke and 1 was fixed"
    assert said in text.render(report).splitlines()[0]
    assert said in markdown.render(report).splitlines()[2]
    assert "Broke: t01" in junit.render(report)
    assert "Fixed: t05" in annotations.notice_of_changes(report)[0]
    assert "before bug" in text.render(report) or "before billing" in text.render(report)


def test_a_gain_is_noted_until_it_is_locked(repo):
    assert "gain-not-locked" not in codes(call(repo, "gate"), "note")
    regress(repo, "4")
    note = finding(expect(call(repo, "gate", strict=True), 0), "gain-not-locked")
    assert (note.slice, note.metric) == ("overall", "accuracy")
    assert "floorline calibrate tickets" in note.remedy
    caught = expect(call(repo, "calibrate", runs=2), 0).suites["tickets"].catches
    assert caught == {"floor": 1, "worse": 8, "must_not_break": 1, "against_base": 8}
    assert "gain-not-locked" not in codes(call(repo, "gate"), "note")


def test_worse_passes_churn_and_lets_small_losses_add_up(repo):
    with_keys(repo, 'fail_on = "worse"')
    regress(repo, "1, 2, 3, 6")
    report = expect(gate(repo), 0)
    assert "changed-not-worse" in codes(report, "note")
    assert 'failures="0" errors="0"' in junit.render(report).splitlines()[1]
    repo.commit()
    edit_wrong(repo, "1, 2, 3, 6", "1, 2, 3, 6, 4, 5, 7, 8, 9, 10, 11")
    assert "below-floor" in codes(expect(gate(repo), 1))


def test_worse_excuses_no_declared_floor_and_no_loss_that_was_calibrated_in(repo):
    with_keys(repo, 'fail_on = "worse"')
    regress(repo, TEN_MORE)
    call(repo, "calibrate", runs=2)
    assert "below-floor" in codes(expect(call(repo, "gate"), 1))
    repo.git("checkout", ".")
    repo.write(FLOORS, "format = 1\n[suites.tickets.overall]\naccuracy = { floor = 0.95 }\n")
    regress(repo, "4, 5, 6")
    assert codes(expect(call(repo, "gate"), 1)) == ["below-floor"]


@pytest.mark.parametrize(
    ("old", "new", "is_weaker"),
    [
        ("", 'fail_on = "worse"', True),
        ("against_base = true", "", True),
        ("must_not_break = true", 'must_not_break = ["channel=chat"]', True),
        ('must_not_break = ["channel=chat"]', "must_not_break = false", True),
        ('must_not_break = ["channel=chat"]', "must_not_break = true", False),
    ],
)
def test_the_ratchet_sees_a_rule_turned_off(repo, old, new, is_weaker):
    plain = repo.read(CONFIG)
    with_keys(repo, old)
    repo.write(CONFIG, f"{plain}{new}\n")
    assert codes(gate(repo)) == (["gate-weakened"] if is_weaker else [])


def test_one_broken_case_is_red_whatever_was_fixed_and_only_it_runs_again(repo, calls):
    with_keys(repo, "must_not_break = true")
    regress(repo, "1")
    report = expect(gate(repo), 1)
    assert (codes(report), finding(report, "case-broken").cases) == (["case-broken"], ["t01"])
    assert calls() == 40 + 2
    call(repo, "calibrate", runs=2)
    assert codes(gate(repo)) == ["case-broken"], "a new calibration hides nothing from the base's"
    call(repo, "waive", reason="t01 is ambiguous", base="HEAD")
    assert [waiver.what for waiver in expect(gate(repo), 0).waivers] == ["case t01 broken"]
    edit_wrong(repo, "1", "1, 3")
    assert finding(gate(repo), "case-broken").cases == ["t03"]


def test_only_the_named_slices_are_guarded(repo):
    with_keys(repo, 'must_not_break = ["channel=chat"]')
    regress(repo, "4, 1")
    expect(gate(repo), 0)
    edit_wrong(repo, "4, 1", "2, 5")
    assert codes(gate(repo)) == ["case-broken"]
    repo.edit(CONFIG, "channel=chat", "channel=caht")
    assert codes(expect(call(repo, "gate"), 3)) == ["unknown-slice"]


def test_must_not_break_needs_a_record_of_what_passed(box):
    router(box, "must_not_break = true\n", "accuracy = { floor = 0.5 }")
    assert codes(call(box, "gate")) == ["no-steady-cases"]


SLIPS = """
def seen(number):
    with open(f"seen-{number}", "a+") as log:
        log.write("x")
        return log.tell()

def slips(number):
    return number == "8" and seen(8) % 2 or number == "9" and seen(9) in (6, 7)
"""


def test_a_pass_clears_a_suspect_and_a_flaky_case_is_named(box):
    router(box, 'lane = "live"\nmust_not_break = true\nmargin = 0.2\n')
    box.write("app.py", APP.replace("in WRONG", "in WRONG or slips(number)") + SLIPS)
    expect(call(box, "calibrate", live=True), 0)
    report = expect(call(box, "gate", live=True), 0)
    assert finding(report, "cases-unguarded").cases == ["t08"]
    assert box.read("seen-9") == "x" * 8, "five calibration runs, two failures and a pass"


def test_a_suspect_that_keeps_crashing_is_not_green(repo):
    with_keys(repo, "must_not_break = true", "max_unjudged = 1")
    crash(repo, "9")
    assert codes(expect(gate(repo), 3)) == ["case-unconfirmed"]


def test_fail_fast_stops_calling_once_red_is_certain(repo, calls):
    with_keys(repo, "must_not_break = true")
    whole = expect(gate(repo, fail_fast=True), 0)
    assert (calls(), whole.suites["tickets"].health.scored) == (40, 40)
    regress(repo, "4, 1")
    report = expect(gate(repo, fail_fast=True), 1)
    assert codes(report) == ["case-broken"] and "stopped-early" in codes(report, "note")
    assert calls() == 16 + 2


def test_fail_fast_stops_at_a_floor_out_of_reach_and_skips_later_suites(box, calls):
    router(box, floors="accuracy = { floor = 0.9 }")
    append(box, CONFIG, box.read(CONFIG).replace("tickets]", "later]"))
    regress(box)
    report = expect(call(box, "gate", fail_fast=True), 1)
    assert (codes(report), list(report.skipped), calls()) == (["below-floor"], ["later"], 16)


def test_against_base_needs_no_floors_and_a_waiver_is_bound_to_its_figures(unfloored):
    assert codes(call(unfloored, "gate")) == ["no-floors"]
    regress(unfloored, "4, 5, 6")
    report = expect(gate(unfloored), 0)
    assert "changed-not-worse" in codes(report, "note")
    assert report.suites["tickets"].changes.against == "base"
    edit_wrong(unfloored, "4, 5, 6", TEN_MORE)
    red = [(f.code, f.slice) for f in expect(gate(unfloored), 1).findings if f.level == "error"]
    assert red == [("worse-than-base", "overall"), ("worse-than-base", "channel=email")]
    call(unfloored, "waive", reason="A cheaper model", base="HEAD")
    assert expect(gate(unfloored), 0).waivers[0].new == "0.700000"
    edit_wrong(unfloored, TEN_MORE, f"{TEN_MORE}, 23")
    expect(gate(unfloored), 1)


def test_the_base_runs_with_its_own_settings_on_todays_cases(unfloored):
    unfloored.git("mv", "app.py", "renamed.py")
    unfloored.edit(CONFIG, "app:route", "renamed:route")
    unfloored.edit("renamed.py", "WRONG = {4, 5}", "WRONG = {4, 5, 40}")
    unfloored.write(CASES, [*cases(), case(40)])
    assert expect(gate(unfloored), 0).suites["tickets"].changes.broken == ["t40"]


def test_the_base_never_imports_from_the_work_tree(box, monkeypatch):
    """PYTHONPATH names the checkout here, as the .pth file of an editable install does."""
    router(box, "against_base = true\n")
    patch = "try:\n    from extra import WRONG\nexcept ImportError:\n    pass\n"
    box.write("app.py", APP + patch)
    box.write("lib/other.py", "")
    box.commit()
    box.write("lib/extra.py", "WRONG = {4, 5, 6}\n")
    monkeypatch.setenv("PYTHONPATH", str(box / "lib"))
    assert gate(box).suites["tickets"].changes.broken == ["t06"]


def test_an_ignored_model_is_built_again_for_the_base(box):
    build = f"setup = [{sys.executable!r}, 'train.py']\n".replace("\\\\", "/")
    router(box, f"against_base = true\n{build}")
    box.write("train.py", "open('model.txt', 'w').write('4 5')\n")
    box.edit("app.py", "{4, 5}", "set(map(int, open('model.txt').read().split()))")
    append(box, ".gitignore", "model.txt")
    box.commit()
    box.edit("train.py", "4 5", "4 5 6")
    box.write("model.txt", "4 5 6")
    report = gate(box)
    assert report.suites["tickets"].changes.broken == ["t06"]
    assert "base-shares-files" not in codes(report, "note")
    assert box.read("model.txt") == "4 5 6"
    box.edit(CONFIG, "setup =", "# setup =")
    box.commit()
    assert "model.txt" in finding(gate(box), "base-shares-files").message
    assert codes(gate(box), "warning") == ["base-shares-files"], "no floor would see a worse model"


def test_outputs_that_git_ignores_are_not_compared_with_themselves(box):
    router(box, "against_base = true\n")
    box.edit(CONFIG, 'python = "app:route"', 'outputs = "out.jsonl"')
    box.write("out.jsonl", [{"id": row["id"], "output": row["expected"]} for row in cases()])
    box.commit()
    box.write("out.jsonl", [{"id": row["id"], "output": "bug"} for row in cases()])
    assert "worse-than-base" in codes(gate(box))
    box.git("rm", "-q", "--cached", "out.jsonl")
    append(box, ".gitignore", "out.jsonl")
    box.commit()
    assert codes(gate(box)) == ["base-cannot-run"]


def test_a_base_that_cannot_run_is_a_warning_only_where_floors_stand(unfloored):
    unfloored.write("app.py", "raise ImportError('no such library')\n")
    unfloored.commit()
    unfloored.write("app.py", APP)
    assert codes(expect(gate(unfloored), 3, "no such library")) == ["base-cannot-run"]
    unfloored.write(FLOORS, "format = 1\n[suites.tickets.overall]\naccuracy = { floor = 0.9 }\n")
    assert codes(expect(gate(unfloored), 0), "warning") == ["base-cannot-run"]


def test_one_server_is_not_compared_with_itself(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        router(box, "timeout = 1\n").edit(CONFIG, 'python = "app:route"', f'http = "{url}"')
        box.commit()
        report = floorline.compare("HEAD", "main", config=box.root, live=True)
    assert codes(report) == ["same-server"] * 2


HARNESS = """
import json, sys, app
rows = map(json.loads, open("evals/tickets.jsonl"))
said = [json.dumps({"id": row["id"], "output": app.route(row["input"])}) for row in rows]
open("out.jsonl", "w").write("\\n".join(said))
"""


def test_a_harness_at_the_base_reads_todays_cases_and_feeds_another_suite(unfloored):
    command = f'command = ["{Path(sys.executable).as_posix()}", "run.py"], writes = "out.jsonl"'
    fed = unfloored.read(CONFIG).replace("tickets]", "fed]")
    unfloored.edit(CONFIG, 'python = "app:route"', command)
    unfloored.write("run.py", HARNESS)
    with_keys(unfloored, fed.replace('python = "app:route"', 'suite = "tickets"'))
    unfloored.write(CASES, [*cases(), case(40)])
    regress(unfloored, "4, 5, 40")
    suites = expect(gate(unfloored), 0).suites
    assert suites["tickets"].changes.broken == suites["fed"].changes.broken == ["t40"]


@pytest.mark.parametrize(("grader", "metric"), [("regression", "rmse"), ("probability", "roc_auc")])
def test_errors_and_metrics_of_the_whole_set_are_judged_the_right_way_round(box, grader, metric):
    box.write(
        CONFIG,
        f"""
        [suites.model]
        cases = "cases.jsonl"
        target = {{ outputs = "out.jsonl" }}
        grader = "{grader}"
        metrics = ["{metric}"]
        against_base = true
        """,
    )
    values = [n / 100 for n in range(100)]
    truth = values if grader == "regression" else [int(x > 0.5) for x in values]
    box.write("cases.jsonl", [{"id": str(n), "expected": y} for n, y in enumerate(truth)])

    def predict(error, seed):
        noise = random.Random(seed)
        said = (min(1, max(0, x + noise.gauss(0, error))) for x in values)
        box.write("out.jsonl", [{"id": str(n), "output": y} for n, y in enumerate(said)])

    predict(0.15, 0)
    box.commit()
    for error, seed, errors in ((0.15, 1, []), (0.01, 2, []), (0.8, 3, ["worse-than-base"])):
        predict(error, seed)
        assert codes(gate(box)) == errors


def test_too_few_cases_cannot_fail(box):
    router(box, "against_base = true\n").write(CASES, cases(7))
    box.commit()
    assert codes(gate(box)) == ["gate-cannot-fail"]


BAD_DAY = APP.replace("in WRONG", "in WRONG | set(range(int(os.environ.get('BAD_DAY', 0))))")


def test_a_floor_that_the_base_misses_too_is_not_blamed_on_the_change(repo, monkeypatch):
    repo.write("app.py", BAD_DAY)
    with_keys(repo, "against_base = true")
    monkeypatch.setenv("BAD_DAY", "12")
    assert set(codes(expect(gate(repo), 3))) == {"base-misses-too"}
    regress(repo, "4, 5, 20")
    assert "below-floor" in codes(expect(gate(repo), 1))


def test_a_live_base_is_called_only_for_the_cases_in_doubt(box, calls, monkeypatch):
    router(box, 'lane = "live"\nagainst_base = true\n').write("app.py", BAD_DAY)
    expect(call(box, "calibrate", runs=2, live=True), 0)
    box.commit()
    calls()
    expect(gate(box), 0)
    assert calls() == 0
    expect(gate(box, live=True), 0)
    assert calls() == 40
    monkeypatch.setenv("BAD_DAY", "10")
    assert set(codes(expect(gate(box, live=True), 3))) == {"base-misses-too"}
    assert calls() == 3 * 40 + 2 * 2 * 8
    monkeypatch.delenv("BAD_DAY")
    regress(box, TEN_MORE)
    report = expect(gate(box, live=True), 1)
    assert "worse-than-base" in codes(report)
    assert calls() == report.suites["tickets"].spend.calls == 3 * 40 + 5 * 2 * 10
    append(box, CONFIG, "max_calls = 135")
    assert "base-cannot-run" in codes(expect(gate(box, live=True), 1), "warning")
    assert calls() == 135


def test_a_live_base_with_no_recording_is_asked_for_what_the_change_gets_wrong(box, calls):
    router(box, 'lane = "live"\nagainst_base = true\n').commit()
    expect(gate(box, live=True), 0)
    assert calls() == 40 + 2
    regress(box, TEN_MORE)
    expect(call(box, "record", live=True), 0)
    assert codes(expect(gate(box), 3)) == ["base-cannot-run"]
    assert set(codes(gate(box, live=True))) == {"worse-than-base"}


def test_a_gain_over_a_declared_floor_is_noted_too(box):
    router(box, floors="accuracy = { floor = 0.5 }")
    regress(box, TEN_MORE)
    expect(call(box, "record"), 0)
    edit_wrong(box, TEN_MORE, "4, 5")
    assert "gain-not-locked" in codes(call(box, "gate"), "note")
    box.edit(FLOORS, "0.5", "0.95")
    assert "gain-not-locked" not in codes(call(box, "gate"), "note")


def test_with_the_base_at_hand_a_duel_decides(unfloored):
    with_keys(unfloored, "must_not_break = true")
    regress(unfloored, "1")
    assert codes(expect(gate(unfloored), 1, "in 5 of 5 pairs")) == ["case-broken"]


PRICED = """
def route(text, plain=route):
    return {"floorline_record": dict(output=plain(text), cost=0.01)}
"""


def test_a_live_pull_request_shows_old_answers_and_the_true_change_in_cost(box):
    router(box, 'lane = "live"\n').edit(CONFIG, '["accuracy"]', '["accuracy", "cost"]')
    box.write("app.py", APP + PRICED)
    expect(call(box, "calibrate", runs=2, live=True), 0)
    box.commit()
    box.git("switch", "-q", "-c", "cheaper")
    box.edit("app.py", "cost=0.01", "cost=0.001")
    regress(box, "4, 1")
    recorded = expect(call(box, "record", live=True, runs=3), 0)
    box.commit()
    for report in (recorded, call(box, "gate"), call(box, "gate", base="main")):
        suite = report.suites["tickets"]
        cost = suite.metrics["overall"]["cost"]
        assert (cost.baseline, cost.value) == pytest.approx((0.01, 0.001))
        assert (suite.cases[0].id, suite.cases[0].before, suite.cases[0].output) == (
            "t01",
            "billing",
            "other",
        )
    compared = floorline.compare("baseline", "tickets", config=box.root)
    assert (compared.comparison.broken, compared.comparison.fixed) == (["t01"], ["t05"])
    box.git("branch", "-f", "main")
    assert call(box, "gate").suites["tickets"].metrics["overall"]["cost"].baseline is None
    assert codes(floorline.compare("baseline", "tickets", config=box.root), "note") == [
        "same-recording"
    ]


def test_the_classifier_keeps_a_gain_that_no_floor_protects(tmp_path):
    ignored = shutil.ignore_patterns(".floorline", "__pycache__")
    box = Sandbox(shutil.copytree(REPO / "examples/classifier", tmp_path / "app", ignore=ignored))
    rules = with_keys(box, "against_base = true").read("rules.txt")
    box.write("rules.txt", rules.replace("billing:", "billing: receipt, vat,"))
    gained = box.json("gate", "chats", "--base", "HEAD").expect(0)
    assert "gain-not-locked" in gained.codes
    box.commit()
    box.write("rules.txt", rules)
    lost = box.json("gate", "chats", "--base", "HEAD").expect(1)
    assert (
        lost.finding("worse-than-base")["cases"]
        == (gained.json["suites"]["chats"]["changes"]["fixed"])
    )


def test_compare_takes_git_refs_several_runs_and_more_sides(repo, calls):
    repo.git("tag", "v1.0")
    regress(repo, "4, 5, 6")
    repo.commit()
    edit_wrong(repo, "4, 5, 6", TEN_MORE)
    report = floorline.compare("v1.0", "HEAD", "tickets", runs=2, config=repo.root)
    assert calls() == 3 * 2 * 40
    sides = [(s.side, s.runs, s.metrics["accuracy"]) for s in report.comparison.sides]
    assert sides == [("A", 2, 0.95), ("B", 2, 0.925), ("C", 2, 0.7)]
    second, third = (side.deltas["overall"]["accuracy"] for side in report.comparison.sides[1:])
    assert (second.outcome, third.outcome) == (None, "worse")
    assert second.could_miss == -second.low > 0.025
    assert third.p_adjusted == 2 * third.p
    assert expect(report, 1, "for C") and "latency p95" in text.render(report)
    with pytest.raises(floorline.UsageError, match="no side is run"):
        floorline.compare("baseline", "baseline", runs=2, config=repo.root)


def test_cases_that_come_with_a_change_offset_no_loss_on_those_of_the_base(unfloored):
    added = ", ".join(map(str, range(40, 52)))
    regress(unfloored, f"4, 5, {added}")
    unfloored.commit()
    unfloored.write(CASES, cases(52))
    edit_wrong(unfloored, f"4, 5, {added}", "4, 5")
    expect(gate(unfloored), 0)
    edit_wrong(unfloored, "4, 5", TEN_MORE)
    red = finding(expect(gate(unfloored), 1), "worse-than-base")
    assert (red.slice, len(red.cases)) == ("overall", 10)
    call(unfloored, "waive", reason="A trade", base="HEAD")
    expect(gate(unfloored), 0)


def test_what_a_rule_guards_cannot_be_narrowed_unseen(box):
    tagged = [row | {"tags": ["critical", "old"]} for row in cases()]
    router(box, 'against_base = true\nmust_not_break = ["tags=critical"]\n').write(CASES, tagged)
    box.commit()
    for old, new, is_weaker in (
        ('slices = ["channel"]', "", True),
        ('["accuracy"]', '["pass_rate"]', True),
        ('["accuracy"]', '["pass_rate", "accuracy"]', False),
    ):
        box.edit(CONFIG, old, new)
        assert codes(gate(box)) == ["gate-weakened"] * is_weaker
        box.git("checkout", ".")
    for fields, is_weaker in (
        ({"tags": ["old"]}, True),
        ({"channel": "post"}, True),
        ({"tags": ["critical", "new"]}, False),
    ):
        box.write(CASES, [tagged[0] | fields, *tagged[1:]])
        assert codes(gate(box)) == ["gate-weakened"] * is_weaker


def predicting(box, keys, error):
    """A regression suite whose outputs are each off by `error(n)`."""
    suite = 'cases = "cases.jsonl"\ntarget = { outputs = "out.jsonl" }\ngrader = "regression"'
    box.write(CONFIG, f"[suites.model]\n{suite}\nagainst_base = true\n{keys}\n")
    box.write("cases.jsonl", [{"id": str(n), "expected": n} for n in range(40)])
    box.write("out.jsonl", [{"id": str(n), "output": n + error(n)} for n in range(40)])
    return box


def test_a_few_huge_errors_are_not_churn(box):
    predicting(box, "", lambda n: 1 + n % 3).commit()
    expect(gate(predicting(box, "", lambda n: 1 + n % 3 + 9 * (n < 2))), 0)
    expect(gate(predicting(box, "", lambda n: 1 + n % 3 + 900 * (n < 2))), 1)


def test_a_metric_of_ones_own_keeps_its_direction_and_its_files(box):
    keys = 'custom_metrics = { off = "own:off" }\n'
    box.write("own.py", "def off(e, o):\n    return (sum(o) - sum(e)) * int(open('by.txt').read())")
    box.write("by.txt", "1")
    predicting(box, f'{keys}lower_is_better = ["off"]', lambda n: 1).commit()
    assert codes(gate(predicting(box, keys, lambda n: 1))) == ["gate-weakened"]
    box.git("checkout", ".")
    box.write("by.txt", "0")
    assert codes(gate(box)) == ["gate-weakened"]


def test_a_rule_that_has_too_few_cases_to_lose_cannot_fail(box):
    router(box, 'fail_on = "worse"\n').write(CASES, cases(9))
    expect(call(box, "calibrate", runs=2), 0)
    assert codes(call(box, "gate")) == ["gate-cannot-fail"]
    (box / FLOORS).unlink()
    with_keys(box, "against_base = true")
    assert codes(gate(box)) == ["gate-cannot-fail"]
    with_keys(box, 'must_not_break = ["id=t04"]')
    assert codes(gate(box)) == ["gate-cannot-fail"]
    assert "no-steady-cases" in codes(gate(box), "warning")
    box.edit(CONFIG, "t04", "t03")
    box.commit()
    expect(gate(box), 0)


def test_a_package_installed_from_the_work_tree_is_not_the_bases(
    box, tmp_path_factory, monkeypatch
):
    """The folder `site` is what `pip install ./backend` leaves."""
    site = tmp_path_factory.mktemp("site")
    router(box, "against_base = true\n").write("backend/README", "")
    (box / "app.py").rename(box / "backend/app.py")
    box.commit()
    box.edit("backend/app.py", "4, 5", TEN_MORE)
    shutil.copy(box / "backend/app.py", site)
    (info := site / "app-1.dist-info").mkdir()
    (info / "RECORD").write_text("app.py,,\n")
    origin = {"url": (box / "backend").as_uri(), "dir_info": {}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert set(codes(gate(box))) == {"worse-than-base"}
    box.git("mv", "backend/app.py", "backend/packaged_as_app.py")
    box.commit()
    assert codes(gate(box)) == ["base-cannot-run"]


def test_a_waived_case_is_not_left_for_the_next_change(repo):
    with_keys(repo, "must_not_break = true")
    regress(repo, "4, 1")
    assert "floorline record tickets" in finding(gate(repo), "case-broken").remedy
    call(repo, "waive", reason="t01 is ambiguous", base="HEAD")
    assert codes(gate(repo)) == ["stale-baseline"]
    expect(call(repo, "record"), 0)
    expect(gate(repo), 0)
    repo.commit()
    expect(gate(repo), 0)


def set_aside(box, *ids):
    until = str(datetime.date.today() + datetime.timedelta(days=7))
    for id in ids:
        floorline.quarantine("tickets", id, reason="flaky", until=until, config=box.root)


def test_a_case_in_quarantine_stops_nothing_early(box):
    router(box, 'must_not_break = ["id=t01"]\n', "accuracy = { floor = 0.94 }")
    expect(call(box, "record"), 0)
    regress(box, "4, 5, 1")
    assert "case-broken" in codes(call(box, "gate"))
    set_aside(box, "t01")
    expect(call(box, "gate", fail_fast=True), 0)


def test_cases_that_are_set_aside_are_neither_a_gain_nor_a_loss(box):
    router(box, 'fail_on = "worse"\n')
    box.write(CASES, [row | {"since": "2.0"} if n >= 12 else row for n, row in enumerate(cases())])
    regress(box, "4, 5, 6")
    expect(call(box, "calibrate", runs=2, release="2.0"), 0)
    edit_wrong(box, "4, 5, 6", "4, 5, 6, 7")
    expect(call(box, "gate", release="1.0"), 0)
    edit_wrong(box, "4, 5, 6, 7", "4, 5, 6")
    set_aside(box, "t04")
    assert "gain-not-locked" not in codes(expect(call(box, "gate"), 0), "note")


TRAIN = """
import json, os, random
noise = random.Random(os.environ["FLOORLINE_SEED"]).gauss(0, 0.01)
json.dump({"loss": 0.2 + noise}, open("totals.json", "w"))
"""


def test_a_waiver_of_a_noisy_total_has_room_for_its_noise(box):
    command = f'command = ["{Path(sys.executable).as_posix()}", "train.py"], writes = "totals.json"'
    keys = 'lower_is_better = ["loss"]\nseeds = true\nagainst_base = true'
    box.write(CONFIG, f'[suites.train]\ngrader = "scores"\ntarget = {{ {command} }}\n{keys}\n')
    box.write("train.py", TRAIN)
    box.commit()
    box.write("train.py", TRAIN.replace("0.2", "0.4"))
    call(box, "waive", reason="A smaller model", base="HEAD")
    box.write("train.py", TRAIN.replace("0.2", "0.402"))
    assert "drop-waived" in codes(expect(gate(box), 0), "note")
    box.write("train.py", TRAIN.replace("0.2", "0.5"))
    assert codes(gate(box)) == ["worse-than-base"]


def test_no_absolute_path_leads_the_base_into_the_work_tree(unfloored, monkeypatch):
    path = unfloored.write("wrong.txt", "{4, 5}").resolve()
    monkeypatch.setenv("WRONG_FILE", str(path))
    (unfloored / "link.txt").symlink_to(path)
    for named, code in (
        ("'link.txt'", "worse-than-base"),
        ("os.environ['WRONG_FILE']", "worse-than-base"),
        (repr(str(path)), "base-cannot-run"),
    ):
        unfloored.write("wrong.txt", "{4, 5}")
        unfloored.write("app.py", APP.replace("{4, 5}", f"eval(open({named}).read())"))
        unfloored.commit()
        expect(gate(unfloored), 0)
        unfloored.write("wrong.txt", f"{{{TEN_MORE}}}")
        assert set(codes(gate(unfloored))) == {code}
