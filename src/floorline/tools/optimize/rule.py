"""What counts as a gain, and the loop that looks for one. Pure."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from floorline.errors import counted
from floorline.gates.graded import Noises, Sample, mean
from floorline.gates.paired import compare, p_figure
from floorline.graders.support.values import as_text, fold
from floorline.metrics.metric import Metric
from floorline.model.cases import Case
from floorline.model.floors import OVERALL
from floorline.model.grades import Tally
from floorline.model.tool_results import Candidate, Fate, Gain, Search
from floorline.project.slices import membership
from floorline.stats.distributions import Z95, upper_quantile, upper_tail

# What counts as a gain, and how many runs are spent on finding out. Pure.

FALSE_KEEP = 0.05
"""The chance that a whole search keeps any candidate that is no better."""
FALSE_CLAIM = 0.025
"""The chance that the final part bears such a candidate out: one end of a 95% interval."""
_CLEARLY_WORSE = 0.975
_PROMISING = 0.3


@dataclass(frozen=True)
class Scores:
    """A version's runs on some cases. `losses` has each case's tally for giving no answer."""

    sample: Sample
    losses: Sequence[Tally | None]


@dataclass(frozen=True)
class Rule:
    """`runs` is how often a case is run before a verdict. `drift` is the variance by which whole
    runs move together, which pairing cases does not remove."""

    metric: Metric
    rounds: int
    runs: int = 1
    drift: float = 0.0

    @classmethod
    def measured(cls, metric: Metric, rounds: int, calibration: Sample, confirm: int) -> "Rule":
        """The rule for a suite whose calibration runs went so. Without noise one run says all."""
        if all(run == calibration.runs[0] for run in calibration.runs):
            return cls(metric, rounds)
        noise = None if metric.usage else Noises(calibration).of(OVERALL, metric)
        return cls(metric, rounds, confirm, noise.variance - noise.within if noise else 0.0)

    @property
    def threshold(self) -> float:
        """Every round has an equal share of the chance of a false keep."""
        return FALSE_KEEP / self.rounds

    def is_clear_loss(self, gain: Gain) -> bool:
        return gain.p >= _CLEARLY_WORSE and gain.gain < 0

    def deserves_repeat(self, gain: Gain) -> bool:
        """Stopping only ever discards, so looking after each run adds no false keep."""
        return gain.runs < self.runs and gain.p <= _PROMISING / gain.runs

    def keeps(self, gain: Gain) -> bool:
        return gain.runs >= self.runs and gain.p <= self.threshold

    def gain(self, old: Scores, new: Scores) -> Gain:
        """The paired test of `compare`, with an answer that `new` did not give held against it."""
        name, runs = self.metric.name, len(new.sample.runs)
        before = _overall(old.sample.ids, old.sample.runs)
        deltas = compare(before, self._completed(old, new), {name: self.metric}).deltas
        if not deltas:
            return Gain(None, None, 0.0, None, None, 1.0, 0, runs)
        found, sign = deltas[OVERALL][name], -1 if self.metric.usage else 1
        gain = sign * (found.delta or 0.0) + 0.0
        if found.p is None or found.low is None or found.high is None:
            return Gain(found.a, found.b, gain, None, None, 1.0, found.n, runs)
        low, high = sorted((sign * found.low, sign * found.high))
        shared = self.drift * (1 / runs + 1 / len(before.runs))
        stretch = math.sqrt(1 + shared / (((high - low) / 2 / Z95) ** 2 or math.inf))
        tail = found.p / 2
        if stretch > 1 and 0 < tail < 0.5:
            tail = upper_tail(upper_quantile(tail) / stretch)
        low, high = (gain + (end - gain) * stretch for end in (low, high))
        return Gain(
            found.a, found.b, gain, low, high, tail if gain > 0 else 1 - tail, found.n, runs
        )

    def _completed(self, old: Scores, new: Scores) -> Sample:
        """Leaving a missing answer out would reward crashing just where it would be wrong."""
        runs = []
        for number, run in enumerate(new.sample.runs):
            theirs = old.sample.runs[number % len(old.sample.runs)]
            cases = zip(run, theirs, new.losses, strict=True)
            runs.append([own or self._worse(other, loss) for own, other, loss in cases])
        return _overall(new.sample.ids, runs)

    def _worse(self, other: Tally | None, loss: Tally | None) -> Tally | None:
        """No answer can look better than a wrong one: it is free, and it invents nothing."""
        if other is None or loss is None or self.metric.usage:
            return other
        if self.metric.is_mean:
            return min(other, loss, key=lambda tally: self.metric.value(dict(tally)) or 0.0)
        return loss if dict(other).get("passed") else other


def bears_out(gain: Gain) -> bool:
    return gain.p <= FALSE_CLAIM and gain.low is not None and gain.low > 0


def fewest_cases(chance: float) -> int:
    """How many cases must get better, with none worse, for a one-sided p of at most `chance`."""
    return math.ceil(-math.log2(chance))


def _overall(ids: Sequence[str], runs: Sequence[Sequence[Tally | None]]) -> Sample:
    return Sample(ids, runs, {OVERALL: range(len(ids))})


# Dividing the cases into feedback, selection and a final part.

Part = Literal["screen", "feedback", "selection", "final"]
"""`screen` is the few feedback cases on which a candidate is tried first."""

SCREEN = 24
_CUTS, _CUTS_WITHOUT_FINAL = (0.3, 0.65), (0.4, 1.0)
_CASES_PER_LABEL = 10


def split(
    cases: Sequence[Case], columns: Sequence[str] = (), final: Sequence[Case] | None = None
) -> dict[Part, list[Case]]:
    """Each stratum is put in the order of its hashes and cut, so a new case moves few others.

    Cases that ask the same question stay together. With `final`, the cases give only two parts.
    """
    cuts = _CUTS if final is None else _CUTS_WITHOUT_FINAL
    dealt: tuple[list[Case], ...] = [], [], []
    for name, groups in _strata(cases, columns).items():
        offset = _chance(name)  # or every small stratum would round the same way
        for rank, question in enumerate(sorted(groups, key=_chance)):
            place = (rank + offset) / len(groups)
            dealt[sum(place >= cut for cut in cuts)].extend(groups[question])
    feedback, selection, rest = (sorted(part, key=lambda c: _chance(c.id)) for part in dealt)
    return {
        "screen": feedback[:SCREEN],
        "feedback": feedback,
        "selection": selection,
        "final": rest if final is None else list(final),
    }


def question(case: Case) -> str:
    """What a case asks, whatever its letter case and spacing."""
    if case.input is None:
        return f"id {case.id}"
    return fold(as_text(case.input)) + as_text(case.fields.get("workspace") or "")


def _strata(cases: Sequence[Case], columns: Sequence[str]) -> dict[str, dict[str, list[Case]]]:
    """A stratum shares its slices and, where the gold is one of a few labels, its gold."""
    groups: defaultdict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        groups[question(case)].append(case)
    labels = {as_text(case.expected) for case in cases}
    is_labelled = len(labels) * _CASES_PER_LABEL <= len(cases)
    strata: defaultdict[str, dict[str, list[Case]]] = defaultdict(dict)
    for asked, group in groups.items():
        label = [as_text(group[0].expected)] if is_labelled else []
        strata["\n".join([*label, *membership(group[0], columns)])][asked] = group
    return strata


def _chance(text: str) -> float:
    """A number from 0 up to 1 that depends on nothing but the text."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48


