"""`python -m floorline.fakes CUE...`: a scripted worker as a command."""

import sys
from pathlib import Path

import click

from floorline.fakes.worker import Worker, WorkerFailed

FAILED, STALLED = 1, 124


@click.command()
@click.argument("cues", nargs=-1, required=True)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder that counts the calls and keeps each request. Needed for several cues.",
)
def main(cues: tuple[str, ...], state: Path | None) -> None:
    """Read a request on stdin, then follow the next of CUES; the last one repeats.

    A cue is reply[:TEXT] (exit 0), fail[:TEXT] (exit 1) or stall[:SECONDS] (exit 124).
    """
    if len(cues) > 1 and state is None:
        raise click.UsageError("several cues need --state, to remember which one is next")
    try:
        Worker(*cues)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    request = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        number = _claim(state, request) if state else 1
    except OSError as error:
        raise click.UsageError(f"--state cannot be written: {error.strerror}") from None
    try:
        click.echo(Worker(cues[min(number, len(cues)) - 1])())
    except (WorkerFailed, TimeoutError) as error:
        click.echo(str(error), err=True)
        sys.exit(FAILED if isinstance(error, WorkerFailed) else STALLED)


def _claim(state: Path, request: bytes) -> int:
    """This call's number. Creating a file is atomic, so calls at once each get their own."""
    state.mkdir(parents=True, exist_ok=True)
    number = 1
    while True:
        try:
            with (state / f"request-{number}").open("xb") as file:
                file.write(request)
            return number
        except FileExistsError:
            number += 1


if __name__ == "__main__":
    main(prog_name="python -m floorline.fakes")
