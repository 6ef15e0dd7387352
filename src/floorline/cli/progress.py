"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import sys
import time
from typing import TYPE_CHECKING

from floorline.cli.output import say
from floorline.model.escaping import visible
from floorline.project.ci import in_ci

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BEFORE_A_BAR = 0.3
_SECONDS_BETWEEN_LINES = 10.0


class Meter:
    """Called with a label, the calls done and the calls in all."""

    def __init__(self) -> None:
        self._on_terminal = bool(sys.stderr and sys.stderr.isatty()) and not in_ci()
        self._since = time.monotonic()
        self._bar: Progress | None = None

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0:
            self._since = now
        if done >= total:
            self.close()
            say(f"{label}: {done}/{total}")
        elif self._on_terminal:
            if now - self._since > _SECONDS_BEFORE_A_BAR or 0 < total < 1000:
                self._draw(label, done, total)
        elif now - self._since > _SECONDS_BETWEEN_LINES:
            self._since = now
            say(f"{label}: {done}/{total}")

    def _draw(self, label: str, done: int, total: int) -> None:
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(visible(label), total=total, completed=done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
