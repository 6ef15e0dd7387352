"""The turns of one attempt, gathered into its record."""

from dataclasses import dataclass, field
from typing import Any

from floorline.model.cases import Record
from floorline.transcripts.documents import count, total
from floorline.transcripts.steps import Step, Transcript, clipped, stored

LONGEST_DIFF = 2_000_000


@dataclass
class Conversation:
    turns: list[Transcript] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    exit_code: int | None = None
    seconds: float = 0.0
    error: str | None = None

    @property
    def session(self) -> str | None:
        return next((turn.session for turn in reversed(self.turns) if turn.session), None)

    def add(self, prompt: str, turn: Transcript) -> None:
        """API messages may restate the turns before them, and their prompt."""
        if turn.format == "messages" and self.steps and turn.steps[: len(self.steps)] == self.steps:
            self.steps = []
        restates = turn.format == "messages" and any(s.kind == "prompt" for s in turn.steps[:1])
        self.steps += [*([] if restates else [Step("prompt", text=prompt)]), *turn.steps]
        self.turns.append(turn)

    def record(self, diff: str | None) -> Record:
        """A cost is unknown unless every turn gave one."""
        extra: dict[str, Any] = {
            "transcript": self.turns[-1].format if self.turns else "text",
            "steps": stored(self.steps),
            "exit_code": self.exit_code,
        }
        if not all(turn.shows_calls for turn in self.turns):
            extra["shows_calls"] = False
        if diff is not None:
            extra["diff"] = clipped(diff, LONGEST_DIFF)
            extra |= {"diff_cut": True} if len(diff) > LONGEST_DIFF else {}
        costs, tokens = [turn.cost for turn in self.turns], [turn.tokens for turn in self.turns]
        return Record(
            output=None if self.error else "".join(turn.answer for turn in self.turns[-1:]),
            error=self.error and clipped(self.error, 1000),
            latency=self.seconds,
            cost=None if None in costs and not self.error else total(costs),
            tokens=None if None in tokens and not self.error else count(tokens),
            extra=extra,
        )
