"""`run`: run suites and report, judging health only."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import msgspec

from floorline.errors import UsageError, suggest
from floorline.files import shown
from floorline.gates.judgement import Outcome, assess
from floorline.gates.report import attend, conclude, planned, reported
from floorline.gates.scenarios import announce_look
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.saved_runs import SavedRun, Shard, check_destination, save_runs
from floorline.project.selection import Selection, select
from floorline.project.suites import LoadedSuite
from floorline.runs import shards
from floorline.runs.job import RunFlags
from floorline.runs.plan import Supply, opened


def run(
    *suites: str,
    config: StrPath | None = None,
    tiers: Sequence[str] = (),
    cases: Sequence[str] = (),
    save: StrPath | None = None,
    shard: str | None = None,
    dry_run: bool = False,
    strict: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Run the named suites, or all of the unit tier. `cases` are ids; `shard` is `"I/N"`."""
    part = shards.parse(shard) if shard else None
    path = Path(save).absolute() if save else None
    ids = [cases] if isinstance(cases, str) else list(map(str, cases))

    def work() -> Report:
        project = load_project(config)
        if path:
            check_destination(path, project.root)
        with opened(project, flags, dry_run=dry_run) as supply:
            selection = select(project, suites, tiers, supply.tier)
            if not (suites or dry_run or supply.options.live):
                selection = selection.without(lambda s: "live; add --live" * bool(supply.payer(s)))
            selection = _with_cases(supply, selection, ids) if ids else selection
            running = _Running(supply, ids, part, path)
            outcomes = {s.name: attend(supply, s, running.one) for s in selection.suites}
        if dry_run:
            return planned("run", supply, selection, outcomes)
        if path and running.saved:
            save_runs(path, running.saved, project.root)
        report = conclude("run", supply, selection, outcomes, strict=strict)
        report.wrote = [shown(path, project.root)] if path and running.saved else []
        return report

    return reported("run", find_config(config).parent, work)


class _Running:
    def __init__(
        self, supply: Supply, ids: list[str], shard: Shard | None, path: Path | None
    ) -> None:
        self.supply, self.ids, self.shard, self.path = supply, set(ids), shard, path
        self.saved: list[SavedRun] = []

    def one(self, suite: Suite) -> Outcome:
        supply, loaded = self.supply, self._narrowed(self.supply.loaded(suite))
        notes = announce_look(supply, suite, "run", self.path)
        made = supply.run(suite, cases=loaded.cases, replay=supply.payer(suite) is not None)
        if supply.planned is not None:
            return Outcome([])
        if self.path:
            records = {c.id: made.records[c.id] for c in loaded.cases if c.id in made.records}
            kept = msgspec.structs.replace(made, records=records)
            fingerprint = supply.fingerprint(suite)
            self.saved.append(SavedRun(suite.name, fingerprint, loaded.inputs, kept, self.shard))
        if self.shard and not loaded.cases:
            return Outcome(notes)
        outcome = assess(loaded, [made])
        outcome.findings += notes
        return outcome

    def _narrowed(self, loaded: LoadedSuite) -> LoadedSuite:
        """A shard may lose as many cases as the whole: the merged run is what gets judged."""
        cases = [case for case in loaded.cases if case.id in self.ids] if self.ids else loaded.cases
        if self.shard:
            cases = shards.select(cases, self.shard)
        if cases is loaded.cases:
            return loaded
        allowance = loaded.suite.allowance(len(loaded.cases)) if self.shard else 0
        return loaded.narrowed(cases, allowance)


def _with_cases(supply: Supply, selection: Selection, ids: list[str]) -> Selection:
    for suite in selection.suites:
        if any(link.held_out for link in supply.chain(suite)):
            raise UsageError(
                "held-out-case",
                f"{suite.name} is held out, so its cases cannot be run one by one",
                remedy="Run it whole, and debug on cases of another suite.",
            )
    known = {s.name: {case.id for case in supply.loaded(s).cases} for s in selection.suites}
    everyone = set().union(*known.values())
    for case in ids:
        if known and case not in everyone:
            raise UsageError(
                "unknown-case", f'there is no case "{case}"', remedy=suggest(case, everyone)
            )
    return selection.without(lambda s: "has none of those cases" * known[s.name].isdisjoint(ids))
