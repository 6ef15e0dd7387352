import textwrap

import pytest

from floorline.graders.building import build
from floorline.model.cases import GoldSet
from floorline.project.config import parse_project
from floorline.runs.job import Job, RunOptions
from support.provider import KEYS, Provider


@pytest.fixture
def server(monkeypatch):
    """A provider on loopback, with its keys set. The SDKs' default addresses lead to it too."""
    with Provider() as provider:
        addresses = {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.root}
        for name, value in (KEYS | addresses).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def job(box):
    """Builds the job of a suite from its keys, as floorline.toml would give them."""

    def make(keys, grader='"exact"', name="s", **options):
        text = f'[suites.s]\ncases = "c.jsonl"\ngrader = {grader}\n{textwrap.dedent(keys)}'
        project = parse_project(text, box / "floorline.toml")
        suite = project.suites[name]
        return Job(
            project=project,
            suite=suite,
            grader=build(suite.grader, box.root),
            gold=GoldSet([]),
            env={},
            fingerprint="",
            options=RunOptions(**options),
        )

    return make
