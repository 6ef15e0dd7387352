"""`floorline check`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.check import check
from floorline.cli import options
from floorline.cli.output import emit


@click.command("check")
@options.release_option
@options.strict_option
@options.config_option
@options.report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Check the config, the cases and the baselines. No target runs, and no floor is judged."""
    return emit(check(**given), format, out)
