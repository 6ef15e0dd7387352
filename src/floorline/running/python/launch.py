"""Which interpreter hosts a Python target, and what it is told to import."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from floorline.model.suites import Project
from floorline.model.targets import PythonSpec
from floorline.running.job import Job, Log
from floorline.running.processes import OUTPUT_LIMIT
from floorline.running.targets.base import Halt

_HOME = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Launch:
    """`settings` go to the worker. Importing may take `patience` seconds, a case `timeout`."""

    name: str
    command: list[str]
    root: Path
    env: dict[str, str]
    settings: dict[str, Any]
    timeout: float
    log: Log | None

    @property
    def patience(self) -> float:
        return max(self.timeout, 60.0)


def launch_of(job: Job) -> Launch:
    spec, root, args = job.suite.target, job.project.root.resolve(), job.suite.args
    assert isinstance(spec, PythonSpec)
    where, _, function = spec.python.rpartition(":")
    settings = _locate(where, root) | {
        "function": function,
        "args": msgspec.json.encode(args).decode() if args else None,
        "root": str(root),
        "home": str(_HOME),
        "limit": OUTPUT_LIMIT,
    }
    command = [interpreter(job.project), str(_HOME / "program.py")]
    env = {**os.environ, **job.env}
    timeout = job.suite.seconds_per_case
    return Launch(spec.python, command, root, env, settings, timeout, job.options.log)


def interpreter(project: Project) -> str:
    """The one that the config names, else the active environment's, else floorline's own."""
    if project.interpreter is None:
        active = os.environ.get("VIRTUAL_ENV")
        if not active and os.environ.get("CONDA_DEFAULT_ENV") != "base":
            active = os.environ.get("CONDA_PREFIX")
        return (active and _python_at(Path(active).absolute())) or sys.executable
    named = os.path.expanduser(project.interpreter)  # noqa: PTH111 (never raises)
    on_path = shutil.which(named) if named.startswith("py") else None  # `env` is a program too
    if found := _python_at(project.root / named) or on_path:
        return found
    raise Halt(
        "no-interpreter",
        f'the interpreter "{project.interpreter}" is not there',
        remedy="Create that environment, or set `interpreter` to a Python or a virtual "
        "environment that has the target's packages.",
    )


def _python_at(place: Path) -> str | None:
    """Links are not followed: a virtual environment's Python is one."""
    inside = (place / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((str(path) for path in (place, *inside) if path.is_file()), None)


def _locate(where: str, root: Path) -> dict[str, Any]:
    """A file inside a package is imported as part of it, so that relative imports work."""
    paths = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    if not where.endswith(".py"):
        return {"module": where, "file": None, "paths": paths}
    file = root / where
    top, parts = file.parent, [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier() and top != root:
        top, parts = top.parent, [top.name, *parts]
    alone = len(parts) == 1
    return {
        "module": ".".join(parts).removesuffix(".__init__"),
        "file": str(file) if alone else None,
        "paths": list(dict.fromkeys([str(top), *paths])),
    }
