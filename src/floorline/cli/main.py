"""The `floorline` command: finds the subcommand and turns errors into exit codes."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from floorline.errors import FloorlineError
from floorline.version import __version__

COMMANDS = {
    "init": "Set a repo up: a config and the CI files.",
    "demo": "Show the whole story in a scratch repo.",
    "score": "Grade files, with no config.",
    "run": "Run suites and report, judging health only.",
    "calibrate": "Measure the noise; write floors and a baseline.",
    "record": "Refresh a baseline and leave the floors alone.",
    "gate": "Fail when quality is below a floor, or the gate was weakened.",
    "check": "Check the config and the baselines, running nothing.",
    "waive": "Accept the weakenings and stale baselines that stand now.",
    "quarantine": "Keep one flaky case out of the verdict, until a date.",
    "resolve": "Settle a merge's conflicts in baselines and floors.",
    "compare": "Compare two runs, case by case.",
    "review": "Label outputs on a local page, to check the judge and grow the gold.",
    "cases": "Add cases from logged traces, transcripts or a table.",
    "prove": "Show that the gate can fail, and accepts right answers.",
    "report": "Render the last report again.",
    "announce": "Post the last report to GitHub: summary, annotations, comment.",
    "publish": "Write metrics.json from the committed baselines.",
    "claims": "Check the figures that documents quote.",
    "fresh": "Regenerate committed files and compare.",
    "audit": "Place repos on the ladder from their CI files.",
    "optimize": "Improve a prompt in a loop whose verdicts can be trusted.",
    "schema": "Print the JSON Schema of floorline.toml.",
}
INTERRUPTED = 130
INTERNAL_FAULT = 4


class _Commands(click.Group):
    """Imports a command's module only when that command is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(
            f"floorline.cli.commands.{cmd_name}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="floorline")
def cli() -> None:
    """Evals as a merge gate: green means judged, red means worse.

    Exit codes: 0 it holds, 1 something is worse, 2 bad usage or config, 3 cannot judge,
    4 a fault in floorline.
    """


def main() -> NoReturn:
    code = _exit_code()
    gc.freeze()  # or the interpreter would search every object for cycles on its way out
    sys.exit(code)


def _exit_code() -> int:
    """A command's callback returns its exit code."""
    try:
        return int(cli.main(prog_name="floorline", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        _complain(["floorline: interrupted"])
        return INTERRUPTED
    except FloorlineError as error:
        from floorline.model.findings import Finding

        _complain(Finding.from_error(error).lines())
        return error.exit_code
    except Exception as error:
        if os.environ.get("FLOORLINE_DEBUG"):
            import traceback

            _complain(traceback.format_exc().splitlines())
        _complain(
            [
                f"error[internal-fault] floorline itself failed: {type(error).__name__}: {error}",
                "  Nothing was judged. Please report it, with what FLOORLINE_DEBUG=1 prints.",
            ]
        )
        return INTERNAL_FAULT


def _complain(lines: list[str]) -> None:
    from floorline.cli.output import say

    for line in lines:
        say(line)
