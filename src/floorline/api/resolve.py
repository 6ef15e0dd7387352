"""`resolve`: resolve merge conflicts in the baselines, floors and labels."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.files import read_or_none
from floorline.gates.calibrate import calibration_plan
from floorline.gates.calibration import unchanged
from floorline.gates.recording import write
from floorline.gates.report import concealed_report
from floorline.gates.resolve import Branch, joined_baseline, joined_limits
from floorline.model.baselines import Baseline
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Floors, Limits
from floorline.model.report import Report
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.baselines import files_of, fix_command, has_baseline, load_baseline
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.earlier import Earlier, earlier
from floorline.project.fingerprints import changes
from floorline.project.floors_file import floors_path, load_floors, rewritten
from floorline.project.locks import exclusive
from floorline.project.merges import Merge, both_sides, find_merge, has_conflict, our_side
from floorline.project.paths import BASELINES, own_paths
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs.executor import CallCounter
from floorline.runs.job import RunOptions
from floorline.runs.offered import Offered

T = TypeVar("T")


def resolve(*, config: StrPath | None = None, release: str | None = None) -> Report:
    """Join both sides' baselines and floors, and stage the files. No target or judge is called."""
    try:
        _refuse_conflict(find_config(config))
        project = load_project(config)
        merge = find_merge(project.root)
        with exclusive(project.root) if merge else contextlib.nullcontext():
            files = _settled(project, release, merge) if merge else {}
            files = {path: new for path, new in files.items() if read_or_none(path) != new}
            wrote = write(project, files)
        if merge:
            _stage(project, files)
        findings = list(_calls_needed(LoadedProject(project, release))) if wrote else []
    except DataError as error:
        return Report.of("resolve", [Finding.from_error(error)])
    summary = "Nothing to resolve."
    if wrote:
        summary = f"Resolved and staged {counted(len(wrote), 'file')}, with no call."
    report = Report.of("resolve", findings, judged=False, summary=summary)
    return concealed_report(msgspec.structs.replace(report, wrote=wrote), project)


def _refuse_conflict(path: Path) -> None:
    if path.is_file() and has_conflict(read_or_none(path) or b""):
        raise DataError(
            "merge-conflict",
            "still has a merge conflict, which you must resolve by hand",
            file=path.name,
            remedy="Fix it, then run `floorline resolve` again.",
        )


def _unmerged(project: Project) -> list[Path]:
    names = git.paths(
        git.git(project.root, "diff", "-z", "--name-only", "--relative", "--diff-filter=U")
    )
    return [project.root / name for name in dict.fromkeys(names)]


def _stage(project: Project, written: dict[Path, bytes]) -> None:
    """Also stages unmerged files whose content needed no change."""
    own = own_paths(project)
    settled = [
        path
        for path in _unmerged(project)
        if any(map(path.is_relative_to, own)) and not has_conflict(read_or_none(path) or b"")
    ]
    if paths := [*written, *settled]:
        git.ask(project.root, "add", "--", *map(str, paths))


def _settled(project: Project, release: str | None, merge: Merge) -> dict[Path, bytes]:
    own = own_paths(project)
    for path in _unmerged(project):
        if not any(map(path.is_relative_to, own)):
            _refuse_conflict(path)
    ours, theirs, base = (commit and earlier(project, commit) for commit in merge)
    if not ours or not theirs:
        return {}
    content = read_or_none(floors_path(project)) or b""
    text = our_side(content).decode(errors="replace") if has_conflict(content) else None
    floors = _both([ours.floors, theirs.floors], base.floors if base else Floors())
    floors = load_floors(project) if text is None else floors
    suites, limits = LoadedProject(project, release, floors), {}
    files: dict[Path, bytes] = {}
    for suite in project.suites.values():
        sides = [_branch(each, suite) for each in (ours, theirs)]
        start = _branch(base or None, suite)
        changed = [side for side in sides if side != start]
        if len(changed) == 2 and sides[0] != sides[1]:
            loaded = suites.load(suite)
            joined = _whole_baseline(loaded)
            recordings = [side.baseline for side in sides if side.baseline]
            if joined is None and recordings:
                joined = joined_baseline(loaded, recordings, start.baseline)
                files |= files_of(joined, project.evals)
            limits[suite.name] = joined_limits(loaded, sides, joined)
            if text is None:
                limits[suite.name] = _where_untouched(loaded.limits, limits[suite.name], sides)
        elif text is not None:
            limits[suite.name] = (changed or sides)[0].limits
    if text is not None or any(new != floors.suites.get(name, {}) for name, new in limits.items()):
        files[floors_path(project)] = rewritten(project, text, limits, floors)
    return files | dict(_ledgers(project))


