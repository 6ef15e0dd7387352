"""Many cases at once, each on a thread of one worker, so that the target is loaded once."""

import itertools
import threading
from dataclasses import dataclass, field

from floorline.model.cases import Record
from floorline.running.processes import Processes
from floorline.running.python.launch import Launch
from floorline.running.python.worker import Reply, Worker, timed_out
from floorline.running.targets.base import Lost


@dataclass
class _Waiting:
    woken: threading.Event = field(default_factory=threading.Event)
    record: Record | None = None


class Shared:
    """After a crash or a time-out the worker takes no more cases and is `spent`.

    When just one case is left without an answer, the fault is its own. When several are, one may
    have taken the others with it, so each is `Lost`.
    """

    def __init__(self, launch: Launch, processes: Processes, threads: int) -> None:
        self.spent = False
        self._timeout = launch.timeout
        self._numbers = itertools.count(1)
        self._waiting: dict[int, _Waiting] = {}
        self._unanswered = 0
        self._gone = False
        self._changed = threading.Condition()
        self._worker = Worker(launch, processes, threads, self._deliver)

    def call(self, given: object) -> Record | None:
        """None if the worker was spent before the case could be sent."""
        waiting = _Waiting()
        with self._changed:
            if self.spent:
                return None
            number = next(self._numbers)
            self._waiting[number] = waiting
        self._worker.send([(number, given)])
        waiting.woken.wait(self._timeout)
        with self._changed:
            del self._waiting[number]
            if self.spent or waiting.record is None:
                self._changed.notify_all()
            if waiting.record is not None:
                return waiting.record
            crashed, self.spent = self._gone, True
            self._unanswered += 1
            self._changed.wait_for(lambda: not self._waiting)
        return self._blame(crashed)

    def close(self) -> None:
        if not self.spent and not self._waiting:
            self._worker.dismiss()

    def _blame(self, crashed: bool) -> Record:
        if crashed:
            record = Record(error=f"the target {self._worker.death()}")
        else:
            self._worker.kill()
            record = timed_out(self._timeout)
        if self._unanswered > 1:
            raise Lost
        return record

    def _deliver(self, replies: list[Reply]) -> None:
        with self._changed:
            if not replies:
                self._gone = self.spent = True
                for abandoned in self._waiting.values():
                    abandoned.woken.set()
            for number, record in replies:
                if waiting := self._waiting.get(number):
                    if number == next(iter(self._waiting)):  # the oldest case is not the flood
                        self._worker.chatter.reset()
                    waiting.record = record
                    waiting.woken.set()
