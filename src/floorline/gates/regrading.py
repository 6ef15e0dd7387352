"""Whether a suite's grader is still the one that its floors were measured with."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from floorline.digests import digest
from floorline.gates.calibration import unchanged
from floorline.gates.graded import Graded, grade, mean
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.metrics.metric import amount
from floorline.model.baselines import Baseline, Fingerprints
from floorline.model.floors import OVERALL
from floorline.model.grades import Tally
from floorline.model.settings import declared
from floorline.project.suites import LoadedSuite

_NOTICED = 1e-3
"""Embeddings differ by less than this between machines."""


@dataclass(frozen=True)
class Regrading:
    """Committed outputs whose grades changed, and a mean over all of them, then and now."""

    cases: Sequence[str]
    then: float
    now: float
    some_rose: bool


def regrade(loaded: LoadedSuite, baseline: Baseline) -> Graded:
    """The baseline's runs as today's grader sees them, on the cases whose input is the same."""
    return grade(loaded, *baseline.runs_for(loaded.inputs))


def changed_grades(loaded: LoadedSuite, baseline: Baseline, graded: Graded) -> Regrading | None:
    """`graded` is the baseline, regraded.

    A grader that is not deterministic cannot show a change.
    """
    if baseline.calibrated is None:
        return None
    if baseline.grades is None:
        found = _by_means(loaded, baseline, graded)
    else:
        found = _by_cases(loaded, baseline, graded)
    if found is None:
        return None
    first = graded.only(set(found.cases) or None)
    again = (grade(replace(loaded, cases=first.cases), *graded.runs) for _ in range(3))
    return found if all(each.sample.runs == first.sample.runs for each in again) else None


def _by_cases(loaded: LoadedSuite, baseline: Baseline, graded: Graded) -> Regrading | None:
    assert baseline.grades is not None and baseline.calibrated is not None
    stored, moves = baseline.grades, {}
    histories = map(list, zip(*graded.sample.runs, strict=True))
    for case, did in zip(graded.sample.ids, histories, strict=True):
        if stored.get(case, did) != did and case not in loaded.labels.ever_overruled:
            moves[case] = [
                move for pair in zip(stored[case], did, strict=True) for move in _moves(*pair)
            ]
    same = unchanged(baseline.calibrated, loaded) if any(moves.values()) else set()
    changed = [case for case, own in moves.items() if own and case in same]
    if not changed:
        return None
    pairs = [
        (amount(then, "score"), amount(now, "score"))
        for case, *did in zip(graded.sample.ids, *graded.sample.runs, strict=True)
        for then, now in zip(stored.get(case, ()) if case in same else (), did, strict=False)
        if then and now
    ]
    then, now = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
    return Regrading(changed, then, now, any(move > 0 for case in changed for move in moves[case]))


def _moves(then: Tally | None, now: Tally | None) -> list[float]:
    if then is None or now is None:
        return []
    moves = (amount(now, key) - amount(then, key) for key in ("score", "passed"))
    return [move for move in moves if abs(move) > _NOTICED]


def _by_means(loaded: LoadedSuite, baseline: Baseline, graded: Graded) -> Regrading | None:
    """Format 1 has only the recording's means, which hold while none of its cases changed."""
    assert baseline.calibrated is not None
    same = unchanged(baseline.calibrated, loaded) - loaded.labels.ever_overruled
    if not baseline.inputs.keys() <= same:
        return None
    sample = graded.only(baseline.inputs).sample
    for name, then in baseline.sidecar.metrics.items():
        metric = loaded.metrics.get(name)
        now = mean(sample.values(OVERALL, metric)) if metric and metric.is_mean else None
        if then is not None and now is not None and abs(now - then) > _NOTICED:
            return Regrading([], then, now, now > then)
    return None


def is_same_grader(loaded: LoadedSuite, stored: Fingerprints) -> bool:
    """Compares only the name and options.

    A newer version and a stricter option do not count: what they do to the grades does.
    """
    spec, grader = loaded.suite.grader, loaded.built.each().get("")
    if grader is None:  # each of several has a digest of its own, which must be the same
        return False
    options = grader.settings(spec.options)
    if stored.options is not None:
        then = {key: value for key, value in stored.options.items() if key != "name"}
        looser = set(looser_options(grader, then, options)) - {VALIDATED_BY}
        return stored.options["name"] == spec.name and not looser
    unvalidated = {key: value for key, value in options.items() if key != VALIDATED_BY}
    return stored.grader.get("(grader)") in {
        digest([spec.name, version, settings])
        for version in (range(1, grader.version + 1) if spec.name in BUILT_IN else [grader.version])
        for settings in (options, unvalidated)
    }


VALIDATED_BY = "validated_by"


def looser_options(grader: Grader, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """The options that changed, but for those that only make the grader stricter."""
    settings = declared(type(grader))
    defaults = {
        field.name: field.default
        for field in dataclasses.fields(grader)
        if field.default is not dataclasses.MISSING
    }
    for key in sorted({*old, *new}):
        was, now = (side.get(key, defaults.get(key)) for side in (old, new))
        if digest(was) == digest(now) or (key == VALIDATED_BY and was is None):
            continue
        is_comparable = all(isinstance(value, int | float | list | tuple) for value in (was, now))
        if key not in settings or not is_comparable or settings[key].is_weakened(was, now):
            yield key
