"""`floorline prove`."""

from pathlib import Path
from typing import Any, get_args

import click

from floorline.api.prove import prove
from floorline.cli import options
from floorline.cli.output import emit, say
from floorline.model.grades import Tier


@click.command("prove")
@options.suites_argument
@click.option(
    "--tier",
    "tiers",
    type=click.Choice(get_args(Tier)),
    multiple=True,
    help="Prove only the suites of this tier. Repeat for several.",
)
@click.option(
    "--patch",
    type=options.PATH,
    metavar="FILE",
    help="Apply this to a copy of the repo, run the gate there, and require it to fail.",
)
@click.option("--breaks", metavar="SLICE", help="The slice that must fail with --patch.")
@click.option(
    "--rehearse/--no-rehearse",
    default=True,
    help="Whether to try the patches in `rehearsals`, which runs the target in a copy.",
)
@click.option(
    "--live", is_flag=True, help="Let the rehearsals of live suites run, and spend money."
)
@options.release_option
@options.strict_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Show that the gate can fail, and accepts right answers.

    It makes up right, wrong, constant and incomplete runs, and gates each one. It needs no key
    and no baseline, and only a rehearsal runs the target.
    """
    return emit(prove(*suites, **given, log=say), format, out, given["config"])
