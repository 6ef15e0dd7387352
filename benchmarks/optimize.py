"""How often `optimize` claims a false gain, and finds a true one: `make bench-optimize`.

Each search calibrates a simulated agent on five runs, then puts 20 candidates through the
product's own split, loop, rule and floors. Exits 1 if a bar is missed.
"""

import argparse
import itertools
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from benchmarks.noise import RUNS, SUITE
from benchmarks.noise_worlds import PassOrFail, World, sample

from floorline.gates.floors import calibrate
from floorline.gates.graded import Sample
from floorline.gates.limits import check_limits
from floorline.metrics.common import common_metric
from floorline.model.cases import Case
from floorline.model.floors import OVERALL
from floorline.model.grades import Grade
from floorline.model.tool_results import Search
from floorline.tools.optimize.loop import ORIGINAL, Proposal, run_search
from floorline.tools.optimize.parts import split
from floorline.tools.optimize.rule import Rule, Scores

ROUNDS = 20
GAIN = 0.10
MOST_FALSE_CLAIMS, FEWEST_FOUND = 0.05, 0.80
METRIC = common_metric("pass_rate")
METRICS = {METRIC.name: METRIC}


def spread(chances, rng):
    """Every case loses the same share of its failures."""
    return chances + (1 - chances) * GAIN / (1 - chances.mean())


def concentrated(chances, rng):
    """Random cases are fixed for good. Fewer cases carry the gain, so it is harder to show."""
    order = rng.permutation(len(chances))
    gained = np.cumsum(1 - chances[order])
    better = chances.copy()
    better[order[gained <= GAIN * len(chances)]] = 1
    return better


SCENARIOS = [
    (World("agent", 100), None),
    (World("agent", 600), None),
    (World("agent", 600, drift=0.02), None),
    (World("agent", 600), spread),
    (World("agent", 600), concentrated),
]


class SimulatedExperiment:
    """Versions are each case's chance of passing. Only the one named `better` differs."""

    def __init__(self, world, improve, rng):
        self.world, self.rng, self.grading = world, rng, PassOrFail(world.cases, rng)
        self.chances = {ORIGINAL: world.chances(rng)}
        self.better = str(rng.integers(1, ROUNDS + 1)) if improve else None
        if improve:
            self.chances[self.better] = improve(self.chances[ORIGINAL], rng)
        self.calibration = sample(world, [self.draw(ORIGINAL) for _ in range(RUNS)])
        terms = {"basis": "noise", "existing": {}, "previous": None, "lower": False}
        self.limits = calibrate(
            self.calibration, METRICS, SUITE, confirm=SUITE.confirm, **terms
        ).limits
        cases = [
            Case(str(at), f"task {at}", fields={"part": name})
            for name, positions in self.calibration.slices.items()
            if name != OVERALL
            for at in positions
        ]
        self.parts = {
            part: [int(case.id) for case in own] for part, own in split(cases, ["part"]).items()
        }
        self.unseen = set(self.parts["final"])
        self.runs, self.called = {}, {}

    def draw(self, version):
        chances = self.chances.get(version, self.chances[ORIGINAL])
        return self.grading.tallies(self.world.passes(chances, 1, self.rng)[0])

    def run(self, version, index, positions):
        if (version, index) not in self.runs:
            self.runs[version, index] = self.draw(version)
        self.called.setdefault((version, index), set()).update(positions)
        return self.runs[version, index]

    def propose(self, round, best, history):
        """An edit of the best version so far, which it equals unless it is the true gain."""
        self.chances.setdefault(str(round), self.chances[best])
        return Proposal(str(round))

    def scores(self, version, part, runs):
        own = self.parts[part]
        whole = (self.run(version, index, own) for index in range(runs))
        tallies = [[run[at] for at in own] for run in whole]
        found = Sample(list(map(str, own)), tallies, {OVERALL: range(len(own))})
        return Scores(found, [Grade.failed("").tally] * len(own))

    def breach(self, version):
        seen = set(range(self.world.cases)) - self.unseen
        runs = []
        for index, old in enumerate(self.calibration.runs[: SUITE.confirm]):
            new = self.run(version, index, seen)
            runs.append([new[at] if at in seen else old[at] for at in range(len(old))])
            now = sample(self.world, runs)
            checks = check_limits(self.limits, METRICS, now, self.calibration, SUITE, final=False)
            if not index and all(check.holds for check in checks):
                break
        return None if all(check.holds for check in checks) else "a floor is missed"

    def open_final(self):
        self.unseen = set()

    def note(self, search):
        pass


