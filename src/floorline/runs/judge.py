"""Asking a judge about one record. The reply is recorded; the `judge` grader reads it later."""

import msgspec

from floorline.graders.judge import Judge
from floorline.model.cases import Case, Record
from floorline.runs.job import Job
from floorline.runs.providers.chat import Chat
from floorline.runs.targets.base import Transient


class JudgeCaller:
    """The record's own error, cost and tokens stay the target's; the judge's go in `extra`."""

    def __init__(self, job: Job) -> None:
        if not isinstance(job.grader, Judge):
            raise TypeError(f"{job.suite.name} is not graded by a judge")
        self._judge = job.grader
        self._chat = Chat(self._judge.endpoint, job)

    def wanted(self, case: Case, record: Record) -> bool:
        """Whether a call is due: a reply that came but does not parse is not asked for again."""
        return self._judge.is_due(case, record)

    def attempt(self, case: Case, record: Record) -> Record:
        """One call. If it fails the case is unscorable. May raise Transient or Halt."""
        question = self._judge.question(case, record)
        if question is None:
            return record
        try:
            return _with_reply(record, question.digest, self._chat.ask(question.messages))
        except Transient as fault:
            failed = _with_reply(record, question.digest, fault.record)
            raise Transient(failed, fault.wait, fault.throttled) from None

    @staticmethod
    def usage(record: Record) -> tuple[float | None, int | None]:
        """The cost and the tokens of the judge's call."""
        entry = (record.extra or {}).get("judge", {})
        return entry.get("cost"), entry.get("tokens")

    def close(self) -> None:
        self._chat.close()


def _with_reply(record: Record, asked: str, reply: Record) -> Record:
    served = reply.extra or {}
    entry = {
        "asked": asked,
        "reply": reply.output,
        "error": reply.error,
        "refusal": served.get("refusal"),
        "model": served.get("model"),
        "cost": reply.cost,
        "tokens": reply.tokens,
    }
    judge = {key: value for key, value in entry.items() if value is not None}
    return msgspec.structs.replace(record, extra={**(record.extra or {}), "judge": judge})
