"""The ratchet: the gate itself may get stricter than at the base, but not quietly weaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from floorline.errors import DataError, UsageError, counted
from floorline.judging.gate import check_limits
from floorline.judging.ratchet import NONE, Weakening
from floorline.model.figures import figure, limit_figure
from floorline.model.findings import Finding
from floorline.model.floors import STALE, Limit, Waiver
from floorline.pipeline.assessing import Outcome, as_calibrated
from floorline.pipeline.earlier import earlier
from floorline.pipeline.supply import Supply
from floorline.pipeline.weakenings import Pair
from floorline.project.base import find_base

EVERY_SUITE = "*"


@dataclass
class Review:
    """What differs from the base. `spent` are the waivers that the base already had."""

    weakenings: list[tuple[str, Weakening]] = field(default_factory=list)
    spent: Sequence[Waiver] = ()
    findings: list[Finding] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    def unspent(self, waivers: Sequence[Waiver]) -> list[Waiver]:
        """An old waiver excuses nothing new."""
        return [w for w in waivers if not w.what.startswith(STALE) and w not in self.spent]


def review(supply: Supply, commit: str) -> Review:
    """Covers every suite, also those that this command does not run."""
    try:
        then = earlier(supply.project, commit)
    except UsageError as error:
        what = "the base's settings cannot be read, so nothing could be compared"
        return Review(
            [(EVERY_SUITE, Weakening(what, f"{error.file} at {commit[:12]}", "replaced"))]
        )
    if then is None:
        message = "the base has no floorline.toml, so there was no gate to weaken"
        return Review(findings=[Finding.note("first-adoption", message)])
    found = Review(spent=then.floors.waivers)
    for name, old in then.project.suites.items():
        if not old.gate:
            continue
        if name not in supply.project.suites:
            what = f"{'arm' if old.arm else 'suite'} removed"
            found.weakenings.append((name, Weakening(what, name, NONE)))
            continue
        pair = Pair(supply, then, old, supply.project.suites[name])
        found.pairs.append(pair)
        try:
            for weakening in pair.weakenings():
                found.weakenings.append((name, weakening))
        except DataError as error:
            found.findings.append(Finding.from_error(error, name))
    return found


def ratchet(
    supply: Supply, base: str | None, outcomes: Mapping[str, Outcome]
) -> tuple[list[Finding], list[Waiver]]:
    """The ratchet's findings, and the waivers that a report should show."""
    try:
        commit = find_base(supply.project.root, base)
        found = review(supply, commit) if commit else Review(findings=[_not_checked()])
    except DataError as error:
        found = Review(findings=[Finding.from_error(error)])
    standing = found.unspent(supply.floors.waivers)
    excused = {waiver.change for waiver in standing}
    said = [finding for outcome in outcomes.values() for finding in outcome.findings]
    findings = [
        *(_weakened(name, w, base) for name, w in found.weakenings if w.of(name) not in excused),
        *(finding for finding in found.findings if finding not in said),
    ]
    reshaped = {name for name, weakening in found.weakenings if weakening.metric is None}
    for pair in found.pairs:
        if pair.new.name in outcomes and pair.new.name not in reshaped:
            findings += _diluted(pair, outcomes[pair.new.name])
    stale = dict.fromkeys(waiver for outcome in outcomes.values() for waiver in outcome.waivers)
    return findings, [*standing, *stale]


def _not_checked() -> Finding:
    return Finding.note(
        "ratchet-not-checked",
        "the ratchet was not checked: there is no base to compare the gate itself with",
        "On a pull request it is found unaided. Elsewhere, name it: --base origin/main",
    )


def _weakened(suite: str, weakening: Weakening, base: str | None) -> Finding:
    waive = f'floorline waive {f"--base {base} " if base else ""}--reason "..."'
    return Finding.worse(
        "gate-weakened",
        f"{suite}: the gate is weaker than at the base: {weakening.what}, "
        f"from {weakening.old} to {weakening.new}",
        f"Undo it. If it is meant, say why in plain sight: {waive}",
        suite=None if suite == EVERY_SUITE else suite,
        slice=weakening.slice,
        metric=weakening.metric,
        cases=weakening.cases[:100],
    )


def _diluted(pair: Pair, outcome: Outcome) -> list[Finding]:
    """A new calibration, or a floor declared in place of a measured one, must hide no regression
    behind easy new cases, or behind hard ones that now crash."""
    then = pair.unpinned()
    if outcome.has_errors or outcome.graded is None or then is None:
        return []
    graded, suite = outcome.graded.only(then.cases), pair.new
    has_grown = len(graded.cases) < len(outcome.graded.cases)
    limits = {
        key: min(limit, new, key=_height)
        for key, limit in pair.old_limits.items()
        if limit.is_measured
        and (new := pair.new_limits.get(key))
        and new.floor is not None
        and (has_grown or _height(new) >= _height(limit))
    }
    metrics, before = pair.supply.loaded(suite).metrics, as_calibrated(then, graded)
    cause = "The added cases lift" if has_grown else "The cases that have no score lift"
    return [
        Finding.worse(
            "below-floor",
            f"{suite.name}: on the {counted(len(graded.cases), 'case')} that the base had, "
            f"{check.metric} in {check.slice} is {figure(check.value, check.floor)}, below the "
            f"floor of {limit_figure(check.floor, check.value)}",
            f"{cause} the mean and hide this. Mend the regression first.",
            suite=suite.name,
            slice=check.slice,
            metric=check.metric,
        )
        for check in check_limits(limits, metrics, graded.sample, before, suite, final=True)
        if check.holds is False and check.floor is not None
    ]


def _height(limit: Limit) -> float:
    return limit.floor or 0.0
