"""`floorline quarantine`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.quarantine import quarantine
from floorline.cli import options
from floorline.cli.output import emit


@click.command("quarantine")
@click.argument("suite")
@click.argument("case")
@click.option("--reason", default="", help="The reason, which every report shows.")
@click.option("--until", metavar="DATE", help="The last day, as YYYY-MM-DD. At most 90 days away.")
@click.option("--lift", is_flag=True, help="End the quarantine.")
@options.config_option
@options.report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Leave one case out of the verdict until a date. It is still run and shown."""
    return emit(quarantine(**given), format, out)
