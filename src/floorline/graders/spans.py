"""The `spans` grader."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from floorline.errors import counted, listed
from floorline.formats.cells import cell_number, cell_text
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.metrics import facts
from floorline.metrics.keys import UNUSABLE
from floorline.metrics.labels import MEASURES
from floorline.metrics.metric import Metric, spelling
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_TAG = re.compile(r"O|([BIES])(?:[-_](\S.*))?")
_LABEL_KEYS = ("label", "entity_group", "type")


class Span(NamedTuple):
    """`end` is one past the last token or character."""

    start: int
    end: int
    label: str

    def __str__(self) -> str:
        return f"{self.label} {self.start}-{self.end}"


class _Read(NamedTuple):
    """`tags` is how many there were, if the spans were given as tags."""

    spans: set[Span]
    tags: int | None


@dataclass(frozen=True, kw_only=True)
class Spans(Grader):
    """A span is right if the gold has one with the same start, end and label, as in seqeval."""

    name: ClassVar[str] = "spans"
    default_metrics: ClassVar[tuple[str, ...]] = ("precision", "recall", "f1")
    metric_names: ClassVar[tuple[str, ...]] = (
        *MEASURES,
        *(f"{measure}[LABEL]" for measure in MEASURES),
        "macro_f1",
    )

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            said = _read(record.output)
        except ValueError as error:
            return _graded(case, None, f"got {shown(record.output)}: {error}")
        return _graded(case, said)

    def missing(self, case: Case) -> Grade:
        return _graded(case, None, "no output")

    def corrupt(self, case: Case) -> list[object]:
        gold = _read(case.expected).spans
        beyond = max((span.end for span in gold), default=0)
        moved = [Span(s.start, s.end + beyond, s.label) for s in sorted(gold)] or [Span(0, 1, "X")]
        return [[span._asdict() for span in moved], "not tags"]

    def metric(self, name: str) -> Metric | None:
        base, mark, _, part = spelling(name)
        own = None if mark else facts.fact_metric(name, base, part)
        return own or facts.over_families(name, ()) or super().metric(name)


def _graded(case: Case, said: _Read | None, reason: str = "") -> Grade:
    try:
        gold, due = _read(case.expected)
    except ValueError as error:
        return Grade.unscorable(f"the gold {shown(case.expected)} cannot be read: {error}")
    if said and due and said.tags is not None and said.tags != due:
        reason = f"got {counted(said.tags, 'tag')}, and the gold has {due}"
        said = None
    found = said.spans if said else set()
    hits, golds, saids = (Counter(s.label for s in spans) for spans in (gold & found, gold, found))
    counts = facts.fact_counts(
        {each: (hits[each], golds[each], saids[each]) for each in golds | saids}
    )
    if said is None:
        return Grade.scored(0.0, reason, counts=counts | {UNUSABLE: 1})
    faults = {"missed": sorted(gold - found), "added": sorted(found - gold)}
    return Grade.scored(
        2 * hits.total() / (len(gold) + len(found)) if gold or found else 1.0,
        "; ".join(f"{how} {listed(map(str, spans))}" for how, spans in faults.items() if spans),
        counts=counts,
    )


def _read(value: Any) -> _Read:
    items = structured(value)
    items = items.split() if isinstance(items, str) else items
    if not isinstance(items, list):
        raise ValueError("it is not a list of tags or of spans")
    if all(isinstance(item, str) for item in items):
        return _Read(set(_chunks(items)), len(items))
    return _Read(set(map(_span, items)), None)


def _span(item: Any) -> Span:
    parts = item
    if isinstance(item, dict):
        label = next((item[key] for key in _LABEL_KEYS if key in item), None)
        parts = [item.get("start"), item.get("end"), label]
    if isinstance(parts, list | tuple) and len(parts) == 3 and cell_text(parts[2]):
        start, end = cell_number(parts[0]), cell_number(parts[1])
        if start is not None and end is not None and 0 <= start < end and start % 1 == end % 1 == 0:
            return Span(int(start), int(end), cell_text(parts[2]))
    raise ValueError(f"{shown(item)} is not a span with a start, a later end and a label")


def _chunks(tags: Sequence[str]) -> Iterator[Span]:
    """As conlleval reads them: a tag inside a span that never began starts one."""
    start, current = 0, None
    for at, tag in enumerate(tags):
        match = _TAG.fullmatch(tag.strip())
        if match is None:
            raise ValueError(f"{shown(tag)} is not a tag such as O, B-PER or I-PER")
        mark, label = match[1], match[2] or "_"
        if current is not None and (mark not in ("I", "E") or label != current):
            yield Span(start, at, current)
            current = None
        if mark and current is None:
            start, current = at, label
        if mark in ("E", "S"):
            yield Span(start, at + 1, label)
            current = None
    if current is not None:
        yield Span(start, len(tags), current)
