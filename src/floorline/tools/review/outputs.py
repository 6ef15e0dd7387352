"""The outputs that can be labelled. They are read from files: nothing is run."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from floorline.digests import digest
from floorline.errors import DataError, FloorlineError
from floorline.model.cases import Record, Records, Run
from floorline.model.report import CaseResult, Report
from floorline.project.base import likely_base
from floorline.project.baselines import load_baseline
from floorline.project.earlier import earlier
from floorline.project.redaction import redaction_of
from floorline.project.suites import LoadedSuite
from floorline.runs.job import Job, RunOptions
from floorline.runs.secrets import Redactor


def latest_runs(loaded: LoadedSuite, report: Report | None) -> list[Run]:
    """Each case's outputs in the last report, or else in the baseline, or in the cases file.

    Outputs that were given for another input, or that the cases file has replaced, are left out.
    """
    inline = [loaded.gold.inline] if loaded.gold.inline else []
    sources = [_reported(loaded, report), recorded_runs(loaded), inline]
    held = [
        (each, each[0].records.keys() - loaded.other_outputs(each[0])) for each in sources if each
    ]
    runs: list[Records] = [{} for _ in range(max(map(len, sources)))]
    for case in loaded.cases:
        source = next((each for each, ids in held if case.id in ids), [])
        for number, records in enumerate(runs if source else ()):
            records[case.id] = source[number % len(source)].records.get(case.id, [])
    return [Run(records, "file") for records in runs or [{}]]


def recorded_runs(loaded: LoadedSuite) -> list[Run]:
    try:
        return load_baseline(loaded.project, loaded.suite).runs_for(loaded.inputs)
    except DataError:
        return []


def base_runs(loaded: LoadedSuite) -> list[Run]:
    """The baseline as it was where this branch left the default branch, or else as it is."""
    with contextlib.suppress(FloorlineError):
        commit = likely_base(loaded.project.root)
        then = earlier(loaded.project, commit) if commit else None
        sidecar = then and then.sidecar(loaded.suite.name)
        if then and sidecar and (baseline := then.baseline(sidecar)):
            return baseline.runs_for(loaded.inputs)
    return recorded_runs(loaded)


def _reported(loaded: LoadedSuite, report: Report | None) -> list[Run]:
    suite = report.suites.get(loaded.suite.name) if report else None
    if suite is None:
        return []
    hide = _personal(loaded)
    inputs = {case.id: hide(case.input) for case in loaded.cases}
    runs: list[Records] = [{} for _ in range(suite.runs)]
    for result in suite.cases:
        if result.id in inputs and digest(inputs[result.id]) == digest(result.input):
            found = list(_records(result, suite.runs))
            for run, record in found if _has_output(found) else ():
                runs[run - 1].setdefault(result.id, []).append(record)
    return [Run(records, "file") for records in runs]


def _has_output(found: Sequence[tuple[int, Record]]) -> bool:
    return any(record.output is not None for _, record in found)


def _records(result: CaseResult, runs: int) -> Iterator[tuple[int, Record]]:
    """Each record, with the number of its run."""
    for run in () if result.attempts else range(1, runs + 1):
        yield run, Record(result.output, extra=result.extra)
    for attempt in result.attempts:
        whole = attempt if attempt.same_as is None else result.attempts[attempt.same_as]
        error = whole.reason if whole.state == "errored" else None
        yield attempt.run, Record(whole.output, error, extra=whole.extra)


def _personal(loaded: LoadedSuite) -> Callable[[Any], Any]:
    """Hides what a report hides."""
    redaction = redaction_of(loaded.project, loaded.project.suites.values())
    return redaction.value if redaction else lambda value: value


def hiding(loaded: LoadedSuite) -> Callable[[Any], Any]:
    """Removes the project's keys, and what `redact` hides, from a JSON value."""
    job = Job(
        project=loaded.project,
        suite=loaded.suite,
        grader=loaded.grader,
        gold=loaded.gold,
        env={},
        fingerprint="",
        options=RunOptions(),
    )
    keys, personal = Redactor(job).value, _personal(loaded)
    return lambda value: personal(keys(value))
