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
from floorline.formats.transcripts.finish_reasons import cut_off, known_fault
from floorline.formats.transcripts.steps import amount, total
from floorline.model.cases import Case, Record
from floorline.model.extra import with_extra
from floorline.model.targets import HttpSpec
from floorline.runs import secrets
from floorline.runs.http import Arrival, Faults, RenderError, TooLarge, decoded, fetch, json_value
from floorline.runs.job import Job
from floorline.runs.secrets import Redactor
from floorline.runs.targets.base import Target
from floorline.version import __version__

Builder = Callable[[Any], Any]

_STRING_OR_EXPRESSION = re.compile(r'"(?:[^"\\]|\\.)*"|\{\{(.+?)(?:\|\s*tojson\s*)?\}\}', re.DOTALL)
EVENT_STREAM = "text/event-stream"
_CHAT_REASON = "choices[0].finish_reason"
_FINISH_REASONS = {
    **dict.fromkeys((_CHAT_REASON, "delta.stop_reason", "candidates[0].finishReason"), cut_off),
    **dict.fromkeys(("incomplete_details.reason", "response.incomplete_details.reason"), cut_off),
    **dict.fromkeys(("finish_reason", "finishReason", "stop_reason", "stopReason"), known_fault),
    "done_reason": known_fault,
}
"""Where the models' APIs put theirs. At the top, the field may be an application's own."""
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
        arrivals: list[Arrival] = []
        started = time.monotonic()
        try:
            reply, content = fetch(request, seconds, self._spec.max_bytes, arrivals)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._faults.lost(error, seconds) from None
        except TooLarge as error:
            return self._faults.errored(f"{error} (max_bytes)", Record(cost=self._spec.price))
        if not reply.is_success:
            return self._faults.refused(reply.status_code, reply.headers, content)
        used = Record(latency=time.monotonic() - started, cost=self._spec.price)
        self._faults.worked()
        if reply.headers.get("content-type", "").lower().startswith(EVENT_STREAM):
            return self._streamed(arrivals, started, used)
        return self._answer(reply, content, used)

    def close(self) -> None:
        self._clients.close()

    def _answer(self, reply: httpx.Response, content: bytes, used: Record) -> Record:
        if reply.status_code == httpx.codes.NO_CONTENT:
            return used
        text = decoded(content, reply.charset_encoding)
        path, document = self._spec.answer, text
        try:
            document = json_value(text)
        except ValueError as error:
            if path or "json" in reply.headers.get("content-type", ""):
                return self._faults.errored(f"the reply is not JSON ({error}): {text}", used)
        used = self._with_usage(used, [document])
        if failed := self._failure([document], used):
            return failed
        if not path:
            is_plain = reply.headers.get("content-type", "").startswith("text/")
            return msgspec.structs.replace(used, output=text if is_plain else document)
        try:
            return msgspec.structs.replace(used, output=answer_at(document, path))
        except LookupError:
            return self._faults.errored(f"the reply has nothing at {path}: {text}", used)

    def _streamed(self, arrivals: list[Arrival], started: float, used: Record) -> Record:
        """Pieces of text are joined. Of any other value, the last one is the answer."""
        from floorline.runs.event_streams import events_in

        text = decoded(b"".join(chunk for _, chunk in arrivals))
        try:
            events = list(events_in(arrivals))
        except ValueError as error:
            return self._faults.errored(f"an event is not valid JSON ({error})", used)
        values = [event.value for event in events]
        used = self._with_usage(used, values)
        errors = [
            {"error": _error_of(event.value)}
            for event in events
            if event.name == "error" or _at(event.value, "type") in ("error", "response.failed")
        ]
        if failed := self._failure([*errors, *values], used):
            return failed
        is_open = any(_at(value, "object") == "chat.completion.chunk" for value in values)
        if is_open and "[DONE]" not in text and not any(_at(v, _CHAT_REASON) for v in values):
            return self._faults.errored("the stream ended with no finish reason or [DONE]", used)
        path, name = self._spec.answer, self._spec.event
        pieces = [
            (piece, event.arrived)
            for event in events
            if name in (None, event.name)
            and (piece := _at(event.value, path) if path else event.value) is not None
        ]
        if not pieces:
            wanted = (
                f"{f'named {name} ' if name else ''}has anything{f' at {path}' if path else ''}"
            )
            return self._faults.errored(f"no event {wanted}: {text}", used)
        output = pieces[-1][0]
        if all(isinstance(piece, str) for piece, _ in pieces):
            output = "".join(piece for piece, _ in pieces)
        elif not path and not name:  # nothing says where in these objects the answer is
            output = text
        first = next((arrived for piece, arrived in pieces if piece != ""), pieces[-1][1])
        used = with_extra(used, {"first_token": round(first - started, 6)})
        return msgspec.structs.replace(used, output=output)

    def _failure(self, documents: list[Any], used: Record) -> Record | None:
        """What a reply says went wrong, with a model's finish reason where it passes that on."""
        for document in documents:
            if (
                isinstance(document, dict)
                and document.get("error")
                and self._spec.answer != "error"
            ):
                return self._faults.inside(document["error"], used)
            for path, fault_in in _FINISH_REASONS.items():
                if path != self._spec.answer and (fault := fault_in(_at(document, path))):
                    return self._faults.errored(fault, used)
        return None

    def _with_usage(self, used: Record, documents: list[Any]) -> Record:
        """A stream may give running totals, so the last figure counts."""
        cost, tokens = (_amount(documents, paths) for paths in (self._spec.cost, self._spec.tokens))
        return msgspec.structs.replace(
            used,
            cost=used.cost if cost is None else cost,
            tokens=None if tokens is None else round(tokens),
        )


def _error_of(value: Any) -> Any:
    said = (_at(value, path) for path in ("error", "response.error", "errorText"))
    return next(filter(None, said), None) or value or "no reason given"


def _amount(documents: list[Any], paths: str | list[str] | None) -> float | None:
    """The sum of what is at the paths; unknown if any of them leads to no number."""
    parts = []
    for path in [paths] if isinstance(paths, str) else paths or ():
        found = (amount(_at(document, path)) for document in reversed(documents))
        parts.append(next((number for number in found if number is not None), None))
    return None if None in parts else total(parts)


def _at(document: Any, path: str) -> Any:
    try:
        return answer_at(document, path) if isinstance(document, dict | list) else None
    except LookupError:
        return None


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
