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
@click.option(
    "--save-runs",
    type=options.PATH,
    metavar="FILE",
    help="Save the new runs, for `record --from`.",
)
@click.option(
    "--all-projects", is_flag=True, help="Gate every floorline.toml in this folder or under it."
)
@click.option(
    "--skip-project",
    "skip",
    multiple=True,
    metavar="GLOB",
    help="With --all-projects, skip the folders that match.",
)
@options.strict_option
@click.option("--fail-fast", is_flag=True, help="Stop as soon as the gate is certain to fail.")
@options.run_options
@options.dry_run_option
@options.config_option
@options.report_options
def command(suites: tuple[str, ...], format: str | None, out: Path | None, **given: Any) -> int:
    """Fail when quality is below a floor, or the gate itself was weakened.

    Offline suites are run. A live suite's committed baseline is checked and graded again,
    with no key, unless --live is given.
    """
    skip = given.pop("skip")
    if not given.pop("all_projects"):
        if skip:
            raise click.UsageError("--skip-project needs --all-projects.")
        return emit(gate(*suites, **given), format, out, given["config"])
    from floorline.api.gate_projects import gate_projects

    if any([suites, *(given.pop(name) for name in ("config", "from_", "save_runs"))]):
        raise click.UsageError(
            "A suite's name, --config, --from and --save-runs are for one project, so they do "
            "not go with --all-projects."
        )
    return emit(gate_projects(skip=skip, **given), format, out, Path.cwd())
