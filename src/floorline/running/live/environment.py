"""Keys, headers and URLs from the environment. No message here quotes a value."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from floorline.errors import DataError
from floorline.model.remote import CREDENTIAL, VARIABLE, ModelSpec, RemoteSpec, without_credentials
from floorline.running.job import Job

Environment = Mapping[str, str]


def environment_of(job: Job) -> Environment:
    return {**os.environ, **job.env}


def required(name: str, env: Environment) -> str:
    """An empty variable is a missing one: CI expands a secret that is not set to nothing."""
    value = env.get(name, "").strip()
    if not value:
        raise DataError(
            "missing-key",
            f"the environment variable {name} is {'empty' if name in env else 'not set'}",
            details=["In CI a secret is empty when it is not defined, and on a fork."],
            remedy=f"Set {name}. For a model server that takes no key, set api_key_env = false.",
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
        url = f"${{{spec.provider.upper()}_BASE_URL}}"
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
            f"{what} holds a line break or a character that cannot be sent in a header",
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
