"""Reading and writing a baseline, one line a case, and its sidecar."""

import contextlib
import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from floorline.digests import digest
from floorline.errors import DataError, newer_format
from floorline.files import read_or_none, shown
from floorline.model.baselines import Baseline, Sidecar
from floorline.model.cases import Record, Run
from floorline.model.suites import Project, Suite
from floorline.project.paths import BASELINES

FORMAT = 1
_BOM = b"\xef\xbb\xbf"
_encode = msgspec.json.Encoder(order="deterministic").encode


class _Line(Struct, gc=False):
    """In each run the case has one record, or a list of them: its trials."""

    format: int
    id: str
    input: str
    runs: list[Record | list[Record]]


class _Versioned(Struct):
    format: int


def baseline_path(evals: Path, suite: str) -> Path:
    return evals / BASELINES / f"{suite}.jsonl"


def sidecar_path(evals: Path, suite: str) -> Path:
    return evals / BASELINES / f"{suite}.provenance.json"


def has_baseline(project: Project, suite: Suite) -> bool:
    """Whether either file is there."""
    paths = (path(project.evals, suite.name) for path in (baseline_path, sidecar_path))
    return any(map(_is_ours, paths))


def fix_command(command: str, project: Project, suite: Suite) -> str:
    """The command line that refreshes a suite's files."""
    is_live = "live" in (suite.lane, project.source_of(suite).lane)
    return f"floorline {command} {suite.name}{' --live' * is_live}"


def load_sidecar(project: Project, suite: Suite, *, measured: bool = True) -> Sidecar:
    """Raises DataError. Only `calibrate` can replace the sidecar of `measured` floors."""
    path = sidecar_path(project.evals, suite.name)
    command = fix_command("calibrate" if measured else "record", project, suite)
    return parse_sidecar(read_or_none(path), shown(path, project.root), suite.name, command)


def parse_sidecar(content: bytes | None, file: str, suite: str, command: str) -> Sidecar:
    if content is None:
        raise _stale(file, "is missing", command)
    content = content.removeprefix(_BOM)
    try:
        _refuse_newer(content, file)
        sidecar = msgspec.json.decode(content, type=Sidecar)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _stale(file, f"is damaged ({error})", command) from None
    if sidecar.seal != _seal(content):
        raise _stale(file, "was edited after floorline wrote it", command)
    if sidecar.suite != suite:
        raise _stale(file, f'belongs to the suite "{sidecar.suite}"', command)
    return sidecar


def _refuse_newer(content: bytes, file: str) -> None:
    found = msgspec.json.decode(content, type=_Versioned).format
    if found > FORMAT:
        raise newer_format(file, found, FORMAT)


def load_baseline(project: Project, suite: Suite, *, measured: bool = True) -> Baseline:
    """Raises DataError unless both files are there, just as they were written."""
    path = baseline_path(project.evals, suite.name)
    file, content = shown(path, project.root), read_or_none(path)
    if content is None and not has_baseline(project, suite):
        first = fix_command("calibrate", project, suite)
        raise _stale(file, "is missing, and so is its sidecar", first)
    sidecar = load_sidecar(project, suite, measured=measured)
    command = fix_command("record", project, suite)
    if content is None:
        raise _stale(file, "is missing", command)
    content = content.removeprefix(_BOM).replace(b"\r\n", b"\n")
    if _digest(content) != sidecar.baseline:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            _refuse_newer(content.partition(b"\n")[0], file)
        raise _stale(file, "was edited or cut short: its digest is not the sidecar's", command)
    try:
        return _baseline(sidecar, msgspec.json.Decoder(_Line).decode_lines(content))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise _stale(file, f"is damaged ({error})", command) from None


def _baseline(sidecar: Sidecar, lines: list[_Line]) -> Baseline:
    runs = [Run({}, "baseline", origin) for origin in sidecar.runs]
    for line in lines:
        for run, trials in zip(runs, line.runs, strict=True):
            if trials != []:
                run.records[line.id] = trials if isinstance(trials, list) else [trials]
    return Baseline(sidecar, {line.id: line.input for line in lines}, runs)


def _stale(file: str, problem: str, command: str) -> DataError:
    return DataError(
        "stale-baseline",
        problem,
        file=file,
        remedy=f"Restore it from git, or run `{command}` and commit what it writes.",
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal(content: bytes) -> str:
    """Over the parsed document, so that a formatter may lay it out anew."""
    return digest(msgspec.json.decode(content) | {"seal": ""})


def check_destination(evals: Path, suite: str, root: Path) -> None:
    """Refuse to replace a file of the user's that happens to have a baseline's name."""
    sidecar = sidecar_path(evals, suite)
    if _is_ours(sidecar):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            _refuse_newer(sidecar.read_bytes().removeprefix(_BOM), shown(sidecar, root))
    for path in () if _is_ours(sidecar) else (baseline_path(evals, suite), sidecar):
        if path.exists() and path.stat().st_size and not _is_ours(path):
            raise DataError(
                "would-overwrite",
                "is already there, and floorline did not write it",
                file=shown(path, root),
                remedy="Move it, or set `dir` in floorline.toml to a folder of floorline's own.",
            )


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = b"".join(file.read(4096).split())
    except OSError:
        return False
    return b'"floorline":"provenance"' in start or b'{"format":1,"id":' in start


def files_of(baseline: Baseline, evals: Path) -> dict[Path, bytes]:
    """The two files' contents. The same runs always give the same bytes."""
    lines = []
    for case, given in sorted(baseline.inputs.items()):
        trials = [run.records.get(case, []) for run in baseline.runs]
        lines.append(
            _encode(_Line(FORMAT, case, given, [t[0] if len(t) == 1 else t for t in trials]))
        )
    content = b"\n".join(lines) + b"\n"
    sidecar = msgspec.structs.replace(baseline.sidecar, baseline=_digest(content))
    sidecar.seal = _seal(_encode(sidecar))
    return {
        baseline_path(evals, sidecar.suite): content,
        sidecar_path(evals, sidecar.suite): _laid_out(msgspec.to_builtins(sidecar), 0) + b"\n",
    }


def _laid_out(value: object, depth: int) -> bytes:
    """Indented JSON in which a case, a tally or a run takes one line."""
    pad = b"\n" + b"  " * (depth + 1)
    if isinstance(value, dict) and value:
        items = (
            _encode(key) + b": " + (_laid_out(inner, depth + 1) if depth < 2 else _encode(inner))
            for key, inner in value.items()
        )
        return b"{" + pad + (b"," + pad).join(items) + pad[:-2] + b"}"
    if isinstance(value, list) and value:
        return b"[" + pad + (b"," + pad).join(map(_encode, value)) + pad[:-2] + b"]"
    return _encode(value)
