"""`floorline publish`: write metrics.json from the committed baselines."""

from collections.abc import Sequence
from pathlib import Path

from floorline.errors import DataError, counted
from floorline.files import shown, write_whole
from floorline.gates.report import concealed_report, suite_report
from floorline.model.findings import Finding
from floorline.model.report import Report, verdict_of
from floorline.model.suites import Project
from floorline.project.config import StrPath, load_project
from floorline.project.paths import METRICS
from floorline.project.suites import LoadedProject
from floorline.tools.publish import outputs
from floorline.tools.publish.figures import Gathering


def publish(
    *,
    check: bool = False,
    badges: Sequence[str | Path] = (),
    config: StrPath | None = None,
    release: str | None = None,
    strict: bool = False,
) -> Report:
    """Write metrics.json and the `badges` (`[KEY=]FILE.svg`), or with `check` compare them.

    No target is run. If any baseline is stale, waived or unhealthy, nothing is written.
    """
    project = load_project(config)
    try:
        gathered = Gathering(LoadedProject(project, release))
        gathered.gather()
        is_sound = verdict_of(gathered.findings, strict=strict) == "pass"
        wrote = _deliver(project, gathered, badges, check=check) if is_sound else []
    except DataError as error:
        return Report.of("publish", [Finding.from_error(error)])
    suites = {
        name: suite_report(each) for name, each in gathered.judgements.items() if each.evidence
    }
    report = Report.of("publish", gathered.findings, suites, judged=check, strict=strict)
    report.wrote, report.skipped = wrote, gathered.skipped
    if not report.exit_code:
        how = "match the baselines" if check else "are published"
        report.summary = f"The figures of {counted(len(suites), 'suite')} {how}."
    return concealed_report(report, project)


def _deliver(
    project: Project, gathered: Gathering, badges: Sequence[str | Path], *, check: bool
) -> list[str]:
    """Write the files and name them, or add what differs to the findings."""
    files = {project.evals / METRICS: gathered.published.encode()}
    files |= outputs.badges(gathered.published, badges)
    for path, content in files.items():
        if check:
            gathered.findings += outputs.compare(path, content, project.root)
        else:
            outputs.refuse_to_overwrite(path, project.root)
    if check:
        return []
    write_whole(files, project.root)
    return [shown(path, project.root) for path in files]
