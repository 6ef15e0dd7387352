"""OpenTelemetry GenAI spans, in the layouts that exporters write: OTLP, Jaeger and the SDKs'."""

import datetime
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from floorline.formats.transcripts.steps import (
    CUT_OFF,
    Step,
    Steps,
    Transcript,
    arguments_in,
    as_text,
    count,
    final_answer,
    items,
    mapping,
    parsed,
    text_of,
    total,
)

_CONTAINERS = (
    "data",
    "batches",
    "resourceSpans",
    "resource_spans",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
)
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_ENDS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_TIMES = ("timeUnixNano", "time_unix_nano", "timestamp")
_DEEPEST = 8


# The convention's own name comes first; the rest are what instrumentations write in its place.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response")
_TOKENS = ("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens")
_COSTS = ("input_cost", "output_cost")
_MODEL_CALLS = ("chat", "text_completion", "generate_content", "call_llm")
_KINDS = ("openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind")
_TOOL_NAME = re.compile(
    r"^(?:gen_ai\.tool|tool|ai\.toolCall)\.name$|(?:completion|output_messages)\..*tool_calls\..*\.name$"
)
_MERGED = "(merged tools)"  # a summary that Google's ADK adds beside parallel calls


class Span(NamedTuple):
    """Times are integers, in one unit throughout an export. `ok` is None when no status is set."""

    id: str
    parent: str
    name: str
    start: int
    end: int
    ok: bool | None
    problem: str
    attributes: dict[str, Any]
    events: list[tuple[int, str, dict[str, Any]]]


def recognises(value: dict[str, Any]) -> bool:
    return next(_raw_spans(value), None) is not None


def read(values: list[dict[str, Any]]) -> Transcript:
    spans = spans_in(values)
    steps = Steps()
    for span in spans:
        if _operation(span) == "execute_tool":
            call = _call(span)
            if not call.name:
                steps.not_understood("a tool's span that names no tool:", span.name)
            elif call.name != _MERGED:
                steps.steps.append(call)
        elif (words := _words(span)) and not (steps.steps and steps.steps[-1].text == words):
            steps.say(words)
        if _operation(span) != "execute_tool":
            _pass_over(span, steps)
    stated = next((value["final_output"] for value in values if "final_output" in value), None)
    if as_text(stated) != final_answer(steps.steps):
        steps.say(as_text(stated))
    billed = _billed(spans)
    return Transcript(
        format="otel",
        steps=steps.finished(),
        answer=final_answer(steps.steps),
        error=_failure(spans),
        shows_calls=any(key.startswith("gen_ai.") for span in spans for key in span.attributes),
        cost=total([span.attributes.get(f"gen_ai.usage.{k}") for span in billed for k in _COSTS]),
        tokens=count([tokens for span in billed for tokens in _tokens(span)]),
    )


def spans_in(values: list[dict[str, Any]]) -> list[Span]:
    """Each span once, by start time: a file is in the order in which they ended, or in none."""
    found: dict[object, Span] = {}
    for number, raw in enumerate(raw for value in values for raw in _raw_spans(value)):
        span = _span(raw)
        found[(span.id, span.name, span.start) if span.id else number] = span
    return sorted(found.values(), key=lambda span: span.start)


