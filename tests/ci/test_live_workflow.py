"""The steps of the live workflow, run in bash with a stand-in for GitHub's `gh`."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import floorline
from floorline.api.trend import trend
from floorline.project.config import load_project
from support.github import bash
from support.router import add_router, break_router
from support.sandbox import Sandbox

GH = """#!/bin/bash
case "$2" in
  list) ls "$ARTIFACTS";;
  download) mkdir -p "${@: -1}" && cp -R "$ARTIFACTS/$3/." "${@: -1}";;
esac
"""

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the jobs' steps need bash")


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("live"))
    box.git("init", "-q", "-b", "main")
    add_router(box)
    box.write("router.py", box.read("router.py") + "\nimport os\nexec(os.getenv('DRIFT', ''))\n")
    floorline.init(box.root, cases="tickets.csv", target="router:route", ci="none")
    live = 'lane = "live"\ndepends_on = ["router.py"]\n'
    box.write("floorline.toml", box.read("floorline.toml") + live)
    floorline.calibrate(config=box.root, runs=2, live=True).raise_for_verdict()
    floorline.init(box.root, source="git+https://example.invalid/floorline@v1")
    box.commit("Calibrate")
    return box


class Hub:
    """Each run has a new clone. `artifacts` has a folder for each run."""

    def __init__(self, calibrated, folder):
        self.origin = Sandbox(shutil.copytree(calibrated.root, folder / "origin"))
        self.folder, self.artifacts = Sandbox(folder), Sandbox(folder / "artifacts")
        self.folder.write("bin/gh", GH).chmod(0o755)
        self.jobs = YAML(typ="safe").load(self.origin / ".github/workflows/floorline-live.yml")[
            "jobs"
        ]
        path = [str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
        self.env = {"PATH": os.pathsep.join(path), "ARTIFACTS": str(self.artifacts.root)}

    def run(self, job, number, *steps, branch="main", **env):
        self.clone = Sandbox(self.folder / f"clone-{number}")
        self.clone.git("clone", "-q", "-b", branch, str(self.origin.root), ".")
        env |= self.env | {"CI": "true", "GITHUB_RUN_ID": str(number), "GITHUB_REPOSITORY": "o/r"}
        env |= {f"GITHUB_{n}": str(self.folder / n) for n in ("STEP_SUMMARY", "OUTPUT")}
        named = [s for s in self.jobs[job]["steps"] if s.get("name", "").startswith(steps)]
        results = [bash(s["run"], self.clone.root, s.get("env", {}) | env) for s in named]
        upload = next(s for s in self.jobs[job]["steps"] if "upload-artifact" in s.get("uses", ""))
        made, kept = self.clone / upload["with"]["path"], self.artifacts / str(number)
        if made.is_dir():
            shutil.copytree(made, kept)
        else:
            self.artifacts.write(f"{number}/{made.name}", made.read_bytes())
        return [result.code for result in results]


@pytest.fixture
def hub(calibrated, tmp_path):
    return Hub(calibrated, tmp_path)


def test_the_trend_shows_a_providers_drift_and_an_outage_as_a_gap(hub):
    weeks = ["", "TEAMS['parcel'] = 'lost'", "route = lambda text: 1 / (0 if 'l 1' in text else 1)"]
    codes = [hub.run("live", n, "Fetch", "Gate", DRIFT=drift) for n, drift in enumerate(weeks)]
    assert [fetched for fetched, _ in codes] == [0, 0, 0]
    assert [gated > 0 for _, gated in codes] == [False, True, True]
    hub.clone.write(".floorline/history/damaged.json", "{")
    points = trend(load_project(hub.clone.root))["tickets"]["accuracy in live runs"]
    assert [point.value for point in points] == [1, 8 / 12, None]
    assert f"floor = {points[0].floor}," in hub.clone.read("evals/floors.toml")
    assert "accuracy in live runs" in hub.clone.read("floorline-report.html")
    assert hub.clone.git("status", "--porcelain") == "?? floorline-report.html"


def test_a_branch_is_recorded_on_request_and_the_note_hands_the_files_back(hub):
    hub.origin.git("switch", "-qc", "topic")
    break_router(hub.origin, answer="SHIPPING")
    tip = hub.origin.commit("Change the prompt")
    assert floorline.gate(config=hub.origin.root).exit_code == 3
    assert hub.jobs["refresh"]["steps"][0]["with"]["ref"] == "${{ inputs.ref }}"
    assert hub.run(
        "refresh", 7, "Record", "Say", branch="topic", TASK="record", SUITES="tickets"
    ) == [0, 0]
    note = hub.folder.read("STEP_SUMMARY")
    assert tip in note
    assert hub.folder.read("OUTPUT") == f"note={note}"
    bash(re.search("`(.*)`", note)[1], hub.origin.root, hub.env).expect(0)
    assert floorline.gate(config=hub.origin.root, base="main").exit_code == 0
