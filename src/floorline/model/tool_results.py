"""What `audit`, `prove`, `optimize` and the trend add to a report."""

from typing import Literal

from msgspec import Struct, field

from floorline.model.cases import Spend
from floorline.model.findings import Finding

# Where a repo stands on the ladder.


class Evidence(Struct, frozen=True):
    file: str
    line: int | None
    message: str


class RepoAudit(Struct):
    """`mechanism` is the rung that the files show; `rung` is what is proven. None: no eval."""

    name: str
    rung: int | None
    mechanism: int | None
    evidence: list[Evidence]
    findings: list[Finding]
    next_step: str | None = None


# What `prove` showed of one suite.

Side = Literal["floor", "ceiling"]


class Probe(Struct):
    """One attempt to fool the gate or make it fail, and whether the gate did the right thing.

    `holds` is None where the attempt does not apply, or showed nothing either way.
    """

    name: str
    holds: bool | None
    outcome: str


class Breach(Struct):
    """The attempt to get past one floor or ceiling. `worst` is the furthest value reached.

    Of the slice's `cases`, `can_break` may go wrong in an otherwise perfect run before the limit is
    missed, and `can_break_now` beyond those that the baseline gets wrong.
    """

    slice: str
    metric: str
    side: Side
    limit: float
    worst: float | None
    trips: bool
    cases: int
    can_break: int | None = None
    can_break_now: int | None = None


class Proof(Struct):
    probes: list[Probe]
    limits: list[Breach] = []


# The journal of an `optimize` search.

Fate = Literal[
    "kept",
    "no-gain",
    "loser",
    "unhealthy",
    "broke-floor",
    "out-of-bounds",
    "unchanged",
    "proposer-failed",
    "unfinished",
]


class Gain(Struct, frozen=True):
    """How much better a version is than another on `n` cases, each run `runs` times.

    `gain` is positive when the metric rose or, for cost and tokens, fell. `low` and `high` bound
    its 95% interval. `p` is one-sided: the chance of so large a gain where there is none.
    """

    before: float | None
    after: float | None
    gain: float
    low: float | None
    high: float | None
    p: float
    n: int
    runs: int


class Candidate(Struct, kw_only=True):
    """One proposed edit and its outcome. `diff` and `selection` are against the best version so
    far.

    `version` names the edited files' content. `spend` covers proposing and judging.
    """

    round: int
    version: str
    fate: Fate
    reason: str
    screen: Gain | None = None
    selection: Gain | None = None
    diff: str = ""
    spend: Spend = field(default_factory=Spend)


class Search(Struct, kw_only=True):
    """`parts` counts the cases of each part, and `start` is the original's selection score.

    A candidate is kept with a `p` of at most `threshold`. `final` sets the last one kept against
    the original on the final part; `objection` is any other check that it failed there. `patch` is
    set only for a confirmed gain. `stopped` says why the search ended early.
    """

    suite: str
    metric: str
    parts: dict[str, int]
    threshold: float
    start: float | None = None
    candidates: list[Candidate] = []
    stopped: str | None = None
    final: Gain | None = None
    objection: str | None = None
    spend: Spend = field(default_factory=Spend)
    patch: str | None = None
    applied: bool = False

    @property
    def winner(self) -> Candidate | None:
        return next((each for each in reversed(self.candidates) if each.fate == "kept"), None)


# How a suite's committed figures moved, commit by commit.


class Point(Struct, frozen=True):
    """An overall metric's baseline value and floor, as a commit left them."""

    commit: str
    subject: str
    value: float | None
    floor: float | None


Trend = dict[str, dict[str, list[Point]]]
"""From suite to metric to its points, oldest first."""
