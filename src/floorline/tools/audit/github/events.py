"""What starts a workflow, and what GitHub tells a run about its event."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass

from floorline.tools.audit.expressions import BASE, FORK, HEAD, LABEL, Unknown, secret
from floorline.tools.audit.github.expressions import THIS_REPO, Scope, open_scope
from floorline.tools.audit.repo import WORKSPACE, Place, Table, unreadable
from floorline.tools.audit.shell.builtins import EXPORTS
from floorline.tools.audit.trace import MERGE_GROUP, PULL_REQUEST, TARGET, Caveat, Why

_EVERY_COMMIT = {"opened", "synchronize"}


@dataclass(frozen=True)
class Trigger:
    """`branch` is the one that pull requests merge into."""

    event: str
    place: Place
    filters: Table
    branch: str

    @property
    def types(self) -> set[str]:
        return set(self.filters.texts("types")) or _EVERY_COMMIT

    def doubts(self) -> Iterator[Caveat]:
        """The filters that keep the workflow off some pull requests."""
        if self.event not in (PULL_REQUEST, TARGET):
            return
        if self.filters.texts("paths") not in ([], ["**"]):
            yield self._caveat(Why.PATHS, "paths")
        if self.filters.texts("paths-ignore"):
            yield self._caveat(Why.PATHS, "paths-ignore")
        if "branches" in self.filters and not self._matches("branches"):
            yield self._caveat(Why.FILTER, "branches")
        if self._matches("branches-ignore"):
            yield self._caveat(Why.FILTER, "branches-ignore")
        if not self.types >= _EVERY_COMMIT:
            yield self._caveat(Why.LABEL if "labeled" in self.types else Why.FILTER, "types")

    def _caveat(self, why: Why, key: str) -> Caveat:
        return Caveat(
            why, self.filters.at(key), f"{key}: {', '.join(self.filters.texts(key))}"[:160]
        )

    def _matches(self, key: str) -> bool:
        """The last pattern that matches decides; one that starts with `!` excludes."""
        patterns = self.filters.texts(key)
        hits = [p for p in patterns if fnmatch.fnmatchcase(self.branch, p.removeprefix("!"))]
        return bool(hits) and not hits[-1].startswith("!")

    def scope(self) -> Scope:
        """The contexts that hold for the whole run."""
        is_pull = self.event in (PULL_REQUEST, TARGET)
        refs = {
            PULL_REQUEST: "refs/pull/1/merge",
            TARGET: f"refs/heads/{self.branch}",
            MERGE_GROUP: f"refs/heads/gh-readonly-queue/{self.branch}/pr-1",
        }
        github = open_scope(
            event_name=self.event,
            event=self._payload(),
            ref=refs.get(self.event, Unknown()),
            ref_name=refs[self.event].split("/", 2)[2] if self.event in refs else Unknown(),
            base_ref=self.branch * is_pull,
            head_ref=Unknown.of(HEAD) if is_pull else "",
            repository=THIS_REPO,
            repository_owner=THIS_REPO,
            workspace=WORKSPACE,
        )
        has_inputs = self.event in ("workflow_dispatch", "workflow_call")
        return open_scope(
            github=github,
            secrets=Scope({}, secret),
            inputs=open_scope() if has_inputs else Scope({}),
        ).plus(**{"always()": True, "cancelled()": False})

    def _payload(self) -> Scope:
        repository = open_scope(default_branch=self.branch, full_name=THIS_REPO, fork=False)
        if self.event == MERGE_GROUP:
            return Scope({"merge_group": open_scope(), "repository": repository})
        if self.event not in (PULL_REQUEST, TARGET):
            return open_scope(pull_request=None, workflow_run=_run(), issue=_issue())
        action = "synchronize" if "synchronize" in self.types else min(self.types)
        pull_request = open_scope(
            number=Unknown.of(HEAD),
            merge_commit_sha=Unknown.of(HEAD),
            head=open_scope(HEAD, repo=open_scope(FORK, HEAD)),
            base=open_scope(BASE, ref=self.branch, repo=repository),
            labels=Unknown.of(LABEL),
            merged=Unknown() if "closed" in self.types and action != "synchronize" else False,
            # A draft cannot merge, so skipping one is safe if the run is repeated when it is ready.
            draft=False if "ready_for_review" in self.types else Unknown(),
        )
        label = None if action == "synchronize" else Unknown.of(LABEL)
        return Scope(
            {
                "action": action,
                "number": Unknown.of(HEAD),
                "label": label,
                "pull_request": pull_request,
                "repository": repository,
            }
        )


def _run() -> Scope:
    head = Unknown.of(HEAD)
    return open_scope(head_sha=head, head_branch=head, head_commit=head, pull_requests=head)


def _issue() -> Scope:
    return open_scope(number=Unknown.of(HEAD))


def triggers(workflow: Table, branch: str) -> list[Trigger]:
    on = workflow.table("on")
    found = [Trigger(event, on.at(event), on.table(event), branch) for event in on]
    found += [Trigger(str(event), event.place, on, branch) for event in workflow.texts("on")]
    if not found or not workflow.table("jobs"):
        missing = "jobs" if found else "on"
        raise unreadable(workflow.place.file, workflow.at(missing).line, f"has no `{missing}`")
    return found


def runner_variables(scope: Scope) -> dict[str, str]:
    github = scope["github"]
    names = ("event_name", "ref", "ref_name", "base_ref", "head_ref", "workspace")
    variables = {f"GITHUB_{name.upper()}": str(github[name]) for name in names}
    return variables | {"CI": "true", "GITHUB_ACTIONS": "true"} | {name: name for name in EXPORTS}
