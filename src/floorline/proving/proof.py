"""All the probes of one suite that need no target."""

from collections.abc import Iterable, Iterator

import msgspec

from floorline.errors import DataError
from floorline.model.findings import Finding
from floorline.model.proofs import Breach, Proof
from floorline.model.suites import Suite
from floorline.model.targets import OutputsSpec
from floorline.pipeline.scenarios import check_scenarios
from floorline.pipeline.supply import Supply
from floorline.project.baselines import mend
from floorline.project.collector import paused
from floorline.proving import refusals
from floorline.proving.answers import right_answers, sheets_of
from floorline.proving.bench import Bench
from floorline.proving.breaching import Breaching, every_limit_trips
from floorline.proving.golden import untouched_repo_fails
from floorline.proving.grading import right_answers_pass, wrong_answers_lose
from floorline.proving.lazy import lazy_systems
from floorline.proving.results import Result, errors, untried


def prove_suite(supply: Supply, suite: Suite) -> tuple[Proof, list[Finding]]:
    """The gate is proven unless a finding is an error. Bad data is such a finding."""
    proof = Proof([])
    with paused():
        return proof, entered(proof, suite, _probes(supply, suite, proof.limits))


def entered(proof: Proof, suite: Suite, results: Iterable[Result]) -> list[Finding]:
    """Add the results to the proof, as far as the data lets them be had; give their findings."""
    findings: list[Finding] = []
    try:
        for result in results:
            proof.probes.append(result.probe)
            findings += result.findings
    except DataError as error:
        findings.append(Finding.from_error(error, suite.name))
    return [msgspec.structs.replace(finding, suite=suite.name) for finding in findings]


def _bench(supply: Supply, suite: Suite) -> tuple[Bench, list[Finding]]:
    """Only the target needs the cases' input, so a gold set can be proven before it has one."""
    try:
        supply.loaded(suite)
    except DataError as error:
        if error.code != "missing-column" or not suite.target.runs:
            raise
        unrun = msgspec.structs.replace(suite, target=OutputsSpec())
        suites = supply.project.suites | {suite.name: unrun}
        project = msgspec.structs.replace(supply.project, suites=suites)
        message = f"{suite.name}: the target cannot be run yet: {error}"
        warning = Finding.warning("no-input", message, error.remedy, details=error.details)
        return Bench(Supply(project, supply.floors, supply.options), unrun), [warning]
    return Bench(supply, suite), []


def _probes(supply: Supply, suite: Suite, breaches: list[Breach]) -> Iterator[Result]:
    """The other probes start from a perfect run, so they wait until the gate can judge one."""
    bench, warnings = _bench(supply, suite)
    check_scenarios(bench.loaded)
    sheets = sheets_of(bench)
    perfect = bench.judge(right_answers(sheets))
    accepted = right_answers_pass(bench, sheets, perfect)
    yield Result(accepted.probe, [*warnings, *accepted.findings])
    if not accepted.probe.holds and not any(sheet.right.is_perfect for sheet in sheets):
        return
    yield wrong_answers_lose(bench, sheets)
    if errors(perfect.findings, "cannot_judge"):
        return
    assert perfect.graded is not None and perfect.report is not None
    if bench.loaded.limits:
        breaches += Breaching(bench, sheets, perfect.graded.sample).breaches()
        yield every_limit_trips(bench.suite.name, breaches)
        yield from lazy_systems(bench, sheets)
        yield refusals.dropped_rows(bench, sheets, perfect.report.health)
        yield refusals.empty_run(bench)
        yield refusals.removed_sidecar(bench)
    else:
        yield _unfloored(bench)
    if bench.loaded.grader.name == "integration":
        yield untouched_repo_fails(bench, [sheet.case for sheet in sheets if sheet.is_scored])


def _unfloored(bench: Bench) -> Result:
    command = mend("calibrate", bench.loaded.project, bench.suite)
    finding = Finding.unjudged(
        "no-floors",
        f"{bench.suite.name}: it has no floor, so there is no gate to prove",
        f"Measure floors with `{command}`, or declare one in floors.toml.",
    )
    return untried("every limit", "there is none", finding)
