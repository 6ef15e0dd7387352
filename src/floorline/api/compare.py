"""`compare`: whether B, and any further side, differs from A beyond chance, case by case."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import msgspec

from floorline.api.in_memory import Data, InMemory, OwnGrader
from floorline.errors import UsageError
from floorline.formats.frames import CASES
from floorline.gates.compare import compare_sides, scope_of, side_in_project, side_of_file
from floorline.gates.report import reported
from floorline.model.floors import Floors
from floorline.model.report import Report
from floorline.model.suites import Project
from floorline.project.ad_hoc import ad_hoc_project
from floorline.project.collector import paused
from floorline.project.config import StrPath, load_project, nearest_config
from floorline.project.suites import LoadedProject
from floorline.runs.executor import Executor
from floorline.runs.job import RunFlags, RunOptions


def compare(
    a: Data,
    b: Data,
    *more: Data,
    runs: int = 1,
    suite: str | None = None,
    config: StrPath | None = None,
    cases: Data | None = None,
    grader: OwnGrader | None = None,
    options: Mapping[str, Any] | None = None,
    fields: Mapping[str, str | Sequence[str]] | None = None,
    exclude: Mapping[str, Any] | None = None,
    slices: Sequence[str] = (),
    metrics: Sequence[str] = (),
    max_unjudged: int | str | None = None,
    on_missing: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Each side is an outputs file, a saved run, an arm, a suite, a git ref or `"baseline"`.

    Every later side is compared with `a`, and one that is run is run `runs` times.
    They are graded as `suite` says, or else against `cases` with the arguments of `score`.
    `metrics` and `slices` serve both ways. A side or `cases` may be a data frame or a list.
    """
    given = InMemory()
    words = [given.file(side, f"table {n}") for n, side in enumerate([a, b, *more], 1)]
    grading: dict[str, Any] = {
        "grader": given.grader(grader),
        "options": options,
        "fields": fields,
        "exclude": exclude,
        "max_unjudged": max_unjudged,
        "on_missing": on_missing,
        "encoding": encoding,
    }
    if cases is None:
        if any(value not in (None, {}) for value in grading.values()):
            raise _mixed("the flags that say how to grade need --cases")
        project = given.given_to(_reporting(load_project(config), metrics, slices))
        return reported(
            "compare",
            project.root,
            lambda: _in_project(words, project, suite, flags, runs, strict),
            project.config,
        )
    if suite is not None or config is not None:
        raise _mixed("--cases cannot be given with --suite or --config")
    gold = given.file(cases, CASES)
    project, only = ad_hoc_project(gold, slices=slices, metrics=metrics, **grading)
    project = given.given_to(project)

    @paused()
    def work() -> Report:
        sides = [side_of_file(word, project, only) for word in words]
        suites = LoadedProject(project, flags.get("release"), Floors())
        with Executor(RunOptions(**flags)) as executor:
            return compare_sides(suites, executor, sides, runs=runs, strict=strict)

    return reported("compare", (nearest_config() or project.config).parent, work)


def _in_project(
    words: Sequence[StrPath],
    project: Project,
    suite: str | None,
    flags: RunFlags,
    runs: int,
    strict: bool,
) -> Report:
    scope = scope_of(project, suite)
    sides = [side_in_project(word, project, scope) for word in words]
    suites = LoadedProject(project, flags.get("release"))
    with Executor(RunOptions(**flags)) as executor:
        return compare_sides(suites, executor, sides, runs=runs, strict=strict)


def _reporting(project: Project, metrics: Sequence[str], slices: Sequence[str]) -> Project:
    """The project with these metrics and slices, where any are given, in place of its own."""
    suites = {
        name: msgspec.structs.replace(
            suite, metrics=tuple(metrics) or suite.metrics, slices=tuple(slices) or suite.slices
        )
        for name, suite in project.suites.items()
    }
    return msgspec.structs.replace(project, suites=suites)


def _mixed(problem: str) -> UsageError:
    return UsageError(
        "bad-setting",
        problem,
        remedy="Either give --suite, which takes the cases and the grader from floorline.toml, "
        "or give --cases with the flags of `score`.",
    )
