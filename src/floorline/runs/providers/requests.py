"""Messages in the form of Chat Completions, turned into what each API takes.

A message with `echo` stands for an earlier reply, and holds it in the API's own form. What is
already in that form passes as it is.
"""

from typing import Any

Message = dict[str, Any]


def for_chat(messages: list[Message]) -> list[Message]:
    return [item for message in messages for item in message.get("echo", [message])]


def for_responses(messages: list[Message]) -> list[Message]:
    items: list[Message] = []
    for message in messages:
        if "echo" in message:
            items += message["echo"]
        elif message["role"] == "tool":
            id = message.get("tool_call_id")
            asked = next((item for item in reversed(items) if item.get("call_id") == id), {})
            is_custom = asked.get("type") == "custom_tool_call"
            kind = "custom_tool_call_output" if is_custom else "function_call_output"
            items.append({"type": kind, "call_id": id, "output": message.get("content")})
        elif message["role"] == "user" and isinstance(message.get("content"), list):
            items.append(message | {"content": list(map(_input_part, message["content"]))})
        else:
            items.append(message)
    return items


def _input_part(part: Any) -> Any:
    match part:
        case {"type": "text"}:
            return part | {"type": "input_text"}
        case {"type": "image_url", "image_url": {"url": url, **others}}:
            return {"type": "input_image", "image_url": url, **others}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def for_anthropic(messages: list[Message]) -> list[Message]:
    """The results of one reply's calls must all be in the one message that follows it."""
    sent: list[Message] = []
    results: list[Message] = []
    for message in messages:
        if message["role"] == "tool":
            if not results:
                sent.append({"role": "user", "content": results})
            id, content = message.get("tool_call_id"), message.get("content")
            results.append({"type": "tool_result", "tool_use_id": id, "content": content})
            continue
        results = []
        if "echo" in message:
            sent += message["echo"]
        elif isinstance(message.get("content"), list):
            sent.append(message | {"content": list(map(_block, message["content"]))})
        else:
            sent.append(message)
    return sent


def _block(part: Any) -> Any:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
    return part


def _source(url: str) -> dict[str, str]:
    kind, is_inline, data = url.removeprefix("data:").partition(";base64,")
    if is_inline:
        return {"type": "base64", "media_type": kind, "data": data}
    return {"type": "url", "url": url}
