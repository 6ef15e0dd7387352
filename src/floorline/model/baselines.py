"""A suite's committed runs, and the sidecar that says what made them."""

from msgspec import Struct

from floorline.model.cases import Origin, Run
from floorline.model.grades import Tally


class Pinned(Struct, array_like=True, gc=False):
    """A calibrated case: digests of its input, gold and slices, and how it did in each run.

    `tallies` are places in `Calibrated.tallies`, and None where the case had no score.
    """

    input: str
    gold: str
    slices: str
    tallies: list[int | None]


class Calibrated(Struct):
    """What the measured floors were measured on. Only `calibrate` changes it.

    It outlives the runs, so that a later recording cannot change what a missing case is worth.
    `columns` are the slice columns; `ci` says that every run was made in CI.
    """

    ci: bool | None
    columns: list[str]
    tallies: list[Tally]
    cases: dict[str, Pinned]


class Fingerprints(Struct):
    """What made the outputs, and what graded them."""

    target: dict[str, str]
    grader: dict[str, str]


class Sidecar(Struct, kw_only=True):
    """`baseline` is the digest of the baseline file, and `seal` of all else in this one.

    `metrics` are the runs' overall means, for the trend that git history gives.
    """

    floorline: str = "provenance"
    format: int
    suite: str
    baseline: str = ""
    seal: str = ""
    fingerprints: Fingerprints
    runs: list[Origin]
    metrics: dict[str, float | None]
    calibrated: Calibrated | None


class Baseline(Struct):
    """`inputs` has the digest of each recorded case's input."""

    sidecar: Sidecar
    inputs: dict[str, str]
    runs: list[Run]
