"""The Grader base class, and grading one record with any grader."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec

from floorline.errors import DataError
from floorline.formats.reasoning import has_marker, without_reasoning
from floorline.graders.support import patterns
from floorline.graders.support.values import as_text, shown
from floorline.metrics.common import common_metric
from floorline.metrics.metric import Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra
from floorline.model.findings import Finding
from floorline.model.grades import Grade, Tier
from floorline.model.plots import Plot
from floorline.model.settings import Weaker, setting
from floorline.model.targets import Command, ModelSpec

Messages = list[dict[str, Any]]
Observed = Literal["output", "workspace"]


class Ran(NamedTuple):
    """A command that has ended. With no `exit_code` it met a limit, and `stopped` says which.

    `stdout` is empty unless it was captured. `printed` is the end of all else that it printed.
    """

    exit_code: int | None
    stopped: str | None
    stdout: str
    printed: str


class Doubt(NamedTuple):
    """A sign that a case was misread. The report has one note for each `code`."""

    code: str
    what: str
    remedy: str


OWN_BASELINE = "baseline"


class Opponent(NamedTuple):
    """A baseline's answers, for a grader that compares. `is_own` if it is this suite's.

    `hide` redacts a text as those answers were, so that neither side has more to show.
    """

    answers: Sequence[tuple[Case, Record]]
    is_own: bool
    hide: Callable[[str], str] = str


class Effects(Protocol):
    """All that `Grader.observe` may do. The run supplies it."""

    def ask(self, messages: Messages, model: ModelSpec | None = None) -> Record:
        """One call to a grader's `model_spec`, within the budget and with retries.

        A call that fails gives an errored record. Only for a grader that observes the output.
        """

    def run(self, command: Command, *, stdin: bytes = b"", capture: bool = False) -> Ran:
        """Run a command within the suite's timeout: in the workspace, if that is what the grader
        observes, or else in a new scratch folder.

        `{python}` is the project's interpreter.
        """

    def restore(self, globs: Sequence[str]) -> list[str]:
        """Put back the files of the workspace that match, and name those that had changed."""


@dataclass(frozen=True, kw_only=True)
class Grader:
    """A subclass's fields are its options, and `grade` does the work.

    `__post_init__` refuses a bad option by raising ValueError. `grade` is given the record with
    its `answer` in place of the output.
    """

    name: ClassVar[str] = ""
    version: ClassVar[int] = 1
    """Raise it whenever an old record could grade differently."""
    tier: ClassVar[Tier] = "unit"
    default_metrics: ClassVar[tuple[str, ...]] = ("score", "pass_rate")
    metric_names: ClassVar[tuple[str, ...]] = ()
    """The spellings that `metric` adds to the common ones, for messages and the docs."""
    gold_columns: ClassVar[tuple[str, ...]] = ()
    """Columns that make up the gold when the cases have no `expected` column."""
    guard_columns: ClassVar[tuple[str, ...]] = ()
    """The gold columns that can only be meant as gold, so ignoring one would hide failures."""
    needs_gold: ClassVar[bool] = True
    """A case with no gold is unscorable, and `grade` is not called for it."""
    has_cases: ClassVar[bool] = True
    """If false, a suite has no `cases` key, and a whole run is graded as one case."""
    by_value: ClassVar[bool] = False
    """The grade depends on nothing but gold and output, so equal pairs are graded once."""
    reads_transcript: ClassVar[bool] = False
    """The output is a whole transcript, which has no one place where the reasoning ends."""

    observes: ClassVar[Observed | None] = None
    """What `observe` looks at, if the grader has that step. An `output` can be looked at
    again later, but a `workspace` only while the target's attempt lasts."""
    asks_model: ClassVar[bool] = False
    """Its options include those of a model, and its suites are in the live lane unless told."""
    reads_context: ClassVar[bool] = False
    """It takes `fields.context`, and finds what that names in the record's `extra`."""
    needs_extra: ClassVar[str | None] = None
    """The extra of floorline that has the libraries which it needs."""
    validator_options: ClassVar[Mapping[str, object]] = {}
    """If it takes `validated_by`: the options implied in the suite that it names."""

    extract: str | None = None
    extract_match: Annotated[
        Literal["first", "last"] | None,
        setting("Which match of `extract` is the answer. By default the first.", Weaker.CHANGED),
    ] = None
    extract_gold: Annotated[
        str | None,
        setting(
            "A pattern for the answer inside gold that also contains a worked solution.",
            Weaker.BY_EFFECT,
        ),
    ] = None
    keep_reasoning: Annotated[
        bool, setting("Grade a model's reasoning along with its answer.", Weaker.CHANGED)
    ] = False

    def answer(self, case: Case, record: Record) -> object:
        """The part of the output that is graded, or None if it has none. Raises TimeoutError."""
        output = record.output
        if record.extra and "steps" in record.extra and not self.reads_transcript:
            output = _without_calls(output)
        said = self.said(case, output)
        if self.extract is None or said is None:
            return said
        return extracted(self.extract, said, last=self.extract_match == "last")

    def said(self, case: Case, output: object) -> object:
        """The output without its reasoning, unless the gold or an option mentions the markers."""
        answer = without_reasoning(output)
        if answer is output or self.keep_reasoning or self.reads_transcript:
            return output
        return output if self.names_markers(case) else answer

    def names_markers(self, case: Case) -> bool:
        if not isinstance(gold := case.expected, str) and without_reasoning(gold) is not gold:
            return True
        return has_marker(f"{self!r} {as_text(case.expected)}".replace("\\", ""))

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        """Signs that a scored case was misread. The record is as the target made it."""
        if self.extract is None or self.extract_match:
            return None
        said = self.said(case, record.output)
        first, last = (extracted(self.extract, said, last=end) for end in (False, True))
        if first == last:
            return None
        return Doubt(
            "several-matches",
            f"`extract` matches {shown(first)} and later {shown(last)}, and the first was graded",
            'Set the grader\'s option extract_match = "last", or "first" if that is right.',
        )

    def grade(self, case: Case, record: Record) -> Grade:
        """Grade a record that has an output and no error.

        The result must be repeatable, so use no network and no clock. It may read files of the
        project, as `anchoring` reads its `gold_folder`.
        """
        raise NotImplementedError

    def ideal(self, case: Case) -> object:
        """A right output, or a whole `Record` where the grader reads more than the output."""
        return case.expected

    def corrupt(self, case: Case) -> list[object]:
        """Wrong outputs (or records), each of which scores less than the ideal one."""
        return ["", "not the answer"]

    def missing(self, case: Case) -> Grade:
        """The grade of a case with no output under `on_missing = "fail"`."""
        return Grade.failed("no output")

    def prepare(self, cases: Sequence[Case]) -> "Grader":
        """Look at the whole gold set once; raise DataError if it is unfit to grade with."""
        return self

    def remarks(self) -> list[Finding]:
        """Notes on what `prepare` found."""
        return []

    def each(self) -> Mapping[str, "Grader"]:
        """The plain graders that it is made of, by name. A suite's only grader is named ""."""
        return {"": self}

    def opponent_name(self) -> str | None:
        """`OWN_BASELINE`, or the arm whose recorded answers it compares new ones with."""
        return None

    def facing(self, opponents: Mapping[str, Opponent]) -> "Grader":
        """The grader with those answers in hand."""
        return self

    def gold(self, case: Case) -> object:
        """All of a case that grading reads, except the input. Editing it weakens the gate."""
        return case.expected

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        """The step with side effects, called during the run. What it yields is added to
        `record.extra`.

        Yield after each paid call. The record is then redacted and kept, so a run that is stopped
        hands it back on `--resume`, and only the remaining calls are made.
        """
        return iter(())

    def is_current(self, case: Case, record: Record) -> bool:
        """False when what `observe` recorded is missing, or answers another question."""
        return True

    def is_due(self, case: Case, record: Record) -> bool:
        """Whether to observe this output, also where an earlier try failed."""
        return not self.is_current(case, record)

    def needs_new_output(self, case: Case, record: Record) -> bool:
        """Whether what the record lacks can be observed only by running the target again."""
        return self.observes != "output" and not self.is_current(case, record)

    def in_workspace(self) -> "Grader | None":
        """The grader, or the part of it, that observes while the target's attempt lasts."""
        return self if self.observes == "workspace" else None

    def model_spec(self) -> ModelSpec | None:
        """The model that `Effects.ask` calls."""
        return None

    def model_calls(self) -> int:
        """The most calls that `observe` makes to it for one record, for dry runs and budgets."""
        return int(self.asks_model)

    def calls_due(self, case: Case, record: Record | None) -> int:
        """Those that `observe` would make for this record; with None, for one yet to be made."""
        return self.model_calls() if record is None or self.is_due(case, record) else 0

    def protected(self) -> Sequence[str]:
        """Globs that `observe` restores. They must match something before an agent is paid for."""
        return ()

    def identity(self) -> dict[str, Any]:
        """What must be the same here and in the suite that `validated_by` names."""
        return {}

    def measures_agreement(self) -> bool:
        """Whether the grader itself is under test, against people's labels."""
        return False

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        """Those of the written options that shape a grade.

        They are shown, so they must contain no secret.
        """
        defaults = {f.name for f in fields(self) if getattr(self, f.name) == f.default}
        return {name: value for name, value in written.items() if name not in defaults}

    def files(self) -> list[str]:
        """Files of the project that shape the grades, such as a judge's criteria."""
        return []

    def metrics(self) -> Sequence[str]:
        """What to report when the suite names no metrics."""
        return self.default_metrics

    def lowering(self, names: Collection[str]) -> "Grader":
        """The grader for a suite in which these metrics are better when lower."""
        return self

    def metrics_in(self, totals: Totals) -> Sequence[str]:
        """What to report when `metrics` gives none, since only the outputs name them."""
        return ()

    def metric(self, name: str) -> Metric | None:
        return common_metric(name)

    def confusion(self, totals: Totals) -> dict[str, dict[str, int]]:
        """From gold label to output label to the number of cases, where there are labels."""
        return {}

    def plots(self, totals: Totals) -> list[Plot]:
        """What the HTML report draws of a run."""
        return []

    def relevant(self, case: Case) -> list[str]:
        """The documents that the gold names, which the suite's corpus must hold."""
        return []

    def gold_folder(self) -> str | None:
        """A folder whose files are gold too, so that editing one weakens the gate."""
        return None


