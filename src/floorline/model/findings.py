"""One thing that is wrong or worth knowing. Every format renders the same findings."""

from collections.abc import Sequence
from typing import Literal, Self, TypedDict, Unpack

from msgspec import Struct
from msgspec.structs import replace

from floorline.errors import FloorlineError
from floorline.model.floors import Change

Level = Literal["error", "warning", "note"]
MOST_CASES = 10_000
"""The most cases listed in a suite's report, or in one finding."""
STOPPED = "another error stopped the run"
"""The `cause` of a finding that only follows from another error of its suite."""


class About(TypedDict, total=False):
    suite: str | None
    slice: str | None
    metric: str | None
    file: str | None
    line: int | None
    details: Sequence[str]
    cases: Sequence[str]
    waivable: Sequence[Change]
    cause: str | None


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`message` says what happened, `details` give the counts, `remedy` is the next thing to do.

    Only errors have a `verdict`, the one they force on the report. `cases` are case ids.
    `waivable` are the drops in it that `waive` can accept. Findings with the same code and
    `cause` are shown to people as one, even if their counts differ.
    """

    code: str
    level: Level
    verdict: Literal["regression", "cannot_judge"] | None = None
    suite: str | None = None
    slice: str | None = None
    metric: str | None = None
    file: str | None = None
    line: int | None = None
    message: str
    details: Sequence[str] = ()
    cases: Sequence[str] = ()
    waivable: Sequence[Change] = ()
    cause: str | None = None
    remedy: str

    @classmethod
    def worse(cls, code: str, message: str, remedy: str, **about: Unpack[About]) -> Self:
        """Judged, and something is worse: exit 1."""
        return cls(
            code=code, level="error", verdict="regression", message=message, remedy=remedy, **about
        )

    @classmethod
    def unjudged(cls, code: str, message: str, remedy: str, **about: Unpack[About]) -> Self:
        """No verdict can be given: exit 3."""
        return cls(
            code=code,
            level="error",
            verdict="cannot_judge",
            message=message,
            remedy=remedy,
            **about,
        )

    @classmethod
    def warning(cls, code: str, message: str, remedy: str, **about: Unpack[About]) -> Self:
        """Exit 3 under `--strict`, and harmless otherwise."""
        return cls(code=code, level="warning", message=message, remedy=remedy, **about)

    @classmethod
    def note(cls, code: str, message: str, remedy: str = "", **about: Unpack[About]) -> Self:
        return cls(code=code, level="note", message=message, remedy=remedy, **about)

    @classmethod
    def from_error(cls, error: FloorlineError, suite: str | None = None) -> Self:
        return cls.unjudged(
            error.code,
            f"{suite}: {error}" if suite else str(error),
            error.remedy,
            suite=suite,
            file=error.file,
            line=error.line,
            details=error.details,
        )

    def as_warning(self, *details: str) -> Self:
        """This error as a warning, for a command that continues despite it."""
        return replace(self, level="warning", verdict=None, details=[*self.details, *details])

    def as_note(self) -> Self:
        return replace(self, level="note", verdict=None)

    def lines(self) -> list[str]:
        """The finding as a person reads it. The text is not yet escaped for any medium."""
        body = [*self.details, self.remedy] if self.remedy else self.details
        return [f"{self.level}[{self.code}] {self.message}", *(f"  {line}" for line in body)]
