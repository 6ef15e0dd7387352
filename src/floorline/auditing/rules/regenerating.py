"""Regenerate and diff, without deleting first: a generator that writes nothing passes."""

import fnmatch
from collections.abc import Iterator

from floorline.auditing.harnesses.entries import INTERPRETERS
from floorline.auditing.harnesses.floorline import arguments_of
from floorline.auditing.repo import is_under, joined
from floorline.auditing.rules.baselines import git_words
from floorline.auditing.rules.wording import warning
from floorline.auditing.shell.wrappers import operands
from floorline.auditing.survey import Survey
from floorline.auditing.trace import Call
from floorline.model.findings import Finding

_IN_PLACE = {"pip", "black", "ruff", "isort", "pytest", "unittest", "mod", "fmt", "pre_commit"}


def findings(survey: Survey) -> Iterator[Finding]:
    for job in (job for run in survey.runs for job in run.jobs):
        calls = [call for call in job.calls if call.may_run]
        if any(git_words(call)[:1] == ["commit"] for call in calls):
            continue  # the diff asks whether there is anything to commit
        generator, emptied = None, set[str]()
        for call in calls:
            emptied.update(call.writes, _deleted(call))
            if _generates(call):
                generator, cleared = call, set(emptied)
            elif (
                generator
                and (paths := _diffed(call))
                and not all(_is_among(p, cleared) for p in paths)
            ):
                yield warning(
                    "diff-without-delete",
                    call.place,
                    f"`{call}` passes if `{generator}` writes nothing: "
                    "the files are not deleted first",
                    "Use `floorline fresh FILE... -- COMMAND`, or delete the files before "
                    "regenerating them.",
                )


def _generates(call: Call) -> bool:
    if (arguments := arguments_of(call)) is not None:
        return (
            arguments[:1] in (["publish"], ["record"], ["calibrate"]) and "--check" not in arguments
        )
    is_script = call.program in (*INTERPRETERS, "make") or call.argv[0].startswith("./")
    return is_script and not _IN_PLACE.intersection(call.argv[1:3])


def _deleted(call: Call) -> list[str]:
    if call.program == "rm":
        return [joined(call.cwd, path) for path in operands(call.argv[1:], "")]
    if git_words(call)[:1] == ["rm"] or (call.program == "find" and "-delete" in call.argv):
        return [joined(call.cwd, path) for path in git_words(call)[1:] or call.argv[1:2]]
    return []


def _diffed(call: Call) -> list[str]:
    """The paths that a call compares with the commit. The empty path is everything."""
    command, *words = git_words(call) or [""]
    is_check = {"--exit-code", "--quiet", "--porcelain"}.intersection(call.argv)
    if command not in ("diff", "status") or not is_check:
        return []
    words = [word for word in words if word != "HEAD"]
    if any(".." in word.strip("./") or word.startswith(("origin/", "HEAD")) for word in words):
        return []  # two commits are compared
    return [joined(call.cwd, word) for word in words] or [""]


def _is_among(path: str, emptied: set[str]) -> bool:
    return any(
        is_under(path, gone) or is_under(gone, path) or fnmatch.fnmatchcase(path, gone)
        for gone in emptied
        if not gone.startswith("/")
    )
