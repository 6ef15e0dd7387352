"""A project and its suites, as floorline.toml describes them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from floorline.model.settings import Needs, Weaker, setting
from floorline.model.targets import (
    SEED,
    Command,
    Lane,
    SuiteSpec,
    TargetSpec,
    Text,
    UserSpec,
    filled,
)

Columns = Text | Annotated[list[Text], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Concurrency = Annotated[int, Meta(ge=1, le=10_000)]
USUAL_CONCURRENCY = {"offline": 1, "live": 8}
Allowance = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(\.\d+)? ?%$")]


class Table(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table of floorline.toml. An unknown key is an error."""


class Fields(Table, frozen=True):
    """The column for each role. None means the column of the role's own name.

    `"a.b"` reaches into JSON; a list makes a composite id or an object. `header` and
    `output_header` name the columns, in order, of a file that has no header.
    """

    id: Columns | None = None
    input: Columns | None = None
    expected: Columns | None = None
    output: Columns | None = None
    context: Columns | None = None
    trial: Text | None = None
    output_id: Columns | None = None
    rows: Text | None = None
    header: Columns | None = None
    output_header: Columns | None = None


class GraderFields(Table, frozen=True):
    """What one grader reads: a path into the output, its gold's column, a judge's context."""

    output: Columns | None = None
    expected: Columns | None = None
    context: Columns | None = None


