"""New floors, reconciled with those already written. Pure: the caller runs and writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from floorline.errors import DataError, counted
from floorline.judging import calibration_findings as say
from floorline.judging.noise import Key
from floorline.judging.proposals import Proposal, propose
from floorline.judging.sample import Sample, mean
from floorline.metrics.metric import Metric
from floorline.model.findings import Finding
from floorline.model.floors import Basis, Limit, Limits
from floorline.model.suites import Suite

_FINEST_DROP = 1e-6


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
        limit = result.limits[key] = new.limit if old is None else _reconcile(old, new, lower)
        floor = new.floor if limit.floor is None else limit.floor
        result.catches[key] = max(new.noise.caught(new.mean - floor), _FINEST_DROP)
        if old is not None and old.floor is not None:
            shared = _on_shared_cases(sample, previous, key[0], metrics[key[1]], old, new)
            revisions.append(say.Revision(key, old.floor, floor, new, shared))
        if new.cannot_fail and floor == new.floor:
            result.findings.append(say.cannot_fail(suite, key, new))
    result.findings.extend(say.revised(suite, revisions))
    orphans = [k for k, old in existing.items() if old.is_measured and k not in proposals.floors]
    for key in orphans:
        if lower:
            del result.limits[key]
        result.findings.append(say.orphaned(suite, key, removed=lower))
    small = [key for key in proposals.small if key not in result.limits]
    undefined = [key for key in proposals.undefined if key not in result.limits]
    result.findings.extend(say.left_out(suite, sample, small, undefined))
    return result


def _reconcile(old: Limit, new: Proposal, lower: bool) -> Limit:
    """The old entry is kept whole or replaced whole, so its numbers always belong together."""
    if old.floor is None:
        moves = True
    elif new.floor > old.floor:
        moves = _improved(old, old.floor, new)
    else:
        moves = lower and (new.floor < old.floor or new.limit.basis != old.basis)
    if not moves:
        return old
    return msgspec.structs.replace(new.limit, ceiling=old.ceiling, reason=old.reason)


def _improved(old: Limit, old_floor: float, new: Proposal) -> bool:
    """Against the mean that set the old floor, so that small gains add up and luck does not."""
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
