"""Samples for the pure statistics, written as scores or labels."""

from pathlib import Path

from floorline.gates.floors import calibrate
from floorline.gates.graded import Sample
from floorline.graders.building import build
from floorline.metrics.common import common_metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.suites import GraderSpec, Suite
from floorline.model.targets import PythonSpec

SCORE = common_metric("score")
KEY = ("overall", "score")


def suite(**settings):
    target = PythonSpec(python="app:run")
    return Suite(name="s", cases="c", target=target, grader=GraderSpec("exact"), **settings)


def scored(score, **counts):
    return None if score is None else Grade.scored(float(score), counts=counts).tally


def of_tallies(runs, **slices):
    """Each keyword is a slice, given as the positions of its cases."""
    size = len(runs[0])
    return Sample([f"c{at:03}" for at in range(size)], runs, {"overall": range(size), **slices})


def of_scores(runs, **slices):
    return of_tallies([[scored(score) for score in run] for run in runs], **slices)


def passing(right, cases=100):
    """A run in which the first `right` cases pass."""
    return [1] * right + [0] * (cases - right)


def label_grader(labels):
    return build(GraderSpec("label", {"labels": list(labels)}), Path())


def labelled(grader, gold, said):
    return [
        grader.grade(Case("", "", str(one)), Record(str(other))).tally
        for one, other in zip(gold, said, strict=True)
    ]


def calibrated(sample, metrics=(SCORE,), settings=None, **options):
    defaults = {"basis": "noise", "confirm": 3, "existing": {}, "previous": None, "lower": False}
    by_name = {metric.name: metric for metric in metrics}
    return calibrate(sample, by_name, settings or suite(), **defaults | options)
