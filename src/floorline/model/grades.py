"""What a grader says of one case."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from msgspec import Struct

State = Literal["scored", "errored", "unscored", "unscorable", "deferred"]
Tier = Literal["unit", "integration", "acceptance"]

_LARGEST = 1e100
"""Past this, the squares that the statistics take would overflow."""

Tally = tuple[tuple[str, float], ...]
"""Named counts that add up over cases, so one metric function serves slices and resamples.

Every scored case has `n` (1), `score` and `passed`. It is a tuple so that equal tallies can be
counted once: most suites have only a handful of distinct ones.
"""

_LOST: Tally = (("n", 1.0), ("score", 0.0), ("passed", 0.0))


class GraderVerdict(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one of several graders says of a case. `output` is the field that it read."""

    state: State | Literal["n/a"]
    passed: bool
    score: float | None = None
    reason: str = ""
    details: Any = None
    expected: Any = None
    output: Any = None


def gold_of(expected: object, graders: Mapping[str, GraderVerdict] | None) -> object:
    """The gold to show: the case's, or else that of each grader with a column of its own."""
    own = {name: v.expected for name, v in (graders or {}).items() if v.expected is not None}
    return (own or None) if expected is None else expected


class Grade(Struct, frozen=True, gc=False):
    """A case's state, and for a scored case its score and tally. Build one with a class method.

    `details` are JSON values that reports show beside the case, such as what was missed. Of a
    case with several trials, `trial` is the one that the reason speaks of, counted from 0, and
    `trials` has the grade of each.
    """

    state: State
    score: float | None = None
    ok: bool = False
    reason: str = ""
    tally: Tally | None = None
    details: Mapping[str, Any] | None = None
    trial: int = 0
    graders: Mapping[str, GraderVerdict] | None = None
    context: Any = None
    """The passages that a judge was shown."""
    trials: "tuple[Grade, ...]" = ()

    @classmethod
    def scored(
        cls,
        score: float,
        reason: str = "",
        *,
        ok: bool | None = None,
        parts: Mapping[str, float] | None = None,
        counts: Mapping[str, float] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> Self:
        """A case passes with a score of 1 unless `ok` says otherwise.

        Each of `parts` gives the metric `score[PART]`; `counts` feed the grader's own metrics.
        A score that is not a finite number makes the case unscorable.
        """
        if not abs(score) <= _LARGEST:
            return cls.unscorable(f"the score is {score}")
        passes = bool(score >= 1 - 1e-9 if ok is None else ok)
        tally = [("n", 1.0), ("score", float(score)), ("passed", float(passes))]
        if parts:
            for part, value in parts.items():
                if not abs(value) <= _LARGEST:
                    return cls.unscorable(f"the score of the part {part!r} is {value}")
                tally += ((f"n:{part}", 1.0), (f"score:{part}", float(value)))
        if counts:
            tally += counts.items()
        return cls("scored", float(score), passes, reason, tuple(tally), details)

    @classmethod
    def passed(cls, reason: str = "") -> Self:
        return cls.scored(1.0, reason)

    @classmethod
    def failed(cls, reason: str) -> Self:
        """The target's fault: the case is scored as wrong."""
        return cls("scored", 0.0, False, reason, _LOST)

    @classmethod
    def unscorable(cls, reason: str) -> Self:
        """The gold's or the grader's fault: no score at all."""
        return cls("unscorable", reason=reason)
