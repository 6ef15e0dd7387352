"""What the eval is run on: the change itself, and data that a fresh checkout can get."""

import re
from collections.abc import Iterator

from floorline.auditing.harnesses.entries import INTERPRETERS
from floorline.auditing.repo import Repo
from floorline.auditing.rules.baselines import git_words
from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import Call
from floorline.auditing.unknowns import BASE, depends_on, readable, unknown_in
from floorline.model.findings import Finding

_PRIVATE = re.compile(r"~|[A-Z]:[\\/]|/(?:home/(?!runner/)|Users/|mnt/|srv/|data/|media/|Volumes/)")
_FETCHERS = ("curl", "wget", "dvc", "aws", "gsutil", "hf", "huggingface-cli", "tar", "unzip", "cp")


def findings(survey: Survey) -> Iterator[Finding]:
    for use in survey.gates:
        if checkout := base_checkout(survey.repo, use):
            yield warning(
                "base-checked-out",
                checkout.place,
                f"the base branch is checked out, so `{use.call}` never sees the change",
                "Remove `ref` from the checkout step.",
            )
        for path in unbuilt(survey.repo, use):
            yield warning(
                "input-not-rebuildable",
                use.step,
                f"`{use.call}` reads {_named(path)}, which is not in git "
                "and which no earlier step fetches",
                "Commit it, or fetch a pinned revision in the job (floorline: `corpus` with `git` "
                "and `rev`).",
            )


def base_checkout(repo: Repo, use: Use) -> Call | None:
    """The step that puts the base branch, and not the change, where the eval runs."""
    checkouts = [
        call
        for call in use.before
        if call.action == "actions/checkout" and not call.env.keys() & {"path", "repository"}
    ]
    ref = checkouts[-1].env.get("ref", "") if checkouts else ""
    is_base = ref.removeprefix("refs/heads/") == repo.branch or depends_on(BASE, ref)
    return checkouts[-1] if is_base else None


def unbuilt(repo: Repo, use: Use) -> list[str]:
    """Paths on someone's machine, beside the checkout, or ignored by git."""
    if any(map(_may_fetch, use.before)):
        return []
    return [
        path
        for path in dict.fromkeys(use.harness.inputs)
        if not unknown_in(path) and _is_absent(repo, use, path)
    ]


def _is_absent(repo: Repo, use: Use, path: str) -> bool:
    if path.startswith(("/", "~")) or _PRIVATE.match(path):
        return bool(use.harness.project or _PRIVATE.match(path))
    return repo.ignores(path)


def _may_fetch(call: Call) -> bool:
    if call.action:
        return call.action.endswith("/download-artifact") or "repository" in call.env
    is_script = call.program in INTERPRETERS and not {"pip", "pytest"}.intersection(call.argv[:3])
    return is_script or call.program in _FETCHERS or git_words(call)[:1] in (["clone"], ["lfs"])


def _named(path: str) -> str:
    """Reports hold no absolute path."""
    is_outside = path.startswith("/") or path[1:2] == ":"
    return readable(re.sub(r".*[\\/]", ".../", path) if is_outside else path.removeprefix("~/"))
