"""Checking whether a baseline is stale."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from floorline.digests import digest, digests
from floorline.errors import DataError, counted, listed
from floorline.files import shown
from floorline.gates.calibration import not_yet_due, slices_digest
from floorline.gates.graded import Graded
from floorline.gates.recorded_outputs import outdated_by, outputs_files
from floorline.gates.regrading import changed_grades, is_same_grader, regrade
from floorline.graders.base import OWN_BASELINE
from floorline.model.baselines import Baseline, Calibrated, differing
from floorline.model.cases import Case, Run
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Change, Waiver, unexcused
from floorline.model.suites import Suite
from floorline.model.text import figure
from floorline.project.baselines import (
    baseline_path,
    fix_command,
    has_baseline,
    load_baseline,
    stored_name,
)
from floorline.project.collector import paused
from floorline.project.concealed import is_current
from floorline.project.dependencies import dependencies
from floorline.project.fingerprints import Difference, changes, grader_changes
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True)
class Staleness:
    """`change` is what a waiver would excuse. Without one, only `command` fixes it."""

    problem: str
    command: str
    change: Change | None = None
    cases: Sequence[str] = ()


def due_ids(loaded: LoadedSuite, baseline: Baseline | None) -> Collection[str]:
    """The cases that a recording must hold: all, except those added since calibration."""
    calibrated = calibration(loaded, baseline)
    return calibrated.cases if calibrated else loaded.inputs


def still_standing(
    loaded: LoadedSuite, baseline: Baseline, calibrated: Calibrated | None
) -> list[Run]:
    """The runs, without the added cases that have changed since they were recorded."""
    added = [c for c in loaded.cases if c.id not in calibrated.cases] if calibrated else []
    changed = {
        case.id
        for case in added
        if not baseline.has_input(case.id, loaded.inputs[case.id])
        or not _is_current(loaded, baseline, case)
    }
    return baseline.runs_of(baseline.inputs.keys() - changed)


def of_recording(
    loaded: LoadedSuite, baseline: Baseline, needed: Collection[str] = ()
) -> list[Staleness]:
    """The reasons why the recorded runs cannot replace a run of the target.

    `needed` are the cases that a suite which grades these outputs cannot do without.
    """
    found = _parts(loaded, changes(loaded, baseline.sidecar.fingerprints.target), "record")
    own = due_ids(loaded, baseline)
    due = [case for case in loaded.cases if case.id in own or case.id in needed]
    old, new = baseline.inputs, loaded.inputs
    if unrecorded := [case.id for case in due if case.id not in old]:
        found.append(_of_cases("never recorded", unrecorded, "record"))
    if edited := [c.id for c in due if c.id in old and not baseline.has_input(c.id, new[c.id])]:
        was, now = (digest([side[case] for case in edited]) for side in (old, new))
        change = _change(loaded, "inputs", was, now, edit="inputs")
        found.append(_of_cases("recorded for another input", edited, "record", change))
    if outdated := [case.id for case in due if not _is_current(loaded, baseline, case)]:
        found.append(_of_cases("recorded for other gold or another grader", outdated, "record"))
    if others := sorted({c for run in baseline.runs for c in loaded.other_outputs(run)}):
        found.append(_of_cases("recorded with another output", others, "record"))
    return found + _age(loaded, baseline)


def of_outputs(
    loaded: LoadedSuite, baseline: Baseline, runs: Sequence[Run] = ()
) -> list[Staleness]:
    """The dependencies that changed since a file of recorded outputs was last generated."""
    return [
        replace(
            stale,
            problem=f"{stale.problem}, and {listed(outputs_files(loaded))} was not regenerated",
        )
        for stale in _parts(loaded, outdated_by(loaded, baseline, runs), "record")
    ]


def check_remade(loaded: LoadedSuite, runs: Sequence[Run], waivers: Sequence[Waiver]) -> None:
    """Refuse to give old outputs today's fingerprint. `runs` are those of `--from`."""
    if not outputs_files(loaded):
        return
    try:
        baseline = load_baseline(loaded.project, loaded.suite)
    except DataError:
        return
    found = of_outputs(loaded, baseline, runs)
    if left := [s.problem for s in found if s.change and unexcused([s.change], waivers)]:
        raise DataError(
            "stale-baseline",
            f"{left[0]}, so nothing was recorded",
            details=[f"Also, {problem}" for problem in left[1:20]],
            remedy="Regenerate the outputs with the current code. If they would not change: "
            'floorline waive --reason "..."',
        )


