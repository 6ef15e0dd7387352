"""All the probes of one suite that need no target, in order."""

from collections.abc import Iterable, Iterator

import msgspec

from floorline.errors import DataError
from floorline.gates.report import check_scenarios
from floorline.graders.several import Several
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.model.targets import OutputsSpec
from floorline.model.tool_results import Breach, Proof
from floorline.project.baselines import fix_command
from floorline.project.collector import paused
from floorline.project.suites import LoadedProject
from floorline.tools.prove.answers import right_answers
from floorline.tools.prove.gaps import dropped_rows, empty_run, removed_sidecar
from floorline.tools.prove.golden_repo import untouched_repo_fails
from floorline.tools.prove.graders import Graders, OneGrader
from floorline.tools.prove.limits import LimitProbe, every_limit_trips
from floorline.tools.prove.results import ProbeResult, errors, untried
from floorline.tools.prove.simulation import SimulatedGate
from floorline.tools.prove.totals import probes_of_totals


def prove_suite(loader: LoadedProject, suite: Suite) -> tuple[Proof, list[Finding]]:
    """The gate is proven unless a finding is an error. Bad data is such a finding."""
    proof = Proof([])
    with paused():
        return proof, entered(proof, suite, _probes(loader, suite, proof.limits))


def entered(proof: Proof, suite: Suite, results: Iterable[ProbeResult]) -> list[Finding]:
    """Add the results to the proof, stopping at a DataError, and return their findings."""
    findings: list[Finding] = []
    try:
        for result in results:
            proof.probes.append(result.probe)
            findings += result.findings
    except DataError as error:
        findings.append(Finding.from_error(error, suite.name))
    return [msgspec.structs.replace(finding, suite=suite.name) for finding in findings]


def _simulated(loader: LoadedProject, suite: Suite) -> tuple[SimulatedGate, list[Finding]]:
    """Only the target needs the cases' input, so a gold set can be proven before it has one."""
    try:
        loader.load(suite)
    except DataError as error:
        if error.code != "missing-column" or not suite.target.runs:
            raise
        unrun = msgspec.structs.replace(suite, target=OutputsSpec())
        suites = loader.project.suites | {suite.name: unrun}
        project = msgspec.structs.replace(loader.project, suites=suites)
        message = f"{suite.name}: the target cannot be run yet: {error}"
        warning = Finding.warning("no-input", message, error.remedy, details=error.details)
        return SimulatedGate(LoadedProject(project, loader.release, loader.floors), unrun), [
            warning
        ]
    return SimulatedGate(loader, suite), []


def _probes(loader: LoadedProject, suite: Suite, breaches: list[Breach]) -> Iterator[ProbeResult]:
    """The other probes start from a perfect run, so they wait until the gate can judge one."""
    gate, warnings = _simulated(loader, suite)
    check_scenarios(gate.loaded)
    whole = gate.real.grader
    if not whole.has_cases:
        yield from probes_of_totals(gate, breaches) if gate.loaded.limits else [_unfloored(gate)]
        return
    graders = Graders(gate, whole.parts) if isinstance(whole, Several) else OneGrader(gate)
    sheets = graders.sheets
    perfect = gate.judge(right_answers(sheets))
    accepted = graders.right_answers_pass(perfect)
    yield ProbeResult(accepted.probe, [*warnings, *accepted.findings])
    if not accepted.probe.holds and not any(sheet.right.is_perfect for sheet in sheets):
        return
    yield from graders.wrong_answers_lose()
    if errors(perfect.findings, "cannot_judge"):
        return
    assert perfect.graded is not None and perfect.evidence is not None
    if gate.loaded.limits:
        breaches += LimitProbe(gate, sheets, perfect.graded.sample).breaches()
        yield every_limit_trips(gate.suite.name, breaches)
        yield from graders.lazy_systems()
        yield dropped_rows(gate, sheets, perfect.evidence.worst[0])
        yield empty_run(gate)
        yield removed_sidecar(gate)
    else:
        yield _unfloored(gate)
    for tested, own in graders.in_workspace():
        yield untouched_repo_fails(tested, [sheet.case for sheet in own if sheet.is_scored])


def _unfloored(gate: SimulatedGate) -> ProbeResult:
    command = fix_command("calibrate", gate.loaded.project, gate.suite)
    finding = Finding.unjudged(
        "no-floors",
        f"{gate.suite.name}: it has no floor, so there is no gate to prove",
        f"Measure floors with `{command}`, or declare one in floors.toml.",
    )
    return untried("every limit", "there is none", finding)
