"""Keeping keys and header values out of everything that is stored or printed."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

import msgspec

from floorline.errors import DataError
from floorline.model.cases import Record
from floorline.model.remote import CREDENTIAL, VARIABLE, ModelSpec, RemoteSpec
from floorline.model.suites import Suite
from floorline.running.job import Job
from floorline.running.live.environment import Environment, environment_of, expand

MASK = "[redacted]"
SHORTEST = 8
"""A shorter value, such as the stand-in key `test`, may be a real answer too. It is hidden in
messages and left in outputs."""
_WORD = re.compile(r"[A-Za-z][a-z]{,11}")
"""So may the value of POSTGRES_PASSWORD=postgres, which is treated in the same way."""

_SECRET_NAME = re.compile(r"(API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD)(_?\d+)?$|SECRET_.*KEY", re.I)
_KEY_NAME = re.compile(r"_(KEY|PAT|AUTH)$", re.I)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta")


class Redactor:
    """Hides the project's keys and header values, and variables named like secrets.

    `others` are endpoints in use that no suite names.
    """

    def __init__(self, job: Job, *others: RemoteSpec) -> None:
        env = environment_of(job)
        guessed = {value.strip() for value in _named_like_secrets(env)}
        words = set(filter(_WORD.fullmatch, guessed))
        values = guessed - words
        suites = (job.suite, *job.project.suites.values())
        for endpoint in (*others, *(spec for suite in suites for spec in endpoints(suite))):
            values.update(_of_endpoint(endpoint, env))
        values = {value.strip() for value in values}
        forms = {form for value in values if len(value) >= SHORTEST for form in _forms(value)}
        self._forms = sorted(forms, key=lambda form: (-len(form), form))
        words |= {value for value in values if 4 <= len(value) < SHORTEST}
        any_word = "|".join(sorted(map(re.escape, words)))
        self._words = re.compile(rf"(?<!\w)(?:{any_word})(?!\w)") if words else None

    def __bool__(self) -> bool:
        return bool(self._forms or self._words)

    def text(self, text: str) -> str:
        """A message, or what a target printed, with every secret hidden."""
        text = self._hide(text)
        return self._words.sub(MASK, text) if self._words else text

    def record(self, record: Record) -> Record:
        if not self:
            return record
        return msgspec.structs.replace(
            record,
            output=self.value(record.output),
            error=record.error and self.text(record.error),
            extra=self.value(record.extra),
        )

    def value(self, value: Any) -> Any:
        """A JSON value with every secret hidden, in keys too."""
        if isinstance(value, str):
            return self._hide(value)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, int) and str(value) in self._forms:
            return MASK
        return value

    def _hide(self, text: str) -> str:
        if len(text) >= SHORTEST:
            for form in self._forms:
                if form in text:
                    text = text.replace(form, MASK)
        return text


def _named_like_secrets(env: Environment) -> Iterator[str]:
    """`SORT_KEY=priority` is no secret, so a name that only ends in KEY needs a long value."""
    for name, value in env.items():
        if _SECRET_NAME.search(name):
            if len(value.strip()) >= SHORTEST:
                yield value
        elif _KEY_NAME.search(name) and len(value) >= 2 * SHORTEST:
            yield value


def endpoints(suite: Suite) -> Iterator[RemoteSpec]:
    """What a suite calls over the network: its target, its judge, both or neither."""
    if isinstance(suite.target, RemoteSpec):
        yield suite.target
    if suite.grader.name == "judge":
        keys = ("model", "api_key_env", "base_url", "headers")
        options = {key: value for key, value in suite.grader.options.items() if key in keys}
        with contextlib.suppress(msgspec.ValidationError):  # building the grader reports it
            yield msgspec.convert(options, ModelSpec)


def _of_endpoint(spec: RemoteSpec, env: Environment) -> Iterator[str]:
    if isinstance(spec, ModelSpec) and spec.key_variable:
        yield env.get(spec.key_variable, "")
    for name, value in spec.headers.items():
        if VARIABLE.search(value):
            yield from (env.get(match[1], "") for match in VARIABLE.finditer(value))
        elif CREDENTIAL.search(name):
            yield re.sub(r"^(bearer|basic|token) +", "", value, flags=re.I)
        elif name.lower() not in _PLAIN_HEADERS and len(value) >= SHORTEST:
            yield value
    if spec.url:
        with contextlib.suppress(DataError, ValueError):  # building the target reports it
            yield from _in_url(expand(spec.url, env))


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    pairs = (pair.partition("=") for pair in parts.query.split("&"))
    found = [value for name, _, value in pairs if CREDENTIAL.search(name)]
    if parts.username or parts.password:
        found += [parts.password or parts.username or "", parts.netloc.rpartition("@")[0]]
    yield from found
    yield from map(unquote, found)


def _forms(secret: str) -> set[str]:
    """A secret as it is, and as URLs, JSON, Python, HTML, hex and Base64 would spell it."""
    raw = secret.encode(errors="replace")
    in_json = json.dumps(secret)[1:-1]
    in_html = secret.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    forms = {secret, in_json, in_json.replace("/", "\\/"), repr(secret)[1:-1], in_html, raw.hex()}
    for quoted in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        forms |= {quoted, re.sub("%..", lambda match: match[0].lower(), quoted)}
    for offset in range(3):  # inside a longer text, only the middle of the Base64 is fixed
        start, end = (offset * 8 + 5) // 6, (offset + len(raw)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.add(encode(bytes(offset) + raw).decode()[start:end])
    return forms
