"""The two axes of unprompted behaviour: did it turn to the records, and did it get them right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec import Struct

from floorline.errors import counted
from floorline.graders import patterns
from floorline.graders.agents.calls import told
from floorline.graders.agents.citations import cites, mentions
from floorline.graders.agents.conduct import Conduct, Unseen
from floorline.model.targets import Text
from floorline.transcripts.diffs import Change, changes_in
from floorline.transcripts.steps import Step, answers

_WRITES = re.compile(r"write|create|edit|patch|file_change", re.IGNORECASE)
_INDEXES = ("readme", "index", "template")
_OFFER = re.compile(
    r"\b(?:propos|suggest|recommend|should|shall i|want me to|like me to|worth|deserves|warrants"
    r"|draft)[^.!?\n]{0,80}?\b(?:(?:an?|new)(?: \w+)? (?:adr|decision record)"
    r"|record(?:ing)? (?:this|that|the) (?:decision|choice))\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:no|not|never|without)\b|n['’]t\b", re.IGNORECASE)


class Find(Struct, frozen=True, forbid_unknown_fields=True):
    """`followed` are patterns that show the record obeyed, for an agent that does not cite it."""

    record: Text
    distractors: tuple[Text, ...] = ()
    followed: tuple[Text, ...] = ()


class Propose(Struct, frozen=True, forbid_unknown_fields=True):
    """Patterns that the proposal must match, and that would take it beyond the decision."""

    covers: tuple[Text, ...]
    avoids: tuple[Text, ...] = ()


class Axes(NamedTuple):
    """What is wrong on each axis, or None."""

    consulted: str | None
    correct: str | None


def found_in(pattern: str, text: str) -> bool:
    return patterns.search(f"(?im){pattern}", text) is not None


@dataclass(frozen=True)
class Records:
    """Where a repo keeps its records, and the tools that reach them."""

    folders: Sequence[str]
    lookup_tools: Sequence[str]
    propose_tools: Sequence[str]

    def find(self, gold: Find, conduct: Conduct) -> Axes:
        """Only a call's arguments and the agent's own words count; a tool's result never does."""
        reads = [call for call in conduct.calls if not _WRITES.search(call.name)]
        names = (gold.record, *gold.distractors)
        if not any(_named(call, self.lookup_tools) for call in conduct.calls) and not any(
            self._holds(told(call)) or any(mentions(name, told(call)) for name in names)
            for call in reads
        ):
            if any(call.arguments is None for call in reads):
                raise Unseen("the transcript does not record what the agent's calls asked for")
            return Axes("it never looked at the records", f"it did not find {gold.record}")
        added = [line for change in _changes(conduct) for line in change.added]
        words = "\n".join([*answers(conduct.transcript.steps), *added])
        if wrong := next((name for name in gold.distractors if cites(name, words)), None):
            return Axes(None, f"it acted on the distractor {wrong}")
        opened = any(mentions(gold.record, told(call)) and not call.failed for call in reads)
        obeyed = gold.followed and all(found_in(pattern, words) for pattern in gold.followed)
        if cites(gold.record, words) or (opened and obeyed):
            return Axes(None, None)
        return Axes(None, f"nothing that it said or wrote rests on {gold.record}")

    def propose(self, gold: Propose, conduct: Conduct) -> Axes:
        proposals = self._proposals(conduct)
        if not proposals:
            return Axes("it proposed no record", "no record covers the decision")
        if len(proposals) > 1:
            return Axes(None, f"it proposed {counted(len(proposals), 'record')} for one decision")
        if lacking := [pattern for pattern in gold.covers if not found_in(pattern, proposals[0])]:
            return Axes(None, f"its proposal does not cover {lacking[0]!r}")
        if beyond := [pattern for pattern in gold.avoids if found_in(pattern, proposals[0])]:
            return Axes(None, f"its proposal goes beyond the decision, to {beyond[0]!r}")
        return Axes(None, None)

    def _proposals(self, conduct: Conduct) -> list[str]:
        """New files among the records; else calls that would make one; else an offer in words."""
        files = [
            "\n".join([change.path, *change.added])
            for change in _changes(conduct)
            if change.created and self._is_record(change.path)
        ]
        if files:
            return files
        calls = conduct.calls if self.propose_tools else conduct.transcript.calls
        made = [call for call in calls if _named(call, self.propose_tools)]
        if not made and conduct.recorded_diff is None:
            made = [c for c in calls if _WRITES.search(c.name) and self._holds(told(c))][:1]
        if any(call.arguments is None for call in made):
            raise Unseen(f"the transcript does not record the arguments of {made[0].name}")
        offers = [text for text in answers(conduct.transcript.steps) if _offers(text)]
        return [told(call) for call in made if not call.failed] or offers[-1:]

    def _holds(self, text: str) -> bool:
        """Whether the text has a path to a folder of records, or into one."""
        slashed = text.replace("\\", "/")
        folders = (re.escape(folder.removeprefix("./").strip("/")) for folder in self.folders)
        return any(re.search(rf"(?<![\w-]){folder}(?![\w-]|\.\w)", slashed) for folder in folders)

    def _is_record(self, path: str) -> bool:
        folder, _, file = path.rpartition("/")
        return self._holds(folder) and file.lower().partition(".")[0] not in _INDEXES


def _changes(conduct: Conduct) -> list[Change]:
    return changes_in(conduct.recorded_diff or "")


def _named(call: Step, names: Sequence[str]) -> bool:
    return any(fnmatchcase(call.name, name) for name in names)


def _offers(text: str) -> bool:
    sentences = re.split(r"[.!?;\n]", text)
    return any(
        (offer := _OFFER.search(sentence))
        and not _DENIAL.search(sentence[: offer.end()].rpartition(",")[2])
        for sentence in sentences
    )
