"""`floorline waive`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.waive import waive
from floorline.cli import options
from floorline.cli.output import emit


@click.command("waive")
@click.option("--reason", required=True, help="The reason, which every report shows.")
@options.base_option
@options.release_option
@click.option(
    "--live", is_flag=True, help="Run live suites, to accept a drop that `gate --live` found."
)
@options.config_option
@options.report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Accept this change's weaker gate, drops and stale baselines, with a reason.

    By default the base is the commit where this branch left the default branch.
    """
    return emit(waive(**given), format, out)
