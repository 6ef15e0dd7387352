"""How much a data file may hold. docs/files.md lists the same figures."""

from typing import Any

from floorline.errors import DataError

MIB = 1 << 20
FILE_BYTES = 1024 * MIB
LINE_BYTES = 32 * MIB
LINES = 10_000_000
COLUMNS = 16_384
CELLS = 50_000_000
DEPTH = 100
ALIASED_VALUES = 1_000_000
ALIASED_BYTES = 256 * MIB
UNPACKED_FREELY = 64 * MIB
UNPACKED_RATIO = 200


def exceeded(what: str, file: str, line: int | None = None) -> DataError:
    return DataError(
        "over-limit",
        what,
        file=file,
        line=line,
        remedy="Check that this is the right file. If it is, split it or leave the bulk out.",
    )


def too_deep(file: str, line: int | None = None) -> DataError:
    return exceeded(f"values are nested more than {DEPTH} deep", file, line)


def too_long(file: str, line: int | None = None) -> DataError:
    return exceeded(f"a line or cell is longer than {LINE_BYTES // MIB} MiB", file, line)


def check_unpacked(unpacked: int, packed: int, file: str) -> None:
    """Refuse a compressed file that grows beyond what real data does."""
    most = min(FILE_BYTES, max(UNPACKED_FREELY, UNPACKED_RATIO * packed))
    if unpacked > most:
        raise exceeded(f"unpacks to more than {most // MIB:,} MiB", file)


def check_shape(rows: int, columns: int, file: str) -> None:
    for count, most, noun in (
        (rows, LINES, "rows"),
        (columns, COLUMNS, "columns"),
        (rows * columns, CELLS, "cells"),
    ):
        if count > most:
            raise exceeded(f"has more than {most:,} {noun}", file)


def is_too_deep(values: list[Any]) -> bool:
    """Whether any of `values` nests lists and objects beyond the limit."""
    for _ in range(DEPTH + 1):
        values = [value for value in values if type(value) in (dict, list)]
        if not values:
            return False
        values = [x for value in values for x in (value.values() if type(value) is dict else value)]
    return True
