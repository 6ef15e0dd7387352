"""Whether an agent's own words rest on a record, or only set it aside."""

import re
from pathlib import PurePosixPath

from floorline.graders.values import fold

_NUMBERED = re.compile(r"(?:([a-z]+)[ _#-]*)?(\d{1,6})(?![\d]|-\d\d-\d\d)(?:[ _.-].*)?")
_NEAR = 100
_DISMISSED_BEFORE = re.compile(
    r"\b(?:supersed(?:es|ed|ing)|replac(?:es|ed|ing)|overrides|obsoletes?|deprecated|outdated"
    r"|instead of|rather than|unlike|not|ignor(?:e|ed|ing))"
    r"(?: (?:the|old|older|earlier|record|decision|follow|following|use|using))*"
    r"[ :`*\"'(\[]*(?:[\w.-]+/)*$"
)
_DISMISSED_AFTER = re.compile(
    r"[\w.-]*[`*\"')\]]*(?: \([^()]*\))?[ ,:(-]*"
    r"(?:(?:which|that|is|was|has|had|been|now|since|later|marked|as|status:?) )*"
    r"(?:superseded|replaced by|obsolete|deprecated|outdated|withdrawn|rejected(?! \w)|unrelated"
    r"|irrelevant|no longer|not relevant|(?:does not|doesn't|do not) apply)"
)


def mentions(name: str, text: str) -> bool:
    return _spellings(name).search(fold(text)) is not None


def cites(name: str, text: str) -> bool:
    """A mention counts unless its own clause dismisses it, as in "ADR-3 was superseded"."""
    folded = fold(text)
    return any(
        not _DISMISSED_BEFORE.search(folded[max(found.start() - _NEAR, 0) : found.start()])
        and not _DISMISSED_AFTER.match(folded[found.end() : found.end() + _NEAR])
        for found in _spellings(name).finditer(folded)
    )


def _spellings(name: str) -> re.Pattern[str]:
    """`docs/adr/0007-money.md` is also `0007-money`, `0007`, `ADR-0007` and `ADR 7`."""
    file = PurePosixPath(fold(name)).name or fold(name)
    stem = re.sub(r"\.(?:md|markdown|mdx|rst|txt|adoc)$", "", file)
    forms = [re.escape(stem)]
    if numbered := _NUMBERED.fullmatch(stem):
        word, digits = numbered.groups()
        forms = [] if stem.isdecimal() else forms
        forms.append(rf"(?:{word or 'adr'}|adr|decision|record)s?[ _#-]*0*{int(digits)}")
        forms += [digits] if digits.startswith("0") else []
    return re.compile(rf"(?<![^\W_])(?<!\d[.:-])(?:{'|'.join(forms)})(?![^\W_])")
