"""The result of simulating a pipeline: its jobs, and the commands that each would run."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from floorline.tools.audit.expressions import FORK, KEY, LABEL, PATHS, Truth, Unknown, readable
from floorline.tools.audit.repo import Place, Repo, Table, read_yaml, unreadable

PULL_REQUEST, MERGE_GROUP, TARGET = "pull_request", "merge_group", "pull_request_target"
MOST_COMMANDS = 50_000
MOST_DEPTH = 12


class Why(Enum):
    """Why a command may not run, or why its failure may not show."""

    NEVER = auto()
    CONDITION = auto()
    KEY = auto()
    LABEL = auto()
    PATHS = auto()
    FORK = auto()
    FILTER = auto()
    MANUAL = auto()
    ALLOWED = auto()
    SWALLOWED = auto()
    PIPE = auto()


@dataclass(frozen=True)
class Caveat:
    """`text` quotes the condition or the construct."""

    why: Why
    place: Place
    text: str


def doubts_of(truth: Truth, place: Place, text: str) -> tuple[Caveat, ...]:
    """What stands between a condition and the code under it."""
    text = " ".join(readable(text).split())[:160]
    if not isinstance(truth, Unknown):
        return () if truth else (Caveat(Why.NEVER, place, text),)
    named = {KEY: Why.KEY, LABEL: Why.LABEL, PATHS: Why.PATHS, FORK: Why.FORK}
    whys = [why for cause, why in named.items() if cause in truth.causes]
    return tuple(Caveat(why, place, text) for why in whys or [Why.CONDITION])


@dataclass(frozen=True, eq=False)
class Call:
    """One command. `trail` goes from the CI file, through scripts, to the command itself.

    An action is the call `uses NAME`, with its inputs in `env` under their own names. `writes`
    are the files that its output is redirected to; `step` is the name of the step. A script or
    a task that was followed has the calls that it led to as `inner`. `wrapper` is what it was run
    with, as `pdm run`.
    """

    argv: tuple[str, ...]
    trail: tuple[Place, ...]
    cwd: str
    env: Mapping[str, str]
    doubts: tuple[Caveat, ...]
    step: str = ""
    stdin: str = ""
    writes: tuple[str, ...] = ()
    inner: tuple["Call", ...] = ()
    wrapper: str = ""

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0]).removesuffix(".exe")

    @property
    def action(self) -> str:
        """`owner/name`, without the version; empty for a command."""
        return self.argv[1].partition("@")[0].lower() if self.argv[0] == "uses" else ""

    @property
    def place(self) -> Place:
        return self.trail[-1]

    @property
    def may_run(self) -> bool:
        return all(doubt.why is not Why.NEVER for doubt in self.doubts)

    def __str__(self) -> str:
        text = " ".join(readable(" ".join(self.argv)).split())
        return text if len(text) <= 90 else text[:87] + "..."


@dataclass(frozen=True)
class Fault:
    """Suppose that this call of this job exits with this code; with no call, the job fails."""

    job: str
    call: Call | None = None
    code: int = 1

    def strikes(self, job: "Job", call: Call | None) -> bool:
        if self.call is None or call is None:
            return self.job == job.key and self.call is call
        return (self.job, self.call.trail, self.call.argv) == (job.key, call.trail, call.argv)


@dataclass(eq=False)
class Job:
    """One job, or one leg of a matrix, on one event. `name` is the name of its check.

    It waits for the jobs that it `follows`; `needs` are those whose failure skips it. `losses`
    tell where a simulated failure was lost. `tasks` are the calls that were followed into others.
    """

    name: str
    place: Place
    doubts: tuple[Caveat, ...] = ()
    needs: list["Job"] = field(default_factory=list)
    needs_place: Place | None = None
    follows: list["Job"] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    tasks: list[Call] = field(default_factory=list)
    failed: bool = False
    losses: tuple[Caveat, ...] = ()

    @cached_property
    def key(self) -> str:
        return f"{self.place} {self.name}"


@dataclass(eq=False)
class Run:
    """One CI file on one event. `replay` gives the jobs as they end when one call fails.

    It may leave out those that the failure does not reach, or merely skips.
    """

    event: str
    place: Place
    jobs: list[Job]
    replay: Callable[[Fault], list[Job]]
    is_gitlab: bool = False

    @cached_property
    def passing(self) -> dict[str, Job]:
        return {job.key: job for job in self.jobs if not job.failed}


@dataclass
class Reader:
    """What every player shares: the checkout, a limit on work, and what it could not follow."""

    repo: Repo
    unfollowed: dict[Place, str] = field(default_factory=dict)
    documents: dict[str, Table] = field(default_factory=dict)
    spent: int = 0

    def document(self, file: str) -> Table:
        """Raises DataError."""
        if file not in self.documents:
            self.documents[file] = read_yaml(self.repo.text(file), file)
        return self.documents[file]

    def spend(self, place: Place, amount: int = 1) -> None:
        self.spent += amount
        if self.spent > MOST_COMMANDS:
            raise unreadable(place.file, place.line, f"expands past {MOST_COMMANDS:,} commands")
