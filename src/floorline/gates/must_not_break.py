"""`must_not_break`: fail if a case that always passed now keeps failing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from floorline.errors import counted, listed, suggest
from floorline.gates.against_base import waive_command
from floorline.gates.asks import Inquiry
from floorline.gates.calibration import unchanged
from floorline.gates.evidence import Evidence
from floorline.gates.graded import Sample, as_calibrated
from floorline.gates.past import Past
from floorline.gates.suspects import SHARE, Suspects, duels, passed, streaks
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import Change, unexcused
from floorline.model.suites import Suite
from floorline.project.baselines import fix_command
from floorline.stats.sequential import streak_needed

_AT_ONCE = 5
Results = dict[str, list[bool]]


@dataclass
class TrackRecord:
    """How the cases did before. `runs` is the fewest that a steady case passed in the baseline."""

    steady: set[str] = field(default_factory=set)
    flaky: set[str] = field(default_factory=set)
    runs: int = 0
    is_known: bool = False


def must_not_break(evidence: Evidence, found: Sequence[Finding]) -> Inquiry[list[Finding]]:
    loaded, past, now = evidence.loaded, evidence.terms.past, evidence.whole
    suite = loaded.suite
    if past is None or not suite.must_not_break or not suite.gate:
        return []
    is_part = bool(evidence.terms.part_of)
    absent = [name for name in suite.guarded_slices if not evidence.graded.slices.get(name)]
    if absent and not is_part:
        return [_no_such_slice(suite, absent[0], now.slices)]
    record = _record(evidence, past)
    if not record.is_known:
        return [_no_record(evidence)]
    if evidence.terms.fail_fast and any(finding.verdict == "regression" for finding in found):
        return []
    guarded = {now.cases[at].id for name in suite.guarded_slices for at in now.slices.get(name, ())}
    results = _results(now.sample)
    is_duel = evidence.can_ask and past.can_call_base
    failing = [
        id
        for id, passes in results.items()
        if id in guarded
        and id in record.steady
        and (not any(passes) or (is_duel and not all(passes)))
    ]
    changes = {id: _change(suite, id) for id in failing}
    ids = [change.subject for change in unexcused(changes.values(), past.waivers)]
    width = 1 if evidence.terms.fail_fast else _AT_ONCE
    chance = SHARE * suite.false_alarm
    if is_duel:
        among = evidence.terms.part_of or len(ids)
        suspects = yield from duels(ids, chance / max(among, 1), width)
    else:
        failures = {id: len(results[id]) for id in ids}
        needed = _streak(evidence, record, chance)
        if evidence.can_ask:
            suspects = yield from streaks(failures, needed, width)
        else:
            suspects = _from_runs_in_hand(failures, needed, record)
    waived = [changes[id] for id in failing if id not in set(ids)]
    will_recur = waived and not past.is_of_base and not suite.against_base
    is_idle = (
        guarded
        and not is_part
        and not any(
            id in record.steady or (id not in record.flaky and any(results[id])) for id in guarded
        )
    )
    return [
        *_verdicts(evidence, past, suspects),
        *_waived(suite, waived),
        *([_still_recorded(evidence, waived)] if will_recur else []),
        *([_nothing_guarded(suite)] if is_idle else []),
        *_unguarded(suite, sorted(record.flaky & guarded)),
    ]


def _results(sample: Sample) -> Results:
    """Each case's passes and failures, without the runs in which it has no score."""
    known = {tally: bool(passed(tally)) for run in sample.runs for tally in set(run)}
    histories = zip(sample.ids, zip(*sample.runs, strict=True), strict=True)
    return {id: [known[tally] for tally in history if tally] for id, history in histories}


def _record(evidence: Evidence, past: Past) -> TrackRecord:
    """A case is steady if it passed in every recorded and calibrated run, or in the base's run."""
    sources = [_results(past.recorded.sample)] if past.recorded else []
    if past.calibrated:
        same = evidence.whole.only(unchanged(past.calibrated, evidence.loaded))
        sources.append(_results(as_calibrated(past.calibrated, same)))
        # A failure that was recorded in quarantine was never accepted.
        sources[0] |= {id: sources[-1][id] for id in evidence.terms.set_aside if id in sources[-1]}
    today = _results(past.base_run.sample) if past.base_run else {}
    can_duel = evidence.can_ask and past.can_call_base
    record, counts = TrackRecord(is_known=bool(sources or today or can_duel)), []
    for id in evidence.whole.sample.ids:
        histories = [source[id] for source in sources if source.get(id)]
        if any(any(history) and not all(history) for history in histories):
            record.flaky.add(id)
        elif today.get(id) == [False] and not can_duel:
            continue
        elif histories and all(histories[0]):
            record.steady.add(id)
            counts.append(max(len(history) for history in histories if all(history)))
        elif today.get(id) == [True] or (can_duel and not histories and not today):
            record.steady.add(id)
    record.runs = min(counts, default=0)
    return record


def _streak(evidence: Evidence, record: TrackRecord, chance: float) -> int:
    """The failures in a row that confirm a break: just `confirm` if the suite is deterministic."""
    loaded = evidence.loaded
    bases = {limit.basis for limit in loaded.limits.values() if limit.is_measured}
    runs = evidence.graded.sample.runs
    if bases == {"deterministic"} and not any(check.turned_noisy for check, _ in evidence.checks):
        return max(loaded.suite.confirm, len(runs))
    return streak_needed(evidence.terms.part_of or len(loaded.cases), record.runs, chance)


