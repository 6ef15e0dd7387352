"""A user's own grader: a Grader subclass, any class with a `grade` method, or a function.

The user's code runs in a worker process, where it can neither print into the report nor end or
hang the gate. `runs/worker/floorline_grading.py` is the other end of each request made here.
"""

import dataclasses
import importlib
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, get_args

import msgspec

from floorline.errors import DataError, UsageError, listed, suggest
from floorline.formats.reasoning import has_marker
from floorline.graders.base import Grader
from floorline.graders.options import instance
from floorline.graders.registry import BUILT_IN
from floorline.metrics.metric import Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade, Tier
from floorline.model.settings import Misfit
from floorline.model.suites import GraderSpec

ENTRY_POINTS = "floorline.graders"
LEAST_SECONDS = 5.0
"""A suite's `timeout` is sized for its target, which may be far quicker than its grader."""
_HOSTING = "floorline.runs.worker.hosting"
"""Processes belong to a layer above this one, so the module is named here and not imported."""
_TRAITS = ("version", "tier", "default_metrics", "metric_names", "gold_columns", "needs_gold")
_ARGUMENTS: dict[str, Callable[[Case, Record], object]] = {
    "output": lambda _, record: record.output,
    "expected": lambda case, _: case.expected,
    "input": lambda case, _: case.input,
    "case": lambda case, _: case,
    "record": lambda _, record: record,
}

Reply = list[Any]
"""`value`, `raised`, `lost`, `data` or `misfit`, and then its parts."""


@dataclass(frozen=True)
class Place:
    """Where a user's code runs: the project, its `interpreter`, and the seconds for one call.

    What is `in_memory` under its name runs in this process. Each line that it prints goes through
    `hide`.
    """

    root: Path
    interpreter: str | None = None
    seconds: float = 60.0
    in_memory: Mapping[str, object] = field(default_factory=dict, compare=False)
    hide: Callable[[str], str] = field(default=str, compare=False)


class Seen(NamedTuple):
    """A file or folder that was read, and the module-level statement that was running, if any."""

    path: str
    is_folder: bool
    module: str
    line: int


class Host(Protocol):
    def keep(self, request: str) -> Reply: ...
    def ask(self, requests: Sequence[str]) -> list[Reply]: ...
    def seen(self) -> list[Seen]: ...


def reference(name: str) -> str:
    """`module:Name` for a grader that is named so already, or by an entry point."""
    if ":" in name:
        return name
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        raise UsageError(
            "bad-grader",
            f'there is no grader "{name}"',
            remedy=f'{suggest(name, [*BUILT_IN, *installed])} Name your own as "module:Name".',
        )
    return installed[name]


def _as_json(value: object) -> object:
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else str(value)


_encode = json.JSONEncoder(default=_as_json).encode
"""Not msgspec's, which would turn NaN into null."""


class Code:
    """`module:name`, imported in a worker. `what` names it in messages. Raises DataError."""

    def __init__(self, name: str, place: Place, what: str) -> None:
        self._what, self._roots = what, (place.root, place.root.resolve())
        self.has_graded = False
        self._ready: dict[str, Reply] = {}
        self._lost: dict[str, Reply] = {}
        self._wanted: dict[int, list[str]] = {}
        place = dataclasses.replace(place, seconds=max(place.seconds, LEAST_SECONDS))
        self.host: Host
        self.host, reply = importlib.import_module(_HOSTING).host(reference(name), place)
        if reply[0] != "value":
            raise DataError(
                "grader-failed",
                f"{what} cannot be imported: {self.problem(reply).removeprefix('raised ')}",
                remedy="It is imported from the project's folder or its src/, in the project's "
                "environment. Correct the name, install what it needs, or set `interpreter`.",
            )

    def __call__(self, *arguments: object) -> Any:
        """What the function returns, as JSON values."""
        return self.value("", "call", arguments)

    def value(self, method: str, *request: object) -> Any:
        """Raises DataError, which names `method` as the one that failed."""
        [reply] = self.host.ask([_encode(request)])
        return self.checked(method, reply)

    def checked(self, method: str, reply: Reply) -> Any:
        if reply[0] == "value":
            return reply[1]
        who = f"{method}() of {self._what}" if method else self._what
        raise DataError("grader-failed", f"{who} {self.problem(reply)}", remedy="Fix its code.")

    def problem(self, reply: Reply) -> str:
        """What went wrong, as a phrase such as "timed out". A DataError of the user's is raised as
        it is.
        """
        kind, *parts = reply
        if kind == "data":
            code, message, remedy, file, line, details = parts
            raise DataError(code, message, remedy=remedy, file=file, line=line, details=details)
        if kind == "raised":
            return self.plain(f"raised {parts[0][0]}: {parts[1]}")
        return self.plain(parts[0] if kind == "lost" else f"raised Misfit: {parts[1]}")

    def plain(self, text: str) -> str:
        """As a report can hold it: UTF-8, and with paths from the project's folder."""
        for root in self._roots:
            text = text.replace(f"{root}{os.sep}", "")
        return text.encode(errors="replace").decode()

    def reply(self, *request: object) -> Reply | None:
        """From the last batch if it is there. None while a batch is being gathered."""
        text, self.has_graded = _encode(request), True
        if (wanted := self._wanted.get(threading.get_ident())) is not None:
            wanted.append(text)
            return None
        return self._ready.get(text) or self._lost.get(text) or self._answered([text])[text]

    def gather(self) -> None:
        self._wanted[threading.get_ident()] = []

    def send(self, *, is_wanted: bool = True) -> None:
        requests = dict.fromkeys(self._wanted.pop(threading.get_ident()))
        if is_wanted:
            self._ready = self._answered([text for text in requests if text not in self._lost])

    def _answered(self, requests: list[str]) -> dict[str, Reply]:
        """A request that hung or killed the worker is not sent a second time."""
        replies = dict(zip(requests, self.host.ask(requests), strict=True))
        self._lost |= {text: reply for text, reply in replies.items() if reply[0] == "lost"}
        return replies


