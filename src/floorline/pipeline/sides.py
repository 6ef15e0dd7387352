"""What the two words given to `compare` stand for, and the runs behind each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from floorline.errors import DataError, UsageError, counted, listed, suggest
from floorline.model.findings import Finding
from floorline.model.suites import Project, Suite
from floorline.pipeline.assessing import Outcome, Terms, assess
from floorline.pipeline.gating import standing
from floorline.pipeline.offered import Offered
from floorline.pipeline.scenarios import announce_look
from floorline.pipeline.selecting import named
from floorline.pipeline.supply import Supply
from floorline.project.baselines import load_baseline, mend
from floorline.project.config import StrPath
from floorline.project.files import shown
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved
from floorline.running.shards import merge

BASELINE = "baseline"


@dataclass(frozen=True)
class Side:
    """A file (`path`, and `saved` if it holds saved runs), a suite to run, or else the baseline.

    `suites` are the suites that it could belong to.
    """

    label: str
    suites: Sequence[Suite]
    path: Path | None = None
    saved: list[SavedRun] = field(default_factory=list)
    runs: bool = False


def side_in_project(word: StrPath, project: Project, scope: Sequence[Suite]) -> Side:
    """A name comes before a file of that name, which `./NAME` reaches."""
    if word == BASELINE:
        return Side(BASELINE, scope)
    found = [s for s in scope if word == s.arm] or [
        s for s in project.suites.values() if word == s.name
    ]
    if found:
        return Side(found[0].name if len(found) == 1 else str(word), found, runs=True)
    if isinstance(word, str) and not Path(word).suffix and not Path(word).exists():
        raise UsageError(
            "unknown-side",
            f'"{word}" is not a file, an arm or a suite without arms',
            remedy=suggest(word, [BASELINE, *(suite.arm or suite.name for suite in scope)]),
        )
    side = _file(word, project, scope)
    held = {run.suite for run in side.saved}
    theirs = [suite for suite in scope if suite.name in held]
    if held and not theirs:
        raise DataError(
            "foreign-run",
            f"holds runs of {listed(sorted(held))}, and none of {listed(s.name for s in scope)}",
            file=side.label,
            remedy="Give runs that were saved from the suite to be compared.",
        )
    return Side(side.label, theirs or scope, side.path, side.saved)


def side_of_file(word: StrPath, project: Project, suite: Suite) -> Side:
    """With no config, a saved run is only outputs: nothing else of it can be checked."""
    side = _file(word, project, [suite])
    if len(held := {run.suite for run in side.saved}) > 1:
        raise _ambiguous(side.label, sorted(held))
    saved = [msgspec.structs.replace(run, suite=suite.name, inputs={}) for run in side.saved]
    return Side(side.label, [suite], side.path, saved)


def scope_of(project: Project, suite: str | None) -> list[Suite]:
    return named(project, [suite]) if suite else list(project.suites.values())


def suite_of(side: Side, other: Side) -> Suite:
    """A side that could belong to several suites takes the one that the other side settles.

    For plain files any arm will do, since only its cases and its grader are used.
    """
    theirs = {suite.name for suite in other.suites}
    choices = [suite for suite in side.suites if suite.name in theirs] or side.suites
    is_plain = side.path is not None and not side.saved
    if len({(s.family, s.cases, repr(s.grader)) if is_plain else s.name for s in choices}) > 1:
        raise _ambiguous(side.label, [suite.name for suite in choices])
    return choices[0]


def assess_side(supply: Supply, side: Side, suite: Suite, first_run: int) -> Outcome:
    """The side's health and grades. A file's runs take the numbers from `first_run` on."""
    if side.runs:
        return _of_target(supply, suite)
    if side.path is None:
        return _of_baseline(supply, suite)
    # Another version of the target is what a comparison is for, so only the inputs must match.
    now = supply.fingerprint(suite)
    saved = [
        msgspec.structs.replace(r, fingerprint=now) for r in side.saved if r.suite == suite.name
    ]
    supply.offered = Offered(saved, [] if saved else [side.path])
    return assess(supply.loaded(suite), supply.given(suite, first_run))


def _file(word: StrPath, project: Project, suites: Sequence[Suite]) -> Side:
    path = Path(word).absolute()
    saved = merge(load_saved(path, project.root)) if is_saved_run(path) else []
    return Side(shown(path, project.root), suites, path, saved)


def _ambiguous(label: str, suites: Sequence[str]) -> UsageError:
    return UsageError(
        "ambiguous-side",
        f"{label} could belong to {listed(suites, 10)}",
        remedy="Name one with --suite, as in --suite NAME or --suite NAME/ARM, or give --cases.",
    )


def _of_target(supply: Supply, suite: Suite) -> Outcome:
    """As the gate does: a fresh run, or without `--live` a live suite's baseline, if not stale."""
    loaded, payer = supply.loaded(suite), supply.payer(suite)
    if payer is not None and not supply.options.live:
        files = standing(supply, suite, payer)
        assert files.replayed is not None
        return assess(loaded, files.replayed.runs, Terms(obstacles=files.obstacles(())))
    notes = announce_look(supply, suite, "compare")
    outcome = assess(loaded, [supply.run(suite)])
    outcome.findings += notes
    return outcome


def _of_baseline(supply: Supply, suite: Suite) -> Outcome:
    """The committed runs, however the target has changed since, on the inputs that they saw."""
    loaded = supply.loaded(suite)
    baseline = load_baseline(supply.project, suite, measured=loaded.has_measured_floors)
    newer = {case for case, now in loaded.inputs.items() if baseline.inputs.get(case) != now}
    if not newer:
        return assess(loaded, baseline.runs)
    cases = [case for case in loaded.cases if case.id not in newer]
    known = replace(loaded, cases=cases, gold=msgspec.structs.replace(loaded.gold, cases=cases))
    outcome = assess(known, baseline.runs)
    outcome.findings.append(
        Finding.warning(
            "cases-not-compared",
            f"{suite.name}: the comparison leaves out {counted(len(newer), 'case')} added or "
            f"edited since the baseline: {listed(sorted(newer))}",
            f"`{mend('calibrate', supply.project, suite)}` takes them into the baseline.",
            cases=sorted(newer)[:100],
        )
    )
    return outcome
