"""`floorline cases`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.cases import add_cases
from floorline.cli import options
from floorline.cli.output import emit


@click.command("cases")
@click.argument("action", type=click.Choice(["add"]), metavar="add")
@click.argument("suite")
@click.argument("file", type=options.PATH)
@options.pairs_option(
    "--field", "fields", "NAME=COLUMN", "A table's column for input, output or expected.", str
)
@click.option(
    "--input", metavar="TEXT", help="The prompt, for a transcript that does not contain it."
)
@options.config_option
@options.report_options
def command(action: str, format: str | None, out: Path | None, **given: Any) -> int:
    """Add cases to SUITE from FILE: OpenTelemetry traces, transcripts or a table.

    Inputs that the suite already has are skipped. A logged output is not gold until you accept it
    in `floorline review`.
    """
    return emit(add_cases(**given), format, out)