def in_one_batch(graders: Iterable[Grader], work: Callable[[], object]) -> None:
    """Prefetch, in one batch, all that `work` will ask of custom graders.

    `work` is run once just to collect its requests, so it must have no side effects.
    """
    plain = (each for grader in graders for each in grader.each().values())
    codes = {grader.code for grader in plain if isinstance(grader, Custom)}
    for code in codes:
        code.gather()
    is_whole = False
    try:
        if codes:
            work()
        is_whole = True
    finally:
        for code in codes:
            code.send(is_wanted=is_whole)


class _Hosted(msgspec.Struct, frozen=True):
    """The user's object in the worker: what its `grade` takes, and which other methods it has."""

    number: int
    parameters: tuple[str, ...]
    methods: tuple[str, ...]


_NOT_YET = Grade.unscorable("it is yet to be graded")


@dataclass(frozen=True, kw_only=True)
class Custom(Grader):
    """The methods of the user's object replace the default ones where it has them."""

    code: Code = field(repr=False)
    hosted: _Hosted = field(repr=False)
    reads_case: bool
    golds: dict[str, tuple[Case, object]] = field(default_factory=dict, repr=False)

    def defines(self, method: str) -> bool:
        return method in self.hosted.methods

    def grade(self, case: Case, record: Record) -> Grade:
        values = [_ARGUMENTS[name](case, record) for name in self.hosted.parameters]
        reply = self.code.reply("grade", self.hosted.number, case.id, values)
        if reply is None:
            return _NOT_YET
        if reply[0] != "value":
            return Grade.unscorable(f"the grader {self.code.problem(reply)}")
        return self._as_grade(reply[1])

    def _as_grade(self, verdict: list[Any]) -> Grade:
        grade = _as_grade(*verdict)
        if not grade.reason:
            return grade
        return msgspec.structs.replace(grade, reason=self.code.plain(grade.reason))

    def _ask(self, method: str, *case: Case) -> Any:
        return self.code.value(method, "ask", self.hosted.number, method, *case)

    def _answers(self, method: str, case: Case) -> list[object]:
        answers = self._ask(method, case)
        return [Record(**answer) if is_record else answer for is_record, answer in answers]

    def ideal(self, case: Case) -> object:
        return self._answers("ideal", case)[0] if self.defines("ideal") else super().ideal(case)

    def corrupt(self, case: Case) -> list[object]:
        return self._answers("corrupt", case) if self.defines("corrupt") else super().corrupt(case)

    def missing(self, case: Case) -> Grade:
        if not self.defines("missing"):
            return super().missing(case)
        return self._as_grade(self._ask("missing", case))

    def prepare(self, cases: Sequence[Case]) -> Grader:
        ready = self
        if self.defines("prepare"):
            reply = self.code.host.keep(_encode(["prepare", self.hosted.number, cases]))
            if other := self.code.checked("prepare", reply):
                ready = dataclasses.replace(self, hosted=msgspec.convert(other, _Hosted))
        return ready._with_golds(cases) if ready.defines("gold") else ready

    def _with_golds(self, cases: Sequence[Case]) -> "Custom":
        """Asked in one batch, since most commands need the gold of every case."""
        asked = [_encode(["ask", self.hosted.number, "gold", case]) for case in cases]
        replies = zip(cases, self.code.host.ask(asked), strict=True)
        golds = {case.id: (case, reply[1]) for case, reply in replies if reply[0] == "value"}
        return dataclasses.replace(self, golds=golds)

    def gold(self, case: Case) -> object:
        """A grader that is handed the case may read any field of it as gold."""
        if self.defines("gold"):
            known, gold = self.golds.get(case.id, (None, None))
            return gold if known == case else self._ask("gold", case)
        if not self.reads_case:
            return case.expected
        ignored = ("output", "since")
        return [case.expected, {k: v for k, v in case.fields.items() if k not in ignored}]

    def files(self) -> list[str]:
        return list(self._ask("files")) if self.defines("files") else []

    def metrics(self) -> Sequence[str]:
        return list(self._ask("metrics") if self.defines("metrics") else self.default_metrics)

    def metric(self, name: str) -> Metric | None:
        if not self.defines("metric"):
            return super().metric(name)
        found = self.code.value("metric", "metric", self.hosted.number, name)
        if found is None:
            return None
        scale = found.pop("scale", None)
        return Metric(**found, value=partial(self._measure, name), scale=scale and tuple(scale))

    def _measure(self, name: str, totals: Totals) -> float | None:
        value: float | None = self.code.value(name, "measure", self.hosted.number, name, {**totals})
        return value


