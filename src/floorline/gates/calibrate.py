"""`calibrate` and `record`: healthy runs become a baseline, and for `calibrate` floors too."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted
from floorline.files import read_or_none, remove_drafts, shown, write_whole
from floorline.gates import freshness
from floorline.gates.floors import calibrate
from floorline.gates.freshness import gold_digest, slices_digest
from floorline.gates.graded import Graded, Sample, mean
from floorline.gates.judgement import Outcome, Terms, assess
from floorline.gates.report import attend, conclude, planned
from floorline.gates.scenarios import announce_look
from floorline.gates.suite import can_repeat, check_watched
from floorline.model.baselines import Baseline, Calibrated, Fingerprints, Pinned, Sidecar
from floorline.model.cases import Origin, Record, Run
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Basis, Limits
from floorline.model.report import Report
from floorline.model.suites import Project, Suite
from floorline.project import baselines, git
from floorline.project.baselines import load_baseline, load_sidecar
from floorline.project.ci import in_ci
from floorline.project.fingerprints import Fingerprint
from floorline.project.floors_file import floors_path, with_limits
from floorline.project.locks import exclusive
from floorline.project.selection import Selection, select
from floorline.project.slices import column_of
from floorline.project.suites import LoadedSuite, own_metrics
from floorline.runs.offered import refuse_repeats, refuse_replays
from floorline.runs.plan import Supply
from floorline.stats.slopes import without_usage

# Turning healthy runs into a baseline, and writing it where it belongs.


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


def pinned(loaded: LoadedSuite, graded: Graded, columns: Sequence[str]) -> Calibrated:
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
    loaded: LoadedSuite,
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


def _for_keeping(loaded: LoadedSuite, run: Run) -> Run:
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


# Calibrating one suite: gathering distinct, healthy runs, and measuring floors on them.

RUNS = 5


@dataclass
class Refreshed(Outcome):
    """The outcome of a suite that has something to write."""

    limits: Limits | None = None
    baseline: Baseline | None = None


def runs_wanted(supply: Supply, suite: Suite, asked: int | None) -> int:
    """A live suite keeps all of its runs that still stand, and pays for more only if asked to."""
    kept = supply.kept(supply.payer(suite) or suite)
    have = len(kept.runs) if kept else 0
    return max(have, asked or (have if have > 1 else RUNS))


def gather(supply: Supply, suite: Suite, numbers: Sequence[int]) -> list[Run]:
    """These runs, or those up to the first unhealthy one: the rest would be wasted."""
    runs = []
    for number in numbers:
        runs.append(supply.run(suite, number))
        loaded = supply.loaded(suite)
        if supply.planned is None and not _is_healthy(loaded, runs[-1]):
            break
    return runs


def _is_healthy(loaded: LoadedSuite, run: Run) -> bool:
    lost = sum(grade.tally is None for grade in loaded.grade(run).grades[0])
    halted = any(finding.level == "error" for finding in run.findings)
    return not halted and lost <= loaded.suite.allowance(len(loaded.cases))


def calibrate_suite(supply: Supply, suite: Suite, asked: int | None, *, lower: bool) -> Outcome:
    loaded, runs = supply.loaded(suite), supply.given(suite)
    wanted = len(runs) or (runs_wanted(supply, suite, asked) if can_repeat(supply, suite) else 1)
    if wanted < 2:
        raise _one_run()
    runs = runs or gather(supply, suite, range(wanted))
    outcome = assess(loaded, runs)
    if outcome.has_errors or outcome.graded is None or outcome.report is None:
        return outcome
    graded, columns = outcome.graded, _columns(loaded)
    slices = {k: v for k, v in graded.slices.items() if k == OVERALL or column_of(k) in columns}
    result = calibrate(
        Sample(graded.sample.ids, graded.sample.runs, slices),
        {name: loaded.metrics[name] for name in _metrics(loaded)},
        suite,
        basis=_basis(supply, suite, graded),
        confirm=suite.confirm if can_repeat(supply, suite) else 1,
        existing=loaded.limits,
        previous=_previous(loaded),
        lower=lower,
    )
    for (slice, metric), limit in result.limits.items():
        if shown := outcome.report.metrics.get(slice, {}).get(metric):
            shown.floor, shown.ceiling, shown.basis = limit.floor, limit.ceiling, limit.basis
            shown.catches = result.catches.get((slice, metric))
    fingerprints = supply.fingerprint(suite), loaded.grader_fingerprint
    baseline = baseline_of(loaded, graded, *fingerprints, pinned(loaded, graded, columns))
    findings = [*outcome.findings, *result.findings]
    return Refreshed(findings, outcome.report, graded, result.limits, baseline)


def _one_run() -> DataError:
    return DataError(
        "too-few-runs",
        "one run gives no measured floor",
        details=[
            "A floor is sized by how much runs differ. Reading one recording again is a "
            "reproduction, not a second sample."
        ],
        remedy="Make at least two separate runs (--runs 5, or --from for each), or declare a "
        "floor in floors.toml by hand.",
    )


def _measured(loaded: LoadedSuite) -> list[tuple[str, str]]:
    return [key for key, limit in loaded.limits.items() if limit.is_measured]


def _columns(loaded: LoadedSuite) -> list[str]:
    """A column or metric that only a declared limit names gets no measured floors."""
    measured = (column_of(slice) for slice, _ in _measured(loaded))
    return list(dict.fromkeys([*loaded.suite.slices, *filter(None, measured)]))


def _metrics(loaded: LoadedSuite) -> list[str]:
    names = [*own_metrics(loaded.suite, loaded.grader), *(name for _, name in _measured(loaded))]
    return [name for name in dict.fromkeys(names) if name in loaded.metrics]


def _basis(supply: Supply, suite: Suite, graded: Graded) -> Basis:
    """Deterministic only if an offline target is known to have run, and always gave the same."""
    if supply.payer(suite) or not all(run.origin.ran for run in graded.runs):
        return "noise"
    results = [
        [
            ([record.output for record in run.records.get(case.id, ())], grade.score)
            for case, grade in zip(graded.cases, grades, strict=True)
        ]
        for run, grades in zip(graded.runs, graded.grades, strict=True)
    ]
    return "deterministic" if all(other == results[0] for other in results) else "noise"


def _previous(loaded: LoadedSuite) -> Sample | None:
    with contextlib.suppress(DataError):
        return loaded.grade(*load_baseline(loaded.project, loaded.suite).runs).sample
    return None


# Refreshing one suite's baseline, with its floors and calibrated cases left alone.

KEPT = 5


def run_numbers(supply: Supply, suite: Suite, new: int) -> range:
    """The runs that stay while the fingerprint stands, and then the new ones."""
    if not can_repeat(supply, suite):
        return range(1)
    kept = supply.kept(supply.payer(suite) or suite)
    end = new + (len(kept.runs) if kept else 0)
    return range(max(0, end - max(KEPT, new)), end)


def record_suite(supply: Supply, suite: Suite, asked: int) -> Outcome:
    return _recorded(supply, suite, *_runs(supply, suite, asked))


def record_made(supply: Supply, suite: Suite) -> Outcome:
    """Keep the runs that were made of a suite on behalf of another."""
    return _recorded(supply, suite, supply.made(suite), repeats=False)


def _recorded(supply: Supply, suite: Suite, runs: list[Run], repeats: bool) -> Outcome:
    loaded, old = supply.loaded(suite), _sidecar(supply, suite)
    calibrated = old.calibrated if old else None
    health = assess(loaded, runs)
    if health.has_errors:
        return health
    terms = Terms(
        limits=loaded.limits, calibrated=calibrated if loaded.has_measured_floors else None
    )
    outcome = assess(loaded, runs, terms, (lambda n: supply.run(suite, n)) if repeats else None)
    assert outcome.graded is not None
    if (
        len(outcome.graded.runs) > len(runs)
        and (health := assess(loaded, outcome.graded.runs)).has_errors
    ):
        return health
    grader = old.fingerprints.grader if old and calibrated else loaded.grader_fingerprint
    baseline = baseline_of(loaded, outcome.graded, supply.fingerprint(suite), grader, calibrated)
    stale = freshness.stale_findings(loaded, freshness.of_calibration(loaded, baseline))
    findings = [_as_warning(finding) for finding in (*outcome.findings, *stale)]
    return Refreshed(findings, outcome.report, outcome.graded, None, baseline)


def _runs(supply: Supply, suite: Suite, asked: int) -> tuple[list[Run], bool]:
    """The runs to keep, and whether a missed floor is to be confirmed with more."""
    kept = supply.kept(suite)
    if supply.offering(suite) is None:
        numbers = run_numbers(supply, suite, asked)
        is_first = numbers.start == 0 and len(numbers) == asked
        return gather(supply, suite, numbers), is_first and can_repeat(supply, suite)
    have = len(kept.runs) if kept else 0
    earlier = gather(supply, suite, range(have))
    runs = [*earlier, *supply.given(suite, start=have)]
    refuse_repeats(runs)
    return runs[-max(KEPT, len(runs) - have) :], False


def _sidecar(supply: Supply, suite: Suite) -> Sidecar | None:
    with contextlib.suppress(DataError):
        return load_sidecar(supply.project, suite)
    return None


def _as_warning(finding: Finding) -> Finding:
    """A recording is kept even when it is worse. It is for the gate to refuse it."""
    if finding.level != "error":
        return finding
    details = [*finding.details, "The runs were recorded, and `floorline gate` will not pass them."]
    return msgspec.structs.replace(finding, level="warning", verdict=None, details=details)


# The frame that `calibrate` and `record` share: choose suites, run them, write the healthy.


@dataclass(frozen=True)
class Refresh:
    """`numbers` are the runs that `work` would need for a suite."""

    command: str
    work: Callable[[Suite], Outcome]
    numbers: Callable[[Suite], Sequence[int]]


def refresh(
    job: Refresh, supply: Supply, suites: Sequence[str], tiers: Sequence[str], save: Path | None
) -> Report:
    project, selection = supply.project, _selection(supply, suites, tiers)
    supply.offered.check_one_system(project, selection.suites)
    if supply.planned is not None:

        def count(suite: Suite) -> Outcome:
            supply.given(suite) or gather(supply, suite, job.numbers(suite))
            return Outcome([])

        counts = {suite.name: attend(supply, suite, count) for suite in selection.suites}
        return planned(job.command, supply, selection, counts)
    folder = destination(project, job.command, save)
    _check_floors_file(supply, folder)

    def one(suite: Suite) -> Outcome:
        baselines.check_destination(folder, suite.name, project.root)
        offering = supply.offering(suite)
        if supply.offered.saved and not offering:
            raise DataError(
                "foreign-run", "--from holds no run of it", remedy="Save one with `run --save`."
            )
        check_watched(supply, suite)
        refuse_replays([s.run for s in supply.offered.saved if s.suite == (offering or suite).name])
        notes = [] if offering else announce_look(supply, suite, job.command, save)
        outcome = job.work(suite)
        outcome.findings += notes
        return outcome

    outcomes = {suite.name: attend(supply, suite, one) for suite in selection.suites}

    def keep(payer: Suite) -> Outcome:
        baselines.check_destination(folder, payer.name, project.root)
        return record_made(supply, payer)

    outcomes |= {payer.name: attend(supply, payer, keep) for payer in _paid(supply, outcomes)}
    done = {n: o for n, o in outcomes.items() if isinstance(o, Refreshed) and not o.has_errors}
    limits = {name: o.limits for name, o in done.items() if o.limits is not None}
    wrote = _write(supply, folder, [o.baseline for o in done.values() if o.baseline], limits)
    report = conclude(job.command, supply, selection, outcomes)
    report.wrote = wrote
    if done and len(done) == len(outcomes):
        home = "" if save is None else f"Copy them into {project.dir}/. "
        verb = "Calibrated" if limits else "Recorded"
        report.summary = (
            f"{verb} {counted(len(done), 'suite')}. Review the files. {home}Commit them."
        )
    return report


def _paid(supply: Supply, outcomes: Mapping[str, Outcome]) -> list[Suite]:
    """The live suites that were run only to feed others. `gate` will replay their baselines."""
    fed = (name for name, outcome in outcomes.items() if not outcome.has_errors)
    payers = filter(None, (supply.payer(supply.project.suites[name]) for name in fed))
    return [
        payer
        for name, payer in {payer.name: payer for payer in payers}.items()
        if name not in outcomes and any(run.source == "fresh" for run in supply.made(payer))
    ]


def _write(
    supply: Supply, folder: Path, recorded: Sequence[Baseline], limits: Mapping[str, Limits]
) -> list[str]:
    """The sidecars go last, so that a kill between two files leaves a baseline that is stale."""
    project = supply.project
    pairs = [list(baselines.files_of(baseline, folder).items()) for baseline in recorded]
    with exclusive(project.root):
        files = dict(pair[0] for pair in pairs)
        if limits:
            files[folder / floors_path(project).name] = with_limits(project, limits, supply.floors)
        return write(project, files | dict(pair[1] for pair in pairs))


def _selection(supply: Supply, suites: Sequence[str], tiers: Sequence[str]) -> Selection:
    if supply.offered.saved and not supply.offered.files and not suites:
        return Selection([s for s in supply.project.suites.values() if supply.offering(s)])
    selection = select(supply.project, suites, tiers, supply.tier)
    return selection if suites else selection.without(lambda s: "not gated" * (not s.gate))


def _check_floors_file(supply: Supply, folder: Path) -> None:
    """Under `--save`, a floors.toml that is there must be one of floorline's."""
    path = folder / floors_path(supply.project).name
    content = read_or_none(path)
    if path != floors_path(supply.project) and content and b"format = " not in content:
        raise DataError(
            "would-overwrite",
            "is already there, and floorline did not write it",
            file=shown(path, supply.project.root),
            remedy="Give --save a new folder.",
        )
