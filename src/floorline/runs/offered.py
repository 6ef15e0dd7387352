"""The runs that `--from` offers: saved runs, shards of them, and plain outputs files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, counted, listed
from floorline.model.cases import Record, Run, Source
from floorline.model.suites import Project, Suite
from floorline.project.config import StrPath
from floorline.project.fingerprints import changes, observed
from floorline.project.outputs import load_outputs
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved
from floorline.project.suites import LoadedSuite
from floorline.project.totals import run_files
from floorline.runs.shards import merge


@dataclass(frozen=True)
class Offered:
    """A saved run names its suite. A plain file is offered to every suite that is asked for."""

    saved: list[SavedRun] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @classmethod
    def read(cls, given: StrPath | Sequence[StrPath], project: Project) -> "Offered":
        named = [given] if isinstance(given, str | os.PathLike) else given
        paths = [Path(path).absolute() for path in named]
        files = [path for path in paths if not is_saved_run(path)]
        saved = [run for p in paths if p not in files for run in load_saved(p, project.root)]
        if foreign := sorted({run.suite for run in saved} - project.suites.keys()):
            raise DataError(
                "foreign-run",
                f"--from contains a run of {listed(foreign)}, which this project does not have",
                remedy="Give it runs that were saved from this project's suites.",
            )
        return cls(merge(saved), files)

    def link_for(self, chain: Sequence[Suite]) -> Suite | None:
        """The nearest suite of a chain that there are runs for."""
        names = {run.suite for run in self.saved}
        return next((link for link in chain if self.files or link.name in names), None)

    def check_one_system(self, project: Project, suites: Sequence[Suite]) -> None:
        """One plain file cannot be the outputs of two different targets."""
        sources = (project.source_of(suite) for suite in suites if self.files)
        systems = {digest([s.target.identity(), s.args]): s.name for s in sources if s.target.runs}
        if len(systems) > 1:
            raise DataError(
                "foreign-run",
                "--from has a plain outputs file, which cannot be used for the different targets "
                f"of {listed(systems.values())}",
                remedy="Name the one suite or arm that it came from.",
            )

    def runs(self, loaded: LoadedSuite) -> list[Run]:
        """The runs that stand for this suite's outputs, if any."""
        suite = self.link_for([link.suite for link in loaded.chain])
        if suite is None:
            return []
        link = next(link for link in loaded.chain if link.suite is suite)
        runs = [checked(run, link) for run in self.saved if run.suite == suite.name]
        files = self.files if link.layout.has_cases else run_files(self.files)
        runs += [load_outputs(path, link.gold, link.layout) for path in files]
        refuse_repeats(runs)
        return runs


def checked(saved: SavedRun, loaded: LoadedSuite) -> Run:
    """The run, if it was made by this target from these inputs."""
    changed = [part for part, _, _ in changes(loaded, saved.fingerprint)]
    inputs = [case for case, now in loaded.inputs.items() if saved.inputs.get(case, now) != now]
    if inputs:
        changed.append(f"the input of {counted(len(inputs), 'case')} ({listed(inputs)})")
    if changed:
        raise DataError(
            "stale-run",
            f"the saved run was made with another {listed(changed)}",
            remedy="Save a run from this checkout with `floorline run --save`.",
        )
    source: Source = "cache" if saved.run.source == "cache" else "file"
    records = saved.run.records
    if loaded.suite.on_missing == "fail":  # never a wrong answer: the system was not asked
        unasked = [Record(error="the saved run was made without this case")]
        records = dict.fromkeys(loaded.inputs.keys() - saved.inputs.keys(), unasked) | records
    read = observed(saved.fingerprint)
    return msgspec.structs.replace(saved.run, source=source, records=records, read=read)


def refuse_replays(runs: Sequence[Run]) -> None:
    if any(run.source == "cache" for run in runs):
        raise DataError(
            "repeated-recording",
            "a saved run was replayed from the cache, in whole or in part",
            details=["A replayed run does not count as a separate run."],
            remedy="Save it again with `floorline run --no-cache --save`.",
        )


def refuse_repeats(runs: Sequence[Run]) -> None:
    seeds = [run.origin.seed for run in runs if run.origin.seed is not None]
    if len(set(seeds)) < len(seeds):
        raise DataError(
            "repeated-seed",
            f"{counted(len(seeds), 'run')} were made with only {counted(len(set(seeds)), 'seed')}",
            details=["Runs with the same seed cannot show how much runs differ."],
            remedy=f"Save each run with its own: floorline run --seed {max(seeds) + 1} --save FILE",
        )
    ids = [run.origin.id for run in runs if run.origin.id]
    if len(set(ids)) < len(ids):
        raise DataError(
            "repeated-recording",
            f"{counted(len(ids), 'run')} were given, but only {len(set(ids))} distinct",
            details=["Copies of one file or saved run cannot show how much runs differ."],
            remedy="Give each run once. Separate runs saved by `floorline run --save` count as "
            "separate even when they agree.",
        )
