"""The ratchet: the gate itself may get stricter than at the base, but not quietly weaker."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from floorline.digests import digest, digest_bytes
from floorline.errors import DataError, FloorlineError, UsageError, counted, listed
from floorline.files import read_or_none
from floorline.formats.text import is_unicode
from floorline.gates.calibration import Carried, carry_floors, moved_floors
from floorline.gates.evidence import BaseFloors
from floorline.gates.floors import named
from floorline.gates.freshness import grader_edit
from floorline.gates.gold_changes import lost, of_attachments, of_cases, of_digests
from floorline.gates.graded import Key
from floorline.gates.overruling import of_labels
from floorline.gates.regrading import changed_grades, looser_options, regrade
from floorline.graders.base import Grader
from floorline.graders.building import build_plain
from floorline.graders.registry import BUILT_IN, is_built_in
from floorline.graders.several import Several
from floorline.model.baselines import Baseline, Calibrated, Sidecar
from floorline.model.cases import GoldSet, Records, Run
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import (
    CEILING,
    FLOOR,
    NONE,
    OVERALL,
    TOLERANCE,
    Change,
    Limit,
    Limits,
    Waiver,
    in_use,
    unexcused,
)
from floorline.model.settings import Weaker, declared
from floorline.model.suites import GraderSpec, Project, Suite
from floorline.model.targets import OutputsSpec, UserSpec
from floorline.model.text import figure
from floorline.project.base import find_base
from floorline.project.baselines import load_baseline, load_sidecar, sidecar_path, stored_name
from floorline.project.columns import Layout
from floorline.project.conversations import field_of
from floorline.project.dependencies import files_in, matches, own_files
from floorline.project.earlier import Earlier, earlier
from floorline.project.fingerprints import file_of, grader_parts, listed_by, metric_reads
from floorline.project.gold import load_gold
from floorline.project.gold_files import gold_paths
from floorline.project.input_warnings import dvc_pointer
from floorline.project.labels import Labels, parse_labels
from floorline.project.outputs import load_outputs
from floorline.project.paths import labels_path
from floorline.project.redaction import redaction_of
from floorline.project.slices import column_of, membership
from floorline.project.suites import LoadedProject, LoadedSuite, layout_of, own_metrics, place_of

_FALLS = {FLOOR: "fall", CEILING: "rise"}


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
        elif was.floor is None and now.ceiling == was.ceiling and _sizing(was) != _sizing(now):
            yield "ceiling-resized", _sizing(was), _sizing(now)


def of_carried(
    key: Key, was: Limit, now: Limit, carried: Carried, *, must_rise: bool
) -> Iterator[Change]:
    """Checks a measured floor whose cases changed. It may move as far as the new cases justify.

    Unless it `must_rise` with easy cases, it may also stay where it was.
    """
    side, real = carried.side, carried.side.real
    floor, old_floor, due = (each.facing(side.sign).floor for each in (now, was, carried.limit))
    assert floor is not None and old_floor is not None and due is not None

    def change(kind: str, old: str, new: str, subject: str = "") -> Change:
        subject = subject or named(key)
        return Change(kind=kind, subject=subject, old=old, new=new, slice=key[0], metric=key[1])

    # A fall can be waived once the floor has been lowered to meet it, and not before.
    if carried.fall and floor < (due + carried.supported) / 2:
        then, today = carried.fall
        subject = f"{named(key)} on the {counted(carried.shared, 'case')} that the base had"
        yield change(_FALLS[side], figure(then, today), figure(today, then), subject)
        due = carried.supported
    if floor < due - carried.slack and (must_rise or floor < old_floor):
        old = old_floor if floor < old_floor else due
        yield change(side.loosened_code, spelt(real(old)), spelt(real(floor)))
    elif (now.confirm or 1) > (carried.limit.confirm or now.confirm or 1):
        yield change(f"{side.name}-resized", _sizing(was), _sizing(now))
    others = (Limit(ceiling=limit.facing(side.sign).ceiling) for limit in (was, now))
    yield from of_limits(*({key: limit.facing(side.sign)} for limit in others))


def _sizing(limit: Limit) -> str:
    """These decide which cases a floor covers, and how far it widens when runs are missing."""
    if not limit.is_measured:
        return limit.basis
    return f"{limit.basis}, {limit.measured} over {limit.runs} runs, confirm {limit.confirm}"


def of_settings(old: Suite, new: Suite, *, measured: bool) -> Iterator[Change]:
    """`measured` says that the suite had measured floors."""
    yield from _of_declared(old, new, ("always", "measured") if measured else ("always",))
    for key in sorted(set(new.__struct_fields__) - declared(type(new)).keys() - {"name"}):
        if getattr(old, key) != getattr(new, key):  # watched until it is declared harmless
            yield _changed("setting-changed", key, getattr(old, key), getattr(new, key))


def _of_declared(old: Struct, new: Struct, matters: Collection[str]) -> Iterator[Change]:
    """The settings that two tables share, each compared as its declaration says."""
    theirs = declared(type(old))
    for key, setting in declared(type(new)).items():
        if key in theirs and setting.matters in matters:
            was, now = (_watched(getattr(table, key)) for table in (old, new))
            if was != now and setting.is_weakened(was, now):
                kind = "setting-widened" if setting.weaker is Weaker.WIDENED else "setting-changed"
                yield _changed(kind, key, was, now)


def _watched(value: Any) -> Any:
    """A simulated user's price and credentials are no part of the test, nor fit to be shown."""
    return value.identity() if isinstance(value, UserSpec) else value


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
    """Reports any change, for settings that have no stricter or weaker direction."""
    for part in sorted({*old, *new}):
        if (was := spelt(old.get(part))) != (now := spelt(new.get(part))):
            yield Change(kind=kind, subject=part, old=was, new=now)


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
        yield from self._of_limits
        uses_chance = self._measured or self.old.against_base or self.old.must_not_break
        yield from of_settings(self.old, self.new, measured=bool(uses_chance))
        yield from of_source(self.earlier.project, self.suites.project, self.new.name)
        of_grader = list(self._of_graders()) or self._of_grades()
        yield from (msgspec.structs.replace(w, edit=grader_edit(self.new)) for w in of_grader)
        yield from self._of_own_metrics()
        yield from self._of_compared()
        yield from self._of_documents()
        yield from of_running(self.old, self.new)
        yield from self._of_dependencies()
        yield from self._of_feeder()
        hide = redaction_of(self.suites.project, [self.new]).text  # a waiver is committed
        of_gold = [
            msgspec.structs.replace(c, old=hide(c.old), new=hide(c.new)) if c.formerly else c
            for c in (*self._of_gold(), *of_attachments(self._loaded, self.earlier))
        ]
        yield from of_gold
        yield from self._of_labels()
        yield from self._of_output_fields()
        if self.old.max_unjudged != self.new.max_unjudged:
            yield from of_allowance(self.old, self.new, len(self._loaded.cases))
        if self._measured and self._calibrated and self._recalibrated:
            told = {case for weakening in of_gold for case in weakening.cases}
            kept = self._recalibrated.calibrated.cases if self._recalibrated.calibrated else None
            dropped = self._calibrated.cases.keys() - kept.keys() - told if kept else ()
            yield from lost("cases-uncalibrated", sorted(dropped))

    def remarks(self) -> list[Finding]:
        """Changes that are allowed, but that a reviewer should see."""
        name, findings = self.new.name, []
        if changes := list(self._of_system()):
            message = f"{name}: the system's own settings changed, which can make its task easier"
            findings.append(Finding.note("system-changed", message, suite=name, details=changes))
        written = {key: each for key, each in self._carried.items() if key in self.new_limits}
        now = {key: replace(each, limit=self.new_limits[key]) for key, each in written.items()}
        findings += moved_floors(name, self.old_limits, now)
        pointers = filter(None, map(dvc_pointer, self._gold_paths))
        if not self._calibrated and any(map(self.earlier.has_changed, pointers)):
            findings.append(
                Finding.warning(
                    "gold-not-compared",
                    f"{name}: its gold changed outside git, and the base has no digests of it",
                    f"Run `floorline calibrate {name}`, which writes them, and commit its files.",
                    suite=name,
                )
            )
        return findings

    def base_floors(self) -> BaseFloors | None:
        """None if the suite's own limits are at least as strict on the base's cases."""
        measured = {}
        is_unpinned = any(
            not self.new_limits.get(key, limit).is_measured for key, limit in self._measured.items()
        )
        if self._calibrated and (self._recalibrated or is_unpinned):
            measured = self._held(self._measured)
        declared = self._held({k: v for k, v in self.old_limits.items() if not v.is_measured})
        ids = self.old_ids() if declared else None
        if not measured and ids is None:
            return None
        runs = self._old_runs if measured else ()
        return BaseFloors(
            measured, self._calibrated, {} if ids is None else declared, ids or (), runs
        )

    def sliced_like(self) -> Sequence[Run]:
        """The base's outputs, if a declared limit is on a slice that outputs name."""
        declared = {
            column_of(key[0]) for key, limit in self.old_limits.items() if not limit.is_measured
        }
        if declared.isdisjoint(self._loaded.output_columns):
            return ()
        if isinstance(target := self.old.target, OutputsSpec) and target.outputs:
            with contextlib.suppress(DataError):
                layout = replace(self._old_layout, columns=self._loaded.columns)
                gold = self._old_gold or self._loaded.gold
                if run := self.earlier.load(
                    target.outputs, layout, lambda p, it: load_outputs(p, gold, it)
                ):
                    return [run]
        return self._old_runs[:1]

    @property
    def _loaded(self) -> LoadedSuite:
        return self.suites.load(self.new)

    @property
    def _measured(self) -> Limits:
        return {key: limit for key, limit in self.old_limits.items() if limit.is_measured}

    @cached_property
    def _sidecar(self) -> Sidecar | None:
        return self.earlier.sidecar(self.old.name)

    @property
    def _calibrated(self) -> Calibrated | None:
        return self._sidecar.calibrated if self._sidecar else None

    @cached_property
    def _baseline(self) -> Baseline | None:
        return self.earlier.baseline(self._sidecar) if self._sidecar else None

    @property
    def _old_runs(self) -> Sequence[Run]:
        """Read only where they name slices."""
        return self._baseline.runs if self._loaded.output_columns and self._baseline else ()

    @cached_property
    def _recalibrated(self) -> Sidecar | None:
        """Today's sidecar, unless it is the base's."""
        project, content = self.suites.project, self.earlier.sidecar_content(self.new.name)
        name = stored_name(project, self.new.name)
        with contextlib.suppress(DataError):
            if content not in (None, read_or_none(sidecar_path(project.evals, name))):
                return load_sidecar(project, self.new)
        return None

    @cached_property
    def _carried(self) -> dict[Key, Carried]:
        now = self._recalibrated.calibrated if self._recalibrated else None
        with contextlib.suppress(DataError):
            if self._measured and now and self._calibrated:
                loaded = self._loaded
                runs = load_baseline(loaded.project, self.new).runs if loaded.output_columns else ()
                return carry_floors(
                    self._measured, loaded, (self._calibrated, self._old_runs), (now, runs)
                )
        return {}

    @cached_property
    def _of_limits(self) -> list[Change]:
        must_rise = self._recalibrated is not None and self._recalibrated.format > 1
        changes: list[Change] = []
        for key, was in self.old_limits.items():
            now = self.new_limits.get(key, Limit())
            carried = self._carried.get(key)
            if carried and now.is_measured and now.facing(carried.side.sign).floor is not None:
                changes += of_carried(key, was, now, carried, must_rise=must_rise)
            else:
                changes += of_limits({key: was}, self.new_limits)
        edit = f"the fall of {self.new.name}"
        falls = _FALLS.values()
        return [msgspec.structs.replace(c, edit=edit) if c.kind in falls else c for c in changes]

    def _held(self, limits: Limits) -> Limits:
        """The base's limits, except those whose weakening in this change needs a waiver."""
        kinds = {(change.slice, change.metric, change.kind) for change in self._of_limits}
        held = {}
        for key, written in limits.items():
            carried = self._carried.get(key)
            side = carried.side if carried else FLOOR
            was, now = (
                one.facing(side.sign) for one in (written, self.new_limits.get(key, Limit()))
            )
            floor, ceiling = was.floor, was.ceiling
            if floor is None or now.floor is None:
                floor = None
            elif carried and carried.fall and (*key, _FALLS[side]) in kinds:
                floor -= side.sign * (carried.fall[0] - carried.fall[1])
            elif (*key, side.loosened_code) in kinds:
                due = carried and carried.limit.facing(side.sign).floor
                floor -= max(0.0, (due or floor) - now.floor)
            if ceiling is not None:
                ceiling = None if now.ceiling is None else max(ceiling, now.ceiling)
            if (floor, ceiling) != (None, None):
                limit = msgspec.structs.replace(was, floor=floor, ceiling=ceiling)
                held[key] = limit.facing(side.sign)
        return held

    def old_ids(self) -> Collection[str] | None:
        """The ids of the base's cases, unless they are today's or cannot be known."""
        if self._has_same_gold:
            return None
        with contextlib.suppress(DataError):
            if self._old_gold:
                return {case.id for case in self._old_gold.cases}
        return self._baseline.inputs if self._baseline else None

    def _of_system(self) -> Iterator[str]:
        then, now = self.earlier.project, self.suites.project
        was, is_ = then.source_of(self.old), now.source_of(self.new)
        keys = [key for key, setting in declared(Suite).items() if setting.shapes_outputs]
        old, new = (
            {key: getattr(suite, key) for key in keys}
            | {"interpreter": project.interpreter if suite.target.runs else None}
            | {f"target.{key}": value for key, value in suite.target.identity().items()}
            | {
                f"corpus.{name}": (each.path, each.env, each.rev)
                for name, each in suite.corpus.items()
            }
            for project, suite in ((then, was), (now, is_))
        )
        yield from (f"{c.subject}: from {c.old} to {c.new}" for c in of_parts("", old, new))
        for name, corpus in is_.corpus.items():
            if corpus.path and self.earlier.has_changed(now.root / corpus.path):
                yield f"corpus.{name}: the files in {corpus.path} changed"

    def _of_grades(self) -> list[Change]:
        """A user's grader may change in ways that no file shows. The base's outputs show it."""
        if is_built_in(self.new.grader) or not self._calibrated or not self._baseline:
            return []
        moved = changed_grades(self._loaded, self._baseline, regrade(self._loaded, self._baseline))
        if not moved or not moved.some_rose:
            return []
        old, new = figure(moved.then, moved.now), figure(moved.now, moved.then)
        return [
            Change(
                kind="grades-changed",
                old=old,
                new=f"{new} {digest(moved.cases)}",
                cases=moved.cases,
            )
        ]

    def _of_output_fields(self) -> Iterator[Change]:
        """Writing out a default, or following a renamed column, is not a weakening."""
        old, new = self.old.fields, self.new.fields
        if all(
            (getattr(old, k) or k) == (getattr(new, k) or k)
            for k in ("output", "trial", "output_id", "rows")
        ):
            return
        if isinstance(self.new.target, OutputsSpec):
            roles = {key: getattr(new, key) for key in ("id", "input", "expected")}
            as_before = msgspec.structs.replace(
                self.new, fields=msgspec.structs.replace(old, **roles)
            )
            if self._outputs(as_before) in (None, self._outputs(self.new)):
                return
        yield _changed("setting-changed", "fields", old, new)

    def _outputs(self, suite: Suite) -> Records | None:
        """Today's outputs under a suite's `fields`. None if the file lacks such a column."""
        assert isinstance(suite.target, OutputsSpec)
        root = self.suites.project.root
        layout = layout_of(root, suite, self._loaded.built)
        try:
            if suite.target.outputs:
                return load_outputs(root / suite.target.outputs, self._loaded.gold, layout).records
            inline = load_gold(self._gold_paths, layout).inline
        except DataError as error:
            return None if error.code == "missing-column" else {}
        return inline.records if inline else None

    def _of_graders(self) -> Iterator[Change]:
        """Adding a grader to several only makes the gate stricter."""
        was, now = self.old.grader, self.new.grader
        if was.name != now.name:
            yield Change(kind="grader-changed", old=was.name, new=now.name)
            return
        for key, old in was.each().items():
            new = now.each().get(key)
            if new is None or new.name != old.name:
                names = (f"{key} ({spec.name})" if spec else NONE for spec in (old, new))
                yield _changed("grader-changed", "", *names)
                continue
            for change in self._of_grader(key, old, new):
                is_option = key and change.kind == "grader-option-changed"
                subject = f"{key}.{change.subject}" if is_option else change.subject
                yield msgspec.structs.replace(change, subject=subject)

    def _of_grader(self, key: str, was: GraderSpec, now: GraderSpec) -> Iterator[Change]:
        root, grader = self.suites.project.root, self.suites.grader(self.new).each()[key]
        if was.options != now.options:
            options = self._old_options(was), grader.settings(now.options)
            looser = set(looser_options(grader, *options))
            yield from (
                c for c in of_parts("grader-option-changed", *options) if c.subject in looser
            )
        # A lone grader's output is the suite's own setting, and gold is compared by its effect.
        roles = ("output", "context") if self.new.grader.parts else ("context",)
        paths = ({f"fields.{r}": getattr(spec.fields, r) for r in roles} for spec in (was, now))
        yield from of_parts("grader-option-changed", *paths)
        if now.name not in BUILT_IN:
            yield from self._of_own_grader(key)
            return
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

    def _of_own_grader(self, key: str) -> Iterator[Change]:
        """A waiver that 0.1.0 wrote holds other digests, and still counts."""
        loaded, root = self._loaded, self.suites.project.root
        own = [*loaded.built.each()[key].files(), *listed_by(loaded, key)]
        declared = [file for name in own for file in self.earlier.folder(name)]

        def found(*, raw: bool) -> dict[str, Change]:
            reads = self.earlier.read, lambda file: read_or_none(root / file)
            old, new = (grader_parts(loaded, read, declared, raw=raw, key=key) for read in reads)
            return {
                change.subject: msgspec.structs.replace(change, suite=self.new.name)
                for kind, is_source in (("source", True), ("file", False))
                for change in of_parts(f"grader-{kind}-changed", old, new)
                if change.subject.endswith(".py") == is_source
            }

        changed = found(raw=False)
        former = found(raw=True) if changed else {}
        for file, change in changed.items():
            is_waived = file in former and in_use(self.suites.floors.waivers, [former[file]])
            yield former[file] if is_waived else change

    def _of_labels(self) -> Iterator[Change]:
        path, project = labels_path(self.earlier.project, self.old), self.suites.project
        content = self.earlier.snapshot.read(path)
        if content is not None or labels_path(project, self.new).exists():
            old = Labels()
            with contextlib.suppress(DataError):  # a base that had a bad line could not be judged
                old = parse_labels(content, path.name)
            validating = self.old.min_kappa > 0
            yield from of_labels(old, self.suites.load(self.new), validating=validating)

    def _of_own_metrics(self) -> Iterator[Change]:
        """The code of the base's `custom_metrics`. Naming other code is a change of setting."""
        root = self.suites.project.root
        for name, function in self.old.custom_metrics.items():
            if self.new.custom_metrics.get(name) == function:
                from floorline.project.sources import digest_source

                reads = self.earlier.read, lambda file: read_or_none(root / file)
                old, new = (digest_source(function, read) for read in reads)
                yield from of_parts("grader-source-changed", old, new)
                files = metric_reads(self._loaded, name, place_of(self.suites.project, self.new))
                then, now = ({file: _digest(read(file)) for file in files} for read in reads)
                yield from of_parts("grader-file-changed", then, now)

    def _of_compared(self) -> Iterator[Change]:
        """`against_base` guards every metric and slice, whether or not it has a limit."""
        old, new = self.old, self.new
        if not (old.against_base and new.against_base):
            return
        loaded = self._loaded
        was = own_metrics(old, loaded.grader)
        if loaded.grader.has_cases or (old.metrics and new.metrics):
            known = filter(None, map(loaded.grader.metric, set(was) - loaded.metrics.keys()))
            is_narrower = any(not metric.usage for metric in known)
            turned = set(was) & (set(old.lower_is_better) ^ set(new.lower_is_better))
        else:  # with no `metrics`, every number of a run is compared
            is_narrower = bool(new.metrics)
            turned = set(old.lower_is_better) ^ set(new.lower_is_better)
        for key, is_weaker in (
            ("metrics", is_narrower and old.metrics != new.metrics),
            ("lower_is_better", turned),
            ("slices", set(old.slices) - set(loaded.columns)),
        ):
            if is_weaker:
                yield _changed("setting-changed", key, getattr(old, key), getattr(new, key))

    def _of_guarded(
        self, then: GoldSet, now: GoldSet, limited: Collection[str]
    ) -> Iterator[Change]:
        """Cases that left a slice which a rule guards. Joining one is free."""
        old, today = self.old, {case.id: case for case in now.cases}
        compared = set(old.slices if old.against_base else ())
        columns = {*compared, *filter(None, map(column_of, old.guarded_slices))} - set(limited)
        left: dict[str, list[str]] = {}
        for case in then.cases if columns else ():
            stays = membership(today.get(case.id, case), columns)
            for name in sorted(set(membership(case, columns)).difference(stays)):
                if name in old.guarded_slices or column_of(name) in compared:
                    left.setdefault(name, []).append(case.id)
        for name, ids in left.items():
            for change in lost("guard-removed", ids, name):
                yield msgspec.structs.replace(change, edit=f"slices of {self.new.name}")

    def _of_documents(self) -> Iterator[Change]:
        """Files that are a grader's gold, such as the texts that are quoted.

        Adding one is not a weakening.
        """
        graders, root = self.suites.grader(self.new).each().values(), self.suites.project.root
        then = {
            file: _digest(content)
            for folder in filter(None, (grader.gold_folder() for grader in graders))
            for file, content in self.earlier.folder(folder).items()
        }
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

    def _old_options(self, spec: GraderSpec) -> dict[str, object]:
        """A built-in grader is floorline's code, not the base's, so it may be built."""
        if spec.name not in BUILT_IN:
            return dict(spec.options)
        try:
            grader = build_plain(spec, self.suites.project.root, self.old.encoding)
            return grader.settings(spec.options)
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
        if not old.depends_on and new.lane == "live" and self._baseline:
            read = map(file_of, self._baseline.sidecar.fingerprints.target)
            was = {file for file in read if file and (project.root / file).is_file()}
        if unwatched := sorted(was - now - set(own_files(project, new))):
            subject = f"{counted(len(unwatched), 'file')} ({listed(unwatched)})"
            yield _changed("dependencies-narrowed", subject, old.depends_on, new.depends_on)
        elif (
            not old.depends_on and new.lane == "offline" and self.suites.tier(new) == "integration"
        ):
            yield _changed("replay-allowed", "", None, new.depends_on)

    def _layout(self, suite: Suite) -> Layout:
        slices = [*(slice for slice, _ in self.old_limits), *self.old.guarded_slices]
        return layout_of(self.suites.project.root, suite, self.suites.grader(self.new), slices)

    @property
    def _old_layout(self) -> Layout:
        return self._layout(self.old)

    @cached_property
    def _gold_paths(self) -> list[Path]:
        return gold_paths(self.suites.project, self.new)

    @cached_property
    def _has_same_gold(self) -> bool:
        is_read_alike = self._old_layout == replace(
            self._layout(self.new), columns=self._old_layout.columns
        )
        return is_read_alike and self.earlier.has_same_cases(self.old, self._gold_paths)

    @cached_property
    def _old_gold(self) -> GoldSet | None:
        """None if git lacked it, or held a pointer or ciphertext with digests beside it.

        Raises DataError if it cannot be read and has none.
        """
        pins = self._calibrated.cases if self._calibrated else {}
        try:
            gold = self.earlier.gold(self.old, self._old_layout)
        except DataError as error:
            if pins and error.code != "base-not-fetched":
                return None
            raise
        return (
            gold if gold and sum(case.id in pins for case in gold.cases) * 2 >= len(pins) else None
        )

    def _of_gold(self) -> Iterator[Change]:
        """The base's own file says more than its digests do, so it is used where it can be read."""
        if self._has_same_gold:
            return
        loaded, layout = self._loaded, self._layout(self.new)
        known = set(layout.columns) <= set(loaded.columns)
        now = loaded.gold if known else load_gold(self._gold_paths, layout)
        try:
            then = self._old_gold
            if then is None and not self._calibrated:  # all that is left is the file as it is now
                then = self.earlier.gold(self.old, self._old_layout, or_as_it_is=True)
        except DataError as error:
            name = listed(entry.rpartition("/")[2] for entry in self.old.gold_entries)
            yield Change(kind="cases-replaced", subject=error.code, old=name, new=digest(now.cases))
            return
        if then is None:
            assert self._calibrated is not None
            yield from of_digests(self._calibrated, loaded)
            return
        limited = sorted({c for slice, _ in self.old_limits if (c := column_of(slice))})
        yield from self._of_guarded(then, now, limited)
        yield from of_cases(
            then,
            now,
            given=lambda case: [case.input, *(field_of(case, n) for n in self.new.case_fields)],
            gold=_kept(loaded.grader, self.old).gold,
            columns=limited,
            release=self.suites.release,
        )


