"""The acceptance tier: do agents hand work to each other as they should."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from floorline.graders.agents.gold import refuse_bad_gold, table_of, typed
from floorline.graders.agents.rules import Rules, ends, problems, shortest_walk
from floorline.graders.base import Grader
from floorline.graders.values import shown, structured
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade, Tier
from floorline.transcripts.events import Event, read_events

_KEYS = tuple(field.name for field in dataclasses.fields(Rules))
_LISTS = ("start", "required", "final", "forbidden", "on_failure", "required_handoffs")
_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class Choreography(Rules, Grader):
    """Right when the orchestrator's events keep every rule.

    The options are the suite's rules; a case's gold replaces those that it names.
    """

    name: ClassVar[str] = "choreography"
    tier: ClassVar[Tier] = "acceptance"
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)
    gold_columns: ClassVar[tuple[str, ...]] = _KEYS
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
