"""What the `target` table of a suite can say. `floorline.running.targets` acts on it."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

Lane = Literal["offline", "live"]
Text = Annotated[str, Meta(min_length=1)]
Command = Text | Annotated[list[str], Meta(min_length=1)]
"""Text for the shell, or a list of arguments."""


class TargetSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A subclass's fields are the table's keys; the field named by `kind` selects it."""

    kind: ClassVar[str]
    lane: ClassVar[Lane] = "offline"
    runs: ClassVar[bool] = True
    """False when the outputs are only read, so that a run cannot be repeated."""
    case_fields: ClassVar[tuple[str, ...]] = ()
    """The fields of a case that shape its output, besides the input."""

    def files(self) -> list[str]:
        """Files that always shape the outputs, such as a prompt, relative to the project."""
        return []

    def identity(self) -> dict[str, Any]:
        """The settings that shape the outputs. A change to one makes a recording stale."""
        settings: dict[str, Any] = msgspec.to_builtins(self)
        return settings


class PythonSpec(TargetSpec, frozen=True):
    """Calls `module:function` on each input, outside the judging process."""

    kind = "python"
    python: Annotated[str, Meta(pattern=r"^[^:\s][^\n]*:[\w.]+$")]


class CommandSpec(TargetSpec, frozen=True):
    """One process a case, or with `writes` one process that writes every output to a file."""

    kind = "command"
    command: Command
    writes: Text | None = None
    ok_exits: tuple[int, ...] = (0,)


class OutputsSpec(TargetSpec, frozen=True):
    """Recorded outputs: a file, or with no file the `output` field of the cases."""

    kind = "outputs"
    runs = False
    outputs: Text | None = None


class SuiteSpec(TargetSpec, frozen=True):
    """Another suite's outputs."""

    kind = "suite"
    runs = False
    suite: Text
