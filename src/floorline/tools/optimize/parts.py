"""Dividing the cases into feedback, selection and a final part."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from floorline.graders.support.values import as_text, fold
from floorline.model.cases import Case
from floorline.project.slices import membership

SCREEN = 24
_CUTS, _CUTS_WITHOUT_FINAL = (0.3, 0.65), (0.4, 1.0)
_CASES_PER_LABEL = 10


Part = Literal["screen", "feedback", "selection", "final"]
"""`screen` is the few feedback cases on which a candidate is tried first."""


def split(
    cases: Sequence[Case], columns: Sequence[str] = (), final: Sequence[Case] | None = None
) -> dict[Part, list[Case]]:
    """Each stratum is put in the order of its hashes and cut, so a new case moves few others.

    Cases that ask the same question stay together. With `final`, the cases give only two parts.
    """
    cuts = _CUTS if final is None else _CUTS_WITHOUT_FINAL
    dealt: tuple[list[Case], ...] = [], [], []
    for name, groups in _strata(cases, columns).items():
        offset = _chance(name)  # or every small stratum would round the same way
        for rank, question in enumerate(sorted(groups, key=_chance)):
            place = (rank + offset) / len(groups)
            dealt[sum(place >= cut for cut in cuts)].extend(groups[question])
    feedback, selection, rest = (sorted(part, key=lambda c: _chance(c.id)) for part in dealt)
    return {
        "screen": feedback[:SCREEN],
        "feedback": feedback,
        "selection": selection,
        "final": rest if final is None else list(final),
    }


def question(case: Case) -> str:
    """What a case asks, whatever its letter case and spacing."""
    if case.input is None:
        return f"id {case.id}"
    return fold(as_text(case.input)) + as_text(case.fields.get("workspace") or "")


def _strata(cases: Sequence[Case], columns: Sequence[str]) -> dict[str, dict[str, list[Case]]]:
    """A stratum shares its slices and, where the gold is one of a few labels, its gold."""
    groups: defaultdict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        groups[question(case)].append(case)
    labels = {as_text(case.expected) for case in cases}
    is_labelled = len(labels) * _CASES_PER_LABEL <= len(cases)
    strata: defaultdict[str, dict[str, list[Case]]] = defaultdict(dict)
    for asked, group in groups.items():
        label = [as_text(group[0].expected)] if is_labelled else []
        strata["\n".join([*label, *membership(group[0], columns)])][asked] = group
    return strata


def _chance(text: str) -> float:
    """A number from 0 up to 1 that depends on nothing but the text."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48
