"""A short, seeded `make bench-noise`. The bounds are looser, since the trials are few."""

import importlib

import pytest

from support.sandbox import REPO

WORLDS = [
    *({"kind": kind, "cases": 100} for kind in ("steady", "rare", "agent", "coin")),
    {"kind": "coin", "cases": 100, "drift": 0.02},
    {"kind": "rare", "cases": 100, "slices": 20},
    {"kind": "rare", "cases": 100, "metric": "kappa"},
    *({"kind": "agent", "cases": 24, "metric": m} for m in ("macro_f1", "precision", "score")),
]


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(REPO)
    return importlib.import_module("benchmarks.noise")


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: "-".join(map(str, world.values())))
def test_an_unchanged_system_passes_and_a_damaged_one_does_not(bench, world):
    rates = bench.simulate(bench.World(**world), 150)
    assert max(rates.false_alarms, rates.unconfirmed) <= 0.02
    assert rates.runs <= 1.25
    assert rates.caught >= (0.7 if "metric" in world else 0.95)


def test_the_benchmark_can_fail(bench):
    world = bench.World("coin", 100)
    assert len(bench.missed_bounds(world, bench.Rates(0.011, 0.94, 1.26, 0.011, ()))) == 4
    assert bench.missed_bounds(world, bench.Rates(0.01, 0.95, 1.25, 0.01, ())) == []


@pytest.fixture
def rules(bench):
    return importlib.import_module("benchmarks.noise_rules")


def test_the_rules_for_a_change_hold_their_bounds_in_a_noisy_world(rules):
    world = rules.World("steady", rules.STEADY, 200)
    results = rules.simulate(world, 20, [row for row in rules.ROWS if row.most or row.least])
    assert len(results) == 20
    assert [row for row, found in results.items() if rules.is_missed(row, world, *found)] == []
    assert rules.is_missed(rules.Row("none", "all", most=0.01), world, 0.03, 1000)
    assert rules.is_missed(rules.Row("two broken", "streak", least=0.95), world, 0.9, 1000)
