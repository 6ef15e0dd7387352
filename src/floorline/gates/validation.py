"""`validated_by`: a judge's grades count only while it is known to agree with people."""

from collections.abc import Callable

from floorline.errors import DataError, UsageError, listed, suggest
from floorline.gates.judgement import Judgement
from floorline.graders.registry import declared
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.suites import Project, Suite
from floorline.project.suites import load_suite

GateSuite = Callable[[Suite], Judgement]
Objection = tuple[str, str]
"""What is wrong with the validating suite, and the remedy."""


def validation_doubts(project: Project, suite: Suite, gate_suite: GateSuite) -> list[Finding]:
    """An error if the suite has a judge that its `validated_by` suite does not vouch for."""
    can_be_validated = declared(suite.grader.name).validator_options
    if not can_be_validated or not suite.grader.options.get("validated_by"):
        return []
    validator = _validator(project, suite)
    objection = _other_judge(project, suite, validator) or _not_shown(validator, gate_suite)
    if objection is None:
        return []
    problem, remedy = objection
    message = (
        f"{suite.name}: cannot be judged, its judge is not validated: {validator.name} {problem}"
    )
    return [Finding.unjudged("judge-not-validated", message, remedy, suite=suite.name)]


def _validator(project: Project, suite: Suite) -> Suite:
    name = str(suite.grader.options["validated_by"])
    if name not in project.suites:
        raise UsageError(
            "unknown-suite",
            f'{suite.name}: validated_by names "{name}", which is not a suite',
            file=project.config.name,
            remedy=suggest(name, project.suites),
        )
    return project.suites[name]


def _other_judge(project: Project, suite: Suite, validator: Suite) -> Objection | None:

    try:
        used, measured = (load_suite(project, each, None).grader for each in (suite, validator))
    except DataError as error:
        return f"cannot be compared with it ({error})", error.remedy
    if used.name != measured.name or not measured.measures_agreement():
        return (
            "does not measure a judge against people's labels",
            f"Give {validator.name} the same judge grader as {suite.name}, with agreement = true.",
        )
    ours, theirs = used.identity(), measured.identity()
    differing = sorted(
        key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)
    )
    if differing:
        return (
            f"measures another judge, which differs in {listed(differing, 10)}",
            f"Make the two graders alike, then: floorline record {validator.name} --live",
        )
    return None


def _not_shown(validator: Suite, gate_suite: GateSuite) -> Objection | None:
    if not validator.gate:
        return "has gate = false", f"Remove gate = false from {validator.name}."
    judgement = gate_suite(validator)
    kappa = judgement.metrics.get(OVERALL, {}).get("kappa")
    errors = [finding for finding in judgement.findings if finding.level == "error"]
    if kappa and kappa.value is None and judgement.evidence and judgement.evidence.worst[0].scored:
        return (
            "has no kappa: the labels and the judge give one and the same verdict on every case",
            "Add labelled cases until there are both passing and failing ones.",
        )
    if kappa and kappa.holds is False:
        return (
            f"has a kappa of {kappa.value:.3f}, below its floor of {kappa.floor:g}",
            "Read the cases on which the judge and the labels differ, and mend the criteria or "
            f"the model: floorline gate {validator.name}",
        )
    if errors:
        return f"does not pass ({listed(dict.fromkeys(e.code for e in errors))})", errors[0].remedy
    if not (kappa and kappa.holds and kappa.floor and kappa.floor > 0):
        return (
            "has no floor above 0 on kappa",
            f'Set one in floors.toml: kappa = 0.6 under [suites."{validator.name}".overall].',
        )
    return None
