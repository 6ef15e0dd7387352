"""Graded runs: a grade for each case, and the sums and the noise that the rules read."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import msgspec

from floorline.gates.overruling import with_overruling
from floorline.graders.base import apply
from floorline.graders.custom import in_one_batch
from floorline.metrics.common import usage_counts
from floorline.metrics.keys import grader_prefix, trials_key
from floorline.metrics.metric import Metric, count, total
from floorline.model.baselines import Calibrated
from floorline.model.cases import AsRead, Case, Record, Run
from floorline.model.floors import OVERALL
from floorline.model.grades import Grade, Tally
from floorline.model.suites import Suite
from floorline.project.concealed import kept_grade, with_hidden_labels
from floorline.project.own_counts import with_own_counts
from floorline.project.slices import BY_ID, Slices, slices_of
from floorline.project.suites import LoadedSuite
from floorline.stats.intervals import Interval, interval
from floorline.stats.noise import Histories, Noise, measure

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    """Runs over the same cases. `runs[r][i]` is the tally of case `ids[i]`, None if not scored.

    `slices` gives the positions of each slice's cases, `overall` first.
    """

    ids: Sequence[str]
    runs: Sequence[Sequence[Tally | None]]
    slices: Mapping[str, Sequence[int]]
    _sums: dict[tuple[int, str], tuple[dict[Tally, int], dict[str, float]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _values: dict[tuple[str, Metric], list[float | None]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def counts(self, run: int, slice: str) -> dict[Tally, int]:
        return self._summed(run, slice)[0]

    def totals(self, run: int, slice: str) -> dict[str, float]:
        return self._summed(run, slice)[1]

    def values(self, slice: str, metric: Metric) -> list[float | None]:
        """The metric's value in each run."""
        if (slice, metric) not in self._values:
            self._values[slice, metric] = self._each(lambda r: metric.value(self.totals(r, slice)))
        return self._values[slice, metric][:]

    def intervals(self, slice: str, metric: Metric) -> list[Interval | None]:
        """The metric's 95% interval in each run."""
        return self._each(
            lambda run: interval(metric, self.counts(run, slice), self.totals(run, slice))
        )

    def _each(self, of_run: Callable[[int], T]) -> list[T]:
        """Runs that are alike are worked out once."""
        results = {first: of_run(first) for first in dict.fromkeys(self._firsts)}
        return [results[first] for first in self._firsts]

    @cached_property
    def _firsts(self) -> list[int]:
        return [self.runs.index(run) for run in self.runs]

    def _summed(self, run: int, slice: str) -> tuple[dict[Tally, int], dict[str, float]]:
        run = self._firsts[run]
        if (run, slice) not in self._sums:
            counts = count(map(self.runs[run].__getitem__, self.slices.get(slice, ())))
            self._sums[run, slice] = counts, total(counts)
        return self._sums[run, slice]


def distinct(runs: Iterable[T]) -> Iterable[T]:
    """Identical stored runs are one object, so each is examined only once."""
    return {id(run): run for run in runs}.values()


def mean(values: Sequence[float | None]) -> float | None:
    """The mean over runs; undefined if any run's value is."""
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return known[0] if len(set(known)) == 1 else sum(sorted(known)) / len(known)


_NOTHING = Record()
_LABELS = (str, int)
"""Not float or bool: as keys, 1, 1.0 and true would be one."""
_MOST_REMEMBERED = 50_000


@dataclass(frozen=True)
class Graded:
    """Runs over the same cases. `grades[r][i]` is the grade of `cases[i]` in `runs[r]`."""

    cases: Sequence[Case]
    runs: Sequence[Run]
    grades: Sequence[Sequence[Grade]]
    slices: Slices

    @cached_property
    def sample(self) -> Sample:
        tallies = {id(grades): [g.tally for g in grades] for grades in distinct(self.grades)}
        runs = [tallies[id(grades)] for grades in self.grades]
        return Sample([case.id for case in self.cases], runs, self.slices)

    def only(self, ids: Collection[str] | None) -> "Graded":
        """The same runs on those of the cases that have these ids; with None, on all."""
        if ids is None or all(map(ids.__contains__, self.sample.ids)):
            return self
        kept = [at for at, case in enumerate(self.cases) if case.id in ids]
        moved = {old: new for new, old in enumerate(kept)}
        return Graded(
            [self.cases[at] for at in kept],
            self.runs,
            [[grades[at] for at in kept] for grades in self.grades],
            {name: [moved[at] for at in ats if at in moved] for name, ats in self.slices.items()},
        )

    def plus(self, more: "Graded") -> "Graded":
        return Graded(
            self.cases, [*self.runs, *more.runs], [*self.grades, *more.grades], self.slices
        )