def custom(spec: GraderSpec, place: Place) -> Grader:
    """Raises Misfit or ValueError for a bad option."""
    code = Code(spec.name, place, f'the grader "{spec.name}"')
    options, usual = dict(spec.options), [each.name for each in dataclasses.fields(Grader)]
    shared = {name: options.pop(name) for name in usual if name in options}
    built = _built(code, _encode(["build", options, str(place.root), [*_TRAITS, *usual]]))
    hosted, traits = msgspec.convert(built["hosted"], _Hosted), built["traits"]
    if traits.get("tier", "unit") not in get_args(Tier):  # no job would ever take the suite
        raise ValueError(f"its tier is {traits['tier']!r}, not one of {listed(get_args(Tier))}")
    settings = {name: traits.pop(name) for name in usual if name in traits}
    if _looks_for_reasoning(built["code"]):
        settings["keep_reasoning"] = True
    checked = instance(Grader, shared)
    settings |= {name: getattr(checked, name) for name in shared}
    traits = {name: tuple(v) if isinstance(v, list) else v for name, v in traits.items()}
    traits.setdefault("needs_gold", bool({"expected", "case"} & set(hosted.parameters)))
    kind: type[Custom] = type("Custom", (Custom,), traits | {"name": spec.name})
    return kind(**settings, code=code, hosted=hosted, reads_case="case" in hosted.parameters)


def _built(code: Code, request: str) -> Any:
    kind, *parts = reply = code.host.keep(request)
    if kind == "value":
        return parts[0]
    if kind == "misfit":
        raise Misfit(*parts)
    is_refusal = kind == "raised" and "ValueError" in parts[0]
    raise ValueError(code.plain(parts[1]) if is_refusal else f"building it {code.problem(reply)}")


def _looks_for_reasoning(source: str) -> bool:
    """Code that names a marker such as </think> handles the reasoning itself."""
    import ast

    try:
        return has_marker(ast.unparse(ast.parse(source)).replace("\\", ""))
    except SyntaxError:  # the project's Python may be newer
        return has_marker(source.replace("\\", ""))


def _as_grade(form: str, *parts: Any) -> Grade:
    if form == "score":
        score, reason, passed = parts
        reason = reason or (f"the grader gave {score:g}" if score < 1 else "")
        grade = Grade.scored(score, reason, ok=passed)
    else:
        state, score, ok, reason, counts, details = parts
        grade = Grade(
            state, score, ok, reason, counts and tuple(map(tuple, counts)), _storable(details)
        )
    if grade.state not in ("scored", "unscorable") or (grade.state == "scored" and not grade.tally):
        return Grade.unscorable("build the grade with Grade.scored, passed, failed or unscorable")
    if grade.score is not None and not -1e-9 <= grade.score <= 1 + 1e-9:
        return Grade.unscorable(f"the grader gave {grade.score}, which is not from 0 to 1")
    if not all(abs(amount) <= 1e100 for _, amount in grade.tally or ()):
        return Grade.unscorable("one of the grader's counts is not a finite number")
    return grade


def _storable(details: Mapping[str, Any] | None) -> Any:
    return details and msgspec.json.decode(msgspec.json.encode(details))
