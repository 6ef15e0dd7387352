"""Inspect's `.eval` logs: a zip with a header and one JSON member for each sample."""

from typing import Any

from floorline.formats.archives import Archive
from floorline.formats.jsons import parse_json
from floorline.formats.results.inspect_ai import log_table, result_of
from floorline.formats.table import Request, Table

_HEADERS = ("header.json", "_journal/start.json")
"""The first is written when the run ends, the second when it starts."""


def is_log(archive: Archive) -> bool:
    return any(name in archive.names for name in _HEADERS)


def read_log(archive: Archive, request: Request) -> Table:
    def member(name: str) -> Any:
        return parse_json(archive.read(name).decode(errors="replace"), f"{request.file}/{name}")

    header = member(next(name for name in _HEADERS if name in archive.names))
    samples = [n for n in archive.names if n.startswith("samples/") and n.endswith(".json")]
    return log_table(header, [result_of(member(name)) for name in samples], request)
