"""`gate --all-projects`: each project of a monorepo is gated, and there is one verdict."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from floorline.api.gate import gate
from floorline.errors import DataError, FloorlineError, UsageError, counted, listed
from floorline.files import shown
from floorline.formats.text import decode
from floorline.gates.report import reported, tiers_of
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.project import git
from floorline.project.base import find_base
from floorline.project.config import CONFIG, StrPath, is_skipped, load_project, parse_project
from floorline.project.earlier import earlier
from floorline.runs.job import RunFlags

_ONCE = ("ratchet-not-checked", "base-not-fetched", "git-refused", "wrong-checkout")
"""Findings about the checkout, which every project would repeat."""


def gate_projects(
    folder: StrPath = ".",
    *,
    skip: Sequence[str] = (),
    base: str | None = None,
    tiers: Sequence[str] = (),
    strict: bool = False,
    dry_run: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Gate each floorline.toml at or under `folder`, but for the folders that `skip` matches.

    In the report, the suite `tickets` of the project in `services/search` is
    `services/search/tickets`.
    """
    root = Path(folder).resolve()

    def gated(config: Path) -> Report:
        try:
            with _kept_apart(config.parent):
                return gate(
                    config=config, base=base, tiers=tiers, strict=strict, dry_run=dry_run, **flags
                )
        except FloorlineError as error:  # one project's mistake must not hide another's regression
            return Report.of("gate", [Finding.from_error(error)])

    def work() -> Report:
        found = _configs(root)
        configs = [config for config in found if not is_skipped(shown(config.parent, root), skip)]
        removed = _removed(root, found, skip, base)
        if not configs and not removed:
            raise UsageError(
                "no-config",
                f"no {CONFIG} is left to gate in this folder or under it",
                remedy="Run this at the root of the repository.",
            )
        reports = {shown(config.parent, root): gated(config) for config in configs}
        report = _merged(reports, removed, strict=strict)
        left_out = (shown(config.parent, root) for config in found if config not in configs)
        report.skipped |= dict.fromkeys(left_out, "left out by --skip-project")
        return report

    return reported("gate", root, work)


def _configs(root: Path) -> list[Path]:
    """In a checkout, those that git tracks or would add: none of an ignored folder's."""
    git.check_readable(root)
    if not git.has_checkout(root):
        found = (path.relative_to(root) for path in root.rglob(CONFIG))
        return sorted(root / p for p in found if not any(n.startswith(".") for n in p.parts))
    listings = (("--cached", "--recurse-submodules"), ("--others", "--exclude-standard"))
    names = {
        name
        for flags in listings
        for name in git.paths(git.git(root, "ls-files", "-z", *flags, "--", f"*{CONFIG}"))
    }
    return sorted(root / n for n in names if Path(n).name == CONFIG and (root / n).is_file())


def _removed(
    root: Path, configs: list[Path], skip: Sequence[str], base: str | None
) -> list[Finding]:
    """The projects that the base had, and that no project of today is compared with."""
    try:
        commit, top = find_base(root, base), git.top_level(root)
        if commit is None or top is None:
            return []
        snapshot = git.Snapshot(top.resolve(), commit)
        before = [path for path in snapshot.named(CONFIG) if path.is_relative_to(root)]
        added = [
            c for c in configs if c not in before and not is_skipped(shown(c.parent, root), skip)
        ]
        moved = {_compared_with(config, commit) for config in added}
        return [
            _removal(shown(path.parent, root), snapshot, path, skip)
            for path in before
            if path not in configs and path not in moved
        ]
    except DataError as error:
        return [Finding.from_error(error)]


def _compared_with(config: Path, commit: str) -> Path | None:
    """The path that a moved config had at the base, as the ratchet finds it."""
    try:
        then = earlier(load_project(config), commit)
    except FloorlineError:
        return None
    return then.project.config if then else None


