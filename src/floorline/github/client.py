"""The one client of GitHub's REST API."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import msgspec

from floorline.runs.http import TooLarge, fetch

if TYPE_CHECKING:
    import httpx

_SECONDS = 20
_MOST_BYTES = 64 << 20
_MOST_PAGES = 50


class GitHubError(Exception):
    """What came instead of an answer. It never contains the token. `status` is the HTTP status."""

    def __init__(self, what: str, status: int | None = None) -> None:
        super().__init__(what)
        self.status = status


class NoAnswer(GitHubError):
    """No whole reply came, or not one that can be read. `cause` is the kind of failure."""

    def __init__(self, error: Exception) -> None:
        self.cause = type(error).__name__
        super().__init__(f"no answer ({self.cause})")


@dataclass(frozen=True)
class Reply:
    """`next` is the address of the next page, if there is one."""

    value: Any
    next: str


class Client:
    """Use it in a `with` block. `seconds` covers a whole request, with its redirects and body."""

    def __init__(self, api: str, token: str, seconds: float = _SECONDS) -> None:
        self._api, self._seconds = api.rstrip("/"), seconds
        self._headers = {"Accept": "application/vnd.github+json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.encode('ascii', 'replace').decode()}"
        self._http: httpx.Client | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._http:
            self._http.close()

    def request(self, method: str, path: str, body: object = None, shape: Any = Any) -> Reply:
        """The reply's JSON is decoded as `shape`. Raises GitHubError.

        Only a GET is redirected, since a redirect can turn a write into a read that succeeds.
        """
        import httpx

        failures = (httpx.HTTPError, httpx.InvalidURL, msgspec.MsgspecError, TooLarge)
        try:
            self._http = self._http or httpx.Client(headers=self._headers, timeout=self._seconds)
            url, follow = self._api + path, method == "GET"
            call = self._http.stream(method, url, json=body, follow_redirects=follow)
            reply, content = fetch(call, self._seconds, _MOST_BYTES)
            if not reply.is_success:
                raise GitHubError(f"HTTP {reply.status_code}", reply.status_code)
            value = msgspec.json.decode(content, type=shape)
        except (*failures, OSError, ValueError, RecursionError) as error:
            raise NoAnswer(error) from None
        return Reply(value, reply.links.get("next", {}).get("url", ""))

    def pages(self, path: str) -> Iterator[Any]:
        """The JSON of each page, following GitHub's links. Raises GitHubError."""
        for _ in range(_MOST_PAGES):
            reply = self.request("GET", path)
            yield reply.value
            if not reply.next:
                return
            if not reply.next.startswith(f"{self._api}/"):  # the token stays at home
                break
            path = reply.next.removeprefix(self._api)
        raise GitHubError("too many pages, or a link to another host")
