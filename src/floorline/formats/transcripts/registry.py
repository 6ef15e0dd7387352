"""Telling a transcript's format, and reading it."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from floorline.formats.transcripts import claude_code, codex, messages, otel
from floorline.formats.transcripts import otel as spans
from floorline.formats.transcripts.steps import (
    ARGUMENT_KEYS,
    CUT_OFF,
    Step,
    Steps,
    Transcript,
    as_text,
    call_in,
    documents,
    items,
    mapping,
    plain_keys,
    unread,
)

DEEPEST = 64
_Values = list[dict[str, Any]]
_READERS: dict[str, tuple[Callable[[dict[str, Any]], bool], Callable[[_Values], Transcript]]] = {
    "claude-code": (claude_code.recognises, claude_code.read),
    "codex": (codex.recognises, codex.read),
    "otel": (spans.recognises, otel.read),
    "messages": (messages.recognises, messages.read),
}
_TELLTALE = re.compile(
    r'"(?:role"\s*:\s*"(?:user|assistant|system)|tool_calls"|tool_use"|function_call"|gen_ai\.'
    r'|resourceSpans"|spanI[dD]"|span_id"|object"\s*:\s*"(?:chat\.completion|response)'
    r'|type"\s*:\s*"(?:system|assistant|result|thread\.started))'
)


def read_transcript(output: object, format: str = "auto") -> Transcript:
    """Text or parsed JSON. What is in no known format is plain: its answer is the whole output.

    Naming a `format` makes anything else an error.
    """
    if format == "text":
        return plain(output)
    with contextlib.suppress(RecursionError):
        transcript = _read(output, format)
        if not _too_deep([call.arguments for call in transcript.calls]):
            return transcript
    return Transcript(format=format, error=f"the transcript is nested over {DEEPEST} deep")


def _too_deep(level: list[Any]) -> bool:
    for _ in range(DEEPEST):
        level = [inner for value in level for inner in (items(value) or mapping(value).values())]
    return bool(level)


def _read(output: object, format: str) -> Transcript:
    found, broken = documents(output)
    values = [value for value in found if isinstance(value, dict)]
    cut = f"{CUT_OFF}: the JSON on line {broken} is incomplete or malformed"
    for name, (recognises, read) in _READERS.items():
        if format in ("auto", name) and any(map(recognises, values)):
            transcript = read(values)
            if lists := [value for value in found if isinstance(value, list)]:
                transcript.steps.append(unread("a message that is no object:", lists[0]))
            transcript.error = transcript.error or (cut if broken else None)
            return transcript
    if broken and (format != "auto" or _TELLTALE.search(as_text(output))):
        return Transcript(format=format, error=cut)
    if format != "auto":
        return Transcript(format=format, error=f"the output is not a {format} transcript")
    return plain(output)


def plain(output: object) -> Transcript:
    text = as_text(output).strip()
    steps = [Step("message", text=text)] if text else []
    return Transcript(format="text", steps=steps, answer=text, shows_calls=False)


def read_calls(output: object) -> Transcript | None:
    """A bare list of calls or of tools' names, alone or under `calls` beside an `answer`."""
    holder = plain_keys(output)
    listed = next(
        (holder[key] for key in ("calls", "tool_calls", "tools_called") if key in holder), output
    )
    if not isinstance(listed, list):
        return None
    calls = [
        Step("call", item) if isinstance(item, str) else call_in(item) for item in items(listed)
    ]
    steps = [call for call in calls if call]
    if len(steps) < len(calls):
        return None
    found = Steps()
    found.steps = steps
    for key, value in holder.items():
        if value is not listed and key != "answer":
            found.pass_over(key, value)
    for key, value in (pair for item in listed for pair in plain_keys(item).items()):
        if key not in (*ARGUMENT_KEYS, "output"):
            found.pass_over(key, value)
    answer = as_text(holder.get("answer"))
    found.say(answer)
    return Transcript(format="calls", steps=found.finished(), answer=answer)
