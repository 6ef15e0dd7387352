"""Whether a baseline still speaks for the suite as it is now."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, counted, listed
from floorline.files import shown
from floorline.model.baselines import Baseline, Calibrated
from floorline.model.cases import Case, Run
from floorline.model.findings import Finding
from floorline.model.floors import Change, Waiver, unexcused
from floorline.project.baselines import baseline_path, fix_command, has_baseline, load_baseline
from floorline.project.dependencies import dependencies
from floorline.project.fingerprints import Fingerprint, differences
from floorline.project.slices import membership
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True)
class Staleness:
    """`change` is what a waiver would excuse. Without one, only `command` mends it."""

    problem: str
    command: str
    change: Change | None = None
    cases: Sequence[str] = ()


def gold_digest(loaded: LoadedSuite, case: Case) -> str:
    return digest(loaded.grader.gold(case))


def slices_digest(case: Case, columns: Sequence[str]) -> str:
    return digest(membership(case, columns))[:8] if columns else ""


def due_ids(loaded: LoadedSuite, baseline: Baseline | None) -> Collection[str]:
    """The cases that a recording must hold: all, bar those added since calibration."""
    calibrated = calibration(loaded, baseline)
    return calibrated.cases if calibrated else loaded.inputs


def still_standing(
    loaded: LoadedSuite, baseline: Baseline, calibrated: Calibrated | None
) -> list[Run]:
    """The runs, less the added cases that have changed since they were recorded."""
    added = [c for c in loaded.cases if c.id not in calibrated.cases] if calibrated else []
    changed = {
        case.id
        for case in added
        if baseline.inputs.get(case.id) != loaded.inputs[case.id]
        or not _is_current(loaded, baseline, case)
    }
    return [
        msgspec.structs.replace(
            run, records={case: got for case, got in run.records.items() if case not in changed}
        )
        for run in baseline.runs
    ]


def of_recording(
    loaded: LoadedSuite, baseline: Baseline, needed: Collection[str] = ()
) -> list[Staleness]:
    """What keeps the recorded runs from standing in for a run of the target.

    `needed` are the cases that a suite which grades these outputs cannot do without.
    """
    found = _parts(loaded, baseline.sidecar.fingerprints.target, loaded.fingerprint, "record")
    own = due_ids(loaded, baseline)
    due = [case for case in loaded.cases if case.id in own or case.id in needed]
    old, new = baseline.inputs, loaded.inputs
    if unrecorded := [case.id for case in due if case.id not in old]:
        found.append(_of_cases("never recorded", unrecorded, "record"))
    if edited := [case.id for case in due if old.get(case.id) not in (None, new[case.id])]:
        change = _change(loaded, "inputs", *(digest([d[c] for c in edited]) for d in (old, new)))
        found.append(_of_cases("recorded for another input", edited, "record", change))
    if outdated := [case.id for case in due if not _is_current(loaded, baseline, case)]:
        found.append(_of_cases("recorded for other gold or another grader", outdated, "record"))
    if others := sorted({c for run in baseline.runs for c in loaded.other_outputs(run)}):
        found.append(_of_cases("recorded with another output", others, "record"))
    return found + _age(loaded, baseline)


def _is_current(loaded: LoadedSuite, baseline: Baseline, case: Case) -> bool:
    records = (record for run in baseline.runs for record in run.records.get(case.id, ()))
    return all(loaded.grader.is_current(case, record) for record in records)


def _age(loaded: LoadedSuite, baseline: Baseline) -> list[Staleness]:
    """A waiver lasts for one more period, since it is bound to how many have passed."""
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


def of_calibration(loaded: LoadedSuite, baseline: Baseline) -> list[Staleness]:
    """What keeps the measured floors from belonging to these cases and this grader."""
    calibrated = calibration(loaded, baseline)
    if calibrated is None:
        never = Staleness("its measured floors were not calibrated on it", "calibrate")
        return [never] * loaded.has_measured_floors
    old = baseline.sidecar.fingerprints.grader
    found = _parts(loaded, old, loaded.grader_fingerprint, "calibrate")
    pins = [(case, pin) for case in loaded.cases if (pin := calibrated.cases.get(case.id))]
    changed = {
        "calibrated, and now removed, excluded or deferred": sorted(
            calibrated.cases.keys() - loaded.inputs.keys()
        ),
        "calibrated with another input": [c.id for c, p in pins if p.input != loaded.inputs[c.id]],
        "calibrated with other gold": [c.id for c, p in pins if p.gold != gold_digest(loaded, c)],
        "calibrated in other slices": [
            case.id for case, pin in pins if pin.slices != slices_digest(case, calibrated.columns)
        ],
    }
    return found + [_of_cases(what, ids, "calibrate") for what, ids in changed.items() if ids]


def _parts(
    loaded: LoadedSuite, old: Fingerprint, new: Fingerprint, command: str
) -> list[Staleness]:
    return [
        Staleness(f"{_spelt(part)} changed", command, _change(loaded, _spelt(part), was, now))
        for part, was, now in differences(old, new)
    ]


def _spelt(part: str) -> str:
    return f"the {part[1:-1]}" if part.startswith("(") and part.endswith(")") else part


def _change(loaded: LoadedSuite, what: str, old: str, new: str) -> Change:
    return Change(suite=loaded.suite.name, kind="stale", subject=what, old=old, new=new)


def _of_cases(what: str, ids: list[str], command: str, change: Change | None = None) -> Staleness:
    verb = "was" if len(ids) == 1 else "were"
    problem = f"{counted(len(ids), 'case')} {verb} {what} ({listed(ids)})"
    return Staleness(problem, command, change, ids)


def stale_findings(loaded: LoadedSuite, found: Sequence[Staleness]) -> list[Finding]:
    """One finding for all that is stale, with the one command that mends it."""
    if not found:
        return []
    project, suite = loaded.project, loaded.suite
    file = shown(baseline_path(project.evals, suite.name), project.root)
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
            cases=sorted({case for stale in found for case in stale.cases})[:100],
        )
    ]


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

    def obstacles(self, waivers: Sequence[Waiver] = ()) -> list[Finding]:
        left = (
            (loaded, [s for s in found if not s.change or unexcused([s.change], waivers)])
            for loaded, found in self.stale
        )
        return [finding for each in left for finding in stale_findings(*each)]


def standing(loaded: LoadedSuite, recorded: LoadedSuite | None) -> Standing:
    """`recorded` is the suite whose baseline is to be replayed. Raises DataError for a baseline
    that is needed and is missing, or that is there and was edited."""
    project, suite = loaded.project, loaded.suite
    baseline = replayed = None
    if recorded is not None:
        check_watched(recorded)
    if loaded.has_measured_floors or recorded is loaded or has_baseline(project, suite):
        baseline = load_baseline(project, suite, measured=loaded.has_measured_floors)
    stale = [(loaded, of_calibration(loaded, baseline) if baseline else [])]
    if recorded is not None:
        is_own = recorded is loaded
        replayed = baseline if baseline and is_own else load_baseline(project, recorded.suite)
        found = of_recording(recorded, replayed, due_ids(loaded, baseline))
        stale = [(loaded, found + stale[0][1])] if is_own else [*stale, (recorded, found)]
    return Standing(baseline, replayed, stale)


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
