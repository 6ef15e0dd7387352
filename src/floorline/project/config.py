"""Finding floorline.toml and reading it into a Project."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from floorline.errors import UsageError
from floorline.model.settings import Misfit, as_table, convert, refuse_unknown
from floorline.model.suites import Project
from floorline.project.suite_tables import suites_of
from floorline.project.tomls import parse_toml, pointing_into, toml_text
from floorline.version import __version__

CONFIG = "floorline.toml"
TOP_KEYS = ("requires", "dir", "interpreter", "env_file", "suites")

StrPath = str | os.PathLike[str]


def nearest_config() -> Path | None:
    here = Path.cwd()
    return next((up / CONFIG for up in (here, *here.parents) if (up / CONFIG).is_file()), None)


def find_config(path: StrPath | None) -> Path:
    """The named file, the config in the named folder, or else the nearest one walking up."""
    if path is None:
        found = nearest_config()
    else:
        found = Path(path) / CONFIG if Path(path).is_dir() else Path(path)
    if found is None or not found.is_file():
        raise UsageError(
            "no-config",
            f"{found} does not exist" if found else f"no {CONFIG} in this folder or above it",
            remedy="Run `floorline init` to write one, or name it with --config.",
        )
    return found.parent.resolve() / found.name


def home(path: StrPath | None = None) -> Path:
    """The project's folder, or with no project the current one."""
    found = nearest_config() if path is None else find_config(path)
    return found.parent if found else Path.cwd()


def is_skipped(folder: str, skip: Sequence[str]) -> bool:
    """Whether `--skip-project` leaves a project out. A pattern covers all under what it matches."""
    patterns = [Path(pattern).as_posix() for pattern in skip]
    return any(fnmatch.fnmatchcase(f"{folder}/", f"{pattern}/*") for pattern in patterns)


def load_project(path: StrPath | None = None) -> Project:
    config = find_config(path)
    project = parse_project(toml_text(config, config.parent), config)
    if not project.arm_keys:
        return project
    from floorline.project.heirs import in_work_tree

    return in_work_tree(project)


def parse_project(text: str, config: Path, *, check_version: bool = True) -> Project:
    document = parse_toml(text, config.name)
    with pointing_into(text, config.name):
        if check_version and "requires" in document:
            _check_version(convert(document["requires"], str, "requires"))
        refuse_unknown(document, TOP_KEYS)
        _refuse_nul(document)
        interpreter = document.get("interpreter")
        env_file = convert(document.get("env_file", ""), str, "env_file")
        tables = as_table(document.get("suites", {}), "suites")
        return Project(
            env_file=config.parent / os.path.expanduser(env_file) if env_file else None,  # noqa: PTH111
            config=config,
            suites=suites_of(tables),
            arm_keys={
                f"{name}/{arm}": tuple(own)
                for name, table in tables.items()
                for arm, own in table.get("arms", {}).items()
            },
            dir=convert(document.get("dir", "evals"), str, "dir"),
            interpreter=None if interpreter is None else convert(interpreter, str, "interpreter"),
        )


def _refuse_nul(value: object, *keys: str) -> None:
    """No path, command or variable can hold one."""
    if isinstance(value, str) and "\0" in value:
        raise Misfit(keys, "contains the character \\u0000", "Remove it.")
    if isinstance(value, dict):
        for key, inner in value.items():
            _refuse_nul(inner, *keys, key)
    elif isinstance(value, list):
        for inner in value:
            _refuse_nul(inner, *keys)


def _check_version(requires: str) -> None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        met = SpecifierSet(requires).contains(__version__, prereleases=True)
    except InvalidSpecifier:
        raise Misfit(
            ["requires"], f'"{requires}" is not a version range', 'Write it as ">=0.1".'
        ) from None
    if not met:
        raise Misfit(
            ["requires"],
            f"this project needs floorline {requires}, and this is {__version__}",
            "Install a version in that range: another version might give different verdicts.",
        )
