"""How a CI job installs a project, read from the project's own files. Nothing in them is run."""

import configparser
import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from floorline.files import read_or_none, shown
from floorline.formats import paths
from floorline.formats.text import decode

PIP = "python -m pip install"
_OLDEST = (3, 11)
"""The oldest Python that runs floorline. A project's own may be older."""
_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
_REQUIREMENTS = (
    "requirements.lock",
    "requirements.txt",
    "requirements/base.txt",
    "requirements/prod.txt",
)
_PACKAGES = ("pyproject.toml", "setup.py")
_NODE_LOCKS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
    "npm-shrinkwrap.json": ("npm", "npm ci"),
}
_NEVER_PACKAGES = re.compile(
    r"[._].*|ci|bin|debian|docs?|documentation|manpages|news(fragments)?|changelog|(unit_)?tests?"
    r"|examples?|scripts|tools|utils?|python|build|dist|v?env|requirements|tasks|fabfile"
    r"|site_scons|benchmarks?|exercises?|htmlcov"
)
"""The top-level folders that setuptools skips when it looks for a flat layout's package."""


@dataclass(frozen=True)
class Folders:
    """A project's folder and those above it, up to `top`, where a job runs its commands."""

    root: Path
    top: Path

    def nearest(self, *names: str, start: Path | None = None) -> Path | None:
        start = start or self.root
        folders = (up for up in (start, *start.parents) if up.is_relative_to(self.top))
        return next((up / name for up in folders for name in names if (up / name).is_file()), None)

    def word(self, path: Path) -> str:
        """The path as a command's argument."""
        return shlex.quote(shown(path, self.top))

    def inside(self, folder: Path, command: str) -> str:
        return command if folder == self.top else f"(cd {self.word(folder)} && {command})"

    def pinned(self, tool: str, *files: str) -> str:
        """The version that a version manager's file names, as in `.nvmrc` or `.tool-versions`."""
        path = self.nearest(*files, ".tool-versions")
        start = rf"^{tool} +" if path and path.name == ".tool-versions" else r"^[a-z@-]*"
        found = re.search(rf"{start}(\d+(?:\.\d+){{0,2}})", _text(path), re.MULTILINE)
        return found[1] if found else ""


def _text(path: Path | None) -> str:
    return decode(read_or_none(path) or b"").text if path else ""


def _settings(path: Path) -> Any:
    """A file that does not parse is ignored. Its own tool will report the error."""
    try:
        if path.suffix == ".cfg":
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(_text(path))
            return {name: dict(section) for name, section in parser.items()}
        return (json.loads if path.suffix == ".json" else tomllib.loads)(_text(path))
    except (ValueError, RecursionError, configparser.Error):
        return {}


# What setuptools makes of a folder.


def _is_package(folder: Path) -> bool:
    settings = _settings(folder / "pyproject.toml")
    return "project" in settings or "build-system" in settings or (folder / "setup.py").is_file()


def is_discovered(folder: Path) -> bool:
    """Whether setuptools treats the top-level folders as packages, and fails if there are two."""
    settings = _settings(folder / "pyproject.toml")
    backend = str(paths.get(settings, "build-system", "build-backend") or "setuptools")
    configured = [
        *(paths.get(settings, "tool", "setuptools") or ()),
        *_settings(folder / "setup.cfg").get("options", ()),
        *re.findall(r"(\w+)\s*=", _text(folder / "setup.py")),
    ]
    names_packages = {"packages", "py_modules", "package_dir", "ext_modules"}.intersection(
        str(key).replace("-", "_") for key in configured
    )
    is_flat = not (folder / "src").is_dir()
    return _is_package(folder) and "setuptools" in backend and is_flat and not names_packages


def stray_folders(folder: Path) -> list[str]:
    """The folders that stop `pip install .`, since setuptools cannot choose among them."""
    if not is_discovered(folder):
        return []
    names = (path.name for path in folder.iterdir() if path.is_dir())
    found = sorted(n for n in names if n.isidentifier() and not _NEVER_PACKAGES.fullmatch(n))
    return found if len(found) > 1 else []


def evals_folder(root: Path) -> str:
    """Where a new project keeps floorline's files: somewhere that leaves it installable."""
    return "tests/evals" if is_discovered(root) and not (root / "evals").is_dir() else "evals"


# Python.