def names_of(columns: Columns | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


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


SEVERAL = "(several)"


class GraderSpec(Struct, frozen=True):
    """One grader, or under the name `SEVERAL` the `parts` that a suite's `graders` lists."""

    name: str
    options: dict[str, Any] = {}
    fields: GraderFields = GraderFields()
    parts: "dict[str, GraderSpec]" = {}

    def each(self) -> "dict[str, GraderSpec]":
        """The plain graders by name. A suite's only grader is named ""."""
        return self.parts or {"": self}

    def paths(self, role: str) -> tuple[str, ...]:
        """What any of them reads as its `output`, `expected` or `context`."""
        named = (getattr(spec.fields, role) for spec in self.each().values())
        return tuple(dict.fromkeys(path for columns in named for path in names_of(columns)))


class SuiteSettings(Table, frozen=True):
    """Every suite key that is a plain value."""

    cases: Annotated[
        Text | Annotated[tuple[Text, ...], Meta(min_length=1)],
        setting(
            "The gold: a file, a glob or a list of them, relative to floorline.toml.",
            Weaker.BY_EFFECT,
            Needs.CHECKED,
        ),
    ]
    encoding: Annotated[
        Text | None,
        setting(
            'The encoding of files that are not Unicode, such as "gbk".',
            Weaker.BY_EFFECT,
            Needs.NOTHING,
        ),
    ] = None
    fields: Annotated[
        Fields,
        setting(
            "The columns for id, input, expected and output, where they have other names.",
            Weaker.BY_EFFECT,
            Needs.CHECKED,
        ),
    ] = Fields()
    exclude: Annotated[
        dict[str, Any],
        setting('Rows that are not cases: { label = ["na"] }.', Weaker.BY_EFFECT, Needs.CHECKED),
    ] = {}
    metrics: Annotated[
        tuple[Text, ...],
        setting(
            "What to report and calibrate. By default the grader's.", Weaker.NEVER, Needs.NOTHING
        ),
    ] = ()
    custom_metrics: Annotated[
        dict[Text, Annotated[str, Meta(pattern=r"^.+:.+$")]],
        setting(
            'Metrics of your own, as NAME = "module:function" of (expected, outputs).',
            Weaker.NARROWED,
            Needs.CHECKED,
        ),
    ] = {}
    lower_is_better: Annotated[
        tuple[Text, ...],
        setting(
            "Your own metrics, parts and scores for which lower is better.",
            Weaker.BY_EFFECT,
            Needs.CHECKED,
        ),
    ] = ()
    slices: Annotated[
        tuple[Text, ...],
        setting(
            "Columns whose values each get their own metrics and floors.",
            Weaker.NEVER,
            Needs.CHECKED,
        ),
    ] = ()
    args: Annotated[
        dict[str, Any],
        setting(
            "Keyword arguments for a Python target, or {name} values for any other.",
            Weaker.NEVER,
            Needs.PLACEHOLDER,
            shapes_outputs=True,
        ),
    ] = {}
    depends_on: Annotated[
        tuple[Text, ...],
        setting(
            "Globs of the files whose change makes a recording stale.",
            Weaker.BY_EFFECT,
            Needs.OWN_RECORDING,
            guards=Needs.RECORDING,
        ),
    ] = ()
    corpus: Annotated[
        dict[str, Corpus],
        setting("Data outside the cases that the target reads.", Weaker.BY_EFFECT, Needs.NOTHING),
    ] = {}
    setup: Annotated[
        Command | None,
        setting(
            "A command that is run once before a run.",
            Weaker.NEVER,
            Needs.START,
            shapes_outputs=True,
        ),
    ] = None
    seeds: Annotated[
        bool,
        setting(
            "Give each run its own {seed} and FLOORLINE_SEED, and run `setup` before each.",
            Weaker.NEVER,
            Needs.CHECKED,
            shapes_outputs=True,
        ),
    ] = False
    batch: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        setting(
            "A Python target gets a list of up to this many inputs, and gives a list.",
            Weaker.NEVER,
            Needs.CHECKED,
            shapes_outputs=True,
        ),
    ] = None
    user: Annotated[
        UserSpec | None,
        setting(
            "A model that plays the user, from each case's goal and persona.",
            Weaker.CHANGED,
            Needs.CHECKED,
        ),
    ] = None
    max_unjudged: Annotated[
        Allowance,
        setting(
            'How many cases may have no score: a count, or "2%".', Weaker.BY_EFFECT, Needs.CASES
        ),
    ] = 0
    on_missing: Annotated[
        Literal["unscored", "fail"],
        setting('With "fail", a missing output is scored as wrong.', Weaker.RAISED, Needs.NOTHING),
    ] = "unscored"
    timeout: Annotated[
        Annotated[float, Meta(gt=0, le=1_000_000)] | None,
        setting(
            "The timeout in seconds for one case, or one `batch`. By default 60.",
            Weaker.NEVER,
            Needs.WORK,
        ),
    ] = None
    retries: Annotated[
        int,
        Meta(ge=0, le=100),
        setting(
            "Retries after a transient error. A wrong answer is never retried.",
            Weaker.NEVER,
            Needs.NETWORK,
        ),
    ] = 3
    trials: Annotated[
        int,
        Meta(ge=1, le=1000),
        setting(
            "Attempts at each case in a run, for pass@K and pass^K.",
            Weaker.NEVER,
            Needs.CHECKED,
            shapes_outputs=True,
        ),
    ] = 1
    confirm: Annotated[
        int,
        Meta(ge=1, le=100),
        setting(
            "After a run misses a measured floor, how many runs in all are averaged.",
            Weaker.LOWERED,
            Needs.REPEATS,
            matters="measured",
        ),
    ] = 3
    fail_on: Annotated[
        Literal["floor", "worse"],
        setting(
            'With "worse", a missed measured floor fails only if the drop is significant.',
            Weaker.RAISED,
            Needs.GATE,
            Needs.MEASURED_FLOOR,
            matters="measured",
        ),
    ] = "floor"
    must_not_break: Annotated[
        bool | tuple[Text, ...],
        setting(
            "Fail if a case that always passed now keeps failing: true, or slices such as "
            "tags=critical.",
            Weaker.NARROWED,
            Needs.GATE,
        ),
    ] = False
    against_base: Annotated[
        bool,
        setting(
            "Run the base commit's code too, and fail if this change is worse.",
            Weaker.LOWERED,
            Needs.GATE,
        ),
    ] = False
    false_alarm: Annotated[
        float,
        Meta(ge=1e-9, le=0.5),
        setting(
            "The chance that the suite fails on noise alone.",
            Weaker.LOWERED,
            Needs.CHANCE,
            matters="measured",
        ),
    ] = 0.01
    margin: Annotated[
        float,
        Meta(ge=0, lt=1),
        setting("An extra margin under every measured floor.", Weaker.NEVER, Needs.MEASURED_FLOOR),
    ] = 0.0
    max_cost: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        setting(
            "Stop a run before it spends more than this.",
            Weaker.NEVER,
            Needs.CALLS,
            guards=Needs.PAID_FEEDER,
        ),
    ] = None
    max_calls: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        setting(
            "Stop a run before it makes more calls than this.",
            Weaker.NEVER,
            Needs.CALLS,
            guards=Needs.PAID_FEEDER,
        ),
    ] = None
    max_age_days: Annotated[
        Count | None,
        setting(
            "The maximum age of a live suite's recording.",
            Weaker.RAISED,
            Needs.LIVE,
            guards=Needs.RECORDING,
            matters="feeds",
        ),
    ] = None
    min_kappa: Annotated[
        Annotated[float, Meta(ge=0, le=1)],
        setting(
            "Give no verdict unless the grader agrees this well with people's labels.",
            Weaker.LOWERED,
            Needs.NOTHING,
        ),
    ] = 0.0
    live_on_pull_request: Annotated[
        bool, setting("Let this live suite run on a pull request.", Weaker.NEVER, Needs.LIVE)
    ] = False
    held_out: Annotated[
        bool, setting("Run only when named, and count each use.", Weaker.RAISED, Needs.NOTHING)
    ] = False
    never_mention: Annotated[
        tuple[Text, ...],
        setting(
            "Words that the prompts must not give away.",
            Weaker.NARROWED,
            Needs.PROMPTS,
            guards=Needs.NOTHING,
        ),
    ] = ()
    rehearsals: Annotated[
        tuple[Rehearsal, ...],
        setting(
            "Patches that must make the gate fail; `floorline prove` tries them.",
            Weaker.NARROWED,
            Needs.NOTHING,
        ),
    ] = ()
    redact: Annotated[
        tuple[Text, ...],
        setting(
            'What to hide in all that is stored or printed: "email", "phone", "card", a pattern, '
            "or module:function.",
            Weaker.NEVER,
            Needs.NOTHING,
        ),
    ] = ()
    store: Annotated[
        Literal["outputs", "scores"],
        setting(
            'With "scores", the baseline contains grades and no output.',
            Weaker.NEVER,
            Needs.NOTHING,
        ),
    ] = "outputs"
    gate: Annotated[
        bool,
        setting(
            "With false, the suite is reported and never judged.", Weaker.LOWERED, Needs.NOTHING
        ),
    ] = True


