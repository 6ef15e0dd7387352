"""What a rule looks at: a suite's graded runs, and the terms on which they are judged."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from floorline.gates.calibration import laid_over, not_yet_due, sample_of
from floorline.gates.casebook import Before, Casebook
from floorline.gates.graded import Graded, Sample, as_calibrated, mean
from floorline.gates.health import worst_run
from floorline.gates.limits import Check, check_limits
from floorline.gates.past import Past
from floorline.model.baselines import Calibrated
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.floors import Limits
from floorline.model.grades import Grade
from floorline.model.report import Changes, Health
from floorline.project.concealed import with_grades
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True)
class BaseFloors:
    """The base's limits, except those that this change waives, and the cases that they covered.

    `measured` comes with the base's `calibrated` cases, and `declared` with the `ids` of all its
    cases. `runs` are its recording.
    """

    measured: Limits
    calibrated: Calibrated | None
    declared: Limits
    ids: Collection[str]
    runs: Sequence[Run] = ()


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What runs are judged against. By default, only health is checked.

    With `calibrated`, cases outside it stay out of measured floors and of health. `earlier` are the
    baseline's runs, to show changes against. `obstacles` say why the runs do not represent the
    system, and `doubts` why their grades cannot be trusted: either rules out a verdict.
    `sliced_like` are runs whose slices a case cannot leave by giving another output. The
    `quarantined` cases are shown, and count towards nothing. `is_replay` says that the runs are a
    baseline's, and so cannot have the newest cases. Only a gate has a `past`. Under `fail_fast` a
    run may be `part_of` so many cases.
    """

    limits: Limits = field(default_factory=dict)
    calibrated: Calibrated | None = None
    base: BaseFloors | None = None
    earlier: Graded | None = None
    sliced_like: Sequence[Run] = ()
    obstacles: Sequence[Finding] = ()
    doubts: Sequence[Finding] = ()
    quarantined: Collection[str] = ()
    set_aside: Collection[str] = ()
    """The cases with a quarantine here or at the base, also one that has ended."""
    is_replay: bool = False
    min_kappa: float = 0.0
    past: Past | None = None
    fail_fast: bool = False
    part_of: int = 0


@dataclass(frozen=True)
class Evidence:
    """`graded` are the whole runs so far, and `reruns` those of only some cases, which count
    towards no mean and no health. With `can_ask`, a rule may ask for more."""

    loaded: LoadedSuite
    graded: Graded
    terms: Terms
    can_ask: bool = False
    reruns: Sequence[Graded] = ()

    @cached_property
    def added(self) -> Collection[str]:
        """The ids of the cases that are newer than the calibration."""
        calibrated = self.terms.calibrated
        if calibrated is None:
            return ()
        return {case.id for case in self.graded.cases} - calibrated.cases.keys()

    @cached_property
    def core(self) -> Graded:
        """The cases that measured floors cover: the calibrated ones."""
        calibrated = self.terms.calibrated
        return self._counted.only(calibrated.cases if calibrated else None)

    @cached_property
    def whole(self) -> Graded:
        """The cases that declared limits cover: added ones too, unless a replay lacks them."""
        if not self.added or not self.terms.is_replay:
            return self._counted
        return self._counted.only({*self.core.sample.ids, *self.graded.runs[0].records})

    @cached_property
    def due(self) -> Graded:
        """The cases that health counts: all that any limit covers."""
        declared, whole = {slice for slice, _ in self._limits(measured=False)}, self.whole
        if not self.added or not declared:
            return self.core
        held = (at for slice in declared for at in whole.slices.get(slice, ()))
        return whole.only({*self.core.sample.ids, *(whole.cases[at].id for at in held)})

    @cached_property
    def worst(self) -> tuple[Health, Sequence[Grade]]:
        return worst_run(self.due, self.loaded.deferred)

    @cached_property
    def checks(self) -> list[tuple[Check, Sample]]:
        """Each limit checked against the runs so far, with the cases that it covers."""
        loaded, calibrated = self.loaded, self.terms.calibrated
        measured, sample, then = self._limits(measured=True), self.core.sample, None
        if measured and calibrated and (self.terms.quarantined or not_yet_due(loaded, calibrated)):
            then = sample_of(calibrated, loaded, self.terms.sliced_like)
            sample = laid_over(sample, then)
            later = then.slices.keys() - {name for name, at in self.core.slices.items() if at}
            measured = {key: limit for key, limit in measured.items() if key[0] not in later}
        elif measured and calibrated:
            then = as_calibrated(calibrated, self.core)
        checks = [(check, sample) for check in self.check(measured, sample, then)]
        if declared := self._limits(measured=False):
            checks += [
                (check, self.whole.sample) for check in self.check(declared, self.whole.sample)
            ]
        return checks

    def check(self, limits: Limits, sample: Sample, then: Sample | None = None) -> list[Check]:
        """A measured floor moves by what the cases that `sample` lacks scored `then`."""
        suite, count = self.loaded.suite, len(self.graded.runs)
        final = not self.can_ask or (count > 1 and count >= suite.confirm)
        return check_limits(limits, self.loaded.metrics, sample, then, suite, final=final)

    def measured(self, slice: str, metric: str) -> float | None:
        """A limit's `measured`, moved as the limit is by cases in quarantine or not yet due."""
        calibrated, core = self.terms.calibrated, self.core
        measured = self.terms.limits[slice, metric].measured
        if measured is None or calibrated is None or len(core.cases) == len(calibrated.cases):
            return measured
        sides = (
            as_calibrated(calibrated, core),
            sample_of(calibrated, self.loaded, self.terms.sliced_like),
        )
        part, whole = (mean(side.values(slice, self.loaded.metrics[metric])) for side in sides)
        return None if part is None or whole is None else measured + part - whole

    @cached_property
    def casebook(self) -> Casebook:
        """An output that the report will redact carries its grade, for `review` to read."""
        runs = [with_grades(self.loaded, run) for run in self.graded.runs]
        graded = replace(self.graded, runs=runs) if self.loaded.redaction else self.graded
        return Casebook(graded, self.before(self.graded), self.added)

    @property
    def changes(self) -> Changes | None:
        book, past = self.casebook, self.terms.past
        if book.before is None or not any(map(any, book.before.sample.runs)):
            return None
        is_base = past is not None and (past.is_of_base or past.base_run is not None)
        return Changes("base" if is_base else "baseline", book.ids("broken"), book.ids("fixed"))

    def before(self, graded: Graded) -> Before | None:
        """How these cases did in the baseline. A replay is set against the calibration."""
        if self.terms.earlier is not None:
            same = self.terms.earlier.only(
                None if graded is self.graded else set(graded.sample.ids)
            )
            return Before(Sample(same.sample.ids, same.sample.runs, graded.slices), same.runs)
        calibrated = self.terms.calibrated
        return Before(as_calibrated(calibrated, graded)) if calibrated else None

    @cached_property
    def _counted(self) -> Graded:
        away = self.terms.quarantined
        return self.graded.only(set(self.graded.sample.ids) - set(away) if away else None)

    def _limits(self, *, measured: bool) -> Limits:
        """The limits, except those on a slice whose every case is in quarantine."""
        left = self._counted.slices
        return {
            (slice, metric): limit
            for (slice, metric), limit in self.terms.limits.items()
            if limit.is_measured == measured
            and (left.get(slice) or not self.graded.slices.get(slice))
        }
