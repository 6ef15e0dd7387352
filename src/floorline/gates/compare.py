"""From two sides to the report of their comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.files import shown
from floorline.gates import paired as judging
from floorline.gates.graded import Graded
from floorline.gates.judgement import Outcome, Terms, assess
from floorline.gates.scenarios import announce_look
from floorline.gates.suite import standing
from floorline.model.comparison import ChangedCase, Comparison
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.suites import Project, Suite
from floorline.model.text import figure
from floorline.project.baselines import fix_command, load_baseline
from floorline.project.config import StrPath
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved
from floorline.project.selection import named
from floorline.project.suites import LoadedSuite, own_metrics
from floorline.runs.offered import Offered
from floorline.runs.plan import Supply
from floorline.runs.shards import merge

# What the two words given to `compare` stand for, and the runs behind each.

BASELINE = "baseline"


@dataclass(frozen=True)
class Side:
    """A file (`path`, and `saved` if it holds saved runs), a suite to run, or else the baseline.

    `suites` are the suites that it could belong to.
    """

    label: str
    suites: Sequence[Suite]
    path: Path | None = None
    saved: list[SavedRun] = field(default_factory=list)
    runs: bool = False


def side_in_project(word: StrPath, project: Project, scope: Sequence[Suite]) -> Side:
    """A name comes before a file of that name, which `./NAME` reaches."""
    if word == BASELINE:
        return Side(BASELINE, scope)
    found = [s for s in scope if word == s.arm] or [
        s for s in project.suites.values() if word == s.name
    ]
    if found:
        return Side(found[0].name if len(found) == 1 else str(word), found, runs=True)
    if isinstance(word, str) and not Path(word).suffix and not Path(word).exists():
        raise UsageError(
            "unknown-side",
            f'"{word}" is not a file, an arm or a suite without arms',
            remedy=suggest(word, [BASELINE, *(suite.arm or suite.name for suite in scope)]),
        )
    side = _file(word, project, scope)
    held = {run.suite for run in side.saved}
    theirs = [suite for suite in scope if suite.name in held]
    if held and not theirs:
        raise DataError(
            "foreign-run",
            f"holds runs of {listed(sorted(held))}, and none of {listed(s.name for s in scope)}",
            file=side.label,
            remedy="Give runs that were saved from the suite to be compared.",
        )
    return Side(side.label, theirs or scope, side.path, side.saved)


def side_of_file(word: StrPath, project: Project, suite: Suite) -> Side:
    """With no config, a saved run is only outputs: nothing else of it can be checked."""
    side = _file(word, project, [suite])
    if len(held := {run.suite for run in side.saved}) > 1:
        raise _ambiguous(side.label, sorted(held))
    saved = [msgspec.structs.replace(run, suite=suite.name, inputs={}) for run in side.saved]
    return Side(side.label, [suite], side.path, saved)


def scope_of(project: Project, suite: str | None) -> list[Suite]:
    return named(project, [suite]) if suite else list(project.suites.values())


def suite_of(side: Side, other: Side) -> Suite:
    """A side that could belong to several suites takes the one that the other side settles.

    For plain files any arm will do, since only its cases and its grader are used.
    """
    theirs = {suite.name for suite in other.suites}
    choices = [suite for suite in side.suites if suite.name in theirs] or side.suites
    is_plain = side.path is not None and not side.saved
    if len({(s.family, s.cases, repr(s.grader)) if is_plain else s.name for s in choices}) > 1:
        raise _ambiguous(side.label, [suite.name for suite in choices])
    return choices[0]


def assess_side(supply: Supply, side: Side, suite: Suite, first_run: int) -> Outcome:
    """The side's health and grades. A file's runs take the numbers from `first_run` on."""
    if side.runs:
        return _of_target(supply, suite)
    if side.path is None:
        return _of_baseline(supply, suite)
    # Another version of the target is what a comparison is for, so only the inputs must match.
    now = supply.fingerprint(suite)
    saved = [
        msgspec.structs.replace(r, fingerprint=now) for r in side.saved if r.suite == suite.name
    ]
    supply.offered = Offered(saved, [] if saved else [side.path])
    return assess(supply.loaded(suite), supply.given(suite, first_run))


def _file(word: StrPath, project: Project, suites: Sequence[Suite]) -> Side:
    path = Path(word).absolute()
    saved = merge(load_saved(path, project.root)) if is_saved_run(path) else []
    return Side(shown(path, project.root), suites, path, saved)


def _ambiguous(label: str, suites: Sequence[str]) -> UsageError:
    return UsageError(
        "ambiguous-side",
        f"{label} could belong to {listed(suites, 10)}",
        remedy="Name one with --suite, as in --suite NAME or --suite NAME/ARM, or give --cases.",
    )


def _of_target(supply: Supply, suite: Suite) -> Outcome:
    """As the gate does: a fresh run, or without `--live` a live suite's baseline, if not stale."""
    loaded, payer = supply.loaded(suite), supply.payer(suite)
    if payer is not None and not supply.options.live:
        files = standing(supply, suite, payer)
        assert files.replayed is not None
        return assess(loaded, files.replayed.runs, Terms(obstacles=files.obstacles(())))
    notes = announce_look(supply, suite, "compare")
    outcome = assess(loaded, [supply.run(suite)])
    outcome.findings += notes
    return outcome


