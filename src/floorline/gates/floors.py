"""The floors that a set of runs supports, reconciled with those already written.

A ceiling is a floor on the metric's negative. So this module multiplies each metric by its sign,
and converts back only for files and messages.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.gates.graded import Key, Noises, Sample, mean, share_out
from floorline.metrics.metric import Metric
from floorline.model.findings import About, Finding
from floorline.model.floors import FLOOR, OVERALL, SIDES, TOLERANCE, Basis, Limit, Limits, Side
from floorline.model.suites import Suite
from floorline.model.text import figure, limit_figure
from floorline.stats.noise import Noise

SMALLEST_SLICE = 5


@dataclass(frozen=True)
class Proposal:
    """A floor, with the unrounded mean, the noise and the part of `false_alarm` behind it."""

    limit: Limit
    floor: float
    mean: float
    noise: Noise
    chance: float
    side: Side = FLOOR

    @property
    def cannot_fail(self) -> bool:
        """Where higher is better, 0 is no better than guessing, even if the scale goes lower."""
        least = self.noise.least
        return least is not None and self.floor <= (
            max(least, 0.0) if self.side is FLOOR else least
        )

    def figure(self, value: float, apart_from: float | None = None) -> str:
        real = self.side.real
        return figure(real(value), None if apart_from is None else real(apart_from))

    def limit_figure(self, floor: float) -> str:
        return limit_figure(self.side.real(floor))


@dataclass
class Proposals:
    """The floors, and the slices and metrics that get none, by reason."""

    floors: dict[Key, Proposal] = field(default_factory=dict)
    small: list[Key] = field(default_factory=list)
    undefined: list[Key] = field(default_factory=list)


def propose(
    sample: Sample, metrics: Mapping[str, Metric], suite: Suite, basis: Basis, confirm: int
) -> Proposals:
    """A floor for each quality metric, overall and in every slice that is large enough."""
    found, noises = Proposals(), Noises(sample)
    measured: dict[Key, tuple[float, Noise]] = {}
    for slice, positions in sample.slices.items():
        for name, metric in metrics.items():
            if metric.usage:
                continue
            if slice != OVERALL and len(positions) < SMALLEST_SLICE:
                found.small.append((slice, name))
                continue
            value, noise = mean(sample.values(slice, metric)), noises.of(slice, metric)
            if value is None or noise is None or not math.isfinite(value + noise.variance):
                found.undefined.append((slice, name))
            else:
                measured[slice, name] = metric.sign * value, noise
    for key, chance in share_out(suite.false_alarm, measured).items():
        sized = _size(*measured[key], chance, suite.margin, basis, confirm)
        proposal = replace(sized, side=SIDES[metrics[key[1]].sign])
        if proposal.cannot_fail and key[0] != OVERALL:
            found.small.append(key)
        else:
            found.floors[key] = proposal
    return found


def _size(
    value: float, noise: Noise, chance: float, margin: float, basis: Basis, confirm: int
) -> Proposal:
    room = noise.room(chance, confirm) if basis == "noise" else 0.0
    fine = max(6, _places_for(noise.step / 10))
    places = max(3, _places_for(room / 100)) if room else fine
    floor = _round_down(value - room - margin, places)
    if noise.least is not None:
        floor = max(floor, noise.least)
    limit = Limit(
        floor=floor,
        measured=round(value, max(fine, places)),
        basis=basis,
        runs=noise.runs,
        confirm=confirm if basis == "noise" else None,
    )
    return Proposal(limit, floor, value, noise, chance)


def _places_for(unit: float) -> int:
    """The decimals it takes for rounding to lose less than `unit`; nine at most."""
    return math.ceil(-math.log10(max(unit, TOLERANCE)))


def _round_down(value: float, places: int) -> float:
    """Rounds down, but not for a float error just below a round number."""
    nearest = round(value, places)
    return nearest if nearest <= value + 1e-12 else round(nearest - 10.0**-places, places)


_MOST_NAMED = 40
_WAIVE = "The gate will ask for a reason: floorline waive --reason TEXT"


@dataclass(frozen=True)
class Revision:
    """A floor that was `old` and is now `kept`, and what the new runs propose for it.

    `shared` are the old baseline's value and the new one, on the cases that both scored.
    """

    key: Key
    old: float
    kept: float
    new: Proposal
    shared: tuple[float, float] | None
    old_basis: Basis | None

    @property
    def is_held_up(self) -> bool:
        return self.kept == self.old > self.new.floor


def revised(suite: Suite, revisions: Sequence[Revision]) -> Iterator[Finding]:
    """Half of all floors would fall a little by chance alone, so those get one note together."""
    accept = f"floorline calibrate {suite.name} --lower"
    clear: dict[Side, list[str]] = {}
    for revision in revisions:
        old, new, side = revision.old, revision.new, revision.new.side
        subject = f"{suite.name}: the {side.name} on {named(revision.key)}"
        change = f"from {new.limit_figure(old)} to {new.limit_figure(revision.kept)}"
        about = _about(suite, revision.key, *_evidence(revision))
        if revision.kept > old:
            yield Finding.note(side.tightened_code, f"{subject} {side.tightened} {change}", **about)
        elif revision.kept < old:
            yield Finding.note(
                side.loosened_code, f"{subject} {side.loosened} {change}", _WAIVE, **about
            )
        elif revision.is_held_up and _has_lost_half_its_room(revision, suite.margin):
            yield Finding.warning(
                side.kept_code,
                f"{subject} stays at {new.limit_figure(old)}, "
                f"though these runs would put it at {new.limit_figure(new.floor)}",
                f"The gate will probably fail. Fix the regression, or if it is intended: {accept}",
                **about,
            )
        elif revision.is_held_up:
            clear.setdefault(side, []).append(named(revision.key))
    for side, names in clear.items():
        yield Finding.note(
            side.kept_code,
            f"{suite.name}: kept {counted(len(names), side.name)} that these runs pass, though "
            f"they would be set slightly {side.looser}: {listed(names)}",
            f"A {side.name} goes {side.looser} only with: {accept}",
            suite=suite.name,
        )


def _has_lost_half_its_room(revision: Revision, margin: float) -> bool:
    """A metric that never varied needs no room, even once a judge makes its suite live."""
    new = revision.new
    if revision.old_basis == "deterministic" and not new.noise.variance:
        return new.mean < revision.old - TOLERANCE
    return new.mean - revision.old < max(0.0, new.mean - new.floor - margin) / 2 - TOLERANCE


def _evidence(revision: Revision) -> Iterator[str]:
    new = revision.new
    yield f"These {new.noise.runs} runs measured {new.figure(new.mean, revision.old)}."
    if revision.shared:
        before, after = revision.shared
        yield (
            f"On the cases that the old baseline also has, it scores {figure(before, after)} "
            f"and these runs {figure(after, before)}."
        )


def cannot_fail(suite: Suite, key: Key, new: Proposal) -> Finding:
    return Finding.warning(
        "floor-guards-nothing",
        f"{suite.name}: the {new.side.name} on {named(key)} is {new.limit_figure(new.floor)}, "
        "which even a broken system reaches",
        "Add cases, calibrate on more runs, or improve the system; then calibrate again.",
        **_about(suite, key, f"These {new.noise.runs} runs measured {new.figure(new.mean)}."),
    )


def orphaned(suite: Suite, key: Key, *, removed: bool) -> Finding:
    """A measured floor whose slice or metric is gone, too small, or undefined now."""
    message = f"{suite.name}: these runs support no floor on {named(key)}, so the old one"
    about = _about(suite, key, "The slice or metric is gone, too small or undefined now.")
    if removed:
        return Finding.note("floor-removed", f"{message} was removed", _WAIVE, **about)
    remedy = f"Bring the cases back, or remove it: floorline calibrate {suite.name} --lower"
    return Finding.warning("floor-orphaned", f"{message} stays as it was", remedy, **about)


def left_out(
    suite: Suite, sample: Sample, small: Sequence[Key], undefined: Sequence[Key]
) -> Iterator[Finding]:
    if small:
        slices: dict[str, list[str]] = {}
        for slice, metric in small:
            slices.setdefault(slice, []).append(metric)
        sizes = {slice: len(sample.slices[slice]) for slice in slices}
        names = (
            f"{slice} ({counted(size, 'case')}"
            + (")" if size < SMALLEST_SLICE else f": {', '.join(slices[slice])})")
            for slice, size in sizes.items()
        )
        yield Finding.note(
            "slice-too-small",
            f"{suite.name}: no floor for {counted(len(slices), 'slice')}: "
            + listed(names, _MOST_NAMED),
            "Their cases still count overall. Add cases, or declare a floor in floors.toml.",
            suite=suite.name,
            details=[
                f"A slice needs {SMALLEST_SLICE} cases, and a score further above zero than "
                "noise can reach."
            ],
        )
    if undefined:
        yield Finding.note(
            "metric-not-calibrated",
            f"{suite.name}: no floor for what is undefined in at least one run: "
            + listed(map(named, undefined), _MOST_NAMED),
            "Add cases for which it is defined, or leave it out of `metrics`.",
            suite=suite.name,
        )


def named(key: Key) -> str:
    slice, metric = key
    return metric if slice == OVERALL else f"{metric} in {slice}"


def _about(suite: Suite, key: Key, *details: str) -> About:
    return About(suite=suite.name, slice=key[0], metric=key[1], details=details)


_FINEST_DROP = 1e-6
_WORST_LOSS = -math.log(sys.float_info.epsilon)


@dataclass(frozen=True)
class Calibration:
    """All of the suite's limits, and for each measured floor the smallest drop reliably caught."""

    limits: Limits = field(default_factory=dict)
    catches: dict[Key, float] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def calibrate(
    sample: Sample,
    metrics: Mapping[str, Metric],
    suite: Suite,
    *,
    basis: Basis,
    confirm: int,
    existing: Limits,
    previous: Sample | None,
    lower: bool,
) -> Calibration:
    """Size floors for the mean of `confirm` runs. `previous` is the old baseline, regraded.

    A floor in `existing` rises only on an improvement beyond noise, and falls or goes only with
    `lower`. A declared limit is left as it is.
    """
    if len(sample.runs) < 2:
        raise DataError(
            "too-few-runs",
            f"{counted(len(sample.runs), 'run')} cannot show how much runs differ",
            remedy="Calibrate on at least two separate runs; five is usual.",
        )
    proposals = propose(sample, metrics, suite, basis, confirm)
    result, revisions = Calibration(dict(existing)), []
    for key, new in proposals.floors.items():
        old = existing.get(key)
        if old is not None and not old.is_measured:
            continue
        old = old and old.facing(new.side.sign)
        limit = new.limit if old is None else _reconcile(old, new, lower)
        result.limits[key] = limit.facing(new.side.sign)
        floor = new.floor if limit.floor is None else limit.floor
        if (caught := _caught(new, floor)) is not None:
            result.catches[key] = caught
        if old is not None and old.floor is not None:
            shared = _on_shared_cases(sample, previous, key[0], metrics[key[1]], old, new)
            revisions.append(Revision(key, old.floor, floor, new, shared, old.basis))
        if new.cannot_fail and floor == new.floor:
            result.findings.append(cannot_fail(suite, key, new))
    result.findings.extend(revised(suite, revisions))
    if basis == "noise":
        result.findings.extend(_heavy_tails(suite, sample, metrics))
    orphans = [k for k, old in existing.items() if old.is_measured and k not in proposals.floors]
    for key in orphans:
        if lower:
            del result.limits[key]
        result.findings.append(orphaned(suite, key, removed=lower))
    small = [key for key in proposals.small if key not in result.limits]
    undefined = [key for key in proposals.undefined if key not in result.limits]
    result.findings.extend(left_out(suite, sample, small, undefined))
    return result


