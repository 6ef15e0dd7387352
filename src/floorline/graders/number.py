"""The `number` grader."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, ClassVar, Literal, Self

from floorline.errors import DataError
from floorline.graders.support import numerals
from floorline.graders.support.gold import Asserting, BadGold
from floorline.graders.support.markup import marked_answers, unmarked
from floorline.graders.support.numerals import Mark, read_number, written
from floorline.graders.support.values import object_in, shown, unfenced
from floorline.model.cases import Case
from floorline.model.grades import Grade
from floorline.model.settings import Weaker, setting

_AROUND = " \"'`*()[]{}。"
_BRACKETED = re.compile(r"[ \"'`*$€£¥₹]*([(\[{])([^()\[\]{}]+)[)\]}][ \"'`*%.,!。]*")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_IN_TEXT = re.compile(
    rf"(?<![a-z\d_.,/^])(?:-?[$€£¥₹]|-)?(?:\d+ (?=\d/|\d\d/))?{numerals.DIGITS}"
    rf"(?:e[+-]?\d+|/\d+| ?(?:{'|'.join(numerals.SCALES)})(?![a-z]))?"
)
_HEDGE_BEFORE = re.compile(
    r"(?:(?<![-=])[<>≤≥≠^]=?|!=|\d ?-|\b(?:not|n't|than|least|most|over|under|above|below|up to)"
    r"|\d (?:or|to)|between [\d.,]+ and|between)[ (*]*$"
)
_HEDGE_AFTER = re.compile(r"\+(?! ?\d)|\^| ?- ?\d| (?:or|to) (?:-?\d|more|less|fewer)")
_OPERATOR = r"(?:[+×÷/^·±]|\*\*?)"
_FORMULA_BEFORE = re.compile(
    r"(?:(?:[\d)}\]π]|(?<![a-z])[a-z]) ?(?:[+×÷/^·±]| \* |(?<! )\*\*?(?! ))|[\d)] x|[\d)}] ?-(?= )"
    r"|(?<![a-z])[a-z] -(?= )|\d[a-z]-?(?<=-)|\\[a-z]+|[√∛±]|[\]}]\s?\{|[_^]\{|\d\(|\d:(?! )"
    r"|\b(?:sqrt|log|ln|exp|sin|cos|tan) ?\(|\b(?:root|log|ln) of)[ ({\[]*$"
)
_FORMULA_AFTER = re.compile(
    rf"[)}}\]]* ?(?:{_OPERATOR} ?(?:[\d(\\π√]|[xyn](?![a-z]))|\\[a-z]|[π√]|(?:pi|sqrt)\b|x ?\d)"
    r"|[a-z] ?[+=-] ?\d|[xyn]\^|[:.,/]\d|\}\s?\{|\(\d"
)
_CITATION = re.compile(
    r"(?<=[\w.,%)\]])(?<!\bis)(?<!\bbe)(?<!\bare)(?<!\bwas)(?<!\bget)(?<!answer)(?<!equals)"
    r" ?\[\d{1,3}(?:, ?\d{1,3})*\](?![\w{])|【[^【】]{0,80}†[^【】]{0,80}】"
)
"""A source's number after a statement, as in `It takes 5 days [2].`"""
_WORKING = (
    r"####\s*(.+)",
    r"\\boxed\{(.+)\}",
    r"<answer>(.+?)</answer>",
    r"(?i)answer(?: is|:) *(.+)",
)
"""Patterns for the answer in gold that contains a worked solution, as public data sets write it."""
_TWO_WAYS = 'may be negative, as in accounts: set the option parentheses = "negative" or "plain"'
_REACH = 40