def _kept(grader: Grader, old: Suite) -> Grader:
    """Leaves out the added graders, whose gold is new rather than edited."""
    if not isinstance(grader, Several):
        return grader
    return grader.only(name for name in grader.parts if name in old.grader.parts)


def _digest(content: bytes | None) -> str | None:
    return None if content is None else digest_bytes(content.replace(b"\r\n", b"\n"))


EVERY_SUITE = "*"


@dataclass(frozen=True)
class Review:
    """What differs from the base. `spent` are the waivers that the base already had.

    The suites are compared when first asked, which is after a gate has seen what its graders read.
    """

    pairs: Mapping[str, Pair] = field(default_factory=dict)
    removed: Sequence[Change] = ()
    spent: Sequence[Waiver] = ()
    notes: Sequence[Finding] = ()
    commit: str | None = None
    earlier: Earlier | None = None

    @cached_property
    def _compared(self) -> tuple[list[Change], list[Finding]]:
        weakenings, findings = list(self.removed), list(self.notes)
        for name, pair in self.pairs.items():
            try:
                for change in pair.weakenings():
                    weakenings.append(msgspec.structs.replace(change, suite=name))
                findings += pair.remarks()
            except DataError as error:
                findings.append(Finding.from_error(error, name))
        return weakenings, findings

    @property
    def weakenings(self) -> list[Change]:
        return self._compared[0]

    @property
    def findings(self) -> list[Finding]:
        return self._compared[1]

    @property
    def obstacles(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]

    def unspent(self, waivers: Sequence[Waiver]) -> list[Waiver]:
        """A waiver of a weakening covers only the pull request that adds it."""
        return [waiver for waiver in waivers if waiver not in self.spent]

    def shown(self, waivers: Sequence[Waiver]) -> list[Waiver]:
        """Those that excuse a weakening. With nothing compared, there is no telling which do."""
        unspent = self.unspent(waivers)
        return in_use(unspent, self.weakenings) if self.pairs or self.removed else unspent

    def base_floors(self, suite: str) -> BaseFloors | None:
        return self.pairs[suite].base_floors() if suite in self.pairs else None

    def old_ids(self, suite: str) -> Collection[str] | None:
        return self.pairs[suite].old_ids() if suite in self.pairs else None

    def sliced_like(self, suite: str) -> Sequence[Run]:
        return self.pairs[suite].sliced_like() if suite in self.pairs else ()

    def objections(self, waivers: Sequence[Waiver], base: str | None) -> list[Finding]:
        """An error for each weakening that no new waiver excuses."""
        waive = f'floorline waive {f"--base {base} " if base else ""}--reason "..."'
        return [
            Finding.worse(
                "gate-weakened",
                f"{change.suite}: the gate is weaker than at the base: {change.what}, "
                f"from {change.old} to {change.new}",
                f"Undo it. If it is intended, record the reason: {waive}",
                suite=None if change.suite == EVERY_SUITE else change.suite,
                slice=change.slice,
                metric=change.metric,
                cases=change.cases[:MOST_CASES],
            )
            for change in unexcused(self.weakenings, self.unspent(waivers))
        ]


