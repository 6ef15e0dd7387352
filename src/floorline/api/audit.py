"""`floorline audit`: rate how well each repo's CI enforces its evals."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, UsageError, counted
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.tool_results import RepoAudit
from floorline.tools.audit import ladder
from floorline.tools.audit.protection import Protection, add_saved, ask_github, slug_of
from floorline.tools.audit.repo import Repo
from floorline.tools.audit.survey import survey_of

Paths = str | Path | Sequence[str | Path]


def audit(
    repos: Paths = (),
    *,
    min_rung: int | None = None,
    github: bool = False,
    protection: Paths = (),
    branch: str | None = None,
    strict: bool = False,
) -> Report:
    """Audit each checkout in `repos`, by default the one here. Nothing in them is run.

    `protection` are saved API replies; one written `NAME=FILE` is for that repo only.
    """
    if min_rung not in (None, 0, 1, 2, 3):
        raise UsageError("bad-rung", f"there is no rung {min_rung}", remedy="Give 0, 1, 2 or 3.")
    roots = _named([Path(path).resolve() for path in _each(repos)] or [_checkout_here()])
    saved = [_saved(str(given), list(roots)) for given in _each(protection)]
    audits: list[RepoAudit] = []
    findings: list[Finding] = []
    for name, root in roots.items():
        files = [file for owner, file in saved if owner in (None, name)]
        try:
            repo = _repo(name, root, branch)
            known = Protection()
            if github:
                _ask(known, repo, is_alone=len(roots) == 1, branch_is_given=bool(branch))
            for file in files:
                add_saved(known, file, repo)
            found = ladder.place(name, survey_of(repo, known if github or files else None))
        except DataError as error:
            findings.append(Finding.from_error(error))
            continue
        audits.append(found)
        findings += _below(found, min_rung)
        findings += [_of_repo(name, each) if len(roots) > 1 else each for each in found.findings]
    report = Report.of("audit", findings, judged=min_rung is not None, strict=strict)
    report.repos, report.summary = audits, _summary(audits)
    return report


def _each(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


def _checkout_here() -> Path:
    here = Path.cwd().resolve()
    marks = (".git", ".github", ".gitlab-ci.yml")
    return next((up for up in (here, *here.parents) if any((up / m).exists() for m in marks)), here)


def _named(roots: list[Path]) -> dict[str, Path]:
    """Each by its folder's name, with as many parents as it takes to tell it from the others."""
    distinct, names = list(dict.fromkeys(roots)), {}
    for root in distinct:
        size = 1
        while any(
            other != root and other.parts[-size:] == root.parts[-size:] for other in distinct
        ):
            size += 1
        names["/".join(root.parts[-size:])] = root
    return names


def _saved(given: str, names: list[str]) -> tuple[str | None, Path]:
    name, _, file = given.partition("=")
    return (name, Path(file)) if file and name in names else (None, Path(given))


def _repo(name: str, root: Path, branch: str | None) -> Repo:
    if not root.is_dir():
        raise DataError("no-repo", f"{name} is not a folder", remedy="Give the path of a checkout.")
    return Repo.at(root, branch)


def _ask(known: Protection, repo: Repo, *, is_alone: bool, branch_is_given: bool) -> None:
    if slug := slug_of(repo.root, is_alone=is_alone):
        ask_github(known, repo, slug, branch_is_given=branch_is_given)
    else:
        known.unknown.append("the checkout has no `origin` remote that names a repository")


def _below(found: RepoAudit, least: int | None) -> list[Finding]:
    """A repo with no eval has no rung, so it is never below the minimum."""
    if least is None or found.rung is None or found.rung >= least:
        return []
    shown = f" (its files show {found.mechanism})" if found.mechanism != found.rung else ""
    message = f"{found.name} is at rung {found.rung}{shown}, below the minimum of {least}"
    return [Finding.worse("below-min-rung", message, found.next_step or "")]


def _of_repo(name: str, finding: Finding) -> Finding:
    file = finding.file and f"{name}/{finding.file}"
    return msgspec.structs.replace(finding, message=f"{name}: {finding.message}", file=file)


def _summary(audits: list[RepoAudit]) -> str:
    rungs = [found.rung for found in audits]
    parts = [
        f"{rungs.count(rung)} {'with no eval' if rung is None else f'at rung {rung}'}"
        for rung in (3, 2, 1, 0, None)
        if rung in rungs
    ]
    return f"{counted(len(audits), 'repo')}: {', '.join(parts) or 'none audited'}."
