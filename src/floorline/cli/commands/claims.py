from pathlib import Path
from typing import Any

import click

from floorline.api.claims import claims
from floorline.cli.options import PATH, config_option, report_options, strict_option
from floorline.cli.output import emit


@click.command("claims")
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--metrics", metavar="PATH|URL", help="The metrics.json; by default the project's.")
@click.option("--write", is_flag=True, help="Correct the figures in place.")
@strict_option
@config_option
@report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Check the figures that Markdown, HTML and reStructuredText files quote.

    \b
    Mark each one:
      <!-- floorline tickets:accuracy -->90.2%<!-- /floorline -->
    """
    return emit(claims(**given), format, out)
