"""`floorline calibrate`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.calibrate import calibrate
from floorline.cli import options
from floorline.cli.output import emit


@click.command("calibrate")
@options.suites_argument
@click.option(
    "--runs", type=click.IntRange(1, 1000), metavar="N", help="How many runs; by default 5."
)
@options.from_option
@click.option(
    "--lower", is_flag=True, help="Allow floors to be lowered. The gate then needs a waiver."
)
@options.save_folder_option
@options.tier_option
@options.run_options
@options.dry_run_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Measure how much runs differ, and write floors and a baseline."""
    return emit(calibrate(*suites, **given), format, out, given["config"])
