"""`waive`: accept, with a reason, exactly the weakenings and stale baselines that stand now."""

import contextlib

import msgspec

from floorline.errors import DataError, UsageError, counted
from floorline.gates.calibrate import write
from floorline.gates.ratchet import Review, review
from floorline.gates.suite import standing
from floorline.model.findings import Finding
from floorline.model.floors import Change, Waiver
from floorline.model.report import Report
from floorline.project.base import find_base, likely_base
from floorline.project.ci import in_ci
from floorline.project.config import StrPath, load_project
from floorline.project.floors_file import floors_path, with_waivers
from floorline.project.locks import exclusive
from floorline.runs.plan import Supply, opened


def waive(
    *,
    reason: str,
    config: StrPath | None = None,
    base: str | None = None,
    release: str | None = None,
) -> Report:
    """With no `base`, it is where this checkout left the main line. Spent waivers are dropped."""
    if not reason.strip():
        raise UsageError(
            "no-reason", "a waiver needs a reason", remedy="Say why, for those who review it."
        )
    project = load_project(config)
    try:
        if in_ci():
            raise DataError(
                "writes-in-ci",
                "`waive` does not run in CI, where it would accept whatever it found",
                remedy="Run it in your own checkout, and commit floors.toml.",
            )
        commit = find_base(project.root, base) or likely_base(project.root)
        with opened(project, {"release": release}) as supply:
            return _waive(supply, reason.strip(), commit)
    except DataError as error:
        return Report.of("waive", [Finding.from_error(error)])


def _waive(supply: Supply, reason: str, commit: str | None) -> Report:
    project, written = supply.project, supply.floors.waivers
    found = review(supply, commit) if commit else Review()
    stale, beyond = _stale(supply)
    weakened = [weakening.of(suite) for suite, weakening in found.weakenings]
    kept = [w for w in written if w.change in stale]
    kept += [w for w in found.unspent(written) if w.change in weakened or commit is None]
    new = [
        Waiver(**msgspec.structs.asdict(change), reason=reason, base=commit and commit[:12])
        for change in dict.fromkeys([*weakened, *stale])
        if all(change != waiver.change for waiver in kept)
    ]
    against = f"against the base {commit[:12]}" if commit else "with no base to compare with"
    summary = (
        f"Waived {counted(len(new), 'change')}, {against}."
        if new
        else f"Nothing to waive, {against}."
    )
    report = Report.of("waive", [*found.findings, *beyond], judged=False, summary=summary)
    if new:
        with exclusive(project.root):
            report.wrote = write(project, {floors_path(project): with_waivers(project, kept + new)})
    report.waivers = kept + new
    return report


def _stale(supply: Supply) -> tuple[list[Change], list[Finding]]:
    """The staleness that a waiver can excuse, and warnings of that which none can."""
    changes: list[Change] = []
    beyond: list[Finding] = []
    for suite in filter(lambda suite: suite.gate, supply.project.suites.values()):
        with contextlib.suppress(DataError):
            files = standing(supply, suite, supply.payer(suite))
            changes += files.changes
            beyond += [
                msgspec.structs.replace(
                    finding, level="warning", verdict=None, details=["No waiver excuses this."]
                )
                for finding in files.obstacles(files.changes)
            ]
    return changes, beyond
