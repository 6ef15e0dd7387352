"""Codex's `exec --json`."""

from typing import Any

from floorline.formats.transcripts.steps import (
    CUT_OFF,
    Step,
    Steps,
    Transcript,
    arguments_in,
    as_text,
    count,
    final_answer,
    mapping,
    text_of,
    unread,
)

_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_EVENTS = ("thread.started", "turn.started", "turn.completed", "turn.failed", *_ITEM_EVENTS)
_NO_CALL = ("reasoning", "todo_list", "error")
_ARGUMENTS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "web_search": ("query",),
    "collab_tool_call": ("tool", "prompt"),
}


def recognises(event: dict[str, Any]) -> bool:
    return event.get("type") in _EVENTS


def read(events: list[dict[str, Any]]) -> Transcript:
    """The end of the turn decides: an `error` event may only say that it is reconnecting."""
    latest: dict[tuple[int, str], dict[str, Any]] = {}
    usage: list[tuple[str | None, dict[str, Any]]] = []
    failure = session = notice = None
    closed, found = False, Steps()
    for number, event in enumerate(events):
        kind = event.get("type")
        if kind in _ITEM_EVENTS:
            item = mapping(event.get("item"))
            latest[len(usage), as_text(item.get("id", number))] = item
        elif kind == "thread.started":
            session = as_text(event.get("thread_id")) or None
        elif kind == "turn.completed":
            usage.append((session, mapping(event.get("usage"))))
        elif kind == "turn.failed":
            failure = f"the turn failed: {as_text(mapping(event.get('error')).get('message'))}"
        elif kind == "error":
            notice = as_text(event.get("message"))
        else:
            found.pass_over(as_text(kind), event)
        if kind in _EVENTS:
            closed = kind == "turn.completed"
    found.steps = [step for step in map(_step, latest.values()) if step]
    steps = found.finished()
    unfinished = f"{CUT_OFF}: the turn never completed" + (f" ({notice})" if notice else "")
    return Transcript(
        format="codex",
        steps=steps,
        answer=final_answer(steps),
        error=failure or (None if closed else unfinished),
        tokens=_tokens(usage),
        session=session,
        running_total=True,
    )


def _tokens(usage: list[tuple[str | None, dict[str, Any]]]) -> int | None:
    """Each turn reports its thread's total so far. One that has not grown started again."""
    totals: list[tuple[str | None, int]] = []
    for thread, turn in usage:
        if (tokens := count([turn.get("input_tokens"), turn.get("output_tokens")])) is not None:
            if thread and totals and totals[-1][0] == thread and totals[-1][1] < tokens:
                totals.pop()
            totals.append((thread, tokens))
    return count([tokens for _, tokens in totals])


def _step(item: dict[str, Any]) -> Step | None:
    """Only an MCP call has a tool's name; the other calls go by their type."""
    kind = as_text(item.get("type"))
    failed = item.get("status") in ("failed", "declined") or bool(item.get("error"))
    if kind == "agent_message":
        return Step("message", text=as_text(item.get("text")))
    if kind == "mcp_tool_call" and item.get("tool"):
        outcome = item.get("error") or item.get("result")
        result = text_of(mapping(outcome).get("content")) or as_text(outcome)
        arguments = arguments_in(item.get("arguments") or {})
        return Step("call", as_text(item.get("tool")), arguments, result, failed)
    if kind not in _ARGUMENTS:
        return None if kind in _NO_CALL else unread("an item of the type", kind)
    code = item.get("exit_code")
    return Step(
        "call",
        kind,
        {key: item[key] for key in _ARGUMENTS[kind] if key in item},
        as_text(item.get("aggregated_output")) or None,
        failed,
        code if type(code) is int and abs(code) < 2**32 else None,
    )
