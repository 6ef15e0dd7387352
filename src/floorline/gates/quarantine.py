"""Cases that are run and shown, and stay out of the verdict until a date."""

import shlex
from collections.abc import Collection

from floorline.errors import counted
from floorline.gates.evidence import Evidence
from floorline.metrics.common import trials_of
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Floors, Quarantine, Waiver
from floorline.project.floors_file import today
from floorline.project.suites import LoadedProject

_MOST_NAMED = 5


def as_waiver(quarantine: Quarantine, suite: str) -> Waiver:
    """A quarantine needs no separate waiver, and every report shows it as one."""
    return Waiver(
        suite=suite,
        what=f"case {quarantine.case} in quarantine",
        old="judged",
        new=f"left out until {quarantine.until}",
        reason=quarantine.reason,
    )


def quarantines_outside(suites: LoadedProject, judged: Collection[str]) -> list[Waiver]:
    """Those of the other suites, or a pull request could add one that its own gate never shows."""
    return [
        as_waiver(each, suite.name)
        for suite in suites.project.suites.values()
        for each in suites.floors.quarantines
        if suite.name not in judged
        and each.suite in (suite.name, suite.family)
        and each.until >= today()
    ]


def quarantine_notes(floors: Floors, evidence: Evidence) -> list[Finding]:
    """Those that have expired, or that the case no longer needs."""
    suite, graded = evidence.loaded.suite, evidence.graded
    own = {q.case: q for q in floors.quarantines if q.suite in (suite.name, suite.family)}
    if not own:
        return []
    passes = {
        case.id: all(grades[at].ok for grades in graded.grades)
        for at, case in enumerate(graded.cases)
        if case.id in own
    }
    notes = []
    for case, each in own.items():
        end = f"`floorline quarantine {each.suite} {shlex.quote(case)} --lift`"
        if each.until < today():
            message = f"the quarantine of {case} ended on {each.until}, so the case counts again"
            code, remedy = "quarantine-expired", f"Renew it, or remove it with {end}."
        elif passes.get(case):
            runs = "this run" if len(graded.runs) == 1 else f"all {len(graded.runs)} runs"
            message = f"{case} is in quarantine, and passed in {runs}"
            code, remedy = "quarantine-passing", f"If it is fixed, end the quarantine with {end}."
        else:
            continue
        notes.append(Finding.note(code, f"{suite.name}: {message}", remedy, cases=[case]))
    return notes


def flaky_notes(evidence: Evidence) -> list[Finding]:
    """The cases that most often both pass and fail, among these runs or the baseline's."""
    sides = [graded for graded in (evidence.graded, evidence.terms.earlier) if graded]
    counts: dict[str, tuple[int, int]] = {}
    for graded in sides:
        runs = graded.sample.runs
        if evidence.loaded.suite.trials == 1 and all(run == runs[0] for run in runs[1:]):
            continue
        for case, *did in zip(graded.sample.ids, *runs, strict=True):
            passed, tried = map(sum, zip(*map(trials_of, did), strict=True))
            if 0 < passed < tried and tried > counts.get(case, (0, 0))[1]:
                counts[case] = passed, tried
    flaky = sorted(counts, key=lambda case: abs(counts[case][0] / counts[case][1] - 0.5))
    flaky = [case for case in flaky if case not in evidence.terms.quarantined]
    if not flaky:
        return []
    suite = evidence.loaded.suite.name
    named = ("{} passed {} of {}".format(case, *counts[case]) for case in flaky[:_MOST_NAMED])
    return [
        Finding.note(
            "flaky-cases",
            f"{suite}: {counted(len(flaky), 'case')} both passed and failed. The flakiest: "
            + ", ".join(named),
            "If one blocks good changes while you fix it: "
            f"floorline quarantine {suite} CASE --reason TEXT --until DATE",
            cases=flaky[:MOST_CASES],
        )
    ]
