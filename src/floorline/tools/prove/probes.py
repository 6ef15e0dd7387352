"""All the probes of one suite that need no target."""

import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.files import write_whole, writing
from floorline.gates.freshness import standing
from floorline.gates.judgement import Judgement
from floorline.gates.report import checked_suite
from floorline.graders.base import Grader, apply
from floorline.graders.custom import Custom
from floorline.graders.support.values import as_text, shown
from floorline.graders.trajectory import Specimen
from floorline.graders.value import Value
from floorline.model.baselines import Baseline, Fingerprints, Sidecar
from floorline.model.cases import Case, Origin, Record
from floorline.model.extra import CommandRun, extra_of
from floorline.model.findings import About, Finding
from floorline.model.floors import OVERALL
from floorline.model.report import Health
from floorline.model.suites import Suite
from floorline.model.targets import AgentSpec, OutputsSpec
from floorline.model.text import figure, limit_figure
from floorline.model.tool_results import Breach, Proof
from floorline.project import baselines
from floorline.project.baselines import fix_command
from floorline.project.collector import paused
from floorline.project.suites import LoadedProject
from floorline.runs.executor import job_of
from floorline.runs.job import RunOptions
from floorline.tools.prove.bench import (
    MOST_IDS,
    Answer,
    Bench,
    Result,
    Sheet,
    defines,
    errors,
    failed,
    gist,
    held,
    missed,
    right_answers,
    sheets_of,
    untried,
)
from floorline.tools.prove.limits import Breaching, every_limit_trips

# Whether an integration suite's tests fail before the agent has done anything.

_NAME = "untouched repo"
_CANNOT_START = (126, 127, 9009)
_NO_RUNNER = re.compile(r"^\S.*: No module named (pytest|nose2|tox|nox|coverage)$", re.MULTILINE)
"""What `python -m pytest` prints without pytest. Any other module may be the agent's to write."""


def untouched_repo_fails(bench: Bench, cases: Sequence[Case]) -> Result:
    if not isinstance(bench.suite.target, AgentSpec):
        return untried(_NAME, "another harness runs the tests")
    from floorline.runs.targets.agent import untouched_records

    name, grader = bench.suite.name, bench.loaded.grader
    records = untouched_records(job_of(bench.loaded, RunOptions()), list(cases))
    if passing := [case.id for case in cases if apply(grader, case, records[case.id]).ok]:
        said = f"it already passes the tests of {counted(len(passing), 'case')}: {listed(passing)}"
        finding = Finding.worse(
            "golden-passes",
            f"{name}: before the agent has touched the golden repo, {said}",
            "An agent that does nothing is right there. Add a test that needs the work done.",
            cases=passing[:MOST_IDS],
        )
        return failed(_NAME, said, finding)
    if broken := {case: why for case, record in records.items() if (why := _not_run(record))}:
        said = f"the tests of {counted(len(broken), 'case')} could not be run"
        finding = Finding.unjudged(
            "golden-untested",
            f"{name}: on the untouched golden repo, {said}",
            "A test that cannot run has detected nothing. Install what it needs, or correct it.",
            details=[f"{case}: {why}" for case, why in broken.items()][:5],
            cases=list(broken)[:MOST_IDS],
        )
        return untried(_NAME, said, finding)
    return held(_NAME, f"fails the tests of {counted(len(cases), 'case')}")


def _not_run(record: Record) -> str | None:
    """Why nothing was shown, unless some test ran to its end and failed."""
    if record.error is not None:
        return record.error
    failures = [test for test in extra_of(record)["tests"] if test["exit_code"] != 0]
    if any(map(_ran, failures)):
        return None
    return f"{shown(failures[0]['command'])} {failures[0].get('stopped', 'could not be started')}"


def _ran(test: CommandRun) -> bool:
    has_ended = test["exit_code"] not in (None, *_CANNOT_START)
    return has_ended and not _NO_RUNNER.search(test.get("output", ""))


# Whether the grader and the floors accept right answers, and the grader tells wrong ones.