# Modify, verify, keep or discard. Whatever touches a file or a process is the lab's.

ORIGINAL = "original"
_MOST_FAILURES = 3


class Unfit(Exception):
    """The version cannot be run, or too many of its cases have no score."""


class OutOfBudget(Exception):
    """The next step would leave too little for the final part."""


@dataclass(frozen=True)
class Proposal:
    """A version of the editable files. With a `fate` it is not even run."""

    version: str
    diff: str = ""
    fate: Fate | None = None
    reason: str = ""


class Lab(Protocol):
    """Any method may raise OutOfBudget, until the final part is opened."""

    def propose(self, round: int, best: str, history: Sequence[Candidate]) -> Proposal: ...

    def scores(self, version: str, part: Part, runs: int) -> Scores:
        """The version's first `runs` runs on a part, each made only once. Raises Unfit."""

    def breach(self, version: str) -> str | None:
        """A floor that the version breaks, on the cases that may be run so far. Raises Unfit."""

    def open_final(self) -> None:
        """The search is over, and the final part is about to be run."""

    def note(self, search: Search) -> None:
        """A round has ended."""


def run_search(lab: Lab, rule: Rule, search: Search) -> bool:
    """Fill `search` in, and say whether it found a gain that the final part bears out."""
    try:
        _play(lab, rule, search)
    except OutOfBudget as limit:
        search.stopped = str(limit)
    if search.winner is None:
        return False
    lab.open_final()
    try:
        original = lab.scores(ORIGINAL, "final", rule.runs)
        search.final = rule.gain(original, lab.scores(search.winner.version, "final", rule.runs))
        if not bears_out(search.final):
            return False
        search.objection = lab.breach(search.winner.version)
    except Unfit as fault:
        search.objection = str(fault)
    return search.objection is None


