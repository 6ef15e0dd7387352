"""One process a case: the input on stdin, the output on stdout."""

import re

import msgspec

from floorline.model.cases import Case, Record
from floorline.model.targets import CommandSpec
from floorline.runs.http import json_value
from floorline.runs.job import Job
from floorline.runs.process import Processes, as_text, environment, fill
from floorline.runs.targets.base import Halt, Target
from floorline.runs.worker.floorline_values import ENVELOPE

_ENVELOPE_START = re.compile(rf'\s*\{{\s*"{ENVELOPE}"\s*:')


class CommandTarget(Target):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.suite.target, CommandSpec)
        self._ok_exits = job.suite.target.ok_exits
        self._command = fill(job.suite.target.command, job.suite.args)
        self._env = environment(job)
        self._processes = Processes()

    def answer(self, case: Case) -> Record:
        done = self._processes.run(
            self._command,
            cwd=self.job.project.root,
            env=self._env,
            stdin=as_text(case.input).encode(errors="replace"),
            timeout=self.job.suite.seconds_per_case,
            log=self.job.options.log,
        )
        failure, latency = done.failure(self._ok_exits), round(done.seconds, 6)
        if done.stopped == "unstarted":
            raise Halt(
                "command-not-started",
                f"the command {failure}",
                remedy="Install the program or correct its name. In a list, each item is one "
                "argument. Paths start at the folder of floorline.toml.",
            )
        if failure:
            return Record(error=f"the command {failure}", latency=latency)
        return msgspec.structs.replace(_record(_output(done.stdout)), latency=latency)

    def close(self) -> None:
        self._processes.close()


def _record(output: str | None) -> Record:
    """A command reports its own usage by printing its record in an envelope."""
    if output is None or not _ENVELOPE_START.match(output):
        return Record(output=output)
    try:
        return msgspec.convert(json_value(output)[ENVELOPE], Record)
    except (ValueError, msgspec.ValidationError) as error:
        return Record(error=f"what the command printed cannot be recorded: {error}")


def _output(printed: bytes) -> str | None:
    """Printing nothing at all is no output, while an empty line is an empty answer."""
    if not printed:
        return None
    text = printed.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").removesuffix("\n")
