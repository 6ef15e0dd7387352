"""The loop of a search: propose a version, measure it, and keep or discard it. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from floorline.errors import counted
from floorline.gates.graded import mean
from floorline.gates.paired import p_figure
from floorline.model.floors import OVERALL
from floorline.model.tool_results import Candidate, Fate, Gain, Search
from floorline.tools.optimize.parts import Part
from floorline.tools.optimize.rule import Rule, Scores, bears_out

ORIGINAL = "original"
_MOST_FAILURES = 3


class Unfit(Exception):
    """The version cannot be run, or too many of its cases have no score."""


class OutOfBudget(Exception):
    """The next step would leave too little for the final part."""


@dataclass(frozen=True)
class Proposal:
    """A version of the editable files. One with a `fate` is already rejected, and is not run."""

    version: str
    diff: str = ""
    fate: Fate | None = None
    reason: str = ""


class Experiment(Protocol):
    """All that the loop does with a file or a process.

    Any method may raise OutOfBudget, until the final part is opened.
    """

    def propose(self, round: int, best: str, history: Sequence[Candidate]) -> Proposal: ...

    def scores(self, version: str, part: Part, runs: int) -> Scores:
        """The version's first `runs` runs on a part, each made only once. Raises Unfit."""

    def breach(self, version: str) -> str | None:
        """A floor that the version breaks, on the cases that may be run so far. Raises Unfit."""

    def open_final(self) -> None:
        """The search is over, and the final part is about to be run."""

    def note(self, search: Search) -> None:
        """A round has ended."""


def run_search(experiment: Experiment, rule: Rule, search: Search) -> bool:
    """Fill `search` in, and say whether it found a gain that the final part confirms."""
    try:
        _play(experiment, rule, search)
    except OutOfBudget as limit:
        search.stopped = str(limit)
    if search.winner is None:
        return False
    experiment.open_final()
    try:
        original = experiment.scores(ORIGINAL, "final", rule.runs)
        search.final = rule.gain(
            original, experiment.scores(search.winner.version, "final", rule.runs)
        )
        if not bears_out(search.final):
            return False
        search.objection = experiment.breach(search.winner.version)
    except Unfit as fault:
        search.objection = str(fault)
    return search.objection is None


def _play(experiment: Experiment, rule: Rule, search: Search) -> None:
    start = experiment.scores(ORIGINAL, "selection", rule.runs).sample
    search.start = mean(start.values(OVERALL, rule.metric))
    for round in range(1, rule.rounds + 1):
        best = search.winner.version if search.winner else ORIGINAL
        proposal = experiment.propose(round, best, search.candidates)
        candidate = Candidate(
            round=round, version=proposal.version, diff=proposal.diff, fate="unfinished", reason=""
        )
        verdict = _without_running(proposal, best, search.candidates)
        search.candidates.append(candidate)
        try:
            candidate.fate, candidate.reason = verdict or _judge(experiment, rule, best, candidate)
        except Unfit as fault:
            candidate.fate, candidate.reason = "unhealthy", str(fault)
        except OutOfBudget as limit:
            candidate.reason = str(limit)
            raise
        finally:
            experiment.note(search)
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


def _judge(experiment: Experiment, rule: Rule, best: str, candidate: Candidate) -> tuple[Fate, str]:
    """The cheapest test comes first. Each one's figures are left in `candidate`."""

    def against(theirs: Scores, part: Part, runs: int) -> Gain:
        return rule.gain(theirs, experiment.scores(candidate.version, part, runs))

    incumbent = experiment.scores(best, "selection", rule.runs)
    gain = candidate.screen = against(experiment.scores(best, "screen", 1), "screen", 1)
    if rule.is_clear_loss(gain):
        return "loser", f"clearly worse on {counted(gain.n, 'feedback case')}"
    gain = candidate.selection = against(incumbent, "selection", 1)
    while rule.deserves_repeat(gain):
        gain = candidate.selection = against(incumbent, "selection", gain.runs + 1)
    if gain.gain <= 0:
        return "no-gain", "no better on the selection cases"
    if not rule.keeps(gain):
        return "no-gain", f"a gain that chance could explain: p {p_figure(gain.p)}"
    if broken := experiment.breach(candidate.version):
        return "broke-floor", broken
    return "kept", f"better beyond chance: p {p_figure(gain.p)}"
