"""Findings as GitHub's workflow commands, which put them beside the diff and on the run's page."""

import posixpath
from collections.abc import Sequence

from floorline.errors import counted
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.text import log_line
from floorline.reports.outline import as_text, changes, joined

MOST = 10
"""Of each level. GitHub silently drops any more from one step."""
LONGEST = 4096


def annotations(findings: Sequence[Finding], folder: str = ".") -> list[str]:
    """A line for each error and warning. `folder` is the project's place in the repository."""
    lines, findings = [], joined(findings)
    for level in ("error", "warning"):
        chosen = [finding for finding in findings if finding.level == level]
        shown = chosen if len(chosen) <= MOST else chosen[: MOST - 1]
        lines += [_annotation(finding, folder) for finding in shown]
        if rest := len(chosen) - len(shown):
            note = f"{counted(rest, f'more {level}')}: see the job's summary."
            lines.append(command(level, [note], title="floorline"))
    return lines


def notice_of_changes(report: Report) -> list[str]:
    """One notice of the cases that broke and were fixed, if any were."""
    lines = [
        f"{name}: {line}"
        for name, suite in report.suites.items()
        if suite.changes and (suite.changes.broken or suite.changes.fixed)
        for line in changes(suite)
    ]
    return [command("notice", lines, title="floorline: what changed")] if lines else []


def _annotation(finding: Finding, folder: str) -> str:
    properties = {"title": f"floorline: {finding.code}"}
    if finding.file:
        properties["file"] = posixpath.normpath(posixpath.join(folder, finding.file))
        if finding.line:
            properties["line"] = str(finding.line)
    message = as_text(finding.message, 1000)
    room = max(100, LONGEST - len(f"{message}\n\n{finding.remedy}"))
    details = as_text("\n".join(map(log_line, finding.details)), room).split("\n")
    lines = [message, *details, finding.remedy]
    return command(finding.level, lines, **properties)


def command(name: str, lines: Sequence[str], **properties: str) -> str:
    message = as_text("\n".join(log_line(line) for line in lines if line), LONGEST)
    pairs = (
        f"{key}={_encoded(log_line(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{name} {','.join(pairs)}::{_encoded(message)}"


def _encoded(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
