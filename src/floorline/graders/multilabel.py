"""The `multilabel` grader."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from floorline.errors import listed
from floorline.graders.base import Grader
from floorline.graders.support.labels import OTHER, Name, folded
from floorline.graders.support.values import as_list, is_blank, shown
from floorline.metrics import facts
from floorline.metrics.keys import UNUSABLE
from floorline.metrics.labels import MEASURES
from floorline.metrics.metric import Metric, as_lower, ratio, spelling
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_WRONG = "mislabelled"


@dataclass(frozen=True, kw_only=True)
class MultiLabel(Grader):
    """The output and the gold are lists of labels. A case passes if they are the same set.

    `labels` declares the classes, and lets either be a row of 0 and 1 in that order.
    """

    name: ClassVar[str] = "multilabel"
    default_metrics: ClassVar[tuple[str, ...]] = ("micro_f1", "macro_f1")
    metric_names: ClassVar[tuple[str, ...]] = (
        *(f"{average}_{measure}" for average in ("micro", "macro") for measure in MEASURES),
        *("weighted_f1", "hamming_loss", "f1[LABEL]", "precision[LABEL]", "recall[LABEL]"),
    )
    by_value: ClassVar[bool] = True

    labels: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if not all(self._classes) or len(self._classes) < len(self.labels):
            raise ValueError("`labels` must name each class once")

    @cached_property
    def _classes(self) -> dict[str, None]:
        """`prepare` fills in the gold's."""
        return dict.fromkeys(map(folded, self.labels))

    def prepare(self, cases: Sequence[Case]) -> "MultiLabel":
        if self.labels:
            return self
        found: set[str] = set()
        for case in cases:
            with contextlib.suppress(ValueError):
                found |= self._read(case.expected)
        prepared = copy.copy(self)
        vars(prepared)["_classes"] = dict.fromkeys(sorted(found))
        return prepared

    def _read(self, value: Any) -> set[str]:
        items = [] if is_blank(value) else as_list(value, ",;|")
        if any(isinstance(item, list | dict) or item != item for item in items):
            raise ValueError("not a list of labels")
        names = [folded(item) for item in items]
        if {*names} <= {"0", "1", "true", "false"} and len(names) > 1:
            if len(names) == len(self.labels) and not self._is_list_of_classes(names):
                pairs = zip(self._classes, names, strict=True)
                return {name for name, mark in pairs if mark in ("1", "true")}
            if len({*names}) < len(names):
                raise ValueError("a row of 0 and 1, for which `labels` must name each column")
        return {name for name in names if name}

    def _is_list_of_classes(self, names: Sequence[str]) -> bool:
        return len({*names}) == len(names) and {*names} <= self._classes.keys()

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            said = self._read(record.output)
        except ValueError as error:
            return self._graded(case, None, f"got {shown(record.output)}: {error}")
        return self._graded(case, said)

    def missing(self, case: Case) -> Grade:
        return self._graded(case, None, "no output")

    def _graded(self, case: Case, said: set[str] | None, reason: str = "") -> Grade:
        try:
            gold = self._read(case.expected)
        except ValueError as error:
            return Grade.unscorable(f"the gold {shown(case.expected)} is {error}")
        if self.labels and (unknown := sorted(gold - self._classes.keys())):
            return Grade.unscorable(f"the gold has {listed(unknown)}, which `labels` does not")
        most = max(1, len(self._classes))
        if said is None:
            counts = facts.fact_counts(dict.fromkeys(gold, (0, 1, 0)))
            return Grade.scored(0.0, reason, counts=counts | {_WRONG: most, UNUSABLE: 1})
        outcomes = {name: (int(name in said), 1, int(name in said)) for name in gold}
        outcomes |= {name: (0, 0, 1) for name in said - gold if name in self._classes}
        outcomes[OTHER] = 0, 0, len(said - gold - self._classes.keys())
        faults = {"missed": sorted(gold - said), "added": sorted(said - gold)}
        return Grade.scored(
            2 * len(gold & said) / (len(gold) + len(said)) if gold or said else 1.0,
            "; ".join(f"{how} {listed(names)}" for how, names in faults.items() if names),
            ok=gold == said,
            counts=facts.fact_counts(outcomes) | {_WRONG: min(most, len(gold ^ said))},
        )

    def corrupt(self, case: Case) -> list[object]:
        gold = self._read(case.expected)
        others = [name for name in self._classes if name not in gold]
        return [[*others[:4], "not a label"], {"not": "a list"}, *([[]] if gold else [])]

    def metric(self, name: str) -> Metric | None:
        if name == "hamming_loss":
            size = len(self._classes)
            share = Metric(name, lambda t: ratio(t.get(_WRONG, 0), size * t.get("n", 0)), True)
            return as_lower(share, (0.0, 1.0))
        base, mark, _, part = spelling(name)
        if part is not None and (not self.labels or folded(part) in self._classes):
            return facts.fact_metric(name, base, folded(part)) or super().metric(name)
        if base.startswith("micro_") and not mark and part is None:
            return facts.fact_metric(name, base.removeprefix("micro_"), None)
        declared = self._classes if self.labels else ()
        return facts.over_families(name, declared) or super().metric(name)
