"""Pointing a job at a copy, so that the copy's code is what runs and not the checkout's."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from floorline.model.agents import AgentSpec, Revision
from floorline.model.targets import TargetSpec
from floorline.proving import redirect
from floorline.running.job import Job
from floorline.running.python.launch import interpreter


@dataclass(frozen=True)
class Move:
    """From the checkout at `top` to its `copy`."""

    top: Path
    copy: Path

    def path(self, path: Path) -> Path:
        """What the copy lacks stays where it is."""
        if (
            path.is_relative_to(self.top)
            and (there := self.copy / path.relative_to(self.top)).exists()
        ):
            return there
        return path

    def job(self, job: Job) -> Job:
        """The grader and the gold stay the checkout's."""
        project, suite, python = job.project, job.suite, interpreter(job.project)
        config = self.copy / project.config.relative_to(self.top)
        return dataclasses.replace(
            job,
            project=msgspec.structs.replace(project, config=config, interpreter=python),
            suite=msgspec.structs.replace(
                suite,
                target=self._target(suite.target, project.root),
                setup=self._value(suite.setup),
                args=self._value(suite.args),
            ),
            env=self._environment(job),
        )

    def search_paths(self) -> dict[str, str]:
        """The variables that list folders, with those of the checkout led into the copy."""
        return {
            name: os.pathsep.join(map(self._entry, os.environ[name].split(os.pathsep)))
            for name in ("PATH", "PYTHONPATH", "NODE_PATH")
            if os.environ.get(name)
        }

    def _environment(self, job: Job) -> dict[str, str]:
        """An editable install names the checkout, so every Python gets the hook of a rehearsal."""
        env = {name: str(self.path(Path(value))) for name, value in job.env.items()}
        env |= self.search_paths()
        return env | redirect.variables(self.top, self.copy, env.get("PYTHONPATH"))

    def _entry(self, entry: str) -> str:
        """An environment is linked into the copy, and works best under its own name."""
        there = self.path(Path(entry))
        return str(there) if there.is_absolute() and there.resolve() == there else entry

    def _target(self, target: TargetSpec, root: Path) -> TargetSpec:
        settings = self._value(msgspec.to_builtins(target))
        golden = target.workspace if isinstance(target, AgentSpec) else None
        if isinstance(golden, Revision) and (root / golden.git).exists():  # a copy has no history
            settings["workspace"]["git"] = str(root / golden.git)
        return msgspec.convert(settings, type(target))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, str):
            return value.replace(f"{self.top}{os.sep}", f"{self.copy}{os.sep}")
        return value
