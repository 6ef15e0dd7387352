"""What counts as a gain, and how many runs are spent on finding out. Pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from floorline.gates.graded import Noises, Sample
from floorline.gates.paired import compare
from floorline.metrics.metric import Metric
from floorline.model.floors import OVERALL
from floorline.model.grades import Tally
from floorline.model.tool_results import Gain
from floorline.stats.distributions import Z95, upper_quantile, upper_tail

FALSE_KEEP = 0.05
"""The chance that a whole search keeps any candidate that is no better."""
FALSE_CLAIM = 0.025
"""The chance that the final part confirms such a candidate: one end of a 95% interval."""
_CLEARLY_WORSE = 0.975
_PROMISING = 0.3


@dataclass(frozen=True)
class Scores:
    """A version's runs on some cases. `losses` has each case's tally for giving no answer."""

    sample: Sample
    losses: Sequence[Tally | None]


@dataclass(frozen=True)
class Rule:
    """`runs` is how often a case is run before a verdict. `drift` is the variance by which whole
    runs move together, which pairing cases does not remove."""

    metric: Metric
    rounds: int
    runs: int = 1
    drift: float = 0.0

    @classmethod
    def measured(cls, metric: Metric, rounds: int, calibration: Sample, confirm: int) -> "Rule":
        """The rule for a suite with these calibration runs. Without noise, one run is enough."""
        if all(run == calibration.runs[0] for run in calibration.runs):
            return cls(metric, rounds)
        noise = None if metric.usage else Noises(calibration).of(OVERALL, metric)
        return cls(metric, rounds, confirm, noise.variance - noise.within if noise else 0.0)

    @property
    def threshold(self) -> float:
        """Every round has an equal share of the chance of keeping a candidate that is no better."""
        return FALSE_KEEP / self.rounds

    def is_clear_loss(self, gain: Gain) -> bool:
        return gain.p >= _CLEARLY_WORSE and gain.gain < 0

    def deserves_repeat(self, gain: Gain) -> bool:
        """Stopping early only discards, so checking after each run adds no false positives."""
        return gain.runs < self.runs and gain.p <= _PROMISING / gain.runs

    def keeps(self, gain: Gain) -> bool:
        return gain.runs >= self.runs and gain.p <= self.threshold

    def gain(self, old: Scores, new: Scores) -> Gain:
        """The paired test of `compare`, with a missing answer of `new` counted as wrong."""
        name, runs = self.metric.name, len(new.sample.runs)
        before = _overall(old.sample.ids, old.sample.runs)
        deltas = compare(before, self._completed(old, new), {name: self.metric}).deltas
        if not deltas:
            return Gain(None, None, 0.0, None, None, 1.0, 0, runs)
        found, sign = deltas[OVERALL][name], self.metric.sign
        gain = sign * (found.delta or 0.0) + 0.0
        if gain == -math.inf:
            return Gain(found.a, None, -abs(found.a or 1.0), None, None, 1.0, found.n, runs)
        if found.p is None or found.low is None or found.high is None:
            return Gain(found.a, found.b, gain, None, None, 1.0, found.n, runs)
        low, high = sorted((sign * found.low, sign * found.high))
        shared = self.drift * (1 / runs + 1 / len(before.runs))
        stretch = math.sqrt(1 + shared / (((high - low) / 2 / Z95) ** 2 or math.inf))
        tail = found.p / 2
        if stretch > 1 and 0 < tail < 0.5:
            tail = upper_tail(upper_quantile(tail) / stretch)
        low, high = (gain + (end - gain) * stretch for end in (low, high))
        return Gain(
            found.a, found.b, gain, low, high, tail if gain > 0 else 1 - tail, found.n, runs
        )

    def _completed(self, old: Scores, new: Scores) -> Sample:
        """Leaving a missing answer out would reward crashing just where it would be wrong."""
        runs = []
        for number, run in enumerate(new.sample.runs):
            theirs = old.sample.runs[number % len(old.sample.runs)]
            cases = zip(run, theirs, new.losses, strict=True)
            runs.append([own or self._worse(other, loss) for own, other, loss in cases])
        return _overall(new.sample.ids, runs)

    def _worse(self, other: Tally | None, loss: Tally | None) -> Tally | None:
        """A missing answer could beat a wrong one: it costs nothing and invents nothing."""
        if other is None or loss is None or self.metric.usage:
            return other
        metric = self.metric
        if metric.is_mean:
            return min(
                other, loss, key=lambda tally: metric.sign * (metric.value(dict(tally)) or 0)
            )
        is_graded = metric.whole_set or metric.lower_is_better
        return loss if is_graded or dict(other).get("passed") else other


def bears_out(gain: Gain) -> bool:
    return gain.p <= FALSE_CLAIM and gain.low is not None and gain.low > 0


def fewest_cases(chance: float) -> int:
    """How many cases must get better, with none worse, for a one-sided p of at most `chance`."""
    return math.ceil(-math.log2(chance))


def _overall(ids: Sequence[str], runs: Sequence[Sequence[Tally | None]]) -> Sample:
    return Sample(ids, runs, {OVERALL: range(len(ids))})
