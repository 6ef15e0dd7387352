"""Declaring a setting, and reading a user's table into settings with errors that name the key."""

import enum
import re
from collections.abc import Iterable, Mapping, Sequence
from inspect import get_annotations
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from floorline.errors import suggest

T = TypeVar("T")

_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    "null": "",
}


_REMOVE = "Remove it."
_MOVE = "Remove it, or set it on the suite that makes the outputs."
_CALIBRATE = "Remove it, or measure floors with `floorline calibrate`."


class Weaker(enum.Enum):
    """Which change to a setting makes the gate weaker."""

    NEVER = enum.auto()
    RAISED = enum.auto()
    """Turning it on counts as raising it, and so does dropping a limit."""
    LOWERED = enum.auto()
    NARROWED = enum.auto()
    """An item is taken out of the list, or an entry of the table is changed.

    `true` stands for every item, and `false` for none.
    """
    WIDENED = enum.auto()
    CHANGED = enum.auto()
    BY_EFFECT = enum.auto()
    """The ratchet compares what it leads to, such as the cases, and not how it is written."""


class Needs(enum.Enum):
    """What a suite must have for a key to have an effect: why one lacks it, and the remedy."""

    NOTHING = ("", "")
    CHECKED = ("it is refused where it would have none", "")
    CALLS = ("this suite calls no target and no model", _MOVE)
    NETWORK = (
        "only a call that floorline itself makes over the network is tried again",
        "Remove it, and retry inside the target.",
    )
    WORK = ("this suite runs nothing", _MOVE)
    WORK_BY_CASE = ("nothing in this suite is run case by case", _MOVE)
    START = ("this suite only grades another's outputs", _MOVE)
    PLACEHOLDER = (
        "nothing in the target or `setup` takes it",
        "Write {NAME} where the value belongs, or correct the name.",
    )
    CASES = ("this suite has no cases, and a run that lacks a number is never judged", _REMOVE)
    INPUTS = ("the target is not handed each case", _REMOVE)
    CONVERSATION = (
        "the target takes no conversation, so no tool call is answered",
        "Add chat = true to the target, or rename the column.",
    )
    USER = ("no model plays the user", 'Add user = { model = "..." }, or rename the column.')
    WORKSPACE = ("only an agent works in a copy of a repo", "Use an agent target, or rename it.")
    PROMPTS = (
        "the cases have no input, so there is no prompt to check",
        'Name the column with the prompts: fields = { input = "..." }',
    )
    LIVE = ("this suite is in the offline lane", 'Set it on a suite with lane = "live".')
    OWN_RECORDING = ("the outputs, and their recording, are another suite's", _MOVE)
    RECORDING = ("the outputs are made anew on every gate", _REMOVE)
    PAID_FEEDER = ("no live suite feeds this one", _REMOVE)
    GATE = ("with gate = false nothing is judged", "Remove one of the two.")
    REPEATS = ("recorded outputs are the same on every run", _REMOVE)
    MEASURED_FLOOR = ("every limit of this suite is declared", _CALIBRATE)
    CHANCE = (
        "every limit of this suite is declared, and is applied exactly as written",
        _CALIBRATE,
    )


class Setting(NamedTuple):
    """The schema, the fingerprints and the ratchet are all derived from this.

    A change to one that `shapes_outputs` makes a recording stale. `matters` narrows or widens where
    the ratchet looks: only under `measured` floors, or also in a suite that `feeds` a gated one.

    A suite's key has an effect only where it has all that it `needs`. One that `guards` leaves
    something unprotected if it has none in a suite that has this.
    """

    help: str
    weaker: Weaker
    shapes_outputs: bool = False
    matters: Literal["always", "measured", "feeds"] = "always"
    needs: tuple[Needs, ...] = ()
    guards: Needs | None = None

    def is_weakened(self, old: Any, new: Any) -> bool:
        """Choices rank by their spelling, and no limit at all is the highest."""
        match self.weaker:
            case Weaker.RAISED:
                return bool(new is None or (old is not None and new > old))
            case Weaker.LOWERED:
                return bool(old is None or (new is not None and new < old))
            case Weaker.NARROWED if isinstance(old, dict):
                return not old.items() <= new.items()
            case Weaker.NARROWED:
                return new is not True and (old is True or not set(old or ()) <= set(new or ()))
            case Weaker.WIDENED:
                return not set(new) <= set(old)
        return self.weaker is Weaker.CHANGED


