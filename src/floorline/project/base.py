"""Finding the commit that a change is measured against."""

import os
from pathlib import Path

from floorline.errors import DataError
from floorline.project import git
from floorline.project.ci import github_event

_MAIN_LINES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD")


def find_base(root: Path, named: str | None) -> str | None:
    """The id of the base commit, or None outside a pull request when none is named.

    Raises DataError for a base that should be there and is not.
    """
    ref = named or _from_github(root) or _from_gitlab()
    if ref is None:
        return None
    commit = commit_of(root, ref)
    if commit is None:
        git.check_readable(root)
    _check_checkout(root)
    if commit is None and not git.has_checkout(root):
        raise DataError(
            "base-not-fetched",
            f"the base {ref} needs a git checkout, so a weakened gate cannot be detected",
            remedy="Run the gate in a clone. In a container, install git before actions/checkout, "
            "which otherwise downloads the files without their history.",
        )
    if commit is None:
        raise DataError(
            "base-not-fetched",
            f"the base {ref} was not fetched, or does not exist, so a weakened gate cannot be "
            "detected",
            remedy="Fetch it. On GitHub give actions/checkout `fetch-depth: 2` (0 for a merge "
            "queue, or when it checks out the branch itself); on GitLab set `GIT_DEPTH: 0`.",
        )
    return _fork_point(root, commit)


def _check_checkout(root: Path) -> None:
    """On `pull_request_target` a plain checkout is the base branch, which passes its own gate."""
    if os.environ.get("GITHUB_EVENT_NAME") != "pull_request_target":
        return
    tip = _text(github_event("pull_request", "head", "sha"))
    if tip and tip not in (commit_of(root, "HEAD"), *_parents(root)):
        raise DataError(
            "wrong-checkout",
            f"this job is for the pull request's commit {tip[:12]}, which is not checked out",
            remedy="Run the gate on `pull_request`, not `pull_request_target`.",
        )


def likely_base(root: Path) -> str | None:
    """The commit where this branch left the default branch."""
    commit = next(filter(None, (commit_of(root, ref) for ref in _MAIN_LINES)), None)
    return commit and _fork_point(root, commit)


def commit_of(root: Path, ref: str) -> str | None:
    return git.ask(root, "rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")


def _fork_point(root: Path, commit: str) -> str:
    """Uses the merge base, so that later additions to the base branch do not look removed."""
    return git.ask(root, "merge-base", commit, "HEAD") or commit


def _from_github(root: Path) -> str | None:
    event = os.environ.get("GITHUB_EVENT_NAME", "")
    if event == "merge_group":
        return _text(github_event("merge_group", "base_sha")) or "of the merge queue"
    branch = os.environ.get("GITHUB_BASE_REF")
    if not event.startswith("pull_request") and not branch:
        return None
    # The payload's base can be older than the one that the test merge was really built on.
    return (
        _merge_parent(root)
        or _text(github_event("pull_request", "base", "sha"))
        or (f"origin/{branch}" if branch else "of the pull request")
    )


def _parents(root: Path) -> list[str]:
    """The commit names them even at depth 1."""
    header = (git.ask(root, "cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    return [line[7:] for line in header.split("\n") if line.startswith("parent ")]


def _merge_parent(root: Path) -> str | None:
    """The first parent, if HEAD is GitHub's test merge."""
    parents = _parents(root)
    head, tip = commit_of(root, "HEAD"), github_event("pull_request", "head", "sha")
    if len(parents) != 2 or head == tip:
        return None
    return parents[0] if parents[1] == tip or head == os.environ.get("GITHUB_SHA") else None


def _from_gitlab() -> str | None:
    names = ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA")
    if commit := next(filter(None, map(os.environ.get, names)), None):
        return commit
    if branch := os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"):
        return f"origin/{branch}"
    is_request = os.environ.get("CI_PIPELINE_SOURCE") == "merge_request_event"
    return "of the merge request" if is_request else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
