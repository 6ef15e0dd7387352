import shutil
from pathlib import Path

import click

from floorline.api.fresh import fresh
from floorline.cli.options import PATH, report_options
from floorline.cli.output import emit, say


class _WithCommand(click.Command):
    """Keeps what follows `--` apart from the files, which click alone would run together."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        left = super().parse_args(ctx, args[:cut])
        ctx.params["words"] = args[cut + 1 :]
        return left


@click.command("fresh", cls=_WithCommand)
@click.argument("files", nargs=-1, type=PATH, metavar="FILE... -- COMMAND")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1_000_000, min_open=True),
    metavar="SECONDS",
    help="Stop the command after this long.",
)
@report_options
def command(
    files: tuple[Path, ...],
    words: list[str],
    timeout: float | None,
    format: str | None,
    out: Path | None,
) -> int:
    """Check that generated files are up to date, by running the command that writes them.

    The files are moved away first, and always put back. A command given as one quoted string runs
    in the shell.
    """
    is_script = len(words) == 1 and " " in words[0] and not shutil.which(words[0])
    report = fresh(files, words[0] if is_script else words, timeout=timeout, log=say)
    return emit(report, format, out)
