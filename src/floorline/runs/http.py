"""One HTTP call: its deadline, the limits on its reply, and what a failure means."""

import contextlib
import functools
import math
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

import msgspec

from floorline.formats.table import DEPTH, is_too_deep
from floorline.model.cases import Record
from floorline.runs.process import background
from floorline.runs.secrets import Redactor
from floorline.runs.targets.base import Halt, Transient

GRACE = 0.5
"""Seconds in which the client's own timeout, which says more, can come first."""

R = TypeVar("R", bound="Streamed")

HOPELESS = 10
"""The run stops after so many answers of 403, 404 or the like, if no call has worked yet."""

_NO_MONEY = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "billing_error",
    "billing_hard_limit_reached",
}
_NO_MONEY_WORDS = ("usage limit", "spend limit", "spending limit", "credit balance")
_BAD_KEY = {
    *("invalid_api_key", "authentication_error", "permission_error"),
    *("API_KEY_INVALID", "API_KEY_EXPIRED", "UNAUTHENTICATED"),
    *("UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException"),
}
_BAD_KEY_WORDS = re.compile(
    r"valid api key|incorrect api key|api key (?:not valid|expired|is invalid|is valid)"
    r"|security token included in the request is",
    re.IGNORECASE,
)
"""Gemini and xAI refuse a key with HTTP 400, and Bedrock with 403."""
_IN_FLIGHT = "openrouter_in_flight_budget"
_STATUS_OF_TAG = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
}


class Streamed(Protocol):
    """A reply from httpx or from an SDK, whose body is still to be read."""

    def iter_bytes(self) -> Iterator[bytes]: ...


class TooLarge(Exception):
    def __init__(self, most: int) -> None:
        super().__init__(f"the reply is larger than {most:,} bytes")


Arrival = tuple[float, bytes]
"""A piece of a reply, and the `time.monotonic()` at which it came."""


def fetch(
    request: contextlib.AbstractContextManager[R],
    seconds: float,
    most_bytes: int,
    arrivals: list[Arrival] | None = None,
) -> tuple[R, bytes]:
    """Make a request by entering it, and read its reply, all within one deadline.

    A client's own timeout starts again with each byte, so a slow stream would never time out.
    Raises TooLarge, TimeoutError or what the request raises. A late call is left to end by itself.
    `arrivals` is given each piece of the reply.
    """
    deadline = time.monotonic() + seconds
    result: Future[tuple[R, bytes]] = Future()

    def call() -> None:
        try:
            with request as reply:
                body = _read_body(reply, most_bytes, deadline, [] if arrivals is None else arrivals)
            result.set_result((reply, body))
        except BaseException as error:
            result.set_exception(error)

    _threads_of(os.getpid()).start(call)
    return result.result(seconds + GRACE)


class _Threads:
    """Daemon threads that wait a second for more work, which is cheaper than starting new ones.

    ThreadPoolExecutor will not do: a call that was given up would keep the program from exiting.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, call: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            background(self._serve)
        self._calls.put(call)

    def _serve(self) -> None:
        while True:
            try:
                self._calls.get(timeout=1)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


@functools.cache
def _threads_of(pid: int) -> _Threads:
    """A forked process has none of its parent's threads."""
    return _Threads()


def _read_body(reply: Streamed, most_bytes: int, deadline: float, arrivals: list[Arrival]) -> bytes:
    size = 0
    for chunk in reply.iter_bytes():
        size, now = size + len(chunk), time.monotonic()
        arrivals.append((now, chunk))
        if size > most_bytes:
            raise TooLarge(most_bytes)
        if now > deadline:
            raise TimeoutError
    return b"".join(chunk for _, chunk in arrivals)


def decoded(content: bytes, charset: str | None = None) -> str:
    """In UTF-8, unless the server names another encoding that exists."""
    try:
        text = content.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):
        text = content.decode("utf-8", "replace")
    return text.removeprefix("\ufeff")


def json_value(text: str) -> Any:
    """Raises ValueError for what is not JSON, or is nested too deeply to be stored."""
    with contextlib.suppress(RecursionError):
        value = msgspec.json.decode(text)
        if not is_too_deep([value]):
            return value
    raise ValueError(f"it is nested more than {DEPTH} deep")


class RenderError(Exception):
    """A template does not fit this case's input, so no call was made."""