def _removal(folder: str, snapshot: git.Snapshot, config: Path, skip: Sequence[str]) -> Finding:
    try:
        project = parse_project(
            decode(snapshot.read(config) or b"").text, config, check_version=False
        )
        suites = [name for name, suite in project.suites.items() if suite.gate]
    except UsageError:
        suites = ["those of a config that cannot be read"]
    finding = Finding.worse(
        "project-removed",
        f"{folder}: the base has a project here, and this checkout has none",
        f"Restore its {CONFIG}. If the removal is intended, add this to the gate's command for "
        f"this change: --skip-project {folder}",
        details=[f"No longer gated: {listed(suites)}"] if suites else [],
    )
    is_excused = is_skipped(folder, skip) or not suites
    return replace(finding.as_note(), remedy="") if is_excused else finding


@contextlib.contextmanager
def _kept_apart(root: Path) -> Iterator[None]:
    """Isolates a project: two may each have a grader in `checks.py`, or a key in a `.env` file."""
    variables, path, modules = dict(os.environ), list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = [Path(entry) for entry in sys.path if entry not in path]
        own = [folder for folder in added if folder.is_relative_to(root)]
        for name in sys.modules.keys() - modules:
            found = vars(sys.modules[name])
            home = Path(found.get("__file__") or next(iter(found.get("__path__") or ()), ""))
            package = name.partition(".")[0]
            if any(
                home.is_relative_to(folder / package) or home.parent == folder for folder in own
            ):
                del sys.modules[name]
        sys.path[:] = path
        os.environ.clear()
        os.environ.update(variables)


def _merged(reports: dict[str, Report], more: list[Finding], *, strict: bool) -> Report:
    """A project with no suite in the chosen tiers is skipped, if another has one."""
    any_judged = any(suite.gated for each in reports.values() for suite in each.suites.values())
    findings = list(more)
    for folder, each in reports.items():
        for finding in each.findings:
            if finding.code == "nothing-to-check" and any_judged and each.skipped:
                finding = replace(finding.as_note(), remedy="")
            if finding.code not in _ONCE or finding.suite:
                findings.append(_of_project(folder, finding))
            elif finding not in findings:
                findings.append(finding)
    verdicts = [f"{folder}: {each.verdict}" for folder, each in reports.items() if each.suites]
    summary = f"{counted(len(reports), 'project')}. {'; '.join(verdicts)}".strip()
    report = Report.of("gate", findings, strict=strict, summary=summary)
    tiers = [each.tiers for each in reports.values() if each.tiers]
    report.tiers = tiers_of(
        {tier for each in tiers for tier in each.ran},
        (tier for each in tiers for tier in each.not_run),
    )
    for folder, each in reports.items():
        for name, suite in each.suites.items():
            rerun = suite.rerun and f"cd {shlex.quote(folder)} && {suite.rerun}"
            report.suites[_within(folder, name)] = replace(suite, rerun=rerun)
        report.skipped |= {_within(folder, name): why for name, why in each.skipped.items()}
        report.waivers += [replace(w, suite=_within(folder, w.suite)) for w in each.waivers]
        report.grids += [replace(grid, suite=_within(folder, grid.suite)) for grid in each.grids]
        report.wrote += [_within(folder, file) for file in each.wrote]
        if each.calls is not None:
            calls = {_within(folder, name): count for name, count in each.calls.items()}
            report.calls = (report.calls or {}) | calls
    return report


def _within(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def _of_project(folder: str, finding: Finding) -> Finding:
    if folder == ".":
        return finding
    starts_with_suite = finding.suite and finding.message.startswith(f"{finding.suite}:")
    has_command = "floorline " in finding.remedy
    return replace(
        finding,
        suite=finding.suite and _within(folder, finding.suite),
        file=finding.file and os.path.normpath(Path(folder, finding.file)).replace(os.sep, "/"),
        message=f"{folder}{'/' if starts_with_suite else ': '}{finding.message}",
        remedy=f"In {folder}: {finding.remedy}" if has_command else finding.remedy,
    )
