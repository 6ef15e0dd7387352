"""Excel workbooks. A cell becomes the text that a CSV export would hold."""

import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from floorline.errors import DataError, listed
from floorline.formats import delimited, table
from floorline.formats.archives import Archive
from floorline.formats.table import Request, Table, folded


def read_workbook(archive: Archive, request: Request) -> Table:
    import openpyxl

    for name in archive.names:
        if name.endswith((".xml", ".rels")) and b"<!ENTITY" in archive.read(name).replace(
            b"\0", b""
        ):
            raise table.exceeded("declares XML entities, and none are allowed", request.file)
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                io.BytesIO(archive.content), read_only=True, data_only=True, keep_links=False
            )
            return delimited.table_of(_lines(_sheet(book.worksheets, request), request), request)
    except DataError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged part
        raise archive.damaged(f"{type(error).__name__}: {error}") from None


def _sheet(sheets: list[Any], request: Request) -> Any:
    """The sheet that `fields.rows` names, else the one visible sheet with the wanted columns."""
    named = [sheet for sheet in sheets if folded(sheet.title) == folded(request.rows or "")]
    if named:
        return named[0]
    if request.rows and request.side == "cases":
        raise _which_sheet(f'has no sheet "{request.rows}"', sheets, request)
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    hits = [_hits(sheet, request) for sheet in visible]
    best = [sheet for sheet, count in zip(visible, hits, strict=True) if count == max(hits)]
    if len(best) > 1 and max(hits) > 0:
        raise _which_sheet(f"has {len(best)} sheets with the wanted columns", best, request)
    return best[0]


def _hits(sheet: Any, request: Request) -> int:
    head = itertools.islice(_lines(sheet, request), delimited.HEAD)
    return max((request.hits(cells) for _, cells in head if any(cells)), default=-1)


def _which_sheet(what: str, sheets: list[Any], request: Request) -> DataError:
    return DataError(
        "which-rows",
        what,
        file=request.file,
        details=[f"Sheets: {listed((sheet.title for sheet in sheets), 20)}."],
        remedy=f'Name the one to read: fields = {{ rows = "{sheets[0].title}" }}',
    )


def _lines(sheet: Any, request: Request) -> Iterator[delimited.Line]:
    """Rows are as wide as the widest so far, since a sheet leaves out its empty last cells."""
    sheet.reset_dimensions()
    width = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        width = max(width, len(row))
        table.check_shape(number, width, request.file)
        yield number, [*map(_text, row), *[""] * (width - len(row))]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if re.fullmatch("00+", cell.number_format or "") and value == int(value):
            return str(int(value)).zfill(len(cell.number_format))
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")
