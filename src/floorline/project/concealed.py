"""Records that are stored without their whole output, under `redact` or `store = "scores"`.

Such a record cannot be graded again, so it carries the grade that its whole output got. That grade
is valid while the case's gold and the grader stay the same.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import msgspec

from floorline.digests import digest
from floorline.errors import DataError
from floorline.graders.base import apply
from floorline.metrics.functions import KIND
from floorline.metrics.keys import without_usage
from floorline.metrics.metric import amount
from floorline.model.cases import Case, Record, Run
from floorline.model.extra import NOT_STORED, Concealed, extra_of, with_extra
from floorline.model.grades import Grade, Tally
from floorline.project.labels import shown_digest
from floorline.project.own_counts import Grading, with_own_counts
from floorline.project.redaction import Redaction
from floorline.project.suites import LoadedSuite, load_suite

_VALUES = re.compile(r"(?:[^/:]+/)?values:(\w+):")
_KIND = re.compile(r"(?:[^/:]+/)?(?:facts:\w+:?|\w+:)|")
"""The start of a tally key whose rest may be the user's: labels, or the name of a part."""
_HIDDEN = re.compile(r"\[hidden\] [a-p]{8}")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_OUTDATED = Grade.unscorable(
    "the output was not stored in full, so it cannot be graded by new gold or another grader"
)


def concealed_run(loaded: LoadedSuite, run: Run, *, is_baseline: bool = False) -> Run:
    """The run as it may be stored."""
    scores_only = is_baseline and stores_only_scores(loaded)
    hide = _bare if scores_only else lambda record: loaded.redaction.value(_without_grades(record))
    run = with_grades(loaded, run, hide, scores_only=scores_only)
    return msgspec.structs.replace(run, findings=loaded.redaction.value(run.findings))


def is_exposed(loaded: LoadedSuite, runs: Sequence[Run]) -> bool:
    """Whether a baseline's runs hold what would not be stored today."""
    records = (record for run in runs for trials in run.records.values() for record in trials)
    if stores_only_scores(loaded):
        return any(record.output not in (None, NOT_STORED) for record in records)
    hides = loaded.redaction
    return bool(hides) and any(hides.finds(_without_grades(record)) for record in records)


def stores_only_scores(loaded: LoadedSuite) -> bool:
    return any(link.suite.store == "scores" for link in loaded.chain)


def with_grades(
    loaded: LoadedSuite,
    run: Run,
    hide: Callable[[Record], Record] = lambda record: record,
    *,
    scores_only: bool = False,
) -> Run:
    """Each record that cannot be stored whole goes through `hide`, and carries its grades."""
    redaction = loaded.redaction
    if not scores_only and not redaction:
        return run
    graders = [
        (each, {case.id: case for case in each.cases}, _grading(each))
        for each in _graders_of(loaded)
    ]

    def kept(case: str, record: Record) -> Concealed:
        found = Concealed(output=digest(record.output), shown=shown_digest(record), grades={})
        for each, cases, grading in graders:
            grade = grading(cases[case], record) if case in cases else None
            if grade and grade.tally:
                redaction.value(cases[case].fields)  # the reason may quote the start of any
                reason = "" if scores_only else redaction.text(grade.reason)
                tally = list(storable(loaded, grade.tally))
                found["grades"][_key(each, cases[case])] = tally, reason
        return found

    def stored(case: str, record: Record) -> Record:
        if not scores_only and not redaction.finds(record):
            return record
        if record.output is None or record.error is not None:
            return hide(record)
        concealed = extra_of(record).get("concealed") or kept(case, record)
        return with_extra(hide(record), {"concealed": concealed})

    records = {case: [stored(case, r) for r in trials] for case, trials in run.records.items()}
    return msgspec.structs.replace(run, records=records)


def _grading(loaded: LoadedSuite) -> Grading:
    grader = loaded.grader
    return with_own_counts(partial(apply, grader), grader, loaded.suite, loaded.metrics)


def _graders_of(loaded: LoadedSuite) -> list[LoadedSuite]:
    """The suite, and those that grade its outputs and so will replay this recording."""
    project, found = loaded.project, [loaded]
    for suite in project.suites.values():
        if any(link.name == loaded.suite.name for link in project.chain(suite)[1:]):
            with contextlib.suppress(DataError):
                found.append(load_suite(project, suite))
    return found


