"""What every transcript is read into."""

from collections import defaultdict
from typing import Any, Literal

from msgspec import Struct, structs, to_builtins

from floorline.transcripts.documents import as_text, mapping, parsed, text_of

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
