"""The JSON in a program's output, and tolerant access to values of unknown shape."""

import json
import math
import re
from typing import Any, NamedTuple

MOST_BROKEN = 100
"""Reading stops after this many pieces that start as JSON and do not parse."""

_START = re.compile(r'^[ \t\r\ufeff]*(\{(?=\s*(?:["}]|\Z))|\[(?=\s*(?:[{\]"]|\Z)))', re.MULTILINE)
_NEXT = re.compile(r"[ \t]*(\{)")
_ESCAPE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=True)


class Documents(NamedTuple):
    """`broken` is the first line that starts as JSON and does not parse."""

    values: list[Any]
    broken: int | None = None


def documents(output: object) -> Documents:
    """One document, JSON Lines, or documents one after another. Other lines are passed over.

    A list stands for its items. Only LF ends a line: U+2028 and U+0085 are legal in a string.
    """
    if isinstance(output, list) and output and all(_is_json_line(item) for item in output):
        output = "\n".join(output)
    found, broken = (
        _scan(_whole_characters(output)) if isinstance(output, str) else ([output], None)
    )
    return Documents([v for value in found for v in (items(value) or [value]) if v != []], broken)


def _is_json_line(item: object) -> bool:
    return isinstance(item, str) and item.startswith("{")


def _scan(text: str) -> tuple[list[Any], int | None]:
    values: list[Any] = []
    faults: list[int] = []
    start = _START.search(text)
    while start and len(faults) < MOST_BROKEN:
        try:
            value, end = _decoder.raw_decode(text, start.start(1))
        except (ValueError, RecursionError) as error:
            faults.append(start.start(1))
            start = _START.search(text, max(getattr(error, "pos", 0), start.end()))
        else:
            values.append(value)
            start = _NEXT.match(text, end) or _START.search(text, end)
    return values, text.count("\n", 0, faults[0]) + 1 if faults else None


def _whole_characters(text: str) -> str:
    """JavaScript cuts strings between the halves of a pair, and half a pair cannot be stored."""
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)


def parsed(value: object) -> Any:
    """The JSON that a text holds; anything else as it is."""
    if not isinstance(value, str):
        return value
    try:
        return _decoder.decode(_whole_characters(value))
    except (ValueError, RecursionError):
        return value


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    """Text as it is, nothing for None, and JSON for the rest."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def amount(value: object) -> float | None:
    """A count or a price, which exporters also write as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e15 else None


def total(values: list[Any]) -> float | None:
    """The sum of the amounts among `values`, or None if there is none."""
    known = [number for number in map(amount, values) if number is not None]
    return math.fsum(known) if known else None


def count(values: list[Any]) -> int | None:
    summed = total(values)
    return None if summed is None else round(summed)


def text_of(content: object) -> str:
    """The words in a message's content, without its reasoning and its calls."""
    if isinstance(content, str):
        return content
    parts = (_part_text(part) for part in items(content))
    return "\n".join(part for part in parts if part)


def _part_text(part: object) -> str:
    if isinstance(part, str):
        return part
    block = mapping(part)
    if block.get("type") not in (None, "text", "output_text", "input_text", "refusal"):
        return ""
    words = block.get("text") or block.get("refusal") or block.get("content")
    return words if isinstance(words, str) and not block.get("thought") else ""
