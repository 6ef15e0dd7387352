"""`calibrate` and `record`: healthy runs become a baseline, and for `calibrate` floors too."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted
from floorline.gates import freshness
from floorline.gates.calibration import carry_floors, completed, moved_floors, pinned, to_calibrate
from floorline.gates.catches import rule_catches
from floorline.gates.evidence import Terms
from floorline.gates.floors import Calibration, calibrate
from floorline.gates.graded import Graded, Sample, grade
from floorline.gates.judgement import Judgement, judge, more_of
from floorline.gates.limits import Table
from floorline.gates.recording import (
    baseline_of,
    check_floors_file,
    destination,
    personal_data,
    todays_grader,
    write_recordings,
)
from floorline.gates.regrading import changed_grades, is_same_grader, regrade
from floorline.gates.report import announce_look, attend, conclude
from floorline.gates.rules import RULES, confirmed_recording
from floorline.model.baselines import Baseline, Fingerprints, Sidecar
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Basis, Limits
from floorline.model.report import Report
from floorline.model.suites import Project, Suite
from floorline.project import baselines
from floorline.project.baselines import load_baseline
from floorline.project.fingerprints import grader_changes
from floorline.project.selection import Selection, select
from floorline.project.slices import column_of
from floorline.project.suites import LoadedProject, LoadedSuite, own_metrics
from floorline.runs import plan
from floorline.runs.executor import Executor
from floorline.runs.offered import Offered, refuse_repeats, refuse_replays
from floorline.runs.plan import RunPlan

RUNS = 5
"""How many runs `calibrate` makes, and how many of the newest `record` keeps."""


@dataclass(frozen=True)
class Recorded(Judgement):
    """The judgement of a suite that has something to write."""

    baseline: Baseline | None = None
    limits: Limits | None = None


@dataclass(frozen=True)
class Refresh:
    """One of the two commands: the runs that it needs of a suite, and what it makes of them."""

    command: str
    plan: Callable[[LoadedSuite], RunPlan]
    work: Callable[[RunPlan, Executor], Judgement]


def calibration_plan(loaded: LoadedSuite, offered: Offered, asked: int | None) -> RunPlan:
    """A live suite reuses its recorded runs that are not stale, and makes more only if asked."""
    if given := offered.runs(loaded):
        return plan.offered(loaded, given)
    have = len(plan.kept_runs(loaded.payer or loaded, "live"))
    wanted = max(have, asked or (have if have > 1 else RUNS))
    return plan.fresh(loaded, range(wanted if loaded.can_repeat else 1), reuse="live")


def calibrate_suite(planned: RunPlan, executor: Executor, *, lower: bool) -> Judgement:
    loaded, suite = planned.loaded, planned.loaded.suite
    if len(planned.runs) < 2:
        raise _one_run()
    health = judge(loaded, _gather(planned, executor), Terms(quarantined=loaded.quarantined))
    if health.has_errors or health.graded is None:
        return health
    loaded = loaded.measuring(health.graded.runs)
    graded, columns = health.graded, _columns(loaded)
    slices = {k: v for k, v in graded.slices.items() if k == OVERALL or column_of(k) in columns}
    old = _baseline(loaded)
    before = old.sidecar if old else _sidecar(loaded)
    is_alike = before is not None and not grader_changes(loaded, before.fingerprints.grader)
    alike = before.calibrated if before and is_alike else None
    calibrated, carried = pinned(loaded, graded, columns, alike), {}
    if before and before.calibrated:
        then = before.calibrated, old.runs if old else graded.runs
        carried = carry_floors(loaded.limits, loaded, then, (calibrated, graded.runs))
    sample = Sample(graded.sample.ids, to_calibrate(loaded, graded, alike), slices)
    basis = _basis(loaded, graded)
    result = calibrate(
        sample,
        {name: loaded.metrics[name] for name in _metrics(loaded)},
        suite,
        basis=basis,
        confirm=suite.confirm if loaded.can_repeat else 1,
        existing=loaded.limits | {key: each.limit for key, each in carried.items()},
        previous=grade(loaded, *old.runs).sample if old else None,
        lower=lower,
    )
    return Recorded(
        [
            *health.findings,
            *moved_floors(suite.name, loaded.limits, carried),
            *result.findings,
            *([_seeds_unused(suite)] if suite.seeds and basis == "deterministic" else []),
        ],
        health.evidence,
        _with_floors(health.metrics, result),
        catches=rule_catches(loaded, sample, result.catches),
        baseline=baseline_of(loaded, graded, todays_grader(loaded), calibrated),
        limits=result.limits,
    )


def _with_floors(metrics: Table, result: Calibration) -> Table:
    table = {slice: dict(row) for slice, row in metrics.items()}
    for (slice, metric), limit in result.limits.items():
        if metric in table.get(slice, {}):
            table[slice][metric] = msgspec.structs.replace(
                table[slice][metric],
                floor=limit.floor,
                ceiling=limit.ceiling,
                basis=limit.basis,
                catches=result.catches.get((slice, metric)),
            )
    return table


def _gather(planned: RunPlan, executor: Executor) -> list[Run]:
    """The runs, or those up to the first unhealthy one that was made: the rest would be wasted."""
    runs = []
    for each in planned.runs:
        runs.append(executor.run(each))
        if each.kind != "offered" and not _is_healthy(planned.loaded, runs[-1]):
            break
    return runs


def _seeds_unused(suite: Suite) -> Finding:
    return Finding.note(
        "seeds-unused",
        f"{suite.name}: every seed gave the same outputs, so its floors leave no room for noise",
        "If training is random, pass it {seed} in `setup` or `args`, or read FLOORLINE_SEED.",
        suite=suite.name,
    )


def _one_run() -> DataError:
    return DataError(
        "too-few-runs",
        "one run gives no measured floor",
        details=[
            "A floor is sized by how much runs differ. Reading the same recording twice "
            "does not count as two runs."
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


def _is_healthy(loaded: LoadedSuite, run: Run) -> bool:
    graded = zip(loaded.cases, grade(loaded, run).grades[0], strict=True)
    lost = sum(each.tally is None and case.id not in loaded.quarantined for case, each in graded)
    halted = any(finding.level == "error" for finding in run.findings)
    return not halted and lost <= loaded.suite.allowance(len(loaded.cases))


def _basis(loaded: LoadedSuite, graded: Graded) -> Basis:
    """Deterministic only if an offline target is known to have run, and always gave the same."""
    if loaded.payer or not all(run.origin.ran for run in graded.runs):
        return "noise"
    results = [
        [
            ([record.output for record in run.records.get(case.id, ())], each.score)
            for case, each in zip(graded.cases, grades, strict=True)
        ]
        for run, grades in zip(graded.runs, graded.grades, strict=True)
    ]
    return "deterministic" if all(other == results[0] for other in results) else "noise"


def _baseline(loaded: LoadedSuite) -> Baseline | None:
    with contextlib.suppress(DataError):
        return load_baseline(loaded.project, loaded.suite)
    return None


def recording_plan(loaded: LoadedSuite, offered: Offered, new: int) -> RunPlan:
    """The newest recorded runs, if the fingerprint is unchanged, and then the new ones.

    A first recording that misses a floor is confirmed with more, as the gate would do.
    """
    if given := offered.runs(loaded):
        kept = plan.kept_runs(loaded, "all")
        refuse_repeats([*kept, *given])
        numbers = range(max(0, len(kept) - max(0, RUNS - len(given))), len(kept))
        earlier = plan.fresh(loaded, numbers, reuse="all").runs
        return RunPlan(loaded, [*earlier, *plan.offered(loaded, given, len(kept)).runs])
    if not loaded.can_repeat:
        return plan.fresh(loaded, reuse="all")
    have = len(plan.kept_runs(loaded.payer or loaded, "all"))
    numbers = range(max(0, have + new - max(RUNS, new)), have + new)
    return replace(plan.fresh(loaded, numbers, reuse="all"), can_repeat=not have)


def record_suite(planned: RunPlan, executor: Executor) -> Judgement:
    """The floors and the calibrated cases are left alone."""
    loaded, old = planned.loaded, _sidecar(planned.loaded)
    calibrated = completed(old.calibrated, loaded) if old and old.calibrated else None
    runs, away = _gather(planned, executor), Terms(quarantined=loaded.quarantined)
    if (health := judge(loaded, runs, away)).has_errors:
        return health
    replaced = _baseline(loaded)
    terms = replace(
        away,
        limits=loaded.limits,
        calibrated=calibrated if loaded.has_measured_floors else None,
        earlier=grade(loaded, *replaced.runs_for(loaded.inputs)) if replaced else None,
    )
    gated = judge(loaded, runs, terms, more_of(planned, executor), [*RULES, confirmed_recording])
    assert gated.graded is not None
    if len(gated.graded.runs) > len(runs) and (
        (health := judge(loaded, gated.graded.runs, away)).has_errors
    ):
        return health
    grader = _calibrating_grader(loaded, old) if old and calibrated else todays_grader(loaded)
    baseline = baseline_of(loaded, gated.graded, grader, calibrated)
    stale = freshness.stale_findings(loaded, freshness.of_calibration(loaded, baseline))
    # A recording is kept even when it is worse. It is for the gate to refuse it.
    kept = "The runs were recorded, and `floorline gate` will not pass them."
    findings = [f.as_warning(kept) if f.level == "error" else f for f in (*gated.findings, *stale)]
    return Recorded(findings, gated.evidence, gated.metrics, baseline=baseline)


def _calibrating_grader(loaded: LoadedSuite, old: Sidecar) -> Fingerprints:
    """A new recording replaces the outputs that show a changed grader, so that is written down."""
    stored, baseline = old.fingerprints, _baseline(loaded)
    is_same = is_same_grader(loaded, stored) and not any(
        part != "(grader)" for part, _, _ in grader_changes(loaded, stored.grader)
    )
    if is_same and baseline and changed_grades(loaded, baseline, regrade(loaded, baseline)):
        return msgspec.structs.replace(stored, grader=stored.grader | {"(grades)": "calibrated"})
    return stored


def _sidecar(loaded: LoadedSuite) -> Sidecar | None:
    with contextlib.suppress(DataError):
        return baselines.load_sidecar(loaded.project, loaded.suite)
    return None


def chosen_suites(
    suites: LoadedProject, offered: Offered, names: Sequence[str], tiers: Sequence[str]
) -> Selection:
    """The named suites; else those that `--from` has saved runs of; else the gated ones."""
    project = suites.project
    if offered.saved and not offered.files and not names:
        selection = Selection(
            [suite for suite in project.suites.values() if offered.link_for(project.chain(suite))]
        )
    else:
        selection = select(project, names, tiers, suites.tier)
        if not names:
            selection = selection.without(lambda suite: None if suite.gate else "not gated")
    offered.check_one_system(project, selection.suites)
    return selection


def refresh(
    job: Refresh,
    suites: LoadedProject,
    executor: Executor,
    offered: Offered,
    selection: Selection,
    save: Path | None,
) -> Report:
    """Run the suites, and write the files of those that are healthy."""
    project = suites.project
    folder = destination(project, job.command, save)
    check_floors_file(suites, folder)

    def one(loaded: LoadedSuite) -> Judgement:
        baselines.check_destination(folder, loaded.suite.name, project.root)
        link = offered.link_for(project.chain(loaded.suite))
        if offered.saved and not link:
            raise DataError(
                "foreign-run",
                "--from contains no run of this suite",
                remedy="Save one with `run --save`.",
            )
        freshness.check_watched(loaded)
        freshness.check_remade(loaded, offered.runs(loaded), suites.floors.waivers)
        refuse_replays([each.run for each in offered.saved if link and each.suite == link.name])
        notes = [] if link else announce_look(loaded, job.command, save)
        done = job.work(job.plan(loaded), executor)
        if isinstance(done, Recorded) and done.baseline:
            notes += personal_data(loaded, done.baseline)
        return done.plus(notes)

    def keep(payer: LoadedSuite) -> Judgement:
        baselines.check_destination(folder, payer.suite.name, project.root)
        return record_suite(plan.replayed(payer, executor.made(payer.suite)), executor)

    results = {suite.name: attend(suites, suite, one) for suite in selection.suites}
    results |= {p.name: attend(suites, p, keep) for p in _paid(project, executor, results)}
    done = {n: r for n, r in results.items() if isinstance(r, Recorded) and not r.has_errors}
    limits = {name: each.limits for name, each in done.items() if each.limits is not None}
    wrote = write_recordings(
        suites, folder, [r.baseline for r in done.values() if r.baseline], limits
    )
    summary = None
    if done and len(done) == len(results):
        home = "" if save is None else f"Copy them into {project.dir}/. "
        verb = "Calibrated" if limits else "Recorded"
        summary = f"{verb} {counted(len(done), 'suite')}. Review the files. {home}Commit them."
    report = conclude(job.command, project, executor, selection, results)
    return msgspec.structs.replace(report, wrote=wrote, summary=summary)


def _paid(project: Project, executor: Executor, results: Mapping[str, Judgement]) -> list[Suite]:
    """The live suites that were run only to feed others. `gate` will replay their baselines."""
    fed = (name for name, judgement in results.items() if not judgement.has_errors)
    payers = filter(None, (project.payer(project.suites[name]) for name in fed))
    return [
        payer
        for name, payer in {payer.name: payer for payer in payers}.items()
        if name not in results and any(run.source == "fresh" for run in executor.made(payer))
    ]
