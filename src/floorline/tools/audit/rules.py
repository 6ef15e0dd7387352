"""The ways in which a CI setup lets a worse system through, each as a finding."""

import fnmatch
import itertools
import re
from collections.abc import Iterator

from floorline.errors import listed
from floorline.model.findings import Finding
from floorline.tools.audit.evals.floorline import arguments_of
from floorline.tools.audit.evals.harness import INTERPRETERS, Floors, Role
from floorline.tools.audit.evals.sources import LIMITS, words_of
from floorline.tools.audit.expressions import (
    BASE,
    HEAD,
    depends_on,
    keys_in,
    names_model,
    readable,
    unknown_in,
)
from floorline.tools.audit.repo import Place, Repo, is_under, joined
from floorline.tools.audit.shell.builtins import operands
from floorline.tools.audit.survey import Survey, Use
from floorline.tools.audit.trace import (
    MERGE_GROUP,
    PULL_REQUEST,
    TARGET,
    Call,
    Caveat,
    Job,
    Run,
    Why,
)


def warning(code: str, place: Place, message: str, remedy: str) -> Finding:
    """Every finding of the audit starts with its file and line."""
    return Finding.warning(code, f"{place}: {message}", remedy, file=place.file, line=place.line)


def note(code: str, place: Place, message: str, remedy: str) -> Finding:
    return Finding.note(code, f"{place}: {message}", remedy, file=place.file, line=place.line)


_COMMITTING_ACTIONS = {"/git-auto-commit-action": "file_pattern", "/add-and-commit": "add"}
_UPDATING = {"update", "write", "refresh", "accept", "bless", "regenerate", "rebaseline"}


def rewritten_baselines(survey: Survey) -> Iterator[Finding]:
    """CI that writes what it is judged by."""
    for call in baseline_commits(survey):
        yield warning(
            "ci-commits-baseline",
            call.trail[0],
            f"CI commits the baseline back (`{call}`), so a drop becomes the new baseline without "
            f"review",
            "Upload the files as an artifact, and let a person commit them in a pull request.",
        )
    for use in survey.gates:
        if writer := baseline_writer(survey, use):
            yield warning(
                "baseline-rewritten",
                writer.trail[0],
                f"`{writer}` rewrites the floors or baseline before `{use.call}` uses them",
                "Gate on the committed floors and baseline, and calibrate in a job of its own.",
            )


def baseline_writer(survey: Survey, use: Use) -> Call | None:
    """The call that writes the floors, the baseline or the figures that this check then reads."""
    role = Role.WRITES_BASELINE if use.harness.role is Role.EVAL else Role.WRITES_FIGURES
    writers = [u.call for u in survey.having(role) if u.harness.project == use.harness.project]
    for call in use.before:
        written = (*call.writes, *_copied_to(call))
        if call in writers or any(_holds_baseline(path, use.harness.baselines) for path in written):
            return call
    return use.call if _updates(use.call) else None


def baseline_commits(survey: Survey) -> Iterator[Call]:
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
    return [joined(call.cwd, path) for path in paths] or ([""] if takes_all else [])


_CALIBRATE = "Measure floors from repeated runs with `floorline calibrate`, and gate on those."


def weak_floors(survey: Survey) -> Iterator[Finding]:
    """The limits that an eval enforces, and the tests that only look like evals."""
    gates = survey.gates
    best = max((use.harness.floors for use in gates), default=None)
    for use in gates:
        if best is not Floors.MEASURED and use.harness.floors is best:
            yield _unmeasured(use)
    yield from _ungated_suites([use for use in gates if use.harness.floors is Floors.MEASURED])
    if not gates:
        yield from map(
            _half_step, survey.having(Role.GOLD_TEST, Role.GRADER_TEST, event=PULL_REQUEST)
        )


