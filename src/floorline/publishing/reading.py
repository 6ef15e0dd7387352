"""Reading a document or a metrics.json, from disk or over HTTP, up to a limit."""

import time
from pathlib import Path
from urllib.parse import urlsplit

from floorline.errors import DataError
from floorline.project.files import shown
from floorline.publishing.published import MOST_BYTES, Published, decode, not_published

_SECONDS = 30


def read_bytes(path: Path, root: Path) -> bytes:
    name = shown(path, root)
    try:
        if path.exists() and not path.is_file():
            raise DataError("cannot-read", "is not a file", file=name, remedy="Name a file.")
        with path.open("rb") as file:
            return _within_limit(file.read(MOST_BYTES + 1), name)
    except OSError as error:
        raise DataError(
            "cannot-read",
            f"cannot be read: {error.strerror}",
            file=name,
            remedy="Check the path and its permissions.",
        ) from error


def load_published(source: str | Path, root: Path) -> Published:
    """The figures in a metrics.json, given its path or its URL."""
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        name = _without_secrets(source)
        return decode(_download(source, name), name)
    path = root / source
    if not path.exists():
        raise not_published(shown(path, root))
    return decode(read_bytes(path, root), shown(path, root))


def _without_secrets(url: str) -> str:
    """A URL less its user, password and query, where tokens travel."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "the --metrics URL"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _download(url: str, name: str) -> bytes:
    import httpx

    deadline, content = time.monotonic() + _SECONDS, bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_SECONDS) as reply:
            if reply.status_code != httpx.codes.OK:
                raise _unreachable(name, f"HTTP {reply.status_code}")
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > MOST_BYTES:
                    break
                if time.monotonic() > deadline:
                    raise _unreachable(name, f"no whole reply in {_SECONDS} s")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise _unreachable(name, type(error).__name__) from error
    return _within_limit(bytes(content), name)


def _unreachable(name: str, cause: str) -> DataError:
    return DataError(
        "metrics-unreachable",
        f"{name} could not be fetched: {cause}",
        remedy="Check the URL: it must serve the raw file. For a private repo, download the "
        "file first and give its path.",
    )


def _within_limit(content: bytes, name: str) -> bytes:
    if len(content) > MOST_BYTES:
        raise DataError(
            "too-large",
            f"{name} is larger than the limit of {MOST_BYTES >> 20} MiB",
            remedy="Check that it is the right file.",
        )
    return content
