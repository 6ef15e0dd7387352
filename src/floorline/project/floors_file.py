"""Reading floors.toml, and rewriting parts of it with the user's comments kept."""

import datetime
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from floorline.errors import DataError, suggest
from floorline.files import is_there, read_or_none, shown
from floorline.model.floors import (
    LONGEST_QUARANTINE,
    OVERALL,
    Floors,
    Limit,
    Limits,
    Quarantine,
    Waiver,
)
from floorline.model.settings import Misfit, as_table, convert, refuse_unknown
from floorline.model.suites import Project, Suite
from floorline.project.paths import FLOORS
from floorline.project.tomls import parse_toml, pointing_into, toml_text

FORMAT = 2
_MOST_RUNS = 1_000_000
_NEW_FILE = f"""\
# The limits that `floorline gate` holds each suite to. `floorline calibrate` writes the measured
# ones; add your own as `metric = 0.9` or `metric = {{ ceiling = 2.5 }}`.
format = {FORMAT}
"""


def floors_path(project: Project) -> Path:
    return project.evals / FLOORS


def _text(project: Project) -> str:
    path = floors_path(project)
    return toml_text(path, project.root) if is_there(path, project.root) else _NEW_FILE


def load_floors(project: Project) -> Floors:
    """A project with no floors.toml has no floors."""
    file = shown(floors_path(project), project.root)
    return inherited(parse_floors(_text(project), file), project)


def inherited(floors: Floors, project: Project) -> Floors:
    """With the limits of a suite that has gained arms under its heir's name."""
    suites = dict(floors.suites)
    for heir, family in project.heirs.items():
        if family in suites:
            suites[heir] = suites.pop(family) | suites.get(heir, {})
    return msgspec.structs.replace(floors, suites=suites)


def parse_floors(text: str, file: str) -> Floors:
    document = parse_toml(text, file)
    with pointing_into(text, file):
        if not 1 <= convert(document.get("format", FORMAT), int, "format") <= FORMAT:
            raise Misfit(
                ["format"],
                f"the file has format {document['format']}, and this floorline reads {FORMAT}",
                "Upgrade floorline to the version that wrote it.",
            )
        refuse_unknown(document, ("format", "suites", "waivers", "quarantine"))
        suites = as_table(document.get("suites", {}), "suites")
        waivers = convert(document.get("waivers", []), list[Waiver], "waivers")
        if not all(waiver.reason.strip() for waiver in waivers):
            raise Misfit(["waivers"], "a waiver needs a reason", "Say why, or remove the waiver.")
        quarantines = convert(document.get("quarantine", []), list[Quarantine], "quarantine")
        if not all(each.reason.strip() for each in quarantines):
            raise Misfit(["quarantine"], "a quarantine needs a reason", "Say why, or remove it.")
        limits = {name: _limits(name, slices) for name, slices in suites.items()}
        return Floors(limits, waivers, quarantines)


def _limits(suite: str, slices: object) -> Limits:
    limits = {}
    for slice, metrics in as_table(slices, "suites", suite).items():
        if not isinstance(metrics, dict) or {"floor", "ceiling"} & metrics.keys():
            raise Misfit(
                ["suites", suite, slice],
                "a limit must be inside a slice's table",
                f'Move it under [suites."{suite}".{OVERALL}].',
            )
        for metric, value in metrics.items():
            limits[slice, metric] = _limit(value, ("suites", suite, slice, metric))
    return limits


def _limit(value: object, keys: tuple[str, ...]) -> Limit:
    if isinstance(value, dict):
        if value and value.keys().isdisjoint(Limit.__struct_fields__):
            name = f"{keys[-1]}.{next(iter(value))}"
            raise Misfit(
                (*keys, next(iter(value))),
                f'unknown key "{next(iter(value))}"',
                f"{suggest(next(iter(value)), ('floor', 'ceiling'))} If the metric is {name}, "
                f'write "{name}" in quotes.',
            )
        limit = convert(value, Limit, *keys)
    else:
        limit = Limit(floor=convert(value, float, *keys))
    bounds = [bound for bound in (limit.floor, limit.ceiling) if bound is not None]
    if not bounds or not all(map(math.isfinite, bounds)) or bounds != sorted(bounds):
        raise Misfit(
            keys,
            "a limit needs a finite floor or ceiling, with the floor below the ceiling",
            "Write it as 0.9, { floor = 0.9 } or { ceiling = 2.5 }.",
        )
    counts = [count for count in (limit.runs, limit.confirm) if count is not None]
    if not all(1 <= n <= _MOST_RUNS for n in counts) or not math.isfinite(limit.measured or 0):
        raise Misfit(
            keys,
            f"runs and confirm are at least 1 and at most {_MOST_RUNS:,}, and measured is finite",
            "Run `floorline calibrate` again.",
        )
    return limit


