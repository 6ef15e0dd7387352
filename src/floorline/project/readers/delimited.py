"""CSV and TSV. Every cell stays text."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from floorline.project.readers import grid, limits
from floorline.project.readers.table import Request, Table

SEPARATORS = ",\t;|"
_SAMPLE = 1 << 18
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_delimited(content: bytes, request: Request) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    text = content.decode()
    if (declared := _DECLARED.match(text)) and declared[1] in SEPARATORS + ": ":
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = max(SEPARATORS, key=lambda candidate: _fit(text, candidate, request))
    literal = separator == "\t" and _quotes_are_text(text)
    head = _head(text, separator)
    header = head[grid.header_at(head, request)][1] if head else []
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return grid.table_of(_lines(text, separator, request, literal, padded), request)


def names_columns(content: bytes, request: Request) -> bool:
    """Whether a file of no known suffix starts as a table with a wanted column does."""
    text = content[:_SAMPLE].decode(errors="ignore")
    if request.hits([text.lstrip().partition("\n")[0].strip('"')]):
        return True
    heads = (_head(text, separator)[:10] for separator in SEPARATORS)
    return any(
        request.hits(cells) > (index > 0) and len(cells) > 1
        for head in heads
        for index, (_, cells) in enumerate(head)
    )


def _head(text: str, separator: str) -> list[grid.Line]:
    """The first rows, read leniently: enough to choose a separator by."""
    rows = (row for row in csv.reader(io.StringIO(text[:_SAMPLE]), delimiter=separator) if row)
    try:
        return [(0, row) for row in itertools.islice(rows, grid.HEAD)]
    except csv.Error:
        return []


def _fit(text: str, separator: str, request: Request) -> tuple[int, bool, int, int]:
    """A separator is the better for wanted names in the header, then for rows of its width."""
    head = _head(text, separator)
    if not head:
        return 0, False, 0, 0
    at = grid.header_at(head, request)
    header = head[at][1]
    alike = sum(len(cells) == len(header) for _, cells in head[at:])
    return request.hits(header), len(header) > 1, alike, len(header)


def _quotes_are_text(text: str) -> bool:
    """Many programs write TSV with no quoting at all, so a cell may merely start with a quote."""
    if '"' not in text:
        return False
    widths = [line.count("\t") for line in text.split("\n") if line.strip()]
    try:
        rows = csv.reader(_each_line(text), delimiter="\t", strict=True)
        quoted = sum(1 for row in rows if "".join(row).strip())
    except csv.Error:
        return True
    return len(set(widths)) == 1 and widths[0] > 0 and quoted < len(widths)


def _each_line(text: str) -> Iterator[str]:
    """StringIO would hold four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")


def _lines(
    text: str, separator: str, request: Request, literal: bool, padded: bool
) -> Iterator[grid.Line]:
    reader = csv.reader(
        _each_line(text),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=padded and separator != " ",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if cells and cells[0].startswith("<<<<<<< ") and len(cells) == 1:
                raise request.malformed("holds a merge conflict", "Resolve it.", line)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(request.file, line) from None
        raise request.malformed(
            "a quoted cell that starts in this row is not closed where it should be",
            'Close the quote, and double each quote inside a cell: "say ""hi"" twice".',
            line,
        ) from None
