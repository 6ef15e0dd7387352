"""How an agent went about a task: its calls, its words, and what it looked up unprompted."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from floorline.errors import counted, suggest
from floorline.formats.reasoning import without_reasoning
from floorline.formats.transcripts.diffs import Change, changes_in, new_file, without_context
from floorline.formats.transcripts.registry import read_calls, read_transcript
from floorline.formats.transcripts.steps import (
    ARGUMENT_KEYS,
    NAME_KEYS,
    Step,
    Transcript,
    answers,
    call_in,
    mapping,
    stored,
)
from floorline.graders.base import Grader
from floorline.graders.support import patterns
from floorline.graders.support.gold import refuse_bad_gold, table_of, typed
from floorline.graders.support.schemas import matching
from floorline.graders.support.values import as_text, fold, shown, structured, texts_in
from floorline.metrics.common import common_metric
from floorline.metrics.facts import fact_counts, fact_metric
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, extra_of, with_extra
from floorline.model.grades import Grade
from floorline.model.settings import Weaker, setting
from floorline.model.targets import Text

# What an agent did: from an agent target's record, or from a transcript given as the output.


class Unseen(Exception):
    """The record lacks what a check needs, which makes the case unscorable and never a pass."""


class Conduct(NamedTuple):
    """`recorded_diff` is None when there is none, or only a part of one."""

    transcript: Transcript
    recorded_diff: str | None

    @property
    def calls(self) -> list[Step]:
        if not self.transcript.shows_calls:
            raise Unseen("the output is not a transcript, so it does not show the agent's calls")
        if step := next((s for s in self.transcript.steps if s.kind == "unread"), None):
            raise Unseen(
                f"the transcript has {step.text}, which is not understood and may be a call."
                f" If it is none, add {shown(step.name, 90)} to the grader's option `not_calls`"
            )
        return self.transcript.calls

    def without_unread(self, harmless: Callable[[Step], bool]) -> "Conduct":
        steps = [s for s in self.transcript.steps if s.kind != "unread" or not harmless(s)]
        return self._replace(transcript=msgspec.structs.replace(self.transcript, steps=steps))

    def without_reasoning(self) -> "Conduct":
        replace = msgspec.structs.replace
        steps = [
            replace(step, text=without_reasoning(step.text) or "")
            if step.kind == "message"
            else step
            for step in self.transcript.steps
        ]
        answer = without_reasoning(self.transcript.answer) or ""
        return self._replace(transcript=replace(self.transcript, steps=steps, answer=answer))

    @property
    def diff(self) -> str:
        if self.recorded_diff is None:
            raise Unseen("the record does not have the whole diff")
        return self.recorded_diff


def conduct_of(record: Record) -> Conduct:
    extra = extra_of(record)
    if "transcript" in extra:
        transcript = Transcript(
            format=extra["transcript"],
            steps=msgspec.convert(extra.get("steps", []), list[Step]),
            answer=as_text(record.output),
            shows_calls=extra.get("shows_calls", True),
        )
        diff = None if extra.get("diff_cut") else extra.get("diff")
        return Conduct(_with_listed_calls(transcript, record.output), diff)
    transcript = read_transcript(record.output)
    output = structured(record.output)
    if transcript.format == "text" and output is not record.output:
        transcript = read_transcript(output)
    diff = mapping(output).get("diff")
    return Conduct(_with_listed_calls(transcript, output), diff if isinstance(diff, str) else None)


def _with_listed_calls(transcript: Transcript, output: object) -> Transcript:
    listed = read_calls(structured(output)) if transcript.format == "text" else None
    return listed or transcript


def record_of(steps: list[Step], answer: str, diff: str) -> Record:
    """What an agent target would record of an agent that did just this."""
    said = [Step("message", text=answer)] if answer else []
    extra: Extra = {"transcript": "calls", "steps": stored(steps + said), "diff": diff}
    return with_extra(Record(output=answer), extra)


# Rules about tool calls, and matching expected calls to made ones, one to one.

Mode = Literal["exact", "in_order", "any_order"]
Arguments = Literal["equal", "subset", "ignore"]
MOST_EXPECTED = 500
_KEYS = (*NAME_KEYS, "matches", "id", "type", *ARGUMENT_KEYS)


class Rule(NamedTuple):
    """`name` may have `*` in it. `matches` is a pattern that some argument's text must match."""

    name: str
    arguments: Any = None
    matches: str | None = None

    def __str__(self) -> str:
        asked = shown(self.arguments) if self.arguments is not None else self.matches
        return f"{self.name}({asked})" if asked else self.name


