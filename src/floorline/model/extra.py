"""What floorline itself keeps in `Record.extra`.

The field is public and stored, and a user's target may add keys of its own, so it is decoded as
plain JSON. floorline's code goes through the functions here, where each key's type is checked.
"""

from typing import Any, Literal, Required, TypedDict, cast

import msgspec

from floorline.model.cases import Record

NOT_STORED = "[not stored]"
"""In place of the output, under `store = "scores"`."""


class JudgeReply(TypedDict, total=False):
    """`asked` is a digest of the question. The cost and tokens are the judge's own.

    `more` are the replies after the first, and `against` is the other answer of a pair.
    """

    asked: str
    reply: Any
    error: str
    refusal: bool
    model: str
    cost: float
    tokens: int
    more: "list[JudgeReply]"
    against: str


class CommandRun(TypedDict, total=False):
    """One test command. `stopped` says why it has no exit code; `output` is kept if it failed."""

    command: Required[str | list[str]]
    exit_code: Required[int | None]
    stopped: str
    output: str


class Echo(TypedDict):
    """A model's reply as its API wants it back, and the ids of its tool calls."""

    items: list[dict[str, Any]]
    ids: list[str]


class Execution(TypedDict, total=False):
    """What came of running an output. `asked` is a digest of all that shaped it.

    `output` and `gold` describe a query's rows, or have an `error`. A `fault` is why nothing ran.
    """

    asked: str
    output: dict[str, Any]
    gold: dict[str, Any]
    fault: str


class Concealed(TypedDict):
    """What is kept of an output that was not stored whole: its digest, that of all that a person
    would be `shown`, and the tally and reason that it got, by a digest of gold and grader."""

    output: str
    shown: str
    grades: dict[str, tuple[list[tuple[str, float]], str]]


class Extra(TypedDict, total=False):
    """Every key, under what writes it."""

    # An outputs file: the columns that name slices, or that a grader reads.
    fields: dict[str, Any]

    # `redact`, and `store = "scores"`.
    concealed: Concealed

    # A call to a model.
    model: str
    provider: str
    system_fingerprint: str
    usage: dict[str, int]
    refusal: bool

    # An event stream: the seconds until the first piece of its answer.
    first_token: float

    # One call of a conversation, until that is over.
    echo: Echo

    # A conversation: whose doing it was that it ended.
    ended: Literal["script", "user", "max_turns"]

    # An agent target or a conversation. `transcript` is the format that `steps` were read from.
    transcript: str
    steps: list[Any]
    exit_code: int | None
    shows_calls: bool
    diff: str
    diff_cut: bool

    # Several graders: what each one observed, by its name.
    graders: "dict[str, Extra]"

    # The `judge` grader. `context` is handed to it for `fields.context`, and is not stored.
    judge: JudgeReply
    context: Any

    # The `sql` and `code` graders, by name.
    executed: dict[str, Execution]

    # The `integration` grader.
    protect: list[str]
    restored: list[str]
    tests: list[CommandRun]


def extra_of(record: Record) -> Extra:
    return cast(Extra, record.extra or {})


def has_failed_call(extra: Extra) -> bool:
    """Whether any call to any judge got no reply."""
    first = extra.get("judge", {})
    has_failed = any("error" in reply for reply in (first, *first.get("more", ())))
    return has_failed or any(map(has_failed_call, extra.get("graders", {}).values()))


def with_extra(record: Record, more: Extra) -> Record:
    """A copy of the record with these keys added or replaced."""
    return msgspec.structs.replace(record, extra={**(record.extra or {}), **more} or None)
