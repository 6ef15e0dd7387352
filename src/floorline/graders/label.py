"""The `label` grader."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from floorline.errors import listed
from floorline.formats.cells import cell_text
from floorline.graders.base import Doubt, Grader
from floorline.graders.exact import one_of_several
from floorline.graders.support.labels import NONE, OTHER, Name, confusion, folded
from floorline.graders.support.values import shown
from floorline.metrics import labels as label_metrics
from floorline.metrics.keys import pair_key
from floorline.metrics.metric import Metric, Totals, spelling
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade


@dataclass(frozen=True, kw_only=True)
class Label(Grader):
    """Right when the output is the gold's label, whatever its letter case.

    `map` renames labels on both sides. `labels` declares the classes that averages run over.
    """

    name: ClassVar[str] = "label"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1")
    metric_names: ClassVar[tuple[str, ...]] = label_metrics.NAMES
    by_value: ClassVar[bool] = True

    labels: tuple[Name, ...] = ()
    map: dict[str, Name] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(folded(name) for name in (*self.labels, *self.map.values())):
            raise ValueError("a label is empty")
        for old, new in self.map.items():
            if folded(self._renamed[folded(old)]) != folded(new):
                raise ValueError(f"`map` renames {shown(old)} in two ways")

    @cached_property
    def _renamed(self) -> dict[str, Name]:
        return {folded(old): new for old, new in self.map.items()}

    @cached_property
    def _classes(self) -> dict[str, str]:
        """How each class is spelt, by its folded name. `prepare` fills in the gold's."""
        return {self._class(name): self._spelt(name) for name in self.labels}

    def _spelt(self, value: Any) -> str:
        return cell_text(self._renamed.get(folded(value), value))

    def _class(self, value: Any) -> str:
        name = folded(value)
        return folded(self._renamed[name]) if name in self._renamed else name

    def prepare(self, cases: Sequence[Case]) -> "Label":
        if self.labels:
            return self
        golds = [case.expected for case in cases]
        if set(map(type, golds)) != {str}:
            golds = [cell_text(gold) for gold in golds if not isinstance(gold, list | dict)]
        rarest_first = sorted(Counter(golds).items(), key=lambda item: (item[1], item[0]))
        prepared = copy.copy(self)
        vars(prepared)["_classes"] = {
            self._class(gold): self._spelt(gold) for gold, _ in rarest_first if folded(gold)
        }
        return prepared

    def grade(self, case: Case, record: Record) -> Grade:
        said = self._class(record.output)
        if not said or (self._classes and said not in self._classes):
            return self._graded(case, OTHER, f"got {shown(record.output)} (not a label)")
        return self._graded(case, said, f"got {shown(record.output)}")

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        found = None if grade.ok else one_of_several(case.expected, self.answer(case, record))
        return found or super().doubt(case, record, grade)

    def missing(self, case: Case) -> Grade:
        return self._graded(case, NONE, "no output")

    def _graded(self, case: Case, said: str, got: str) -> Grade:
        gold, wanted = self._class(case.expected), shown(case.expected)
        if not gold or isinstance(case.expected, list | dict):
            return Grade.unscorable(f"the gold {wanted} is not one label")
        if self.labels and gold not in self._classes:
            known = listed(self._classes.values(), 10)
            return Grade.unscorable(f"the gold {wanted} is not among the labels: {known}")
        reason = "" if said == gold else f"{got}, wanted {wanted}"
        return Grade.scored(said == gold, reason, counts={pair_key(gold, said): 1})

    def corrupt(self, case: Case) -> list[object]:
        gold = self._class(case.expected)
        others = [name for _, name in sorted(self._classes.items())[:4]]
        wrong = [*others, f"not {cell_text(case.expected)}", ""]
        return [output for output in wrong if self._class(output) != gold]

    def metric(self, name: str) -> Metric | None:
        base, _, _, part = spelling(name)
        if base not in label_metrics.MEASURES or part is None:
            declared = list(self._classes) if self.labels else []
            return label_metrics.over_labels(name, declared) or super().metric(name)
        label = folded(part) if folded(part) in self._classes else self._class(part)
        if self.labels and label not in self._classes:
            return None
        return label_metrics.of_label(name, base, label)

    def confusion(self, totals: Totals) -> dict[str, dict[str, int]]:
        """From gold label to output label to the number of cases."""
        return confusion(totals, self._classes)
