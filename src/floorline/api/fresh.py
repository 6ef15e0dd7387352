"""`floorline fresh`: regenerate committed files and compare."""

import os
from collections.abc import Sequence
from pathlib import Path

from floorline.errors import DataError, UsageError, counted
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.runs.job import Log
from floorline.tools.publish.fresh import Generator, regenerate


def fresh(
    files: str | Path | Sequence[str | Path],
    command: str | Sequence[str],
    *,
    timeout: float | None = None,
    log: Log | None = None,
) -> Report:
    """Set `files` aside, run `command`, compare what it wrote, and put the originals back.

    A folder stands for the files in it. `command` is a list of arguments, or text for the shell;
    `log` is given each line that it prints.
    """
    named = [files] if isinstance(files, str | Path) else files
    if not named or not command:
        raise UsageError(
            "no-files" if command else "no-command",
            "fresh needs the generated files, then --, then the command that generates them",
            remedy="For example: floorline fresh docs/table.md -- python scripts/table.py",
        )
    paths = [Path(os.path.realpath(file)) for file in named]
    try:
        findings, count = regenerate(paths, Generator(command, timeout, log), Path.cwd())
    except DataError as error:
        return Report.of("fresh", [Finding.from_error(error)])
    report = Report.of("fresh", findings)
    if not report.exit_code:
        report.summary = f"{counted(count, 'file')} regenerated with no change."
    return report
