"""One spelling for a label, whatever its letter case and however a table saved it."""

import re
from collections.abc import Mapping
from typing import Any

from floorline.formats.cells import cell_text
from floorline.metrics.keys import by_pair
from floorline.metrics.metric import Totals

Name = str | int | float | bool

OTHER, NONE = "\x01", "\x02"
_OUTSIDERS = {OTHER: "(other)", NONE: "(no output)"}
_CONTROL = re.compile(r"[\x00-\x1f]")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0")


def folded(value: Any) -> str:
    """A column of whole numbers with a gap in it is saved as 1.0, which is still the label 1."""
    text = _CONTROL.sub(" ", cell_text(cell_text(value).casefold()))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def confusion(totals: Totals, spelt: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """From gold label to output label to the number of cases."""
    names = {**spelt, **_OUTSIDERS}
    matrix: dict[str, dict[str, int]] = {}
    for (gold, said), cases in sorted(by_pair(totals).items()):
        matrix.setdefault(names.get(gold, gold), {})[names.get(said, said)] = round(cases)
    return matrix
