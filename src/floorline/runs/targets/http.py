"""The target that posts each input to a URL."""

import contextlib
import json
import queue
import re
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import httpx
import msgspec

from floorline.errors import DataError
from floorline.formats.paths import follow, steps
from floorline.model.cases import Case, Record
from floorline.model.targets import HttpSpec
from floorline.runs import secrets
from floorline.runs.http import Faults, RenderError, TooLarge, decoded, fetch, json_value
from floorline.runs.job import Job
from floorline.runs.secrets import Redactor
from floorline.runs.targets.base import Target
from floorline.version import __version__

Builder = Callable[[Any], Any]

_STRING_OR_EXPRESSION = re.compile(r'"(?:[^"\\]|\\.)*"|\{\{(.+?)(?:\|\s*tojson\s*)?\}\}', re.DOTALL)
_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",  # so that `max_bytes` bounds the memory used
    "content-type": "application/json",
    "user-agent": f"floorline/{__version__}",
}


class Clients:
    """Posts to one URL. Each call in flight has a client, and so a kept connection, to itself:
    one shared pool slows as connections grow."""

    def __init__(self, url: httpx.URL, headers: httpx.Headers, seconds: float) -> None:
        self._url, self._headers, self._seconds = url, headers, seconds
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if url.scheme == "https":  # loading the certificates takes a while
            with secrets.network_settings():
                self._tls = httpx.create_ssl_context()
        # httpx refuses a proxy that it cannot use even when that proxy is for another scheme.
        self._is_proxied = bool({url.scheme, "all"} & urllib.request.getproxies().keys())
        self._all: list[httpx.Client] = []
        self._idle: queue.SimpleQueue[httpx.Client] = queue.SimpleQueue()

    def post(self, body: bytes) -> contextlib.AbstractContextManager[httpx.Response]:
        """Takes a client now, so that building one is no part of the call's time."""
        return self._stream(self._take(), body)

    def close(self) -> None:
        for client in self._all:
            client.close()

    def _take(self) -> httpx.Client:
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        with secrets.network_settings():
            client = httpx.Client(
                verify=self._tls,
                timeout=self._seconds,
                trust_env=self._is_proxied,
            )
        self._all.append(client)
        return client

    @contextlib.contextmanager
    def _stream(self, client: httpx.Client, body: bytes) -> Iterator[httpx.Response]:
        """The client is free again only when the call ends, which may be after it was given up."""
        # Not `client.stream`, which would send one case's cookies with the next, and is slower.
        request = httpx.Request("POST", self._url, headers=self._headers, content=body)
        request.extensions["timeout"] = client.timeout.as_dict()
        try:
            with contextlib.closing(client.send(request, stream=True)) as reply:
                yield reply
        except UnicodeError as error:  # a host name that cannot be looked up, such as a..b
            raise httpx.ConnectError(str(error)) from None
        finally:
            client.cookies.clear()
            self._idle.put(client)


class HttpTarget(Target):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.suite.target, HttpSpec)
        self._spec = job.suite.target
        env = secrets.environment_of(job)
        url = httpx.URL(secrets.url_from(self._spec.http, env, "http"))
        headers = httpx.Headers(_HEADERS)
        headers.update(secrets.headers_from(self._spec.headers, env))
        self._body = body_builder(self._spec.body, job.suite.args)
        self._faults = Faults(Redactor(job), "the target's `headers`")
        self._clients = Clients(url, headers, job.suite.seconds_per_case)

    def answer(self, case: Case) -> Record:
        try:
            body = msgspec.json.encode(self._body(case.input))
        except (RenderError, UnicodeEncodeError) as error:
            return Record(error=str(error), cost=0.0)
        seconds, request = self.job.suite.seconds_per_case, self._clients.post(body)
        started = time.monotonic()
        try:
            reply, content = fetch(request, seconds, self._spec.max_bytes)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._faults.lost(error, seconds) from None
        except TooLarge as error:
            return self._faults.errored(f"{error} (max_bytes)", Record(cost=self._spec.price))
        if not reply.is_success:
            return self._faults.refused(reply.status_code, reply.headers, content)
        used = Record(latency=time.monotonic() - started, cost=self._spec.price)
        return self._answer(reply, content, used)

    def close(self) -> None:
        self._clients.close()

    def _answer(self, reply: httpx.Response, content: bytes, used: Record) -> Record:
        self._faults.worked()
        if reply.status_code == httpx.codes.NO_CONTENT:
            return used
        text = decoded(content, reply.charset_encoding)
        path, document = self._spec.answer, text
        try:
            document = json_value(text)
        except ValueError as error:
            if path or "json" in reply.headers.get("content-type", ""):
                return self._faults.errored(f"the reply is not JSON ({error}): {text}", used)
        if isinstance(document, dict) and document.get("error") and path != "error":
            return self._faults.inside(document["error"], used)
        if not path:
            is_plain = reply.headers.get("content-type", "").startswith("text/")
            return msgspec.structs.replace(used, output=text if is_plain else document)
        try:
            return msgspec.structs.replace(used, output=answer_at(document, path))
        except LookupError:
            return self._faults.errored(f"the reply has nothing at {path}: {text}", used)


def body_builder(body: Any, args: Mapping[str, Any]) -> Builder:
    """Templates fill the values of a parsed document, so no input can break or add to its JSON."""
    if body is None:
        return lambda given: {**args, "input": given}
    return _builder(_document(body) if isinstance(body, str) else body, args)


def _document(text: str) -> Any:
    """A body written as JSON text, in which `{{ expression }}` may stand for a value."""

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else json.dumps(f"{{{{{match[1]}}}}}")

    try:
        return json.loads(_STRING_OR_EXPRESSION.sub(quoted, text))
    except (ValueError, RecursionError) as error:
        raise DataError(
            "bad-template",
            f"the body template is not JSON: {getattr(error, 'msg', 'it is too deeply nested')}",
            remedy='Write it as a table: body = { question = "{{ input }}" }.',
        ) from None


def _builder(node: Any, args: Mapping[str, Any]) -> Builder:
    if isinstance(node, dict):
        fields = {key: _builder(item, args) for key, item in node.items()}
        return lambda given: {key: build(given) for key, build in fields.items()}
    if isinstance(node, list):
        items = [_builder(item, args) for item in node]
        return lambda given: [build(given) for build in items]
    if not isinstance(node, str) or "{" not in node:
        return lambda given: node
    if node.replace(" ", "") == "{{input}}" and node == node.strip():
        return lambda given: given  # the usual body, which need not wait for Jinja to load
    from floorline.runs.templates import Template

    return Template(node, args, "body").value


def answer_at(document: Any, path: str) -> Any:
    """The value at `choices[0].text` or `hits.*.id`. Raises LookupError if it is not there."""
    if isinstance(document, dict) and path in document:
        return document[path]
    return follow(document, steps(path.removeprefix("$").replace("[]", ".*")))