class Suite(SuiteSettings, frozen=True, kw_only=True):
    """Cases, a target and a grader. An arm is a suite named `suite/arm`."""

    name: str
    target: Annotated[
        TargetSpec,
        setting(
            "The system under test. With none, the `output` field of the cases is graded.",
            Weaker.BY_EFFECT,
            Needs.NOTHING,
        ),
    ]
    grader: Annotated[
        GraderSpec,
        setting(
            "A grader's name, a table with its options, or module:Name.",
            Weaker.BY_EFFECT,
            Needs.NOTHING,
        ),
    ]
    lane: Annotated[
        Lane,
        setting(
            "A live suite costs money, and runs only under --live.", Weaker.BY_EFFECT, Needs.NOTHING
        ),
    ] = "offline"
    concurrency: Annotated[
        Concurrency,
        setting(
            "Cases in flight at once. By default 1 offline and 8 live.",
            Weaker.NEVER,
            Needs.WORK_BY_CASE,
        ),
    ] = 1

    @property
    def family(self) -> str:
        """The name without the arm."""
        return self.name.partition("/")[0]

    @property
    def arm(self) -> str | None:
        return self.name.partition("/")[2] or None

    @property
    def gold_entries(self) -> tuple[str, ...]:
        """The files and globs of `cases`."""
        return (self.cases,) if isinstance(self.cases, str) else self.cases

    @property
    def gold_name(self) -> str:
        """`cases`, as it is written in a message."""
        return ", ".join(self.gold_entries)

    @property
    def case_fields(self) -> tuple[str, ...]:
        """The fields of a case that shape its output, besides the input."""
        return (*self.target.case_fields, *(("goal", "persona") if self.user else ()))

    @property
    def guarded_slices(self) -> tuple[str, ...]:
        """Those that `must_not_break` names."""
        return ("overall",) if self.must_not_break is True else self.must_not_break or ()

    @property
    def seconds_per_case(self) -> float:
        return self.timeout or 60.0

    def with_seed(self, seed: int) -> "Suite":
        """The suite for one run. A function gets the seed as an argument only if `args` say so."""
        own = {SEED: seed}
        args = filled(self.args, own) | ({} if self.target.takes_keywords else own)
        return structs.replace(self, args=args, target=self.target.with_seed(seed))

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
    env_file: Path | None = None
    """Absolute, so that a scratch copy of the project finds it too."""
    in_memory: dict[str, Any] = {}
    """Tables and graders that the caller gave as objects, by the names that its suites use."""
    arm_keys: dict[str, tuple[str, ...]] = {}
    """The keys that each arm's own table sets."""
    heirs: dict[str, str] = {}
    """Each arm that inherits the floors and baseline of its suite, and that suite's name."""

    @property
    def root(self) -> Path:
        return self.config.parent

    @property
    def evals(self) -> Path:
        return self.root / self.dir

    def chain(self, suite: Suite) -> list[Suite]:
        """The suite, then in turn each one whose outputs it grades."""
        if isinstance(suite.target, SuiteSpec):
            return [suite, *self.chain(self.suites[suite.target.suite])]
        return [suite]

    def source_of(self, suite: Suite) -> Suite:
        """The suite whose target makes the outputs that `suite` grades: most often itself."""
        return self.chain(suite)[-1]

    def payer(self, suite: Suite) -> Suite | None:
        """The nearest suite of the chain that is live, and so costs money."""
        return next((link for link in self.chain(suite) if link.lane == "live"), None)
