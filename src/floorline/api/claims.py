"""`floorline claims`: check the figures that documents quote."""

from collections.abc import Sequence
from pathlib import Path

from floorline.errors import DataError, UsageError, counted
from floorline.files import shown, write_whole
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.project.config import load_project, nearest_config
from floorline.project.paths import METRICS
from floorline.tools.publish.claims import EXAMPLE, Checker, read_document
from floorline.tools.publish.figures import load_published, read_bytes


def claims(
    files: str | Path | Sequence[str | Path],
    *,
    metrics: str | Path | None = None,
    write: bool = False,
    config: str | Path | None = None,
    strict: bool = False,
) -> Report:
    """Check each marked figure in `files` against `metrics`, a path or a URL.

    The default is the project's own metrics.json. With `write`, wrong figures are corrected.
    """
    here = Path.cwd()
    paths = [here / file for file in ([files] if isinstance(files, str | Path) else files)]
    if not paths:
        raise UsageError("no-files", "no document was named", remedy="Name one, as README.md.")
    try:
        numbers = load_published(metrics or _own_metrics(config), here).numbers()
    except DataError as error:
        return Report.of("claims", [Finding.from_error(error)])

    findings: list[Finding] = []
    unmarked: dict[str, int] = {}
    wrote, true, marked, updated = [], 0, 0, 0
    for path in dict.fromkeys(paths):
        checker = Checker(shown(path, here), numbers, write)
        try:
            document = read_document(read_bytes(path, here), checker.file)
            checker.check(document)
            if checker.edits:
                write_whole({path: document.edited(checker.edits)}, here)
                wrote.append(checker.file)
        except DataError as error:
            findings.append(Finding.from_error(error))
            continue
        if not document.claims and not document.broken:
            unmarked[checker.file] = document.examples
        findings += checker.findings
        true += checker.true
        updated += len(checker.edits)
        marked += len(document.claims)

    findings += [_unmarked(file, examples, bool(marked)) for file, examples in unmarked.items()]
    summary = f"{true} of {counted(marked, 'quoted figure')} true" + write * f", {updated} updated"
    report = Report.of("claims", findings, strict=strict, summary=f"{summary}.")
    report.wrote = wrote
    return report


def _own_metrics(config: str | Path | None) -> Path:
    """Beside the project's floors; with no floorline.toml, in `evals` here."""
    if config or nearest_config():
        return load_project(config).evals / METRICS
    return Path("evals", METRICS)


def _unmarked(file: str, examples: int, others_are_marked: bool) -> Finding:
    in_code = f" ({counted(examples, 'marker')} in code, taken as examples)" if examples else ""
    message = f"{file}: no figure is marked{in_code}, so nothing in it was checked"
    remedy = f"Mark each quoted figure: {EXAMPLE}"
    if others_are_marked:
        return Finding.warning("no-claims", message, remedy, file=file)
    return Finding.unjudged("no-claims", message, remedy, file=file)
