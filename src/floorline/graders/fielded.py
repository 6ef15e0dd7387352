"""A grader that is pointed at fields: of the output, of the case, and for context of either."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec

from floorline.errors import DataError, listed, suggest
from floorline.formats import paths
from floorline.formats.table import folded
from floorline.graders.base import Doubt, Effects, Grader, Opponent, apply, gold_answer
from floorline.graders.support.values import json_in, shown
from floorline.metrics.metric import Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, extra_of, with_extra
from floorline.model.findings import Finding
from floorline.model.grades import Grade
from floorline.model.plots import Plot
from floorline.model.suites import Columns, GraderFields, names_of

_TRAITS = (
    *("name", "version", "tier", "metric_names", "gold_columns", "guard_columns", "needs_gold"),
    *("observes", "asks_model", "extract_gold", "has_cases"),
)


class NoSuchField(LookupError):
    """Its text names the path, and what was found instead."""


def value_at(value: object, path: str) -> Any:
    """None if there is nothing. A step may go into JSON that is written in a text."""
    inside = json_in(value)
    if isinstance(inside, dict) and path in inside:
        return inside[path]
    with contextlib.suppress(LookupError):
        return paths.follow(inside, paths.steps(path), folded, json_in)
    return None


def _in_case(case: Case, path: str) -> Any:
    return value_at(case.fields, path)


def _has_fields(output: object) -> bool:
    """Text with a brace in it may be an object that was cut off."""
    items = output if isinstance(output, list) else [output]
    return any(isinstance(i, dict) or (isinstance(i, str) and "{" in i) for i in items)


@dataclass(frozen=True, kw_only=True)
class Fielded(Grader):
    """Hands `inner` the case and the record as its `fields` see them.

    With a `key` it is one of several graders: it then finds its own gold in the case's columns,
    and keeps what it observes under that key.
    """

    inner: Grader
    fields: GraderFields
    key: str = ""

    def __post_init__(self) -> None:
        vars(self).update({trait: getattr(self.inner, trait) for trait in _TRAITS})

    # What the inner grader sees.

    def case_of(self, case: Case) -> Case:
        if not self.key:
            return case
        expected, pattern = self._expected(case), self.inner.extract_gold
        gold = gold_answer(pattern, expected) if pattern else expected
        return Case(case.id, case.input, gold, case.fields)

    def record_of(self, case: Case, record: Record) -> Record:
        """Raises NoSuchField."""
        if record.error is not None or record.output is None:
            return record
        seen = self._own(record)
        if self.fields.context:
            context = self._read("context", self.fields.context, case, record)
            seen = with_extra(seen, {"context": context})
        if self.fields.output:
            output = self._read("output", self.fields.output, case, record)
            seen = msgspec.structs.replace(seen, output=output)
        return seen

    def seen(self, case: Case, record: Record) -> Record:
        """As `record_of`, but a record that lacks a field has no output."""
        try:
            return self.record_of(case, record)
        except NoSuchField:
            return Record()

    def applies(self, case: Case) -> bool:
        """False where the gold that this grader would read is "n/a"."""
        own = self.case_of(case)
        is_waived = isinstance(own.expected, str) and own.expected.strip().lower() == "n/a"
        return not (self.key and is_waived and (self._named or self.inner.gold(own) is not None))

    @property
    def _named(self) -> bool:
        return bool(self.fields.expected)

    def _expected(self, case: Case) -> object:
        named = self.fields.expected
        if isinstance(named, str):
            return _in_case(case, named)
        if not named and (usual := _in_case(case, "expected")) is not None:
            return usual
        found = {name: _in_case(case, name) for name in named or self.inner.gold_columns}
        return {name: value for name, value in found.items() if value is not None} or None

    def _own(self, record: Record) -> Record:
        observed = self._observed(record)
        return with_extra(record, observed) if observed else record

    def _observed(self, record: Record) -> Extra:
        return extra_of(record).get("graders", {}).get(self.key, {})

    def _read(self, role: str, named: Columns, case: Case, record: Record) -> object:
        if isinstance(named, str):
            return self._find(role, named, case, record)
        return {path: self._find(role, path, case, record) for path in named}

    def _find(self, role: str, path: str, case: Case, record: Record) -> object:
        """In the row of an outputs file, then in the output, and for context then in the case.

        A field that the target left null is not made good from the case.
        """
        is_as_given = role == "context" and not isinstance(record.output, str)  # no model wrote it
        said = record.output if is_as_given else self.inner.said(case, record.output)
        places = [extra_of(record).get("fields"), said]
        inside = json_in(record.output)
        if role == "context" and not (isinstance(inside, dict) and path in inside):
            places.append(case.fields)
        for place in places:
            if (found := value_at(place, path)) is not None:
                return found
        # A lone grader's `fields.output` also names the column of an outputs file, so it may be
        # set on a target that gives the bare answer.
        if role == "output" and not self.key and not _has_fields(record.output):
            return record.output
        has = f"it has {listed(inside, 10)}" if isinstance(inside, dict) and inside else ""
        raise NoSuchField(
            f'fields.{role} = "{path}" leads to nothing in the output: '
            + (has or f"it is {shown(record.output)}")
        )

    # Grading.

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            seen = self.record_of(case, record)
        except NoSuchField as error:
            return Grade.unscorable(str(error))
        return apply(self.inner, self.case_of(case), seen)

    def answer(self, case: Case, record: Record) -> object:
        return record.output

    def said(self, case: Case, output: object) -> object:
        return output

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        seen = self.seen(case, record)
        if self.fields.output and seen.output is record.output:
            return Doubt(
                "output-has-no-fields",
                f"the output has no field {shown(self.fields.output)}, so all of it was graded",
                "If the target gives only the answer, `fields.output` is needed for files alone.",
            )
        own = apply(self.inner, self.case_of(case), seen) if self._reads_grade else grade
        return self.inner.doubt(self.case_of(case), seen, own)

    @property
    def _reads_grade(self) -> bool:
        """Whether the inner grader's doubts need its own grade, and not the suite's."""
        return bool(self.key) and type(self.inner).doubt is not Grader.doubt

    def missing(self, case: Case) -> Grade:
        return apply(self.inner, self.case_of(case), Record(), fail_missing=True)

    def prepare(self, cases: Sequence[Case]) -> Self:
        if self.key:
            self._check_gold(cases)
        return replace(self, inner=self.inner.prepare(self.cases_of(cases)))

    def cases_of(self, cases: Sequence[Case]) -> list[Case]:
        return [self.case_of(case) for case in cases if self.applies(case)]

    def _check_gold(self, cases: Sequence[Case]) -> None:
        absent = [
            name
            for name in names_of(self.fields.expected)
            if all(_in_case(case, name) is None for case in cases)
        ]
        if self.inner.needs_gold and all(self._expected(case) is None for case in cases):
            absent.append("expected")
        if absent and cases:
            raise DataError(
                "missing-column",
                f'no case has "{absent[0]}", the gold of the grader {self.key}',
                remedy=f'Name its column in that grader: fields = {{ expected = "..." }}. '
                f"{suggest(absent[0], cases[0].fields)}",
            )

    def remarks(self) -> list[Finding]:
        return self.inner.remarks()

    def gold(self, case: Case) -> object:
        """Context that stands in the case is gold too."""
        gold = self.inner.gold(self.case_of(case)) if self.applies(case) else "n/a"
        context = [_in_case(case, path) for path in names_of(self.fields.context)]
        return [gold, context] if any(each is not None for each in context) else gold

    def relevant(self, case: Case) -> list[str]:
        return self.inner.relevant(self.case_of(case)) if self.applies(case) else []

    # Observing.

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        kept = self._observed(record)
        for found in self.inner.observe(self.case_of(case), self.seen(case, record), effects):
            kept = kept | found
            others = extra_of(record).get("graders", {})
            yield {"graders": others | {self.key: kept}} if self.key else found

    def is_current(self, case: Case, record: Record) -> bool:
        seen = self._observable(case, record)
        return seen is None or self.inner.is_current(self.case_of(case), seen)

    def is_due(self, case: Case, record: Record) -> bool:
        seen = self._observable(case, record)
        return seen is not None and self.inner.is_due(self.case_of(case), seen)

    def calls_due(self, case: Case, record: Record | None) -> int:
        seen = None if record is None else self._observable(case, record)
        if not self.applies(case) or (record is not None and seen is None):
            return 0
        return self.inner.calls_due(self.case_of(case), seen)

    def _observable(self, case: Case, record: Record) -> Record | None:
        with contextlib.suppress(NoSuchField):
            return self.record_of(case, record) if self.applies(case) else None
        return None

    def facing(self, opponents: Mapping[str, Opponent]) -> Self:
        seen = {
            name: each._replace(answers=[(case, self.seen(case, r)) for case, r in each.answers])
            for name, each in opponents.items()
        }
        return replace(self, inner=self.inner.facing(seen))

    # What is the inner grader's alone.

    def each(self) -> Mapping[str, Grader]:
        return {self.key: self.inner}

    def model_calls(self) -> int:
        return self.inner.model_calls()

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        return self.inner.settings(written)

    def lowering(self, names: Collection[str]) -> Self:
        return replace(self, inner=self.inner.lowering(names))

    def metrics_in(self, totals: Totals) -> Sequence[str]:
        return self.inner.metrics_in(totals)

    def plots(self, totals: Totals) -> list[Plot]:
        return self.inner.plots(totals)

    def protected(self) -> Sequence[str]:
        return self.inner.protected()

    def files(self) -> list[str]:
        return self.inner.files()

    def metrics(self) -> Sequence[str]:
        return self.inner.metrics()

    def metric(self, name: str) -> Metric | None:
        return self.inner.metric(name)

    def confusion(self, totals: Totals) -> dict[str, dict[str, int]]:
        return self.inner.confusion(totals)
