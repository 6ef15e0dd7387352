"""What every transcript is read into, and tolerant access to the JSON that it is read from."""

import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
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
ARGUMENT_KEYS = (
    *("arguments", "args", "input", "kwargs", "parameters", "params"),
    *("input_parameters", "tool_input", "tool_args", "tool_arguments", "tool_kwargs"),
)
NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name")
_CALL_HOLDERS = ("function", "custom", "tool_use", "function_call", "tool_call")
_CALL_IDS = ("call_id", "tool_use_id", "tool_call_id", "id")
_RESULT_HOLDERS = ("tool_result", "function_response")
_CALL_TYPE = re.compile(r"(?:tool_use|tool_call|function_call)$")
_RESULT_TYPE = re.compile(r"(?:tool_result|tool_error)$")
_NO_CALL = frozenset(
    {"text", "output_text", "input_text", "text_plain", "refusal", "citations_content"}
    | {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "thought_signature"}
    | {"image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video"}
    | {"document", "file", "input_file", "inline_data", "file_data", "source", "search_result"}
    | {"cache_point", "guard_content", "step_start", "mcp_list_tools", "compaction", "data"}
)
"""Kinds of block that are known not to be calls. Any other kind is not understood."""
_OF_TEXT = ("type", "thought", "content", "annotations", "citations", "cache_control", "index")
_ABOUT_CALLS = re.compile(
    r"(?:^|_)(?:tool|function|tools_(?:called|used))(?:_(?:call|use)s?)?$|^calls$"
)
_NOT_MADE = re.compile(
    r"^(?:tools|functions|info|usage)$|^(?:expected|reference|available|gold|tool_c(?:onfig|hoice))"
    r"|(?:result|definition|schema)s?$"
)
"""Keys under which a call is offered, expected or counted, and not made."""
_CALL_IN_TEXT = re.compile(
    r"(?<!`)(?:<[|｜]?(?:\w{1,20}:)?(?:tool[_▁]call|function_call|python_tag)[\w▁]{0,30}[|｜]?>"
    r"|\[TOOL_CALLS\]|<function=|<invoke name=|\bto=functions\.)"
)


class Step(Struct, omit_defaults=True):
    """A tool `call`, a `message` of the agent's, or a `prompt` that it was given.

    An `unread` step is something that was not understood, and so may have been a call. Its `name`
    is the key or type, and its `text` says where that stood.

    `arguments` is None when they were not recorded, and text when they were not valid JSON.
    """

    kind: Literal["call", "message", "prompt", "unread"]
    name: str = ""
    arguments: Any = None
    result: str | None = None
    failed: bool = False
    exit_code: int | None = None
    text: str = ""
    subagent: bool = False


class Transcript(Struct, kw_only=True):
    """With an `error` it was cut off or reports a failure, and must not be graded.

    Unless `shows_calls`, an empty list of calls says nothing about what the agent did. With
    `running_total`, `cost` and `tokens` include the earlier turns of a resumed session.
    `other_tokens` are those of `tokens` that this turn's main loop did not use.
    """

    format: str
    steps: list[Step] = []
    answer: str = ""
    error: str | None = None
    shows_calls: bool = True
    cost: float | None = None
    tokens: int | None = None
    session: str | None = None
    running_total: bool = False
    other_tokens: int | None = None

    @property
    def calls(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "call"]


def unread(what: str, name: object) -> Step:
    return Step("unread", as_text(name)[:80], text=f'{what} "{as_text(name)[:80]}"')


