"""API messages: OpenAI chat and Responses, and Anthropic. Requests, replies or bare lists."""

from typing import Any

from floorline.formats.transcripts.steps import (
    CUT_OFF,
    Steps,
    Transcript,
    as_text,
    count,
    final_answer,
    items,
    mapping,
    total,
)

_HISTORIES = ("messages", "traj", "input")
_ROLES = ("assistant", "user", "tool", "function", "system", "developer")
_CUT_SHORT = (
    "length",
    "content_filter",
    "error",
    "max_tokens",
    "model_context_window_exceeded",
    "pause_turn",
)
_UNFINISHED = ("incomplete", "failed", "cancelled", "queued", "in_progress")
_TOKENS = (
    "prompt_tokens",
    "completion_tokens",
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
)


def recognises(value: dict[str, Any]) -> bool:
    return any(
        _is_item(part)
        or _is_failure(part)
        or part.get("object") in ("response", "chat.completion")
        or any("message" in mapping(choice) for choice in items(part.get("choices")))
        or any(_is_item(item) for key in (*_HISTORIES, "output") for item in items(part.get(key)))
        for part in _parts(value)
    )


def _parts(value: dict[str, Any]) -> list[dict[str, Any]]:
    """A logged exchange is its request and its response."""
    inner = [value[key] for key in ("request", "response") if isinstance(value.get(key), dict)]
    return [value, *inner]


def _is_item(value: object) -> bool:
    item = mapping(value)
    if item.get("role") in _ROLES:
        return any(key in item for key in ("content", "tool_calls", "function_call"))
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
    steps = reader.steps.steps
    return Transcript(
        format="messages",
        steps=steps,
        answer=final_answer(steps),
        error=reader.error,
        cost=total([usage.get("cost") for usage in reader.usage]),
        tokens=count([usage.get(key) for usage in reader.usage for key in _TOKENS]),
    )


class _Reader:
    """The last reply decides whether the run failed: an earlier failure was retried."""

    def __init__(self) -> None:
        self.steps = Steps()
        self.error: str | None = None
        self.usage: list[dict[str, Any]] = []
        self._opening: object = None

    def part(self, part: dict[str, Any]) -> None:
        history = next((part[key] for key in _HISTORIES if items(part.get(key))), None)
        if history and not _is_item(part):
            if history[0] == self._opening:  # each request of a log repeats all that came before
                self.steps = Steps()
            self._opening = history[0]
            for item in history:
                self.item(mapping(item))
        for choice in map(mapping, items(part.get("choices"))[:1]):
            self.item({"role": "assistant"} | mapping(choice.get("message")))
            self._stopped(choice.get("finish_reason"))
        if _is_item(part):
            self.item(part)
        else:
            self._response(part)
        self.usage.append(mapping(part.get("usage")))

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
        self.error = f"{CUT_OFF}: the reply ended with {reason}" if reason in _CUT_SHORT else None

    def item(self, item: dict[str, Any]) -> None:
        role, kind = item.get("role"), as_text(item.get("type"))
        if role in ("tool", "function"):
            failed = item.get("is_error") is True or item.get("status") == "error"
            call_id = item.get("tool_call_id") or item.get("name")
            self.steps.result(call_id, item.get("content"), failed=failed)
        elif role == "user":
            self.steps.blocks(item.get("content"), by_user=True)
        elif role == "assistant":
            self._assistant(item)
        elif kind.endswith("_call_output"):
            self.steps.result(item.get("call_id"), item.get("output"))
        elif kind.endswith("_call"):
            self._call_item(item, kind)
        elif kind == "error" or _is_failure(item):
            self._response(item)
        else:
            self.steps.blocks([item], by_user=False)

    def _assistant(self, message: dict[str, Any]) -> None:
        self.steps.blocks(message.get("content") or message.get("refusal"), by_user=False)
        for call in items(message.get("tool_calls")):
            self.steps.call(call, mapping(call).get("id"))
        if old := mapping(message.get("function_call")):
            self.steps.call(old, old.get("name"))
        self._stopped(message.get("stop_reason") or message.get("finish_reason"))

    def _call_item(self, item: dict[str, Any], kind: str) -> None:
        """A built-in tool of the Responses API has a type in place of a name."""
        call_id = item.get("call_id") or item.get("id")
        details = {key: item[key] for key in ("queries", "code", "operation") if key in item}
        built_in = {"name": kind.removesuffix("_call"), "arguments": item.get("action") or details}
        self.steps.call(item if "name" in item else built_in, call_id)
        if outcome := item.get("error") or item.get("output"):
            self.steps.result(call_id, outcome, failed=bool(item.get("error")))
