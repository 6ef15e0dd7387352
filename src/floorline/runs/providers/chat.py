"""One call to a model through its official SDK. Targets, judges and `optimize` all use it."""

import operator
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from floorline.model.cases import Record
from floorline.model.extra import Extra, with_extra
from floorline.model.targets import ModelSpec
from floorline.runs import secrets
from floorline.runs.http import Faults, TooLarge, decoded, fetch
from floorline.runs.job import Job
from floorline.runs.providers import clients, replies, requests
from floorline.runs.secrets import Redactor

MAX_BYTES = 16 * 2**20
ANTHROPIC_MAX_TOKENS = 4096
"""Anthropic requires a limit. It is the only setting ever sent that the user did not give."""

Messages = list[dict[str, Any]]
Request = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """`request` gives the SDK's arguments. The user's `params` go in `extra_body`, which reaches
    the server as it is, whatever this version of the SDK knows of."""

    resource: str
    request: Callable[[ModelSpec, Messages], Request]
    read: Callable[[dict[str, Any]], replies.Reply]


def dialect_of(spec: ModelSpec) -> Dialect:
    if spec.sdk == "anthropic":
        return Dialect("messages", _messages_request, replies.read_message)
    if spec.api == "responses":
        return Dialect("responses", _responses_request, replies.read_response)
    return Dialect("chat.completions", _chat_request, replies.read_chat)


