"""Values as a table holds them. A cell is always text, whatever was written into it."""

import math
import re
import unicodedata
from typing import Any

import msgspec

_canonical = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def cell_text(value: Any) -> str:
    """One spelling for a value: 7, 7.0 and " 7" all give "7". None and NaN give ""."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()).replace("\r\n", "\n")
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)
    return _canonical(value).decode()


def cell_number(value: Any) -> float | None:
    """A finite number, also from "0,5" or "80%". "1,234" could mean two things and gives None."""
    scale = 1
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip().replace("\N{MINUS SIGN}", "-")
        if value.endswith("%"):
            value, scale = value[:-1].rstrip(), 100
        if not _NUMBER.fullmatch(value) or (scale == 1 and _THOUSANDS_OR_DECIMAL.fullmatch(value)):
            return None
        value = value.replace(",", ".")
    elif not isinstance(value, int | float):
        return None
    try:
        number = float(value) / scale
    except OverflowError:
        return None
    return number if math.isfinite(number) else None
