"""`floorline init`"""

import sys
from pathlib import Path
from typing import Any

import click

import floorline
from floorline.cli.options import PATH, pairs_option, report_options
from floorline.cli.output import emit
from floorline.errors import FloorlineError
from floorline.project.config import CONFIG


@click.command("init")
@click.option(
    "--cases",
    type=PATH,
    metavar="FILE",
    help="The gold file. Without it, a starter set is written.",
)
@click.option("--target", metavar="MODULE:FUNCTION", help="The Python function under test.")
@click.option(
    "--command", metavar="TEXT", help="The program under test: input on stdin, output on stdout."
)
@click.option("--grader", metavar="NAME", help="By default, guessed from the gold.")
@pairs_option("--field", "fields", "NAME=COLUMN", "The column for id, input or expected.", str)
@click.option(
    "--ci",
    type=click.Choice(["github", "gitlab", "none"], case_sensitive=False),
    default="github",
    show_default=True,
    help="The CI service to write files for.",
)
@click.option(
    "--source",
    metavar="PATH|URL",
    help="Where CI installs floorline from. By default, where this copy came from.",
)
@report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Write floorline.toml and the CI files in this folder. Nothing is overwritten.

    On a terminal it asks for anything that the flags do not give.
    """
    if sys.stdin and sys.stdin.isatty() and not Path(CONFIG).exists():
        _ask(given)
    return emit(floorline.init(**given), format, out)


def _ask(given: dict[str, Any]) -> None:
    from floorline.tools.init.first_suite import guess

    if given["cases"] is None:
        typed = _prompt("The gold file (Enter for a starter)")
        if not typed:
            return
        given["cases"] = Path(typed).expanduser()
    try:
        found = guess(given["cases"], Path.cwd(), given["fields"])
    except (FloorlineError, TypeError):
        return  # `init` says what is wrong
    if not (given["target"] or given["command"]):
        hint = (
            " (Enter to grade the file's own outputs)" if found.has_outputs or found.graders else ""
        )
        given["target"] = _prompt(f"The function under test, as module:function{hint}")
    has_target = bool(given["target"] or given["command"])
    if not guess(given["cases"], Path.cwd(), given["fields"], has_target=has_target).graders:
        given["grader"] = given["grader"] or _prompt("The grader", found.grader)


def _prompt(question: str, default: str = "") -> str:
    answer: str = click.prompt(question, default=default, show_default=bool(default), err=True)
    return answer.strip()
