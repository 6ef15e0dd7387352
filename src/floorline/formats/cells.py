"""Values as a table holds them, and the keys by which outputs are joined to cases."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import msgspec

from floorline.digests import digest_bytes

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


_SCORES = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), 0.0),
}


def cell_score(value: Any) -> float | None:
    """A number, or a word for 1 or 0."""
    number = _SCORES.get(value.strip().lower()) if isinstance(value, str) else None
    return cell_number(value) if number is None else number


_LONGEST = 80
_WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]*)\.0")


def id_keys(values: list[Any]) -> list[str]:
    """7 and "7" are one id, and "01" is another. An empty id is "".

    A column of nothing but "1.0", "2.0" ... is whole numbers, as a data frame saved them.
    """
    kinds = set(map(type, values))
    if kinds == {str} and all(map(_WHOLE_FLOAT.fullmatch, values)):
        return [value.removesuffix(".0") for value in values]
    if kinds == {int}:
        return list(map(str, values))
    if kinds == {str} and all(map(str.isascii, values)):
        return list(map(str.strip, values))
    return list(map(cell_text, values))


def composite_keys(columns: Sequence[list[Any]]) -> list[str]:
    """The parts of each id with `|` between them, escaped so that no two ids collide."""
    if len(columns) == 1:
        return id_keys(columns[0])
    escaped = (
        [key.replace("\\", "\\\\").replace("|", "\\|") for key in id_keys(column)]
        for column in columns
    )
    return ["|".join(parts) if any(parts) else "" for parts in zip(*escaped, strict=True)]


def input_key(value: Any) -> str:
    """A short input is its own key. A long one is cut, and told apart by a digest."""
    if isinstance(value, dict):  # a table has only text, so {"n": 1} must meet {"n": "1"}
        value = {key: cell_text(item) for key, item in value.items()}
    text = cell_text(value)
    if len(text) <= _LONGEST and "\n" not in text:
        return text
    start = " ".join(text[: _LONGEST - 20].split())
    return f"{start}...{digest_bytes(text.encode())}"