@dataclass(frozen=True)
class PythonProject:
    """floorline goes into the job's Python, and a project with pins into an environment of its own.

    So floorline's libraries never replace a locked version, and the project's Python may be older.
    `interpreter` is the config's.
    """

    folders: Folders
    interpreter: str | None

    @cached_property
    def home(self) -> Path | None:
        """The nearest folder that says what to install."""
        found = (self.folders.nearest(name) for name in (*_LOCKS, *_PACKAGES, *_REQUIREMENTS))
        homes = (
            path.parent.parent if path.parent.name == "requirements" else path.parent
            for path in found
            if path and (path.name != "pyproject.toml" or _has_dependencies(path))
        )
        return max(homes, key=lambda home: len(home.parts), default=None)

    @cached_property
    def _lock(self) -> Path | None:
        """A member of a uv workspace has its lock file above it."""
        home = self.home
        if home is None:
            return None
        if own := next((home / name for name in _LOCKS if (home / name).is_file()), None):
            return own
        above = self.folders.nearest("uv.lock", start=home)
        members = above and paths.get(
            _pyproject(above.parent), "tool", "uv", "workspace", "members"
        )
        is_member = above and any(home in above.parent.glob(glob) for glob in members or ())
        return above if is_member else None

    @cached_property
    def manager(self) -> str:
        if self._lock:
            return _LOCKS[self._lock.name]
        tools = paths.get(_pyproject(self.home), "tool") or {}
        named = [] if self._requirements else [tool for tool in ("poetry", "uv") if tool in tools]
        return next(iter(named), "pip")

    @cached_property
    def _requirements(self) -> Path | None:
        files = (self.home / name for name in _REQUIREMENTS if self.home)
        return next((file for file in files if file.is_file()), None)

    @cached_property
    def version(self) -> str:
        """The Python that the project pins, else the allowed one that is nearest to this one."""
        if pinned := self.folders.pinned("python", ".python-version", "runtime.txt"):
            return pinned
        home, here = self.home or self.folders.root, sys.version_info.minor
        wanted = str(
            paths.get(_pyproject(home), "tool", "poetry", "dependencies", "python")
            or paths.get(_pyproject(home), "project", "requires-python")
            or paths.get(_settings(home / "setup.cfg"), "options", "python_requires")
            or paths.get(_settings(home / "Pipfile"), "requires", "python_version")
            or "".join(re.findall(r"python_requires *= *.([^'\"]+)", _text(home / "setup.py"))[:1])
        )
        if exact := re.fullmatch(r"=* *(3\.\d+\.\d+)", wanted):
            return exact[1]
        minors = sorted(range(7, 30), key=lambda minor: abs(minor - here))
        return f"3.{next((minor for minor in minors if _allows(wanted, minor)), here)}"

    @property
    def is_older(self) -> bool:
        return self.version != "3" and tuple(map(int, self.version.split("."))) < _OLDEST

    @property
    def job_version(self) -> str:
        return f"3.{sys.version_info.minor}" if self.is_older else self.version

    @cached_property
    def environment(self) -> Path | None:
        """The project's own virtual environment, or None if it shares the job's Python."""
        named = re.sub(r"[/\\](bin|Scripts)[/\\]python[^/\\]*$", "", self.interpreter or "")
        path = Path(os.path.normpath(self.folders.root / named))
        if named and not named.startswith(("py", "~")) and path.is_relative_to(self.folders.top):
            return path
        if self.manager != "pip" or self.is_older or "==" in _text(self._requirements):
            return (self._lock.parent if self._lock else self.home or self.folders.root) / ".venv"
        return None

    @property
    def activate(self) -> str:
        """What each step runs first, so that targets find the project's packages and programs."""
        return (
            f". {self.folders.word(self.environment / 'bin/activate')}" if self.environment else ""
        )

    def steps(self, floorline: str, *, imports_graders: bool) -> Iterator[str]:
        """`floorline` is its requirement. A grader of the user's own runs in floorline's Python."""
        floorline = shlex.quote(floorline)
        if not self.environment:
            yield from self._own_steps()
            yield f"{PIP} {floorline}"
            return
        tools = {self.manager, *(["uv"] if self.is_older else [])} - {"pip"}
        yield " ".join([PIP, floorline, *sorted(tools)])
        make = f"uv venv --seed --python {self.version}" if "uv" in tools else "python -m venv"
        yield f"{make} {self.folders.word(self.environment)}"
        yield self.activate
        yield from self._own_steps()
        if not self.is_older:
            yield "# A grader of your own that imports the project's packages needs this too:"
            yield f"{'' if imports_graders else '# '}{PIP} {floorline}"

    def _own_steps(self) -> Iterator[str]:
        if self.home is None:
            return
        commands = {
            "uv": f"uv sync --active{' --locked' if self._lock else ''}",
            "poetry": "poetry install --no-interaction" + ("" if self._is_built else " --no-root"),
            "pdm": "pdm sync",
            "pipenv": "pipenv install --deploy",
        }
        if self.manager in commands:
            yield self.folders.inside(self.home, commands[self.manager])
            return
        if self._requirements:
            if re.search(r"^(-e +)?\.", _text(self._requirements), re.MULTILINE):
                name = shown(self._requirements, self.home)  # its paths are from its own folder
                yield self.folders.inside(self.home, f"{PIP} -r {name}")
            else:
                yield f"{PIP} -r {self.folders.word(self._requirements)}"
        is_built = paths.get(_pyproject(self.home), "tool", "poetry") is None or self._is_built
        if _is_package(self.home) and is_built and not stray_folders(self.home):
            folder = (
                "." if self.home == self.folders.top else f"./{shown(self.home, self.folders.top)}"
            )
            yield f"{PIP} -e {shlex.quote(folder)}"
        elif not self._requirements:
            yield f"{PIP} uv"
            file = self.folders.word(self.home / "pyproject.toml")
            yield f'uv pip install --python "$(command -v python)" -r {file}'

    @property
    def _is_built(self) -> bool:
        """Poetry installs a project only if it finds the package, and otherwise fails."""
        settings = _pyproject(self.home)
        own = paths.get(settings, "tool", "poetry") or {}
        name = re.sub(r"[-.]", "_", str(paths.get(settings, "project", "name") or own.get("name")))
        places = (f"{at}{name.lower()}{end}" for at in ("", "src/") for end in ("", ".py"))
        is_there = self.home and any((self.home / place).exists() for place in places)
        return own.get("package-mode") is not False and bool("packages" in own or is_there)


