"""Suites made ready to run and grade: graders built, cases read, metrics resolved."""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, UsageError, suggest
from floorline.graders.base import Grader, apply
from floorline.graders.building import build
from floorline.graders.custom import Place
from floorline.metrics.common import NAMES
from floorline.metrics.metric import Metric, count, total
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, GoldSet, Record, Run
from floorline.model.extra import extra_of
from floorline.model.findings import Finding
from floorline.model.floors import Floors, Limits
from floorline.model.grades import Tier
from floorline.model.suites import Project, Suite
from floorline.model.targets import OutputsSpec
from floorline.project import corpus, fingerprints
from floorline.project.baselines import load_baseline
from floorline.project.columns import Layout
from floorline.project.conversations import check_conversations
from floorline.project.fingerprints import Fingerprint
from floorline.project.floors_file import load_floors, quarantines_in_force
from floorline.project.gold import load_gold
from floorline.project.gold_files import paths_to_read
from floorline.project.input_warnings import assumed_encodings, gold_leaks
from floorline.project.labels import Labels, load_labels
from floorline.project.no_effect import without_effect
from floorline.project.opponents import load_opponent
from floorline.project.own_metrics import doubtful_directions, metric_of
from floorline.project.redaction import Redaction, hiding_lines, redaction_of, refuse_in_names
from floorline.project.releases import check_release, is_deferred
from floorline.project.slices import column_of, names_in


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
    labels: Labels = field(default_factory=Labels)
    quarantined: Collection[str] = ()

    @property
    def chain(self) -> "list[LoadedSuite]":
        """This suite, then in turn each one whose outputs it grades."""
        return [self, *self.source.chain] if self.source else [self]

    @property
    def payer(self) -> "LoadedSuite | None":
        """The nearest suite of the chain that is live."""
        return next((link for link in self.chain if link.suite.lane == "live"), None)

    @property
    def can_repeat(self) -> bool:
        """Recorded outputs are the same run every time, unless reseeded or looked at anew."""
        return any(
            link.suite.target.runs or link.suite.seeds or link.grader.observes == "output"
            for link in self.chain
        )

    @property
    def deferred(self) -> int:
        return len(self.gold.cases) - len(self.cases)

    @property
    def columns(self) -> Sequence[str]:
        return self.layout.columns

    @cached_property
    def output_columns(self) -> list[str]:
        """The slice columns that no case has, and so may stand in the outputs."""
        cases = self.gold.cases
        return [c for c in self.columns if not any(names_in(case.fields.get(c)) for case in cases)]

    @cached_property
    def uses_gold(self) -> bool:
        """Whether a case with no gold lacks something. Some graders can do without any."""
        return self.grader.needs_gold or any(case.expected is not None for case in self.cases)

    @property
    def has_measured_floors(self) -> bool:
        return any(limit.is_measured for limit in self.limits.values())

    @property
    def warnings(self) -> list[Finding]:
        """What is doubtful about the cases, whatever a run makes of them."""
        leaks = gold_leaks(self.project, self.suite, self.grader)
        doubtful = doubtful_directions(self.suite, self.metrics)
        assumed = assumed_encodings(self.project, self.suite, self.built)
        return [
            *self.gold.findings,
            *assumed,
            *leaks,
            *self.grader.remarks(),
            *doubtful,
            *self._idle,
        ]

    @cached_property
    def _idle(self) -> list[Finding]:
        return without_effect(self.project, self.suite, self.built, self.gold.cases, self.limits)

    def measuring(self, runs: Sequence[Run]) -> "LoadedSuite":
        """A suite with no cases that names no metrics has each number that these runs give."""
        if self.grader.has_cases or self.suite.metrics:
            return self
        records = (
            each for run in runs for case in self.cases for each in run.records.get(case.id, ())
        )
        tallies = (apply(self.grader, self.cases[0], record).tally for record in records)
        names = tuple(self.grader.metrics_in(total(count(tallies))))
        suite = msgspec.structs.replace(self.suite, metrics=names)
        metrics = _metrics(suite, self.grader, list(self.metrics), place_of(self.project, suite))
        return replace(self, suite=suite, metrics=metrics)

    def narrowed(self, cases: Sequence[Case], allowance: int) -> "LoadedSuite":
        """The suite on only some of its cases, of which `allowance` may go without a score."""
        gold = msgspec.structs.replace(self.gold, cases=list(cases))
        suite = msgspec.structs.replace(self.suite, max_unjudged=allowance, slices=())
        return replace(self, suite=suite, gold=gold, cases=cases)

    def other_outputs(self, run: Run) -> list[str]:
        """Where the cases file contains the outputs: the cases for which the run has others."""
        if self.suite.target != OutputsSpec() or self.gold.inline is None:
            return []
        now = self.gold.inline.records

        def graded(record: Record) -> object:
            return _output_digest(record), self.layout.output_paths and extra_of(record).get(
                "fields"
            )

        return [
            case.id
            for case in self.cases
            if case.id in run.records
            and digest(list(map(graded, run.records[case.id])))
            != digest(list(map(graded, now.get(case.id, ()))))
        ]

    @cached_property
    def redaction(self) -> Redaction:
        return redaction_of(self.project, [self.suite])

    @cached_property
    def grading_digest(self) -> str:
        """Covers the user's options and code only, so upgrading floorline does not change it."""
        spec, parts = self.suite.grader, self.grader_fingerprint
        files = {part: value for part, value in parts.items() if not part.startswith("(")}
        return digest([spec.name, self.built.settings(spec.options), files])

    @cached_property
    def corpora(self) -> dict[str, Path]:
        """Where each corpus is. Raises DataError if one lacks anything that the gold names."""
        places = corpus.locate(self.suite, self.project.root)
        if places:
            corpus.check_documents(places, self.cases, self.grader.relevant)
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
    def fingerprint(self) -> Fingerprint:
        """All that shapes the outputs, in this suite and in those that feed it."""
        fed = {
            f"{part} of {link.suite.name}": value
            for link in self.chain[1:]
            for part, value in link.own_fingerprint.items()
        }
        return self.own_fingerprint | fed

    @cached_property
    def own_fingerprint(self) -> Fingerprint:
        return fingerprints.target_fingerprint(self.project, self.suite, self.corpora)

    @cached_property
    def current_baseline(self) -> Baseline | None:
        """The committed baseline, if it is intact and was made by this target."""
        with contextlib.suppress(DataError):
            baseline = load_baseline(self.project, self.suite)
            if fingerprints.is_current(self, baseline.sidecar.fingerprints.target):
                return baseline
        return None

    @cached_property
    def grader_fingerprint(self) -> Fingerprint:
        return fingerprints.grader_fingerprint(
            self.suite.grader, self.built, self.project.root, self.suite.encoding
        )


