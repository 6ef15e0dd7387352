"""`report`: the last report again."""

import msgspec

from floorline.errors import DataError
from floorline.files import LAST_REPORT, read_or_none
from floorline.model.report import FORMAT, Report
from floorline.project.config import StrPath, home


def report(*, config: StrPath | None = None) -> Report:
    """What the last command in this project reported. Raises DataError if there is nothing."""
    content = read_or_none(home(config) / LAST_REPORT)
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
