"""Deferring the cases that belong to a later release."""

import functools
import re
from collections.abc import Iterable

from floorline.errors import DataError
from floorline.model.cases import Case

SINCE = "since"


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key under which 9 comes before 10."""
    parts = re.findall(r"\d{1,18}|\D+", text)
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in parts]


@functools.lru_cache(maxsize=4096)
def is_later(one: str, other: str) -> bool:
    """1.10 is later than 1.9, and 2.0 than 2.0rc1; v2 and 2.0 are the same release."""
    from packaging.version import Version

    try:
        return Version(one) > Version(other)
    except ValueError:
        return natural(one.lower().removeprefix("v")) > natural(other.lower().removeprefix("v"))


def since(case: Case) -> str:
    value = case.fields.get(SINCE)
    return "" if value is None else str(value).strip()


def check_release(cases: Iterable[Case], release: str) -> None:
    """A word sorts before every number, so `--release main` would defer each versioned case."""
    if not re.search(r"\d", release) and any(re.search(r"\d", since(case)) for case in cases):
        raise DataError(
            "bad-release",
            f'--release is "{release}", which cannot be compared with the versions in `since`',
            remedy="Give a version, such as 1.4, or leave --release out to defer nothing.",
        )


def is_deferred(case: Case, release: str | None) -> bool:
    return bool(release and (first := since(case)) and is_later(first, release))
