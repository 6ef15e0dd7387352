"""CI that writes what it is judged by."""

import fnmatch
from collections.abc import Iterator

from floorline.auditing.harnesses.harness import Role
from floorline.auditing.harnesses.vocabulary import LIMITS, words_of
from floorline.auditing.repo import is_under, joined
from floorline.auditing.rules.wording import warning
from floorline.auditing.shell.wrappers import operands
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import Call, Job
from floorline.model.findings import Finding

_COMMITTING_ACTIONS = {"/git-auto-commit-action": "file_pattern", "/add-and-commit": "add"}
_UPDATING = {"update", "write", "refresh", "accept", "bless", "regenerate", "rebaseline"}


def findings(survey: Survey) -> Iterator[Finding]:
    for call in commits(survey):
        yield warning(
            "ci-commits-baseline",
            call.trail[0],
            f"CI commits the baseline back (`{call}`), so a drop becomes the new normal unseen",
            "Upload the files as an artifact, and let a person commit them in a pull request.",
        )
    for use in survey.gates:
        if writer := rewriter(survey, use):
            yield warning(
                "baseline-rewritten",
                writer.trail[0],
                f"`{writer}` rewrites what `{use.call}` is then judged by",
                "Gate on the committed floors and baseline, and calibrate in a job of its own.",
            )


def rewriter(survey: Survey, use: Use) -> Call | None:
    """The call that writes the floors, the baseline or the figures that this check then reads."""
    role = Role.WRITES_BASELINE if use.harness.role is Role.EVAL else Role.WRITES_FIGURES
    writers = [u.call for u in survey.having(role) if u.harness.project == use.harness.project]
    for call in use.before:
        written = (*call.writes, *_copied_to(call))
        if call in writers or any(_holds_baseline(path, use.harness.baselines) for path in written):
            return call
    return use.call if _updates(use.call) else None


def commits(survey: Survey) -> Iterator[Call]:
    """The calls that commit or push a changed baseline, on any event."""
    if not survey.having(Role.EVAL, Role.WRITES_BASELINE):
        return
    known = [path for use in survey.uses for path in use.harness.baselines]
    for job in (job for run in survey.runs for job in run.jobs):
        calls = [call for call in job.calls if call.may_run]
        last = next(filter(_commits, reversed(calls)), None)
        if last and not any(call.argv[:3] == ("gh", "pr", "create") for call in calls):
            added = [path for call in calls for path in _added(call)]
            is_named = any(words_of(path) & (LIMITS | {"baselines"}) for path in added)
            is_swept = any(
                not path or words_of(path) & {"eval", "evals"} or _holds_baseline(path, known)
                for path in added
                if not path.endswith(("metrics.json", ".svg", ".md"))
            )
            if is_named or (is_swept and _writes(survey, job)):
                yield last


def _writes(survey: Survey, job: Job) -> bool:
    """Whether the job may have changed a baseline: `floorline gate` never does."""
    return any(map(_updates, job.calls)) or any(
        use.job is job and (use.harness.role is Role.WRITES_BASELINE or not use.harness.project)
        for use in survey.having(Role.EVAL, Role.WRITES_BASELINE)
    )


def _updates(call: Call) -> bool:
    """`--update-baseline` and its like."""
    words = [words_of(word) for word in call.argv[1:] if word.startswith("--") and " " not in word]
    return any(each & _UPDATING and each & (LIMITS | {"rebaseline"}) for each in words)


def _holds_baseline(path: str, baselines: list[str]) -> bool:
    return any(
        is_under(known, path) or is_under(path, known) or fnmatch.fnmatchcase(known, path)
        for known in baselines
    )


def _copied_to(call: Call) -> list[str]:
    last = joined(call.cwd, call.argv[-1])
    return [last] if call.program in ("cp", "mv", "tee") and "." in last else []


def git_words(call: Call) -> list[str]:
    """A git command and its operands; empty for any other call."""
    return operands(call.argv[1:], "-c -C -m") if call.program == "git" else []


def _commits(call: Call) -> bool:
    return git_words(call)[:1] in (["push"], ["commit"]) or call.action.endswith(
        (*_COMMITTING_ACTIONS, "/github-push-action")
    )


def _added(call: Call) -> list[str]:
    """The paths that a call stages. The empty path is everything."""
    for action, key in _COMMITTING_ACTIONS.items():
        if call.action.endswith(action):
            return [joined("", path) for path in call.env.get(key, ".").split()]
    command, *paths = git_words(call) or [""]
    takes_all = command == "add" or {"-a", "-am", "--all"}.intersection(call.argv)
    if command not in ("add", "commit"):
        return []
    paths = paths[1:] if "-am" in call.argv else paths
    return [joined(call.cwd, path) for path in paths] or [""] * bool(takes_all)
