"""`floorline resolve`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.resolve import resolve
from floorline.cli import options
from floorline.cli.output import emit


@click.command("resolve")
@options.release_option
@options.config_option
@options.report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Resolve merge conflicts in the baselines and floors, without calling the target.

    Fix the conflicts in your own files first. The files that it writes are staged.
    """
    return emit(resolve(**given), format, out)
