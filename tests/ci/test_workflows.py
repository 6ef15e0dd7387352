import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

import floorline
from floorline.project.config import load_project
from floorline.tools.init.workflows import Pipelines
from support.github import ACTION, Api, bash, job_environment
from support.router import add_router, break_router, calibrated_router
from support.sandbox import REPO, Sandbox

SOURCE = "git+https://example.invalid/floorline@v1"
WORKFLOWS = ".github/workflows"
LIVE_SUITE = """
[suites.reply]
cases = "tickets.csv"
fields = { input = "Message", expected = "Label" }
target = { model = "anthropic:m", prompt = "p.txt", headers = { x-org = "${ORG_KEY}" } }
grader = { name = "judge", model = "openai:m", criteria = "It is polite." }

[suites.handoffs]
cases = "tickets.csv"
target = { python = "router:route" }
lane = "live"
grader = "choreography"
"""
# Other people's actions are named by tag: a commit's hash cannot be looked up from here.
BY_TAG = 'rules: { unpinned-uses: { config: { policies: { "*": ref-pin } } } }'

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the jobs' steps need bash")


def program(name):
    folders = [Path(sys.executable).parent, REPO / ".tools/bin", os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or pytest.skip(f"no {name}")


def load(box, name):
    return YAML(typ="safe").load(box.read(name))


def run_job(box, job, env):
    """The job's `run` steps bar the install, by the runner's rule for steps after a failure."""
    results = []
    for step in job["steps"]:
        is_due = "if" in step or not any(result.code for result in results)
        if is_due and "run" in step and step["name"] != "Install":
            results.append(bash(step["run"], box.root, env))
    return results


def test_from_an_empty_repo_and_a_csv_to_a_red_pull_request(box, tmp_path):
    box.commit("Empty")
    add_router(box)
    box.cli("init", "--cases", "tickets.csv", "--target", "router:route").expect(0)
    box.cli("calibrate").expect(0)
    base = box.commit("Gate the router")
    job = load(box, f"{WORKFLOWS}/floorline.yml")["jobs"]["floorline"]
    box.git("switch", "-qc", "topic")
    with Api() as api:
        payload = {"pull_request": {"number": 7, "base": {"sha": base}}}
        env = job_environment(tmp_path / "job", box.root, api, "pull_request", payload)
        assert [result.code for result in run_job(box, job, env)] == [0, 0]
        break_router(box)
        box.commit("Regress")
        gate, announce = run_job(box, job, env)
    assert "below-floor" in gate.expect(1).out
    assert "::error title=floorline%3A below-floor" in announce.out
    assert "## ❌ Regression" in Sandbox(tmp_path / "job").read("summary.md")
    assert "<h1>Regression</h1>" in box.read(job["steps"][-1]["with"]["path"])
    assert api.calls == []


@pytest.fixture(scope="module")
def monorepo(tmp_path_factory):
    """A project at the root, and one with a live suite in a folder with an awkward name."""
    box = Sandbox(tmp_path_factory.mktemp("monorepo"))
    box.git("init", "-q", "-b", "trunk")
    box.write(".gitlab-ci.yml", "build:\n  script: make\n")
    box.write("pyproject.toml", '[project]\nname = "app"\n')
    calibrated_router(box)
    calibrated_router(box, "my app: #1")
    box.write("my app: #1/requirements.txt", "")
    box.write("my app: #1/floorline.toml", box.read("my app: #1/floorline.toml") + LIVE_SUITE)
    for folder in (".", "my app: #1"):
        for service in ("github", "gitlab"):
            box.report = floorline.init(box / folder, ci=service, source=SOURCE)
    box.commit()
    return box


@pytest.fixture(scope="module")
def every_workflow(monorepo, tmp_path_factory):
    """What `init` wrote, the Action, and each whole workflow in the manual."""
    box = Sandbox(tmp_path_factory.mktemp("linted"))
    shutil.copytree(monorepo / WORKFLOWS, box / WORKFLOWS)
    shutil.copy(REPO / "action.yml", box.root)
    manual = (REPO / "docs/reference/ci.md").read_text(encoding="utf-8")
    recipes = re.findall(r"```yaml\n(name: .*?)```", manual, re.DOTALL)
    assert len(recipes) >= 3
    inputs = re.findall(r"floorline@REF\n +with:\n((?: {10}.*\n)+)", manual)
    assert set(re.findall(r"^ {10}([\w-]+):", "".join(inputs), re.M)) < ACTION["inputs"].keys()
    for number, recipe in enumerate(recipes):
        box.write(
            f"{WORKFLOWS}/recipe-{number}.yml",
            re.sub(r"uses: OWNER/\S+", "uses: o/floorline@v1", recipe),
        )
    box.write("zizmor.yml", BY_TAG)
    box.commit()
    return box


@pytest.mark.parametrize(
    "linter",
    [["actionlint"], ["zizmor", "--offline", "--strict-collection", "--config=zizmor.yml", "."]],
)
def test_the_linters_find_nothing(every_workflow, linter):
    command = [program(linter[0]), *linter[1:]]
    done = subprocess.run(command, cwd=every_workflow.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_a_live_suite_brings_a_workflow_with_keys(monorepo):
    texts = {path.stem: path.read_text() for path in (monorepo / WORKFLOWS).iterdir()}
    assert [name for name, text in texts.items() if "secrets." in text] == [
        "floorline-my-app-1-live"
    ]
    assert len(texts) == 5
    gate = load(monorepo, f"{WORKFLOWS}/floorline.yml")
    assert gate["on"] == {
        "pull_request": None,
        "merge_group": None,
        "push": {"branches": ["trunk"]},
    }
    assert gate["permissions"] == {"contents": "read"}
    assert "pip install -e .\n" in texts["floorline"]
    live = texts["floorline-my-app-1-live"]
    assert YAML(typ="safe").load(live)["on"].keys() == {"schedule", "workflow_dispatch"}
    assert set(re.findall(r"secrets\.(\w+)", live)) == {
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "ORG_KEY",
    }
    assert " --tier unit --tier acceptance " in texts["floorline-my-app-1"]
    assert f"'floorline[anthropic,openai] @ {SOURCE}'" in live
    assert "-r 'my app: #1/requirements.txt'" in live


def test_the_calibrate_job_leaves_files_to_upload_and_the_checkout_as_it_was(monorepo, tmp_path):
    box = Sandbox(shutil.copytree(monorepo.root, tmp_path / "copy"))
    job = load(box, f"{WORKFLOWS}/floorline-my-app-1-calibrate.yml")["jobs"]["calibrate"]
    [calibrate] = run_job(box, job, {"CI": "true"})
    calibrate.expect(0)
    uploaded = box / job["steps"][-1]["with"]["path"]
    assert (uploaded / "floors.toml").is_file()
    assert (uploaded / "baselines/tickets.jsonl").is_file()
    assert box.git("diff", "--name-only") == ""


def test_gitlab_gates_a_merge_request_and_leaves_an_existing_pipeline_alone(monorepo, tmp_path):
    box = Sandbox(shutil.copytree(monorepo.root, tmp_path / "copy"))
    assert box.read(".gitlab-ci.yml") == "build:\n  script: make\n"
    assert "include-needed" in [finding.code for finding in monorepo.report.findings]
    assert len(load(box, ".gitlab/floorline-my-app-1.yml")) == 5
    job = load(box, ".gitlab/floorline.yml")["floorline"]
    env = {"GITLAB_CI": "true", "CI_MERGE_REQUEST_DIFF_BASE_SHA": box.git("rev-parse", "HEAD")}
    break_router(box)
    for script in ("script", "after_script"):
        bash("\n".join(job[script]), box.root, env).expect(1)
    assert ElementTree.parse(box / job["artifacts"]["reports"]["junit"]).find(".//failure").text
    assert (box / job["artifacts"]["paths"][0]).is_file()


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_what_init_writes_audits_at_mechanism_2(box, service):
    box.git("init", "-q", "-b", "main")
    calibrated_router(box)
    floorline.init(box.root, ci=service, source=SOURCE)
    box.commit()
    assert floorline.audit(box.root).repos[0].mechanism == 2


def test_the_jobs_have_what_every_grader_metric_and_feeding_suite_needs(box):
    box.write(
        "floorline.toml",
        """
        interpreter = "env/bin/python"
        [suites.a]
        cases = ["a.csv", "more/*"]
        target.python = "app:f"
        custom_metrics.mine = "app:metric"
        graders.words.name = "text"
        graders.one = { name = "judge", model = "vertex:m" }
        graders.two = { name = "judge", model = "azure:m" }
        [suites.b]
        cases = "a.csv"
        target.suite = "a"
        grader = { name = "judge", model = "gemini:m" }
        arms = { x.grader.model = "bedrock:m", y = {} }
        """,
    )
    box.write("more/b.parquet", "")
    files = Pipelines(load_project(box.root), box.root, "./floorline").github()
    live = files[box.root / ".github/workflows/floorline-live.yml"]
    installs = [line.strip() for line in live.splitlines() if "./floorline[" in line]
    assert len(installs) == 4 and not any(line.startswith("#") for line in installs)
    assert all("[azure,bedrock,gemini,parquet,text,vertex]" in line for line in installs)
    for key in ("AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT", "AWS_REGION"):
        assert f"secrets.{key} " in live
