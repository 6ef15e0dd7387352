"""One check of the `checks` grader: how it is written, and what it finds wrong."""

import math
import unicodedata
from typing import Any, NamedTuple

import msgspec

from floorline.errors import suggest
from floorline.graders import patterns, schemas
from floorline.graders.asserting import BadGold, gold_object, keyed, needles
from floorline.graders.numerals import read_number
from floorline.graders.ranges import Range
from floorline.graders.values import (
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

KINDS = ("contains", "lacks", "pattern", "schema", "length", "min_length", "max_length", "words")
SETTINGS = ("name", "weight", "must_pass", "case_sensitive")
LONGEST = 10_000_000

_ALIASES = {"must": "must_pass", "regex": "pattern", "jsonschema": "schema", "notcontains": "lacks"}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TAKES_TEXT = {"type", "enum", "const", "anyOf", "oneOf"}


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
            problem = problem or "the output holds no JSON"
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
            raise BadGold(f"{kind} is empty, and an empty text is found anywhere")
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
    for kind, size in sizes + [("length", ends)] * bool(ends):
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
