"""One suite under review: its queues, and the labels that a person can give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from floorline.digests import digest
from floorline.errors import UsageError, suggest
from floorline.gates.agreement import Said, draw_order, grader_digest
from floorline.gates.evidence import Terms
from floorline.gates.graded import grade
from floorline.gates.judgement import Judgement, judge
from floorline.graders.judge import Judge
from floorline.graders.judging.tasks import SPLIT
from floorline.graders.support.values import as_text, structured
from floorline.model.cases import Case, Record, Run
from floorline.model.extra import NOT_STORED
from floorline.model.grades import Grade
from floorline.model.report import Report
from floorline.project import labels as store
from floorline.project.concealed import stored_grade, stores_only_scores
from floorline.project.labels import Entry, Gold, Label, Labels, Undo, input_key, output_key
from floorline.project.suites import LoadedSuite, load_suite
from floorline.tools.review.outputs import base_runs, hiding, latest_runs

QUEUES = {
    "random": "Random sample",
    "changed": "Changed in this branch",
    "wavered": "The grader was inconsistent",
    "disagreed": "Disagreements",
    "gold": "Needs gold",
    "all": "All outputs",
}
LONGEST_NOTE = 2000
_QUOTED = 300


@dataclass(frozen=True)
class Output:
    """One distinct output of a case. `records` are the attempts that gave it."""

    key: str
    case: Case
    records: list[Record] = field(default_factory=list)

    @property
    def record(self) -> Record:
        return self.records[0]


class Desk:
    """The outputs are those of the moment at which it was made. Labels are read anew each time,
    since another tab, another process or git may have added some."""

    def __init__(self, loaded: LoadedSuite, report: Report | None) -> None:
        self.loaded = loaded
        self.name = loaded.suite.name
        self.hide = hiding(loaded)
        self.runs = latest_runs(loaded, report)
        self.outputs: dict[str, Output] = {}
        for case, record in _attempts(loaded.cases, self.runs):
            key = output_key(case, record)
            self.outputs.setdefault(key, Output(key, case)).records.append(record)
        self.first: dict[str, Output] = {}
        for output in self.outputs.values():
            self.first.setdefault(output.case.id, output)
        self.goldless = self._without_gold()

    def labels(self) -> Labels:
        """Gold that was typed or undone since the last request takes effect here."""
        project, suite, known = self.loaded.project, self.loaded.suite, self.loaded.labels
        labels = store.load_labels(project, suite)
        if labels.golds != known.golds:
            self.loaded = load_suite(project, suite, None, self.loaded.limits, self.loaded.built)
            self.__dict__.pop("_cases", None)
        self.loaded = replace(self.loaded, labels=labels)
        return labels

    @cached_property
    def _cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.loaded.cases}

    def case(self, id: str) -> Case:
        """The case with the gold that it has now."""
        return self._cases[id]

    def _without_gold(self) -> dict[str, Case]:
        """The cases that have no gold in the cases file, unless the suite does without any."""
        loaded = self.loaded
        typed = {entry.case for entry in loaded.labels.golds.values()}
        return {
            input_key(case): case
            for case in loaded.cases
            if (case.expected is None and loaded.uses_gold)
            or (case.id in typed and input_key(case) in loaded.labels.golds)
        }

    @cached_property
    def earlier(self) -> list[Run]:
        return base_runs(self.loaded)

    def grade(self, output: Output, attempt: int = 0) -> Grade:
        """The grader's own, whatever a label overrules."""
        return stored_grade(self.loaded, self.case(output.case.id), output.records[attempt])

    def judgement(self) -> Judgement:
        self.labels()
        earlier = grade(self.loaded, *self.earlier) if self.earlier else None
        return judge(self.loaded, self.runs, Terms(earlier=earlier))

    def queue(self, name: str, labels: Labels) -> list[str]:
        """The keys in a queue, those that are done too."""
        if name not in QUEUES:
            raise _refusal(f'there is no queue "{name}"', suggest(name, QUEUES))
        if name != "disagreed":
            return self._queues[name]
        labelled = (self.outputs[key] for key in labels.verdicts if key in self.outputs)
        return [
            output.key
            for output in sorted(labelled, key=lambda output: output.case.id)
            if (said := Said.of(self.grade(output)))
            and said.passed != labels.verdicts[output.key].good
        ]

    @cached_property
    def _queues(self) -> dict[str, list[str]]:
        before = {output_key(*attempt) for attempt in _attempts(self.loaded.cases, self.earlier)}
        drawn = sorted(self.first.values(), key=lambda output: draw_order(output.case))
        return {
            "random": [output.key for output in drawn],
            "changed": [key for key in self.outputs if self.earlier and key not in before],
            "wavered": [
                key for key, output in self.outputs.items() if self._is_inconsistent(output)
            ],
            "gold": list(self.goldless),
            "all": list(self.outputs),
        }

    def _is_inconsistent(self, output: Output) -> bool:
        """A judge scored one output differently in two runs, or its votes were split."""
        if not self.loaded.grader.asks_model:
            return False
        grades = [self.grade(output, attempt) for attempt in range(len(output.records))]
        said = [grade.details for grade in grades]
        said += [each.details for grade in grades for each in (grade.graders or {}).values()]
        scores = {grade.score for grade in grades if grade.state == "scored"}
        return len(scores) > 1 or any(isinstance(d, dict) and SPLIT in d for d in said)

    def criteria(self, case: Case) -> dict[str, str]:
        """What each judge asks of this case's answer, by the name that `parts_of` gives it."""
        found: dict[str, str] = {}
        for name, grader in self.loaded.grader.each().items():
            asked = grader.criteria_of(case) if isinstance(grader, Judge) else None
            found |= {f"{name}.{part}" if name else part: t for part, t in (asked or {}).items()}
            if name and asked == {}:
                found[name] = f'It deserves to pass the grader "{name}".'
        return found

    def offered_gold(self, key: str, labels: Labels) -> Record | None:
        """The logged output, or else the target's own."""
        logged = labels.logged.get(key)
        if logged and logged.output is not None:
            output = structured(logged.output) if self.has_json_gold else logged.output
            return Record(output, extra={"steps": logged.steps})
        own = self.first.get(self.goldless[key].id)
        return own.record if own else None

    def label(
        self,
        key: str,
        good: bool,
        criteria: Mapping[str, bool],
        note: str = "",
        overrules: bool = False,
    ) -> Label:
        """A label that is not yet saved. Raises UsageError."""
        if key not in self.outputs:
            raise _refusal("that output is not among the latest", "Reload the page.")
        output, note = self.outputs[key], note.strip()
        if unknown := criteria.keys() - self.criteria(output.case).keys():
            raise _refusal(f'there is no criterion "{min(unknown)}"', "Reload the page.")
        if len(note) > LONGEST_NOTE:
            raise _refusal(f"the note is over {LONGEST_NOTE:,} characters", "Shorten it.")
        if overrules and not note:
            raise _refusal("overruling needs a note", "Say why, for those who review the change.")
        said = Said.of(self.grade(output))
        if overrules and said is None:
            raise _refusal("there is no verdict to overrule", "Have the output graded first.")
        quoted = "" if stores_only_scores(self.loaded) else self.hide(output.record.output)
        return Label(
            case=output.case.id,
            key=key,
            good=good,
            criteria=dict(criteria),
            note=self.hide(note),
            overrules=overrules,
            output=as_text(quoted)[:_QUOTED],
            grader=self._grader if said else "",
            verdict=said.passed if said else None,
            met=said.met if said and criteria else {},
        )

    @cached_property
    def _grader(self) -> str:
        return grader_digest(self.loaded)

    def gold(self, key: str, text: str) -> Gold:
        """Gold that is not yet saved. It is JSON where the suite's other gold is not text."""
        if key not in self.goldless:
            raise _refusal("that case is not one that needs gold", "Reload the page.")
        if not text.strip():
            raise _refusal("the gold is empty", "Type the right answer, or skip the case.")
        value: object = text.strip()
        if self.has_json_gold:
            try:
                value = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise _refusal(
                    f"this suite's gold is JSON, and this is not: {error}", "Correct it."
                ) from None
        return Gold(case=self.goldless[key].id, key=key, gold=self.hide(value))

    @cached_property
    def has_json_gold(self) -> bool:
        golds = [case.expected for case in self.loaded.cases if case.expected is not None]
        return bool(golds) and not any(isinstance(gold, str) for gold in golds)

    def editable(self, gold: object) -> str:
        """A value as `gold` would read it back."""
        if isinstance(gold, str) and not self.has_json_gold:
            return gold
        return msgspec.json.format(msgspec.json.encode(gold, enc_hook=repr), indent=2).decode()

    def undo(self, id: str) -> Undo:
        if not any(e.id == id and isinstance(e, Label | Gold) for e in self.labels().entries):
            raise _refusal("there is no such label to undo", "Reload the page.")
        return Undo(undoes=id)

    def save(self, entries: Sequence[Entry]) -> list[Entry]:
        return store.append(self.loaded.project, self.loaded.suite, entries, self.labels())

    def before(self, output: Output) -> object:
        """The case's output at the base, if that was another."""
        case = output.case
        found = [record for _, record in _attempts([case], self.earlier)]
        is_same = any(digest(record.output) == digest(output.record.output) for record in found)
        return found[0].output if found and not is_same else None


def _attempts(cases: Sequence[Case], runs: Sequence[Run]) -> Iterator[tuple[Case, Record]]:
    for case in cases:
        for record in (record for run in runs for record in run.records.get(case.id, ())):
            if record.output not in (None, NOT_STORED) and record.error is None:
                yield case, record


def _refusal(problem: str, remedy: str) -> UsageError:
    return UsageError("bad-label", problem, remedy=remedy)
