"""The `verdict` grader, for review agents."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from floorline.errors import suggest
from floorline.graders.support.gold import (
    Asserting,
    BadGold,
    Range,
    either,
    filler,
    gold_object,
    needles,
    refuse_unread_columns,
    resembled,
)
from floorline.graders.support.reviews import KEYWORDS, Keywords, columns, named_gold, named_output
from floorline.graders.support.values import (
    as_text,
    fold,
    is_blank,
    member,
    shown,
    structured,
    texts_in,
)
from floorline.model.cases import Case
from floorline.model.grades import Grade

KEYS = ("expectedStatus", "issueCount", "severities", "minConfidenceAnyOf", *KEYWORDS)
OUTPUT_KEYS = ("status", "issues", "summary")
USUAL_SEVERITIES = (
    *("error", "warning", "suggestion", "info", "note", "nit"),
    *("blocker", "critical", "major", "minor", "high", "medium", "low"),
)
MOST_ISSUES = 10_000


class Gold(NamedTuple):
    agent: str | None
    status: list[str]
    issues: Range
    severities: dict[str, Range]
    keywords: Keywords
    confidences: list[str]


@dataclass(frozen=True, kw_only=True)
class Verdict(Asserting[Gold]):
    """Right when the status, the counts of issues and the keywords all are."""

    name: ClassVar[str] = "verdict"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)
    gold_columns: ClassVar[tuple[str, ...]] = columns(KEYS)

    agent: str | None = None
    severities: tuple[str, ...] = ()

    def prepare(self, cases: Sequence[Case]) -> Self:
        refuse_unread_columns(cases, KEYS)
        return self

    def asserted(self, case: Case) -> object:
        return named_gold(case.expected, KEYS, self.agent, "agent")[1]

    def wanted(self, case: Case) -> Gold:
        agent, given = named_gold(case.expected, KEYS, self.agent, "agent")
        ranges = {
            self._severity(name): Range.of(value, f"severities.{name}", MOST_ISSUES)
            for name, value in _severities(given.get("severities", {})).items()
        }
        gold = Gold(
            agent,
            needles(given.get("expectedStatus"), "expectedStatus"),
            Range.of(given.get("issueCount", {}), "issueCount", MOST_ISSUES),
            {name: found for name, found in ranges.items() if found != Range()},
            Keywords.of(given),
            needles(given.get("minConfidenceAnyOf"), "minConfidenceAnyOf"),
        )
        demands = (gold.status, gold.severities, gold.confidences, *gold.keywords)
        if not any(demands) and gold.issues == Range():
            raise BadGold(f"the gold asserts nothing: give it one of {', '.join(KEYS)}")
        if sum(found.low for found in ranges.values()) > gold.issues.high:
            raise BadGold("no output can pass: severities needs more issues than issueCount allows")
        if gold.confidences and not gold.issues.high:
            raise BadGold("no output can pass: minConfidenceAnyOf needs an issue")
        return gold

    def _severity(self, name: str) -> str:
        """A misspelt severity is never reported, so a limit on it would hold for ever."""
        known = tuple(map(fold, self.severities)) or USUAL_SEVERITIES
        if fold(name) not in known and (self.severities or resembled(name, known)):
            raise BadGold(
                f"the severity {shown(name)} is not in the grader's option `severities`."
                f" {suggest(fold(name), known)}"
            )
        return fold(name)

    def assess(self, wanted: Gold, output: object) -> Grade:
        review = named_output(output, OUTPUT_KEYS, wanted.agent)
        if review is None:
            return Grade.failed("the output is not an object with a status, issues or a summary")
        status, issues, summary = (member(review, key) for key in OUTPUT_KEYS)
        issues = [] if is_blank(issues) else structured(issues)
        if not isinstance(issues, list) or not all(isinstance(item, dict) for item in issues):
            return Grade.failed(f"issues is {shown(issues)}, not a list of objects")
        faults = _count_faults(wanted, issues)
        if wanted.status and fold(as_text(status)) not in map(fold, wanted.status):
            faults.insert(0, f"the status is {shown(status)}, wanted {either(wanted.status)}")
        stated = {fold(as_text(member(issue, "confidence"))) for issue in issues}
        if wanted.confidences and stated.isdisjoint(map(fold, wanted.confidences)):
            faults.append(f"no issue has the confidence {either(wanted.confidences)}")
        messages = [member(issue, "message") for issue in issues]
        faults += wanted.keywords.faults(texts_in([messages, summary]))
        return Grade.failed("; ".join(faults)) if faults else Grade.passed()

    def right(self, wanted: Gold) -> dict[str, Any]:
        least = [name for name, found in wanted.severities.items() for _ in range(found.low)]
        spare = [_unlimited(wanted)] * (
            max(wanted.issues.low, len(wanted.confidences[:1])) - len(least)
        )
        return {
            "status": wanted.status[0] if wanted.status else "done",
            "issues": _issues(wanted, least + spare),
            "summary": wanted.keywords.right(),
        }

    def wrong(self, wanted: Gold) -> list[object]:
        severities = [[_unlimited(wanted)] * n for n in wanted.issues.outside()]
        for name, found in wanted.severities.items():
            severities += [[name] * n for n in found.outside()]
        faults: list[dict[str, Any]] = [
            *([{"status": filler(wanted.status)}] if wanted.status else []),
            *({"issues": _issues(wanted, names)} for names in severities),
            *([{"issues": []}] if wanted.confidences else []),
            *({"summary": text} for text in wanted.keywords.wrong()),
        ]
        return [*(self.right(wanted) | fault for fault in faults), ""]


def _severities(value: object) -> dict[str, Any]:
    """Unlike elsewhere in the gold, `note` is no remark here."""
    found = structured(value)
    return found if isinstance(found, dict) else gold_object(value, "severities")


def _count_faults(gold: Gold, issues: list[dict[str, Any]]) -> list[str]:
    faults = gold.issues.fault(len(issues), "issue")
    given = [member(issue, "severity") for issue in issues]
    if gold.severities and any(map(is_blank, given)):
        faults.append("an issue has no severity")
    counts = Counter(fold(as_text(severity)) for severity in given)
    for name, found in gold.severities.items():
        faults += found.fault(counts[name], f"{name} issue")
    return faults


def _unlimited(gold: Gold) -> str:
    """A severity of which the gold says nothing."""
    return next((name for name in USUAL_SEVERITIES if name not in gold.severities), "other")


def _issues(gold: Gold, severities: list[str]) -> list[dict[str, str]]:
    message = gold.keywords.neutral()
    sure = {"confidence": gold.confidences[0]} if gold.confidences else {}
    return [{"severity": severity, "message": message} | sure for severity in severities]
