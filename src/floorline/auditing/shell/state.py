"""Where a script stands, and how two ways through a condition are joined again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from floorline.auditing.documents import Place
from floorline.auditing.shell.syntax import Node
from floorline.auditing.trace import Caveat, Why, doubts_of
from floorline.auditing.unknowns import (
    Truth,
    Unknown,
    is_key_variable,
    negated,
    readable,
    secret,
    unknown_in,
)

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
        """Note that the supposed failure is about to be overwritten."""
        if self.tripped and self.succeeded is False:
            self.losses += (Caveat(why, place, " ".join(readable(text).split())[:160]),)


def branch(
    state: State,
    truth: Truth,
    place: Place,
    text: str,
    yes: Callable[[State], None],
    no: Callable[[State], None],
) -> None:
    """Play both sides of a condition. The side that cannot run is played only to find its calls."""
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
