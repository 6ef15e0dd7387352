"""Simulating a GitLab configuration as each kind of pipeline."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from floorline.tools.audit.expressions import (
    LABEL,
    PATHS,
    Expression,
    ExpressionError,
    Truth,
    Unknown,
    both,
    either,
    is_key_variable,
    negated,
    secret,
    truth_of,
    unknown_in,
)
from floorline.tools.audit.repo import WORKSPACE, Place, Reference, Table, Text, joined, unreadable
from floorline.tools.audit.shell.player import Shell
from floorline.tools.audit.shell.state import State
from floorline.tools.audit.trace import (
    MOST_DEPTH,
    PULL_REQUEST,
    Caveat,
    Fault,
    Job,
    Reader,
    Run,
    Why,
    doubts_of,
)

FILE = ".gitlab-ci.yml"
_SETTINGS = {"default", "include", "stages", "variables", "workflow", "image", "services", "cache"}
_INHERITED = ("before_script", "after_script")


def load(reader: Reader, holder: Table, depth: int = 0) -> Table:
    """The files that `holder` includes, merged, with `holder` over them."""
    if depth > MOST_DEPTH:
        raise unreadable(holder.place.file, holder.at("include").line, "its includes never end")
    whole = Table(holder.place)
    for entry in holder.each("include"):
        name = entry.text("local") if isinstance(entry, Table) else str(entry)
        if not name or "://" in name or (isinstance(entry, Table) and "rules" in entry):
            reader.unfollowed[entry.place] = "the include is not local, or has rules"
            continue
        path = joined("", name.lstrip("/"))
        for file in fnmatch.filter(reader.repo.files, path) if "*" in path else [path]:
            reader.spend(entry.place, 100)
            whole = _merged(whole, load(reader, reader.document(file), depth + 1))
    return _merged(whole, holder)


def jobs_of(reader: Reader, config: Table) -> dict[str, Table]:
    jobs = {}
    for name in config:
        if name.startswith(".") or name in _SETTINGS or not isinstance(config[name], Table):
            continue
        job = _extended(reader, config, name, 0)
        if job.table("inherit").text("default") != "false":
            for source in (config.table("default"), config):
                for key in _INHERITED:
                    if key in source and key not in job:
                        job.put(key, resolved(reader, source[key], config), source.at(key))
        jobs[name] = job
    return jobs


def _extended(reader: Reader, config: Table, name: str, depth: int) -> Table:
    own, place = config.table(name), config.at(name)
    if depth > MOST_DEPTH:
        raise unreadable(place.file, place.line, f"{name} extends or refers to itself")
    job = Table(place)
    for parent in own.texts("extends"):
        if parent not in config:
            reader.unfollowed[parent.place] = f"{parent} is not defined in the checkout"
        job = _merged(job, _extended(reader, config, parent, depth + 1))
    job = _merged(job, resolved(reader, own, config, depth))
    job.place = place
    return job


def resolved(reader: Reader, value: Any, config: Table, depth: int = 0) -> Any:
    reader.spend(config.place)
    if isinstance(value, Reference):
        value, keys = (
            _extended(reader, config, str(value[0] if value else ""), depth + 1),
            value[1:],
        )
        for key in keys:
            value = value.get(str(key)) if isinstance(value, Table) else None
        return value
    if isinstance(value, list):
        return [resolved(reader, item, config, depth) for item in value]
    if isinstance(value, Table):
        table = Table(value.place)
        for key, inner in value.items():
            table.put(key, resolved(reader, inner, config, depth), value.at(key))
        return table
    return value


def _merged(under: Table, over: Table) -> Table:
    """Mappings merge key by key; anything else is replaced."""
    table = Table(over.place)
    for source in (under, over):
        for key, value in source.items():
            is_deep = isinstance(value, Table) and isinstance(table.get(key), Table)
            table.put(key, _merged(table[key], value) if is_deep else value, source.at(key))
    return table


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


_MOST_CHILDREN = 2


def runs_of(reader: Reader, file: str) -> list[Run]:
    """A merge request is gated by its own pipeline if there is one, else by its branch's."""
    reader.spent = 0
    config, default = load(reader, reader.document(file)), reader.repo.branch

    def run(event: str, source: str, branch: str) -> Run:
        player = _Player(reader, config, _predefined(source, branch, default))
        return Run(event, Place(file), player.play(None), cache(player.play), is_gitlab=True)

    merging = run(PULL_REQUEST, "merge_request_event", "")
    if all(any(doubt.why is Why.NEVER for doubt in job.doubts) for job in merging.jobs):
        merging = run(PULL_REQUEST, "push", FEATURE)
    others = [run(source, source, default) for source in ("push", "schedule", "web")]
    return [merging, *others]


def _predefined(source: str, branch: str, default: str) -> dict[str, str]:
    is_merging = source == "merge_request_event"
    return {
        "CI": "true",
        "CI_PROJECT_DIR": WORKSPACE,
        "CI_PIPELINE_SOURCE": source,
        "CI_DEFAULT_BRANCH": default,
        "CI_COMMIT_BRANCH": branch,
        "CI_COMMIT_REF_NAME": branch or FEATURE,
        "CI_COMMIT_TAG": "",
        "CI_OPEN_MERGE_REQUESTS": "group/project!1" if branch != default else "",
        "CI_MERGE_REQUEST_ID": "1" if is_merging else "",
        "CI_MERGE_REQUEST_IID": "1" if is_merging else "",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": default * is_merging,
        "CI_MERGE_REQUEST_LABELS": str(Unknown.of(LABEL)) * is_merging,
    }


