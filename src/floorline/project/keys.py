"""The keys by which outputs are joined to cases."""

import re
from collections.abc import Sequence
from typing import Any

from floorline.graders.cells import cell_text
from floorline.project.digests import digest_bytes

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
    """The parts of each id with `|` between them, escaped so that no two ids meet."""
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
