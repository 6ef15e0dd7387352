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
    """Update a baseline without changing the floors.

    If the target is unchanged, the new run is added and the last five are kept. Otherwise the new
    run replaces the old ones.
    """
    return emit(record(*suites, **given), format, out, given["config"])
