"""Checking graded runs against their floors and ceilings, and the findings for a miss."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from floorline.errors import counted, listed, suggest
from floorline.gates.casebook import Casebook
from floorline.gates.graded import Key, Noises, Sample, mean, restricted, share_out
from floorline.metrics.keys import is_unusable, without_prefix, without_usage
from floorline.metrics.metric import Metric, amount
from floorline.model.findings import MOST_CASES, About, Finding
from floorline.model.floors import CEILING, FLOOR, OVERALL, SIDES, TOLERANCE, Limit, Limits, Side
from floorline.model.grades import Grade, Tally
from floorline.model.report import Health, Measurement
from floorline.model.suites import Suite
from floorline.model.text import figure, limit_figure
from floorline.stats.noise import Noise


@dataclass(frozen=True)
class Check:
    """One limit, judged. `value` is the mean over the runs, `floor` and `ceiling` as applied.

    `holds` is None when it cannot be judged. `turned_noisy` says that the floor's basis is
    `deterministic` but the runs differed.
    """

    slice: str
    metric: str
    limit: Limit
    value: float | None
    floor: float | None
    holds: bool | None
    turned_noisy: bool = False
    ceiling: float | None = None

    @property
    def margins(self) -> dict[Side, float]:
        """The margin by which each bound is met; negative if it is missed."""
        bounds = {FLOOR: self.floor, CEILING: self.ceiling}
        return {
            side: side.sign * (self.value - bound)
            for side, bound in bounds.items()
            if bound is not None and self.value is not None
        }

    @property
    def nearest(self) -> tuple[Side, float]:
        """The bound that is missed, or else the one that is nearest to it."""
        side = min(self.margins, key=self.margins.__getitem__)
        return side, (self.floor if side is FLOOR else self.ceiling) or 0.0


def measured_side(metric: Metric) -> Side:
    """Which bound `calibrate` measures. It never measures one on usage."""
    return FLOOR if metric.usage else SIDES[metric.sign]


def check_limits(
    limits: Limits,
    metrics: Mapping[str, Metric],
    sample: Sample,
    baseline: Sample | None,
    suite: Suite,
    *,
    final: bool,
) -> list[Check]:
    """Judge every limit. `baseline` has the same cases and slices as `sample`.

    `final` says that no more runs can follow, so a floor that was sized for more is widened.
    """
    judge = _Judge(limits, metrics, sample, baseline, suite, final)
    return [judge.check(key) for key in limits]


def can_trip(check: Check, metric: Metric) -> bool:
    """Whether any value would miss the limit: from 0 upwards, unless the scale has no bottom."""
    is_share = metric.name in ("pass_rate", "accuracy") and not metric.per_run
    least, most = metric.scale or (0.0, 1.0 if is_share else math.inf)
    has_floor = check.floor is not None and (check.floor > TOLERANCE or math.isinf(least))
    return has_floor or (check.ceiling is not None and check.ceiling < most)


def is_near(check: Check, sample: Sample, metric: Metric) -> bool:
    """Whether a limit passes by less than half its margin, or if declared, a standard error."""
    side = measured_side(metric)
    limit, margin = check.limit.facing(side.sign), check.margins.get(side)
    if not check.holds or check.value is None or limit.floor is None or margin is None:
        return False
    if limit.is_measured:
        room = (limit.measured or limit.floor) - limit.floor if limit.basis == "noise" else 0.0
        return room > 0 and margin < room / 2
    found = measure(sample, check.slice, metric, None)
    best = found.high if side is FLOOR else found.low
    return best is not None and margin < abs(best - check.value) / 2 - TOLERANCE


def needs_repeat(checks: Sequence[Check], runs_so_far: int, suite: Suite) -> bool:
    """A missed measured floor is confirmed by `confirm` runs in all, however the second goes."""
    measured = [check for check in checks if check.limit.is_measured]
    if not measured or runs_so_far >= suite.confirm:
        return False
    return runs_so_far > 1 or any(check.holds is False for check in measured)


@dataclass
class _Judge:
    limits: Limits
    metrics: Mapping[str, Metric]
    sample: Sample
    baseline: Sample | None
    suite: Suite
    final: bool

    def check(self, key: Key) -> Check:
        """Works on the value times its sign, so that the measured bound is always a floor."""
        slice, name = key
        written, metric = self.limits[key], self.metrics.get(name)
        value = None if metric is None else mean(self.sample.values(slice, metric))
        unjudged = Check(slice, name, written, None, written.floor, None, ceiling=written.ceiling)
        if metric is None or value is None or not metric.sign * value < math.inf:
            return unjudged
        side = measured_side(metric)
        limit, merit = written.facing(side.sign), side.sign * value
        floor = limit.floor
        turned_noisy = limit.basis == "deterministic" and self._runs_differ
        if floor is not None and limit.is_measured:
            shift = self._shift_for_missing(slice, metric)
            if shift is None:
                return replace(unjudged, value=value, turned_noisy=turned_noisy)
            floor += side.sign * shift
            if merit < floor - TOLERANCE:
                floor -= self._unseen_noise(key) if turned_noisy else self._widening(key, limit)
        holds = (floor is None or merit >= floor - TOLERANCE) and (
            limit.ceiling is None or merit <= limit.ceiling + TOLERANCE
        )
        applied = msgspec.structs.replace(limit, floor=floor).facing(side.sign)
        return Check(
            slice, name, written, value, applied.floor, holds, turned_noisy, applied.ceiling
        )

    def _shift_for_missing(self, slice: str, metric: Metric) -> float | None:
        """How the baseline's value moves when it loses the cases that these runs lack."""
        size = len(self.sample.slices[slice])
        counts = (self.sample.counts(run, slice) for run in range(len(self.sample.runs)))
        if self.baseline is None or all(sum(count.values()) == size for count in counts):
            return 0.0
        whole = mean(self.baseline.values(slice, metric))
        left = mean([mean(rest.values(slice, metric)) for rest in self._baseline_remainders])
        return None if whole is None or left is None else left - whole

    def _widening(self, key: Key, limit: Limit) -> float:
        """The extra margin that a `noise` floor needs when confirming runs cannot be made.

        The baseline's noise says how much. A baseline of one run cannot, and then the written
        margin grows as the standard error does. Twice that is the most, however noisy a new
        baseline is.
        """
        judged_on = len(self.sample.runs)
        if not self.final or limit.basis != "noise" or judged_on >= (limit.confirm or 1):
            return 0.0
        if limit.measured is None or limit.floor is None or not limit.runs or not limit.confirm:
            return 0.0
        growth = math.sqrt((1 / judged_on + 1 / limit.runs) / (1 / limit.confirm + 1 / limit.runs))
        extra = max(0.0, limit.measured - limit.floor - self.suite.margin) * (growth - 1)
        noises = self._baseline_noises
        noise = None if noises is None else noises.of(key[0], self.metrics[key[1]])
        if noise is None:
            return extra
        chance = self._chances[key]
        return min(2 * extra, noise.room(chance, judged_on) - noise.room(chance, limit.confirm))

    def _unseen_noise(self, key: Key) -> float:
        """The margin under a `deterministic` floor, now that the repeats differ.

        It is what a calibration in which no case varied leaves for rare flakes. How much these runs
        differ has no part in it, or a change could lower its floor by being erratic.
        """
        metric, runs = self.metrics[key[1]], len(self.sample.runs)
        noise = (self._baseline_noises or self._noises).of(key[0], metric)
        if noise is None:
            return 0.0
        calm = Noise(self.limits[key].runs or runs, within=0.0, between=0.0, step=noise.step)
        return calm.room(self._chances[key], runs)

    @cached_property
    def _runs_differ(self) -> bool:
        """Only gated metrics count: a change of latency or cost is not noise."""
        runs = self.sample.runs
        if all(run == runs[0] for run in runs[1:]):
            return False
        known = [(slice, self.metrics[name]) for slice, name in self.limits if name in self.metrics]
        noises = ((m, self._noises.of(slice, m)) for slice, m in known if not m.usage)
        return any(n and (n.between if m.per_run else n.within) > 0 for m, n in noises)

    @cached_property
    def _baseline_remainders(self) -> list[Sample]:
        """For each run, the baseline on the cases which that run scored."""
        assert self.baseline is not None
        return [restricted(self.baseline, run) for run in self.sample.runs]

    @cached_property
    def _chances(self) -> dict[Key, float]:
        measured = [key for key, limit in self.limits.items() if limit.is_measured]
        return share_out(self.suite.false_alarm, measured)

    @cached_property
    def _noises(self) -> Noises:
        return Noises(self.sample)

    @cached_property
    def _baseline_noises(self) -> Noises | None:
        return None if self.baseline is None else Noises(self.baseline)


