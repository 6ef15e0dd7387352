"""Printing: the report to stdout or a file, everything else to stderr."""

import contextlib
import importlib
import io
import os
import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from floorline.errors import FloorlineError
from floorline.files import write_whole, writing
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.text import log_line, visible
from floorline.project.ci import in_ci

if TYPE_CHECKING:
    from rich.progress import Progress

# Telling a report from a user's own file, which `--out` must not overwrite.

_START = re.compile(
    rb"\s*\Z"
    rb'|\{\s*"format": ?\d+,\s*"verdict"'
    rb"|floorline \w+: "
    rb"|## [^\n]{1,40} floorline \w+\n"
    rb"|<.*?floorline",
    re.DOTALL,
)


def is_report(path: Path) -> bool:
    """True for an empty file, or one that starts as a report in some format does."""
    with path.open("rb") as file:
        return _START.match(file.read(600)) is not None


FORMATS = ("text", "json", "markdown", "junit", "html")
_BY_SUFFIX = {".json": "json", ".md": "markdown", ".xml": "junit", ".html": "html"}


def say(line: str) -> None:
    """One line on stderr, which neither a terminal nor a CI runner will interpret as a command."""
    write(sys.stderr, log_line(line) + "\n")


def write(stream: TextIO | None, text: str) -> None:
    """As UTF-8 whatever the locale. A closed pipe or a full disk never changes the verdict."""
    if stream is None:
        return
    try:
        if isinstance(stream, io.TextIOWrapper):
            stream.flush()
            stream.buffer.write(text.encode(errors="backslashreplace"))
        else:
            stream.write(text)
        stream.flush()
    except OSError:
        with contextlib.suppress(OSError):  # or Python fails again as it flushes on exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def render(report: Report, format: str, config: Path | None = None) -> str:
    if format == "json":
        return report.to_json()
    module = importlib.import_module(f"floorline.reports.{format}")
    text: str = module.render(report, *([_trend(report, config)] if format == "html" else []))
    return text


def _trend(report: Report, config: Path | None) -> object:
    from floorline.api.trend import trend
    from floorline.project.config import load_project

    if report.command == "score" or not report.suites:
        return None
    try:
        return trend(load_project(config))
    except FloorlineError:
        return None


def emit(report: Report, format: str | None, out: Path | None, config: Path | None = None) -> int:
    """Print the report and give its exit code. With `out`, stdout gets the text form."""
    format = format or _BY_SUFFIX.get(out.suffix.lower() if out else "", "text")
    if out is not None and str(out) != "-" and save(render(report, format, config), out):
        if str(out) == "/dev/stdout":
            return report.exit_code
        format = "text"
    if format == "text":
        from floorline.reports.text import render as as_text

        coloured = bool(sys.stdout and sys.stdout.isatty()) and not os.environ.get("NO_COLOR")
        write(sys.stdout, as_text(report, coloured=coloured))
    else:
        write(sys.stdout, render(report, format, config))
    return report.exit_code


def save(text: str, out: Path) -> bool:
    """Write a report to a file, or say why not."""
    content = text.encode(errors="backslashreplace")
    try:
        with writing(out, Path.cwd()):
            if str(out).startswith("/dev/") or (out.exists() and not out.is_file()):
                with out.open("ab") as stream:
                    stream.write(content)
                return True
            if out.exists() and not is_report(out):
                say(f"error[not-ours] {out} is not a floorline report, so it was left as it is")
                say("  Give --out another file, or remove this one.")
                return False
        write_whole({out: content}, Path.cwd())
    except FloorlineError as error:
        for line in Finding.from_error(error).lines():
            say(line)
        return False
    return True


# Progress on stderr: a bar on a terminal, a plain line now and then in a log.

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
