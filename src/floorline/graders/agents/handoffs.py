"""Joining hand-offs to their replies, to find those that were dropped."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence

from floorline.transcripts.events import Event


def unanswered(events: Sequence[Event], on_failure: Sequence[str]) -> list[str]:
    """A failure is dealt with by a retry, a hand-off that replaces it, or an `on_failure` phase.

    Where the events have no replies at all, handing the work back is the answer.
    """
    ledger = _Ledger()
    hands_back = all(event.kind != "reply" for event in events)
    for place, event in enumerate(events):
        if event.kind == "handoff" and hands_back and ledger.awaited(back := event._replace(id="")):
            ledger.answer(back)
        elif event.kind == "handoff":
            ledger.send(place, event)
        elif event.kind == "reply":
            ledger.answer(event)
        elif event.phase in on_failure:
            ledger.failed.clear()
    return [
        *(f"the {handoff} was never answered" for handoff in ledger.open.values()),
        *(
            f"the {h} failed, and was dropped"
            for queue in ledger.failed.values()
            for h in queue.values()
        ),
        *(f"the {reply} answers no open hand-off" for reply in ledger.stray),
    ]


class _Ledger:
    """Hand-offs that await a reply, and failed ones that nothing has taken over yet."""

    def __init__(self) -> None:
        self.open: dict[int, Event] = {}
        self.failed: defaultdict[str, OrderedDict[object, Event]] = defaultdict(OrderedDict)
        self.stray: list[Event] = []
        self._queues: dict[tuple[str, ...], deque[int]] = {}
        self._receivers: dict[str, str] = {}

    def send(self, place: int, handoff: Event) -> None:
        self.open[place] = handoff
        for key in (
            ("id", handoff.id),
            ("route", handoff.receiver, handoff.sender),
            ("route", handoff.receiver, ""),
        ):
            self._queues.setdefault(key, deque()).append(place)
        if handoff.replaces:
            receiver = self._receivers.get(handoff.replaces, "")
            self.failed[receiver].pop(handoff.replaces, None)
        elif waiting := self.failed.get(handoff.receiver):
            waiting.pop(handoff.id if handoff.id in waiting else next(iter(waiting)))

    def awaited(self, reply: Event) -> deque[int]:
        """The open hand-offs that this could answer, the oldest first."""
        key = ("id", reply.id) if reply.id else ("route", reply.sender, reply.receiver)
        queue = self._queues.get(key, deque())
        while queue and queue[0] not in self.open:
            queue.popleft()
        return queue

    def answer(self, reply: Event) -> None:
        queue = self.awaited(reply)
        if not queue:
            self.stray.append(reply)
            return
        place = queue.popleft()
        handoff = self.open.pop(place)
        if reply.failed:
            self.failed[handoff.receiver][handoff.id or place] = handoff
            self._receivers[handoff.id] = handoff.receiver
