"""Playing a GitLab configuration as each kind of pipeline."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from floorline.auditing.documents import Place, Table
from floorline.auditing.gitlab import conditions
from floorline.auditing.gitlab.conditions import FEATURE, Admission, Variables
from floorline.auditing.gitlab.configuration import jobs_of, load, resolved
from floorline.auditing.repo import WORKSPACE
from floorline.auditing.shell.playing import Shell
from floorline.auditing.shell.state import State
from floorline.auditing.trace import PULL_REQUEST, Caveat, Fault, Job, Reader, Run, Why, doubts_of
from floorline.auditing.unknowns import LABEL, Unknown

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
        "CI_OPEN_MERGE_REQUESTS": "group/project!1" * (branch != default),
        "CI_MERGE_REQUEST_ID": "1" * is_merging,
        "CI_MERGE_REQUEST_IID": "1" * is_merging,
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
            admission = conditions.by_rules(workflow, variables)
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
            return conditions.by_rules(spec, variables)
        doubts = conditions.by_only_and_except(spec, variables)
        has_refs = spec.texts("only") or "refs" in spec.table("only")
        if variables["CI_MERGE_REQUEST_ID"] and not has_workflow and not has_refs:
            doubts += doubts_of(False, spec.place, "no rules admit it to merge request pipelines")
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
