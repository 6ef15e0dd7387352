"""`cases add`: reading a log or a table into new cases, and adding them to a suite's gold."""

import csv
import dataclasses
import io
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, counted
from floorline.files import read_or_none, shown
from floorline.formats.cells import cell_text
from floorline.formats.delimited import SEPARATORS
from floorline.formats.table import folded
from floorline.formats.text import detect, read_text
from floorline.formats.transcripts.logs import Exchange, Log, read_log
from floorline.model.cases import Case
from floorline.model.suites import Fields, Suite
from floorline.model.targets import OutputsSpec
from floorline.project import columns
from floorline.project.columns import Layout
from floorline.project.conversations import turns_of
from floorline.project.gold import load_gold
from floorline.project.gold_files import gold_paths
from floorline.project.suites import LoadedSuite

Row = dict[str, Any]
_ADDED = ".added.jsonl"
_FORMULA = re.compile(r"[=@]|[-+].*[(|]")
"""A logged text that a spreadsheet would run. Escaping it would change the case's input."""
_LOGS = (".json", ".jsonl", ".ndjson", ".log", ".txt", "")


@dataclass(frozen=True)
class Candidate:
    """`output` is what was logged, and is not gold. `more` are other columns of the case."""

    source: str
    input: Any
    output: Any = None
    expected: Any = None
    steps: Sequence[Any] = ()
    more: Row = field(default_factory=dict)

    def hidden(self, hide: Callable[[Any], Any]) -> "Candidate":
        """With `hide` applied to all that it contains."""
        return Candidate(*(hide(getattr(self, each.name)) for each in dataclasses.fields(self)))

    def identity(self, suite: Suite) -> str:
        return _identity(Case(self.source, self.input, fields=self.more), suite)


def _identity(case: Case, suite: Suite) -> str:
    """What makes two cases the same: all that the user says."""
    turns = turns_of(case, suite) if "turns" in suite.case_fields else []
    return digest([cell_text(case.input), turns])


def candidates(
    loaded: LoadedSuite, path: Path, fields: Fields | None, input: str | None
) -> list[Candidate]:
    """With `fields` the file is a table. `input` is the prompt of a transcript that has none."""
    root, suite = loaded.project.root, loaded.suite
    name = path.name
    is_text = path.suffix.lower() in _LOGS or path.name.lower().endswith((".json.gz", ".jsonl.gz"))
    if fields is None and is_text and (log := read_log(read_text(path, root, suite.encoding))):
        return list(_of_log(log, name, suite, input))
    if input is not None:
        raise DataError(
            "bad-log",
            "is not a transcript, and --input is for one that lacks its prompt",
            file=name,
            remedy="Name the column instead: --field input=COLUMN",
        )
    layout = Layout(root, fields or Fields(), encoding=suite.encoding)
    table = layout.read(path, "cases")
    inputs = columns.role_values(table, layout, "input") or (
        table.values if table.is_bare else None
    )
    if inputs is None:
        raise columns.missing(table, "input", "input")
    nothing = [None] * len(inputs)
    outputs, golds = (
        columns.role_values(table, layout, role) or nothing for role in ("output", "expected")
    )
    carried = {
        name: values
        for name in (*loaded.columns, *suite.case_fields)
        if (values := columns.find(table, name))
    }
    return [
        Candidate(
            f"{name}, {table.place(at)}",
            inputs[at],
            outputs[at],
            golds[at],
            more={
                column: values[at] for column, values in carried.items() if values[at] is not None
            },
        )
        for at in range(len(inputs))
    ]