def _is_current(loaded: LoadedSuite, baseline: Baseline, case: Case) -> bool:
    records = (record for run in baseline.runs for record in run.records.get(case.id, ()))
    return all(is_current(loaded, case, record) for record in records)


def _age(loaded: LoadedSuite, baseline: Baseline) -> list[Staleness]:
    """Checks `max_age_days`. A waiver names the periods elapsed, so it lasts for one more."""
    most = loaded.suite.max_age_days
    if most is None:
        return []
    newest = max(run.origin.date or "" for run in baseline.runs)[:10]
    if not newest:
        return [Staleness("max_age_days is set, and no run has a date", "record")]
    days = (datetime.datetime.now(datetime.UTC).date() - datetime.date.fromisoformat(newest)).days
    if days <= most:
        return []
    change = _change(loaded, "age", newest, f"over {(days - 1) // most * most} days old")
    return [Staleness(f"the last run, on {newest}, is over {most} days old", "record", change)]


def calibration(loaded: LoadedSuite, baseline: Baseline | None) -> Calibrated | None:
    """The calibrated cases, which matter only to measured floors."""
    return baseline.sidecar.calibrated if baseline and loaded.has_measured_floors else None


def of_calibration(
    loaded: LoadedSuite, baseline: Baseline, regraded: Graded | None = None
) -> list[Staleness]:
    """The reasons why the measured floors do not apply to these cases and this grader."""
    calibrated = calibration(loaded, baseline)
    if calibrated is None:
        never = Staleness("its measured floors were not calibrated on it", "calibrate")
        return [never] if loaded.has_measured_floors else []
    cases = [case for case in loaded.cases if case.id in calibrated.cases]
    ids, gone = [case.id for case in cases], set()
    pins = list(map(calibrated.cases.__getitem__, ids))
    if len(pins) < len(calibrated.cases):
        gone = calibrated.cases.keys() - loaded.inputs.keys() - not_yet_due(loaded, calibrated)
    slices = (slices_digest(case, calibrated.columns) for case in cases)
    changed = {
        "calibrated, and now removed, excluded or deferred": sorted(gone),
        "calibrated with another input": differing(
            ids, map(loaded.inputs.__getitem__, ids), (pin.input for pin in pins)
        ),
        "calibrated with other gold": differing(
            ids, digests(map(loaded.grader.gold, cases)), (pin.gold for pin in pins)
        ),
        "calibrated in other slices": differing(ids, slices, (pin.slices for pin in pins))
        if calibrated.columns
        else [],
    }
    found = _of_grader(loaded, baseline, regraded)
    return found + [_of_cases(what, ids, "calibrate") for what, ids in changed.items() if ids]


def _of_grader(loaded: LoadedSuite, baseline: Baseline, regraded: Graded | None) -> list[Staleness]:
    """Compares the grader's fingerprint, and if that is unchanged, its grades."""
    stored = baseline.sidecar.fingerprints
    changed = grader_changes(loaded, stored.grader)
    if is_same_grader(loaded, stored):
        changed = [each for each in changed if each[0] != "(grader)"]
    edit = grader_edit(loaded.suite)
    if found := _parts(loaded, changed, "calibrate", edit):
        return found
    moved = regraded and changed_grades(loaded, baseline, regraded)
    if not moved:
        return []
    old, new = figure(moved.then, moved.now), figure(moved.now, moved.then)
    which = f" ({listed(moved.cases)})" if moved.cases else ""
    problem = f"the grader changed: the committed outputs scored {old}, and now score {new}{which}"
    change = _change(loaded, "the grades", old, f"{new} {digest(moved.cases)}", edit=edit)
    return [Staleness(problem, "calibrate", change, moved.cases)]


def grader_edit(suite: Suite) -> str:
    """All the effects of one edit to a grader need only one waiver."""
    return (
        f"the graders of {suite.name}" if suite.grader.parts else f"the grader {suite.grader.name}"
    )


def _parts(
    loaded: LoadedSuite, changed: Sequence[Difference], command: str, edit: str | None = None
) -> list[Staleness]:
    """One edit gives a part the same two digests in every suite that depends on it."""
    return [
        Staleness(
            f"{_spelt(part)} changed",
            command,
            _change(loaded, _spelt(part), was, now, edit=edit or f"{was} to {now}"),
        )
        for part, was, now in changed
    ]


