"""Pausing the garbage collector while many long-lived objects are made."""

import contextlib
import gc
from collections.abc import Iterator

_until_exit: list[object] = []


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Rows have no reference cycles, and collecting would take longer than reading them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def rarely() -> Iterator[None]:
    """For work that may make cycles, and beside them a great many rows that live on."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 1_000_000), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def exit_is_near() -> None:
    """For a process that ends with this command: from now on `leave_to_exit` keeps its objects
    alive.
    """
    gc.disable()
    _until_exit.append(_until_exit)  # a cycle, so that not even the interpreter's end frees it


def leave_to_exit(value: object) -> None:
    """Freeing a million rows one by one takes half as long as reading them."""
    if _until_exit:
        _until_exit.append(value)
