"""The two commits that git is merging, or has just merged."""

import re
from pathlib import Path
from typing import NamedTuple

from floorline.project import git

_HUNK = re.compile(
    rb"(?ms)^<{7} [^\n]*\n(.*?)(?:^\|{7}(?: [^\n]*)?\r?\n.*?)?^={7}\r?\n(.*?)^>{7} [^\n]*\n?"
)


class Merge(NamedTuple):
    """`base` is the commit that both sides started from, if there is one."""

    ours: str
    theirs: str
    base: str | None


def find_merge(root: Path) -> Merge | None:
    """A merge, rebase or cherry-pick that has stopped; else the one that made HEAD."""

    def commit(ref: str) -> str | None:
        return git.ask(root, "rev-parse", "--verify", "-q", f"{ref}^{{commit}}")

    def merge_of(ours: str | None, theirs: str | None) -> Merge | None:
        if not ours or not theirs:
            return None
        return Merge(ours, theirs, git.ask(root, "merge-base", ours, theirs))

    head = commit("HEAD")
    if head is None:
        return None
    picked = commit("CHERRY_PICK_HEAD") or (commit("REBASE_HEAD") if _is_rebasing(root) else None)
    if picked:
        return Merge(head, picked, commit(f"{picked}^"))
    return (
        merge_of(head, commit("MERGE_HEAD"))
        or merge_of(_rebased_onto(root), commit("ORIG_HEAD"))
        or merge_of(commit("HEAD^1"), commit("HEAD^2"))
    )


def _is_rebasing(root: Path) -> bool:
    """REBASE_HEAD can outlast its rebase."""
    folders = (
        git.ask(root, "rev-parse", "--git-path", f"rebase-{how}") for how in ("merge", "apply")
    )
    return any(folder and (root / folder).is_dir() for folder in folders)


def _rebased_onto(root: Path) -> str | None:
    entries = (git.ask(root, "reflog", "-n", "500", "--format=%H %gs") or "").splitlines()
    if not entries or not re.match(
        r"\w+ (rebase|pull)[^:]* \((finish|pick|continue)\)", entries[0]
    ):
        return None
    # A rebase onto the commit that is checked out logs no start.
    starts = (entry for entry in entries if re.match(r"\w+ (checkout:|[^:]*\(start\))", entry))
    return next((entry.split()[0] for entry in starts), None)


def has_conflict(content: bytes) -> bool:
    return b"<<<<<<< " in content and _HUNK.search(content) is not None


def our_side(content: bytes) -> bytes:
    """A file with what git could merge, and our side of each conflict."""
    return _HUNK.sub(rb"\1", content)


def both_sides(content: bytes) -> bytes:
    """For a file that only ever gains lines."""
    return _HUNK.sub(rb"\1\2", content)
