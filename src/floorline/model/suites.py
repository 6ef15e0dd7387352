"""A project and its suites, as floorline.toml describes them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from floorline.model.targets import Command, Lane, SuiteSpec, TargetSpec, Text

Columns = Text | Annotated[list[Text], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Concurrency = Annotated[int, Meta(ge=1, le=10_000)]
Allowance = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(\.\d+)? ?%$")]


class Table(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table of floorline.toml. An unknown key is an error."""


class Fields(Table, frozen=True):
    """The column for each role. None means the column of the role's own name.

    `"a.b"` reaches into JSON; a list makes a composite id or an object.
    """

    id: Columns | None = None
    input: Columns | None = None
    expected: Columns | None = None
    output: Columns | None = None
    trial: Text | None = None
    output_id: Columns | None = None
    rows: Text | None = None


class Corpus(Table, frozen=True):
    """Data outside the cases that the target reads."""

    path: Text | None = None
    env: Annotated[str, Meta(pattern=r"^[^=]+$")] | None = None
    git: Text | None = None
    rev: Text | None = None


class Rehearsal(Table, frozen=True):
    """A patch that must turn the slice `breaks` red."""

    patch: Text
    breaks: Text = "overall"


class GraderSpec(Struct, frozen=True):
    name: str
    options: dict[str, Any] = {}


class SuiteSettings(Table, frozen=True):
    """Every suite key that is a plain value. docs/configuration.md describes each."""

    cases: Text
    fields: Fields = Fields()
    exclude: dict[str, Any] = {}
    metrics: tuple[Text, ...] = ()
    slices: tuple[Text, ...] = ()
    args: dict[str, Any] = {}
    depends_on: tuple[Text, ...] = ()
    corpus: dict[str, Corpus] = {}
    setup: Command | None = None
    max_unjudged: Allowance = 0
    on_missing: Literal["unscored", "fail"] = "unscored"
    timeout: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 3
    trials: Annotated[int, Meta(ge=1, le=1000)] = 1
    confirm: Annotated[int, Meta(ge=1, le=100)] = 3
    false_alarm: Annotated[float, Meta(ge=1e-9, le=0.5)] = 0.01
    margin: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_age_days: Count | None = None
    live_on_pull_request: bool = False
    held_out: bool = False
    never_mention: tuple[Text, ...] = ()
    rehearsals: tuple[Rehearsal, ...] = ()
    gate: bool = True


class Suite(SuiteSettings, frozen=True, kw_only=True):
    """Cases, a target and a grader. An arm is a suite named `suite/arm`."""

    name: str
    target: TargetSpec
    grader: GraderSpec
    lane: Lane = "offline"
    concurrency: Concurrency = 1

    @property
    def family(self) -> str:
        """The name without the arm."""
        return self.name.partition("/")[0]

    @property
    def arm(self) -> str | None:
        return self.name.partition("/")[2] or None

    @property
    def seconds_per_case(self) -> float:
        return self.timeout or 60.0

    def allowance(self, cases: int) -> int:
        """How many of `cases` may go without a score."""
        if isinstance(self.max_unjudged, int):
            return self.max_unjudged
        return math.floor(min(float(self.max_unjudged.rstrip(" %")), 100) * cases / 100 + 1e-9)


class Project(Struct, frozen=True, kw_only=True):
    """`config` is the absolute path of floorline.toml; every other path is relative to it."""

    config: Path
    suites: dict[str, Suite]
    dir: str = "evals"
    interpreter: str | None = None

    @property
    def root(self) -> Path:
        return self.config.parent

    @property
    def evals(self) -> Path:
        return self.root / self.dir

    def source_of(self, suite: Suite) -> Suite:
        """The suite whose target makes the outputs that `suite` grades: most often itself."""
        while isinstance(suite.target, SuiteSpec):
            suite = self.suites[suite.target.suite]
        return suite
