"""Digests that agree between machines: over parsed values, and over text with LF line ends."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

_canonical = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode
_CHUNK = 1 << 20


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def digest(value: object) -> str:
    """The digest of a JSON value, whatever the order of its keys or the line ends in its text."""
    return digest_bytes(_canonical(value).replace(b"\\r\\n", b"\\n"))


def digests(values: Iterable[object]) -> list[str]:
    """The `digest` of each, without two calls a value. It must give just what `digest` gives."""
    texts = (text.replace(b"\\r\\n", b"\\n") for text in map(_canonical, values))
    return [hashed.hexdigest()[:16] for hashed in map(hashlib.sha256, texts)]


def digest_file(path: Path) -> str:
    """The digest of a file; for text, the same in a CRLF checkout. Raises OSError."""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        chunk = file.read(_CHUNK)
        is_text = b"\0" not in chunk[:8000]
        while chunk:
            if chunk.endswith(b"\r"):
                chunk += file.read(1)
            hashed.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
            chunk = file.read(_CHUNK)
    return hashed.hexdigest()[:16]
