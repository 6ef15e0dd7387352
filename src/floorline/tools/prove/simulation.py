"""The real gate of one suite, fed with made-up runs in place of the target's."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from floorline.errors import DataError
from floorline.gates import freshness
from floorline.gates.evidence import Terms
from floorline.gates.graded import Graded, grade
from floorline.gates.judgement import Judgement, judge
from floorline.graders.base import Grader
from floorline.graders.fielded import Fielded
from floorline.graders.several import Several
from floorline.metrics.metric import spelling
from floorline.model.baselines import Baseline, Calibrated
from floorline.model.cases import Case, Record, Run
from floorline.model.extra import extra_of, with_extra
from floorline.model.floors import Limits
from floorline.model.suites import GraderFields, Suite
from floorline.model.targets import OutputsSpec
from floorline.project.baselines import load_baseline
from floorline.project.outputs import load_outputs
from floorline.project.suites import LoadedProject, LoadedSuite

Answers = Sequence[Record | None]
"""What a made-up system says to each case, in the order of the cases. None drops the row."""


def _without_extract(grader: Grader) -> Grader:
    if isinstance(grader, Several):
        parts = grader.parts.items()
        return replace(
            grader, parts={n: replace(p, inner=_without_extract(p.inner)) for n, p in parts}
        )
    bare = copy.copy(grader)
    vars(bare)["extract"] = None
    return bare


@dataclass(frozen=True)
class SimulatedGate:
    loader: LoadedProject
    suite: Suite

    @cached_property
    def real(self) -> LoadedSuite:
        return self.loader.load(self.suite)

    @cached_property
    def loaded(self) -> LoadedSuite:
        """The suite without its paths: a made-up answer is what a path would lead to."""
        grader = self.real.grader
        if isinstance(grader, Several):
            parts = {
                name: replace(part, fields=GraderFields(output=name, expected=part.fields.expected))
                for name, part in grader.parts.items()
            }
            return replace(self.real, grader=replace(grader, parts=parts))
        return replace(self.real, grader=grader.inner) if isinstance(grader, Fielded) else self.real

    @cached_property
    def bare(self) -> LoadedSuite:
        """The suite without `extract`: a grader's own answers are what is left after it."""
        return replace(self.loaded, grader=_without_extract(self.loaded.grader))

    @cached_property
    def quality(self) -> Limits:
        """The limits on quality metrics, as opposed to cost and latency."""
        usage = {name for name, metric in self.loaded.metrics.items() if metric.usage}
        return {key: limit for key, limit in self.loaded.limits.items() if key[1] not in usage}

    @cached_property
    def baseline(self) -> Baseline | None:
        with contextlib.suppress(DataError):
            return load_baseline(self.loaded.project, self.suite)
        return None

    @cached_property
    def calibrated(self) -> Calibrated | None:
        """The calibrated cases, unless they are stale: then the floors are tried on all."""
        if self.baseline is None or freshness.of_calibration(self.real, self.baseline):
            return None
        return freshness.calibration(self.loaded, self.baseline)

    @cached_property
    def recorded(self) -> Sequence[Run]:
        """Real outputs that are available without running anything."""
        loaded, target = self.loaded, self.suite.target
        if self.baseline is not None:
            return self.baseline.runs
        if isinstance(target, OutputsSpec) and target.outputs:
            with contextlib.suppress(DataError):
                path = loaded.project.root / target.outputs
                return [load_outputs(path, loaded.gold, loaded.layout)]
        return [loaded.gold.inline] if loaded.gold.inline else []

    def records_of(self, case: Case) -> list[Record]:
        records = (record for run in self.recorded for record in run.records.get(case.id, ()))
        return [self.as_seen(case, record) for record in records]

    def as_seen(self, case: Case, record: Record) -> Record:
        grader = self.real.grader
        return grader.seen(case, record) if isinstance(grader, Fielded) else record

    def is_calibrated(self, case: str) -> bool:
        return self.calibrated is None or case in self.calibrated.cases

    def run(self, answers: Answers) -> Run:
        pairs = zip(self.loaded.cases, answers, strict=True)
        trials = self._trials
        records = {c.id: [self._placed(c.id, said)] * trials for c, said in pairs if said}
        return Run(records, "fresh")

    def grade(self, answers: Answers) -> Graded:
        return grade(self._measuring(self.bare, self.quality), self.run(answers))

    def judge(
        self, answers: Answers, limits: Limits | None = None, *, extract: bool = False
    ) -> Judgement:
        """What the gate says of a system that gives these answers every time."""
        limits = self.quality if limits is None else limits
        loaded = self._measuring(self.loaded if extract else self.bare, limits)
        run = self.run(answers)
        # Equal repeats change no mean. They matter only to a floor that is widened without them.
        is_noisy = any(limit.basis == "noise" for limit in limits.values())
        again = (lambda *_: run) if is_noisy and loaded.can_repeat else None
        return judge(loaded, [run], Terms(limits=limits, calibrated=self.calibrated), again)

    def _measuring(self, loaded: LoadedSuite, limits: Limits) -> LoadedSuite:
        limited = {metric for _, metric in limits}
        return replace(loaded, metrics={n: m for n, m in loaded.metrics.items() if n in limited})

    @cached_property
    def _trials(self) -> int:
        """A file of outputs brings its own number of trials, so it gets what the limits need."""
        source = self.loaded.project.source_of(self.suite)
        if source.target.takes_inputs:
            return max(self.suite.trials, source.trials)
        names = (spelling(metric.rpartition(".")[2]) for _, metric in self.loaded.limits)
        return max([self.suite.trials, *(min(n.k, 1000) for n in names if n.base == "pass")])

    def _placed(self, case: str, record: Record) -> Record:
        """The record, in the slices that only the real outputs name."""
        fields = self._output_fields.get(case)
        if fields is None:
            return record
        return with_extra(record, {"fields": fields})

    @cached_property
    def _output_fields(self) -> dict[str, dict[str, object]]:
        return {
            case: extra_of(record)["fields"]
            for run in (self.recorded if self.loaded.columns else ())
            for case, trials in run.records.items()
            for record in trials
            if "fields" in extra_of(record)
        }
