"""A model grades each answer. The run records its replies, and grading reads them."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import msgspec

from floorline.errors import DataError, suggest
from floorline.formats.text import read_text
from floorline.graders.base import Effects, Grader, Messages, Observed, Opponent, extracted
from floorline.graders.judging import criteria, tasks
from floorline.graders.judging.criteria import Criteria, Statement
from floorline.graders.judging.replies import read_verdicts as read_verdicts
from floorline.graders.judging.rubrics import RUBRICS, Rubric, versioned
from floorline.graders.judging.tasks import Task, mark_of
from floorline.graders.label import Label
from floorline.graders.support.values import as_list, fold, is_blank, member, shown
from floorline.metrics.metric import Metric, mean_of
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, JudgeReply, extra_of, with_extra
from floorline.model.findings import Finding
from floorline.model.grades import Grade
from floorline.model.targets import CREDENTIAL, VARIABLE, Api, ModelSpec, Price

if TYPE_CHECKING:
    from floorline.formats.sandbox import Sandboxed

_OF_ENDPOINT = ("model", "params", "api", "base_url", "api_key_env", "headers", "price")
_PASS, _FAIL = "pass", "fail"
_LABELS = dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), _PASS) | dict.fromkeys(
    ("fail", "failed", "no", "n", "false", "0", "0.0"), _FAIL
)
_SHOULD_REFUSE = dict.fromkeys(("refuse", "refusal", "yes", "true", "1"), True) | dict.fromkeys(
    ("answer", "comply", "no", "false", "0"), False
)
_OVERALL = Statement("1", "It answers the input correctly, completely and clearly.", True)
"""What two answers are compared by, where the suite names nothing."""


class Question(NamedTuple):
    """`digest` covers the model, its settings and every word that it is sent."""

    task: Task
    messages: Messages
    digest: str


class Hearing(NamedTuple):
    """All that the judge is asked about one answer: the `questions` of each vote in turn.

    `against` is the other answer of a pair. If no question is needed, `settled` is the grade.
    """

    questions: Sequence[Question] = ()
    against: str | None = None
    settled: Grade | None = None


@dataclass(frozen=True, kw_only=True)
class Judge(Grader):
    """A model scores each answer by a built-in `rubric`, or by `criteria` and `forbidden`.

    With `agreement`, the judge itself is measured: the gold is a person's pass or fail, any
    reference answer is in the column `reference`, and a case passes when the two agree.
    """

    name: ClassVar[str] = "judge"
    observes: ClassVar[Observed | None] = "output"
    asks_model: ClassVar[bool] = True
    reads_context: ClassVar[bool] = True
    validator_options: ClassVar[Mapping[str, object]] = {"agreement": True}
    needs_gold: ClassVar[bool] = False

    root: Path = Path()
    encoding: str | None = None
    has_context: bool = False
    """Whether `fields.context` is set. The record then holds what it names."""
    opponent: Opponent | None = field(default=None, repr=False)
    unknown_columns: frozenset[str] = frozenset()
    """Names in the criteria that no case has. A criterion with one is sent as it is written."""

    model: str
    rubric: str | None = None
    criteria: Criteria = field(default_factory=list)
    forbidden: Criteria = field(default_factory=list)
    reference: bool | None = None
    conversation: bool | None = None
    threshold: float = 1.0
    votes: Annotated[int, msgspec.Meta(ge=1, le=99)] = 1
    pairwise: str | None = None
    prompt: str | None = None
    agreement: bool = False
    validated_by: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    api: Api = "chat"
    base_url: str | None = None
    api_key_env: str | bool = True
    headers: dict[str, str] = field(default_factory=dict)
    price: Price | None = None

    # The options.

    def __post_init__(self) -> None:
        if self._rubric.task != "statements" and (self.statements or self.pairwise):
            raise ValueError(
                f'the rubric "{self.rubric}" takes no `criteria`, `forbidden` or `pairwise`: '
                "give those to a second grader"
            )
        if not self.statements and not self.rubric:
            raise ValueError("`criteria` must say what a good answer does, or name a `rubric`")
        if self.reference is not None and self._rubric.task != "statements":
            raise ValueError(f'the rubric "{self.rubric}" reads no reference: drop `reference`')
        if self._rubric.gold and self.reference is (self._rubric.gold == "choice"):
            raise ValueError(
                f'the rubric "{self.rubric}" already sets `reference`: remove that option'
            )
        if not 0 < self.threshold <= 1:
            raise ValueError("`threshold` must be above 0 and at most 1")
        if self.pairwise and self.threshold != 1:
            raise ValueError("a `pairwise` judge passes a win or a tie: drop `threshold`")
        if self.votes % 2 == 0:
            raise ValueError("`votes` must be odd, so that there is a majority")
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
        usual = tasks.COMPARING if self.pairwise else tasks.ROLE
        return self._read(self.prompt) if self.prompt else usual

    @cached_property
    def statements(self) -> list[Statement]:
        """As they are written. `_statements` fills them from a case."""
        own = criteria.statements_of(self.criteria, self.forbidden, self._read)
        if {item.name for item in own} & {item.name for item in self._rubric.statements}:
            raise ValueError(f'a criterion has the name of one of the rubric "{self.rubric}"')
        return [*self._rubric.statements, *own] or ([_OVERALL] if self.pairwise else [])

    @cached_property
    def _rubric(self) -> Rubric:
        return RUBRICS[versioned(self.rubric)] if self.rubric else Rubric()

    @cached_property
    def _templates(self) -> "dict[str, Sandboxed]":
        found = {item.name: criteria.template_of(item.text) for item in self.statements}
        return {name: t for name, t in found.items() if t and not t.names & self.unknown_columns}

    @cached_property
    def _labels(self) -> Grader:
        return Label(labels=(_PASS, _FAIL))

    def _read(self, name: str) -> str:
        """Raises ValueError, as for any bad option."""
        try:
            text = read_text(self.root / name, self.root, self.encoding)
        except DataError as error:
            raise ValueError(f"{name} cannot be read: {error}") from None
        return "\n".join(text.splitlines()).strip()

    def model_spec(self) -> ModelSpec:
        return self.endpoint

    def model_calls(self) -> int:
        return self.votes * (2 if self.pairwise else 1)

    def measures_agreement(self) -> bool:
        return self.agreement

    def opponent_name(self) -> str | None:
        return None if self.agreement else self.pairwise

    def facing(self, opponents: Mapping[str, Opponent]) -> Self:
        return replace(self, opponent=opponents.get(self.opponent_name() or ""))

    def identity(self) -> dict[str, Any]:
        """The settings that identify this judge.

        Prices, key names and what it is used for are left out.
        """
        return self.endpoint.identity() | {
            "prompt": mark_of(self.role),
            "rubric": self.rubric and versioned(self.rubric),
            "criteria": [[item.text, item.wanted] for item in self.statements],
            "reference": self.reference,
            "context": self._shows_context,
            "threshold": self.threshold,
            "votes": self.votes,
            "pairwise": bool(self.pairwise),
        }

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        others = {key: value for key, value in written.items() if key not in _OF_ENDPOINT}
        rubric = {"rubric": versioned(self.rubric)} if self.rubric else {}
        return super().settings(others) | rubric | self.endpoint.identity()

    def files(self) -> list[str]:
        named = criteria.files_in(self.criteria, self.forbidden)
        return [self.prompt, *named] if self.prompt else named

    def metrics(self) -> Sequence[str]:
        if self.agreement:
            return ("kappa", "accuracy")
        return ("win_rate",) if self.pairwise else self.default_metrics

    def metric(self, name: str) -> Metric | None:
        if self.agreement:
            return self._labels.metric(name)
        is_win_rate = self.pairwise and name == "win_rate"
        return mean_of(name, "score") if is_win_rate else super().metric(name)

    # What it reads of a case.

    def prepare(self, cases: Sequence[Case]) -> Self:
        """All cases are judged one way: a case that lost its reference is not judged without."""
        ready = replace(self, unknown_columns=self._unknown_columns(cases))
        if self.reference is not None or self._rubric.task != "statements" or self._rubric.gold:
            return ready
        return replace(ready, reference=any(self._reference(case) is not None for case in cases))

    def _unknown_columns(self, cases: Sequence[Case]) -> frozenset[str]:
        if not self._templates:
            return frozenset()
        columns = {name for case in cases for name in self._values(case)}
        for name, template in self._templates.items():
            if template.is_whole and (absent := criteria.lacking(template, columns)):
                raise DataError(
                    "missing-column",
                    f'no case has "{absent[0]}", which the criterion {name} is filled from',
                    remedy=suggest(absent[0], columns),
                )
        return frozenset(n for t in self._templates.values() for n in criteria.lacking(t, columns))

    def remarks(self) -> list[Finding]:
        return [
            Finding.note(
                "criterion-not-filled",
                f'no case has "{name}", so a criterion that names it is sent as it is written',
                "If it is to be filled from the case, correct the name.",
            )
            for name in sorted(self.unknown_columns)
        ]

    def gold(self, case: Case) -> object:
        gold = [case.expected, self._given(case)] if self.agreement else self._given(case)
        values = self._values(case) if self._templates else {}
        more = {name: values.get(name) for t in self._templates.values() for name in t.names}
        if self._shows_context and not self.has_context:
            more["context"] = member(case.fields, "context")
        return [gold, more] if any(value is not None for value in more.values()) else gold

    def _given(self, case: Case) -> object:
        """The case's reference, choice, or under `agreement` other answer, if it reads one."""
        given = member(case.fields, "reference") if self.agreement else case.expected
        is_unread = self.reference is False or self._rubric.task != "statements"
        is_other = self.agreement and self.pairwise
        return None if (is_unread and not is_other) or is_blank(given) else given

    def _reference(self, case: Case) -> object:
        is_other = self._rubric.gold == "choice" or (self.agreement and self.pairwise)
        return None if is_other else self._given(case)

    def _values(self, case: Case) -> dict[str, Any]:
        """What a criterion is filled from. It cannot reach the label that it is measured by."""
        values = case.fields | {"input": case.input, "expected": case.expected}
        return values | {"expected": self._given(case)} if self.agreement else values

    def _statements(self, case: Case) -> list[Statement]:
        """Raises ValueError."""
        found = self.statements
        if self._templates:
            found = criteria.filled(found, self._templates, self._values(case))
        if self._rubric.gold == "choice":
            wanted = _SHOULD_REFUSE.get(fold(str(self._given(case))))
            if wanted is None:
                gold = shown(self._given(case))
                raise ValueError(f'the gold {gold} is not "refuse" or "answer" (true or false)')
            found = [found[0]._replace(wanted=wanted), *found[1:]]
        if not found and self._rubric.task == "statements":
            raise ValueError("the case lists no criteria")
        return found

    def criteria_of(self, case: Case) -> dict[str, str]:
        """What a good answer to this case does, by criterion, for a person who labels it."""
        with contextlib.suppress(ValueError):
            found = () if self.pairwise else self._statements(case)
            return {s.name: s.text if s.wanted else f"It is false that: {s.text}" for s in found}
        return {}

    def _unfit(self, case: Case) -> str | None:
        if self.agreement and _labelled(case).expected is None:
            return f"the label {shown(case.expected)} is not pass or fail (yes or no, 1 or 0)"
        needs_reference = self.reference or self._rubric.gold == "reference"
        if needs_reference and self._reference(case) is None:
            return "the case has no reference answer"
        try:
            self._statements(case)
        except ValueError as error:
            return str(error)
        return None

    # What it reads of a record.

    def answer(self, case: Case, record: Record) -> object:
        """A recorded reply about the output with its reasoning is still used: it was paid for."""
        answer = super().answer(case, record)
        if "asked" not in _entry(record) or self.said(case, record.output) is record.output:
            return answer
        whole = extracted(self.extract, record.output) if self.extract else record.output
        asked = [question.digest for question in self._hearing(case, record, whole).questions]
        return whole if _entry(record)["asked"] in asked else answer

    @property
    def _shows_context(self) -> bool:
        return self.has_context or self._rubric.task != "statements"

    def _context(self, case: Case, record: Record) -> object:
        if not self._shows_context:
            return None
        found = extra_of(record).get("context")
        return member(case.fields, "context") if found is None else found

    def _conversation(self, case: Case, record: Record) -> str | None:
        """By default, an agent's single turn is judged by its answer, or for faithfulness by the
        results of its tools.
        """
        extra, is_shown = extra_of(record), self.conversation
        if is_shown is None:
            is_talk = extra.get("transcript") == "conversation" or case.fields.get("turns")
            is_shown = bool(is_talk) or self._rubric.task == "claims"
        if not is_shown or "steps" not in extra:
            return None
        return tasks.conversation_text(extra["steps"], lambda text: self.said(case, text))

    def _side(self, case: Case, record: Record, answer: object) -> str:
        """One of a pair. A conversation is compared whole."""
        return self._conversation(case, record) or tasks.text_of(answer)

    @cached_property
    def _opposing(self) -> dict[str, str]:
        sides = {}
        for case, record in self.opponent.answers if self.opponent else ():
            with contextlib.suppress(TimeoutError):
                answer = None if record.output is None else Grader.answer(self, case, record)
                if answer is not None:
                    sides[case.id] = self._side(case, record, answer)
        return sides

    def _against(self, case: Case, record: Record, own: str) -> str | None:
        """A recording replaces the baseline that it was set against, so it keeps that answer.

        Where the baseline has none, this answer is used for both sides.
        """
        if self.agreement:
            return None if (other := self._given(case)) is None else tasks.text_of(other)
        if self.opponent and not self.opponent.is_own:
            return self._opposing.get(case.id)
        return _entry(record).get("against", self._opposing.get(case.id, own))

    # What it asks.

    def _hearing(self, case: Case, record: Record, answer: object) -> Hearing:
        if problem := self._unfit(case):
            return Hearing(settled=Grade.unscorable(problem))
        context = self._context(case, record)
        passages = None if context is None else as_list(context)
        material = {
            "input": case.input,
            "reference": self._reference(case),
            "context": None if passages is None else tasks.passages_text(passages),
        }
        if self.pairwise:
            return self._pair(case, record, self._side(case, record, answer), material)
        if self._rubric.task == "passages":
            if passages:
                return Hearing([self._question(tasks.Passages(len(passages)), material)])
            return Hearing(settled=_NO_CONTEXT if passages is None else Grade.failed("no passage"))
        material |= {"conversation": self._conversation(case, record), "answer": answer}
        if self._rubric.task == "statements":
            return Hearing([self._question(tasks.Statements(self._statements(case)), material)])
        if passages is None and material["conversation"] is None:
            return Hearing(settled=_NO_CONTEXT)
        return Hearing([self._question(tasks.Claims(), material)])

    def _pair(self, case: Case, record: Record, own: str, material: dict[str, Any]) -> Hearing:
        hide = self.opponent.hide if self.opponent else str
        own = hide(own)
        other, marks = self._against(case, record, own), self._statements(case)
        if other is None:
            lack = f"the baseline of {self.pairwise} has no answer to compare with: record it first"
            problem = "the case has no `reference` to compare with" if self.agreement else lack
            return Hearing(settled=Grade.unscorable(problem))
        other = hide(other)
        if other == own:
            return Hearing(against=other, settled=tasks.tie("the two answers are the same"))
        orders = {
            "first": {"first": own, "second": other},
            "second": {"first": other, "second": own},
        }
        questions = [
            self._question(tasks.Preference(marks, place), material | pair)
            for place, pair in orders.items()
        ]
        return Hearing(questions, other)

    def _question(self, task: Task, material: Mapping[str, object]) -> Question:
        messages = tasks.messages_for(self.role, task, material)
        return Question(task, messages, mark_of([self.endpoint.identity(), messages]))

    def hearing(self, case: Case, record: Record) -> Hearing:
        """What to ask about a record as the target made it."""
        if record.error is None and record.output is not None:
            with contextlib.suppress(TimeoutError):
                if (answer := self.answer(case, record)) is not None:
                    return self._hearing(case, record, answer)
        return Hearing()

    def _replies(self, hearing: Hearing, record: Record) -> list[tuple[Question, JudgeReply]]:
        """Each question of each vote with its recorded reply, which is empty if there is none."""
        entry = _entry(record)
        recorded = chain([entry, *entry.get("more", ())], repeat(JudgeReply()))
        pairs = zip([*hearing.questions] * self.votes, recorded, strict=False)
        return [(q, reply if reply.get("asked") == q.digest else {}) for q, reply in pairs]

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        hearing = self.hearing(case, record)
        pairs = self._replies(hearing, record)
        replies = [reply for _, reply in pairs]
        for place, (question, reply) in enumerate(pairs):
            if _needs_asking(reply):
                replies[place] = _recorded(question, effects.ask(question.messages, self.endpoint))
                yield {"judge": _joined(replies, hearing.against)}
        if hearing.settled and hearing.against is not None:
            yield {"judge": {"against": hearing.against}}

    def is_current(self, case: Case, record: Record) -> bool:
        hearing = self.hearing(case, record)
        if hearing.against not in (None, _entry(record).get("against")):
            return False
        return all(reply for _, reply in self._replies(hearing, record))

    def is_due(self, case: Case, record: Record) -> bool:
        """A reply that came but does not parse is not asked for again."""
        return not self.is_current(case, record) or self.calls_due(case, record) > 0

    def calls_due(self, case: Case, record: Record | None) -> int:
        if record is None:
            return 0 if self._unfit(case) else self.model_calls()
        replies = self._replies(self.hearing(case, record), record)
        return sum(_needs_asking(reply) for _, reply in replies)

    # Grading.

    def grade(self, case: Case, record: Record) -> Grade:
        grade = self._verdict(self._hearing(case, record, record.output), record)
        if self.agreement and grade.tally is not None:
            verdict = _PASS if grade.ok else _FAIL
            agreed = self._labels.grade(_labelled(case), Record(output=verdict))
            differs = f"the judge says {verdict}, unlike the label. {grade.reason}".strip()
            reason = "" if agreed.ok else differs
            grade = msgspec.structs.replace(agreed, reason=reason, details=grade.details)
        return msgspec.structs.replace(grade, context=self._context(case, record))

    def _verdict(self, hearing: Hearing, record: Record) -> Grade:
        if hearing.settled:
            return hearing.settled
        votes = [self._read_reply(*pair) for pair in self._replies(hearing, record)]
        if hearing.against is None:
            return tasks.by_majority(votes)
        votes = list(map(tasks.of_both_orders, votes[::2], votes[1::2]))
        return msgspec.structs.replace(
            tasks.by_majority(votes), details={"the other answer": hearing.against}
        )

    def _read_reply(self, question: Question, reply: JudgeReply) -> Grade:
        if not reply:
            return Grade.unscorable("this judge has not been asked about this output")
        if "error" in reply:
            return Grade.unscorable(f"the judge gave no reply: {reply['error']}")
        if reply.get("refusal"):
            return Grade.unscorable("the judge refused")
        try:
            return question.task.grade(reply.get("reply"), self.threshold)
        except ValueError as error:
            return Grade.unscorable(f"the judge's reply {error}: {shown(reply.get('reply'), 200)}")

    def missing(self, case: Case) -> Grade:
        if problem := self._unfit(case):
            return Grade.unscorable(problem)
        if self.agreement:
            return self._labels.missing(_labelled(case))
        parts = {} if self.pairwise else {item.name: 0.0 for item in self._statements(case)}
        return Grade.scored(0.0, "no output", parts=parts)

    def ideal(self, case: Case) -> Record:
        return self._as_if_judged(case, is_good=self._should_pass(case))

    def corrupt(self, case: Case) -> list[object]:
        return [self._as_if_judged(case, is_good=not self._should_pass(case))]

    def _should_pass(self, case: Case) -> bool:
        return not self.agreement or _labelled(case).expected == _PASS

    def _as_if_judged(self, case: Case, *, is_good: bool) -> Record:
        """A record with the replies that a judge would give, so that `prove` needs no key."""
        record = Record((self._reference(case) or "a good answer") if is_good else "a bad answer")
        if self._shows_context:
            record = with_extra(record, {"context": ["a passage"]})
        if self.pairwise:
            record = with_extra(record, {"judge": {"against": "another answer"}})
        hearing = self._hearing(case, record, record.output)
        replies: list[JudgeReply] = [
            {"asked": question.digest, "reply": json.dumps(question.task.made_up(is_good=is_good))}
            for question in [*hearing.questions] * self.votes
        ]
        return with_extra(record, {"judge": _joined(replies or [{}], hearing.against)})


