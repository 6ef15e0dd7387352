"""Joining two branches' recordings and floors, from what each has stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from floorline.gates.calibration import carry_floors, completed, gold_digest, pins_of
from floorline.gates.graded import Graded, grade
from floorline.gates.recording import baseline_of
from floorline.model.baselines import Baseline, Calibrated, Fingerprints, same_digest
from floorline.model.cases import Case, Origin, Run
from floorline.model.floors import Limit, Limits
from floorline.model.grades import Tally
from floorline.project.concealed import is_current
from floorline.project.fingerprints import changes
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True)
class Branch:
    """What one side of a merge had for a suite."""

    limits: Limits
    baseline: Baseline | None

    @property
    def calibrated(self) -> Calibrated | None:
        return self.baseline.calibrated if self.baseline else None


def joined_baseline(
    loaded: LoadedSuite, sides: Sequence[Baseline], base: Baseline | None
) -> Baseline:
    """Every case that today's gold has, from whichever side recorded it with the same target.

    The side whose target is today's leads, and after that the one that recorded anew. A case that
    only the other side's target answered stays calibrated and is not recorded.
    """

    def rank(side: Baseline) -> tuple[bool, bool, bool]:
        made = side.sidecar.fingerprints.target
        is_new = base is None or base.sidecar.fingerprints.target != made
        return (
            not changes(loaded, made),
            is_new,
            base is None or base.sidecar.runs != side.sidecar.runs,
        )

    first, *others = sides = sorted(sides, key=rank, reverse=True)
    target = first.sidecar.fingerprints.target
    alike = [first, *(side for side in others if _same_target(loaded, side, first))]
    sources = {
        case.id: source
        for case in loaded.cases
        if (source := _recorder(loaded, case, alike)) is not None
    }
    count = min((len(side.runs) for side in sources.values()), default=len(first.runs))
    runs = [
        Run(
            {
                case: side.runs[n].records[case]
                for case, side in sources.items()
                if case in side.runs[n].records
            },
            "baseline",
            first.runs[n].origin if -n <= len(first.runs) else Origin(),
        )
        for n in range(-count, 0)
    ]
    recorded = replace(loaded, cases=[case for case in loaded.cases if case.id in sources])
    graded = grade(recorded, *runs)
    graders = [side.sidecar.fingerprints for side in sides]
    is_old = [
        base is not None and each.grader == base.sidecar.fingerprints.grader for each in graders
    ]
    graded_by = graders[is_old.index(False) if False in is_old else 0]
    joined = baseline_of(
        recorded, graded, graded_by, _joined_calibration(loaded, sides, base, graded_by, graded)
    )
    for side in alike[1:]:  # each side saw the files that its own cases made the target read
        target = side.sidecar.fingerprints.target | target
    joined.sidecar.fingerprints = msgspec.structs.replace(graded_by, target=target)
    joined.inputs = {case: loaded.inputs[case] for case in sources}
    return joined


def _same_target(loaded: LoadedSuite, one: Baseline, other: Baseline) -> bool:
    made = [side.sidecar.fingerprints.target for side in (one, other)]
    return made[0] == made[1] or not any(changes(loaded, each) for each in made)


def _recorder(loaded: LoadedSuite, case: Case, sides: Sequence[Baseline]) -> Baseline | None:
    """The first side that recorded this input; one whose records can be graded, if any."""
    having = [side for side in sides if side.has_input(case.id, loaded.inputs[case.id])]

    def is_usable(side: Baseline) -> bool:
        records = (record for run in side.runs for record in run.records.get(case.id, ()))
        return all(is_current(loaded, case, record) for record in records)

    return next(filter(is_usable, having), having[0] if having else None)


def _joined_calibration(
    loaded: LoadedSuite,
    sides: Sequence[Baseline],
    base: Baseline | None,
    graded_by: Fingerprints,
    graded: Graded,
) -> Calibrated | None:
    """Each case as the side that has today's version of it calibrated it. Where neither has, or
    another grader scored it, its recording is scored instead."""
    theirs = [side for side in sides if side.calibrated]
    if not theirs:
        return None
    calibrations = [completed(side.calibrated, loaded) for side in theirs if side.calibrated]
    columns = list(dict.fromkeys(column for each in calibrations for column in each.columns))
    runs, was = calibrations[0].runs, base.calibrated if base else None
    scored = dict(zip(graded.sample.ids, zip(*graded.sample.runs, strict=True), strict=True))
    cases, histories = [], []
    for case in loaded.cases:
        options = [
            (_history(each, case.id), side.sidecar.fingerprints.grader == graded_by.grader)
            for side, each in zip(theirs, calibrations, strict=True)
            if case.id in each.cases
            and same_digest(loaded.inputs[case.id], each.cases[case.id].input)
            and same_digest(gold_digest(loaded, case), each.cases[case.id].gold)
        ]
        fitting = [history for history, is_same_grader in options if is_same_grader]
        old = _history(was, case.id) if was and case.id in was.cases else None
        newer = [history for history in fitting if history != old]
        is_known = any(case.id in each.cases for each in calibrations)
        fallback = [scored[case.id]] if is_known and case.id in scored else []
        if found := newer or fitting or fallback:
            cases.append(case)
            histories.append([found[0][n % len(found[0])] for n in range(runs)])
    tallies = [list(run) for run in zip(*histories, strict=True)]
    ci = all(each.ci for each in calibrations)
    return pins_of(loaded, cases, tallies, columns, ci) if cases else None


def _history(calibrated: Calibrated, case: str) -> tuple[Tally | None, ...]:
    places = calibrated.cases[case].tallies
    return tuple(None if at is None else calibrated.tallies[at] for at in places)


def joined_limits(loaded: LoadedSuite, sides: Sequence[Branch], joined: Baseline | None) -> Limits:
    """Each side's limits carried over to the joined cases, and of those the stricter."""
    limits: Limits = {}
    for side in sides:
        own = dict(side.limits)
        if side.baseline and side.calibrated and joined and joined.calibrated:
            old, new = (side.calibrated, side.baseline.runs), (joined.calibrated, joined.runs)
            own |= {key: each.limit for key, each in carry_floors(own, loaded, old, new).items()}
        limits |= {key: _stricter(limits.get(key), limit) for key, limit in own.items()}
    return limits


def _stricter(one: Limit | None, other: Limit) -> Limit:
    """A measured limit's figures belong together, so they are taken from one side."""
    if one is None:
        return other
    floors = [limit.floor for limit in (one, other) if limit.floor is not None]
    ceilings = [limit.ceiling for limit in (one, other) if limit.ceiling is not None]
    floor, ceiling = max(floors, default=None), min(ceilings, default=None)
    is_ours = one.floor == floor if floors else one.ceiling == ceiling
    return msgspec.structs.replace(one if is_ours else other, floor=floor, ceiling=ceiling)
