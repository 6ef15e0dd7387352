"""Gating one suite: where its runs come from, and what they are held to."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import msgspec

from floorline.errors import DataError, suggest
from floorline.files import shown
from floorline.gates import freshness
from floorline.gates.freshness import Staleness
from floorline.gates.judgement import Outcome, Terms, assess
from floorline.gates.scenarios import announce_look
from floorline.model.baselines import Baseline
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.floors import Change
from floorline.model.suites import Suite
from floorline.project.baselines import fix_command, has_baseline, load_baseline
from floorline.project.ci import in_ci
from floorline.project.dependencies import dependencies
from floorline.project.floors_file import floors_path
from floorline.project.suites import LoadedSuite
from floorline.runs.plan import Supply


@dataclass(frozen=True)
class Standing:
    """A suite's committed files. `replayed` stands in for a run, where one would cost money.

    `stale` is by suite, since a suite may grade the baseline of another.
    """

    baseline: Baseline | None
    replayed: Baseline | None
    stale: list[tuple[LoadedSuite, list[Staleness]]]

    @property
    def changes(self) -> list[Change]:
        """What waivers could excuse."""
        return [stale.change for _, found in self.stale for stale in found if stale.change]

    def obstacles(self, excused: Collection[Change]) -> list[Finding]:
        left = (
            (loaded, [s for s in found if s.change not in excused]) for loaded, found in self.stale
        )
        return [finding for each in left for finding in freshness.stale_findings(*each)]


def standing(supply: Supply, suite: Suite, recorded: Suite | None) -> Standing:
    """`recorded` is the suite whose baseline is to be replayed. Raises DataError for a baseline
    that is needed and is missing, or that is there and was edited."""
    project, loaded = supply.project, supply.loaded(suite)
    baseline = replayed = None
    if recorded is not None:
        check_watched(supply, recorded)
    if loaded.has_measured_floors or recorded is suite or has_baseline(project, suite):
        baseline = load_baseline(project, suite, measured=loaded.has_measured_floors)
    stale = [(loaded, freshness.of_calibration(loaded, baseline) if baseline else [])]
    if recorded is not None:
        source = supply.loaded(recorded)
        replayed = baseline if baseline and recorded is suite else load_baseline(project, recorded)
        needed = freshness.due_ids(loaded, baseline)
        found = freshness.of_recording(source, replayed, supply.fingerprint(recorded), needed)
        stale = [(loaded, found + stale[0][1])] if recorded is suite else [*stale, (source, found)]
    return Standing(baseline, replayed, stale)


def check_watched(supply: Supply, suite: Suite) -> None:
    """Refuse a live suite's recording of an offline target, if no edit could make it stale."""
    chain = supply.chain(suite)
    source = chain[-1]
    if suite.lane != "live" or source.lane == "live" or not source.target.runs:
        return
    if not any(dependencies(supply.project, link) for link in chain):
        raise DataError(
            "no-such-dependency",
            f"it records the outputs of {source.name}, which names no file that they depend on",
            remedy=f'Add depends_on = ["src/**/*.py"] to {source.name}, so that a change to them '
            "makes the recording stale.",
        )


def gate_suite(supply: Supply, suite: Suite) -> Outcome:
    loaded, payer = supply.loaded(suite), supply.payer(suite)
    given = supply.given(suite)
    files = standing(supply, suite, None if given or supply.options.live else payer)
    terms = Terms(
        limits=loaded.limits if suite.gate else {},
        calibrated=freshness.calibration(loaded, files.baseline),
        obstacles=files.obstacles(supply.floors.excused),
        is_replay=files.replayed is not None,
    )
    notes = [*_unfloored(loaded), *_measured_elsewhere(loaded, terms), *_from_cache(suite, given)]
    if files.replayed is not None:
        outcome = assess(loaded, _replay(supply, loaded, files.replayed, terms), terms)
    elif terms.obstacles and payer and not given:
        outcome = Outcome(list(terms.obstacles))
    else:
        terms = replace(terms, earlier=_comparable(loaded, files.baseline))
        notes += [] if given else announce_look(supply, suite, "gate")
        outcome = assess(loaded, given, terms) if given else _run_afresh(supply, loaded, terms)
    outcome.findings += notes
    outcome.waivers = [w for w in supply.floors.waivers if w.change in files.changes]
    return outcome