_RIGHT, _WRONG = "right answers", "wrong answers"
_Examples = Sequence[tuple[Sheet, Answer]]


def right_answers_pass(bench: Bench, sheets: Sequence[Sheet], outcome: Judgement) -> Result:
    """`outcome` is the gate's word on them. A ceiling on quality is meant to stop a perfect run."""
    name, grader = bench.suite.name, bench.bare.grader
    short = [(sheet, sheet.right) for sheet in sheets if _falls_short(grader, sheet)]
    scored = counted(sum(sheet.is_scored for sheet in sheets), "case")
    remarks = [f for f in outcome.findings if f.level != "error"]
    if short:
        said = f"no right answer scores perfectly on {counted(len(short), 'case')}"
        remedy = _how_to_give_right_answers(grader)
        if not any(sheet.is_borrowed and sheet.right.is_perfect for sheet in sheets):
            rejected = Finding.worse("ideal-rejected", f"{name}: {said}", remedy, **_about(short))
            return failed(_RIGHT, said, rejected)
        remarks.append(Finding.warning("no-ideal", f"{name}: {said}", remedy, **_about(short)))
    if obstacles := errors(outcome.findings, "cannot_judge"):
        return untried(_RIGHT, gist(obstacles[0]), *obstacles)
    if below := [f for f in outcome.findings if f.code == "below-floor"]:
        return failed(_RIGHT, gist(below[0]), *map(_unreachable, below))
    best = "the best known" if short else "full"
    return held(_RIGHT, f"{best} marks on {scored}", *remarks)


def _falls_short(grader: Grader, sheet: Sheet) -> bool:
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
        return "Mend the grader or its ideal(case): they disagree on what is right."
    if isinstance(grader, Custom):
        return (
            "The gold was tried as the answer. Mend the grader, or if the gold is not an answer, "
            "give the grader an ideal(case) that returns one."
        )
    example = " If they can, give an `example` that passes." * (grader.name == "checks")
    return f"See whether the rules in the gold can all be met at once.{example}"


def _unreachable(below: Finding) -> Finding:
    return Finding.worse(
        "floor-unreachable",
        f"{below.suite}: with every answer right, {gist(below)}",
        "No system can pass. Measure the floor with `floorline calibrate`, or limit a metric "
        "that these cases let reach it.",
        slice=below.slice,
        metric=below.metric,
    )


def wrong_answers_lose(bench: Bench, sheets: Sequence[Sheet]) -> Result:
    name, grader = bench.suite.name, bench.bare.grader
    scored = [sheet for sheet in sheets if sheet.is_scored]
    others = [(s, answer) for s in scored for answer in s.tried if not s.loses(answer)]
    accepted = [(sheet, answer) for sheet, answer in others if answer.grade.state == "scored"]
    crashes = [(sheet, answer) for sheet, answer in others if is_crash(answer)]
    safe = [sheet for sheet in scored if not sheet.wrong]
    if len(safe) == len(scored):
        said = "no wrong answer is scored lower than a right one"
        about = _about(crashes or accepted)
        remedy = "Make it score a wrong answer low. " + (
            "A crash is not a detection: it only leaves the case without a score."
            if crashes
            else "If those tried are not wrong, give it a corrupt(case) that returns some."
        )
        finding = Finding.worse("grader-cannot-fail", f"{name}: {said}", remedy, **about)
        return failed(_WRONG, said, finding)
    if accepted and defines(grader, "corrupt"):
        said = f"the grader gives full marks to {counted(len(accepted), 'answer')} it calls wrong"
        remedy = "Mend the grader or its corrupt(case): they disagree on what is wrong."
        finding = Finding.worse("corrupt-accepted", f"{name}: {said}", remedy, **_about(accepted))
        return failed(_WRONG, said, finding)
    said = f"lose on {len(scored) - len(safe):,} of {counted(len(scored), 'case')}"
    return held(_WRONG, said, *_cannot_fail(name, safe), *_crashing(name, crashes))


