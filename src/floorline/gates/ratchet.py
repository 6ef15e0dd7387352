"""The ratchet: the gate itself may get stricter than at the base, but not quietly weaker."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec

from floorline.digests import digest, digest_bytes
from floorline.errors import DataError, FloorlineError, UsageError, counted, listed
from floorline.files import read_or_none
from floorline.formats.text import is_unicode
from floorline.gates.evidence import BaseFloors
from floorline.graders.building import build
from floorline.graders.registry import BUILT_IN
from floorline.model.baselines import Calibrated
from floorline.model.cases import Case, GoldSet
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, TOLERANCE, Change, Limit, Limits, Waiver, unexcused
from floorline.model.settings import Weaker, declared
from floorline.model.suites import Project, Suite
from floorline.model.targets import listed_in
from floorline.project.base import find_base
from floorline.project.baselines import load_sidecar, sidecar_path
from floorline.project.dependencies import files_in, matches, own_files
from floorline.project.earlier import Earlier, earlier
from floorline.project.gold import load_cases
from floorline.project.releases import is_deferred, is_later, since
from floorline.project.slices import column_of, membership
from floorline.project.suites import LoadedProject, layout_of

NONE = "none"


def spelt(value: object) -> str:
    """A setting in few words. A long one ends in a digest, so that it is still told apart."""
    if value is None:
        return NONE
    text = value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()
    return text if len(text) <= 120 else f"{text[:100]}... ({digest(text)})"


def of_limits(old: Limits, new: Limits) -> Iterator[Change]:
    for (slice, metric), was in old.items():
        subject = metric if slice == OVERALL else f"{metric} in {slice}"
        for kind, before, after in _of_limit(was, new.get((slice, metric), Limit())):
            yield Change(
                kind=kind,
                subject=subject,
                old=spelt(before),
                new=spelt(after),
                slice=slice,
                metric=metric,
            )


def _of_limit(was: Limit, now: Limit) -> Iterator[tuple[str, object, object]]:
    if was.floor is not None:
        if now.floor is None:
            yield "floor-removed", was.floor, None
        elif now.floor < was.floor:
            yield "floor-lowered", was.floor, now.floor
        elif now.floor <= was.floor + TOLERANCE and _sizing(was) != _sizing(now):
            yield "floor-resized", _sizing(was), _sizing(now)
    if was.ceiling is not None:
        if now.ceiling is None:
            yield "ceiling-removed", was.ceiling, None
        elif now.ceiling > was.ceiling:
            yield "ceiling-raised", was.ceiling, now.ceiling


def _sizing(limit: Limit) -> str:
    """These decide which cases a floor holds, and how far it gives when runs are lacking."""
    if not limit.is_measured:
        return limit.basis
    return f"{limit.basis}, {limit.measured} over {limit.runs} runs, confirm {limit.confirm}"


def of_settings(old: Suite, new: Suite, *, measured: bool) -> Iterator[Change]:
    """`measured` says that the suite had measured floors."""
    return _of_declared(old, new, ("always", "measured") if measured else ("always",))


def _of_declared(old: object, new: object, matters: Collection[str]) -> Iterator[Change]:
    """The settings that two tables share, each compared as its declaration says."""
    theirs = declared(type(old))
    for key, setting in declared(type(new)).items():
        if key in theirs and setting.matters in matters:
            was, now = getattr(old, key), getattr(new, key)
            if was != now and _is_weaker(setting.weaker, was, now):
                kind = "setting-widened" if setting.weaker is Weaker.WIDENED else "setting-changed"
                yield _changed(kind, key, was, now)


def _is_weaker(weaker: Weaker, old: Any, new: Any) -> bool:
    """Choices rank by their spelling, and no limit at all is the highest."""
    match weaker:
        case Weaker.RAISED:
            return new is None or (old is not None and new > old)
        case Weaker.LOWERED:
            return old is None or (new is not None and new < old)
        case Weaker.NARROWED:
            return not set(old) <= set(new)
        case Weaker.WIDENED:
            return not set(new) <= set(old)
    return weaker is Weaker.CHANGED


def _changed(kind: str, subject: str, old: object, new: object) -> Change:
    return Change(kind=kind, subject=subject, old=spelt(old), new=spelt(new))


def of_running(old: Suite, new: Suite) -> Iterator[Change]:
    """The settings that decide which outputs are taken for the system's own."""
    yield from _of_declared(old, new, ("feeds",))
    yield from _of_declared(old.target, new.target, ("feeds",))
    for name in sorted(old.corpus.keys() - new.corpus.keys()):
        yield Change(kind="corpus-removed", old=name, new=NONE)


