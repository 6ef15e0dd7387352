"""A command as floorline.toml gives it: its `{name}` places filled, its input and environment."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping

import msgspec

from floorline.running.job import Job

_PIECE = re.compile(r"""\\.|['"]|\$?\{[\w.-]+\}""", re.DOTALL)
_PLACE = re.compile(r"\{([\w.-]+)\}")


def as_text(value: object) -> str:
    """Text as it is, nothing for None, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def fill(command: str | list[str], args: Mapping[str, object]) -> str | list[str]:
    """Put each declared argument in its `{name}` place. Other braces stay as they are."""
    if isinstance(command, str):
        return _fill_for_shell(command, args)
    return [fill_text(word, args) for word in command]


def fill_text(text: str, args: Mapping[str, object]) -> str:
    return _PLACE.sub(lambda place: as_text(args.get(place[1], place[0])), text)


def environment(job: Job) -> dict[str, str]:
    """Python trusts bytecode after an edit of the same second and size, so none is written."""
    return {"PYTHONDONTWRITEBYTECODE": "1", **os.environ, **job.env}


def _fill_for_shell(command: str, args: Mapping[str, object]) -> str:
    """A value stays one literal word, also where the command puts it inside quotes."""
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        piece = match[0]
        if piece in ("'", '"') and quote in ("", piece):
            quote = "" if quote else piece
        elif piece == "\\'" and quote == "'":  # a backslash escapes nothing in single quotes
            quote = ""
        elif piece[0] == "{" and piece[1:-1] in args:
            return quote + _quoted(as_text(args[piece[1:-1]])) + quote
        return piece

    return _PIECE.sub(replace, command)


def _quoted(text: str) -> str:
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)