def _play(lab: Lab, rule: Rule, search: Search) -> None:
    start = lab.scores(ORIGINAL, "selection", rule.runs).sample
    search.start = mean(start.values(OVERALL, rule.metric))
    for round in range(1, rule.rounds + 1):
        best = search.winner.version if search.winner else ORIGINAL
        proposal = lab.propose(round, best, search.candidates)
        candidate = Candidate(
            round=round, version=proposal.version, diff=proposal.diff, fate="unfinished", reason=""
        )
        verdict = _without_running(proposal, best, search.candidates)
        search.candidates.append(candidate)
        try:
            candidate.fate, candidate.reason = verdict or _judge(lab, rule, best, candidate)
        except Unfit as fault:
            candidate.fate, candidate.reason = "unhealthy", str(fault)
        except OutOfBudget as limit:
            candidate.reason = str(limit)
            raise
        finally:
            lab.note(search)
        fates = [each.fate for each in search.candidates[-_MOST_FAILURES:]]
        if fates.count("proposer-failed") == _MOST_FAILURES and round < rule.rounds:
            search.stopped = f"the proposer failed {_MOST_FAILURES} times in a row"
            return


def _without_running(
    proposal: Proposal, best: str, history: Sequence[Candidate]
) -> tuple[Fate, str] | None:
    if proposal.fate:
        return proposal.fate, proposal.reason
    if proposal.version in (best, ORIGINAL):
        what = "changed nothing" if proposal.version == best else "went back to the original"
        return "unchanged", f"the proposer {what}"
    for earlier in history:
        if earlier.version == proposal.version:
            return "unchanged", f"the same as round {earlier.round}"
    return None


def _judge(lab: Lab, rule: Rule, best: str, candidate: Candidate) -> tuple[Fate, str]:
    """The cheapest test comes first. Each one's figures are left in `candidate`."""

    def against(theirs: Scores, part: Part, runs: int) -> Gain:
        return rule.gain(theirs, lab.scores(candidate.version, part, runs))

    incumbent = lab.scores(best, "selection", rule.runs)
    gain = candidate.screen = against(lab.scores(best, "screen", 1), "screen", 1)
    if rule.is_clear_loss(gain):
        return "loser", f"clearly worse on {counted(gain.n, 'feedback case')}"
    gain = candidate.selection = against(incumbent, "selection", 1)
    while rule.deserves_repeat(gain):
        gain = candidate.selection = against(incumbent, "selection", gain.runs + 1)
    if gain.gain <= 0:
        return "no-gain", "no better on the selection cases"
    if not rule.keeps(gain):
        return "no-gain", f"a gain that chance could explain: p {p_figure(gain.p)}"
    if broken := lab.breach(candidate.version):
        return "broke-floor", broken
    return "kept", f"better beyond chance: p {p_figure(gain.p)}"