def review_against(suites: LoadedProject, base: str | None) -> Review:
    """Against the named base, or that of the pull request."""
    try:
        if commit := find_base(suites.project.root, base):
            return review(suites, commit)
    except DataError as error:
        return Review(notes=[Finding.from_error(error)])
    unchecked = Finding.note(
        "ratchet-not-checked",
        "the ratchet was not checked: there is no base commit to compare the gate's settings with",
        "On a pull request the base is found automatically. Elsewhere, pass it: --base origin/main",
    )
    return Review(notes=[unchecked])


def review(suites: LoadedProject, commit: str) -> Review:
    """Covers every suite, also those that this command does not run."""
    try:
        then = earlier(suites.project, commit)
    except UsageError as error:
        old = f"{error.file} at {commit[:12]}"
        return Review(
            removed=[Change(kind="base-unreadable", suite=EVERY_SUITE, old=old, new="replaced")],
            commit=commit,
        )
    if then is None:
        message = "the base has no floorline.toml, so there was no gate to weaken"
        return Review(notes=[Finding.note("first-adoption", message)], commit=commit)
    removed, pairs = [], {}
    for name, was in then.project.suites.items():
        if not was.gate:
            continue
        if name not in suites.project.suites:
            what = "arm" if was.arm else "suite"
            removed.append(
                Change(kind="suite-removed", subject=what, suite=name, old=name, new=NONE)
            )
            continue
        pairs[name] = Pair(suites, then, was, suites.project.suites[name])
    return Review(pairs, removed, then.floors.waivers, commit=commit, earlier=then)
