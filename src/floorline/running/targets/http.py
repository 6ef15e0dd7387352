"""The target that posts each input to a URL."""

import contextlib
import queue
import ssl
import time
from collections.abc import Iterator

import httpx
import msgspec

from floorline.model.cases import Case, Record
from floorline.model.remote import HttpSpec
from floorline.running.job import Job
from floorline.running.live import environment
from floorline.running.live.bodies import TooLarge, decoded, json_value, read_body
from floorline.running.live.faults import Faults, RenderError
from floorline.running.live.payloads import answer_at, body_builder
from floorline.running.live.secrets import Redactor
from floorline.running.targets.base import Target


class HttpTarget(Target):
    """Each call in flight has a client to itself: one shared pool slows as connections grow."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.suite.target, HttpSpec)
        self._spec = job.suite.target
        env = environment.environment_of(job)
        self._url = httpx.URL(environment.url_from(self._spec.http, env, "http"))
        # Uncompressed, so that `max_bytes` bounds the memory used.
        self._headers = httpx.Headers(
            {"content-type": "application/json", "accept-encoding": "identity"}
        )
        self._headers.update(environment.headers_from(self._spec.headers, env))
        self._body = body_builder(self._spec.body, job.suite.args)
        self._faults = Faults(Redactor(job), "the target's `headers`")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._url.scheme == "https":  # loading the certificates takes a while
            with environment.network_settings():
                self._tls = httpx.create_ssl_context()
        self._clients: list[httpx.Client] = []
        self._idle: queue.SimpleQueue[httpx.Client] = queue.SimpleQueue()

    def attempt(self, case: Case, trial: int) -> Record:
        try:
            body = msgspec.json.encode(self._body(case.input))
        except (RenderError, UnicodeEncodeError) as error:
            return Record(error=str(error), cost=0.0)
        seconds = self.job.suite.seconds_per_case
        with self._client() as client:
            started = time.monotonic()
            try:
                with client.stream("POST", self._url, content=body) as reply:
                    content = read_body(reply.iter_bytes(), self._spec.max_bytes, started + seconds)
            except (httpx.HTTPError, TimeoutError) as error:
                raise self._faults.lost(error, seconds) from None
            except TooLarge as error:
                return self._faults.errored(f"{error} (max_bytes)", Record(cost=self._spec.price))
        if not reply.is_success:
            return self._faults.refused(reply.status_code, reply.headers, content)
        used = Record(latency=time.monotonic() - started, cost=self._spec.price)
        return self._answer(reply, content, used)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    @contextlib.contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        try:
            client = self._idle.get_nowait()
        except queue.Empty:
            seconds = self.job.suite.seconds_per_case
            with environment.network_settings():
                client = httpx.Client(headers=self._headers, verify=self._tls, timeout=seconds)
            self._clients.append(client)
        try:
            yield client
        finally:
            client.cookies.clear()  # one case's session must not reach the next
            self._idle.put(client)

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
