"""A short, seeded `make bench-noise`. The bounds are looser, since the trials are few."""

import pytest
from benchmarks.noise import Rates, missed_bounds, simulate
from benchmarks.noise_worlds import KINDS, World

WORLDS = [
    *(World(kind, 100) for kind in KINDS),
    World("coin", 100, drift=0.02),
    World("rare", 100, slices=20),
    *(World("agent", 24, metric=name) for name in ("macro_f1", "kappa", "precision", "score")),
]


@pytest.mark.parametrize("world", WORLDS, ids=repr)
def test_an_unchanged_system_passes_and_a_damaged_one_does_not(world):
    rates = simulate(world, 150)
    assert max(rates.false_alarms, rates.unconfirmed) <= 0.02
    assert rates.runs <= 1.25
    assert rates.caught >= (0.95 if world.metric == "pass_rate" else 0.3)


def test_the_benchmark_can_fail():
    assert len(missed_bounds(World("coin", 100), Rates(0.011, 0.94, 1.26, 0.011, ()))) == 4
    assert missed_bounds(World("coin", 100), Rates(0.01, 0.95, 1.25, 0.01, ())) == []
