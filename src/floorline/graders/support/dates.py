"""Dates as people write them. One that reads two ways is never guessed."""

import re
import unicodedata
from datetime import date
from typing import Literal

from floorline.graders.support.numerals import LONGEST, Ambiguous, plain

Order = Literal["dmy", "mdy", "ymd"]

# English, German, French, Spanish, Italian, Portuguese, Dutch, Russian; accents aside.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari январь января",
    "february februar fevrier febrero febbraio fevereiro februari февраль февраля",
    "march marz maerz mrz mars marzo marco maart mrt март марта",
    "april avril abril aprile апрель апреля",
    "may mai mayo maggio maio mei маи мая",
    "june juni juin junio giugno junho июнь июня",
    "july juli juillet julio luglio julho июль июля",
    "august aout agosto augustus август августа",
    "september septembre septiembre settembre setembro сентябрь сентября",
    "october oktober octobre octubre ottobre outubro октябрь октября",
    "november novembre noviembre novembro ноябрь ноября",
    "december dezember decembre diciembre dicembre dezembro декабрь декабря",
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ORDINAL_NAMES = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
    " fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_ORDINALS = {name: n for n, name in enumerate(_ORDINAL_NAMES.split(), 1)} | {"thirtieth": 30}
_ORDINAL = re.compile(rf"\b(?:(twenty|thirty)[ -])?({'|'.join(_ORDINALS)})\b")
_FILLER = re.compile(
    r"the|this|on|day|of|st|nd|rd|th|er|o|le|de|del|den|am|г|года"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
)
_TIME = re.compile(
    r"(?:t|,? (?:at )?)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
    r"(?: ?(?:z|utc|gmt|[a-z]{1,3}t))?(?: ?[+-]\d\d(?::?\d\d)?)?$"
)
_YEAR_FIRST = re.compile(
    r"(\d{4}) ?[年년] ?(\d\d?) ?[月월](?: ?(\d\d?) ?[日일])?|(\d{4})(\d\d)(\d\d)"
)
_TOKEN = re.compile(r"\d+|[^\W\d_]+|[^\s,./'_°-]")
_PIVOT = 69
"""Two-digit years run from 1969 to 2068, as POSIX has it."""


def read_date(value: object, order: Order | None = None) -> str | None:
    """The ISO form of a day, or of a month or a year alone. Raises Ambiguous."""
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, bool) or not isinstance(value, str | int) or len(str(value)) > LONGEST:
        return None
    text = _TIME.sub("", plain(str(value)))
    if match := _YEAR_FIRST.fullmatch(text):
        return _iso(*filter(None, match.groups()))
    text = _ORDINAL.sub(_day_number, _unaccented(text))
    tokens = [token for token in _TOKEN.findall(text) if not _FILLER.fullmatch(token)]
    numbers = [token for token in tokens if token.isdecimal()]
    months = [_month(token) for token in tokens if not token.isdecimal()]
    if len(months) > 1 or None in months:
        return None
    readings = _named(str(months[0]), numbers, order) if months else _numeric(numbers, order)
    found = sorted({reading for reading in readings if reading})
    if len(found) > 1:
        raise Ambiguous(f"could be {' or '.join(found)}; set the grader's option `date_order`")
    return found[0] if found else None


def _unaccented(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _day_number(match: re.Match[str]) -> str:
    return str({"twenty": 20, "thirty": 30}.get(match[1], 0) + _ORDINALS[match[2]])


def _month(word: str) -> int | None:
    """A month's name, or three or more letters that start only that month's names."""
    months = {n for name, n in _MONTHS.items() if len(word) >= 3 and name.startswith(word)}
    return months.pop() if len(months) == 1 else None


def _named(month: str, numbers: list[str], order: Order | None) -> list[str | None]:
    if len(numbers) == 1 and len(numbers[0]) == 4:
        return [_iso(numbers[0], month)]
    if len(numbers) != 2:
        return []
    year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[1]) != 4)
    year, day = numbers if year_first else numbers[::-1]
    return [_iso(year, month, day)]


def _numeric(numbers: list[str], order: Order | None) -> list[str | None]:
    sizes = [len(number) for number in numbers]
    if sizes[:1] == [4] and len(sizes) <= 3:
        return [_iso(*numbers)]
    if sizes[1:] == [4]:
        return [_iso(*numbers[::-1])]
    if len(sizes) != 3:
        return []
    a, b, c = numbers
    readings = {"dmy": _iso(c, b, a), "mdy": _iso(c, a, b), "ymd": _iso(a, b, c)}
    settled = readings[order] if order else None
    return [settled] if settled else list(readings.values())


def _iso(year: str, *rest: str) -> str | None:
    if len(year) not in (2, 4) or any(len(part) > 2 for part in rest):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= _PIVOT else 2000
    month, day = [*map(int, rest), 1, 1][:2]
    try:
        return date(century + int(year), month, day).isoformat()[: 4 + 3 * len(rest)]
    except ValueError:
        return None
