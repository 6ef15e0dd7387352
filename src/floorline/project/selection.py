"""Which suites a command takes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import get_args

from floorline.errors import UsageError, suggest
from floorline.model.grades import Tier
from floorline.model.suites import Project, Suite


@dataclass(frozen=True)
class Selection:
    """`skipped` gives the reason for each suite that was left out, unless suites were named.

    `tiers` has the tier of each suite whose grader was loaded to make the selection.
    """

    suites: list[Suite] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    tiers: dict[str, Tier] = field(default_factory=dict)

    def without(self, reason: Callable[[Suite], str | None]) -> "Selection":
        left_out = {suite.name: why for suite in self.suites if (why := reason(suite))}
        kept = [suite for suite in self.suites if suite.name not in left_out]
        return Selection(kept, self.skipped | left_out, self.tiers)


def named(project: Project, names: Sequence[str]) -> list[Suite]:
    """The name of a suite with arms stands for all of them."""
    found: dict[str, Suite] = {}
    for name in names:
        family = {s.name: s for s in project.suites.values() if name in (s.name, s.family)}
        if not family:
            raise UsageError(
                "unknown-suite", f'there is no suite "{name}"', remedy=suggest(name, project.suites)
            )
        found |= family
    return list(found.values())


def select(
    project: Project,
    names: Sequence[str],
    tiers: Collection[str],
    tier_of: Callable[[Suite], Tier | None],
) -> Selection:
    """The named suites, or else those of `tiers` (by default, unit) that are not held out."""
    for tier in set(tiers) - set(get_args(Tier)):
        raise UsageError(
            "unknown-tier", f'there is no tier "{tier}"', remedy=suggest(tier, get_args(Tier))
        )
    if names:
        return Selection(named(project, names))
    found = {n: own for n, s in project.suites.items() if not s.held_out and (own := tier_of(s))}

    def reason(suite: Suite) -> str | None:
        if suite.held_out:
            return "held out, so it runs only when named"
        tier = found.get(suite.name)
        if tier is not None and tier not in (tiers or ["unit"]):
            return f"in the {tier} tier; add --tier {tier}"
        return None

    return Selection(list(project.suites.values()), tiers=found).without(reason)