def _from_runs_in_hand(failures: dict[str, int], needed: int, record: TrackRecord) -> Suspects:
    """With no reruns possible, a failing case counts as broken only if no case has been flaky."""
    found = Suspects()
    for id, times in failures.items():
        if times >= needed or (times and not record.flaky):
            found.broken[id] = f"failed in {'its one run' if times == 1 else f'all {times} runs'}"
        else:
            found.unsettled.append(id)
    return found


def _change(suite: Suite, id: str) -> Change:
    return Change(
        kind="case-broken",
        subject=id,
        old="passes",
        new="fails",
        suite=suite.name,
        edit=f"cases broken in {suite.name}",
    )


def _verdicts(evidence: Evidence, past: Past, suspects: Suspects) -> Iterator[Finding]:
    loaded, suite, waive = evidence.loaded, evidence.loaded.suite, waive_command(evidence, past)
    if not past.is_of_base and not suite.against_base:
        waive = f"{fix_command('record', loaded.project, suite)} && {waive}"
    if broken := sorted(suspects.broken):
        details = [f"{id} {suspects.broken[id]}." for id in broken[:3]]
        if alike := sorted(suspects.alike):
            details.append(f"Also failing, and not run to the end: {listed(alike)}")
        yield Finding.worse(
            "case-broken",
            f"{suite.name}: {counted(len(broken), 'case')} that must not break "
            f"{'is' if len(broken) == 1 else 'are'} broken: {listed(broken)}",
            f"Fix {'it' if len(broken) == 1 else 'them'}. If that is intended: {waive}",
            suite=suite.name,
            details=details,
            cases=[*broken, *alike][:MOST_CASES],
            waivable=[_change(suite, id) for id in (*broken, *alike)],
        )
    if unsettled := sorted(suspects.unsettled):
        remedy = "Fix what leaves them without a score, and run the gate again."
        if not evidence.can_ask:
            again = "Run the gate with --live" if loaded.payer else "Let the gate run the target"
            remedy = (
                f"{again}, or give it more runs: a case that passes once is not counted as "
                f"broken. Or accept it: {waive}"
            )
        yield Finding.unjudged(
            "case-unconfirmed",
            f"{suite.name}: {counted(len(unsettled), 'case')} that must not break did not pass, "
            f"and could not be rerun enough to tell broken from flaky: {listed(unsettled)}",
            remedy,
            suite=suite.name,
            cases=unsettled[:MOST_CASES],
            waivable=[_change(suite, id) for id in unsettled],
        )


def _waived(suite: Suite, changes: Sequence[Change]) -> Iterator[Finding]:
    if ids := [change.subject for change in changes]:
        yield Finding.note(
            "drop-waived",
            f"{suite.name}: a waiver accepts {counted(len(ids), 'broken case')}: {listed(ids)}",
            suite=suite.name,
            cases=ids[:MOST_CASES],
            waivable=changes,
        )


def _still_recorded(evidence: Evidence, waived: Sequence[Change]) -> Finding:
    """A waiver ends with its pull request, so the next one would be blamed for these cases."""
    loaded, ids = evidence.loaded, [change.subject for change in waived]
    return Finding.unjudged(
        "stale-baseline",
        f"{loaded.suite.name}: a waiver accepts {counted(len(ids), 'broken case')}, but in the "
        f"baseline {'it passes' if len(ids) == 1 else 'they pass'}: the next change would be red",
        f"Run `{fix_command('record', loaded.project, loaded.suite)}` and commit its files.",
        suite=loaded.suite.name,
        cases=ids[:MOST_CASES],
    )


def _nothing_guarded(suite: Suite) -> Finding:
    return Finding.warning(
        "no-steady-cases",
        f"{suite.name}: `must_not_break` guards nothing, as none of its cases passes steadily",
        "Check what the grader counts as a pass, such as its `tolerance`, or name other slices.",
        suite=suite.name,
    )


def _unguarded(suite: Suite, flaky: Sequence[str]) -> Iterator[Finding]:
    if flaky:
        yield Finding.note(
            "cases-unguarded",
            f"{suite.name}: `must_not_break` cannot guard {counted(len(flaky), 'case')} that "
            f"passed in only some baseline runs: {listed(flaky)}",
            "Fix the flakiness and calibrate again. Until then they count only towards the "
            "metrics.",
            suite=suite.name,
            cases=flaky[:MOST_CASES],
        )


def _no_such_slice(suite: Suite, name: str, slices: Iterable[str]) -> Finding:
    return Finding.unjudged(
        "unknown-slice",
        f'{suite.name}: `must_not_break` names the slice "{name}", which has no case',
        f"Write it as COLUMN=VALUE. {suggest(name, slices)}",
        suite=suite.name,
    )


def _no_record(evidence: Evidence) -> Finding:
    loaded = evidence.loaded
    return Finding.unjudged(
        "no-steady-cases",
        f"{loaded.suite.name}: `must_not_break` has no baseline or base to show which cases passed",
        f"Run `{fix_command('calibrate', loaded.project, loaded.suite)}` and commit its files.",
        suite=loaded.suite.name,
    )
