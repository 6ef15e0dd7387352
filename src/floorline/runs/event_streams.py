"""A reply of server-sent events, read after it has come, with the time at which each event did."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx
from httpx_sse import EventSource

from floorline.runs.http import Arrival, json_value


class Event(NamedTuple):
    """`value` is the JSON that its data holds, or else the text."""

    name: str
    value: Any
    arrived: float


def events_in(arrivals: list[Arrival]) -> Iterator[Event]:
    """Each event that has data. Raises ValueError for one that starts as JSON and is not whole."""
    now = 0.0

    def chunks() -> Iterator[bytes]:
        nonlocal now
        for now, chunk in arrivals:  # noqa: B007 (the loop below reads it)
            yield chunk
        yield b"\n\n"  # or a last event with no blank line after it would be dropped

    headers = {"content-type": "text/event-stream; charset=utf-8-sig"}
    for event in EventSource(httpx.Response(200, headers=headers, content=chunks())).iter_sse():
        if event.data and event.data.strip() != "[DONE]":
            yield Event(event.event, _value(event.data), now)


def _value(data: str) -> Any:
    """A token such as `42` or `true` stays text."""
    if not data.startswith(("{", '"')):
        return data
    try:
        return json_value(data)
    except ValueError:
        if data.startswith('{"'):
            raise
        return data
