"""`cases add`: new cases for a suite, from logged traces, transcripts or a table."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.files import shown, write_whole
from floorline.formats.cells import cell_text
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.suites import Fields
from floorline.project import labels
from floorline.project.baselines import fix_command
from floorline.project.concealed import stores_only_scores
from floorline.project.config import StrPath, load_project
from floorline.project.gold_files import gold_paths
from floorline.project.locks import exclusive
from floorline.project.paths import labels_path
from floorline.project.selection import named
from floorline.project.suites import LoadedSuite, load_suite
from floorline.tools.review import logged
from floorline.tools.review.outputs import hiding

_ROLES = ("input", "expected", "output", "rows")


def add_cases(
    suite: str,
    file: StrPath,
    *,
    config: StrPath | None = None,
    fields: Mapping[str, str | Sequence[str]] | None = None,
    input: str | None = None,
) -> Report:
    """Adds each input of `file` that the suite lacks. A logged output does not become gold.

    `fields` names a table's columns. `input` is the prompt of a transcript that lacks it.
    """
    project, roles = load_project(config), _roles(fields)
    chosen = named(project, [suite])[0]
    try:
        with exclusive(project.root):
            labels.check_writable(project, chosen)
            loaded = load_suite(project, chosen)
            found = logged.candidates(loaded, Path(file).absolute(), roles, input)
            return _add(loaded, found)
    except DataError as error:
        return Report.of("cases add", [Finding.from_error(error)])


def _roles(fields: Mapping[str, str | Sequence[str]] | None) -> Fields | None:
    for role in set(fields or ()).difference(_ROLES):
        raise UsageError("bad-setting", f'there is no field "{role}"', remedy=suggest(role, _ROLES))
    try:
        return msgspec.convert(fields, Fields) if fields else None
    except msgspec.ValidationError as error:
        raise UsageError("bad-setting", f"fields: {error}", remedy="Name each column.") from None


def _add(loaded: LoadedSuite, found: Sequence[logged.Candidate]) -> Report:
    project, suite = loaded.project, loaded.suite
    asked = [candidate for candidate in found if cell_text(candidate.input)]
    if not asked:
        raise DataError(
            "bad-log",
            "the file contains no prompt to use as a case's input",
            remedy="For one transcript, give it: --input TEXT. For OpenTelemetry, turn on the "
            "capture of message content.",
        )
    cases, hide = [*loaded.gold.cases, *logged.cases_beside(loaded)], hiding(loaded)
    # The gold may hold an input as it was logged, or as it is once redacted.
    new = logged.unseen([c.hidden(hide) for c in logged.unseen(asked, cases, suite)], cases, suite)
    known = f"{len(asked) - len(new):,} skipped as already there"
    findings = _without_input([hide(c.source) for c in found if not cell_text(c.input)])
    if not new:
        return Report.of("cases add", findings, judged=False, summary=f"Added no case; {known}.")
    added, keeps = logged.addition(loaded, new), not stores_only_scores(loaded)
    entries = [
        labels.Logged(
            case=case.id,
            key=labels.input_key(case),
            source=candidate.source,
            output=candidate.output if keeps else None,
            steps=list(candidate.steps) if keeps else [],
        )
        for case, candidate in zip(added.cases, new, strict=True)
    ]
    labels.append(project, suite, entries, loaded.labels)  # first: without its case it is harmless
    write_whole({added.path: added.content}, project.root)
    summary = f"Added {counted(len(new), 'case')}; {known}."
    report = Report.of(
        "cases add", [*findings, _next_step(loaded, added)], judged=False, summary=summary
    )
    report.wrote = [shown(path, project.root) for path in (added.path, labels_path(project, suite))]
    return report


def _without_input(places: Sequence[str]) -> list[Finding]:
    warning = Finding.warning(
        "logs-left-out",
        f"left out {len(places):,} with no input: {listed(places)}",
        "Log what the user said, or name the column that has it: --field input=COLUMN",
    )
    return [warning] if places else []


def _next_step(loaded: LoadedSuite, added: logged.Addition) -> Finding:
    suite, ids = loaded.suite, [case.id for case in added.cases]
    then = f"include them in the floors: {fix_command('calibrate', loaded.project, suite)}"
    if any(case.expected is None for case in added.cases) and loaded.uses_gold:
        then = f"give them gold with `floorline review {suite.family}`, and {then}"
    if added.path in gold_paths(loaded.project, suite):
        message = f"{suite.family}: the new cases are {listed(ids)}"
        return Finding.note("cases-added", message, f"Now {then}")
    gold, new = (shown(p, loaded.project.root) for p in (logged.growing_file(loaded), added.path))
    entries = json.dumps([*suite.gold_entries, new], ensure_ascii=False)
    return Finding.warning(
        "cases-added",
        f"{suite.family}: {gold} cannot have these rows appended, so they are in {new}, which "
        "the suite does not read",
        f"Copy them into {gold}, or set cases = {entries}. Then {then}",
    )
