"""What each rule for judging a change catches, and how often it cries wolf: `make bench-noise`.

A trial calibrates on five runs, then gates the system after several kinds of change, through the
product's own `calibrate`, `judge` and `red_early`. Only the target is simulated. Exits 1 if a bound
is missed by more than the trials' own sampling error explains.
"""

import argparse
import itertools
import json
import math
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from floorline.gates.calibration import pinned
from floorline.gates.catches import rule_catches
from floorline.gates.evidence import Terms
from floorline.gates.fail_fast import red_early
from floorline.gates.floors import calibrate
from floorline.gates.graded import grade
from floorline.gates.judgement import ruled
from floorline.gates.past import Past
from floorline.model.cases import Record, Run
from floorline.model.report import verdict_of
from floorline.project.config import parse_project
from floorline.project.suites import load_suite

RUNS, SLICES = 5, 4
CONFIG = """
[suites.simulated]
cases = "cases.jsonl"
target = { python = "simulated:system" }
grader = "exact"
metrics = ["accuracy"]
slices = ["part"]
"""
RULES = {
    "floor": {},
    "worse": {"fail_on": "worse"},
    "streak": {"must_not_break": True},
    "streak, no floors": {"must_not_break": True},
    "worse and streak": {"fail_on": "worse", "must_not_break": True},
    "base": {"against_base": True},
    "both": {"against_base": True, "must_not_break": True},
    "all": {"against_base": True, "must_not_break": True, "fail_on": "worse"},
}
ANSWERS = [Record("wrong")], [Record("right")]


class Mixture(NamedTuple):
    """The shares of cases that always and never pass, and the range of the others' chance."""

    always: float
    never: float
    low: float = 0.0
    high: float = 1.0

    def __call__(self, rng, cases):
        lot, unsure = rng.random(cases), rng.uniform(self.low, self.high, cases)
        return np.select([lot < self.always, lot < self.always + self.never], [1, 0], unsure)


class Fitted(NamedTuple):
    """A beta law with the moments of real runs, in which `counts[k]` cases passed k times."""

    counts: tuple[int, ...]

    def __call__(self, rng, cases):
        runs = len(self.counts) - 1
        rates = np.repeat(np.arange(runs + 1), self.counts) / runs
        mean, within = rates.mean(), (rates * (1 - rates)).mean() * runs / (runs - 1)
        size = within / (mean * (1 - mean) - within)
        return rng.beta(mean * size, (1 - mean) * size, cases)


class World(NamedTuple):
    """`drift` is the deviation of a shift that the unsure cases of one run share."""

    name: str
    law: Mixture | Fitted
    cases: int
    drift: float = 0.0


STEADY, COIN = Mixture(0.8, 0.1, 0.2, 0.8), Mixture(0, 0, 0.4, 0.6)
WORLDS = [
    World("deterministic", Mixture(0.9, 0.1), 200),
    World("steady", STEADY, 200),
    World("rare", Mixture(0, 0.05, 0.98, 1), 200),
    World("agent, drift", Mixture(0.25, 0.2, 0.1, 0.9), 200, 0.05),
    World("coin", COIN, 200),
    World("real: deduction", Fitted((6, 5, 7, 8, 7, 217)), 248),
    World("real: navigate", Fitted((18, 19, 21, 30, 30, 132)), 248),
    World("real: airline", Fitted((14, 12, 10, 4, 10)), 48),
    World("steady", STEADY, 1000),
    World("coin", COIN, 1000),
]


class Row(NamedTuple):
    """A change, a rule, and the bound on its share of exit 1, or with `runs` on what it spends."""

    change: str
    rule: str
    most: float | None = None
    least: float | None = None
    runs: bool = False


ROWS = [
    *(Row("none", rule, most=0.01) for rule in ("floor", "worse", "streak", "base", "all")),
    Row("none", "worse and streak", most=0.01),
    *(Row("none", rule, most=1.3, runs=True) for rule in ("worse", "streak", "worse and streak")),
    Row("none", "base", runs=True),
    Row("a fifth redrawn", "floor"),
    Row("a fifth redrawn", "worse", most=0.01),
    Row("two broken", "streak", least=0.95),
    Row("ten broken, fail fast", "streak", most=0.4, runs=True),
    Row("another day", "floor"),
    Row("another day", "base", most=0.01),
    Row("flips in tens", "floor"),
    *(Row("flips in tens", rule, most=0.01) for rule in ("streak, no floors", "base", "both")),
    Row("eight halved", "streak"),
    Row("eight halved", "both", least=0.95),
    Row("`catches`, spread thin", "floor", least=0.95),
    Row("`catches`, broken", "worse", least=0.95),
    Row("`catches`, broken", "base", least=0.95),
]
AT_1000 = {("two broken", "streak"), ("another day", "floor"), ("another day", "base")}


