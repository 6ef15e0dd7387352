"""`floorline gate`."""

from pathlib import Path
from typing import Any

import click

from floorline.api.gate import gate
from floorline.cli import options
from floorline.cli.output import emit


@click.command("gate")
@options.suites_argument
@options.base_option
@options.tier_option
@options.from_option
@options.strict_option
@options.run_options
@options.dry_run_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Fail when quality is below a floor, or the gate itself was weakened.

    Offline suites run afresh. A live suite's committed baseline is checked and graded again,
    with no key, unless --live is given.
    """
    return emit(gate(*suites, **given), format, out, given["config"])