def _cannot_fail(suite: str, safe: Sequence[Sheet]) -> list[Finding]:
    ids = [sheet.case.id for sheet in safe]
    message = f"{suite}: no answer loses anything on {counted(len(ids), 'case')}: {listed(ids)}"
    remedy = "They add the same to every system's score. Give them gold that an answer can miss."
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


# Systems that do no work, and must not pass.

_COMMONEST, _EMPTY, _ECHO = "commonest answer", "empty answer", "input echoed"
System = Callable[[Case], object]


def lazy_systems(bench: Bench, sheets: Sequence[Sheet]) -> Iterator[Result]:
    """Each must fail the suite, not every slice: a slice may rightly hold one label only."""
    grader, scored = bench.loaded.grader, [sheet for sheet in sheets if sheet.is_scored]
    if grader.measures_agreement():
        yield _one_verdict(bench, sheets, scored)
    elif isinstance(grader, Value) or grader.observes:
        yield untried("lazy systems", f"what the {grader.name} grader reads comes from a real run")
    else:
        yield _commonest(bench, scored)
        yield _empty(bench, scored[0].right.record.output)
        yield _echo(bench)


def _commonest(bench: Bench, scored: Sequence[Sheet]) -> Result:
    rights = [sheet.right.record for sheet in scored]
    keys = [repr((right.output, right.extra)) for right in rights]
    counts = Counter(keys)
    if len(scored) == 1 or (len(counts) == 1 and not bench.loaded.grader.needs_gold):
        return untried(_COMMONEST, "every case asks for the same")
    usual = rights[keys.index(counts.most_common(1)[0][0])]
    outcome = bench.judge([usual] * len(bench.loaded.cases))
    return _result(bench, _COMMONEST, f"always answers {shown(usual.output)}", outcome)


def _one_verdict(bench: Bench, sheets: Sequence[Sheet], scored: Sequence[Sheet]) -> Result:
    """The system is a judge. Its made-up replies are of two kinds: all for, and all against."""

    def reply(record: Record) -> object:
        return extra_of(record)["judge"]["reply"]

    usual = Counter(reply(sheet.right.record) for sheet in scored).most_common(1)[0][0]
    choices = ([answer.record for answer in (s.right, *s.tried)] for s in sheets)
    answers = [
        next((r for r in records if r.extra and reply(r) == usual), records[0])
        for records in choices
    ]
    return _result(bench, _COMMONEST, "always gives the commonest verdict", bench.judge(answers))


def _empty(bench: Bench, right: object) -> Result:
    """Empty text, and where answers are lists or objects an empty one of those."""

    def saying(nothing: object) -> Result:
        return _blind(bench, _EMPTY, f"always answers {shown(nothing)}", lambda _: nothing)

    shapes: list[object] = ["", type(right)()] if isinstance(right, list | dict) else [""]
    return min(
        map(saying, shapes), key=lambda result: [False, True, None].index(result.probe.holds)
    )


def _echo(bench: Bench) -> Result:
    if all(case.input is None for case in bench.loaded.cases):
        return untried(_ECHO, "the cases have no input")
    return _blind(
        bench, _ECHO, "echoes its input", lambda case: "" if case.input is None else case.input
    )


def _blind(bench: Bench, probe: str, does: str, system: System) -> Result:
    """A system that knows no gold. Any gated suite that grades the same outputs may catch it."""
    outcome = _judged(bench, system)
    for peer in _peers(bench) if not outcome.has_errors else ():
        with contextlib.suppress(DataError):  # the peer's own proof reports it
            if caught := missed(_judged(peer, system).findings):
                return held(probe, f"red in {caught[0].message}")
    return _result(bench, probe, does, outcome)


def _judged(bench: Bench, system: System) -> Judgement:
    """To the trajectory grader, it is an agent that says this and calls no tool."""
    said = map(system, bench.loaded.cases)
    if bench.loaded.grader.name == "trajectory":
        return bench.judge([Specimen(said=(as_text(text),)).record() for text in said])
    return bench.judge(list(map(Record, said)), extract=True)


