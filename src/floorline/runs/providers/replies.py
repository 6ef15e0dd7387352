"""Reading the replies of Chat Completions, Responses and Anthropic's Messages into one shape."""

from dataclasses import astuple, dataclass, field
from typing import Any

from floorline.formats.transcripts.finish_reasons import cut_off
from floorline.formats.transcripts.steps import charged, count
from floorline.model.targets import Price
from floorline.runs.http import json_value

_REASONING = ("reasoning_content", "reasoning_details", "reasoning", "extra_content")
"""What some providers want back with the tool calls that it led to."""


@dataclass(frozen=True)
class Usage:
    """Token counts that do not overlap: `input` leaves out what touched a cache."""

    input: int
    output: int
    cache_read: int
    cache_write: int

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def cost(self, price: Price) -> float:
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        cached = self.cache_read * read + self.cache_write * write
        return (self.input * price.input + self.output * price.output + cached) / 1e6


@dataclass
class Reply:
    """`error` is the provider's own error; `fault` says why there is no complete answer.

    `items` represent the reply in the next request, and `ids` are those of its tool calls.
    """

    text: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    refusal: bool = False
    error: Any = None
    fault: str | None = None
    items: list[dict[str, Any]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)


def read_chat(body: dict[str, Any]) -> Reply:
    choices = _objects(body.get("choices"))
    if not choices:
        return Reply(fault="the reply has no choices")
    choice, message = choices[0], _object(choices[0].get("message"))
    finish = choice.get("finish_reason")
    if choice.get("error") or finish == "error":
        return Reply(error=choice.get("error") or choice.get("native_finish_reason") or "error")
    if finish == "insufficient_system_resource":  # DeepSeek's word for being overloaded
        return Reply(error={"code": 503, "message": cut_off(finish)})
    content, refusal = message.get("content"), message.get("refusal")
    if isinstance(content, list):
        content = _joined(_objects(content), "text", "text")
    listed = _objects(message.get("tool_calls")) or [
        {"type": "function", "function": old} for old in _objects([message.get("function_call")])
    ]
    listed = [call | {"id": call.get("id") or f"call_{n}"} for n, call in enumerate(listed, 1)]
    calls = [_object(call.get("function") or call.get("custom")) for call in listed]
    text = refusal or content
    said = {"role": "assistant", "content": text}
    if listed:
        said |= {key: message[key] for key in _REASONING if message.get(key)}
        said["tool_calls"] = listed
    return Reply(
        text=text if isinstance(text, str) else None,
        tool_calls=list(map(_tool_call, calls)),
        items=[said],
        ids=[str(call["id"]) for call in listed],
        refusal=bool(refusal),
        fault=cut_off(finish, choice.get("native_finish_reason")),
    )


def read_response(body: dict[str, Any]) -> Reply:
    status = body.get("status") or "completed"
    if status == "incomplete":
        reason = _object(body.get("incomplete_details")).get("reason")
        return Reply(fault=cut_off(reason) or "the reply was cut off")
    if status != "completed":
        return Reply(fault=f"the response is {status}, not completed")
    items = _objects(body.get("output"))
    messages = [item for item in items if item.get("type") == "message"]
    answers = [item for item in messages if item.get("phase") != "commentary"]
    parts = [part for message in answers for part in _objects(message.get("content"))]
    refusal = _joined(parts, "refusal", "refusal")
    calls = [item for item in items if item.get("type") in ("function_call", "custom_tool_call")]
    if messages and not answers and not calls:
        return Reply(fault="the reply has commentary and no final answer")
    return Reply(
        text=refusal or (_joined(parts, "output_text", "text") if answers else None),
        tool_calls=list(map(_tool_call, calls)),
        items=items,
        ids=[str(call.get("call_id")) for call in calls],
        refusal=bool(refusal),
    )


def read_message(body: dict[str, Any]) -> Reply:
    stop, blocks = body.get("stop_reason"), _objects(body.get("content"))
    if stop == "schema_enforcement_failed":
        return Reply(fault="the provider could not make the reply match the schema")
    has_content = isinstance(body.get("content"), list) or stop == "refusal"
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    return Reply(
        text=_joined(blocks, "text", "text") if has_content else None,
        tool_calls=list(map(_tool_call, calls)),
        items=[{"role": "assistant", "content": blocks}] if blocks else [],
        ids=[str(call.get("id")) for call in calls],
        refusal=stop == "refusal",
        fault=cut_off(stop),
    )


def usage_in(body: dict[str, Any]) -> Usage | None:
    """None if it is unknown. No call takes no tokens: zeros are a server's way of not saying.

    Anthropic leaves what it compacted out of its totals, and lists every pass under `iterations`.
    """
    usage = _object(body.get("usage"))
    passes = [astuple(each) for each in map(_usage, _objects(usage.get("iterations"))) if each]
    summed = Usage(*map(sum, zip(*passes, strict=True))) if passes else None
    known = (each for each in (_usage(usage), summed) if each and each.total)
    return max(known, key=lambda each: each.total, default=None)


def _usage(usage: dict[str, Any]) -> Usage | None:
    """OpenAI's details break its totals down; Anthropic's cache fields add to its input.

    xAI and Gemini leave reasoning out of the output, though they bill it as that.
    """
    sent = _count(usage.get("prompt_tokens", usage.get("input_tokens")))
    received = _count(usage.get("completion_tokens", usage.get("output_tokens")))
    total = _count(usage.get("total_tokens"))
    if sent is None or (received is None and total is None):
        return None
    output = _object(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    received, reasoning = received or 0, _count((usage | output).get("reasoning_tokens")) or 0
    if reasoning > received:  # so it cannot be a part of it
        received += reasoning
    if details := _object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details")):
        read = min(_count(details.get("cached_tokens")) or 0, sent)
        stored = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        written = min(_count(stored) or 0, sent - read)
        sent -= read + written
    else:
        read = _count(usage.get("cache_read_input_tokens")) or 0
        written = _count(usage.get("cache_creation_input_tokens")) or 0
    return Usage(sent, max(received, (total or 0) - sent - read - written), read, written)


def cost_in(body: dict[str, Any]) -> float | None:
    return charged(_object(body.get("usage")))


def error_in_stream(text: str) -> Any:
    """The error event of a server that streams though it was not asked to."""
    for line in text.splitlines():
        if line.startswith("data:") and (error := _object(parsed(line[5:])).get("error")):
            return error
    return None


def parsed(text: Any) -> Any:
    """The JSON value that a text contains, or else the text."""
    try:
        return json_value(text) if isinstance(text, str) else text
    except ValueError:
        return text


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    """The call's id is left out: it differs on every run."""
    return {"name": call.get("name"), "arguments": parsed(call.get("arguments", call.get("input")))}


def _joined(parts: list[dict[str, Any]], kind: str, key: str) -> str:
    texts = (part.get(key) for part in parts if part.get("type") == kind)
    return "".join(text for text in texts if isinstance(text, str))


def _count(value: Any) -> int | None:
    return count([value])


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
