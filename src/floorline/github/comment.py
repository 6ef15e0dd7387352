"""Keeping one pull-request comment up to date, through GitHub's REST API."""

import hashlib
import os
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    import httpx

_PAGE = 100
_MOST_PAGES = 30
_SECONDS = 15
_READ_ONLY = "the token may not write (a fork's never may; else grant pull-requests: write)"


class CommentError(Exception):
    """Why there is no comment. The message never holds the token."""


class _Author(Struct):
    login: str = ""
    type: str = ""


class _Comment(Struct):
    id: int
    body: str | None = None
    user: _Author | None = None


def keep_comment(text: str, number: int, token: str, key: str) -> None:
    """Edit the comment that has this key, or post it if there is none."""
    import httpx

    repository = os.environ.get("GITHUB_REPOSITORY")
    api = os.environ.get("GITHUB_API_URL")
    if not (token and repository and api):
        raise CommentError("a token, GITHUB_REPOSITORY and GITHUB_API_URL are all needed")
    marker = f"<!-- floorline-comment {hashlib.sha256(os.fsencode(key)).hexdigest()[:16]} -->"
    body = {"body": f"{text}\n{marker}"}
    issues = f"/repos/{repository}/issues"
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    try:
        with httpx.Client(base_url=api, headers=headers, timeout=_SECONDS) as client:
            ours = _find(client, f"{issues}/{number}/comments", marker)
            if ours is not None:
                reply = client.patch(f"{issues}/comments/{ours}", json=body)
            if ours is None or reply.status_code == 404:  # or deleted since it was listed
                reply = client.post(f"{issues}/{number}/comments", json=body)
            reply.raise_for_status()
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        cause = f", so {_READ_ONLY}" if status == 403 else ""
        raise CommentError(f"GitHub answered HTTP {status}{cause}") from None
    except (httpx.HTTPError, httpx.InvalidURL, msgspec.MsgspecError, OSError, ValueError) as error:
        raise CommentError(f"the call to GitHub failed ({type(error).__name__})") from None


def _find(client: "httpx.Client", path: str, marker: str) -> int | None:
    for page in range(1, _MOST_PAGES + 1):
        reply = client.get(path, params={"per_page": _PAGE, "page": page}).raise_for_status()
        comments = msgspec.json.decode(reply.content, type=list[_Comment])
        for comment in comments:
            if (comment.body or "").rstrip().endswith(marker) and _is_ours(client, comment.user):
                return comment.id
        if len(comments) < _PAGE:
            break
    return None


def _is_ours(client: "httpx.Client", author: _Author | None) -> bool:
    """A person can paste the marker, so theirs counts only when the token is their own."""
    if author is None or author.type != "User":
        return True
    reply = client.get("/user")
    return reply.is_success and msgspec.json.decode(reply.content, type=_Author) == author
