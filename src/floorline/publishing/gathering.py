"""The figures of the committed baselines, graded afresh and checked as the gate checks them."""

from dataclasses import dataclass, field

import msgspec

from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.pipeline import gating
from floorline.pipeline.assessing import Outcome
from floorline.pipeline.closing import attend
from floorline.pipeline.supply import Supply
from floorline.project.baselines import has_baseline, mend
from floorline.project.digests import digest
from floorline.publishing.published import FORMAT, GENERATOR, Figure, Published, PublishedSuite


@dataclass
class Gathering:
    """`published` may be used only if no finding is an error."""

    supply: Supply
    published: Published = field(default_factory=lambda: Published(FORMAT, GENERATOR, {}))
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def gather(self) -> None:
        project = self.supply.project
        for name, suite in project.suites.items():
            limits = self.supply.floors.suites.get(name, {}).values()
            if has_baseline(project, suite) or any(limit.is_measured for limit in limits):
                self.outcomes[name] = attend(self.supply, suite, self._suite)
                self.findings += self.outcomes[name].findings
            else:
                self.skipped[name] = f"it has no baseline; run `{mend('record', project, suite)}`"
        if not self.outcomes:
            self.findings.append(
                Finding.unjudged(
                    "nothing-to-publish",
                    "no suite has a committed baseline",
                    "Run `floorline calibrate`, then publish.",
                )
            )

    def _suite(self, suite: Suite) -> Outcome:
        outcome, baseline = gating.published(self.supply, suite)
        outcome.findings = [_as_warning(finding) for finding in outcome.findings]
        assert outcome.report is not None
        made = baseline.sidecar.fingerprints
        self.published.suites[suite.name] = PublishedSuite(
            runs=outcome.report.runs,
            fingerprint={"target": digest(made.target), "grader": digest(made.grader)},
            metrics={
                slice: {
                    metric: msgspec.convert(found, Figure, from_attributes=True)
                    for metric, found in row.items()
                }
                for slice, row in outcome.report.metrics.items()
            },
        )
        return outcome


def _as_warning(finding: Finding) -> Finding:
    """A figure below its floor is still true. Failing on it is the gate's job."""
    if finding.verdict != "regression":
        return finding
    return msgspec.structs.replace(finding, level="warning", verdict=None)
