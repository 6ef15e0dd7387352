"""Keeping one pull-request comment up to date, through GitHub's REST API."""

import hashlib
import os
from collections.abc import Sequence

from msgspec import Struct

from floorline.github.client import Client, GitHubError, NoAnswer

_PAGE = 100
_MOST_PAGES = 30
_READ_ONLY = (
    "the token may not write (grant pull-requests: write; on a fork it is always read-only)"
)


class CommentError(Exception):
    """Why there is no comment. The message never contains the token."""


class _Author(Struct):
    login: str = ""
    type: str = ""


class _Comment(Struct):
    id: int
    body: str | None = None
    user: _Author | None = None


def keep_comment(text: str, number: int, token: str, keys: Sequence[str]) -> None:
    """Edit the comment that has one of these keys, or post one. It is left with the first key."""
    repository = os.environ.get("GITHUB_REPOSITORY")
    api = os.environ.get("GITHUB_API_URL")
    if not (token and repository and api):
        raise CommentError("a token, GITHUB_REPOSITORY and GITHUB_API_URL are all needed")
    digests = (hashlib.sha256(os.fsencode(key)).hexdigest()[:16] for key in keys)
    markers = tuple(f"<!-- floorline-comment {digest} -->" for digest in digests)
    body = {"body": f"{text}\n{markers[0]}"}
    issues = f"/repos/{repository}/issues"
    try:
        with Client(api, token) as client:
            ours = _find(client, f"{issues}/{number}/comments", markers)
            if ours is None or not _edit(client, f"{issues}/comments/{ours}", body):
                client.request("POST", f"{issues}/{number}/comments", body)
    except NoAnswer as error:
        raise CommentError(f"the call to GitHub failed ({error.cause})") from None
    except GitHubError as error:
        cause = f", so {_READ_ONLY}" if error.status == 403 else ""
        raise CommentError(f"GitHub answered {error}{cause}") from None


def _edit(client: Client, path: str, body: object) -> bool:
    """False if the comment was deleted since it was listed."""
    try:
        client.request("PATCH", path, body)
    except GitHubError as error:
        if error.status == 404:
            return False
        raise
    return True


def _find(client: Client, path: str, markers: tuple[str, ...]) -> int | None:
    for page in range(1, _MOST_PAGES + 1):
        address = f"{path}?per_page={_PAGE}&page={page}"
        comments: list[_Comment] = client.request("GET", address, shape=list[_Comment]).value
        for comment in comments:
            if (comment.body or "").rstrip().endswith(markers) and _is_ours(client, comment.user):
                return comment.id
        if len(comments) < _PAGE:
            break
    return None


def _is_ours(client: Client, author: _Author | None) -> bool:
    """A person can paste the marker, so theirs counts only when the token is their own."""
    if author is None or author.type != "User":
        return True
    try:
        return bool(client.request("GET", "/user", shape=_Author).value == author)
    except GitHubError as error:
        if error.status is None:
            raise
        return False
