"""The `rubric` grader, for answers that cite sources."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from floorline.errors import listed, suggest
from floorline.formats.paths import steps
from floorline.graders.support.gold import (
    SEPARATORS,
    Asserting,
    BadGold,
    absent_from,
    either,
    filler,
    found_in,
    keyed,
    needles,
    refuse_clash,
    refuse_unread_columns,
)
from floorline.graders.support.values import (
    as_list,
    as_text,
    at,
    fold,
    is_blank,
    member,
    object_in,
    shown,
    structured,
    texts_in,
)
from floorline.model.cases import Case
from floorline.model.grades import Grade

Paths = str | tuple[str, ...]

WEIGHTS = {"citations": 0.5, "phrases": 0.25, "verdict": 0.25}
KEYS = (*WEIGHTS, "zero_if_missing", "forbidden_citations", "forbidden_phrases")
_ID_KEYS = ("id", "citation", "ref", "source", "source_id", "doc_id")
_BRACKETED = re.compile(r"\[([^\[\]]+)\]")


class Gold(NamedTuple):
    citations: list[str]
    phrases: list[str]
    verdict: list[str]
    zero_if_missing: list[str]
    forbidden_citations: list[str]
    forbidden_phrases: list[str]

    def parts(self) -> list[str]:
        return [part for part in WEIGHTS if getattr(self, part)]


@dataclass(frozen=True, kw_only=True)
class Rubric(Asserting[Gold]):
    """A weighted score for citations, phrases and verdict. Breaking a hard rule makes it 0."""

    name: ClassVar[str] = "rubric"
    gold_columns: ClassVar[tuple[str, ...]] = KEYS
    metric_names: ClassVar[tuple[str, ...]] = tuple(f"score[{part}]" for part in WEIGHTS)
    parts: ClassVar[tuple[str, ...]] = tuple(WEIGHTS)

    citations: Paths = "citations"
    text: Paths = "text"
    verdict: Paths = "verdict"
    weights: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part, weight in self.weights.items():
            if part not in WEIGHTS:
                raise ValueError(f"weights has no part {shown(part)}. {suggest(part, WEIGHTS)}")
            if not 0 <= weight < math.inf:
                raise ValueError(f"the weight of {part} must be a finite number, 0 or more")
        if not any((WEIGHTS | self.weights).values()):
            raise ValueError("at least one weight must be above 0")
        for option in ("citations", "text", "verdict"):
            paths = as_list(getattr(self, option))
            if not paths or not all(map(steps, paths)):
                raise ValueError(f"{option} must name one or more paths into the output")

    def prepare(self, cases: Sequence[Case]) -> Self:
        refuse_unread_columns(cases, KEYS)
        used = {part for gold in self.readable(cases) for part in gold.parts()}
        return self.knowing(parts=tuple(part for part in WEIGHTS if part in used))

    def metrics(self) -> Sequence[str]:
        return (*self.default_metrics, *(f"score[{part}]" for part in self.parts))

    def asserted(self, case: Case) -> dict[str, Any]:
        return keyed(case.expected, KEYS)

    def wanted(self, case: Case) -> Gold:
        given = self.asserted(case)
        switch = fold(as_text(given.get("zero_if_missing")))
        if switch in ("true", "false"):
            given["zero_if_missing"] = given.get("citations") if switch == "true" else None
        gold = Gold(*(needles(given.get(key), key, _separators(key)) for key in KEYS))
        if not (self._weighed(gold) or any(gold[len(WEIGHTS) :])):
            raise BadGold(f"the gold asserts nothing: give it one of {', '.join(KEYS)}")
        refuse_clash(gold.phrases, gold.forbidden_phrases)
        needed = set(map(fold, gold.citations + gold.zero_if_missing))
        if clash := [item for item in gold.forbidden_citations if fold(item) in needed]:
            refuse_clash(clash, clash)
        return gold

    def assess(self, wanted: Gold, output: object) -> Grade:
        paths = [as_list(option) for option in (self.citations, self.text, self.verdict)]
        holder = object_in(output, [steps(path)[0] for group in paths for path in group])
        found = [[value for path in group for value in at(holder, path)] for group in paths]
        if all(is_blank(text) for text in texts_in(found)):
            names = listed(dict.fromkeys(path for group in paths for path in group), 8)
            return self.lost(wanted, f"the output is not an object with anything in {names}")
        verdict = next((text for text in texts_in(found[2]) if not is_blank(text)), None)
        return self._graded(wanted, _cited(found[0]), texts_in(found[1]), verdict)

    def lost(self, wanted: Gold, reason: str) -> Grade:
        details = self._graded(wanted, set(), [], None).details
        return Grade.scored(0, reason, parts=dict.fromkeys(wanted.parts(), 0.0), details=details)

    def _graded(self, gold: Gold, cited: set[str], texts: list[str], verdict: str | None) -> Grade:
        absent = {
            "citations": [item for item in gold.citations if fold(item) not in cited],
            "phrases": absent_from(texts, gold.phrases),
        }
        losses = [f"missing {part}: {listed(items)}" for part, items in absent.items() if items]
        shares = {
            part: 1 - len(items) / len(getattr(gold, part))
            for part, items in absent.items()
            if getattr(gold, part)
        }
        if gold.verdict:
            shares["verdict"] = float(fold(verdict or "") in map(fold, gold.verdict))
            if not shares["verdict"]:
                losses.append(f"the verdict is {shown(verdict)}, wanted {either(gold.verdict)}")
        broken = _broken_rules(gold, cited, texts)
        weights = self._weighed(gold)
        earned = math.fsum(weight * shares[part] for part, weight in weights.items())
        score = 0.0 if broken else earned / math.fsum(weights.values()) if weights else 1.0
        details = {f"missing_{part}": items for part, items in absent.items()}
        reason = "; ".join([*(f"zeroed: {rule}" for rule in broken), *losses])
        return Grade.scored(score, reason, parts=shares, details=details | {"zeroed": bool(broken)})

    def _weighed(self, gold: Gold) -> dict[str, float]:
        weights = WEIGHTS | self.weights
        return {part: weights[part] for part in gold.parts() if weights[part]}

    def right(self, wanted: Gold) -> object:
        return self._output(wanted)

    def wrong(self, wanted: Gold) -> list[object]:
        """First one that is wrong in every way, then one for each part and each hard rule."""
        other = filler(text for texts in wanted for text in texts)
        faults: dict[str, dict[str, Any]] = {
            "citations": {"citations": [other], "zero_if_missing": []},
            "phrases": {"phrases": [], "zero_if_missing": []},
            "verdict": {"verdict": [other]},
            "zero_if_missing": {"citations": [other], "phrases": [], "zero_if_missing": []},
            "forbidden_citations": {"citations": wanted.citations + wanted.forbidden_citations},
            "forbidden_phrases": {"phrases": wanted.phrases + wanted.forbidden_phrases},
        }
        worst = Gold(
            [other, *wanted.forbidden_citations], [], [other], [], [], wanted.forbidden_phrases
        )
        weighed = self._weighed(wanted)
        keys = [
            key for key in KEYS if key in weighed or (key not in WEIGHTS and getattr(wanted, key))
        ]
        singly = [self._output(wanted._replace(**faults[key]), other) for key in keys]
        return [self._output(worst, " ; ".join([other, *wanted.forbidden_phrases])), *singly, ""]

    def _output(self, gold: Gold, otherwise: str = "") -> dict[str, Any]:
        """An output that carries what `gold` asks for, at the first path of each field."""
        phrases = set(map(fold, gold.phrases))
        hard = [item for item in gold.zero_if_missing if fold(item) not in phrases]
        cited = list(dict.fromkeys(gold.citations + hard))
        text = " ; ".join(gold.phrases) or otherwise or filler(gold.forbidden_phrases)
        cite_at, text_at, verdict_at = (
            as_list(p)[0] for p in (self.citations, self.text, self.verdict)
        )
        if cite_at == text_at:
            text = " ".join([text, *(f"[{item}]" for item in cited)])
        verdict = {verdict_at: gold.verdict[0]} if gold.verdict else {}
        return {cite_at: cited, text_at: text} | verdict


def _separators(key: str) -> str:
    """A comma may part citations, but belongs to a phrase."""
    return SEPARATORS if key.endswith("phrases") or key == "verdict" else f"{SEPARATORS},"


def _broken_rules(gold: Gold, cited: set[str], texts: list[str]) -> list[str]:
    """An entry of `zero_if_missing` is a citation, unless it repeats one of the gold's phrases."""
    said = set(map(fold, found_in(texts, gold.phrases))) - set(map(fold, gold.citations))
    carried = cited | said
    return [
        *(f"{item} is missing" for item in gold.zero_if_missing if fold(item) not in carried),
        *(f"{item} is forbidden" for item in gold.forbidden_citations if fold(item) in cited),
        *(f"{shown(item)} is forbidden" for item in found_in(texts, gold.forbidden_phrases)),
    ]


def _cited(values: list[Any]) -> set[str]:
    """The folded citations. An item of a list is one; a text may hold several."""
    cited: list[str] = []
    for value in map(structured, values):
        if isinstance(value, str):
            cited += _in_text(value)
            continue
        for item in as_list(value):
            named = [member(item, key) for key in _ID_KEYS] if isinstance(item, dict) else []
            cited += texts_in(named) or texts_in(item)
    return set(map(fold, cited))


def _in_text(text: str) -> list[str]:
    lists = [text, *_BRACKETED.findall(text)]
    pieces = [piece for part in lists for piece in re.split(r"[;|\n,]", part)]
    words = [word.strip("\"'`*[]().,;:!?") for word in text.split()]
    return [*lists, *pieces, *words]
