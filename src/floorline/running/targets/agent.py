"""Runs an agent in a throw-away copy of a golden repo, and records what it did."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorline.errors import DataError, listed
from floorline.graders.applying import apply
from floorline.graders.integration import Integration
from floorline.model.agents import AgentSpec, Workspace, prompts_of, workspace_of
from floorline.model.cases import Case, Record
from floorline.model.targets import Command
from floorline.running.agents.conversation import Conversation
from floorline.running.agents.golden import Goldens, temporary_folder
from floorline.running.agents.launching import Launcher
from floorline.running.agents.workspace import Copy, protected
from floorline.running.copies import remove_tree
from floorline.running.endings import interruptible
from floorline.running.job import Job
from floorline.running.processes import Finished, Processes
from floorline.running.targets.base import Target
from floorline.transcripts.reading import read_transcript

TRANSCRIPT_LIMIT = 64 << 20
TEST_OUTPUT_SHOWN = 2000
_SECONDS_TO_WIND_UP = 20


class AgentTarget(Target):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.suite.target, AgentSpec)
        self._spec = job.suite.target
        self._integration = job.grader if isinstance(job.grader, Integration) else None
        self._launcher = Launcher(job, self._spec)
        self._goldens = Goldens(job.project)
        self._processes = Processes()
        self._changed = threading.Condition()
        self._holders: set[Path] = set()
        self._closed = False
        try:  # a bad golden repo stops the suite before any agent is paid for
            for workspace in {workspace_of(case, self._spec) for case in job.gold.cases}:
                self._check_protect(workspace)
        except BaseException:
            self.close()
            raise

    def attempt(self, case: Case, trial: int) -> Record:
        return self._in_copy(case, prompts_of(case))

    def untouched(self, case: Case) -> Record:
        """The record of an agent that does nothing, which the case's tests must fail."""
        return self._in_copy(case, [])

    def close(self) -> None:
        with self._changed:
            self._closed = True
        self._processes.close()
        with self._changed:
            self._changed.wait_for(lambda: not self._holders, _SECONDS_TO_WIND_UP)
            for holder in self._holders:
                remove_tree(holder)
        self._goldens.close()

    def _check_protect(self, workspace: Workspace | None) -> None:
        golden = self._goldens.get(workspace)
        globs = self._integration.protect if self._integration else ()
        if globs and not protected(golden, globs):
            raise DataError(
                "nothing-protected",
                f"protect ({listed(globs)}) matches no file in the golden repo",
                remedy='Write each glob relative to the golden repo, as in protect = ["tests/**"].',
            )

    def _in_copy(self, case: Case, prompts: list[str]) -> Record:
        conversation = Conversation()
        try:
            with self._holder() as (holder, keep):
                copy = Copy(self._goldens.get(workspace_of(case, self._spec)), holder)
                self._talk(conversation, prompts, copy.path)
                record = self._finished(case, conversation, copy)
                if self.job.options.keep and not apply(self.job.grader, case, record).ok:
                    keep.append(f"{self.job.suite.name}: kept the copy of {case.id}: {copy.path}")
                return record
        except OSError as error:
            why = error.strerror or "a file could not be copied"
            conversation.error = conversation.error or f"the copy of the repo is unusable: {why}"
            return conversation.record(None)

    @contextlib.contextmanager
    def _holder(self) -> Iterator[tuple[Path, list[str]]]:
        """A temporary folder, which is removed unless the list gets a line to announce it with."""
        with self._changed:
            if self._closed:
                raise OSError(0, "the run was stopped")
            holder = temporary_folder(self.job.project)
            self._holders.add(holder)
        keep: list[str] = []
        try:
            yield holder, keep
        finally:
            if not keep or self._closed:
                remove_tree(holder)
            elif self.job.options.log:
                self.job.options.log(keep[0])
            with self._changed:
                self._holders.discard(holder)
                self._changed.notify_all()

    def _talk(self, conversation: Conversation, prompts: list[str], copy: Path) -> None:
        """One process a turn. The time limit is for all of them together."""
        spec, limit = self._spec, self.job.suite.seconds_per_case
        # An orchestrator's events are its output, also when they are spans.
        format = "text" if self.job.grader.tier == "acceptance" else spec.transcript
        for turn, prompt in enumerate(prompts):
            command = spec.follow_up if turn and spec.follow_up else spec.agent
            done = self._processes.run(
                self._launcher.agent(command, copy, conversation.session),
                cwd=copy,
                env=self._launcher.environment(copy) | {"FLOORLINE_TURN": str(turn + 1)},
                stdin=prompt.encode(errors="replace"),
                timeout=max(limit - conversation.seconds, 0.001),
                limit=TRANSCRIPT_LIMIT,
                log=self.job.options.log,
            )
            printed = b"" if done.stopped == "output" else done.stdout
            transcript = read_transcript(self._launcher.relative(printed, copy), format)
            conversation.add(prompt, transcript)
            conversation.seconds += done.seconds
            conversation.exit_code = None if done.stopped else done.code
            failure = self._failure(done, copy, spec.ok_exits)
            causes = [
                failure and f"the agent {failure}",
                None if done.stopped else transcript.error,
            ]
            conversation.error = "; ".join(filter(None, causes)) or None
            if conversation.error:
                return

    def _failure(self, done: Finished, copy: Path, ok_exits: tuple[int, ...]) -> str | None:
        if done.stopped == "timeout":
            return f"timed out after {self.job.suite.seconds_per_case:g} s"
        failure = done.failure(ok_exits)
        return failure and self._launcher.relative(failure.encode(), copy)

    def _finished(self, case: Case, conversation: Conversation, copy: Copy) -> Record:
        record = conversation.record(copy.diff())
        if self._integration and record.error is None and record.extra is not None:
            protect = self._integration.protect
            record.extra["protect"] = list(protect)
            record.extra["restored"] = _printable(copy.restore(protect))
            commands = self._integration.commands(case)
            record.extra["tests"] = [self._test(command, copy.path) for command in commands]
        if self._closed:  # an exit code caused by stopping the run is nobody's result
            raise OSError(0, "the run was stopped")
        return record

    def _test(self, command: Command, copy: Path) -> dict[str, Any]:
        done = self._processes.run(
            self._launcher.test(command, copy),
            cwd=copy,
            env=self._launcher.environment(copy),
            timeout=self.job.suite.seconds_per_case,
            capture=False,
        )
        test: dict[str, Any] = {"command": command, "exit_code": done.code}
        if done.stopped in ("timeout", "output"):
            test |= {"exit_code": None, "stopped": done.failure()}
        if test["exit_code"] != 0:
            said = self._launcher.relative(done.stderr, copy).strip()
            cut = len(said) > TEST_OUTPUT_SHOWN
            test["output"] = said[-TEST_OUTPUT_SHOWN:].partition("\n")[2] if cut else said
        return test


def _printable(names: list[str]) -> list[str]:
    return [name.encode(errors="replace").decode() for name in names]


def untouched_records(job: Job, cases: list[Case]) -> dict[str, Record]:
    """Each case's tests, run on its golden repo as it stands. No agent is started."""
    with interruptible(), contextlib.closing(AgentTarget(job)) as target:
        return {case.id: target.untouched(case) for case in cases}