def grade(loaded: LoadedSuite, *runs: Run, sliced_like: Sequence[Run] = ()) -> Graded:
    """Pure, so a recording is graded again with no call."""
    read = loaded.gold.as_read
    if read is None or len(read.cases) != len(loaded.cases):
        read = AsRead(list(loaded.cases), range(len(loaded.cases)))
    grades = {
        key: read.by_id(grade_run(loaded, read.cases, run))
        for key, run in {id(run.records): run for run in runs}.items()
    }
    by_id = BY_ID in loaded.columns and BY_ID not in loaded.suite.slices
    columns = [column for column in loaded.columns if column != BY_ID or not by_id]
    slices = slices_of(read, columns, runs, sliced_like)
    if by_id:  # a limit on one case shows that case alone
        limited = {*loaded.suite.guarded_slices, *(slice for slice, _ in loaded.limits)}
        names = (f"{BY_ID}={case.id}" for case in loaded.cases)
        slices |= {name: [at] for at, name in enumerate(names) if name in limited}
    return Graded(loaded.cases, runs, [grades[id(run.records)] for run in runs], slices)


def as_calibrated(calibrated: Calibrated, graded: Graded) -> Sample:
    """How these cases did when the floors were measured."""
    pins = [calibrated.cases.get(case.id) for case in graded.cases]
    never = [None] * calibrated.runs
    tallies: dict[int | None, Tally] = dict(enumerate(calibrated.tallies))
    places = zip(*(pin.tallies if pin else never for pin in pins), strict=True)
    runs = [list(map(tallies.get, run)) for run in places] or [[] for _ in never]
    return Sample(graded.sample.ids, runs, graded.slices)


def grade_run(loaded: LoadedSuite, cases: Sequence[Case], run: Run) -> list[Grade]:
    """The tallies also hold what the metrics need that a grader does not count, such as cost."""
    grader, suite, metrics = loaded.grader, loaded.suite, loaded.metrics
    grade: Callable[[Case, Record], Grade]
    grade = partial(apply, grader, fail_missing=suite.on_missing == "fail")
    if grader.by_value and _gold_repeats(cases):
        grade = _remembering(grade)
    grade = with_own_counts(grade, grader, suite, metrics)
    if any(trials[0].extra or len(trials) > 1 for trials in run.records.values() if trials):
        grade = partial(_unless_kept, loaded, grade)
    if overruling := loaded.labels.overruling:
        grade = with_overruling(grade, grader, overruling)
    grade = with_hidden_labels(loaded, grade)
    if any(metric.usage for metric in metrics.values()):
        grade = partial(_with_usage, grade)
    found = run.records.get
    in_one_batch([grader], lambda: [apply(grader, c, r) for c in cases for r in found(c.id, ())])
    trials = _trials_due(run, suite)
    if trials == 1 and max(map(len, run.records.values()), default=1) == 1:
        return [grade(case, got[0] if (got := found(case.id)) else _NOTHING) for case in cases]
    return [
        _over_trials([grade(case, record) for record in _padded(found(case.id, []), trials)])
        for case in cases
    ]


def _unless_kept(
    loaded: LoadedSuite, grade: Callable[[Case, Record], Grade], case: Case, record: Record
) -> Grade:
    return kept_grade(loaded, case, record) or grade(case, record)


def _gold_repeats(cases: Sequence[Case]) -> bool:
    """Whether gold and output repeat often enough for caching the grades to save time."""
    some = [case.expected for case in cases[:_MOST_REMEMBERED] if type(case.expected) in _LABELS]
    return len(set(some)) * 2 < len(some)


def _remembering(grade: Callable[[Case, Record], Grade]) -> Callable[[Case, Record], Grade]:
    known: dict[tuple[object, object], Grade] = {}

    def remembered(case: Case, record: Record) -> Grade:
        gold, output = case.expected, record.output
        if type(gold) not in _LABELS or type(output) not in _LABELS or record.error is not None:
            return grade(case, record)
        result = known.get((gold, output))
        if result is None:
            result = grade(case, record)
            if len(known) < _MOST_REMEMBERED:
                known[gold, output] = result
        return result

    return remembered


