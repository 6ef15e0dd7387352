"""A model grades each answer against criteria. The run records its reply; grading reads it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from floorline.graders.applying import extracted
from floorline.graders.base import Grader
from floorline.graders.criteria import Criteria, Statement, files_in, graded, statements_of, text_of
from floorline.graders.judge_prompt import ROLE, mark_of, messages_for, read_verdicts
from floorline.graders.label import Label
from floorline.graders.values import fold, is_blank, member, shown
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.remote import CREDENTIAL, VARIABLE, Api, ModelSpec, Price

_OF_ENDPOINT = ("model", "params", "api", "base_url", "api_key_env", "headers", "price")
_PASS, _FAIL = "pass", "fail"
_LABELS = dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), _PASS) | dict.fromkeys(
    ("fail", "failed", "no", "n", "false", "0", "0.0"), _FAIL
)


class Question(NamedTuple):
    """`digest` covers the model, its settings and every word that it is sent."""

    messages: list[dict[str, Any]]
    digest: str


@dataclass(frozen=True, kw_only=True)
class Judge(Grader):
    """The score is the share of `criteria` that are true of the answer and of `forbidden` false.

    With `agreement`, the judge itself is measured: the gold is a person's pass or fail, any
    reference answer is in the column `reference`, and a case passes when the two agree.
    """

    name: ClassVar[str] = "judge"
    needs_gold: ClassVar[bool] = False

    root: Path = Path()
    model: str
    criteria: Criteria = field(default_factory=list)
    forbidden: Criteria = field(default_factory=list)
    reference: bool | None = None
    threshold: float = 1.0
    prompt: str | None = None
    agreement: bool = False
    validated_by: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    api: Api = "chat"
    base_url: str | None = None
    api_key_env: str | bool = True
    headers: dict[str, str] = field(default_factory=dict)
    price: Price | None = None

    def __post_init__(self) -> None:
        if not self.statements:
            raise ValueError("`criteria` must say what a good answer does")
        if not 0 < self.threshold <= 1:
            raise ValueError("`threshold` must be above 0 and at most 1")
        if self.agreement and self.validated_by:
            raise ValueError("a suite with `agreement` measures the judge: drop `validated_by`")
        if not self.role:
            raise ValueError(f"the prompt {self.prompt} is empty")
        for name, value in self.endpoint.headers.items():
            if CREDENTIAL.search(name) and not VARIABLE.search(value):
                raise ValueError(f'take the header {name} from the environment: "${{NAME}}"')

    @cached_property
    def endpoint(self) -> ModelSpec:
        return ModelSpec(**{key: getattr(self, key) for key in _OF_ENDPOINT})

    @cached_property
    def role(self) -> str:
        return text_of(self.prompt, self.root) if self.prompt else ROLE

    @cached_property
    def statements(self) -> list[Statement]:
        return statements_of(self.criteria, self.forbidden, self.root)

    def identity(self) -> dict[str, Any]:
        """What makes it this judge. Prices, key names and what it is used for are left out."""
        return self.endpoint.identity() | {
            "prompt": mark_of(self.role),
            "criteria": [[item.text, item.wanted] for item in self.statements],
            "reference": self.reference,
            "threshold": self.threshold,
        }

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        others = {key: value for key, value in written.items() if key not in _OF_ENDPOINT}
        return super().settings(others) | self.endpoint.identity()

    def files(self) -> list[str]:
        named = files_in(self.criteria, self.forbidden)
        return [self.prompt, *named] if self.prompt else named

    def prepare(self, cases: Sequence[Case]) -> "Judge":
        """All cases are judged one way: a case that lost its reference is not judged without."""
        if self.reference is not None:
            return self
        return replace(self, reference=any(self._reference(case) is not None for case in cases))

    def gold(self, case: Case) -> object:
        return [case.expected, self._reference(case)] if self.agreement else self._reference(case)

    def question(self, case: Case, record: Record) -> Question | None:
        """What to ask about a record as the target made it; None if nothing needs judging."""
        if record.error is not None or record.output is None or self._unfit(case):
            return None
        try:
            answer = extracted(self.extract, record.output) if self.extract else record.output
        except TimeoutError:
            return None
        return None if answer is None else self._question(case, answer)

    def is_current(self, case: Case, record: Record) -> bool:
        question = self.question(case, record)
        return question is None or _entry(record).get("asked") == question.digest

    def is_due(self, case: Case, record: Record) -> bool:
        """Whether the judge has yet to reply about this record."""
        return "error" in _entry(record) or not self.is_current(case, record)

    def grade(self, case: Case, record: Record) -> Grade:
        entry = _entry(record)
        if problem := self._unfit(case) or self._unanswered(case, record.output, entry):
            return Grade.unscorable(problem)
        try:
            verdicts = read_verdicts(entry.get("reply"), [item.wanted for item in self.statements])
        except ValueError as error:
            return Grade.unscorable(f"the judge's reply {error}: {shown(entry.get('reply'), 200)}")
        grade = graded(self.statements, verdicts, self.threshold)
        if not self.agreement:
            return grade
        verdict = _PASS if grade.ok else _FAIL
        agreed = self._labels.grade(_labelled(case), Record(output=verdict))
        reason = "" if agreed.ok else f"the judge says {verdict}, unlike the label. {grade.reason}"
        return msgspec.structs.replace(agreed, reason=reason.strip(), details=grade.details)

    def missing(self, case: Case) -> Grade:
        if problem := self._unfit(case):
            return Grade.unscorable(problem)
        if self.agreement:
            return self._labels.missing(_labelled(case))
        parts = {item.name: 0.0 for item in self.statements}
        return Grade.scored(0.0, "no output", parts=parts)

    def ideal(self, case: Case) -> Record:
        return self._as_if_judged(case, is_good=self._should_pass(case))

    def corrupt(self, case: Case) -> list[object]:
        return [self._as_if_judged(case, is_good=not self._should_pass(case))]

    def metrics(self) -> Sequence[str]:
        return ("kappa", "accuracy") if self.agreement else self.default_metrics

    def metric(self, name: str) -> Metric | None:
        return self._labels.metric(name) if self.agreement else super().metric(name)

    @cached_property
    def _labels(self) -> Grader:
        return Label(labels=(_PASS, _FAIL))

    def _reference(self, case: Case) -> object:
        reference = member(case.fields, "reference") if self.agreement else case.expected
        return None if self.reference is False or is_blank(reference) else reference

    def _unfit(self, case: Case) -> str | None:
        if self.agreement and _labelled(case).expected is None:
            return f"the label {shown(case.expected)} is not pass or fail (yes or no, 1 or 0)"
        if self.reference and self._reference(case) is None:
            return "the case has no reference answer"
        return None

    def _unanswered(self, case: Case, answer: object, entry: dict[str, Any]) -> str | None:
        if entry.get("asked") != self._question(case, answer).digest:
            return "this judge has not been asked about this output"
        if "error" in entry:
            return f"the judge gave no reply: {entry['error']}"
        return "the judge refused" if entry.get("refusal") else None

    def _question(self, case: Case, answer: object) -> Question:
        material = {"input": case.input, "reference": self._reference(case), "answer": answer}
        messages = messages_for(self.role, [item.text for item in self.statements], material)
        return Question(messages, mark_of([self.endpoint.identity(), messages]))

    def _should_pass(self, case: Case) -> bool:
        return not self.agreement or _labelled(case).expected == _PASS

    def _as_if_judged(self, case: Case, *, is_good: bool) -> Record:
        """A record with the reply that a judge would give, so that `prove` needs no key."""
        output = (self._reference(case) or "a good answer") if is_good else "a bad answer"
        reply = json.dumps({"verdicts": [item.wanted == is_good for item in self.statements]})
        judge = {"asked": self._question(case, output).digest, "reply": reply}
        return Record(output=output, extra={"judge": judge})


def _entry(record: Record) -> dict[str, Any]:
    entry = (record.extra or {}).get("judge")
    return entry if isinstance(entry, dict) else {}


def _labelled(case: Case) -> Case:
    return Case(case.id, expected=_LABELS.get(fold(str(case.expected))))
