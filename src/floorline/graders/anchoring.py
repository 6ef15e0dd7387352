"""The `anchoring` grader: do an extractor's quotes and spans occur in the source?"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from floorline.errors import DataError, listed
from floorline.formats.text import read_text
from floorline.graders.support.facts import (
    QUOTE_KEYS,
    SPAN_KEYS,
    Kind,
    Reading,
    facts_in,
    value_of,
    without,
)
from floorline.graders.support.gold import Asserting, BadGold
from floorline.graders.support.numerals import Ambiguous
from floorline.graders.support.values import (
    as_text,
    at,
    fold,
    is_blank,
    member,
    object_in,
    shown,
    structured,
)
from floorline.metrics.metric import Metric, ratio
from floorline.model.cases import Case
from floorline.model.grades import Grade

_SOURCE_KEYS = ("document", "source", "text", "content")
_ENDS = (("start", "end"), ("char_start", "char_end"), ("start_char", "end_char"))
_READINGS = (Reading("dmy", ","), Reading("mdy", "."))
_KINDS: tuple[Kind, ...] = ("date", "money", "number", "name")
_MOST_WORDS, _LONGEST_FACT = 60, 7


class Source(NamedTuple):
    """`barren` is true when the gold says that the text has no facts, so every claim is wrong."""

    text: str
    barren: bool


class Claim(NamedTuple):
    fact: Any
    quote: Any
    span: Any


@dataclass(frozen=True, kw_only=True)
class Anchoring(Asserting[Source]):
    """A case scores the share of its quotes and spans that occur in its source."""

    name: ClassVar[str] = "anchoring"
    default_metrics: ClassVar[tuple[str, ...]] = ("score", "anchored")
    metric_names: ClassVar[tuple[str, ...]] = ("anchored",)
    needs_gold: ClassVar[bool] = False

    source: str | None = None
    folder: str | None = None
    exact: bool = False
    require: bool = False
    ignore: tuple[str, ...] = ()
    root: Path = Path()
    encoding: str | None = None

    def metric(self, name: str) -> Metric | None:
        if name == "anchored":
            return Metric(name, lambda t: ratio(t.get("anchored", 0), t.get("claims", 0)))
        return super().metric(name)

    def asserted(self, case: Case) -> object:
        text, barren = self.wanted(case)
        source = None if text == case.input else text.replace("\r\n", "\n")
        return {"source": source, "barren": barren}

    def wanted(self, case: Case) -> Source:
        text = self._named_source(case)
        if not isinstance(text, str) or is_blank(text):
            raise BadGold(
                f"the case has no source text in {self.source or 'its input'};"
                " the grader's option `source` says where it is"
            )
        gold = structured(case.expected)
        barren = isinstance(gold, dict) and bool(gold) and not any(map(facts_in, gold.values()))
        return Source(text if self.folder is None else self._file(self.folder, text), barren)

    def _named_source(self, case: Case) -> object:
        if self.source is None and isinstance(case.input, str):
            return case.input
        paths = [self.source] if self.source else _SOURCE_KEYS
        places = ({**case.fields, "input": case.input}, case.input)
        places = places if self.source else places[::-1]
        return next((text for place in places for path in paths for text in at(place, path)), None)

    def gold_folder(self) -> str | None:
        return self.folder or None

    def _file(self, folder: str, name: str) -> str:
        base = (self.root / folder).resolve()
        try:
            path = (base / name).resolve()
            if not path.is_relative_to(base):
                raise BadGold(f"the source {shown(name)} is outside {folder}")
            return read_text(path, self.root, self.encoding)
        except (OSError, ValueError, DataError):
            raise BadGold(f"{folder} has no text file {shown(name)}") from None

    def assess(self, wanted: Source, output: object) -> Grade:
        answer = object_in(output)
        if answer is None:
            return self.lost(wanted, "the output is not an object from a family to its facts")
        facts = [
            fact for given in without(answer, self.ignore).values() for fact in facts_in(given)
        ]
        claims = [claim for fact in facts for claim in self._claims(fact)]
        if not claims:
            honest = wanted.barren and not facts
            return Grade.passed() if honest else self.lost(wanted, "no fact has a quote or a span")
        folded = self._plain(wanted.text)
        faults = [fault for claim in claims if (fault := self._fault(claim, wanted.text, folded))]
        anchored = len(claims) - len(faults)
        return Grade.scored(
            anchored / len(claims),
            listed(faults, 3),
            counts={"claims": len(claims), "anchored": anchored},
            details={"unanchored": faults},
        )

    def lost(self, wanted: Source, reason: str) -> Grade:
        """Counted as one false claim, or an empty output would get a perfect `anchored`."""
        return Grade.scored(0.0, reason, counts={"claims": 1}, details={"unanchored": []})

    def _plain(self, text: str) -> str:
        return text if self.exact else fold(text)

    def _claims(self, fact: object) -> list[Claim]:
        given = fact if isinstance(fact, dict) else {}
        quote, span = (_first(given, keys) for keys in (QUOTE_KEYS, SPAN_KEYS))
        if isinstance(span, str) and quote is None:
            quote, span = span, None
        if isinstance(span, dict):
            quote = _first(span, (*QUOTE_KEYS, "text")) if quote is None else quote
            span = _ends(span) or (span if quote is None else None)
        span = _ends(given) if span is None else span
        if quote is None and span is None and not self.require:
            return []
        quotes = quote if isinstance(quote, list) and quote else [quote]
        return [Claim(fact, one, span) for one in quotes]

    def _fault(self, claim: Claim, text: str, folded: str) -> str | None:
        fact, quote, span = claim
        about = shown(value_of(fact), 40)
        if quote is not None and not (isinstance(quote, str) and fold(quote)):
            return f"{about} has {shown(quote)} for a quote"
        if span is None:
            if quote is None:
                return f"{about} has no quote or span"
            return None if self._plain(quote) in folded else f"{shown(quote)} is not in the source"
        if not _is_within(span, len(text)):
            return f"the span {shown(span)} of {about} is not within the source"
        stands = text[span[0] : span[1]]
        if _states(stands, fact) if quote is None else self._plain(quote) == self._plain(stands):
            return None
        return f"the span {span} reads {shown(stands)}, not {shown(quote) if quote else about}"

    def right(self, wanted: Source) -> object:
        return {} if wanted.barren else {"facts": [_opening(wanted.text)]}

    def wrong(self, wanted: Source) -> list[object]:
        size = len(wanted.text)
        true = _opening(wanted.text)
        false = {"value": "x", "quote": f"{wanted.text} and more"}
        beyond = {"value": "x", "span": [size, size + 5]}
        return [{"facts": [false]}, {"facts": [true, false]}, {"facts": [beyond]}, ""]


def _opening(text: str) -> dict[str, str]:
    quote = text.strip()[:60]
    return {"value": quote, "quote": quote}


def _first(holder: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((value for key in keys if (value := member(holder, key)) is not None), None)


def _ends(holder: dict[str, Any]) -> list[Any] | None:
    pairs = ([member(holder, start), member(holder, end)] for start, end in _ENDS)
    return next((pair for pair in pairs if pair != [None, None]), None)


def _is_within(span: object, size: int) -> bool:
    if not isinstance(span, list) or [type(end) for end in span] != [int, int]:
        return False
    return bool(0 <= span[0] < span[1] <= size)


def _states(passage: str, fact: object) -> bool:
    """Whether the passage gives the fact's value, in that spelling or any other."""
    value = fold(as_text(value_of(fact)))
    if value and value in fold(passage):
        return True
    words = [word.strip("()\"';:") for word in passage.split()[:_MOST_WORDS]]
    sizes = range(1, _LONGEST_FACT + 1)
    runs = {" ".join(words[i : i + n]).rstrip(".,") for i in range(len(words)) for n in sizes}
    for kind in _KINDS:
        meant = _normals(kind, fact)
        if meant and any(meant & _normals(kind, run) for run in runs):
            return True
    return False


def _normals(kind: Kind, fact: object) -> set[str | None]:
    normals = set()
    for reading in _READINGS:
        with contextlib.suppress(Ambiguous):
            normals.add(reading.normal(kind, fact))
    return normals - {None}
