"""`floorline record`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.record import record
from floorline.cli import options
from floorline.cli.output import emit


@click.command("record")
@options.suites_argument
@click.option(
    "--runs", type=click.IntRange(1, 1000), default=1, metavar="N", help="How many runs to add."
)
@options.from_option
@options.save_folder_option
@options.tier_option
@options.run_options
@options.dry_run_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Refresh a baseline and leave the floors alone.

    While the target is unchanged a run is added and the last five are kept; otherwise it replaces
    them.
    """
    return emit(record(*suites, **given), format, out, given["config"])
