"""The ways in which a suite's limits and settings can be weaker than they were."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from floorline.model.floors import OVERALL, TOLERANCE, Change, Limit, Limits
from floorline.model.suites import Project, Suite
from floorline.model.targets import SuiteSpec
from floorline.project.digests import digest

NONE = "none"


@dataclass(frozen=True)
class Weakening:
    """`what` is a phrase, such as `floor lowered on accuracy`. A waiver binds all three texts."""

    what: str
    old: str
    new: str
    slice: str | None = None
    metric: str | None = None
    cases: Sequence[str] = ()

    def of(self, suite: str) -> Change:
        return Change(suite=suite, what=self.what, old=self.old, new=self.new)


def spelt(value: object) -> str:
    """A setting in few words. A long one ends in a digest, so that it is still told apart."""
    if value is None:
        return NONE
    text = value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()
    return text if len(text) <= 120 else f"{text[:100]}... ({digest(text)})"


def of_limits(old: Limits, new: Limits) -> Iterator[Weakening]:
    for (slice, metric), was in old.items():
        now = new.get((slice, metric), Limit())
        subject = metric if slice == OVERALL else f"{metric} in {slice}"
        for what, before, after in _of_limit(was, now):
            yield Weakening(f"{what} on {subject}", spelt(before), spelt(after), slice, metric)


def _of_limit(was: Limit, now: Limit) -> Iterator[tuple[str, object, object]]:
    if was.floor is not None:
        if now.floor is None:
            yield "floor removed", was.floor, None
        elif now.floor < was.floor:
            yield "floor lowered", was.floor, now.floor
        elif now.floor <= was.floor + TOLERANCE and _sizing(was) != _sizing(now):
            yield "floor resized", _sizing(was), _sizing(now)
    if was.ceiling is not None:
        if now.ceiling is None:
            yield "ceiling removed", was.ceiling, None
        elif now.ceiling > was.ceiling:
            yield "ceiling raised", was.ceiling, now.ceiling


def _sizing(limit: Limit) -> str:
    """These decide which cases a floor holds, and how far it gives when runs are lacking."""
    if not limit.is_measured:
        return limit.basis
    return f"{limit.basis}, {limit.measured} over {limit.runs} runs, confirm {limit.confirm}"


def of_settings(old: Suite, new: Suite, *, measured: bool) -> Iterator[Weakening]:
    """`measured` says that the suite had measured floors."""
    looser = {
        "gate": old.gate and not new.gate,
        "held_out": new.held_out and not old.held_out,
        "on_missing": old.on_missing == "fail" and new.on_missing != "fail",
        "fields": old.fields != new.fields,
        "confirm": measured and new.confirm < old.confirm,
        "false_alarm": measured and new.false_alarm < old.false_alarm,
        "never_mention": not set(old.never_mention) <= set(new.never_mention),
        "rehearsals": not set(old.rehearsals) <= set(new.rehearsals),
    }
    for key in filter(looser.get, looser):
        yield Weakening(f"{key} changed", spelt(getattr(old, key)), spelt(getattr(new, key)))


def of_running(old: Suite, new: Suite) -> Iterator[Weakening]:
    """The settings that decide which outputs are taken for the system's own."""
    if (new.max_age_days or math.inf) > (old.max_age_days or math.inf):
        yield Weakening("max_age_days changed", spelt(old.max_age_days), spelt(new.max_age_days))
    was, now = (getattr(suite.target, "ok_exits", None) for suite in (old, new))
    if was is not None and now is not None and not set(now) <= set(was):
        yield Weakening("ok_exits widened", spelt(was), spelt(now))
    for name in sorted(old.corpus.keys() - new.corpus.keys()):
        yield Weakening("corpus removed", name, NONE)


def of_allowance(old: Suite, new: Suite, cases: int) -> Iterator[Weakening]:
    """Two shares are compared as shares, since the gold set may grow."""
    both_shares = isinstance(old.max_unjudged, str) and isinstance(new.max_unjudged, str)
    size = 10**9 if both_shares else cases
    if new.allowance(size) > old.allowance(size):
        yield Weakening("max_unjudged widened", spelt(old.max_unjudged), spelt(new.max_unjudged))


def of_source(old: Project, new: Project, name: str) -> Iterator[Weakening]:
    """Recorded outputs in place of a run, whether they come from a file or from a baseline."""
    was, now = (project.source_of(project.suites[name]).target for project in (old, new))
    if was.runs and not now.runs:
        yield Weakening("target replaced by recorded outputs", was.kind, now.kind)
    if _is_replayed(new, name) and not _is_replayed(old, name):
        yield Weakening("lane changed", "offline", "live")


def _is_replayed(project: Project, name: str) -> bool:
    suite = project.suites[name]
    if suite.lane == "live":
        return True
    return isinstance(suite.target, SuiteSpec) and _is_replayed(project, suite.target.suite)


def of_parts(
    what: str, old: Mapping[str, object], new: Mapping[str, object]
) -> Iterator[Weakening]:
    """Any change at all, for things of which nobody can say what is stricter."""
    for part in sorted({*old, *new}):
        if (was := spelt(old.get(part))) != (now := spelt(new.get(part))):
            yield Weakening(f"{what} {part} changed", was, now)
