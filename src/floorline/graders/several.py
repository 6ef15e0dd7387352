"""The graders of `[suites.NAME.graders.*]` as one, so that a suite has one grade a case."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, get_args

import msgspec

from floorline.graders.base import Doubt, Effects, Grader, Opponent
from floorline.graders.fielded import Fielded
from floorline.metrics.common import common_metric
from floorline.metrics.keys import grader_prefix, without_prefix
from floorline.metrics.metric import Metric, Totals, prefixed
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, extra_of, with_extra
from floorline.model.findings import Finding
from floorline.model.grades import Grade, GraderVerdict, Tier
from floorline.model.plots import Plot


@dataclass(frozen=True, kw_only=True)
class Several(Grader):
    """A case passes if it passes every grader that applies to it, and its score is their mean.

    It has no score unless each of them gives one. Its tally holds theirs, under their names.
    """

    parts: Mapping[str, Fielded]

    def __post_init__(self) -> None:
        parts = self.parts.values()
        observed = {part.observes for part in parts}
        vars(self).update(
            name=", ".join(self.parts),
            needs_gold=False,
            tier=max((part.tier for part in parts), key=get_args(Tier).index, default="unit"),
            observes=next((what for what in ("output", "workspace") if what in observed), None),
            asks_model=any(part.asks_model for part in parts),
            metric_names=tuple(
                f"{name}.{metric}"
                for name, part in self.parts.items()
                for metric in dict.fromkeys([*part.metrics(), *part.metric_names])
            ),
        )

    def only(self, names: Iterable[str]) -> Self:
        return replace(self, parts={name: self.parts[name] for name in names})

    def each(self) -> Mapping[str, Grader]:
        return {name: part.inner for name, part in self.parts.items()}

    def prepare(self, cases: Sequence[Case]) -> Self:
        return replace(self, parts={name: p.prepare(cases) for name, p in self.parts.items()})

    def facing(self, opponents: Mapping[str, Opponent]) -> Self:
        return replace(self, parts={name: p.facing(opponents) for name, p in self.parts.items()})

    def lowering(self, names: Collection[str]) -> Self:
        entries = [(name, 0.0) for name in names]
        parts = {
            key: part.lowering(without_prefix(entries, grader_prefix(key)))
            for key, part in self.parts.items()
        }
        return replace(self, parts=parts)

    def remarks(self) -> list[Finding]:
        return [finding for part in self.parts.values() for finding in part.remarks()]

    # Grading.

    def grade(self, case: Case, record: Record) -> Grade:
        grades = {name: part.grade(case, record) for name, part in self._applying(case)}
        return self._combined(case, record, grades)

    def answer(self, case: Case, record: Record) -> object:
        return record.output

    def said(self, case: Case, output: object) -> object:
        return output

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        doubts = (part.doubt(case, record, grade) for _, part in self._applying(case))
        return next(filter(None, doubts), None)

    def missing(self, case: Case) -> Grade:
        grades = {name: part.missing(case) for name, part in self._applying(case)}
        return self._combined(case, Record(), grades)

    def _applying(self, case: Case) -> Iterator[tuple[str, Fielded]]:
        return ((name, part) for name, part in self.parts.items() if part.applies(case))

    def _combined(self, case: Case, record: Record, grades: Mapping[str, Grade]) -> Grade:
        verdicts = {
            name: _verdict(part, case, record, grades.get(name))
            for name, part in self.parts.items()
        }
        context = next((g.context for g in grades.values() if g.context is not None), None)
        unjudged = {name: grade for name, grade in grades.items() if grade.tally is None}
        if unjudged or not grades:
            reason = _reasons(unjudged) or 'its gold is "n/a" for every grader'
            return Grade("unscorable", reason=reason, graders=verdicts, context=context)
        failed = {name: grade for name, grade in grades.items() if not grade.ok}
        score = sum(grade.score or 0.0 for grade in grades.values()) / len(grades)
        counts = {
            grader_prefix(name) + key: amount
            for name, grade in grades.items()
            for key, amount in grade.tally or ()
        }
        whole = Grade.scored(score, _reasons(failed), ok=not failed, counts=counts)
        return msgspec.structs.replace(whole, graders=verdicts, context=context)

    def gold(self, case: Case) -> object:
        golds = {name: part.gold(case) for name, part in self.parts.items()}
        return {name: gold for name, gold in golds.items() if gold is not None} or None

    def relevant(self, case: Case) -> list[str]:
        return [name for part in self.parts.values() for name in part.relevant(case)]

    def files(self) -> list[str]:
        return [name for part in self.parts.values() for name in part.files()]

    def metrics(self) -> Sequence[str]:
        own = (f"{name}.{metric}" for name, p in self.parts.items() for metric in p.metrics())
        return ["pass_rate", *own]

    def metric(self, name: str) -> Metric | None:
        """`retrieval.mrr` is that grader's `mrr`. Cost and latency are the target's alone."""
        grader, _, own = name.partition(".")
        if grader not in self.parts or not own:
            return None if "[" in name else common_metric(name)
        metric = self.parts[grader].metric(own)
        if metric is None or metric.usage:
            return None
        return prefixed(metric, grader_prefix(grader), name)

    def confusion(self, totals: Totals) -> dict[str, dict[str, int]]:
        """A report has room for one table: that of the first grader which has labels."""
        return next(filter(None, (part.confusion(own) for _, part, own in self._split(totals))), {})

    def metrics_in(self, totals: Totals) -> Sequence[str]:
        return [
            f"{name}.{m}" for name, part, own in self._split(totals) for m in part.metrics_in(own)
        ]

    def plots(self, totals: Totals) -> list[Plot]:
        return [plot for _, part, own in self._split(totals) for plot in part.plots(own)]

    def _split(self, totals: Totals) -> Iterator[tuple[str, Fielded, Totals]]:
        for name, part in self.parts.items():
            yield name, part, without_prefix(totals.items(), grader_prefix(name))

    # Observing.

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        for part in self._observing():
            if part.applies(case) and (self.observes == "workspace" or part.is_due(case, record)):
                for found in part.observe(case, record, effects):
                    record = with_extra(record, found)
                    yield {"graders": extra_of(record)["graders"]}

    def _observing(self) -> Iterator[Fielded]:
        return (part for part in self.parts.values() if part.observes == self.observes)

    def is_current(self, case: Case, record: Record) -> bool:
        return all(part.is_current(case, record) for part in self.parts.values())

    def is_due(self, case: Case, record: Record) -> bool:
        return any(part.is_due(case, record) for part in self._observing())

    def needs_new_output(self, case: Case, record: Record) -> bool:
        return any(part.needs_new_output(case, record) for part in self.parts.values())

    def in_workspace(self) -> Grader | None:
        names = [name for name, part in self.parts.items() if part.observes == "workspace"]
        return self.only(names) if names else None

    def model_calls(self) -> int:
        return sum(part.model_calls() for part in self.parts.values())

    def calls_due(self, case: Case, record: Record | None) -> int:
        return sum(part.calls_due(case, record) for part in self.parts.values())

    def protected(self) -> Sequence[str]:
        return [glob for part in self.parts.values() for glob in part.protected()]


def _verdict(part: Fielded, case: Case, record: Record, grade: Grade | None) -> GraderVerdict:
    if grade is None:
        return GraderVerdict("n/a", passed=False)
    own = part.case_of(case)
    return GraderVerdict(
        grade.state,
        grade.ok,
        grade.score,
        grade.reason,
        grade.details,
        expected=None if part.inner.gold(own) is None else own.expected,
        output=part.seen(case, record).output if part.fields.output else None,
    )


def _reasons(grades: Mapping[str, Grade]) -> str:
    return "; ".join(f"{name}: {grade.reason or 'failed'}" for name, grade in grades.items())