class Steps:
    """Collects steps, and joins each result to its call. `finished` gives them."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        # Real transcripts use one id for several calls, so each id has a queue.
        self._waiting: defaultdict[str, list[Step]] = defaultdict(list)
        self._aside: dict[tuple[str, str], None] = {}
        self._strays: list[str] = []

    def finished(self) -> list[Step]:
        """What was skipped may repeat a call that was read, but may not name another."""
        made = [step for step in self.steps if step.kind == "call"]
        names = {step.name for step in made}
        keys = dict.fromkeys(key for key, name in self._aside if name not in names)
        lost = [unread("what looks like a call under", key) for key in keys]
        if len(self._strays) > sum(step.result is None for step in made):
            lost.append(unread("a tool's result with no call, the id being", self._strays[0]))
        return self.steps + lost

    def not_understood(self, what: str, name: object) -> None:
        self.steps.append(unread(what, name))

    def pass_over(self, key: str, value: object) -> None:
        self._aside.update(((key, name), None) for name in calls_named({key: value}))

    def say(self, text: str, *, by_user: bool = False, subagent: bool = False) -> None:
        if text.strip():
            self.steps.append(
                Step("prompt" if by_user else "message", text=text, subagent=subagent)
            )
        if not by_user and (written := _CALL_IN_TEXT.search(text)):
            self.not_understood("a call written as text, after", written[0])

    def call(self, item: object, call_id: object, *, subagent: bool = False) -> None:
        step = call_in(item)
        if step is None or not step.name:
            self.not_understood("a call that names no tool:", item)
            return
        step.subagent = subagent
        self.steps.append(step)
        self._waiting[as_text(call_id)].append(step)
        if (result := mapping(item).get("result")) is not None:
            step.result = as_text(result)

    def result(self, call_id: object, content: object, *, failed: bool = False) -> None:
        waiting = self._waiting.get(as_text(call_id))
        if waiting:
            step = waiting.pop(0)
            step.result, step.failed = text_of(content) or as_text(content), failed
        elif waiting is None:
            self._strays.append(as_text(call_id))

    def blocks(self, content: object, *, by_user: bool, subagent: bool = False) -> None:
        """A message's content: text, or blocks of text, calls and results."""
        blocks = [content] if isinstance(content, dict) else items(content)
        self.say(text_of(blocks or content), by_user=by_user, subagent=subagent)
        for block in blocks:
            if isinstance(block, dict):
                self._block(plain_keys(block), by_user, subagent)
            elif isinstance(block, list):
                self.not_understood("a list among the blocks:", block)

    def _block(self, block: dict[str, Any], by_user: bool, subagent: bool) -> None:
        """It says its kind by a `type`, or, as Bedrock and Gemini do, by its keys."""
        kind = snake(as_text(block.get("type")))
        if _CALL_TYPE.search(kind):
            self.call(block, id_in(block), subagent=subagent)
            return
        if _RESULT_TYPE.search(kind):
            self._result_block(block)
            return
        if kind and kind not in _NO_CALL and not by_user:
            self.not_understood("a block of the type", block["type"])
            return
        for key, value in block.items():
            if is_empty(value):
                continue
            if key in _CALL_HOLDERS:
                self.call(value, id_in(plain_keys(value)), subagent=subagent)
            elif key in _RESULT_HOLDERS:
                self._result_block(plain_keys(value))
            elif kind or by_user or key in _NO_CALL or key in _OF_TEXT:
                self.pass_over(key, value)
            else:
                self.not_understood("a block with the key", key)

    def _result_block(self, block: dict[str, Any]) -> None:
        content = next(
            (block[k] for k in ("content", "output", "result", "response") if k in block), None
        )
        failed = block.get("is_error") is True or block.get("status") == "error"
        self.result(id_in(block), content, failed=failed)


def calls_named(value: object) -> Iterator[str]:
    """The tool of everything inside `value` that looks like a call; "" where it names none."""
    pending: list[tuple[str, object]] = [("", value)]
    while pending:
        key, inner = pending.pop()
        if isinstance(inner, list):
            pending += ((key, item) for item in inner)
        elif isinstance(inner, dict):
            keys = plain_keys(inner)
            call = call_in(inner)
            is_marked = _ABOUT_CALLS.search(key) or _CALL_TYPE.search(
                snake(as_text(keys.get("type")))
            )
            if call and (is_marked or call.arguments is not None):
                yield call.name
            elif inner and is_marked:
                yield ""
            else:
                pending += ((k, v) for k, v in keys.items() if not _NOT_MADE.search(k))
        elif isinstance(inner, str) and inner and _ABOUT_CALLS.search(key):
            yield inner


@functools.lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """One spelling for `toolUse`, `tool-use` and `tool_use`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ /-]", "_", name).lower()


def plain_keys(value: object) -> dict[str, Any]:
    return {snake(str(key)): item for key, item in mapping(value).items()}


def id_in(item: dict[str, Any]) -> object:
    """What joins a result to its call. Gemini and older APIs go by the tool's name."""
    return next((item[key] for key in (*_CALL_IDS, "name") if item.get(key)), None)


def is_empty(value: object) -> bool:
    return value is None or value in ("", [], {})


class Documents(NamedTuple):
    """`broken` is the first line that starts as JSON and does not parse."""

    values: list[Any]
    broken: int | None = None


def documents(output: object) -> Documents:
    """One document, JSON Lines, or documents one after another. Other lines are skipped.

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
    """The JSON that a text contains; anything else as it is."""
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


def charged(usage: dict[str, Any]) -> float | None:
    """What a provider says that a call cost, as OpenRouter does.

    With the user's own key behind it, `cost` is only the router's fee. Without one, the upstream
    cost is a part of `cost`. Perplexity gives a table, and xAI ten-billionths of a dollar.
    """
    if (ticks := amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / 1e10
    cost = amount(mapping(usage.get("cost")).get("total_cost", usage.get("cost")))
    upstream = amount(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
    if cost is None or not (usage.get("is_byok") or (upstream or 0) > cost):
        return cost
    return None if upstream is None else cost + upstream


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
    outer = plain_keys(item)
    call = next(filter(None, (plain_keys(outer.get(key)) for key in _CALL_HOLDERS)), outer)
    name = next(filter(None, map(call.get, NAME_KEYS)), None)
    if not isinstance(name, str):
        return None
    given = next((call[key] for key in ARGUMENT_KEYS if call.get(key) is not None), None)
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
