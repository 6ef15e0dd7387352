"""The `checks` grader: simple checks on an output, for a whole suite or case by case."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec

from floorline.errors import DataError, suggest
from floorline.formats.text import read_text
from floorline.graders.support import patterns, schemas
from floorline.graders.support.gold import (
    Asserting,
    BadGold,
    Range,
    filler,
    gold_object,
    keyed,
    needles,
    refuse_unread_columns,
)
from floorline.graders.support.numerals import read_number
from floorline.graders.support.values import (
    as_list,
    as_text,
    fold,
    is_blank,
    json_in,
    key_of,
    member,
    shown,
    structured,
    texts_in,
)
from floorline.model.cases import Case
from floorline.model.grades import Grade
from floorline.model.settings import Weaker, setting

KINDS = ("contains", "lacks", "pattern", "schema", "length", "min_length", "max_length", "words")
SETTINGS = ("name", "weight", "must_pass", "case_sensitive")
LONGEST = 10_000_000

_ALIASES = {"must": "must_pass", "regex": "pattern", "jsonschema": "schema", "notcontains": "lacks"}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TAKES_TEXT = {"type", "enum", "const", "anyOf", "oneOf"}


Texts = str | tuple[str, ...]

_COLUMNS = ("checks", "contains", "lacks", "pattern", "schema", "min_length", "max_length")


class Check(NamedTuple):
    """`kind` is contains, lacks, pattern, schema, length or words."""

    kind: str
    value: Any
    name: str | None = None
    weight: float = 1.0
    must_pass: bool = False
    case_sensitive: bool = False

    def fault(self, output: object) -> str | None:
        if self.kind == "schema":
            return _schema_fault(self.value, output)
        text = unicodedata.normalize("NFC", as_text(output))
        if self.kind == "pattern":
            return None if patterns.search(self.value, text) else f"does not match {self.value!r}"
        if self.kind in ("length", "words"):
            sizes = (
                (len(text), "character") if self.kind == "length" else (len(text.split()), "word")
            )
            return next(iter(self.value.fault(*sizes)), None)
        # JSON escapes quotes and line ends, so the texts inside an object are searched too.
        texts = [text] if isinstance(output, str) else [text, *texts_in(output)]
        found = any(self._plain(self.value) in self._plain(text) for text in texts)
        if found == (self.kind == "contains"):
            return None
        return f"{'contains' if found else 'does not contain'} {shown(self.value)}"

    def _plain(self, text: str) -> str:
        return unicodedata.normalize("NFC", text) if self.case_sensitive else fold(text)


def _schema_fault(schema: dict[str, Any], output: object) -> str | None:
    value = json_in(output)
    problem = schemas.violation(schema, value)
    if isinstance(value, str):
        if _TAKES_TEXT.isdisjoint(schema):  # `required` and its kin hold for any text
            problem = problem or "the output contains no JSON"
        elif problem and (scalar := _scalar(value)) is not value:
            problem = schemas.violation(schema, scalar)
    return problem and f"does not fit the schema: {problem}"


def _scalar(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def read_checks(value: object) -> list[Check]:
    """From one object or a list of them. Raises BadGold."""
    return [check for entry in as_list(value) for check in _entry(entry)]


def _entry(entry: object) -> list[Check]:
    given = {_ALIASES.get(key_of(k), k): v for k, v in gold_object(entry, "a check").items()}
    if "type" in given:
        kind = as_text(given.pop("type"))
        bounds = {end: given.pop(end) for end in ("min", "max") if end in given}
        given[_ALIASES.get(key_of(kind), kind)] = given.pop("value", bounds)
    for kind in ("contains", "lacks", "pattern"):
        if isinstance(needle := member(given, kind), str) and is_blank(needle):
            raise BadGold(f"{kind} is empty, and an empty string matches every output")
    given = keyed(given, (*KINDS, *SETTINGS), "a check")
    if given.keys().isdisjoint(KINDS):
        raise BadGold(f"the check {shown(entry)} checks nothing. {suggest('', KINDS)}")
    settings = _settings(given)
    return [Check(kind, value, *settings) for kind, value in _demands(given)]


def _settings(given: dict[str, Any]) -> tuple[str | None, float, bool, bool]:
    weight = read_number(given.get("weight", 1))
    if weight is None or not 0 <= weight <= 10**9:
        raise BadGold(f"the weight {shown(given['weight'])} is not a number from 0 to a billion")
    switches = [_SWITCHES.get(fold(as_text(given.get(key, False)))) for key in SETTINGS[2:]]
    if None in switches:
        raise BadGold("must_pass and case_sensitive are true or false")
    name = as_text(given["name"]) if "name" in given else None
    return name, float(weight), bool(switches[0]), bool(switches[1])


def _demands(given: dict[str, Any]) -> list[tuple[str, Any]]:
    demands: list[tuple[str, Any]] = [
        (kind, needle)
        for kind in ("contains", "lacks")
        for needle in needles(given.get(kind), kind, "")
    ]
    pattern = given.get("pattern", [])  # a text stays whole: [1] is a pattern, not a list
    demands += [
        ("pattern", _pattern(one))
        for one in (pattern if isinstance(pattern, list | tuple) else [pattern])
    ]
    if "schema" in given:
        schema = structured(given["schema"])
        schemas.validator(schema)
        demands.append(("schema", schema))
    ends = {end: given[f"{end}_length"] for end in ("min", "max") if f"{end}_length" in given}
    sizes = [(kind, given[kind]) for kind in ("length", "words") if kind in given]
    for kind, size in [*sizes, ("length", ends)] if ends else sizes:
        limits = Range.of(size, kind, LONGEST)
        if not limits.low and limits.high == math.inf:
            raise BadGold(f"{kind} is {shown(size)}, which any output meets")
        demands.append((kind, limits))
    return demands


def _pattern(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise BadGold(f"the pattern {shown(value)} is not a text")
    pattern = unicodedata.normalize("NFC", value)
    try:
        patterns.compiled(pattern)
    except ValueError as error:
        raise BadGold(str(error)) from None
    return pattern


class Gold(NamedTuple):
    checks: list[Check]
    example: Any


@dataclass(frozen=True, kw_only=True)
class Checks(Asserting[Gold]):
    """The score is the weighted share of checks that pass; a failed `must_pass` makes it 0."""

    name: ClassVar[str] = "checks"
    version: ClassVar[int] = 2
    guard_columns: ClassVar[tuple[str, ...]] = ("contains", "lacks")
    needs_gold: ClassVar[bool] = False
    gold_columns: ClassVar[tuple[str, ...]] = _COLUMNS
    names: ClassVar[tuple[str, ...]] = ()

    checks: list[dict[str, Any]] | dict[str, Any] | None = None
    contains: Texts | None = None
    lacks: Texts | None = None
    pattern: Texts | None = None
    schema: dict[str, Any] | str | None = None
    min_length: Annotated[int | None, setting("The fewest characters.", Weaker.LOWERED)] = None
    max_length: Annotated[int | None, setting("The most characters.", Weaker.RAISED)] = None
    example: Any = None
    per_case: bool = True
    root: Path = Path()
    encoding: str | None = None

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
            return msgspec.json.decode(read_text(self.root / name, self.root, self.encoding))
        except DataError as error:
            raise ValueError(f"the schema cannot be read: {error}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the schema {name} is not JSON: {error}") from None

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
        """A gold that is plain text contains no check, and is left for other graders."""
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
    fitting = [schemas.fitting(schema) for schema in values["schema"]]
    matches = sorted(values["pattern"], key=lambda p: (not p.startswith("^"), p.endswith("$")))
    spelt = list(map(schemas.matching, matches))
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
