"""What a command is to the ladder."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from floorline.auditing.trace import Caveat
from floorline.model.audit import Evidence


class Role(Enum):
    EVAL = auto()
    GOLD_TEST = auto()
    GRADER_TEST = auto()
    WRITES_BASELINE = auto()
    WRITES_FIGURES = auto()
    CHECKS_PUBLISHED = auto()
    CHECKS_CLAIMS = auto()


class Floors(IntEnum):
    """What can make an eval exit non-zero, from the least to the most."""

    NONE = auto()
    UNKNOWN = auto()
    DECLARED = auto()
    MEASURED = auto()


@dataclass
class Harness:
    """`note` is a sentence about its floors. `key` says why it needs one, if it does.

    `inputs` are the paths of the data it reads; `baselines`, of the floors and recordings that it
    is judged by. `project` is its floorline.toml, and `sidecar` a provenance file that it reads.
    """

    role: Role
    floors: Floors = Floors.UNKNOWN
    note: str = ""
    key: str = ""
    doubts: tuple[Caveat, ...] = ()
    inputs: list[str] = field(default_factory=list)
    baselines: list[str] = field(default_factory=list)
    ungated: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    project: str | None = None
    sidecar: str | None = None
    reads_outputs: bool = True
    """Whether an earlier step may be what runs the system."""
