"""OpenTelemetry GenAI spans."""

from typing import Any

from floorline.transcripts.documents import as_text, count, items, mapping, parsed, text_of, total
from floorline.transcripts.spans import Span, spans_in
from floorline.transcripts.steps import CUT_OFF, Step, Steps, Transcript, arguments_in, final_answer

# The convention's own name comes first; the rest are what instrumentations write in its place.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response")
_TOKENS = ("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens")
_COSTS = ("input_cost", "output_cost")
_MODEL_CALLS = ("chat", "text_completion", "generate_content", "call_llm")
_MERGED = "(merged tools)"  # a summary that Google's ADK adds beside parallel calls


def read(values: list[dict[str, Any]]) -> Transcript:
    spans = spans_in(values)
    steps = Steps()
    for span in spans:
        if _operation(span) == "execute_tool":
            steps.steps += [call] if (call := _call(span)).name != _MERGED else []
        elif (words := _words(span)) and not (steps.steps and steps.steps[-1].text == words):
            steps.say(words)
    stated = next((value["final_output"] for value in values if "final_output" in value), None)
    if as_text(stated) != final_answer(steps.steps):
        steps.say(as_text(stated))
    billed = _billed(spans)
    return Transcript(
        format="otel",
        steps=steps.steps,
        answer=final_answer(steps.steps),
        error=_failure(spans),
        shows_calls=any(key.startswith("gen_ai.") for span in spans for key in span.attributes),
        cost=total([span.attributes.get(f"gen_ai.usage.{k}") for span in billed for k in _COSTS]),
        tokens=count([tokens for span in billed for tokens in _tokens(span)]),
    )


def _operation(span: Span) -> str:
    return as_text(span.attributes.get("gen_ai.operation.name")) or span.name.partition(" ")[0]


def _first(span: Span, keys: tuple[str, ...]) -> Any:
    return next((span.attributes[key] for key in keys if key in span.attributes), None)


def _call(span: Span) -> Step:
    name = as_text(span.attributes.get("gen_ai.tool.name")) or span.name.partition(" ")[2]
    result = as_text(_first(span, _RESULTS)) or span.problem or None
    return Step("call", name, arguments_in(_first(span, _ARGUMENTS)), result, span.ok is False)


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
    output = as_text(_first(span, ("gen_ai.completion.0.content", "gen_ai.output")))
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
        ended = as_text(_first(span, keys)).lower()
        if reason := next(
            (r for r in ("length", "max_tokens", "content_filter") if r in ended), ""
        ):
            return f"{CUT_OFF}: the reply ended with {reason}"
    return None