def _caught(new: Proposal, floor: float) -> float | None:
    """No drop is larger than the one to the bottom of the scale."""
    caught, least = max(new.noise.caught(new.mean - floor), _FINEST_DROP), new.noise.least
    if least is None:
        return caught
    return min(caught, new.mean - least) if floor > least else None


def _heavy_tails(suite: Suite, sample: Sample, metrics: Mapping[str, Metric]) -> Iterator[Finding]:
    """Room for a loss that no run has shown would let much worse models pass."""
    for name, metric in metrics.items():
        if metric.bare.name != "log_loss":
            continue
        from floorline.metrics.probabilities import rules_out_a_class

        if rules_out_a_class(
            map(metric.own, {each for run in sample.runs for each in run if each})
        ):
            yield Finding.note(
                "certain-probabilities",
                f"{suite.name}: some probabilities are exactly 0 or 1, so the ceiling on {name} "
                "may be too loose, or fail an equally good model",
                "Clip them in the target, as with .clip(0.01, 0.99), or gate on brier instead.",
                **_about(
                    suite,
                    (OVERALL, name),
                    f"One certain mistake adds {_WORST_LOSS / len(sample.ids):.2g} to it, and a "
                    "few runs do not show how often that happens.",
                ),
            )


def _reconcile(old: Limit, new: Proposal, lower: bool) -> Limit:
    """The old entry is kept whole or replaced whole, so its numbers always belong together."""
    if old.floor is None:
        # With a measured value, its other bound was measured while the metric faced the other way.
        ceiling = old.ceiling if old.measured is None else None
        return msgspec.structs.replace(new.limit, ceiling=ceiling, reason=old.reason)
    if new.floor > old.floor:
        moves = _improved(old, old.floor, new)
    else:
        moves = lower and (new.floor < old.floor or new.limit.basis != old.basis)
    if not moves:
        return old
    return msgspec.structs.replace(new.limit, ceiling=old.ceiling, reason=old.reason)


