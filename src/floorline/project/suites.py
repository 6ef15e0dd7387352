"""A suite made ready to grade: its grader built, its cases read, its metrics resolved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, UsageError, suggest
from floorline.gates.graded import Graded, grade_run
from floorline.graders.base import Grader
from floorline.graders.building import build
from floorline.metrics.common import NAMES
from floorline.metrics.metric import Metric
from floorline.model.cases import AsRead, Case, GoldSet, Run
from floorline.model.findings import Finding
from floorline.model.floors import Floors, Limits
from floorline.model.grades import Tier
from floorline.model.suites import Project, Suite
from floorline.model.targets import OutputsSpec, SuiteSpec
from floorline.project import corpus, fingerprints
from floorline.project.columns import Layout
from floorline.project.fingerprints import Fingerprint
from floorline.project.gold import load_cases
from floorline.project.input_warnings import gold_leaks
from floorline.project.releases import check_release, is_deferred
from floorline.project.slices import column_of, slices_of
from floorline.runs.job import Job, RunOptions


@dataclass(frozen=True)
class LoadedSuite:
    """`cases` are those that are not deferred. `metrics` and `columns` are the suite's own, and
    any more that `limits` name. `source` is the suite whose outputs this one grades."""

    project: Project
    suite: Suite
    built: Grader
    grader: Grader
    layout: Layout
    gold: GoldSet
    cases: Sequence[Case]
    limits: Limits
    metrics: dict[str, Metric]
    source: "LoadedSuite | None" = None

    @property
    def deferred(self) -> int:
        return len(self.gold.cases) - len(self.cases)

    @property
    def columns(self) -> Sequence[str]:
        return self.layout.columns

    @property
    def has_measured_floors(self) -> bool:
        return any(limit.is_measured for limit in self.limits.values())

    @property
    def warnings(self) -> list[Finding]:
        """What is doubtful about the cases, whatever a run makes of them."""
        leaks = gold_leaks(self.suite, self.project.root) if self.grader.needs_gold else []
        return [*self.gold.findings, *leaks]

    def narrowed(self, cases: Sequence[Case], allowance: int) -> "LoadedSuite":
        """The suite on only some of its cases, of which `allowance` may go without a score."""
        gold = msgspec.structs.replace(self.gold, cases=list(cases))
        suite = msgspec.structs.replace(self.suite, max_unjudged=allowance, slices=())
        return replace(self, suite=suite, gold=gold, cases=cases)

    def grade(self, *runs: Run) -> Graded:
        usage = any(metric.usage for metric in self.metrics.values())
        read = self.gold.as_read
        if read is None or len(read.cases) != len(self.cases):
            read = AsRead(list(self.cases), range(len(self.cases)))
        grades = (grade_run(self.grader, read.cases, run, self.suite, usage=usage) for run in runs)
        slices = slices_of(read, self.columns, runs)
        return Graded(self.cases, runs, list(map(read.by_id, grades)), slices)

    def other_outputs(self, run: Run) -> list[str]:
        """Where the cases file holds the outputs: the cases for which the run has others."""
        if self.suite.target != OutputsSpec() or self.gold.inline is None:
            return []
        now = self.gold.inline.records
        return [
            case.id
            for case in self.cases
            if case.id in run.records
            and digest([record.output for record in run.records[case.id]])
            != digest([record.output for record in now.get(case.id, ())])
        ]

    @cached_property
    def corpora(self) -> dict[str, Path]:
        """Where each corpus is. Raises DataError if one lacks anything that the gold names."""
        places = corpus.locate(self.suite, self.project.root)
        if places and (relevant := getattr(self.grader, "relevant", None)):
            corpus.check_documents(places, self.cases, relevant)
        return places

    @cached_property
    def inputs(self) -> dict[str, str]:
        """A digest of each case's input, and of what the target got where that is another."""
        own = fingerprints.input_digests(self.cases, self.suite, self.project.root)
        theirs = self.source.inputs if self.source else {}
        return own | {
            case: digest([own[case], given])
            for case, given in theirs.items()
            if own.get(case, given) != given
        }

    @cached_property
    def target_fingerprint(self) -> Fingerprint:
        return fingerprints.target_fingerprint(self.project, self.suite, self.corpora)

    @cached_property
    def grader_fingerprint(self) -> Fingerprint:
        return fingerprints.grader_fingerprint(self.suite.grader, self.built, self.project.root)


