"""How tally keys are spelt. Baselines store these spellings, so they cannot change."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from floorline.model.grades import Tally

_BETWEEN_LABELS = "\x1f"
_USAGE = ("cost", "tokens", "latency", "first_token", "unknown")
_DETAILS = ("latency:", "first_token:", "unknown:", "values:")

_encode = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode

UNUSABLE = "unusable"
"""For a case that is scored though its output is missing, or is of the wrong shape."""


def grader_prefix(name: str) -> str:
    """What the keys of one of several graders start with."""
    return f"{name}/"


def trials_key(passed: int, trials: int) -> str:
    """For a case that had several trials. One trial needs no key."""
    return f"trials:{passed}/{trials}"


def by_trials(totals: Mapping[str, float]) -> dict[tuple[int, int], float]:
    """How many cases passed so many trials, of so many."""
    split = ((key.partition("/"), cases) for key, cases in _of_kind(totals, "trials").items())
    return {(int(passed), int(trials)): cases for (passed, _, trials), cases in split}


def pair_key(gold: str, said: str) -> str:
    """For a case's gold label and its answer. Labels contain no control characters."""
    return f"pair:{gold}{_BETWEEN_LABELS}{said}"


def by_pair(totals: Mapping[str, float]) -> dict[tuple[str, str], float]:
    """How many cases had each gold label and answer."""
    split = ((key.partition(_BETWEEN_LABELS), n) for key, n in _of_kind(totals, "pair").items())
    return {(gold, said): n for (gold, _, said), n in split if n}


Place = tuple[str, int]
"""A label, and which of its counts: 0 for being the gold, 1 the answer, and 2 both."""


def places_of_pair(key: str) -> list[Place]:
    if not key.startswith("pair:"):
        return []
    gold, _, said = key.removeprefix("pair:").partition(_BETWEEN_LABELS)
    return [(gold, 0), (said, 1), (gold, 2)] if gold == said else [(gold, 0), (said, 1)]


def places_of_fact(key: str) -> list[Place]:
    """Each family is a label."""
    kind, *rest = key.split(":", 2)
    if kind != "facts" or len(rest) < 2:
        return []
    return [(rest[1], ("gold", "said", "hit").index(rest[0]))]


def latency_key(seconds: float, measure: str = "latency") -> str:
    """Latency is a histogram, so that it adds up like the rest."""
    return f"{measure}:{seconds:.6g}"


def by_latency(totals: Mapping[str, float], measure: str = "latency") -> list[tuple[float, float]]:
    """Each latency and how many trials took it, quickest first."""
    return sorted((float(key), n) for key, n in _of_kind(totals, measure).items())


def unknown_key(measure: str) -> str:
    """For a trial whose `cost`, `tokens` or `latency` was not reported."""
    return f"unknown:{measure}"


def without_usage(tally: Tally) -> Tally:
    """Cost, tokens and latency make every case distinct, and no quality metric reads them."""
    if not any(key.startswith(("latency:", "unknown:latency")) for key, _ in tally):
        return tally
    return tuple((key, value) for key, value in tally if key.partition(":")[0] not in _USAGE)


def without_details(tally: Tally) -> Tally:
    """Also without the case's own values, which only a metric of the whole set reads."""
    if not any(key.startswith(_DETAILS) for key, _ in tally):
        return tally
    return tuple(entry for entry in without_usage(tally) if not entry[0].startswith("values:"))


def is_unusable(tally: Tally | None) -> bool:
    """Also if only one grader among several found it so."""
    return any(key == UNUSABLE or key.endswith(f".{UNUSABLE}") for key, _ in tally or ())


def without_prefix(entries: Iterable[tuple[str, float]], prefix: str) -> dict[str, float]:
    """Those whose keys start with the prefix, by the rest of the key."""
    return {key[len(prefix) :]: value for key, value in entries if key.startswith(prefix)}


def values_key(kind: str, gold: object, output: object) -> str:
    """For a case's own gold and output, as JSON. `kind` says what reads them."""
    return f"values:{kind}:{_encode([gold, output]).decode()}"


def by_values(totals: Mapping[str, float], kind: str) -> tuple[list[Any], list[Any], list[float]]:
    """Each distinct gold and output, and how many cases had them, whatever the cases' order."""
    found = dict(values_in(totals.items(), kind))
    keys = sorted(found)
    return *values_of(keys, kind), [found[key] for key in keys]


def values_in(entries: Iterable[tuple[str, float]], kind: str) -> Tally:
    prefix = f"values:{kind}:"
    return tuple([entry for entry in entries if entry[0].startswith(prefix)])


def values_of(keys: Sequence[str], kind: str) -> tuple[list[Any], list[Any]]:
    """The gold and the output in each key."""
    start = len(f"values:{kind}:")
    pairs = msgspec.json.decode(f"[{','.join([key[start:] for key in keys])}]")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def rank_key(measure: str, rank: int) -> str:
    return f"{measure}:{rank}"


def by_rank(totals: Mapping[str, float], measure: str) -> dict[int, float]:
    """What each rank adds to a ranking measure."""
    return {int(rank): step for rank, step in _of_kind(totals, measure).items()}


def facts_key(count: str, family: str | None = None) -> str:
    """For one count of facts, pooled or in one family."""
    return f"facts:{count}" if family is None else f"facts:{count}:{family}"


def figure_keys(name: str) -> tuple[str, str]:
    """For a number that a whole run gave, and for whether it gave it."""
    return f"figure:{name}", f"figures:{name}"


def by_figure(totals: Mapping[str, float]) -> list[str]:
    """The names of the numbers that runs gave."""
    return list(_of_kind(totals, "figures"))


def _of_kind(totals: Mapping[str, float], kind: str) -> dict[str, float]:
    """The totals whose keys are `kind:...`, by the rest of the key."""
    return without_prefix(totals.items(), f"{kind}:")
