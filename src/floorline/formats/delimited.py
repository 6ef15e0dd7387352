"""CSV, TSV and plain lines, and finding the header in rows of text cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from floorline.errors import DataError, counted
from floorline.formats import table
from floorline.formats import table as limits
from floorline.formats.table import Request, Row, Table, folded, of_values
from floorline.model.findings import Finding

Line = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

HEAD = 50
"""The header is looked for among this many rows."""

_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_ROLES = ("id", "input", "expected", "output")
_FIGURE = re.compile(r"[-+\d.,%\s]+")


SEPARATORS = ",\t;|"
_SAMPLE = 1 << 18
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_delimited(content: bytes, request: Request) -> Table:
    """CSV and TSV. Every cell stays text."""
    csv.field_size_limit(max(csv.field_size_limit(), table.LINE_BYTES))
    text = content.decode()
    if (declared := _DECLARED.match(text)) and declared[1] in SEPARATORS + ": ":
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = max(SEPARATORS, key=lambda candidate: _fit(text, candidate, request))
    literal = separator == "\t" and _quotes_are_text(text)
    head = _head(text, separator)
    header = head[header_at(head, request)][1] if head else []
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return table_of(_lines(text, separator, request, literal, padded), request)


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


def read_lines(content: bytes, request: Request) -> Table:
    """An empty line is an empty cell: dropping it would shift every line below."""
    lines = content.decode().removesuffix("\n").split("\n") if content else []
    if max(map(len, lines), default=0) > limits.LINE_BYTES:
        raise limits.too_long(request.file, lines.index(max(lines, key=len)) + 1)
    values = [line if line.strip() else None for line in lines]
    while values and values[-1] is None:
        values.pop()
    table = of_values(request.file, values, lambda index: index + 1)
    table.blank_tail = len(lines) - len(values)
    return table


def header_at(head: Sequence[Line], request: Request) -> int:
    """The row that names the most wanted columns; a title or a note above it is skipped."""
    hits = [request.hits(cells) for _, cells in head]
    widths = [_filled(cells) for _, cells in head]
    if any(hits):
        first = next(index for index, count in enumerate(hits) if count)
        is_title = widths[first] < widths[best := hits.index(max(hits))]
        return best if is_title else first
    return next((i for i, width in enumerate(widths) if 2 * width > max(widths)), 0)


def table_of(lines: Iterable[Line], request: Request) -> Table:
    rest = iter(lines)
    head = list(itertools.islice((line for line in rest if _filled(line[1])), HEAD))
    if not head:
        return Table(request.file, [])
    if request.header:
        head.insert(0, (0, list(request.header)))
    at = 0 if request.header else header_at(head, request)
    names = _names(head[at], request)
    body = _with_gaps(head[at:]) if len(names) == 1 else head[at + 1 :]
    table = _named(itertools.chain(body, rest), head[at][1], names, request)
    if len(table.rows) > 1 and _is_summary(table.rows[-1], names):
        table.findings.append(_summary_row(table.line(len(table.rows) - 1), request))
        table.rows.pop()
    if len(names) > 1 and any(_filled(cells) >= len(names) for _, cells in head[:at]):
        table.findings.append(_rows_above(head[at][0], request))
    if not request.header and (cell := _data_in_header(head[at][1], head[at + 1 :], request)):
        table.findings.append(_header_like_data(cell, head[at][0], request))
    return table


def _data_in_header(header: list[str], body: Sequence[Line], request: Request) -> str | None:
    """A wanted name that is also one of its column's values, or like them a number."""
    for at, name in enumerate(header):
        below = [cells[at] for _, cells in body if at < len(cells) and cells != header]
        is_figure = name != str(at) and all(map(_FIGURE.fullmatch, [name, *below]))
        if (
            below
            and request.hits([name])
            and folded(name) not in _ROLES
            and (is_figure or name in below)
        ):
            return name
    return None


def no_header_remedy(side: str) -> str:
    key = "header" if side == "cases" else "output_header"
    names = "id,input,expected" if side == "cases" else "id,output"
    return (
        f'If the file has no header, name its columns in order: fields = {{ {key} = "{names}" }}, '
        f"or --field {key}={names}."
    )


def _header_like_data(cell: str, line: int, request: Request) -> Finding:
    return Finding.note(
        "header-like-data",
        f'{request.file}:{line}: this row was read as the header, though "{cell}" looks like data',
        no_header_remedy(request.side),
        file=request.file,
        line=line,
    )


