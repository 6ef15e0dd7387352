"""What an agent did: from an agent target's record, or from a transcript given as the output."""

from typing import Any, NamedTuple

import msgspec

from floorline.graders.values import as_text, structured
from floorline.model.cases import Record
from floorline.transcripts.documents import mapping
from floorline.transcripts.reading import read_calls, read_transcript
from floorline.transcripts.steps import Step, Transcript, stored


class Unseen(Exception):
    """The record lacks what a check needs, which makes the case unscorable and never a pass."""


class Conduct(NamedTuple):
    """`recorded_diff` is None when there is none, or only a part of one."""

    transcript: Transcript
    recorded_diff: str | None

    @property
    def calls(self) -> list[Step]:
        if not self.transcript.shows_calls:
            raise Unseen("the output is not a transcript, so it does not show the agent's calls")
        return self.transcript.calls

    @property
    def diff(self) -> str:
        if self.recorded_diff is None:
            raise Unseen("the record does not have the whole diff")
        return self.recorded_diff


def conduct_of(record: Record) -> Conduct:
    extra = record.extra or {}
    if "transcript" in extra:
        transcript = Transcript(
            format=extra["transcript"],
            steps=msgspec.convert(extra.get("steps", []), list[Step]),
            answer=as_text(record.output),
            shows_calls=extra.get("shows_calls", True),
        )
        diff = None if extra.get("diff_cut") else extra.get("diff")
        return Conduct(_with_listed_calls(transcript, record.output), diff)
    transcript = read_transcript(record.output)
    output = structured(record.output)
    if transcript.format == "text" and output is not record.output:
        transcript = read_transcript(output)
    diff = mapping(output).get("diff")
    return Conduct(_with_listed_calls(transcript, output), diff if isinstance(diff, str) else None)


def _with_listed_calls(transcript: Transcript, output: object) -> Transcript:
    listed = read_calls(structured(output)) if transcript.format == "text" else None
    return listed or transcript


def record_of(steps: list[Step], answer: str, diff: str) -> Record:
    """What an agent target would record of an agent that did just this."""
    said = [Step("message", text=answer)] if answer else []
    extra: dict[str, Any] = {"transcript": "calls", "steps": stored(steps + said), "diff": diff}
    return Record(output=answer, extra=extra)
