"""Runs the demo with the real command line, and checks the exit code of each step."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError
from floorline.files import LAST_REPORT
from floorline.project import git

_OF_CI = re.compile(r"CI$|CI_|GITHUB_|GITLAB_|TF_BUILD$|JENKINS_URL$|VIRTUAL_ENV$|CONDA_PREFIX$")
_COMMITTER = ("-c", "user.name=floorline", "-c", "user.email=demo@example.invalid")
_UNADORNED = ("-c", "commit.gpgsign=false", "-c", f"core.hooksPath={os.devnull}")


@dataclass(frozen=True)
class Story:
    """`show` is given the text to print."""

    folder: Path
    show: Callable[[str], None]

    def play(self) -> None:
        source = Path(__file__).with_name("project")
        shutil.copytree(source, self.folder, ignore=shutil.ignore_patterns("__pycache__"))
        self._step("1. Measure floors for a ticket router, and commit them.", 0, "calibrate")
        self._commit()
        self._step("2. Unchanged, it passes.", 0, "gate", "--base", "HEAD")
        self._save_outputs_less(2)

        router, floors = self.folder / "router.py", self.folder / "evals" / "floors.toml"
        original = _edit(router, r"stems\(ticket\)", "stems(ticket.splitlines()[0])")
        change = "3. A change reads only a ticket's first line, to skip signatures. Email suffers."
        self._step(change, 1, "gate", "--base", "HEAD")
        measured = _edit(floors, r"floor = [\d.]+", "floor = 0.5")
        self._step("4. Lowering the floors to get past is caught.", 1, "gate", "--base", "HEAD")
        router.write_bytes(original)
        floors.write_bytes(measured)

        cut = "5. An outputs file with its two wrong rows cut would score 100%. It is refused."
        self._step(cut, 3, "gate", "--base", "HEAD", "--from", "outputs.csv")
        self.show("\nNow your own repo: floorline init\n")

    def _step(self, title: str, due: int, *arguments: str) -> None:
        self.show(f"\n{'=' * 100}\n{title}\n\n$ floorline {' '.join(arguments)}\n")
        environment = {k: v for k, v in git.clean_environment().items() if not _OF_CI.match(k)}
        done = subprocess.run(
            [sys.executable, "-m", "floorline", *arguments],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        self.show(done.stdout.decode(errors="replace"))
        if done.returncode != due:
            said = done.stderr.decode(errors="replace").splitlines()[-3:]
            raise _failed(f"that step ended in exit {done.returncode}, not {due}", said)

    def _commit(self) -> None:
        try:
            git.git(self.folder, "init", "-q")
            git.git(self.folder, "add", "-A")
            git.git(self.folder, *_COMMITTER, *_UNADORNED, "commit", "-q", "-m", "Add the gate")
        except git.GitError as error:
            raise _failed(str(error), []) from error

    def _save_outputs_less(self, rows: int) -> None:
        """The last report puts the failing cases first, so those are the ones cut."""
        cases = json.loads((self.folder / LAST_REPORT).read_bytes())["suites"]["tickets"]["cases"]
        with (self.folder / "outputs.csv").open("w", newline="", encoding="utf-8") as file:
            kept = ([case["id"], case["output"]] for case in cases[rows:])
            csv.writer(file).writerows([["id", "output"], *kept])


def _edit(path: Path, pattern: str, replacement: str) -> bytes:
    """Gives what the file held."""
    before = path.read_bytes()
    path.write_bytes(re.sub(pattern, replacement, before.decode()).encode())
    return before


def _failed(problem: str, details: list[str]) -> DataError:
    return DataError(
        "demo-failed",
        f"the demo could not go on: {problem}",
        details=details,
        remedy="It needs git on the PATH, and room in the temporary folder.",
    )
