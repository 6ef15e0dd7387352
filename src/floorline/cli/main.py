"""The `floorline` command: finds the subcommand and turns errors into exit codes."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from floorline.errors import FloorlineError, suggest
from floorline.version import __version__

GROUPS = {
    "Everyday commands": {
        "init": ("Write floorline.toml and the CI files.", "--cases gold.csv --target app:answer"),
        "run": ("Run suites and show their metrics.", "tickets --case t-014"),
        "calibrate": ("Measure noise, and write floors and a baseline.", "tickets --runs 5"),
        "gate": ("Fail if quality fell or the gate was weakened.", "--base origin/main"),
        "report": ("Show the last report again, in any format.", "--open"),
    },
    "Try it without a config": {
        "demo": ("Watch a gate catch a regression in a scratch repo.", ""),
        "score": ("Grade a file of outputs.", "gold.csv outputs.csv --floor accuracy=0.9"),
    },
    "Improve the system and its cases": {
        "compare": ("Compare two runs, case by case.", "origin/main tickets"),
        "review": ("Label outputs in your browser.", "tickets"),
        "cases": ("Add cases from traces, transcripts or a table.", "add tickets traces.jsonl"),
        "optimize": (
            "Search for a better prompt.",
            "tickets --edit prompt.txt --model openai:NAME --live",
        ),
    },
    "Maintain the gate": {
        "record": ("Update a baseline without changing the floors.", "tickets --live"),
        "check": ("Validate the config, cases and baselines.", "--strict"),
        "waive": ("Accept a weaker gate or a drop, with a reason.", '--reason "new labels"'),
        "quarantine": (
            "Leave a flaky case out of the verdict until a date.",
            'tickets t-014 --reason "flaky search" --until YYYY-MM-DD',
        ),
        "resolve": ("Resolve merge conflicts in baselines and floors.", ""),
        "prove": ("Test that the gate fails bad answers and passes good ones.", "tickets"),
        "audit": ("Rate how well a repo's CI enforces its evals.", ". --min-rung 2"),
        "schema": ("Print the JSON Schema of floorline.toml.", "> floorline.schema.json"),
    },
    "Publish results": {
        "announce": ("Post the last report to GitHub.", "--comment"),
        "publish": ("Write metrics.json from the committed baselines.", "--badge badge.svg"),
        "claims": ("Check the figures quoted in documents.", "README.md"),
        "fresh": ("Check that generated files are up to date.", "table.md -- python table.py"),
    },
}
"""Under each heading of `--help`, a command's summary and the arguments of its example."""
COMMANDS = {name: about for group in GROUPS.values() for name, about in group.items()}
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
        example = f"floorline {cmd_name} {COMMANDS[cmd_name][1]}".strip()
        command.epilog = f"\b\nExample:\n  {example}"
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and args[0].isalpha() and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, group in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), about[0]) for name, about in group.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="For a command's options and an example, run `floorline COMMAND --help`.",
)
@click.version_option(__version__, prog_name="floorline")
def cli() -> None:
    """Run your evals, and fail the pull request when quality falls.

    \b
    Exit codes: 0 passed, 1 regression, 2 bad usage or config,
    3 cannot judge, 4 a bug in floorline.
    """


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports and rows make many objects, and few cycles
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
