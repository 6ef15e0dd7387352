"""One HTTP call: its deadline, the limits on its reply, and what a failure means."""

import contextlib
import http.client
import math
import selectors
import socket
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import httpx
import msgspec

from floorline.formats.table import DEPTH, is_too_deep
from floorline.model.cases import Record
from floorline.runs.process import background
from floorline.runs.secrets import Redactor, network_settings
from floorline.runs.targets.base import Halt, Transient

# Posting to one URL, over one kept connection.
#
# An httpx client spends about a millisecond of CPU a call, four times what http.client does, and so
# limits a fast service to a thousand calls a second. It is used only for what http.client lacks:
# proxies, and a password in the URL. Both ways raise httpx's errors.

_CHUNK = 1 << 16


class Direct:
    def __init__(
        self, url: httpx.URL, headers: httpx.Headers, tls: ssl.SSLContext, seconds: float
    ) -> None:
        host, is_secure = url.raw_host.decode(), url.scheme == "https"
        self._path, self._headers = url.raw_path.decode(), dict(headers.raw)
        self._connection = (
            http.client.HTTPSConnection(host, url.port or 443, timeout=seconds, context=tls)
            if is_secure
            else http.client.HTTPConnection(host, url.port or 80, timeout=seconds)
        )

    @contextlib.contextmanager
    def post(self, body: bytes) -> Iterator[httpx.Response]:
        connection = self._connect()
        try:
            connection.request("POST", self._path, body, self._headers)  # type: ignore[arg-type]
            with connection.getresponse() as reply:
                yield httpx.Response(reply.status, headers=_headers(reply), content=_chunks(reply))
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | http.client.HTTPException):
                kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ReadError
                raise kind(str(error) or type(error).__name__) from None
            raise

    def _connect(self) -> http.client.HTTPConnection:
        """A kept connection with something to read is one that the server has since closed."""
        connection = self._connection
        if connection.sock is not None:
            with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
                selector.register(connection.sock, selectors.EVENT_READ)
                if selector.select(0):
                    self.close()
        if connection.sock is None:
            try:
                connection.connect()
            except (OSError, UnicodeError) as error:
                self.close()
                raise httpx.ConnectError(str(error)) from None
        return connection

    def close(self) -> None:
        """Also wakes a call that is waiting for a reply, which would otherwise hold this up."""
        if (sock := self._connection.sock) is not None:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._connection.close()


def _headers(reply: http.client.HTTPResponse) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), text.encode("latin-1")) for name, text in reply.getheaders()]


def _chunks(reply: http.client.HTTPResponse) -> Iterator[bytes]:
    while chunk := reply.read1(_CHUNK):
        yield chunk
    if reply.length:
        raise http.client.IncompleteRead(b"", reply.length)


class ThroughHttpx:
    def __init__(
        self, url: httpx.URL, headers: httpx.Headers, tls: ssl.SSLContext, seconds: float
    ) -> None:
        self._url = url
        with network_settings():
            self._client = httpx.Client(headers=headers, verify=tls, timeout=seconds)

    def post(self, body: bytes) -> contextlib.AbstractContextManager[httpx.Response]:
        self._client.cookies.clear()  # one case's session must not reach the next
        return self._client.stream("POST", self._url, content=body)

    def close(self) -> None:
        self._client.close()


Line = Direct | ThroughHttpx


def lines_to(url: httpx.URL, headers: httpx.Headers, seconds: float) -> Callable[[], Line]:
    """What opens a line. Each serves one call at a time."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if url.scheme == "https":  # loading the certificates takes a while
        with network_settings():
            tls = httpx.create_ssl_context()
    is_proxied = {url.scheme, "all"} & urllib.request.getproxies().keys()
    return partial(
        ThroughHttpx if is_proxied or url.userinfo else Direct, url, headers, tls, seconds
    )


# Reading a reply's body within a size, a depth and a deadline.


class TooLarge(Exception):
    def __init__(self, most: int) -> None:
        super().__init__(f"the reply is larger than {most:,} bytes")


def read_body(chunks: Iterable[bytes], most: int, deadline: float) -> bytes:
    """A client's own time-out starts again with each byte, so a trickle would never trip it.

    `deadline` is on the `time.monotonic` clock. Raises TooLarge or TimeoutError.
    """
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > most:
            raise TooLarge(most)
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(body)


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


# One deadline for a whole call, which no HTTP client offers.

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


# What a failed call means: try again, give up on the case, or stop the run.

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
_BAD_KEY = {"invalid_api_key", "authentication_error", "permission_error"}
_IN_FLIGHT = "openrouter_in_flight_budget"
_STATUS_OF_TAG = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
}


class RenderError(Exception):
    """A template does not fit this case's input, so no call was made."""


class Faults:
    """Sorts one endpoint's failures. Each method returns an errored record, or raises."""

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
        """An error that came with HTTP 200. Its own code stands in for the status."""
        error = error if isinstance(error, dict) else {"message": error}
        record = self.errored(f"an error inside HTTP 200: {_message(error)}", used)
        tags = _tags(error)
        statuses = [int(tag) for tag in tags if len(tag) == 3 and tag.isdecimal()]
        statuses += [_STATUS_OF_TAG[tag] for tag in tags & _STATUS_OF_TAG.keys()]
        return self._sort(max(statuses, default=200), {}, error, record)

    def _sort(
        self, status: int, headers: Mapping[str, str], error: dict[str, Any], record: Record
    ) -> Record:
        tags = _tags(error)
        throttled = status in (429, 529) or _IN_FLIGHT in tags
        if _IN_FLIGHT not in tags:
            self._halt_if_hopeless(status, tags, record.error or "")
        passing = throttled or status in (408, 409) or status >= 500
        if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
            return record
        raise Transient(record, _retry_after(headers), throttled)

    def _halt_if_hopeless(self, status: int, tags: set[str], reason: str) -> None:
        then = "then run again with --resume."
        in_words = status == 400 and any(words in reason.lower() for words in _NO_MONEY_WORDS)
        if status == 402 or tags & _NO_MONEY or in_words:
            raise Halt(
                "quota-spent",
                f"the provider's quota or credit is spent ({reason})",
                remedy=f"Add credit or raise the limit, {then}",
            )
        if status == 401 or tags & _BAD_KEY:
            raise Halt(
                "bad-key",
                f"the server refused the key ({reason})",
                remedy=f"Check {self._credential}, {then}",
            )
        if status in (403, 404, 405) or 300 <= status < 400:
            self._turned_away += 1
        if "model_not_found" in tags or (self._turned_away >= HOPELESS and not self._has_worked):
            raise Halt(
                "bad-endpoint",
                f"the server turns every call away ({reason})",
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


def _unbilled() -> Record:
    return Record(cost=0.0, tokens=0)


def _error_in(content: bytes) -> dict[str, Any]:
    text = decoded(content)
    try:
        body = json_value(text)
    except ValueError:
        return {"message": text}
    error = body.get("error") or body if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _message(error: dict[str, Any]) -> str:
    message = error.get("message", error.get("detail", error))
    return message.strip() if isinstance(message, str) else msgspec.json.encode(message).decode()


def _tags(error: dict[str, Any]) -> set[str]:
    """Every field in which some provider names the kind of an error."""
    found = [error.get("type"), error.get("code")]
    for outer, inner in (("details", "error_code"), ("metadata", "limit_source")):
        if isinstance(error.get(outer), dict):
            found.append(error[outer].get(inner))
    return {str(tag) for tag in found if isinstance(tag, str | int)}
