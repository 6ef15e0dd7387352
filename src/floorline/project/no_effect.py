"""Naming the keys and case fields that are accepted, and do nothing in their suite.

Each key declares what it needs on its `setting`. Targets and graders declare what they can do.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from floorline.errors import counted, listed
from floorline.files import read_or_none
from floorline.formats.table import folded
from floorline.graders import registry
from floorline.graders.base import Grader
from floorline.graders.fielded import Fielded
from floorline.graders.several import Several
from floorline.graders.support.values import is_blank, key_of, structured
from floorline.model.cases import Case
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Limits
from floorline.model.settings import Needs, declared
from floorline.model.suites import USUAL_CONCURRENCY, Project, Suite
from floorline.model.targets import listed_in

_DEFAULTS = {
    field.name: field.default_factory() if callable(field.default_factory) else field.default
    for field in msgspec.structs.fields(Suite)
}


class CaseField(NamedTuple):
    """A field with a common name, reported only `where` it was likely meant for floorline."""

    needs: Needs
    where: Needs = Needs.NOTHING
    guards: Needs | None = None


CASE_FIELDS = {
    "since": CaseField(Needs.NOTHING),
    "expect_fail": CaseField(Needs.CHECKED),
    "turns": CaseField(Needs.CHECKED),
    "never_mention": CaseField(Needs.PROMPTS, guards=Needs.NOTHING),
    "workspace": CaseField(Needs.WORKSPACE, where=Needs.INPUTS),
    "tool_results": CaseField(Needs.CONVERSATION, where=Needs.INPUTS),
    "goal": CaseField(Needs.USER, where=Needs.CONVERSATION),
    "persona": CaseField(Needs.USER, where=Needs.CONVERSATION),
}


def _graders(suite: Suite) -> list[type[Grader]]:
    return [registry.declared(spec.name) for spec in suite.grader.each().values()]


def _observes(suite: Suite) -> bool:
    return any(grader.observes == "output" for grader in _graders(suite))


@dataclass(frozen=True)
class _Abilities:
    project: Project
    suite: Suite
    cases: Sequence[Case]
    limits: Limits

    def has(self, need: Needs) -> bool:
        """The two that read files or cases are looked into only when asked for."""
        if need is Needs.PLACEHOLDER:
            return not self.idle_args()
        if need is Needs.PROMPTS:
            told = (case.input is not None or listed_in(case, "turns") for case in self.cases)
            return self.suite.target.takes_inputs or any(told)
        return self._plain[need]

    @cached_property
    def _plain(self) -> dict[Needs, bool]:
        suite, target, chain = self.suite, self.suite.target, self.project.chain(self.suite)
        asks, observes = any(each.asks_model for each in _graders(suite)), _observes(suite)
        is_fed, is_live = len(chain) > 1, suite.lane == "live"
        has_code = bool(suite.custom_metrics) or not registry.is_built_in(suite.grader)
        # With no limit yet, `calibrate` is about to measure some.
        is_measured = not self.limits or any(each.is_measured for each in self.limits.values())
        return {
            Needs.NOTHING: True,
            Needs.CHECKED: True,
            Needs.CALLS: target.runs or asks,
            Needs.NETWORK: target.is_remote or asks or suite.user is not None,
            Needs.WORK: target.runs or observes or has_code or bool(suite.setup and not is_fed),
            Needs.WORK_BY_CASE: target.takes_inputs or observes,
            Needs.START: not is_fed or observes,
            Needs.CASES: all(each.has_cases for each in _graders(suite)),
            Needs.INPUTS: target.takes_inputs,
            Needs.CONVERSATION: target.converses,
            Needs.USER: suite.user is not None,
            Needs.WORKSPACE: target.has_workspace,
            Needs.LIVE: is_live,
            Needs.OWN_RECORDING: is_live or not is_fed,
            Needs.RECORDING: self.project.payer(suite) is not None or not chain[-1].target.runs,
            Needs.PAID_FEEDER: any(link.lane == "live" for link in chain[1:]),
            Needs.GATE: suite.gate,
            Needs.REPEATS: any(link.target.runs or link.seeds or _observes(link) for link in chain),
            Needs.MEASURED_FLOOR: is_measured,
            Needs.CHANCE: is_measured or suite.against_base or bool(suite.must_not_break),
        }

    def idle_args(self) -> list[str]:
        suite = self.suite
        setup = str(suite.setup) if self.has(Needs.START) else ""
        templates = self._texts(suite.target.files()) if suite.target.is_remote else ""
        return [
            name
            for name, value in suite.args.items()
            if f"{{{name}}}" not in setup and not suite.target.takes_arg(name, value, templates)
        ]

    def names(self, column: str, grader: Grader) -> bool:
        """Whether a setting, a template or the user's own grader may read the column."""
        suite = self.suite
        settings: list[object] = [suite.fields, suite.exclude, suite.slices, suite.must_not_break]
        settings += ([spec.fields, *spec.options.values()] for spec in suite.grader.each().values())
        texts = [
            msgspec.json.encode([*settings, list(self.limits)]).decode(),
            self._texts(grader.files()),
        ]
        is_named = column.casefold() in re.findall(r"[\w-]+", " ".join(texts).casefold())
        return is_named or column in texts[0] or not registry.is_built_in(suite.grader)

    def _texts(self, files: Sequence[str]) -> str:
        contents = (read_or_none(self.project.root / name) or b"" for name in files)
        return b" ".join(contents).replace(b"\0", b"").decode(errors="replace")


