"""Fetching the base commit, which GitHub's default checkout of one commit leaves out."""

import base64
import os
import subprocess
from pathlib import Path

from floorline.cli.output import say
from floorline.errors import DataError
from floorline.project import git
from floorline.project.base import find_base


def fetch_base(root: Path, named: str | None, token: str) -> None:
    """One more commit if that is enough, else all history. The gate says if it is still missing."""
    head = git.ask(root, "rev-parse", "HEAD")
    if head is None or _has_base(root, named):
        return
    if _is_shallow(root):
        _fetch(root, token, "--deepen=1", "origin", head)
    if not _has_base(root, named):
        whole = ["--unshallow"] if _is_shallow(root) else []
        _fetch(root, token, *whole, "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")


def _is_shallow(root: Path) -> bool:
    return git.ask(root, "rev-parse", "--is-shallow-repository") == "true"


def _has_base(root: Path, named: str | None) -> bool:
    """True when no base is needed, or it is here with the history that joins it to HEAD."""
    try:
        base = find_base(root, named)
    except DataError:
        return False
    return base is None or git.ask(root, "merge-base", base, "HEAD") is not None


def _fetch(root: Path, token: str, *arguments: str) -> None:
    environment = git.clean_environment() | {"GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(
        ["git", "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *arguments],
        cwd=root,
        env=environment | _signed_in(token),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    for line in done.stderr.decode(errors="replace").splitlines():
        say(f"git fetch: {line}")


def _signed_in(token: str) -> dict[str, str]:
    """Git settings that show the token to this GitHub alone, and put it in no file or argument."""
    server = os.environ.get("GITHUB_SERVER_URL")
    if not (token and server):
        return {}
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value drops a header that the checkout left: GitHub refuses to get two.
    headers = ["", f"Authorization: Basic {basic}"]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    settings = {"GIT_CONFIG_COUNT": str(first + len(headers))}
    for place, header in enumerate(headers, first):
        settings[f"GIT_CONFIG_KEY_{place}"] = f"http.{server}/.extraheader"
        settings[f"GIT_CONFIG_VALUE_{place}"] = header
    return settings