def of_allowance(old: Suite, new: Suite, cases: int) -> Iterator[Change]:
    """Two shares are compared as shares, since the gold set may grow."""
    both_shares = isinstance(old.max_unjudged, str) and isinstance(new.max_unjudged, str)
    size = 10**9 if both_shares else cases
    if new.allowance(size) > old.allowance(size):
        yield _changed("setting-widened", "max_unjudged", old.max_unjudged, new.max_unjudged)


def of_source(old: Project, new: Project, name: str) -> Iterator[Change]:
    """Recorded outputs in place of a run, whether they come from a file or from a baseline."""
    was, now = (project.source_of(project.suites[name]).target for project in (old, new))
    if was.runs and not now.runs:
        yield Change(kind="target-replaced", old=was.kind, new=now.kind)
    if new.payer(new.suites[name]) and not old.payer(old.suites[name]):
        yield _changed("setting-changed", "lane", "offline", "live")


def of_parts(kind: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Change]:
    """Any change at all, for things of which nobody can say what is stricter."""
    for part in sorted({*old, *new}):
        if (was := spelt(old.get(part))) != (now := spelt(new.get(part))):
            yield Change(kind=kind, subject=part, old=was, new=now)


Aspect = Callable[[Case], object]
_GUARDS = ("expect_fail", "never_mention")


def of_cases(
    old: GoldSet,
    new: GoldSet,
    *,
    given: Aspect,
    gold: Aspect,
    columns: Sequence[str],
    release: str | None,
) -> Iterator[Change]:
    """`given` is what the target gets of a case. `columns` are those of the limited slices."""
    now, excluded = {case.id: case for case in new.cases}, set(new.excluded)
    gone = [case.id for case in old.cases if case.id not in now]
    yield from lost("cases-removed", [case for case in gone if case not in excluded])
    yield from lost("cases-excluded", [case for case in gone if case in excluded])
    pairs = [(case, now[case.id]) for case in old.cases if case.id in now and case != now[case.id]]
    yield from _edited("input-edited", [pair for pair in pairs if pair[0].input is not None], given)
    yield from _edited("gold-edited", [pair for pair in pairs if gold(pair[0]) is not None], gold)
    yield from _edited("slices-edited", pairs, lambda case: membership(case, columns))
    yield from _edited("cases-deferred", [p for p in pairs if _put_off(*p, release)], since)
    for name in _GUARDS:
        loosened = [(was, is_) for was, is_ in pairs if not _guard(was, name) <= _guard(is_, name)]
        yield from lost("guard-removed", [was.id for was, _ in loosened], name)


def lost(kind: str, ids: Sequence[str], subject: str = "") -> Iterator[Change]:
    if ids:
        yield Change(
            kind=kind, subject=subject, old=_bound(dict.fromkeys(ids)), new=NONE, cases=ids
        )


def _edited(kind: str, pairs: Sequence[tuple[Case, Case]], aspect: Aspect) -> Iterator[Change]:
    digests = ((was.id, digest(aspect(was)), digest(aspect(now))) for was, now in pairs)
    changed = [entry for entry in digests if entry[1] != entry[2]]
    if changed:
        old, new = {case: was for case, was, _ in changed}, {case: now for case, _, now in changed}
        yield Change(kind=kind, old=_bound(old), new=digest(new), cases=list(old))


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


