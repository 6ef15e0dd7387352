from pathlib import Path
from typing import Any

import click

from floorline.api.audit import audit
from floorline.cli.options import PATH, report_options, strict_option
from floorline.cli.output import emit


@click.command("audit")
@click.argument("repos", nargs=-1, type=PATH, metavar="[REPO]...")
@click.option("--min-rung", type=click.IntRange(0, 3), help="Exit 1 if a repo is below this rung.")
@click.option("--github", is_flag=True, help="Ask GitHub's API which checks are required.")
@click.option(
    "--protection",
    multiple=True,
    metavar="[REPO=]FILE",
    help="A saved API reply about protection or rulesets. Repeat for several.",
)
@click.option("--branch", help="The branch that pull requests merge into, if not the default one.")
@strict_option
@report_options
def command(format: str | None, out: Path | None, **given: Any) -> int:
    """Rate how well each repo's GitHub or GitLab CI enforces its evals, from rung 0 to 3.

    \b
    0  an eval exists
    1  every pull request runs it, with no key
    2  measured floors can fail a required check
    3  published figures are checked too
    """
    return emit(audit(**given), format, out)
