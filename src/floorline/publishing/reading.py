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
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise DataError(
            "cannot-read",
            f"cannot be read: {error.strerror}",
            file=name,
            remedy="Check the path and its permissions.",
        ) from error
    if len(content) > MOST_BYTES:
        raise _too_large(name)
    return content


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

    from floorline.running.live.bodies import TooLarge, read_body

    deadline = time.monotonic() + _SECONDS
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_SECONDS) as reply:
            if reply.status_code != httpx.codes.OK:
                raise _unreachable(name, f"HTTP {reply.status_code}")
            return read_body(reply.iter_bytes(), MOST_BYTES, deadline)
    except TooLarge:
        raise _too_large(name) from None
    except TimeoutError:
        raise _unreachable(name, f"no whole reply in {_SECONDS} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise _unreachable(name, type(error).__name__) from error


def _unreachable(name: str, cause: str) -> DataError:
    return DataError(
        "metrics-unreachable",
        f"{name} could not be fetched: {cause}",
        remedy="Check the URL: it must serve the raw file. For a private repo, download the "
        "file first and give its path.",
    )


def _too_large(name: str) -> DataError:
    return DataError(
        "too-large",
        f"{name} is larger than the limit of {MOST_BYTES >> 20} MiB",
        remedy="Check that it is the right file.",
    )
