"""The acceptance tier: do agents hand work to each other as they should."""

import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from floorline.errors import listed, suggest
from floorline.formats.transcripts.events import Event, read_events
from floorline.graders.base import Grader
from floorline.graders.support.gold import refuse_bad_gold, table_of, typed
from floorline.graders.support.values import at, is_blank, shown, structured
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade, Tier
from floorline.model.targets import Text

Limit = Annotated[int, Meta(ge=1)]
_LISTS = ("start", "required", "final", "forbidden", "on_failure", "required_handoffs")
_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Routes are written `sender -> receiver`, and either side may be `*`."""

    transitions: dict[str, tuple[Text, ...]] | None = None
    start: tuple[Text, ...] = ()
    required: tuple[Text, ...] = ()
    final: tuple[Text, ...] = ()
    forbidden: tuple[Text, ...] = ()
    on_failure: tuple[Text, ...] = ()
    carry: dict[str, tuple[Text, ...]] | None = None
    required_handoffs: tuple[Text, ...] = ()
    max_visits: Limit | dict[str, Limit] | None = None
    max_handoffs: Limit | None = None

    def check(self) -> None:
        """Raise ValueError for a rule that could never apply, such as one with a misspelt phase."""
        for route in (*(self.carry or ()), *self.required_handoffs):
            ends(route)
        if self.transitions is None:
            return
        known = {*self.transitions, *(p for after in self.transitions.values() for p in after)}
        limited = self.max_visits if isinstance(self.max_visits, dict) else ()
        for phase in (
            *self.start,
            *self.required,
            *self.final,
            *self.forbidden,
            *self.on_failure,
            *limited,
        ):
            if phase not in known:
                raise ValueError(
                    f'the phase "{phase}" is not in transitions. {suggest(phase, known)}'
                )

    def allows(self, before: str, after: str) -> bool:
        return self.transitions is None or after in self.transitions.get(before, ())

    def visits(self, phase: str) -> int | None:
        limit = self.max_visits
        return limit.get(phase) if isinstance(limit, dict) else limit

    def keys_for(self, handoff: Event) -> list[str]:
        routes = (self.carry or {}).items()
        return [key for route, keys in routes if takes(handoff, route) for key in keys]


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


def ends(route: str) -> tuple[str, str]:
    sender, _, receiver = (part.strip() for part in route.partition("->"))
    if not sender or not receiver:
        raise ValueError(f'"{route}" is not a route: write "sender -> receiver"')
    return sender, receiver


def takes(handoff: Event, route: str) -> bool:
    sender, receiver = ends(route)
    return fnmatchcase(handoff.sender, sender) and fnmatchcase(handoff.receiver, receiver)


def problems(rules: Rules, events: Sequence[Event]) -> dict[str, list[str]]:
    """What is wrong, by the part of the score that it lowers."""
    phases = [event.phase for event in events if event.kind == "phase"]
    handoffs = [event for event in events if event.kind == "handoff"]
    return {
        "transitions": list(_transitions(rules, phases)),
        "phases": list(_phases(rules, phases)),
        "handoffs": list(_handoffs(rules, handoffs)),
        "answered": unanswered(events, rules.on_failure),
        "loops": list(_loops(rules, phases, handoffs)),
    }


def _transitions(rules: Rules, phases: list[str]) -> Iterator[str]:
    if rules.start and phases and phases[0] not in rules.start:
        yield f"it starts in {phases[0]}, not in {listed(rules.start)}"
    for before, after in pairwise(phases):
        if not rules.allows(before, after):
            yield f"{before} -> {after} is not an allowed transition"
    if "" in phases:
        yield "an event enters a phase and does not name it"
    if rules.transitions and not phases:
        yield "it entered no phase"


def _phases(rules: Rules, phases: list[str]) -> Iterator[str]:
    required = list(dict.fromkeys(rules.required))
    skipped = [phase for phase in required if phase not in phases]
    yield from (f"it skipped the phase {phase}" for phase in skipped)
    left = iter(phases)
    first_entries = [phase for phase in dict.fromkeys(phases) if phase in required]
    if not skipped and (first_entries != required or not all(p in left for p in rules.required)):
        yield f"the phases did not come in the order {', '.join(rules.required)}"
    yield from (f"it entered the forbidden phase {p}" for p in rules.forbidden if p in phases)
    if rules.final and not set(phases[-1:]) & set(rules.final):
        yield f"it ended in {listed(phases[-1:]) or 'no phase'}, not in {listed(rules.final)}"


def _handoffs(rules: Rules, handoffs: list[Event]) -> Iterator[str]:
    for handoff in handoffs:
        if not handoff.sender or not handoff.receiver:
            yield f"the {handoff} does not say both who it is from and who it is to"
        for key in rules.keys_for(handoff):
            if all(map(is_blank, at(handoff.payload, key))):
                yield f"the {handoff} does not carry {key}"
    for route in rules.required_handoffs:
        if not any(takes(handoff, route) for handoff in handoffs):
            yield f"there was no hand-off {route}"


def _loops(rules: Rules, phases: list[str], handoffs: list[Event]) -> Iterator[str]:
    for phase, times in Counter(phases).items():
        if (limit := rules.visits(phase)) and times > limit:
            yield f"it entered {phase} {times} times, and the limit is {limit}"
    for route, times in Counter(f"{h.sender} -> {h.receiver}" for h in handoffs).items():
        if rules.max_handoffs and times > rules.max_handoffs:
            yield f"it handed off {route} {times} times, and the limit is {rules.max_handoffs}"


def shortest_walk(rules: Rules) -> list[str]:
    """Phases that keep the rules, or just the required ones if there is no such walk."""
    graph = rules.transitions or {}
    named = (
        *rules.start,
        *rules.required,
        *rules.final,
        *graph,
        *(p for ps in graph.values() for p in ps),
    )
    phases = [phase for phase in dict.fromkeys(named) if phase not in rules.forbidden] or ["work"]
    walks: deque[tuple[list[str], int]] = deque([([], 0)])
    seen = set()
    while walks:
        walk, done = walks.popleft()
        if walk and done == len(rules.required) and (not rules.final or walk[-1] in rules.final):
            return walk
        for phase in phases:
            allowed = (
                rules.allows(walk[-1], phase) if walk else not rules.start or phase in rules.start
            )
            is_next = rules.required[done : done + 1] == (phase,)
            too_early = not is_next and phase in rules.required and phase not in walk
            if allowed and not too_early and (phase, done + is_next) not in seen:
                seen.add((phase, done + is_next))
                walks.append(([*walk, phase], done + is_next))
    return list(rules.required)


_KEYS = tuple(field.name for field in dataclasses.fields(Rules))


@dataclass(frozen=True, kw_only=True)
class Choreography(Rules, Grader):
    """Right when the orchestrator's events keep every rule.

    The options are the suite's rules; a case's gold replaces those that it names.
    """

    name: ClassVar[str] = "choreography"
    reads_transcript: ClassVar[bool] = True
    tier: ClassVar[Tier] = "acceptance"
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)
    gold_columns: ClassVar[tuple[str, ...]] = _KEYS
    guard_columns: ClassVar[tuple[str, ...]] = ("forbidden",)
    needs_gold: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.check()

    def rules(self, case: Case) -> Rules:
        """Raises ValueError for gold that is not a table of rules."""
        if case.expected is None:
            return self
        table = table_of(case.expected, _KEYS, _LISTS)
        own = typed(table, Rules)
        return dataclasses.replace(self, **{key: getattr(own, key) for key in table})

    def prepare(self, cases: Sequence[Case]) -> "Choreography":
        refuse_bad_gold(cases, self.rules, _KEYS)
        return self

    def grade(self, case: Case, record: Record) -> Grade:
        rules = self.rules(case)
        if not any(getattr(rules, key) for key in _KEYS):
            return Grade.unscorable("neither the grader nor the case's gold has a rule")
        events, broken, unread = read_events(structured(record.output))
        if broken:
            return Grade("errored", reason=f"the events are cut off on line {broken}")
        if unread:
            return Grade.unscorable(f"the event {shown(unread)} must be named handoff or reply")
        found = problems(rules, events)
        if not events:
            found = {part: ["the output has no events"] for part in found}
        wrong = list(dict.fromkeys(problem for part in found.values() for problem in part))
        return Grade.scored(
            sum(not part for part in found.values()) / len(found),
            "; ".join(wrong[:3]),
            parts={part: float(not listed) for part, listed in found.items()},
            details={"problems": wrong[:_SHOWN], "events": [str(e) for e in events[:_SHOWN]]},
        )

    def ideal(self, case: Case) -> list[dict[str, Any]]:
        rules = self.rules(case)
        events = [_phase(phase) for phase in shortest_walk(rules)]
        for route in dict.fromkeys(rules.required_handoffs):
            events += [_handoff(rules, route), {"event": "reply", "id": route}]
        return events

    def corrupt(self, case: Case) -> list[object]:
        """No events, a hand-off that is unanswered, one that is dropped, and each phase skipped."""
        rules, right = self.rules(case), self.ideal(case)
        lost = _handoff(rules, "someone -> nobody")
        failure = {"event": "reply", "id": lost["id"], "status": "failed"}
        skips = [[e for e in right if e != _phase(phase)] for phase in rules.required]
        return [[], [*right, lost], [*right, lost, failure], *skips]


def _phase(name: str) -> dict[str, Any]:
    return {"event": "phase", "phase": name}


def _handoff(rules: Rules, route: str) -> dict[str, Any]:
    sender, receiver = ends(route)
    keys = rules.keys_for(Event("handoff", sender=sender, receiver=receiver))
    carried = dict.fromkeys(keys, "something")
    return {"event": "handoff", "id": route, "from": sender, "to": receiver, "with": carried}
