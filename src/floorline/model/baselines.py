"""A suite's committed runs, and the sidecar that says what made them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import not_
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from floorline.model.cases import Origin, Run
from floorline.model.grades import Tally


def same_digest(one: str, other: str) -> bool:
    """A stored digest may be only the start of a whole one."""
    return one.startswith(other) or other.startswith(one)


def differing(ids: Iterable[str], whole: Iterable[str], stored: Iterable[str]) -> list[str]:
    """The ids whose digest today is not the stored one."""
    return list(compress(ids, map(not_, map(str.startswith, whole, stored))))


class Pinned(Struct, array_like=True, gc=False):
    """A calibrated case: digests of its input, gold and slices, and how it did in each run.

    `tallies` are places in `Calibrated.tallies`, and None where the case had no score. `since` is
    the release from which the case counted, and None if format 1 did not store it.
    """

    input: str
    gold: str
    slices: str
    tallies: list[int | None]
    since: str | None = None

    def asks_the_same(self, other: "Pinned") -> bool:
        return same_digest(self.input, other.input) and same_digest(self.gold, other.gold)


class Calibrated(Struct):
    """What the measured floors were measured on. Only `calibrate` changes it.

    It outlives the runs, so that a later recording cannot change the score assumed for a missing
    case. `columns` are the slice columns, and `members` the slices behind each `Pinned.slices`.
    `ci` says that every run was made in CI.
    """

    ci: bool | None
    columns: list[str]
    tallies: list[Tally]
    cases: dict[str, Pinned]
    members: dict[str, list[str]] = {}

    @property
    def runs(self) -> int:
        return len(next(iter(self.cases.values())).tallies) if self.cases else 0


class Fingerprints(Struct, omit_defaults=True):
    """What made the outputs, and what graded them. `options` are a built-in grader's."""

    target: dict[str, str]
    grader: dict[str, str]
    options: dict[str, Any] | None = None


class CalibrationHead(Struct):
    ci: bool | None
    columns: list[str]
    runs: int


class Group(Struct, omit_defaults=True, frozen=True):
    """The slices and the release that some calibrated cases share."""

    slices: tuple[str, ...] = ()
    since: str = ""


class Sidecar(Struct, kw_only=True, omit_defaults=True):
    """The sidecar of either format. docs/reference/stored-files.md describes each key.

    Format 2 spells `calibrated` out in the last four fields, and reading fills it in from them.
    """

    floorline: str = ""
    format: int
    suite: str
    baseline: str = ""
    seal: str = ""
    fingerprints: Fingerprints
    runs: list[Origin]
    metrics: dict[str, float | None]
    calibrated: Calibrated | None = None
    calibration: CalibrationHead | None = None
    groups: dict[str, Group] = {}
    tallies: dict[str, Tally] = {}
    cases: dict[str, str] = {}


class Baseline(Struct):
    """`inputs` has the digest of each recorded case's input, and `grades` its tally in each run as
    it was graded then. Format 1 has no `grades`."""

    sidecar: Sidecar
    inputs: dict[str, str]
    runs: list[Run]
    grades: Mapping[str, Sequence[Tally | None]] | None = None

    @property
    def calibrated(self) -> Calibrated | None:
        return self.sidecar.calibrated

    def has_input(self, case: str, digest: str) -> bool:
        """Whether the case was recorded, and for this input."""
        return case in self.inputs and same_digest(digest, self.inputs[case])

    def runs_for(self, inputs: Mapping[str, str]) -> list[Run]:
        """The runs with only the cases that were recorded for these inputs."""
        today = map(inputs.get, self.inputs, repeat(""))
        others = differing(self.inputs, today, self.inputs.values())
        return self.runs_of(self.inputs.keys() - others) if others else self.runs

    def runs_of(self, cases: set[str]) -> list[Run]:
        """The runs with only these cases."""
        if self.inputs.keys() <= cases:
            return self.runs
        return [
            replace(run, records={case: got for case, got in run.records.items() if case in cases})
            for run in self.runs
        ]
