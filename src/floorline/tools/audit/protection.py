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

    def add(self, reply: object, source: str, branch: str) -> bool:
        """Take in one reply. False if it is of no shape that is known."""
        match reply:
            case list():
                return all([self.add(item, source, branch) for item in reply])  # noqa: C419
            case {"message": message}:
                self.unknown.append(f"{source} says {readable(str(message))[:100]}")
            case {"type": str(kind)}:
                if kind == "required_status_checks":
                    self._require(paths.get(reply, "parameters", kind), source, "a ruleset")
            case {"enforcement": str()}:
                self._ruleset(reply, source, branch)
            case {"only_allow_merge_if_pipeline_succeeds": is_required}:
                self._require([PIPELINE] if is_required is True else [], source, "the project")
            case {"protected": _, "name": name} if name != branch:
                self.unknown.append(f"{source} is about the branch {name!a}, not {branch}")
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

    def _ruleset(self, ruleset: object, source: str, branch: str) -> None:
        def names(key: str) -> bool:
            patterns = paths.get(ruleset, "conditions", "ref_name", key)
            return isinstance(patterns, list) and any(
                pattern in ("~ALL", "~DEFAULT_BRANCH")
                or fnmatch.fnmatchcase(f"refs/heads/{branch}", str(pattern))
                for pattern in patterns
            )

        if paths.get(ruleset, "enforcement") != "active":
            return
        if paths.get(ruleset, "rules") is None:
            self.unknown.append(f"{source} lists a ruleset without its rules")
        elif (names("include") or not paths.get(ruleset, "conditions")) and not names("exclude"):
            self.add(paths.get(ruleset, "rules"), source, branch)

    def _require(self, checks: object, source: str, by: str) -> None:
        for check in checks if isinstance(checks, list) else ():
            if isinstance(name := paths.get(check, "context") or check, str) and name == readable(
                name
            ):
                self.required.setdefault(name, Evidence(source, None, f'{by} requires "{name}"'))


def add_saved(protection: Protection, path: Path, branch: str) -> None:
    """A reply saved as JSON; several pages may follow each other, as `gh api --paginate` prints."""
    text, decoder = read_text(path, path.parent).strip(), json.JSONDecoder()
    try:
        at, is_known = 0, bool(text)
        while at < len(text):
            reply, at = decoder.raw_decode(text, at)
            is_known &= protection.add(reply, path.name, branch)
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
        if not branch_is_given:
            repo.branch = _default_branch(client, slug) or repo.branch
        branch, refusals = quote(repo.branch), {}
        classic = (f"branches/{branch}/protection", f"branches/{branch}")
        for path in (*classic, f"rules/branches/{branch}"):
            source = f"GET /repos/{slug}/{path}"
            try:
                pages = list(client.pages(f"/repos/{slug}/{path}"))
                if not protection.add(pages, source, repo.branch):
                    raise GitHubError("a reply of an unknown shape")
            except GitHubError as refusal:
                refusals[path] = f"{source} gave {refusal}"
    if not refusals.keys() >= set(classic):  # either of the two lists the classic checks
        refusals = {path: said for path, said in refusals.items() if path not in classic}
    protection.unknown += refusals.values()


def _default_branch(client: Client, slug: str) -> str | None:
    try:
        match client.request("GET", f"/repos/{slug}").value:
            case {"default_branch": str(name)} if name.isprintable():
                return name
    except GitHubError:
        pass
    return None
