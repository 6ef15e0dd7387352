"""Which checks a branch requires, from what GitHub or GitLab replied."""

import fnmatch
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from floorline.errors import DataError
from floorline.formats import paths
from floorline.formats.text import read_text
from floorline.github.client import Client, GitHubError
from floorline.model.tool_results import Evidence
from floorline.project import git
from floorline.tools.audit.expressions import readable
from floorline.tools.audit.repo import Repo

PIPELINE = "the pipeline"
"""GitLab requires the whole pipeline, not a job."""
_SLUG = re.compile(r"[\w.-]+/[\w.-]+")


@dataclass
class Protection:
    """Classic protection and rulesets are separate, and either is enough.

    `unknown` says what could not be read: until it is empty, no check is known not to be required.
    """

    required: dict[str, Evidence] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    repository: int | None = None

    def add(self, reply: object, source: str, repo: Repo) -> bool:
        """Take in one reply. False if it is of no shape that is known."""
        match reply:
            case list():
                return all([self.add(item, source, repo) for item in reply])  # noqa: C419
            case {"message": message}:
                self.unknown.append(f"{source} says {readable(str(message))[:100]}")
            case {"type": str(kind)}:
                if kind == "required_status_checks":
                    self._require(paths.get(reply, "parameters", kind), source, "a ruleset")
                elif kind == "workflows":
                    self._require_workflows(reply, source, repo)
            case {"enforcement": str()}:
                self._ruleset(reply, source, repo)
            case {"only_allow_merge_if_pipeline_succeeds": is_required}:
                self._require([PIPELINE] if is_required is True else [], source, "the project")
            case {"protected": _, "name": name} if name != repo.branch:
                self.unknown.append(f"{source} is about the branch {name!a}, not {repo.branch}")
            case {"protected": is_protected}:
                self._classic(paths.get(reply, "protection") if is_protected else None, source)
            case dict() if reply.keys() & {"required_status_checks", "enforce_admins", "url"}:
                self._classic(reply, source)
            case {"contexts": list()}:
                self._classic({"required_status_checks": reply}, source)
            case _:
                return reply == {}
        return True

    def _classic(self, protection: object, source: str) -> None:
        checks = paths.get(protection, "required_status_checks")
        if (
            paths.get(checks, "enforcement_level") != "off"
            and paths.get(protection, "enabled") is not False
        ):
            for key in ("contexts", "checks"):
                self._require(paths.get(checks, key), source, "branch protection")

    def _ruleset(self, ruleset: object, source: str, repo: Repo) -> None:
        include, exclude = (
            [str(pattern) for pattern in paths.gather(ruleset, f"conditions.ref_name.{key}.*")]
            for key in ("include", "exclude")
        )
        if paths.get(ruleset, "enforcement") != "active":
            return
        if paths.get(ruleset, "target") not in (None, "branch"):
            return
        if paths.get(ruleset, "rules") is None:
            self.unknown.append(f"{source} lists a ruleset without its rules")
        elif repo.default is None and "~DEFAULT_BRANCH" in include + exclude:
            self.unknown.append(f"{source} names the default branch, which the checkout does not")
        elif not _covers(exclude, repo) and (
            _covers(include, repo) or not paths.get(ruleset, "conditions")
        ):
            self.add(paths.get(ruleset, "rules"), source, repo)

    def _require_workflows(self, rule: object, source: str, repo: Repo) -> None:
        """Every job of a required workflow must pass. It may be kept in another repository."""
        for workflow in paths.gather(rule, "parameters.workflows.*"):
            file = readable(str(paths.get(workflow, "path")))[:200]
            is_ours = self.repository in (None, paths.get(workflow, "repository_id"))
            if is_ours and repo.has(file):
                self._require([file], source, "a ruleset")
            else:
                self.unknown.append(f"{source} requires {file} of another repository")

    def _require(self, checks: object, source: str, by: str) -> None:
        for check in checks if isinstance(checks, list) else ():
            if isinstance(name := paths.get(check, "context") or check, str) and name == readable(
                name
            ):
                self.required.setdefault(name, Evidence(source, None, f'{by} requires "{name}"'))


