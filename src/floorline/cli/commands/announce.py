"""`floorline announce`"""

import os
from pathlib import Path

import click

import floorline
from floorline.cli.announce import announce, comment_key
from floorline.cli.options import config_option
from floorline.project.config import find_config, nearest_config


@click.command("announce")
@config_option
@click.option(
    "--comment", is_flag=True, help="Keep a pull-request comment up to date, with GITHUB_TOKEN."
)
@click.option(
    "--key",
    metavar="TEXT",
    help="Identifies the comment to update. By default the job and project.",
)
def command(config: Path | None, comment: bool, key: str | None) -> int:
    """Post the last report to GitHub: the step summary, annotations and a comment.

    The exit code is the report's own, whether or not it could be posted.
    """
    report = floorline.report(config=config)
    found = find_config(config) if config else nearest_config()
    root = found.parent if found else Path.cwd()
    announce(
        report,
        root,
        token=os.environ.get("GITHUB_TOKEN", "") if comment else None,
        key=key or comment_key(root),
        old_key=key or os.environ.get("GITHUB_JOB"),
    )
    return report.exit_code
