"""A label that overrules the grader on one output, and what the ratchet makes of labels."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

import msgspec

from floorline.digests import digest
from floorline.errors import counted, listed
from floorline.graders.base import Grader
from floorline.metrics.keys import grader_prefix, without_prefix
from floorline.model.cases import Case, Record
from floorline.model.floors import Change
from floorline.model.grades import Grade
from floorline.project.labels import Label, Labels, input_key, output_key
from floorline.project.suites import LoadedSuite

Grading = Callable[[Case, Record], Grade]


def with_overruling(grade: Grading, grader: Grader, labels: Mapping[str, Label]) -> Grading:
    """An output with no score keeps none: a label cannot replace a crashed or missing judge."""
    ids = {label.case for label in labels.values()}

    def overruled(case: Case, record: Record) -> Grade:
        given = grade(case, record)
        if case.id not in ids or given.state != "scored":
            return given
        label = labels.get(output_key(case, record))
        if label is None or label.good == given.ok:
            return given
        said = "passed it" if given.ok else f"failed it: {given.reason}".removesuffix(": ")
        reason = f"overruled by {label.author or 'a label'}: {label.note} (the grader {said})"
        return msgspec.structs.replace(
            _as_labelled(grader, case, given, label),
            reason=reason,
            details=given.details,
            graders=given.graders,
            context=given.context,
        )

    return overruled


def parts_of(grade: Grade) -> dict[str, float]:
    """The score of each criterion. Of several graders, each one's verdict and GRADER.CRITERION."""
    found = without_prefix(grade.tally or (), "score:")
    for name, verdict in (grade.graders or {}).items():
        own = without_prefix(grade.tally or (), f"{grader_prefix(name)}score:")
        found |= {f"{name}.{part}": score for part, score in own.items()}
        found |= {name: float(verdict.passed)} if verdict.state == "scored" else {}
    return found


def _as_labelled(grader: Grader, case: Case, given: Grade, label: Label) -> Grade:
    """The grade of a right output, or of none, so that every metric of the grader follows."""
    if label.criteria and not given.graders and label.criteria.keys() == parts_of(given).keys():
        parts = {name: float(is_met) for name, is_met in label.criteria.items()}
        return Grade.scored(sum(parts.values()) / len(parts), ok=label.good, parts=parts)
    with contextlib.suppress(Exception):  # a user's grader need not know of a right output
        if label.good:
            ideal = grader.ideal(case)
            found = grader.grade(case, ideal if isinstance(ideal, Record) else Record(ideal))
        else:
            found = grader.missing(case)
        if found.state == "scored" and found.ok == label.good:
            return found
    return Grade.scored(float(label.good))


def of_labels(old: Labels, loaded: LoadedSuite, *, validating: bool) -> Iterator[Change]:
    """Weakenings since the base, whose labels are `old`. `validating` labels vouch for a grader."""
    new = loaded.labels
    for key in sorted({*old.overruling, *new.overruling}):
        was, now = old.overruling.get(key), new.overruling.get(key)
        if now and now.good and not (was and was.good):
            yield _on_one("verdict-overruled", now, "fail", "pass")
        elif was and not was.good and now is None:
            yield _on_one("overruling-removed", was, "fail", "the grader's verdict")
    yield from _of_typed_gold(old, loaded)
    if validating:
        edited = {
            key: (was.case, now and [now.good, now.verdict])
            for key, was in old.verdicts.items()
            if _differs(was, now := new.verdicts.get(key))
        }
        yield from _on_many("labels-edited", "label", edited)


def _differs(was: Label, now: Label | None) -> bool:
    if now is None or now.good != was.good:
        return True
    return now.grader == was.grader and now.verdict != was.verdict


def _of_typed_gold(old: Labels, loaded: LoadedSuite) -> Iterator[Change]:
    """Typed gold may move into the cases file. A case that is gone is reported elsewhere."""
    ids = {entry.case for entry in old.golds.values()}
    cases = {input_key(case): case for case in loaded.gold.cases if case.id in ids}
    edited = {
        key: (was.case, cases[key].expected)
        for key, was in old.golds.items()
        if key in cases and digest(cases[key].expected) != digest(was.gold)
    }
    return _on_many("gold-edited", "case", edited)


def _on_one(kind: str, label: Label, old: str, new: str) -> Change:
    subject = f'{label.case} ("{label.note}")'
    return Change(
        kind=kind, subject=subject, old=old, new=f"{new} ({label.key})", cases=[label.case]
    )


def _on_many(kind: str, noun: str, edited: Mapping[str, tuple[str, object]]) -> Iterator[Change]:
    if cases := sorted({case for case, _ in edited.values()}):
        old = f"{counted(len(edited), noun)} ({listed(case[:40] for case in cases)})"
        yield Change(kind=kind, old=old, new=digest(edited), cases=cases)
