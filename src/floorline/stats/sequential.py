"""When one case has failed often enough to be called broken. See docs/reference/rules.md."""

from dataclasses import dataclass

LONGEST = 60
"""No case is run more often than this to settle it."""

_STAKE = 0.95


def streak_needed(cases: int, runs: int, chance: float) -> int:
    """The failures in a row that show one of `cases` to be broken, after `runs` passes.

    Whatever its pass rate p, an unchanged case passes r times and then fails m times with a chance
    of at most the peak of p^r (1-p)^m. The sum over all cases corrects for picking the suspects,
    and is valid however they depend on each other.
    """
    for streak in range(1, LONGEST):
        both = runs + streak
        if cases * (runs / both) ** runs * (streak / both) ** streak <= chance:
            return streak
    return LONGEST


@dataclass
class Duel:
    """One case, run in pairs on the old and new system. The old `wins` if it alone passes."""

    wins: int = 0
    losses: int = 0
    pairs: int = 0

    def add(self, *, old_passed: bool, new_passed: bool) -> None:
        self.pairs += 1
        self.wins += old_passed and not new_passed
        self.losses += new_passed and not old_passed

    @property
    def evidence(self) -> float:
        """An e-value: if the systems are alike, it ever reaches x with a chance of at most 1/x.

        It is the mean of two fair bets. Like systems win equally often, and neither can win over
        a quarter of the pairs: so the bet on a clean sweep pays fourfold, and ends most duels.
        """
        patient = (1 + _STAKE) ** self.wins * (1 - _STAKE) ** self.losses
        sweep = 4.0**self.pairs if self.wins == self.pairs else 0.0
        return float(patient + sweep) / 2

    @property
    def is_hopeless(self) -> bool:
        """Whether the evidence grows too slowly for more pairs to be worth running."""
        return 5 * (self.wins - self.losses) + 3 <= self.pairs or self.pairs >= LONGEST
