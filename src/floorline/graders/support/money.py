"""Amounts of money as people write them, read as minor units and a currency."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from floorline.graders.support import numerals
from floorline.graders.support.numerals import Ambiguous, Mark, read_number
from floorline.graders.support.values import as_text, fold, is_blank, member

# ISO 4217: the currencies whose minor unit is not a hundredth.
_WHOLE = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF"
_THOUSANDTHS = "BHD IQD JOD KWD LYD OMR TND"
_PLACES = dict.fromkeys(_WHOLE.split(), 0) | dict.fromkeys(_THOUSANDTHS.split(), 3)
_NAMES = {
    "USD": "$, dollar, dollars, us$, $us, us dollar, us dollars, united states dollars",
    "EUR": "€, euro, euros",
    "GBP": "£, pound, pounds, pounds sterling, sterling",
    "JPY": "¥, 円, yen, jp¥",
    "CNY": "元, yuan, rmb, cn¥",
    "INR": "₹, rs, rupee, rupees",
    "CAD": "c$, ca$, can$, canadian dollars",
    "AUD": "a$, au$, australian dollars",
    "CHF": "fr, sfr, swiss francs",
    "KRW": "₩, 원, won",
    "RUB": "₽, руб",
    "BRL": "r$",
    "HKD": "hk$",
    "NZD": "nz$",
    "SGD": "s$",
    "MXN": "mx$",
    "PLN": "zł",
    "CZK": "kč",
    "TRY": "₺",
    "ILS": "₪",
    "UAH": "₴",
    "VND": "₫",
    "THB": "฿",
    "NGN": "₦",
    "PHP": "₱",
}
_CODES = {name: code for code, names in _NAMES.items() for name in names.split(", ")}
_DOLLARS = ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP")
_SHARED = {
    **dict.fromkeys(("$", "dollar", "dollars"), _DOLLARS),
    "¥": ("JPY", "CNY"),
    "rs": ("INR", "PKR", "LKR", "NPR"),
    "kr": ("SEK", "NOK", "DKK", "ISK"),
}
"""Signs that several currencies use. A code beside one, or the option `currency`, says which."""
_POINT_WRITERS = ("USD", "GBP")
_SHORT_SCALES = {"m": "million", "mm": "million", "b": "billion"}
_SCALE = "|".join([*numerals.SCALES, *_SHORT_SCALES])
_AMOUNT = re.compile(rf"(\D*?)({numerals.DIGITS})(?:[.,]--?)?(?: ?({_SCALE})(?![a-z])\.?)?(\D*)")


class Money(NamedTuple):
    minor: Fraction
    currency: str | None

    def __str__(self) -> str:
        places = _places(self.currency)
        major = numerals.written(self.minor / 10**places)
        if self.minor.denominator == 1:
            major = f"{Decimal(major):.{places}f}"
        return f"{major} {self.currency or ''}".strip()


def read_money(value: object, currency: str | None, decimal: Mark | None) -> Money | None:
    """`currency` is assumed where the value names none. Raises Ambiguous."""
    if isinstance(value, dict):
        return _from_object(value, currency, decimal)
    if isinstance(value, str):
        return _from_text(value, currency, decimal)
    return _major(read_number(value), currency)


def _places(currency: str | None) -> int:
    return _PLACES.get(currency or "", 2)


def _major(amount: Fraction | None, currency: str | None) -> Money | None:
    return None if amount is None else Money(amount * 10 ** _places(currency), currency)


def _from_object(value: Mapping[str, Any], usual: str | None, decimal: Mark | None) -> Money | None:
    named = member(value, "currency")
    currency = usual if is_blank(named) else _currency([fold(as_text(named))], usual)
    if currency is None and not is_blank(named):
        return None
    for key in ("value_minor", "amount_minor"):
        if (given := member(value, key)) is not None:
            minor = read_number(given)
            return None if minor is None else Money(minor, currency)
    amount = next((v for key in ("value", "amount") if (v := member(value, key)) is not None), None)
    return read_money(amount, currency, decimal)


def _from_text(text: str, usual: str | None, decimal: Mark | None) -> Money | None:
    match = len(text) <= numerals.LONGEST and _AMOUNT.fullmatch(numerals.plain(text))
    if not match:
        return None
    before, digits, scale, after = match.groups()
    if digits.startswith(".") and before[-1:].isalpha():  # the full stop of "Rs.500"
        digits = digits[1:]
    negative = "-" in before or after.endswith("-") or ("(" in before and ")" in after)
    signs = [sign for side in (before, after) if (sign := re.sub("[-+().,]", "", side).strip())]
    currency = _currency(signs, usual) if signs else usual
    if signs and currency is None:
        return None
    scale = _SHORT_SCALES.get(scale, scale or "")
    mark = decimal or _usual_mark(digits, currency, bool(scale))
    return _major(read_number(f"{'-' * negative}{digits} {scale}", mark), currency)


def _usual_mark(digits: str, currency: str | None, scaled: bool) -> Mark:
    """Few amounts have three decimals, so the mark in `1.200 EUR` separates thousands."""
    if numerals.doubtful_mark(digits) != "." or _places(currency) == 3:
        return "."
    if currency in _POINT_WRITERS and scaled:
        return "."
    if currency is None or currency in _POINT_WRITERS or scaled:
        grouped = digits.replace(".", "")
        raise Ambiguous(f"could be {digits} or {grouped}; set the grader's option `decimal`")
    return ","


def _currency(signs: list[str], usual: str | None) -> str | None:
    """The one currency that all the signs can mean."""
    choices = [_meanings(sign) for sign in signs]
    common = [code for code in choices[0] if all(code in others for others in choices)]
    if usual in common:
        return usual
    if len(common) > 1 and signs[0] not in _CODES:
        raise Ambiguous(f"could be in {' or '.join(common)}; set the grader's option `currency`")
    return common[0] if common else None


def _meanings(sign: str) -> tuple[str, ...]:
    if sign in _SHARED:
        return _SHARED[sign]
    if sign in _CODES:
        return (_CODES[sign],)
    code = re.fullmatch(r"([a-z]{3}) ?[$€£¥]?", sign)
    return (code[1].upper(),) if code else ()
