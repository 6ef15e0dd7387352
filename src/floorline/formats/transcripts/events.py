"""An orchestrator's events, from JSON Lines or from OpenTelemetry spans."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from floorline.formats.transcripts import otel
from floorline.formats.transcripts.steps import as_text, documents, items, mapping, parsed

Kind = Literal["phase", "handoff", "reply"]
_KINDS: dict[str, Kind] = {
    "phase": "phase",
    "phaseentered": "phase",
    "handoff": "handoff",
    "reply": "reply",
}
_SUCCESSES = ("", "ok", "success", "succeeded", "done", "completed")
_PREFIX = "floorline."


class Event(NamedTuple):
    """A `reply` answers the hand-off with its `id`, or else the oldest one sent the other way.

    `replaces` is the id of a failed hand-off that this one takes over.
    """

    kind: Kind
    phase: str = ""
    id: str = ""
    sender: str = ""
    receiver: str = ""
    payload: Any = None
    failed: bool = False
    replaces: str = ""

    def __str__(self) -> str:
        if self.kind == "phase":
            return f"phase {self.phase}"
        what = "hand-off" if self.kind == "handoff" else "failure" if self.failed else "reply"
        route = f"{self.sender} -> {self.receiver}" if self.sender or self.receiver else ""
        return " ".join(filter(None, (what, self.id, route)))


class Events(NamedTuple):
    """`broken` is the line of an event that was cut off.

    `unread` is a kind, such as `handoff_sent`, that it would be unsafe to skip.
    """

    events: list[Event]
    broken: int | None
    unread: str | None


def read_events(output: object) -> Events:
    """Lines that are not JSON, and events of other kinds, are skipped."""
    found, broken = documents(output)
    values = [mapping(item) for v in found for item in items(mapping(v).get("events")) or [v]]
    traces = [value for value in map(mapping, found) if otel.recognises(value)]
    rows = _rows_of_spans(otel.spans_in(traces)) if traces else []
    rows = rows or _with_kinds(values)
    unread = (_named(row) for row in rows if "handoff" in _kind(row) and _kind(row) not in _KINDS)
    return Events([event for event in map(_event, rows) if event], broken, next(unread, None))


def _named(row: dict[str, Any]) -> str:
    return as_text(row.get("event") or row.get("type"))


def _kind(row: dict[str, Any]) -> str:
    return re.sub("[^a-z]", "", _named(row).lower())


def _implied(row: dict[str, Any]) -> Kind | None:
    return "handoff" if "to" in row else "phase" if "phase" in row else None


def _with_kinds(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row that names no kind is classified by its keys.

    Beside named phase events, a line that merely has a `phase` is a log line.
    """
    logged = "phase" if any(_KINDS.get(_kind(row)) == "phase" for row in rows) else None
    return [
        row if _named(row) or _implied(row) == logged else row | {"event": _implied(row)}
        for row in rows
    ]


def _event(row: dict[str, Any]) -> Event | None:
    kind = _KINDS.get(_kind(row))
    if kind is None:
        return None
    succeeded = as_text(row.get("status")).lower() in _SUCCESSES and row.get("ok") is not False
    return Event(
        kind,
        phase=as_text(row.get("phase") or row.get("name")).strip(),
        id=_id(row.get("id")),
        sender=as_text(row.get("from")),
        receiver=as_text(row.get("to")),
        payload=parsed(row.get("with", row.get("payload"))),
        failed=not succeeded or bool(row.get("error")),
        replaces=_id(row.get("replaces")),
    )


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _rows_of_spans(found: list[otel.Span]) -> list[dict[str, Any]]:
    timed = [row for span in found for row in _rows_of_span(span)]
    return [row for _, row in sorted(timed, key=lambda pair: pair[0])]


def _rows_of_span(span: otel.Span) -> Iterator[tuple[int, dict[str, Any]]]:
    """A hand-off's span also holds its reply, if it has a status."""
    row = _row(span.attributes)
    implied = _implied(row)
    if "event" in row or implied == "phase":
        yield span.start, {"event": implied} | row
    elif implied:
        row = {"id": span.id} | row
        yield span.start, row | {"event": "handoff"}
        if "status" in row or span.ok is not None:
            reply = {"event": "reply", "id": row["id"], "status": row.get("status"), "ok": span.ok}
            yield span.end, reply
    for time, name, attributes in span.events:
        if row := _row(attributes):
            yield time or span.start, {"event": name} | row


def _row(attributes: dict[str, Any]) -> dict[str, Any]:
    """Attributes are flat, so `floorline.with.plan` stands for one key of the payload."""
    row = {k.removeprefix(_PREFIX): v for k, v in attributes.items() if k.startswith(_PREFIX)}
    carried = {k.removeprefix("with."): v for k, v in row.items() if k.startswith("with.")}
    return row | {"with": mapping(parsed(row.get("with"))) | carried} if carried else row