def _about(suite: str, check: Check) -> About:
    return About(suite=suite, slice=check.slice, metric=check.metric)


def _subject(suite: str, check: Check) -> str:
    return f"{suite}: {check.metric}" + ("" if check.slice == OVERALL else f" in {check.slice}")


def without_footing(
    suite: str, check: Check, sample: Sample, metrics: Mapping[str, Metric], known: Sequence[str]
) -> Finding | None:
    """For a limit on a metric or slice that is not there. The suite then gets no verdict."""
    if check.metric not in metrics:
        return Finding.unjudged(
            "unmatched-floor",
            f'{suite}: there is a limit on "{check.metric}", which this grader does not measure',
            suggest(check.metric, known),
            **_about(suite, check),
        )
    if wrong_way := _wrong_way(suite, check, metrics[check.metric]):
        return wrong_way
    if all(sample.counts(run, check.slice) for run in range(len(sample.runs))):
        return None
    exists = bool(sample.slices.get(check.slice))
    return Finding.unjudged(
        "unhealthy-run",
        f"{suite}: cannot be judged, the slice {check.slice} has a limit and no "
        + ("scored case" if exists else "case"),
        "Fix its cases, so that they get a score."
        if exists
        else f"Add cases to it, or correct its name. {suggest(check.slice, sample.slices)}",
        **_about(suite, check),
    )