def _branch(then: Earlier | None, suite: Suite) -> Branch:
    if then is None:
        return Branch({}, None)
    sidecar = then.sidecar(suite.name)
    return Branch(
        then.floors.suites.get(suite.name, {}), then.baseline(sidecar) if sidecar else None
    )


def _whole_baseline(loaded: LoadedSuite) -> Baseline | None:
    """The baseline in the work tree, if it is intact and its calibrated cases are unchanged."""
    with contextlib.suppress(DataError):
        baseline = load_baseline(loaded.project, loaded.suite)
        if not baseline.calibrated or len(unchanged(baseline.calibrated, loaded)) == len(
            baseline.calibrated.cases
        ):
            return baseline
    return None


def _where_untouched(now: Limits, joined: Limits, sides: Sequence[Branch]) -> Limits:
    """Git merges two equal edits of a floor as one, though each side's cases moved it. A limit that
    neither side had was written since the merge, and stays."""
    return {
        key: joined.get(key, limit)
        if any(side.limits.get(key) == limit for side in sides)
        else limit
        for key, limit in now.items()
    }


def _both(sides: Sequence[Floors], start: Floors) -> Floors:
    """Every waiver and quarantine that neither side took back; of two, the one that ends first."""

    def kept(entries: Callable[[Floors], Sequence[T]]) -> list[T]:
        every = dict.fromkeys(entry for side in sides for entry in entries(side))
        return [e for e in every if e not in entries(start) or all(e in entries(s) for s in sides)]

    quarantines = sorted(kept(lambda side: side.quarantines), key=lambda q: q.until, reverse=True)
    return Floors(
        {name: limits for side in sides for name, limits in side.suites.items()},
        kept(lambda side: side.waivers),
        list({(each.suite, each.case): each for each in quarantines}.values()),
    )


def _ledgers(project: Project) -> Iterator[tuple[Path, bytes]]:
    """Merges the held-out log and the labels, which are append-only."""
    for path in _unmerged(project):
        is_own = any(map(path.is_relative_to, own_paths(project)))
        if (
            is_own
            and path.suffix == ".jsonl"
            and not path.is_relative_to(project.evals / BASELINES)
        ):
            yield path, both_sides(read_or_none(path) or b"")


def _calls_needed(suites: LoadedProject) -> Iterator[Finding]:
    """Where the two sides recorded different targets, one side's answers could not be kept."""
    project = suites.project
    for suite in project.suites.values():
        if not has_baseline(project, suite):
            continue
        loaded = suites.load(suite)
        baseline = load_baseline(project, suite)
        if changes(loaded, baseline.sidecar.fingerprints.target) and loaded.payer:
            lacking = [case.id for case in loaded.cases]
        else:
            lacking = [c for c, now in loaded.inputs.items() if not baseline.has_input(c, now)]
        if not lacking:
            continue
        with CallCounter(RunOptions(release=suites.release)) as counter:
            for planned in calibration_plan(loaded, Offered(), None).runs if loaded.payer else ():
                counter.run(planned)
        cost = f", which makes {counted(counter.calls.total(), 'call')}" if loaded.payer else ""
        yield Finding.note(
            "needs-recording",
            f"{suite.name}: neither side recorded {counted(len(lacking), 'case')} with the target "
            f"as it is now: {listed(lacking, 10)}",
            f"Run `{fix_command('calibrate', project, suite)}`{cost}.",
            suite=suite.name,
            cases=lacking[:MOST_CASES],
        )