def traces_in(values: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The values of each trace, by its id. A document of one trace is kept whole."""
    traces: dict[str, list[dict[str, Any]]] = {}
    for value in values:
        spans = [(_trace_id(raw), raw) for raw in _raw_spans(value)]
        if len({id for id, _ in spans}) == 1:
            traces.setdefault(spans[0][0], []).append(value)
        else:
            for id, raw in spans:
                traces.setdefault(id, []).append({"spans": [raw]})
    return traces


def _trace_id(raw: dict[str, Any]) -> str:
    keys = ("traceId", "traceID", "trace_id")
    id = _first(raw, keys) or _first(mapping(raw.get("context")), keys)
    return f"{id:032x}" if isinstance(id, int) else as_text(id).lower()


def question_in(values: list[dict[str, Any]]) -> str:
    """What the user said last before the trace's first call to a model, if that was recorded."""
    for span in spans_in(values):
        asked = [
            text_of(message.get("parts") or message.get("content"))
            for message in map(mapping, _messages_sent(span))
            if message.get("role") == "user"
        ]
        if words := next(filter(None, reversed(asked)), ""):
            return words
    return ""


def _messages_sent(span: Span) -> Iterator[object]:
    found = span.attributes
    for holder in (found, *(attributes for _, _, attributes in span.events)):
        yield from items(parsed(_first(holder, ("gen_ai.input.messages", "gen_ai.prompt"))))
    yield from items(mapping(parsed(found.get("gcp.vertex.agent.llm_request"))).get("contents"))
    for number in range(len(found)):
        for stem in (f"gen_ai.prompt.{number}", f"llm.input_messages.{number}.message"):
            if f"{stem}.role" in found:
                yield {"role": found[f"{stem}.role"], "content": found.get(f"{stem}.content")}
    for _, name, attributes in span.events:
        if name == "gen_ai.user.message":
            yield {"role": "user", "content": attributes.get("content")}


def _raw_spans(value: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    named = "name" in value or "operationName" in value
    described = "attributes" in value or "tags" in value
    timed = any(key in value for key in _STARTS)
    identified = any(key in value for key in ("spanId", "spanID", "span_id", "context"))
    standard = "gen_ai.operation.name" in mapping(value.get("attributes"))
    if standard or (named and (timed or described) and (identified or (timed and described))):
        yield value
    elif depth < _DEEPEST:
        for key in _CONTAINERS:
            for inner in map(mapping, items(value.get(key))):
                if key == "spans" and ("attributes" in inner or "tags" in inner):
                    yield inner
                else:
                    yield from _raw_spans(inner, depth + 1)


def _span(raw: dict[str, Any]) -> Span:
    attributes = _attributes(raw.get("attributes") or raw.get("tags"))
    start = _time(_first(raw, _STARTS))
    status = mapping(raw.get("status"))
    reference = mapping(next(iter(items(raw.get("references"))), None))
    parent = _first(raw, ("parentSpanId", "parent_span_id", "parent_id"))
    return Span(
        id=_id(raw) or _id(mapping(raw.get("context"))),
        parent=as_text(parent).lower() or _id(mapping(raw.get("parent")) or reference),
        name=as_text(_first(raw, ("name", "operationName"))),
        start=start,
        end=max(_time(_first(raw, _ENDS)), start + _time(raw.get("duration"))),
        ok=_status(_first(status, ("code", "status_code")), attributes),
        problem=as_text(_first(status, ("message", "description")) or attributes.get("error.type")),
        attributes=attributes,
        events=[_event(mapping(event)) for event in items(raw.get("events") or raw.get("logs"))],
    )


def _event(raw: dict[str, Any]) -> tuple[int, str, dict[str, Any]]:
    attributes = _attributes(raw.get("attributes") or raw.get("fields"))
    return _time(_first(raw, _TIMES)), as_text(raw.get("name")), attributes


def _first(value: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def _id(value: dict[str, Any]) -> str:
    return as_text(_first(value, ("spanId", "spanID", "span_id"))).lower()


def _status(code: object, attributes: dict[str, Any]) -> bool | None:
    word = as_text(code or attributes.get("otel.status_code")).upper().removeprefix("STATUS_CODE_")
    if word in ("2", "ERROR") or attributes.get("error.type") or attributes.get("error") is True:
        return False
    return True if word in ("1", "OK") else None


def _time(value: object) -> int:
    """Nanoseconds do not fit a float, and as text `9` sorts after `10`."""
    try:
        if isinstance(value, str) and not value.isdecimal():
            moment = datetime.datetime.fromisoformat(value)
            return (
                round(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() * 1e6) * 1000
            )
        if isinstance(value, float) and value < 1e11:  # seconds
            return round(value * 1e6) * 1000
        return int(value) if isinstance(value, str | int | float) else 0
    except (ValueError, OverflowError):
        return 0


def _attributes(given: object) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    pairs = map(mapping, items(given))
    return {as_text(pair.get("key")): _untyped(pair.get("value")) for pair in pairs}


def _untyped(value: object) -> Any:
    """OTLP wraps each value in its type, as in `{"intValue": "3"}`."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(kind, inner)] = value.items()
    if kind in ("arrayValue", "array_value"):
        return [_untyped(item) for item in items(mapping(inner).get("values"))]
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(mapping(inner).get("values"))
    if kind in ("intValue", "int_value") and isinstance(inner, str):
        return int(inner) if len(inner) < 21 and inner.removeprefix("-").isdecimal() else inner
    return inner


def _operation(span: Span) -> str:
    return as_text(span.attributes.get("gen_ai.operation.name")) or span.name.partition(" ")[0]


def _first_attribute(span: Span, keys: tuple[str, ...]) -> Any:
    return next((span.attributes[key] for key in keys if key in span.attributes), None)


def _call(span: Span) -> Step:
    name = as_text(span.attributes.get("gen_ai.tool.name")) or span.name.partition(" ")[2]
    result = as_text(_first_attribute(span, _RESULTS)) or span.problem or None
    return Step(
        "call", name, arguments_in(_first_attribute(span, _ARGUMENTS)), result, span.ok is False
    )


def _pass_over(span: Span, steps: Steps) -> None:
    """Other conventions have spans for tools too, and a model may ask for one that has no span."""
    found = span.attributes
    if any(as_text(found.get(key)).lower() == "tool" for key in _KINDS):
        name = _first_attribute(span, ("tool.name", "traceloop.entity.name"))
        steps.pass_over(span.name, {"tool": as_text(name) or span.name})
    for key, value in found.items():
        if _TOOL_NAME.search(key):
            steps.pass_over(key, {"tool": as_text(value)})
    steps.pass_over("gen_ai.output.messages", parsed(found.get("gen_ai.output.messages")))
    stated = as_text(found.get("gen_ai.operation.name"))
    if re.search("tool|function", stated):
        steps.not_understood("a span of the operation", stated)


def _words(span: Span) -> str:
    """What the model said, where the instrumentation recorded it."""
    if _operation(span) == "invoke_agent":  # it starts first, and repeats the last model call
        return ""
    found = span.attributes
    if messages := items(parsed(found.get("gen_ai.output.messages"))):
        last = mapping(messages[-1])
        return text_of(last.get("parts") or last.get("content"))
    if reply := mapping(parsed(found.get("gcp.vertex.agent.llm_response"))):
        return text_of(mapping(reply.get("content")).get("parts"))
    output = as_text(_first_attribute(span, ("gen_ai.completion.0.content", "gen_ai.output")))
    return "" if output.startswith('[{"tool.name"') else output


def _tokens(span: Span) -> list[Any]:
    values = [span.attributes.get(f"gen_ai.usage.{key}") for key in _TOKENS]
    return values[:2] if count(values[:2]) is not None else values[2:]


def _billed(spans: list[Span]) -> list[Span]:
    """The innermost spans with usage: a framework's span repeats that of the client inside it."""
    parents = {span.id: span.parent for span in spans if span.id}
    used = [span for span in spans if count(_tokens(span)) is not None]
    outer = {""}
    for span in used:
        above = span.parent
        while above not in outer:
            outer.add(above)
            above = parents.get(above, "")
    return [span for span in used if not span.id or span.id not in outer]


def _failure(spans: list[Span]) -> str | None:
    """A failed tool or a retried model call is part of the run; a failed end is not."""
    agents = [span for span in spans if _operation(span) == "invoke_agent"]
    calls = [
        s for s in spans if _operation(s) in _MODEL_CALLS or "gen_ai.request.model" in s.attributes
    ]
    for span in (*calls[-1:], *agents[:1]):
        if span.ok is False:
            return f'the API failed: the span "{span.name}" reports {span.problem or "an error"}'
        keys = ("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
        ended = as_text(_first_attribute(span, keys)).lower()
        if reason := next(
            (r for r in ("length", "max_tokens", "content_filter") if r in ended), ""
        ):
            return f"{CUT_OFF}: the reply ended with {reason}"
    return None