def _wrong_way(suite: str, check: Check, metric: Metric) -> Finding | None:
    """An error metric needs a ceiling. A declared ceiling on a score may be intended."""
    limit, side = check.limit, measured_side(metric)
    if limit.facing(side.sign).floor is not None or (side is FLOOR and limit.measured is None):
        return None
    return Finding.unjudged(
        "limit-wrong-way",
        f"{_subject(suite, check)} is worse when {side.looser}, but its limit has no {side.name}",
        f"Run `floorline calibrate {suite}`."
        if limit.is_measured
        else "A bare number is a floor. Write { ceiling = ... } in floors.toml.",
        **_about(suite, check),
    )


def undefined(suite: str, check: Check) -> Finding:
    return Finding.unjudged(
        "undefined-metric",
        f"{_subject(suite, check)} is undefined, so its limit cannot be judged",
        "Add cases for which it is defined: kappa and roc_auc need two labels, a precision needs "
        "an answer to count, pass@K needs K trials, and cost needs a price for every call.",
        **_about(suite, check),
    )


def turned_noisy(suite: str) -> Finding:
    return Finding.warning(
        "not-deterministic",
        f"{suite}: its floors assume that every run gives the same result, but these runs differed",
        f"The floors allow only for a rare flaky case. Seed the target, or run `floorline "
        f"calibrate {suite} --lower` to measure its noise.",
        suite=suite,
    )


def missed(
    suite: str, check: Check, sample: Sample, metric: Metric, health: Health, book: Casebook
) -> Finding:
    assert check.value is not None
    book = _of_grader(book, metric.part_of[0]) if metric.part_of else book
    failing = sorted(set(book.graded.slices[check.slice]).intersection(book.failing))
    broken = [at for at in failing if book.flips.get(at) == "broken"]
    about = _about(suite, check)
    about["details"] = [
        *filter(None, [_arithmetic(check, sample, metric), _runs(check, sample, metric)]),
        str(health),
        *([] if metric.usage else _flipped(book, check.slice, failing, broken)),
    ]
    about["cases"] = [book.graded.cases[at].id for at in (broken or failing)[:MOST_CASES]]
    side, bound = check.nearest
    remedy = "Find the change that raised it."
    if side is measured_side(metric):
        remedy = (
            f"Start with the {counted(len(broken or failing), 'case')} that "
            f"{'broke' if broken else 'did not pass'}."
            if broken or 0 < len(failing) < len(book.graded.slices[check.slice])
            else f"Find the change that made it {side.looser}."
        )
    if math.isinf(check.value):
        tallies = zip(sample.ids, *sample.runs, strict=True)
        about["cases"] = [id for id, *own in tallies if any(map(is_unusable, own))][:MOST_CASES]
        remedy = (
            f"The metric is infinite while any case has no usable output. Fix: "
            f"{listed(about['cases'])}"
        )
    return Finding.worse(
        side.missed_code,
        f"{_subject(suite, check)} is {figure(check.value, bound)}, "
        f"{side.past} the {side.name} of {limit_figure(bound, check.value)}",
        remedy,
        **about,
    )


def _of_grader(book: Casebook, prefix: str) -> Casebook:
    """The cases as one of several graders saw them. One that it leaves out does not fail."""

    def own(tally: Tally | None) -> Tally | None:
        return tuple(without_prefix(tally or (), prefix).items()) or None

    def regraded(grade: Grade) -> Grade:
        tally = own(grade.tally)
        passed = amount(tally, "passed") > 1 - 1e-9 if tally else grade.tally is not None
        return Grade(grade.state, ok=passed, tally=tally)

    graded = replace(book.graded, grades=[list(map(regraded, run)) for run in book.graded.grades])
    if book.before is None:
        return replace(book, graded=graded)
    then = book.before.sample
    sample = replace(then, runs=[list(map(own, run)) for run in then.runs])
    return replace(book, graded=graded, before=replace(book.before, sample=sample))


