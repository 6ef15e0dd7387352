"""All that is decided before the first call, and every reason to refuse a search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.gates.graded import as_calibrated, grade
from floorline.gates.report import checked_suite
from floorline.metrics.metric import Metric
from floorline.model.cases import Case
from floorline.model.findings import Finding
from floorline.model.suites import Project, Suite
from floorline.project.baselines import fix_command
from floorline.project.selection import named
from floorline.project.suites import LoadedProject, LoadedSuite, known_metrics
from floorline.runs.executor import job_of
from floorline.runs.job import RunOptions
from floorline.runs.permission import require_live
from floorline.tools.optimize.budget import Calls
from floorline.tools.optimize.executor import calls_of
from floorline.tools.optimize.guards import Guard, neighbours
from floorline.tools.optimize.parts import Part, question, split
from floorline.tools.optimize.rule import FALSE_CLAIM, Rule, fewest_cases
from floorline.tools.optimize.scope import Scope
from floorline.tools.prove.probes import prove_suite

_ROOM = 3
"""A part is small when over a third of it must get better before any gain can show."""


@dataclass(frozen=True)
class Plan:
    """`final_suite` has the final part. `reserve` is what running it will cost."""

    suite: Suite
    final_suite: Suite
    scope: Scope
    parts: dict[Part, list[Case]]
    rule: Rule
    guards: list[Guard]
    reserve: Calls
    findings: list[Finding]


def one_suite(project: Project, name: str) -> Suite:
    found = named(project, [name])
    if len(found) > 1:
        raise UsageError(
            "unknown-suite",
            f'"{name}" has {len(found)} arms, and a search runs one',
            remedy=f"Name one of {listed((suite.name for suite in found), 20)}.",
        )
    return found[0]


def plan_of(
    loader: LoadedProject,
    options: RunOptions,
    suite: Suite,
    held: Suite | None,
    scope: Scope,
    metric: str | None,
    rounds: int,
) -> Plan:
    loaded = loader.load(suite)
    goal = _metric(loaded, metric)
    own = _judgeable(loader, loaded)
    final = None if held is None else _held_out(loader, loaded, held, goal)
    parts = split(loaded.cases, suite.slices, final)
    assert own.baseline is not None and own.baseline.sidecar.calibrated is not None
    calibration = as_calibrated(own.baseline.sidecar.calibrated, grade(loaded))
    rule = Rule.measured(goal, rounds, calibration, suite.confirm)
    others, findings = neighbours(loader, scope, {suite.name, (held or suite).name})
    guards = [own, *others]
    guards += [Guard.of(loader, held)] if held and held.gate and loader.load(held).limits else []
    for each in (held or suite, *(guard.loaded.suite for guard in guards)):
        _require_live(loader, options, each, suite)
    findings += _small_parts(suite, parts, rule)
    reserve = _reserve(loader, held or suite, parts["final"], guards, rule.runs)
    return Plan(suite, held or suite, scope, parts, rule, guards, reserve, findings)


def _metric(loaded: LoadedSuite, name: str | None) -> Metric:
    if not loaded.grader.has_cases:
        raise DataError(
            "cannot-optimize",
            "cannot be optimized: it has only totals, so no cases can be set aside to check a gain",
            remedy="Name a suite that has cases.",
        )
    name = name or next(iter(loaded.metrics))
    metric = loaded.metrics.get(name) or loaded.grader.metric(name)
    if metric is None:
        raise UsageError(
            "unknown-metric",
            f'{loaded.suite.name}: its grader has no metric "{name}"',
            remedy=suggest(name, known_metrics(loaded.grader)),
        )
    if metric.usage and not metric.is_mean:
        raise UsageError(
            "unknown-metric",
            f"{name} cannot be compared case by case, so it cannot be optimized",
            remedy="Give it a ceiling in floors.toml, and optimize another metric.",
        )
    loaded.metrics.setdefault(name, metric)
    return metric


def _judgeable(loader: LoadedProject, loaded: LoadedSuite) -> Guard:
    """The suite's own floors. Raises DataError where the loop's verdicts would mean nothing."""
    project, suite = loader.project, loaded.suite
    if suite.held_out or not project.source_of(suite).target.runs:
        why = (
            "it is held out"
            if suite.held_out
            else "its outputs are read from a file, so no edit can change them"
        )
        raise DataError(
            "cannot-optimize",
            f"cannot be optimized: {why}",
            remedy="Name a suite whose target runs. A held-out one goes to --held-out.",
        )
    if not loaded.has_measured_floors:
        raise DataError(
            "no-measured-floors",
            "has no measured floor, so a gain could not be told from noise",
            remedy=f"Run `{fix_command('calibrate', project, suite)}` first.",
        )
    checked_suite(loaded)
    guard = Guard.of(loader, suite)
    _, findings = prove_suite(loader, suite)
    if faults := [finding for finding in findings if finding.level == "error"]:
        raise DataError(
            "unproven-suite",
            "`prove` fails for it, so its scores cannot be trusted to pick a candidate",
            details=[f"{finding.code}: {finding.message}" for finding in faults[:10]],
            remedy=f"Fix what `floorline prove {suite.name}` reports.",
        )
    return guard


def _held_out(
    loader: LoadedProject, loaded: LoadedSuite, held: Suite, goal: Metric
) -> Sequence[Case]:
    theirs = loader.load(held)
    _metric(theirs, goal.name)
    asked = set(map(question, loaded.cases))
    if shared := [case.id for case in theirs.cases if question(case) in asked]:
        raise DataError(
            "held-out-overlap",
            f'the suite "{held.name}" has {counted(len(shared), "case")} of this one: '
            f"{listed(shared)}",
            remedy="A case that was tuned against is not held out. Replace it with a new one.",
        )
    if not loader.project.source_of(held).target.runs:
        raise DataError(
            "cannot-optimize",
            f'the outputs of "{held.name}" are read from a file, so no edit can change them',
            remedy="Give --held-out a suite that runs the same target.",
        )
    checked_suite(theirs)
    return theirs.cases


def _require_live(
    loader: LoadedProject, options: RunOptions, suite: Suite, optimized: Suite
) -> None:
    try:
        for link in loader.project.chain(suite):
            require_live(job_of(loader.load(link), options))
    except DataError as error:
        if suite is not optimized:
            error.details = (f"{suite.name} has to be run too, and it is live.", *error.details)
        raise


def _small_parts(suite: Suite, parts: dict[Part, list[Case]], rule: Rule) -> list[Finding]:
    if empty := [part for part, cases in parts.items() if not cases and part != "screen"]:
        raise DataError(
            "too-few-cases",
            f"has too few different cases to split: none is left for the {empty[0]} part",
            remedy="Add cases. A search needs a hundred or more to show a modest gain.",
        )
    needs: dict[Part, int] = {
        "selection": fewest_cases(rule.threshold),
        "final": fewest_cases(FALSE_CLAIM),
    }
    return [
        Finding.warning(
            "too-few-cases",
            f"{suite.name}: the {part} part has {counted(len(parts[part]), 'case')}, and no gain "
            f"shows until {fewest} of them get better",
            "Add cases, or expect only a very large gain to be found.",
            suite=suite.name,
        )
        for part, fewest in needs.items()
        if len(parts[part]) < _ROOM * fewest
    ]


def _reserve(
    loader: LoadedProject, suite: Suite, final: Sequence[Case], guards: Sequence[Guard], runs: int
) -> Calls:
    """Both versions on the final part, and the winner on any other suite that has those cases."""
    once = calls_of(loader.load(suite), len(final))
    calls = Counter({payer: 2 * runs * number for payer, number in once.items()})
    asked = set(map(question, final))
    for guard in guards:
        if guard.loaded.suite is not suite:
            theirs = calls_of(guard.loaded, len(guard.among(asked)))
            calls.update({payer: n for payer, n in theirs.items() if payer not in once})
    return calls
