"""From two or more sides to the report of their comparison."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Literal

import msgspec

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.files import shown
from floorline.gates import paired as judging
from floorline.gates.casebook import Before, Casebook
from floorline.gates.evidence import Terms
from floorline.gates.freshness import standing
from floorline.gates.graded import Graded, mean
from floorline.gates.judgement import Judgement, judge, judge_plan
from floorline.gates.past import baseline_at, is_rerecorded
from floorline.gates.report import announce_look, suite_report
from floorline.metrics.metric import Metric
from floorline.model.baselines import Baseline
from floorline.model.cases import Spend
from floorline.model.comparison import ChangedCase, Comparison, Contender
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import OVERALL
from floorline.model.report import CaseResult, Report, SuiteReport
from floorline.model.suites import Project, Suite
from floorline.model.text import figure
from floorline.project.base import commit_of, find_base, likely_base
from floorline.project.baselines import fix_command, load_baseline
from floorline.project.config import StrPath
from floorline.project.earlier import earlier
from floorline.project.fingerprints import made_by
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved
from floorline.project.selection import named
from floorline.project.suites import LoadedProject, LoadedSuite, own_metrics
from floorline.runs import plan
from floorline.runs.executor import Executor
from floorline.runs.job import total
from floorline.runs.offered import Offered
from floorline.runs.shards import merge

BASELINE = "baseline"


@dataclass(frozen=True)
class Side:
    """A file (`path`, and `saved` if it holds saved runs), a suite to run, or else the baseline.

    With `commit`, the suite is run as that commit had it.

    `suites` are the suites that it could belong to.
    """

    label: str
    suites: Sequence[Suite]
    path: Path | None = None
    saved: list[SavedRun] = field(default_factory=list)
    runs: bool = False
    commit: str | None = None


def side_in_project(word: StrPath, project: Project, scope: Sequence[Suite]) -> Side:
    """Tries a suite or arm first, then a file (`./NAME` forces this), then a git ref."""
    if word == BASELINE:
        return Side(BASELINE, scope)
    found = [s for s in scope if word == s.arm] or [
        s for s in project.suites.values() if word == s.name
    ]
    if found:
        return Side(found[0].name if len(found) == 1 else str(word), found, runs=True)
    is_name = isinstance(word, str) and not Path(word).is_file()
    if is_name and (commit := commit_of(project.root, str(word))):
        return Side(str(word), scope, runs=True, commit=commit)
    if isinstance(word, str) and not Path(word).suffix and not Path(word).exists():
        raise UsageError(
            "unknown-side",
            f'"{word}" is not a file, an arm, a suite without arms or a git ref',
            remedy=suggest(word, [BASELINE, *(suite.arm or suite.name for suite in scope)]),
        )
    side = _file(word, project, scope)
    held = {run.suite for run in side.saved}
    theirs = [suite for suite in scope if suite.name in held]
    if held and not theirs:
        raise DataError(
            "foreign-run",
            f"contains runs of {listed(sorted(held))}, and none of {listed(s.name for s in scope)}",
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


def suite_of(side: Side, sides: Sequence[Side]) -> Suite:
    """A side that could belong to several suites takes the suite of the other sides.

    For plain files any arm will do, since only its cases and its grader are used.
    """
    choices = side.suites
    for other in sides:
        theirs = {suite.name for suite in other.suites}
        choices = [suite for suite in choices if suite.name in theirs] or choices
    is_plain = side.path is not None and not side.saved
    if len({(s.family, s.cases, repr(s.grader)) if is_plain else s.name for s in choices}) > 1:
        raise _ambiguous(side.label, [suite.name for suite in choices])
    return choices[0]


def judge_side(
    loaded: LoadedSuite, executor: Executor, side: Side, first_run: int, runs: int
) -> Judgement:
    """The side's health and grades. A file's runs take the numbers from `first_run` on."""
    if side.commit:
        return _of_commit(loaded, executor, side, runs)
    if side.runs:
        return _of_target(loaded, executor, runs)
    if side.path is None:
        baseline = load_baseline(loaded.project, loaded.suite, measured=loaded.has_measured_floors)
        return _of_recording(loaded, loaded, baseline)
    # Another version of the target is what a comparison is for, so only the inputs must match.
    saved = [
        msgspec.structs.replace(run, fingerprint=made_by(loaded, ()))
        for run in side.saved
        if run.suite == loaded.suite.name
    ]
    given = Offered(saved, [] if saved else [side.path]).runs(loaded)
    return judge_plan(plan.offered(loaded, given, first_run), executor)


def _file(word: StrPath, project: Project, suites: Sequence[Suite]) -> Side:
    path = project.root / word if str(word) in project.in_memory else Path(word).absolute()
    saved = merge(load_saved(path, project.root)) if is_saved_run(path) else []
    return Side(shown(path, project.root), suites, path, saved)


def _ambiguous(label: str, suites: Sequence[str]) -> UsageError:
    return UsageError(
        "ambiguous-side",
        f"{label} could belong to {listed(suites, 10)}",
        remedy="Name one with --suite, as in --suite NAME or --suite NAME/ARM, or give --cases.",
    )


def _of_target(loaded: LoadedSuite, executor: Executor, runs: int) -> Judgement:
    """As the gate does: a fresh run, or without `--live` a live suite's baseline, if not stale."""
    if loaded.payer is not None and not executor.options.live:
        files = standing(loaded, loaded.payer)
        assert files.replayed is not None
        return judge(loaded, files.replayed.runs, Terms(obstacles=files.obstacles()))
    notes = announce_look(loaded, "compare")
    return judge_plan(plan.fresh(loaded, _numbers(loaded, runs)), executor).plus(notes)


