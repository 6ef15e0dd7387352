"""`floorline optimize`."""

from pathlib import Path
from typing import Any

import click

from floorline.cli import options
from floorline.cli.output import emit


@click.command("optimize")
@click.argument("suite")
@click.argument("more", nargs=-1, metavar="--edit PATH...")
@click.option(
    "--edit", multiple=True, required=True, metavar="PATH", help="A file or folder that may change."
)
@click.option("--metric", metavar="NAME", help="What to improve; by default the suite's first.")
@click.option("--proposer", metavar="COMMAND", help="A coding agent or script that makes an edit.")
@click.option("--model", metavar="PROVIDER:NAME", help="Let this model make the edits.")
@options.pairs_option(
    "--model-option",
    "model_options",
    "KEY=VALUE",
    "The model's base_url, api_key_env, headers, api, params or price, as JSON or text.",
    options.json_or_text,
)
@click.option("--gepa", is_flag=True, help="Have GEPA make the edits, reflecting with --model.")
@click.option(
    "--rounds", type=int, default=10, show_default=True, help="How many candidates to try."
)
@click.option("--max-calls", type=int, help="For the whole search; by default the suite's.")
@click.option("--max-cost", type=float, help="For the whole search; by default the suite's.")
@click.option(
    "--proposer-timeout",
    type=float,
    default=1800,
    show_default=True,
    metavar="SECONDS",
    help="How long one proposal may take.",
)
@click.option("--held-out", metavar="SUITE", help="Measure the final gain on this held-out suite.")
@click.option("--apply", is_flag=True, help="Apply the patch, if the gain is confirmed.")
@options.run_options
@options.config_option
@options.report_options
def command(
    edit: tuple[str, ...], more: tuple[str, ...], format: str | None, out: Path | None, **given: Any
) -> int:
    """Search for a better prompt, and confirm the gain on unseen cases.

    A proposer edits; floorline keeps an edit only if it is significantly better on cases that the
    proposer never sees and breaks no floor. The gain reported is measured on a third set of cases.
    The result is a patch. "No reliable improvement" is exit 0.

    The --proposer command runs once a round in a scratch copy of the project, and edits the
    files there. It gets a brief on stdin. The environment variable FLOORLINE_FEEDBACK, and
    {feedback} in the command, name a JSON file:

    \b
      {"edit": [PATH], "round": N, "history": [{"round", "fate", "reason", "diff"}],
       "failures": [{"id", "input", "expected", "output", "reason"}]}
    """
    from floorline.api.optimize import optimize

    return emit(optimize(edit=[*edit, *more], **given), format, out, given["config"])