def _unmeasured(use: Use) -> Finding:
    call, why = f"`{use.call}`", use.harness.note
    if use.harness.floors is Floors.DECLARED:
        message = f"{call} uses declared floors, not measured ones: {why}"
        return warning("declared-floors", use.step, message, _CALIBRATE)
    if use.harness.floors is Floors.NONE:
        return warning(
            "no-score-gate", use.step, f"{call} cannot fail on a score: {why}", _CALIBRATE
        )
    message = f"cannot tell whether {call} fails on a score: {why}"
    return warning("unknown-verdict", use.step, message, _CALIBRATE)


def _ungated_suites(gates: list[Use]) -> Iterator[Finding]:
    """The suites of a project that none of its gates checks against a measured floor."""
    for project in dict.fromkeys(use.harness.project for use in gates):
        first, *others = (use for use in gates if use.harness.project == project)
        if left := [
            s for s in first.harness.ungated if all(s in u.harness.ungated for u in others)
        ]:
            message = (
                f"no pull request checks these suites against a measured floor: {listed(left, 10)}"
            )
            yield note("not-gated", first.step, message, "")


def _half_step(use: Use) -> Finding:
    what = use.harness.evidence[0].file if use.harness.evidence else f"`{use.call}`"
    remedy = "Run the system over the gold set on every pull request, and score it."
    if use.harness.role is Role.GOLD_TEST:
        message = f"{what} tests only the gold set's shape, and does not score a system"
        return warning("gold-shape-only", use.step, message, remedy)
    message = f"{what} tests only the grader's code, and does not score a system"
    return warning("grader-test-only", use.step, message, remedy)


_PRIVATE = re.compile(r"~|[A-Z]:[\\/]|/(?:home/(?!runner/)|Users/|mnt/|srv/|data/|media/|Volumes/)")
_FETCHERS = ("curl", "wget", "dvc", "aws", "gsutil", "hf", "huggingface-cli", "tar", "unzip", "cp")


def wrong_inputs(survey: Survey) -> Iterator[Finding]:
    """What the eval is run on: the change itself, and data that a fresh checkout can get."""
    for use in survey.gates:
        if checkout := base_checkout(survey.repo, use):
            yield warning(
                "base-checked-out",
                checkout.place,
                f"the base branch is checked out, so `{use.call}` never sees the change",
                "Remove `ref` from the checkout step.",
            )
        for path in missing_inputs(survey.repo, use):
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


def missing_inputs(repo: Repo, use: Use) -> list[str]:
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
    """Reports contain no absolute path."""
    is_outside = path.startswith("/") or path[1:2] == ":"
    return readable(re.sub(r".*[\\/]", ".../", path) if is_outside else path.removeprefix("~/"))


def hidden_failures(survey: Survey) -> Iterator[Finding]:
    """A check that runs, and whose failure leaves the job green."""
    for use in survey.checks:
        if use.harness.floors is not Floors.NONE or use.harness.project:
            yield from (_hidden_failure(use, loss) for loss in use.losses)


def _hidden_failure(use: Use, loss: Caveat) -> Finding:
    if loss.why is Why.ALLOWED:
        return warning(
            "continue-on-error",
            loss.place,
            f"`{loss.text}` lets the job pass when `{use.call}` fails",
            "Remove it. To run later steps after a failure, give those an `if` instead.",
        )
    if loss.why is Why.PIPE:
        return warning(
            "pipe-without-pipefail",
            loss.place,
            f"`{use.call}` is piped without pipefail, so only the last command's exit code counts",
            "Start the script with `set -o pipefail`, or give the step `shell: bash`.",
        )
    return warning(
        "exit-code-ignored",
        loss.place,
        f"the exit code of `{use.call}` is lost in: {loss.text}",
        "Let the command fail the step, or keep its code and end with `exit $code`.",
    )


def unchecked_needs(survey: Survey) -> Iterator[Finding]:
    """Jobs that wait for others. GitHub counts one that was skipped after a failure as passed."""
    unrequired: dict[Run, list[Use]] = {}
    for use in survey.checks:
        if need := survey.unguarded.get(use.job):
            yield _needs_without_always(use.job, need, "or require that job too")
        if use.red and not survey.required(use.run, use.red):
            unrequired.setdefault(use.run, []).append(use)
    for run, uses in unrequired.items():
        for job in run.jobs:
            is_idle = all(call.action.endswith("/alls-green") for call in job.calls)
            if is_idle or survey.required(run, [job]):
                yield from _summary_job(job, uses)


