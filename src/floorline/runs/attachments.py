"""Puts the images and files that a message names into the message."""

import base64
import mimetypes
from pathlib import Path
from typing import Any

from floorline.formats.text import read_text
from floorline.formats.transcripts.steps import as_text
from floorline.project.conversations import Message, attachment_in, files_of, parts_of
from floorline.runs.http import RenderError

_TYPES = mimetypes.MimeTypes()
"""Python's own table, which unlike the system's is the same on every machine."""
_TYPES.add_type("image/webp", ".webp")


def content_of(given: Any, text: str | None = None) -> Any:
    """The content of a user's message: text, followed by the files that `given` names.

    The text is `given` itself, unless a template has made one of it.
    """
    files = files_of(given)
    if text is None and (parts_of(given) or files == [given]):
        return parts_of(given) or files
    text = as_text(given) if text is None else text
    return [{"type": "text", "text": text}, *files] if files else text


def with_attachments(messages: list[Message], root: Path, encoding: str | None) -> list[Message]:
    """Each named file becomes a part in the form of Chat Completions. Raises RenderError."""

    def filled(message: Message) -> Message:
        content = message.get("content")
        if not files_of(content):
            return message
        parts = content if isinstance(content, list) else content_of(content)
        return message | {"content": [_sent(part, root, encoding) for part in parts]}

    return list(map(filled, messages))


def _sent(part: Any, root: Path, encoding: str | None) -> Any:
    name = attachment_in(part)
    if name is None:
        return part
    path = root / name
    kind = _TYPES.guess_type(path.name)[0] or ""
    is_image = part["type"] != "file" or kind.startswith("image/")
    if is_image and not kind.startswith("image/"):
        raise RenderError(f'the attached image "{name}" does not end in .png, .jpg or the like')
    try:
        if not is_image and (not kind or kind.startswith("text/") or kind.endswith("json")):
            return {"type": "text", "text": f"{path.name}:\n{read_text(path, root, encoding)}"}
        url = f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    except OSError as error:
        raise RenderError(f'the attached file "{name}" cannot be read: {error.strerror}') from None
    if not is_image:
        return {"type": "file", "file": {"filename": path.name, "file_data": url}}
    link = part.get("image_url")
    return {
        "type": "image_url",
        "image_url": (link if isinstance(link, dict) else {}) | {"url": url},
    }
