"""The `probability` grader."""

import copy
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from floorline.errors import DataError, listed
from floorline.formats.cells import cell_number, cell_text
from floorline.graders.base import Doubt, Grader
from floorline.graders.support.labels import NONE, OTHER, Name, confusion, folded
from floorline.graders.support.values import as_list, shown, structured
from floorline.metrics import labels as label_metrics
from floorline.metrics import plots
from floorline.metrics.keys import UNUSABLE, pair_key, values_key
from floorline.metrics.metric import ERROR_SCALE, Metric, Totals, as_lower, mean_of, spelling
from floorline.metrics.probabilities import KIND, probability_metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.plots import Plot

_OPPOSITES = {"1": "0", "true": "false", "yes": "no"}
_LEAST = sys.float_info.epsilon
_ROUNDING = 0.05
"""How far from 1 the sum of rounded probabilities may be."""


@dataclass(frozen=True)
class _Classes:
    """`names` are folded, in the order that a list of probabilities has.

    Where there are `positives`, all other classes count as one, and a case's place is 0 or 1.
    """

    names: Sequence[str]
    spelt: dict[str, str]
    positives: Sequence[str] = ()

    @cached_property
    def places(self) -> dict[str, int]:
        if self.positives:
            return {name: int(name in self.positives) for name in self.names}
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def judged(self) -> Sequence[str]:
        """The class in each place."""
        if not self.positives:
            return self.names
        rest = [name for name in self.names if name not in self.positives]
        return [rest[0] if len(rest) == 1 else f"not {self.positives[0]}", self.positives[0]]


