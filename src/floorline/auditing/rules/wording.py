"""Every finding of the audit starts with its file and line."""

from floorline.auditing.documents import Place
from floorline.model.findings import Finding


def warning(code: str, place: Place, message: str, remedy: str) -> Finding:
    return Finding.warning(code, f"{place}: {message}", remedy, file=place.file, line=place.line)


def note(code: str, place: Place, message: str, remedy: str) -> Finding:
    return Finding.note(code, f"{place}: {message}", remedy, file=place.file, line=place.line)
