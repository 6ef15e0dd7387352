"""Where a suite's runs come from. A plan is data: the executor carries it out, or counts it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec

from floorline.model.cases import Case, Records, Run
from floorline.project.concealed import is_current, needs_new_output
from floorline.project.suites import LoadedSuite
from floorline.runs.job import UNMADE

Reuse = Literal["none", "live", "all"]
"""Whose recorded runs are kept as a command's first runs, if their fingerprint is unchanged."""


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """The run with this `number` in a command, over `cases`.

    `have` are the records in hand, and `ask` the cases that still need an output. Those come from
    the target, from a file, or from the run of the `feeder` suite. With `cache`, an earlier
    command's records may stand in for calls. With `observe` off, nothing at all is called.
    `seed` is for the suites of its chain that have `seeds`.
    """

    loaded: LoadedSuite
    number: int
    kind: Literal["replayed", "offered", "fresh", "topped-up"]
    cases: Sequence[Case]
    have: Run | None = None
    ask: Sequence[Case] = ()
    feeder: "PlannedRun | None" = None
    cache: bool = False
    observe: bool = True
    seed: int = 0


@dataclass(frozen=True)
class RunPlan:
    """A suite's first runs. With `can_repeat`, a rule may ask for more."""

    loaded: LoadedSuite
    runs: Sequence[PlannedRun]
    can_repeat: bool = False
    reuse: Reuse = "none"

    def another(self, number: int, cases: Sequence[Case] | None = None) -> PlannedRun:
        """Never from the cache: a repeat must be a new draw."""
        return fresh_run(self.loaded, number, cases, reuse=self.reuse)


def replayed(loaded: LoadedSuite, runs: Sequence[Run], *, observe: bool = False) -> RunPlan:
    """Recorded runs stand in for the target."""
    planned = [
        PlannedRun(
            loaded=loaded, number=n, kind="replayed", cases=loaded.cases, have=run, observe=observe
        )
        for n, run in enumerate(runs)
    ]
    return RunPlan(loaded, planned)


def offered(loaded: LoadedSuite, runs: Sequence[Run], start: int = 0) -> RunPlan:
    """The runs that `--from` gave, as the command's runs from number `start` on."""
    planned = [
        PlannedRun(loaded=loaded, number=n, kind="offered", cases=loaded.cases, have=run)
        for n, run in enumerate(runs, start)
    ]
    return RunPlan(loaded, planned)


def fresh(
    loaded: LoadedSuite,
    numbers: Iterable[int] = (0,),
    *,
    reuse: Reuse = "none",
    cache: bool = False,
) -> RunPlan:
    runs = [fresh_run(loaded, number, reuse=reuse, cache=cache) for number in numbers]
    return RunPlan(loaded, runs, loaded.can_repeat, reuse)


def kept_runs(loaded: LoadedSuite, reuse: Reuse) -> Sequence[Run]:
    """The recorded runs that a command builds on."""
    is_kept = reuse == "all" or (reuse == "live" and loaded.suite.lane == "live")
    baseline = loaded.current_baseline if is_kept else None
    return baseline.runs if baseline else ()


def fresh_run(
    loaded: LoadedSuite,
    number: int,
    cases: Sequence[Case] | None = None,
    *,
    reuse: Reuse = "none",
    cache: bool = False,
    seed: int | None = None,
) -> PlannedRun:
    """A new run, or under `reuse` the recorded run of that number with what it lacks."""
    seed = _seed(loaded, number, reuse) if seed is None else seed
    owns_its_runs = loaded.payer is None or loaded.payer is loaded
    if owns_its_runs and number < len(kept_runs(loaded, reuse)):
        return _with_missing_cases(loaded, number, reuse, seed)
    cases = loaded.cases if cases is None else cases
    feeder = _feeder(loaded, number, cases, reuse, cache, seed)
    return PlannedRun(
        loaded=loaded,
        number=number,
        kind="fresh",
        cases=cases,
        ask=cases,
        feeder=feeder,
        cache=cache,
        seed=seed,
    )


def _seed(loaded: LoadedSuite, number: int, reuse: Reuse) -> int:
    """The run's number, so that a gate of an unchanged system repeats runs of its calibration.

    A recorded run keeps its seed, and those added to a recording get ones that it lacks.
    """
    kept = kept_runs(loaded.payer or loaded, reuse)
    seeds = [run.origin.seed or 0 for run in kept]
    return seeds[number] if number < len(kept) else max(seeds, default=-1) + 1 + number - len(kept)


def _feeder(
    loaded: LoadedSuite, number: int, cases: Sequence[Case], reuse: Reuse, cache: bool, seed: int
) -> PlannedRun | None:
    source, theirs = loaded.source, None
    if source is None:
        return None
    if cases is not loaded.cases:
        wanted = {case.id for case in cases}
        theirs = [case for case in source.cases if case.id in wanted]
    cache = cache and source.payer is not None
    return fresh_run(source, number, theirs, reuse=reuse, cache=cache, seed=seed)


def _with_missing_cases(loaded: LoadedSuite, number: int, reuse: Reuse, seed: int) -> PlannedRun:
    """Asks only for the cases that the recorded run lacks, or got another input for."""
    baseline = loaded.current_baseline
    assert baseline is not None
    old = baseline.runs[number]
    same = {case for case, now in loaded.inputs.items() if baseline.has_input(case, now)}
    same -= set(loaded.other_outputs(old))
    is_lost = partial(needs_new_output, loaded)
    same -= {c.id for c in loaded.cases if any(is_lost(c, r) for r in old.records.get(c.id, ()))}
    records = {case: trials for case, trials in old.records.items() if case in same}
    ask = [case for case in loaded.cases if case.id not in same]
    return PlannedRun(
        loaded=loaded,
        number=number,
        kind="topped-up",
        cases=loaded.cases,
        have=msgspec.structs.replace(old, records=records),
        ask=ask,
        feeder=_feeder(loaded, number, loaded.cases, reuse, cache=False, seed=seed)
        if ask
        else None,
        seed=seed,
    )


def unobserved(loaded: LoadedSuite, cases: Sequence[Case], records: Records) -> list[Case]:
    """The cases with a record that lacks what today's grader needs to have observed."""
    current = partial(is_current, loaded)
    return [
        case
        for case in cases
        if any(r is UNMADE or not current(case, r) for r in records.get(case.id, ()))
    ]
