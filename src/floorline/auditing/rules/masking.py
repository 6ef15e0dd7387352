"""A check that runs, and whose failure leaves the job green."""

from collections.abc import Iterator

from floorline.auditing.harnesses.harness import Floors
from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import Caveat, Why
from floorline.model.findings import Finding


def findings(survey: Survey) -> Iterator[Finding]:
    for use in survey.checks:
        if use.harness.floors is not Floors.NONE or use.harness.project:
            yield from (_finding(use, loss) for loss in use.losses)


def _finding(use: Use, loss: Caveat) -> Finding:
    if loss.why is Why.ALLOWED:
        return warning(
            "continue-on-error",
            loss.place,
            f"`{loss.text}` keeps the job green when `{use.call}` fails",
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
