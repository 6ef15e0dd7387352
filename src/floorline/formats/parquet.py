"""Parquet files, read with the `parquet` extra."""

from collections import Counter
from typing import Any

import msgspec

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.formats import table
from floorline.formats.table import Request, Table
from floorline.formats.text import unreadable

_BATCH = 256


def read_parquet(content: bytes, request: Request) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise unreadable(
            "is Parquet, which needs pyarrow",
            request.file,
            how_to_install("parquet"),
        ) from None
    try:
        source = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        return Table(request.file, _rows(source, len(content), request.file))
    except DataError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise unreadable(f"is damaged Parquet: {cause}", request.file, "Write it again.") from None


def _rows(source: Any, packed: int, file: str) -> list[dict[str, Any]]:
    """Dates, decimals and bytes become text, as they would in JSON."""
    about = source.metadata
    table.check_shape(about.num_rows, about.num_columns, file)
    if twice := [name for name, n in Counter(source.schema_arrow.names).items() if n > 1]:
        raise unreadable(f'has the column "{twice[0]}" twice', file, "Rename or drop one of them.")
    groups = map(about.row_group, range(about.num_row_groups))
    table.check_unpacked(sum(group.total_byte_size for group in groups), packed, file)
    rows: list[dict[str, Any]] = []
    unpacked = 0
    for batch in source.iter_batches(_BATCH, use_threads=False):
        unpacked += batch.nbytes
        table.check_unpacked(unpacked, packed, file)
        found = batch.to_pylist(maps_as_pydicts="strict")
        rows += msgspec.to_builtins(found, str_keys=True, enc_hook=str)
    if table.is_too_deep(rows):
        raise table.too_deep(file)
    return rows
