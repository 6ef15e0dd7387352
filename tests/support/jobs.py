"""Jobs for the runner, built without a config file, and ways to watch processes."""

import time
from pathlib import Path

import msgspec
import psutil

from floorline.graders.base import Grader
from floorline.model.cases import Case, GoldSet
from floorline.model.suites import GraderSpec, Project, Suite
from floorline.model.targets import PythonSpec
from floorline.runs.job import Job, RunOptions
from floorline.runs.runner import Runner


def cases_of(inputs):
    return [Case(f"c{n:05}", given, "the gold") for n, given in enumerate(inputs)]


def job_of(box, inputs, target="app:answer", *, options=None, project=None, job=None, **settings):
    """`settings` are the suite's; `options`, `project` and `job` override fields of those."""
    spec = PythonSpec(python=target) if isinstance(target, str) else target
    suite = Suite(name="s", cases="cases.jsonl", target=spec, grader=GraderSpec("exact"))
    suite = msgspec.structs.replace(suite, **settings)
    fields = {
        "project": Project(config=box / "floorline.toml", suites={"s": suite}, **project or {}),
        "suite": suite,
        "grader": Grader(),
        "gold": GoldSet(cases_of(inputs)),
        "env": {},
        "fingerprint": "first",
        "options": RunOptions(**options or {}),
    }
    return Job(**fields | (job or {}))


def run_of(box, inputs, target="app:answer", *, replay=False, **settings):
    job = job_of(box, inputs, target, **settings)
    with Runner(job) as runner:
        return runner.run(job.gold.cases, replay=replay)


def records(run):
    return [record for trials in run.records.values() for record in trials]


def outputs(run):
    return [record.output for record in records(run)]


def errors(run):
    return [record.error for record in records(run)]


def codes(run):
    return [finding.code for finding in run.findings]


def lines_of(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_ended(pid_file):
    pids = lines_of(pid_file)
    assert pids
    wait_until(lambda: not any(map(is_running, pids)), 20)
