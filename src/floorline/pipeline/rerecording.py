"""Refreshing one suite's baseline, with its floors and calibrated cases left alone."""

import contextlib

import msgspec

from floorline.errors import DataError
from floorline.model.baselines import Sidecar
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.pipeline import freshness
from floorline.pipeline.assessing import Outcome, Terms, assess
from floorline.pipeline.calibrating import Refreshed, gather
from floorline.pipeline.gating import can_repeat
from floorline.pipeline.offered import refuse_repeats
from floorline.pipeline.recording import baseline_of
from floorline.pipeline.supply import Supply
from floorline.project.baselines import load_sidecar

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
