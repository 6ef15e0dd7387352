"""`quarantine`: keep one case out of the verdict, with a reason and until a date."""

import datetime

import msgspec

from floorline.errors import DataError, UsageError, suggest
from floorline.gates.quarantine import as_waiver
from floorline.gates.recording import write
from floorline.model.findings import Finding
from floorline.model.floors import LONGEST_QUARANTINE, Quarantine
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.project.ci import in_ci
from floorline.project.config import StrPath, load_project
from floorline.project.floors_file import floors_path, load_floors, today, with_quarantines
from floorline.project.locks import exclusive
from floorline.project.selection import named
from floorline.project.suites import LoadedProject


def quarantine(
    suite: str,
    case: str,
    *,
    reason: str = "",
    until: str | datetime.date | None = None,
    lift: bool = False,
    config: StrPath | None = None,
) -> Report:
    """`until` is the last day, at most 90 days away. With `lift`, end the quarantine instead."""
    project = load_project(config)
    arms, case = named(project, [suite]), str(case)
    try:
        if in_ci():
            raise DataError(
                "writes-in-ci",
                "`quarantine` does not run in CI, where nobody would review it",
                remedy="Run it in your own checkout, and commit floors.toml.",
            )
        new = [] if lift else [_entry(LoadedProject(project), arms, suite, case, reason, until)]
        with exclusive(project.root):
            old = load_floors(project).quarantines
            others = [each for each in old if (each.suite, each.case) != (suite, case)]
            if lift and others == old:
                raise UsageError(
                    "unknown-case",
                    f'{suite} has no case "{case}" in quarantine',
                    remedy=suggest(case, (each.case for each in old if each.suite == suite)),
                )
            content = with_quarantines(project, others + new)
            wrote = write(project, {floors_path(project): content})
    except DataError as error:
        return Report.of("quarantine", [Finding.from_error(error)])
    state = f"stays out of the verdict until {new[0].until}" if new else "counts again"
    report = Report.of("quarantine", [], judged=False, summary=f"{suite}: {case} {state}.")
    waivers = [as_waiver(each, suite) for each in new]
    return msgspec.structs.replace(report, wrote=wrote, waivers=waivers)


def _entry(
    suites: LoadedProject,
    arms: list[Suite],
    suite: str,
    case: str,
    reason: str,
    until: str | datetime.date | None,
) -> Quarantine:
    known = {each.id for arm in arms for each in suites.load(arm).gold.cases}
    if case not in known:
        raise UsageError("unknown-case", f'there is no case "{case}"', remedy=suggest(case, known))
    if not reason.strip():
        raise UsageError(
            "no-reason", "a quarantine needs a reason", remedy="Say why, with --reason."
        )
    latest = today() + datetime.timedelta(days=LONGEST_QUARANTINE)
    try:
        last = datetime.date.fromisoformat(str(until)[:10])
    except ValueError:
        last = datetime.date.min
    if not today() <= last <= latest:
        raise UsageError(
            "bad-setting",
            f"--until must be a day within the next {LONGEST_QUARANTINE} days, not {until}",
            remedy=f"Give a date from {today()} to {latest}, written that way.",
        )
    return Quarantine(suite=suite, case=case, reason=reason.strip(), until=last)