UNSCORED = Grade("unscored", reason="no output")
_NO_GOLD = Grade.unscorable("the case has no gold")


def apply(grader: Grader, case: Case, record: Record, *, fail_missing: bool = False) -> Grade:
    """The record's grade. A grader that raises makes only that case unscorable."""
    if record.error is not None:
        return Grade("errored", reason=record.error)
    if record.output is None and not fail_missing:
        return UNSCORED
    if case.expected is None and grader.needs_gold:
        return _NO_GOLD
    try:
        if record.output is None:
            return grader.missing(case)
        answer = grader.answer(case, record)
        if answer is record.output:
            return grader.grade(case, record)
        if answer is None:
            return _without_answer(grader, case, record)
        return grader.grade(case, msgspec.structs.replace(record, output=answer))
    except DataError:
        raise
    except (Exception, SystemExit) as error:
        return Grade.unscorable(f"the grader raised {type(error).__name__}: {error}")


def _without_calls(output: object) -> object:
    """The answer of a chat's reply that also reports its calls, which the transcript has."""
    if isinstance(output, dict) and output.keys() == {"answer", "tool_calls"}:
        return output["answer"]
    return output


def extracted(pattern: str, output: object, *, last: bool = False) -> str | None:
    """The first group that took part in the match, or the whole match if there is no group."""
    text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
    match = patterns.search(pattern, text, last=last)
    if match is None:
        return None
    return next((group for group in match.groups() if group is not None), match[0])


def gold_answer(pattern: str, gold: object) -> object:
    """The last match of `extract_gold`. Gold with no match is taken to be the answer already."""
    answer = extracted(pattern, gold, last=True) if isinstance(gold, str) else None
    return gold if answer is None else answer.strip()


def _without_answer(grader: Grader, case: Case, record: Record) -> Grade:
    lost = grader.missing(case)
    if lost.state != "scored":
        return lost
    if grader.said(case, record.output) is None:
        return msgspec.structs.replace(lost, reason="the output is all reasoning, with no answer")
    return msgspec.structs.replace(lost, reason=f"nothing in the output matches {grader.extract!r}")
