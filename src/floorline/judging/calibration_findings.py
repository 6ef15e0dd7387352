"""What `calibrate` tells the user about floors that moved, stayed or were not written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from floorline.errors import counted, listed
from floorline.judging.noise import Key
from floorline.judging.proposals import SMALLEST_SLICE, Proposal
from floorline.judging.sample import Sample
from floorline.model.figures import figure, limit_figure
from floorline.model.findings import About, Finding
from floorline.model.floors import OVERALL, TOLERANCE
from floorline.model.suites import Suite

_MOST_NAMED = 40
_WAIVE = "The gate will ask for a reason: floorline waive --reason TEXT"


@dataclass(frozen=True)
class Revision:
    """A floor that stood at `old` and stands at `kept`, and what the new runs propose for it.

    `shared` are the old baseline's value and the new one, on the cases that both scored.
    """

    key: Key
    old: float
    kept: float
    new: Proposal
    shared: tuple[float, float] | None

    @property
    def is_held_up(self) -> bool:
        return self.kept == self.old > self.new.floor


def revised(suite: Suite, revisions: Sequence[Revision]) -> Iterator[Finding]:
    """Half of all floors would fall a little by chance alone, so those get one note together."""
    accept, clear = f"floorline calibrate {suite.name} --lower", []
    for revision in revisions:
        old, new = revision.old, revision.new
        subject = f"{suite.name}: the floor on {_named(revision.key)}"
        change = f"from {limit_figure(old)} to {limit_figure(revision.kept)}"
        about = _about(suite, revision.key, *_evidence(revision))
        if revision.kept > old:
            yield Finding.note("floor-raised", f"{subject} rose {change}", **about)
        elif revision.kept < old:
            yield Finding.note("floor-lowered", f"{subject} fell {change}", _WAIVE, **about)
        elif revision.is_held_up and _has_lost_half_its_room(revision, suite.margin):
            yield Finding.warning(
                "floor-not-lowered",
                f"{subject} stays at {limit_figure(old)}, "
                f"though these runs would put it at {limit_figure(new.floor)}",
                f"The gate may well be red. Fix the drop, or if it is meant: {accept}",
                **about,
            )
        elif revision.is_held_up:
            clear.append(_named(revision.key))
    if clear:
        yield Finding.note(
            "floor-not-lowered",
            f"{suite.name}: kept {counted(len(clear), 'floor')} that these runs clear, and would "
            f"put a little lower: {listed(clear)}",
            f"A floor falls only with: {accept}",
            suite=suite.name,
        )


def _has_lost_half_its_room(revision: Revision, margin: float) -> bool:
    new = revision.new
    return new.mean - revision.old < max(0.0, new.mean - new.floor - margin) / 2 - TOLERANCE


def _evidence(revision: Revision) -> Iterator[str]:
    new = revision.new
    yield f"These {new.noise.runs} runs measured {figure(new.mean, revision.old)}."
    if revision.shared:
        before, after = revision.shared
        yield (
            f"On the cases that the old baseline also has, it scores {figure(before, after)} "
            f"and these runs {figure(after, before)}."
        )


def cannot_fail(suite: Suite, key: Key, new: Proposal) -> Finding:
    return Finding.warning(
        "floor-guards-nothing",
        f"{suite.name}: the floor on {_named(key)} is {limit_figure(new.floor)}, "
        "which even a broken system reaches",
        "Add cases, calibrate on more runs, or improve the system; then calibrate again.",
        **_about(suite, key, f"These {new.noise.runs} runs measured {figure(new.mean)}."),
    )


def orphaned(suite: Suite, key: Key, *, removed: bool) -> Finding:
    """A measured floor whose slice or metric is gone, too small, or undefined now."""
    message = f"{suite.name}: these runs support no floor on {_named(key)}, so the old one"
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
            + listed(map(_named, undefined), _MOST_NAMED),
            "Add cases that define it, or leave it out of `metrics`.",
            suite=suite.name,
        )


def _named(key: Key) -> str:
    slice, metric = key
    return metric if slice == OVERALL else f"{metric} in {slice}"


def _about(suite: Suite, key: Key, *details: str) -> About:
    return About(suite=suite.name, slice=key[0], metric=key[1], details=details)