def _improved(old: Limit, old_floor: float, new: Proposal) -> bool:
    """Compares with the mean behind the old floor, so that small real gains add up."""
    if old.basis == new.limit.basis == "deterministic":
        return True
    before = old_floor if old.measured is None else old.measured
    return new.mean - before > new.noise.room(new.chance, old.runs or 1)


def _on_shared_cases(
    sample: Sample, previous: Sample | None, slice: str, metric: Metric, old: Limit, new: Proposal
) -> tuple[float, float] | None:
    """For a floor that would fall: the old and new value on the cases that both sets scored."""
    if previous is None or old.floor is None or new.floor >= old.floor:
        return None
    shared = _scored(previous, slice) & _scored(sample, slice)
    before, after = (
        mean(_only(side, slice, shared).values(slice, metric)) for side in (previous, sample)
    )
    return None if before is None or after is None else (before, after)


def _scored(sample: Sample, slice: str) -> set[str]:
    positions = sample.slices.get(slice, ())
    return {sample.ids[at] for run in sample.runs for at in positions if run[at] is not None}


def _only(sample: Sample, slice: str, ids: set[str]) -> Sample:
    positions = [at for at in sample.slices.get(slice, ()) if sample.ids[at] in ids]
    return Sample(sample.ids, sample.runs, {slice: positions})
