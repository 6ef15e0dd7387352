"""TREC judgments (qrels) and runs, which become one row for each query."""

import math
import re
from collections.abc import Iterator

from floorline.errors import DataError
from floorline.formats.table import Request, Table, of_values

_RUN = re.compile(rb"\S+\s+(Q0|q0|0)\s+\S+\s+\d+\s+[-+.,\deE]+(\s.*)?")
_QRELS = re.compile(rb"\S+\s+(Q0|q0|\d+(\.\d+)?)\s+\S+\s+-?\d+(\.0)?")
_SHORT_QRELS = re.compile(rb"\S+\s+\S+\s+-?\d+")
_BEIR_HEADER = ["query-id", "corpus-id", "score"]


def _head(content: bytes) -> list[bytes]:
    lines = (line[:500].strip() for line in content[:65536].split(b"\n", 200)[:200])
    return [line for line in lines if line and not line.startswith(b"#")][:3]


def is_run(content: bytes) -> bool:
    head = _head(content)
    if head and _RUN.fullmatch(head[0]) and head[0].split()[1].upper() == b"Q0":
        return True
    return bool(head) and all(_RUN.fullmatch(line) and len(line.split()) == 6 for line in head)


def is_qrels(content: bytes, name: str) -> bool:
    """Three columns could be anything, so they count only with BEIR's header or `qrel` as name."""
    head = _head(content)
    if not head:
        return False
    if head[0].decode(errors="ignore").split() == _BEIR_HEADER:
        return True
    if "qrel" in name.lower():
        return bool(_QRELS.fullmatch(head[0]) or _SHORT_QRELS.fullmatch(head[0]))
    return all(_QRELS.fullmatch(line) for line in head)


def read_qrels(content: bytes, request: Request) -> Table:
    if request.side != "cases":
        raise _swapped("TREC judgments, not outputs", request)
    judged: dict[str, dict[str, float]] = {}
    lines: dict[tuple[str, str], int] = {}
    starts: dict[str, int] = {}
    width = 0
    for line, words in _rows(content):
        if words == _BEIR_HEADER:
            continue
        width = width or len(words)
        if len(words) != width or width not in (3, 4):
            raise request.malformed("is not `query 0 document grade`", "Fix that line.", line)
        query, document, grade = words[0], words[-2], _number(words[-1], line, request)
        grades = judged.setdefault(query, {})
        if grades.setdefault(document, int(grade) if grade.is_integer() else grade) != grade:
            raise DataError(
                "duplicate-id",
                f"query {query} gives {document} another grade on line {lines[query, document]}",
                file=request.file,
                line=line,
                remedy="Keep one of the two judgments.",
            )
        lines[query, document] = line
        starts.setdefault(query, line)
    rows = [{"value": grades} for grades in judged.values()]
    line_of = list(starts.values()).__getitem__
    return Table(request.file, rows, line_of, keys=list(judged), values=list(judged.values()))


def read_run(content: bytes, request: Request) -> Table:
    """Ordered as trec_eval does: by score and then by document id, both descending."""
    if request.side != "outputs":
        raise _swapped("a TREC run, not cases", request)
    scored: dict[str, list[tuple[float, str]]] = {}
    starts: dict[str, int] = {}
    for line, words in _rows(content):
        if len(words) < 5:
            what = "is not `query Q0 document rank score tag`"
            raise request.malformed(what, "Fix that line.", line)
        scored.setdefault(words[0], []).append((_number(words[4], line, request), words[2]))
        starts.setdefault(words[0], line)
    rankings = [[name for _, name in sorted(found, reverse=True)] for found in scored.values()]
    return of_values(request.file, rankings, list(starts.values()).__getitem__, list(scored))


def _rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(content.decode().split("\n"), 1):
        words = line.split()
        if words and not words[0].startswith("#"):
            yield number, words


def _number(word: str, line: int, request: Request) -> float:
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise request.malformed(f'"{word[:40]}" is not a number', "Fix that line.", line)
    return number


def _swapped(what: str, request: Request) -> DataError:
    return request.malformed(
        f"holds {what}", "Give the judgments (qrels) as the cases, and the run as the outputs."
    )
