"""Turning healthy runs into a baseline, and writing it where it belongs."""

import itertools
import json
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import msgspec

from floorline.errors import DataError, listed
from floorline.files import read_or_none, remove_drafts, shown, write_whole, writing
from floorline.gates.calibration import gold_digest
from floorline.gates.graded import Graded, mean
from floorline.graders.registry import BUILT_IN
from floorline.model.baselines import (
    Baseline,
    Calibrated,
    Fingerprints,
    Sidecar,
    same_digest,
)
from floorline.model.cases import Origin, Record, Run
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Limits
from floorline.model.suites import Project
from floorline.project import baseline_format, baselines, fingerprints, git
from floorline.project.ci import in_ci
from floorline.project.concealed import concealed_run, is_exposed, storable
from floorline.project.floors_file import floors_path, with_limits
from floorline.project.locks import exclusive
from floorline.project.paths import BASELINES, FLOORS
from floorline.project.redaction import kinds_in
from floorline.project.suites import LoadedProject, LoadedSuite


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
    return folder.is_dir() and bool(git.ask(folder, "ls-files", "--", FLOORS, BASELINES))


def baseline_of(
    loaded: LoadedSuite, graded: Graded, graded_by: Fingerprints, calibrated: Calibrated | None
) -> Baseline:
    """`graded_by` says what gave the calibrated scores."""
    metrics = {name: metric for name, metric in loaded.metrics.items() if not metric.usage}
    runs = [
        concealed_run(loaded, _for_keeping(loaded, run), is_baseline=True) for run in graded.runs
    ]
    sidecar = Sidecar(
        format=baseline_format.FORMAT,
        suite=loaded.suite.name,
        fingerprints=msgspec.structs.replace(
            graded_by, target=fingerprints.made_by(loaded, graded.runs)
        ),
        runs=[run.origin for run in runs],
        metrics={name: mean(graded.sample.values(OVERALL, m)) for name, m in metrics.items()},
        calibrated=calibrated,
    )
    plain, pins = cache(partial(storable, loaded)), calibrated.cases if calibrated else {}
    grades = {
        case.id: [tally and plain(tally) for tally in did]
        for case, *did in zip(graded.cases, *graded.sample.runs, strict=True)
        if case.id not in pins or same_digest(gold_digest(loaded, case), pins[case.id].gold)
    }
    return Baseline(sidecar, loaded.inputs, runs, grades)


def personal_data(loaded: LoadedSuite, baseline: Baseline) -> list[Finding]:
    """A note if a baseline that is about to be committed seems to hold any."""
    some = list(itertools.islice(baseline.runs[0].records.values(), 2000))
    texts = [[(record.output, record.error, record.extra) for record in trials] for trials in some]
    kinds = kinds_in(msgspec.json.encode(texts).replace(b"\\n", b" "))
    if not kinds:
        return []
    suite = loaded.suite
    return [
        Finding.note(
            "personal-data",
            f"{suite.name}: its baseline seems to contain personal data ({listed(kinds)})",
            f"Before you commit it, set redact = {json.dumps([*suite.redact, *kinds])} or "
            'store = "scores", and run this again.',
            suite=suite.name,
        )
    ]


def exposed(loaded: LoadedSuite, baseline: Baseline | None) -> list[Finding]:
    """For a baseline, or a merged branch's part of it, that is older than `redact` or `store`."""
    if baseline is None or not is_exposed(loaded, baseline.runs):
        return []
    suite = loaded.suite
    return [
        Finding.warning(
            "personal-data",
            f"{suite.name}: its baseline still contains what `redact` or `store` leaves out",
            f"Run `{baselines.fix_command('calibrate', loaded.project, suite)}` and commit what "
            "it writes. Delete .floorline/ too. Earlier commits keep their copy.",
            suite=suite.name,
        )
    ]


def todays_grader(loaded: LoadedSuite) -> Fingerprints:
    spec = loaded.suite.grader
    options = {"name": spec.name} | loaded.built.settings(spec.options)
    return Fingerprints(
        {}, fingerprints.graded_by(loaded), options if spec.name in BUILT_IN else None
    )


def _for_keeping(loaded: LoadedSuite, run: Run) -> Run:
    """Removes what would differ on every run: timings, and an offline run's id."""
    origin: Origin = run.origin
    if loaded.suite.lane == "offline" and run.source == "fresh":
        origin = msgspec.structs.replace(origin, id="")
    if loaded.metrics.keys() & {"latency_p95", "first_token_p95"}:
        return Run(run.records, "baseline", origin)
    records = {case: list(map(_untimed, trials)) for case, trials in run.records.items()}
    return Run(records, "baseline", origin)


def _untimed(record: Record) -> Record:
    if record.latency is None:
        return record
    extra = record.extra and {k: v for k, v in record.extra.items() if k != "first_token"}
    return msgspec.structs.replace(record, latency=None, extra=extra or None)


def write(project: Project, files: Mapping[Path, bytes]) -> list[str]:
    """All of the files or none. Gives their names. Call it under `locks.exclusive`."""
    remove_drafts(files)
    changed = {path: content for path, content in files.items() if read_or_none(path) != content}
    write_whole(changed, project.root)
    return [shown(path, project.root) for path in files]


def write_recordings(
    suites: LoadedProject, folder: Path, recorded: Sequence[Baseline], limits: Mapping[str, Limits]
) -> list[str]:
    """The sidecars go last, so that a kill between two files leaves a baseline that is stale."""
    project = suites.project
    pairs = [list(baselines.files_of(baseline, folder).items()) for baseline in recorded]
    with exclusive(project.root):
        files = dict(pair[0] for pair in pairs)
        names = [baseline.sidecar.suite for baseline in recorded]
        if limits or (suites.floors.suites and project.heirs.keys() & names):
            files[folder / floors_path(project).name] = with_limits(project, limits, suites.floors)
        old = [path for name in names for path in baselines.superseded(project, name)]
        wrote = write(project, files | dict(pair[1] for pair in pairs))
        for path in old if folder == project.evals else ():
            with writing(path, project.root):
                path.unlink()
        return wrote


def check_floors_file(suites: LoadedProject, folder: Path) -> None:
    """Under `--save`, a floors.toml that is there must be one of floorline's."""
    path = folder / floors_path(suites.project).name
    content = read_or_none(path)
    if path != floors_path(suites.project) and content and b"format = " not in content:
        raise DataError(
            "would-overwrite",
            "is already there, and floorline did not write it",
            file=shown(path, suites.project.root),
            remedy="Give --save a new folder.",
        )
