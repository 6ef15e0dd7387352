"""A figure as a person wrote it: its precision, its form, and the text around its digits."""

import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal

LONGEST = 200
_GAP = "[ \u00a0\u2009\u202f\udca0]"  # the last is a no-break space in Windows-1252
_MARKUP = r"</?[A-Za-z][^<>]*>|&#?\w+;"
_PERCENT = re.compile(
    rf"(?:{_GAP}|[\s*_`\\]|{_MARKUP})*?(?:[%％]|&percnt;|&#37;|per ?cent\b)", re.IGNORECASE
)
_NUMBER = re.compile(rf"{_MARKUP}|(?P<number>[-−]?(?:\d|[.,](?=\d))(?:\d|(?:[.,]|{_GAP})(?=\d))*)")
_PLAIN = re.compile(r"(?P<whole>\d*)(?:(?P<point>[.,])(?P<decimals>\d+))?")
_GROUPED = re.compile(
    rf"(?P<whole>[1-9]\d{{0,2}}(?P<gap>[.,]|{_GAP})\d{{3}}(?:(?P=gap)\d{{3}})*)"
    r"(?:(?!(?P=gap))(?P<point>[.,])(?P<decimals>\d+))?"
)
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
_SLACK = Decimal("1e-12")


@dataclass(frozen=True)
class Written:
    """`start` and `end` bound the number inside the marked text."""

    start: int
    end: int
    number: Decimal
    places: int
    percent: bool = False
    point: str = "."
    gap: str = ""
    minus: str = "-"
    leading_zero: bool = True

    def states(self, value: float) -> bool:
        """Whether the value rounds to this figure. At an exact tie, both neighbours are right."""
        half = Decimal(5).scaleb(-self.places - 1)
        return abs(self.number - self._scaled(value)) <= half + _SLACK

    def spell(self, value: float) -> str:
        """The value in this figure's precision and form."""
        rounded = _EXACT.quantize(self._scaled(value), Decimal(1).scaleb(-self.places))
        whole, _, decimals = f"{rounded.copy_abs():,f}".partition(".")
        whole = "" if whole == "0" and not self.leading_zero else whole.replace(",", self.gap)
        return self.minus * (rounded < 0) + whole + (self.point + decimals if decimals else "")

    def _scaled(self, value: float) -> Decimal:
        return Decimal(repr(value)).scaleb(2 * self.percent)


def read_figure(text: str, following: str, value: float) -> Written | None:
    """The one number in `text`, or None. A percent sign may be in the text `following` it.

    `1,234` is a thousand and more when `value`, the true figure, is a count or is that large.
    """
    numbers = [found for found in _NUMBER.finditer(text[:LONGEST]) if found["number"]]
    if len(numbers) != 1 or len(text) > LONGEST:
        return None
    start, end = numbers[0].span()
    percent = _PERCENT.match(text[end:] + following) is not None
    digits = text[start:end].lstrip("-−")
    minus = text[start:end].removesuffix(digits)
    plain, grouped = _PLAIN.fullmatch(digits), _GROUPED.fullmatch(digits)
    is_large = not percent and (isinstance(value, int) or abs(value) >= 100)
    parts = grouped if grouped and (is_large or not plain) else plain
    if parts is None:
        return None
    gap, decimals = parts.groupdict().get("gap", ""), parts["decimals"] or ""
    whole = parts["whole"].replace(gap, "")
    return Written(
        start=start,
        end=end,
        number=Decimal(f"{'-' * bool(minus)}0{whole}.{decimals}0"),
        places=len(decimals),
        percent=percent,
        point=parts["point"] or ".",
        gap=gap,
        minus=minus or "-",
        leading_zero=bool(whole),
    )


def first_figure(following: str, value: float) -> str:
    """What an empty marker is filled with."""
    percent = _PERCENT.match(following) is not None
    places = 0 if isinstance(value, int) else 1 if percent else 3
    return Written(0, 0, Decimal(0), places, percent).spell(value)
