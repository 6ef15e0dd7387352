"""Choosing the reader for a file: by its content where that identifies it, else by its suffix."""

import re
from collections.abc import Callable
from pathlib import Path

from floorline.errors import DataError
from floorline.formats import table as limits
from floorline.formats import trec
from floorline.formats.delimited import names_columns, read_delimited, read_lines
from floorline.formats.folder import read_folder
from floorline.formats.jsons import read_json, read_json_lines
from floorline.formats.results import registry as results
from floorline.formats.table import Request, Table
from floorline.formats.text import decode, read_bytes, unreadable
from floorline.formats.yamls import read_yaml

Reader = Callable[[bytes, Request], Table]
"""A text format's reader gets valid UTF-8 with LF line ends."""

BY_SUFFIX: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".tab": read_delimited,
    ".psv": read_delimited,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".jsonlines": read_json_lines,
    ".yaml": read_yaml,
    ".yml": read_yaml,
}
_JSON_ROWS = re.compile(rb'\s*+(\[\s*+)?\{\s*+"')
_XML = re.compile(rb"\s*+<(\?xml|!--|!DOCTYPE|testsuites?\b)")
_EXPORT = "Save it as .xlsx, CSV or JSON Lines."
_PEEK = 1 << 20


def read_table(path: Path, root: Path, request: Request) -> Table:
    """The rows of a file or folder. Raises DataError."""
    if path.is_dir():
        return read_folder(path, root, request)
    content = read_bytes(path, root)
    if (binary := _binary(content, request)) is not None:
        return binary
    decoded = decode(content, request.encoding, request.file)
    content, notes = _unfenced(decoded.utf8), decoded.notes
    del decoded
    if len(content) > limits.LINES:
        limits.check_shape(content.count(b"\n"), 0, request.file)
    name = path.name.lower().removesuffix(".gz")
    table = _text_reader(content, name, request)(content, request)
    table = results.from_table(table, request) or table
    if request.header and table.rows and not table.header:
        raise request.malformed(
            "is not a table of cells, so `fields` cannot name its columns in order",
            "Remove `header` or `output_header` from `fields`.",
        )
    table.findings[:0] = notes
    return table


def _binary(content: bytes, request: Request) -> Table | None:
    if content.startswith(b"PAR1") and b"\0" in content:
        from floorline.formats.parquet import read_parquet

        return read_parquet(content, request)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise unreadable("is an old or password-protected Office file", request.file, _EXPORT)
    if not content.startswith(b"PK\x03\x04"):
        return None
    from floorline.formats.archives import Archive
    from floorline.formats.results.inspect_archive import is_log, read_log
    from floorline.formats.workbook import read_workbook

    archive = Archive(content, request.file)
    if is_log(archive):
        return read_log(archive, request)
    if any(name.startswith("xl/") for name in archive.names):
        return read_workbook(archive, request)
    raise unreadable("is a zip, but not a workbook or an Inspect log", request.file, _EXPORT)


def _unfenced(content: bytes) -> bytes:
    """A file copied from a chat keeps its Markdown fence. Lines keep their numbers."""
    if not content.startswith(b"```") or content.count(b"\n```") != 1:
        return content
    body = content.rstrip()
    return body[body.index(b"\n") : -3] if body.endswith(b"\n```") else content


def _text_reader(content: bytes, name: str, request: Request) -> Reader:
    suffix = Path(name).suffix
    reader = BY_SUFFIX.get(suffix)
    if reader is not None and reader is not read_delimited:
        return reader
    if request.header:
        return read_delimited
    if suffix == ".xml" or _XML.match(content):
        from floorline.formats.results.junit import read_junit

        return read_junit
    if _JSON_ROWS.match(content):
        return _read_objects
    if trec.is_run(content):
        return trec.read_run
    if trec.is_qrels(content, name):
        return trec.read_qrels
    if suffix == ".csv" or names_columns(content, request):
        return read_delimited
    return read_delimited if reader and _has_columns(content) else read_lines


def _read_objects(content: bytes, request: Request) -> Table:
    """JSON under another suffix. Objects with no wanted column are one value a line."""
    table = read_json(content, request)
    if table.values is None and not request.hits(table.columns):
        table.values = table.rows
    return table


def _has_columns(content: bytes) -> bool:
    """A .tsv file with no tab is a list of values, unless its first line is a usual header."""
    first = content[:100].partition(b"\n")[0].strip().lower()
    return b"\t" in content or first in (b"label", b"gold", b"answer", b"prediction", b"pred")


def is_harness_file(path: Path, root: Path) -> bool:
    """Whether another eval tool wrote the file. Only a file that starts like one is read whole."""
    try:
        with path.open("rb") as file:
            start = file.read(_PEEK)
        if not start.startswith((b"PK", b"\x1f\x8b")) and not results.MARKS.search(start):
            return False
        return read_table(path, root, Request(path.name, "outputs")).harness is not None
    except (OSError, ValueError, DataError):
        return False
