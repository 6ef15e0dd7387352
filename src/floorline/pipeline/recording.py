"""Turning healthy runs into a baseline, and writing it where it belongs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError
from floorline.judging.grading import Graded
from floorline.judging.sample import mean
from floorline.model.baselines import Baseline, Calibrated, Fingerprints, Pinned, Sidecar
from floorline.model.cases import Origin, Record, Run
from floorline.model.floors import OVERALL
from floorline.model.suites import Project
from floorline.pipeline.freshness import gold_digest, slices_digest
from floorline.pipeline.loading import Loaded
from floorline.project import baselines, git
from floorline.project.ci import in_ci
from floorline.project.files import read_or_none, remove_drafts, shown, write_whole
from floorline.project.fingerprints import Fingerprint
from floorline.stats.slopes import without_usage


def destination(project: Project, command: str, save: Path | None) -> Path:
    """The folder to write into. In CI it is never the committed one."""
    folder = project.evals if save is None else save.absolute()
    if in_ci() and (folder.resolve() == project.evals.resolve() or _holds_tracked(folder)):
        raise DataError(
            "writes-in-ci",
            f"`{command}` does not write the committed files in CI, where a regression would "
            "become the new baseline",
            remedy="Give --save a new folder, upload it, and have a person commit its files.",
        )
    return folder


def _holds_tracked(folder: Path) -> bool:
    return folder.is_dir() and bool(git.ask(folder, "ls-files", "--", "floors.toml", "baselines"))


def pinned(loaded: Loaded, graded: Graded, columns: Sequence[str]) -> Calibrated:
    runs = [[tally and without_usage(tally) for tally in run] for run in graded.sample.runs]
    tallies = sorted({tally for run in runs for tally in run if tally})
    places = {tally: place for place, tally in enumerate(tallies)}
    cases = {
        case.id: Pinned(
            loaded.inputs[case.id],
            gold_digest(loaded, case),
            slices_digest(case, columns),
            [places[tally] if tally else None for tally in did],
        )
        for case, *did in zip(graded.cases, *runs, strict=True)
    }
    return Calibrated(all(run.origin.ci for run in graded.runs), list(columns), tallies, cases)


def baseline_of(
    loaded: Loaded,
    graded: Graded,
    target: Fingerprint,
    grader: Fingerprint,
    calibrated: Calibrated | None,
) -> Baseline:
    metrics = {name: metric for name, metric in loaded.metrics.items() if not metric.usage}
    runs = [_for_keeping(loaded, run) for run in graded.runs]
    sidecar = Sidecar(
        format=baselines.FORMAT,
        suite=loaded.suite.name,
        fingerprints=Fingerprints(target, grader),
        runs=[run.origin for run in runs],
        metrics={name: mean(graded.sample.values(OVERALL, m)) for name, m in metrics.items()},
        calibrated=calibrated,
    )
    return Baseline(sidecar, loaded.inputs, runs)


def _for_keeping(loaded: Loaded, run: Run) -> Run:
    """Less what would differ every time for no reason: timings, and an offline run's id."""
    origin: Origin = run.origin
    if loaded.suite.lane == "offline" and run.source == "fresh":
        origin = msgspec.structs.replace(origin, id="")
    if "latency_p95" in loaded.metrics:
        return Run(run.records, "baseline", origin)
    records = {case: list(map(_untimed, trials)) for case, trials in run.records.items()}
    return Run(records, "baseline", origin)


def _untimed(record: Record) -> Record:
    return record if record.latency is None else msgspec.structs.replace(record, latency=None)


def write(project: Project, files: Mapping[Path, bytes]) -> list[str]:
    """All of the files or none. Gives their names. Call it under `locking.exclusive`."""
    remove_drafts(files)
    changed = {path: content for path, content in files.items() if read_or_none(path) != content}
    write_whole(changed, project.root)
    return [shown(path, project.root) for path in files]
