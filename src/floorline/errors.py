"""The errors a user can cause. Any other exception is a bug in floorline (exit 4)."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

MOST_KNOWN = 12
"""`suggest` lists all the known names only if there are this few."""


class FloorlineError(Exception):
    """What went wrong, where, and the next thing to do."""

    exit_code: ClassVar[int]

    def __init__(
        self,
        code: str,
        message: str,
        *,
        remedy: str,
        file: str | None = None,
        line: int | None = None,
        details: Sequence[str] = (),
    ) -> None:
        place = f"{file}:{line}" if file and line else file
        super().__init__(f"{place}: {message}" if place else message)
        self.code = code
        self.remedy = remedy
        self.file = file
        self.line = line
        self.details = tuple(details)


class UsageError(FloorlineError):
    """The command line, floorline.toml or floors.toml is malformed."""

    exit_code = 2


class DataError(FloorlineError):
    """Something needed for a verdict is bad or missing. Reported as a finding."""

    exit_code = 3


class VerdictError(AssertionError):
    """Raised by `Report.raise_for_verdict` for a regression or a suite that cannot be judged."""


def newer_format(file: str, found: int, known: int, said: str = "has format") -> DataError:
    return DataError(
        "newer-format",
        f"{said} {found}, and this floorline reads format {known}",
        file=file,
        remedy="Upgrade floorline.",
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt name: the nearest known one, or else a short list of them."""
    import difflib

    choices = sorted(known)
    nearest = [choice for choice in choices if choice.casefold() == name.casefold()]
    nearest = nearest or difflib.get_close_matches(name, choices, n=1, cutoff=0.85)
    # `relative_tolerance` means `relative`, though `tolerance` is as near by its letters.
    nearest = nearest or [word for word in name.split("_") if word in choices]
    nearest = nearest or difflib.get_close_matches(name, choices, n=1)
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    if len(choices) <= MOST_KNOWN:
        return f"Known: {', '.join(choices) or 'none'}."
    closest = difflib.get_close_matches(name, choices, n=5, cutoff=0)
    return f"The closest of the {len(choices):,} known names: {', '.join(closest)}."


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few names, with an ellipsis when there are more."""
    items = list(names)
    return ", ".join(items[:most] + ["..."] * (len(items) > most))


def counted(number: int, noun: str) -> str:
    """`1 case`, `2 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
