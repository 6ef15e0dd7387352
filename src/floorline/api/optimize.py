"""`optimize`: search for a better prompt, and confirm the gain on unseen cases."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import msgspec

from floorline.errors import DataError, UsageError
from floorline.gates.report import reported
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.suites import Project, Suite
from floorline.model.targets import ModelSpec
from floorline.project.config import StrPath, load_project
from floorline.project.suites import LoadedProject
from floorline.runs.job import RunFlags, RunOptions
from floorline.tools.optimize.plan import one_suite, plan_of
from floorline.tools.optimize.scope import scope_of
from floorline.tools.optimize.search import Settings, search_with

MOST_ROUNDS = 10_000


def optimize(
    suite: str,
    *,
    edit: StrPath | Sequence[StrPath],
    metric: str | None = None,
    proposer: str | Sequence[str] | None = None,
    model: str | None = None,
    model_options: Mapping[str, Any] | None = None,
    gepa: bool = False,
    rounds: int = 10,
    max_calls: int | None = None,
    max_cost: float | None = None,
    proposer_timeout: float = 1800.0,
    held_out: str | None = None,
    apply: bool = False,
    config: StrPath | None = None,
    **flags: Unpack[RunFlags],
) -> Report:
    """Have a `proposer` command or a `model` change the files in `edit`, and judge each change.

    `report.improved` is true only for a gain that was confirmed on cases which the search never
    saw. `max_calls` and `max_cost` cover the whole search, and default to the suite's.
    """
    project = load_project(config)
    written = one_suite(project, suite)
    paths = [edit] if isinstance(edit, str | os.PathLike) else list(edit)
    _check_numbers(paths, rounds, proposer_timeout, max_calls, max_cost)
    settings = Settings(
        proposer=_proposer(proposer, model, model_options or {}, gepa, project.source_of(written)),
        gepa=gepa,
        timeout=proposer_timeout,
        max_calls=written.max_calls if max_calls is None else max_calls,
        max_cost=written.max_cost if max_cost is None else max_cost,
        apply=apply,
    )
    project = _unlimited(project, written)
    chosen = project.suites[written.name]
    held = None if held_out is None else one_suite(project, held_out)

    def work() -> Report:
        try:
            loader, how = LoadedProject(project, flags.get("release")), RunOptions(**flags)
            plan = plan_of(loader, how, chosen, held, scope_of(loader, paths), metric, rounds)
            return search_with(loader, how, plan, settings)
        except DataError as error:
            report = Report.of("optimize", [Finding.from_error(error, chosen.name)])
            report.improved = False
            return report

    return reported("optimize", project.root, work, project.config)


def _unlimited(project: Project, suite: Suite) -> Project:
    """Removes the suite's budget, which now applies to the search as a whole."""
    freed = msgspec.structs.replace(suite, max_calls=None, max_cost=None)
    return msgspec.structs.replace(project, suites=project.suites | {suite.name: freed})


def _proposer(
    command: str | Sequence[str] | None,
    model: str | None,
    options: Mapping[str, Any],
    gepa: bool,
    source: Suite,
) -> str | list[str] | ModelSpec:
    if model and not command:
        from floorline.tools.optimize.proposers.model import model_spec

        return model_spec(model, options, source.target)
    if model or not command or gepa or options:
        raise UsageError(
            "bad-setting",
            "give either --proposer, or --model with any --model-option and --gepa",
            remedy='For example --proposer "python propose.py", or --model openai:NAME --live.',
        )
    return command if isinstance(command, str) else list(command)


def _check_numbers(
    paths: Sequence[StrPath], rounds: int, timeout: float, calls: int | None, cost: float | None
) -> None:
    for holds, problem in (
        (paths, "--edit must name a file or a folder"),
        (1 <= rounds <= MOST_ROUNDS, f"--rounds must be from 1 to {MOST_ROUNDS:,}"),
        (0 < timeout <= 1e6, "--proposer-timeout must be a number of seconds above 0"),
        (calls is None or calls >= 0, "--max-calls cannot be negative"),
        (cost is None or 0 <= cost < math.inf, "--max-cost must be a number, 0 or more"),
    ):
        if not holds:
            raise UsageError("bad-setting", problem, remedy="See `floorline optimize --help`.")
