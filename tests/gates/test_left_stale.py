"""`gate --live` on a change that makes a recording stale says so, and its runs can be recorded."""

import re
import shlex

import pytest

from support.changes import commit
from support.projects import (
    CASES,
    CONFIG,
    append,
    calibrated,
    call,
    case,
    cases,
    codes,
    expect,
    regress,
)

FOLLOWER = f'[suites.after]\ncases = "{CASES}"\ntarget.suite = "tickets"\ngrader = "exact"\n'


def improve(box):
    regress(box, "4")


def remarks(report):
    return [(f.level, f.suite) for f in report.findings if f.code == "leaves-stale"]


def follow_advice(box, report, calls):
    calls()
    for finding in (f for f in report.findings if f.code == "leaves-stale"):
        _, command, suite, flag, file = shlex.split(re.search("`(.*)`", finding.remedy)[1])
        assert (command, flag) == ("record", "--from")
        expect(call(box, "record", suite, from_=file), 0)
    assert remarks(expect(call(box, "gate", base="main", strict=True), 0)) == []
    assert calls() == 0


@pytest.mark.parametrize("options", [{}, {"base": "main"}, {"save_runs": "my runs.json"}])
def test_the_change_is_warned_and_its_paid_run_becomes_the_recording(
    live_repo, calls, options, monkeypatch
):
    monkeypatch.chdir(live_repo.root)
    improve(live_repo)
    report = expect(call(live_repo, "gate", live=True, **options), 0, "app.py changed")
    assert (remarks(report), calls()) == ([("warning", "tickets")], 40)
    follow_advice(live_repo, report, calls)


@pytest.mark.parametrize("setting", ['store = "scores"', 'redact = "billing"', "trials = 2"])
def test_it_does_so_however_the_runs_are_stored(tmp_path, calls, setting):
    box = calibrated(tmp_path / "project", f'lane = "live"\n{setting}\n', live=True)
    improve(box)
    follow_advice(box, expect(call(box, "gate", live=True, base="main"), 0), calls)


def test_the_run_of_a_suite_that_only_feeds_another_is_kept(live_repo, calls):
    append(live_repo, CONFIG, FOLLOWER)
    expect(call(live_repo, "calibrate", "after", live=True), 0)
    commit(live_repo)
    improve(live_repo)
    report = expect(call(live_repo, "gate", "after", live=True, base="main"), 0)
    assert remarks(report) == [("warning", "tickets")]
    follow_advice(live_repo, report, calls)


def test_runs_that_were_offered_are_named(live_repo, calls):
    improve(live_repo)
    expect(call(live_repo, "run", live=True, save=live_repo / "run.json"), 0)
    report = expect(call(live_repo, "gate", from_=live_repo / "run.json"), 0, "run.json")
    follow_advice(live_repo, report, calls)


def test_it_fails_a_strict_gate_and_only_on_the_change_that_does_it(live_repo):
    def gate():
        return call(live_repo, "gate", live=True, base="main", strict=True)

    live_repo.write(CASES, [*cases(), case(40)])
    assert remarks(gate()) == []
    live_repo.write(CASES, cases())
    improve(live_repo)
    assert remarks(expect(gate(), 3)) == [("warning", "tickets")]
    commit(live_repo)
    append(live_repo, CONFIG, "retries = 1")
    assert remarks(expect(gate(), 0)) == [("note", "tickets")]


def test_a_worse_change_is_not_told_to_record_and_a_waived_one_need_not(live_repo):
    regress(live_repo)
    assert remarks(expect(call(live_repo, "gate", live=True, base="main"), 1)) == []
    live_repo.git("checkout", "app.py")
    append(live_repo, "app.py", "UNUSED = 1")
    expect(call(live_repo, "waive", reason="it shapes no output"), 0)
    assert codes(expect(call(live_repo, "gate", live=True, base="main"), 0), "warning") == []
