"""`fail_on = "worse"`: a missed measured floor fails only if the drop is significant."""

from collections.abc import Iterator, Sequence

from floorline.errors import counted
from floorline.gates.asks import Revised
from floorline.gates.calibration import unchanged
from floorline.gates.contest import balances
from floorline.gates.evidence import Evidence
from floorline.gates.graded import Key, as_calibrated, mean, share_out
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.text import figure
from floorline.stats.balance import Balance

_ROUNDING = 1e-6
"""floors.toml holds a measured value to six places."""


def on_balance(evidence: Evidence, found: Sequence[Finding]) -> Revised | list[Finding]:
    """Turns each such miss that the cases' churn explains into a note."""
    suite, terms = evidence.loaded.suite, evidence.terms
    if suite.fail_on != "worse" or terms.calibrated is None:
        return []
    measured = [key for key, limit in terms.limits.items() if limit.is_measured]
    chances = share_out(suite.false_alarm, measured)
    declared = terms.base.declared if terms.base else {}
    missed = [key for f in found if (key := missed_key(f)) in chances and key not in declared]
    tests: dict[Key, list[tuple[Balance, float] | None]] = {key: [] for key in missed}
    for key, test in _tests(evidence, list(tests)) if tests else ():
        tests[key].append(test)
    notes = {
        key: _note(suite.name, key, *min(filter(None, own), key=lambda test: test[1]))
        for key, own in tests.items()
        if all(test and test[1] > chances[key] for test in own)
    }
    return Revised([*(f for f in found if missed_key(f) not in notes), *notes.values()])


def missed_key(finding: Finding) -> Key:
    """The limit that a finding says is missed. For any other finding, a key that no limit has."""
    is_miss = finding.code in ("below-floor", "above-ceiling") and finding.level == "error"
    return (finding.slice or "", finding.metric or "") if is_miss else ("", "")


def _tests(
    evidence: Evidence, keys: Sequence[Key]
) -> Iterator[tuple[Key, tuple[Balance, float] | None]]:
    """Against the calibration, and against the base's if this change calibrated again.

    A calibration that kept a higher floor has already lost something, and that loss counts too.
    """
    loaded, terms, core = evidence.loaded, evidence.terms, evidence.core
    assert terms.calibrated is not None
    then = as_calibrated(terms.calibrated, core)
    own = balances(then, core.sample, loaded.metrics, keys)
    for key in keys:
        metric, measured = loaded.metrics[key[1]], evidence.measured(*key)
        value = mean(then.values(key[0], metric))
        if key not in own or value is None or measured is None:
            yield key, None
        else:
            yield key, (own[key], own[key].p_after((measured - value) * metric.sign - _ROUNDING))
    theirs = terms.base.calibrated if terms.base else None
    if theirs and theirs != terms.calibrated:
        same = evidence.whole.only(unchanged(theirs, loaded))
        found = balances(as_calibrated(theirs, same), same.sample, loaded.metrics, keys)
        yield from ((key, (balance, balance.p)) for key, balance in found.items())


def _note(suite: str, key: Key, balance: Balance, p: float) -> Finding:
    return Finding.note(
        "changed-not-worse",
        f"{suite}: {subject(key)} went {movement(balance)} and misses its limit, which "
        'fail_on = "worse" allows',
        "If some cases must never break, name them in `must_not_break`.",
        suite=suite,
        slice=key[0],
        metric=key[1],
        details=[f"Since calibration {churn(balance)} That is within chance (p {p:.2g})."],
    )


def subject(key: Key) -> str:
    return key[1] if key[0] == OVERALL else f"{key[1]} in {key[0]}"


def movement(balance: Balance) -> str:
    before, after = balance.before, balance.after
    return f"from {figure(before, after)} to {figure(after, before)}"


def churn(balance: Balance) -> str:
    return f"{counted(balance.lost, 'case')} got worse and {balance.gained:,} better."
