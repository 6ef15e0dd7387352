"""Whether the gate refuses a run with rows missing, and a baseline without its sidecar."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted
from floorline.files import write_whole, writing
from floorline.gates.freshness import standing
from floorline.model.baselines import Baseline, Fingerprints, Sidecar
from floorline.model.cases import Origin, Record
from floorline.model.findings import Finding
from floorline.model.report import Health
from floorline.project import baselines
from floorline.project.baseline_format import FORMAT
from floorline.project.suites import LoadedProject
from floorline.tools.prove.answers import CaseAnswers, right_answers
from floorline.tools.prove.results import ProbeResult, errors, failed, gist, held, untried
from floorline.tools.prove.simulation import SimulatedGate

_DROPPED, _EMPTY_RUN, _SIDECAR = "rows dropped", "empty run", "sidecar removed"


def dropped_rows(gate: SimulatedGate, sheets: Sequence[CaseAnswers], health: Health) -> ProbeResult:
    """Drop one row more than is allowed, but never the last: `health` is the perfect run's."""
    suite = gate.suite
    due = [at for at, s in enumerate(sheets) if s.is_scored and gate.is_calibrated(s.case.id)]
    allowed = suite.allowance(health.cases - health.deferred) - health.unjudged
    gone = due[: min(allowed + 1, len(due) - 1)]
    if not gone:
        return untried(_DROPPED, "there is only one case")
    answers: list[Record | None] = [*right_answers(sheets)]
    for at in gone:
        answers[at] = None
    judgement, rows = gate.judge(answers), counted(len(gone), "missing row")
    if errors(judgement.findings, "cannot_judge"):
        return held(_DROPPED, f"{rows} of {len(due):,}: refused")
    assert judgement.graded is not None
    grades = [judgement.graded.grades[0][at] for at in gone]
    if all(grade.state == "scored" and not grade.ok for grade in grades):
        return held(_DROPPED, f"{rows} of {len(due):,}: scored as wrong")
    return accepted(gate, _DROPPED, f"a run with {rows} of {len(due):,}")


def empty_run(gate: SimulatedGate) -> ProbeResult:
    objections = errors(gate.judge([None] * len(gate.loaded.cases)).findings)
    if not objections:
        return accepted(gate, _EMPTY_RUN, "a run with no output at all")
    is_red = objections[0].verdict == "regression"
    return held(_EMPTY_RUN, f"red: {gist(objections[0])}" if is_red else "refused")


def accepted(gate: SimulatedGate, probe: str, run: str) -> ProbeResult:
    suite = gate.suite
    remedy = (
        'Under on_missing = "fail" a missing output must score as wrong and make a floor fail.'
        if suite.on_missing == "fail"
        else f"Lower max_unjudged, which is {suite.max_unjudged}."
    )
    finding = Finding.worse("gap-accepted", f"{suite.name}: the gate accepts {run}", remedy)
    return failed(probe, f"the gate accepts {run}", finding)


def removed_sidecar(gate: SimulatedGate) -> ProbeResult:
    """On a baseline written for the purpose, in a temporary folder, so that none is needed."""
    loader, suite = gate.loader, gate.suite
    root = loader.project.root
    with writing(Path("the temp folder"), Path()), tempfile.TemporaryDirectory() as folder:
        project = msgspec.structs.replace(loader.project, dir=folder)
        write_whole(baselines.files_of(_token_baseline(gate), project.evals), root)
        baselines.load_baseline(project, suite)  # whole, it is accepted
        baselines.sidecar_path(project.evals, baselines.stored_name(project, suite.name)).unlink()
        try:
            moved = LoadedProject(project, loader.release, loader.floors).load(suite)
            standing(moved, moved.payer)
        except DataError as error:
            if error.code != "stale-baseline":
                raise
            return held(_SIDECAR, "refused")
    said = "the gate accepts a baseline without its sidecar"
    remedy = "This is a bug in floorline. Report it."
    return failed(_SIDECAR, said, Finding.worse("gap-accepted", f"{suite.name}: {said}", remedy))


def _token_baseline(gate: SimulatedGate) -> Baseline:
    sidecar = Sidecar(
        format=FORMAT,
        suite=gate.suite.name,
        fingerprints=Fingerprints({}, {}),
        runs=[Origin()],
        metrics={},
        calibrated=None,
    )
    cases = gate.loaded.cases
    return Baseline(sidecar, {cases[0].id: ""}, [gate.run([Record("")] * len(cases))])
