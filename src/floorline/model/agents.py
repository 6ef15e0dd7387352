"""The target that runs an agent in a throw-away copy of a repo, and what a case tells it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from floorline.errors import DataError
from floorline.model.cases import Case
from floorline.model.targets import Command, TargetSpec, Text

TranscriptFormat = Literal["auto", "text", "messages", "claude-code", "codex", "otel"]


class Revision(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A git repo (a path or a URL) at a revision, or the folder `path` of it."""

    git: Text
    rev: Text
    path: Text | None = None


Workspace = Text | Revision
"""A golden repo: a folder as it stands, or a git repo at a revision."""


class AgentSpec(TargetSpec, frozen=True):
    """Runs a command in a throw-away copy of a repo and records what it did."""

    kind = "agent"
    lane = "live"
    case_fields = ("workspace", "turns")
    agent: Command
    workspace: Workspace | None = None
    follow_up: Command | None = None
    wrap: Command | None = None
    transcript: TranscriptFormat = "auto"
    ok_exits: tuple[int, ...] = (0,)

    def files(self) -> list[str]:
        return [self.workspace] if isinstance(self.workspace, str) else []


def listed_in(case: Case, field: str) -> list[Any]:
    """A field that holds a list: as one, as JSON in a table cell, or as its only item."""
    value = case.fields.get(field)
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            return msgspec.json.decode(value, type=list[str])
        except msgspec.MsgspecError:
            return [value]
    if isinstance(value, list):
        return value
    return [] if value is None or value == "" else [value]


def prompts_of(case: Case) -> list[str]:
    """What an agent is told, turn by turn: the input (or each text in it), then `turns`."""
    given = case.input
    is_turns = isinstance(given, list) and given and all(isinstance(turn, str) for turn in given)
    turns = [*(given if is_turns else [given]), *listed_in(case, "turns")]
    return [
        ""
        if turn is None
        else turn
        if isinstance(turn, str)
        else msgspec.json.encode(turn).decode()
        for turn in turns
    ]


def workspace_of(case: Case, spec: AgentSpec) -> Workspace | None:
    """The case's own golden repo, else the suite's."""
    own = case.fields.get("workspace")
    try:
        if isinstance(own, str) and own.lstrip().startswith("{"):
            return msgspec.json.decode(own, type=Revision)
        if own is None or isinstance(own, str):
            return (own or "").strip() or spec.workspace
        return msgspec.convert(own, Revision)
    except msgspec.MsgspecError as error:
        raise DataError(
            "bad-workspace",
            f'the workspace of case "{case.id}" cannot be used: {error}',
            remedy='Write a folder, or { git = "...", rev = "..." } with the revision as text.',
        ) from None
