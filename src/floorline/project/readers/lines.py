"""One value a line, with no header and no id."""

from floorline.project.readers import limits
from floorline.project.readers.table import Request, Table, of_values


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
