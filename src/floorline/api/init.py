"""`init`: a config and the CI files. Existing files are never changed."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from floorline.errors import UsageError, counted, listed, suggest
from floorline.files import shown, write_whole
from floorline.formats import paths
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.settings import Misfit, convert
from floorline.model.suites import Fields, Project
from floorline.project import git
from floorline.project.config import CONFIG, StrPath, load_project, parse_project
from floorline.project.floors_file import floors_path
from floorline.project.gold_files import gold_files
from floorline.project.schema import schema_text
from floorline.tools.init import first_suite
from floorline.tools.init.install import stray_folders
from floorline.tools.init.workflows import (
    GITLAB_FILE,
    Pipelines,
    Service,
    is_on_this_machine,
    source_of,
)


def init(
    folder: StrPath = ".",
    *,
    cases: StrPath | None = None,
    target: str | None = None,
    command: str | None = None,
    grader: str | None = None,
    fields: Mapping[str, Any] | None = None,
    ci: Service = "github",
    source: str | None = None,
) -> Report:
    """Set `folder` up to gate `cases` (a path from there), or a starter if there are none.

    Where it has a floorline.toml already, only the CI files that are missing are written.
    """
    if ci not in get_args(Service):
        raise _misuse(f'there is no CI service "{ci}"', suggest(ci, get_args(Service)))
    root = Path(folder).resolve()
    system = {kind: at for kind, at in (("python", target), ("command", command)) if at}
    files, guesses = _suite_files(root, cases, system, grader, fields or {})
    config = root / CONFIG
    project = parse_project(files[config], config) if files else load_project(config)
    if files:
        files[project.evals / first_suite.SCHEMA] = schema_text()
    findings = [*guesses, _next_commands(project, is_new=bool(files)), *_not_installable(project)]
    if ci != "none":
        top = git.top_level(root) or root
        pipelines = Pipelines(project, top, source_of(source, top))
        ci_files = pipelines.github() if ci == "github" else pipelines.gitlab()
        files |= ci_files
        findings += _advice(pipelines, ci, next(iter(ci_files)))
    new = {path: text.encode() for path, text in files.items() if not os.path.lexists(path)}
    write_whole(new, root)
    kept = [_kept(shown(path, root)) for path in files if path not in new]
    summary = f"Wrote {counted(len(new), 'file')}." if new else "Every file is there already."
    report = Report.of("init", kept + findings, summary=summary)
    report.wrote = [shown(path, root) for path in new]
    return report


def _suite_files(
    root: Path,
    cases: StrPath | None,
    system: dict[str, str],
    grader: str | None,
    fields: Mapping[str, Any],
) -> tuple[dict[Path, str], list[Finding]]:
    """No files if the project has its config and no other was asked for."""
    if len(system) > 1:
        raise _misuse("--target and --command cannot be used together", "Give one of them.")
    if cases is None and (system or grader or fields):
        raise _misuse("there is no gold file to set up", "Name it with --cases FILE.")
    if cases is None and (root / CONFIG).exists():
        return {}, []
    try:
        convert(fields, Fields, "--field")
    except Misfit as misfit:
        raise _misuse(str(misfit), misfit.remedy) from None
    if cases is None:
        files, guesses = first_suite.starter(root), list[Finding]()
    else:
        files, guesses = first_suite.for_cases(root, root / cases, system, grader, fields)
    for path, text in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == text.encode()):
            raise UsageError(
                "already-there",
                "exists already, so nothing was written",
                file=shown(path, root),
                remedy=f"Add the suite to {CONFIG} by hand, or move this file away. Once there "
                f"is a {CONFIG}, a bare `floorline init` adds the CI files that are missing.",
            )
    return files, guesses


def _misuse(message: str, remedy: str) -> UsageError:
    return UsageError("bad-init", message, remedy=remedy)


def _not_installable(project: Project) -> Iterator[Finding]:
    if project.dir in (strays := stray_folders(project.root)):
        yield Finding.warning(
            "not-installable",
            f"`pip install .` fails here: setuptools treats {listed(strays)} as packages",
            "Name yours in pyproject.toml, under [tool.setuptools.packages.find]: "
            'include = ["NAME*"]',
        )


def _kept(file: str) -> Finding:
    return Finding.note("file-kept", f"{file} exists already, and was left as it is")


def _next_commands(project: Project, *, is_new: bool) -> Finding:
    first = "floorline calibrate    # measures the noise; writes the floors and a baseline"
    if project.suites and not any(suite.target.runs for suite in project.suites.values()):
        # One recording shows no noise, so `calibrate` would refuse it.
        floors = shown(floors_path(project), project.root)
        first = f"floorline run          # shows the metrics; type their floors into {floors}"
    return Finding.note(
        "next-commands",
        "run these two commands, then commit" if is_new else "run these whenever you add a suite",
        details=[first, "floorline gate         # what CI will run"],
    )


def _advice(pipelines: Pipelines, ci: Service, first_file: Path) -> Iterator[Finding]:
    top, project = pipelines.top, pipelines.project
    if is_on_this_machine(pipelines.source):
        yield Finding.warning(
            "local-source",
            "the CI files install floorline from a path outside this repo, which a CI runner may "
            "not have",
            "Put a git URL in their install line, or remove them and run "
            "`floorline init --source git+https://HOST/OWNER/floorline@TAG`.",
        )
    python = pipelines.python
    if python.is_older and pipelines.imports_graders:
        yield Finding.warning(
            "older-python",
            f"the project's Python is {python.version}, and a grader of your own runs in "
            f"floorline's, which is {python.job_version} in CI",
            "Add what the grader imports to the first line of the CI files' install step.",
        )
    rules = paths.get(pipelines.gitlab_setting("workflow"), "rules") if ci == "gitlab" else None
    if rules and all("if" in rule and "merge_request" not in str(rule).lower() for rule in rules):
        yield Finding.warning(
            "no-merge-request-pipeline",
            "`workflow: rules` allows no merge request pipeline, so the gate would not run on one",
            'Add this rule first: - if: $CI_PIPELINE_SOURCE == "merge_request_event"',
        )
    if ci == "gitlab" and first_file.name != GITLAB_FILE:
        yield Finding.warning(
            "include-needed",
            f"the gate will not run until {GITLAB_FILE} includes it",
            f"Add to it: include: [{{ local: {shown(first_file, top)} }}]",
        )
    guarded = [project.config, project.evals, first_file]
    guarded += [
        project.root / name
        for suite in project.suites.values()
        for name in gold_files(project, suite)
    ]
    owned = {
        shown(path, top).replace(" ", "\\ ")
        for path in guarded
        if project.evals not in path.parents
    }
    setting = {
        "github": f'make the check "{pipelines.job}" required (Settings > Rules)',
        "gitlab": 'turn on "Pipelines must succeed" (Settings > Merge requests)',
    }
    yield Finding.note(
        "protect-the-gate",
        f"{setting[ci]}, or a change that fails the gate can be merged",
        details=[
            "A change can edit its own gate, so put these in CODEOWNERS and require that review:",
            *(f"/{path} @OWNER" for path in sorted(owned)),
        ],
    )