def _covers(patterns: list[str], repo: Repo) -> bool:
    ref = f"refs/heads/{repo.branch}".split("/")
    named = {"~ALL": True, "~DEFAULT_BRANCH": repo.branch == repo.default}
    return any(named.get(pattern) or _matches(pattern.split("/"), ref) for pattern in patterns)


def _matches(pattern: list[str], ref: list[str]) -> bool:
    """As fnmatch with FNM_PATHNAME: `*` stops at a slash, and `**/` is any folders or none."""
    reached = {0}
    for number, part in enumerate(pattern, 1):
        if part == "**" and number < len(pattern):
            reached = set(range(min(reached, default=len(ref)), len(ref)))
        else:
            reached = {n + 1 for n in reached if n < len(ref) and fnmatch.fnmatchcase(ref[n], part)}
    return len(ref) in reached


def add_saved(protection: Protection, path: Path, repo: Repo) -> None:
    """A reply saved as JSON; several pages may follow each other, as `gh api --paginate` prints."""
    text, decoder = read_text(path, path.parent).strip(), json.JSONDecoder()
    try:
        at, is_known = 0, bool(text)
        while at < len(text):
            reply, at = decoder.raw_decode(text, at)
            is_known &= protection.add(reply, path.name, repo)
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError):
        is_known = False
    if not is_known:
        raise DataError(
            "bad-protection",
            "is not a JSON reply about branch protection or rulesets",
            file=path.name,
            remedy="Save one with: gh api repos/OWNER/REPO/rules/branches/main",
        )


def slug_of(root: Path, *, is_alone: bool) -> str | None:
    """`owner/name`. In a fleet, GITHUB_REPOSITORY can only name the workspace's own checkout."""
    url = git.ask(root, "config", "--get", "remote.origin.url") if (root / ".git").exists() else ""
    if found := re.fullmatch(rf"(?:\w+://[^/]+/|[^/]+:)({_SLUG.pattern}?)(?:\.git)?/?", url or ""):
        return found[1]
    named = os.environ.get("GITHUB_REPOSITORY", "")
    is_ours = is_alone or os.environ.get("GITHUB_WORKSPACE") == str(root)
    return named if is_ours and _SLUG.fullmatch(named) else None


def ask_github(protection: Protection, repo: Repo, slug: str, *, branch_is_given: bool) -> None:
    """Also corrects the repo's default branch. Any refusal is `unknown`, never `not required`."""
    api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or ""
    with Client(api, token.strip()) as client:
        default, protection.repository = _about(client, slug)
        repo.default = default or repo.default
        if not branch_is_given:
            repo.branch = default or repo.branch
        branch, refusals = quote(repo.branch), {}
        classic = (f"branches/{branch}/protection", f"branches/{branch}")
        for path in (*classic, f"rules/branches/{branch}"):
            source = f"GET /repos/{slug}/{path}"
            try:
                pages = list(client.pages(f"/repos/{slug}/{path}"))
                if not protection.add(pages, source, repo):
                    raise GitHubError("a reply of an unknown shape")
            except GitHubError as refusal:
                refusals[path] = f"{source} gave {refusal}"
    if not refusals.keys() >= set(classic):  # either of the two lists the classic checks
        refusals = {path: said for path, said in refusals.items() if path not in classic}
    protection.unknown += refusals.values()


def _about(client: Client, slug: str) -> tuple[str | None, int | None]:
    """The repository's default branch and id."""
    try:
        match client.request("GET", f"/repos/{slug}").value:
            case {"default_branch": str(name)} as reply if name.isprintable():
                return name, reply.get("id")
    except GitHubError:
        pass
    return None, None