@dataclass
class _Player:
    """`parent` is the trigger job of a child pipeline.

    The first play notes the `specs`, the `triggers` and their `children` by job key, so that a
    replay need only go to the job that fails.
    """

    reader: Reader
    config: Table
    predefined: Variables
    parent: Job | None = None
    depth: int = 0
    specs: dict[str, tuple[str, Table]] = field(default_factory=dict)
    triggers: list[str] = field(default_factory=list)
    children: dict[str, "_Player"] = field(default_factory=dict)

    def play(self, fault: Fault | None) -> list[Job]:
        self.reader.spent *= bool(self.parent)
        workflow = resolved(self.reader, self.config.table("workflow"), self.config)
        variables = _with(self.predefined, self.config)
        doubts = self.parent.doubts if self.parent else ()
        if "rules" in workflow:
            admission = by_rules(workflow, variables)
            doubts, variables = doubts + admission.doubts, _with(variables, admission.rule)
        jobs: list[Job] = []
        for name, spec in self._reached(fault):
            own = _with(variables, spec)
            admission = self._admission(spec, own, "rules" in workflow)
            job = Job(name, spec.place, doubts + admission.doubts + _manual(spec, admission.rule))
            if fault is None:
                self.specs[job.key] = name, spec
                self.triggers += [job.key] * ("trigger" in spec)
            jobs += self._job(job, spec, admission.rule, _with(own, admission.rule), fault)
        return jobs

    def _reached(self, fault: Fault | None) -> Iterable[tuple[str, Table]]:
        if fault is None:
            return jobs_of(self.reader, self.config).items()
        keys = dict.fromkeys([*self.triggers, fault.job])
        return [self.specs[key] for key in keys if key in self.specs]

    def _admission(self, spec: Table, variables: Variables, has_workflow: bool) -> Admission:
        if "rules" in spec:
            return by_rules(spec, variables)
        doubts = by_only_and_except(spec, variables)
        has_refs = spec.texts("only") or "refs" in spec.table("only")
        if variables["CI_MERGE_REQUEST_ID"] and not has_workflow and not has_refs:
            doubts += doubts_of(False, spec.place, "no rule includes it in merge request pipelines")
        return Admission(doubts, Table(spec.place))

    def _job(
        self, job: Job, spec: Table, rule: Table, variables: Variables, fault: Fault | None
    ) -> Iterator[Job]:
        allowed = _allowed_to_fail(spec, rule)
        if "trigger" in spec:
            yield job
            yield from self._children(job, spec, allowed, fault)
            return
        shell = Shell(self.reader, job, fault, job.name)
        state = self._script(shell, spec, variables, "before_script", "script")
        after = self._script(shell, spec, variables, "after_script")
        job.failed = state.failed and not allowed
        job.losses = (() if state.failed else state.losses[-1:]) + allowed
        if after.tripped:
            job.losses += (Caveat(Why.SWALLOWED, spec.at("after_script"), "after_script"),)
        yield job

    def _script(self, shell: Shell, spec: Table, variables: Variables, *keys: str) -> State:
        """The runner sets errexit and pipefail, and stops at the first entry that fails."""
        state = State(spec.place, dict(variables), errexit=True, pipefail=True)
        state.doubts = shell.job.doubts
        for entry in (entry for key in keys for entry in spec.texts(key)):
            if state.ended:
                break
            state.origin = entry.place
            shell.play(entry, state)
            if state.errexit and state.succeeded is False:
                break
        return state

    def _children(
        self, job: Job, spec: Table, allowed: tuple[Caveat, ...], fault: Fault | None
    ) -> Iterator[Job]:
        trigger = spec.table("trigger")
        if "include" not in trigger or self.depth >= _MOST_CHILDREN:
            self.reader.unfollowed[spec.at("trigger")] = "the pipeline is another project's"
            return
        if trigger.text("strategy") not in ("depend", "mirror"):
            allowed += (Caveat(Why.SWALLOWED, trigger.place, "a trigger with no strategy"),)
        if fault is None:
            holder = Table(trigger.place)
            holder.put("include", trigger["include"], trigger.at("include"))
            variables = {**self.predefined, "CI_PIPELINE_SOURCE": "parent_pipeline"}
            config = load(self.reader, holder)
            self.children[job.key] = _Player(self.reader, config, variables, job, self.depth + 1)
        for child in self.children[job.key].play(fault):
            child.failed, child.losses = child.failed and not allowed, child.losses + allowed
            yield child


def _with(variables: Variables, holder: Table) -> dict[str, str]:
    found, table = dict(variables), holder.table("variables")
    known = State(table.place, found).variable
    for name in table:
        value = (table.text(name) or table.table(name).text("value"))[:2000]
        found[name] = re.sub(r"\$\{?(\w+)\}?", lambda used: known(used[1])[:2000], value)
    return found


def _manual(spec: Table, rule: Table) -> tuple[Caveat, ...]:
    holder = rule if "when" in rule else spec
    when = holder.text("when")
    why = {"manual": Why.MANUAL, "on_failure": Why.NEVER}.get(when)
    return (Caveat(why, holder.at("when"), f"when: {when}"),) if why else ()


def _allowed_to_fail(spec: Table, rule: Table) -> tuple[Caveat, ...]:
    """Any `exit_codes` counts: floorline's 3, cannot judge, must not be green either."""
    holder = rule if "allow_failure" in rule else spec
    if "allow_failure" not in holder or holder.text("allow_failure").lower() in ("false", "no"):
        return ()
    text = f"allow_failure: {holder.text('allow_failure') or 'exit_codes'}"
    return (Caveat(Why.ALLOWED, holder.at("allow_failure"), text),)