def _output_digest(record: Record) -> str:
    concealed = extra_of(record).get("concealed")
    return concealed["output"] if concealed else digest(record.output)


class LoadedProject:
    """A project with its floors. Each suite is loaded once, when it is first asked for."""

    def __init__(
        self, project: Project, release: str | None = None, floors: Floors | None = None
    ) -> None:
        self.project = project
        self.release = release
        self.floors = load_floors(project) if floors is None else floors
        self._graders: dict[str, Grader] = {}
        self._loaded: dict[str, LoadedSuite] = {}

    def grader(self, suite: Suite) -> Grader:
        if suite.name not in self._graders:
            self._graders[suite.name] = _built(self.project, suite)
        return self._graders[suite.name]

    def tier(self, suite: Suite) -> Tier | None:
        """None for a grader that cannot be imported: its suite must be taken, and fail."""
        try:
            return self.grader(suite).tier
        except DataError:
            return None

    def load(self, suite: Suite) -> LoadedSuite:
        if suite.name not in self._loaded:
            limits = self.floors.suites.get(suite.name)
            loaded = load_suite(self.project, suite, self.release, limits, self.grader(suite))
            if sources := self.project.chain(suite)[1:]:
                loaded = replace(loaded, source=self.load(sources[0]))
            away = {each.case for each in quarantines_in_force(self.floors, suite)}
            self._loaded[suite.name] = _with_opponents(replace(loaded, quarantined=away))
        return self._loaded[suite.name]


