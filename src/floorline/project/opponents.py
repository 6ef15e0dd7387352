"""The recorded answers that a pairwise judge sets new ones against."""

from collections.abc import Mapping, Sequence

from floorline.errors import UsageError, suggest
from floorline.graders.base import OWN_BASELINE, Opponent
from floorline.model.cases import Case
from floorline.model.suites import Project, Suite
from floorline.project.baselines import has_baseline, load_baseline


def load_opponent(
    name: str, project: Project, suite: Suite, cases: Sequence[Case], inputs: Mapping[str, str]
) -> Opponent:
    """The first answer that the named baseline has to each case, where the input is the same.

    Raises DataError for a baseline that was edited.
    """
    other, answers = _suite_named(name, project, suite), []
    if has_baseline(project, other):
        baseline = load_baseline(project, other)
        for case in cases:
            records = (record for run in baseline.runs for record in run.records.get(case.id, ()))
            first = next((record for record in records if record.output is not None), None)
            if first and baseline.has_input(case.id, inputs[case.id]):
                answers.append((case, first))
    return Opponent(answers, is_own=other.name == suite.name)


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
