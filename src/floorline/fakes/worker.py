"""A worker that follows a script of cues."""

import math
import threading
import time
from typing import Any, NamedTuple

_DEFAULTS = {"reply": "ok", "fail": "the worker failed on cue", "stall": 3600.0}


class WorkerFailed(RuntimeError):
    """The cue was `fail`."""


class Cue(NamedTuple):
    action: str
    value: Any


def cue_in(given: object) -> Cue:
    """`"reply"`, `"reply:TEXT"` or `{"reply": VALUE}`, and likewise `fail` and `stall`."""
    action: object = None
    value: Any = None
    if isinstance(given, str):
        action, colon, value = given.partition(":")
        value = value if colon else _DEFAULTS.get(given)
    elif isinstance(given, dict) and len(given) == 1:
        [(action, value)] = given.items()
    if not isinstance(action, str) or action not in _DEFAULTS:
        raise ValueError(
            f"{given!r} is not a cue: write reply[:TEXT], fail[:TEXT] or stall[:SECONDS]"
        )
    return Cue(action, _seconds(value) if action == "stall" else value)


def _seconds(value: Any) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 <= seconds <= 1e6:
        raise ValueError(f"a stall takes a number of seconds up to 1,000,000, not {value!r}")
    return seconds


class Worker:
    """Each call takes the next cue, and the last cue repeats. `requests` holds what it was sent.

    A stall never replies: it raises TimeoutError when its time is up, or on `release()`.
    """

    def __init__(self, *cues: object) -> None:
        self.cues = [cue_in(cue) for cue in cues or ("reply",)]
        self.requests: list[Any] = []
        self._lock = threading.Lock()
        self._released = threading.Event()

    def __call__(self, request: Any = None) -> Any:
        cue = self._next(request)
        if cue.action == "stall":
            self._released.wait(cue.value)
        return _outcome(cue)

    async def acall(self, request: Any = None) -> Any:
        """The same for asyncio, where cancelling the task also ends a stall."""
        import asyncio

        cue = self._next(request)
        until = time.monotonic() + (cue.value if cue.action == "stall" else 0)
        while time.monotonic() < until and not self._released.is_set():
            await asyncio.sleep(0.01)
        return _outcome(cue)

    def release(self) -> None:
        """End every stall, now and to come, so that the threads that wait in one can finish."""
        self._released.set()

    def _next(self, request: Any) -> Cue:
        with self._lock:
            self.requests.append(request)
            return self.cues[min(len(self.requests), len(self.cues)) - 1]


def _outcome(cue: Cue) -> Any:
    if cue.action == "fail":
        raise WorkerFailed(cue.value)
    if cue.action == "stall":
        raise TimeoutError("the worker stalled on cue")
    return cue.value