def _earlier_jobs(job: Job, link: str) -> set[Job]:
    found: set[Job] = set()
    waiting = list(getattr(job, link))
    while waiting:
        if (earlier := waiting.pop()) not in found:
            found.add(earlier)
            waiting += getattr(earlier, link)
    return found


def _summary_job(job: Job, uses: list[Use]) -> Iterator[Finding]:
    """A job that follows a check and is required, or does no work, is a summary job for it."""
    needed, followed = _earlier_jobs(job, "needs"), _earlier_jobs(job, "follows")
    for use in (use for use in uses if job not in use.red):
        if use.job in needed:
            yield _needs_without_always(job, use.job, "or require that job instead")
        elif use.job in followed:
            yield warning(
                "needs-unchecked",
                job.place,
                f"the job {job.name} runs after {use.job.name} fails, and still passes",
                "Add a step that fails unless every `needs.*.result` is success.",
            )


def _needs_without_always(job: Job, need: Job, other_way: str) -> Finding:
    return warning(
        "needs-without-always",
        job.needs_place or job.place,
        f"the job {job.name} needs {need.name} and has no `if: always()`: when {need.name} fails "
        "it is skipped, which counts as passed",
        "Add `if: always()` and a step that fails unless every `needs.*.result` is success, "
        f"{other_way}.",
    )


_IN_PLACE = {"pip", "black", "ruff", "isort", "pytest", "unittest", "mod", "fmt", "pre_commit"}


def diffs_without_delete(survey: Survey) -> Iterator[Finding]:
    """Regenerate and diff, without deleting first: a generator that writes nothing passes."""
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


_PRIVILEGED = (TARGET, "workflow_run", "issue_comment")
_READ_ONLY = ("git", "gh", "cat", "grep", "ls", "jq", "diff", "uses")


def exposed_secrets(survey: Survey) -> Iterator[Finding]:
    """Keys on pull requests, and forks' code where the secrets are."""
    keyed = {use: why for use in survey.gates if (why := why_key_is_needed(use))}
    yield from (_paid_key(use.call, why) for use, why in keyed.items())
    told = {use.job for use in keyed}
    for run in survey.runs:
        for job in run.jobs:
            calls = [call for call in job.calls if call.may_run]
            if run.event in _PRIVILEGED:
                yield from _fork_code(run.event, calls)
            elif run.event == PULL_REQUEST and survey.uses and job not in told:
                given = ((call, key) for call in calls for key in _model_keys(call))
                for call, key in itertools.islice(given, 1):
                    yield _paid_key(call, f"it is given the secret {key}")


def _paid_key(call: Call, why: str) -> Finding:
    return warning(
        "paid-key-on-pull-request",
        call.trail[0],
        f"`{call}` needs a key on pull requests: {why}",
        "Forks get no secret, and every push costs money. Gate pull requests on recorded runs, "
        "and move the key to a scheduled job.",
    )


def _model_keys(call: Call) -> list[str]:
    """An action that is given one, such as a reviewing bot, is ignored."""
    keys = [] if call.action else keys_in(*call.env.values(), *call.argv)
    return list(filter(names_model, keys))


def why_key_is_needed(use: Use) -> str:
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


def skipped_checks(survey: Survey) -> Iterator[Finding]:
    """A check that only some pull requests run."""
    certain = {use.call.trail for use in survey.checks if not use.doubts}
    for use in survey.checks:
        if use.call.trail not in certain or use.harness.doubts:  # another leg may always run it
            yield from (_skipped_check(use, doubt) for doubt in use.doubts)


