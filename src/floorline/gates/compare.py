"""From two sides to the report of their comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.files import shown
from floorline.gates import paired as judging
from floorline.gates.casebook import Before, Casebook
from floorline.gates.evidence import Terms
from floorline.gates.freshness import standing
from floorline.gates.graded import Graded
from floorline.gates.judgement import Judgement, judge, judge_plan
from floorline.gates.report import announce_look, suite_report
from floorline.model.cases import Spend
from floorline.model.comparison import ChangedCase, Comparison
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import OVERALL
from floorline.model.report import CaseResult, Report, SuiteReport
from floorline.model.suites import Project, Suite
from floorline.model.text import figure
from floorline.project.baselines import fix_command, load_baseline
from floorline.project.config import StrPath
from floorline.project.fingerprints import made_by
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved
from floorline.project.selection import named
from floorline.project.suites import LoadedProject, LoadedSuite, own_metrics
from floorline.runs import plan
from floorline.runs.executor import Executor
from floorline.runs.offered import Offered
from floorline.runs.shards import merge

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


def judge_side(loaded: LoadedSuite, executor: Executor, side: Side, first_run: int) -> Judgement:
    """The side's health and grades. A file's runs take the numbers from `first_run` on."""
    if side.runs:
        return _of_target(loaded, executor)
    if side.path is None:
        return _of_baseline(loaded)
    # Another version of the target is what a comparison is for, so only the inputs must match.
    saved = [
        msgspec.structs.replace(run, fingerprint=made_by(loaded, ()))
        for run in side.saved
        if run.suite == loaded.suite.name
    ]
    runs = Offered(saved, [] if saved else [side.path]).runs(loaded)
    return judge_plan(plan.offered(loaded, runs, first_run), executor)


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


def _of_target(loaded: LoadedSuite, executor: Executor) -> Judgement:
    """As the gate does: a fresh run, or without `--live` a live suite's baseline, if not stale."""
    if loaded.payer is not None and not executor.options.live:
        files = standing(loaded, loaded.payer)
        assert files.replayed is not None
        return judge(loaded, files.replayed.runs, Terms(obstacles=files.obstacles()))
    notes = announce_look(loaded, "compare")
    return judge_plan(plan.fresh(loaded), executor).plus(notes)


def _of_baseline(loaded: LoadedSuite) -> Judgement:
    """The committed runs, however the target has changed since, on the inputs that they saw."""
    project, suite = loaded.project, loaded.suite
    baseline = load_baseline(project, suite, measured=loaded.has_measured_floors)
    newer = {case for case, now in loaded.inputs.items() if not baseline.has_input(case, now)}
    if not newer:
        return judge(loaded, baseline.runs)
    cases = [case for case in loaded.cases if case.id not in newer]
    known = replace(loaded, cases=cases, gold=msgspec.structs.replace(loaded.gold, cases=cases))
    warning = Finding.warning(
        "cases-not-compared",
        f"{suite.name}: the comparison leaves out {counted(len(newer), 'case')} added or "
        f"edited since the baseline: {listed(sorted(newer))}",
        f"`{fix_command('calibrate', project, suite)}` takes them into the baseline.",
        cases=sorted(newer)[:MOST_CASES],
    )
    return judge(known, baseline.runs).plus([warning])


_EXAMPLES = 20


def compare_sides(
    project: LoadedProject, executor: Executor, a: Side, b: Side, *, strict: bool
) -> Report:
    """Nothing is compared unless both sides are healthy."""
    suites = suite_of(a, b), suite_of(b, a)
    loaded = project.load(suites[0])
    _refuse_other_grading(loaded, project.load(suites[1]))
    first_run, findings, reports, graded = 1, [], {}, []
    for letter, side, suite in zip("AB", (a, b), suites, strict=True):
        try:
            judgement = judge_side(project.load(suite), executor, side, first_run)
        except DataError as error:
            judgement = Judgement([Finding.from_error(error, suite.name)])
        name = f"{letter} ({side.label})"
        findings += [_of_side(finding, name, suite.name) for finding in judgement.findings]
        if judgement.graded:
            first_run += len(judgement.graded.runs)
            reports[name] = _side_report(judgement, executor.spend(suite) if side.runs else None)
            graded += [] if judgement.has_errors else [judgement.graded]
    if len(graded) < 2:
        return Report.of("compare", findings, reports)
    old, new = _aligned(*graded)
    metrics = {name: loaded.metrics[name] for name in own_metrics(loaded.suite, loaded.grader)}
    compared = judging.compare(old.sample, new.sample, metrics)
    findings += judging.findings(compared, suites[1].name)
    report = Report.of("compare", findings, reports, strict=strict, summary=_summary(compared))
    examples = [
        *_examples("broken", compared.broken, old, new),
        *_examples("fixed", compared.fixed, old, new),
    ]
    comparison = Comparison(a.label, b.label, compared.fixed, compared.broken, examples)
    return msgspec.structs.replace(
        report,
        paired=compared.paired,
        deltas=compared.deltas,
        comparison=comparison,
        paired_cases=_paired_cases(compared, old, new),
    )


def _paired_cases(compared: judging.Compared, a: Graded, b: Graded) -> list[CaseResult]:
    """B's cases, set against A's. Here a case is broken only if it fails in every run of B."""
    broken = set(compared.broken)
    return [
        msgspec.structs.replace(case, change="flaky")
        if case.change == "broken" and case.id not in broken
        else case
        for case in Casebook(b, Before(a.sample, a.runs)).results()
    ]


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


def _of_side(finding: Finding, side: str, suite: str) -> Finding:
    message = f"{side}: {finding.message.removeprefix(f'{suite}: ')}"
    return msgspec.structs.replace(finding, suite=side, message=message)


def _side_report(judgement: Judgement, spend: Spend | None) -> SuiteReport:
    """Only the side's health and its totals."""
    whole = suite_report(judgement, spend=spend)
    cases = [case for case in whole.cases if case.state != "scored"]
    return msgspec.structs.replace(
        whole,
        metrics={OVERALL: whole.metrics[OVERALL]},
        confusion={},
        cases=cases,
        cases_left_out=max(0, whole.health.unjudged - len(cases)),
    )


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
