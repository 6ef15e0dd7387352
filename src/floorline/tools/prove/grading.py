"""Whether the grader and the floors accept right answers, and the grader rejects wrong ones."""

from collections.abc import Sequence

from floorline.errors import counted, listed
from floorline.gates.judgement import Judgement
from floorline.gates.limits import measured_side
from floorline.graders.base import Grader
from floorline.graders.custom import Custom
from floorline.graders.support.values import shown
from floorline.model.findings import About, Finding
from floorline.tools.prove.answers import Answer, CaseAnswers, defines
from floorline.tools.prove.results import MOST_IDS, ProbeResult, errors, failed, gist, held, untried
from floorline.tools.prove.simulation import SimulatedGate

_RIGHT, _WRONG = "right answers", "wrong answers"


_Examples = Sequence[tuple[CaseAnswers, Answer]]


def right_answers_pass(
    gate: SimulatedGate, sheets: Sequence[CaseAnswers], judgement: Judgement
) -> ProbeResult:
    """`judgement` is that of the right answers. A ceiling on quality may stop a perfect run."""
    name, grader = gate.suite.name, gate.bare.grader
    short = [(sheet, sheet.right) for sheet in sheets if _falls_short(grader, sheet)]
    scored = counted(sum(sheet.is_scored for sheet in sheets), "case")
    remarks = [f for f in judgement.findings if f.level != "error"]
    if short:
        said = f"no right answer scores perfectly on {counted(len(short), 'case')}"
        remedy = _how_to_give_right_answers(grader)
        if not any(sheet.is_borrowed and sheet.right.is_perfect for sheet in sheets):
            rejected = Finding.worse("ideal-rejected", f"{name}: {said}", remedy, **_about(short))
            return failed(_RIGHT, said, rejected)
        remarks.append(Finding.warning("no-ideal", f"{name}: {said}", remedy, **_about(short)))
    if obstacles := errors(judgement.findings, "cannot_judge"):
        return untried(_RIGHT, gist(obstacles[0]), *obstacles)
    if below := [f for f in judgement.findings if _is_out_of_reach(f, gate)]:
        return failed(_RIGHT, gist(below[0]), *map(_unreachable, below))
    best = "the best known" if short else "full"
    return held(_RIGHT, f"{best} marks on {scored}", *remarks)


def _is_out_of_reach(finding: Finding, gate: SimulatedGate) -> bool:
    metric = gate.loaded.metrics.get(finding.metric or "")
    return metric is not None and finding.code == measured_side(metric).missed_code


def _falls_short(grader: Grader, sheet: CaseAnswers) -> bool:
    """Where no answer is wrong, as for a query with nothing relevant, any score is the best.

    A case that the grader declines to score is a matter of health, but a crash is not.
    """
    grade = sheet.right.grade
    if sheet.is_scored:
        return not sheet.right.is_perfect and (bool(sheet.tried) or isinstance(grader, Custom))
    return grade.state != "unscorable" or (isinstance(grader, Custom) and is_crash(sheet.right))


def is_crash(answer: Answer) -> bool:
    return answer.grade.reason.startswith("the grader raised")


def _how_to_give_right_answers(grader: Grader) -> str:
    if defines(grader, "ideal"):
        return "Fix the grader or its ideal(case): they disagree on what is right."
    if isinstance(grader, Custom):
        return (
            "The gold was tried as the answer. Fix the grader, or if the gold is not an answer, "
            "give the grader an ideal(case) that returns one."
        )
    example = " If they can, give an `example` that passes." if grader.name == "checks" else ""
    return f"See whether the rules in the gold can all be met at once.{example}"


def _unreachable(below: Finding) -> Finding:
    return Finding.worse(
        "floor-unreachable",
        f"{below.suite}: with every answer right, {gist(below)}",
        "No system can pass. Measure the floor with `floorline calibrate`, or set it on another "
        "metric.",
        slice=below.slice,
        metric=below.metric,
    )


def wrong_answers_lose(gate: SimulatedGate, sheets: Sequence[CaseAnswers]) -> ProbeResult:
    name, grader = gate.suite.name, gate.bare.grader
    scored = [sheet for sheet in sheets if sheet.is_scored]
    others = [(s, answer) for s in scored for answer in s.tried if not s.loses(answer)]
    accepted = [(sheet, answer) for sheet, answer in others if answer.grade.state == "scored"]
    crashes = [(sheet, answer) for sheet, answer in others if is_crash(answer)]
    safe = [sheet for sheet in scored if not sheet.wrong]
    if len(safe) == len(scored):
        said = "no wrong answer is scored lower than a right one"
        about = _about(crashes or accepted)
        remedy = "Make it score a wrong answer low. " + (
            "A crash does not fail the case: it leaves it without a score."
            if crashes
            else "If those tried are not wrong, give it a corrupt(case) that returns some."
        )
        finding = Finding.worse("grader-cannot-fail", f"{name}: {said}", remedy, **about)
        return failed(_WRONG, said, finding)
    if accepted and defines(grader, "corrupt"):
        said = f"the grader gives full marks to {counted(len(accepted), 'answer')} it calls wrong"
        remedy = "Fix the grader or its corrupt(case): they disagree on what is wrong."
        finding = Finding.worse("corrupt-accepted", f"{name}: {said}", remedy, **_about(accepted))
        return failed(_WRONG, said, finding)
    said = f"lose on {len(scored) - len(safe):,} of {counted(len(scored), 'case')}"
    return held(_WRONG, said, *_cannot_fail(name, safe), *_crashing(name, crashes))


def _cannot_fail(suite: str, safe: Sequence[CaseAnswers]) -> list[Finding]:
    ids = [sheet.case.id for sheet in safe]
    message = (
        f"{suite}: every answer gets the same score on {counted(len(ids), 'case')}: {listed(ids)}"
    )
    remedy = "They add the same to every system's score. Give them gold that a wrong answer fails."
    return [Finding.note("case-cannot-fail", message, remedy, cases=ids[:MOST_IDS])] if ids else []


def _crashing(suite: str, crashes: _Examples) -> list[Finding]:
    message = f"{suite}: the grader crashes on {counted(len(crashes), 'wrong answer')}"
    remedy = "Score a malformed answer as wrong. A crash leaves the case out of the metrics."
    return (
        [Finding.warning("grader-crashes", message, remedy, **_about(crashes))] if crashes else []
    )


def _about(examples: _Examples) -> About:
    details = [
        f"{sheet.case.id}: {shown(answer.record.output)}: "
        + (answer.grade.reason or f"the score is {answer.grade.score or 0:g}")
        for sheet, answer in examples[:3]
    ]
    ids = list(dict.fromkeys(sheet.case.id for sheet, _ in examples))
    return About(details=details, cases=ids[:MOST_IDS])
