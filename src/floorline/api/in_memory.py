"""What `score` and `compare` take in place of a file or a grader's name, as in a notebook."""

import numbers
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from floorline.errors import DataError, UsageError
from floorline.formats.cells import composite_keys
from floorline.formats.frames import Frame, Labels
from floorline.formats.table import of_values
from floorline.model.suites import Project
from floorline.project.config import StrPath

Data: TypeAlias = StrPath | Iterable[Any]
"""A file, a data frame, a list of dicts, or a list, array or series of plain values."""
OwnGrader: TypeAlias = str | Callable[..., object]
_MISSING = ("NAType", "NaTType")
_TEXT_LIKE = ("Period", "Interval", "timedelta")


@dataclass
class InMemory:
    """Gives each object a name that a suite can hold, and the project the objects by name."""

    objects: dict[str, object] = field(default_factory=dict)

    def file(self, data: Data, name: str) -> StrPath:
        if isinstance(data, str | os.PathLike):
            return data
        self.objects[name] = _table(data, name)
        return Path(name)

    def grader(self, grader: OwnGrader | None) -> str | None:
        if grader is None or isinstance(grader, str):
            return grader
        name = f"__main__:{getattr(grader, '__name__', type(grader).__name__)}"
        self.objects[name] = grader
        return name

    def given_to(self, project: Project) -> Project:
        return msgspec.structs.replace(project, in_memory=self.objects)


def _table(data: Any, name: str) -> Frame:
    from floorline.runs.worker.floorline_values import listed, plain

    def cell(value: object) -> Any:
        """A frame marks an empty cell with NaN, NA or NaT."""
        is_nan = isinstance(value, numbers.Real) and value != value
        if is_nan or type(value).__name__ in _MISSING:
            return None
        return str(value) if type(value).__name__ in _TEXT_LIKE else plain(value)

    def row(item: object) -> Any:
        if isinstance(item, dict):
            return {str(column): cell(value) for column, value in item.items()}
        return cell(item)

    columns = list(getattr(data, "columns", ())) if hasattr(data, "iloc") else []
    if len(set(columns)) < len(columns):
        raise _unfit(name, "has two columns of one name", "Rename one of them.")
    items = list(data) if hasattr(data, "__next__") else listed(data)
    if items is None:
        remedy = "Give a file's path, a data frame, a list of dicts or a list of values."
        raise _unfit(name, f"is a {type(data).__name__}", remedy)
    try:
        values = list(map(row, items))
        msgspec.json.encode(values)  # half of a surrogate pair is no text
        is_column = hasattr(data, "iloc") and not columns  # so a dict in it is a value, not a row
        read = of_values(name, [{"value": each} for each in values] if is_column else values)
        table = Frame(name, read.rows, values=values if is_column else read.values)
        if hasattr(data, "iloc"):
            levels = (data.index.get_level_values(at) for at in range(data.index.nlevels))
            _add_index(table, data.index.names, [list(map(cell, level)) for level in levels])
    except (TypeError, ValueError, DataError) as error:
        problem = str(error).removeprefix(f"{name}: ")
        remedy = "Give rows of one kind, with text, numbers, lists and dicts in their cells."
        raise _unfit(name, f"cannot be read: {problem}", remedy) from None
    return table


def _add_index(table: Frame, names: Iterable[object], levels: list[list[Any]]) -> None:
    """A level with a name is a column too, for `fields` and `slices`."""
    named = [(str(n), level) for n, level in zip(names, levels, strict=True) if n is not None]
    table.index = Labels([name for name, _ in named], composite_keys(levels))
    for name, level in named if table.values is None else ():
        for row, value in zip(table.rows, level, strict=True):
            row.setdefault(name, value)


def _unfit(name: str, problem: str, remedy: str) -> UsageError:
    return UsageError("bad-setting", f"{name} {problem}", remedy=remedy)
