"""From a suite's runs to its judgement: health first, then the rules and the runs they ask for."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from floorline.errors import DataError, counted, listed
from floorline.gates.agreement import unvalidated
from floorline.gates.asks import Ask, Inquiry, Revised, Rule, Ruling, Side
from floorline.gates.evidence import Evidence, Terms
from floorline.gates.graded import Graded, grade
from floorline.gates.health import check_columns, health_findings, missing_under_ceiling
from floorline.gates.limits import Table, measure, table, with_limit, without_footing
from floorline.gates.misreads import misread_notes
from floorline.model.cases import Case, Run
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Waiver
from floorline.project.baselines import fix_command
from floorline.project.input_warnings import of_reads
from floorline.project.slices import misspelt_slices
from floorline.project.suites import LoadedSuite, known_metrics
from floorline.runs.executor import Executor
from floorline.runs.plan import RunPlan

More = Callable[[int, Sequence[Case] | None], Run]
"""Makes the run with a given number: of these cases, or with None of all."""


@dataclass(frozen=True)
class Judgement:
    """What became of one suite. It has no `evidence` if it could not even be run."""

    findings: Sequence[Finding]
    evidence: Evidence | None = None
    metrics: Table = field(default_factory=dict)
    waivers: Sequence[Waiver] = ()
    catches: dict[str, int] = field(default_factory=dict)

    @property
    def graded(self) -> Graded | None:
        return self.evidence.graded if self.evidence else None

    @property
    def has_errors(self) -> bool:
        return _has_errors(self.findings)

    def plus(self, findings: Sequence[Finding]) -> Self:
        return replace(self, findings=[*self.findings, *findings])


def judge_plan(
    plan: RunPlan,
    executor: Executor,
    terms: Terms | None = None,
    rules: Sequence[Rule] | None = None,
) -> Judgement:
    runs = [executor.run(planned) for planned in plan.runs]
    return judge(plan.loaded, runs, terms, more_of(plan, executor), rules)


def more_of(plan: RunPlan, executor: Executor) -> More | None:
    if not plan.can_repeat:
        return None
    return lambda number, cases: executor.run(plan.another(number, cases))


def judge(
    loaded: LoadedSuite,
    runs: Sequence[Run],
    terms: Terms | None = None,
    more: More | None = None,
    rules: Sequence[Rule] | None = None,
    base: More | None = None,
) -> Judgement:
    """`more` makes further runs of the change, and `base` those of the base."""
    found = ruled(loaded, runs, terms or Terms(), more, rules, base)
    return Judgement(found.findings, found.evidence, _table(found.evidence, found.is_judged))


class Ruled(NamedTuple):
    findings: list[Finding]
    evidence: Evidence
    is_judged: bool


def ruled(
    loaded: LoadedSuite,
    runs: Sequence[Run],
    terms: Terms,
    more: More | None = None,
    rules: Sequence[Rule] | None = None,
    base: More | None = None,
) -> Ruled:
    """The findings, without the table of metrics."""
    if rules is None:  # imported here, since a plain `run` has none
        from floorline.gates.rules import RULES

        rules = RULES
    loaded = loaded.measuring(runs)
    graded = grade(loaded, *runs, sliced_like=terms.sliced_like)
    hearing = _RuleRunner(Evidence(loaded, graded, terms, can_ask=more is not None), more, base)
    while True:
        standing = _standing(hearing.evidence)
        is_judged = not _has_errors(standing)
        ruling = hearing.ruling(rules) if is_judged else []
        if ruling is not None:
            findings = [*loaded.warnings, *standing, *_remarks(hearing.evidence), *ruling]
            if is_judged:
                findings += misread_notes(loaded.suite.name, loaded.grader, hearing.evidence.graded)
            return Ruled(findings, hearing.evidence, is_judged)


@dataclass
class _RuleRunner:
    """Applies the rules to the evidence, and makes the runs that they ask for."""

    evidence: Evidence
    more: More | None
    base: More | None
    asked: Counter[Side] = field(default_factory=Counter)

    def ruling(self, rules: Sequence[Rule]) -> list[Finding] | None:
        """None if the evidence has changed, so that the rules must start again."""
        findings: list[Finding] = []
        for rule in rules:
            said = rule(self.evidence, findings)
            if isinstance(said, Ask):
                self._add(said)
                return None
            ruling = self._follow(said, findings) if isinstance(said, Generator) else said
            if ruling is None:
                return None
            findings = [*ruling.findings] if isinstance(ruling, Revised) else findings + ruling
        return findings

    def _add(self, ask: Ask) -> None:
        evidence, graded = self.evidence, self._answer(ask)
        if ask.cases is None and ask.side == "change":
            self.evidence = replace(evidence, graded=evidence.graded.plus(graded))
        else:
            self.evidence = replace(evidence, reruns=[*evidence.reruns, graded])

    def _follow(self, inquiry: Inquiry[Ruling], found: Sequence[Finding]) -> Ruling | None:
        """If a run of the change is stopped, judging ends with the finding that stopped it."""
        try:
            ask = next(inquiry)
            while True:
                try:
                    graded = self._answer(ask)
                except DataError as error:
                    if ask.side == "change":
                        raise
                    self._drop_base(error)
                    return None
                if halts := [f for f in graded.runs[0].findings if f.level == "error"]:
                    return [halt for halt in halts if halt not in found]
                ask = inquiry.send(graded.sample)
        except StopIteration as end:
            ruling: Ruling = end.value
            return ruling

    def _drop_base(self, error: DataError) -> None:
        terms = self.evidence.terms
        assert terms.past is not None
        past = replace(terms.past, can_call_base=False, failure=error)
        self.evidence = replace(self.evidence, terms=replace(terms, past=past))

    def _answer(self, ask: Ask) -> Graded:
        """Each side numbers its runs on from those that it started with."""
        loaded, terms = self.evidence.loaded, self.evidence.terms
        make = self.base if ask.side == "base" else self.more
        assert make is not None
        first = 1 if ask.side == "base" else len(self.evidence.graded.runs)
        number = self.asked[ask.side] = max(first, self.asked[ask.side] + 1)
        if ask.cases is None:
            return grade(loaded, make(number, None), sliced_like=terms.sliced_like)
        cases = [case for case in loaded.cases if case.id in ask.cases]
        return grade(replace(loaded, cases=cases), make(number, cases))


def _standing(evidence: Evidence) -> list[Finding]:
    """Everything that decides whether the suite gets a quality verdict at all."""
    loaded, terms, due = evidence.loaded, evidence.terms, evidence.due
    suite = loaded.suite
    runs = (run for graded in (evidence.graded, *evidence.reruns) for run in graded.runs)
    findings = [*terms.obstacles, *{repr(f): f for run in runs for f in run.findings}.values()]
    if not terms.obstacles:
        findings += health_findings(suite, due, *evidence.worst, suite.allowance(len(due.cases)))
    if not _has_errors(findings):
        check_columns(loaded, evidence.graded)
        known = known_metrics(loaded.grader)
        lacking = (
            without_footing(suite.name, check, sample, loaded.metrics, known)
            for check, sample in evidence.checks
        )
        findings += {f.message: f for f in lacking if f}.values()
        findings += missing_under_ceiling(suite, due, terms.limits, loaded.metrics)
    return [*terms.doubts, *unvalidated(loaded, evidence.graded, terms.min_kappa), *findings]


def _has_errors(findings: Sequence[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)


def _table(evidence: Evidence, is_judged: bool) -> Table:
    metrics, core = evidence.loaded.metrics, evidence.core.sample
    before = evidence.before(evidence.core)
    then = before.sample if before else None
    found = table(core, metrics, then)
    for check, sample in evidence.checks:
        if check.metric in metrics:
            row = found.setdefault(check.slice, {})
            if sample is not core or check.metric not in row:
                row[check.metric] = measure(sample, check.slice, metrics[check.metric], then)
            row[check.metric] = with_limit(row[check.metric], check, judged=is_judged)
    return found


def _remarks(evidence: Evidence) -> list[Finding]:
    limited = dict.fromkeys(slice for slice, _ in evidence.terms.limits)
    misspelt = misspelt_slices(evidence.loaded.suite.name, evidence.graded.slices, limited)
    return [*_uncalibrated(evidence), *misspelt, *of_reads(evidence.loaded, evidence.graded.runs)]


def _uncalibrated(evidence: Evidence) -> list[Finding]:
    if not evidence.added:
        return []
    loaded, ids = evidence.loaded, sorted(evidence.added)
    return [
        Finding.warning(
            "uncalibrated-cases",
            f"{loaded.suite.name}: the measured floors leave out {counted(len(ids), 'case')} added "
            f"since calibration: {listed(ids)}",
            f"Run `{fix_command('calibrate', loaded.project, loaded.suite)}` to include them.",
            suite=loaded.suite.name,
            cases=ids[:MOST_CASES],
        )
    ]
