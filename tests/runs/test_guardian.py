"""What is left when the process that started a command is killed."""

import subprocess
import sys

import pytest

from support.jobs import assert_ended, lines_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX sessions")

COMMAND = """
import os, subprocess, time
stray = subprocess.Popen(["sleep", "300"], start_new_session=True)
with open("pids", "w") as pids:
    print(os.getpid(), stray.pid, sep="\\n", file=pids)
time.sleep(300)
"""
OWNER = """
import sys
from pathlib import Path
from floorline.runs.process import Processes

processes = Processes(recovery=["touch", "recovered"])
processes.start([sys.executable, "-c", sys.argv[1]], Path.cwd(), None)
print("started", flush=True)
sys.stdin.read()
processes.close()
"""


@pytest.mark.parametrize("is_killed", [True, False])
def test_the_whole_tree_ends_and_recovery_runs_only_after_a_kill(tmp_path, is_killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER, COMMAND], cwd=tmp_path, **pipes) as owner:
        assert owner.stdout.readline() == b"started\n"
        wait_until(lambda: len(lines_of(tmp_path / "pids")) == 2)
        if is_killed:
            owner.kill()
            wait_until((tmp_path / "recovered").exists)
    assert_ended(tmp_path / "pids")
    assert (tmp_path / "recovered").exists() == is_killed
