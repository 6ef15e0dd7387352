"""Simulated systems whose noise is known, as samples that the product's own functions take."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from floorline.gates.graded import Sample
from floorline.graders.building import build
from floorline.model.cases import Case, Record
from floorline.model.floors import OVERALL
from floorline.model.grades import Grade
from floorline.model.suites import GraderSpec

# The share of cases that always pass, the share that never do, and the range of the rest's chance.
KINDS = {
    "steady": (0.80, 0.10, 0.2, 0.8),
    "rare": (0.00, 0.05, 0.98, 1.0),
    "agent": (0.25, 0.20, 0.1, 0.9),
    "coin": (0.00, 0.00, 0.4, 0.6),
}
LABELS = {"a": 0.50, "b": 0.25, "c": 0.15, "d": 0.07, "e": 0.03}
FACTS = 6


@dataclass(frozen=True)
class World:
    """`drift` is the deviation of a shift that all the unsure cases of one run share."""

    kind: str
    cases: int
    drift: float = 0.0
    metric: str = "pass_rate"
    slices: int = 4

    def chances(self, rng):
        always, never, low, high = KINDS[self.kind]
        chances, lot = rng.uniform(low, high, self.cases), rng.random(self.cases)
        chances[lot < always + never] = 0
        chances[lot < always] = 1
        return chances

    def passes(self, chances, runs, rng):
        """Which cases pass, a row a run."""
        shift = rng.normal(0, self.drift, (runs, 1)) * 4 * chances * (1 - chances)
        return rng.random((runs, self.cases)) < chances + shift


def damage(chances, rng):
    """Break cases for good, until four standard deviations and three cases are lost."""
    to_lose = 4 * np.sqrt(np.sum(chances * (1 - chances))) + 3
    order = rng.permutation(len(chances))
    lost_before = np.cumsum(chances[order]) - chances[order]
    damaged = chances.copy()
    damaged[order[lost_before < to_lose]] = 0
    return damaged


class PassOrFail:
    """Turns passes and failures into the tallies of a grader."""

    grader = GraderSpec("exact")

    def __init__(self, cases, rng):
        self.cases, self.rng = cases, rng

    def tallies(self, passes):
        both = Grade.failed("").tally, Grade.passed().tally
        return [both[passed] for passed in passes.tolist()]


class Continuous(PassOrFail):
    """A pass scores its case's own level, give or take 0.1. A failure keeps a fifth of that."""

    def __init__(self, cases, rng):
        super().__init__(cases, rng)
        self.levels = rng.uniform(0.6, 1.0, cases)

    def tallies(self, passes):
        scores = np.clip(self.rng.normal(self.levels, 0.1), 0, 1) * np.where(passes, 1, 0.2)
        return [_scored(score) for score in scores.round(3).tolist()]


class Labels(PassOrFail):
    """Five labels, from common to rare. A failure gives one of the other four."""

    grader = GraderSpec("label")

    def __init__(self, cases, rng):
        super().__init__(cases, rng)
        self.gold = rng.choice(len(LABELS), cases, p=list(LABELS.values()))

    def tallies(self, passes):
        wrong = (self.gold + self.rng.integers(1, len(LABELS), self.cases)) % len(LABELS)
        said = np.where(passes, self.gold, wrong)
        return list(map(_labelled, self.gold.tolist(), said.tolist()))


class Facts(PassOrFail):
    """One to six facts a case. A failure invents some of them in place of the real ones."""

    grader = GraderSpec("extraction")

    def __init__(self, cases, rng):
        super().__init__(cases, rng)
        self.gold = rng.integers(1, FACTS + 1, cases)

    def tallies(self, passes):
        invented = np.where(passes, 0, self.rng.integers(1, self.gold + 1))
        return list(map(_extracted, self.gold.tolist(), invented.tolist()))


GRADING = {
    "pass_rate": PassOrFail,
    "score": Continuous,
    "macro_f1": Labels,
    "kappa": Labels,
    "precision": Facts,
}


@cache
def grader_of(grading):
    return build(grading.grader, Path())


def sample(world, runs):
    ids, slices = _layout(world.cases, world.slices)
    return Sample(ids, runs, slices)


@cache
def _layout(cases, slices):
    parts = np.array_split(np.arange(cases), slices)
    named = {f"part={index}": part.tolist() for index, part in enumerate(parts)}
    return [str(case) for case in range(cases)], {OVERALL: range(cases), **named}


@cache
def _scored(score):
    return Grade.scored(score).tally


@cache
def _labelled(gold, said):
    names = list(LABELS)
    return grader_of(Labels).grade(Case("", "", names[gold]), Record(names[said])).tally


@cache
def _extracted(gold, invented):
    facts = [f"fact {index}" for index in range(gold)]
    said = [f"invention {index}" for index in range(invented)] + facts[invented:]
    return grader_of(Facts).grade(Case("", "", {"facts": facts}), Record({"facts": said})).tally
