"""Which rows are one case: refusing repeated ids, and gathering a case's trials."""

import re
from collections.abc import Sequence
from typing import Any

from floorline.errors import DataError, counted
from floorline.project import columns
from floorline.project.keys import composite_keys, id_keys
from floorline.project.layout import Layout
from floorline.project.readers.table import Table


def named_ids(table: Table, names: Sequence[str], role: str) -> list[str]:
    return composite_keys([columns.require(table, name, role) for name in names])


def own_ids(table: Table, layout: Layout, role: str) -> list[str] | None:
    """The `id` column, or the ids that the format gives. An answer's own `id` is not the row's."""
    is_answer = table.values is not None and not columns.has_role(table, layout, role)
    found = None if is_answer else columns.find(table, "id")
    if table.keys is not None and (found is None or None in found):
        found = table.keys
    return None if found is None else id_keys(found)


def refuse_blanks(table: Table, keys: list[str], rows: Sequence[int], noun: str) -> None:
    blanks = [] if all(keys) else [index for index in rows if not keys[index]]
    if blanks:
        raise DataError(
            "missing-id",
            f"{table.place(blanks[0])} has no {noun}",
            file=table.file,
            line=table.line(blanks[0]),
            details=[f"{counted(len(blanks), 'row')} of {len(keys):,} cannot be told apart."],
            remedy="Give the row an id, or remove it if it is a note or a total.",
        )


def trials_by_key(
    table: Table, layout: Layout, keys: list[str], rows: Sequence[int], noun: str
) -> dict[str, list[int]]:
    """The rows of each key in trial order. Without a trial column, a repeated key is refused."""
    found = columns.find(table, layout.fields.trial or "trial")
    trials = [""] * len(keys) if found is None else id_keys(found)
    groups: dict[str, dict[str, int]] = {}
    repeats: list[tuple[int, int]] = []
    for index in rows:
        first = groups.setdefault(keys[index], {}).setdefault(trials[index], index)
        if first != index:
            repeats.append((first, index))
    if repeats and found is None and layout.fields.trial:
        raise columns.missing(table, layout.fields.trial, "trial")
    if repeats:
        raise _repeated(table, keys, trials, repeats, noun)
    order = {trial: _natural(trial) for trial in set(trials)}
    return {
        key: [group[trial] for trial in sorted(group, key=order.__getitem__)]
        for key, group in groups.items()
    }


def _natural(trial: str) -> tuple[Any, ...]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), trial), trial


def _repeated(
    table: Table, keys: list[str], trials: list[str], repeats: list[tuple[int, int]], noun: str
) -> DataError:
    (first, again), *more = repeats
    trial = f" with trial {trials[again]}" if trials[again] else ""
    others = "; ".join(f'{table.place(index)}, "{keys[index]}"' for _, index in more[:3])
    also = f" (also {others}{'; ...' * (len(more) > 3)})" if more else ""
    here = "" if table.line(again) else f" of {table.place(again)}"
    return DataError(
        "duplicate-id",
        f'the {noun} "{keys[again]}"{trial}{here} is already used on {table.place(first)}',
        file=table.file,
        line=table.line(again),
        details=[
            f"{len(repeats):,} of {len(keys):,} rows repeat an {noun}{also}. "
            f"Outputs are joined to cases by {noun}, so nothing was graded."
        ],
        remedy="Give each row its own id, or name the column that is unique: "
        'fields = { id = "..." }. For attempts at one case: fields = { trial = "..." }',
    )