def without_effect(
    project: Project, suite: Suite, grader: Grader, cases: Sequence[Case], limits: Limits
) -> list[Finding]:
    """A note for each. A warning where that leaves a guard unenforced which the user asked for."""
    own = _Abilities(project, suite, cases, limits)
    columns = sorted(set().union(*(case.fields for case in cases)))
    return [*_of_keys(own), *_of_fields(own, grader, columns), *_of_gold(own, grader, columns)]


def _of_keys(own: _Abilities) -> Iterator[Finding]:
    """A key that all arms share is there for whichever of them can use it."""
    suite, project = own.suite, own.project
    usual = _DEFAULTS | {"concurrency": USUAL_CONCURRENCY[suite.lane]}
    arms = [s for s in project.suites.values() if s.family == suite.family and s.name != suite.name]
    for key, setting in declared(Suite).items():
        lacking = (
            []
            if getattr(suite, key) == usual[key]
            else [n for n in setting.needs if not own.has(n)]
        )
        if not lacking:
            continue
        others = [_Abilities(project, arm, own.cases, {}) for arm in arms]
        what = f"`{key}`"
        if lacking == [Needs.PLACEHOLDER]:
            used = {name for arm in others for name in arm.suite.args.keys() - arm.idle_args()}
            idle = [name for name in own.idle_args() if name not in used]
            what = listed(f"`{key}.{name}`" for name in idle)
        elif key not in project.arm_keys.get(suite.name, ()):
            what = "" if any(all(map(arm.has, lacking)) for arm in others) else what
        if what:
            is_guard = setting.guards is not None and own.has(setting.guards)
            yield _finding(suite, what, lacking[0].value, is_guard=is_guard)


def _of_fields(own: _Abilities, grader: Grader, columns: Sequence[str]) -> Iterator[Finding]:
    """Suites that share their cases each use the fields that they can."""
    suite, project = own.suite, own.project
    fields = {folded(name): field for name, field in CASE_FIELDS.items()}
    sharing = [replace(own, suite=s) for s in project.suites.values() if s.cases == suite.cases]
    for column in columns:
        field = fields.get(folded(column))
        if (
            not field
            or not own.has(field.where)
            or any(s.has(field.needs) for s in (own, *sharing))
        ):
            continue
        ids = [case.id for case in own.cases if not is_blank(case.fields.get(column))]
        if ids and (field.guards or not own.names(column, grader)):
            is_guard = field.guards is not None and own.has(field.guards)
            yield _finding(
                suite, f"the field `{column}`", field.needs.value, ids, is_guard=is_guard
            )


def _of_gold(own: _Abilities, grader: Grader, columns: Sequence[str]) -> Iterator[Finding]:
    """A grader's own columns make up the gold only where the cases have no `expected`."""
    parts: list[Grader] = [*grader.parts.values()] if isinstance(grader, Several) else [grader]
    for column in columns:
        key = key_of(column)
        takers = [g for g in parts if key in map(key_of, g.gold_columns)]
        ids = (
            [case.id for case in own.cases if _is_left_out(case, column, takers)] if takers else []
        )
        if ids and not own.names(column, grader):
            why = (
                "the cases have a column of gold, and only that is read",
                f'Put "{column}" inside that gold, or rename the column.',
            )
            is_guard = any(key in map(key_of, each.guard_columns) for each in takers)
            yield _finding(own.suite, f"the field `{column}`", why, ids, is_guard=is_guard)


def _is_left_out(case: Case, column: str, graders: Sequence[Grader]) -> bool:
    seen = (each.case_of(case) if isinstance(each, Fielded) else case for each in graders)
    golds = (gold for own in seen if isinstance(gold := structured(own.expected), dict))
    is_read = any(column in gold or key_of(column) in map(key_of, gold) for gold in golds)
    return not is_read and not is_blank(case.fields.get(column))


def _finding(
    suite: Suite, what: str, why: tuple[str, str], ids: Sequence[str] = (), *, is_guard: bool
) -> Finding:
    reason, remedy = why
    where = f" of {counted(len(ids), 'case')}" if ids else ""
    effect = "is not enforced" if is_guard else "has no effect"
    return (Finding.warning if is_guard else Finding.note)(
        "no-effect",
        f"{suite.name}: {what}{where} {effect}: {reason}",
        remedy,
        suite=suite.name,
        cases=list(ids[:MOST_CASES]),
    )
