"""What a case says of its conversation: the user's messages, the tools' results, attached files."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from floorline.errors import DataError, counted, listed
from floorline.formats.table import folded
from floorline.graders.support.values import structured
from floorline.model.cases import Case, GoldSet
from floorline.model.suites import Suite
from floorline.model.targets import ModelSpec

Message = dict[str, Any]
_LIST_START = re.compile(r"""\s*\[\s*["'{\u201c]""")
_MESSAGES_START = re.compile(r"""\s*\[\s*\{\s*["'\u201c](?:role|content|from)["'\u201d]\s*:""")
_SHAREGPT = {"human": "user", "gpt": "assistant", "system": "system"}


class ToolResult(Struct, frozen=True, forbid_unknown_fields=True):
    """What the tool `name` answers to a call that has these `arguments`, and maybe others."""

    name: str
    result: Any
    arguments: dict[str, Any] = {}


class Script(NamedTuple):
    """`opening` is None where the simulated user speaks first. With `results` of None, a tool
    call ends the turn unanswered."""

    opening: Any
    turns: list[Any]
    results: list[ToolResult] | None
    goal: Any = None
    persona: Any = None


def field_of(case: Case, name: str) -> Any:
    """A field of the case, also under a spreadsheet's heading such as `Tool Results`."""
    return case.fields.get(_column(name, tuple(case.fields)))


@functools.lru_cache(maxsize=64)
def _column(name: str, columns: tuple[str, ...]) -> str:
    alike = (column for column in columns if folded(column) == folded(name))
    return name if name in columns else next(alike, name)


def script_of(case: Case, suite: Suite) -> Script | None:
    """None if the case is one plain call. Raises DataError."""
    target = suite.target
    if not target.converses:
        return None
    opening, turns = opening_of(case, suite), turns_of(case, suite)
    if turns and _is_whole_input(suite):
        opening, *turns = turns
    results = _results_of(case, suite)
    goal = field_of(case, "goal") if suite.user else None
    if goal:
        return Script(opening or None, turns, results, goal, field_of(case, "persona"))
    if turns or results is not None or opening is not case.input or target.takes_messages:
        return Script(opening, turns, results)
    return None


def opening_of(case: Case, suite: Suite) -> Any:
    """The input, or the messages that it contains: in a cell, under one key, or as in ShareGPT."""
    is_templated = isinstance(suite.target, ModelSpec) and suite.target.prompt is not None
    if is_templated or is_messages(case.input):
        return case.input
    value = structured(case.input)
    if isinstance(value, str) and _MESSAGES_START.match(value):
        raise _bad(case, "its input starts like a list of messages, but is not JSON", "Correct it.")
    if isinstance(value, dict) and list(value) in (["messages"], ["conversations"]):
        value = structured(*value.values())
    messages = list(map(_from_sharegpt, value)) if isinstance(value, list) else None
    return messages if is_messages(messages) else case.input


def _from_sharegpt(item: Any) -> Any:
    role = _SHAREGPT.get(str(item.get("from"))) if isinstance(item, dict) else None
    return {"role": role, "content": item["value"]} if role and "value" in item else item


def turns_of(case: Case, suite: Suite) -> list[Any]:
    """The content of each message in `turns`, unless that column has another use."""
    value = field_of(case, "turns")
    if value is None or _has_other_use(suite):
        return []
    value = _in_cell(value)
    if isinstance(value, int | float) or (isinstance(value, str) and _is_count(value)):
        return []
    if isinstance(value, str) and _LIST_START.match(value):
        raise _bad(
            case,
            "`turns` starts like a list, but is not JSON",
            'Write it with double quotes: ["second message", "third message"].',
        )
    turns = value if isinstance(value, list) else [value]
    for turn in filter(is_message, turns):
        if turn["role"] != "user":
            raise _bad(
                case,
                f'`turns` has a message with the role "{turn["role"]}"',
                "List only the user's later messages. Put a conversation that has already "
                "taken place in the input.",
            )
    return [turn.get("content") if is_message(turn) else turn for turn in turns]


def _is_count(text: str) -> bool:
    return not text.strip() or text.strip().isdecimal()


def _is_whole_input(suite: Suite) -> bool:
    return isinstance(suite.fields.input, str) and folded(suite.fields.input) == "turns"


def _has_other_use(suite: Suite) -> bool:
    """As the whole input of a target that gets no template, it is the whole script."""
    fields, target = suite.fields, suite.target
    if _is_whole_input(suite):
        is_templated = isinstance(target, ModelSpec) and target.prompt is not None
        return is_templated or not target.converses
    roles = (fields.input, fields.expected, fields.output)
    return any(
        "turns" in map(folded, [own] if isinstance(own, str) else own or ()) for own in roles
    )


def _in_cell(value: Any) -> Any:
    """A table's cell contains a list or an object as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def _results_of(case: Case, suite: Suite) -> list[ToolResult] | None:
    own = _in_cell(field_of(case, "tool_results"))
    if own in (None, ""):
        return [] if suite.target.tool_function else None
    if isinstance(own, dict):
        return [ToolResult(name, result) for name, result in own.items()]
    try:
        return msgspec.convert(own, list[ToolResult])
    except msgspec.ValidationError as error:
        raise _bad(
            case,
            f"`tool_results` cannot be read: {error}",
            'Write {"TOOL": RESULT}, or a list of {"name", "arguments", "result"}.',
        ) from None


def _bad(case: Case, problem: str, remedy: str) -> DataError:
    return DataError("bad-conversation", f'case "{case.id}": {problem}', remedy=remedy)


def is_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value


def is_messages(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_message, value))


def check_conversations(
    cases: Sequence[Case], suite: Suite, root: Path, gold: GoldSet | None = None
) -> None:
    """Raise DataError if a conversation would be sent only in part."""
    target = suite.target
    if not target.takes_inputs or target.has_workspace:
        return
    if not target.converses:
        columns = set[str]().union(*(case.fields for case in cases))
        has_turns = _column("turns", tuple(columns)) in columns
        if has_turns and (cut := [case.id for case in cases if turns_of(case, suite)]):
            raise DataError(
                "turns-not-sent",
                f"{suite.name}: `turns` would not be sent in {counted(len(cut), 'case')} "
                f"({listed(cut)}), as the target takes one input and no conversation",
                file=gold.file_of(cut[0]) if gold else suite.gold_name,
                remedy="Add chat = true to the target, which then gets the messages so far. If "
                "the column means something else, rename it.",
            )
        return
    if suite.user and not any(field_of(case, "goal") for case in cases):
        raise DataError(
            "bad-conversation",
            f"{suite.name}: `user` is set, but no case has a `goal`",
            file=suite.gold_name,
            remedy="Give each case a `goal`: what its user wants from the conversation.",
        )
    for case in cases:
        script = script_of(case, suite)
        if script and script.opening is None and not script.goal and suite.user:
            raise _bad(case, "it has no input and no `goal`", "Give it one of them.")
        for name in attached_to(case, suite):
            _check_attachment(case, name, root)


def given_to(case: Case, suite: Suite, content: Callable[[str], str]) -> Any:
    """All of a case that its target gets. `content` digests an attached file."""
    script, files = script_of(case, suite), attached_to(case, suite)
    if script is None and not files:
        return case.input
    return [script or case.input, [content(name) for name in files]]


# Images and files that a message names.

LARGEST_ATTACHMENT = 32 << 20
_PARTS = ("text", "image", "image_url", "file", "document", "input_audio")
_REMOTE = ("http://", "https://", "data:", "gs://", "s3://")


def attachment_in(part: object) -> str | None:
    """The file that a part of a message names, relative to the project."""
    if not isinstance(part, dict):
        return None
    if part.get("type") in ("image", "file") and part.keys() == {"type", "path"}:
        return part["path"] if isinstance(part["path"], str) else None
    link = part.get("image_url") if part.get("type") in ("image_url", "input_image") else None
    url = link.get("url") if isinstance(link, dict) else link
    if not isinstance(url, str) or url.lower().startswith(_REMOTE):
        return None
    return unquote(url.removeprefix("file://")) if url.startswith("file://") else url


def parts_of(content: object) -> list[Any]:
    """The parts of a message's content, if it is written as a list of them."""
    if not isinstance(content, list):
        return []
    return content if all(map(_is_part, content)) else []


def _is_part(item: object) -> bool:
    if not isinstance(item, dict) or item.get("type") not in _PARTS:
        return False
    return item["type"] in item or "source" in item or attachment_in(item) is not None


def files_of(content: object) -> list[Any]:
    """The parts that name a file: the content itself, or its items or values."""
    if isinstance(content, dict):
        return (
            [content] if attachment_in(content) else list(filter(attachment_in, content.values()))
        )
    return list(filter(attachment_in, content)) if isinstance(content, list) else []


def attached_to(case: Case, suite: Suite) -> list[str]:
    if not suite.target.converses:
        return []
    return list(_attachments([opening_of(case, suite), *turns_of(case, suite)]))


def _attachments(contents: list[Any]) -> Iterator[str]:
    for content in contents:
        if is_messages(content):
            yield from _attachments([message.get("content") for message in content])
        else:
            yield from filter(None, map(attachment_in, files_of(content)))


def _check_attachment(case: Case, name: str, root: Path) -> None:
    """Cases may be untrusted, so they cannot attach a file that might contain secrets."""
    path = Path(name)
    try:
        size = (root / path).stat().st_size if (root / path).is_file() else None
    except (OSError, ValueError):
        size = None
    if path.anchor or any(part.startswith(".") for part in path.parts):
        problem = "is hidden, or outside the project"
    elif size is None:
        problem = "does not exist"
    elif size > LARGEST_ATTACHMENT:
        problem = f"is over the limit of {LARGEST_ATTACHMENT >> 20} MiB"
    else:
        return
    raise DataError(
        "bad-attachment",
        f'case "{case.id}": the attached file "{name[:200]}" {problem}',
        remedy="Name a file in the project, by its path from the folder of floorline.toml.",
    )
