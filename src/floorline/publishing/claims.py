"""Checking a document's marked figures against the published ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from floorline.errors import suggest
from floorline.model.findings import Finding
from floorline.publishing.markers import Claim, Document
from floorline.publishing.written import first_figure, read_figure

EXAMPLE = "<!-- floorline SUITE:METRIC -->90.2%<!-- /floorline -->"
_SUGGESTIONS = 20


@dataclass
class Checker:
    """Checks one document. With `write`, a wrong figure becomes an edit instead of an error."""

    file: str
    numbers: Mapping[str, float | None]
    write: bool
    findings: list[Finding] = field(default_factory=list)
    edits: list[tuple[int, int, str]] = field(default_factory=list)
    true: int = 0

    def check(self, document: Document) -> None:
        for line, what in document.broken:
            self._broken(line, what)
        for claim in document.claims:
            if (value := self.numbers.get(claim.key)) is None:
                self._unknown(claim)
            elif self.write and not claim.text.strip():
                self._update(claim, 0, 0, first_figure(claim.following, value))
            else:
                self._compare(claim, value)
        self.findings.sort(key=lambda finding: finding.line or 0)

    def _compare(self, claim: Claim, value: float) -> None:
        written = read_figure(claim.text, claim.following, value)
        if written is None:
            self._broken(claim.line, f'"{_brief(claim.text)}" is not one figure')
        elif written.states(value):
            self.true += 1
        elif self.write:
            self._update(claim, written.start, written.end, written.spell(value))
        else:
            right = claim.text[: written.start] + written.spell(value) + claim.text[written.end :]
            self.findings.append(
                Finding.worse(
                    "false-claim",
                    f"{self.file}:{claim.line}: {claim.key} is quoted as {_brief(claim.text)}, "
                    f"but the published figure is {_brief(right)}",
                    "Run the same command with --write, then check that the sentence still holds.",
                    file=self.file,
                    line=claim.line,
                )
            )

    def _update(self, claim: Claim, start: int, end: int, new: str) -> None:
        self.edits.append((claim.start + start, claim.start + end, new))
        self.findings.append(
            Finding.note(
                "claim-updated",
                f"{self.file}:{claim.line}: {claim.key} was "
                f"{_brief(claim.text[start:end]) or 'empty'} and is now {_brief(new)}",
                file=self.file,
                line=claim.line,
            )
        )

    def _unknown(self, claim: Claim) -> None:
        if claim.key in self.numbers:
            what, remedy = "is undefined (null)", "Quote a figure that has a value."
        else:
            what, remedy = "is not a published figure", "Use a key that metrics.json holds."
            if len(self.findings) < _SUGGESTIONS:  # each costs a pass over every key
                depth = max(1, claim.key.count(":"))
                remedy = suggest(claim.key, (k for k in self.numbers if k.count(":") <= depth))
        self.findings.append(
            Finding.unjudged(
                "unknown-claim",
                f'{self.file}:{claim.line}: "{_brief(claim.key)}" {what}',
                remedy,
                file=self.file,
                line=claim.line,
            )
        )

    def _broken(self, line: int, what: str) -> None:
        self.findings.append(
            Finding.unjudged(
                "broken-marker",
                f"{self.file}:{line}: {what}",
                f"Write the claim as {EXAMPLE}",
                file=self.file,
                line=line,
            )
        )


def _brief(text: str) -> str:
    """Short, on one line, and free of the stand-ins for bytes that were not UTF-8."""
    return " ".join(text[:120].replace("\udca0", " ").encode(errors="replace").decode().split())
