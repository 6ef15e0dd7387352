"""Whether a job is in a pipeline: `rules`, and the older `only` and `except`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from floorline.auditing.documents import Table, Text
from floorline.auditing.logic import Expression, ExpressionError, truth_of
from floorline.auditing.repo import unreadable
from floorline.auditing.trace import Caveat, doubts_of
from floorline.auditing.unknowns import (
    PATHS,
    Truth,
    Unknown,
    both,
    either,
    is_key_variable,
    negated,
    secret,
    unknown_in,
)

Variables = Mapping[str, str]
FEATURE = "some-feature"
"""The name of the branch that a merge request comes from."""

_SOURCES = {
    "merge_requests": "merge_request_event",
    "schedules": "schedule",
    "pushes": "push",
    "web": "web",
}


@dataclass(frozen=True)
class Admission:
    """`rule` is the rule that settles the job's `when`, `allow_failure` and variables."""

    doubts: tuple[Caveat, ...]
    rule: Table


def by_rules(holder: Table, variables: Variables) -> Admission:
    """The first rule that matches decides. With no match, the job is left out."""
    barring: tuple[Caveat, ...] = ()
    perhaps: list[Admission] = []
    for rule in holder.tables("rules"):
        truth, when = _matches(rule, variables), rule.text("when")
        key = "changes" if "changes" in rule else "if"
        doubts = doubts_of(truth, rule.at(key), f"{key}: {' '.join(rule.texts(key))}")
        if truth is False:
            continue
        if when == "never" and truth is True:
            break
        if when in ("never", "manual") and truth is not True:
            barring += doubts
        elif truth is not True:
            perhaps.append(Admission(barring + doubts, rule))
        elif when == "manual" and perhaps:
            break
        else:
            lenient = [
                other.rule for other in perhaps if other.rule.text("allow_failure") == "true"
            ]
            return Admission(barring, [*lenient, rule][0])
    never = doubts_of(False, holder.at("rules"), "rules")
    return perhaps[0] if perhaps else Admission(never, Table(holder.place))


def by_only_and_except(job: Table, variables: Variables) -> tuple[Caveat, ...]:
    doubts: tuple[Caveat, ...] = ()
    for key in job.keys() & {"only", "except"}:
        table = job.table(key)
        refs = job.texts(key) or table.texts("refs")
        tests = [either(*(_is_ref(ref, variables) for ref in refs))] if refs else []
        if conditions := table.texts("variables"):
            tests.append(either(*(_holds(text, variables) for text in conditions)))
        tests += [Unknown.of(PATHS)] * ("changes" in table)
        truth = both(*tests) if key == "only" else negated(either(*tests))
        doubts += doubts_of(truth, job.at(key), f"{key}: {', '.join(refs or table)}")
    return tuple(sorted(doubts, key=lambda doubt: doubt.place))


def _is_ref(ref: str, variables: Variables) -> Truth:
    branch = variables["CI_COMMIT_BRANCH"]
    if ref in _SOURCES:
        return variables["CI_PIPELINE_SOURCE"] == _SOURCES[ref]
    if ref.startswith("/") and branch:
        return _search(branch, ref)
    return bool(branch) and ref.partition("@")[0] in ("branches", branch)


def _matches(rule: Table, variables: Variables) -> Truth:
    return both(
        *(_holds(text, variables) for text in rule.texts("if")),
        Unknown.of(PATHS) if "changes" in rule else True,
        Unknown() if "exists" in rule else True,
    )


def _holds(text: Text, variables: Variables) -> Truth:
    try:
        return truth_of(_GitLab(text, variables).value())
    except ExpressionError as error:
        what = f"the condition `{text[:80]}` does not parse: {error}"
        raise unreadable(text.place.file, text.place.line, what) from None


def _search(text: str, written: str) -> Truth:
    import regex

    pattern, _, flags = written.removeprefix("/").rpartition("/")
    if len(pattern) > 500 or re.search(r"\{[\d,]{3}", pattern):  # too costly to compile
        return Unknown()
    try:
        return bool(regex.search(pattern, text, regex.I * ("i" in flags), timeout=0.1))
    except (regex.error, TimeoutError, ValueError, RecursionError):
        return Unknown()


class _GitLab(Expression):
    token = re.compile(
        r""""[^"]*"|'[^']*'|/(?:\\.|[^/\\])*+/\w*|\$\{?\w+\}?|\w+|[=!][=~]|&&|\|\||\S"""
    )
    comparisons = ("==", "!=", "=~", "!~")

    def __init__(self, text: str, variables: Variables) -> None:
        super().__init__(text)
        self.variables = variables

    def operand(self) -> Any:
        word = self.take()
        if word == "(":
            return self.bracketed()
        if word == "null":
            return ""
        if len(word) < 2 or word[0] not in "$/'\"":
            raise ExpressionError(f"a value is missing before `{word or 'the end'}`")
        if word[0] != "$":
            return word if word[0] == "/" else word[1:-1]
        name = word.strip("${}")
        return self.variables.get(name, secret(name) if is_key_variable(name) else Unknown())

    def compare(self, left: Any, sign: str, right: Any) -> Truth:
        truth = unknown_in(left, right) or (
            _search(str(left), str(right)) if sign[1] == "~" else bool(left == right)
        )
        return negated(truth) if sign[0] == "!" else truth
