"""Systems that do no work, and must not pass."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from floorline.errors import DataError
from floorline.graders.agents.specimens import Specimen
from floorline.graders.value import Value
from floorline.graders.values import as_text, shown
from floorline.model.cases import Case, Record
from floorline.model.figures import figure, limit_figure
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.pipeline.assessing import Outcome
from floorline.proving.answers import Sheet
from floorline.proving.bench import Bench
from floorline.proving.results import Result, errors, failed, gist, held, missed, untried

_COMMONEST, _EMPTY, _ECHO = "commonest answer", "empty answer", "input echoed"
System = Callable[[Case], object]


def lazy_systems(bench: Bench, sheets: Sequence[Sheet]) -> Iterator[Result]:
    """Each must fail the suite, not every slice: a slice may rightly hold one label only."""
    grader, scored = bench.loaded.grader, [sheet for sheet in sheets if sheet.is_scored]
    if getattr(grader, "agreement", False):
        yield _one_verdict(bench, sheets, scored)
    elif isinstance(grader, Value) or grader.name in ("judge", "integration"):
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
        return (record.extra or {})["judge"]["reply"]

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


def _judged(bench: Bench, system: System) -> Outcome:
    """To the trajectory grader, it is an agent that says this and calls no tool."""
    said = map(system, bench.loaded.cases)
    if bench.loaded.grader.name == "trajectory":
        return bench.judge([Specimen(said=(as_text(text),)).record() for text in said])
    return bench.judge(list(map(Record, said)), extract=True)


def _peers(bench: Bench) -> Iterator[Bench]:
    project = bench.supply.project
    for suite in project.suites.values():
        shares_outputs = project.source_of(suite) is project.source_of(bench.suite)
        if shares_outputs and suite is not bench.suite and suite.gate and not suite.held_out:
            yield Bench(bench.supply, suite)


def _result(bench: Bench, probe: str, does: str, outcome: Outcome) -> Result:
    if caught := missed(outcome.findings):
        return held(probe, f"red: {gist(caught[0])}")
    if refusals := errors(outcome.findings):
        return untried(probe, f"no verdict: {gist(refusals[0])}")
    assert outcome.report is not None
    details = [
        f"It gets {name} {figure(found.value, found.floor)}"
        f"{'' if slice == OVERALL else f' in {slice}'}; the floor is {limit_figure(found.floor)}."
        for slice, row in outcome.report.metrics.items()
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
