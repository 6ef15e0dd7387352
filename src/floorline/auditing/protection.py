"""Which checks a branch requires, from what GitHub or GitLab replied."""

import fnmatch
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from floorline.auditing.unknowns import readable
from floorline.errors import DataError
from floorline.model.audit import Evidence
from floorline.project.readers.text import read_text

PIPELINE = "the pipeline"
"""GitLab requires the whole pipeline, not a job."""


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
                    self._require(_at(reply, "parameters", kind), source, "a ruleset")
            case {"enforcement": str()}:
                self._ruleset(reply, source, branch)
            case {"only_allow_merge_if_pipeline_succeeds": is_required}:
                self._require([PIPELINE] * (is_required is True), source, "the project")
            case {"protected": _, "name": name} if name != branch:
                self.unknown.append(f"{source} is about the branch {name!a}, not {branch}")
            case {"protected": is_protected}:
                self._classic(_at(reply, "protection") if is_protected else None, source)
            case dict() if reply.keys() & {"required_status_checks", "enforce_admins", "url"}:
                self._classic(reply, source)
            case {"contexts": list()}:
                self._classic({"required_status_checks": reply}, source)
            case _:
                return reply == {}
        return True

    def _classic(self, protection: object, source: str) -> None:
        checks = _at(protection, "required_status_checks")
        if _at(checks, "enforcement_level") != "off" and _at(protection, "enabled") is not False:
            for key in ("contexts", "checks"):
                self._require(_at(checks, key), source, "branch protection")

    def _ruleset(self, ruleset: object, source: str, branch: str) -> None:
        def names(key: str) -> bool:
            patterns = _at(ruleset, "conditions", "ref_name", key)
            return isinstance(patterns, list) and any(
                pattern in ("~ALL", "~DEFAULT_BRANCH")
                or fnmatch.fnmatchcase(f"refs/heads/{branch}", str(pattern))
                for pattern in patterns
            )

        if _at(ruleset, "enforcement") != "active":
            return
        if _at(ruleset, "rules") is None:
            self.unknown.append(f"{source} lists a ruleset without its rules")
        elif (names("include") or not _at(ruleset, "conditions")) and not names("exclude"):
            self.add(_at(ruleset, "rules"), source, branch)

    def _require(self, checks: object, source: str, by: str) -> None:
        for check in checks if isinstance(checks, list) else ():
            if isinstance(name := _at(check, "context") or check, str) and name == readable(name):
                self.required.setdefault(name, Evidence(source, None, f'{by} requires "{name}"'))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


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
