"""Recognising a call, and finding the evals that a checkout holds whether CI runs them or not."""

import posixpath
import re
from collections.abc import Iterator

from floorline.auditing.harnesses import floorline, scripts, tests, tools
from floorline.auditing.harnesses import vocabulary as known
from floorline.auditing.harnesses.harness import Harness, Role
from floorline.auditing.harnesses.sources import SUFFIXES, source_of
from floorline.auditing.repo import Repo
from floorline.auditing.trace import Call
from floorline.model.audit import Evidence

_CONFIG = re.compile(r"floorline\.toml|promptfooconfig.*\.(?:ya?ml|json|js|ts)")
_HINT = re.compile(
    "|".join(sorted(known.METRICS | known.FRAMEWORKS | known.GOLD)).replace("_", ".?"),
    re.IGNORECASE,
)


def harnesses_of(call: Call, repo: Repo) -> list[Harness]:
    for recognise in (floorline.recognise, tests.recognise):
        if (found := recognise(call, repo)) is not None:
            return found
    harness = tools.recognise(call, repo) or (not call.action and scripts.recognise(call, repo))
    return [harness] if harness else []


def evals_in(repo: Repo) -> Iterator[Evidence]:
    """Configs first, then gold sets, then code: the cheapest and surest come first."""
    for file in repo.files:
        if _CONFIG.fullmatch(posixpath.basename(file)):
            yield Evidence(file, 1, "configures an eval")
    for file in filter(known.GOLD_FILE.search, repo.files):
        yield Evidence(file, 1, "is a gold set")
    for file in repo.files:
        if file.endswith(SUFFIXES) and _is_eval(repo, file):
            yield Evidence(file, 1, "is part of an eval")


def _is_eval(repo: Repo, file: str) -> bool:
    """Here a name alone is not enough: many an `eval.py` is an interpreter."""
    words = known.words_of(file)
    if words & known.EVAL and (scripts.is_entry_point(file) or words & known.GRADERS):
        return True
    source = source_of(repo, file) if repo.parsed(file, _has_hint) else None
    if source is None:
        return False
    if tests.TEST_FILE.search(file):
        return tests.role_of(repo, file, source) is Role.EVAL
    is_likely = source.data_files or known.names_an_eval(file) or scripts.uses_framework(source)
    return bool(is_likely) and scripts.role_of(file, source, [], source.data_files) is Role.EVAL


def _has_hint(text: str) -> bool:
    return bool(_HINT.search(text))
