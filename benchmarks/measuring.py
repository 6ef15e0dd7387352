"""Wall time and peak memory of whole processes."""

import contextlib
import os
import statistics
import subprocess
import time
from dataclasses import dataclass

import psutil

ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "CI" and not name.startswith(("GITHUB_", "GITLAB_", "LOGFIRE_", "OTEL_"))
} | {"DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.mebibytes:.0f} MiB"


def _start(command, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, command)), cwd=folder, env=ENVIRONMENT, **quiet)


def _finish(process, command):
    if code := process.wait():
        raise SystemExit(f"exit {code} from {command}")


def seconds(command, folder):
    began = time.perf_counter()
    _finish(_start(command, folder), command)
    return time.perf_counter() - began


def mebibytes(command, folder):
    """The most that the process and its workers held together, sampled every 2 ms."""
    process, peak = _start(command, folder), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.002)
    _finish(process, command)
    return peak / 2**20


def side_by_side(jobs, repeats):
    """The median of `repeats` turns for each (command, folder). The memory pass warms caches."""
    peaks = [mebibytes(*job) for job in jobs]
    turns = [[seconds(*job) for job in jobs] for _ in range(repeats)]
    times = map(statistics.median, zip(*turns, strict=True))
    return [Cost(*pair) for pair in zip(times, peaks, strict=True)]
