"""Asking GitHub which checks the default branch requires."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from floorline.auditing.protection import Protection
from floorline.auditing.repo import Repo
from floorline.project import git

if TYPE_CHECKING:
    import httpx

_SLUG = re.compile(r"[\w.-]+/[\w.-]+")
_MOST_PAGES = 50


class _Refused(Exception):
    """The message says what came instead of an answer."""


def slug_of(root: Path, *, is_alone: bool) -> str | None:
    """`owner/name`. In a fleet, GITHUB_REPOSITORY can only name the workspace's own checkout."""
    url = git.ask(root, "config", "--get", "remote.origin.url") if (root / ".git").exists() else ""
    if found := re.fullmatch(rf"(?:\w+://[^/]+/|[^/]+:)({_SLUG.pattern}?)(?:\.git)?/?", url or ""):
        return found[1]
    named = os.environ.get("GITHUB_REPOSITORY", "")
    is_ours = is_alone or os.environ.get("GITHUB_WORKSPACE") == str(root)
    return named if is_ours and _SLUG.fullmatch(named) else None


def ask(protection: Protection, repo: Repo, slug: str, *, branch_is_given: bool) -> None:
    """Also corrects the repo's default branch. Any refusal is `unknown`, never `not required`."""
    import httpx

    api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    headers = {"Accept": "application/vnd.github+json"}
    if token := (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip():
        headers["Authorization"] = f"Bearer {token.encode('ascii', 'replace').decode()}"
    with httpx.Client(headers=headers, timeout=20, follow_redirects=True) as client:
        if not branch_is_given:
            repo.branch = _default_branch(client, api, slug) or repo.branch
        branch, refusals = quote(repo.branch), {}
        classic = (f"branches/{branch}/protection", f"branches/{branch}")
        for path in (*classic, f"rules/branches/{branch}"):
            source = f"GET /repos/{slug}/{path}"
            try:
                pages = _pages(client, api, f"{slug}/{path}")
                if not protection.add(pages, source, repo.branch):
                    raise _Refused("a reply of an unknown shape")
            except _Refused as refusal:
                refusals[path] = f"{source} gave {refusal}"
    if not refusals.keys() >= set(classic):  # either of the two lists the classic checks
        refusals = {path: said for path, said in refusals.items() if path not in classic}
    protection.unknown += refusals.values()


def _default_branch(client: "httpx.Client", api: str, slug: str) -> str | None:
    try:
        match _pages(client, api, slug):
            case [{"default_branch": str(name)}] if name.isprintable():
                return name
    except _Refused:
        pass
    return None


def _pages(client: "httpx.Client", api: str, path: str) -> list[Any]:
    import httpx

    url, pages = f"{api}/repos/{path}", list[Any]()
    while url:
        if len(pages) == _MOST_PAGES or not url.startswith(f"{api}/"):  # the token stays at home
            raise _Refused("too many pages, or a link to another host")
        try:
            reply = client.get(url)
            if reply.status_code != httpx.codes.OK:
                raise _Refused(f"HTTP {reply.status_code}")
            pages.append(reply.json())
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError) as error:
            raise _Refused(f"no answer ({type(error).__name__})") from None
        url = reply.links.get("next", {}).get("url", "")
    return pages
