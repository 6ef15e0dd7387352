"""The floors that a set of runs supports, taken on their own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from floorline.judging.noise import Key, Noises, share_out
from floorline.judging.sample import Sample, mean
from floorline.metrics.metric import Metric
from floorline.model.floors import OVERALL, TOLERANCE, Basis, Limit
from floorline.model.suites import Suite
from floorline.stats.noise import Noise

SMALLEST_SLICE = 5


@dataclass(frozen=True)
class Proposal:
    """A floor, with the unrounded mean, the noise and the part of `false_alarm` behind it."""

    limit: Limit
    floor: float
    mean: float
    noise: Noise
    chance: float

    @property
    def cannot_fail(self) -> bool:
        return self.noise.least is not None and self.floor <= max(self.noise.least, 0.0)


@dataclass
class Proposals:
    """The floors, and the slices and metrics that get none, by reason."""

    floors: dict[Key, Proposal] = field(default_factory=dict)
    small: list[Key] = field(default_factory=list)
    undefined: list[Key] = field(default_factory=list)


def propose(
    sample: Sample, metrics: Mapping[str, Metric], suite: Suite, basis: Basis, confirm: int
) -> Proposals:
    """A floor for each quality metric, overall and in every slice that can bear one."""
    found, noises = Proposals(), Noises(sample)
    measured: dict[Key, tuple[float, Noise]] = {}
    for slice, positions in sample.slices.items():
        for name, metric in metrics.items():
            if metric.usage:
                continue
            if slice != OVERALL and len(positions) < SMALLEST_SLICE:
                found.small.append((slice, name))
                continue
            value, noise = mean(sample.values(slice, metric)), noises.of(slice, metric)
            if value is None or noise is None or not math.isfinite(value + noise.variance):
                found.undefined.append((slice, name))
            else:
                measured[slice, name] = value, noise
    for key, chance in share_out(suite.false_alarm, measured).items():
        proposal = _size(*measured[key], chance, suite.margin, basis, confirm)
        if proposal.cannot_fail and key[0] != OVERALL:
            found.small.append(key)
        else:
            found.floors[key] = proposal
    return found


def _size(
    value: float, noise: Noise, chance: float, margin: float, basis: Basis, confirm: int
) -> Proposal:
    room = noise.room(chance, confirm) if basis == "noise" else 0.0
    fine = max(6, _places_for(noise.step / 10))
    places = max(3, _places_for(room / 100)) if room else fine
    floor = _round_down(value - room - margin, places)
    if noise.least is not None:
        floor = max(floor, noise.least)
    limit = Limit(
        floor=floor,
        measured=round(value, max(fine, places)),
        basis=basis,
        runs=noise.runs,
        confirm=confirm if basis == "noise" else None,
    )
    return Proposal(limit, floor, value, noise, chance)


def _places_for(unit: float) -> int:
    """The decimals it takes for rounding to lose less than `unit`; nine at most."""
    return math.ceil(-math.log10(max(unit, TOLERANCE)))


def _round_down(value: float, places: int) -> float:
    """A value that is a hair under a round number through float error keeps that number."""
    nearest = round(value, places)
    return nearest if nearest <= value + 1e-12 else round(nearest - 10.0**-places, places)
