"""A log of many conversations, taken apart: what the user said in each, and what was answered."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from floorline.formats.transcripts import otel
from floorline.formats.transcripts.registry import read_transcript
from floorline.formats.transcripts.steps import Step, Transcript, as_text, documents

Values = list[dict[str, Any]]
_WHOLE = ("messages", "traj", "input", "request", "choices")
"""A value with one of these keys is an exchange in itself, and no line of a longer transcript."""


class Exchange(NamedTuple):
    """`place` tells it from the others of its file. `steps` start with the user's first message,
    if the log has it."""

    place: str
    steps: list[Step]
    answer: str

    @property
    def prompts(self) -> list[str]:
        return [step.text for step in self.steps if step.kind == "prompt" and not step.subagent]


class Log(NamedTuple):
    """`broken` is the first line that starts as JSON and does not parse."""

    exchanges: list[Exchange]
    broken: int | None


def read_log(text: str) -> Log | None:
    """None for text that is in no known format of transcript."""
    found, broken = documents(text)
    values = [value for value in found if isinstance(value, dict)]
    if any(map(otel.recognises, values)):
        return Log(list(_traces(values)), broken)
    whole = read_transcript(values or "")
    if whole.format == "text":
        return None
    parts = _conversations(values) if whole.format == "messages" else _sessions(values)
    return Log(
        _without_beginnings([_exchange(place, read_transcript(part)) for place, part in parts]),
        broken,
    )


def _exchange(place: str, transcript: Transcript, opening: str = "") -> Exchange:
    """A run that failed or was cut off has no answer."""
    first = [Step("prompt", text=opening)] if opening else []
    return Exchange(place, first + transcript.steps, "" if transcript.error else transcript.answer)


def _traces(values: Values) -> Iterator[Exchange]:
    for id, spans in otel.traces_in(values).items():
        transcript = otel.read(spans)
        if transcript.shows_calls:  # the rest are a service's other traces
            yield _exchange(f"trace {id}" if id else "", transcript, otel.question_in(spans))


def _conversations(values: Values) -> Iterator[tuple[str, Values]]:
    if len(values) == 1 or not any(key in values[0] for key in _WHOLE):
        yield "", values
        return
    parts: list[Values] = []
    for value in values:
        is_reply = parts and not any(key in value for key in _WHOLE[:-1])
        parts += [] if is_reply else [[]]
        parts[-1].append(value)
    yield from ((f"conversation {number}", part) for number, part in enumerate(parts, 1))


def _sessions(values: Values) -> Iterator[tuple[str, Values]]:
    sessions: dict[str, Values] = {}
    id = ""
    for value in values:
        id = as_text(value.get("session_id") or value.get("thread_id")) or id
        sessions.setdefault(id, []).append(value)
    yield from ((f"session {id}" if id else "", part) for id, part in sessions.items())


def _without_beginnings(exchanges: list[Exchange]) -> list[Exchange]:
    """Each request in a log repeats its conversation so far, so only the longest is kept."""
    said = [tuple((step.kind, step.name, step.text) for step in e.steps) for e in exchanges]
    beginnings = {hash(steps[:end]) for steps in said for end in range(1, len(steps))}
    return [e for e, steps in zip(exchanges, said, strict=True) if hash(steps) not in beginnings]
