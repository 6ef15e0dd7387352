"""Whether the gate refuses a run with rows missing, and a baseline without its sidecar."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted
from floorline.model.baselines import Baseline, Fingerprints, Sidecar
from floorline.model.cases import Origin, Record
from floorline.model.findings import Finding
from floorline.model.report import Health
from floorline.pipeline.gating import standing
from floorline.pipeline.supply import Supply
from floorline.project import baselines
from floorline.project.files import write_whole, writing
from floorline.proving.answers import Sheet, right_answers
from floorline.proving.bench import Bench
from floorline.proving.results import Result, errors, failed, gist, held, untried

_DROPPED, _EMPTY, _SIDECAR = "rows dropped", "empty run", "sidecar removed"


def dropped_rows(bench: Bench, sheets: Sequence[Sheet], health: Health) -> Result:
    """Drop one row more than is allowed, but never the last: `health` is the perfect run's."""
    suite = bench.suite
    due = [at for at, s in enumerate(sheets) if s.is_scored and bench.is_calibrated(s.case.id)]
    allowed = suite.allowance(health.cases - health.deferred) - health.unjudged
    gone = due[: min(allowed + 1, len(due) - 1)]
    if not gone:
        return untried(_DROPPED, "there is only one case")
    answers: list[Record | None] = [*right_answers(sheets)]
    for at in gone:
        answers[at] = None
    outcome, rows = bench.judge(answers), counted(len(gone), "missing row")
    if errors(outcome.findings, "cannot_judge"):
        return held(_DROPPED, f"{rows} of {len(due):,}: refused")
    assert outcome.graded is not None
    grades = [outcome.graded.grades[0][at] for at in gone]
    if all(grade.state == "scored" and not grade.ok for grade in grades):
        return held(_DROPPED, f"{rows} of {len(due):,}: scored as wrong")
    return _accepted(bench, _DROPPED, f"a run with {rows} of {len(due):,}")


def empty_run(bench: Bench) -> Result:
    objections = errors(bench.judge([None] * len(bench.loaded.cases)).findings)
    if not objections:
        return _accepted(bench, _EMPTY, "a run with no output at all")
    is_red = objections[0].verdict == "regression"
    return held(_EMPTY, f"red: {gist(objections[0])}" if is_red else "refused")


def _accepted(bench: Bench, probe: str, run: str) -> Result:
    suite = bench.suite
    remedy = (
        'Under on_missing = "fail" a missing output must lose, and a floor must notice.'
        if suite.on_missing == "fail"
        else f"Narrow max_unjudged, which is {suite.max_unjudged}."
    )
    finding = Finding.worse("gap-accepted", f"{suite.name}: the gate accepts {run}", remedy)
    return failed(probe, f"the gate accepts {run}", finding)


def removed_sidecar(bench: Bench) -> Result:
    """On a baseline written for the purpose, in a temporary folder, so that none is needed."""
    supply, suite = bench.supply, bench.suite
    root = supply.project.root
    with writing(Path("the temp folder"), Path()), tempfile.TemporaryDirectory() as folder:
        project = msgspec.structs.replace(supply.project, dir=folder)
        write_whole(baselines.files_of(_token_baseline(bench), project.evals), root)
        baselines.load_baseline(project, suite)  # whole, it is accepted
        baselines.sidecar_path(project.evals, suite.name).unlink()
        try:
            standing(Supply(project, supply.floors, supply.options), suite, supply.payer(suite))
        except DataError as error:
            if error.code != "stale-baseline":
                raise
            return held(_SIDECAR, "refused")
    said = "the gate accepts a baseline without its sidecar"
    remedy = "This is a fault in floorline. Report it."
    return failed(_SIDECAR, said, Finding.worse("gap-accepted", f"{suite.name}: {said}", remedy))


def _token_baseline(bench: Bench) -> Baseline:
    sidecar = Sidecar(
        format=baselines.FORMAT,
        suite=bench.suite.name,
        fingerprints=Fingerprints({}, {}),
        runs=[Origin()],
        metrics={},
        calibrated=None,
    )
    cases = bench.loaded.cases
    return Baseline(sidecar, {cases[0].id: ""}, [bench.run([Record("")] * len(cases))])
