"""Finding a repo's rung: the highest that any one of its evals reaches."""

import itertools
from dataclasses import dataclass, field

from floorline.errors import listed
from floorline.model.findings import Finding
from floorline.model.tool_results import Evidence, RepoAudit
from floorline.tools.audit import rules
from floorline.tools.audit.evals.harness import Floors, Role
from floorline.tools.audit.evals.search import evals_in
from floorline.tools.audit.rules import note, warning
from floorline.tools.audit.survey import Survey, Use
from floorline.tools.audit.trace import PULL_REQUEST

_RULES = (
    rules.skipped_checks,
    rules.exposed_secrets,
    rules.wrong_inputs,
    rules.missing_triggers,
    rules.hidden_failures,
    rules.rewritten_baselines,
    rules.weak_floors,
    rules.unchecked_needs,
    rules.diffs_without_delete,
)
_OUTWARD = {
    Role.CHECKS_PUBLISHED: "checks the published file",
    Role.CHECKS_CLAIMS: "checks quoted figures",
}


@dataclass
class _RungResult:
    """How far one eval gets, and the step that it cannot take."""

    mechanism: int
    rung: int
    next_step: str
    evidence: list[Evidence] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def place(name: str, survey: Survey) -> RepoAudit:
    findings = survey.problems + [found for rule in _RULES for found in rule(survey)]
    commits_back = any(rules.baseline_commits(survey))
    # Who wins a tie: what reads real data, then what has the best floors.
    gates = sorted(survey.gates, key=lambda use: (not use.harness.has_data, -use.harness.floors))
    climbs = [_climb(survey, use, commits_back) for use in gates]
    best = max(climbs, key=lambda climb: (climb.rung, climb.mechanism), default=None) or _rung_zero(
        survey
    )
    if best is None:
        findings = [found for found in findings if found.code != "grader-test-only"]
        return RepoAudit(name, None, None, [], _distinct(findings))
    mechanism = max([best.mechanism, *(climb.mechanism for climb in climbs)])
    evidence = list(dict.fromkeys(best.evidence))
    findings = _distinct(findings + best.findings)
    return RepoAudit(name, best.rung, mechanism, evidence, findings, best.next_step or None)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """One of each kind at each place, however many events and matrix legs lead there."""
    found: dict[object, Finding] = {}
    for finding in findings:
        found.setdefault((finding.code, finding.file, finding.line), finding)
    return list(found.values())


def _rung_zero(survey: Survey) -> _RungResult | None:
    """No pull request runs an eval. None if the repo has none."""
    step = "Run the eval on every pull request, with no key."
    if uses := survey.having(Role.EVAL, Role.WRITES_BASELINE):
        return _RungResult(
            0, 0, step, [e for use in uses[:1] for e in _runs(use, "but no pull request does")]
        )
    evidence = list(itertools.islice(evals_in(survey.repo), 1))
    evidence += [
        e for use in survey.having(Role.GOLD_TEST)[:1] for e in _runs(use, "on the gold set")
    ]
    if not evidence:
        return None
    first = evidence[0]
    finding = Finding.warning(
        "eval-not-run",
        f"{first.file} {first.message}, but no CI job runs an eval",
        f"{step} `floorline init` writes the workflow.",
        file=first.file,
        line=first.line,
    )
    return _RungResult(0, 0, step, evidence, [finding])


def _runs(use: Use, how: str) -> list[Evidence]:
    """The step, then each script that leads from it to the command."""
    first, *rest = dict.fromkeys(use.call.trail)
    found = [Evidence(first.file, first.line, f"the job {use.job.name} runs `{use.call}` {how}")]
    return found + [Evidence(at.file, at.line, f"leads to `{use.call}`") for at in rest]


