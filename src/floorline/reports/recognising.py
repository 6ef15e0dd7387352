"""Telling a report from a user's own file, which `--out` must not overwrite."""

import re
from pathlib import Path

_START = re.compile(
    rb"\s*\Z"
    rb'|\{\s*"format": ?\d+,\s*"verdict"'
    rb"|floorline \w+: "
    rb"|## [^\n]{1,40} floorline \w+\n"
    rb"|<.*?floorline",
    re.DOTALL,
)


def is_report(path: Path) -> bool:
    """True for an empty file, or one that starts as a report in some format does."""
    with path.open("rb") as file:
        return _START.match(file.read(600)) is not None