def _arithmetic(check: Check, sample: Sample, metric: Metric) -> str:
    limit, totals = check.limit, sample.totals(0, check.slice)
    facts = []
    is_count = metric.name in ("accuracy", "pass_rate") and totals["passed"].is_integer()
    if (
        is_count
        and not metric.per_run
        and check.floor is not None
        and len(set(sample.values(check.slice, metric))) == 1
    ):
        needs = math.ceil((check.floor - TOLERANCE) * totals["n"])
        facts.append(f"{totals['passed']:.0f} of {totals['n']:.0f} right; the floor needs {needs}.")
    if limit.is_measured and limit.measured is not None and limit.runs:
        facts.append(f"Calibration measured {figure(limit.measured)} over {limit.runs} runs.")
    bounds = ("floor", limit.floor, check.floor), ("ceiling", limit.ceiling, check.ceiling)
    for name, written, applied in bounds:
        if written is not None and applied != written:
            facts.append(f"The written {name}, {limit_figure(written)}, was adjusted to this run.")
    if limit.reason:
        facts.append(f"Why the limit is there: {limit.reason}")
    return " ".join(facts)


def _runs(check: Check, sample: Sample, metric: Metric) -> str:
    values = sample.values(check.slice, metric)
    if len(set(values)) == 1:
        return (
            f"All {len(values)} runs judged here gave {figure(values[0])}."
            if len(values) > 1
            else ""
        )
    return f"The mean of {len(values)} runs: {', '.join(map(figure, values))}."


def _flipped(book: Casebook, slice: str, failing: list[int], broken: list[int]) -> list[str]:
    def ids(positions: list[int]) -> str:
        return listed(book.graded.cases[at].id for at in positions[:6])

    lines = []
    if broken:
        where = _hot_spot(book, broken) if slice == OVERALL else ""
        lines.append(
            f"{counted(len(broken), 'case')} that passed in every baseline run now "
            f"fail{'s' * (len(broken) == 1)}{where}: {ids(broken)}"
        )
    if flaky := [at for at in failing if book.flips.get(at) == "flaky"]:
        lines.append(
            f"Flaky, passing in some runs only: {counted(len(flaky), 'case')}: {ids(flaky)}"
        )
    return lines


def _hot_spot(book: Casebook, broken: list[int]) -> str:
    """The slice that contains most of the broken cases, if there is one."""
    wanted = set(broken)
    slices = book.graded.slices
    counts = Counter({name: len(wanted.intersection(slices[name])) for name in slices})
    del counts[OVERALL]
    for name, inside in counts.most_common(1):
        is_denser = (
            inside / len(slices[name]) > 1.2 * len(broken) / len(slices[OVERALL])
            if inside
            else False
        )
        if inside > 1 and inside * 2 > len(broken) and is_denser:
            return f", {inside} of them in {name}"
    return ""


Table = dict[str, dict[str, Measurement]]


def measure(sample: Sample, slice: str, metric: Metric, before: Sample | None) -> Measurement:
    """Over several runs the value and the bounds are means, and n is the least."""
    runs = range(len(sample.runs))
    values = _finite(sample.values(slice, metric))
    bounds = sample.intervals(slice, metric)
    is_known = before is not None and (not metric.usage or _has_usage(before, slice))
    earlier = _finite(before.values(slice, metric)) if before and is_known else []
    return Measurement(
        value=mean(values),
        n=round(min(sample.totals(run, slice).get(metric.over, 0) for run in runs)),
        low=mean([bound[0] if bound else None for bound in bounds]),
        high=mean([bound[1] if bound else None for bound in bounds]),
        runs=values if len(values) > 1 else [],
        baseline=mean(earlier),
        baseline_runs=earlier,
        lower_is_better=metric.lower_is_better,
    )


def _has_usage(sample: Sample, slice: str) -> bool:
    """A calibration stores no cost or latency, so those are unknown rather than zero."""
    return any(tally != without_usage(tally) for tally in sample.counts(0, slice))


def _finite(values: Sequence[float | None]) -> list[float | None]:
    return [value if value is not None and math.isfinite(value) else None for value in values]


def table(sample: Sample, metrics: Mapping[str, Metric], before: Sample | None) -> Table:
    return {
        slice: {name: measure(sample, slice, metric, before) for name, metric in metrics.items()}
        for slice in sample.slices
    }


def with_limit(measurement: Measurement, check: Check, *, judged: bool) -> Measurement:
    floor = check.floor if judged else check.limit.floor
    ceiling = check.ceiling if judged else check.limit.ceiling
    return msgspec.structs.replace(
        measurement,
        floor=floor,
        ceiling=ceiling,
        basis=check.limit.basis,
        holds=check.holds if judged else None,
        written_floor=None if floor == check.limit.floor else check.limit.floor,
        written_ceiling=None if ceiling == check.limit.ceiling else check.limit.ceiling,
    )