class Faults:
    """Classifies one endpoint's failures. Each method returns an errored record, or raises."""

    def __init__(self, redactor: Redactor, credential: str) -> None:
        self._redactor = redactor
        self._credential = credential
        self._has_worked = False
        self._turned_away = 0

    def worked(self) -> None:
        self._has_worked = True

    def errored(self, reason: str, used: Record | None = None) -> Record:
        """Secrets are hidden before the reason is cut short, which could leave half of one."""
        text = " ".join(self._redactor.text(reason).split())
        text = text if len(text) <= 400 else f"{text[:397]}..."
        return msgspec.structs.replace(used or Record(), output=None, error=text)

    def lost(self, error: BaseException, seconds: float) -> Transient:
        """No whole reply came. Unless it never connected, the call may have been billed."""
        kind = type(error).__name__
        if kind.startswith("Connect"):
            return Transient(self.errored(f"could not connect: {error}", _unbilled()))
        if "Timeout" in kind:
            return Transient(self.errored(f"timed out after {seconds:g} s"))
        return Transient(self.errored(f"the connection failed: {kind}: {error}"))

    def refused(self, status: int, headers: Mapping[str, str], content: bytes) -> Record:
        """A status other than 2xx, for which nothing is billed."""
        error = _error_in(content)
        record = self.errored(f"HTTP {status}: {_message(error) or 'no reason given'}", _unbilled())
        return self._sort(status, headers, error, record)

    def inside(self, error: Any, used: Record) -> Record:
        """An error that came with HTTP 200. Its own code is used as the status."""
        error = error if isinstance(error, dict) else {"message": error}
        record = self.errored(f"an error inside HTTP 200: {_message(error)}", used)
        tags = _tags(error)
        statuses = [int(tag) for tag in tags if len(tag) == 3 and tag.isdecimal()]
        statuses += [_STATUS_OF_TAG[tag] for tag in tags & _STATUS_OF_TAG.keys()]
        return self._sort(max(statuses, default=200), {}, error, record)

    def _sort(
        self, status: int, headers: Mapping[str, str], error: dict[str, Any], record: Record
    ) -> Record:
        tags = _tags(error) | {headers.get("x-amzn-errortype", "").partition(":")[0]}
        throttled = status in (429, 529) or _IN_FLIGHT in tags
        if _IN_FLIGHT not in tags:
            self._halt_if_hopeless(status, tags, record.error or "")
        passing = throttled or status in (408, 409) or status >= 500
        if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
            return record
        wait = _retry_after(headers)
        raise Transient(record, _retry_delay(error) if wait is None else wait, throttled)

    def _halt_if_hopeless(self, status: int, tags: set[str], reason: str) -> None:
        then = "then run again with --resume."
        in_words = status == 400 and any(words in reason.lower() for words in _NO_MONEY_WORDS)
        if status == 402 or tags & _NO_MONEY or in_words:
            raise Halt(
                "quota-spent",
                f"the provider's quota or credit is used up ({reason})",
                remedy=f"Add credit or raise the limit, {then}",
            )
        is_about_key = status in (400, 403) and _BAD_KEY_WORDS.search(reason)
        if status == 401 or tags & _BAD_KEY or is_about_key:
            raise Halt(
                "bad-key",
                f"the server refused the key ({reason})",
                remedy=f"Check {self._credential}, {then}",
            )
        if status in (403, 404, 405) or 300 <= status < 400:
            self._turned_away += 1
        if tags & {"model_not_found", "DeploymentNotFound"} or (
            self._turned_away >= HOPELESS and not self._has_worked
        ):
            raise Halt(
                "bad-endpoint",
                f"the server rejects every call ({reason})",
                remedy=f"Check the URL, any model's name and what the key may use, {then}",
            )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds asked for by `retry-after-ms`, else by `Retry-After` as seconds or a date."""
    from email.utils import mktime_tz, parsedate_tz

    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return max(mktime_tz(date) - time.time(), 0.0) if date else None
    except (ValueError, OverflowError):
        return None


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Google puts the wait in the body, as `"retryDelay": "37s"`."""
    delays = (str(detail.get("retryDelay")) for detail in _details(error))
    return next((float(d[:-1]) for d in delays if re.fullmatch(r"\d+(\.\d+)?s", d)), None)


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    details = error.get("details")
    return [item for item in details if isinstance(item, dict)] if isinstance(details, list) else []


def _unbilled() -> Record:
    return Record(cost=0.0, tokens=0)


def _error_in(content: bytes) -> dict[str, Any]:
    text = decoded(content)
    try:
        body = json_value(text)
    except ValueError:
        return {"message": text}
    if isinstance(body, list) and body:  # as Gemini's is
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _message(error: dict[str, Any]) -> str:
    message = error.get("message", error.get("detail", error))
    return message.strip() if isinstance(message, str) else msgspec.json.encode(message).decode()


def _tags(error: dict[str, Any]) -> set[str]:
    """Every field in which some provider names the kind of an error."""
    found = [error.get("type"), error.get("code"), *(d.get("reason") for d in _details(error))]
    found += [error["status"]] if isinstance(error.get("status"), str) else []
    for outer, inner in (("details", "error_code"), ("metadata", "limit_source")):
        if isinstance(error.get(outer), dict):
            found.append(error[outer].get(inner))
    return {str(tag) for tag in found if isinstance(tag, str | int)}
