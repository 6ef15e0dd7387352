"""Gold cases, and what a target did with them."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar

from msgspec import Struct

from floorline.model.findings import Finding

T = TypeVar("T")
Source = Literal["fresh", "baseline", "file", "cache"]


class Case(Struct, gc=False):
    """One gold row. `expected` is None when the row has no gold; `fields` is the whole row."""

    id: str
    input: Any = None
    expected: Any = None
    fields: dict[str, Any] = {}


class Record(Struct, omit_defaults=True, gc=False):
    """One trial of one case. With an `error` it is errored; with no `output`, unscored.

    `extra` holds whatever else grading needs or a report shows, as JSON values: the model that
    served the call, a judge's reply, an agent's transcript and diff. `model.extra` declares
    floorline's own keys.
    """

    output: Any = None
    error: str | None = None
    latency: float | None = None
    cost: float | None = None
    tokens: int | None = None
    extra: dict[str, Any] | None = None


Records = dict[str, list[Record]]
"""The trials of each case, in order, by case id. A case that is absent has no output."""


class Spend(Struct, omit_defaults=True):
    """What a run used. `cost` is None when no call was priced, or any price was unknown."""

    calls: int = 0
    retries: int = 0
    replayed: int = 0
    refusals: int = 0
    tokens: int = 0
    cost: float | None = None


class Origin(Struct, frozen=True, omit_defaults=True):
    """Which run this is and where it was made.

    Two runs with one `id` are one recording given twice. `ran` is false for a plain outputs
    file, of which nobody knows how it was made. `date` (ISO) is kept for live runs only.
    `seed` is that of a suite with `seeds`.
    """

    id: str = ""
    ran: bool = False
    platform: str | None = None
    ci: bool | None = None
    date: str | None = None
    seed: int | None = None


class Run(Struct):
    """One pass over the cases. `read` are the parts of a fingerprint for the files that it read."""

    records: Records
    source: Source
    origin: Origin = Origin()
    spend: Spend | None = None
    findings: list[Finding] = []
    read: dict[str, str] = {}


class AsRead(Struct):
    """The cases in the file's order, and for each case in order of id, its place among them.

    They lie in memory as they were read, and a pass in that order is several times as fast.
    """

    cases: list[Case]
    places: Sequence[int]

    def by_id(self, results: Sequence[T]) -> list[T]:
        """One result a case, from the file's order into that of the ids."""
        return list(map(results.__getitem__, self.places))


class GoldSet(Struct):
    """A suite's cases, sorted by id, without the rows that `exclude` names.

    `keyed_by` says what the ids are, and so how outputs are joined to them. `inline` holds the
    outputs that stand in the cases file itself, when it has any. `order` has every row's id as the
    file has them, for a join by line. `files` has those ids by the file that they are in.
    """

    cases: list[Case]
    excluded: list[str] = []
    keyed_by: Literal["id", "input", "line"] = "id"
    inline: Run | None = None
    findings: list[Finding] = []
    order: Sequence[str] = ()
    as_read: AsRead | None = None
    files: dict[str, Sequence[str]] = {}

    def file_of(self, case: str) -> str | None:
        return next((file for file, ids in self.files.items() if case in ids), None)

    def by_file(self, cases: Sequence[Case]) -> Iterator[tuple[str, Sequence[Case]]]:
        """These cases, for a check whose error names the file."""
        for file, ids in self.files.items():
            own = set(ids) if len(self.files) > 1 else None
            yield file, cases if own is None else [case for case in cases if case.id in own]