@dataclass
class Pair:
    """A suite that is there both at the base, as `old`, and now."""

    suites: LoadedProject
    earlier: Earlier
    old: Suite
    new: Suite

    @property
    def old_limits(self) -> Limits:
        return self.earlier.floors.suites.get(self.old.name, {})

    @property
    def new_limits(self) -> Limits:
        return self.suites.floors.suites.get(self.new.name, {})

    def weakenings(self) -> Iterator[Change]:
        """Raises DataError, after giving what it could, if the suite cannot be loaded now."""
        measured = any(limit.is_measured for limit in self.old_limits.values())
        yield from of_limits(self.old_limits, self.new_limits)
        yield from of_settings(self.old, self.new, measured=measured)
        yield from of_source(self.earlier.project, self.suites.project, self.new.name)
        yield from self._of_grader()
        yield from self._of_documents()
        yield from of_running(self.old, self.new)
        yield from self._of_dependencies()
        yield from self._of_feeder()
        of_gold = list(self._of_gold())
        yield from of_gold
        if self.old.max_unjudged != self.new.max_unjudged:
            size = len(self.suites.load(self.new).cases)
            yield from of_allowance(self.old, self.new, size)
        if measured and self.calibrations:
            then, now = self.calibrations
            told = {case for weakening in of_gold for case in weakening.cases}
            dropped = sorted(then.cases.keys() - now.cases.keys() - told)
            yield from lost("cases-uncalibrated", dropped)

    @cached_property
    def calibrations(self) -> tuple[Calibrated, Calibrated] | None:
        """The calibrated cases then and now, if there are both and the sidecar changed."""
        name, project = self.new.name, self.suites.project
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

    def _of_grader(self) -> Iterator[Change]:
        was, now, root = self.old.grader, self.new.grader, self.suites.project.root
        if was.name != now.name:
            yield Change(kind="grader-changed", old=was.name, new=now.name)
            return
        grader = self.suites.grader(self.new)
        if was.options != now.options:
            yield from of_parts(
                "grader-option-changed", self._old_options(), grader.settings(now.options)
            )
        if now.name not in BUILT_IN:
            from floorline.graders.custom import reference
            from floorline.project.sources import digest_source

            name = reference(now.name)
            source = digest_source(name, lambda file: read_or_none(root / file))
            yield from of_parts(
                "grader-source-changed", digest_source(name, self.earlier.read), source
            )
        files = {file for name in grader.files() for file in files_in(root, name)}
        files.update(file for name in grader.files() for file in self.earlier.folder(name))
        yield from of_parts(
            "grader-file-changed",
            {file: _digest(self.earlier.read(file)) for file in files},
            {file: _digest(read_or_none(root / file)) for file in files},
        )
        if not all(is_unicode(read_or_none(root / file) or b"") for file in files):
            encodings = ({"encoding": suite.encoding} for suite in (self.old, self.new))
            yield from of_parts("grader-option-changed", *encodings)

    def _of_documents(self) -> Iterator[Change]:
        """Files that are a grader's gold, such as the texts that are quoted. A new one is free."""
        folder, root = self.suites.grader(self.new).gold_folder(), self.suites.project.root
        if not folder:
            return
        then = {file: _digest(content) for file, content in self.earlier.folder(folder).items()}
        now = {file: _digest(read_or_none(root / file)) for file in then}
        if edited := sorted(file for file in then if now[file] not in (None, then[file])):
            subject = f"{counted(len(edited), 'document')} ({listed(edited)})"
            digests = (digest([side[file] for file in edited]) for side in (then, now))
            yield _changed("documents-edited", subject, *digests)

    def _of_feeder(self) -> Iterator[Change]:
        """The suite that makes these outputs, unless it is gated, and so compared by itself."""
        was = self.earlier.project.source_of(self.old)
        now = self.suites.project.source_of(self.new)
        if was.name == now.name and was.gate:
            return
        feeder = replace(self, old=was, new=now)
        found = chain(
            of_running(was, now),
            feeder._of_dependencies(),
            (w for w in feeder._of_gold() if w.kind in ("input-edited", "cases-replaced")),
        )
        yield from (msgspec.structs.replace(w, feeder=now.name) for w in found)

    def _old_options(self) -> dict[str, object]:
        """A built-in grader is floorline's code, not the base's, so it may be built."""
        spec = self.old.grader
        if spec.name not in BUILT_IN:
            return dict(spec.options)
        try:
            return build(spec, self.suites.project.root, self.old.encoding).settings(spec.options)
        except FloorlineError:
            return {name: digest(value) for name, value in spec.options.items()}

    def _of_dependencies(self) -> Iterator[Change]:
        old, new, project = self.old, self.new, self.suites.project
        if old.depends_on == new.depends_on:
            return
        was, now = (
            {file for glob in suite.depends_on for file in matches(project, new, glob)}
            for suite in (old, new)
        )
        if unwatched := sorted(was - now - set(own_files(project, new))):
            subject = f"{counted(len(unwatched), 'file')} ({listed(unwatched)})"
            yield _changed("dependencies-narrowed", subject, old.depends_on, new.depends_on)
        elif (
            not old.depends_on and new.lane == "offline" and self.suites.tier(new) == "integration"
        ):
            yield _changed("replay-allowed", "", None, new.depends_on)

    def _of_gold(self) -> Iterator[Change]:
        old, new, root = self.old, self.new, self.suites.project.root
        same_rows = all(
            getattr(old, k) == getattr(new, k) for k in ("fields", "exclude", "encoding")
        )
        if same_rows and self.earlier.has_same_cases(old, root / new.cases):
            return
        loaded, slices = self.suites.load(new), [slice for slice, _ in self.old_limits]
        layout = layout_of(root, new, loaded.built, slices)
        known = set(layout.columns) <= set(loaded.columns)
        now = loaded.gold if known else load_cases(root / new.cases, layout)
        try:
            then = self.earlier.cases(old, layout_of(root, old, loaded.built, slices))
        except DataError as error:
            name = old.cases.rpartition("/")[2]
            yield Change(kind="cases-replaced", subject=error.code, old=name, new=digest(now.cases))
            return
        yield from of_cases(
            then,
            now,
            given=lambda case: [case.input, *map(case.fields.get, new.target.case_fields)],
            gold=loaded.grader.gold,
            columns=sorted(set(filter(None, map(column_of, slices)))),
            release=self.suites.release,
        )


