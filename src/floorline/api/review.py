"""`review`: people's labels on a suite's outputs, from a page or a spreadsheet."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

from floorline.api.report import report as last_report
from floorline.errors import DataError, UsageError, counted, listed
from floorline.files import shown
from floorline.gates.agreement import agreement_note
from floorline.gates.report import announce_look, suite_report
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.project.config import StrPath, load_project
from floorline.project.labels import check_writable
from floorline.project.paths import labels_path
from floorline.project.selection import named
from floorline.project.suites import LoadedProject
from floorline.tools.review import server, sheet
from floorline.tools.review.desk import Desk


def review(
    suite: str | None = None,
    *,
    config: StrPath | None = None,
    export: StrPath | None = None,
    import_: StrPath | None = None,
    queue: str = "random",
) -> Report:
    """How the grader compares with the labels. `import_` first takes a CSV's labels in, and
    `export` writes a queue as one. Nothing is run."""
    try:
        desks, findings = _desks(suite, config)
        if export is None and import_ is None:
            return _report(desks, findings)
        if len(desks) > 1:
            raise UsageError(
                "ambiguous-suite",
                f"a spreadsheet covers one suite, and there are {listed(desks)}",
                remedy="Name one: floorline review SUITE",
            )
        [desk] = desks.values()
        project, said, wrote = desk.loaded.project, [], []
        if import_ is not None:
            count, warnings = sheet.take_back(desk, Path(import_).absolute())
            findings += warnings
            said.append(f"Imported {counted(count, 'new label')}.")
            wrote += [labels_path(project, desk.loaded.suite)] if count else []
        if export is not None:
            wrote.append(Path(export).absolute())
            said.append(f"Exported {counted(sheet.export(desk, queue, wrote[-1]), 'row')}.")
        if import_ is not None:
            found = _report(desks, []).findings
            findings += [finding for finding in found if finding.code == "labels"]
        report = Report.of("review", findings, judged=False, summary=" ".join(said))
        report.wrote = [shown(path, project.root) for path in wrote]
        return report
    except DataError as error:
        return Report.of("review", [Finding.from_error(error)])


def serve(
    suite: str | None,
    config: StrPath | None,
    port: int,
    pages: server.Pages,
    on_ready: Callable[[str, list[Finding]], None],
) -> None:
    """Until it is interrupted. `on_ready` gets the address, and any remarks. Raises DataError."""
    desks, findings = _desks(suite, config)
    site = server.Site(desks, pages, lambda: _report(desks, []))
    server.serve(site, port, lambda address: on_ready(address, findings))


def _desks(name: str | None, config: StrPath | None) -> tuple[dict[str, Desk], list[Finding]]:
    """A held-out suite is taken only when it is named, and that counts as a use."""
    project = load_project(config)
    suites, last = LoadedProject(project), None
    with contextlib.suppress(DataError):
        last = last_report(config=config)
    chosen = named(project, [name]) if name else project.suites.values()
    desks, findings = {}, []
    for suite in chosen:
        if not name and any(link.held_out for link in project.chain(suite)):
            continue
        try:
            check_writable(project, suite)
            desk = Desk(suites.load(suite), last)
        except DataError as error:
            if name or len(chosen) == 1:
                raise
            findings.append(Finding.from_error(error, suite.name).as_warning())
            continue
        if desk.outputs or desk.goldless:
            desks[suite.name] = desk
            findings += announce_look(desk.loaded, "review")
    if not desks:
        raise DataError(
            "nothing-to-review",
            "there are no outputs to label: no last report and no baseline has any",
            details=[finding.message for finding in findings],
            remedy=f"Make some first: floorline run {name or ''}".strip(),
        )
    return desks, findings


def _report(desks: Mapping[str, Desk], findings: list[Finding]) -> Report:
    suites = {name: suite_report(desk.judgement()) for name, desk in desks.items()}
    notes = [agreement_note(name, s.agreement) for name, s in suites.items() if s.agreement]
    labels = sum(len(desk.loaded.labels.verdicts) for desk in desks.values())
    summary = f"{counted(labels, 'label')}, on the latest outputs of {listed(desks)}."
    return Report.of("review", [*findings, *notes], suites, judged=False, summary=summary)
