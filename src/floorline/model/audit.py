"""Where a repo stands on the ladder."""

from msgspec import Struct

from floorline.model.findings import Finding


class Evidence(Struct, frozen=True):
    file: str
    line: int | None
    message: str


class RepoAudit(Struct):
    """`mechanism` is the rung that the files show; `rung` is what is proven. None: no eval."""

    name: str
    rung: int | None
    mechanism: int | None
    evidence: list[Evidence]
    findings: list[Finding]
    next_step: str | None = None