def _pyproject(folder: Path | None) -> Any:
    return _settings(folder / "pyproject.toml") if folder else {}


def _has_dependencies(pyproject: Path) -> bool:
    """A pyproject.toml often contains only a linter's settings."""
    return _is_package(pyproject.parent) or bool(paths.get(_settings(pyproject), "tool", "poetry"))


def _allows(wanted: str, minor: int) -> bool:
    """Whether the last release of this Python meets a range, in PEP 440's spelling or Poetry's."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    def clause(sign: str, version: str) -> str:
        series = ".".join(version.removesuffix(".*").split(".")[:2])
        spelt = {"^": f">={version}", "~": f"=={series}.*", "": f"=={series}.*"}
        return spelt.get(sign, f"=={series}.*" if sign == "==" else sign + version)

    for option in wanted.split("||"):
        clauses = re.findall(r"([\^~<>=!]*) *(\d[\w.*]*)", option)
        try:
            if SpecifierSet(",".join(clause(*found) for found in clauses)).contains(
                f"3.{minor}.99"
            ):
                return True
        except InvalidSpecifier:
            continue
    return False


# Node.


@dataclass(frozen=True)
class NodeProject:
    """`package` is its package.json. `builds` says that a target runs what a build makes."""

    folders: Folders
    package: Path
    builds: bool

    @property
    def version(self) -> str:
        settings = _settings(self.package)
        wanted = str(paths.get(settings, "volta", "node") or paths.get(settings, "engines", "node"))
        majors = re.findall(r"(?<![\d.<])(?<!< )(?<!<=)\d+", wanted)
        is_open = not majors or (">" in wanted and "<" not in wanted)
        named = "lts/*" if is_open else max(majors, key=int)
        return self.folders.pinned("nodejs", ".nvmrc", ".node-version") or named

    def steps(self) -> Iterator[str]:
        """A workspace has one lock file, above its packages."""
        lock = self.folders.nearest(*_NODE_LOCKS, start=self.package.parent)
        if lock and lock.parent != self.package.parent and not _is_workspace(lock.parent):
            lock = None
        home = (lock or self.package).parent
        tool, command = _NODE_LOCKS[lock.name] if lock else ("npm", "npm install")
        named = str(paths.get(_settings(home / "package.json"), "packageManager")).split("+")[0]
        if tool == "yarn" and "__metadata:" in _text(lock):
            yield "npm install --global --force corepack"
            command = "yarn install --immutable"
        elif tool != "npm":
            yield f"npm install --global {shlex.quote(named if named.startswith(tool) else tool)}"
        yield self.folders.inside(home, command)
        if self.builds and paths.get(_settings(self.package), "scripts", "build"):
            yield self.folders.inside(self.package.parent, f"{tool} run build")


def _is_workspace(folder: Path) -> bool:
    declared = paths.get(_settings(folder / "package.json"), "workspaces")
    return bool(declared) or (folder / "pnpm-workspace.yaml").is_file()
