"""Everything that the rules and the ladder look at: a repo's runs, and the evals in them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from floorline.errors import DataError
from floorline.model.findings import Finding
from floorline.tools.audit import gitlab
from floorline.tools.audit.evals.harness import Harness, Role
from floorline.tools.audit.evals.search import harnesses_of
from floorline.tools.audit.github import workflows
from floorline.tools.audit.protection import PIPELINE, Protection
from floorline.tools.audit.repo import Place, Repo, unreadable
from floorline.tools.audit.trace import PULL_REQUEST, Call, Caveat, Fault, Job, Reader, Run, Why

_MOST_USES = 2000
_MOST_REPLAYED = 50_000


@dataclass(eq=False)
class Use:
    """A harness, as one job runs it on one event."""

    run: Run
    job: Job
    call: Call
    harness: Harness

    @property
    def doubts(self) -> tuple[Caveat, ...]:
        return self.call.doubts + self.harness.doubts

    @property
    def step(self) -> Place:
        """Its place in the CI file."""
        return self.call.trail[0]

    @property
    def before(self) -> list[Call]:
        """What the job runs first."""
        first = self.job.calls.index([*self.call.inner, self.call][0])
        return [call for call in self.job.calls[:first] if call.may_run]

    @cached_property
    def failure(self) -> list[Job]:
        """The jobs as they end when the call fails. For floorline, `cannot judge` must show too."""
        for code in (1, 3) if self.harness.project else (1,):
            jobs = self.run.replay(Fault(self.job.key, self.call, code))
            if not any(job.failed for job in jobs):
                break
        return jobs

    @cached_property
    def red(self) -> list[Job]:
        return turned_red(self.run, self.failure)

    @property
    def losses(self) -> tuple[Caveat, ...]:
        """Why its failure turns nothing red."""
        if self.red:
            return ()
        noted = tuple(
            loss for job in self.failure if job.key == self.job.key for loss in job.losses
        )
        return noted or (Caveat(Why.SWALLOWED, self.call.place, "the script around it"),)


def turned_red(run: Run, replayed: list[Job]) -> list[Job]:
    """The jobs that fail in a replay, and did not fail anyway."""
    return [run.passing[job.key] for job in replayed if job.failed and job.key in run.passing]


@dataclass
class Survey:
    """`protection` is None when none was asked for. `problems` are files that could not be read."""

    repo: Repo
    protection: Protection | None
    runs: list[Run] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)

    def having(self, *roles: Role, event: str | None = None) -> list[Use]:
        """With an event, only those that may run on it."""
        return [
            use
            for use in self.uses
            if use.harness.role in roles
            and (event is None or (use.run.event == event and use.call.may_run))
        ]

    @property
    def gates(self) -> list[Use]:
        """The evals that at least some pull requests run."""
        return self.having(Role.EVAL, event=PULL_REQUEST)

    @property
    def checks(self) -> list[Use]:
        """All that a pull request runs and that the ladder counts on to fail."""
        return self.gates + self.having(
            Role.CHECKS_PUBLISHED, Role.CHECKS_CLAIMS, event=PULL_REQUEST
        )

    def required(self, run: Run, jobs: list[Job]) -> list[str]:
        """Which of these jobs' checks must pass before a merge."""
        names = [PIPELINE] * bool(jobs) if run.is_gitlab else [job.name for job in jobs]
        names += [run.place.file] if jobs else []  # a ruleset can require a whole workflow
        return [name for name in names if self.protection and name in self.protection.required]

    @cached_property
    def unguarded(self) -> dict[Job, Job]:
        """For a job, an earlier one whose failure skips it and yet lets the merge through."""
        found: dict[Job, Job] = {}
        for run in dict.fromkeys(use.run for use in self.checks):
            for job in run.jobs:  # each comes after those that it needs
                direct = (need for need in job.needs if not self._blocks(run, need))
                further = (found[need] for need in job.needs if need in found)
                if need := next(direct, None) or next(further, None):
                    found[job] = need
        return found

    def _blocks(self, run: Run, job: Job) -> bool:
        """If the required checks are unknown, it is enough that a later job reports the failure."""
        red = turned_red(run, run.replay(Fault(job.key)))
        if self.protection and self.protection.required:
            return bool(self.required(run, red))
        return len(red) > 1


def survey_of(repo: Repo, protection: Protection | None) -> Survey:
    survey, reader = Survey(repo, protection), Reader(repo)
    players = dict.fromkeys(workflows.workflow_files(repo), workflows.runs_of)
    if (repo.root / gitlab.FILE).exists():
        players[gitlab.FILE] = gitlab.runs_of
    for file, runs_of in players.items():
        try:
            runs = runs_of(reader, file)
            uses = list(_uses(runs, repo, file))
            _replay(uses, file)
        except DataError as error:
            survey.problems.append(Finding.from_error(error))
        except RecursionError:
            survey.problems.append(Finding.from_error(unreadable(file, None, "nests too deeply")))
        else:
            survey.runs += runs
            survey.uses += uses
    survey.problems += [
        Finding.note(
            "not-followed",
            f"{place}: {what}",
            "The audit gives no credit for what it cannot follow. Check it by hand.",
            file=place.file,
            line=place.line,
        )
        for place, what in sorted(reader.unfollowed.items())
    ]
    return survey


def _uses(runs: list[Run], repo: Repo, file: str) -> Iterator[Use]:
    known: dict[object, list[Harness]] = {}
    count = 0
    counted: set[Call] = set()
    for run, job, call in ((r, j, c) for r in runs for j in r.jobs for c in j.calls + j.tasks):
        if counted.intersection(call.inner):  # a task is judged by its name only as a last resort
            continue
        key = call.argv, call.trail, call.cwd, frozenset(call.env.items())
        if key not in known:
            known[key] = harnesses_of(call, repo)
        for harness in known[key]:
            counted.update(call.inner or [call])
            use, count = Use(run, job, call, harness), count + 1
            if count > _MOST_USES:
                raise unreadable(file, None, f"runs more than {_MOST_USES:,} evals")
            yield use


def _replay(uses: list[Use], file: str) -> None:
    """Done now, so that any error names this file. Each eval simulates its whole job again."""
    gates = [use for use in uses if use.run.event == PULL_REQUEST and use.call.may_run]
    if sum(len(use.job.calls) for use in gates) > _MOST_REPLAYED:
        what = f"takes more than {_MOST_REPLAYED:,} commands to simulate a failure of each eval"
        raise unreadable(file, None, what)
    for use in gates:
        _ = use.failure