def _digest(content: bytes | None) -> str | None:
    return None if content is None else digest_bytes(content.replace(b"\r\n", b"\n"))


EVERY_SUITE = "*"


@dataclass(frozen=True)
class Review:
    """What differs from the base. `spent` are the waivers that the base already had."""

    weakenings: Sequence[Change] = ()
    spent: Sequence[Waiver] = ()
    findings: Sequence[Finding] = ()
    pairs: Mapping[str, Pair] = field(default_factory=dict)

    def unspent(self, waivers: Sequence[Waiver]) -> list[Waiver]:
        """A waiver covers only the pull request that adds it."""
        return [w for w in waivers if not w.is_for_staleness and w not in self.spent]

    def base_floors(self, suite: str) -> BaseFloors | None:
        """The base's measured floors, where the suite's own no longer hold the base's cases."""
        pair = self.pairs.get(suite)
        is_reshaped = any(w.suite == suite and w.metric is None for w in self.weakenings)
        calibrated = pair.unpinned() if pair and not is_reshaped else None
        if pair is None or calibrated is None:
            return None
        limits = {key: limit for key, limit in pair.old_limits.items() if limit.is_measured}
        return BaseFloors(limits, calibrated)

    def objections(self, waivers: Sequence[Waiver], base: str | None) -> list[Finding]:
        """An error for each weakening that no new waiver excuses."""
        waive = f'floorline waive {f"--base {base} " if base else ""}--reason "..."'
        return [
            Finding.worse(
                "gate-weakened",
                f"{change.suite}: the gate is weaker than at the base: {change.what}, "
                f"from {change.old} to {change.new}",
                f"Undo it. If it is meant, say why in plain sight: {waive}",
                suite=None if change.suite == EVERY_SUITE else change.suite,
                slice=change.slice,
                metric=change.metric,
                cases=change.cases[:100],
            )
            for change in unexcused(self.weakenings, self.unspent(waivers))
        ]


def review_against(suites: LoadedProject, base: str | None) -> Review:
    """Against the named base, or that of the pull request."""
    try:
        if commit := find_base(suites.project.root, base):
            return review(suites, commit)
    except DataError as error:
        return Review(findings=[Finding.from_error(error)])
    unchecked = Finding.note(
        "ratchet-not-checked",
        "the ratchet was not checked: there is no base to compare the gate itself with",
        "On a pull request it is found unaided. Elsewhere, name it: --base origin/main",
    )
    return Review(findings=[unchecked])


def review(suites: LoadedProject, commit: str) -> Review:
    """Covers every suite, also those that this command does not run."""
    try:
        then = earlier(suites.project, commit)
    except UsageError as error:
        old = f"{error.file} at {commit[:12]}"
        return Review([Change(kind="base-unreadable", suite=EVERY_SUITE, old=old, new="replaced")])
    if then is None:
        message = "the base has no floorline.toml, so there was no gate to weaken"
        return Review(findings=[Finding.note("first-adoption", message)])
    weakenings, findings, pairs = [], [], {}
    for name, was in then.project.suites.items():
        if not was.gate:
            continue
        if name not in suites.project.suites:
            what = "arm" if was.arm else "suite"
            weakenings.append(
                Change(kind="suite-removed", subject=what, suite=name, old=name, new=NONE)
            )
            continue
        pairs[name] = Pair(suites, then, was, suites.project.suites[name])
        try:
            for change in pairs[name].weakenings():
                weakenings.append(msgspec.structs.replace(change, suite=name))
        except DataError as error:
            findings.append(Finding.from_error(error, name))
    return Review(weakenings, then.floors.waivers, findings, pairs)
