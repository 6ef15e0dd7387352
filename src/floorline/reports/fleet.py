"""An audit as a table of repos, then each one's evidence and next step."""

from floorline.model.report import Report
from floorline.model.tool_results import Evidence, RepoAudit
from floorline.reports.sections import Section

_HEADER = ("repo", "rung", "mechanism", "evidence", "not gated")


def sections(report: Report) -> list[Section]:
    repos = report.repos or []
    details = [
        Section(f"{repo.name}: rung {repo.rung}", lines=_details(repo))
        for repo in repos
        if repo.rung is not None
    ]
    return [Section("Ladder", _HEADER, [_row(repo) for repo in repos]), *details]


def _row(repo: RepoAudit) -> list[str]:
    gaps = [f.code for f in repo.findings if f.level != "note" or f.code == "protection-unknown"]
    gaps += [f"not-gated ({f.file}:{f.line})" for f in repo.findings if f.code == "not-gated"]
    return [
        repo.name,
        *("n/a" if rung is None else str(rung) for rung in (repo.rung, repo.mechanism)),
        _place(repo.evidence[0]) if repo.evidence else "no eval",
        ", ".join(dict.fromkeys(gaps)) or "-",
    ]


def _details(repo: RepoAudit) -> list[str]:
    lines = [f"{_place(evidence)}: {evidence.message}" for evidence in repo.evidence]
    return [*lines, f"Next: {repo.next_step}"] if repo.next_step else lines


def _place(evidence: Evidence) -> str:
    return f"{evidence.file}:{evidence.line}" if evidence.line else evidence.file
