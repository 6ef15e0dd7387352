"""Turning a word as written into the arguments that a command receives."""

import re
from collections.abc import Callable, Iterable

from floorline.auditing.repo import WORKSPACE
from floorline.auditing.shell.state import State
from floorline.auditing.shell.words import pieces
from floorline.auditing.unknowns import Unknown, is_key_variable, unknown_in

Substitute = Callable[[str], str]
"""Plays the script inside `$(...)` and gives what it prints."""

LONGEST = 20_000
_PARAMETER = re.compile(r"(\w+|[?@*#])(?:\[([\w@*]+)\])?(?:(:?[-=+?])(.*))?", re.DOTALL)
_ARITHMETIC = re.compile(r"\s*\$?(\w+)\s*([-+|])\s*\$?(\w+|\?)\s*")


def fields(words: Iterable[str], state: State, substitute: Substitute) -> list[str]:
    """Expansions outside quotes are split at spaces. Globs are left as they are."""
    found: list[str] = []
    for word in words:
        if word in ('"$@"', '"${@}"'):
            found += state.arguments[1:]
            continue
        current: str | None = None
        for piece, quoted in pieces(word):
            value = _value(piece, state, substitute)
            if (quoted and "[@]" not in piece) or piece.startswith("'"):
                current = (current or "") + value
                continue
            for number, part in enumerate(re.split(r"\s+", value)):
                if number and current is not None:
                    found.append(current)
                    current = None
                current = (current or "") + part if part else current
        found += [] if current is None else [current]
    return found[:LONGEST]


def whole(word: str, state: State, substitute: Substitute) -> str:
    text = "".join(_value(piece, state, substitute) for piece, _ in pieces(word))
    return text if len(text) <= LONGEST else str(Unknown())


def _value(piece: str, state: State, substitute: Substitute) -> str:
    if piece.startswith("'"):
        return piece[1:]
    if piece.startswith("$(("):
        return _sum(piece[3:-2], state)
    if piece.startswith(("$(", "`")):
        return substitute(piece.removeprefix("$")[1:-1])
    parameter = _PARAMETER.fullmatch(piece[2:-1] if piece.startswith("${") else piece[1:])
    if not parameter:
        return str(Unknown())
    name, index, operator, other = parameter.groups()
    value = _parameter(name, index, state)
    if not operator or operator.endswith("?"):
        return value
    is_set = name in state.env or is_key_variable(name) or not name.isidentifier()
    if is_set and (unknown := unknown_in(value)):
        return str(unknown)
    if operator.endswith("+") == (is_set and value != ""):
        return whole(other, state, substitute)
    return value if is_set else ""


def _parameter(name: str, index: str | None, state: State) -> str:
    if name == "BASH_SOURCE":
        return f"{WORKSPACE}/{state.origin.file}"
    if name.isdecimal():
        return "".join(state.arguments[int(name[:4]) : int(name[:4]) + 1])
    special = {
        "?": str(state.status),
        "@": " ".join(state.arguments[1:]),
        "*": " ".join(state.arguments[1:]),
        "#": str(len(state.arguments) - 1),
        "PWD": f"{WORKSPACE}/{state.cwd}",
    }
    value = special.get(name, state.variable(name))
    if index and index.isdecimal() and not unknown_in(value):
        return "".join(value.split()[int(index[:4]) : int(index[:4]) + 1])
    return value


def _sum(expression: str, state: State) -> str:
    """Enough arithmetic to count failures: `$((failed + 1))`."""
    if found := _ARITHMETIC.fullmatch(expression):
        left, right = (
            name if name.isdecimal() else _parameter(name, None, state)
            for name in found.group(1, 3)
        )
        if re.fullmatch(r"\d{1,9} \d{1,9}", f"{left} {right}"):
            a, b = int(left), int(right)
            return str({"+": a + b, "-": a - b, "|": a | b}[found[2]])
    return str(Unknown())