def _with_usage(grade: Callable[[Case, Record], Grade], case: Case, record: Record) -> Grade:
    result = grade(case, record)
    if result.tally is None:
        return result
    return msgspec.structs.replace(result, tally=(*result.tally, *usage_counts(record).items()))


def _trials_due(run: Run, suite: Suite) -> int:
    """Every case must have the file's usual number of trials, or a failed one could be dropped."""
    usual = Counter(map(len, run.records.values()))
    return max(suite.trials, max(usual, key=lambda trials: (usual[trials], trials), default=1))


def _padded(records: list[Record], trials: int) -> list[Record]:
    return records + [_NOTHING] * (trials - len(records))


def _over_trials(grades: list[Grade]) -> Grade:
    """The mean of the trials. The case has a score only if every trial has one."""
    if len(grades) == 1:
        return grades[0]
    each = tuple(grades)
    for number, grade in enumerate(grades, 1):
        if grade.tally is None:
            reason = f"trial {number} of {len(grades)}: {grade.reason}"
            return msgspec.structs.replace(grade, reason=reason, trial=number - 1, trials=each)
    passed = sum(grade.ok for grade in grades)
    means = {k: v / len(grades) for k, v in total(count(g.tally for g in grades)).items()}
    worst = min(grades, key=lambda grade: (grade.ok, grade.score))
    reason = f"{passed} of {len(grades)} trials passed" + f": {worst.reason}" * bool(worst.reason)
    means |= _trials_by_grader(grades)
    tally = (*sorted(means.items()), (trials_key(passed, len(grades)), 1.0))
    return msgspec.structs.replace(
        worst,
        score=means["score"],
        reason=reason,
        tally=tally,
        trial=grades.index(worst),
        trials=each,
    )


def _trials_by_grader(grades: list[Grade]) -> dict[str, float]:
    """With several graders, how many trials passed each one."""
    verdicts = [grade.graders for grade in grades if grade.graders]
    return {
        grader_prefix(name)
        + trials_key(sum(each[name].passed for each in verdicts), len(grades)): 1
        for name, verdict in (grades[0].graders or {}).items()
        if verdict.state == "scored"
    }


Key = tuple[str, str]
"""A slice and a metric's name."""


class Noises:
    """The noise of a sample's metrics. Each slice's cases are gathered once."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._histories: dict[str, Histories] = {}
        self._overall: dict[str, Noise | None] = {}

    def of(self, slice: str, metric: Metric) -> Noise | None:
        """None with fewer than two runs, or where the metric is undefined or infinite in one."""
        if metric.name not in self._overall:
            self._overall[metric.name] = self._own(OVERALL, metric)
        whole = self._overall[metric.name]
        if slice == OVERALL:
            return whole
        own, slices = self._own(slice, metric), self._sample.slices
        if own is None or whole is None:
            return own
        return own.as_part_of(whole, len(slices[slice]) / len(slices[OVERALL]))

    def _own(self, slice: str, metric: Metric) -> Noise | None:
        found = self._sample.values(slice, metric)
        values = [value for value in found if value is not None and math.isfinite(value)]
        if len(values) < max(2, len(self._sample.runs)):
            return None
        if slice not in self._histories:
            positions = self._sample.slices[slice]
            columns = (map(run.__getitem__, positions) for run in self._sample.runs)
            self._histories[slice] = Counter(zip(*columns, strict=True))
        return measure(metric, self._histories[slice], values)


def share_out(chance: float, keys: Collection[Key]) -> dict[Key, float]:
    """Half of `chance` goes to the overall metrics and half to the slices', in equal parts.

    The parts add up to no more than `chance`, however the metrics are correlated. A half with no
    metrics is left unused, so that adding slices never moves an overall floor.
    """
    takers = Counter(slice == OVERALL for slice, _ in keys)
    return {key: chance / 2 / takers[key[0] == OVERALL] for key in keys}


def restricted(sample: Sample, wanted: Sequence[object]) -> Sample:
    """The sample with its slices cut down to the cases whose place in `wanted` is true."""
    slices = {
        name: [at for at in positions if wanted[at]] for name, positions in sample.slices.items()
    }
    return Sample(sample.ids, sample.runs, slices)
