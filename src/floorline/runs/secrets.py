"""Keys, headers and URLs from the environment, and keeping them out of all that is stored.

No message here quotes a value.
"""

import base64
import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

import msgspec

from floorline.errors import DataError
from floorline.graders.registry import declared
from floorline.model.cases import Record
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.model.targets import (
    CREDENTIAL,
    PROVIDERS,
    VARIABLE,
    ModelSpec,
    RemoteSpec,
    without_credentials,
)
from floorline.project.env_file import env_file_values, variables
from floorline.project.redaction import redaction_of
from floorline.runs.job import Job

Environment = Mapping[str, str]


def environment_of(job: Job) -> Environment:
    return {**variables(job.project), **job.env}


def required(name: str, env: Environment) -> str:
    """An empty variable is a missing one: CI expands a secret that is not set to nothing."""
    value = env.get(name, "").strip()
    if not value:
        raise DataError(
            "missing-key",
            f"the environment variable {name} is {'empty' if name in env else 'not set'}",
            details=["In CI a secret is empty when it is not defined, and on a fork."],
            remedy=f"Set {name}, or put it in the file that `env_file` names. For a model server "
            "that takes no key, set api_key_env = false.",
        )
    return value


def expand(text: str, env: Environment) -> str:
    def value(match: re.Match[str]) -> str:
        if match[2] is None:
            return required(match[1], env)
        return env.get(match[1], "").strip() or match[2]

    return VARIABLE.sub(value, text)


def shaping(spec: RemoteSpec, env: Environment) -> list[str]:
    """What the environment says of who answers: the address, and headers that grant no access."""
    url = spec.url or ""
    if isinstance(spec, ModelSpec) and not url:
        provider = PROVIDERS.get(spec.provider)
        url = " ".join(f"${{{name}}}" for name in provider.addressing) if provider else ""
    headers = (text for name, text in spec.headers.items() if not CREDENTIAL.search(name))
    names = (
        found[1]
        for text in (without_credentials(url), *headers)
        for found in VARIABLE.finditer(text)
    )
    return [without_credentials(value) for name in names if (value := env.get(name, "").strip())]


def sendable(value: str, what: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise DataError(
            "bad-key",
            f"{what} contains a line break or a character that cannot be sent in a header",
            remedy="Copy the value again, as one line of plain ASCII.",
        )
    return value.strip()


def headers_from(headers: Mapping[str, str], env: Environment) -> dict[str, str]:
    return {
        name: sendable(expand(value, env), f"the header {name}") for name, value in headers.items()
    }


def url_from(text: str, env: Environment, key: str) -> str:
    url = expand(text, env).strip()
    if not _is_usable(url):
        raise DataError(
            "bad-url",
            f"`{key}` is not an http:// or https:// URL",
            remedy=f'Write it in full: {key} = "http://localhost:8000/v1".',
        )
    return url


def _is_usable(url: str) -> bool:
    import httpx

    try:
        parts = urlsplit(url)
        host = httpx.URL(url).host.encode("idna")
        return bool(parts.scheme in ("http", "https") and host and parts.port != 0)
    except (ValueError, httpx.InvalidURL):
        return False


@contextlib.contextmanager
def network_settings() -> Iterator[None]:
    """Around building a client, which reads the variables for proxies and certificates."""
    try:
        yield
    except Exception as error:  # each HTTP library has errors of its own
        raise DataError(
            "bad-network-settings",
            f"an HTTP client cannot be built from this environment ({type(error).__name__})",
            remedy="Check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY, SSL_CERT_FILE and "
            "SSL_CERT_DIR. A SOCKS proxy needs the socksio package.",
        ) from error


# Keeping keys and header values out of everything that is stored or printed.

MASK = "[redacted]"
SHORTEST = 8
"""A shorter value, such as the stand-in key `test`, may be a real answer too. It is hidden in
messages and left in outputs."""
_WORD = re.compile(r"[A-Za-z][a-z]{,11}")
"""So may the value of POSTGRES_PASSWORD=postgres, which is treated in the same way."""

_SECRET_NAME = re.compile(
    r"(API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD)(_?\d+)?$|SECRET_.*KEY|BEARER_TOKEN|ACCESS_KEY", re.I
)
_KEY_NAME = re.compile(r"_(KEY|PAT|AUTH)$", re.I)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta")


class Redactor:
    """Hides the project's keys and header values, variables named like secrets, and every value
    in the `env_file`.

    `others` are endpoints in use that no suite names.
    """

    def __init__(self, job: Job, *others: RemoteSpec) -> None:
        env = environment_of(job)
        in_file = env_file_values(job.project).values()
        guessed = {value.strip() for value in (*_named_like_secrets(env), *in_file)}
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


def without_sent(content: bytes, headers: Mapping[str, str]) -> bytes:
    """An error may repeat a token that an SDK fetched by itself, of which no Redactor knows."""
    for name, value in headers.items():
        token = value.rpartition(" ")[2]
        if CREDENTIAL.search(name) and len(token) >= SHORTEST:
            for form in sorted(_forms(token), key=len, reverse=True):
                content = content.replace(form.encode(), MASK.encode())
    return content


def _named_like_secrets(env: Environment) -> Iterator[str]:
    """`SORT_KEY=priority` is no secret, so a name that only ends in KEY needs a long value."""
    for name, value in env.items():
        if _SECRET_NAME.search(name):
            if len(value.strip()) >= SHORTEST:
                yield value
        elif _KEY_NAME.search(name) and len(value) >= 2 * SHORTEST:
            yield value


def endpoints(suite: Suite) -> Iterator[RemoteSpec]:
    """What a suite calls over the network: its target, its user's model, its graders'."""
    if isinstance(suite.target, RemoteSpec):
        yield suite.target
    if suite.user:
        yield suite.user.endpoint()
    for grader in (spec for spec in suite.grader.each().values() if declared(spec.name).asks_model):
        keys = ("model", "api_key_env", "base_url", "headers")
        options = {key: value for key, value in grader.options.items() if key in keys}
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


class Scrubber:
    """Removes keys and the project's absolute path from all that is stored or printed.

    `job` is the job it was given, with a log that hides keys.
    """

    def __init__(self, job: Job) -> None:
        self._redactor = redactor = Redactor(job)
        self._hides = bool(redactor)
        roots = [r for r in (job.project.root.resolve(), job.project.root) if r.parent != r]
        spellings = (form for root in roots for form in (str(root), repr(str(root))[1:-1]))
        self._roots = list(dict.fromkeys(spellings))
        log = job.options.log
        personal = redaction_of(job.project, [job.suite])
        hidden = (lambda line: log(personal.text(redactor.text(line)))) if log else None
        self.job = dataclasses.replace(job, options=dataclasses.replace(job.options, log=hidden))

    def text(self, message: str) -> str:
        for root in self._roots:
            if root in message:
                whole = rf"(?<![\w/.-]){re.escape(root)}"
                message = re.sub(whole + r"[/\\]+", "", message)
                message = re.sub(whole + r"(?![\w.-])", ".", message)
        return self._redactor.text(message)

    def record(self, record: Record) -> Record:
        if record.error is not None:
            record = msgspec.structs.replace(record, error=self.text(record.error))
        return self._redactor.record(record) if self._hides else record

    def finding(self, finding: Finding) -> Finding:
        details = [self.text(line) for line in finding.details]
        return msgspec.structs.replace(finding, message=self.text(finding.message), details=details)

    def error(self, error: DataError) -> None:
        error.args = (self.text(str(error)),)
        error.details = tuple(map(self.text, error.details))
