import base64
import shutil
import subprocess
from pathlib import Path

import pytest

from floorline.cli.action import _signed_in
from support.github import ACTION, TOKEN, Api, job_environment, run_step
from support.reports import HOSTILE, assert_safe_in_a_log
from support.router import break_router, calibrated_router
from support.sandbox import Sandbox

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the Action's steps need bash")


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("origin"))
    calibrated_router(box, "app")
    box.commit("Calibrate")
    return box


class Hub:
    """The repository on GitHub, with a branch that is about to be proposed."""

    def __init__(self, calibrated, folder, api):
        self.folder, self.api, self.jobs = folder, api, 0
        self.origin = Sandbox(shutil.copytree(calibrated.root, folder / "origin"))
        self.origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.first = self.origin.git("rev-parse", "HEAD")
        self.origin.git("switch", "-qc", "topic")

    def run(self, event="pull_request", checkout="merge", **inputs):
        """Commits the branch, merges it as GitHub does, and runs the Action on one commit."""
        git = self.origin.git
        tip = self.origin.commit()
        git("switch", "-q", "--detach", "main")
        git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
        git("update-ref", "refs/pull/7/merge", "HEAD")
        merge = git("rev-parse", "HEAD")
        git("switch", "-q", "topic")
        self.jobs += 1
        work = Sandbox(self.folder / "workspace")
        work.git("init", "-q")
        work.git("config", "remote.origin.url", self.origin.root.as_uri())
        work.git("fetch", "-q", "--depth=1", "origin", merge if checkout == "merge" else tip)
        work.git("checkout", "-qf", "FETCH_HEAD")
        payloads = {
            "pull_request": {"number": 7, "head": {"sha": tip}, "base": {"sha": self.first}},
            "merge_group": {"base_sha": git("rev-parse", "main"), "head_sha": merge},
        }
        self.job = Sandbox(self.folder / f"job-{self.jobs}")
        env = job_environment(self.job.root, work.root, self.api, event, {event: payloads[event]})
        inputs = {"working-directory": "app"} | inputs
        return run_step("Gate", env | {"GITHUB_SHA": merge}, inputs)

    def outputs(self):
        return dict(line.split("=", 1) for line in self.job.read("output").splitlines())

    def weaken(self):
        self.origin.write("app/evals/floors.toml", "[suites.tickets.overall]\naccuracy = 0.1\n")


@pytest.fixture
def hub(calibrated, tmp_path):
    with Api() as api:
        yield Hub(calibrated, tmp_path, api)


def test_a_pull_request_gets_one_comment_that_follows_the_verdict(hub):
    hub.run().expect(0)
    assert hub.api.comments[0]["body"].startswith("## ✅ Passed")
    assert hub.outputs().keys() == ACTION["outputs"].keys()

    break_router(hub.origin, "app", HOSTILE)
    result = hub.run().expect(1)
    [comment] = hub.api.comments
    assert comment["body"].startswith("## ❌ Regression")
    assert hub.origin.git("rev-parse", "topic") in comment["body"]
    assert hub.job.read("summary.md").startswith("## ❌ Regression")
    outputs = hub.outputs()
    assert (outputs["verdict"], outputs["exit-code"]) == ("regression", "1")
    assert len(list(Path(outputs["reports"]).glob("report.*"))) == 4
    ours = "::error title=floorline%3A below-floor"
    changed = "::notice title=floorline%3A what changed"
    assert ours in result.out and changed in result.out
    assert_safe_in_a_log((result.out + result.err).replace(ours, "ours").replace(changed, "ours"))

    hub.origin.git("rm", "-q", "app/floorline.toml")
    hub.run().expect(2)
    [comment] = hub.api.comments
    assert "nothing was judged" in comment["body"]


def test_on_a_fork_the_refused_comment_changes_no_verdict(hub):
    hub.api.refusal = 403
    assert "::notice title=floorline::No comment was posted" in hub.run().expect(0).out
    break_router(hub.origin, "app")
    hub.run().expect(1)
    assert hub.api.comments == []
    assert "below-floor" in hub.job.read("summary.md")


@pytest.mark.parametrize(
    ("event", "checkout"),
    [("pull_request", "merge"), ("pull_request", "branch"), ("merge_group", "merge")],
)
def test_the_base_is_fetched_so_a_lowered_floor_is_red(hub, event, checkout):
    hub.weaken()
    for _ in range(2):
        hub.origin.commit("Later")
    assert "floorline%3A gate-weakened" in hub.run(event, checkout).expect(1).out
    assert len(hub.api.comments) == (event == "pull_request")


def test_a_base_that_cannot_be_fetched_is_not_green(hub):
    assert "base-not-fetched" in hub.run(base="0" * 40, comment="false").expect(3).out
    assert hub.api.calls == []


def test_the_system_under_test_does_not_inherit_the_token(hub):
    check = f"import os\nassert {TOKEN[:-1]!r} not in str(os.environ)\nTEAMS ="
    hub.origin.edit("app/router.py", "TEAMS =", check)
    result = hub.run(**{"working-directory": ".", "config": "app", "suites": "tickets"}).expect(0)
    assert TOKEN not in result.out + result.err + (hub.folder / "workspace/.git/config").read_text()


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({"comment": "maybe"}, 2),
        ({"args": "'"}, 2),
        ({"suites": "nope"}, 2),
        ({"args": "--help"}, 3),
    ],
)
def test_a_bad_input_is_never_green(hub, inputs, code):
    assert "::error " in hub.run(**inputs).expect(code).out


def test_git_sends_the_token_once_and_only_to_github(box, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.invalid")
    for name, value in _signed_in(TOKEN).items():
        monkeypatch.setenv(name, value)
    ask = ["git", "config", "--get-urlmatch", "http.extraheader"]
    header = box.git(*ask[1:], "https://github.invalid/o/r")
    assert base64.b64decode(header.split()[-1]).decode() == f"x-access-token:{TOKEN}"
    assert subprocess.run([*ask, "https://other.invalid/o/r"], cwd=box.root).returncode == 1


def test_the_first_step_installs_the_actions_own_checkout(hub, tmp_path):
    pytest.importorskip("hatchling")
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    env = job_environment(tmp_path / "job", hub.origin.root, hub.api, "push", {})
    env |= offline | {"PIP_TARGET": str(tmp_path / "site"), "PIP_NO_COMPILE": "0"}
    run_step("Install floorline", env, {"extras": "openai,parquet"}).expect(0)
    for part in ("cli/action.py", "reports/page/report.js", "tools/init/templates/starter.csv"):
        assert (tmp_path / "site/floorline" / part).is_file()


def test_one_comment_whichever_runner_takes_the_job_and_whichever_commit_it_gates(hub):
    hub.run(args=f"--base {hub.first}").expect(0)
    hub.folder /= "another-runner"
    break_router(hub.origin, "app")
    hub.run(args=f"--base {hub.origin.git('rev-parse', 'HEAD')}").expect(1)
    [comment] = hub.api.comments
    assert comment["body"].startswith("## ❌ Regression")


def test_a_monorepo_gets_one_verdict_and_one_comment(hub):
    shutil.copytree(hub.origin / "app", hub.origin / "other")
    break_router(hub.origin, "other")
    result = hub.run(**{"working-directory": ".", "all-projects": "true"}).expect(1)
    [comment] = hub.api.comments
    assert "app/tickets" in comment["body"]
    assert "other/tickets" in comment["body"]
    assert "could not show" not in result.err
    assert hub.outputs()["verdict"] == "regression"
