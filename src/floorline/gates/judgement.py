"""From a suite's runs to its report: health first, then the limits, confirmed where missed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from floorline.errors import counted, listed
from floorline.gates import limits as shortfalls
from floorline.gates.casebook import Before, Casebook
from floorline.gates.graded import Graded, Sample
from floorline.gates.health import health_findings, missing_under_ceiling, worst_run
from floorline.gates.limits import (
    Check,
    Table,
    check_limits,
    measure,
    needs_repeat,
    table,
    with_limit,
)
from floorline.model.baselines import Calibrated
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Limits, Waiver
from floorline.model.grades import Grade
from floorline.model.report import Health, SuiteReport, verdict_of
from floorline.project.baselines import fix_command
from floorline.project.suites import LoadedSuite, check_columns, known_metrics


@dataclass
class Outcome:
    """What became of one suite. It has no report if it could not even be run."""

    findings: list[Finding]
    report: SuiteReport | None = None
    graded: Graded | None = None
    waivers: Sequence[Waiver] = field(default=(), kw_only=True)

    @property
    def has_errors(self) -> bool:
        return any(finding.level == "error" for finding in self.findings)

    def withhold_verdict(self, obstacles: Sequence[Finding]) -> None:
        """Take back what was said of quality, since the grades cannot be trusted."""
        self.findings = [*obstacles, *(f for f in self.findings if f.verdict != "regression")]
        for row in self.report.metrics.values() if self.report else ():
            for measurement in row.values():
                measurement.holds = None


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What runs are held to. The default is health alone.

    `earlier` are the baseline's runs, to show changes against. `obstacles` already rule out a
    verdict. With `calibrated`, cases outside it stay out of measured floors and of health.
    `is_replay` says that the runs are a baseline's, and so cannot have the newest cases.
    """

    limits: Limits = field(default_factory=dict)
    calibrated: Calibrated | None = None
    earlier: Sequence[Run] = ()
    obstacles: Sequence[Finding] = ()
    is_replay: bool = False


def assess(
    loaded: LoadedSuite,
    runs: Sequence[Run],
    terms: Terms | None = None,
    again: Callable[[int], Run] | None = None,
) -> Outcome:
    """`again` makes the run with a given number, where the target can be run again."""
    graded = loaded.grade(*runs)
    state = Assessment(loaded, graded, terms or Terms(), final=again is None)
    while again is not None and state.is_judged and state.wants_repeat:
        graded = graded.plus(loaded.grade(again(len(graded.runs))))
        is_last = len(graded.runs) >= loaded.suite.confirm
        state = Assessment(loaded, graded, state.terms, final=is_last)
    return state.outcome()


def as_calibrated(calibrated: Calibrated, graded: Graded) -> Sample:
    """How these cases did when the floors were measured."""
    pins = [calibrated.cases.get(case.id) for case in graded.cases]
    count = max(len(pin.tallies) for pin in calibrated.cases.values())
    places = ([pin.tallies[run] if pin else None for pin in pins] for run in range(count))
    runs = [[None if at is None else calibrated.tallies[at] for at in run] for run in places]
    return Sample(graded.sample.ids, runs, graded.slices)


