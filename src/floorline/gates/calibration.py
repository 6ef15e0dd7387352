"""The calibrated cases: pinning them, and carrying their floors over to another set of cases."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import msgspec

from floorline.digests import digest
from floorline.errors import counted
from floorline.gates.floors import Proposal, named, propose
from floorline.gates.graded import Graded, Key, Sample, as_calibrated, mean, restricted
from floorline.metrics.metric import Metric
from floorline.model.baselines import Calibrated, Pinned, same_digest
from floorline.model.cases import Case, Run
from floorline.model.findings import Finding
from floorline.model.floors import FLOOR, OVERALL, TOLERANCE, Basis, Limit, Limits, Side
from floorline.model.grades import Tally
from floorline.model.text import limit_figure
from floorline.project.concealed import storable
from floorline.project.releases import since
from floorline.project.slices import membership, output_membership
from floorline.project.suites import LoadedSuite

_ROUNDING = 2e-6


def gold_digest(loaded: LoadedSuite, case: Case) -> str:
    return digest(loaded.grader.gold(case))


def slices_digest(case: Case, columns: Sequence[str]) -> str:
    return digest(membership(case, columns))[:8] if columns else ""


def pinned(
    loaded: LoadedSuite, graded: Graded, columns: Sequence[str], old: Calibrated | None = None
) -> Calibrated:
    ci = all(run.origin.ci for run in graded.runs)
    return pins_of(loaded, graded.cases, to_calibrate(loaded, graded, old), columns, ci)


def to_calibrate(
    loaded: LoadedSuite, graded: Graded, old: Calibrated | None
) -> Sequence[Sequence[Tally | None]]:
    """A case in quarantine keeps its `old` scores: it moves no floor, and later counts in full."""
    ids, runs = graded.sample.ids, graded.sample.runs
    if old is None or not loaded.quarantined:
        return runs
    kept, then = unchanged(old, loaded) & {*loaded.quarantined}, as_calibrated(old, graded).runs
    return [
        [then[n % len(then)][at] if ids[at] in kept else new for at, new in enumerate(run)]
        for n, run in enumerate(runs)
    ]


def pins_of(
    loaded: LoadedSuite,
    cases: Sequence[Case],
    runs: Sequence[Sequence[Tally | None]],
    columns: Sequence[str],
    ci: bool,
) -> Calibrated:
    plain = cache(partial(storable, loaded))
    runs = [[tally and plain(tally) for tally in run] for run in runs]
    tallies = sorted({tally for run in runs for tally in run if tally})
    places = {tally: place for place, tally in enumerate(tallies)}
    pins = {
        case.id: Pinned(
            loaded.inputs[case.id],
            gold_digest(loaded, case),
            slices_digest(case, columns),
            [places[tally] if tally else None for tally in did],
            since(case),
        )
        for case, *did in zip(cases, *runs, strict=True)
    }
    return Calibrated(ci, list(columns), tallies, pins, _members(cases, columns))


def _members(cases: Sequence[Case], columns: Sequence[str]) -> dict[str, list[str]]:
    found = {tuple(membership(case, columns)) for case in cases} if columns else set()
    return {digest(names)[:8]: list(names) for names in found}


def completed(calibrated: Calibrated, loaded: LoadedSuite) -> Calibrated:
    """Fills in what format 1 did not store from the current cases.

    A case whose slices no case has any more is taken to be in none.
    """
    if all(pin.since is not None for pin in calibrated.cases.values()):
        return calibrated
    releases = {case.id: since(case) for case in loaded.gold.cases}
    cases = {
        case: msgspec.structs.replace(pin, since=releases.get(case, ""))
        for case, pin in calibrated.cases.items()
    }
    members = _members(loaded.gold.cases, calibrated.columns)
    return msgspec.structs.replace(calibrated, cases=cases, members=members)


def unchanged(calibrated: Calibrated, loaded: LoadedSuite) -> set[str]:
    """The calibrated cases that are not deferred, and whose input and gold are unchanged."""
    return {
        case.id
        for case in loaded.cases
        if (pin := calibrated.cases.get(case.id))
        and same_digest(loaded.inputs[case.id], pin.input)
        and same_digest(gold_digest(loaded, case), pin.gold)
    }


def not_yet_due(loaded: LoadedSuite, calibrated: Calibrated) -> set[str]:
    """The calibrated cases that an older `--release` defers, and not a later `since`."""
    if not loaded.deferred:
        return set()
    return {
        case.id
        for case in loaded.gold.cases
        if case.id not in loaded.inputs
        and (pin := calibrated.cases.get(case.id))
        and pin.since in (None, since(case))
    }


def sample_of(calibrated: Calibrated, loaded: LoadedSuite, runs: Sequence[Run] = ()) -> Sample:
    """All the calibrated cases, also those that are gone, in the slices that they were in.

    `runs` name the slices of a column that stands in the outputs.
    """
    ids, members = sorted(calibrated.cases), completed(calibrated, loaded).members
    pins = [calibrated.cases[case] for case in ids]
    slices: defaultdict[str, list[int]] = defaultdict(list, {OVERALL: list(range(len(ids)))})
    in_outputs = [column for column in loaded.output_columns if column in calibrated.columns]
    for at, (case, pin) in enumerate(zip(ids, pins, strict=True)):
        for name in (*members.get(pin.slices, ()), *output_membership(case, in_outputs, runs)):
            slices[name].append(at)
    tallies = [
        [None if (place := pin.tallies[run]) is None else calibrated.tallies[place] for pin in pins]
        for run in range(calibrated.runs)
    ]
    return Sample(ids, tallies, dict(slices))


def laid_over(sample: Sample, like: Sample, only: Collection[str] | None = None) -> Sample:
    """`sample` on the cases and slices of `like`. A case that it lacks has no score."""
    places = {case: at for at, case in enumerate(sample.ids) if only is None or case in only}
    wanted = list(map(places.get, like.ids))
    runs = [[None if at is None else run[at] for at in wanted] for run in sample.runs]
    return Sample(like.ids, runs, like.slices)


@dataclass(frozen=True)
class Carried:
    """A measured limit on a new set of cases, had the cases that both sets share done as before.

    `fall` is their value then and now, if they no longer hold the old floor. `supported` is the
    floor that the new runs give by themselves. `slack` is how much chance can move either.
    Both are of the metric times the sign of `side`, but `limit` and `fall` are of the metric.
    """

    limit: Limit
    supported: float
    slack: float
    shared: int
    fall: tuple[float, float] | None
    side: Side = FLOOR


def carry_floors(
    limits: Limits,
    loaded: LoadedSuite,
    old: tuple[Calibrated, Sequence[Run]],
    new: tuple[Calibrated, Sequence[Run]],
) -> dict[Key, Carried]:
    """Empty if the two calibrations have the same cases. `calibrate` moves floors by this, and the
    ratchet checks by it, so that adding hard cases is free and adding easy ones hides nothing."""
    then, now = old[0].cases, new[0].cases
    shared = {
        case
        for case, pin in then.items()
        if case in now and pin.asks_the_same(now[case]) and _is_scored(pin) == _is_scored(now[case])
    }
    if len(shared) == len(then) == len(now) and all(
        then[c].slices == now[c].slices for c in shared
    ):
        return {}
    before, after = (sample_of(calibrated, loaded, runs) for calibrated, runs in (old, new))
    kept = laid_over(before, after, shared)
    blend = Sample(after.ids, _blended(kept, after, shared), after.slices)
    today = laid_over(after, before, shared)
    measured = {
        key: faced
        for key, limit in limits.items()
        if limit.is_measured
        and key[1] in loaded.metrics
        and (faced := limit.facing(loaded.metrics[key[1]].sign)).floor is not None
    }
    metrics = {name: loaded.metrics[name] for _, name in measured}
    samples = {"before": before, "blend": blend, "after": after}
    is_noisy = any(run != blend.runs[0] for run in blend.runs)
    changed = 1 - len(shared) / len({*then, *now})

    @cache
    def proposed(which: str, basis: Basis, confirm: int) -> dict[Key, Proposal]:
        return propose(samples[which], metrics, loaded.suite, basis, confirm).floors

    carried = {}
    for key, limit in measured.items():
        basis: Basis = "noise" if is_noisy else limit.basis
        confirm = limit.confirm or (loaded.suite.confirm if loaded.can_repeat else 1)
        was = proposed("before", limit.basis, confirm).get(key)
        would, does = (proposed(which, basis, confirm).get(key) for which in ("blend", "after"))
        if was and would:
            fall = _fall(limit, key[0], metrics[key[1]], before, today)
            carried[key] = _carried(limit, was, would, does, fall, len(shared), changed)
    return carried


def _is_scored(pin: Pinned) -> bool:
    return any(place is not None for place in pin.tallies)


def _blended(kept: Sample, after: Sample, shared: set[str]) -> list[list[Tally | None]]:
    return [
        [
            old if case in shared else new
            for case, old, new in zip(after.ids, run, after.runs[n % len(after.runs)], strict=True)
        ]
        for n, run in enumerate(kept.runs)
    ]


def _fall(
    limit: Limit, slice: str, metric: Metric, before: Sample, today: Sample
) -> tuple[float, float] | None:
    scored = restricted(before, [any(history) for history in zip(*today.runs, strict=True)])
    whole, then, now = (mean(side.values(slice, metric)) for side in (before, scored, today))
    if whole is None or then is None or now is None or limit.floor is None:
        return None
    return (then, now) if metric.sign * (now - then + whole) < limit.floor - TOLERANCE else None


def _carried(
    limit: Limit,
    was: Proposal,
    would: Proposal,
    does: Proposal | None,
    fall: tuple[float, float] | None,
    shared: int,
    changed: float,
) -> Carried:
    """Moves the floor by the difference of two proposals, so any margin above the first is kept."""
    assert limit.floor is not None
    floor = round(limit.floor + would.floor - was.floor, 9)
    if limit.floor > was.floor:  # it was raised by hand, and must not end above the mean
        floor = min(floor, max(would.floor, round(limit.floor + would.mean - was.mean, 9)))
    measured = round(
        (was.mean if limit.measured is None else limit.measured) + would.mean - was.mean, 6
    )
    moved = msgspec.structs.replace(would.limit, floor=floor, measured=measured)
    is_exact = moved.basis == "deterministic"
    if is_exact and does and not fall and does.floor < floor:
        moved = does.limit
    slack = _ROUNDING + (0.0 if is_exact else (would.mean - would.floor) * math.sqrt(changed))
    moved = msgspec.structs.replace(moved, ceiling=limit.ceiling, reason=limit.reason)
    supported = does.floor if does else floor
    return Carried(moved.facing(was.side.sign), supported, slack, shared, fall, was.side)


def moved_floors(suite: str, limits: Limits, carried: Mapping[Key, Carried]) -> list[Finding]:
    """A note of how the floors moved, since no waiver will show it."""
    moves = [
        f"{named(key)}: from {limit_figure(old)} to {limit_figure(new)}"
        for key, each in carried.items()
        if (new := getattr(each.limit, each.side.name)) is not None
        and (old := getattr(limits[key], each.side.name)) != new
    ]
    if not moves:
        return []
    message = f"{suite}: the cases changed, and {counted(len(moves), 'floor')} moved with them"
    return [Finding.note("floors-moved", message, suite=suite, details=moves[:20])]
