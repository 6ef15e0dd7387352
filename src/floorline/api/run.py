"""`run`: run suites and show their metrics. Floors are not checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

import msgspec

from floorline.errors import UsageError, suggest
from floorline.files import shown
from floorline.gates.judgement import Judgement, judge
from floorline.gates.report import announce_look, attend, conclude, dry_run_report, reported
from floorline.model.report import Report
from floorline.model.suites import Project
from floorline.project.concealed import concealed_run
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.fingerprints import made_by
from floorline.project.saved_runs import SavedRun, Shard, check_destination, save_runs
from floorline.project.selection import Selection, select
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs import shards
from floorline.runs.executor import Executor
from floorline.runs.job import RunFlags, RunOptions
from floorline.runs.plan import PlannedRun, fresh_run


def run(
    *suites: str,
    config: StrPath | None = None,
    tiers: Sequence[str] = (),
    cases: Sequence[str] = (),
    save: StrPath | None = None,
    shard: str | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    strict: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Run the named suites, or all of the unit tier. `cases` are ids; `shard` is `"I/N"`.

    `seed` is for suites with `seeds`. By default it is 0, as in a gate's first run.
    """
    part = shards.parse(shard) if shard else None
    path = Path(save).absolute() if save else None
    ids = [cases] if isinstance(cases, str) else list(map(str, cases))

    def work() -> Report:
        options = RunOptions(**flags)
        project = load_project(config)
        if path:
            check_destination(path, project.root)
        loader = LoadedProject(project, options.release)
        selection = select(project, suites, tiers, loader.tier)
        if not (suites or dry_run or options.live):
            selection = selection.without(
                lambda s: "live; add --live" if project.payer(s) else None
            )
        selection = _with_cases(loader, selection, ids) if ids else selection
        if seed is not None:
            _check_seed(seed, project, selection)
        request = _Request(set(ids), part, path, seed)
        if dry_run:
            return dry_run_report("run", loader, options, selection, lambda s: [request.plan(s)])
        saved: list[SavedRun] = []
        with Executor(options) as executor:
            one = partial(request.run, executor, saved)
            judgements = {suite.name: attend(loader, suite, one) for suite in selection.suites}
        if path and saved:
            save_runs(path, saved, project.root)
        report = conclude("run", project, executor, selection, judgements, strict=strict)
        wrote = [shown(path, project.root)] if path and saved else []
        return msgspec.structs.replace(report, wrote=wrote)

    found = find_config(config)
    return reported("run", found.parent, work, found)


@dataclass(frozen=True)
class _Request:
    """Which cases to run, and where to save them."""

    ids: set[str]
    shard: Shard | None
    path: Path | None
    seed: int | None

    def plan(self, loaded: LoadedSuite) -> PlannedRun:
        cases = self._narrowed(loaded).cases
        return fresh_run(loaded, 0, cases, cache=loaded.payer is not None, seed=self.seed)

    def run(self, executor: Executor, saved: list[SavedRun], whole: LoadedSuite) -> Judgement:
        notes = announce_look(whole, "run", self.path)
        loaded, made = self._narrowed(whole), executor.run(self.plan(whole))
        if self.path:
            records = {c.id: made.records[c.id] for c in loaded.cases if c.id in made.records}
            kept = concealed_run(whole, msgspec.structs.replace(made, records=records, read={}))
            saved.append(
                SavedRun(loaded.suite.name, made_by(whole, [made]), loaded.inputs, kept, self.shard)
            )
        if self.shard and not loaded.cases:
            return Judgement(notes)
        return judge(loaded, [made], rules=()).plus(notes)

    def _narrowed(self, loaded: LoadedSuite) -> LoadedSuite:
        """A shard gets the whole suite's `max_unjudged`, since the merged run is what is judged."""
        cases = [case for case in loaded.cases if case.id in self.ids] if self.ids else loaded.cases
        if self.shard:
            cases = shards.select(cases, self.shard)
        if cases is loaded.cases:
            return loaded
        allowance = loaded.suite.allowance(len(loaded.cases)) if self.shard else 0
        return loaded.narrowed(cases, allowance)


def _check_seed(seed: int, project: Project, selection: Selection) -> None:
    if type(seed) is not int or not 0 <= seed < 2**31:
        remedy = "Give a whole number from 0 to 2,147,483,647."
        raise UsageError("bad-setting", f"{seed!r} is not a seed", remedy=remedy)
    if not any(project.source_of(suite).seeds for suite in selection.suites):
        remedy = "Set seeds = true in the suite, or leave out --seed."
        raise UsageError("bad-setting", "none of these suites uses a seed", remedy=remedy)


def _with_cases(loader: LoadedProject, selection: Selection, ids: list[str]) -> Selection:
    for suite in selection.suites:
        if any(link.held_out for link in loader.project.chain(suite)):
            raise UsageError(
                "held-out-case",
                f"{suite.name} is held out, so its cases cannot be run one by one",
                remedy="Run the whole suite, and debug on cases of another suite.",
            )
    known = {s.name: {case.id for case in loader.load(s).cases} for s in selection.suites}
    everyone = set().union(*known.values())
    for case in ids:
        if known and case not in everyone:
            raise UsageError(
                "unknown-case", f'there is no case "{case}"', remedy=suggest(case, everyone)
            )
    return selection.without(
        lambda s: "has none of those cases" if known[s.name].isdisjoint(ids) else None
    )