def _from_cache(suite: Suite, given: list[Run]) -> list[Finding]:
    if not any(run.source == "cache" for run in given):
        return []
    warning = Finding.warning(
        "replayed-run",
        f"{suite.name}: a saved run was replayed from the cache, so it cannot show drift",
        "Save it again with `floorline run --no-cache --save`.",
    )
    return [warning]


def _replay(supply: Supply, loaded: LoadedSuite, recording: Baseline, terms: Terms) -> list[Run]:
    """An offline judge of a live suite's outputs is asked now, since that costs nothing."""
    suite = loaded.suite
    runs = freshness.still_standing(
        supply.loaded(supply.project.suites[recording.sidecar.suite]), recording, terms.calibrated
    )
    if suite.lane == "live" or terms.obstacles:
        return runs
    return [supply.judged(suite, run, index) for index, run in enumerate(runs)]


def _run_afresh(supply: Supply, loaded: LoadedSuite, terms: Terms) -> Outcome:
    suite = loaded.suite
    may_replay = loaded.grader.tier == "integration" and bool(suite.depends_on)
    first = supply.run(suite, replay=may_replay and suite.target.kind not in ("model", "suite"))
    if not can_repeat(supply, suite):
        return assess(loaded, [first], terms)
    return assess(loaded, [first], terms, lambda index: supply.run(suite, index))


def can_repeat(supply: Supply, suite: Suite) -> bool:
    """Recorded outputs give the same run every time, unless a judge is asked anew."""
    return any(link.target.runs or link.grader.name == "judge" for link in supply.chain(suite))


def _comparable(loaded: LoadedSuite, baseline: Baseline | None) -> list[Run]:
    """The baseline's runs, on the cases whose input is what it was."""
    if baseline is None:
        return []
    same = {case for case, now in loaded.inputs.items() if baseline.inputs.get(case) == now}
    return [
        msgspec.structs.replace(run, records={c: r for c, r in run.records.items() if c in same})
        for run in baseline.runs
    ]


def _unfloored(loaded: LoadedSuite) -> list[Finding]:
    project, suite = loaded.project, loaded.suite
    if loaded.limits or not suite.gate:
        return []
    return [
        Finding.unjudged(
            "no-floors",
            f"{suite.name}: cannot be judged, it has no floor",
            f"Measure floors with `{fix_command('calibrate', project, suite)}`, or declare one in "
            f"{shown(floors_path(project), project.root)}.",
        )
    ]


def unmatched_floors(supply: Supply) -> list[Finding]:
    project = supply.project
    file = shown(floors_path(project), project.root)
    return [
        Finding.unjudged(
            "unmatched-floor",
            f'{file} has limits for "{name}", which is not a suite',
            f"Correct the name, or remove them. {suggest(name, project.suites)}",
            file=file,
        )
        for name, limits in supply.floors.suites.items()
        if limits and name not in project.suites
    ]


def _measured_elsewhere(loaded: LoadedSuite, terms: Terms) -> list[Finding]:
    if terms.calibrated is None or terms.calibrated.ci or not in_ci():
        return []
    return [
        Finding.note(
            "calibrated-elsewhere",
            f"{loaded.suite.name}: its floors were measured outside CI, and this gate runs in CI",
            "If results differ between machines, save runs in CI with `floorline run --save` and "
            "pass them to `floorline calibrate --from`.",
        )
    ]


def published(supply: Supply, suite: Suite) -> tuple[Outcome, Baseline]:
    """The suite's own baseline, regraded and held to its limits. No waiver excuses staleness."""
    loaded = supply.loaded(suite)
    files = standing(supply, suite, suite)
    assert files.baseline is not None
    terms = Terms(
        limits=loaded.limits,
        calibrated=freshness.calibration(loaded, files.baseline),
        obstacles=files.obstacles(()),
        is_replay=True,
    )
    runs = freshness.still_standing(loaded, files.baseline, terms.calibrated)
    return assess(loaded, runs, terms), files.baseline


def as_information(outcome: Outcome) -> Outcome:
    """A suite with `gate = false` is reported, and nothing in it sways the verdict."""
    outcome.findings = [
        msgspec.structs.replace(finding, level="note", verdict=None) for finding in outcome.findings
    ]
    return outcome
