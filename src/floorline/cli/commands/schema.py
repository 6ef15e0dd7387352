"""`floorline schema`"""

import sys

import click

from floorline.cli.output import write


@click.command("schema")
def command() -> int:
    """Print the JSON Schema of floorline.toml, which gives an editor completion and checks."""
    from floorline.project.schema import schema_text

    write(sys.stdout, schema_text())
    return 0
