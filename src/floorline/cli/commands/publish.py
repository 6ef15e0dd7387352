from pathlib import Path
from typing import Any

import click

from floorline.api.publish import publish
from floorline.cli.options import config_option, release_option, report_options, strict_option
from floorline.cli.output import emit


@click.command("publish")
@click.option("--check", is_flag=True, help="Write nothing; fail if a file is missing or differs.")
@click.option(
    "--badge",
    "badges",
    multiple=True,
    metavar="[KEY=]FILE.svg",
    help="Also write a badge: of the first figure, or of one such as tickets:accuracy.",
)
@release_option
@strict_option
@config_option
@report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Write metrics.json from the committed baselines, running no target.

    A stale, waived or unhealthy baseline is refused.
    """
    return emit(publish(**given), format, out, given["config"])