def _climb(survey: Survey, use: Use, commits_back: bool) -> _RungResult:
    if step := _short_of_one(survey, use):
        return _RungResult(0, 0, step, _runs(use, "on pull requests, with conditions"))
    climb = _RungResult(
        1, 1, "", _runs(use, "on every pull request, keyless") + use.harness.evidence
    )
    if step := _short_of_two(survey, use, commits_back):
        climb.next_step = step
        return climb
    if use.harness.is_origin_unseen:
        climb.findings.append(
            note(
                "floors-origin-unseen",
                use.step,
                f"the floors' origin cannot be seen: {use.harness.note}. They count as measured, "
                f"since the gate also reads {use.harness.sidecar}",
                "Write beside each floor a `measured` key with the value that it was set from.",
            )
        )
    outward = [_outward(survey, use, role) for role in _OUTWARD]
    climb.mechanism = 3 if use.harness.sidecar and all(outward) else 2
    if climb.mechanism == 3:
        climb.evidence.append(
            Evidence(use.harness.sidecar or "", 1, "the gate and the publisher read it")
        )
        for uses in outward:
            climb.evidence += _runs(uses[0], f"which {_OUTWARD[uses[0].harness.role]}")
    if _is_enforced(survey, [use], climb):
        is_all = climb.mechanism == 3 and all(_is_enforced(survey, uses, climb) for uses in outward)
        climb.rung = 3 if is_all else 2
    if climb.rung == 2 == climb.mechanism:
        climb.next_step = (
            "Commit what `floorline publish` writes, and add `floorline publish --check` and "
            "`floorline claims README.md` to the required job."
        )
    return climb


def _short_of_one(survey: Survey, use: Use) -> str:
    if rules.why_key_is_needed(use):
        return "Gate pull requests with no key, on an offline suite or on recorded runs."
    if use.doubts:
        return f"Run the eval on every pull request: see {use.doubts[0].place}."
    if rules.base_checkout(survey.repo, use):
        return "Check out the pull request, not its base."
    if rules.missing_inputs(survey.repo, use):
        return "Commit the eval's inputs, or fetch them in the job."
    return ""


def _short_of_two(survey: Survey, use: Use, commits_back: bool) -> str:
    if use.harness.floors is not Floors.MEASURED:
        return rules._CALIBRATE
    if use.losses:
        return f"Let the eval fail its job: see {use.losses[0].place}."
    if commits_back or rules.baseline_writer(survey, use):
        return "Stop CI from writing the baseline."
    if any(problem.level == "error" for problem in survey.problems):
        return "Fix the CI file that cannot be read: it might write the baseline."
    return ""


def _outward(survey: Survey, gate: Use, role: Role) -> list[Use]:
    """The checks of this kind, on the gate's own figures, that every pull request can fail."""
    return [
        use
        for use in survey.having(role, event=PULL_REQUEST)
        if use.harness.project == gate.harness.project
        and (
            use.harness.project
            or role is Role.CHECKS_CLAIMS
            or use.harness.sidecar == gate.harness.sidecar
        )
        and not (use.doubts or use.losses or rules.baseline_writer(survey, use))
    ]


def _is_enforced(survey: Survey, uses: list[Use], climb: _RungResult) -> bool:
    """Whether one of these blocks a merge when it fails. If none does, the reason is recorded."""
    for use in uses:
        if survey.protection and (names := survey.required(use.run, use.red)):
            if use.job not in survey.unguarded:
                climb.evidence.append(survey.protection.required[names[0]])
                return True
            climb.next_step = f"Require the jobs that {use.job.name} needs, or check their results."
            return False
    climb.findings.append(_not_required(survey, uses[0]))
    climb.next_step = climb.findings[-1].remedy
    return False


def _not_required(survey: Survey, use: Use) -> Finding:
    protection, name = survey.protection, use.red[-1].name
    require = (
        'Turn on "Pipelines must succeed"'
        if use.run.is_gitlab
        else f'Make "{name}" a required check'
    )
    if protection is None or protection.unknown:
        why = "; ".join(protection.unknown) if protection else "no protection settings were given"
        flags = "--protection FILE" if use.run.is_gitlab else "--github or --protection FILE"
        return note(
            "protection-unknown",
            use.job.place,
            f"it is unknown whether {name} is a required check: {why}",
            f"{require}, and show that with {flags}.",
        )
    others = f" (these are: {listed(protection.required)})" if protection.required else ""
    message = f"{name} is not a required check on {survey.repo.branch}{others}"
    return warning("not-required", use.job.place, message, f"{require}.")
