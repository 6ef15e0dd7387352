"""Claude Code's `--output-format stream-json`."""

import re
from typing import Any

from floorline.formats.transcripts.steps import (
    CUT_OFF,
    Steps,
    Transcript,
    amount,
    as_text,
    count,
    final_answer,
    items,
    mapping,
    total,
)

_RESTORES_TOTALS = (2, 1, 277)
"""From this version on, a resumed session's cost starts from what it had cost so far."""
_USAGE = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_PROGRESS = ("system", "stream_event", "tool_progress", "control_request", "control_response")
"""Lines that speak of calls which an `assistant` line has too, or of the user's own hooks."""
_MODEL_USAGE = ("inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")


def recognises(event: dict[str, Any]) -> bool:
    kind = event.get("type")
    if kind in ("assistant", "user"):
        return isinstance(event.get("message"), dict)
    if kind == "result":
        return "subtype" in event or "is_error" in event
    return kind == "system" and event.get("subtype") == "init"


def read(events: list[dict[str, Any]]) -> Transcript:
    steps, seen = Steps(), set[str]()
    results: list[dict[str, Any]] = []
    closed = spoke = False
    for event in events:
        if not recognises(event):
            if event.get("type") not in _PROGRESS:
                steps.pass_over(as_text(event.get("type")), event)
            continue
        closed = event["type"] == "result"
        if closed:
            results.append(event)
        elif event["type"] != "system":
            spoke = True
            steps.blocks(
                _new_blocks(event["message"].get("content"), seen),
                by_user=event["type"] == "user",
                subagent=bool(event.get("parent_tool_use_id")),
            )
            for key in sorted(event["message"].keys() - {"content"}):
                steps.pass_over(key, event["message"][key])
    last = results[-1] if results else {}
    answer = as_text(last.get("structured_output") or last.get("result"))
    if answer and answer != final_answer(steps.steps):
        steps.say(answer)
    # A session's later result lines repeat the totals of its earlier ones.
    sessions = {as_text(result.get("session_id")): result for result in results}.values()
    failure = next(filter(None, map(_failure, results)), None)
    return Transcript(
        format="claude-code",
        steps=steps.finished(),
        answer=final_answer(steps.steps),
        error=failure or (None if closed else f"{CUT_OFF}: it does not end with a result line"),
        shows_calls=spoke or (amount(last.get("num_turns")) or 0) <= 1,
        cost=total([result.get("total_cost_usd") for result in sessions]),
        tokens=count([tokens for result in sessions for tokens in _tokens(result)]),
        session=as_text(last.get("session_id")) or None,
        running_total=any(_version(event) >= _RESTORES_TOTALS for event in events),
        other_tokens=(count(_tokens(last)) or 0) - (count(_own_tokens(last)) or 0),
    )


def _version(event: dict[str, Any]) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", as_text(event.get("claude_code_version")))))


def _new_blocks(content: object, seen: set[str]) -> object:
    """A reply is spread over several lines, which may repeat a call."""
    if not isinstance(content, list):
        return content
    fresh = []
    for block in content:
        is_call = "id" in mapping(block) and as_text(block.get("type")).endswith("tool_use")
        if not is_call or as_text(block) not in seen:
            fresh.append(block)
        if is_call:
            seen.add(as_text(block))
    return fresh


def _failure(result: dict[str, Any]) -> str | None:
    """An API failure has the subtype `success`, so `is_error` is what tells."""
    subtype = as_text(result.get("subtype"))
    said = as_text(result.get("result")) or "; ".join(map(as_text, items(result.get("errors"))))
    if subtype.startswith("error"):
        return f"the agent stopped with {subtype}" + (f": {said}" if said else "")
    if result.get("is_error"):
        return f"the API failed: {said or as_text(result.get('api_error_status'))}"
    return None


def _tokens(result: dict[str, Any]) -> list[Any]:
    """`modelUsage` counts sub-agents too; `usage` does not."""
    models = map(mapping, mapping(result.get("modelUsage")).values())
    by_model = [usage.get(key) for usage in models for key in _MODEL_USAGE]
    return by_model or _own_tokens(result)


def _own_tokens(result: dict[str, Any]) -> list[Any]:
    return [mapping(result.get("usage")).get(key) for key in _USAGE]
