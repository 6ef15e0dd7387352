"""The history of the baselines and floors, read from git."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from floorline.errors import FloorlineError
from floorline.formats.text import decode
from floorline.model.floors import OVERALL, Floors, Limit
from floorline.model.suites import Project
from floorline.model.tool_results import Point, Trend
from floorline.project import git
from floorline.project.baselines import sidecar_path
from floorline.project.floors_file import floors_path, parse_floors
from floorline.project.git import Snapshot

MOST_COMMITS = 40
Means = dict[str, float | None]


class _Commit(NamedTuple):
    id: str
    subject: str
    changed: set[Path]


class _Sidecar(msgspec.Struct):
    """Only this much is read, so that a sidecar of another format still has its place."""

    metrics: Means


def trend(project: Project) -> Trend:
    """A point for each commit that moved an overall metric's baseline or floor.

    It decides nothing, so history that is missing or cannot be read is passed over.
    """
    top = git.top_level(project.root)
    if top is None:
        return {}
    floors_file = floors_path(project).resolve()
    sidecars = {name: sidecar_path(project.evals, name).resolve() for name in project.suites}
    found: Trend = {}
    floors = Floors()
    means: dict[str, Means] = {}
    for place, commit in enumerate(_commits(top, [floors_file, *sidecars.values()])):
        snapshot = Snapshot(top, commit.id)
        if not place or floors_file in commit.changed:
            floors = _floors(snapshot, floors_file)
        for name, sidecar in sidecars.items():
            if not place or sidecar in commit.changed:
                means[name] = _means(snapshot, sidecar)
            limits = floors.suites.get(name, {})
            limited = [metric for slice_name, metric in limits if slice_name == OVERALL]
            for metric in dict.fromkeys([*means[name], *limited]):
                limit = limits.get((OVERALL, metric), Limit())
                value = means[name].get(metric, limit.measured)
                points = found.setdefault(name, {}).setdefault(metric, [])
                if not points or (points[-1].value, points[-1].floor) != (value, limit.floor):
                    points.append(Point(commit.id[:7], commit.subject, value, limit.floor))
    return found


def _commits(top: Path, files: list[Path]) -> list[_Commit]:
    """The latest commits on the main line that touched the files, oldest first."""
    options = ["--first-parent", "-m", "--name-only", "--no-renames", "--no-show-signature", "-z"]
    try:
        log = git.git(
            top,
            *("--literal-pathspecs", "log", *options, f"-{MOST_COMMITS}"),
            *("--format=%x00%x00%H %s", "--", *map(str, files)),
        )
    except git.GitError:
        return []
    commits = []
    for header, *names in filter(None, map(git.paths, log.split(b"\0\0"))):
        commit, _, subject = header.partition(" ")
        commits.append(_Commit(commit, subject, {top / name.lstrip("\n") for name in names}))
    return commits[::-1]


def _floors(snapshot: Snapshot, path: Path) -> Floors:
    try:
        return parse_floors(decode(snapshot.read(path) or b"").text, path.name)
    except FloorlineError:
        return Floors()


def _means(snapshot: Snapshot, path: Path) -> Means:
    try:
        return msgspec.json.decode(snapshot.read(path) or b"", type=_Sidecar).metrics
    except (FloorlineError, msgspec.MsgspecError, UnicodeError, RecursionError):
        return {}
