"""`score`: grade files, with no config."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from floorline.api.in_memory import Data, InMemory, OwnGrader
from floorline.errors import DataError, UsageError
from floorline.formats.frames import CASES
from floorline.gates.evidence import Terms
from floorline.gates.judgement import judge
from floorline.gates.report import reported, suite_report, tiers_of
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Limit, Limits
from floorline.model.report import Report
from floorline.project.ad_hoc import ad_hoc_project, results_by_name
from floorline.project.collector import leave_to_exit, paused
from floorline.project.config import StrPath, home
from floorline.project.suites import load_suite
from floorline.runs.executor import Executor
from floorline.runs.job import RunOptions
from floorline.runs.plan import fresh_run


@paused()
def score(
    cases: Data,
    outputs: Data | None = None,
    *more: StrPath,
    grader: OwnGrader | None = None,
    options: Mapping[str, Any] | None = None,
    fields: Mapping[str, str | Sequence[str]] | None = None,
    exclude: Mapping[str, Any] | None = None,
    slices: Sequence[str] = (),
    metrics: Sequence[str] = (),
    floors: Mapping[str, float] | None = None,
    ceilings: Mapping[str, float] | None = None,
    max_unjudged: int | str | None = None,
    on_missing: str | None = None,
    encoding: str | None = None,
    release: str | None = None,
    live: bool = False,
    strict: bool = False,
) -> Report:
    """Grade `outputs` against `cases`; with no `outputs`, the cases' own `output` field.

    Either may be a data frame or a list in place of a file, and `grader` a function.
    With `more`, all the files are another tool's results, and each is judged as a suite.
    A key of `floors` or `ceilings` is a metric, or `COLUMN=VALUE:METRIC` for one slice.
    """
    given = InMemory()
    cases = given.file(cases, CASES)
    outputs = None if outputs is None else given.file(outputs, "outputs table")
    project_of = partial(
        ad_hoc_project,
        grader=given.grader(grader),
        options=options,
        fields=fields,
        exclude=exclude,
        slices=slices,
        metrics=metrics,
        max_unjudged=max_unjudged,
        on_missing=on_missing,
        encoding=encoding,
    )
    if more:
        results = results_by_name([cases, outputs or cases, *more])
        projects = [project_of(file, name=name) for name, file in results.items()]
    else:
        projects = [project_of(cases, outputs)]
    limits = _limits(floors or {}, ceilings or {})

    def work() -> Report:
        findings, suites, tiers = _two_results(cases, None if more else outputs), {}, set()
        for project, suite in projects:
            try:
                loaded = load_suite(given.given_to(project), suite, release, limits)
                with Executor(RunOptions(release=release, live=live)) as executor:
                    run = executor.run(fresh_run(loaded, 0))
                    judgement = judge(loaded, [run], Terms(limits=limits))
            except DataError as error:
                findings.append(Finding.from_error(error, suite.name))
                continue
            leave_to_exit(judgement)
            # With no config, the limits say which way is better.
            findings += (
                each
                for each in judgement.findings
                if each.code != "direction-doubtful" or each.metric in (floors or {})
            )
            suites[suite.name] = suite_report(judgement, spend=executor.spend(suite))
            tiers.add(loaded.grader.tier)
        report = Report.of("score", findings, suites, judged=bool(limits), strict=strict)
        return msgspec.structs.replace(report, tiers=tiers_of(tiers)) if suites else report

    return reported("score", home(), work)


def _two_results(cases: StrPath, outputs: StrPath | None) -> list[Finding]:
    """A glob that gives two logs cannot be told from cases and their outputs."""
    if outputs is None or not all(Path(file).suffix == ".eval" for file in (cases, outputs)):
        return []
    message = (
        f"{Path(cases).name} gave only the cases: the scores are those of {Path(outputs).name}"
    )
    return [Finding.note("first-log-as-cases", message, "To judge both, score each by itself.")]


def _limits(floors: Mapping[str, float], ceilings: Mapping[str, float]) -> Limits:
    limits = {}
    for name in {**floors, **ceilings}:
        bounds = floors.get(name), ceilings.get(name)
        if not all(b is None or (isinstance(b, int | float) and math.isfinite(b)) for b in bounds):
            raise UsageError(
                "bad-setting",
                f"the limit on {name} is not one finite number",
                remedy="Give each floor and ceiling once, as in accuracy=0.9.",
            )
        head, bracket, part = name.partition("[")
        slice, _, metric = head.rpartition(":")
        limits[slice or OVERALL, metric + bracket + part] = Limit(
            floor=bounds[0], ceiling=bounds[1]
        )
    return limits
