"""Calling git, unswayed by the variables that a hook or another repo's command left behind."""

import os
import subprocess
from pathlib import Path

_KEPT = (
    "GIT_ASKPASS",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_HTTP_PROXY_AUTHMETHOD",
    "GIT_SSH",
    "GIT_SSL_",
)


class GitError(Exception):
    """git is missing, or it failed; the message is what it said."""


def clean_environment() -> dict[str, str]:
    """The environment less the `GIT_*` variables that point at a particular repo."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT)
    }


def git(folder: Path, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
    """What git prints."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=clean_environment() | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
            input=stdin,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(f"git could not be started: {error.strerror}") from error
    if done.returncode not in ok:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def ask(folder: Path, *arguments: str) -> str | None:
    """One line of git's answer, or None if it has none."""
    try:
        return os.fsdecode(git(folder, *arguments)).strip() or None
    except GitError:
        return None


def paths(listing: bytes) -> list[str]:
    """The paths in the output of a command given `-z`."""
    return [os.fsdecode(path) for path in listing.split(b"\0") if path]


def has_checkout(folder: Path) -> bool:
    return any((above / ".git").exists() for above in (folder, *folder.parents))


def top_level(folder: Path) -> Path | None:
    """The root of the checkout that holds `folder`."""
    if not has_checkout(folder):
        return None
    top = ask(folder, "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def ignored(folder: Path, names: list[str]) -> set[str]:
    """Those of the paths that git ignores and does not track."""
    if not names or not has_checkout(folder):
        return set()
    try:
        asked = b"\0".join(map(os.fsencode, names))
        return set(paths(git(folder, "check-ignore", "-z", "--stdin", stdin=asked, ok=(0, 1))))
    except GitError:
        return set()
