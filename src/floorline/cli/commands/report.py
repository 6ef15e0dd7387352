"""`floorline report`."""

from pathlib import Path

import click

from floorline.api.report import report
from floorline.cli import options
from floorline.cli.output import emit, say
from floorline.files import SCRATCH
from floorline.project.config import home


@click.command("report")
@click.option("--open", "show", is_flag=True, help="Write it as HTML and open it in a browser.")
@options.config_option
@options.report_options
def command(show: bool, config: Path | None, format: str | None, out: Path | None) -> int:
    """Render the last report again, and exit with its code."""
    last = report(config=config)
    if not show:
        return emit(last, format, out, config)
    import webbrowser

    page = out or home(config) / SCRATCH / "report.html"
    code = emit(last, format or "html", page, config)
    if not webbrowser.open(page.resolve().as_uri()):
        say(f"No browser could be started. Open {page}")
    return code
