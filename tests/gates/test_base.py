import json
import subprocess
import sys

import pytest

from support.projects import FLOORS, call, codes, expect, router
from support.sandbox import Sandbox
from support.ways import RIGHT, recorded


@pytest.fixture
def origin(box):
    """A branch lowers a floor. Main has moved on since, and a test merge joins the two."""
    recorded(RIGHT, floors="accuracy = 0.9")(box)
    box.fork = box.commit("Add the gate")
    box.git("switch", "-q", "-c", "change")
    box.edit(FLOORS, "0.9", "0.5")
    box.tip = box.commit("Lower it")
    box.git("switch", "-q", "main")
    box.write("README", "moved on")
    box.main = box.commit("Move on")
    box.git("switch", "-q", "-c", "merge")
    box.git("merge", "-q", "--no-ff", "--no-edit", "change")
    return box


def clone(origin, branch, depth=None):
    folder = origin.root.parent / f"{branch}-{depth}"
    shallow = [f"--depth={depth}"] if depth else []
    origin.git("clone", "-q", *shallow, "-b", branch, origin.root.as_uri(), folder)
    return Sandbox(folder)


@pytest.fixture
def github(monkeypatch, tmp_path):
    def event(name, payload):
        (tmp_path / "event.json").write_text(json.dumps({name: payload}))
        monkeypatch.setenv("GITHUB_ACTIONS", "true")
        monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))

    return event


def test_a_test_merge_is_set_against_its_first_parent(origin, github):
    github("pull_request", {"base": {"sha": origin.fork}, "head": {"sha": origin.tip}})
    expect(call(clone(origin, "merge", 2), "gate"), 1, "floor lowered")
    report = expect(call(clone(origin, "merge", 1), "gate"), 3, origin.main, "fetch-depth: 2")
    assert codes(report) == ["base-not-fetched"]


def test_a_branch_that_ends_in_a_merge_is_not_taken_for_the_test_merge(origin, github):
    origin.git("switch", "-q", "change")
    origin.git("merge", "-q", "--no-edit", "--no-ff", "main")
    head = origin.git("rev-parse", "HEAD")
    github("pull_request", {"base": {"sha": origin.main}, "head": {"sha": head}})
    expect(call(origin, "gate"), 1, "floor lowered")


@pytest.mark.parametrize("branch", ["change", "merge"])
def test_pull_request_target_is_gated_when_it_checks_the_change_out(origin, github, branch):
    github("pull_request", {"base": {"sha": origin.fork}, "head": {"sha": origin.tip}})
    origin.git("switch", "-q", branch)
    event = {"GITHUB_EVENT_NAME": "pull_request_target"}
    assert "gate-weakened" in origin.json("gate", env=event).expect(1).codes


def test_the_merge_queue_names_its_base(origin, github):
    github("merge_group", {"base_sha": origin.main})
    expect(call(origin, "gate"), 1, "floor lowered")


@pytest.mark.parametrize("event", ["pull_request", "merge_group"])
def test_a_pull_request_whose_base_is_unknown_is_not_green(origin, github, event):
    github(event, {})
    expect(call(clone(origin, "change"), "gate"), 3, "cannot be detected")


def test_gitlab_names_its_base(origin, monkeypatch):
    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "")
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", origin.fork)
    expect(call(clone(origin, "change"), "gate"), 1, "floor lowered")
    expect(call(clone(origin, "change", 1), "gate"), 3, "GIT_DEPTH")


def test_with_no_base_the_report_says_so(origin, github):
    github("push", {})
    assert codes(expect(call(origin, "gate"), 0), "note") == ["ratchet-not-checked"]
    expect(call(origin, "gate", base="--all"), 3, "does not exist")


def test_a_base_without_floorline_is_first_adoption(box):
    base = box.commit("Nothing yet")
    report = expect(call(router(box, floors="accuracy = 0.9"), "gate", base=base), 0)
    assert codes(report, "note") == ["first-adoption"]


def test_a_floor_raised_on_main_since_is_not_this_branch_s_doing(origin):
    origin.git("switch", "-q", "main")
    origin.edit(FLOORS, "0.9", "0.95")
    origin.commit("Raise it")
    origin.git("switch", "-q", "--detach", origin.fork)
    expect(call(origin, "gate", base="main"), 0)


def test_it_works_in_a_subfolder_of_a_worktree_from_a_hook(box, tmp_path):
    router(Sandbox(box / "services/é b"), floors="accuracy = 0.9")
    box.commit()
    box.git("worktree", "add", "-q", tmp_path / "tree")
    hook = (
        f'#!/bin/sh\ncd services/*/evals && exec "{sys.executable}" -m floorline gate --base HEAD\n'
    )
    box.write(".git/hooks/pre-commit", hook).chmod(0o755)
    tree = Sandbox(tmp_path / "tree")
    tree.edit(f"services/é b/{FLOORS}", "0.9", "0.91")
    tree.git("commit", "-qam", "Raise it")
    tree.edit(f"services/é b/{FLOORS}", "0.91", "0.5")
    done = subprocess.run(["git", "commit", "-qam", "Lower it"], cwd=tree.root, capture_output=True)
    assert done.returncode == 1
    assert b"from 0.91 to 0.5" in done.stderr
