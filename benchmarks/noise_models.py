"""False alarms and catches for the metrics of ML models: part of `make bench-noise`.

A trial calibrates on five runs through the product's own graders and rules. It then gates the
unchanged system, and one that is worse by the drop that `calibrate` said it would catch. The
last table trains real forests. Exits 1 if a bound is missed.
"""

import argparse
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from benchmarks.noise import RUNS, SUITE

from floorline.gates.floors import calibrate
from floorline.gates.graded import Sample
from floorline.gates.limits import check_limits, needs_repeat
from floorline.graders.building import build
from floorline.model.cases import Case, Record
from floorline.model.floors import OVERALL
from floorline.model.suites import GraderSpec

GATES = 5
"""Unchanged gates for each calibration."""


def tallies(grader, golds, outputs):
    pairs = zip(golds, outputs, strict=True)
    return [grader.grade(Case("", None, gold), Record(output)).tally for gold, output in pairs]


class Auc:
    """Scores are normal in each class. A tenth of their variance is new in each run."""

    grader, metric = "probability", "roc_auc"

    def __init__(self, cases, rng):
        self.gold = (np.arange(cases) % 4 == 0).astype(int)
        self.own, self.rng = rng.normal(0, 0.9**0.5, cases), rng

    def run(self, grader, harm=0.0):
        scores = self.own + self.rng.normal(0, 0.1**0.5, len(self.own))
        scores += self.gold * (self._distance(harm) if harm else 1.8)
        return tallies(grader, self.gold.tolist(), (1 / (1 + np.exp(1 - scores))).tolist())

    def _distance(self, harm):
        """Between the classes, for an expected AUC that is `harm` lower on these very cases."""
        gaps = np.subtract.outer(self.own[self.gold == 1], self.own[self.gold == 0]).ravel()
        blurred = gaps + self.rng.normal(0, 0.2**0.5, (20_000 // len(gaps) + 1, len(gaps)))
        wanted = max(0.0, (blurred + 1.8 > 0).mean() - harm)
        return -np.quantile(blurred, 1 - wanted)


class Mae:
    """Errors have heavy tails, and a tenth of their variance is new in each run."""

    grader, metric = "regression", "mae"

    def __init__(self, cases, rng):
        self.own, self.rng = 10 * rng.standard_t(4, cases), rng

    def run(self, grader, harm=0.0):
        errors = abs(self.own + 3.3 * self.rng.standard_t(4, len(self.own))) + harm
        return tallies(grader, [100.0] * len(errors), (100 + errors).tolist())


class Wer:
    """Each utterance has its own chance of a wrong word. One in 500 is wholly lost."""

    grader, metric = "text", "wer"

    def __init__(self, cases, rng):
        self.words, self.rng = rng.integers(4, 20, cases), rng
        self.chances = rng.beta(0.8, 7, cases)

    def run(self, grader, harm=0.0):
        chances = self.chances + harm * (1 - self.chances) / (1 - self.chances).mean()
        wrong = self.rng.binomial(self.words, np.minimum(chances, 1))
        wrong = np.where(self.rng.random(len(wrong)) < 0.002, self.words, wrong)
        return [_heard(*pair) for pair in zip(self.words.tolist(), wrong.tolist(), strict=True)]


@cache
def _heard(words, wrong):
    gold = [f"w{n}" for n in range(words)]
    said = ["x"] * wrong + gold[wrong:]
    return tallies(_grader("text"), [" ".join(gold)], [" ".join(said)])[0]


class Scores:
    """A harness prints an accuracy near 0.843 to three places, so some runs tie."""

    grader, metric = "scores", "accuracy"

    def __init__(self, _, rng):
        self.rng = rng

    def run(self, grader, harm=0.0):
        accuracy = round(self.rng.normal(0.843 - harm, 0.004), 3)
        return tallies(grader, [None], [{"accuracy": accuracy}])


WORLDS = [*((kind, cases) for kind in (Auc, Mae, Wer) for cases in (100, 500)), (Scores, 1)]


@cache
def _grader(name):
    return build(GraderSpec(name), Path())


def _sample(runs):
    return Sample([str(n) for n in range(len(runs[0]))], runs, {OVERALL: range(len(runs[0]))})


def _calibrated(runs, metrics):
    baseline, first_time = _sample(runs), {"existing": {}, "previous": None, "lower": False}
    found = calibrate(baseline, metrics, SUITE, basis="noise", confirm=SUITE.confirm, **first_time)

    def is_red(run):
        made, checks = [], []
        while not made or needs_repeat(checks, len(made), SUITE):
            made.append(run())
            final = len(made) == SUITE.confirm
            checks = check_limits(
                found.limits, metrics, _sample(made), baseline, SUITE, final=final
            )
        return not all(check.holds for check in checks)

    return found, is_red


def simulate(world, trials):
    """The false alarms, the mean value, the drop that was promised, and how often it was caught."""
    kind, cases = world
    rng = np.random.default_rng(zlib.crc32(f"{kind.metric} {cases}".encode()))
    grader, key = _grader(kind.grader), (OVERALL, kind.metric)
    metrics = {kind.metric: grader.metric(kind.metric)}

    def trial():
        system = kind(cases, rng)
        found, is_red = _calibrated([system.run(grader) for _ in range(RUNS)], metrics)
        alarms = np.mean([is_red(lambda: system.run(grader)) for _ in range(GATES)])
        drop = found.catches[key]
        return alarms, found.limits[key].measured, drop, is_red(lambda: system.run(grader, drop))

    return np.mean([trial() for _ in range(trials * (10 if cases == 1 else 1))], axis=0)


TRAININGS = [("digits", 0.0), ("breast_cancer", 0.0), ("breast_cancer", 0.01)]
"""The data, and how far from 0 and 1 the probabilities are kept."""


def training(setting, seeds=60, calibrations=200):
    """Forests with `seeds` seeds, on all and on half of the data. A calibration takes five.

    It gates the unchanged system, which with `seeds` trains those forests again; one that is as
    good but draws other random numbers; and one with half the data.
    """
    from sklearn import datasets
    from sklearn.ensemble import RandomForestClassifier

    data, least = setting
    features, labels = getattr(datasets, f"load_{data}")(return_X_y=True)
    rng = np.random.default_rng(0)
    test, train = np.array_split(rng.permutation(len(labels)), 2)
    golds = labels[test].tolist()
    grader = _grader("probability").prepare([Case("", None, gold) for gold in golds])
    metrics = {name: grader.metric(name) for name in grader.metrics()}

    def trained(seed, rows):
        forest = RandomForestClassifier(50, random_state=seed).fit(features[rows], labels[rows])
        chances = forest.predict_proba(features[test]).clip(least, 1 - least)
        return tallies(grader, golds, chances.tolist())

    whole = [trained(seed, train) for seed in range(seeds)]
    halves = [trained(seed, rng.permutation(train)[::2]) for seed in range(seeds // 3)]
    reds = []
    for _ in range(calibrations):
        runs, worse = ([pool[at] for at in rng.permutation(len(pool))] for pool in (whole, halves))
        _, is_red = _calibrated(runs[:RUNS], metrics)
        reds.append([is_red(iter(system).__next__) for system in (runs, runs[RUNS:], worse)])
    return len(test), len(reds), *np.mean(reds, axis=0)


def training_misses(setting, unchanged, redrawn, caught):
    """Only digits has enough to learn for half of it to matter. On breast_cancer some seeds give
    one gold a probability of 0, which costs 36 in log loss: five runs may not show that."""
    data, least = setting
    bounds = {
        "false alarms are over 3%": unchanged > 0.03,
        "false alarms with other seeds are over 3%": redrawn > 0.03 and (least or data == "digits"),
        "half the data is missed": data == "digits" and caught <= 0.5,
    }
    return [f"{data}: {miss}" for miss, is_missed in bounds.items() if is_missed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    options, missed = parser.parse_args(), []
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(simulate, WORLDS, [options.trials] * len(WORLDS))
        print("| metric | cases | value | false alarms | catches a change of | caught |")
        print("|---|---|---|---|---|---|")
        for (kind, cases), (alarms, value, drop, caught) in zip(WORLDS, results, strict=True):
            name, size = ("scores", "none") if kind is Scores else (kind.metric, cases)
            cells = f"{value:.3f} | {alarms:.2%} | {drop:.3f} | {caught:.0%}"
            print(f"| `{name}` | {size} | {cells} |", flush=True)
            missed += [f"{name}, {size}: false alarms are over 1%"] if alarms > 0.01 else []
        print("\n| data | cases | gates | red: unchanged | other seeds | half the data |")
        print("|---|---|---|---|---|---|")
        results = pool.map(training, TRAININGS)
        for setting, (cases, gates, *reds) in zip(TRAININGS, results, strict=True):
            name = f"{setting[0]}, clipped at {setting[1]}" if setting[1] else setting[0]
            cells = " | ".join(f"{share:.1%}" for share in reds)
            print(f"| {name} | {cases} | {gates} | {cells} |", flush=True)
            missed += training_misses(setting, *reds)
    print(*missed, sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
