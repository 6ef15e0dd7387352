"""The groups of flags that several commands share."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from floorline.cli.output import FORMATS, Meter, emit, say
from floorline.errors import DataError
from floorline.files import reaching
from floorline.model.findings import Finding
from floorline.model.grades import Tier
from floorline.model.report import Report

Command = Callable[..., int]
PATH = click.Path(path_type=Path)


def _with(command: Command, *flags: Callable[[Command], Command]) -> Command:
    for flag in reversed(flags):
        command = flag(command)
    return command


def report_options(command: Command) -> Command:
    """Gives `format` and `out`, and makes a report of a DataError: exit 3 always has one."""

    @functools.wraps(command)
    def reporting(**given: Any) -> int:
        try:
            with reaching(Path.cwd()):
                return command(**given)
        except DataError as error:
            name = click.get_current_context().info_name or ""
            return emit(Report.of(name, [Finding.from_error(error)]), given["format"], given["out"])

    return _with(
        reporting,
        click.option(
            "--format",
            type=click.Choice(FORMATS, case_sensitive=False),
            help="The report's format. By default text, or what the suffix of --out says.",
        ),
        click.option("--out", type=PATH, metavar="FILE", help="Write the report to this file."),
    )


config_option = click.option(
    "--config", type=PATH, metavar="FILE", help="The floorline.toml to use; by default the nearest."
)
suites_argument = click.argument("suites", nargs=-1, metavar="[SUITE]...")
tier_option = click.option(
    "--tier",
    "tiers",
    type=click.Choice(get_args(Tier)),
    multiple=True,
    help="Run the suites of this tier instead of the unit tier. Repeat for several.",
)
from_option = click.option(
    "--from",
    "from_",
    type=PATH,
    multiple=True,
    help="Use a saved run, shard or outputs file instead of running the target. Repeat for "
    "several.",
)
save_folder_option = click.option(
    "--save", type=PATH, help="Write the files into this folder, for a person to commit."
)
base_option = click.option("--base", metavar="REF", help="The base commit, such as origin/main.")
release_option = click.option(
    "--release", metavar="VERSION", help="Defer the cases whose `since` is later than this."
)
strict_option = click.option("--strict", is_flag=True, help="Exit 3 on a warning.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Count the calls without making them."
)


def run_options(command: Command) -> Command:
    """Gives the keyword arguments of RunOptions."""

    @functools.wraps(command)
    def metered(*, no_cache: bool, **given: Any) -> int:
        meter = Meter()
        try:
            return command(**given, cache=not no_cache, progress=meter, log=say)
        finally:
            meter.close()

    return _with(
        metered,
        click.option("--live", is_flag=True, help="Let live suites run, and spend money."),
        click.option(
            "--resume",
            is_flag=True,
            help="Continue an interrupted run, keeping the cases it finished.",
        ),
        release_option,
        click.option("--no-cache", is_flag=True, help="Do not use cached outputs."),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, or on a `local` one."
        ),
        click.option(
            "--keep", is_flag=True, help="Keep the agent's workspace for each failed case."
        ),
    )


def pairs_option(
    flag: str, name: str, form: str, help: str, read: Callable[[str], Any]
) -> Callable[[Command], Command]:
    """A repeated `KEY=VALUE` flag, given as a dict from each key to all of its values."""

    def parsed(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        values: dict[str, list[Any]] = {}
        for text in texts:
            key, equals, value = text.rpartition("=") if read is float else text.partition("=")
            try:
                if not key or not equals:
                    raise ValueError(text)
                values.setdefault(key.strip(), []).append(read(value))
            except ValueError:
                raise click.BadParameter(f"{text!r} is not of the form {form}") from None
        return {key: found[0] if len(found) == 1 else found for key, found in values.items()}

    return click.option(flag, name, multiple=True, metavar=form, help=help, callback=parsed)


def json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def score_options(command: Command) -> Command:
    """Gives the keyword arguments of `project.ad_hoc.ad_hoc_project`."""
    return _with(
        command,
        click.option(
            "--grader",
            help="A built-in grader or module:Name. By default exact, or value for another tool's "
            "results.",
        ),
        pairs_option(
            "--option", "options", "KEY=VALUE", "A grader's option, as JSON or text.", json_or_text
        ),
        pairs_option(
            "--field", "fields", "NAME=COLUMN", "The column for id, input, expected, output...", str
        ),
        pairs_option(
            "--exclude", "exclude", "COLUMN=VALUE", "Leave out the rows that have this value.", str
        ),
        click.option(
            "--slice",
            "slices",
            multiple=True,
            metavar="COLUMN",
            help="Report metrics for each value of this column.",
        ),
        click.option(
            "--metric", "metrics", multiple=True, metavar="NAME", help="A metric to report."
        ),
        click.option(
            "--max-unjudged", metavar="N", help="How many cases may have no score: 4, or 2%."
        ),
        click.option(
            "--on-missing",
            type=click.Choice(["unscored", "fail"]),
            help="With fail, a missing output is scored as wrong.",
        ),
        click.option(
            "--encoding",
            metavar="NAME",
            help="The encoding of files that are not Unicode, such as gbk.",
        ),
    )
