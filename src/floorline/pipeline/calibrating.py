"""Calibrating one suite: gathering distinct, healthy runs, and measuring floors on them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from floorline.errors import DataError
from floorline.judging.calibrate import calibrate
from floorline.judging.grading import Graded
from floorline.judging.sample import Sample
from floorline.judging.slices import column_of
from floorline.model.baselines import Baseline
from floorline.model.cases import Run
from floorline.model.floors import OVERALL, Basis, Limits
from floorline.model.suites import Suite
from floorline.pipeline.assessing import Outcome, assess
from floorline.pipeline.gating import can_repeat
from floorline.pipeline.loading import Loaded, own_metrics
from floorline.pipeline.recording import baseline_of, pinned
from floorline.pipeline.supply import Supply
from floorline.project.baselines import load_baseline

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


def _is_healthy(loaded: Loaded, run: Run) -> bool:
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


def _measured(loaded: Loaded) -> list[tuple[str, str]]:
    return [key for key, limit in loaded.limits.items() if limit.is_measured]


def _columns(loaded: Loaded) -> list[str]:
    """A column or metric that only a declared limit names gets no measured floors."""
    measured = (column_of(slice) for slice, _ in _measured(loaded))
    return list(dict.fromkeys([*loaded.suite.slices, *filter(None, measured)]))


def _metrics(loaded: Loaded) -> list[str]:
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


def _previous(loaded: Loaded) -> Sample | None:
    with contextlib.suppress(DataError):
        return loaded.grade(*load_baseline(loaded.project, loaded.suite).runs).sample
    return None