class Result(NamedTuple):
    """`found`: the claim rests on the true gain. `gain` is the one reported, if any."""

    claimed: bool
    found: bool
    gain: float
    calls: int


def with_floorline(experiment):
    rule = Rule.measured(METRIC, ROUNDS, experiment.calibration, SUITE.confirm)
    search = Search(suite=SUITE.name, metric=METRIC.name, parts={}, threshold=rule.threshold)
    claimed = run_search(experiment, rule, search)
    found = (
        claimed and experiment.chances[search.winner.version] is not experiment.chances[ORIGINAL]
    )
    gain = search.final.gain if claimed else 0.0
    return Result(claimed, found, gain, sum(map(len, experiment.called.values())))


def keeping_the_highest(experiment):
    """One run of every case for each candidate, and whatever scores higher is kept."""

    def score(version):
        return sample(experiment.world, [experiment.draw(version)]).values(OVERALL, METRIC)[0]

    best, first = ORIGINAL, score(ORIGINAL)
    highest = first
    for round in range(1, ROUNDS + 1):
        version = experiment.propose(round, best, []).version
        if (value := score(version)) > highest:
            best, highest = version, value
    found = experiment.chances[best] is not experiment.chances[ORIGINAL]
    return Result(best != ORIGINAL, found, highest - first, (ROUNDS + 1) * experiment.world.cases)


def simulate(scenario, searches):
    """The results of floorline's rule, and of keeping the highest, in the same worlds."""
    world, improve = scenario
    seed = zlib.crc32(f"{world} {improve and improve.__name__}".encode())
    return [
        [
            way(SimulatedExperiment(world, improve, np.random.default_rng([seed, n])))
            for n in range(searches)
        ]
        for way in (with_floorline, keeping_the_highest)
    ]


def rate(scenario, results):
    return np.mean([result.found if scenario[1] else result.claimed for result in results])


def holds(scenario, results):
    share = rate(scenario, results)
    return share >= FEWEST_FOUND if scenario[1] else share <= MOST_FALSE_CLAIMS


def _cells(scenario, results):
    gains = [100 * result.gain for result in results if result.claimed]
    return [
        f"{100 * rate(scenario, results):.1f}%",
        f"{np.mean(gains):.1f}" if gains else "none",
        f"{np.mean([result.calls for result in results]):,.0f}",
    ]


def _named(scenario):
    world, improve = scenario
    gain = f"10 points, {improve.__name__}" if improve else "none"
    return [gain + ", runs drift" * bool(world.drift), str(world.cases)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=200, help="searches in each scenario")
    searches = parser.parse_args().searches
    print(f"{searches} searches a row, of {ROUNDS} candidates each\n")
    ways = [
        cell
        for way in ("floorline", "keep the highest")
        for cell in (f"{way}: claims", "points", "calls")
    ]
    rows, missed = [["true gain", "cases", *ways], ["---"] * 8], []
    with ProcessPoolExecutor() as pool:
        results = pool.map(simulate, SCENARIOS, itertools.repeat(searches))
        for scenario, (ours, usual) in zip(SCENARIOS, results, strict=True):
            rows.append([*_named(scenario), *_cells(scenario, ours), *_cells(scenario, usual)])
            if not holds(scenario, ours):
                missed.append("Missed: true gain {}, {} cases".format(*_named(scenario)))
    print(*("| " + " | ".join(row) + " |" for row in rows), sep="\n")
    print("", *missed or ["Every bar holds."], sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
