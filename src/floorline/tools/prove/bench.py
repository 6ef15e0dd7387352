"""The real gate of one suite, fed with made-up runs in place of the target's."""

import contextlib
import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from floorline.errors import DataError
from floorline.gates import freshness
from floorline.gates.evidence import Terms
from floorline.gates.graded import Graded, grade
from floorline.gates.judgement import Judgement, judge
from floorline.graders.base import Grader, apply, extracted
from floorline.graders.custom import Custom
from floorline.graders.value import Value
from floorline.metrics.metric import spelling
from floorline.model.baselines import Baseline, Calibrated
from floorline.model.cases import Case, Record, Run
from floorline.model.extra import extra_of, with_extra
from floorline.model.findings import Finding
from floorline.model.floors import TOLERANCE, Limits
from floorline.model.grades import Grade
from floorline.model.suites import Suite
from floorline.model.targets import OutputsSpec
from floorline.model.tool_results import Probe
from floorline.project.baselines import load_baseline
from floorline.project.outputs import load_outputs
from floorline.project.suites import LoadedProject, LoadedSuite

Answers = Sequence[Record | None]
"""What a made-up system says to each case, in the order of the cases. None drops the row."""


@dataclass(frozen=True)
class Bench:
    loader: LoadedProject
    suite: Suite

    @cached_property
    def loaded(self) -> LoadedSuite:
        return self.loader.load(self.suite)

    @cached_property
    def bare(self) -> LoadedSuite:
        """The suite without `extract`: a grader's own answers are what is left after it."""
        grader = copy.copy(self.loaded.grader)
        vars(grader)["extract"] = None
        return replace(self.loaded, grader=grader)

    @cached_property
    def quality(self) -> Limits:
        """The limits on what is answered, as against what answering costs."""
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
        if self.baseline is None or freshness.of_calibration(self.loaded, self.baseline):
            return None
        return freshness.calibration(self.loaded, self.baseline)

    @cached_property
    def recorded(self) -> Sequence[Run]:
        """Real outputs that can be had without running anything."""
        loaded, target = self.loaded, self.suite.target
        if self.baseline is not None:
            return self.baseline.runs
        if isinstance(target, OutputsSpec) and target.outputs:
            with contextlib.suppress(DataError):
                path = loaded.project.root / target.outputs
                return [load_outputs(path, loaded.gold, loaded.layout)]
        return [loaded.gold.inline] if loaded.gold.inline else []

    def records_of(self, case: str) -> list[Record]:
        return [record for run in self.recorded for record in run.records.get(case, ())]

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
        names = (spelling(metric) for _, metric in self.loaded.limits)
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


# What one probe comes to: a row of the proof, and the findings that go with it.

MOST_IDS = 100


class Result(NamedTuple):
    probe: Probe
    findings: Sequence[Finding] = ()


def held(name: str, outcome: str, *remarks: Finding) -> Result:
    return Result(Probe(name, True, outcome), remarks)


def failed(name: str, outcome: str, *findings: Finding) -> Result:
    return Result(Probe(name, False, outcome), findings)


def untried(name: str, why: str, *findings: Finding) -> Result:
    return Result(Probe(name, None, why), findings)


def errors(findings: Sequence[Finding], verdict: str | None = None) -> list[Finding]:
    """Those that force `verdict`, or with none any verdict at all."""
    return [f for f in findings if f.level == "error" and verdict in (None, f.verdict)]


def missed(findings: Sequence[Finding]) -> list[Finding]:
    """The only findings that count as a detection."""
    return [f for f in findings if f.code in ("below-floor", "above-ceiling")]


def gist(finding: Finding) -> str:
    """The message, less the name of its suite."""
    return finding.message.removeprefix(f"{finding.suite}: ")


# Right and wrong answers for the `value` grader, whose scores have no fixed scale.


def ends_of_scale(bench: Bench, grader: Value) -> tuple[Record, Record]:
    """A top score and a bottom one.

    The scale runs from 0 to 1, unless a threshold, a limit or a recorded score lies outside.
    """
    on_score = [
        (name.part, limit)
        for (_, metric), limit in bench.quality.items()
        if (name := spelling(metric)).base == "score"
    ]
    bounds = (bound for _, limit in on_score for bound in (limit.floor, limit.ceiling))
    recorded = (
        apply(bench.loaded.grader, case, record).score
        for case in bench.loaded.cases
        for record in bench.records_of(case.id)
    )
    seen = [0.0, 1.0, *(n for n in (*bounds, *recorded, grader.threshold) if n is not None)]
    least, most = min(seen), max(seen)
    top = most + 1 if most > 1 else 1.0
    bottom = least - 1 if least < 0 or grader.threshold == 0 else 0.0
    parts = {part for part, _ in on_score if part is not None}

    def scoring(score: float) -> Record:
        return Record({"score": score, "parts": dict.fromkeys(parts, score)})

    return scoring(top), scoring(bottom)