def _of_log(log: Log, name: str, suite: Suite, input: str | None) -> Iterator[Candidate]:
    if log.broken:
        raise DataError(
            "bad-log",
            "the JSON is incomplete or malformed",
            file=name,
            line=log.broken,
            remedy="Remove that line, or export the log again. Nothing was added.",
        )
    if input is not None and (len(log.exchanges) != 1 or log.exchanges[0].prompts):
        raise DataError(
            "bad-log",
            "--input is for one transcript that lacks its prompt, and this is not one",
            file=name,
            remedy="Leave --input out.",
        )
    for exchange in log.exchanges:
        opening, *turns = exchange.prompts or [input or ""]
        if turns and "turns" not in suite.case_fields:
            exchange, turns = _first_turn(exchange), []
        source = ", ".join(filter(None, [name, exchange.place]))
        more = {"turns": turns} if turns else {}
        yield Candidate(
            source,
            opening,
            exchange.answer or None,
            None,
            msgspec.to_builtins(exchange.steps),
            more,
        )


def _first_turn(exchange: Exchange) -> Exchange:
    """The input for a target that does not take conversations."""
    _, second, *_ = (
        at for at, s in enumerate(exchange.steps) if s.kind == "prompt" and not s.subagent
    )
    steps = exchange.steps[:second]
    said = [step.text for step in steps if step.kind == "message" and not step.subagent]
    return Exchange(exchange.place, steps, said[-1] if said else "")


def unseen(found: Sequence[Candidate], cases: Sequence[Case], suite: Suite) -> list[Candidate]:
    """Those whose input no case has, and no candidate before them."""
    new: dict[str, Candidate] = {}
    known = {_identity(case, suite) for case in cases}
    for candidate in found:
        if (identity := candidate.identity(suite)) not in known:
            new.setdefault(identity, candidate)
    return list(new.values())


@dataclass(frozen=True)
class Addition:
    """The new `content` of the file at `path`, and the candidates as they are read from it."""

    path: Path
    content: bytes
    cases: list[Case]


def growing_file(loaded: LoadedSuite) -> Path:
    """Of several files of gold, new cases go into the last that has any, or beside it."""
    root = loaded.project.root
    filled = [
        p for p in gold_paths(loaded.project, loaded.suite) if shown(p, root) in loaded.gold.files
    ]
    return next((path for path in reversed(filled) if not path.name.endswith(_ADDED)), filled[-1])


def beside(loaded: LoadedSuite) -> Path:
    gold = growing_file(loaded)
    return gold.with_name(gold.name.partition(".")[0] + _ADDED)


def cases_beside(loaded: LoadedSuite) -> list[Case]:
    path = beside(loaded)
    paths = [*_other_files(loaded, path), path]
    return load_gold(paths, loaded.layout).cases if read_or_none(path) else []


def _other_files(loaded: LoadedSuite, path: Path) -> list[Path]:
    """One file of several may not be readable alone, as when `exclude` names another's column."""
    paths = gold_paths(loaded.project, loaded.suite)
    return [other for other in paths if other != path] if paths[1:] else []


def addition(loaded: LoadedSuite, new: Sequence[Candidate]) -> Addition:
    """To the gold if it reads back as it was, with the new cases. Otherwise to a file beside it."""
    gold = growing_file(loaded)
    header = list(loaded.layout.read(gold, "cases").columns)
    rows = [_row(loaded, header, candidate) for candidate in new]
    for path in (gold, beside(loaded)):
        old = read_or_none(path) or b""
        more = _encoded(path, old, header, rows, loaded.suite.encoding)
        if more is not None and (cases := _read_back(loaded, path, old + more, new)):
            return Addition(path, old + more, cases)
    raise DataError(
        "bad-log",
        f"the {counted(len(new), 'new case')} would not be read back as they were found",
        file=shown(gold, loaded.project.root),
        remedy="Check that the suite's `fields` and `exclude` fit such rows. Nothing was added.",
    )