def _chat_request(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    if spec.schema:
        body["response_format"] = {"type": "json_schema", "json_schema": _named_schema(spec)}
    return {"messages": requests.for_chat(messages), "extra_body": body}


def _responses_request(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    if spec.schema:
        _set_format(body, "text", {"type": "json_schema", **_named_schema(spec)})
    return {"input": requests.for_responses(messages), "extra_body": body}


def _named_schema(spec: ModelSpec) -> dict[str, Any]:
    named = {"name": "answer", "schema": spec.schema}
    return {**named, "strict": True} if spec.strict else named


def _messages_request(spec: ModelSpec, messages: Messages) -> Request:
    body = _passed_through(spec)
    system = [item for item in messages if item["role"] in ("system", "developer")]
    texts = [item.get("content") for item in system]
    if all(isinstance(text, str) for text in texts):
        if texts:
            body["system"] = "\n\n".join(map(str, texts))
    else:
        body["system"] = [block for text in texts for block in _blocks(text)]
    if spec.schema:
        _set_format(body, "output_config", {"type": "json_schema", "schema": spec.schema})
    return {
        "messages": requests.for_anthropic([item for item in messages if item not in system]),
        "max_tokens": body.pop("max_tokens", ANTHROPIC_MAX_TOKENS),
        "extra_body": body,
    }


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _passed_through(spec: ModelSpec) -> Request:
    return {**spec.params, "tools": spec.tools} if spec.tools else dict(spec.params)


def _set_format(body: Request, key: str, shape: dict[str, Any]) -> None:
    """`params` may hold other settings in the same table."""
    others = body.get(key)
    body[key] = {**(others if isinstance(others, dict) else {}), "format": shape}


class Chat:
    """A client that any number of threads may share. It never retries: its caller does.

    Building one raises DataError when the key or the SDK is missing. In `spec`, `tools` and
    `schema` must be values, not file names; `prompt` and `system` are not used.
    """

    def __init__(self, spec: ModelSpec, job: Job) -> None:
        self._spec = spec
        self._seconds = job.suite.seconds_per_case
        self._dialect = dialect_of(spec)
        self._redactor = Redactor(job, spec)
        self._faults = Faults(self._redactor, spec.credential)
        with clients.cloud_credentials(spec):
            client, settings = clients.client_of(spec, secrets.environment_of(job))
        self._sdk = clients.imported(spec.sdk, spec)
        with secrets.network_settings():
            # A redirect could carry the key to another host.
            http = self._sdk.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"response": [_note_sent]}
            )
        settings |= {"http_client": http, "max_retries": 0, "timeout": self._seconds}
        with clients.cloud_credentials(spec):
            self._client = client(**settings)
        resource = operator.attrgetter(self._dialect.resource)(self._client)
        self._create = resource.with_streaming_response.create
        self._lost = (self._sdk.APIConnectionError, _transport_errors(http), TimeoutError)

    def ask(self, messages: Messages, *, echo: bool = False) -> Record:
        """The reply as a record, errored if the answer is incomplete. Raises Transient or Halt.

        With `echo`, the record also has what the next request of a conversation must repeat.
        """
        request = self._dialect.request(self._spec, messages)
        started = time.monotonic()
        try:
            call = self._create(model=clients.served_name(self._spec), **request)
            _, content = fetch(call, self._seconds, MAX_BYTES)
        except self._sdk.APIStatusError as error:
            refusal = error.response
            content = secrets.without_sent(refusal.content, refusal.extensions.get("sent", {}))
            return self._faults.refused(refusal.status_code, refusal.headers, content)
        except self._lost as error:
            is_wrapper = isinstance(error, self._sdk.APIConnectionError)
            cause = error.__cause__ if is_wrapper else None
            raise self._faults.lost(cause or error, self._seconds) from None
        except (TooLarge, UnicodeEncodeError) as error:
            return self._faults.errored(str(error))
        except Exception:
            with clients.cloud_credentials(self._spec):
                raise
        latency = time.monotonic() - started
        return self._redactor.record(self._record(decoded(content), latency, echo))

    def close(self) -> None:
        self._client.close()

    def _record(self, text: str, latency: float, echo: bool) -> Record:
        body = replies.parsed(text)
        if not isinstance(body, dict):
            if error := replies.error_in_stream(text):
                return self._faults.inside(error, Record())
            return self._faults.errored(f"the reply is not a JSON object: {text}")
        used = self._used(body, latency)
        reply = self._dialect.read(body)
        if error := body.get("error") or reply.error:
            return self._faults.inside(error, used)
        self._faults.worked()
        if reply.fault or (reply.text is None and not reply.tool_calls):
            return self._faults.errored(reply.fault or "the reply has no content", used)
        if echo:
            used = with_extra(used, {"echo": {"items": reply.items, "ids": reply.ids}})
        if reply.refusal:
            used = with_extra(used, {"refusal": True})
        return msgspec.structs.replace(used, output=self._output(reply))

    def _output(self, reply: replies.Reply) -> Any:
        if reply.tool_calls:
            return {"content": reply.text or "", "tool_calls": reply.tool_calls}
        value = replies.parsed(reply.text) if self._spec.schema else None
        return reply.text if value is None else value

    def _used(self, body: dict[str, Any], latency: float) -> Record:
        """Who served the call and what it cost, which count whether or not it gave an answer."""
        usage, cost = replies.usage_in(body), replies.cost_in(body)
        if not cost and usage and self._spec.price:  # a gateway says 0 for a model it cannot price
            cost = usage.cost(self._spec.price)
        extra: Extra = {}
        for key in ("model", "provider", "system_fingerprint"):
            if isinstance(body.get(key), str):
                extra[key] = body[key]
        if usage:
            extra["usage"] = {kind: count for kind, count in asdict(usage).items() if count}
        tokens = usage.total if usage else None
        return with_extra(Record(latency=latency, cost=cost, tokens=tokens), extra)


def _note_sent(response: Any) -> None:
    """An SDK blanks the credentials in the request that its error shows."""
    response.extensions["sent"] = response.request.headers.copy()


def _transport_errors(client: object) -> Any:
    """The errors of the library under the SDK, which is httpx or httpx2 by the SDK's version."""
    packages = (base.__module__.partition(".")[0] for base in type(client).__mro__)
    return sys.modules[next(name for name in packages if name.startswith("httpx"))].HTTPError
