"""examples/agent, and whole runs of agents, through the command line."""

import json
import shutil
import signal
import sys
import time

import pytest

from floorline.graders.base import apply
from floorline.model.cases import Record
from floorline.project.config import load_project
from floorline.project.suites import load_suite
from support.sandbox import REPO


@pytest.fixture
def example(box):
    litter = shutil.ignore_patterns(".floorline", "__pycache__")
    shutil.copytree(REPO / "examples/agent", box.root, dirs_exist_ok=True, ignore=litter)
    return box


def failing(result, suite):
    cases = result.json["suites"][suite]["cases"]
    return {case["id"]: case["reason"] for case in cases if not case["passed"]}


def test_the_unit_tier_passes_and_says_what_it_left_out(example):
    report = example.json("gate", "--strict").expect(0).json
    assert report["tiers"] == {"ran": ["unit"], "not_run": ["integration", "acceptance"]}
    assert set(report["skipped"]) == {"unseen", "build", "orchestrator"}
    rows = report["grids"][0]["rows"]
    missed = [(case, arm) for case in rows for arm in rows[case] if not rows[case][arm]["passed"]]
    assert (len(rows), missed) == (7, [("one-import-away", "no-graph")])


def test_the_other_suites_pass_and_integration_replays_until_its_tests_change(example):
    def source():
        return example.json("gate", "--tier", "integration").json["suites"]["build"]["source"]

    example.cli("gate", "build", "orchestrator", "unseen").expect(0)
    assert source() == "cache"
    example.edit("floorline.toml", 'protect = ["tests"]', 'protect = ["tests", "Makefile"]')
    assert source() == "fresh"


def test_an_agent_that_cites_the_distractor_goes_red(example):
    example.edit("agent.py", 'record["Status"] == "accepted"', "True")
    example.edit("floorline.toml", "concurrency = 4", "concurrency = 4\nconfirm = 1")
    result = example.json("gate", "decisions/full").expect(1)
    assert "distractor ADR-0001" in failing(result, "decisions/full")["direct-conflict"]
    assert result.metric("decisions/full", "score[consulted]")["value"] == 1
    assert result.metric("decisions/full", "score[correct]")["value"] == pytest.approx(5 / 7)


def test_a_switch_that_no_longer_works_goes_red(example):
    example.edit("agent.py", 'import_graph == "on"', 'import_graph != ""')
    result = example.json("gate", "decisions/no-graph").expect(1)
    assert result.finding("unexpected-pass")["cases"] == ["one-import-away"]


@pytest.mark.parametrize(
    ("old", "new", "case", "why"),
    [
        ("self.review(plan, patch)", "True", "smooth", "skipped the phase review"),
        (
            '"failed"})',
            '"failed"})\n                return "a patch"',
            "builder-fails-once",
            "was dropped",
        ),
        (
            'self.events.append({"event": "reply", "id": number, "status": "failed"})',
            "pass",
            "builder-fails-once",
            "never answered",
        ),
    ],
)
def test_an_orchestrator_that_cuts_corners_goes_red(example, old, new, case, why):
    example.edit("orchestrator.py", old, new)
    result = example.json("gate", "--tier", "acceptance").expect(1)
    assert why in failing(result, "orchestrator")[case]


@pytest.fixture
def twenty(box, tmp_path):
    if sys.platform == "win32":
        pytest.skip("the agent is a shell script")
    (tmp_path / "temp").mkdir()
    box.write("app.txt", "start\n")
    cases = [{"id": n, "input": f"task {n}", "expected": f"start\ntask {n}"} for n in range(20)]
    box.write("evals/cases.jsonl", cases)

    def configure(agent):
        box.write(
            "floorline.toml",
            f"""
            [suites.s]
            cases = "evals/cases.jsonl"
            target = {{ agent = {json.dumps(agent)}, workspace = "." }}
            grader = "exact"
            lane = "offline"
            concurrency = 8
            """,
        )
        box.commit()
        return {"TMPDIR": str(tmp_path / "temp")}

    return configure


def test_twenty_cases_at_once_leave_the_checkout_as_it_was(box, twenty, tmp_path):
    def state():
        files = (p for p in box.root.rglob("*") if p.is_file() and ".floorline" not in p.parts)
        return {path: path.read_bytes() for path in files}

    env = twenty(
        "cat >> app.txt; git checkout -qb work; git commit -qam work; git tag t; cat app.txt"
    )
    box.write("notes.txt", "not yet committed")
    before = state()
    hook = {"GIT_DIR": str(box / ".git"), "GIT_INDEX_FILE": str(box / ".git/index")}
    result = box.json("run", env=env | hook).expect(0)
    assert result.metric("s", "accuracy")["value"] == 1
    assert state() == before
    assert list((tmp_path / "temp").iterdir()) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_leaves_no_copy(box, twenty, tmp_path, name):
    with box.start("run", "--keep", env=twenty("touch started; sleep 300")) as process:
        while not any((tmp_path / "temp").glob("*/*/started")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        process.communicate()
    assert process.returncode != 0
    assert list((tmp_path / "temp").iterdir()) == []


@pytest.mark.parametrize("name", ["decisions/full", "unseen", "build", "orchestrator"])
def test_every_case_can_pass_and_can_fail(name):
    project = load_project(REPO / "examples/agent/floorline.toml")
    loaded = load_suite(project, project.suites[name], None)

    def passes(case, output):
        record = output if isinstance(output, Record) else Record(output)
        return apply(loaded.grader, case, record).ok

    for case in loaded.cases:
        assert passes(case, loaded.grader.ideal(case)), case.id
        assert {passes(case, wrong) for wrong in loaded.grader.corrupt(case)} == {False}, case.id
