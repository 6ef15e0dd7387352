"""`floorline score`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.score import score
from floorline.cli import options
from floorline.cli.output import emit
from floorline.project.collector import exit_is_near

_LIMIT = "METRIC=VALUE"


@click.command("score")
@click.argument("cases", type=options.PATH)
@click.argument("outputs", type=options.PATH, required=False)
@click.argument("more", type=options.PATH, nargs=-1)
@options.score_options
@options.pairs_option(
    "--floor",
    "floors",
    _LIMIT,
    "The lowest value that passes; for one slice, COLUMN=VALUE:METRIC=0.9.",
    float,
)
@options.pairs_option("--ceiling", "ceilings", _LIMIT, "The highest value that passes.", float)
@options.release_option
@click.option("--live", is_flag=True, help="Let the judge grader call its model.")
@options.strict_option
@options.report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Grade OUTPUTS against CASES, with no config.

    With no OUTPUTS, the `output` field of CASES is graded. Exit 1 when a floor is missed.
    With MORE, all the files are another tool's results, and each is judged by itself.
    """
    exit_is_near()
    files = given.pop("cases"), given.pop("outputs"), *given.pop("more")
    return emit(score(*files, **given), format, out)
