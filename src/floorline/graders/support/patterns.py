"""Users' regular expressions, which run under a time limit."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regex import Match, Pattern

SECONDS = 1.0


@functools.lru_cache(maxsize=1024)
def compiled(pattern: str) -> "Pattern[str]":
    """Raises ValueError for a pattern that does not parse."""
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a valid pattern: {error}") from error


def search(pattern: str, text: str, *, last: bool = False) -> "Match[str] | None":
    """Raises TimeoutError at the limit, which makes the case unscorable."""
    try:
        if last:
            found = compiled(pattern).finditer(text, timeout=SECONDS)
            return max(found, key=lambda match: (bool(match[0]), match.start()), default=None)
        return compiled(pattern).search(text, timeout=SECONDS)
    except TimeoutError:
        raise TimeoutError(f"the pattern {pattern!r} ran for over {SECONDS:g} s") from None
