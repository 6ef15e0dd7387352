"""Setting one suite against what it was at the base."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from floorline.errors import DataError, FloorlineError, counted, listed
from floorline.graders.building import build
from floorline.graders.registry import BUILT_IN
from floorline.judging import ratchet
from floorline.judging.gold_ratchet import INPUT_EDITED, lost, of_cases
from floorline.judging.ratchet import NONE, Weakening, spelt
from floorline.judging.slices import column_of
from floorline.model.baselines import Calibrated
from floorline.model.floors import Limit, Limits
from floorline.model.suites import Suite
from floorline.pipeline.earlier import Earlier
from floorline.pipeline.loading import layout_of
from floorline.pipeline.supply import Supply
from floorline.project.baselines import load_sidecar, sidecar_path
from floorline.project.cases import load_cases
from floorline.project.dependencies import files_in, matches, own_files
from floorline.project.digests import digest, digest_bytes
from floorline.project.files import read_or_none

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
        yield from ratchet.of_limits(self.old_limits, self.new_limits)
        yield from ratchet.of_settings(self.old, self.new, measured=measured)
        yield from ratchet.of_source(self.earlier.project, self.supply.project, self.new.name)
        yield from self._of_grader()
        yield from self._of_documents()
        yield from ratchet.of_running(self.old, self.new)
        yield from self._of_dependencies()
        yield from self._of_feeder()
        of_gold = list(self._of_gold())
        yield from of_gold
        if self.old.max_unjudged != self.new.max_unjudged:
            size = len(self.supply.loaded(self.new).cases)
            yield from ratchet.of_allowance(self.old, self.new, size)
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
            yield from ratchet.of_parts(
                "grader option", self._old_options(), grader.settings(now.options)
            )
        if now.name not in BUILT_IN:
            from floorline.graders.importing import reference
            from floorline.project.sources import digest_source

            name = reference(now.name)
            source = digest_source(name, lambda file: read_or_none(root / file))
            yield from ratchet.of_parts(
                "grader source", digest_source(name, self.earlier.read), source
            )
        files = {file for name in grader.files() for file in files_in(root, name)}
        files.update(file for name in grader.files() for file in self.earlier.folder(name))
        yield from ratchet.of_parts(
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
            ratchet.of_running(was, now),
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
