"""`floorline run`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.run import run
from floorline.cli import options
from floorline.cli.output import emit


@click.command("run")
@options.suites_argument
@click.option("--case", "cases", multiple=True, metavar="ID", help="Run only this case.")
@click.option("--save", type=options.PATH, help="Save the runs to this file, for --from.")
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts of the cases.")
@click.option("--seed", type=int, metavar="N", help="The seed for suites with `seeds`; else 0.")
@options.tier_option
@options.run_options
@options.dry_run_option
@options.strict_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Run suites and show their metrics. Floors are not checked."""
    return emit(run(*suites, **given), format, out, given["config"])
