"""Posting to one URL, over one kept connection.

An httpx client spends about a millisecond of CPU a call, four times what http.client does, and so
limits a fast service to a thousand calls a second. It is used only for what http.client lacks:
proxies, and a password in the URL. Both ways raise httpx's errors.
"""

import contextlib
import http.client
import selectors
import socket
import ssl
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial

import httpx

from floorline.running.live.environment import network_settings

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
