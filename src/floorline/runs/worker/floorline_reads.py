"""Logs the files that this Python opens. Part of the worker: standard library only.

Each entry is on disk before the file is opened, so the log is complete even if the process dies. It
is a line of fields separated by NUL: the kind, the path, and the file and line of the module-level
statement that was running, if any.
"""
# pathlib is slow to import.
# ruff: noqa: PTH100, PTH110

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "FLOORLINE_READS"
READ, WRITTEN, EITHER, LISTED = "read", "written", "either", "listed"
_LIBRARY = os.__file__[: -len("os.py")]
_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND
_logged: set[tuple[str, ...]] = set()
_log = ""


def is_installed(path: str) -> bool:
    return "-packages" + os.sep in path or path.startswith(_LIBRARY)


def watch() -> None:
    """Start logging to the file that the environment names, unless that has been done."""
    global _log
    if not _log and os.environ.get(VARIABLE) and hasattr(sys, "addaudithook"):
        _log = os.environ[VARIABLE]
        sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        try:  # noqa: SIM105 (contextlib is slow to import)
            _EVENTS[event](*arguments)
        except (OSError, TypeError, ValueError):  # no path, or one that the call will refuse too
            pass


def _opened(path: Any, mode: str | None, flags: int) -> None:
    if flags & _WRITES:
        _note(WRITTEN, path)
    elif mode is not None or os.path.exists(path):  # `os.open` may start from another folder
        _note(EITHER if flags & os.O_RDWR else READ, path)


def _connected(database: Any) -> None:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        name = unquote(urlsplit(name).path)
    if os.path.exists(name):
        _note(EITHER, name)


def _listed(path: Any) -> None:
    """Python itself lists every folder that it imports from."""
    is_import = sys._getframe(2).f_code.co_filename.startswith("<frozen importlib")
    if not is_import and os.fsdecode(path) not in sys.path:
        _note(LISTED, path)


def _note(kind: str, path: Any) -> None:
    name = os.fsdecode(path)
    if name == _log or name.startswith("<") or is_installed(name):
        return
    entry = (kind, os.path.abspath(name), *_statement())
    if entry not in _logged and "\n" not in name and "\0" not in name:
        log = os.open(_log, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
        try:
            os.write(log, os.fsencode("\0".join(entry)) + b"\n")
        finally:
            os.close(log)
        _logged.add(entry)


def _statement() -> tuple[str, str]:
    frame: Any = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        is_own = not is_installed(code.co_filename) and not code.co_filename.startswith("<")
        if code.co_name == "<module>" and is_own and frame.f_back is not None:
            return code.co_filename, str(frame.f_lineno)
        frame = frame.f_back
    return "", ""


_EVENTS: dict[str, Any] = {
    "open": _opened,
    "exec": lambda code: _note(READ, getattr(code, "co_filename", None)),  # also from bytecode
    "import": lambda name, file, *_: _note(READ, file),
    "ctypes.dlopen": lambda name: _opened(name, None, 0),
    "sqlite3.connect": _connected,
    "os.rename": lambda old, new, *_: _note(WRITTEN, new),
    "os.listdir": _listed,
    "os.scandir": _listed,
}
