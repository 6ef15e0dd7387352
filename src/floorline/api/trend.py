"""The history of the baselines and floors, read from git, and of the scheduled live runs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from floorline.errors import FloorlineError, listed
from floorline.formats.text import decode
from floorline.gates.judgement import judge
from floorline.model.floors import OVERALL, Floors, Limit
from floorline.model.suites import Project
from floorline.model.tool_results import Point, Trend
from floorline.project import git
from floorline.project.baselines import sidecar_path, stored_name
from floorline.project.fingerprints import changes
from floorline.project.floors_file import floors_path, inherited, parse_floors
from floorline.project.git import Snapshot
from floorline.project.paths import HISTORY
from floorline.project.saved_runs import SavedRun, load_saved
from floorline.project.suites import LoadedProject, LoadedSuite

MOST_COMMITS = 40
MOST_RUNS = 26
Means = dict[str, float | None]


class _Commit(NamedTuple):
    id: str
    subject: str
    changed: set[Path]


class _Sidecar(msgspec.Struct):
    """The few fields that the trend needs, so that a sidecar of any format can be read."""

    metrics: Means


def trend(project: Project) -> Trend:
    """It decides nothing, so history that is missing or cannot be read is skipped."""
    found = _committed(project)
    for suite, series in _live_runs(project).items():
        found.setdefault(suite, {}).update(series)
    return found


def _committed(project: Project) -> Trend:
    """A point for each commit that moved an overall metric's baseline or floor."""
    top = git.top_level(project.root)
    if top is None:
        return {}
    floors_file = floors_path(project).resolve()
    sidecars = {
        name: sidecar_path(project.evals, stored_name(project, name)).resolve()
        for name in project.suites
    }
    found: Trend = {}
    floors = Floors()
    means: dict[str, Means] = {}
    for place, commit in enumerate(_commits(top, [floors_file, *sidecars.values()])):
        snapshot = Snapshot(top, commit.id)
        if not place or floors_file in commit.changed:
            floors = inherited(_floors(snapshot, floors_file), project)
        for name, sidecar in sidecars.items():
            if not place or sidecar in commit.changed:
                means[name] = _means(snapshot, sidecar)
            limits = floors.suites.get(name, {})
            limited = [metric for slice_name, metric in limits if slice_name == OVERALL]
            for metric in dict.fromkeys([*means[name], *limited]):
                limit = limits.get((OVERALL, metric), Limit())
                value = means[name].get(metric, limit.measured)
                points = found.setdefault(name, {}).setdefault(metric, [])
                bound = limit.ceiling if limit.floor is None else limit.floor
                if not points or (points[-1].value, points[-1].floor) != (value, bound):
                    points.append(Point(commit.id[:7], commit.subject, value, bound))
    return found


def _commits(top: Path, files: list[Path]) -> list[_Commit]:
    """The latest commits on the default branch that touched the files, oldest first."""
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


# Scheduled live runs, which show a provider's drift between commits.


def _live_runs(project: Project) -> Trend:
    """The saved runs in the history folder, oldest first, graded on today's gold."""
    saved: list[SavedRun] = []
    for file in sorted((project.root / HISTORY).rglob("*.json")):
        with contextlib.suppress(FloorlineError):
            saved += load_saved(file, project.root)
    runs = {(each.suite, each.run.origin.id): each for each in saved if _is_complete_and_live(each)}
    found: Trend = {}
    loader = LoadedProject(project, None)
    for name, suite in project.suites.items():
        own = [each for each in runs.values() if each.suite == name and not suite.held_out]
        for each in sorted(own, key=lambda each: each.run.origin.date or "")[-MOST_RUNS:]:
            with contextlib.suppress(FloorlineError):
                for metric, point in _points(loader.load(suite), each):
                    found.setdefault(name, {}).setdefault(f"{metric} in live runs", []).append(
                        point
                    )
    return found


def _is_complete_and_live(saved: SavedRun) -> bool:
    """Excludes replays from the cache, which do not show how the system did on that day."""
    return bool(saved.run.origin.date) and saved.shard is None and saved.run.source != "cache"


def _points(loaded: LoadedSuite, saved: SavedRun) -> Iterator[tuple[str, Point]]:
    """An unhealthy run is left out, so that an outage does not look like a drop."""
    asked = [case for case in loaded.cases if saved.inputs.get(case.id) == loaded.inputs[case.id]]
    if not asked:
        return
    judgement = judge(loaded.narrowed(asked, loaded.suite.allowance(len(asked))), [saved.run])
    is_healthy = not any(finding.verdict == "cannot_judge" for finding in judgement.findings)
    remarks = [f"live run of {len(asked)} of today's {len(loaded.cases)} cases"]
    if changed := [part for part, _, _ in changes(loaded, saved.fingerprint)]:
        remarks.append(f"with another {listed(changed)}")
    date = (saved.run.origin.date or "")[:10]
    for metric in loaded.metrics:
        measured = judgement.metrics.get(OVERALL, {}).get(metric)
        value = measured.value if measured and is_healthy else None
        floor = loaded.limits.get((OVERALL, metric), Limit()).floor
        yield metric, Point(date, ", ".join(remarks), value, floor)
