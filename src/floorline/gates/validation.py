"""`validated_by`: a judge's grades count only while it is known to agree with people."""

from collections.abc import Callable, Mapping

from floorline.errors import DataError, UsageError, listed, suggest
from floorline.gates.judgement import Judgement
from floorline.graders.registry import declared
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.settings import dotted
from floorline.model.suites import Project, Suite
from floorline.project.suites import load_suite

GateSuite = Callable[[Suite], Judgement]
Objection = tuple[str, str]
"""What is wrong with the validating suite, and the remedy."""


def validation_doubts(project: Project, suite: Suite, gate_suite: GateSuite) -> list[Finding]:
    """An error for each judge of the suite that its `validated_by` suite does not vouch for."""
    findings = []
    for key, spec in suite.grader.each().items():
        if not declared(spec.name).validator_options or not spec.options.get("validated_by"):
            continue
        validator = _validator(project, suite, str(spec.options["validated_by"]))
        if objection := _objection(project, suite, key, validator, gate_suite):
            problem, remedy = objection
            message = (
                f"{suite.name}: cannot be judged, its {f'judge {key}' if key else 'judge'} is not "
                f"validated: {validator.name} {problem}"
            )
            findings.append(
                Finding.unjudged("judge-not-validated", message, remedy, suite=suite.name)
            )
    return findings


def _validator(project: Project, suite: Suite, name: str) -> Suite:
    if name not in project.suites:
        raise UsageError(
            "unknown-suite",
            f'{suite.name}: validated_by names "{name}", which is not a suite',
            file=project.config.name,
            remedy=suggest(name, project.suites),
        )
    return project.suites[name]


def _objection(
    project: Project, suite: Suite, key: str, validator: Suite, gate_suite: GateSuite
) -> Objection | None:
    """If the validating suite has several judges, the one most like this suite's is used."""
    try:
        ours, theirs = (load_suite(project, one, None).grader.each() for one in (suite, validator))
    except DataError as error:
        return f"cannot be compared with it ({error})", error.remedy
    used = ours[key]
    differing = {
        name: _differences(used.identity(), measured.identity())
        for name, measured in theirs.items()
        if measured.name == used.name and measured.measures_agreement()
    }
    if not differing:
        return (
            "does not measure a judge against people's labels",
            f"Give {validator.name} the same judge grader as {suite.name}, with agreement = true.",
        )
    nearest = min(differing, key=lambda name: len(differing[name]))
    if differing[nearest]:
        return (
            f"measures another judge, which differs in {listed(differing[nearest], 10)}",
            f"Give the two graders the same settings, then: floorline record {validator.name} "
            f"--live",
        )
    return _not_shown(validator, f"{nearest}.kappa" if nearest else "kappa", gate_suite)


def _differences(ours: Mapping[str, object], theirs: Mapping[str, object]) -> list[str]:
    return sorted(key for key in {*ours, *theirs} if ours.get(key) != theirs.get(key))


def _not_shown(validator: Suite, metric: str, gate_suite: GateSuite) -> Objection | None:
    if not validator.gate:
        return "has gate = false", f"Remove gate = false from {validator.name}."
    judgement = gate_suite(validator)
    kappa = judgement.metrics.get(OVERALL, {}).get(metric)
    errors = [finding for finding in judgement.findings if finding.level == "error"]
    if kappa and kappa.value is None and judgement.evidence and judgement.evidence.worst[0].scored:
        return (
            "has no kappa: the labels and the judge give the same verdict on every case",
            "Add labelled cases until there are both passing and failing ones.",
        )
    if kappa and kappa.holds is False:
        return (
            f"has a kappa of {kappa.value:.3f}, below its floor of {kappa.floor:g}",
            "Read the cases on which the judge and the labels differ, and fix the criteria or "
            f"the model: floorline gate {validator.name}",
        )
    has_floor = kappa and kappa.holds and kappa.floor and kappa.floor > 0
    if errors and (has_floor or any(error.code != "gate-cannot-fail" for error in errors)):
        return f"does not pass ({listed(dict.fromkeys(e.code for e in errors))})", errors[0].remedy
    if not has_floor:
        return (
            "has no floor above 0 on kappa",
            f"Set one in floors.toml: {dotted([metric])} = 0.6 under "
            f'[suites."{validator.name}".overall].',
        )
    return None