def setting(
    help: str,
    weaker: Weaker,
    *needs: Needs,
    guards: Needs | None = None,
    shapes_outputs: bool = False,
    matters: Literal["always", "measured", "feeds"] = "always",
) -> msgspec.Meta:
    """For a field: `retries: Annotated[int, setting("Further attempts.", Weaker.NEVER)] = 3`."""
    declared = Setting(help, weaker, shapes_outputs, matters, needs, guards)
    return msgspec.Meta(description=help, extra={"setting": declared})


def declared(table: type) -> dict[str, Setting]:
    """The settings of a table's class, by key."""
    return {
        key: meta.extra["setting"]
        for base in reversed(table.__mro__)
        for key, kind in get_annotations(base).items()
        for meta in getattr(kind, "__metadata__", ())
        if meta.extra
    }


class Misfit(Exception):
    """The setting under `keys` has an invalid value."""

    def __init__(self, keys: Sequence[str], problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.keys = tuple(keys)
        self.problem = problem
        self.remedy = remedy

    def under(self, *keys: str) -> "Misfit":
        return Misfit((*keys, *self.keys), self.problem, self.remedy)

    def __str__(self) -> str:
        return f"{dotted(self.keys)}: {self.problem}" if self.keys else self.problem


def dotted(keys: Iterable[str]) -> str:
    """A path of keys as TOML writes it."""
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in keys)


def as_table(value: object, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Misfit(keys, f"expected a table, got {value!r}", "Write it as { key = value }.")
    return value


def refuse_unknown(table: Mapping[str, object], known: Iterable[str], *keys: str) -> None:
    names = list(known)
    for key in table:
        if key not in names:
            raise Misfit((*keys, key), f'unknown key "{key}"', suggest(key, names))


def convert(value: object, kind: type[T], *keys: str, strict: bool = True) -> T:
    """Raises Misfit. Unless `strict`, text may stand for a number or a truth value."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        _explain(value, inspect.type_info(kind), keys)
        problem, _, where = str(error).partition(" - at `$")
        raise Misfit(
            (*keys, *re.findall(r"\.(\w+)", where)),
            _in_plain_words(problem),
            "Correct the value; the manual's reference pages list what each key takes.",
        ) from None


def _in_plain_words(problem: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        words = (_WORDS.get(kind, f'"{kind}"') for kind in found[1].split(" | "))
        return " or ".join(filter(None, words))

    problem = problem.replace("Object missing required field", "missing the key")
    return re.sub(r"`([^`]*)`", spelt, problem[:1].lower() + problem[1:])


def _explain(value: object, kind: inspect.Type, keys: tuple[str, ...]) -> None:
    """Raise Misfit for an unknown key or choice, with the nearest known one."""
    if isinstance(kind, inspect.Metadata):
        _explain(value, kind.type, keys)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            _explain(value, member, keys)
    elif isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        if value not in kind.values:
            raise Misfit(keys, f'"{value}" is not a choice', suggest(value, map(str, kind.values)))
    else:
        for key, inner, inner_kind in _members(value, kind, keys):
            _explain(inner, inner_kind, (*keys, key))


def _members(
    value: object, kind: inspect.Type, keys: tuple[str, ...]
) -> list[tuple[str, object, inspect.Type]]:
    if isinstance(kind, inspect.StructType | inspect.DataclassType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        refuse_unknown(value, fields, *keys)
        return [(key, inner, fields[key]) for key, inner in value.items()]
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return [(key, inner, kind.value_type) for key, inner in value.items()]
    if isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        return [(str(place), inner, kind.item_type) for place, inner in enumerate(value, 1)]
    return []