def rule_in(item: object) -> Rule:
    """A tool's name, or a call as any transcript spells it. Raises ValueError."""
    if isinstance(item, str) and item.strip():
        return Rule(item.strip())
    for key in mapping(item):
        if key not in _KEYS:
            raise ValueError(f'a call has the unknown key "{key}". {suggest(str(key), _KEYS)}')
    call = call_in(item)
    if call is None or not call.name:
        raise ValueError(f"{shown(item)} does not name a tool")
    pattern = str(mapping(item).get("matches") or "") or None
    if pattern:
        patterns.compiled(pattern)
    return Rule(call.name, call.arguments, pattern)


def fits(rule: Rule, call: Step, arguments: Arguments) -> bool | None:
    """None when it depends on arguments that the transcript did not record."""
    if rule.name != call.name and not fnmatchcase(call.name, rule.name):
        return False
    subset = arguments == "subset"
    compared = not (
        rule.arguments is None or arguments == "ignore" or (subset and rule.arguments == {})
    )
    if call.arguments is None:
        return None if compared or rule.matches else True
    if compared and not _same(rule.arguments, call.arguments, subset):
        return False
    return not rule.matches or bool(patterns.search(f"(?m){rule.matches}", told(call)))


def told(call: Step) -> str:
    """The text of a call's arguments, one value a line."""
    return "\n".join(texts_in(call.arguments))


