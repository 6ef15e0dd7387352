"""One case at a time in one worker. Requests are sent ahead, so no case waits on a round trip."""

import queue
from collections.abc import Generator, Iterator, Sequence

from floorline.model.cases import Record
from floorline.running.processes import Processes
from floorline.running.python.launch import Launch
from floorline.running.python.worker import Reply, Worker, timed_out

_AHEAD = 512


class Serial:
    """Replies come in order, so a crash or a hang belongs to the first case without one."""

    def __init__(self, launch: Launch, processes: Processes) -> None:
        self._launch = launch
        self._processes = processes
        self._worker: Worker | None = None
        self._busy = False
        self._inbox: queue.SimpleQueue[list[Reply]] = queue.SimpleQueue()

    def call(self, given: object) -> Record:
        [[record]] = self.stream([given])
        return record

    def stream(self, inputs: Sequence[object]) -> Iterator[list[Record]]:
        self._busy = True
        done = 0
        while done < len(inputs):
            done = yield from self._until_fault(inputs, done)
        self._busy = False

    def close(self) -> None:
        if self._worker and not self._busy:
            self._worker.dismiss()

    def _until_fault(
        self, inputs: Sequence[object], done: int
    ) -> Generator[list[Record], None, int]:
        """Carries on from `done` inputs, and returns how many are done when it must stop."""
        if self._worker is None:
            self._inbox = queue.SimpleQueue()
            self._worker = Worker(self._launch, self._processes, 1, self._inbox.put)
        worker, timeout, sent = self._worker, self._launch.timeout, done
        while done < len(inputs):
            if sent < min(done + _AHEAD, len(inputs)):
                worker.send(list(enumerate(inputs[sent : sent + _AHEAD], sent + 1)))
                sent += _AHEAD
            replies = self._next_replies(worker, done)
            if isinstance(replies, Record):
                self._worker = None
                yield [replies]
                return done + 1
            worker.chatter.reset()
            done += len(replies)
            yield [
                record if (record.latency or 0) <= timeout else timed_out(timeout)
                for _, record in replies
            ]
        return done

    def _next_replies(self, worker: Worker, done: int) -> list[Reply] | Record:
        """More replies, or the record of the case that took the worker down."""
        try:
            replies = self._inbox.get(timeout=self._launch.timeout)
        except queue.Empty:
            worker.kill()
            return timed_out(self._launch.timeout)
        if replies and replies[-1][0] == done + len(replies):  # else they would be misjoined
            return replies
        return Record(error=f"the target {worker.death()}")
