"""Numbers and users' text, as messages and reports write them."""

import math
import re

# Numbers in messages and reports. They are rounded only here, never to be compared.


def _places(value: float, limit: float | None) -> int:
    """A measured floor is its value rounded down to six places, so the two count as equal."""
    places = 6 if 0 < abs(value) < 0.001 else 3
    if limit is None:
        return places
    if -1e-9 <= value - limit < 1e-6:
        return max(places, 4 if _decimals(limit) == 4 else 3)
    while places < 10 and f"{value:.{places}f}" == f"{limit:.{places}f}":
        places += 1
    return places


def _decimals(number: float) -> int:
    return len(f"{number:.9f}".rstrip("0").partition(".")[2])


def figure(value: float | None, apart_from: float | None = None) -> str:
    """Three decimals, or as many more as it takes to tell the value from a limit it is near."""
    if value is not None and math.isinf(value):
        return "infinite" if value > 0 else "minus infinity"
    return "undefined" if value is None else f"{value:.{_places(value, apart_from)}f}"


def limit_figure(limit: float, beside: float | None = None) -> str:
    """A limit as it was typed. A long one is cut to the places of the value `beside` it."""
    places = _decimals(limit)
    if places > 4:
        places = min(places, 6) if beside is None else _places(beside, limit)
    return f"{limit:.{max(places, 3)}f}"


# Text made safe for a terminal or a CI log.

_CONTROLS = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COMMAND = re.compile(r"^(\s*:)(?=:)")
_OLD_COMMAND = re.compile(r"##(?=(?:vso)?\[)")


def visible(text: str) -> str:
    """One line, with every control character spelt out as an escape."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def log_line(text: str) -> str:
    """One line that neither a terminal nor a CI runner will interpret as a command."""
    return _OLD_COMMAND.sub(r"##\\", _COMMAND.sub(r"\1\\", visible(text)))