def _numbers(loaded: LoadedSuite, runs: int) -> range:
    """A file counts as one run, however many are asked for."""
    return range(runs if loaded.can_repeat else 1)


def _of_commit(loaded: LoadedSuite, executor: Executor, side: Side, runs: int) -> Judgement:
    """Fresh runs of the commit's target, or without `--live` a live suite's recording there."""
    assert side.commit is not None
    then = earlier(loaded.project, side.commit)
    if loaded.payer is not None and (not executor.options.live or not side.runs):
        baseline = baseline_at(then, loaded.payer.suite.name) if then else None
        if baseline is None:
            raise DataError(
                "no-recording",
                f"{side.commit[:12]} has no recording of {loaded.payer.suite.name}",
                remedy="Add --live to run it.",
            )
        return _of_recording(loaded, loaded.payer, baseline)
    from floorline.runs.commits import CommitExecutor

    notes = announce_look(loaded, "compare")
    with CommitExecutor(executor, loaded, side.commit, then.project if then else None) as old:
        made = [old.draw(number) for number in _numbers(loaded, runs)]
    return judge(loaded, made).plus(notes)


def _before_the_branch(side: Side, loaded: LoadedSuite) -> Side:
    """`baseline`, where the other side replays it: as the base has it, if that is another."""
    root = loaded.project.root
    commit = find_base(root, None) or likely_base(root)
    then = earlier(loaded.project, commit) if commit else None
    if commit is None or then is None or not is_rerecorded(then, loaded, loaded.suite.name):
        return side
    return replace(side, label=f"{BASELINE} at {commit[:12]}", commit=commit)


def _of_recording(loaded: LoadedSuite, recorded: LoadedSuite, baseline: Baseline) -> Judgement:
    """The committed runs, however the target has changed since, on the inputs that they saw."""
    project, suite = loaded.project, loaded.suite
    newer = {case for case, now in recorded.inputs.items() if not baseline.has_input(case, now)}
    if not newer:
        return judge(loaded, baseline.runs)
    cases = [case for case in loaded.cases if case.id not in newer]
    known = replace(loaded, cases=cases, gold=msgspec.structs.replace(loaded.gold, cases=cases))
    warning = Finding.warning(
        "cases-not-compared",
        f"{suite.name}: the comparison leaves out {counted(len(newer), 'case')} added or "
        f"edited since the baseline: {listed(sorted(newer))}",
        f"`{fix_command('calibrate', project, suite)}` adds them to the baseline.",
        cases=sorted(newer)[:MOST_CASES],
    )
    return judge(known, baseline.runs).plus([warning])


_EXAMPLES = 20


def compare_sides(
    project: LoadedProject, executor: Executor, sides: Sequence[Side], *, runs: int, strict: bool
) -> Report:
    """Each later side against the first. Nothing is compared unless all sides are healthy."""
    _check_counts(sides, runs)
    loads = [project.load(suite_of(side, sides)) for side in sides]
    for other in loads[1:]:
        _refuse_other_grading(loads[0], other)
    sides, findings = _apart(sides, loads, live=executor.options.live)
    first_run, reports, graded = runs, {}, []
    for letter, side, loaded in zip(ascii_uppercase, sides, loads, strict=False):
        before = len(executor.spends)
        try:
            judgement = judge_side(loaded, executor, side, first_run, runs)
        except DataError as error:
            judgement = Judgement([Finding.from_error(error, loaded.suite.name)])
        name = f"{letter} ({side.label})"
        findings += [_of_side(finding, name, loaded.suite.name) for finding in judgement.findings]
        if judgement.graded:
            first_run += len(judgement.graded.runs)
            spends = executor.spends[before:]
            reports[name] = _side_report(judgement, total(spends) if spends else None)
            graded += [] if judgement.has_errors else [judgement.graded]
    if len(graded) < len(sides):
        return Report.of("compare", findings, reports)
    pairs = [_aligned(graded[0], other) for other in graded[1:]]
    loaded = loads[0].measuring(pairs[0][0].runs)
    metrics = {name: loaded.metrics[name] for name in own_metrics(loaded.suite, loaded.grader)}
    results = [judging.compare(a.sample, b.sample, metrics, len(pairs)) for a, b in pairs]
    letters = ascii_uppercase[1 : len(sides)]
    for letter, other, result in zip(letters, loads[1:], results, strict=True):
        findings += judging.findings(result, other.suite.name, letter)
    summary = " ".join(filter(None, map(_summary, results, letters))) or None
    compared, (old, new) = results[0], pairs[0]
    examples = [
        *_examples("broken", compared.broken, old, new),
        *_examples("fixed", compared.fixed, old, new),
    ]
    table = _contenders(sides, graded, results, metrics)
    is_telling = len(sides) > 2 or runs > 1 or any(side.cost or side.tokens for side in table)
    labels = sides[0].label, sides[1].label
    return msgspec.structs.replace(
        Report.of("compare", findings, reports, strict=strict, summary=summary),
        paired=compared.paired,
        deltas=compared.deltas,
        comparison=Comparison(
            *labels, compared.fixed, compared.broken, examples, table if is_telling else []
        ),
        paired_cases=_paired_cases(compared, old, new),
    )


