"""What every transcript is read into, and tolerant access to the JSON that it is read from."""

import json
import math
import re
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs, to_builtins

MOST_BROKEN = 100
"""Reading stops after this many pieces that start as JSON and do not parse."""

_START = re.compile(r'^[ \t\r\ufeff]*(\{(?=\s*(?:["}]|\Z))|\[(?=\s*(?:[{\]"]|\Z)))', re.MULTILINE)
_NEXT = re.compile(r"[ \t]*(\{)")
_ESCAPE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=True)


CUT_OFF = "the transcript is cut off"
RESULT_SHOWN = 1000
ARGUMENT_KEYS = ("arguments", "args", "input", "kwargs", "parameters", "params")


class Step(Struct, omit_defaults=True):
    """A tool `call`, a `message` of the agent's, or a `prompt` that it was given.

    `arguments` is None when they were not recorded, and text when they were not valid JSON.
    """

    kind: Literal["call", "message", "prompt"]
    name: str = ""
    arguments: Any = None
    result: str | None = None
    failed: bool = False
    exit_code: int | None = None
    text: str = ""
    subagent: bool = False


class Transcript(Struct, kw_only=True):
    """With an `error` it was cut off or reports a failure, and must not be graded.

    Unless `shows_calls`, an empty list of calls says nothing about what the agent did.
    """

    format: str
    steps: list[Step] = []
    answer: str = ""
    error: str | None = None
    shows_calls: bool = True
    cost: float | None = None
    tokens: int | None = None
    session: str | None = None

    @property
    def calls(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "call"]


class Steps:
    """Collects steps, and joins each result to its call."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        # Real transcripts use one id for several calls, so each id has a queue.
        self._waiting: defaultdict[str, list[Step]] = defaultdict(list)

    def say(self, text: str, *, by_user: bool = False, subagent: bool = False) -> None:
        if text.strip():
            self.steps.append(
                Step("prompt" if by_user else "message", text=text, subagent=subagent)
            )

    def call(self, item: object, call_id: object, *, subagent: bool = False) -> None:
        step = call_in(item) or Step("call", as_text(mapping(item).get("type")))
        step.subagent = subagent
        self.steps.append(step)
        self._waiting[as_text(call_id)].append(step)

    def result(self, call_id: object, content: object, *, failed: bool = False) -> None:
        waiting = self._waiting.get(as_text(call_id))
        if waiting:
            step = waiting.pop(0)
            step.result, step.failed = text_of(content) or as_text(content), failed

    def blocks(self, content: object, *, by_user: bool, subagent: bool = False) -> None:
        """A message's content: text, or blocks of text, calls and results."""
        self.say(text_of(content), by_user=by_user, subagent=subagent)
        for block in map(mapping, content if isinstance(content, list) else ()):
            kind = as_text(block.get("type"))
            if kind.endswith("tool_use"):
                self.call(block, block.get("id"), subagent=subagent)
            elif kind.endswith("tool_result"):
                failed = block.get("is_error") is True
                self.result(block.get("tool_use_id"), block.get("content"), failed=failed)


class Documents(NamedTuple):
    """`broken` is the first line that starts as JSON and does not parse."""

    values: list[Any]
    broken: int | None = None


def documents(output: object) -> Documents:
    """One document, JSON Lines, or documents one after another. Other lines are passed over.

    A list stands for its items. Only LF ends a line: U+2028 and U+0085 are legal in a string.
    """
    if isinstance(output, list) and output and all(_is_json_line(item) for item in output):
        output = "\n".join(output)
    found, broken = (
        _scan(_whole_characters(output)) if isinstance(output, str) else ([output], None)
    )
    return Documents([v for value in found for v in (items(value) or [value]) if v != []], broken)


def _is_json_line(item: object) -> bool:
    return isinstance(item, str) and item.startswith("{")


def _scan(text: str) -> tuple[list[Any], int | None]:
    values: list[Any] = []
    faults: list[int] = []
    start = _START.search(text)
    while start and len(faults) < MOST_BROKEN:
        try:
            value, end = _decoder.raw_decode(text, start.start(1))
        except (ValueError, RecursionError) as error:
            faults.append(start.start(1))
            start = _START.search(text, max(getattr(error, "pos", 0), start.end()))
        else:
            values.append(value)
            start = _NEXT.match(text, end) or _START.search(text, end)
    return values, text.count("\n", 0, faults[0]) + 1 if faults else None


def _whole_characters(text: str) -> str:
    """JavaScript cuts strings between the halves of a pair, and half a pair cannot be stored."""
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)


def parsed(value: object) -> Any:
    """The JSON that a text holds; anything else as it is."""
    if not isinstance(value, str):
        return value
    try:
        return _decoder.decode(_whole_characters(value))
    except (ValueError, RecursionError):
        return value


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    """Text as it is, nothing for None, and JSON for the rest."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def amount(value: object) -> float | None:
    """A count or a price, which exporters also write as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e15 else None


def total(values: list[Any]) -> float | None:
    """The sum of the amounts among `values`, or None if there is none."""
    known = [number for number in map(amount, values) if number is not None]
    return math.fsum(known) if known else None


def count(values: list[Any]) -> int | None:
    summed = total(values)
    return None if summed is None else round(summed)


def text_of(content: object) -> str:
    """The words in a message's content, without its reasoning and its calls."""
    if isinstance(content, str):
        return content
    parts = (_part_text(part) for part in items(content))
    return "\n".join(part for part in parts if part)


def _part_text(part: object) -> str:
    if isinstance(part, str):
        return part
    block = mapping(part)
    if block.get("type") not in (None, "text", "output_text", "input_text", "refusal"):
        return ""
    words = block.get("text") or block.get("refusal") or block.get("content")
    return words if isinstance(words, str) and not block.get("thought") else ""


def call_in(item: object) -> Step | None:
    """A call as any of the APIs spells it, or None if `item` names no tool."""
    outer = mapping(item)
    call = mapping(outer.get("function")) or mapping(outer.get("custom")) or outer
    name = call.get("name") or call.get("tool") or call.get("tool_name")
    if not isinstance(name, str):
        return None
    given = next((call[key] for key in ARGUMENT_KEYS if key in call), None)
    return Step("call", name, arguments_in(given))


def arguments_in(given: object) -> Any:
    """Arguments come as an object, or as JSON in a string."""
    if isinstance(given, str):
        return parsed(given) if given.strip() else {}
    return given


def answers(steps: list[Step]) -> list[str]:
    """The agent's last words in each turn."""
    last = [""]
    for step in steps:
        if step.kind == "prompt" and not step.subagent:
            last.append("")
        elif step.kind == "message" and not step.subagent:
            last[-1] = step.text
    return [text for text in last if text]


def final_answer(steps: list[Step]) -> str:
    return next(reversed(answers(steps)), "")


def stored(steps: list[Step]) -> list[dict[str, Any]]:
    """The steps as a record holds them. No check reads a tool's result, so it is cut short."""
    short = [
        structs.replace(step, result=clipped(step.result, RESULT_SHOWN)) if step.result else step
        for step in steps
    ]
    plain: list[dict[str, Any]] = to_builtins(short)
    return plain


def clipped(text: str, most: int) -> str:
    """Cut between words, so that no part of a key is left where redaction would miss it."""
    if len(text) <= most:
        return text
    return "".join(text[:most].rsplit(None, 1)[:-1]) + " ..."
