"""What an eval's source shows of its floors and its need for a key."""

import posixpath
import re

from floorline.auditing.documents import Place
from floorline.auditing.harnesses import vocabulary as known
from floorline.auditing.harnesses.harness import Floors, Harness
from floorline.auditing.harnesses.sources import (
    Source,
)
from floorline.auditing.harnesses.vocabulary import words_of
from floorline.auditing.repo import Repo
from floorline.auditing.trace import Call, Caveat, Why
from floorline.model.audit import Evidence

_MEASURED = re.compile(r"""^[^#\n]*?(?:\bmeasured\w*["']?\s*[:=]\s*\d)""", re.MULTILINE)


def held_to_limits(harness: Harness, repo: Repo, place: Place, files: list[str]) -> None:
    """A limit is measured only if the file that holds it records what was measured."""
    harness.floors, harness.note = Floors.DECLARED, f"the limit at {place} was typed by a person"
    harness.evidence.append(Evidence(place.file, place.line, "fails when a score is too low"))
    names = {posixpath.basename(name) for name in files if words_of(name) & known.LIMITS}
    harness.baselines = [file for file in repo.files if posixpath.basename(file) in names]
    if harness.baselines:
        harness.note = f"{harness.baselines[0]} has no `measured` key to show what they came from"
    for file in harness.baselines:
        text = repo.parsed(file, str) or ""
        if found := _MEASURED.search(text):
            harness.floors = Floors.MEASURED
            line = text.count("\n", 0, found.end()) + 1
            harness.evidence.append(Evidence(file, line, "records what its floors measured"))


def needs_key(harness: Harness, call: Call, source: Source, place: Place) -> None:
    """`place` is that of the line before the source's first."""
    is_optional = bool((words_of(*call.argv) | source.words) & known.OFFLINE)
    is_optional = is_optional or ("--live" in source.strings and "--live" not in call.argv)
    if source.skip_line:
        text = f"a test of {source.key or 'the key'}"
        harness.doubts += (Caveat(Why.KEY, place.down(source.skip_line), text),)
    elif source.key and not is_optional:
        harness.key = f"{place.file} uses {source.key}"
