"""The target that posts each input to a URL."""

import json
import queue
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx
import msgspec

from floorline.errors import DataError
from floorline.graders.support.values import steps
from floorline.model.cases import Case, Record
from floorline.model.targets import HttpSpec
from floorline.runs import secrets
from floorline.runs.http import (
    Faults,
    Line,
    RenderError,
    TooLarge,
    decoded,
    json_value,
    lines_to,
    read_body,
    within,
)
from floorline.runs.job import Job
from floorline.runs.secrets import Redactor
from floorline.runs.targets.base import Target
from floorline.version import __version__

# The JSON that an HTTP target sends, and the path to the answer in what comes back.

Builder = Callable[[Any], Any]

_STRING_OR_EXPRESSION = re.compile(r'"(?:[^"\\]|\\.)*"|\{\{(.+?)(?:\|\s*tojson\s*)?\}\}', re.DOTALL)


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
    return _follow(document, steps(path.removeprefix("$").replace("[]", ".*")))


def _follow(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(value, dict):
        return _follow(value[step], rest)
    if isinstance(value, list) and step == "*":
        return [_follow(item, rest) for item in value]
    if isinstance(value, list) and step.removeprefix("-").isdecimal():
        return _follow(value[int(step)], rest)
    raise LookupError(step)


_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",  # so that `max_bytes` bounds the memory used
    "content-type": "application/json",
    "user-agent": f"floorline/{__version__}",
}


class HttpTarget(Target):
    """Each call in flight has a line to itself: one shared pool slows as connections grow."""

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
        self._new_line = lines_to(url, headers, job.suite.seconds_per_case)
        self._lines: list[Line] = []
        self._idle: queue.SimpleQueue[Line] = queue.SimpleQueue()

    def attempt(self, case: Case, trial: int) -> Record:
        try:
            body = msgspec.json.encode(self._body(case.input))
        except (RenderError, UnicodeEncodeError) as error:
            return Record(error=str(error), cost=0.0)
        seconds, line = self.job.suite.seconds_per_case, self._take_line()
        started = time.monotonic()
        try:
            reply, content = within(seconds, self._fetch, line, body, started + seconds)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._faults.lost(error, seconds) from None
        except TooLarge as error:
            return self._faults.errored(f"{error} (max_bytes)", Record(cost=self._spec.price))
        if not reply.is_success:
            return self._faults.refused(reply.status_code, reply.headers, content)
        used = Record(latency=time.monotonic() - started, cost=self._spec.price)
        return self._answer(reply, content, used)

    def close(self) -> None:
        for line in self._lines:
            line.close()

    def _take_line(self) -> Line:
        try:
            return self._idle.get_nowait()
        except queue.Empty:
            line = self._new_line()
            self._lines.append(line)
            return line

    def _fetch(self, line: Line, body: bytes, deadline: float) -> tuple[httpx.Response, bytes]:
        """The line is free again only when the call ends, which may be after it was given up."""
        try:
            with line.post(body) as reply:
                return reply, read_body(reply.iter_bytes(), self._spec.max_bytes, deadline)
        finally:
            self._idle.put(line)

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