def _skipped_check(use: Use, doubt: Caveat) -> Finding:
    call, text = f"`{use.call}`", f"`{doubt.text}`"
    match doubt.why:
        case Why.KEY:
            return warning(
                "green-without-key",
                doubt.place,
                f"{call} is skipped and counts as passed when the secret is unset, as on a fork: "
                f"{text}",
                "Gate pull requests with no key, on recorded runs. Where a key is needed, fail "
                "without it.",
            )
        case Why.PATHS:
            return warning(
                "path-filter",
                doubt.place,
                f"{call} runs only when certain paths change: {text}",
                "Remove the filter. Quality also moves with dependencies, data and shared code.",
            )
        case Why.LABEL:
            return warning(
                "label-only",
                doubt.place,
                f"a label decides whether {call} runs: {text}",
                "Run a keyless gate on every pull request, and keep the label for the paid run.",
            )
        case Why.FILTER | Why.MANUAL:
            return warning(
                "some-pull-requests",
                doubt.place,
                f"{call} does not run on every commit of every pull request: {text}",
                "Run it automatically on each commit. If pull requests merge into another branch "
                "than the default one, name it with --branch.",
            )
    whom = "pull requests from forks" if doubt.why is Why.FORK else "some pull requests"
    return warning(
        "green-when-skipped",
        doubt.place,
        f"{whom} may skip {call}, and what is skipped counts as passed: {text}",
        "Remove the condition, or fail when it is false.",
    )


_RUN_ON_PULL_REQUESTS = "Run it on `pull_request` (GitLab: `merge_request_event`), with no key."


def missing_triggers(survey: Survey) -> Iterator[Finding]:
    """The events on which an eval runs."""
    gated = {use.call.trail for use in survey.gates}
    elsewhere: dict[object, list[Use]] = {}
    for use in survey.having(Role.EVAL):
        if use.call.trail not in gated:
            elsewhere.setdefault(use.call.trail, []).append(use)
    for uses in elsewhere.values():
        yield _not_on_pull_requests(uses, is_extra=bool(gated))
    for use in survey.gates:
        if not use.run.is_gitlab:
            yield from _merge_queue(survey, use)


def _not_on_pull_requests(uses: list[Use], *, is_extra: bool) -> Finding:
    """A paid or nightly run is fine if there is also a gate on pull requests."""
    call, first = f"`{uses[0].call}`", uses[0]
    events = sorted({use.run.event for use in uses if use.call.may_run})
    barred = [
        d for u in uses if u.run.event == PULL_REQUEST for d in u.doubts if d.why is Why.NEVER
    ]
    where = f"runs only on {', '.join(events)}" if events else "never runs"
    if is_extra:
        return note("not-gated", first.step, f"{call} {where}, so it cannot stop a merge", "")
    if TARGET in events:
        return warning(
            "pull-request-target",
            first.run.place,
            f"{call} runs on pull_request_target, which tests the default branch, not the change",
            _RUN_ON_PULL_REQUESTS,
        )
    if barred and not first.run.is_gitlab:
        message = f"{call} is skipped on pull requests, which counts as passed: `{barred[0].text}`"
        return warning("green-when-skipped", barred[0].place, message, _RUN_ON_PULL_REQUESTS)
    place = first.step if first.run.is_gitlab else first.run.place
    if "schedule" in events and "push" not in events:
        return warning(
            "schedule-only", place, f"{call} {where}, after the merge", _RUN_ON_PULL_REQUESTS
        )
    return warning(
        "no-pull-request", place, f"{call} {where}, not on pull requests", _RUN_ON_PULL_REQUESTS
    )


def _merge_queue(survey: Survey, gate: Use) -> Iterator[Finding]:
    queued = [
        use
        for use in survey.having(Role.EVAL)
        if use.run.event == MERGE_GROUP and use.call.place == gate.call.place
    ]
    if not queued:
        yield warning(
            "no-merge-group",
            gate.run.place,
            "the workflow does not list merge_group, so a merge queue would never get its check",
            "Add `merge_group:` under `on`. It does nothing until a queue is turned on.",
        )
    elif not gate.doubts and not any(use.call.may_run for use in queued):
        doubt = next(doubt for doubt in queued[0].doubts if doubt.why is Why.NEVER)
        yield warning(
            "green-when-skipped",
            doubt.place,
            f"a merge queue skips `{gate.call}`, which counts as passed: `{doubt.text}`",
            "Make the condition true on merge_group too.",
        )