class System:
    """Makes runs as the executor does: a case keeps its answer in a run of the same number."""

    def __init__(self, loaded, chances, rng, drift=0.0, together=1):
        self.ids = {case.id: at for at, case in enumerate(loaded.cases)}
        self.chances, self.rng, self.drift, self.together = chances, rng, drift, together
        self.passes, self.asked = {}, set()

    def __call__(self, number, cases=None):
        if number not in self.passes:
            draws = self.rng.random(len(self.chances))[:: self.together].repeat(self.together)
            chances = shifted(self.chances, self.rng.normal(0, self.drift))
            self.passes[number] = (draws[: len(chances)] < chances).tolist()
        ids = self.ids if cases is None else [case.id for case in cases]
        self.asked.update(zip(itertools.repeat(number), ids))
        passes = self.passes[number]
        return Run({id: ANSWERS[passes[self.ids[id]]] for id in ids}, "fresh")


def shifted(chances, shift):
    return chances + shift * 4 * chances * (1 - chances)


def suite_of(parts):
    """A suite with a case for each of `parts`, which name their slices."""
    rows = (
        {"id": f"{at:04}", "input": at, "expected": "right", "part": part}
        for at, part in enumerate(parts)
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        project = parse_project(CONFIG, Path(folder, "floorline.toml"))
        return load_suite(project, project.suites["simulated"])


@cache
def suite_of_size(cases):
    return suite_of([at * SLICES // cases for at in range(cases)])


class Calibrated:
    """An offline suite after `calibrate`: runs that all agree give `deterministic` floors."""

    def __init__(self, loaded, system):
        self.graded = grade(loaded, *map(system, range(RUNS)))
        sample, suite = self.graded.sample, loaded.suite
        basis = "deterministic" if sample.runs.count(sample.runs[0]) == RUNS else "noise"
        first_time = {"existing": {}, "previous": None, "lower": False}
        found = calibrate(
            sample, loaded.metrics, suite, basis=basis, confirm=suite.confirm, **first_time
        )
        self.drop = found.catches.get(("overall", "accuracy"), 1.0)
        self.catches = rule_catches(loaded, sample, found.catches)
        self.pins = pinned(loaded, self.graded, ["part"])
        self.suites = {}
        for rule, keys in RULES.items():
            changed = msgspec.structs.replace(suite, **keys)
            limits = {} if "no floors" in rule else found.limits
            self.suites[rule] = replace(loaded, suite=changed, limits=limits)
            vars(self.suites[rule])["inputs"] = loaded.inputs

    def gate(self, rule, new, old=None, *, fail_fast=False):
        """Whether the gate exits 1, and the calls that it made, in whole runs."""
        loaded, past = self.suites[rule], Past(recorded=self.graded, commit="base")
        if loaded.suite.against_base:
            past = replace(past, base_run=grade(loaded, old(0)), can_call_base=True)
        terms = Terms(
            limits=loaded.limits,
            calibrated=self.pins,
            earlier=past.before,
            past=past,
            fail_fast=fail_fast,
        )
        early = red_early(loaded, terms, new, old) if fail_fast else None
        findings = (early or ruled(loaded, [new(0)], terms, new, base=old)).findings
        calls = len(new.asked) + (len(old.asked) if old else 0)
        return verdict_of(findings) == "regression", calls / len(loaded.cases)


def steadiest(chances, count, factor, rng):
    """The chances with those of `count` of the steadiest cases multiplied by `factor`."""
    changed = chances.copy()
    changed[np.argsort(rng.random(len(chances)) - 1000 * chances.clip(0, 0.95))[:count]] *= factor
    return changed


def _trial(world, rows, rng):
    loaded, chances = suite_of_size(world.cases), world.law(rng, world.cases)
    tens = chances[::10].repeat(10)[: world.cases]

    def system(chances, together=1):
        return System(loaded, chances, rng, world.drift, together)

    plain = Calibrated(loaded, system(chances))
    tied = cache(lambda: Calibrated(loaded, system(tens, 10)))
    is_redrawn = rng.permutation(world.cases) < world.cases // 5
    today = shifted(chances, rng.normal(0, 0.02))
    after = {
        "none": chances,
        "a fifth redrawn": np.where(is_redrawn, world.law(rng, world.cases), chances),
        "two broken": steadiest(chances, 2, 0, rng),
        "ten broken, fail fast": steadiest(chances, 10, 0, rng),
        "another day": today,
        "eight halved": steadiest(chances, 8, 0.5, rng),
    }

    @cache
    def outcome(change, rule):
        if change == "flips in tens":
            return tied().gate(rule, system(tens, 10), system(tens, 10))
        if change == "`catches`, spread thin":
            if not (chances % 1).any():
                return None  # a deterministic system loses whole cases
            new = chances * max(0.0, 1 - plain.drop / chances.mean())
        elif change == "`catches`, broken":
            count = plain.catches.get({"base": "against_base"}.get(rule, rule))
            if count is None:
                return None
            new = steadiest(chances, count, 0, rng)
        else:
            new = after[change]
        old = system(today if change == "another day" else chances)
        return plain.gate(rule, system(new), old, fail_fast="fail fast" in change)

    outcomes = {row: outcome(row.change, row.rule) for row in rows}
    return {row: float(found[row.runs]) for row, found in outcomes.items() if found}


def simulate(world, trials, rows=ROWS):
    """For each row, its mean and the trials behind it. Every world has a seed of its own."""
    rng = np.random.default_rng(zlib.crc32(repr(world).encode()))
    if world.cases == 1000:
        rows = [row for row in rows if (row.change, row.rule) in AT_1000]
    sums, counts = Counter(), Counter()
    for _ in range(trials):
        results = _trial(world, rows, rng)
        sums.update(results)
        counts.update(results.keys())
    return {row: (sums[row] / count, count) for row, count in counts.items()}


def is_missed(row, world, value, trials):
    """A share may miss by three standard errors, since the table has over a hundred of them."""
    if world.law == COIN and row.rule in ("streak", "both") and (row.least or row.runs):
        return row.change == "none" and value > row.most  # no case is steady there
    if world.cases < 200 and ("fail fast" in row.change or "halved" in row.change):
        return False  # those bounds are for 200 cases
    bound = row.most or row.least
    if bound is None:
        return False
    slack = 0.0 if row.runs else 3 * math.sqrt(bound * (1 - bound) / trials)
    return value > bound + slack if row.most else value < bound - slack


def reseeded(seeds=8):
    """Real models on scikit-learn's digits. Each seed is gated against every other's floors."""
    from sklearn import datasets, ensemble, linear_model, model_selection, neural_network

    images, digits = datasets.load_digits(return_X_y=True)
    train, test, known, gold = model_selection.train_test_split(
        images / 16, digits, test_size=400, random_state=0
    )
    loaded, rng = suite_of((gold % SLICES).tolist()), np.random.default_rng(0)
    models = {
        "random forest": lambda seed: ensemble.RandomForestClassifier(20, random_state=seed),
        "SGD": lambda seed: linear_model.SGDClassifier(random_state=seed),
        "MLP": lambda seed: neural_network.MLPClassifier((32,), max_iter=40, random_state=seed),
    }
    for name, model in models.items():
        with warnings.catch_warnings(action="ignore"):
            rights = [
                1.0 * (model(s).fit(train, known).predict(test) == gold) for s in range(seeds)
            ]
        reds = Counter()
        for at, right in enumerate(rights):
            floors = Calibrated(loaded, System(loaded, right, rng))
            for other, rule in itertools.product(
                rights[:at] + rights[at + 1 :], ("floor", "worse")
            ):
                reds[rule] += floors.gate(rule, System(loaded, other, rng))[0]
        yield name, {rule: count / (seeds * (seeds - 1)) for rule, count in reds.items()}


def _cell(row, result):
    if result is None:
        return ""
    return f"{result[0]:.2f}" if row.runs else f"{100 * result[0]:.1f}".removesuffix(".0")


def _print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="trials in each world")
    trials = parser.parse_args().trials
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(simulate, WORLDS, itertools.repeat(trials)))
    print(f"Exit 1 in % of {trials:,} trials a world, or the calls in whole runs\n")
    header = ["change", "rule", *(f"{world.name} {world.cases:,}" for world in WORLDS)]
    _print_row(header)
    _print_row(["---"] * len(header))
    missed = []
    for row in ROWS:
        cells = [_cell(row, found.get(row)) for found in results]
        _print_row([row.change, f"{row.rule}, runs" if row.runs else row.rule, *cells])
        missed += [
            f"{world.name} {world.cases}: {row.change}, {row.rule} is {cell}"
            for world, found, cell in zip(WORLDS, results, cells, strict=True)
            if row in found and is_missed(row, world, *found[row])
        ]
    print()
    for name, reds in reseeded():
        print(f"{name}, reseeded: floor {reds['floor']:.1%} red, worse {reds['worse']:.1%}")
        missed += [f"{name}: over 5% red under worse"] if reds["worse"] > 0.05 else []
    print("", *missed or ["Every bound holds."], sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
