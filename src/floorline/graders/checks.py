"""The `checks` grader: simple demands on an output, for a whole suite or case by case."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec

from floorline.errors import DataError
from floorline.graders import specimens
from floorline.graders.asserting import (
    Asserting,
    BadGold,
    filler,
    gold_object,
    refuse_unread_columns,
)
from floorline.graders.check_kinds import KINDS, Check, read_checks
from floorline.graders.values import as_text, is_blank, key_of, member, shown, structured
from floorline.model.cases import Case
from floorline.model.grades import Grade

Texts = str | tuple[str, ...]

_COLUMNS = ("checks", "contains", "lacks", "pattern", "schema", "min_length", "max_length")


class Gold(NamedTuple):
    checks: list[Check]
    example: Any


@dataclass(frozen=True, kw_only=True)
class Checks(Asserting[Gold]):
    """The score is the weighted share of checks that hold; a failed `must_pass` makes it 0."""

    name: ClassVar[str] = "checks"
    needs_gold: ClassVar[bool] = False
    gold_columns: ClassVar[tuple[str, ...]] = _COLUMNS
    names: ClassVar[tuple[str, ...]] = ()

    checks: list[dict[str, Any]] | dict[str, Any] | None = None
    contains: Texts | None = None
    lacks: Texts | None = None
    pattern: Texts | None = None
    schema: dict[str, Any] | str | None = None
    min_length: int | None = None
    max_length: int | None = None
    example: Any = None
    per_case: bool = True
    root: Path = Path()

    def __post_init__(self) -> None:
        if not (self._common or self.per_case):
            raise ValueError("with per_case = false the suite must have checks of its own")

    @cached_property
    def _common(self) -> list[Check]:
        direct = {key: value for key in _COLUMNS[1:] if (value := getattr(self, key)) is not None}
        for name in self.files():
            direct["schema"] = self._schema_file(name)
        return read_checks(self.checks) + read_checks(direct or None)

    def files(self) -> list[str]:
        named = isinstance(self.schema, str) and not self.schema.lstrip().startswith("{")
        return [str(self.schema)] if named else []

    def _schema_file(self, name: str) -> object:
        try:
            return msgspec.json.decode((self.root / name).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise ValueError(f"the schema {name} cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the schema {name} is not JSON in UTF-8: {error}") from None

    def prepare(self, cases: Sequence[Case]) -> Self:
        """A malformed check is refused here, before any run is paid for."""
        names = {check.name for check in self._common}
        if self.per_case:
            refuse_unread_columns(cases, _COLUMNS)
        for case in cases:
            try:
                names |= {check.name for check in self._own(case).checks}
            except BadGold as error:
                raise DataError(
                    "bad-check",
                    f"case {shown(case.id)}: {error}",
                    remedy="Correct the case's checks. If its gold is meant for another grader,"
                    " set the option per_case = false.",
                ) from None
        return self.knowing(names=tuple(sorted(filter(None, names))))

    def metrics(self) -> Sequence[str]:
        return (*self.default_metrics, *(f"score[{name}]" for name in self.names))

    def asserted(self, case: Case) -> object:
        return case.expected if self.per_case else None

    def _own(self, case: Case) -> Gold:
        """A gold that is plain text holds no check, and is left for other graders."""
        gold = structured(case.expected) if self.per_case else None
        if isinstance(gold, str) and gold.lstrip().startswith(("{", "[{")):
            raise BadGold(f"the gold {shown(gold)} is JSON that does not parse")
        if not isinstance(gold, dict):
            return Gold(read_checks(gold) if isinstance(gold, list) else [], None)
        cells = {key for key, value in case.fields.items() if is_blank(value)}
        rest = {
            key: value
            for key, value in gold_object(gold).items()
            if key_of(key) not in ("checks", "example") and value is not None and key not in cells
        }
        checks = read_checks(member(gold, "checks")) + read_checks(rest or None)
        return Gold(checks, member(gold, "example"))

    def wanted(self, case: Case) -> Gold:
        own = self._own(case)
        checks = self._common + own.checks
        if not any(check.weight or check.must_pass for check in checks):
            raise BadGold(f"no check counts for this case: give it one of {', '.join(KINDS)}")
        return Gold(checks, self.example if own.example is None else own.example)

    def assess(self, wanted: Gold, output: object) -> Grade:
        return _graded([(check, check.fault(output)) for check in wanted.checks])

    def lost(self, wanted: Gold, reason: str) -> Grade:
        names = {check.name: 0.0 for check in wanted.checks if check.name}
        return Grade.scored(0.0, reason, parts=names)

    def right(self, wanted: Gold) -> object:
        """The `example` if it passes, else the best of a few made-up outputs."""
        tried = [] if wanted.example is None else [wanted.example]
        tried += _made_up(wanted.checks)
        return max(tried, key=lambda output: self.assess(wanted, output).score or 0)

    def wrong(self, wanted: Gold) -> list[object]:
        """Made-up outputs that break a check, the worst first."""
        right = as_text(self.right(wanted))
        banned = " ".join(check.value for check in wanted.checks if check.kind == "lacks")
        limits = [check.value.high for check in wanted.checks if check.kind in ("length", "words")]
        excess = "x " * (max((n for n in limits if n < math.inf), default=-1) + 1)
        other = filler(check.value for check in wanted.checks if check.kind == "contains")
        tried = [f"{banned} {excess}", f"{right} {banned}", f"{right} {excess}", other, ""]
        scores = {text: self.assess(wanted, text) for text in tried}
        losing = [text for text, grade in scores.items() if not grade.ok]
        return [*sorted(losing, key=lambda text: scores[text].score or 0)]


def _graded(results: list[tuple[Check, str | None]]) -> Grade:
    faults = [f"must pass: {fault}" if c.must_pass else fault for c, fault in results if fault]
    weight = math.fsum(check.weight for check, _ in results)
    earned = math.fsum(check.weight for check, fault in results if not fault)
    zeroed = any(check.must_pass and fault for check, fault in results)
    named: defaultdict[str, list[bool]] = defaultdict(list)
    for check, fault in results:
        if check.name:
            named[check.name].append(not fault)
    return Grade.scored(
        0.0 if zeroed else earned / weight if weight else 1.0,
        "; ".join(faults),
        parts={name: sum(held) / len(held) for name, held in named.items()},
        details={"failed_checks": faults, "zeroed": zeroed} if faults else None,
    )


def _made_up(checks: list[Check]) -> Iterator[object]:
    values = {kind: [check.value for check in checks if check.kind == kind] for kind in KINDS}
    fitting = [specimens.fitting(schema) for schema in values["schema"]]
    matches = sorted(values["pattern"], key=lambda p: (not p.startswith("^"), p.endswith("$")))
    spelt = list(map(specimens.matching, matches))
    fixed = [*map(as_text, fitting), *values["contains"]]
    pad = next(
        char for char in ("x", "z", "1", filler(values["lacks"])) if char not in values["lacks"]
    )
    for first in dict.fromkeys((0, min(1, len(spelt)), len(spelt))):
        words = [*spelt[:first], *fixed]
        for joint in (" ", ""):
            yield _padded(words, spelt[first:], values, pad, joint)
    yield from (value for value in fitting if value is not None)


def _padded(
    start: list[str], end: list[str], values: dict[str, list[Any]], pad: str, joint: str
) -> str:
    """`start` and `end`, with enough between them to reach the least length."""
    bare = joint.join(start + end)
    words = max((limits.low for limits in values["words"]), default=0) - len(bare.split())
    start = start + [f" {pad}"] * words
    short = max((limits.low for limits in values["length"]), default=0)
    short -= len(joint.join(start + end))
    if short > 0 or not (start or end):
        start = [*start[:-1], "".join(start[-1:]) + pad * max(short, 1)]
    return joint.join(start + end)
