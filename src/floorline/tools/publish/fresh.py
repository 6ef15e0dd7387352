"""Running a generator with its outputs out of the way, and comparing what it makes."""

import contextlib
import difflib
import itertools
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError, UsageError
from floorline.files import SCRATCH, shown, writing
from floorline.model.findings import Finding
from floorline.runs.job import Log
from floorline.runs.process import (
    Chatter,
    Processes,
    background,
    drain,
    ended_how,
    interruptible,
    pour,
)
from floorline.tools.publish.stash import Stash, StashStore, recovery_command

MOST_BYTES = 1 << 30
_DIFF_LINES = 12


@dataclass(frozen=True)
class Generator:
    """`command` is a list of arguments, or text for the shell. What it prints goes to `log`."""

    command: str | Sequence[str]
    timeout: float | None
    log: Log | None


def regenerate(
    named: Sequence[Path], generator: Generator, here: Path
) -> tuple[list[Finding], int]:
    """What is wrong with the named files and folders, and how many files they hold."""
    store = StashStore.at(here)
    stash = Stash(store)
    with contextlib.closing(Processes(recovery_command(here))) as processes:
        with store.locked():
            findings, held = store.recover()
            stash.keep(_originals(named, here), held)
        try:
            with interruptible():
                for path in stash.originals:
                    with writing(path, here):
                        path.unlink()
                _run(generator, here, processes)
                findings += _compare(stash.originals, _files_in(named), here)
        except DataError as error:
            findings.append(Finding.from_error(error))
        finally:
            with _uninterruptible():
                added = set(_files_in(named)).difference(stash.originals)
                stash.restore()
                for path in added:
                    with contextlib.suppress(OSError):
                        path.unlink()
    return findings, len(stash.originals)


def _files_in(named: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for path in named:
        if path.is_file():
            found.append(path)
        for folder, folders, names in os.walk(path):
            folders[:] = set(folders) - {".git", SCRATCH, "__pycache__"}
            inside = (Path(folder, name) for name in names if name != ".git")
            found += (file for file in inside if file.is_file() and not file.is_symlink())
    return sorted(set(found))


def _originals(named: Sequence[Path], here: Path) -> list[Path]:
    for path in named:
        if here.resolve().is_relative_to(path) or ".git" in Path(shown(path, here)).parts:
            raise UsageError(
                "not-generated",
                f"{shown(path, here)} contains the working folder or git's own files",
                remedy="Name only the files or folders that the command generates.",
            )
        if not _files_in([path]):
            raise DataError(
                "nothing-to-compare",
                "contains no file" if path.exists() else "does not exist",
                file=shown(path, here),
                remedy="Generate it and commit it first, or correct the path.",
            )
    files = _files_in(named)
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise DataError(
            "too-large",
            f"the files are larger than the limit of {MOST_BYTES >> 30} GiB in all",
            remedy="Check them a few at a time.",
        )
    return files


def _run(generator: Generator, here: Path, processes: Processes) -> None:
    chatter = Chatter(generator.log)
    try:
        process = processes.start(generator.command, here, None, merged=True)
    except (OSError, ValueError) as error:
        raise _failed(f"could not be started: {getattr(error, 'strerror', error)}") from error
    reader = background(drain, process.stdout, chatter.take)
    try:
        pour(process.stdin, [])
        if code := process.wait(generator.timeout):
            raise _failed(ended_how(code))
    except subprocess.TimeoutExpired:
        raise _failed(f"was still running after {generator.timeout:g} s") from None
    finally:
        processes.end(process)
        reader.join(2)
        chatter.flush()


def _failed(how: str) -> DataError:
    return DataError(
        "generator-failed",
        f"the command {how}, so nothing was compared",
        remedy="Fix the command. It must work when the files that it generates are absent.",
    )


def _compare(originals: dict[Path, bytes], made: list[Path], here: Path) -> Iterator[Finding]:
    for path in sorted({*originals, *made}):
        name = shown(path, here)
        if not path.is_file():
            yield Finding.unjudged(
                "not-regenerated",
                f"{name}: the command did not write it",
                "Check that the command writes this path. If nothing does any more, delete it.",
                file=name,
            )
        elif path not in originals:
            yield _out_of_date(name, "the command writes it, but it is not in the checkout")
        else:
            with writing(path, here), path.open("rb") as file:
                old, new = _lines(originals[path]), _lines(file.read(MOST_BYTES + 1))
            if old != new:
                yield _difference(name, old, new)


def _lines(content: bytes) -> list[bytes]:
    """Text is split at either line end, so that a Windows checkout agrees. Binary stays whole."""
    return [content] if b"\0" in content else content.replace(b"\r\n", b"\n").split(b"\n")


def _difference(name: str, old: list[bytes], new: list[bytes]) -> Finding:
    if b"\0" in old[0] or b"\0" in new[0]:
        return _out_of_date(name, "the command now writes other bytes")
    first = next(n for n, pair in enumerate(itertools.zip_longest(old, new)) if len({*pair}) > 1)
    before, after = (
        [line[:160].decode(errors="replace") for line in lines[first : first + 200]]
        for lines in (old, new)
    )
    diff = list(difflib.unified_diff(before, after, n=0))[2:]
    changed = [line for line in diff if not line.startswith("@@")][:_DIFF_LINES]
    return _out_of_date(name, "the command now writes something else", first + 1, changed)


def _out_of_date(
    name: str, what: str, line: int | None = None, details: Sequence[str] = ()
) -> Finding:
    return Finding.worse(
        "out-of-date",
        f"{name}:{line}: {what}" if line else f"{name}: {what}",
        "Run the command yourself and commit what it writes.",
        file=name,
        line=line,
        details=details,
    )


@contextlib.contextmanager
def _uninterruptible() -> Iterator[None]:
    """A second Ctrl-C must not cut the restoring short."""
    numbers = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, signal.SIG_IGN) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
