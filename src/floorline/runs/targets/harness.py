"""A command that answers every case at once, in the file that `writes` names."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from floorline.digests import digest
from floorline.errors import DataError, UsageError, counted
from floorline.files import shown, writing
from floorline.model.cases import Case, Record, Run
from floorline.model.findings import Finding
from floorline.model.targets import CommandSpec
from floorline.project import locks
from floorline.project.gold_files import gold_paths
from floorline.project.paths import BASELINES, own_paths
from floorline.runs.job import Job
from floorline.runs.journal import CODE_SUFFIXES
from floorline.runs.process import Processes, environment, fill, fill_text
from floorline.runs.targets.base import Answers, Target


class HarnessTarget(Target):
    """Each attempt runs the command once, whatever the size of the batch."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        spec = job.suite.target
        assert isinstance(spec, CommandSpec) and spec.writes
        self._spec = spec
        self._path = job.project.root / fill_text(spec.writes, job.suite.args)
        self._name = shown(self._path, job.project.root)
        self._processes = Processes()
        if what := _protected_as(self._path, job):
            raise UsageError(
                "unsafe-writes",
                f'{job.suite.name}: `writes` names "{self._name}", which is {what}',
                remedy="That file is deleted before each run. Have the command write a file of "
                "its own, and name that.",
            )

    def attempt(self, batch: Sequence[Case]) -> Iterator[Answers]:
        try:
            with _one_at_a_time(self._path, self.job.project.root):
                self._execute()
                run = self._read()
        except DataError as error:
            failure = Finding.from_error(error, self.job.suite.name)
            yield Answers([[Record(error=str(error))] for _ in batch], [failure])
        else:
            yield Answers([run.records.get(case.id, []) for case in batch], run.findings)

    def close(self) -> None:
        self._processes.close()

    def _execute(self) -> None:
        job, cases = self.job, len(self.job.gold.cases)
        with writing(self._path, job.project.root):
            self._path.unlink(missing_ok=True)
            self._path.parent.mkdir(parents=True, exist_ok=True)
        done = self._processes.run(
            fill(self._spec.command, job.suite.args),
            cwd=job.project.root,
            env=environment(job),
            timeout=job.suite.timeout or min(job.suite.seconds_per_case * cases, 1e6),
            log=job.options.log,
            capture=False,
        )
        if failure := done.failure(self._spec.ok_exits):
            raise DataError(
                "harness-failed",
                f"the command {failure}",
                details=[f"{counted(cases, 'case')} depend on it; {self._name} was not read."],
                remedy="Run the command by hand. If that exit code only means that some cases "
                "failed, add it to `ok_exits`; if it needs longer, raise `timeout`.",
            )
        if not self._path.exists():
            raise DataError(
                "harness-wrote-nothing",
                f"the command ended without writing {self._name}",
                remedy="Set `writes` to the file that the command writes, from the folder of "
                "floorline.toml.",
            )

    def _read(self) -> Run:
        from floorline.project.outputs import load_outputs
        from floorline.project.suites import layout_of

        layout = layout_of(self.job.project.root, self.job.suite, self.job.grader)
        return load_outputs(self._path, self.job.gold, layout)


def _protected_as(path: Path, job: Job) -> str | None:
    """What the file is, if it is plainly no harness's to replace."""
    project, real = job.project, Path(os.path.realpath(path))
    places = dict.fromkeys(own_paths(project), "one of floorline's own files")
    places |= {project.config: "the config", project.evals / BASELINES: "a baseline"}
    places |= dict.fromkeys(map(project.root.joinpath, job.grader.files()), "read by the grader")
    for suite in (*project.suites.values(), job.suite):
        places |= dict.fromkeys(gold_paths(project, suite), f"the cases of {suite.name}")
        places |= dict.fromkeys(map(project.root.joinpath, suite.target.files()), "a prompt")
    for place, what in places.items():
        if real.is_relative_to(os.path.realpath(place)) or _is_same(real, place):
            return what
    if ".git" in real.parts:
        return "part of git's own data"
    if real.exists() and not real.is_file():
        return "a folder" if real.is_dir() else "not a plain file"
    if real.exists() and real.suffix.lower() in {*CODE_SUFFIXES, ".toml", ".md", ".lock"}:
        return "source, not outputs"
    return None


def _is_same(one: Path, other: Path) -> bool:
    """Also true of two spellings on a disk that ignores letter case."""
    return one.exists() and other.exists() and one.samefile(other)


@contextlib.contextmanager
def _one_at_a_time(path: Path, root: Path) -> Iterator[None]:
    """Two runs at once would delete and read each other's file."""
    lock = locks.in_scratch(root, f"writes-{digest(shown(path, root))}.lock", wait=None)
    assert lock is not None
    with lock:
        yield
