"""Splitting a suite's cases among the jobs of a CI matrix, and putting their runs together."""

import re
from collections import Counter
from collections.abc import Sequence

from floorline.digests import digest
from floorline.errors import DataError, UsageError, listed
from floorline.model.cases import Case, Origin, Run
from floorline.project.fingerprints import file_of, observed
from floorline.project.saved_runs import SavedRun, Shard
from floorline.runs.job import total

MOST = 10_000
_SAME_COMMIT = "Run every shard on the same commit, with the same N and the same flags."


def parse(text: str) -> Shard:
    """`2/4` is the second of four."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST:
        raise UsageError(
            "bad-shard",
            f'"{text}" is not a shard',
            remedy=f"Write I/N, such as 2/4, with I from 1 to N and N at most {MOST:,}.",
        )
    return int(match[1]), int(match[2])


def select(cases: Sequence[Case], shard: Shard) -> list[Case]:
    """Deals the cases out in order of id, so sizes differ by one at most on any machine."""
    number, count = shard
    return sorted(cases, key=lambda case: case.id)[number - 1 :: count]


def merge(saved: Sequence[SavedRun]) -> list[SavedRun]:
    """The whole runs as they are, then one run for each suite that came in shards."""
    sharded: dict[str, list[tuple[Shard, SavedRun]]] = {}
    for part in saved:
        if part.shard is not None:
            sharded.setdefault(part.suite, []).append((part.shard, part))
    merged = [part for part in saved if part.shard is None]
    for suite, parts in sharded.items():
        parts.sort(key=lambda pair: pair[0])
        _check_numbers(suite, [shard for shard, _ in parts])
        merged.append(_join(suite, [part for _, part in parts]))
    return merged


def _check_numbers(suite: str, shards: list[Shard]) -> None:
    count = shards[0][1]
    if any(of != count or not 1 <= number <= of <= MOST for number, of in shards):
        given = listed((f"{number}/{of}" for number, of in shards), 12)
        raise _foreign(suite, f"do not all have the same N: {given}")
    seen = Counter(number for number, _ in shards)
    if repeated := [f"{number}/{count}" for number, times in seen.items() if times > 1]:
        raise DataError(
            "repeated-shard",
            f"shard {listed(repeated)} of {suite} is given more than once",
            remedy="Pass each shard once, and keep the shards of other runs in another folder.",
        )
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in seen]:
        raise DataError(
            "missing-shard",
            f"shard {listed(missing)} of {suite} is missing: {len(seen)} of {count} were given",
            remedy=f"Run it, and pass its file too: floorline run {suite} --shard {missing[0]} "
            "--save FILE",
        )


def _join(suite: str, parts: list[SavedRun]) -> SavedRun:
    """`parts` are the shards in order, each once. Each may have read files of its own."""
    fingerprint = parts[0].fingerprint
    inputs = dict(sorted(pair for part in parts for pair in part.inputs.items()))
    ids = list(inputs)
    if len({part.run.origin.seed for part in parts}) > 1:
        raise _foreign(suite, "were made with different seeds")
    for place, part in enumerate(parts):
        alone = observed(fingerprint).keys() ^ observed(part.fingerprint).keys()
        differing = {name for name, _ in fingerprint.items() ^ part.fingerprint.items()} - alone
        fingerprint = fingerprint | part.fingerprint
        if changed := {file_of(name) or name for name in differing}:
            raise _foreign(suite, f"1 and {place + 1} differ in {listed(sorted(changed))}")
        dealt = ids[place :: len(parts)]
        if sorted(part.inputs) != dealt or not part.run.records.keys() <= part.inputs.keys():
            raise _foreign(suite, "were not made from the same cases")
    return SavedRun(suite, fingerprint, inputs, _join_runs([part.run for part in parts]))


def _join_runs(runs: list[Run]) -> Run:
    origins = [run.origin for run in runs]
    platforms = sorted({origin.platform for origin in origins if origin.platform})
    spends = [run.spend for run in runs if run.spend]
    findings = {repr(finding): finding for run in runs for finding in run.findings}
    return Run(
        records=dict(sorted(pair for run in runs for pair in run.records.items())),
        source="cache" if any(run.source == "cache" for run in runs) else runs[0].source,
        origin=Origin(
            id=digest([origin.id for origin in origins]),
            ran=all(origin.ran for origin in origins),
            platform=", ".join(platforms) or None,
            ci=all(origin.ci for origin in origins),
            date=min((origin.date for origin in origins if origin.date), default=None),
            seed=origins[0].seed,
        ),
        spend=total(spends) if spends else None,
        findings=list(findings.values()),
    )


def _foreign(suite: str, problem: str) -> DataError:
    return DataError("foreign-shard", f"the shards of {suite} {problem}", remedy=_SAME_COMMIT)