def load_suite(
    project: Project,
    suite: Suite,
    release: str | None = None,
    limits: Limits | None = None,
    grader: Grader | None = None,
) -> LoadedSuite:
    """Raises UsageError for a bad grader or metric, and DataError for bad cases."""
    limits = limits or {}
    built = grader or build(suite.grader, project.root)
    layout = layout_of(project.root, suite, built, (slice for slice, _ in limits))
    gold = load_cases(project.root / suite.cases, layout)
    cases = gold.cases
    if release:
        check_release(cases, release)
        cases = [case for case in cases if not is_deferred(case, release)]
    ready = built.prepare(gold.cases)
    metrics = _metrics(suite, ready, [metric for _, metric in limits])
    return LoadedSuite(project, suite, built, ready, layout, gold, cases, limits, metrics)


def layout_of(root: Path, suite: Suite, grader: Grader, slices: Iterable[str] = ()) -> Layout:
    columns = dict.fromkeys([*suite.slices, *filter(None, map(column_of, slices))])
    return Layout(
        root,
        suite.fields,
        suite.exclude,
        grader.gold_columns,
        tuple(columns),
        needs_gold=grader.needs_gold,
        needs_input=suite.target.runs and not getattr(suite.target, "writes", None),
    )


def known_metrics(grader: Grader) -> list[str]:
    return [*grader.metric_names, *NAMES]


def own_metrics(suite: Suite, grader: Grader) -> list[str]:
    """What the suite reports and calibrates."""
    over_trials = [f"pass@{suite.trials}", f"pass^{suite.trials}"] * (suite.trials > 1)
    return list(suite.metrics or [*grader.metrics(), *over_trials])


def _metrics(suite: Suite, grader: Grader, limited: Sequence[str]) -> dict[str, Metric]:
    """A limit on an unknown metric is left for the gate, which cannot judge it."""
    own, metrics = own_metrics(suite, grader), {}
    for name in dict.fromkeys([*own, *limited]):
        if (metric := grader.metric(name)) is not None:
            metrics[name] = metric
        elif name in own:
            raise UsageError(
                "unknown-metric",
                f'{suite.name}: the grader "{suite.grader.name}" has no metric "{name}"',
                remedy=suggest(name, known_metrics(grader)),
            )
    return metrics


def check_columns(loaded: LoadedSuite, graded: Graded) -> None:
    """Refuse a slice column that no row has, which would silently get no floor."""
    for column in loaded.suite.slices:
        is_used = any(column_of(name) == column for name in graded.slices)
        if not is_used and not any(column in case.fields for case in loaded.gold.cases):
            raise DataError(
                "unknown-slice",
                f'no case has a field "{column}" to slice by',
                remedy=suggest(column, loaded.gold.cases[0].fields),
            )


# A project's suites, each loaded once, and how they feed one another.


class Catalogue:
    def __init__(self, project: Project, floors: Floors, options: RunOptions) -> None:
        self.project = project
        self.floors = floors
        self.options = options
        self._graders: dict[str, Grader] = {}
        self._loaded: dict[str, LoadedSuite] = {}

    def grader(self, suite: Suite) -> Grader:
        if suite.name not in self._graders:
            self._graders[suite.name] = build(suite.grader, self.project.root)
        return self._graders[suite.name]

    def tier(self, suite: Suite) -> Tier | None:
        """None for a grader that cannot be imported: its suite must be taken, and fail."""
        try:
            return self.grader(suite).tier
        except DataError:
            return None

    def loaded(self, suite: Suite) -> LoadedSuite:
        if suite.name not in self._loaded:
            limits = self.floors.suites.get(suite.name)
            loaded = load_suite(
                self.project, suite, self.options.release, limits, self.grader(suite)
            )
            if sources := self.chain(suite)[1:]:
                loaded = replace(loaded, source=self.loaded(sources[0]))
            self._loaded[suite.name] = loaded
        return self._loaded[suite.name]

    def chain(self, suite: Suite) -> list[Suite]:
        """The suite, then in turn each one whose outputs it grades."""
        if isinstance(suite.target, SuiteSpec):
            return [suite, *self.chain(self.project.suites[suite.target.suite])]
        return [suite]

    def payer(self, suite: Suite) -> Suite | None:
        """The nearest suite of the chain that is live."""
        return next((link for link in self.chain(suite) if link.lane == "live"), None)

    def fingerprint(self, suite: Suite) -> Fingerprint:
        parts: Fingerprint = {}
        for link in self.chain(suite):
            own = self.loaded(link).target_fingerprint
            parts |= {p if link is suite else f"{p} of {link.name}": d for p, d in own.items()}
        return parts

    def job(self, suite: Suite) -> Job:
        loaded = self.loaded(suite)
        return Job(
            project=self.project,
            suite=suite,
            grader=loaded.grader,
            gold=loaded.gold,
            env=corpus.environment(suite, loaded.corpora),
            fingerprint=digest(self.fingerprint(suite)),
            options=self.options,
        )
