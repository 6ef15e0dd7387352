"""Calls a Python function in a worker process, where nothing it does can reach the verdict."""

import queue
import threading
from collections.abc import Iterator, Sequence

from floorline.model.cases import Case, Record
from floorline.runs.job import Job
from floorline.runs.process import Processes
from floorline.runs.targets.base import Answers, Halt, Lost, Target
from floorline.runs.worker.pool import Launch, Serial, Shared, launch_of

_MOST_ALONE = 8


class PythonTarget(Target):
    """Concurrent cases share a worker. Those lost with it are tried again, each in its own."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._launch = self.launch()
        self._processes = Processes()
        self._lock = threading.Lock()
        self._shared: Shared | None = None
        self._unusable: Halt | None = None
        self._suspects: set[str] = set()
        self._serials = [
            Serial(self._launch, self._processes) for _ in range(min(self.width(), _MOST_ALONE))
        ]
        self._idle: queue.LifoQueue[Serial] = queue.LifoQueue()
        for serial in self._serials:
            self._idle.put(serial)

    def launch(self) -> Launch:
        return launch_of(self.job)

    def streams(self) -> bool:
        return self.width() == 1

    def attempt(self, batch: Sequence[Case]) -> Iterator[Answers]:
        if not self.streams():
            yield from super().attempt(batch)
            return
        for records in self._serials[0].stream([case.input for case in batch]):
            yield Answers([[record] for record in records])

    def answer(self, case: Case) -> Record:
        if case.id in self._suspects:
            return self._alone(case)
        try:
            while (record := self._shared_worker().call(case.input)) is None:
                pass
        except Lost:
            self._suspects.add(case.id)
            raise
        return record

    def close(self) -> None:
        try:
            for worker in filter(None, (self._shared, *self._serials)):
                worker.close()
        finally:
            self._processes.close()

    def _shared_worker(self) -> Shared:
        with self._lock:
            if self._unusable:
                raise self._unusable
            if self._shared is None or self._shared.spent:
                try:
                    self._shared = Shared(self._launch, self._processes, self.width())
                except Halt as error:  # the other threads need not import it again to find out
                    self._unusable = error
                    raise
            return self._shared

    def _alone(self, case: Case) -> Record:
        serial = self._idle.get()
        try:
            return serial.call(case.input)
        finally:
            self._idle.put(serial)
