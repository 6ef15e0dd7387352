"""Whether a live suite may spend money here."""

import os
from typing import Literal

from floorline.errors import DataError
from floorline.model.targets import ModelSpec
from floorline.project.ci import github_event
from floorline.runs.job import Job
from floorline.runs.secrets import endpoints, environment_of, required

PullRequest = Literal["own", "fork", "unknown"]
"""Where the code under review comes from."""

_OFFLINE = "Drop --live on pull requests: without it, `gate` judges the committed baseline."
_GITLAB = (
    ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "CI_MERGE_REQUEST_PROJECT_ID"),
    ("CI_MERGE_REQUEST_SOURCE_PROJECT_PATH", "CI_MERGE_REQUEST_PROJECT_PATH"),
    ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "CI_PROJECT_ID"),
    ("CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY", "CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY"),
)


def require_live(job: Job) -> None:
    """Raise DataError if the job's suite is live and may not run."""
    suite = job.suite
    if suite.lane != "live":
        return
    if not job.options.live:
        raise DataError(
            "needs-live",
            "the suite is in the live lane, which costs money, and --live was not given",
            remedy="Add --live to run it. `floorline run --dry-run` counts the calls first.",
        )
    origin = _github() or _gitlab()
    if origin in ("fork", "unknown"):
        which = "is" if origin == "fork" else "may be (the CI event does not say)"
        raise DataError(
            "live-on-fork",
            f"--live is refused: this pull request {which} from a fork",
            details=["Code from a fork could read the keys and spend without limit."],
            remedy=_OFFLINE,
        )
    if origin and not suite.live_on_pull_request:
        raise DataError(
            "live-on-pull-request",
            "--live is refused on a pull request, where every push would cost money",
            remedy=f"{_OFFLINE} To pay on each push, set live_on_pull_request = true.",
        )


def require_keys(job: Job) -> None:
    """Raise DataError if a model's key is missing, which a full cache would otherwise hide."""
    for spec in endpoints(job.suite):
        if isinstance(spec, ModelSpec) and spec.key_variable:
            required(spec.key_variable, environment_of(job))


def _github() -> PullRequest | None:
    event = os.environ.get("GITHUB_EVENT_NAME", "")
    if event == "workflow_run":
        run = ("workflow_run",)
        origin = _compare((*run, "head_repository"), (*run, "repository"))
        is_review = str(github_event(*run, "event") or "pull_request").startswith("pull_request")
        return origin if is_review or origin == "fork" else None
    if event.startswith("pull_request") or github_event("pull_request"):
        return _compare(("pull_request", "head", "repo"), ("pull_request", "base", "repo"))
    if event == "issue_comment" and github_event("issue", "pull_request") is not None:
        return "unknown"
    return None


def _compare(head: tuple[str, ...], base: tuple[str, ...]) -> PullRequest:
    """By name where possible: `fork` is also true of a branch in a repo that is itself a fork."""
    source = github_event(*head, "full_name")
    target = (
        github_event(*base, "full_name")
        or github_event("repository", "full_name")
        or os.environ.get("GITHUB_REPOSITORY")
    )
    if source and target:
        return "own" if str(source).lower() == str(target).lower() else "fork"
    is_fork = github_event(*head, "fork")
    return "own" if is_fork is False else "fork" if is_fork else "unknown"


def _gitlab() -> PullRequest | None:
    for source, target in _GITLAB:
        if os.environ.get(source) and os.environ.get(target):
            return "own" if os.environ[source] == os.environ[target] else "fork"
    events = ("merge_request_event", "external_pull_request_event")
    if os.environ.get("CI_PIPELINE_SOURCE") in events or os.environ.get("CI_MERGE_REQUEST_IID"):
        return "unknown"
    return None