@dataclass(frozen=True, kw_only=True)
class Number(Asserting[Fraction]):
    """Right when the output is within `tolerance` of the gold, or within the share `relative`."""

    name: ClassVar[str] = "number"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    by_value: ClassVar[bool] = True

    tolerance: Annotated[float, setting("The absolute error allowed.", Weaker.RAISED)] = 0.0
    relative: Annotated[
        float, setting("The error allowed, as a fraction of the gold.", Weaker.RAISED)
    ] = 0.0
    find: Literal["first", "last", "only"] | None = None
    decimal: Mark | None = None
    parentheses: Literal["negative", "plain"] | None = None

    def __post_init__(self) -> None:
        for name, room in (("tolerance", self.tolerance), ("relative", self.relative)):
            if not 0 <= room < math.inf:
                raise ValueError(f"{name} must be a finite number, 0 or more")

    def prepare(self, cases: Sequence[Case]) -> Self:
        if self.decimal is None:
            texts = [case.expected for case in cases if isinstance(case.expected, str)]
            refuse_mixed_marks(texts)
        return self

    def wanted(self, case: Case) -> Fraction:
        gold = self._read(case.expected)
        text = case.expected if isinstance(case.expected, str) else ""
        found = _BRACKETED.fullmatch(text) if "(" in text and not self.parentheses else None
        if found and self._read(found[2]) is not None:
            raise BadGold(f"the gold {shown(text)} {_TWO_WAYS}")
        if gold is not None:
            return gold
        if pattern := answer_pattern([text]):
            raise BadGold(
                f"the gold contains a worked solution: set the option extract_gold = '{pattern}'"
            )
        raise BadGold(f"the gold {shown(case.expected)} is not a number")

    def assess(self, wanted: Fraction, output: object) -> Grade:
        answer = self._answer(output)
        if isinstance(answer, str):
            return Grade.failed(answer)
        room = self._room(wanted)
        if abs(answer - wanted) <= room:
            return Grade.passed()
        within = f" within {written(room)}" if room else ""
        return Grade.failed(f"got {written(answer)}, wanted {written(wanted)}{within}")

    def right(self, wanted: Fraction) -> object:
        return _as_output(wanted)

    def wrong(self, wanted: Fraction) -> list[object]:
        far = math.ceil(wanted + abs(wanted) + 2 * self._room(wanted) + 1)
        return [far, f"<{written(wanted)}", "NaN", ""]

    def _room(self, gold: Fraction) -> Fraction:
        return max(Fraction(repr(self.tolerance)), Fraction(repr(self.relative)) * abs(gold))

    def _read(self, value: object) -> Fraction | None:
        if not isinstance(value, str) or len(value) > numerals.LONGEST:
            return read_number(value)
        text = unmarked(value).strip()
        if found := _BRACKETED.fullmatch(text):
            return self._bracketed(
                found[1], found[2], has_currency=bool(re.search("[$€£¥₹]", text))
            )
        bare = text.lstrip(_AROUND).rstrip(f"{_AROUND}.,!")
        return read_number(_CURRENCY.sub(r"\1", bare), self.decimal or ".")

    def _bracketed(self, bracket: str, inside: str, *, has_currency: bool) -> Fraction | None:
        """`(1,200)` may be a loss or a pair, and `[1,200]` a list or an interval."""
        number = self._read(inside)
        if number is None or (bracket == "(" and self.parentheses):
            return -abs(number) if number and self.parentheses == "negative" else number
        return None if "," in inside or (bracket == "(" and has_currency) else number

    def _answer(self, output: object) -> Fraction | str:
        """The number that the output gives, or why it gives none."""
        answer = self._read(output)
        if answer is not None:
            return answer
        if self.find and isinstance(output, str):
            return self._found(output)
        inner = list((object_in(output) or {}).values())
        if not inner and isinstance(output, str):
            inner = [unfenced(output)]
        if len(inner) == 1 and (answer := self._read(inner[0])) is not None:
            return answer
        sentence = isinstance(output, str) and re.search(r"\d", output) and " " in output.strip()
        hint = '; to look inside a sentence, set find = "last"' if sentence else ""
        return f"{shown(output)} is not a number{hint}"

    def _found(self, output: str) -> Fraction | str:
        """An answer that is marked as one comes before any number in the text around it."""
        marked = marked_answers(output)
        if marked and self.find != "only":
            output = marked[0 if self.find == "first" else -1]
        text = numerals.plain(
            unmarked(" ".join(marked) if marked and self.find == "only" else output)
        )
        if _IN_TEXT.search(uncited := _CITATION.sub("", text)):  # else "[18]" is the answer
            text = uncited
        matches = list(_IN_TEXT.finditer(text))
        if not matches:
            return "the output contains no number"
        if self.find == "only" and len({self._read(match[0]) for match in matches}) > 1:
            return f"the output contains {len(matches)} numbers, not one"
        match = matches[0 if self.find == "first" else -1]
        start, end = max(match.start() - _REACH, 0), match.end()
        if _HEDGE_BEFORE.search(text[start : match.start()]) or _HEDGE_AFTER.match(text, end):
            return f"{shown(text[start : end + 10])} gives a bound or a range, not a number"
        before = text[start : match.start()]
        signed = f"{before}- " if match[0].startswith("-") and not before.endswith(" ") else before
        if _FORMULA_BEFORE.search(signed) or _FORMULA_AFTER.match(text, end):
            return f"{shown(text[start : end + 10])} gives a formula, not a plain number"
        is_enclosed = before.endswith(("(", "[", "{")) and text.startswith((")", "]", "}"), end)
        number = text[match.start() - 1 : end + 1] if is_enclosed else match[0]
        answer = self._read(number)
        return f"{shown(number)} is not a number" if answer is None else answer


def answer_pattern(golds: Sequence[str]) -> str | None:
    """A value for `extract_gold` that finds a number in nearly all of these."""
    plain = Number()
    for pattern in _WORKING:
        found = (re.findall(pattern, gold)[-1:] for gold in golds)
        numbers = sum(plain._read(answer) is not None for answers in found for answer in answers)
        if numbers and numbers >= 0.9 * len(golds):
            return pattern
    return None


def _as_output(number: Fraction) -> object:
    if number.denominator == 1:
        return number.numerator
    if abs(number) < 10**15 and read_number(float(number)) == number:
        return float(number)
    return str(number)


def refuse_mixed_marks(texts: Sequence[str]) -> None:
    """Beside gold that has a decimal comma, `1,234` and `1.234` cannot be taken the English way."""
    short = (text for text in dict.fromkeys(texts) if len(text) <= numerals.LONGEST)
    digits = [found[0] for text in short if (found := re.search(numerals.DIGITS, text))]
    comma = next((text for text in digits if numerals.decimal_mark(text) == ","), None)
    doubtful = next((text for text in digits if numerals.doubtful_mark(text)), None)
    if comma and doubtful:
        raise DataError(
            "ambiguous-number",
            f"the gold {shown(doubtful)} can be read in two ways,"
            f" since the gold {shown(comma)} has a decimal comma",
            remedy='Set the grader\'s option decimal = "," or decimal = ".".',
        )
