"""Trying to miss every floor and ceiling, with the answers that are worst for its metric."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

import msgspec

from floorline.errors import counted
from floorline.gates.graded import Sample, grade, mean
from floorline.gates.judgement import Judgement
from floorline.gates.limits import Check, measured_side
from floorline.metrics.metric import Metric, amount, count, spelling, total
from floorline.model.cases import Record
from floorline.model.extra import with_extra
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, TOLERANCE, Limit
from floorline.model.grades import Tally
from floorline.model.text import figure, limit_figure
from floorline.model.tool_results import Breach, Side
from floorline.stats.slopes import difference
from floorline.tools.prove.answers import Answer, CaseAnswers, answer_to, right_answers
from floorline.tools.prove.results import ProbeResult, failed, held
from floorline.tools.prove.simulation import SimulatedGate

# How many cases can go wrong before a floor trips.

Tallies = Sequence[Tally | None]
K = TypeVar("K")
_MOST_WORK = 2_000_000


def can_break(metric: Metric, floor: float, runs: Sequence[Tallies], broken: Tallies) -> int | None:
    """The most cases that can take their `broken` tally in every run while the floor passes.

    `floor` is on the metric times its sign.

    The costliest go first. None if the floor is missed already, or passes with all broken.
    """
    kinds = Counter(zip(zip(*runs, strict=True), broken, strict=True))
    harm = _loss_function(metric, runs[0], len(kinds))
    order = sorted(
        kinds, key=lambda kind: -sum(harm(old, kind[1]) for old in kind[0] if old and kind[1])
    )

    totals = [total(count(run)) for run in runs]
    afters = [metric.around(each) for each in totals]

    def trips(cases: int) -> bool:
        changes: list[Counter[Tally]] = [Counter() for _ in runs]
        for (before, after), taken in _first(order, kinds, cases):
            for change, old in zip(changes, before, strict=True):
                if old is not None and after is not None:
                    change[old] -= taken
                    change[after] += taken
        value = mean([after(total(change)) for after, change in zip(afters, changes, strict=True)])
        return value is not None and metric.sign * value < floor - TOLERANCE

    most = 1
    while most < len(broken) and not trips(most):
        most *= 2
    most = min(most, len(broken))
    least = bisect_left(range(most + 1), True, lo=most // 2 if most > 1 else 0, key=trips)
    return least - 1 if 0 < least <= most and not trips(0) else None


def _first(order: Sequence[K], kinds: Mapping[K, int], cases: int) -> Iterator[tuple[K, int]]:
    for kind in order:
        if cases <= 0:
            return
        yield kind, min(cases, kinds[kind])
        cases -= kinds[kind]


def _loss_function(metric: Metric, run: Tallies, kinds: int) -> Callable[[Tally, Tally], float]:
    """What the metric loses when one case goes from one tally to another.

    A pooled metric is asked within the whole run, where that is not too much work. For one of the
    whole set, the case's score is used.
    """
    whole = total(count(run))
    is_alone = metric.is_mean or (not metric.near and kinds * len(whole) > _MOST_WORK)
    within = metric.around(whole)

    @cache
    def harm(old: Tally, new: Tally) -> float:
        if metric.whole_set:
            return amount(old, "score") - amount(new, "score")
        if is_alone:
            was, now = metric.value(dict(old)), metric.value(dict(new))
        else:
            was, now = within({}), within(dict(difference(old, new)))
        return 0.0 if was is None or now is None else metric.sign * (was - now)

    return harm


_NAME = "every limit"
_CODES: dict[Side, str] = {"floor": "below-floor", "ceiling": "above-ceiling"}


@dataclass(frozen=True)
class _LimitTrial:
    """The gate's verdict on one set of answers, and the limits that it found missed."""

    judgement: Judgement
    tripped: set[tuple[str, str | None, str | None]]

    @cached_property
    def checks(self) -> dict[tuple[str, str], Check]:
        assert self.judgement.evidence is not None
        return {(check.slice, check.metric): check for check, _ in self.judgement.evidence.checks}


