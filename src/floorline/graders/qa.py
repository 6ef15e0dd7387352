"""The `qa` grader: short answers, scored as SQuAD scores them."""

import re
import string
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import msgspec

from floorline.graders.base import Doubt
from floorline.graders.support.gold import Asserting, BadGold, filler
from floorline.graders.support.values import (
    as_list,
    as_text,
    is_blank,
    key_of,
    member,
    object_in,
    shown,
    structured,
    unfenced,
)
from floorline.metrics.metric import Metric, mean_of
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_UNSPACED = re.compile(
    "[\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3001-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # CJK marks, kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]"  # Han
)
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[./:]\d+)*%?|(?<!\w)\.\d+")
_KEYS = ("answers", "answer", "text")


def tokens(text: str) -> list[str]:
    """SQuAD's tokens, after NFC, with one token a character in scripts that have no spaces."""
    text = _ARTICLES.sub(" ", _lowered(text).translate(_PUNCTUATION))
    return _UNSPACED.sub(r" \g<0> ", text).split()


def _lowered(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _marks(text: str) -> list[str]:
    """Tokens for gold such as `A` or `+`, of which SQuAD's rules leave nothing."""
    return [word.strip(string.punctuation) or word for word in _lowered(text).split()]


def token_f1(gold: list[str], answer: list[str]) -> float:
    return 2 * (Counter(gold) & Counter(answer)).total() / (len(gold) + len(answer))


@dataclass(frozen=True, kw_only=True)
class QA(Asserting[list[str]]):
    """The score is the best token F1 over the gold answers; a case passes on an exact match."""

    name: ClassVar[str] = "qa"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("exact_match", "token_f1")
    metric_names: ClassVar[tuple[str, ...]] = default_metrics
    gold_columns: ClassVar[tuple[str, ...]] = ("answers",)
    by_value: ClassVar[bool] = True

    abstain: str | tuple[str, ...] = ()
    separator: str | None = None

    def __post_init__(self) -> None:
        if self.separator == "":
            raise ValueError("`separator` cannot be empty")

    def wanted(self, case: Case) -> list[str]:
        """The right answers: none for a question that has no answer."""
        answers = gold_answers(case.expected)
        if self.separator:
            answers = [part.strip() for answer in answers for part in answer.split(self.separator)]
        return [answer for answer in answers if not self._abstains(answer)]

    def assess(self, wanted: list[str], output: object) -> Grade:
        output = answer_in(output) if output not in wanted else output
        if isinstance(output, dict | list):
            return Grade.failed(f"{shown(output)} is not a text answer")
        answer = as_text(output)
        if self._abstains(answer):
            return (
                Grade.failed(f"no answer; wanted {shown(wanted[0])}") if wanted else Grade.passed()
            )
        if not wanted:
            return Grade.failed(f"answered {shown(answer)}, but the question has no answer")
        split = tokens if any(map(tokens, wanted)) else _marks
        given = split(answer)
        golds = {text: gold for text in wanted if (gold := split(text))}
        if given in golds.values():
            return Grade.passed()
        nearest = max(golds, key=lambda text: token_f1(golds[text], given))
        reason = f"got {shown(answer)}, wanted {shown(nearest)}"
        return Grade.scored(token_f1(golds[nearest], given), reason, ok=False)

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        wanted = self.wanted(case)
        if grade.ok:
            answer = as_text(answer_in(self.answer(case, record)))
            same = [gold for gold in wanted if tokens(gold) == tokens(answer)]
            if same and all(_figures(gold) != _figures(answer) for gold in same):
                return Doubt(
                    "number-as-text",
                    f"{shown(answer)} passed for {shown(same[0])}, as `qa` ignores minus signs "
                    f"and decimal points",
                    'Grade numbers with grader = "number".',
                )
        mark = next((mark for mark in ";|\n" if len(wanted) == 1 and mark in wanted[0].strip()), "")
        if mark and not self.separator and isinstance(structured(case.expected), str):
            return Doubt(
                "several-answers",
                f"the gold {shown(wanted[0])} was taken as one answer",
                f"If each part is a right answer, set the option separator = {shown(mark)}.",
            )
        return super().doubt(case, record, grade)

    def right(self, wanted: list[str]) -> object:
        return next(filter(tokens, wanted), wanted[0]) if wanted else ""

    def wrong(self, wanted: list[str]) -> list[object]:
        words = [word for text in wanted for word in tokens(text)]
        other = filler([*words, *as_list(self.abstain)])
        return [other, "", f"{self.right(wanted)} {other} {other}"] if wanted else [other]

    def metric(self, name: str) -> Metric | None:
        key = {"exact_match": "passed", "token_f1": "score"}.get(name)
        return mean_of(name, key) if key else super().metric(name)

    def _abstains(self, answer: str) -> bool:
        return is_blank(answer) or _marks(answer) in map(_marks, as_list(self.abstain))


def _figures(text: str) -> list[str]:
    return [figure.removesuffix("%") for figure in _NUMBER.findall(text.replace(",", ""))]


def answer_in(output: object) -> object:
    """The `answer` of an object, or of the JSON inside a text; else the output itself."""
    holder = object_in(output, ["answer"]) or {}
    if "answer" not in map(key_of, holder):
        return _fenced_scalar(output)
    answer = member(holder, "answer")
    return "" if answer is None else answer


def _fenced_scalar(output: object) -> object:
    """The JSON text or number that a code fence holds; else the output itself."""
    if not isinstance(output, str) or (inner := unfenced(output)) == output:
        return output
    try:
        return msgspec.json.decode(inner, type=str | int | float)
    except ValueError:
        return output


def gold_answers(gold: object) -> list[str]:
    """One answer or a list, bare or as SQuAD nests them under `answers` and `text`."""
    if is_blank(gold):
        raise BadGold("the gold is empty; write [] for a question that has no answer")
    if gold != gold or gold in ("NaN", "nan"):
        raise BadGold('the gold is NaN, a missing value; write ["NaN"] if that is the answer')
    gold = structured(gold)
    if isinstance(gold, dict):
        inner = next((item for key in _KEYS if (item := member(gold, key)) is not None), None)
        if inner is None:
            raise BadGold(f"the gold {shown(gold)} contains none of: {', '.join(_KEYS)}")
        return gold_answers(inner)
    items = [member(item, "text") if isinstance(item, dict) else item for item in as_list(gold)]
    if any(item is None or item != item or isinstance(item, dict | list) for item in items):
        raise BadGold(f"the gold {shown(gold)} is not a list of texts")
    return list(dict.fromkeys(map(as_text, items)))
