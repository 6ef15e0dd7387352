"""The base against the change: a first comparison, then new runs of both on the cases in doubt."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from floorline.gates.asks import Ask, Inquiry, both_sides
from floorline.gates.graded import Key, Sample
from floorline.gates.paired import pairs_of
from floorline.metrics.keys import without_usage
from floorline.metrics.metric import Metric, amount
from floorline.model.floors import OVERALL
from floorline.model.grades import Tally
from floorline.stats.balance import Balance, between_runs, error_of_lead, runs_needed, weigh

SCREEN = 0.1
"""A first comparison with a p-value below this gets more runs."""
_STRIKING = 0.02
"""Below this p-value, rerunning only the cases that differed is not enough to pass."""
_PROMISING = 0.25


@dataclass(frozen=True)
class Result:
    """One metric in one slice. `chance` is its part of `false_alarm`: 0 if too few cases changed.

    After fresh `runs` of both sides, `runs_p` is the chance that the base leads in them by luck.
    `is_noisy` says that a side differed from itself.
    """

    balance: Balance
    chance: float
    runs: int = 0
    runs_p: float = 0.0
    is_noisy: bool = False
    runs_error: float = 0.0
    """The standard error of the loss, from the spread between those runs."""


@dataclass(frozen=True)
class Contest:
    """`missed` are the limits that the change misses, for which the base's value today matters."""

    now: Sample
    metrics: Mapping[str, Metric]
    false_alarm: float
    missed: Collection[Key] = ()

    def is_worse(self, result: Result) -> bool:
        """Tests over the cases, to allow for churn, and over the runs, to allow for noise."""
        is_repeated = result.runs_p <= result.chance if result.is_noisy else self.is_lower(result)
        return bool(result.chance) and result.balance.p <= result.chance and is_repeated

    def is_lower(self, result: Result) -> bool:
        return result.runs_p <= self.false_alarm / 2

    def look(self, before: Sample) -> dict[Key, Result]:
        """Compares the runs made so far. The first metric, overall, has half of `false_alarm`.

        The other half is shared by the rest, except those with too few changed cases ever to count.
        """
        keys = [(slice, name) for slice in self.now.slices for name in self.metrics]
        found, half = balances(before, self.now, self.metrics, keys), self.false_alarm / 2
        able = [key for key, b in found.items() if not b.p or 0.5**b.changed <= half]
        headline = next((key for key in found if key[0] == OVERALL), None)
        others = set(able) - {headline}
        chances = {key: half / len(others) if key in others else half for key in able}
        return {key: Result(balance, chances.get(key, 0.0)) for key, balance in found.items()}

    def settle(self, before: Sample, *, is_recording: bool) -> Inquiry[dict[Key, Result]]:
        """`before` only picks what to run again. It may be old, so only new runs decide."""
        unknown = _unscored(before) if is_recording else set()
        if unknown:
            before = yield from self._completed(before, unknown)
        first = self.look(before)
        watched = [
            key
            for key, result in first.items()
            if key in self.missed
            or (result.chance and result.balance.p <= max(SCREEN, result.chance))
        ]
        if not watched:
            return first
        inside = self._positions(watched)
        doubt = inside & (unknown | _differing([*before.runs, *self.now.runs]))
        results = yield from self._rounds(doubt, {key: first[key] for key in watched})
        left = {
            key: first[key]
            for key, result in results.items()
            if result.is_noisy
            and (
                (key in self.missed and not self.is_lower(result))
                or first[key].balance.p <= _STRIKING
            )
        }
        if left and doubt != inside and not any(map(self.is_worse, results.values())):
            # A drop that is spread thin shows in other cases each time.
            results |= yield from self._rounds(self._positions(left), left)
        return first | results

    def _completed(self, before: Sample, unknown: set[int]) -> Inquiry[Sample]:
        """Where nothing was recorded, the base is asked only for what the change gets wrong."""
        now = self.now.runs[0]
        failing = {at for at in unknown if (tally := now[at]) and amount(tally, "passed") < 1}
        filled = self._filled((yield Ask(self._ids(failing), "base"))) if failing else now
        runs = [
            [filled[at] if at in unknown else tally for at, tally in enumerate(run)]
            for run in before.runs
        ]
        return Sample(before.ids, runs, before.slices)

    def _rounds(
        self, positions: set[int], first: Mapping[Key, Result]
    ) -> Inquiry[dict[Key, Result]]:
        """The results of fresh runs of these cases."""
        if not positions:
            return {key: replace(result, runs_p=1.0) for key, result in first.items()}
        ids, now = self._ids(positions), self.now
        sides: tuple[list[Sequence[Tally | None]], ...] = [], []
        half = self.false_alarm / 2
        chances = {key: result.chance for key, result in first.items() if result.chance}
        for number in range(runs_needed(min(chances.values(), default=half))):
            for runs, answer in zip(sides, (yield from both_sides(ids, number)), strict=True):
                runs.append(self._filled(answer))
            old, new = (Sample(now.ids, runs, now.slices) for runs in sides)
            leads = {key: self._lead(old, new, key) for key in first}
            is_noisy = bool(_differing(old.runs) or _differing([*new.runs, *now.runs]))
            is_open = is_noisy and any(p < leads[key] <= half for key, p in chances.items())
            if number and min(leads.values()) > _PROMISING:
                break
            if number + 1 >= runs_needed(half) and not is_open:
                break
        return {
            key: Result(
                balance,
                first[key].chance,
                len(new.runs),
                leads[key],
                is_noisy,
                error_of_lead(*self._values(old, new, key)),
            )
            for key, balance in balances(old, new, self.metrics, first).items()
        }

    def _lead(self, old: Sample, new: Sample, key: Key) -> float:
        better, worse = self._values(old, new, key)
        return between_runs(better, worse) if better and worse else 1.0

    def _values(self, old: Sample, new: Sample, key: Key) -> list[list[float]]:
        metric = self.metrics[key[1]]
        return [
            [value * metric.sign for value in side.values(key[0], metric) if value is not None]
            for side in (old, new)
        ]

    def _filled(self, answer: Sample) -> list[Tally | None]:
        """A whole run. A case that was not asked, or has no score, counts alike for both sides."""
        got = dict(zip(answer.ids, answer.runs[0], strict=True))
        return [got.get(id) or own for id, own in zip(self.now.ids, self.now.runs[0], strict=True)]

    def _positions(self, keys: Iterable[Key]) -> set[int]:
        return {at for slice in {slice for slice, _ in keys} for at in self.now.slices[slice]}

    def _ids(self, positions: Iterable[int]) -> set[str]:
        return {self.now.ids[at] for at in positions}


def balances(
    old: Sample, new: Sample, metrics: Mapping[str, Metric], keys: Iterable[Key]
) -> dict[Key, Balance]:
    """For those keys that are defined on the cases which both sides scored."""
    pairs, found = pairs_of(old, new), {}
    counts: dict[str, Counter[tuple[Tally, Tally]]] = {}
    for slice, name in keys:
        if slice not in counts:
            counts[slice] = Counter(filter(None, map(pairs.__getitem__, new.slices[slice])))
        if balance := weigh(metrics[name], counts[slice]):
            found[slice, name] = balance
    return found


def _unscored(sample: Sample) -> set[int]:
    return {at for at, history in enumerate(zip(*sample.runs, strict=True)) if not any(history)}


def _differing(runs: Sequence[Sequence[Tally | None]]) -> set[int]:
    """The cases that did not do the same in all these runs. What they cost does not count."""
    return {
        at
        for at, history in enumerate(zip(*runs, strict=True))
        if history.count(history[0]) < len(history)
        and len({without_usage(tally) for tally in history if tally}) > 1
    }
