"""Showing a report on GitHub. None of it can change the verdict."""

import os
import re
import sys
from pathlib import Path

from floorline.cli.output import write
from floorline.files import shown
from floorline.github.comment import CommentError, keep_comment
from floorline.model.report import Report
from floorline.project.ci import github_event
from floorline.reports import markdown
from floorline.reports.annotations import annotations, command, notice_of_changes

SUMMARY_LIMIT = 1_048_576
"""Bytes. GitHub drops the whole of a larger step summary."""
_LEAST_ROOM = 4096
_VARYING = ("GITHUB_WORKSPACE", "RUNNER_TEMP", "GITHUB_RUN_ID")
_COMMIT = re.compile(r"\b[0-9a-f]{40,64}\b")


def comment_key(folder: Path, *words: str) -> str:
    """Identifies one use of floorline in one job.

    It does not depend on the runner or the commit.
    """
    job = [os.environ.get(name, "") for name in ("GITHUB_WORKFLOW", "GITHUB_JOB")]
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or folder).resolve()
    key = "\n".join([*job, shown(folder.resolve(), workspace), *words])
    for name in _VARYING:
        if value := os.environ.get(name):
            key = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", name, key)
    return _COMMIT.sub("COMMIT", key)


def announce(
    report: Report, root: Path, *, token: str | None, key: str, old_key: str | None = None
) -> None:
    """Annotations, the step summary and, unless `token` is None, the pull request's comment.

    A comment that floorline 0.1 left under `old_key` is taken over.
    """
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve()
    for line in (*annotations(report.findings, shown(root, workspace)), *notice_of_changes(report)):
        write(sys.stdout, line + "\n")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        _summarise(report, Path(summary))
    number = github_event("pull_request", "number") or github_event("number")
    if token is not None and isinstance(number, int):
        try:
            keep_comment(
                markdown.render(report) + _signature(), number, token, [key, old_key or key]
            )
        except CommentError as error:
            notice(
                f"No comment was posted: {error}.",
                "The verdict is unaffected, and is in the step summary.",
            )


def notice(*lines: str) -> None:
    write(sys.stdout, command("notice", lines, title="floorline") + "\n")


def _summarise(report: Report, path: Path) -> None:
    try:
        with path.open("ab") as summary:
            gap = b"\n\n" if summary.tell() else b""
            room = SUMMARY_LIMIT - summary.tell() - len(gap)
            if room < _LEAST_ROOM:
                notice("The step summary is full, so the report is only in the log.")
            else:
                summary.write(gap + markdown.render(report, room).encode())
    except OSError as error:
        notice(f"The step summary cannot be written: {error.strerror}.")


def _signature() -> str:
    """Which commit the comment is about, and a link to the run that wrote it."""
    names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
    server, repository, run = map(os.environ.get, names)
    commit = github_event("pull_request", "head", "sha")
    if not (server and repository and run and commit):
        return ""
    return f"\n<sub>For {commit}, by [this run]({server}/{repository}/actions/runs/{run}).</sub>\n"
