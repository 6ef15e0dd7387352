"""Reading floorline.toml and floors.toml, with errors that point at a line."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from floorline.errors import DataError, UsageError
from floorline.formats.text import read_text
from floorline.model.settings import Misfit


def toml_text(path: Path, root: Path) -> str:
    with as_usage_error():
        return read_text(path, root)


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """A settings file that cannot be read is a usage error, unlike a data file."""
    try:
        yield
    except DataError as error:
        raise UsageError(error.code, str(error), remedy=error.remedy) from None


def parse_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        found = re.search(r"\(at line (\d+)", problem)
        line = int(found[1]) if found else None
        raise UsageError(
            "bad-toml",
            f"is not valid TOML: {problem}",
            file=file,
            line=line,
            details=_unseen(text.split("\n")[line - 1]) if line else (),
            remedy="Correct that line. Text needs straight quotes, numbers a decimal point, and "
            'a name with "=", "/" or "@" in it needs quotes too.',
        ) from None


def _unseen(line: str) -> list[str]:
    """What a web page or a word processor leaves in pasted text, and no editor shows."""
    odd = sorted({c for c in line if not c.isascii() and not c.isprintable()})
    return [
        f"The line contains an invisible character, U+{ord(c):04X}. Type it again." for c in odd
    ]


@contextlib.contextmanager
def pointing_into(text: str, file: str) -> Iterator[None]:
    """Turn a Misfit into a usage error on the line where its key stands."""
    try:
        yield
    except Misfit as misfit:
        raise UsageError(
            "bad-setting",
            str(misfit),
            file=file,
            line=_line_of(text, misfit.keys),
            remedy=misfit.remedy,
        ) from None


def _line_of(text: str, keys: Sequence[str]) -> int | None:
    """The line of the innermost of `keys` that is found, each being sought after the last."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    place = None
    for key in keys:
        as_key = re.compile(rf"""(?<![\w-])["']?{re.escape(key)}["']?[ \t]*(?=[=.\]])""")
        if found := as_key.search(text, place or 0):
            place = found.end()
    return None if place is None else text.count("\n", 0, place) + 1