def _spelt(part: str) -> str:
    return f"the {part[1:-1]}" if part.startswith("(") and part.endswith(")") else part


def _change(loaded: LoadedSuite, what: str, old: str, new: str, edit: str | None = None) -> Change:
    return Change(suite=loaded.suite.name, kind="stale", subject=what, old=old, new=new, edit=edit)


def _of_cases(what: str, ids: list[str], command: str, change: Change | None = None) -> Staleness:
    verb = "was" if len(ids) == 1 else "were"
    problem = f"{counted(len(ids), 'case')} {verb} {what} ({listed(ids)})"
    return Staleness(problem, command, change, ids)


def stale_findings(loaded: LoadedSuite, found: Sequence[Staleness]) -> list[Finding]:
    """One finding for all that is stale, with the one command that fixes it."""
    if not found:
        return []
    project, suite = loaded.project, loaded.suite
    file = shown(baseline_path(project.evals, stored_name(project, suite.name)), project.root)
    command = max((stale.command for stale in found), key="calibrate".__eq__)
    problems = [stale.problem for stale in found]
    return [
        Finding.unjudged(
            "stale-baseline",
            f"{suite.name}: {file} is stale: {problems[0]}",
            f"Undo the change, or run `{fix_command(command, project, suite)}` and commit what it "
            "writes.",
            suite=suite.name,
            file=file,
            details=[f"Also, {problem}" for problem in problems[1:20]],
            cases=sorted({case for stale in found for case in stale.cases})[:MOST_CASES],
        )
    ]


@dataclass(frozen=True)
class BaselineState:
    """A suite's committed files. `replayed` stands in for a run, where one would cost money.

    `stale` is by suite, since a suite may grade the baseline of another.
    """

    baseline: Baseline | None
    replayed: Baseline | None
    stale: list[tuple[LoadedSuite, list[Staleness]]]
    regraded: Graded | None = None

    @property
    def changes(self) -> list[Change]:
        """What waivers could excuse."""
        return [stale.change for _, found in self.stale for stale in found if stale.change]

    def obstacles(self, waivers: Sequence[Waiver] = ()) -> list[Finding]:
        left = (
            (loaded, [s for s in found if not s.change or unexcused([s.change], waivers)])
            for loaded, found in self.stale
        )
        return [finding for each in left for finding in stale_findings(*each)]


@paused()
def standing(
    loaded: LoadedSuite, recorded: LoadedSuite | None, *, is_offered: bool = False
) -> BaselineState:
    """`recorded` is the suite whose baseline is to be replayed, and `is_offered` says that the
    runs come from `--from`. Raises DataError for a baseline that is needed and is missing, or that
    is there and was edited."""
    project, suite = loaded.project, loaded.suite
    baseline = replayed = None
    if recorded is not None:
        check_watched(recorded)
    is_opposed = any(g.opponent_name() == OWN_BASELINE for g in loaded.grader.each().values())
    is_needed = loaded.has_measured_floors or recorded is loaded or is_opposed
    if is_needed or has_baseline(project, suite):
        baseline = load_baseline(project, suite, measured=loaded.has_measured_floors)
    regraded = regrade(loaded, baseline) if baseline else None
    stale = [(loaded, of_calibration(loaded, baseline, regraded) if baseline else [])]
    if recorded is not None:
        is_own = recorded is loaded
        replayed = baseline if baseline and is_own else load_baseline(project, recorded.suite)
        found = of_recording(recorded, replayed, due_ids(loaded, baseline))
        stale = [(loaded, found + stale[0][1])] if is_own else [*stale, (recorded, found)]
    elif baseline and not is_offered:
        stale = [(loaded, of_outputs(loaded, baseline) + stale[0][1])]
    return BaselineState(baseline, replayed, stale, regraded)


def check_watched(loaded: LoadedSuite) -> None:
    """Refuse a live suite's recording of an offline target, if no edit could make it stale."""
    source = loaded.chain[-1].suite
    if loaded.suite.lane != "live" or source.lane == "live" or not source.target.runs:
        return
    if not any(dependencies(loaded.project, link.suite) for link in loaded.chain):
        raise DataError(
            "no-such-dependency",
            f"it records the outputs of {source.name}, which names no file that they depend on",
            remedy=f'Add depends_on = ["src/**/*.py"] to {source.name}, so that a change to them '
            "makes the recording stale.",
        )
