"""One deadline for a whole call, which no HTTP client offers."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from floorline.running.processes import background

T = TypeVar("T")

GRACE = 0.5
"""Seconds in which the client's own time-out, which says more, can come first."""


def within(seconds: float, call: Callable[..., T], *arguments: object) -> T:
    """What `call` returns or raises, or TimeoutError. A late call is left to end by itself."""
    outcome: Future[T] = Future()

    def make() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    background(make)
    return outcome.result(seconds + GRACE)
