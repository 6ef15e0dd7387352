"""`against_base`: fail if the change is worse than the base commit when both are run now."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.gates.asks import Inquiry, Revised
from floorline.gates.contest import SCREEN, Contest, Result
from floorline.gates.evidence import Evidence
from floorline.gates.graded import Graded, Key, Sample
from floorline.gates.limits import Check
from floorline.gates.on_balance import churn, missed_key, movement, subject
from floorline.gates.paired import p_figure
from floorline.gates.past import Past
from floorline.model.findings import MOST_CASES, About, Finding
from floorline.model.floors import OVERALL, TOLERANCE, Change
from floorline.model.text import figure
from floorline.project.baselines import fix_command
from floorline.stats.balance import cases_caught

_LIKELY = 0.05
_ROUNDING = 2e-6
_BASE_CASES = " on the base's cases"


def against_base(evidence: Evidence, found: Sequence[Finding]) -> Inquiry[Revised | list[Finding]]:
    loaded, past = evidence.loaded, evidence.terms.past
    if past is None or not loaded.suite.against_base or not loaded.suite.gate:
        return []
    if past.commit is None or past.failure:
        return [_not_compared(evidence, past)]
    now, red = evidence.whole, {missed_key(finding) for finding in found}
    before = _aligned(past.before if past.is_of_base else past.base_run, now)
    metrics = {name: metric for name, metric in loaded.metrics.items() if not metric.usage}
    missed = {
        (check.slice, check.metric): check
        for check, _ in evidence.checks
        if check.holds is False and (check.slice, check.metric) in red and check.metric in metrics
    }
    older = _of_base_cases(now.sample, past)
    sample = Sample(now.sample.ids, now.sample.runs, {**now.slices, **older})
    contest = Contest(sample, metrics, loaded.suite.false_alarm, missed)
    is_steady = _is_deterministic(evidence) and past.base_run is not None
    if evidence.can_ask and past.can_call_base and not is_steady:
        results = yield from contest.settle(before, is_recording=past.base_run is None)
    else:
        results = contest.look(before)
    blameless = {
        key: _base_misses_too(loaded.suite.name, missed[key], result)
        for key, result in results.items()
        if key in missed and _base_is_as_bad(contest, missed[key], result, past)
    }
    worse = {key: result for key, result in results.items() if contest.is_worse(result)}
    return Revised(
        [
            *(finding for finding in found if missed_key(finding) not in blameless),
            *blameless.values(),
            *(_worse(evidence, past, key, result) for key, result in worse.items()),
            *(() if worse or missed else _within_chance(evidence, results)),
            *_gaps(evidence, past, results),
        ]
    )


def _of_base_cases(now: Sample, past: Past) -> dict[str, list[int]]:
    """Each slice that grew, on the cases that the base had.

    Cases that come with a change tend to be ones that it fixes, which would offset any loss.
    """
    if past.ids is None:
        return {}
    kept = {s: [at for at in ats if now.ids[at] in past.ids] for s, ats in now.slices.items()}
    return {s + _BASE_CASES: ats for s, ats in kept.items() if 0 < len(ats) < len(now.slices[s])}


def _aligned(before: Graded | None, now: Graded) -> Sample:
    ids = now.sample.ids
    runs = before.only(set(ids)).sample.runs if before else [[None] * len(ids)]
    return Sample(ids, runs, now.slices)


def _is_deterministic(evidence: Evidence) -> bool:
    """Whether calibration and the reruns both show the suite to be deterministic."""
    measured = [check for check, _ in evidence.checks if check.limit.is_measured]
    is_alike = all(c.limit.basis == "deterministic" and not c.turned_noisy for c in measured)
    return bool(measured) and is_alike and len(evidence.graded.runs) > 1


def _base_is_as_bad(contest: Contest, check: Check, result: Result, past: Past) -> bool:
    """Whether the base, today, does about as badly. Its recording cannot show that.

    If the new runs miss the floor again, weaker evidence is enough to blame the change.
    """
    assert check.value is not None
    balance = result.balance
    if result.runs:
        repeats = _misses(check, balance.after) and not _misses(check, balance.before)
        return not contest.is_lower(result) and not (repeats and result.runs_p <= _LIKELY)
    if past.base_run is None:
        return False
    is_close = balance.loss <= TOLERANCE or (check.limit.basis == "noise" and balance.p > SCREEN)
    sign = contest.metrics[check.metric].sign
    return is_close and _misses(check, check.value + balance.loss * sign)


def _misses(check: Check, value: float) -> bool:
    is_low = check.floor is not None and value < check.floor - TOLERANCE
    return is_low or (check.limit.ceiling is not None and value > check.limit.ceiling + TOLERANCE)


def _about(suite: str, key: Key, *details: str) -> About:
    return About(suite=suite, slice=key[0], metric=key[1], details=details)


def _base_misses_too(suite: str, check: Check, result: Result) -> Finding:
    key, balance = (check.slice, check.metric), result.balance
    runs = f", over {result.runs} fresh runs of each" if result.runs else ""
    why = "is not the cause: the base does as badly today"
    if balance.loss > TOLERANCE and not _misses(check, balance.before):
        why = "is not shown to be the cause: today the base is not significantly better"
    return Finding.unjudged(
        "base-misses-too",
        f"{suite}: {subject(key)} is {figure(check.value)} and misses its limit, but this change "
        + why,
        "Look for what else changed: the provider, a dependency, the data or this machine. If it "
        "persists, calibrate again on the base.",
        **_about(
            suite,
            key,
            f"The base scores {figure(balance.before)} and this change "
            f"{figure(balance.after)}{runs}.",
        ),
    )


def _worse(evidence: Evidence, past: Past, key: Key, result: Result) -> Finding:
    suite, balance, book = evidence.loaded.suite.name, result.balance, evidence.casebook
    among = _BASE_CASES if key[0] not in book.graded.slices else ""
    key = key[0].removesuffix(among), key[1]
    change = Change(
        kind="worse-than-base",
        subject=subject(key) + among,
        old=f"{balance.before:.6f}",
        new=f"{balance.after:.6f}",
        suite=suite,
        slice=key[0],
        metric=key[1],
    )
    places = book.graded.slices[key[0]]
    broken = [book.graded.cases[at].id for at in places if book.flips.get(at) == "broken"]
    details = [f"{churn(balance)} p {p_figure(balance.p)}."] if balance.changed else []
    if result.runs:
        details.append(f"{result.runs} fresh runs of each side confirmed it.")
    if broken:
        details.append(f"Passed at the base, and now fail: {listed(broken)}")
    about = _about(suite, key, *details)
    about["cases"] = broken[:MOST_CASES]
    message = f"{suite}: {change.subject} is worse than at the base: it went {movement(balance)}"
    if waived := _waived(change, result, past):
        about["waivable"] = [waived]
        return Finding.note("drop-waived", f"{message}, which a waiver accepts", **about)
    about["waivable"] = [change]
    remedy = (
        f"Fix the cases that got worse. If the drop is intended: {waive_command(evidence, past)}"
    )
    return Finding.worse("worse-than-base", message, remedy, **about)


def waive_command(evidence: Evidence, past: Past) -> str:
    base = f"--base {past.commit[:12]} " if past.commit else ""
    live = "--live " if evidence.loaded.payer and not evidence.terms.is_replay else ""
    return f'floorline waive {base}{live}--reason "..."'


def _waived(change: Change, result: Result, past: Past) -> Change | None:
    """A waiver covers a drop up to its own size, and for a noisy suite what noise adds to that."""
    balance = result.balance
    slack = _ROUNDING + (max(2 * balance.spread, 4 * result.runs_error) if result.is_noisy else 0.0)
    for waiver in past.waivers:
        with contextlib.suppress(ValueError):
            size = abs(float(waiver.old) - float(waiver.new))
            is_same = (waiver.suite, waiver.what) == (change.suite, change.what)
            if is_same and balance.loss <= size + slack:
                return msgspec.structs.replace(change, old=waiver.old, new=waiver.new)
    return None


def _within_chance(evidence: Evidence, results: Mapping[Key, Result]) -> Iterator[Finding]:
    suite = evidence.loaded.suite
    for key, result in results.items():
        if key[0] == OVERALL and result.balance.loss > TOLERANCE:
            balance = result.balance
            least = cases_caught(suite.false_alarm / 2, 2 * balance.gained, 0.0)
            missable = f"{churn(balance)} A net loss of under {least} cases can be missed."
            has_cases = not evidence.loaded.metrics[key[1]].per_run
            yield Finding.note(
                "changed-not-worse",
                f"{suite.name}: {subject(key)} went {movement(balance)} since the base, which is "
                "within chance",
                "If some cases must never break, name them in `must_not_break`."
                if has_cases
                else "To catch smaller drops, calibrate floors with more --runs.",
                **_about(suite.name, key, *([missable] if has_cases else [])),
            )
            return


def _gaps(evidence: Evidence, past: Past, results: Mapping[Key, Result]) -> Iterator[Finding]:
    """What the comparison could not cover."""
    suite, now = evidence.loaded.suite, evidence.whole.sample
    if not results:
        record = fix_command("record", evidence.loaded.project, suite)
        error = DataError(
            "no-recording",
            "it has no run or recording of these cases that defines a metric",
            remedy=f"Add --live, or commit what `{record}` writes on the base.",
        )
        yield _base_failed(evidence, past, error)
        return
    if past.shared:
        shares = Finding.warning(
            "base-shares-files",
            f"{suite.name}: both sides read the same {listed(past.shared)}, which git ignores, so "
            "a change to that is not compared",
            "If it is a model or a build, make it in `setup`, so that the base has its own, or "
            "calibrate floors. If it is data, name it as a `corpus`.",
            suite=suite.name,
        )
        yield shares.as_note() if evidence.terms.limits else shares
    lost = []
    if past.base_run:
        tallies = zip(now.ids, _aligned(past.base_run, evidence.whole).runs[0], strict=True)
        lost = [id for id, tally in tallies if tally is None]
    if lost:
        yield Finding.note(
            "cases-not-compared",
            f"{suite.name}: the base has no score for {counted(len(lost), 'case')}, which the "
            f"comparison leaves out: {listed(lost)}",
            suite=suite.name,
            cases=lost[:MOST_CASES],
        )


def _not_compared(evidence: Evidence, past: Past) -> Finding:
    if past.failure:
        return _base_failed(evidence, past, past.failure)
    suite = evidence.loaded.suite.name
    return Finding.note(
        "no-base",
        f"{suite}: `against_base` was not checked, since there is no base",
        "On a pull request the base is found automatically. Elsewhere, pass it: --base origin/main",
        suite=suite,
    )


def _base_failed(evidence: Evidence, past: Past, error: DataError) -> Finding:
    suite, commit = evidence.loaded.suite.name, (past.commit or "")[:12]
    finding = Finding.unjudged(
        "base-cannot-run",
        f"{suite}: the base, {commit}, cannot be used for comparison: {error}",
        error.remedy,
        suite=suite,
        details=error.details,
    )
    if not evidence.terms.limits:
        return finding
    finding = finding.as_warning("Only the floors were judged.")
    return finding.as_note() if past.is_new else finding
