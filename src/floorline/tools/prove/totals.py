"""The probes of a suite with no cases, whose runs give only totals."""

from collections.abc import Iterator, Mapping

from floorline.errors import counted
from floorline.gates.judgement import Judgement
from floorline.model.cases import Record
from floorline.model.floors import SIDES, Limit
from floorline.model.tool_results import Breach
from floorline.tools.prove.gaps import accepted, empty_run, removed_sidecar
from floorline.tools.prove.limits import every_limit_trips
from floorline.tools.prove.results import ProbeResult, errors, gist, held, untried
from floorline.tools.prove.simulation import SimulatedGate

_GOOD, _DROPPED = "numbers within limits", "number dropped"


def probes_of_totals(gate: SimulatedGate, breaches: list[Breach]) -> Iterator[ProbeResult]:
    """Each starts from a run that has every number at its limit."""
    limits = gate.loaded.limits
    good = {name: _at(limit) for (_, name), limit in limits.items()}
    if objections := errors(_judged(gate, good).findings):
        yield untried(_GOOD, gist(objections[0]), *objections)
        return
    yield held(_GOOD, "accepted")
    for (slice, name), limit in limits.items():
        for side in SIDES.values():
            if (bound := getattr(limit, side.name)) is not None:
                room = abs(bound - (bound if limit.measured is None else limit.measured))
                past = bound - side.sign * (abs(bound) + 10 * room or 1.0)
                found = _judged(gate, good | {name: past}).findings
                trips = any((f.code, f.metric) == (side.missed_code, name) for f in found)
                breaches.append(Breach(slice, name, side.name, bound, past, trips, 1))
    yield every_limit_trips(gate.suite.name, breaches)
    yield _dropped(gate, good)
    yield empty_run(gate)
    yield removed_sidecar(gate)


def _at(limit: Limit) -> float:
    return (limit.ceiling if limit.floor is None else limit.floor) or 0.0


def _judged(gate: SimulatedGate, numbers: Mapping[str, float]) -> Judgement:
    return gate.judge([Record(dict(numbers))])


def _dropped(gate: SimulatedGate, good: Mapping[str, float]) -> ProbeResult:
    for name in good:
        rest = {other: number for other, number in good.items() if other != name}
        if not errors(_judged(gate, rest).findings, "cannot_judge"):
            return accepted(gate, _DROPPED, f"a run without {name}")
    return held(_DROPPED, f"each of {counted(len(good), 'number')}: refused")
