"""What every grader is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from floorline.metrics.common import common_metric
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade, Tier


@dataclass(frozen=True, kw_only=True)
class Grader:
    """A subclass's fields are its options, and `grade` does the work.

    `__post_init__` refuses a bad option by raising ValueError. `extract` is a pattern whose first
    group is the answer inside a longer output; it is applied before `grade` is called.
    """

    name: ClassVar[str] = ""
    version: ClassVar[int] = 1
    """Raise it whenever an old record could grade differently."""
    tier: ClassVar[Tier] = "unit"
    default_metrics: ClassVar[tuple[str, ...]] = ("score", "pass_rate")
    metric_names: ClassVar[tuple[str, ...]] = ()
    """The spellings that `metric` adds to the common ones, for messages and the docs."""
    gold_columns: ClassVar[tuple[str, ...]] = ()
    """When the cases have no `expected` column, those of these that they have make it up."""
    needs_gold: ClassVar[bool] = True
    """A case with no gold is unscorable, and `grade` is not called for it."""
    by_value: ClassVar[bool] = False
    """The grade depends on nothing but gold and output, so equal pairs are graded once."""

    extract: str | None = None

    def grade(self, case: Case, record: Record) -> Grade:
        """Pure: no network, no clock, no files. The record has an output and no error."""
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

    def gold(self, case: Case) -> object:
        """All of a case that grading reads, bar the input. Editing it weakens the gate."""
        return case.expected

    def is_current(self, case: Case, record: Record) -> bool:
        """False when what was recorded for grading (a judge's reply) answers another question."""
        return True

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        """Those of the written options that shape a grade. They are shown, so hold no secret."""
        defaults = {f.name for f in fields(self) if getattr(self, f.name) == f.default}
        return {name: value for name, value in written.items() if name not in defaults}

    def files(self) -> list[str]:
        """Files of the project that shape the grades, such as a judge's criteria."""
        return []

    def metrics(self) -> Sequence[str]:
        """What to report when the suite names no metrics."""
        return self.default_metrics

    def metric(self, name: str) -> Metric | None:
        return common_metric(name)