# A right answer and some wrong ones for each case, with what the grader makes of them.

_PERFECT = 1 - 1e-5  # a cosine of float32 vectors is not quite 1
_SWAPS = 3


class Answer(NamedTuple):
    record: Record
    grade: Grade

    @property
    def is_perfect(self) -> bool:
        return self.grade.ok and (self.grade.score or 0.0) >= _PERFECT


@dataclass(frozen=True, slots=True)
class Sheet:
    """One case's answers. `tried` are all that are meant to be wrong, however they were graded.

    `is_borrowed` when the right answer is a recorded output, since the grader's own fell short.
    """

    case: Case
    right: Answer
    tried: Sequence[Answer]
    is_borrowed: bool = False

    @property
    def is_scored(self) -> bool:
        return self.right.grade.state == "scored"

    def loses(self, answer: Answer) -> bool:
        grade, best = answer.grade, self.right.grade
        if grade.score is None or best.score is None:
            return False
        return grade.score < best.score - TOLERANCE or (best.ok and not grade.ok)

    @property
    def wrong(self) -> list[Answer]:
        """Those that are scored and lose, the ones that fail the case first."""
        return sorted(filter(self.loses, self.tried), key=lambda answer: answer.grade.ok)


def defines(grader: Grader, method: str) -> bool:
    """Whether a user's grader has its own `ideal` or `corrupt`, and so vouches for them."""
    if not isinstance(grader, Custom):
        return False
    own = getattr(grader.own, method, None)
    return callable(own) and getattr(own, "__func__", None) is not getattr(Grader, method)


def answer_to(bench: Bench, case: Case, said: object) -> Answer:
    record = said if isinstance(said, Record) else Record(said)
    return Answer(record, apply(bench.bare.grader, case, record))


def sheets_of(bench: Bench) -> list[Sheet]:
    grader, cases = bench.bare.grader, bench.loaded.cases
    if isinstance(grader, Value):
        top, bottom = ends_of_scale(bench, grader)
        return [Sheet(c, answer_to(bench, c, top), [answer_to(bench, c, bottom)]) for c in cases]
    rights = [_right(bench, case) for case in cases]
    is_guess = isinstance(grader, Custom) and not defines(grader, "corrupt")
    swaps = _spread(right.record for right, _ in rights if right.is_perfect) if is_guess else []
    sheets = []
    for case, (right, is_borrowed) in zip(cases, rights, strict=True):
        wrong = [*grader.corrupt(case), *swaps] if right.grade.state == "scored" else []
        wrong += _real_outputs(bench, case) if wrong and is_guess else []
        tried = [answer_to(bench, case, said) for said in wrong]
        sheets.append(Sheet(case, right, tried, is_borrowed))
    return sheets


def _right(bench: Bench, case: Case) -> tuple[Answer, bool]:
    grader = bench.bare.grader
    if case.expected is None and grader.needs_gold:
        return answer_to(bench, case, ""), False
    ideal = answer_to(bench, case, grader.ideal(case))
    if ideal.is_perfect or defines(grader, "ideal"):
        return ideal, False
    real = [answer_to(bench, case, record) for record in _real_outputs(bench, case)]
    best = max(
        [ideal, *real],
        key=lambda one: (one.grade.ok, one.grade.score or 0, one.grade.tally is not None),
    )
    return best, best is not ideal


def _real_outputs(bench: Bench, case: Case) -> list[Record]:
    """The case's recorded outputs, as the grader sees them."""
    pattern, found = bench.loaded.grader.extract, []
    for record in bench.records_of(case.id):
        if record.error is None and record.output is not None:
            with contextlib.suppress(TimeoutError):
                output = extracted(pattern, record.output) if pattern else record.output
                found.append(msgspec.structs.replace(record, output=output))
    return found


def _spread(records: Iterable[Record]) -> list[Record]:
    """A few different right answers. To another case each is a wrong one of the right shape."""
    distinct = list({repr(record.output): record for record in records}.values())
    last = len(distinct) - 1
    places = {last * step // (_SWAPS - 1) for step in range(_SWAPS)} if distinct else ()
    return [distinct[place] for place in sorted(places)]


def right_answers(sheets: Sequence[Sheet]) -> list[Record]:
    return [sheet.right.record for sheet in sheets]
