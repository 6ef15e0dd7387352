"""Reading a reply's body within a size, a depth and a deadline."""

import contextlib
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from floorline.project.readers.limits import DEPTH, is_too_deep


class TooLarge(Exception):
    def __init__(self, most: int) -> None:
        super().__init__(f"the reply is larger than {most:,} bytes")


def read_body(chunks: Iterable[bytes], most: int, deadline: float) -> bytes:
    """A client's own time-out starts again with each byte, so a trickle would never trip it.

    `deadline` is on the `time.monotonic` clock. Raises TooLarge or TimeoutError.
    """
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > most:
            raise TooLarge(most)
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(body)


def decoded(content: bytes, charset: str | None = None) -> str:
    """In UTF-8, unless the server names another encoding that exists."""
    try:
        text = content.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):
        text = content.decode("utf-8", "replace")
    return text.removeprefix("\ufeff")


def json_value(text: str) -> Any:
    """Raises ValueError for what is not JSON, or is nested too deeply to be stored."""
    with contextlib.suppress(RecursionError):
        value = msgspec.json.decode(text)
        if not is_too_deep([value]):
            return value
    raise ValueError(f"it is nested more than {DEPTH} deep")
