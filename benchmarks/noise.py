"""How often the gate cries wolf, and how often it catches a real drop: `make bench-noise`.

A trial calibrates on five runs, then gates the unchanged system and a damaged one, through the
product's own `calibrate`, `check_limits` and `needs_repeat`. As for any offline suite, five runs
that happen to agree give `deterministic` floors. Exits 1 if a bound is missed.
"""

import argparse
import itertools
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from benchmarks.noise_worlds import GRADING, KINDS, World, damage, grader_of, sample

from floorline.gates.floors import calibrate
from floorline.gates.limits import check_limits, needs_repeat
from floorline.model.suites import Suite
from floorline.model.targets import PythonSpec

RUNS = 5
DRIFT = 0.02
SUITE = Suite(
    name="simulated",
    cases="none",
    target=PythonSpec(python="simulated:system"),
    grader=GRADING["pass_rate"].grader,
)
USUAL_RULES = ("last run", "5 points", "2 sigma")

PASS_FAIL = [
    World(kind, cases, drift)
    for drift in (0.0, DRIFT)
    for kind in KINDS
    for cases in (24, 100, 1000)
]
OTHERS = [
    *(
        World(kind, cases, metric=metric)
        for metric in ("macro_f1", "kappa", "precision", "score")
        for kind in KINDS
        for cases in (24, 200)
    ),
    *(World(kind, cases, slices=20) for kind in KINDS for cases in (100, 1000)),
]


class Rates(NamedTuple):
    """Shares of the trials. `unconfirmed` is the false alarms of `noise` floors on one run."""

    false_alarms: float
    caught: float
    runs: float
    unconfirmed: float
    usual: tuple[float, ...]


def simulate(world, trials):
    """Every world has a seed of its own, so its rates do not depend on which others are run."""
    rng = np.random.default_rng(zlib.crc32(repr(world).encode()))
    rates = np.mean([_trial(world, rng) for _ in range(trials)], axis=0).tolist()
    return Rates(*rates[:4], usual=tuple(rates[4:]))


def missed_bounds(world, rates):
    most = 0.02 if world.drift else 0.01
    bounds = {
        f"false alarms are over {most:.0%}": rates.false_alarms > most,
        "unconfirmed false alarms are over 1%": rates.unconfirmed > most and not world.drift,
        "under 95% of drops are caught": rates.caught < 0.95
        and world in PASS_FAIL
        and not world.drift,
        "a gate takes over 1.25 runs": rates.runs > 1.25,
    }
    return [f"{world}: {bound}" for bound, missed in bounds.items() if missed]


def _trial(world, rng):
    grading = GRADING[world.metric](world.cases, rng)
    metrics = {world.metric: grader_of(type(grading)).metric(world.metric)}
    chances = world.chances(rng)
    history = world.passes(chances, RUNS, rng)
    same = world.passes(chances, SUITE.confirm, rng)
    worse = world.passes(damage(chances, rng), SUITE.confirm, rng)
    baseline = sample(world, [grading.tallies(run) for run in history])
    floors = _floors(baseline, metrics, "noise")
    agreed = all(run == baseline.runs[0] for run in baseline.runs)
    offline = _floors(baseline, metrics, "deterministic") if agreed else floors

    def gate(limits, runs):
        """Whether it ends red, and the runs that it took."""
        made = []
        for run in runs:
            made.append(run)
            final = len(made) == SUITE.confirm
            checks = check_limits(
                limits, metrics, sample(world, made), baseline, SUITE, final=final
            )
            if not needs_repeat(checks, len(made), SUITE):
                break
        return not all(check.holds for check in checks), len(made)

    unchanged = [grading.tallies(run) for run in same]
    alarm, spent = gate(offline, unchanged)
    caught, _ = gate(offline, map(grading.tallies, worse))
    alone = check_limits(floors, metrics, sample(world, unchanged[:1]), baseline, SUITE, final=True)
    unconfirmed = not all(check.holds for check in alone)
    return alarm, caught, spent, unconfirmed, *_usual(world, history, same[0], worse[0])


def _floors(baseline, metrics, basis):
    first_time = {"existing": {}, "previous": None, "lower": False}
    return calibrate(
        baseline, metrics, SUITE, basis=basis, confirm=SUITE.confirm, **first_time
    ).limits


def _usual(world, history, same, worse):
    """A false alarm and a catch for each of the usual rules, on the same runs and slices."""

    def shares(passes):
        parts = [passes, *np.array_split(passes, world.slices, axis=-1)]
        return np.stack([part.mean(-1) for part in parts], axis=-1)

    if world not in PASS_FAIL:
        return []
    past, runs = shares(history), (shares(same), shares(worse))
    floors = past[-1], past.mean(0) - 0.05, past.mean(0) - 2 * past.std(0, ddof=1)
    return [(run < floor - 1e-9).any() for floor in floors for run in runs]


def _row(world, rates):
    usual = zip(rates.usual[::2], rates.usual[1::2], strict=True)
    setting = [world.drift] if world in PASS_FAIL else [f"`{world.metric}`", world.slices]
    return [
        world.kind,
        f"{world.cases:,}",
        *map(str, setting),
        *(f"{100 * alarms:.0f} / {100 * caught:.0f}" for alarms, caught in usual),
        f"{100 * rates.false_alarms:.1f} / {100 * rates.caught:.0f}",
        f"{rates.runs:.2f}",
        f"{100 * rates.unconfirmed:.1f}",
    ]


def _print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="trials in each world")
    trials = parser.parse_args().trials
    tables = (PASS_FAIL, ["drift", *USUAL_RULES]), (OTHERS, ["metric", "slices"])
    missed = []
    print(f"False alarms % / drops caught %, in {trials:,} trials a world")
    with ProcessPoolExecutor() as pool:
        for worlds, columns in tables:
            header = ["world", "cases", *columns, "floorline", "runs a gate", "unconfirmed"]
            print()
            _print_row(header)
            _print_row(["---"] * len(header))
            results = pool.map(simulate, worlds, itertools.repeat(trials))
            for world, rates in zip(worlds, results, strict=True):
                _print_row(_row(world, rates))
                missed += missed_bounds(world, rates)
    print("", *missed or ["Every bound holds."], sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