def _row(loaded: LoadedSuite, header: Sequence[str], candidate: Candidate) -> Row:
    """Under the names that the gold gives its columns."""
    layout = loaded.layout
    row: Row = {}
    roles = {
        "id": f"log-{candidate.identity(loaded.suite)[:10]}",
        "input": candidate.input,
        "expected": candidate.expected,
    }
    if loaded.gold.keyed_by != "id":
        del roles["id"]
    if loaded.suite.target == OutputsSpec():
        roles["output"] = candidate.output
    spelt = {folded(name): name for name in header}
    cells: list[tuple[str, Any]] = []
    for role, value in roles.items():
        names = layout.named(role) or [role]
        is_split = len(names) > 1 and role != "id" and value is not None
        if is_split and not (isinstance(value, dict) and value.keys() == set(names)):
            flags = " ".join(f"--field {role}={name}" for name in names)
            raise DataError(
                "bad-log",
                f"this suite's {role} is made of the columns {', '.join(names)}, "
                f"and that of {candidate.source} is not",
                remedy=f"Give a table that has them: {flags}",
            )
        cells += [(name, value[name] if is_split else value) for name in names]
    for name, value in [*cells, *candidate.more.items()]:
        _put(row, [spelt[key]] if (key := folded(name)) in spelt else name.split("."), value)
    row.setdefault("added_from", candidate.source)
    return row


def _put(row: Row, path: Sequence[str], value: object) -> None:
    for key in path[:-1]:
        row = row.setdefault(key, {})
    row[path[-1]] = value


def _encoded(
    path: Path, old: bytes, header: Sequence[str], rows: Sequence[Row], encoding: str | None
) -> bytes | None:
    """The rows in the file's own format, encoding and line ends, if it is one that can grow."""
    if b"\0" in old:  # compressed, or in UTF-16
        return None
    suffix, found = path.suffix.lower(), detect(old) if old else "utf-8"
    codec = "utf-8" if found in ("utf-8", "utf-8-sig") else encoding or found
    end = "\r\n" if b"\r\n" in old else "\n"
    if suffix in (".jsonl", ".ndjson", ".yaml", ".yml"):
        start = "- " if suffix.startswith(".y") else ""
        lines = (msgspec.json.format(msgspec.json.encode(row), indent=0).decode() for row in rows)
        text = "".join(f"{start}{line}{end}" for line in lines)
    elif suffix in (".csv", ".tsv"):
        if any(_FORMULA.match(cell_text(cell)) for row in rows for cell in row.values()):
            return None
        text = _delimited(old, header, rows, end)
    else:
        return None
    try:
        return (text if old[-1:] in (b"", b"\n") else end + text).encode(codec or "utf-8")
    except UnicodeError:
        return None


def _delimited(
    old: bytes, header: Sequence[str], rows: Sequence[Mapping[str, Any]], end: str
) -> str:
    first = old.lstrip().partition(b"\n")[0].decode(errors="replace")
    text = io.StringIO()
    writer = csv.writer(text, delimiter=max(SEPARATORS, key=first.count), lineterminator=end)
    writer.writerows([cell_text(row.get(name)) for name in header] for row in rows)
    return text.getvalue()


def _read_back(
    loaded: LoadedSuite, path: Path, content: bytes, new: Sequence[Candidate]
) -> list[Case]:
    """The new cases, or none unless they are all there and nothing else has changed."""
    others = _other_files(loaded, path)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(content)
        try:
            was = [*others, path] if read_or_none(path) else others
            before = load_gold(was, loaded.layout).cases if was else []
            after = {case.id: case for case in load_gold([*others, copy], loaded.layout).cases}
        except DataError:
            return []
    for case in before:
        now = after.pop(case.id, None)
        if now is None or (now.input, now.expected) != (case.input, case.expected):
            return []
    found = {_identity(case, loaded.suite): case for case in after.values()}
    wanted = [candidate.identity(loaded.suite) for candidate in new]
    if len(after) != len(new) or found.keys() != set(wanted):
        return []
    cases = [found[identity] for identity in wanted]
    is_kept = (
        cell_text(case.expected) == cell_text(c.expected)
        for case, c in zip(cases, new, strict=True)
    )
    return cases if all(is_kept) else []
