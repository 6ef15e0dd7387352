"""A check that only some pull requests run."""

from collections.abc import Iterator

from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import Caveat, Why
from floorline.model.findings import Finding


def findings(survey: Survey) -> Iterator[Finding]:
    certain = {use.call.trail for use in survey.checks if not use.doubts}
    for use in survey.checks:
        if use.call.trail not in certain or use.harness.doubts:  # another leg may always run it
            yield from (_finding(use, doubt) for doubt in use.doubts)


def _finding(use: Use, doubt: Caveat) -> Finding:
    call, text = f"`{use.call}`", f"`{doubt.text}`"
    match doubt.why:
        case Why.KEY:
            return warning(
                "green-without-key",
                doubt.place,
                f"{call} is skipped and green when the secret is unset, as on a fork: {text}",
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
                "Let it run unasked on each commit. If pull requests merge into another branch "
                "than the default one, name it with --branch.",
            )
    whom = "pull requests from forks" if doubt.why is Why.FORK else "some pull requests"
    return warning(
        "green-when-skipped",
        doubt.place,
        f"{whom} may skip {call}, and what is skipped counts as passed: {text}",
        "Remove the condition, or fail when it does not hold.",
    )
