"""The ratchet: the gate itself may get stricter than at the base, but not quietly weaker."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import msgspec

from floorline.digests import digest, digest_bytes
from floorline.errors import DataError, FloorlineError, UsageError, counted, listed
from floorline.files import read_or_none
from floorline.gates.judgement import Outcome, as_calibrated
from floorline.gates.limits import check_limits
from floorline.graders.building import build
from floorline.graders.registry import BUILT_IN
from floorline.model.baselines import Calibrated
from floorline.model.cases import Case, GoldSet
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, STALE, TOLERANCE, Change, Limit, Limits, Waiver
from floorline.model.suites import Project, Suite
from floorline.model.targets import SuiteSpec, listed_in
from floorline.model.text import figure, limit_figure
from floorline.project.base import find_base
from floorline.project.baselines import load_sidecar, sidecar_path
from floorline.project.dependencies import files_in, matches, own_files
from floorline.project.earlier import Earlier, earlier
from floorline.project.gold import load_cases
from floorline.project.releases import is_deferred, is_later, since
from floorline.project.slices import column_of, membership
from floorline.project.suites import layout_of
from floorline.runs.plan import Supply

# The ways in which a suite's limits and settings can be weaker than they were.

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


# The ways in which a gold set can ask less than it did. Adding a case is never one.

Aspect = Callable[[Case], object]
INPUT_EDITED = "input edited"
_GUARDS = ("expect_fail", "never_mention")


def of_cases(
    old: GoldSet,
    new: GoldSet,
    *,
    given: Aspect,
    gold: Aspect,
    columns: Sequence[str],
    release: str | None,
) -> Iterator[Weakening]:
    """`given` is what the target gets of a case. `columns` are those of the limited slices."""
    now, excluded = {case.id: case for case in new.cases}, set(new.excluded)
    gone = [case.id for case in old.cases if case.id not in now]
    yield from lost("cases removed", [case for case in gone if case not in excluded])
    yield from lost("cases excluded", [case for case in gone if case in excluded])
    pairs = [(case, now[case.id]) for case in old.cases if case.id in now and case != now[case.id]]
    yield from _edited(INPUT_EDITED, [pair for pair in pairs if pair[0].input is not None], given)
    yield from _edited("gold edited", [pair for pair in pairs if gold(pair[0]) is not None], gold)
    yield from _edited("slices edited", pairs, lambda case: membership(case, columns))
    yield from _edited("cases deferred", [p for p in pairs if _put_off(*p, release)], since)
    for name in _GUARDS:
        loosened = [(was, is_) for was, is_ in pairs if not _guard(was, name) <= _guard(is_, name)]
        yield from lost(f"{name} removed from cases", [was.id for was, _ in loosened])


def lost(what: str, ids: Sequence[str]) -> Iterator[Weakening]:
    if ids:
        yield Weakening(what, _bound(dict.fromkeys(ids)), NONE, cases=ids)


def _edited(what: str, pairs: Sequence[tuple[Case, Case]], aspect: Aspect) -> Iterator[Weakening]:
    digests = ((was.id, digest(aspect(was)), digest(aspect(now))) for was, now in pairs)
    changed = [entry for entry in digests if entry[1] != entry[2]]
    if changed:
        old, new = {case: was for case, was, _ in changed}, {case: now for case, _, now in changed}
        yield Weakening(what, _bound(old), digest(new), cases=list(old))


def _bound(values: Mapping[str, object]) -> str:
    """Names a few of the cases for a reader, and binds all of them with a digest."""
    return f"{counted(len(values), 'case')} ({listed(c[:40] for c in values)}) {digest(values)}"


def _put_off(was: Case, now: Case, release: str | None) -> bool:
    """With no release to go by, any later `since` could come to defer the case."""
    if release:
        return is_deferred(now, release) and not is_deferred(was, release)
    return bool(since(now)) and (not since(was) or is_later(since(now), since(was)))


def _guard(case: Case, name: str) -> set[str]:
    return set(map(str, listed_in(case, name)))


# Setting one suite against what it was at the base.

_REPLACED = "cases replaced"


@dataclass
class Pair:
    """A suite that is there both at the base, as `old`, and now."""

    supply: Supply
    earlier: Earlier
    old: Suite
    new: Suite

    @property
    def old_limits(self) -> Limits:
        return self.earlier.floors.suites.get(self.old.name, {})

    @property
    def new_limits(self) -> Limits:
        return self.supply.floors.suites.get(self.new.name, {})

    def weakenings(self) -> Iterator[Weakening]:
        """Raises DataError, after giving what it could, if the suite cannot be loaded now."""
        measured = any(limit.is_measured for limit in self.old_limits.values())
        yield from of_limits(self.old_limits, self.new_limits)
        yield from of_settings(self.old, self.new, measured=measured)
        yield from of_source(self.earlier.project, self.supply.project, self.new.name)
        yield from self._of_grader()
        yield from self._of_documents()
        yield from of_running(self.old, self.new)
        yield from self._of_dependencies()
        yield from self._of_feeder()
        of_gold = list(self._of_gold())
        yield from of_gold
        if self.old.max_unjudged != self.new.max_unjudged:
            size = len(self.supply.loaded(self.new).cases)
            yield from of_allowance(self.old, self.new, size)
        if measured and self.calibrations:
            then, now = self.calibrations
            told = {case for weakening in of_gold for case in weakening.cases}
            dropped = sorted(then.cases.keys() - now.cases.keys() - told)
            yield from lost("cases left out of the calibration", dropped)

    @cached_property
    def calibrations(self) -> tuple[Calibrated, Calibrated] | None:
        """The calibrated cases then and now, if there are both and the sidecar changed."""
        name, project = self.new.name, self.supply.project
        content = self.earlier.snapshot.read(sidecar_path(self.earlier.project.evals, name))
        if content is None or content == read_or_none(sidecar_path(project.evals, name)):
            return None
        with contextlib.suppress(DataError):
            then, now = self.earlier.calibrated(name), load_sidecar(project, self.new).calibrated
            return (then, now) if then and now else None
        return None

    def unpinned(self) -> Calibrated | None:
        """The base's calibration, if some floor that was measured on it is no longer tied to it."""
        if self.calibrations:
            return self.calibrations[0]
        declared = (key for key, limit in self.new_limits.items() if not limit.is_measured)
        if any(self.old_limits.get(key, Limit()).is_measured for key in declared):
            return self.earlier.calibrated(self.old.name)
        return None

    def _of_grader(self) -> Iterator[Weakening]:
        was, now, root = self.old.grader, self.new.grader, self.supply.project.root
        if was.name != now.name:
            yield Weakening("grader changed", was.name, now.name)
            return
        grader = self.supply.grader(self.new)
        if was.options != now.options:
            yield from of_parts("grader option", self._old_options(), grader.settings(now.options))
        if now.name not in BUILT_IN:
            from floorline.graders.custom import reference
            from floorline.project.sources import digest_source

            name = reference(now.name)
            source = digest_source(name, lambda file: read_or_none(root / file))
            yield from of_parts("grader source", digest_source(name, self.earlier.read), source)
        files = {file for name in grader.files() for file in files_in(root, name)}
        files.update(file for name in grader.files() for file in self.earlier.folder(name))
        yield from of_parts(
            "grader file",
            {file: _digest(self.earlier.read(file)) for file in files},
            {file: _digest(read_or_none(root / file)) for file in files},
        )

    def _of_documents(self) -> Iterator[Weakening]:
        """The texts that `anchoring` holds quotes against are its gold. A new one is free."""
        folder, root = self.new.grader.options.get("folder"), self.supply.project.root
        if self.new.grader.name != "anchoring" or not folder:
            return
        then = {file: _digest(content) for file, content in self.earlier.folder(folder).items()}
        now = {file: _digest(read_or_none(root / file)) for file in then}
        if edited := sorted(file for file in then if now[file] not in (None, then[file])):
            what = f"gold edited in {counted(len(edited), 'document')} ({listed(edited)})"
            yield Weakening(what, *(digest([side[f] for f in edited]) for side in (then, now)))

    def _of_feeder(self) -> Iterator[Weakening]:
        """The suite that makes these outputs, unless it is gated, and so compared by itself."""
        was = self.earlier.project.source_of(self.old)
        now = self.supply.project.source_of(self.new)
        if was.name == now.name and was.gate:
            return
        feeder = replace(self, old=was, new=now)
        found = chain(
            of_running(was, now),
            feeder._of_dependencies(),
            (w for w in feeder._of_gold() if w.what.startswith((INPUT_EDITED, _REPLACED))),
        )
        yield from (replace(w, what=f"in {now.name}, which feeds it, {w.what}") for w in found)

    def _old_options(self) -> dict[str, object]:
        """A built-in grader is floorline's code, not the base's, so it may be built."""
        spec = self.old.grader
        if spec.name not in BUILT_IN:
            return dict(spec.options)
        try:
            return build(spec, self.supply.project.root).settings(spec.options)
        except FloorlineError:
            return {name: digest(value) for name, value in spec.options.items()}

    def _of_dependencies(self) -> Iterator[Weakening]:
        old, new, project = self.old, self.new, self.supply.project
        if old.depends_on == new.depends_on:
            return
        was, now = (
            {file for glob in suite.depends_on for file in matches(project, new, glob)}
            for suite in (old, new)
        )
        if unwatched := sorted(was - now - set(own_files(project, new))):
            what = f"depends_on narrowed by {counted(len(unwatched), 'file')} ({listed(unwatched)})"
            yield Weakening(what, spelt(old.depends_on), spelt(new.depends_on))
        elif (
            not old.depends_on and new.lane == "offline" and self.supply.tier(new) == "integration"
        ):
            yield Weakening("depends_on added, which allows a replay", NONE, spelt(new.depends_on))

    def _of_gold(self) -> Iterator[Weakening]:
        old, new, root = self.old, self.new, self.supply.project.root
        same_rows = (old.fields, old.exclude) == (new.fields, new.exclude)
        if same_rows and self.earlier.has_same_cases(old, root / new.cases):
            return
        loaded, slices = self.supply.loaded(new), [slice for slice, _ in self.old_limits]
        layout = layout_of(root, new, loaded.built, slices)
        known = set(layout.columns) <= set(loaded.columns)
        now = loaded.gold if known else load_cases(root / new.cases, layout)
        try:
            then = self.earlier.cases(old, layout_of(root, old, loaded.built, slices))
        except DataError as error:
            what = f"{_REPLACED}, and those of the base cannot be read ({error.code})"
            yield Weakening(what, old.cases.rpartition("/")[2], digest(now.cases))
            return
        yield from of_cases(
            then,
            now,
            given=lambda case: [case.input, *map(case.fields.get, new.target.case_fields)],
            gold=loaded.grader.gold,
            columns=sorted(set(filter(None, map(column_of, slices)))),
            release=self.supply.options.release,
        )


def _digest(content: bytes | None) -> str | None:
    return None if content is None else digest_bytes(content.replace(b"\r\n", b"\n"))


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
