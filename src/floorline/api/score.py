"""`score`: grade files, with no config."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from floorline.errors import DataError, UsageError
from floorline.gates.evidence import Terms
from floorline.gates.judgement import judge
from floorline.gates.report import reported, suite_report, tiers_of
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Limit, Limits
from floorline.model.report import Report
from floorline.project.ad_hoc import NAME, ad_hoc_project
from floorline.project.collector import leave_to_exit, paused
from floorline.project.config import StrPath, home
from floorline.project.suites import load_suite
from floorline.runs.executor import Executor
from floorline.runs.job import RunOptions
from floorline.runs.plan import fresh_run


@paused()
def score(
    cases: StrPath,
    outputs: StrPath | None = None,
    *,
    grader: str | None = None,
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

    A key of `floors` or `ceilings` is a metric, or `COLUMN=VALUE:METRIC` for one slice.
    """
    project, suite = ad_hoc_project(
        cases,
        outputs,
        grader=grader,
        options=options,
        fields=fields,
        exclude=exclude,
        slices=slices,
        metrics=metrics,
        max_unjudged=max_unjudged,
        on_missing=on_missing,
        encoding=encoding,
    )
    limits = _limits(floors or {}, ceilings or {})

    def work() -> Report:
        try:
            loaded = load_suite(project, suite, release, limits)
            with Executor(RunOptions(release=release, live=live)) as executor:
                judgement = judge(
                    loaded, [executor.run(fresh_run(loaded, 0))], Terms(limits=limits)
                )
        except DataError as error:
            return Report.of("score", [Finding.from_error(error, NAME)])
        leave_to_exit(judgement)
        suites = {NAME: suite_report(judgement, spend=executor.spend(suite))}
        report = Report.of("score", judgement.findings, suites, judged=bool(limits), strict=strict)
        return msgspec.structs.replace(report, tiers=tiers_of({loaded.grader.tier}))

    return reported("score", home(), work)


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
