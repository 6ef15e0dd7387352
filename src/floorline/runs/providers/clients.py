"""The SDK's client for each provider: its address, its key or the cloud's own credentials.

Every provider is reached through the `openai` or the `anthropic` package, so a reply arrives as the
server wrote it, and one set of rules reads its faults, its finish reason and its usage.
"""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.model.targets import PROVIDERS, ModelSpec
from floorline.runs import secrets
from floorline.runs.secrets import Environment
from floorline.runs.targets.base import Halt

_NO_KEY = "no-key"
_GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


@contextlib.contextmanager
def cloud_credentials(spec: ModelSpec) -> Iterator[None]:
    """Around an SDK that finds a cloud's credentials by itself. Its errors may quote them."""
    try:
        yield
    except Exception as error:  # each cloud's library has errors of its own
        if isinstance(error, DataError) or PROVIDERS[spec.provider].key_variable:
            raise
        if isinstance(cause := error.__cause__ or error, ImportError):
            raise missing_sdk(spec, cause) from error
        raise Halt(
            "missing-key",
            f"{spec.provider}: no usable credentials were found ({type(error).__name__})",
            remedy=f"Check {spec.credential}. `api_key_env` can name a variable with a token.",
        ) from None


def served_name(spec: ModelSpec) -> str:
    """Vertex's compatible endpoint wants the publisher too."""
    name = spec.model_name
    is_bare = spec.provider == "vertex" and spec.sdk == "openai" and "/" not in name
    return f"google/{name}" if is_bare else name


def imported(module: str, spec: ModelSpec) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_sdk(spec, error) from error


def missing_sdk(spec: ModelSpec, error: ImportError) -> Halt:
    return Halt(
        "missing-sdk",
        f"{spec.provider}: models need the package {error.name}, which is not installed",
        remedy=how_to_install(spec.provider),
    )


def client_of(spec: ModelSpec, env: Environment) -> tuple[Any, dict[str, Any]]:
    """The client's class, and the arguments that say whom it calls. Raises DataError."""
    name = spec.key_variable
    key = secrets.sendable(secrets.required(name, env), name) if name else None
    address, _, query = (_address(spec, env) or "").partition("?")
    settings: dict[str, Any] = {"default_headers": secrets.headers_from(spec.headers, env)}
    if query:  # the SDKs would put the path after it
        settings["default_query"] = dict(parse_qsl(query, keep_blank_values=True))
    sdk = imported(spec.sdk, spec)
    if spec.provider == "bedrock":
        kind, own = _bedrock(spec, env, key, address or None)
    elif spec.provider == "vertex":
        kind, own = _vertex(spec, env, key, address or None)
    else:
        kind = "Anthropic" if spec.sdk == "anthropic" else "OpenAI"
        if spec.provider == "azure" and not urlsplit(address).path.strip("/"):
            address = f"{address.rstrip('/')}/openai/v1"
        own = {"api_key": key or _NO_KEY, "base_url": address or None}
        if spec.provider == "azure" and key:  # where the dated API versions look for it
            settings["default_headers"] = {"api-key": key, **settings["default_headers"]}
    return getattr(sdk, kind), settings | own


def _address(spec: ModelSpec, env: Environment) -> str | None:
    variable = PROVIDERS[spec.provider].address_variable
    if spec.base_url:
        return secrets.url_from(spec.base_url, env, "base_url")
    if variable in env:
        return secrets.url_from(env[variable], env, variable)
    if spec.provider == "azure":
        return secrets.required(variable, env)
    return _GEMINI if spec.provider == "gemini" else None


def _bedrock(
    spec: ModelSpec, env: Environment, key: str | None, address: str | None
) -> tuple[str, dict[str, Any]]:
    """With no key and no variables, the SDK looks in the AWS profile and then for a role."""
    providers = imported("openai.providers", spec) if spec.sdk == "openai" else None
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    region = region or secrets.required("AWS_REGION", env)
    key = key or env.get("AWS_BEARER_TOKEN_BEDROCK")
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    id, secret, token = (
        None if key or not env.get(names[0]) else env.get(n) or None for n in names
    )
    profile = None if key or id else env.get("AWS_PROFILE") or None
    own: dict[str, Any] = {"base_url": address}
    if key:
        own["api_key"] = secrets.sendable(key, "the Bedrock key")
    if providers is None:
        own |= {"aws_access_key": id, "aws_secret_key": secret, "aws_session_token": token}
        return "AnthropicBedrock", own | {"aws_region": region, "aws_profile": profile}
    own |= {"access_key_id": id, "secret_access_key": secret, "session_token": token}
    provider = providers.bedrock(endpoint="runtime", region=region, profile=profile, **own)
    return "OpenAI", {"provider": provider}


def _vertex(
    spec: ModelSpec, env: Environment, key: str | None, address: str | None
) -> tuple[str, dict[str, Any]]:
    """With no key, the SDK looks for Google's application default credentials."""
    project = secrets.required("GOOGLE_CLOUD_PROJECT", env)
    location = env.get("GOOGLE_CLOUD_LOCATION") or "global"
    host = "aiplatform" if location == "global" else f"{location}-aiplatform"
    address = (address or f"https://{host}.googleapis.com/v1").rstrip("/")
    credentials = None
    file = env.get(_GOOGLE_FILE)
    if not key and file and file != os.environ.get(_GOOGLE_FILE):  # only `env_file` names it
        load = imported("google.auth", spec).load_credentials_from_file
        credentials, _ = load(file, scopes=_GOOGLE_SCOPES)
    if spec.sdk == "anthropic":
        own = {"project_id": project, "region": location, "base_url": address}
        return "AnthropicVertex", own | {"access_token": key, "credentials": credentials}
    provider = imported("openai.providers", spec).vertex(
        base_url=f"{address}/projects/{project}/locations/{location}/endpoints/openapi",
        token_provider=(lambda: key) if key else None,
        credentials=credentials,
    )
    return "OpenAI", {"provider": provider}