def _peers(bench: Bench) -> Iterator[Bench]:
    project = bench.loader.project
    for suite in project.suites.values():
        shares_outputs = project.source_of(suite) is project.source_of(bench.suite)
        if shares_outputs and suite is not bench.suite and suite.gate and not suite.held_out:
            yield Bench(bench.loader, suite)


def _result(bench: Bench, probe: str, does: str, outcome: Judgement) -> Result:
    if caught := missed(outcome.findings):
        return held(probe, f"red: {gist(caught[0])}")
    if refusals := errors(outcome.findings):
        return untried(probe, f"no verdict: {gist(refusals[0])}")
    details = [
        f"It gets {name} {figure(found.value, found.floor)}"
        f"{'' if slice == OVERALL else f' in {slice}'}; the floor is {limit_figure(found.floor)}."
        for slice, row in outcome.metrics.items()
        for name, found in row.items()
        if found.floor is not None
    ]
    finding = Finding.worse(
        "lazy-system-passes",
        f"{bench.suite.name}: a system that {does} passes the gate",
        "Add cases that need another answer, raise a floor, or put one on a metric or slice that "
        "it cannot meet, such as macro_f1 or the rare label's recall.",
        details=details[:5],
    )
    return failed(probe, f"a system that {does} passes", finding)


# Whether the gate refuses a run with rows missing, and a baseline without its sidecar.

_DROPPED, _REFUSALS_EMPTY, _SIDECAR = "rows dropped", "empty run", "sidecar removed"


def dropped_rows(bench: Bench, sheets: Sequence[Sheet], health: Health) -> Result:
    """Drop one row more than is allowed, but never the last: `health` is the perfect run's."""
    suite = bench.suite
    due = [at for at, s in enumerate(sheets) if s.is_scored and bench.is_calibrated(s.case.id)]
    allowed = suite.allowance(health.cases - health.deferred) - health.unjudged
    gone = due[: min(allowed + 1, len(due) - 1)]
    if not gone:
        return untried(_DROPPED, "there is only one case")
    answers: list[Record | None] = [*right_answers(sheets)]
    for at in gone:
        answers[at] = None
    outcome, rows = bench.judge(answers), counted(len(gone), "missing row")
    if errors(outcome.findings, "cannot_judge"):
        return held(_DROPPED, f"{rows} of {len(due):,}: refused")
    assert outcome.graded is not None
    grades = [outcome.graded.grades[0][at] for at in gone]
    if all(grade.state == "scored" and not grade.ok for grade in grades):
        return held(_DROPPED, f"{rows} of {len(due):,}: scored as wrong")
    return _accepted(bench, _DROPPED, f"a run with {rows} of {len(due):,}")


def empty_run(bench: Bench) -> Result:
    objections = errors(bench.judge([None] * len(bench.loaded.cases)).findings)
    if not objections:
        return _accepted(bench, _REFUSALS_EMPTY, "a run with no output at all")
    is_red = objections[0].verdict == "regression"
    return held(_REFUSALS_EMPTY, f"red: {gist(objections[0])}" if is_red else "refused")


def _accepted(bench: Bench, probe: str, run: str) -> Result:
    suite = bench.suite
    remedy = (
        'Under on_missing = "fail" a missing output must lose, and a floor must notice.'
        if suite.on_missing == "fail"
        else f"Narrow max_unjudged, which is {suite.max_unjudged}."
    )
    finding = Finding.worse("gap-accepted", f"{suite.name}: the gate accepts {run}", remedy)
    return failed(probe, f"the gate accepts {run}", finding)


def removed_sidecar(bench: Bench) -> Result:
    """On a baseline written for the purpose, in a temporary folder, so that none is needed."""
    loader, suite = bench.loader, bench.suite
    root = loader.project.root
    with writing(Path("the temp folder"), Path()), tempfile.TemporaryDirectory() as folder:
        project = msgspec.structs.replace(loader.project, dir=folder)
        write_whole(baselines.files_of(_token_baseline(bench), project.evals), root)
        baselines.load_baseline(project, suite)  # whole, it is accepted
        baselines.sidecar_path(project.evals, suite.name).unlink()
        try:
            moved = LoadedProject(project, loader.release, loader.floors).load(suite)
            standing(moved, moved.payer)
        except DataError as error:
            if error.code != "stale-baseline":
                raise
            return held(_SIDECAR, "refused")
    said = "the gate accepts a baseline without its sidecar"
    remedy = "This is a fault in floorline. Report it."
    return failed(_SIDECAR, said, Finding.worse("gap-accepted", f"{suite.name}: {said}", remedy))


