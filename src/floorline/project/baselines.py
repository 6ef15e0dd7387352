"""Finding, loading and writing a suite's baseline and its sidecar."""

import contextlib
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from floorline.errors import DataError, listed, newer_format
from floorline.files import read_or_none, shown
from floorline.model.baselines import Baseline, Sidecar
from floorline.model.suites import Project, Suite
from floorline.project.baseline_format import (
    FORMAT,
    Damaged,
    read_baseline,
    read_sidecar,
    unlisted_cases,
    written,
)
from floorline.project.paths import BASELINES

_BOM = b"\xef\xbb\xbf"


_FIRST_LINE = re.compile(rb'\{"format":[12],"id":')
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Versioned(Struct):
    format: int


def baseline_path(evals: Path, suite: str) -> Path:
    return evals / BASELINES / f"{suite}.jsonl"


def sidecar_path(evals: Path, suite: str) -> Path:
    return evals / BASELINES / f"{suite}.provenance.json"


def stored_name(project: Project, suite: str) -> str:
    """An arm that inherited its suite's baseline uses those files until it is recorded."""
    names = (suite, project.heirs[suite]) if suite in project.heirs else ()
    return next((name for name in names if _is_ours(sidecar_path(project.evals, name))), suite)


def superseded(project: Project, suite: str) -> list[Path]:
    """The files that the suite's own will replace."""
    name = stored_name(project, suite)
    paths = (path(project.evals, name) for path in (sidecar_path, baseline_path))
    return [] if name == suite else list(filter(_is_ours, paths))


def has_baseline(project: Project, suite: Suite) -> bool:
    """Whether either file is there."""
    name = stored_name(project, suite.name)
    paths = (path(project.evals, name) for path in (baseline_path, sidecar_path))
    return any(map(_is_ours, paths))


def fix_command(command: str, project: Project, suite: Suite) -> str:
    """The command line that refreshes a suite's files."""
    is_live = "live" in (suite.lane, project.source_of(suite).lane)
    return f"floorline {command} {suite.name}{' --live' * is_live}"


def load_sidecar(project: Project, suite: Suite, *, measured: bool = True) -> Sidecar:
    """Raises DataError. Only `calibrate` can replace the sidecar of `measured` floors."""
    name = stored_name(project, suite.name)
    path = sidecar_path(project.evals, name)
    file = shown(path, project.root)
    command = fix_command("calibrate" if measured else "record", project, suite)
    sidecar = parse_sidecar(read_or_none(path), file, name, command)
    with contextlib.suppress(*_UNREADABLE):
        content = _plain(read_or_none(baseline_path(project.evals, name)) or b"")
        if lost := unlisted_cases(content, sidecar):
            raise _stale(file, f"was edited: it lacks {listed(lost)}", command)
    return sidecar


def _plain(content: bytes) -> bytes:
    return content.removeprefix(_BOM).replace(b"\r\n", b"\n")


def parse_sidecar(content: bytes | None, file: str, suite: str, command: str) -> Sidecar:
    if content is None:
        raise _stale(file, "is missing", command)
    content = content.removeprefix(_BOM)
    try:
        _refuse_newer(content, file)
        sidecar = read_sidecar(content)
    except Damaged as problem:
        raise _stale(file, str(problem), command) from None
    except _UNREADABLE as error:
        raise _stale(file, f"is damaged ({error})", command) from None
    if sidecar.suite != suite:
        raise _stale(file, f'belongs to the suite "{sidecar.suite}"', command)
    return sidecar


def _refuse_newer(content: bytes, file: str) -> None:
    found = msgspec.json.decode(content, type=_Versioned).format
    if found > FORMAT:
        raise newer_format(file, found, FORMAT)


def load_baseline(project: Project, suite: Suite, *, measured: bool = True) -> Baseline:
    """Raises DataError unless both files are there, just as they were written."""
    path = baseline_path(project.evals, stored_name(project, suite.name))
    file, content = shown(path, project.root), read_or_none(path)
    if content is None and not has_baseline(project, suite):
        first = fix_command("calibrate", project, suite)
        raise _stale(file, "is missing, and so is its sidecar", first)
    sidecar = load_sidecar(project, suite, measured=measured)
    return parse_baseline(content, sidecar, file, fix_command("record", project, suite))


def parse_baseline(content: bytes | None, sidecar: Sidecar, file: str, command: str) -> Baseline:
    if content is None:
        raise _stale(file, "is missing", command)
    content = _plain(content)
    with contextlib.suppress(*_UNREADABLE):
        _refuse_newer(content.partition(b"\n")[0], file)
    try:
        return read_baseline(content, sidecar)
    except Damaged as problem:
        raise _stale(file, str(problem), command) from None
    except (IndexError, *_UNREADABLE) as error:
        raise _stale(file, f"is damaged ({error})", command) from None


def _stale(file: str, problem: str, command: str) -> DataError:
    return DataError(
        "stale-baseline",
        problem,
        file=file,
        remedy=f"Restore it from git, or run `{command}` and commit what it writes.",
    )


def check_destination(evals: Path, suite: str, root: Path) -> None:
    """Refuse to replace a file of the user's that happens to have a baseline's name."""
    sidecar = sidecar_path(evals, suite)
    if _is_ours(sidecar):
        with contextlib.suppress(*_UNREADABLE):
            _refuse_newer(sidecar.read_bytes().removeprefix(_BOM), shown(sidecar, root))
    for path in () if _is_ours(sidecar) else (baseline_path(evals, suite), sidecar):
        if path.exists() and path.stat().st_size and not _is_ours(path):
            raise DataError(
                "would-overwrite",
                "is already there, and floorline did not write it",
                file=shown(path, root),
                remedy="Move it, or set `dir` in floorline.toml to a folder that only floorline "
                "uses.",
            )


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = b"".join(file.read(4096).split())
    except OSError:
        return False
    return b'"floorline":"provenance"' in start or _FIRST_LINE.search(start) is not None


def files_of(baseline: Baseline, evals: Path) -> dict[Path, bytes]:
    """The baseline's file, then the sidecar's."""
    paths = (path(evals, baseline.sidecar.suite) for path in (baseline_path, sidecar_path))
    return dict(zip(paths, written(baseline), strict=True))
