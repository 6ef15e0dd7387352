"""Labelling in a spreadsheet: a CSV goes out, and comes back filled in."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

from floorline.errors import DataError, UsageError, counted, listed
from floorline.files import is_there, shown, write_whole
from floorline.formats.cells import cell_text
from floorline.formats.registry import read_table
from floorline.formats.table import Request, folded
from floorline.model.cases import Record
from floorline.model.extra import extra_of
from floorline.model.findings import Finding
from floorline.model.grades import gold_of
from floorline.project.labels import Entry, Gold, Label, Labels
from floorline.tools.review.desk import Desk

_CRITERION = "met: "
_WORDS = dict.fromkeys(("good", "g", "pass", "yes", "y", "true", "1"), True) | dict.fromkeys(
    ("bad", "b", "fail", "no", "n", "false", "0"), False
)
_FORMULA = tuple("=+-@'")
_LONGEST_CELL = 32_000
Row = dict[str, str]


def export(desk: Desk, queue: str, path: Path) -> int:
    """Writes a queue, with the labels so far and without the grader's verdicts. Gives its size."""
    root, labels = desk.loaded.project.root, desk.labels()
    if is_there(path, root):
        raise UsageError(
            "not-ours",
            "exists, and may contain labels that were not imported",
            file=shown(path, root),
            remedy="Import it or remove it, or give --export another file.",
        )
    make = _gold_row if queue == "gold" else _label_row
    rows = [desk.hide(make(desk, key, labels)) | {"key": key} for key in desk.queue(queue, labels)]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)) or ["key"]
    )
    writer.writeheader()
    writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)
    write_whole(
        {path: text.getvalue().encode("utf-8-sig", "replace")}, root
    )  # Excel needs the mark
    return len(rows)


def _label_row(desk: Desk, key: str, labels: Labels) -> Row:
    output, label = desk.outputs[key], labels.verdicts.get(key)
    case, met = desk.case(output.case.id), label.criteria if label else {}
    return {
        "key": key,
        "case": case.id,
        "input": cell_text(case.input),
        "gold": cell_text(gold_of(case.expected, desk.grade(output).graders)),
        **_answer(output.record),
        **({"passages": cell_text(context)} if (context := desk.grade(output).context) else {}),
        "label": {True: "good", False: "bad", None: ""}[label.good if label else None],
        **{
            _CRITERION + name: {True: "yes", False: "no", None: ""}[met.get(name)]
            for name in desk.criteria(case)
        },
        "note": label.note if label else "",
        "overrule": "yes" if label and label.overrules else "",
    }


def _gold_row(desk: Desk, key: str, labels: Labels) -> Row:
    """The gold is left empty: an output becomes gold only if a person copies it there."""
    case, typed = desk.goldless[key], labels.golds.get(key)
    return {
        "key": key,
        "case": case.id,
        "input": cell_text(case.input),
        **_answer(desk.offered_gold(key, labels) or Record()),
        "gold": desk.editable(typed.gold) if typed else "",
    }


def _answer(record: Record) -> Row:
    extra = extra_of(record)
    more = {"conversation": extra.get("steps"), "diff": extra.get("diff")}
    return {"output": cell_text(record.output)} | {k: cell_text(v) for k, v in more.items() if v}


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts as a formula does, unless a quote comes first."""
    cell = cell if len(cell) <= _LONGEST_CELL else f"{cell[:_LONGEST_CELL]} [cut]"
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA) else cell


def _plain(cell: object) -> str:
    text = cell_text(cell)
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(_FORMULA) else text


def take_back(desk: Desk, path: Path) -> tuple[int, list[Finding]]:
    """Saves the rows that say something new, or after an error none. Gives their number."""
    root, labels = desk.loaded.project.root, desk.labels()
    request = Request(
        shown(path, root),
        names=frozenset({"key", "label", "gold"}),
        encoding=desk.loaded.suite.encoding,
    )
    table = read_table(path, root, request)
    if "key" not in table.by_folded_name or not {"label", "gold"} & table.by_folded_name.keys():
        raise DataError(
            "missing-column",
            'lacks the column "key" or "label"',
            file=table.file,
            remedy="Keep the columns that `floorline review --export` wrote.",
        )
    found: dict[str, Label | Gold] = {}
    gone = []
    for index, cells in enumerate(table.rows):
        row = {folded(name): _plain(cell) for name, cell in cells.items()}
        try:
            for entry in _entries(desk, row):
                if found.setdefault(entry.key, entry) != entry:
                    raise UsageError(
                        "bad-label",
                        "another row gives this output a different label",
                        remedy="Keep one of them.",
                    )
        except KeyError:
            gone.append(row.get("case") or table.place(index))
        except UsageError as error:
            remedy = f"{error.remedy} Nothing was imported."
            raise DataError(
                "bad-label", str(error), file=table.file, line=table.line(index), remedy=remedy
            ) from None
    new: list[Entry] = [entry for entry in found.values() if _is_new(entry, labels)]
    if new:
        desk.save(new)
    left_out = Finding.warning(
        "labels-left-out",
        f"{table.file}: left out {counted(len(gone), 'row')} whose output is not among the "
        f"latest of {desk.name}: {listed(gone)}",
        "A label applies to one output. Export again, and label the new ones.",
    )
    return len(new), [left_out] if gone else []


def _entries(desk: Desk, row: Mapping[str, str]) -> Iterator[Label | Gold]:
    """What a row says, if anything. Raises KeyError if it labels an unknown output."""
    key = row.get("key", "")
    if "label" not in row:
        if row.get("gold"):
            _ = desk.goldless[key]
            yield desk.gold(key, row["gold"])
        return
    good = _word(row, "label")
    said = [cell for name, cell in row.items() if name.startswith((_CRITERION, "note", "overrule"))]
    if good is None and any(said):
        raise UsageError(
            "bad-label", "the row is filled in, but has no label", remedy="Write good or bad."
        )
    if good is not None:
        names = desk.criteria(desk.outputs[key].case)
        met = {n: word for n in names if (word := _word(row, _CRITERION + n)) is not None}
        yield desk.label(key, good, met, row.get("note", ""), bool(_word(row, "overrule")))


def _word(row: Mapping[str, str], column: str) -> bool | None:
    word = folded(row.get(folded(column), "")).rstrip(".")
    if word and word not in _WORDS:
        raise UsageError(
            "bad-label",
            f'"{word[:40]}" under "{column}" is neither good nor bad',
            remedy="Write good or bad, or yes or no, or leave it empty.",
        )
    return _WORDS.get(word)


def _is_new(entry: Label | Gold, labels: Labels) -> bool:
    if isinstance(entry, Gold):
        return entry.key not in labels.golds or labels.golds[entry.key].gold != entry.gold
    old = labels.verdicts.get(entry.key)
    said = ("good", "criteria", "note", "overrules")
    return old is None or any(getattr(old, name) != getattr(entry, name) for name in said)