def _without_grades(record: Record) -> Record:
    extra = {key: value for key, value in (record.extra or {}).items() if key != "concealed"}
    return msgspec.structs.replace(record, extra=extra or None)


def _bare(record: Record) -> Record:
    """Keeps only the usage figures, and the values that name its slices."""
    fields = extra_of(record).get("fields")
    return msgspec.structs.replace(
        record,
        output=None if record.output is None else NOT_STORED,
        error=record.error and "the target failed; the message was not stored",
        extra={"fields": fields} if fields else None,
    )


def _key(loaded: LoadedSuite, case: Case) -> str:
    """With a letter first, so that it never looks like a phone number."""
    own = [bool(loaded.suite.custom_metrics), loaded.suite.lower_is_better]
    return f"g{digest([loaded.grading_digest, loaded.grader.gold(case), own])[:10]}"


def kept_grade(loaded: LoadedSuite, case: Case, record: Record) -> Grade | None:
    """None for a record that has its whole output."""
    if not record.extra or (concealed := extra_of(record).get("concealed")) is None:
        return None
    kept = concealed["grades"].get(_key(loaded, case))
    if kept is None:
        return _OUTDATED
    tally = tuple((key, float(number)) for key, number in kept[0])
    return Grade("scored", amount(tally, "score"), bool(amount(tally, "passed")), kept[1], tally)


def stored_grade(loaded: LoadedSuite, case: Case, record: Record) -> Grade:
    """The grader's verdict on a record that may have been stored."""
    return kept_grade(loaded, case, record) or apply(loaded.grader, case, record)


def is_current(loaded: LoadedSuite, case: Case, record: Record) -> bool:
    """Whether today's grader can grade a stored record."""
    grade = kept_grade(loaded, case, record)
    return loaded.grader.is_current(case, record) if grade is None else grade is not _OUTDATED


def needs_new_output(loaded: LoadedSuite, case: Case, record: Record) -> bool:
    """Whether the target must be asked again before today's grader can grade the case."""
    grade = kept_grade(loaded, case, record)
    return loaded.grader.needs_new_output(case, record) if grade is None else grade is _OUTDATED


def is_concealed(record: Record) -> bool:
    return "concealed" in extra_of(record)


def storable(loaded: LoadedSuite, tally: Tally) -> Tally:
    """Less what the case used. A key may hold a label, which is redacted and still told apart."""
    tally, hide = without_usage(tally), loaded.redaction
    return tuple((_hidden_key(hide, key), n) for key, n in tally) if hide else tally


def with_hidden_labels(loaded: LoadedSuite, grading: Grading) -> Grading:
    """A label must be spelt in a new grade as in a stored one, or it would count as two."""
    stored = cache(partial(storable, loaded))

    def graded(case: Case, record: Record) -> Grade:
        grade = grading(case, record)
        return msgspec.structs.replace(grade, tally=grade.tally and stored(grade.tally))

    return graded if loaded.redaction else grading


def _hidden_key(redaction: Redaction, key: str) -> str:
    """A built-in metric's values are numbers, and stay. Raises DataError for a user's metric's."""
    values = _VALUES.match(key)
    if values and values[1] == KIND and redaction.finds(msgspec.json.decode(key[values.end() :])):
        raise DataError(
            "personal-name",
            "custom_metrics would store a gold or an output that holds what `redact` hides",
            remedy="Point `fields` at a part with no personal data, or score each case with a "
            "grader of your own.",
        )

    def hidden(found: re.Match[str]) -> str:
        label = found[0]
        # A grader folds the case of a code such as ACC-12. A mere word in capitals is not one.
        spellings = [label, label.upper()] if re.search(r"\d", label) else [label]
        if _HIDDEN.fullmatch(label) or not redaction.finds(spellings):
            return label
        return f"[hidden] {digest(label)[:8].translate(_AS_LETTERS)}"

    kind = None if values else _KIND.match(key)
    return kind[0] + re.sub(r"[^\x1f]+", hidden, key[kind.end() :]) if kind else key