def with_limits(
    project: Project, suites: Mapping[str, Limits], seen: Floors | None = None
) -> bytes:
    """The file with these suites' limits in place of theirs. Unchanged lines stay as typed.

    `seen` is the file as it was when the command began. A limit declared since then is kept.
    """
    now = load_floors(project)
    limits = {}
    for suite, new in suites.items():
        old = now.suites.get(suite, {})
        then = seen.suites.get(suite, {}) if seen else old
        typed = {k: v for k, v in old.items() if v != then.get(k) and not v.is_measured}
        limits[suite] = dict(new) | typed
    return rewritten(project, None, limits, now)


def with_waivers(project: Project, waivers: Sequence[Waiver]) -> bytes:
    """The file with exactly these waivers."""
    floors = msgspec.structs.replace(load_floors(project), waivers=list(waivers))
    return rewritten(project, None, {}, floors)


def with_quarantines(project: Project, quarantines: Sequence[Quarantine]) -> bytes:
    floors = msgspec.structs.replace(load_floors(project), quarantines=list(quarantines))
    return rewritten(project, None, {}, floors)


def rewritten(
    project: Project, text: str | None, suites: Mapping[str, Limits], floors: Floors
) -> bytes:
    """`text`, or else the file, with these suites' limits and the waivers and quarantines of
    `floors`. Its comments stay."""
    import tomlkit

    text = _text(project) if text is None else text.replace("\r\n", "\n")
    before = parse_floors(text, shown(floors_path(project), project.root))
    document = tomlkit.parse(text)
    if heirs := {heir: family for heir, family in project.heirs.items() if family in before.suites}:
        suites = {heir: inherited(before, project).suites[heir] for heir in heirs} | dict(suites)
        for heir, family in heirs.items():
            tables = _table(document, "suites")
            tables.setdefault(heir, tables.pop(family))
        document = tomlkit.parse(text := tomlkit.dumps(document))
        before = parse_floors(text, shown(floors_path(project), project.root))
    document["format"] = FORMAT
    for suite, limits in suites.items():
        old = before.suites.get(suite, {})
        for slice, metric in old.keys() - limits.keys():
            del _table(document, "suites", suite, slice)[metric]
        for (slice, metric), limit in limits.items():
            if limit != old.get((slice, metric)):
                _set(_table(document, "suites", suite, slice), metric, msgspec.to_builtins(limit))
    _replace_all(document, "waivers", before.waivers, floors.waivers)
    _replace_all(document, "quarantine", before.quarantines, floors.quarantines)
    return _saved(tomlkit.dumps(document), project)


def _replace_all(document: Any, key: str, old: Sequence[object], new: Sequence[object]) -> None:
    import tomlkit

    if old == new:
        return
    tables = document.setdefault(key, tomlkit.aot())
    for place in reversed(range(len(old))):
        if old[place] not in new:
            del tables[place]
    for entry in new:
        if entry not in old:
            tables.append(msgspec.to_builtins(entry, builtin_types=[datetime.date]))
    if not new:  # `key = []` would clash with a table that another branch adds
        del document[key]


def _table(document: Any, *keys: str) -> Any:
    import tomlkit
    from tomlkit.items import InlineTable

    table = document
    for key in keys:
        if key not in table:
            inline = isinstance(table, InlineTable)
            table[key] = tomlkit.inline_table() if inline else tomlkit.table(key != keys[-1])
        table = table[key]
    return table


def _set(table: Any, metric: str, values: dict[str, Any]) -> None:
    import tomlkit
    from tomlkit.items import Table

    if isinstance(written := table.get(metric), Table):
        for key in written.keys() - values.keys():
            del written[key]
        written.update(values)
    else:
        pairs = (f"{key} = {tomlkit.item(value).as_string()}" for key, value in values.items())
        table[metric] = tomlkit.value(f"{{ {', '.join(pairs)} }}")


def _saved(text: str, project: Project) -> bytes:
    """With the line ends that the file has."""
    is_crlf = b"\r\n" in (read_or_none(floors_path(project)) or b"")
    return (text.replace("\n", "\r\n") if is_crlf else text).encode()


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def quarantines_in_force(floors: Floors, suite: Suite) -> list[Quarantine]:
    """One on a suite with arms covers them all. Raises DataError for one that lasts too long."""
    own = [each for each in floors.quarantines if each.suite in (suite.name, suite.family)]
    for each in own:
        _check_expiry(each)
    return [each for each in own if each.until >= today()]


def _check_expiry(quarantine: Quarantine) -> None:
    latest = today() + datetime.timedelta(days=LONGEST_QUARANTINE)
    if quarantine.until > latest:
        raise DataError(
            "quarantine-too-long",
            f"the quarantine of {quarantine.case} ends on {quarantine.until}, which is more than "
            f"{LONGEST_QUARANTINE} days away",
            remedy=f"Give a date up to {latest}. It can be renewed.",
        )
