"""Systems that do no work, and must not pass."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from floorline.errors import DataError
from floorline.gates.judgement import Judgement
from floorline.graders.support.values import as_text, shown
from floorline.graders.trajectory import Specimen
from floorline.graders.value import Value
from floorline.model.cases import Case, Record
from floorline.model.extra import extra_of
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.text import figure, limit_figure
from floorline.tools.prove.answers import CaseAnswers
from floorline.tools.prove.results import ProbeResult, errors, failed, gist, held, missed, untried
from floorline.tools.prove.simulation import SimulatedGate

_COMMONEST, _EMPTY, _ECHO = "commonest answer", "empty answer", "input echoed"


System = Callable[[Case], object]


def lazy_systems(gate: SimulatedGate, sheets: Sequence[CaseAnswers]) -> Iterator[ProbeResult]:
    """Each must fail the suite, not every slice: a slice may rightly hold one label only."""
    grader, scored = gate.loaded.grader, [sheet for sheet in sheets if sheet.is_scored]
    if grader.measures_agreement():
        yield _one_verdict(gate, sheets, scored)
    elif not is_simulated(gate):
        yield untried("lazy systems", f"what the {grader.name} grader reads comes from a real run")
    else:
        yield _commonest(gate, scored)
        yield _empty(gate, scored[0].right.record.output)
        yield _echo(gate)


def is_simulated(gate: SimulatedGate) -> bool:
    return not (isinstance(gate.loaded.grader, Value) or gate.loaded.grader.observes)


def lazy_answers(
    gate: SimulatedGate, sheets: Sequence[CaseAnswers]
) -> Iterator[tuple[str, str, list[Record]]]:
    """For one of several graders: each lazy system's probe, what it does, and its answers."""
    rights = [sheet.right.record for sheet in sheets if sheet.is_scored]
    if not rights or not is_simulated(gate):
        return
    keys, cases = [repr((right.output, right.extra)) for right in rights], gate.loaded.cases
    if len(rights) > 1 and (len(set(keys)) > 1 or gate.loaded.grader.needs_gold):
        usual = rights[keys.index(Counter(keys).most_common(1)[0][0])]
        yield _COMMONEST, "always gives the commonest answer", [usual] * len(cases)
    yield _EMPTY, "always answers nothing", _records(gate, lambda _: "")
    if any(case.input is not None for case in cases):
        yield _ECHO, "echoes its input", _records(gate, _input)


def _input(case: Case) -> object:
    return "" if case.input is None else case.input


def _commonest(gate: SimulatedGate, scored: Sequence[CaseAnswers]) -> ProbeResult:
    rights = [sheet.right.record for sheet in scored]
    keys = [repr((right.output, right.extra)) for right in rights]
    counts = Counter(keys)
    if len(scored) == 1 or (len(counts) == 1 and not gate.loaded.grader.needs_gold):
        return untried(_COMMONEST, "every case asks for the same")
    usual = rights[keys.index(counts.most_common(1)[0][0])]
    judgement = gate.judge([usual] * len(gate.loaded.cases))
    return lazy_result(gate, _COMMONEST, f"always answers {shown(usual.output)}", judgement)


def _one_verdict(
    gate: SimulatedGate, sheets: Sequence[CaseAnswers], scored: Sequence[CaseAnswers]
) -> ProbeResult:
    """The system is a judge. Its made-up replies are of two kinds: all for, and all against."""

    def reply(record: Record) -> object:
        return extra_of(record)["judge"].get("reply")

    usual = Counter(reply(sheet.right.record) for sheet in scored).most_common(1)[0][0]
    choices = ([answer.record for answer in (s.right, *s.tried)] for s in sheets)
    answers = [
        next((r for r in records if r.extra and reply(r) == usual), records[0])
        for records in choices
    ]
    return lazy_result(gate, _COMMONEST, "always gives the commonest verdict", gate.judge(answers))


def _empty(gate: SimulatedGate, right: object) -> ProbeResult:
    """Empty text, and where answers are lists or objects an empty one of those."""

    def saying(nothing: object) -> ProbeResult:
        return _blind(gate, _EMPTY, f"always answers {shown(nothing)}", lambda _: nothing)

    shapes: list[object] = ["", type(right)()] if isinstance(right, list | dict) else [""]
    return min(
        map(saying, shapes), key=lambda result: [False, True, None].index(result.probe.holds)
    )


def _echo(gate: SimulatedGate) -> ProbeResult:
    if all(case.input is None for case in gate.loaded.cases):
        return untried(_ECHO, "the cases have no input")
    return _blind(gate, _ECHO, "echoes its input", _input)


def _blind(gate: SimulatedGate, probe: str, does: str, system: System) -> ProbeResult:
    """A system that knows no gold. Any gated suite that grades the same outputs may catch it."""
    judgement = _judged(gate, system)
    for peer in _peers(gate) if not judgement.has_errors else ():
        with contextlib.suppress(DataError):  # the peer's own proof reports it
            if caught := missed(_judged(peer, system).findings):
                return held(probe, f"fails in {caught[0].message}")
    return lazy_result(gate, probe, does, judgement)


def _judged(gate: SimulatedGate, system: System) -> Judgement:
    is_text = gate.loaded.grader.name != "trajectory"
    return gate.judge(_records(gate, system), extract=is_text)


def _records(gate: SimulatedGate, system: System) -> list[Record]:
    """To the trajectory grader, it is an agent that says this and calls no tool."""
    said = map(system, gate.loaded.cases)
    if gate.loaded.grader.name == "trajectory":
        return [Specimen(said=(as_text(text),)).record() for text in said]
    if names := gate.loaded.grader.each().keys() - {""}:
        return [Record(dict.fromkeys(names, text)) for text in said]
    return list(map(Record, said))


def _peers(gate: SimulatedGate) -> Iterator[SimulatedGate]:
    project = gate.loader.project
    for suite in project.suites.values():
        shares_outputs = project.source_of(suite) is project.source_of(gate.suite)
        if shares_outputs and suite is not gate.suite and suite.gate and not suite.held_out:
            yield SimulatedGate(gate.loader, suite)


def lazy_result(gate: SimulatedGate, probe: str, does: str, judgement: Judgement) -> ProbeResult:
    if caught := missed(judgement.findings):
        return held(probe, f"red: {gist(caught[0])}")
    if refusals := errors(judgement.findings):
        return untried(probe, f"no verdict: {gist(refusals[0])}")
    details = [
        f"It gets {name} {figure(found.value, found.floor)}"
        f"{'' if slice == OVERALL else f' in {slice}'}; the floor is {limit_figure(found.floor)}."
        for slice, row in judgement.metrics.items()
        for name, found in row.items()
        if found.floor is not None
    ]
    finding = Finding.worse(
        "lazy-system-passes",
        f"{gate.suite.name}: a system that {does} passes the gate",
        "Add cases that need another answer, raise a floor, or put one on a metric or slice that "
        "it cannot meet, such as macro_f1 or the rare label's recall.",
        details=details[:5],
    )
    return failed(probe, f"a system that {does} passes", finding)
