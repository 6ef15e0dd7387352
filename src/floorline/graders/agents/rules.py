"""The rules of a choreography, and where a run of events breaks them."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from floorline.errors import listed, suggest
from floorline.graders.agents.handoffs import unanswered
from floorline.graders.values import at, is_blank
from floorline.model.targets import Text
from floorline.transcripts.events import Event

Limit = Annotated[int, Meta(ge=1)]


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


def ends(route: str) -> tuple[str, str]:
    sender, _, receiver = (part.strip() for part in route.partition("->"))
    if not sender or not receiver:
        raise ValueError(f'"{route}" is not a route: write "sender -> receiver"')
    return sender, receiver


def takes(handoff: Event, route: str) -> bool:
    sender, receiver = ends(route)
    return fnmatchcase(handoff.sender, sender) and fnmatchcase(handoff.receiver, receiver)


def problems(rules: Rules, events: Sequence[Event]) -> dict[str, list[str]]:
    """What is wrong, by the part of the score that it costs."""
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
