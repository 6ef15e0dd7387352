"""A suite that gains arms. One of them, its heir, takes over its floors and its baseline.

Both stay under the suite's old name until `calibrate` or `record` next writes them.
"""

import contextlib
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from floorline.errors import FloorlineError
from floorline.files import read_or_none
from floorline.model.baselines import Sidecar
from floorline.model.floors import Floors
from floorline.model.suites import Project, Suite
from floorline.model.targets import SuiteSpec
from floorline.project.baselines import parse_sidecar, sidecar_path
from floorline.project.fingerprints import SHAPING, has_settings, settings_fingerprint
from floorline.project.floors_file import load_floors


def in_work_tree(project: Project) -> Project:
    """A file that cannot be read is reported by the code that needs it."""

    def sidecar(name: str) -> Sidecar | None:
        with contextlib.suppress(FloorlineError):
            return parse_sidecar(read_or_none(sidecar_path(project.evals, name)), "", name, "")
        return None

    floors = Floors()
    with contextlib.suppress(FloorlineError):
        floors = load_floors(project)
    return with_heirs(project, floors, sidecar)


def with_heirs(
    project: Project, floors: Floors, sidecar: Callable[[str], Sidecar | None]
) -> Project:
    """An arm with a baseline of its own is no heir."""
    heirs = {}
    for family in dict.fromkeys(suite.family for suite in project.suites.values() if suite.arm):
        old, is_floored = sidecar(family), bool(floors.suites.get(family))
        if old is None and not is_floored:
            continue
        arms = [arm for arm in _arms(project, family) if not sidecar(arm.name)]
        if old and not is_floored:  # a file that was left behind falls to no other system
            arms = [
                arm
                for arm in arms
                if has_settings(project.chain(arm), old.fingerprints.target)
                or any(limit.is_measured for limit in floors.suites.get(arm.name, {}).values())
            ]
        if heir := _heir(project, arms, old.fingerprints.target if old else None):
            heirs[heir] = family
    return replace(project, heirs=heirs)


def as_named_in(now: Project, then: Project) -> Project:
    """An earlier project, with each suite that has since gained arms named as its heir."""
    names = {}
    for was in then.suites.values():
        if not was.arm and was.name not in now.suites:
            arms = _arms(now, was.name)
            arms.sort(key=lambda arm: (arm.cases != was.cases) + (arm.grader != was.grader))
            held = (heir for heir, family in now.heirs.items() if family == was.name)
            if heir := next(held, None) or _heir(now, arms, settings_fingerprint(then.chain(was))):
                names[was.name] = heir

    def renamed(suite: Suite) -> Suite:
        if isinstance(suite.target, SuiteSpec) and suite.target.suite in names:
            suite = replace(suite, target=SuiteSpec(suite=names[suite.target.suite]))
        return replace(suite, name=names.get(suite.name, suite.name))

    suites = {suite.name: suite for suite in map(renamed, then.suites.values())}
    return replace(then, suites=suites, heirs=then.heirs | {new: old for old, new in names.items()})


def _own_keys(project: Project, arm: Suite) -> set[str]:
    return {key for link in project.chain(arm) for key in project.arm_keys.get(link.name, ())}


def _arms(project: Project, family: str) -> list[Suite]:
    """Those that set the least come first."""
    arms = (suite for suite in project.suites.values() if suite.family == family)
    return sorted(arms, key=lambda arm: len(_own_keys(project, arm)))


def _heir(project: Project, arms: list[Suite], stored: Mapping[str, str] | None) -> str | None:
    """The arm that is the recorded system, or else one that leaves the suite's system as it is."""
    same = [arm for arm in arms if stored and has_settings(project.chain(arm), stored)]
    plain = [arm for arm in arms if _own_keys(project, arm).isdisjoint(SHAPING)]
    return next((arm.name for arm in (*same, *plain)), None)
