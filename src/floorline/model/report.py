"""The one document that every command returns and every format renders.

It contains no clock and no absolute path, so the same results give the same bytes.
"""

import importlib
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from floorline.errors import VerdictError
from floorline.model.cases import Source, Spend
from floorline.model.comparison import Comparison, Delta
from floorline.model.findings import Finding
from floorline.model.floors import Basis, Waiver
from floorline.model.grades import GraderVerdict, State, Tier
from floorline.model.plots import Plot
from floorline.model.targets import Lane
from floorline.model.tool_results import Proof, RepoAudit, Search

# Scenario by arm, for suites that have arms.


class Cell(Struct):
    """One case in one arm: how many of its scored trials passed."""

    passed: int
    trials: int
    expect_fail: bool = False


class Grid(Struct):
    """`rows` goes from case id to arm."""

    suite: str
    arms: list[str]
    rows: dict[str, dict[str, Cell]]


FORMAT = 1
Verdict = Literal["pass", "regression", "cannot_judge", "measured"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "measured": 0, "regression": 1, "cannot_judge": 3}


class Health(Struct):
    """Every case is in exactly one state."""

    cases: int = 0
    scored: int = 0
    errored: int = 0
    unscored: int = 0
    unscorable: int = 0
    deferred: int = 0

    @property
    def unjudged(self) -> int:
        return self.errored + self.unscored + self.unscorable

    def __str__(self) -> str:
        return (
            f"{self.scored} scored, {self.errored} errored, {self.unscored} unscored, "
            f"{self.unscorable} unscorable, {self.deferred} deferred"
        )


class Measurement(Struct, omit_defaults=True):
    """One metric in one slice. `low` and `high` bound its 95% interval.

    `floor` is the one applied; `written_floor` is set when floors.toml holds another, because
    cases or confirming runs were missing. `holds` is None when no limit was judged. `runs` and
    `baseline_runs` give each run's value; `catches` is the smallest drop reliably caught.
    Where `lower_is_better`, the ceiling takes the floor's part, and `catches` is a rise.
    """

    value: float | None
    n: int
    low: float | None = None
    high: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    written_floor: float | None = None
    written_ceiling: float | None = None
    basis: Basis | None = None
    holds: bool | None = None
    runs: list[float | None] = []
    baseline: float | None = None
    baseline_runs: list[float | None] = []
    catches: float | None = None
    lower_is_better: bool = False


class Attempt(Struct, omit_defaults=True, gc=False):
    """One trial of a case in one run, both counted from 1.

    With `same_as`, all else is as in the attempt at that place in the list, counted from 0.
    """

    run: int
    trial: int
    passed: bool
    same_as: int | None = None
    state: State = "scored"
    score: float | None = None
    output: Any = None
    reason: str = ""
    details: Any = None
    extra: dict[str, Any] | None = None
    graders: dict[str, GraderVerdict] = {}
    context: Any = None


class CaseResult(Struct, omit_defaults=True, gc=False):
    """One case as a report shows it, from the first run in which it did worst.

    `change` compares it with the baseline, whose output is `before`: `broken` passed in every
    baseline run and now fails, `flaky` fails now but passed only some, `fixed` never passed and
    now does, and `added` is newer than the calibration. `attempts` has every run and trial, unless
    there is one trial a run and all gave the same.
    """

    id: str
    state: State
    passed: bool
    score: float | None = None
    input: Any = None
    expected: Any = None
    output: Any = None
    reason: str = ""
    slices: list[str] = []
    details: Any = None
    extra: dict[str, Any] | None = None
    change: Literal["broken", "flaky", "fixed", "added"] | None = None
    before: Any = None
    graders: dict[str, GraderVerdict] = {}
    context: Any = None
    attempts: list[Attempt] = []


class Disagreement(Struct, omit_defaults=True):
    """An output that a person called `good`, or not, and the grader the opposite."""

    case: str
    good: bool
    note: str = ""
    author: str = ""
    overrules: bool = False


class Estimate(Struct):
    """The share of outputs that people would pass, and its 95% interval, from `labels` drawn at
    random. `judged` is the grader's share, and `to_halve` more labels would halve the interval."""

    judged: float
    value: float
    low: float
    high: float
    labels: int
    to_halve: int


class Agreement(Struct, omit_defaults=True):
    """The grader's agreement with people's `labels`.

    People marked `bad` outputs as bad, and the grader failed `caught` of those. `outdated` labels
    are on outputs that it has not graded as it is now. `criteria` has the kappa on each criterion.
    """

    labels: int
    bad: int
    caught: int
    kappa: float | None
    criteria: dict[str, float | None] = {}
    outdated: int = 0
    disagreements: list[Disagreement] = []
    estimate: Estimate | None = None


