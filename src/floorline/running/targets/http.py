"""The target that posts each input to a URL."""

import queue
import time

import httpx
import msgspec

from floorline.model.cases import Case, Record
from floorline.model.remote import HttpSpec
from floorline.running.job import Job
from floorline.running.live import environment
from floorline.running.live.bodies import TooLarge, decoded, json_value, read_body
from floorline.running.live.deadlines import within
from floorline.running.live.faults import Faults, RenderError
from floorline.running.live.payloads import answer_at, body_builder
from floorline.running.live.posting import Line, lines_to
from floorline.running.live.secrets import Redactor
from floorline.running.targets.base import Target
from floorline.version import __version__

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
        env = environment.environment_of(job)
        url = httpx.URL(environment.url_from(self._spec.http, env, "http"))
        headers = httpx.Headers(_HEADERS)
        headers.update(environment.headers_from(self._spec.headers, env))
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
