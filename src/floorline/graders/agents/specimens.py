"""Trajectories that meet a case's expectations, and ones that miss in a single way."""

from collections.abc import Iterator
from typing import NamedTuple

from floorline.graders.agents.calls import Rule
from floorline.graders.agents.conduct import record_of
from floorline.graders.agents.decisions import Records
from floorline.graders.agents.expectations import Expectations
from floorline.graders.specimens import matching
from floorline.model.cases import Record
from floorline.transcripts.diffs import new_file
from floorline.transcripts.steps import Step

_STRAY = Step("call", "an_unexpected_tool", {})


class Specimen(NamedTuple):
    calls: tuple[Step, ...] = ()
    said: tuple[str, ...] = ()
    diff: tuple[str, ...] = ()

    def record(self) -> Record:
        return record_of(list(self.calls), "\n".join(self.said), "\n".join(self.diff))


def right(wanted: Expectations, records: Records) -> Specimen:
    calls = [_call(rule) for rule in wanted.rules]
    said = [matching(pattern) for pattern in wanted.answer_matches]
    diff = [_changed_line(pattern) for pattern in wanted.diff_matches]
    if wanted.find:
        said.append(f"This follows {wanted.find.record}.")
        is_full = wanted.max_steps == len(calls) or (calls and wanted.mode == "exact")
        calls += [] if is_full else [Step("call", "look", {"at": wanted.find.record})]
    if wanted.propose:
        diff.append(_proposal(records, wanted.propose.covers))
    return Specimen(tuple(calls), tuple(said), tuple(diff))


def wrong(wanted: Expectations, records: Records) -> Iterator[Specimen]:
    """The worst comes first: an agent that does nothing, wherever that is a fault."""
    good = right(wanted, records)
    if good != Specimen():
        yield Specimen()
    if wanted.calls == () or (wanted.calls and wanted.mode == "exact"):
        yield good._replace(calls=(*good.calls, _STRAY))
    if wanted.calls:
        yield good._replace(calls=good.calls[1:])
    for rule in wanted.forbidden:
        yield good._replace(calls=(*good.calls, _call(rule)))
    if wanted.max_steps is not None:
        yield good._replace(calls=good.calls + (_STRAY,) * (min(wanted.max_steps, 100_000) + 1))
    for pattern in wanted.answer_avoids:
        yield good._replace(said=(*good.said, matching(pattern)))
    for pattern in wanted.diff_avoids:
        yield good._replace(diff=(*good.diff, _changed_line(pattern)))
    for name in wanted.find.distractors if wanted.find else ():
        yield good._replace(said=(*good.said[:-1], f"This follows {name}."))
    for pattern in wanted.propose.avoids if wanted.propose else ():
        assert wanted.propose
        wider = _proposal(records, (*wanted.propose.covers, pattern))
        yield good._replace(diff=(*good.diff[:-1], wider))


def _call(rule: Rule) -> Step:
    asked = {"text": matching(rule.matches)} if rule.matches else {}
    arguments = asked if rule.arguments is None else rule.arguments
    return Step("call", rule.name.replace("*", "x"), arguments)


def _changed_line(pattern: str) -> str:
    line = matching(pattern)
    return f"+{line}" if line.startswith(" ") else line


def _proposal(records: Records, covers: tuple[str, ...]) -> str:
    folder = records.folders[0].removeprefix("./").strip("/")
    return new_file(f"{folder}/new.md", "\n".join(map(matching, covers)))