@dataclass(frozen=True, kw_only=True)
class Probability(Grader):
    """The output is the probability of the `positive` class, or one probability for each class.

    With two classes the answer is the positive one from `threshold` up, and with more the
    likeliest. A case passes if that is the gold, and scores the probability that it gave the gold.
    """

    name: ClassVar[str] = "probability"
    default_metrics: ClassVar[tuple[str, ...]] = ("roc_auc", "log_loss")
    metric_names: ClassVar[tuple[str, ...]] = (
        *("roc_auc", "average_precision", "log_loss", "brier", "ece", "recall@precision=P"),
        *label_metrics.MEASURES,
        *label_metrics.NAMES,
    )

    positive: Name | None = None
    threshold: Annotated[float, Meta(gt=0, le=1)] = 0.5
    labels: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        names = [folded(label) for label in self.labels]
        if not all(names) or len(set(names)) < len(names) or len(names) == 1:
            raise ValueError("`labels` must name two or more classes, each once")
        if names and self.positive is not None and folded(self.positive) not in names:
            raise ValueError(f"`positive` is {shown(self.positive)}, which is not among `labels`")

    @cached_property
    def _classes(self) -> _Classes:
        """`prepare` puts the gold's in its place."""
        return self._classes_of([0, 1])

    def prepare(self, cases: Sequence[Case]) -> "Probability":
        golds = {case.expected for case in cases if isinstance(case.expected, str | int | float)}
        prepared = copy.copy(self)
        vars(prepared)["_classes"] = self._classes_of(sorted(golds, key=repr))
        return prepared

    def _classes_of(self, golds: Sequence[Name]) -> _Classes:
        spelt = {folded(name): cell_text(name) for name in self.labels or golds if folded(name)}
        names, positives = set(spelt), self._positives(list(spelt))
        if len(names) < 2:
            names |= {
                positives[0],
                *(names - {positives[0]} or [_OPPOSITES.get(positives[0], "0")]),
            }
        order = list(spelt) if self.labels else _sorted(names, spelt)
        if not positives and self.threshold != Probability.threshold:
            raise _unfit(f"`threshold` has no effect on {len(names)} classes", spelt)
        return _Classes(order, spelt, positives)

    def _positives(self, names: Sequence[str]) -> list[str]:
        if self.positive is not None:
            if len(names) > 1 and folded(self.positive) not in names:
                raise _unfit(f"no case has the positive class {shown(self.positive)}", names)
            return [folded(self.positive)]
        usual = [name for name in names if name in _OPPOSITES]
        if set(names) <= {*_OPPOSITES, *_OPPOSITES.values()}:
            return usual or [next((yes for yes, no in _OPPOSITES.items() if no in names), "1")]
        if len(names) < 3 and not usual:
            raise _unfit("it is not clear which class the probabilities are for", names)
        return usual if len(names) < 3 else []

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            chances = self._read(record.output)
        except ValueError as error:
            return self._graded(case, None, OTHER, f"got {shown(record.output)}: {error}")
        return self._graded(case, chances)

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        """With the classes 1 and 2, the wrong guess turns every metric round."""
        classes = self._classes
        is_first = self.positive is None and classes.positives == classes.names[:1]
        if is_first and len(classes.names) == 2 and not self.labels and not grade.ok:
            first, second = (shown(classes.spelt.get(name, name)) for name in classes.names)
            if cell_number(record.output) is not None:
                return Doubt(
                    "positive-assumed",
                    f"the output was taken as the probability of {first}, but scikit-learn's "
                    f"predict_proba(...)[:, 1] is that of {second}",
                    'Say which it is: grader = { name = "probability", positive = "..." }',
                )
        return super().doubt(case, record, grade)

    def missing(self, case: Case) -> Grade:
        return self._graded(case, None, NONE, "no output")

    def _read(self, output: Any) -> list[float]:
        """A probability for each place, and then for any classes that the gold lacks."""
        classes = self._classes
        if classes.positives and (chance := cell_number(output)) is not None:
            return [1 - _chance(chance), chance]
        by_class = self._by_class(structured(output))
        is_one_sided = by_class.keys() <= {*classes.positives} and len(by_class) == 1
        if not is_one_sided and abs((whole := math.fsum(by_class.values())) - 1) > _ROUNDING:
            raise ValueError(f"the probabilities add up to {whole:g}")
        if by_class.keys().isdisjoint(classes.names):
            raise ValueError(f"it names none of the classes {listed(classes.names)}")
        if classes.positives:
            chance = min(1.0, sum(by_class.get(name, 0.0) for name in classes.positives))
            return [1 - chance, chance]
        return [*(by_class.pop(name, 0.0) for name in classes.names), *by_class.values()]

    def _by_class(self, output: Any) -> dict[str, float]:
        names = self._classes.names
        if isinstance(output, dict):
            return {folded(name): _chance(cell_number(p)) for name, p in output.items()}
        chances = [cell_number(each) for each in as_list(output)]
        if len(chances) == 1 and self._classes.positives:
            return {self._classes.positives[0]: _chance(chances[0])}
        if len(chances) != len(names):
            raise ValueError(f"not one probability for each of the classes {listed(names)}")
        return {name: _chance(chance) for name, chance in zip(names, chances, strict=True)}

    def _graded(
        self, case: Case, chances: list[float] | None, said: str = OTHER, reason: str = ""
    ) -> Grade:
        classes = self._classes
        place = classes.places.get(folded(case.expected))
        if place is None:
            known = listed(classes.names, 10)
            return Grade.unscorable(f"the gold {shown(case.expected)} is not a class: {known}")
        gold, width = classes.judged[place], len(classes.judged)
        kept: object = None
        earned, brier = 0.0, 1.0 if classes.positives else 2.0
        if chances is not None:
            earned = chances[place]
            if classes.positives:
                kept, brier = chances[1], (chances[1] - place) ** 2
                choice = int(chances[1] >= self.threshold)
            else:
                kept = chances[:width]
                brier = min(brier, math.fsum(p * p for p in chances) - 2 * earned + 1)
                choice = chances.index(max(chances))
            said = classes.judged[choice] if choice < width else OTHER
            if said != gold:
                reason = f"gave {shown(case.expected)} a probability of {earned:.3g}"
        counts = {
            pair_key(gold, said): 1.0,
            "log_loss": -math.log(min(max(earned, _LEAST), 1 - _LEAST)),
            "brier": max(0.0, brier),
            values_key(KIND, place, kept): 1.0,
        }
        if chances is None:
            counts[UNUSABLE] = 1.0
        return Grade.scored(earned, reason, ok=said == gold, counts=counts)

    def ideal(self, case: Case) -> object:
        return self._sure_of(self._classes.places.get(folded(case.expected), 0))

    def corrupt(self, case: Case) -> list[object]:
        place = self._classes.places.get(folded(case.expected), 0)
        return [self._sure_of((place + 1) % len(self._classes.judged)), "not a probability"]

    def _sure_of(self, place: int) -> object:
        return float(place) if self._classes.positives else {self._classes.names[place]: 1.0}

    def metric(self, name: str) -> Metric | None:
        classes = self._classes
        if name in ("log_loss", "brier"):
            scale = ERROR_SCALE if name == "log_loss" else (0.0, 1.0 if classes.positives else 2.0)
            return as_lower(mean_of(name, name), scale)
        base, mark, _, part = spelling(name)
        if base in label_metrics.MEASURES and not mark and (part or classes.positives):
            place = 1 if part is None else classes.places.get(folded(part))
            return (
                None if place is None else label_metrics.of_label(name, base, classes.judged[place])
            )
        return (
            probability_metric(name, len(classes.judged))
            or label_metrics.over_labels(name, classes.judged if self.labels else ())
            or super().metric(name)
        )

    def confusion(self, totals: Totals) -> dict[str, dict[str, int]]:
        return confusion(totals, self._classes.spelt)

    def plots(self, totals: Totals) -> list[Plot]:
        classes = self._classes
        names = classes.positives[:1] or classes.names
        return plots.of_probabilities(totals, [classes.spelt.get(name, name) for name in names])


def _chance(number: float | None) -> float:
    if number is None or not 0 <= number <= 1:
        raise ValueError("a probability is a number from 0 to 1")
    return number


def _sorted(names: set[str], spelt: dict[str, str]) -> list[str]:
    """As scikit-learn orders `classes_`: numbers by their size, and text as it is written."""
    if all(cell_number(name) is not None for name in names):
        return sorted(names, key=lambda name: (cell_number(name), name))
    return sorted(names, key=lambda name: spelt.get(name, name))


def _unfit(problem: str, classes: Sequence[str] | dict[str, str]) -> DataError:
    return DataError(
        "unclear-classes",
        f"{problem}; the gold has {listed(classes, 10)}",
        remedy='Name the positive class: grader = { name = "probability", positive = "..." }',
    )