def _token_baseline(bench: Bench) -> Baseline:
    sidecar = Sidecar(
        format=baselines.FORMAT,
        suite=bench.suite.name,
        fingerprints=Fingerprints({}, {}),
        runs=[Origin()],
        metrics={},
        calibrated=None,
    )
    cases = bench.loaded.cases
    return Baseline(sidecar, {cases[0].id: ""}, [bench.run([Record("")] * len(cases))])


def prove_suite(loader: LoadedProject, suite: Suite) -> tuple[Proof, list[Finding]]:
    """The gate is proven unless a finding is an error. Bad data is such a finding."""
    proof = Proof([])
    with paused():
        return proof, entered(proof, suite, _probes(loader, suite, proof.limits))


def entered(proof: Proof, suite: Suite, results: Iterable[Result]) -> list[Finding]:
    """Add the results to the proof, as far as the data lets them be had; give their findings."""
    findings: list[Finding] = []
    try:
        for result in results:
            proof.probes.append(result.probe)
            findings += result.findings
    except DataError as error:
        findings.append(Finding.from_error(error, suite.name))
    return [msgspec.structs.replace(finding, suite=suite.name) for finding in findings]


def _bench(loader: LoadedProject, suite: Suite) -> tuple[Bench, list[Finding]]:
    """Only the target needs the cases' input, so a gold set can be proven before it has one."""
    try:
        loader.load(suite)
    except DataError as error:
        if error.code != "missing-column" or not suite.target.runs:
            raise
        unrun = msgspec.structs.replace(suite, target=OutputsSpec())
        suites = loader.project.suites | {suite.name: unrun}
        project = msgspec.structs.replace(loader.project, suites=suites)
        message = f"{suite.name}: the target cannot be run yet: {error}"
        warning = Finding.warning("no-input", message, error.remedy, details=error.details)
        return Bench(LoadedProject(project, loader.release, loader.floors), unrun), [warning]
    return Bench(loader, suite), []


def _probes(loader: LoadedProject, suite: Suite, breaches: list[Breach]) -> Iterator[Result]:
    """The other probes start from a perfect run, so they wait until the gate can judge one."""
    bench, warnings = _bench(loader, suite)
    checked_suite(bench.loaded)
    sheets = sheets_of(bench)
    perfect = bench.judge(right_answers(sheets))
    accepted = right_answers_pass(bench, sheets, perfect)
    yield Result(accepted.probe, [*warnings, *accepted.findings])
    if not accepted.probe.holds and not any(sheet.right.is_perfect for sheet in sheets):
        return
    yield wrong_answers_lose(bench, sheets)
    if errors(perfect.findings, "cannot_judge"):
        return
    assert perfect.graded is not None and perfect.evidence is not None
    if bench.loaded.limits:
        breaches += Breaching(bench, sheets, perfect.graded.sample).breaches()
        yield every_limit_trips(bench.suite.name, breaches)
        yield from lazy_systems(bench, sheets)
        yield dropped_rows(bench, sheets, perfect.evidence.worst[0])
        yield empty_run(bench)
        yield removed_sidecar(bench)
    else:
        yield _unfloored(bench)
    if bench.loaded.grader.observes == "workspace":
        yield untouched_repo_fails(bench, [sheet.case for sheet in sheets if sheet.is_scored])


def _unfloored(bench: Bench) -> Result:
    command = fix_command("calibrate", bench.loaded.project, bench.suite)
    finding = Finding.unjudged(
        "no-floors",
        f"{bench.suite.name}: it has no floor, so there is no gate to prove",
        f"Measure floors with `{command}`, or declare one in floors.toml.",
    )
    return untried("every limit", "there is none", finding)
