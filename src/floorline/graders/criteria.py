"""A judge's criteria: reading them from options and files, and scoring its verdicts on them."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from floorline.graders.judge_prompt import Verdict
from floorline.graders.values import shown
from floorline.model.grades import Grade
from floorline.model.remote import names_file

Criteria = str | list[str] | dict[str, str]


class Statement(NamedTuple):
    """`wanted` is the verdict that a good answer gets."""

    name: str
    text: str
    wanted: bool


def statements_of(criteria: Criteria, forbidden: Criteria, root: Path) -> list[Statement]:
    """Raises ValueError."""
    found: list[Statement] = []
    for given, wanted in ((criteria, True), (forbidden, False)):
        for name, text in _named(given, first=len(found) + 1).items():
            words = text_of(text, root) if names_file(text) else text.strip()
            found.append(Statement(name, words, wanted))
    if not all(item.text for item in found):
        raise ValueError("of `criteria` and `forbidden`, none may be empty")
    if len({item.name for item in found}) < len(found):
        raise ValueError("`criteria` and `forbidden` use the same name")
    return found


def files_in(*groups: Criteria) -> list[str]:
    return [text for given in groups for text in _named(given).values() if names_file(text)]


def _named(given: Criteria, first: int = 1) -> dict[str, str]:
    if isinstance(given, dict):
        return given
    texts = [given] if isinstance(given, str) else given
    return {str(number): text for number, text in enumerate(texts, first)}


def text_of(name: str, root: Path) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252. Raises ValueError."""
    try:
        content = (root / name).read_bytes()
    except OSError as error:
        raise ValueError(f"{name} cannot be read: {error.strerror}") from None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return "\n".join(text.splitlines()).strip()


def graded(statements: Sequence[Statement], verdicts: Sequence[Verdict], threshold: float) -> Grade:
    pairs = list(zip(statements, verdicts, strict=True))
    parts = {item.name: float(said.is_true == item.wanted) for item, said in pairs}
    missed = [
        f"{'not met' if item.wanted else 'forbidden'}: {shown(item.text)} {said.reason}".strip()
        for item, said in pairs
        if not parts[item.name]
    ]
    score = sum(parts.values()) / len(parts)
    return Grade.scored(
        score,
        "; ".join(missed),
        ok=score >= threshold - 1e-9,
        parts=parts,
        details={item.name: said.reason for item, said in pairs if said.reason} or None,
    )
