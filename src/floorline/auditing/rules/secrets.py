"""Keys on pull requests, and forks' code where the secrets are."""

import itertools
from collections.abc import Iterator

from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import PULL_REQUEST, TARGET, Call
from floorline.auditing.unknowns import HEAD, depends_on, keys_in, names_model
from floorline.model.findings import Finding

_PRIVILEGED = (TARGET, "workflow_run", "issue_comment")
_READ_ONLY = ("git", "gh", "cat", "grep", "ls", "jq", "diff", "uses")


def findings(survey: Survey) -> Iterator[Finding]:
    keyed = {use: why for use in survey.gates if (why := key_of(use))}
    yield from (_paid(use.call, why) for use, why in keyed.items())
    told = {use.job for use in keyed}
    for run in survey.runs:
        for job in run.jobs:
            calls = [call for call in job.calls if call.may_run]
            if run.event in _PRIVILEGED:
                yield from _fork_code(run.event, calls)
            elif run.event == PULL_REQUEST and survey.uses and job not in told:
                given = ((call, key) for call in calls for key in _model_keys(call))
                for call, key in itertools.islice(given, 1):
                    yield _paid(call, f"it is given the secret {key}")


def _paid(call: Call, why: str) -> Finding:
    return warning(
        "paid-key-on-pull-request",
        call.trail[0],
        f"`{call}` needs a key on pull requests: {why}",
        "Forks get no secret, and every push costs money. Gate pull requests on recorded runs, "
        "and move the key to a scheduled job.",
    )


def _model_keys(call: Call) -> list[str]:
    """An action that is given one, such as a reviewing bot, is no business of the audit's."""
    keys = [] if call.action else keys_in(*call.env.values(), *call.argv)
    return list(filter(names_model, keys))


def key_of(use: Use) -> str:
    """Why the eval is not keyless; empty if it is."""
    keys = keys_in(*use.call.env.values(), *use.call.argv)
    for call in use.before if use.harness.reads_outputs else ():
        keys += [] if call.doubts else _model_keys(call)
    return f"its job is given the secret {keys[0]}" if keys else use.harness.key


def _fork_code(event: str, calls: list[Call]) -> Iterator[Finding]:
    for number, call in enumerate(calls):
        later = calls[number + 1 :] if _checks_out_the_change(call) else []
        if ran := next((c for c in later if c.program not in _READ_ONLY or _is_local(c)), None):
            yield warning(
                "fork-code-with-secrets",
                call.trail[0],
                f"{event} checks out the pull request's code and runs `{ran}`, so a fork can "
                "reach the secrets and a writable token",
                "Use `pull_request`, and run whatever needs a key after the merge.",
            )
            return


def _is_local(call: Call) -> bool:
    return call.action.endswith(("/floorline", "/promptfoo-action"))


def _checks_out_the_change(call: Call) -> bool:
    if call.action == "actions/checkout":
        named = [call.env.get("ref", ""), call.env.get("repository", "")]
    elif call.program == "git" and {"checkout", "switch", "merge", "pull", "fetch"} & {*call.argv}:
        named = [word for word in call.argv if "fetch" not in call.argv or "pull/" in word]
    else:
        return call.argv[:3] == ("gh", "pr", "checkout")
    return depends_on(HEAD, *named) or "refs/pull/" in " ".join(named)