def _check_counts(sides: Sequence[Side], runs: int) -> None:
    if len(sides) > len(ascii_uppercase):
        raise UsageError(
            "bad-setting",
            f"{len(sides)} sides were given, and the limit is {len(ascii_uppercase)}",
            remedy="Compare them in groups, each with the same first side.",
        )
    if runs < 1 or (runs > 1 and not any(side.runs for side in sides)):
        raise UsageError(
            "bad-setting",
            f"--runs is {runs}" + (", and no side is run" if runs > 1 else ""),
            remedy="Give 1 or more, with a suite, an arm or a git ref as a side.",
        )


def _apart(
    sides: Sequence[Side], loads: Sequence[LoadedSuite], *, live: bool
) -> tuple[list[Side], list[Finding]]:
    """Without `--live` a live suite is its baseline, which must not be compared with itself."""
    replayed = {
        loaded.suite.name
        for side, loaded in zip(sides, loads, strict=True)
        if side.runs and not side.commit and loaded.payer is loaded and not live
    }
    found, notes = [], []
    for side, loaded in zip(sides, loads, strict=True):
        is_same = not side.runs and side.path is None and loaded.suite.name in replayed
        found.append(_before_the_branch(side, loaded) if is_same else side)
        if is_same and found[-1] is side:
            message = f"{loaded.suite.name}: both sides are its committed baseline"
            notes.append(Finding.note("same-recording", message, "Add --live to run the suite."))
    return found, notes


def _contenders(
    sides: Sequence[Side],
    graded: Sequence[Graded],
    results: Sequence[judging.Compared],
    metrics: Mapping[str, Metric],
) -> list[Contender]:
    table = []
    for letter, side, own, result in zip(
        ascii_uppercase, sides, graded, [None, *results], strict=False
    ):
        values = {
            name: mean(own.sample.values(OVERALL, metric))
            for name, metric in metrics.items()
            if not metric.usage
        }
        row = Contender(letter, side.label, len(own.runs), values, *_usage(own))
        if result:
            row.deltas, row.fixed, row.broken = result.deltas, result.fixed, result.broken
        table.append(row)
    return table


def _usage(graded: Graded) -> tuple[float | None, float | None, float | None]:
    """A call's mean cost and tokens, and its latency's 95th percentile, where all are known."""
    runs = (run.records.get(id, ()) for run in graded.runs for id in graded.sample.ids)
    records = [record for trials in runs for record in trials if record.output is not None]

    def known(values: list[float | None]) -> list[float]:
        return [] if None in values else sorted(value or 0.0 for value in values)

    costs, tokens = known([r.cost for r in records]), known([r.tokens for r in records])
    times = known([record.latency for record in records])
    return (
        math.fsum(costs) / len(costs) if costs else None,
        math.fsum(tokens) / len(tokens) if tokens else None,
        times[math.ceil(0.95 * len(times) - 1e-9) - 1] if times else None,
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


def _summary(compared: judging.Compared, side: str) -> str | None:
    overall = compared.deltas.get(OVERALL, {})
    tested = [(name, delta) for name, delta in overall.items() if delta.p_adjusted is not None]
    if not tested:
        return None
    name, delta = tested[0]
    outcomes = {d.outcome for row in compared.deltas.values() for d in row.values()}
    verdict = (
        f"{side} is {delta.outcome} beyond chance" if delta.outcome else "That is within chance"
    )
    if "worse" in outcomes and delta.outcome != "worse":
        verdict += f", but {side} is worse in a slice or on another metric"
    if delta.could_miss:
        verdict += f". A drop of up to {figure(delta.could_miss)} could have been missed"
    changes = f"{len(compared.fixed):,} fixed, {len(compared.broken):,} broken"
    if (delta.up, delta.down) != (len(compared.fixed), len(compared.broken)):
        changes = f"{delta.up:,} rose, {delta.down:,} fell"
    return (
        f"{'On' if side == 'B' else f'For {side}, on'} "
        f"{counted(compared.paired, 'paired case')}, {name} goes from "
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
