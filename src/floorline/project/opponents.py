"""The recorded answers that a pairwise judge compares new ones with."""

import contextlib
from collections.abc import Mapping, Sequence

from floorline.errors import FloorlineError, UsageError, suggest
from floorline.graders.base import OWN_BASELINE, Opponent
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, Record
from floorline.model.extra import NOT_STORED
from floorline.model.suites import Project, Suite
from floorline.project.base import find_base, likely_base
from floorline.project.baselines import has_baseline, load_baseline
from floorline.project.earlier import earlier
from floorline.project.redaction import redaction_of


def load_opponent(
    name: str, project: Project, suite: Suite, cases: Sequence[Case], inputs: Mapping[str, str]
) -> Opponent:
    """The first answer that the named baseline has to each case, where the input is the same.

    A suite's own baseline is taken from before this branch, or recording a worse system twice
    would set it against itself. Raises DataError for a baseline that was edited.
    """
    other = _suite_named(name, project, suite)
    if any(link.store == "scores" for link in project.chain(other)):
        raise UsageError(
            "bad-setting",
            f'{suite.name}: pairwise needs the answers of {other.name}, and store = "scores" keeps '
            "none",
            file=project.config.name,
            remedy="Drop `store`, and hide personal data with `redact`.",
        )
    is_own = other.name == suite.name
    baselines = [_before_the_branch(project, suite)] if is_own else []
    if has_baseline(project, other):
        baselines.append(load_baseline(project, other))
    answers = []
    for case in cases:
        known = (each for each in baselines if each and each.has_input(case.id, inputs[case.id]))
        if first := next(filter(None, (_first(each, case) for each in known)), None):
            answers.append((case, first))
    return Opponent(answers, is_own, redaction_of(project, [other]).text)


def _first(baseline: Baseline, case: Case) -> Record | None:
    records = (record for run in baseline.runs for record in run.records.get(case.id, ()))
    return next((record for record in records if record.output not in (None, NOT_STORED)), None)


def _before_the_branch(project: Project, suite: Suite) -> Baseline | None:
    """A base that cannot be read is the gate's to report."""
    with contextlib.suppress(FloorlineError):
        commit = find_base(project.root, None) or likely_base(project.root)
        then = earlier(project, commit) if commit else None
        if then and (sidecar := then.sidecar(suite.name)):
            return then.baseline(sidecar)
    return None


def _suite_named(name: str, project: Project, suite: Suite) -> Suite:
    if name == OWN_BASELINE:
        return suite
    for full in (f"{suite.family}/{name}", name):
        if full in project.suites:
            return project.suites[full]
    arms = [other.arm for other in project.suites.values() if other.family == suite.family]
    raise UsageError(
        "unknown-suite",
        f'{suite.name}: pairwise names "{name}", which is not "{OWN_BASELINE}", an arm or a suite',
        file=project.config.name,
        remedy=suggest(name, [OWN_BASELINE, *filter(None, arms), *project.suites]),
    )