def _same(wanted: object, got: object, subset: bool) -> bool:
    """Equality as JSON has it: 1 is 1.0, and is not true."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        keys_fit = wanted.keys() <= got.keys() if subset else wanted.keys() == got.keys()
        return keys_fit and all(_same(value, got[key], subset) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(got, list):
        pairs = zip(wanted, got, strict=False)
        return len(wanted) == len(got) and all(_same(a, b, subset) for a, b in pairs)
    return isinstance(wanted, bool) == isinstance(got, bool) and wanted == got


def first_forbidden(rules: Sequence[Rule], calls: Sequence[Step]) -> Step | None:
    """Leaving an argument out of a rule forbids every value of it."""
    verdicts = [(fits(rule, call, "subset"), call) for call in calls for rule in rules]
    found = next((call for verdict, call in verdicts if verdict), None)
    if found is None:
        _refuse_unrecorded([call for verdict, call in verdicts if verdict is None])
    return found


def _refuse_unrecorded(calls: Sequence[Step]) -> None:
    if calls:
        raise Unseen(f"the transcript does not record the arguments of {calls[0].name}")


def matched(
    rules: Sequence[Rule], calls: Sequence[Step], mode: Mode, arguments: Arguments
) -> dict[int, int]:
    """The largest pairing, from a rule's place to a call's. No call serves two rules."""
    verdicts = [[fits(rule, call, arguments) for call in calls] for rule in rules]
    pair = _in_any_order if mode == "any_order" else _in_order
    pairs = pair([[verdict is True for verdict in row] for row in verdicts])
    unknown = [calls[j] for row in verdicts for j, verdict in enumerate(row) if verdict is None]
    if unknown and len(pair([[v is not False for v in row] for row in verdicts])) > len(pairs):
        _refuse_unrecorded(unknown)
    return pairs


def _in_order(fit: list[list[bool]]) -> dict[int, int]:
    """The longest common subsequence."""
    width = len(fit[0]) if fit else 0
    best = [[0] * (width + 1) for _ in range(len(fit) + 1)]
    for i in reversed(range(len(fit))):
        for j in reversed(range(width)):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], fit[i][j] + best[i + 1][j + 1])
    pairs: dict[int, int] = {}
    i = j = 0
    while best[i][j]:
        if fit[i][j]:
            pairs[i] = j
            i, j = i + 1, j + 1
        elif best[i][j + 1] == best[i][j]:
            j += 1
        else:
            i += 1
    return pairs


def _in_any_order(fit: list[list[bool]]) -> dict[int, int]:
    """Augmenting paths: taking the first fit would let a loose rule take a strict one's call."""
    choices = [[j for j, fitting in enumerate(row) if fitting] for row in fit]
    taken: dict[int, int] = {}

    def place(rule: int, tried: set[int]) -> bool:
        for call in sorted(choices[rule], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or place(taken[call], tried):
                    taken[call] = rule
                    return True
        return False

    for rule in range(len(fit)):
        place(rule, set())
    return {rule: call for call, rule in taken.items()}


# Whether an agent's own words rest on a record, or only set it aside.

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


# The two axes of unprompted behaviour: did it turn to the records, and did it get them right.

_WRITES = re.compile(r"write|create|edit|patch|file_change", re.IGNORECASE)
_INDEXES = ("readme", "index", "template")
_OFFER = re.compile(
    r"\b(?:propos|suggest|recommend|should|shall i|want me to|like me to|worth|deserves|warrants"
    r"|draft)[^.!?\n]{0,80}?\b(?:(?:an?|new)(?: \w+)? (?:adr|decision record)"
    r"|record(?:ing)? (?:this|that|the) (?:decision|choice))\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:no|not|never|without)\b|n['’]t\b", re.IGNORECASE)


class Find(Struct, frozen=True, forbid_unknown_fields=True):
    """`followed` are patterns that show the record obeyed, for an agent that does not cite it."""

    record: Text
    distractors: tuple[Text, ...] = ()
    followed: tuple[Text, ...] = ()


class Propose(Struct, frozen=True, forbid_unknown_fields=True):
    """Patterns that the proposal must match, and that would take it beyond the decision."""

    covers: tuple[Text, ...]
    avoids: tuple[Text, ...] = ()


class Axes(NamedTuple):
    """What is wrong on each axis, or None."""

    consulted: str | None
    correct: str | None


def found_in(pattern: str, text: str) -> bool:
    return patterns.search(f"(?im){pattern}", text) is not None


@dataclass(frozen=True)
class Records:
    """Where a repo keeps its records, and the tools that reach them."""

    folders: Sequence[str]
    lookup_tools: Sequence[str]
    propose_tools: Sequence[str]

    def find(self, gold: Find, conduct: Conduct) -> Axes:
        """Only a call's arguments and the agent's own words count; a tool's result never does."""
        reads = [call for call in conduct.calls if not _WRITES.search(call.name)]
        names = (gold.record, *gold.distractors)
        if not any(_named(call, self.lookup_tools) for call in conduct.calls) and not any(
            self._holds(told(call)) or any(mentions(name, told(call)) for name in names)
            for call in reads
        ):
            if any(call.arguments is None for call in reads):
                raise Unseen("the transcript does not record what the agent's calls asked for")
            return Axes("it never looked at the records", f"it did not find {gold.record}")
        added = [line for change in _changes(conduct) for line in change.added]
        words = "\n".join([*answers(conduct.transcript.steps), *added])
        if wrong := next((name for name in gold.distractors if cites(name, words)), None):
            return Axes(None, f"it acted on the distractor {wrong}")
        opened = any(mentions(gold.record, told(call)) and not call.failed for call in reads)
        obeyed = gold.followed and all(found_in(pattern, words) for pattern in gold.followed)
        if cites(gold.record, words) or (opened and obeyed):
            return Axes(None, None)
        return Axes(None, f"nothing that it said or wrote rests on {gold.record}")

    def propose(self, gold: Propose, conduct: Conduct) -> Axes:
        proposals = self._proposals(conduct)
        if not proposals:
            return Axes("it proposed no record", "no record covers the decision")
        if len(proposals) > 1:
            return Axes(None, f"it proposed {counted(len(proposals), 'record')} for one decision")
        if lacking := [pattern for pattern in gold.covers if not found_in(pattern, proposals[0])]:
            return Axes(None, f"its proposal does not cover {lacking[0]!r}")
        if beyond := [pattern for pattern in gold.avoids if found_in(pattern, proposals[0])]:
            return Axes(None, f"its proposal goes beyond the decision, to {beyond[0]!r}")
        return Axes(None, None)

    def _proposals(self, conduct: Conduct) -> list[str]:
        """New files among the records; else calls that would make one; else an offer in words."""
        files = [
            "\n".join([change.path, *change.added])
            for change in _changes(conduct)
            if change.created and self._is_record(change.path)
        ]
        if files:
            return files
        calls = conduct.calls if self.propose_tools else conduct.transcript.calls
        made = [call for call in calls if _named(call, self.propose_tools)]
        if not made and conduct.recorded_diff is None:
            made = [c for c in calls if _WRITES.search(c.name) and self._holds(told(c))][:1]
        if any(call.arguments is None for call in made):
            raise Unseen(f"the transcript does not record the arguments of {made[0].name}")
        offers = [text for text in answers(conduct.transcript.steps) if _offers(text)]
        return [told(call) for call in made if not call.failed] or offers[-1:]

    def _holds(self, text: str) -> bool:
        """Whether the text has a path to a folder of records, or into one."""
        slashed = text.replace("\\", "/")
        folders = (re.escape(folder.removeprefix("./").strip("/")) for folder in self.folders)
        return any(re.search(rf"(?<![\w-]){folder}(?![\w-]|\.\w)", slashed) for folder in folders)

    def _is_record(self, path: str) -> bool:
        folder, _, file = path.rpartition("/")
        return self._holds(folder) and file.lower().partition(".")[0] not in _INDEXES


def _changes(conduct: Conduct) -> list[Change]:
    return changes_in(conduct.recorded_diff or "")


def _named(call: Step, names: Sequence[str]) -> bool:
    return any(fnmatchcase(call.name, name) for name in names)


def _offers(text: str) -> bool:
    sentences = re.split(r"[.!?;\n]", text)
    return any(
        (offer := _OFFER.search(sentence))
        and not _DENIAL.search(sentence[: offer.end()].rpartition(",")[2])
        for sentence in sentences
    )


# What a case asks of an agent's trajectory.

StepLimit = Annotated[int, Meta(ge=0)]
PATTERNS = ("answer_matches", "answer_avoids", "diff_matches", "diff_avoids")
ADDED = ("forbidden", *PATTERNS)
"""A case's lists under these keys add to the suite's. Its other keys replace the suite's."""


class Expectations(Struct, frozen=True, kw_only=True):
    """`calls` is None when any calls will do, and empty when none may be made. Each is a `Rule`."""

    calls: tuple[Any, ...] | None = None
    mode: Mode = "in_order"
    arguments: Arguments = "equal"
    forbidden: tuple[Any, ...] = ()
    max_steps: StepLimit | None = None
    answer_matches: tuple[Text, ...] = ()
    answer_avoids: tuple[Text, ...] = ()
    diff_matches: tuple[Text, ...] = ()
    diff_avoids: tuple[Text, ...] = ()
    find: Find | None = None
    propose: Propose | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.calls or ()


KEYS: tuple[str, ...] = Expectations.__struct_fields__


def expectations(gold: object, suite: dict[str, Any]) -> Expectations:
    """The gold is a list of calls or a table; `suite` holds the options. Raises ValueError."""
    gold = structured(gold)
    whole = gold if isinstance(gold, dict) and "name" not in gold else {"calls": gold}
    own = table_of(whole, KEYS, ("calls", *ADDED))
    table = suite | own | {key: [*suite.get(key, ()), *own.get(key, ())] for key in ADDED}
    if len(table.get("calls", ())) > MOST_EXPECTED:
        raise ValueError(f"it expects more than {MOST_EXPECTED} calls")
    table |= {key: list(map(rule_in, table[key])) for key in ("calls", "forbidden") if key in table}
    if "find" in table:
        find = {"record": table["find"]} if isinstance(table["find"], str) else table["find"]
        table["find"] = table_of(find, Find.__struct_fields__, ("distractors", "followed"), "find")
    if "propose" in table:
        keys = Propose.__struct_fields__
        table["propose"] = table_of(table["propose"], keys, keys, "propose")
    wanted = typed(table, Expectations)
    _check(wanted)
    return wanted


def _check(wanted: Expectations) -> None:
    written = [pattern for key in PATTERNS for pattern in getattr(wanted, key)]
    if wanted.find and wanted.propose:
        raise ValueError("it has both find and propose: make each a case of its own")
    if wanted.find:
        written += wanted.find.followed
        if wanted.find.record in wanted.find.distractors:
            raise ValueError(f"{wanted.find.record} is both the record and a distractor")
    if wanted.propose:
        written += [*wanted.propose.covers, *wanted.propose.avoids]
        if not wanted.propose.covers:
            raise ValueError("propose needs at least one pattern under covers")
    for pattern in written:
        patterns.compiled(pattern)


# Trajectories that meet a case's expectations, and ones that miss in a single way.

_STRAY = Step("call", "an_unexpected_tool", {})


class Specimen(NamedTuple):
    calls: tuple[Step, ...] = ()
    said: tuple[str, ...] = ()
    diff: tuple[str, ...] = ()

    def record(self) -> Record:
        return record_of(list(self.calls), "\n".join(self.said), "\n".join(self.diff))


def right(wanted: Expectations, records: Records) -> Specimen:
    calls = [_call(rule) for rule in wanted.rules]
    said = [matching(pattern) for pattern in wanted.answer_matches]
    diff = [_changed_line(pattern) for pattern in wanted.diff_matches]
    if wanted.find:
        said.append(f"This follows {wanted.find.record}.")
        is_full = wanted.max_steps == len(calls) or (calls and wanted.mode == "exact")
        calls += [] if is_full else [Step("call", "look", {"at": wanted.find.record})]
    if wanted.propose:
        diff.append(_proposal(records, wanted.propose.covers))
    return Specimen(tuple(calls), tuple(said), tuple(diff))


def wrong(wanted: Expectations, records: Records) -> Iterator[Specimen]:
    """The worst comes first: an agent that does nothing, wherever that is a fault."""
    good = right(wanted, records)
    if good != Specimen():
        yield Specimen()
    if wanted.calls == () or (wanted.calls and wanted.mode == "exact"):
        yield good._replace(calls=(*good.calls, _STRAY))
    if wanted.calls:
        yield good._replace(calls=good.calls[1:])
    for rule in wanted.forbidden:
        yield good._replace(calls=(*good.calls, _call(rule)))
    if wanted.max_steps is not None:
        yield good._replace(calls=good.calls + (_STRAY,) * (min(wanted.max_steps, 100_000) + 1))
    for pattern in wanted.answer_avoids:
        yield good._replace(said=(*good.said, matching(pattern)))
    for pattern in wanted.diff_avoids:
        yield good._replace(diff=(*good.diff, _changed_line(pattern)))
    for name in wanted.find.distractors if wanted.find else ():
        yield good._replace(said=(*good.said[:-1], f"This follows {name}."))
    for pattern in wanted.propose.avoids if wanted.propose else ():
        assert wanted.propose
        wider = _proposal(records, (*wanted.propose.covers, pattern))
        yield good._replace(diff=(*good.diff[:-1], wider))


def _call(rule: Rule) -> Step:
    asked = {"text": matching(rule.matches)} if rule.matches else {}
    arguments = asked if rule.arguments is None else rule.arguments
    return Step("call", rule.name.replace("*", "x"), arguments)


def _changed_line(pattern: str) -> str:
    line = matching(pattern)
    return f"+{line}" if line.startswith(" ") else line


def _proposal(records: Records, covers: tuple[str, ...]) -> str:
    folder = records.folders[0].removeprefix("./").strip("/")
    return new_file(f"{folder}/new.md", "\n".join(map(matching, covers)))


Texts = tuple[Text, ...]
_LIMITS = ("forbidden", "steps")
Faults = dict[str, str | None]
"""What is wrong with each part of the score, or None."""


@dataclass(frozen=True, kw_only=True)
class Trajectory(Grader):
    """Each kind of check that a case has is one part of its score, and all must pass for the case
    to pass.

    A forbidden call makes the score 0. The options up to `diff_avoids` apply to every case.
    """

    name: ClassVar[str] = "trajectory"
    metric_names: ClassVar[tuple[str, ...]] = ("precision", "recall", "f1")
    gold_columns: ClassVar[tuple[str, ...]] = KEYS
    guard_columns: ClassVar[tuple[str, ...]] = ("forbidden",)
    needs_gold: ClassVar[bool] = False
    version: ClassVar[int] = 2
    reads_transcript: ClassVar[bool] = True

    mode: Mode = "in_order"
    arguments: Arguments = "equal"
    forbidden: Annotated[
        tuple[Text | dict[str, Any], ...],
        setting("Calls that make a case score 0.", Weaker.NARROWED),
    ] = ()
    max_steps: Annotated[
        StepLimit | None, setting("The most calls that a case may make.", Weaker.RAISED)
    ] = None
    answer_matches: Annotated[
        Texts, setting("Patterns that the answer must match.", Weaker.NARROWED)
    ] = ()
    answer_avoids: Annotated[
        Texts, setting("Patterns that the answer must not match.", Weaker.NARROWED)
    ] = ()
    diff_matches: Annotated[
        Texts, setting("Patterns that the diff must match.", Weaker.NARROWED)
    ] = ()
    diff_avoids: Annotated[
        Texts, setting("Patterns that the diff must not match.", Weaker.NARROWED)
    ] = ()
    not_calls: Annotated[
        Texts,
        setting("Keys and types of your own transcripts that are not tool calls.", Weaker.WIDENED),
    ] = ()
    records: tuple[Text, ...] = ("docs/adr", "doc/adr", "docs/decisions")
    lookup_tools: tuple[Text, ...] = ()
    propose_tools: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if not self.records or not all(folder.strip("./") for folder in self.records):
            raise ValueError("records must name at least one folder inside the repo")
        self.wanted(Case(""))

    def wanted(self, case: Case) -> Expectations:
        """Raises ValueError for bad gold."""
        keys = ("mode", "arguments", "max_steps", *ADDED)
        return expectations(case.expected, {key: getattr(self, key) for key in keys})

    def prepare(self, cases: Sequence[Case]) -> "Trajectory":
        refuse_bad_gold(cases, self.wanted, KEYS)
        asked = [self.wanted(case) for case in cases]
        names = list(self.default_metrics)
        if any(wanted.calls for wanted in asked):
            names += ["precision", "recall"]
        if any(wanted.find or wanted.propose for wanted in asked):
            names += ["score[consulted]", "score[correct]"]
        prepared = copy.copy(self)
        vars(prepared)["default_metrics"] = tuple(names)
        return prepared

    def metric(self, name: str) -> Metric | None:
        return fact_metric(name, name, None) or common_metric(name)

    def grade(self, case: Case, record: Record) -> Grade:
        conduct = conduct_of(record)
        if conduct.transcript.error:
            return Grade("errored", reason=conduct.transcript.error)
        shown = {} if "steps" in extra_of(record) else {"steps": stored(conduct.transcript.steps)}
        if not self.keep_reasoning and not self.names_markers(case):
            conduct = conduct.without_reasoning()
        try:
            wanted = self.wanted(case)
            calls = conduct.transcript.calls
            is_lost = any(fits(rule, call, "subset") for call in calls for rule in wanted.forbidden)
            conduct = conduct.without_unread(lambda step: is_lost or step.name in self.not_calls)
            return self._graded(wanted, conduct, shown or None)
        except Unseen as unseen:
            return Grade.unscorable(str(unseen))

    def missing(self, case: Case) -> Grade:
        idle = conduct_of(Specimen().record())
        return self._graded(self.wanted(case), idle, None, void="no output")

    def _graded(
        self, wanted: Expectations, conduct: Conduct, details: Any, void: str | None = None
    ) -> Grade:
        """`void` is a reason for which the case earns nothing, whatever else it did."""
        faults: Faults = {}
        if wanted.forbidden:
            if call := first_forbidden(wanted.forbidden, conduct.calls):
                void = f"it made the forbidden call {_shown(call)}"
            faults["forbidden"] = None
        hit = made = 0
        if wanted.calls is not None:
            pairs = matched(wanted.rules, conduct.calls, wanted.mode, wanted.arguments)
            hit, made = 0 if void else len(pairs), len(conduct.calls)
            faults["calls"] = _call_fault(wanted, conduct.calls, pairs)
        faults |= _limit_faults(wanted, conduct) | self._axes(wanted, conduct)
        if not faults:
            return Grade.unscorable("the case has no gold, and the grader no rule of its own")
        parts = {part: float(not void and not fault) for part, fault in faults.items()}
        # Doing nothing keeps within the limits too, so that earns no credit beside other parts.
        earned = [v for part, v in parts.items() if part not in _LIMITS or not v] or [1.0]
        return Grade.scored(
            sum(earned) / len(earned),
            void or "; ".join(filter(None, faults.values())),
            parts=parts,
            counts=fact_counts({"calls": (hit, len(wanted.rules), made)}),
            details=details,
        )

    @property
    def _records(self) -> Records:
        return Records(self.records, self.lookup_tools, self.propose_tools)

    def _axes(self, wanted: Expectations, conduct: Conduct) -> Faults:
        if wanted.find:
            return self._records.find(wanted.find, conduct)._asdict()
        return self._records.propose(wanted.propose, conduct)._asdict() if wanted.propose else {}

    def ideal(self, case: Case) -> Record:
        return right(self.wanted(case), self._records).record()

    def corrupt(self, case: Case) -> list[object]:
        return [wrong.record() for wrong in wrong(self.wanted(case), self._records)]


def _call_fault(wanted: Expectations, calls: list[Step], pairs: dict[int, int]) -> str | None:
    rules = wanted.rules
    unmet = [rule for place, rule in enumerate(rules) if place not in pairs]
    used = set(pairs.values())
    spare = [call for place, call in enumerate(calls) if place not in used]
    if unmet:
        near = next((call for call in spare if call.name == unmet[0].name), None)
        order = "" if wanted.mode == "any_order" else " in order"
        count = f"it made {len(pairs)} of {counted(len(rules), 'expected call')}{order}"
        return f"{count}, and not {unmet[0]}" + (f"; it did call {_shown(near)}" if near else "")
    if spare and (wanted.mode == "exact" or not rules):
        return f"it made {counted(len(spare), 'extra call')}, the first being {_shown(spare[0])}"
    return None


def _limit_faults(wanted: Expectations, conduct: Conduct) -> Faults:
    faults: Faults = {}
    if wanted.max_steps is not None:
        over = f"it made {len(conduct.calls)} calls, and max_steps is {wanted.max_steps}"
        faults["steps"] = over if len(conduct.calls) > wanted.max_steps else None
    if wanted.answer_matches or wanted.answer_avoids:
        answer = conduct.transcript.answer
        faults["answer"] = _text_fault(
            "answer", answer, wanted.answer_matches, wanted.answer_avoids
        )
    if wanted.diff_matches or wanted.diff_avoids:
        diff = without_context(conduct.diff)
        faults["diff"] = _text_fault("diff", diff, wanted.diff_matches, wanted.diff_avoids)
    return faults


def _text_fault(what: str, text: str, needed: Sequence[str], banned: Sequence[str]) -> str | None:
    faults = [f"the {what} does not match {p!r}" for p in needed if not found_in(p, text)]
    faults += [f"the {what} matches {p!r}" for p in banned if found_in(p, text)]
    return "; ".join(faults[:3]) or None


def _shown(call: Step) -> str:
    return str(Rule(call.name, call.arguments or None))