def _is_summary(row: Row, names: list[str]) -> bool:
    """A spreadsheet's closing row: a word such as "Total", then only figures and gaps."""
    first, *rest = row.values()
    if not rest or not _SUMMARY.fullmatch((first or "").strip()):
        return False
    is_set_apart = None in rest or "id" in folded(names[0]).split()
    return is_set_apart and any(rest) and all(_FIGURE.fullmatch(cell) for cell in rest if cell)


def _with_gaps(lines: Sequence[Line]) -> Iterable[Line]:
    """The rows below the header. In a table of one column, an empty line is an empty cell."""
    for (before, cells), line in itertools.pairwise(lines):
        first_gap = before + "".join(cells).count("\n") + 1
        yield from ((number, [""]) for number in range(first_gap, line[0]))
        yield line


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _names(header: Line, request: Request) -> list[str]:
    """A column with no name is called by its number. Repeats are told apart the same way."""
    line, cells = header
    limits.check_shape(0, len(cells), request.file)
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip() or f"column {number}"
        if name in names and folded(name) in request.names:
            raise request.malformed(f'two columns are named "{name}"', "Rename one.", line)
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return list(names)


def _named(lines: Iterable[Line], header: list[str], names: list[str], request: Request) -> Table:
    rows: list[Row] = []
    numbers: list[int] = []
    short: list[int] = []
    width = len(names)
    needed = max(number for number, cell in enumerate(header, 1) if cell.strip())
    for number, cells in lines:
        values = [cell if cell and not cell.isspace() else None for cell in cells]
        if width > 1 and (cells == header or not any(values)):
            continue
        if len(values) != width:
            if any(values[width:]):
                raise _too_wide(number, len(values), width, request)
            if len(values) < needed and width > 1:
                short.append(number)
            limits.check_shape(len(rows), width, request.file)
            values += [None] * (width - len(values))
        rows.append(dict(zip(names, values, strict=False)))
        numbers.append(number)
    table = Table(request.file, rows, numbers.__getitem__, names)
    while width == 1 and rows and rows[-1][names[0]] is None:
        rows.pop()
        table.blank_tail += 1
    if short:
        table.findings.append(_short_rows(short, width, request))
    return table


def _too_wide(line: int, cells: int, width: int, request: Request) -> DataError:
    return request.malformed(
        f"this row has {cells} cells and the header has {width}",
        'Put "quotes" around a cell that contains the separator, or add the missing column name.',
        line,
    )


def _short_rows(lines: list[int], width: int, request: Request) -> Finding:
    return Finding.warning(
        "short-rows",
        f"{request.file}:{lines[0]}: {counted(len(lines), 'row')} with fewer than the header's "
        f"{width} cells; the missing ones were read as empty",
        "Check that no cell is missing from the middle, and end each row with its separators.",
        file=request.file,
        line=lines[0],
    )


def _summary_row(line: int | None, request: Request) -> Finding:
    return Finding.note(
        "summary-row",
        f"{request.file}:{line}: the last row is a total, and was not read",
        "If it is a case, move it up or rename it.",
        file=request.file,
        line=line,
    )


def _rows_above(line: int, request: Request) -> Finding:
    return Finding.warning(
        "rows-above-header",
        f"{request.file}:{line}: this is the header, and full rows above it were not read",
        "If they are data, move the header to the top.",
        file=request.file,
        line=line,
    )


def _head(text: str, separator: str) -> list[Line]:
    """The first rows, read leniently: enough to choose a separator by."""
    rows = (row for row in csv.reader(io.StringIO(text[:_SAMPLE]), delimiter=separator) if row)
    try:
        return [(0, row) for row in itertools.islice(rows, HEAD)]
    except csv.Error:
        return []


def _fit(text: str, separator: str, request: Request) -> tuple[int, bool, int, int]:
    """Ranks a separator by the wanted names in the header, then by rows of the same width."""
    head = _head(text, separator)
    if not head:
        return 0, False, 0, 0
    if request.header:
        misfits = [abs(len(cells) - len(request.header)) for _, cells in head]
        is_split = all(len(cells) > 1 for _, cells in head[-2:])
        return misfits.count(0), is_split, -sum(misfits), 0
    at = header_at(head, request)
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
) -> Iterator[Line]:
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
                raise request.malformed("contains a merge conflict", "Resolve it.", line)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise table.too_long(request.file, line) from None
        raise request.malformed(
            "a quoted cell that starts in this row is not closed where it should be",
            'Close the quote, and double each quote inside a cell: "say ""hi"" twice".',
            line,
        ) from None
