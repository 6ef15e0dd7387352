"""Rows that were never in a file: a data frame's, or a list's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from floorline.formats.table import Table

CASES = "cases table"
"""The placeholder for the file's name, where such rows are the cases."""


class Labels(NamedTuple):
    """A data frame's index: the names of its levels that have one, and each row's label."""

    names: Sequence[str]
    labels: list[str]

    @property
    def is_unique(self) -> bool:
        return len(set(self.labels)) == len(self.labels)

    @property
    def only_counts(self) -> bool:
        """Whether it is the index that any new frame has."""
        return not self.names and self.labels == list(map(str, range(len(self.labels))))


@dataclass
class Frame(Table):
    index: Labels | None = None


def index_of(table: Table | None) -> Labels | None:
    return table.index if isinstance(table, Frame) else None
