"""JSON and JSON Lines, with the line of every row and of every error."""

import functools
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import repeat
from operator import setitem
from typing import Any

import msgspec

from floorline.errors import DataError, listed
from floorline.formats import table as limits
from floorline.formats.paths import key_in
from floorline.formats.results import registry as results
from floorline.formats.table import Request, Table, folded, malformed, of_values
from floorline.formats.text import whole_characters

Steps = tuple[str | int, ...]
Locate = Callable[[Steps], int | None]
_SEARCH_DEPTH = 4


_NOT_OPENING = bytes(set(range(256)) - set(b"[{\n"))
_CHUNK = 1 << 16
_GAP = re.compile(r"(?:[\s,\x1e]+|(?:#|//)[^\n]*)*+")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]+', re.DOTALL)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_MARKS = bytes(set(range(256)) - set(b'"[]{},'))
_FLAT_OBJECT = re.compile(rb'\{(?:",*+"|,)++\}')
_INNERMOST = re.compile(rb"[\[{],*+[\]}]")
_decode_lines = msgspec.json.Decoder().decode_lines


class _RepeatedKeyError(Exception):
    pass


def read_json(content: bytes, request: Request) -> Table:
    """One document, or several in a row, which are JSON Lines under another name."""
    if _is_too_wide(content):
        raise limits.exceeded(f"has more than {limits.LINES:,} rows", request.file)
    text = content.decode()
    found = _values(text, request.file)
    first = next(found, None)
    if first is None:
        return Table(request.file, [])
    if next(found, None) is not None:
        return read_json_lines(content, request)
    lines = functools.cache(lambda: dict(_walk(text)))
    return rows_of(first[0], request, lambda steps: lines().get(steps))


