"""floorline's own workflow: its commands are run here just as they are written there."""

import re
import shlex
import shutil
import subprocess
import sysconfig

import pytest

import floorline
from support.sandbox import REPO
from support.workflows import WORKFLOW, audited, classic, codes

COMMANDS = re.findall(r"run: floorline (.*)", (REPO / WORKFLOW).read_text(encoding="utf-8"))


@pytest.fixture
def checkout(box):
    for folder in (".github", "examples/classifier"):
        shutil.copytree(REPO / folder, box / folder, ignore=shutil.ignore_patterns(".floorline"))
    shutil.copy(REPO / "README.md", box.root)
    box.commit()
    return box


@pytest.mark.parametrize("name", ["gate", "publish", "claims"])
def test_the_workflows_command_passes(checkout, name):
    (command,) = (command for command in COMMANDS if command.startswith(name))
    checkout.cli(*shlex.split(command), env={"CI": "true"}).expect(0)


def test_it_stands_on_the_top_rung_once_its_check_is_required(checkout):
    repo = audited(checkout, {}, classic("evals"))
    assert (repo.rung, codes(repo)) == (3, set())
    assert floorline.audit(checkout.root).repos[0].rung == 1


@pytest.mark.parametrize(
    "linter", [["actionlint"], ["zizmor", "--offline", "--strict-collection", "."]]
)
def test_the_workflow_passes_the_linter(checkout, linter):
    program = shutil.which(linter[0]) or shutil.which(linter[0], path=sysconfig.get_path("scripts"))
    if not program:
        pytest.skip(f"{linter[0]} is not installed")
    done = subprocess.run([program, *linter[1:]], cwd=checkout.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
