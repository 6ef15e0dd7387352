"""Which files a suite's `cases` names: one, a list, or those that a glob matches."""

import fnmatch
import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from floorline.errors import DataError
from floorline.files import SCRATCH
from floorline.model.suites import Project, Suite
from floorline.project.paths import own_paths

_WILDCARD = re.compile(r"[*?[]")
Expand = Callable[[str], Iterable[str] | None]
"""The files that an entry of `cases` matches, or None if it is a plain name."""


def gold_files(project: Project, suite: Suite, expand: Expand | None = None) -> list[str]:
    """Each once, by its name from the project: a list's in its order, a glob's sorted.

    A glob skips floorline's own files and the suite's outputs. If that leaves nothing, the glob
    itself is returned, as for a missing file.
    """
    found: dict[str, str] = {}
    for entry in suite.gold_entries:
        hits = expand(entry) if expand else matching(project.root, entry)
        names = _cases_among(project, suite, hits) if hits else ()
        for name in names or [entry]:
            found.setdefault(os.path.normpath(project.root / name), name)
    return list(found.values())


def gold_paths(project: Project, suite: Suite) -> list[Path]:
    return [project.root / name for name in gold_files(project, suite)]


def paths_to_read(project: Project, suite: Suite) -> list[Path]:
    """Raises DataError for a glob that finds no file of cases."""
    names = gold_files(project, suite)
    for entry in (entry for entry in suite.gold_entries if entry in names):
        if (hits := matching(project.root, entry)) is not None:
            what = f"only files that are not cases, such as {min(hits)}" if hits else "no file"
            raise DataError(
                "no-cases",
                f'cases has "{entry}", which matches {what}',
                remedy="Correct the glob, which starts from the folder of floorline.toml.",
            )
    return [project.root / name for name in names]


def is_glob(entry: str) -> bool:
    return _WILDCARD.search(entry) is not None


def matching(root: Path, entry: str) -> list[str] | None:
    """None for a plain name, which `cases[1].csv` is if there is such a file."""
    if not is_glob(entry) or os.path.lexists(root / entry):
        return None
    hits = glob.glob(entry, root_dir=root, recursive=True)  # noqa: PTH207
    return [Path(hit).as_posix() for hit in hits if not os.path.isdir(root / hit)]  # noqa: PTH112


def _cases_among(project: Project, suite: Suite, names: Iterable[str]) -> list[str]:
    arms = (each for each in project.suites.values() if each.family == suite.family)
    outputs = [project.root / arm.target.outputs_file for arm in arms if arm.target.outputs_file]
    others = (project.config, project.root / SCRATCH, *own_paths(project), *outputs)
    own = {Path(os.path.normpath(path)) for path in others}
    paths = {name: Path(os.path.normpath(project.root / name)) for name in names}
    return sorted(
        name
        for name, path in paths.items()
        if own.isdisjoint((path, *path.parents)) and not path.name.startswith("~$")  # Excel's lock
    )


def split_glob(entry: str) -> tuple[str, list[str]]:
    """The folder that a glob starts in, and its steps from there."""
    steps = Path(entry).parts
    at = next(at for at, step in enumerate(steps) if is_glob(step))
    return posixpath.join("", *steps[:at]), list(steps[at:])


def is_match(steps: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether `glob` would find a path of these parts: for files that are not on disk."""
    if not steps or not parts:
        return not steps and not parts
    is_hidden = parts[0].startswith(".") and not steps[0].startswith(".")
    if steps[0] != "**":
        return (
            not is_hidden and fnmatch.fnmatch(parts[0], steps[0]) and is_match(steps[1:], parts[1:])
        )
    return is_match(steps[1:] or ["*"], parts) or (not is_hidden and is_match(steps, parts[1:]))
