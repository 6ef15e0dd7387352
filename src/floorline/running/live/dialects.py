"""How each API is called: its SDK method, the shape of its request, and the reader of its reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from floorline.model.remote import ModelSpec
from floorline.running.live import replies

ANTHROPIC_MAX_TOKENS = 4096
"""Anthropic requires a limit. It is the only setting ever sent that the user did not give."""

Messages = list[dict[str, Any]]
Request = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """`request` gives the SDK's arguments. The user's `params` go in `extra_body`, which reaches
    the server as it is, whatever this version of the SDK knows of."""

    resource: str
    request: Callable[[ModelSpec, Messages], Request]
    read: Callable[[dict[str, Any]], replies.Reply]


def dialect_of(spec: ModelSpec) -> Dialect:
    if spec.provider == "anthropic":
        return Dialect("messages", _message, replies.read_message)
    if spec.api == "responses":
        return Dialect("responses", _response, replies.read_response)
    return Dialect("chat.completions", _chat, replies.read_chat)


def _chat(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    if spec.schema:
        named = {"name": "answer", "schema": spec.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return {"messages": messages, "extra_body": body}


def _response(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    if spec.schema:
        _set_format(body, "text", {"type": "json_schema", "name": "answer", "schema": spec.schema})
    return {"input": messages, "extra_body": body}


def _message(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    system = [item for item in messages if item["role"] in ("system", "developer")]
    texts = [item.get("content") for item in system]
    if all(isinstance(text, str) for text in texts):
        if texts:
            body["system"] = "\n\n".join(map(str, texts))
    else:
        body["system"] = [block for text in texts for block in _blocks(text)]
    if spec.schema:
        _set_format(body, "output_config", {"type": "json_schema", "schema": spec.schema})
    return {
        "messages": [item for item in messages if item not in system],
        "max_tokens": body.pop("max_tokens", ANTHROPIC_MAX_TOKENS),
        "extra_body": body,
    }


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _passed_through(spec: ModelSpec) -> Request:
    return {**spec.params, "tools": spec.tools} if spec.tools else dict(spec.params)


def _set_format(body: Request, key: str, shape: dict[str, Any]) -> None:
    """`params` may hold other settings in the same table."""
    others = body.get(key)
    body[key] = {**(others if isinstance(others, dict) else {}), "format": shape}