def _with_opponents(loaded: LoadedSuite) -> LoadedSuite:
    opponents = {
        name: load_opponent(name, loaded.project, loaded.suite, loaded.cases, loaded.inputs)
        for name in filter(None, (each.opponent_name() for each in loaded.grader.each().values()))
    }
    return replace(loaded, grader=loaded.grader.facing(opponents)) if opponents else loaded


def load_suite(
    project: Project,
    suite: Suite,
    release: str | None = None,
    limits: Limits | None = None,
    grader: Grader | None = None,
) -> LoadedSuite:
    """Raises UsageError for a bad grader or metric, and DataError for bad cases."""
    limits = limits or {}
    built = grader or _built(project, suite)
    layout = layout_of(project.root, suite, built, (slice for slice, _ in limits))
    layout = replace(layout, in_memory=project.in_memory)
    gold = load_gold(paths_to_read(project, suite), layout)
    labels = load_labels(project, suite)
    labels.give_gold(gold.cases)
    cases = gold.cases
    check_conversations(cases, suite, project.root, gold)
    if release:
        check_release(cases, release)
        cases = [case for case in cases if not is_deferred(case, release)]
    if any(link.redact for link in project.chain(suite)):
        redaction = redaction_of(project, [suite])
        for file, own in gold.by_file(gold.cases):
            refuse_in_names(redaction, own, layout.columns, file)
    if suite.custom_metrics and any(link.store == "scores" for link in project.chain(suite)):
        raise UsageError(
            "bad-setting",
            f'{suite.name}: custom_metrics need every output, and store = "scores" keeps none',
            remedy="Remove one of the two, or score each case with a grader of your own.",
        )
    ready = built.prepare(gold.cases)
    metrics = _metrics(suite, ready, [metric for _, metric in limits], place_of(project, suite))
    return LoadedSuite(
        project, suite, built, ready, layout, gold, cases, limits, metrics, labels=labels
    )


def _built(project: Project, suite: Suite) -> Grader:
    grader = build(suite.grader, project.root, suite.encoding, place_of(project, suite))
    return grader.lowering(suite.lower_is_better) if suite.lower_is_better else grader


def layout_of(root: Path, suite: Suite, grader: Grader, slices: Iterable[str] = ()) -> Layout:
    columns = dict.fromkeys(
        [*suite.slices, *filter(None, map(column_of, (*slices, *suite.guarded_slices)))]
    )
    outputs = suite.grader.paths("output")
    return Layout(
        root,
        msgspec.structs.replace(suite.fields, output=None) if outputs else suite.fields,
        suite.exclude,
        grader.gold_columns,
        tuple(columns),
        needs_gold=grader.needs_gold,
        needs_input=suite.target.takes_inputs and not suite.user,
        encoding=suite.encoding,
        output_paths=outputs,
        context_paths=suite.grader.paths("context"),
        gold_paths=suite.grader.paths("expected"),
        extract_gold=grader.extract_gold,
        has_cases=grader.has_cases,
    )


def known_metrics(grader: Grader) -> list[str]:
    return [*grader.metric_names, *NAMES]


def own_metrics(suite: Suite, grader: Grader) -> list[str]:
    """What the suite reports and calibrates."""
    over_trials = [f"pass@{suite.trials}", f"pass^{suite.trials}"] if suite.trials > 1 else []
    names = suite.metrics or [*grader.metrics(), *over_trials]
    return list(dict.fromkeys([*names, *suite.custom_metrics, *suite.lower_is_better]))


def _metrics(
    suite: Suite, grader: Grader, limited: Sequence[str], place: Place
) -> dict[str, Metric]:
    """A limit on an unknown metric is left for the gate, which cannot judge it."""
    own, metrics = own_metrics(suite, grader), {}
    for name in dict.fromkeys([*own, *limited]):
        if (metric := metric_of(name, suite, grader, place)) is not None:
            metrics[name] = metric
        elif name in own:
            lone = f'the grader "{suite.grader.name}" has no'
            lacks = "its graders have no" if suite.grader.parts else lone
            raise UsageError(
                "unknown-metric",
                f'{suite.name}: {lacks} metric "{name}"',
                remedy=suggest(name, known_metrics(grader)),
            )
    return metrics


def place_of(project: Project, suite: Suite) -> Place:
    hide = hiding_lines(project, suite)
    return Place(project.root, project.interpreter, suite.seconds_per_case, project.in_memory, hide)
