"""Importing a user's grader into the judging process, and keeping that process safe from it."""

import contextlib
import importlib
import importlib.util
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, TextIO

from floorline.errors import DataError, UsageError, suggest
from floorline.graders.registry import BUILT_IN
from floorline.model.escaping import log_line

ENTRY_POINTS = "floorline.graders"
_STDOUT, _STDERR = 1, 2
_OURS: set[str] = set()
"""The modules that were imported from a project, which the next project must not inherit."""


def _refuse_exit(code: int) -> NoReturn:
    raise SystemExit(code)


class _Aside(io.TextIOBase):
    """Stands in for stdout and stderr, and passes each line on to stderr as plain text."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO | None) -> None:
        self._stream, self.rest = stream, ""

    def fileno(self) -> int:
        return _STDERR

    def write(self, text: str) -> int:
        *lines, self.rest = (self.rest + text).split("\n")
        if lines and self._stream is not None:
            with contextlib.suppress(OSError, ValueError):
                self._stream.write("".join(f"{log_line(line)}\n" for line in lines))
        return len(text)


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """What the code prints goes to stderr, and `os._exit` raises instead of ending the gate."""
    kept, aside = (sys.stdout, sys.stderr, os._exit), _Aside(sys.stderr)
    sys.stdout = sys.stderr = aside
    os._exit = _refuse_exit  # type: ignore[assignment]
    stdout = _divert_stdout()
    try:
        yield
    except (Exception, SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # such as pytest.fail, or a cancelled task
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
    finally:
        if stdout is not None:
            os.dup2(stdout, _STDOUT)
            os.close(stdout)
        sys.stdout, sys.stderr, os._exit = kept
        aside.write("\n" * bool(aside.rest))


def _divert_stdout() -> int | None:
    """Send what child processes print to stderr. Gives a descriptor for the real stdout."""
    try:
        os.fstat(_STDERR)
        stdout = os.dup(_STDOUT)
    except OSError:
        return None
    os.dup2(_STDERR, _STDOUT)
    return stdout


def reference(name: str) -> str:
    """`module:Name` for a grader that is named so already, or by an entry point."""
    if ":" in name:
        return name
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        raise UsageError(
            "bad-grader",
            f'there is no grader "{name}"',
            remedy=f'{suggest(name, [*BUILT_IN, *installed])} Name your own as "module:Name".',
        )
    return installed[name]


def imported(name: str, root: Path) -> Any:
    module, _, attribute = reference(name).rpartition(":")
    try:
        with shielded(), _from_project(root):
            found = _module(module, root)
            for part in attribute.split("."):
                found = getattr(found, part)
    except (Exception, SystemExit) as error:
        cause = str(error).replace(f"{root}{os.sep}", "")
        raise DataError(
            "grader-failed",
            f'the grader "{name}" cannot be imported: {type(error).__name__}: {cause}',
            remedy="A grader runs in floorline's own environment, from the project's folder or "
            "its src/. Correct the name, or install what it needs there.",
        ) from error
    return found


def _module(name: str, root: Path) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"_grader_{Path(name).stem}", root / name)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _from_project(root: Path) -> Iterator[None]:
    """Import from `root` first, afresh, and with no bytecode that a quick edit could outlive."""
    for name in _OURS:
        sys.modules.pop(name, None)
    _OURS.clear()
    folders = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]
    before, writes = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes
        for name in sys.modules.keys() - before:
            module = vars(sys.modules[name])
            home = str(module.get("__file__") or next(iter(module.get("__path__") or ()), ""))
            is_local = home.startswith(str(root)) and "site-packages" not in home
            if is_local and not name.startswith("floorline"):
                _OURS.add(name)
