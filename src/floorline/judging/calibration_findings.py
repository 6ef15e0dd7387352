"""What `calibrate` tells the user about floors that moved, stayed or were not written."""

from collections.abc import Iterator, Sequence

from floorline.errors import counted, listed
from floorline.judging.noise import Key
from floorline.judging.proposals import SMALLEST_SLICE, Proposal
from floorline.judging.sample import Sample
from floorline.model.figures import figure, limit_figure
from floorline.model.findings import About, Finding
from floorline.model.floors import OVERALL, TOLERANCE
from floorline.model.suites import Suite

_MOST_NAMED = 40


def moved(
    suite: Suite,
    key: Key,
    old: float,
    kept: float,
    new: Proposal,
    shared: tuple[float, float] | None,
) -> Iterator[Finding]:
    """`kept` is the floor that stands now; `shared` the values on the cases old and new share."""
    subject = f"{suite.name}: the floor on {_named(key)}"
    details = [f"These {new.noise.runs} runs measured {figure(new.mean, old)}."]
    if shared:
        before, after = shared
        details.append(
            f"On the cases that the old baseline also has, it scores {figure(before, after)} "
            f"and these runs {figure(after, before)}."
        )
    about = _about(suite, key, *details)
    change = f"from {limit_figure(old)} to {limit_figure(kept)}"
    if kept > old:
        yield Finding.note("floor-raised", f"{subject} rose {change}", **about)
    elif kept < old:
        remedy = "The gate will ask for a reason: floorline waive --reason TEXT"
        yield Finding.note("floor-lowered", f"{subject} fell {change}", remedy, **about)
    elif new.floor < old:
        message = (
            f"{subject} stays at {limit_figure(old)}, "
            f"though these runs would put it at {limit_figure(new.floor)}"
        )
        accept = f"floorline calibrate {suite.name} --lower"
        if new.mean - old < (new.mean - new.floor - suite.margin) / 2 - TOLERANCE:
            remedy = f"The gate may well be red. Fix the drop, or if it is meant: {accept}"
            yield Finding.warning("floor-not-lowered", message, remedy, **about)
        else:
            remedy = f"The runs still clear it. A floor falls only with: {accept}"
            yield Finding.note("floor-not-lowered", message, remedy, **about)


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
        remedy = "The gate will ask for a reason: floorline waive --reason TEXT"
        return Finding.note("floor-removed", f"{message} was removed", remedy, **about)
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
