"""Numbers as people write them, read exactly."""

import math
import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from floorline.graders.support.values import fold

Mark = Literal[".", ","]

LONGEST = 200
"""A longer text is not a number, a date or an amount."""

DIGITS = r"(?:\d{1,3}(?:[ '_]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|[.,]\d+)"
SCALES = {
    **dict.fromkeys(("k", "thousand"), 10**3),
    **dict.fromkeys(("lakh", "lakhs"), 10**5),
    **dict.fromkeys(("mn", "mio", "million", "millions"), 10**6),
    **dict.fromkeys(("crore", "crores"), 10**7),
    **dict.fromkeys(("bn", "mrd", "billion", "billions"), 10**9),
    "trillion": 10**12,
    "万": 10**4,
    "億": 10**8,
    "亿": 10**8,
}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    " fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}

_NUMBER = re.compile(rf"({DIGITS})(?:e([+-]?\d{{1,3}})|/(\d+)| ?([^\W\d]+)\.?)?")
_MIXED = re.compile(r"(\d+) (\d+/\d+)")
_RESTATED = re.compile(r"([a-z -]+) \((.+)\)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:_\d{3})+|(?:_\d{2})+_\d{3})")
_TWO_WAYS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_FRACTIONS = re.compile("[¼-¾⅐-⅞]")
_RAISED = re.compile("[²³¹⁰-⁹]")
_MARKS = str.maketrans({"٫": ".", "٬": "_", "⁄": "/"})


class Ambiguous(ValueError):
    """A value that can be read in two ways. The message names the option that decides it."""


def plain(text: str) -> str:
    """Folded, with the digits of any script as ASCII."""
    if text.isascii():
        return fold(text)
    text = fold(_RAISED.sub(r"^\g<0>", _FRACTIONS.sub(r" \g<0>", text))).translate(_MARKS)
    return "".join(str(unicodedata.decimal(char, char)) for char in text)


def read_number(value: object, decimal: Mark = ".") -> Fraction | None:
    """A finite number, or None. `decimal` settles `1,234` and `1.234`, and nothing else."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int):
        return Fraction(value)
    if isinstance(value, float) and math.isfinite(value):
        # 15 digits are what a float holds for sure: 0.1 + 0.2 is 0.3.
        return Fraction(repr(value) if value.is_integer() else f"{value:.15g}")
    if not isinstance(value, str) or len(value) > LONGEST:
        return None
    text = plain(value).removesuffix("%").removesuffix("percent").strip()
    sign = -1 if text.startswith(("-", "minus ")) else 1
    size = _unsigned(re.sub(r"^(?:[+-] ?|minus )", "", text), decimal)
    return None if size is None else sign * size


def _unsigned(text: str, decimal: Mark) -> Fraction | None:
    if mixed := _MIXED.fullmatch(text):
        part = _unsigned(mixed[2], decimal)
        return None if part is None else int(mixed[1]) + part
    if restated := _RESTATED.fullmatch(text):  # "thirty (30)", as contracts put it
        size = _in_words(restated[1])
        return size if size == _unsigned(restated[2], decimal) else None
    match = _NUMBER.fullmatch(text)
    if not match:
        return _in_words(text)
    size = _digits(match[1], decimal)
    _, exponent, below, scale = match.groups()
    if size is None or (scale and scale not in SCALES) or (below and not int(below)):
        return None
    return size * Fraction(10) ** int(exponent or 0) * SCALES.get(scale, 1) / int(below or 1)


def _digits(text: str, decimal: Mark) -> Fraction | None:
    mark = decimal_mark(text) or (decimal if _TWO_WAYS.fullmatch(text) else None)
    whole, _, part = text.partition(mark) if mark else (text, "", "")
    whole = re.sub(r"\D", "_", whole)
    if "_" in whole and not _GROUPED.fullmatch(whole):
        return None
    return Fraction(f"{whole.replace('_', '') or 0}.{part or 0}")


def decimal_mark(text: str) -> str | None:
    """The decimal mark that these digits plainly have, if any."""
    marks = re.findall("[.,]", text)
    if not marks or marks.count(marks[-1]) > 1 or _TWO_WAYS.fullmatch(text):
        return None
    return str(marks[-1])


def doubtful_mark(text: str) -> str | None:
    """The mark in `1,234` or `1.234`, which may separate thousands or decimals."""
    digits = re.search(DIGITS, text)
    match = _TWO_WAYS.fullmatch(digits[0]) if digits else None
    return match[1] if match else None


def _in_words(text: str) -> Fraction | None:
    """English number words, in their proper order: `two hundred and five`, not `five two`."""
    words = [word for word in re.split("[ -]+", text) if word != "and"]
    total, group, room, last_scale = 0, 0, 100, math.inf
    for word in words:
        if word in _WORDS and _WORDS[word] < room:
            group += _WORDS[word]
            room = 10 if _WORDS[word] >= 20 else 0
        elif word == "hundred" and 0 < group < 100:
            group, room = group * 100, 100
        elif group and SCALES.get(word, math.inf) < last_scale:
            total, group, room, last_scale = total + group * SCALES[word], 0, 100, SCALES[word]
        else:
            return None
    return Fraction(total + group) if words else None


def written(number: Fraction) -> str:
    """Plain digits, with a decimal point."""
    if number.denominator == 1:
        return str(number.numerator)
    return f"{Decimal(number.numerator) / number.denominator:f}"
