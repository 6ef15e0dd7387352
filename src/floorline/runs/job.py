"""What the runner is asked to do, and each call on its way through a run."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from msgspec import Struct

from floorline.digests import digest
from floorline.graders.base import Grader
from floorline.model.cases import Case, GoldSet, Record, Records, Spend
from floorline.model.extra import extra_of
from floorline.model.suites import Project, Suite
from floorline.project.fingerprints import input_digests, inputs_given

Progress = Callable[[str, int, int], None]
"""Told a label, the calls done and the calls in all: first with 0 done, last with all."""
Log = Callable[[str], None]

SEED_VARIABLE = "FLOORLINE_SEED"

UNMADE = Record("an output that is yet to be made")
"""The placeholder output of a dry run. Every grader is assumed to need its calls for it."""


class RunFlags(TypedDict, total=False):
    """RunOptions as keyword arguments."""

    live: bool
    resume: bool
    release: str | None
    cache: bool
    scheduler: str | None
    keep: bool
    progress: Progress | None
    log: Log | None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of every command that runs a target.

    `log` is given each line that a target or `setup` prints, from any thread. `journals` gathers
    the files that `--resume` would read, until `journal.forget` removes them.
    """

    live: bool = False
    resume: bool = False
    release: str | None = None
    cache: bool = True
    scheduler: str | None = None
    keep: bool = False
    progress: Progress | None = None
    log: Log | None = None
    journals: list[Path] = field(default_factory=list, compare=False)


@dataclass(frozen=True, kw_only=True)
class Job:
    """`env` is added to the target's environment.

    `fingerprint` digests all that shapes an output, except the case's input. A caller that gives a
    `journal_folder` must ensure that the code is the same when that journal is resumed.
    """

    project: Project
    suite: Suite
    grader: Grader
    gold: GoldSet
    env: Mapping[str, str]
    fingerprint: str
    options: RunOptions
    journal_folder: Path | None = None
    former: Mapping[str, str] = field(default_factory=dict)
    """From a fingerprint to the one under which 0.1.0 kept the same records."""
    seed: int | None = None

    def seeded(self, seed: int) -> "Job":
        """The job of one run. The cache and the journal hold its records apart from others'."""
        if not self.suite.seeds:
            return self
        return dataclasses.replace(
            self,
            suite=self.suite.with_seed(seed),
            env={**self.env, SEED_VARIABLE: str(seed)},
            fingerprint=digest([self.fingerprint, seed]),
            seed=seed,
        )

    @property
    def fingerprints(self) -> list[str]:
        former = self.former.get(self.fingerprint, self.fingerprint)
        return list(dict.fromkeys([self.fingerprint, former]))


class Call(Struct, gc=False):
    """One trial of one case on its way through a run.

    `record` is None until the target has answered. `spend` is all that the trial has used.
    `given` marks a record that the caller supplied, of which only the grader's part is made here.
    `steps` are the finished calls of a conversation that is under way.
    """

    case: Case
    trial: int
    record: Record | None = None
    spend: Spend | None = None
    given: bool = False
    steps: Sequence[Record] = ()

    def accepts(self, earlier: Record, grader: Grader) -> bool:
        """Whether a record from an earlier command can stand for this call.

        An old output can be observed again, but the workspace that it was made in is gone.
        """
        if earlier.error is not None or earlier.output is None:
            return False
        if grader.needs_new_output(self.case, earlier):
            return False
        return self.record is None or (self.given and self.record.output == earlier.output)


def plan(cases: Sequence[Case], given: Records, trials: int) -> list[Call]:
    """A call for each record that is given, and `trials` of them for every other case."""
    calls = []
    for case in cases:
        if case.id in given:
            kept = enumerate(given[case.id])
            calls += [Call(case, trial, record, given=True) for trial, record in kept]
        else:
            for trial in range(trials):
                calls.append(Call(case, trial))
    return calls


def inputs_of(calls: Sequence[Call], job: Job) -> dict[str, Any]:
    """For each case, a value that changes with anything of it that the target gets."""
    cases, suite, root = [call.case for call in calls], job.suite, job.project.root
    if suite.target.has_workspace:
        return input_digests(cases, suite, root)
    return inputs_given(cases, suite, root)


def spend_of(record: Record) -> Spend:
    """What the one call that made this record used."""
    refused = bool(record.extra and extra_of(record).get("refusal"))
    cost = record.cost if record.cost is not None and record.cost >= 0 else None
    return Spend(calls=1, refusals=int(refused), tokens=record.tokens or 0, cost=cost)


def total(spends: Iterable[Spend]) -> Spend:
    """The sum. Its cost is unknown if that of any part with a call in it is."""
    parts = list(spends)
    costs = [part.cost for part in parts if part.calls]
    known = [cost for cost in costs if cost is not None]
    return Spend(
        calls=sum(part.calls for part in parts),
        retries=sum(part.retries for part in parts),
        replayed=sum(part.replayed for part in parts),
        refusals=sum(part.refusals for part in parts),
        tokens=sum(part.tokens for part in parts),
        cost=round(math.fsum(known), 12) if known and len(known) == len(costs) else None,
    )
