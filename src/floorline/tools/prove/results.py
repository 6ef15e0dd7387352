"""The result of one probe: a row of the proof, and the findings that go with it."""

from collections.abc import Sequence
from typing import NamedTuple

from floorline.model.findings import Finding
from floorline.model.tool_results import Probe

MOST_IDS = 100


class ProbeResult(NamedTuple):
    probe: Probe
    findings: Sequence[Finding] = ()


def held(name: str, outcome: str, *remarks: Finding) -> ProbeResult:
    return ProbeResult(Probe(name, True, outcome), remarks)


def failed(name: str, outcome: str, *findings: Finding) -> ProbeResult:
    return ProbeResult(Probe(name, False, outcome), findings)


def untried(name: str, why: str, *findings: Finding) -> ProbeResult:
    return ProbeResult(Probe(name, None, why), findings)


def errors(findings: Sequence[Finding], verdict: str | None = None) -> list[Finding]:
    """Those that force `verdict`, or with none any verdict at all."""
    return [f for f in findings if f.level == "error" and verdict in (None, f.verdict)]


def missed(findings: Sequence[Finding]) -> list[Finding]:
    """The only findings that count as a detection."""
    return [f for f in findings if f.code in ("below-floor", "above-ceiling")]


def gist(finding: Finding) -> str:
    """The message, without the name of its suite."""
    return finding.message.removeprefix(f"{finding.suite}: ")
