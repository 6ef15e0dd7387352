"""A one-suite project made from flags, for the commands that need no config."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from floorline.errors import UsageError
from floorline.formats.registry import is_harness_file
from floorline.graders.registry import declared
from floorline.model.settings import Misfit
from floorline.model.suites import Project, Suite
from floorline.project.config import CONFIG, StrPath
from floorline.project.suite_tables import suites_of

NAME = "default"


def ad_hoc_project(
    cases: StrPath,
    outputs: StrPath | None = None,
    *,
    grader: str | None = None,
    options: Mapping[str, Any] | None = None,
    fields: Mapping[str, str | Sequence[str]] | None = None,
    exclude: Mapping[str, Any] | None = None,
    slices: Sequence[str] = (),
    metrics: Sequence[str] = (),
    max_unjudged: int | str | None = None,
    on_missing: str | None = None,
    encoding: str | None = None,
    name: str = NAME,
) -> tuple[Project, Suite]:
    """The project stands in the current folder, and has the one suite `name`."""
    if isinstance(max_unjudged, str) and max_unjudged.isdecimal():
        max_unjudged = int(max_unjudged)
    table = {
        "cases": str(cases),
        "target": outputs and {"outputs": str(outputs)},
        "grader": {**(options or {}), "name": grader or _usual_grader(Path(outputs or cases))},
        "fields": dict(fields or {}),
        "exclude": dict(exclude or {}),
        "slices": slices,
        "metrics": metrics,
        "max_unjudged": max_unjudged,
        "on_missing": on_missing,
        "encoding": encoding,
    }
    if grader and not declared(grader).has_cases and not outputs:
        table |= {"cases": None, "target": {"outputs": str(cases)}}
    try:
        suite = suites_of({name: {key: value for key, value in table.items() if value}})[name]
    except Misfit as misfit:
        problem = Misfit(misfit.keys[2:], misfit.problem, misfit.remedy)
        raise UsageError("bad-setting", str(problem), remedy=misfit.remedy) from None
    return Project(config=Path.cwd().resolve() / CONFIG, suites={name: suite}), suite


def results_by_name(files: Sequence[StrPath]) -> dict[str, StrPath]:
    """Several results of another tool, each under a suite's name that is made from its own."""
    for file in files:
        if not is_harness_file(Path(file), Path.cwd()):
            raise UsageError(
                "bad-setting",
                f"{len(files)} files were given, and {file} is not another tool's results",
                remedy="Give the cases and one file of outputs, or only results that are graded.",
            )
    stems = (re.sub(r"[^a-z0-9_]+", "-", Path(file).stem.lower()).strip("-") for file in files)
    return {
        f"{n}-{stem[-55:]}": file
        for n, (stem, file) in enumerate(zip(stems, files, strict=True), 1)
    }


def _usual_grader(outputs: Path) -> str:
    """Another harness's results are graded already."""
    return "value" if is_harness_file(outputs, Path.cwd()) else "exact"
