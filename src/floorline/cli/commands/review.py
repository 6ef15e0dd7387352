"""`floorline review`."""

import threading
import webbrowser
from functools import partial
from pathlib import Path

import click

from floorline.api.review import review, serve
from floorline.cli import options
from floorline.cli.output import emit, say
from floorline.model.findings import Finding
from floorline.reports import cases, html
from floorline.tools.review.desk import QUEUES
from floorline.tools.review.server import Pages


@click.command("review")
@click.argument("suite", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to serve on; by default a free one.",
)
@click.option("--no-open", is_flag=True, help="Print the address without opening a browser.")
@click.option(
    "--export",
    type=options.PATH,
    metavar="FILE",
    help="Export outputs as a CSV, to label in a spreadsheet.",
)
@click.option(
    "--import",
    "import_",
    type=options.PATH,
    metavar="FILE",
    help="Import the labels from such a CSV.",
)
@click.option("--queue", type=click.Choice(list(QUEUES)), help="What to export; by default random.")
@options.config_option
@options.report_options
def command(
    suite: str | None,
    port: int,
    no_open: bool,
    export: Path | None,
    import_: Path | None,
    queue: str | None,
    config: Path | None,
    format: str | None,
    out: Path | None,
) -> int:
    """Label the latest outputs, on a local page. Nothing is run.

    With --format or --out, report how the grader compares with the labels so far.
    """
    if queue and not export:
        raise click.UsageError("--queue goes with --export. The page has its own list of queues.")
    if export or import_ or format or out:
        found = review(
            suite, config=config, export=export, import_=import_, queue=queue or "random"
        )
        return emit(found, format, out, config)

    def on_ready(address: str, findings: list[Finding]) -> None:
        for line in (line for finding in findings for line in finding.lines()):
            say(line)
        click.echo(address)
        say("Label at that address. Each label is saved at once. Stop with Ctrl-C.")
        if not no_open:  # a browser in a terminal would not return until it had the page
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    pages = Pages(html.render_review, partial(html.render, served=True), cases.case_view)
    serve(suite, config, port, pages, on_ready)
    return 0
