"""How tally keys are spelt. Baselines store these spellings, so they cannot change."""

from collections.abc import Mapping

from floorline.model.grades import Tally

_BETWEEN_LABELS = "\x1f"
_USAGE = ("cost", "tokens", "latency", "unknown")


def trials_key(passed: int, trials: int) -> str:
    """For a case that had several trials. One trial needs no key."""
    return f"trials:{passed}/{trials}"


def by_trials(totals: Mapping[str, float]) -> dict[tuple[int, int], float]:
    """How many cases passed so many trials, of so many."""
    split = ((key.partition("/"), cases) for key, cases in _of_kind(totals, "trials").items())
    return {(int(passed), int(trials)): cases for (passed, _, trials), cases in split}


def pair_key(gold: str, said: str) -> str:
    """For a case's gold label and its answer. Labels hold no control characters."""
    return f"pair:{gold}{_BETWEEN_LABELS}{said}"


def by_pair(totals: Mapping[str, float]) -> dict[tuple[str, str], float]:
    """How many cases had each gold label and answer."""
    split = ((key.partition(_BETWEEN_LABELS), n) for key, n in _of_kind(totals, "pair").items())
    return {(gold, said): n for (gold, _, said), n in split if n}


def latency_key(seconds: float) -> str:
    """Latency is a histogram, so that it adds up like the rest."""
    return f"latency:{seconds:.6g}"


def by_latency(totals: Mapping[str, float]) -> list[tuple[float, float]]:
    """Each latency and how many trials took it, quickest first."""
    return sorted((float(key), n) for key, n in _of_kind(totals, "latency").items())


def unknown_key(measure: str) -> str:
    """For a trial whose `cost`, `tokens` or `latency` was not reported."""
    return f"unknown:{measure}"


def without_usage(tally: Tally) -> Tally:
    """Cost, tokens and latency make every case distinct, and no quality metric reads them."""
    if not any(key.startswith(("latency:", "unknown:latency")) for key, _ in tally):
        return tally
    return tuple((key, value) for key, value in tally if key.partition(":")[0] not in _USAGE)


def rank_key(measure: str, rank: int) -> str:
    return f"{measure}:{rank}"


def by_rank(totals: Mapping[str, float], measure: str) -> dict[int, float]:
    """What each rank adds to a ranking measure."""
    return {int(rank): step for rank, step in _of_kind(totals, measure).items()}


def facts_key(count: str, family: str | None = None) -> str:
    """For one count of facts, pooled or in one family."""
    return f"facts:{count}" if family is None else f"facts:{count}:{family}"


def _of_kind(totals: Mapping[str, float], kind: str) -> dict[str, float]:
    """The totals whose keys are `kind:...`, by the rest of the key."""
    prefix = f"{kind}:"
    return {key[len(prefix) :]: value for key, value in totals.items() if key.startswith(prefix)}