class Changes(Struct):
    """The ids of the cases that broke and that were fixed, as `CaseResult.change` means it."""

    against: Literal["base", "baseline"]
    broken: list[str]
    fixed: list[str]


class SuiteReport(Struct, kw_only=True, omit_defaults=True):
    """`metrics` goes from slice to metric name; `confusion` from gold label to output label.

    `cases` puts the cases that need attention first; past a limit the rest are only counted, in
    `cases_left_out`. `rerun` is the command that runs one case again, without the case's id.
    `catches` has, for each rule, how many steady cases must break for it to fail reliably.
    """

    verdict: Verdict
    source: Source
    runs: int
    tier: Tier
    lane: Lane
    gated: bool = True
    health: Health
    excluded: int = 0
    added: int = 0
    metrics: dict[str, dict[str, Measurement]]
    confusion: dict[str, dict[str, int]] = {}
    plots: list[Plot] = []
    spend: Spend | None = None
    rerun: str | None = None
    cases: list[CaseResult] = []
    cases_left_out: int = 0
    changes: Changes | None = None
    catches: dict[str, int] = {}
    agreement: Agreement | None = None


class Tiers(Struct):
    """The tiers that were checked, and those that have a suite but were not."""

    ran: list[Tier]
    not_run: list[Tier]


class Report(Struct, kw_only=True, omit_defaults=True):
    """`skipped` gives the reason for each suite that was left out; `wrote` names files written.

    `summary` is a sentence for commands whose result is not a table of suites. `calls` are those
    that a dry run counted for each suite.
    """

    format: int
    verdict: Verdict
    command: str
    summary: str | None = None
    suites: dict[str, SuiteReport]
    findings: list[Finding]
    tiers: Tiers | None = None
    skipped: dict[str, str] = {}
    waivers: list[Waiver] = []
    wrote: list[str] = []
    calls: dict[str, int] | None = None
    grids: list[Grid] = []
    paired: int | None = None
    deltas: dict[str, dict[str, Delta]] | None = None
    comparison: Comparison | None = None
    paired_cases: list[CaseResult] = []
    proofs: dict[str, Proof] | None = None
    repos: list[RepoAudit] | None = None
    improved: bool | None = None
    search: Search | None = None

    @classmethod
    def of(
        cls,
        command: str,
        findings: Sequence[Finding],
        suites: dict[str, SuiteReport] | None = None,
        *,
        judged: bool = True,
        strict: bool = False,
        summary: str | None = None,
    ) -> "Report":
        """A report whose verdict follows from its findings, with errors first."""
        order = {"error": 0, "warning": 1, "note": 2}
        return cls(
            format=FORMAT,
            verdict=verdict_of(findings, judged=judged, strict=strict),
            command=command,
            summary=summary,
            suites=suites or {},
            findings=sorted(findings, key=lambda finding: order[finding.level]),
        )

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_json(self) -> str:
        """What `--format json` prints."""
        text = msgspec.json.format(msgspec.json.encode(self), indent=2).decode() + "\n"
        # A CI runner obeys `##[name]` anywhere in a line. The escape parses to the same text.
        return text.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[")

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])

    def cases_frame(self) -> Any:
        """A pandas frame with a row for each suite and case."""
        return _notebook().cases_frame(self)

    def metrics_frame(self) -> Any:
        """A pandas frame with a row for each suite, slice and metric."""
        return _notebook().metrics_frame(self)

    def deltas_frame(self) -> Any:
        """Of `compare`: a pandas frame with a row for each slice and metric, B against A."""
        return _notebook().deltas_frame(self)

    def _repr_html_(self) -> Any:
        return _notebook().as_html(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(_notebook().as_text(self))

    def raise_for_verdict(self) -> None:
        """Raise `VerdictError`, with the gate's own messages, unless the exit code is 0."""
        __tracebackhide__ = True
        if self.exit_code:
            grave = [finding for finding in self.findings if finding.level != "note"]
            raise VerdictError("\n".join(line for finding in grave for line in finding.lines()))


def _notebook() -> Any:
    """Rendering belongs to a layer above this one, so the module is named and not imported."""
    return importlib.import_module("floorline.reports.notebook")


def verdict_of(
    findings: Sequence[Finding], *, judged: bool = True, strict: bool = False
) -> Verdict:
    """A regression outranks `cannot_judge`. With no error and no limit, it is `measured`."""
    forced = {finding.verdict for finding in findings}
    if "regression" in forced:
        return "regression"
    if "cannot_judge" in forced or (strict and any(f.level == "warning" for f in findings)):
        return "cannot_judge"
    return "pass" if judged else "measured"