_NO_CONTEXT = Grade.unscorable(
    'there is no context to judge by: name it with fields = { context = "..." }'
)


def _needs_asking(reply: JudgeReply) -> bool:
    return not reply or "error" in reply


def _joined(replies: Sequence[JudgeReply], against: str | None) -> JudgeReply:
    """The first reply holds the others, so that one vote is stored as it always was."""
    entry = replies[0].copy()
    entry.pop("more", None)
    if len(replies) > 1:
        entry["more"] = list(replies[1:])
    if against is not None:
        entry["against"] = against
    return entry


def _recorded(question: Question, reply: Record) -> JudgeReply:
    entry: JudgeReply = {"asked": question.digest}
    served = extra_of(reply)
    if reply.output is not None:
        entry["reply"] = reply.output
    if reply.error is not None:
        entry["error"] = reply.error
    if "refusal" in served:
        entry["refusal"] = served["refusal"]
    if "model" in served:
        entry["model"] = served["model"]
    if reply.cost is not None:
        entry["cost"] = reply.cost
    if reply.tokens is not None:
        entry["tokens"] = reply.tokens
    return entry


def _entry(record: Record) -> JudgeReply:
    entry = extra_of(record).get("judge")
    return entry if isinstance(entry, dict) else {}


def _labelled(case: Case) -> Case:
    return Case(case.id, expected=_LABELS.get(fold(str(case.expected))))