def _of_baseline(supply: Supply, suite: Suite) -> Outcome:
    """The committed runs, however the target has changed since, on the inputs that they saw."""
    loaded = supply.loaded(suite)
    baseline = load_baseline(supply.project, suite, measured=loaded.has_measured_floors)
    newer = {case for case, now in loaded.inputs.items() if baseline.inputs.get(case) != now}
    if not newer:
        return assess(loaded, baseline.runs)
    cases = [case for case in loaded.cases if case.id not in newer]
    known = replace(loaded, cases=cases, gold=msgspec.structs.replace(loaded.gold, cases=cases))
    outcome = assess(known, baseline.runs)
    outcome.findings.append(
        Finding.warning(
            "cases-not-compared",
            f"{suite.name}: the comparison leaves out {counted(len(newer), 'case')} added or "
            f"edited since the baseline: {listed(sorted(newer))}",
            f"`{fix_command('calibrate', supply.project, suite)}` takes them into the baseline.",
            cases=sorted(newer)[:100],
        )
    )
    return outcome


_EXAMPLES = 20


def compare_sides(supply: Supply, a: Side, b: Side, *, strict: bool) -> Report:
    """Nothing is compared unless both sides are healthy."""
    suites = suite_of(a, b), suite_of(b, a)
    loaded = supply.loaded(suites[0])
    _refuse_other_grading(loaded, supply.loaded(suites[1]))
    first_run, outcomes = 1, {}
    for letter, side, suite in zip("AB", (a, b), suites, strict=True):
        try:
            outcome = assess_side(supply, side, suite, first_run)
        except DataError as error:
            outcome = Outcome([Finding.from_error(error, suite.name)])
        first_run += len(outcome.graded.runs) if outcome.graded else 0
        name = f"{letter} ({side.label})"
        outcomes[name] = _as_side(outcome, name, suite.name)
        if outcome.report is not None and side.runs:
            outcome.report.spend = supply.spend(suite)
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    reports = {name: outcome.report for name, outcome in outcomes.items() if outcome.report}
    graded = [o.graded for o in outcomes.values() if o.graded and not o.has_errors]
    if len(graded) < 2:
        return Report.of("compare", findings, reports)
    old, new = _aligned(*graded)
    metrics = {name: loaded.metrics[name] for name in own_metrics(loaded.suite, loaded.grader)}
    compared = judging.compare(old.sample, new.sample, metrics)
    findings += judging.findings(compared, suites[1].name)
    report = Report.of("compare", findings, reports, strict=strict, summary=_summary(compared))
    report.paired, report.deltas = compared.paired, compared.deltas
    examples = [
        *_examples("broken", compared.broken, old, new),
        *_examples("fixed", compared.fixed, old, new),
    ]
    report.comparison = Comparison(a.label, b.label, compared.fixed, compared.broken, examples)
    return report


def _refuse_other_grading(a: LoadedSuite, b: LoadedSuite) -> None:
    if a is b:
        return
    gold = {case.id: a.grader.gold(case) for case in a.cases}
    other = [c.id for c in b.cases if c.id in gold and gold[c.id] != b.grader.gold(c)]
    if other or a.grader_fingerprint != b.grader_fingerprint:
        what = f"gold ({listed(other)})" if other else "grader"
        raise DataError(
            "graded-differently",
            f"{a.suite.name} and {b.suite.name} differ in their {what}",
            remedy="Compare suites or arms that share their cases and their grader.",
        )


def _as_side(outcome: Outcome, name: str, suite: str) -> Outcome:
    """Findings name the side. A healthy side's report is cut down to its health and its totals."""
    outcome.findings = [
        msgspec.structs.replace(
            finding, suite=name, message=f"{name}: {finding.message.removeprefix(f'{suite}: ')}"
        )
        for finding in outcome.findings
    ]
    if (report := outcome.report) is not None:
        report.metrics, report.confusion = {OVERALL: report.metrics[OVERALL]}, {}
        report.cases = [case for case in report.cases if case.state != "scored"]
        report.cases_left_out = max(0, report.health.unjudged - len(report.cases))
    return outcome


def _aligned(a: Graded, b: Graded) -> tuple[Graded, Graded]:
    """Both on the cases that both have. Cases are sorted by id, so their places then agree."""
    shared = {case.id for case in a.cases} & {case.id for case in b.cases}
    return a.only(shared), b.only(shared)


def _summary(compared: judging.Compared) -> str | None:
    overall = compared.deltas.get(OVERALL, {})
    tested = [(name, delta) for name, delta in overall.items() if delta.p_adjusted is not None]
    if not tested:
        return None
    name, delta = tested[0]
    outcomes = {d.outcome for row in compared.deltas.values() for d in row.values()}
    verdict = f"B is {delta.outcome} beyond chance" if delta.outcome else "That is within chance"
    if "worse" in outcomes and delta.outcome != "worse":
        verdict += ", but B is worse in a slice or on another metric"
    changes = f"{len(compared.fixed):,} fixed, {len(compared.broken):,} broken"
    if (delta.up, delta.down) != (len(compared.fixed), len(compared.broken)):
        changes = f"{delta.up:,} rose, {delta.down:,} fell"
    return (
        f"On {counted(compared.paired, 'paired case')}, {name} goes from "
        f"{figure(delta.a, delta.b)} to {figure(delta.b, delta.a)}: {changes}, "
        f"p {judging.p_figure(delta.p or 0.0)}. {verdict}."
    )


def _examples(
    change: Literal["fixed", "broken"], ids: Sequence[str], a: Graded, b: Graded
) -> Iterator[ChangedCase]:
    wanted = set(ids[:_EXAMPLES])
    for at, case in enumerate(a.cases):
        if case.id in wanted:
            yield ChangedCase(case.id, change, case.expected, _output(a, at), _output(b, at))


def _output(graded: Graded, at: int) -> object:
    runs = (run.records.get(graded.cases[at].id) for run in graded.runs)
    return next((trials[0].output for trials in runs if trials and not trials[0].error), None)