@dataclass
class Assessment:
    """The judgement of the runs so far."""

    loaded: LoadedSuite
    graded: Graded
    terms: Terms
    final: bool

    @cached_property
    def _added(self) -> Collection[str]:
        calibrated = self.terms.calibrated
        if calibrated is None:
            return ()
        return {case.id for case in self.graded.cases} - calibrated.cases.keys()

    @cached_property
    def _core(self) -> Graded:
        calibrated = self.terms.calibrated
        return self.graded.only(calibrated.cases if calibrated else None)

    def _limits(self, *, measured: bool) -> Limits:
        return {k: limit for k, limit in self.terms.limits.items() if limit.is_measured == measured}

    @cached_property
    def _whole(self) -> Graded:
        """What declared limits hold: the added cases too, unless a replay has no record of them."""
        if not self._added or not self.terms.is_replay:
            return self.graded
        return self.graded.only({*self._core.sample.ids, *self.graded.runs[0].records})

    @cached_property
    def _due(self) -> Graded:
        """The cases that health counts: all that any limit holds."""
        declared, whole = {slice for slice, _ in self._limits(measured=False)}, self._whole
        if not self._added or not declared:
            return self._core
        held = (at for slice in declared for at in whole.slices.get(slice, ()))
        return whole.only({*self._core.sample.ids, *(whole.cases[at].id for at in held)})

    @cached_property
    def _worst(self) -> tuple[Health, Sequence[Grade]]:
        return worst_run(self._due, self.loaded.deferred)

    @cached_property
    def _checks(self) -> list[tuple[Check, Sample]]:
        calibrated, checks = self.terms.calibrated, []
        for measured, graded in ((True, self._core), (False, self._whole)):
            if limits := self._limits(measured=measured):
                then = as_calibrated(calibrated, graded) if calibrated and measured else None
                found = check_limits(
                    limits,
                    self.loaded.metrics,
                    graded.sample,
                    then,
                    self.loaded.suite,
                    final=self.final,
                )
                checks += [(check, graded.sample) for check in found]
        return checks

    @cached_property
    def _standing(self) -> list[Finding]:
        """Everything that decides whether the suite gets a quality verdict at all."""
        loaded, suite = self.loaded, self.loaded.suite
        of_runs = {repr(f): f for run in self.graded.runs for f in run.findings}
        findings = [*self.terms.obstacles, *of_runs.values()]
        if not self.terms.obstacles:
            allowance = suite.allowance(len(self._due.cases))
            findings += health_findings(suite, self._due, *self._worst, allowance)
        if not any(finding.level == "error" for finding in findings):
            check_columns(loaded, self.graded)
            known = known_metrics(loaded.grader)
            lacking = (
                shortfalls.without_footing(suite.name, check, sample, loaded.metrics, known)
                for check, sample in self._checks
            )
            findings += {f.message: f for f in lacking if f}.values()
            findings += missing_under_ceiling(suite, self._due, self.terms.limits, loaded.metrics)
        return findings

    @property
    def is_judged(self) -> bool:
        return not any(finding.level == "error" for finding in self._standing)

    @property
    def wants_repeat(self) -> bool:
        checks = [check for check, _ in self._checks]
        return needs_repeat(checks, len(self.graded.runs), self.loaded.suite)

    @cached_property
    def _before(self) -> Graded | None:
        return self.loaded.grade(*self.terms.earlier) if self.terms.earlier else None

    def _earlier(self, graded: Graded) -> Before | None:
        """A replayed baseline is set against the runs that the floors were measured on."""
        if self._before is not None:
            same = self._before.only(None if graded is self.graded else set(graded.sample.ids))
            return Before(Sample(same.sample.ids, same.sample.runs, graded.slices), same.runs)
        calibrated = self.terms.calibrated
        return Before(as_calibrated(calibrated, graded)) if calibrated else None

    def _table(self) -> Table:
        metrics, before = self.loaded.metrics, self._earlier(self._core)
        then = before.sample if before else None
        found = table(self._core.sample, metrics, then)
        for check, sample in self._checks:
            if check.metric in metrics:
                row = found.setdefault(check.slice, {})
                if sample is not self._core.sample or check.metric not in row:
                    row[check.metric] = measure(sample, check.slice, metrics[check.metric], then)
                with_limit(row[check.metric], check, judged=self.is_judged)
        return found

    def _verdicts(self, book: Casebook) -> list[Finding]:
        name, health, findings = self.loaded.suite.name, self._worst[0], []
        for check, sample in self._checks:
            if check.holds is None:
                findings.append(shortfalls.undefined(name, check))
            elif not check.holds:
                metric = self.loaded.metrics[check.metric]
                findings.append(shortfalls.missed(name, check, sample, metric, health, book))
        if any(check.turned_noisy for check, _ in self._checks):
            findings.append(shortfalls.turned_noisy(name))
        return findings

    def _added_findings(self) -> list[Finding]:
        if not self._added:
            return []
        suite, ids = self.loaded.suite, sorted(self._added)
        return [
            Finding.warning(
                "uncalibrated-cases",
                f"{suite.name}: the measured floors leave out {counted(len(ids), 'case')} added "
                f"since calibration: {listed(ids)}",
                f"Run `{fix_command('calibrate', self.loaded.project, suite)}` to take them in.",
                suite=suite.name,
                cases=ids[:100],
            )
        ]

    def outcome(self) -> Outcome:
        loaded, suite, graded = self.loaded, self.loaded.suite, self.graded
        book = Casebook(graded, self._earlier(graded), self._added)
        findings = [*loaded.warnings, *self._standing, *self._added_findings()]
        findings += self._verdicts(book) if self.is_judged else []
        cases = book.results()
        confusion = getattr(loaded.grader, "confusion", None)
        report = SuiteReport(
            verdict=verdict_of(findings, judged=bool(self.terms.limits)),
            source=graded.runs[0].source,
            runs=len(graded.runs),
            tier=loaded.grader.tier,
            lane=suite.lane,
            gated=suite.gate,
            health=self._worst[0],
            excluded=len(loaded.gold.excluded),
            added=len(self._added),
            metrics=self._table(),
            confusion=confusion(self._core.sample.totals(0, OVERALL)) if confusion else {},
            cases=cases,
            cases_left_out=len(graded.cases) - len(cases),
        )
        return Outcome(findings, report, graded)
