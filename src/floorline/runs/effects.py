"""What a grader that observes outputs may do in a run: ask its model, and run commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from floorline.graders.base import Effects, Messages, Ran
from floorline.model.cases import Record
from floorline.model.targets import Command, ModelSpec
from floorline.runs.budget import Budget, Caller
from floorline.runs.job import Call, Job
from floorline.runs.process import Processes, environment, fill
from floorline.runs.targets.base import ran
from floorline.runs.worker.pool import interpreter

if TYPE_CHECKING:
    from floorline.runs.providers.chat import Chat


class Observer:
    """Serves the graders of one run. Building it raises DataError if a key or SDK is missing."""

    def __init__(self, job: Job, budget: Budget) -> None:
        self._job = job
        self._budget = budget
        self._chats: list[tuple[ModelSpec, Chat]] = []
        for spec in filter(None, (grader.model_spec() for grader in job.grader.each().values())):
            from floorline.runs.providers import chat

            self._chats.append((spec, chat.Chat(spec, job)))
        self._processes = Processes()

    def effects(self, call: Call) -> Effects:
        """What is spent through them is added to this call."""
        return _CallEffects(self, call)

    def ask(self, call: Call, messages: Messages, model: ModelSpec | None) -> Record:
        chat = next((chat for spec, chat in self._chats if model in (None, spec)), None)
        if chat is None:
            raise TypeError(f"the grader {self._job.grader.name} has no model_spec()")
        retries = self._job.suite.retries
        caller = Caller("grader", lambda _: chat.ask(messages), self._budget, retries)
        return caller.persist(call)

    def run(self, command: Command, stdin: bytes, capture: bool) -> Ran:
        job = self._job
        with TemporaryDirectory(prefix="floorline-", ignore_cleanup_errors=True) as name:
            folder = str(Path(name).resolve())
            done = self._processes.run(
                fill(command, {"python": interpreter(job.project)}),
                cwd=Path(folder),
                env=environment(job),
                stdin=stdin,
                timeout=job.suite.seconds_per_case,
                capture=capture,
            )
        return ran(done, lambda printed: printed.decode(errors="replace").replace(folder, "."))

    def close(self) -> None:
        self._processes.close()
        for _, chat in self._chats:
            chat.close()


@dataclass(frozen=True)
class _CallEffects:
    observer: Observer
    call: Call

    def ask(self, messages: Messages, model: ModelSpec | None = None) -> Record:
        return self.observer.ask(self.call, messages, model)

    def run(self, command: Command, *, stdin: bytes = b"", capture: bool = False) -> Ran:
        return self.observer.run(command, stdin, capture)

    def restore(self, globs: Sequence[str]) -> list[str]:
        """A scratch folder starts empty for each command."""
        return []
