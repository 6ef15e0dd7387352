"""Finding the rows inside a JSON or YAML document."""

from collections.abc import Callable, Iterator
from typing import Any

from floorline.errors import DataError, listed
from floorline.project.readers import harnesses
from floorline.project.readers.table import Request, Table, folded, of_values

Steps = tuple[str | int, ...]
Locate = Callable[[Steps], int | None]
_SEARCH_DEPTH = 4


def repeated_key(key: str, file: str, first: int, again: int) -> DataError:
    return DataError(
        "duplicate-id",
        f'the key "{key}" is already used on line {first}',
        file=file,
        line=again,
        remedy="Keep one of the two: there is no telling which was meant.",
    )


def rows_of(document: Any, request: Request, locate: Locate) -> Table:
    if document is None:
        return Table(request.file, [])
    steps = _named(document, request)
    if steps is None:
        if (results := harnesses.from_document(document, request)) is not None:
            return results
        steps = _unaided(document, request) if isinstance(document, dict) else ()
    for step in steps:
        document = document[step]
    if isinstance(document, list):
        return _of_list(document, request, lambda index: locate((*steps, index)))
    if not isinstance(document, dict):
        raise request.malformed(
            "holds a single value, not rows", "Write a list of rows, or an object of id: answer."
        )
    if (rows := _turned(document, request)) is not None:
        return Table(request.file, rows)
    if _is_row(document, request):
        return Table(request.file, [document], lambda _: 1)
    keys = list(document)
    values = list(document.values())
    return of_values(request.file, values, lambda index: locate((*steps, keys[index])), keys)


def _of_list(items: list[Any], request: Request, line: Callable[[int], int | None]) -> Table:
    """A list of lists is a table when the first of them is a header."""
    if items and all(type(item) is list for item in items) and request.hits(items[0]) > 1:
        rows = _zipped(items[0], items[1:])
        if rows is not None:
            return Table(request.file, rows, lambda index: line(index + 1))
    return of_values(request.file, items, line)


def _named(document: Any, request: Request) -> Steps | None:
    """Where `fields.rows` points. One setting serves both files, so the outputs may lack it."""
    if request.rows is None or not isinstance(document, dict):
        return None
    if request.rows == ".":
        return () if request.side == "cases" else None
    steps: list[str] = []
    node = document
    for part in [request.rows] if request.rows in document else request.rows.split("."):
        keys = [key for key in node if folded(key) == folded(part)] if type(node) is dict else []
        if not keys:
            if request.side == "outputs":
                return None
            raise _which_list(f'has no "{request.rows}"', list(_lists(document)), request)
        steps.append(part if part in keys else keys[0])
        node = node[steps[-1]]
    return tuple(steps)


def _unaided(document: dict[str, Any], request: Request) -> Steps:
    if _is_by_id(document, request) or _is_row(document, request) or _turned(document, request):
        return ()
    lists = list(_lists(document))
    if len(lists) == 1:
        return lists[0][0]
    if lists:
        if len(lists) == len(document) > 10 and request.hits(lists[0][1][0]) < 2:
            return ()
        raise _which_list(f"holds {len(lists)} lists of rows", lists, request)
    inner = [key for key, value in document.items() if isinstance(value, dict | list)]
    for key in inner:
        if isinstance(document[key], dict) and _is_by_id(document[key], request):
            return (key,)
    if len(inner) == 1 and (document[inner[0]] == [] or len(document) == 1):
        return (inner[0],) if isinstance(document[inner[0]], list) else ()
    return ()


def _is_by_id(document: dict[str, Any], request: Request) -> bool:
    """Whether the object's keys are case ids."""
    if request.ids and not document.keys().isdisjoint(request.ids):
        return True
    return bool(document) and all(
        isinstance(row, dict) and request.hits(row) for row in document.values()
    )


def _is_row(document: dict[str, Any], request: Request) -> bool:
    """Whether the whole document is one row, as a JSON Lines file of one line is."""
    if len(document) > 100 or not request.hits(document):
        return False
    if any(request.hits(rows[0]) for _, rows in _lists(document) if len(rows[0]) > 2):
        return False
    return request.hits(document) > 1 and not _is_by_id(document, request)


def _lists(node: dict[str, Any], steps: Steps = ()) -> Iterator[tuple[Steps, list[Any]]]:
    """Each list of objects that can be reached through objects alone."""
    for key, value in node.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield (*steps, key), value
        elif isinstance(value, dict) and len(steps) < _SEARCH_DEPTH:
            yield from _lists(value, (*steps, key))


def _which_list(what: str, lists: list[tuple[Steps, list[Any]]], request: Request) -> DataError:
    names = [".".join(map(str, steps)) for steps, _ in lists]
    return DataError(
        "which-rows",
        what,
        file=request.file,
        details=[f"Lists of rows found: {listed(names, 20) or 'none'}."],
        remedy=f'Name the one to read: fields = {{ rows = "{names[0] if names else "..."}" }}, '
        'or "." if the keys are case ids.',
    )


def _turned(document: dict[str, Any], request: Request) -> list[dict[str, Any]] | None:
    """The rows of a table that was saved column by column, as pandas and datasets do."""
    header, data = document.get("columns"), document.get("data")
    if isinstance(header, list) and isinstance(data, list):
        return _zipped(header, data)
    columns = list(document.values())
    if len(columns) > 1000 or not request.hits(document):
        return None
    if any(request.hits(rows[0]) > 1 for _, rows in _lists(document)):
        return None
    if all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return [{name: c[key] for name, c in document.items()} for key in columns[0]]
    if all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
        return _zipped(list(document), [list(row) for row in zip(*columns, strict=True)])
    return None


def _zipped(header: list[Any], rows: list[Any]) -> list[dict[str, Any]] | None:
    names = list(map(str, header))
    if all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return [dict(zip(names, row, strict=True)) for row in rows]
    return None
