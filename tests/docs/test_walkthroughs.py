"""The tutorial, the how-tos and the examples of the library, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import blocks
from support.projects import copy_of
from support.sandbox import REPO, Sandbox

DOCS = REPO / "docs"
HOW_TOS = list(dict.fromkeys(heading for heading, _, _ in blocks(DOCS / "how-to.md")))


def follow(box, steps):
    """Write each titled block, and run each line of shell: it exits 0 unless it says otherwise."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for _, info, content in steps:
        if title := re.search('title="(.+)"', info):
            box.write(title[1], content)
        for line in content.splitlines() if info == "sh" else ():
            done = subprocess.run(
                line, shell=True, cwd=box.root, env=env, input="", capture_output=True, text=True
            )
            due = int(found[1]) if (found := re.search(r"# exit (\d)", line)) else 0
            assert done.returncode == due, f"{line}\n{done.stdout}\n{done.stderr}"
            printed += done.stdout
    return printed


@pytest.fixture(scope="session")
def tutorial(tmp_path_factory, plain_environment):
    box = Sandbox(tmp_path_factory.mktemp("tutorial") / "project")
    box.printed = follow(box, blocks(DOCS / "tutorial.md"))
    return box


@pytest.fixture
def repo(tutorial, tmp_path):
    return copy_of(tutorial, tmp_path / "project")


def test_the_tutorial_shows_what_it_says(tutorial):
    for words in ("0.917", "below-floor", "Run one again: floorline run tickets", "gate-weakened"):
        assert words in tutorial.printed
    assert tutorial.git("status", "--porcelain") == ""


@pytest.mark.parametrize("heading", HOW_TOS)
def test_a_how_to(repo, heading):
    assert "floorline " in follow(repo, [b for b in blocks(DOCS / "how-to.md") if b[0] == heading])


def test_the_custom_graders(repo):
    assert follow(repo, blocks(DOCS / "graders/custom.md")).count("12 scored") == 2


def test_the_library_example(repo):
    steps = [block for block in blocks(DOCS / "commands.md") if "title=" in block[1]]
    assert follow(repo, [*steps, ("", "sh", "python check_quality.py")]).startswith("pass 0.91")


def test_the_readme_s_report_is_the_demo_s(box):
    printed = box.cli("demo").expect(0).out.splitlines()
    [quoted] = [content for _, info, content in blocks(REPO / "README.md") if info == "text"]
    assert [line for line in quoted.splitlines() if line not in [*printed, "  ..."]] == []
