"""`prove`: show that the gate can fail, and that it accepts right answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from floorline.errors import DataError, UsageError, counted
from floorline.gates.report import concealed_report, nothing_to_check
from floorline.gates.suite import unmatched_floors
from floorline.model.findings import Finding
from floorline.model.grades import Tier
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.model.tool_results import Proof
from floorline.project.config import StrPath, load_project
from floorline.project.selection import select
from floorline.project.suites import LoadedProject
from floorline.runs.job import Log, RunOptions
from floorline.tools.prove.probes import entered, prove_suite
from floorline.tools.prove.rehearsals import Patch, Rehearsals
from floorline.tools.prove.results import ProbeResult, errors


def prove(
    *suites: str,
    config: StrPath | None = None,
    tiers: Sequence[str] = (),
    patch: StrPath | None = None,
    breaks: str | None = None,
    rehearse: bool = True,
    strict: bool = False,
    live: bool = False,
    release: str | None = None,
    log: Log | None = None,
) -> Report:
    """Probe the named suites, or all that are gated and not held out. Nothing is written.

    With `rehearse`, the suites' own rehearsals are run too. `patch` is one more, which must turn
    the slice `breaks` red (by default, any) in at least one of the suites.
    """
    if breaks is not None and patch is None:
        raise UsageError("bad-flag", "--breaks needs --patch", remedy="Name the patch to rehearse.")
    project = load_project(config)
    proofs: dict[str, Proof] = {}
    loader = LoadedProject(project, release)
    selection = select(project, suites, tiers or get_args(Tier), loader.tier).without(
        lambda suite: None if suite.gate else "it has gate = false, so it cannot fail"
    )
    findings = unmatched_floors(loader)
    findings += [] if selection.suites else [nothing_to_check(selection)]
    rehearsals = Rehearsals(loader, RunOptions(live=live, release=release, log=log))
    for suite in selection.suites:
        proofs[suite.name], found = prove_suite(loader, suite)
        own = rehearsals.configured(suite) if rehearse else ()
        findings += found + entered(proofs[suite.name], suite, own)
    if patch is not None and selection.suites:
        findings += _try_patch(rehearsals, selection.suites, Path(patch), breaks, proofs)
    report = Report.of("prove", findings, strict=strict, summary=_summary(proofs, findings))
    report.proofs, report.skipped = proofs, selection.skipped
    return concealed_report(report, project)


def _try_patch(
    rehearsals: Rehearsals,
    suites: Sequence[Suite],
    path: Path,
    breaks: str | None,
    proofs: dict[str, Proof],
) -> list[Finding]:
    """The patch counts as caught if any one suite fails, since that blocks a merge."""
    try:
        patch = Patch.read(path.absolute(), rehearsals.loader.project.root)
    except DataError as error:
        return [Finding.from_error(error)]
    barred = {suite.name: why for suite in suites if (why := rehearsals.why_not(suite))}
    if len(barred) == len(suites):
        message = f"no suite can be run with {patch.name}"
        details = [f"{name}: {why}" for name, why in barred.items()]
        remedy = "Add --live, or name an offline suite."
        return [Finding.unjudged("not-rehearsed", message, remedy, details=details)]

    def attempt(suite: Suite) -> Iterator[ProbeResult]:
        yield rehearsals.rehearse(suite, patch, breaks)

    findings: list[Finding] = []
    tried: dict[str, Proof] = {}
    for suite in (suite for suite in suites if suite.name not in barred):
        found = entered(tried.setdefault(suite.name, Proof([])), suite, attempt(suite))
        if not found:
            proofs[suite.name].probes += tried[suite.name].probes
            return []
        findings += found
    for name, proof in tried.items():
        proofs[name].probes += proof.probes
    return findings


def _summary(proofs: dict[str, Proof], findings: Sequence[Finding]) -> str | None:
    tried = [p.holds for proof in proofs.values() for p in proof.probes if p.holds is not None]
    if not tried:
        return None
    said = f"{sum(tried):,} of {counted(len(tried), 'probe')} held"
    rest = "; others could not be tried" if errors(findings, "cannot_judge") else ""
    return f"{said}, in {counted(len(proofs), 'suite')}{rest}."