def _is_too_wide(content: bytes) -> bool:
    """Whether a list or an object has too many members, told without building any of them."""
    if content.count(b",") < limits.LINES:
        return False
    plain = content.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in content else content
    marks = plain.translate(None, _NO_MARKS)
    if row := _FLAT_OBJECT.search(marks, 0, _CHUNK):  # most rows look alike, and go in one step
        marks = marks.replace(row[0], b"")
    marks = marks.replace(b'""', b"")
    pieces, quotes = [], 0
    for start in range(0, len(marks), _CHUNK):
        parts = marks[start : start + _CHUNK].split(b'"')
        pieces.append(b"".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
    # Only brackets and commas are left. Taking out the innermost groups brings the commas together.
    outline, too_many = b"".join(pieces), b"," * limits.LINES
    for _ in range(limits.DEPTH):
        if too_many in outline:
            return True
        first = _INNERMOST.search(outline)
        if first is None or outline.count(b",") < limits.LINES:
            return False
        shorter = outline.replace(first[0], b"")
        outline = shorter if len(shorter) < 0.9 * len(outline) else _INNERMOST.sub(b"", outline)
    return False


def read_json_lines(content: bytes, request: Request) -> Table:
    values = _one_a_line(content, request.file)
    if values is not None:
        table = of_values(request.file, values, lambda index: index + 1)
    elif _is_too_wide(content):
        raise limits.exceeded(f"has more than {limits.LINES:,} rows", request.file)
    else:
        found = list(_values(content.decode(), request.file))
        lines = [line for _, line in found]
        table = of_values(request.file, [value for value, _ in found], lines.__getitem__)
    if len(table.rows) == 1 and not request.hits(table.columns) and _is_document(table):
        return read_json(content, request)
    return table


def _is_document(table: Table) -> bool:
    """Whether the only value of a JSON Lines file contains the rows, instead of being one."""
    lists = [value for value in table.rows[0].values() if isinstance(value, list)]
    return any(isinstance(item, dict) for items in lists for item in items)


def parse_json(text: str, file: str) -> Any:
    """The one value in `text`. Raises DataError."""
    found = list(_values(text, file))
    if len(found) != 1:
        raise malformed(
            f"contains {len(found)} JSON values, not one", file, "Keep one in the file."
        )
    return found[0][0]


def rows_of(document: Any, request: Request, locate: Locate) -> Table:
    if document is None:
        return Table(request.file, [])
    steps = _named(document, request)
    if steps is None:
        if (table := results.from_document(document, request)) is not None:
            return table
        steps = _default_rows_path(document, request) if isinstance(document, dict) else ()
    for step in steps:
        document = document[step]
    if isinstance(document, list):
        return _of_list(document, request, lambda index: locate((*steps, index)))
    if not isinstance(document, dict):
        raise request.malformed(
            "contains a single value, not rows", "Write a list of rows, or an object of id: answer."
        )
    if (rows := _turned(document, request)) is not None:
        return Table(request.file, rows)
    if _is_row(document, request):
        return Table(request.file, [document], lambda _: 1)
    keys = list(document)
    values = list(document.values())
    return of_values(request.file, values, lambda index: locate((*steps, keys[index])), keys)


def repeated_key(key: str, file: str, first: int, again: int) -> DataError:
    return DataError(
        "duplicate-id",
        f'the key "{key}" is already used on line {first}',
        file=file,
        line=again,
        remedy="Remove one of the two.",
    )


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
        try:
            steps.append(key_in(node if type(node) is dict else {}, part, folded))
        except KeyError:
            if request.side == "outputs":
                return None
            lists = list(_lists(document))
            raise _which_list(f'has no "{request.rows}"', lists, request) from None
        node = node[steps[-1]]
    return tuple(steps)


def _default_rows_path(document: dict[str, Any], request: Request) -> Steps:
    if _is_by_id(document, request) or _is_row(document, request) or _turned(document, request):
        return ()
    lists = list(_lists(document))
    if len(lists) == 1:
        return lists[0][0]
    if lists:
        if len(lists) == len(document) > 10 and request.hits(lists[0][1][0]) < 2:
            return ()
        raise _which_list(f"contains {len(lists)} lists of rows", lists, request)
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


def _one_a_line(content: bytes, file: str) -> list[Any] | None:
    """The quick way, for strict JSON with one value on every line. None for anything else."""
    values: list[Any] = []
    shared = _SharedText()
    start, size = 0, len(content)
    while size and content[size - 1] in b"\n \t":
        size -= 1
    while start < size:
        end = content.find(b"\n", start + _CHUNK, size)
        end = size if end < 0 else end
        last = content.rfind(b"\n", 0, end) + 1
        if end - last > limits.LINE_BYTES:
            raise limits.too_long(file, content.count(b"\n", 0, last) + 1)
        chunk = content[start:end]
        try:
            rows = _decode_lines(chunk)
        except (msgspec.DecodeError, RecursionError):
            return None
        nested = chunk.count(b"{") > len(rows) or b"[" in chunk
        if len(rows) != chunk.count(b"\n") + 1 or (nested and _is_too_deep(chunk, rows)):
            return None
        if _lost_a_member(chunk, rows):
            return None
        if start:
            shared.apply(rows)
        values += rows
        start = end + 1
    return values


def _is_too_deep(chunk: bytes, rows: list[Any]) -> bool:
    """A line with few brackets cannot be too deep, and counting them is quicker than a walk."""
    brackets = chunk.translate(None, _NOT_OPENING).split(b"\n")
    return max(map(len, brackets)) >= limits.DEPTH and limits.is_too_deep(rows)


def _lost_a_member(chunk: bytes, rows: list[Any]) -> bool:
    """Whether a key may be repeated: msgspec keeps the last, so a colon goes with the first."""
    colons = chunk.count(b":")
    if set(map(type, rows)) == {dict} and colons == sum(map(len, rows)):
        return False
    escaped = chunk.count(b"\\u003a") + chunk.count(b"\\u003A")
    return colons + escaped != msgspec.json.encode(rows).count(b":")


class _SharedText:
    """Keeps one copy of each label in a large file, where the decoder makes one for every row."""

    def __init__(self) -> None:
        self.columns: list[str] | None = None
        self.copies: dict[str, str] = {}

    def apply(self, rows: list[Any]) -> None:
        if set(map(type, rows)) != {dict}:
            return
        if self.columns is None:
            self.columns = [name for name in rows[0] if self._repeats(name, rows)]
        keep = self.copies.setdefault
        for name in self.columns:
            texts: list[Any] = list(map(dict.get, rows, repeat(name)))
            if set(map(type, texts)) == {str}:
                deque(map(setitem, rows, repeat(name), map(keep, texts, texts)), maxlen=0)

    @staticmethod
    def _repeats(name: str, rows: list[Any]) -> bool:
        texts = [value for row in rows if type(value := row.get(name)) is str]
        return len(texts) > len(rows) / 2 and len(set(texts)) < len(texts) / 4


def _values(text: str, file: str) -> Iterator[tuple[Any, int]]:
    """Each top-level value and its line. NaN is allowed, since Python and pandas write it."""
    decode = json.JSONDecoder(object_pairs_hook=_object, strict=False).raw_decode
    position, counted, line = 0, 0, 1
    while (start := _after_gap(text, position)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, position = decode(text, start)
        except json.JSONDecodeError as error:
            raise _not_json(error, line, file) from None
        except _RepeatedKeyError:
            raise _repeated(text[start:], line, file) from None
        except RecursionError:
            raise limits.too_deep(file, line) from None
        except ValueError:
            raise limits.exceeded("a number has thousands of digits", file, line) from None
        if position - start > 2 * limits.DEPTH and limits.is_too_deep([value]):
            raise limits.too_deep(file, line)
        yield (
            (_with_whole_characters(value) if _SURROGATE.search(text, start, position) else value),
            line,
        )


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _RepeatedKeyError
    return found


def _with_whole_characters(value: Any) -> Any:
    if isinstance(value, dict):
        return {whole_characters(key): _with_whole_characters(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_characters(item) for item in value]
    return whole_characters(value) if isinstance(value, str) else value


def _not_json(error: json.JSONDecodeError, first_line: int, file: str) -> DataError:
    """A row that was cut short is noticed only on the next line: name the row's own."""
    text = error.doc
    ends_early = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    what = f"is not valid JSON: {cause} at line {error.lineno}, column {error.colno}"
    in_row = error.lineno == first_line + 1 and text[error.pos - error.colno - 1] not in "[{"
    remedy = "The file seems truncated: write it again." if ends_early else "Fix that line."
    return malformed(what, file, remedy, first_line if in_row else error.lineno)


def _repeated(text: str, first_line: int, file: str) -> DataError:
    seen: dict[Steps, int] = {}
    for steps, line in _walk(text, first_line):
        if len(steps) > limits.DEPTH:
            break
        if steps in seen:
            return repeated_key(str(steps[-1]), file, seen[steps], line)
        seen[steps] = line
    return limits.too_deep(file, first_line)


def _walk(text: str, line: int = 1) -> Iterator[tuple[Steps, int]]:
    """The path and line of each member of a valid document."""
    steps: list[str | int] = []
    wants_key, counted = False, _after_gap(text, 0)
    line += text.count("\n", 0, counted)
    for token in _TOKEN.finditer(text, counted):
        line += text.count("\n", counted, token.start())
        counted, word = token.start(), token[0]
        if word in ("]", "}"):
            steps.pop()
            if not steps:
                return
        elif wants_key:
            steps[-1], wants_key = json.loads(word, strict=False), False
            yield tuple(steps), line
            continue
        else:
            if steps and isinstance(steps[-1], int):
                steps[-1] += 1
                yield tuple(steps), line
            if word in ("[", "{"):
                steps.append(-1 if word == "[" else "")
        wants_key = bool(steps) and isinstance(steps[-1], str)
