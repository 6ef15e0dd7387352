"""The state of a simulated script, and how the two branches of a condition are merged."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from floorline.tools.audit.expressions import (
    Truth,
    Unknown,
    is_key_variable,
    negated,
    readable,
    secret,
    unknown_in,
)
from floorline.tools.audit.repo import WORKSPACE, Place
from floorline.tools.audit.shell.syntax import Node, pieces
from floorline.tools.audit.trace import Caveat, Reader, Why, doubts_of

Status = int | Unknown
Ending = Literal["exit", "return", "break", "continue"]


@dataclass
class State:
    """`origin` is the place of the script's first line, and `trail` is how the script was reached.

    `tripped` is set once the call that is supposed to fail has run; `escaped` once some way
    through has exited 0 after it. `output` is what the last command printed, `background` the
    status that `wait` would give, and `trap` a handler that turns any failure into exit 0.
    """

    origin: Place
    env: dict[str, str]
    cwd: str = ""
    trail: tuple[Place, ...] = ()
    arguments: tuple[str, ...] = ("",)
    errexit: bool = False
    pipefail: bool = False
    is_tested: bool = False
    depth: int = 0
    functions: dict[str, tuple[Node, Place]] = field(default_factory=dict)
    doubts: tuple[Caveat, ...] = ()
    status: Status = 0
    output: str = ""
    ended: Ending | None = None
    tripped: bool = False
    escaped: bool = False
    losses: tuple[Caveat, ...] = ()
    background: Status = 0
    trap: str = ""

    @property
    def succeeded(self) -> Truth:
        return self.status if isinstance(self.status, Unknown) else self.status == 0

    @property
    def failed(self) -> bool:
        return self.succeeded is False and not self.escaped

    def copy(self) -> "State":
        return replace(self, env=dict(self.env), functions=dict(self.functions), escaped=False)

    def child(self, place: Place, origin: Place) -> "State":
        """A new shell, started at `place`, for a script that begins at `origin`."""
        return replace(
            self.copy(),
            origin=origin,
            trail=(*self.trail, place),
            errexit=False,
            pipefail=False,
            is_tested=False,
            depth=self.depth + 1,
            functions={},
            trap="",
            status=0,
        )

    def collect(self, child: "State") -> None:
        """Take the outcome of a subshell or a child process."""
        self.status = 0 if child.escaped else child.status
        self.output, self.tripped, self.losses = child.output, child.tripped, child.losses

    def variable(self, name: str) -> str:
        if name in self.env:
            return self.env[name]
        return str(secret(name) if is_key_variable(name) else Unknown())

    def lose(self, why: Why, place: Place, text: str) -> None:
        """Note that the simulated failure is about to be overwritten."""
        if self.tripped and self.succeeded is False:
            self.losses += (Caveat(why, place, " ".join(readable(text).split())[:160]),)


class Player(Protocol):
    """What a task runner needs of the shell that started it."""

    reader: Reader

    def play(self, script: str, state: State) -> None: ...


def branch(
    state: State,
    truth: Truth,
    place: Place,
    text: str,
    yes: Callable[[State], None],
    no: Callable[[State], None],
) -> None:
    """Simulate both branches of a condition.

    One that cannot run is simulated only to find its calls.
    """
    sides = []
    for side_truth, play in ((truth, yes), (negated(truth), no)):
        side = state.copy()
        side.doubts += doubts_of(side_truth, place, text)
        play(side)
        sides += [side] * (side_truth is not False)
    joined = _joined(state, *sides, truth=truth) if len(sides) == 2 else sides[0]
    joined.escaped |= state.escaped
    vars(state).update(vars(joined))


def _joined(before: State, one: State, other: State, *, truth: Truth) -> State:
    if one.tripped != other.tripped:
        return replace(one if one.tripped else other, doubts=before.doubts)
    losses = tuple(dict.fromkeys(one.losses + other.losses))
    if bool(one.ended) != bool(other.ended):
        gone, going = (one, other) if one.ended else (other, one)
        if gone.failed:  # failing loudly leaves no doubt over what follows
            going.doubts = before.doubts + going.doubts[len(gone.doubts) :]
        going.escaped |= gone.tripped and gone.ended == "exit" and not gone.failed
        return replace(going, losses=losses)
    for name in one.env.keys() | other.env.keys():
        values = one.env.get(name), other.env.get(name)
        if values[0] != values[1]:
            one.env[name] = str(unknown_in(truth, *values))
    if one.succeeded != other.succeeded:
        one.status = unknown_in(truth, one.status, other.status) or Unknown()
    shared = len(before.doubts) + len(doubts_of(truth, before.origin, ""))
    return replace(
        one,
        doubts=before.doubts + one.doubts[shared:] + other.doubts[shared:],
        errexit=one.errexit and other.errexit,
        pipefail=one.pipefail and other.pipefail,
        escaped=one.escaped or other.escaped,
        losses=losses,
    )


Substitute = Callable[[str], str]
"""Simulates the script inside `$(...)` and gives what it prints."""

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