@dataclass(frozen=True)
class LimitProbe:
    """`perfect` is the sample that the right answers gave."""

    gate: SimulatedGate
    sheets: Sequence[CaseAnswers]
    perfect: Sample
    _by_metric: dict[tuple[str, Side], _LimitTrial] = field(default_factory=dict)
    _by_answers: dict[tuple[int, ...], _LimitTrial] = field(default_factory=dict)

    def breaches(self) -> list[Breach]:
        found = []
        for (slice, name), limit in self.gate.loaded.limits.items():
            sides: dict[Side, float | None] = {"floor": limit.floor, "ceiling": limit.ceiling}
            metric = self.gate.loaded.metrics[name]
            for side, bound in sides.items():
                if bound is not None:
                    found.append(self._breach(slice, metric, limit, side, bound))
        return found

    def _breach(self, slice: str, metric: Metric, limit: Limit, side: Side, bound: float) -> Breach:
        if (metric.name, side) not in self._by_metric:
            self._by_metric[metric.name, side] = self._attack(metric, side)
        attack = self._by_metric[metric.name, side]
        graded = attack.judgement.graded
        assert graded is not None
        check = attack.checks[slice, metric.name]
        places = [
            at
            for at in graded.slices.get(slice, ())
            if not limit.is_measured or self.gate.is_calibrated(graded.cases[at].id)
        ]
        trips = (_CODES[side], slice, metric.name) in attack.tripped
        breach = Breach(slice, metric.name, side, bound, check.value, trips, len(places))
        if trips and side == measured_side(metric).name and not metric.usage:
            floor = metric.sign * getattr(check, side)
            broken = [graded.sample.runs[0][at] for at in places]

            def slack(start: Sample) -> int | None:
                runs = [[run[at] for at in places] for run in start.runs]
                return can_break(metric, floor, runs, broken)

            breach.can_break = slack(self.perfect)
            breach.can_break_now = slack(self._now) if self._now else None
        return breach

    @cached_property
    def _now(self) -> Sample | None:
        baseline = self.gate.baseline
        return grade(self.gate.real, *baseline.runs).sample if baseline else None

    def _attack(self, metric: Metric, side: Side) -> _LimitTrial:
        if metric.usage:
            limits = {k: v for k, v in self.gate.loaded.limits.items() if k[1] == metric.name}
            most = max(abs(limit.ceiling or 0.0) for limit in limits.values())
            used = 2 * most + 1 if side == "ceiling" else 0.0
            return _attack_of(self.gate.judge(self._using(used), limits))
        answers = self._worst_for(metric, side)
        key = tuple(map(id, answers))
        if key not in self._by_answers:
            self._by_answers[key] = _attack_of(self.gate.judge(answers))
        return self._by_answers[key]

    def _using(self, amount: float) -> list[Record]:
        usage = {"cost": amount, "latency": amount, "tokens": math.ceil(min(amount, 1e300))}
        rights = (with_extra(r, {"first_token": amount}) for r in right_answers(self.sheets))
        return [msgspec.structs.replace(right, **usage) for right in rights]

    def _worst_for(self, metric: Metric, side: Side) -> list[Record]:
        sign = 1 if side == "floor" else -1

        @cache
        def merit(tally: Tally | None) -> float:
            """An answer of the right shape goes first: it shows that the numbers are compared."""
            value = None if tally is None or metric.whole_set else metric.value(dict(tally))
            return sign * value if value is not None and math.isfinite(value) else math.inf

        answers, decoy = [], self._decoy(metric)
        for sheet, wrong in zip(self.sheets, self._wrong, strict=True):
            choices = wrong if sign == metric.sign else [sheet.right, *wrong]
            if decoy and sheet.loses(lured := answer_to(self.gate, sheet.case, decoy)):
                choices = [*choices, lured]
            worst = min(choices, key=lambda answer: merit(answer.grade.tally), default=sheet.right)
            answers.append(worst.record)
        return answers

    @cached_property
    def _wrong(self) -> list[list[Answer]]:
        return [sheet.wrong for sheet in self.sheets]

    def _decoy(self, metric: Metric) -> Record | None:
        """A label's precision falls only when other cases are given that label."""
        name = spelling(metric.bare.name)
        if name.base != "precision" or name.part is None:
            return None
        rights = (sheet.right for sheet in self.sheets)
        return next((r.record for r in rights if metric.value(dict(r.grade.tally or ()))), None)


def _attack_of(judgement: Judgement) -> _LimitTrial:
    return _LimitTrial(judgement, {(f.code, f.slice, f.metric) for f in judgement.findings})


def every_limit_trips(suite: str, breaches: Sequence[Breach]) -> ProbeResult:
    stuck = [_cannot_fail(suite, breach) for breach in breaches if not breach.trips]
    said = f"{len(breaches) - len(stuck):,} of {counted(len(breaches), 'limit')} can be missed"
    return failed(_NAME, said, *stuck) if stuck else held(_NAME, said)


def _cannot_fail(suite: str, breach: Breach) -> Finding:
    where = "" if breach.slice == OVERALL else f" in {breach.slice}"
    further = "Raise" if breach.side == "floor" else "Lower"
    reached = (
        f"The worst answers leave it at {figure(breach.worst, breach.limit)}."
        if breach.worst is not None
        else "The worst answers leave it undefined, which gives no verdict rather than a failure."
    )
    return Finding.worse(
        "limit-cannot-fail",
        f"{suite}: nothing could breach the {breach.side} of {limit_figure(breach.limit)} on "
        f"{breach.metric}{where}",
        f"{further} it, add cases that can move it, or remove it: at present it cannot fail.",
        slice=breach.slice,
        metric=breach.metric,
        details=[reached],
    )
