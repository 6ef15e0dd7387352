"""How a suite's files are laid out: which column plays which role."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from floorline.model.suites import Fields
from floorline.project.files import shown
from floorline.project.readers.registry import read_table
from floorline.project.readers.table import Request, Table, folded

ROLES = ("id", "input", "expected", "output", "trial", "output_id")


@dataclass(frozen=True)
class Layout:
    """`columns` are the slice columns. `gold_columns` make up the gold where no `expected` is."""

    root: Path
    fields: Fields = field(default_factory=Fields)
    exclude: Mapping[str, Any] = field(default_factory=dict)
    gold_columns: Sequence[str] = ()
    columns: Sequence[str] = ()
    needs_gold: bool = True
    needs_input: bool = False

    def named(self, role: str) -> list[str]:
        """The columns that `fields` gives a role; none if it leaves the role alone."""
        given = getattr(self.fields, role)
        return [given] if isinstance(given, str) else list(given or ())

    def role_columns(self) -> set[str]:
        """The folded name of every column that has a role."""
        return {folded(name) for role in ROLES for name in self.named(role) or [role]}

    def read(
        self, path: Path, side: Literal["cases", "outputs"], ids: Collection[str] = ()
    ) -> Table:
        names = {*self.role_columns(), "id", *map(folded, self.gold_columns)}
        names |= {name.partition(".")[0] for name in names}
        request = Request(shown(path, self.root), side, frozenset(names), self.fields.rows, ids)
        return read_table(path, self.root, request)
