from pathlib import Path
from typing import Any

import click

from floorline.api.compare import compare
from floorline.cli.options import (
    PATH,
    config_option,
    report_options,
    run_options,
    score_options,
    strict_option,
)
from floorline.cli.output import emit


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.argument("more", nargs=-1, metavar="[C]...")
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    default=1,
    metavar="N",
    help="How many times to run each suite, arm or git ref.",
)
@click.option("--suite", metavar="NAME", help="Take the cases and the grader from this suite.")
@config_option
@click.option(
    "--cases", type=PATH, metavar="FILE", help="The gold file to grade against, with no config."
)
@score_options
@run_options
@strict_option
@report_options
def command(
    a: str, b: str, more: tuple[str, ...], format: str | None, out: Path | None, **given: Any
) -> int:
    """Compare B with A on the cases that both scored. Exit 1 if B is worse beyond chance.

    Each is an outputs file, a saved run, an arm, a suite, a git ref or `baseline`.
    Any further sides are compared with A too.
    """
    return emit(compare(a, b, *more, **given), format, out, given["config"])
