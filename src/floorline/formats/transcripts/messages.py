"""The messages of model APIs and agent frameworks: requests, replies or bare lists.

OpenAI chat and Responses, Anthropic, Bedrock's Converse, Gemini, Inspect and LangChain. What an
agent's message holds beyond what is listed here is not understood, and is never skipped.
"""

import re
from typing import Any

from floorline.formats.transcripts.finish_reasons import cut_off
from floorline.formats.transcripts.steps import (
    CUT_OFF,
    Steps,
    Transcript,
    as_text,
    charged,
    count,
    final_answer,
    id_in,
    is_empty,
    items,
    mapping,
    parsed,
    plain_keys,
    snake,
    total,
)

_HISTORIES = ("messages", "traj", "input", "contents")
_REPLIES = ("choices", "candidates")
_ROLES = {
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_LANGCHAIN_CLASS = re.compile(r"(ai|human|tool|function|system)_?message(?:_chunk)?")
_CONTENTS = ("content", "parts", "refusal")
_CALLS = ("tool_calls", "invalid_tool_calls", "function_call")
_REASONS = ("stop_reason", "finish_reason")
_BOOKKEEPING = re.compile(
    r"role|type|name|model|source|status|phase|object|agent|sender|author|provider|channel"
    r"|audio|images|annotations|citations|logprobs|stop_sequence|stop_details|container|internal"
    r"|additional_kwargs|provider_\w+|context_management|tool_call_chunks|chunk_position"
    r"|cache_control|(?:reasoning|thinking|thought)\w*"
    r"|(?:\w+_)?(?:id|uuid|at|time|timestamp|date|metadata|usage|error)"
)
"""Keys of an agent's message that say nothing of what it did."""
_CALLING = ("tool_use", "tool_calls", "tool_call", "function_call")
_UNFINISHED = ("incomplete", "failed", "cancelled", "queued", "in_progress")
_TOKENS = (
    "prompt_tokens",
    "completion_tokens",
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "cache_write_input_tokens",
    "total_token_count",
)


def recognises(value: dict[str, Any]) -> bool:
    return any(
        _is_item(part)
        or _is_failure(part)
        or part.get("object") in ("response", "chat.completion")
        or any(_reply_in(choice) for key in _REPLIES for choice in items(part.get(key)))
        or _is_item(part.get("message"))
        or any(_is_item(item) for key in (*_HISTORIES, "output") for item in items(part.get(key)))
        for part in _parts(value)
    )


def _parts(value: dict[str, Any]) -> list[dict[str, Any]]:
    """A logged exchange is its request and its response. Bedrock's reply is under `output`."""
    keys = [key for key in ("request", "response") if isinstance(value.get(key), dict)]
    parts = [
        {key: item for key, item in value.items() if key not in keys},
        *map(value.__getitem__, keys),
    ]
    return [plain_keys(_unwrapped(part)) for part in parts]


def _unwrapped(part: dict[str, Any]) -> dict[str, Any]:
    output = mapping(part.get("output"))
    return part | {"output": None} | output if _is_item(output.get("message")) else part


def _reply_in(choice: object) -> dict[str, Any]:
    content = mapping(mapping(choice).get("content"))
    return mapping(mapping(choice).get("message")) or (content if "parts" in content else {})


def _message(value: object) -> dict[str, Any]:
    """Under plain keys and with a `role`, also in the three ways in which LangChain saves one."""
    item = plain_keys(value)
    if "lc" in item and items(item.get("id")):
        item = plain_keys(item.get("kwargs")) | {"type": item["id"][-1]}
    elif item.keys() == {"type", "data"} and "content" in mapping(item["data"]):
        item = plain_keys(item["data"]) | {"type": item["type"]}
    said = snake(as_text(item.get("role") or item.get("type")))
    named = _LANGCHAIN_CLASS.fullmatch(said)
    role = _ROLES.get(named[1] if named else said)
    is_message = "role" in item or not item.keys().isdisjoint(("content", "tool_calls"))
    return item | {"role": role} if role and is_message else item


def role_of(message: object) -> str:
    return as_text(_message(message).get("role"))


def _is_item(value: object) -> bool:
    item = _message(value)
    if as_text(item.get("role")) in _ROLES:
        return any(key in item for key in (*_CONTENTS, *_CALLS))
    is_call = as_text(item.get("type")).endswith(("_call", "_call_output", "tool_use"))
    return is_call and any(key in item for key in ("name", "call_id", "action", "status"))


def _is_failure(value: dict[str, Any]) -> bool:
    error = mapping(value.get("error"))
    return "message" in error and ("type" in error or "code" in error)


def read(values: list[dict[str, Any]]) -> Transcript:
    reader = _Reader()
    for value in values:
        for part in _parts(value):
            reader.part(part)
    steps = reader.steps.finished()
    return Transcript(
        format="messages",
        steps=steps,
        answer=final_answer(steps),
        error=reader.error,
        cost=total(list(map(charged, reader.usage))),
        tokens=count(list(map(_tokens, reader.usage))),
    )


def _tokens(usage: dict[str, Any]) -> int | None:
    """xAI and Gemini count reasoning only in the total, and Anthropic compaction apart."""
    passes = [usage], list(map(mapping, items(usage.get("iterations"))))
    counts = [count([each.get(key) for each in some for key in _TOKENS]) for some in passes]
    counts.append(count([usage.get("total_tokens")]))
    return max((known for known in counts if known is not None), default=None)


class _Reader:
    """The last reply decides whether the run failed: an earlier failure was retried."""

    def __init__(self) -> None:
        self.steps = Steps()
        self.error: str | None = None
        self.usage: list[dict[str, Any]] = []
        self._opening: object = None

    def part(self, part: dict[str, Any]) -> None:
        usage = part.get("usage") or part.get("usage_metadata")
        self.usage.append(plain_keys(usage))
        if _is_item(part) or "role" in part:
            self.item(part)
            return
        read = next((key for key in _HISTORIES if items(part.get(key))), "")
        if read:
            self._history(part[read])
        for choice in (plain_keys(c) for key in _REPLIES for c in items(part.get(key))[:1]):
            if not _reply_in(choice):
                self.steps.pass_over("choices", choice)
            self._reply({"role": "assistant"} | _reply_in(choice), choice)
        if is_reply := _is_item(part.get("message")):
            self._reply(part["message"], part)
        self._response(part)
        taken = {
            read,
            *_REPLIES,
            "message" if is_reply else "",
            "output" if items(part.get("output")) else "",
        }
        rest = {key: value for key, value in part.items() if key not in taken}
        if len(rest) == len(part):
            self.steps.pass_over(as_text(part.get("type") or next(iter(part), "")), part)
            return
        for key, value in rest.items():
            self.steps.pass_over(key, value)

    def _history(self, history: list[Any]) -> None:
        """Each request of a log repeats all that came before, unless that was cut short."""
        if history[0] == self._opening:
            earlier, self.steps = self.steps.finished(), Steps()
            for step in earlier:
                if step.kind == "call":
                    self.steps.pass_over("an earlier request", {"tool": step.name})
                elif step.kind == "unread":
                    self.steps.steps.append(step)
        self._opening = history[0]
        for item in history:
            if isinstance(item, dict):
                self.item(item)
            elif not isinstance(item, str):
                self.steps.not_understood("a message that is no object:", item)

    def _reply(self, message: dict[str, Any], around: dict[str, Any]) -> None:
        self.item(message | {key: around[key] for key in _REASONS if around.get(key)})

    def _response(self, part: dict[str, Any]) -> None:
        for item in items(part.get("output")):
            self.item(mapping(item))
        if part.get("error"):
            said = mapping(part["error"]).get("message") or part["error"]
            self.error = f"the API failed: {as_text(said)}"
        elif part.get("status") in _UNFINISHED:
            why = mapping(part.get("incomplete_details")).get("reason") or part["status"]
            self.error = f"{CUT_OFF}: the reply is {part['status']} ({as_text(why)})"
        elif "choices" in part and not items(part["choices"]):
            self.error = "the API failed: the reply has no choices"
        elif part.get("stop_reason") or part.get("finish_reason"):
            self._stopped(part.get("stop_reason") or part.get("finish_reason"))

    def _stopped(self, reason: object) -> None:
        is_whole = reason == "unknown" or not cut_off(snake(as_text(reason)))  # Inspect's "none"
        self.error = None if is_whole else f"{CUT_OFF}: the reply ended with {as_text(reason)}"

    def item(self, value: dict[str, Any]) -> None:
        item = _message(value)
        role, kind = item.get("role"), as_text(item.get("type"))
        content = next(filter(None, map(item.get, _CONTENTS)), None)
        if role == "tool":
            self._result(item, content)
        elif role == "user":
            self.steps.blocks(content, by_user=True)
            self.steps.pass_over("a user's message", {key: item.get(key) for key in _CALLS})
        elif role == "assistant" or (kind == "message" and role is None):
            self._assistant(item, content)
        elif role is not None:
            if role != "system":
                self.steps.not_understood("a message with the role", role)
        elif kind.endswith("_call_output"):
            self.steps.result(item.get("call_id"), item.get("output"))
        elif kind.endswith("_call"):
            self._call_item(item, kind)
        elif kind == "error" or _is_failure(item):
            self._response(item)
        else:
            self.steps.blocks([item], by_user=False)

    def _result(self, item: dict[str, Any], content: object) -> None:
        error = item.get("error")
        failed = item.get("is_error") is True or item.get("status") == "error" or bool(error)
        if "tool_call_id" not in item and any(_is_result(block) for block in items(content)):
            self.steps.blocks(content, by_user=True)
            return
        said = content or mapping(error).get("message") or item.get("content")
        self.steps.result(item.get("tool_call_id") or item.get("name"), said, failed=failed)

    def _assistant(self, message: dict[str, Any], content: object) -> None:
        start = len(self.steps.steps)
        self.steps.blocks(content, by_user=False)
        # LangChain keeps the provider's own blocks beside its list of the same calls.
        in_blocks = {as_text(id_in(plain_keys(block))) for block in items(content)} - {""}
        for call in _calls_of(message) or _calls_of(plain_keys(message.get("additional_kwargs"))):
            if as_text(call_id := id_in(plain_keys(call))) not in in_blocks:
                self.steps.call(call, call_id)
        for key, value in message.items():
            if key in (*_CALLS, *_REASONS) or value is content:
                continue
            if _BOOKKEEPING.fullmatch(key) or key == "refusal":
                self.steps.pass_over(key, value)
            elif not is_empty(value) and not isinstance(value, int | float):
                self.steps.not_understood("a message with the key", key)
        about = plain_keys(message.get("response_metadata")) | message
        reason = next(filter(None, map(about.get, _REASONS)), None)
        self._stopped(reason)
        made = any(step.kind != "message" for step in self.steps.steps[start:])
        if snake(as_text(reason)) in _CALLING and not made:
            self.steps.not_understood("a reply with no call that ended with", reason)

    def _call_item(self, item: dict[str, Any], kind: str) -> None:
        """A built-in tool of the Responses API has a type in place of a name."""
        call_id = item.get("call_id") or item.get("id")
        details = {key: item[key] for key in ("queries", "code", "operation") if key in item}
        built_in = {"name": kind.removesuffix("_call"), "arguments": item.get("action") or details}
        self.steps.call(item if "name" in item else built_in, call_id)
        if outcome := item.get("error") or item.get("output"):
            self.steps.result(call_id, outcome, failed=bool(item.get("error")))


def _calls_of(message: dict[str, Any]) -> list[Any]:
    """A list of calls may have been saved as JSON in a text, and one call with no list."""
    given = (parsed(message.get(key)) for key in _CALLS)
    return [call for value in given if not is_empty(value) for call in items(value) or [value]]


def _is_result(block: object) -> bool:
    keys = plain_keys(block)
    return snake(as_text(keys.get("type"))) == "tool_result" or "function_response" in keys
