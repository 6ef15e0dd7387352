"""A gain that no floor protects can be lost again without failing the gate, so it gets a note."""

from collections.abc import Iterator, Sequence

from floorline.errors import listed
from floorline.gates.contest import balances
from floorline.gates.evidence import Evidence
from floorline.gates.graded import Key, Noises, as_calibrated, mean, share_out
from floorline.gates.on_balance import subject
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Limit
from floorline.model.text import figure
from floorline.project.baselines import fix_command

_ROUNDING = 1e-6
Gain = tuple[Key, float, float]


def gains(evidence: Evidence, found: Sequence[Finding]) -> list[Finding]:
    loaded, suite = evidence.loaded, evidence.loaded.suite
    is_clean = not evidence.worst[0].unjudged and not any(f.level == "error" for f in found)
    if evidence.terms.past is None or not suite.gate or not is_clean:
        return []
    risen = sorted(
        _over_floors(evidence) if evidence.terms.calibrated else _over_before(evidence),
        key=lambda gain: gain[0][0] != OVERALL,
    )
    if not risen:
        return []
    (key, before, after), *others = risen
    return [
        Finding.note(
            "gain-not-locked",
            f"{suite.name}: {subject(key)} improved from {figure(before, after)} to "
            f"{figure(after, before)}, and no floor protects the gain",
            f"Lock it in: run `{fix_command('calibrate', loaded.project, suite)}` and commit what "
            "it writes.",
            suite=suite.name,
            slice=key[0],
            metric=key[1],
            details=[f"Also improved: {listed(subject(k) for k, _, _ in others)}"]
            if others
            else [],
        )
    ]


def _over_floors(evidence: Evidence) -> Iterator[Gain]:
    """Beyond the noise that `calibrate` allows for before it raises a floor."""
    assert evidence.terms.calibrated is not None
    checks = {(c.slice, c.metric): c for c, _ in evidence.checks if c.limit.is_measured}
    chances, noises = share_out(evidence.loaded.suite.false_alarm, checks), None
    for key, check in checks.items():
        metric, measured = evidence.loaded.metrics[check.metric], evidence.measured(*key)
        if check.value is None or measured is None:
            continue
        gain = (check.value - measured) * metric.sign
        if gain > _ROUNDING and check.limit.basis == "noise":
            noises = noises or Noises(as_calibrated(evidence.terms.calibrated, evidence.core))
            noise = noises.of(check.slice, metric)
            gain -= noise.room(chances[key], len(evidence.graded.runs)) if noise else gain
        if gain > _ROUNDING:
            yield key, measured, check.value


def _over_before(evidence: Evidence) -> Iterator[Gain]:
    """With no measured floors: beyond chance against the base or the recording, overall."""
    loaded, before = evidence.loaded, evidence.before(evidence.whole)
    if before is None:
        return
    limits = evidence.terms.limits
    keys = [(OVERALL, name) for name, metric in loaded.metrics.items() if not metric.usage]
    chances = share_out(loaded.suite.false_alarm, keys)
    now, risen = evidence.whole.sample, []
    for key in keys:
        metric = loaded.metrics[key[1]]
        old, new = (mean(side.values(OVERALL, metric)) for side in (before.sample, now))
        if old is not None and new is not None and (new - old) * metric.sign > _ROUNDING:
            risen.append(key)
    for key, back in balances(now, before.sample, loaded.metrics, risen).items() if risen else ():
        metric, limit = loaded.metrics[key[1]], limits.get(key, Limit())
        bound = limit.ceiling if metric.lower_is_better else limit.floor
        is_protected = bound is not None and (bound - back.after) * metric.sign > 0
        if back.changed and back.p <= chances[key] and not is_protected:
            yield key, back.after, back.before
