"""The guide and the reference's examples, run as they are written."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.manual import GUIDE, blocks
from support.projects import append, copy_of
from support.provider import KEYS, Provider
from support.sandbox import REPO, Sandbox

REFERENCE = REPO / "docs/reference"


def follow(box, steps):
    """Write each block that names a file, and run each line of shell.

    A line exits 0 unless it says otherwise. Gives what each line printed, in order.
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = []
    for _, info, content in steps:
        if title := re.search('title="(.+)"', info):
            box.write(title[1], content)
        if title := re.search('add-to="(.+)"', info):
            append(box, title[1], content)
        for line in content.splitlines() if info == "sh" else ():
            done = subprocess.run(
                line, shell=True, cwd=box.root, env=env, input="", capture_output=True, text=True
            )
            due = int(found[1]) if (found := re.search(r"# exit (\d)", line)) else 0
            assert done.returncode == due, f"{line}\n{done.stdout}\n{done.stderr}"
            printed.append(done.stdout)
    return printed


def chapter(box, number):
    return follow(box, blocks(GUIDE[number - 1]))


def errors(printed):
    """The codes of the errors of each command that had any."""
    found = (set(re.findall(r"(?m)^error\[([\w-]+)\]", out)) for out in printed)
    return [codes for codes in found if codes]


@pytest.fixture(scope="session")
def first_gate(tmp_path_factory, plain_environment):
    box = Sandbox(tmp_path_factory.mktemp("guide") / "project")
    box.printed = chapter(box, 1)
    return box


@pytest.fixture
def router(first_gate, tmp_path):
    return copy_of(first_gate, tmp_path / "project")


def test_a_first_gate(first_gate):
    assert "0.917" in "".join(first_gate.printed)
    broken, lowered = errors(first_gate.printed)
    assert "below-floor" in broken and "gate-weakened" in lowered
    assert first_gate.git("status", "--porcelain") == ""


def test_a_rag_or_chat_product(box, monkeypatch):
    with Provider(lambda _: json.dumps({"claims": [{"claim": "c", "verdict": True}]})) as judge:
        for name, value in (KEYS | {"OPENAI_BASE_URL": judge.url}).items():
            monkeypatch.setenv(name, value)
        printed = chapter(box, 2)
    assert errors(printed) == [{"below-floor"}, {"stale-baseline"}]
    [missed] = re.findall(r"(?m)^error\[below-floor\].*", "".join(printed))
    assert "right.pass_rate" in missed and "retrieval" not in missed
    assert judge.calls and "faithful.pass_rate" in box.read("evals/floors.toml")


def test_an_ml_model(box):
    [crippled] = errors(chapter(box, 3))
    assert crippled == {"above-ceiling"}
    limits = tomllib.loads(box.read("evals/floors.toml"))["suites"]["tumours"]["overall"]
    assert limits["roc_auc"]["floor"] < limits["roc_auc"]["measured"]
    assert limits["log_loss"]["ceiling"] > limits["log_loss"]["measured"]
    assert "rmse" in follow(box, [("", "sh", "python notebook.py")])[0]


def test_an_agent(box):
    assert errors(chapter(box, 4)) == [{"stale-baseline"}, {"below-floor"}]


def test_reading_a_red_result(router):
    assert errors(chapter(router, 5)) == [{"below-floor"}, {"below-floor"}, {"unhealthy-run"}]
    assert router.git("status", "--porcelain") == ""


def test_choosing_a_rule(router):
    printed = chapter(router, 6)
    assert errors(printed) == [{"case-broken"}, {"below-floor"}]
    assert "[changed-not-worse]" in "".join(printed)
    assert router.git("status", "--porcelain") == ""


def test_life_in_a_team(router):
    [removed] = errors(chapter(router, 7))
    assert "gate-weakened" in removed
    assert len(router.read("evals/baselines/tickets.jsonl").splitlines()) == 12 + 2 - 1


def test_the_custom_graders(router):
    printed = follow(router, blocks(REFERENCE / "graders/custom.md"))
    assert ["12 scored" in out for out in printed] == [True, True]


def test_the_library_example(router):
    steps = [block for block in blocks(REFERENCE / "library.md") if "title=" in block[1]]
    [printed] = follow(router, [*steps, ("", "sh", "python check_quality.py")])
    assert printed.startswith("pass 0.91")
