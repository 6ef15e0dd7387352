"""`report`: the last report again."""

import os
import stat
from pathlib import Path

import msgspec

from floorline.errors import DataError
from floorline.files import LAST_REPORT, read_or_none
from floorline.model.report import FORMAT, Report
from floorline.project.config import StrPath, home


def report(*, config: StrPath | None = None) -> Report:
    """What the last command in this project reported. Raises DataError if there is nothing."""
    path = home(config) / LAST_REPORT
    content = read_or_none(path)
    if content and not _can_write(path.parent):
        raise DataError(
            "no-report",
            "may be out of date: its folder is read-only, so a later command could not replace it",
            file=LAST_REPORT,
            remedy="Make the folder writable, or give the gate --out.",
        )
    try:
        last = msgspec.json.decode(content or b"", type=Report)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        last = None
    if last is None or last.format != FORMAT:
        raise DataError(
            "no-report",
            "is missing" if content is None else "is not a report that this floorline can read",
            file=LAST_REPORT,
            remedy="Run `floorline gate`, or another command, first.",
        )
    return last


def _can_write(folder: Path) -> bool:
    """Also checks the mode, since root can write where the user who ran the gate could not."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & stat.S_IWUSR)
