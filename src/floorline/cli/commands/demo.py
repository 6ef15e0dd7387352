"""`floorline demo`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from floorline.cli.output import write
from floorline.tools.demo.story import Story


@click.command("demo")
def command() -> int:
    """Watch a gate catch a regression and a lowered floor, in a scratch repo.

    It is offline, and leaves nothing behind.
    """
    with tempfile.TemporaryDirectory(
        prefix="floorline-demo-", ignore_cleanup_errors=True
    ) as folder:
        Story(Path(folder, "tickets"), partial(write, sys.stdout)).play()
    return 0
