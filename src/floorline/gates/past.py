"""What a change is judged against: the base's run, its recording, or the suite's own baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from floorline.errors import DataError
from floorline.files import read_or_none
from floorline.gates.graded import Graded, grade
from floorline.model.baselines import Baseline, Calibrated
from floorline.model.floors import Waiver
from floorline.project.baselines import sidecar_path, stored_name
from floorline.project.earlier import Earlier
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True, kw_only=True)
class Past:
    """`recorded` and `calibrated` are the base commit's if it `is_of_base`, else the suite's own.

    `commit` is the base, if there is one. Under `against_base`, `base_run` is its run of today,
    `can_call_base` says that a rule may ask for more, and `failure` why it did not run.
    `shared` are the files that git ignores and that it read from the work tree.
    `waivers` are those that this change adds.
    """

    recorded: Graded | None = None
    calibrated: Calibrated | None = None
    is_of_base: bool = False
    commit: str | None = None
    base_run: Graded | None = None
    can_call_base: bool = False
    failure: DataError | None = None
    shared: Sequence[str] = ()
    is_new: bool = False
    """The base has no suite of this name."""
    ids: Collection[str] | None = None
    """The base's cases, under `against_base` and if the gold has changed."""
    waivers: Sequence[Waiver] = ()

    @property
    def before(self) -> Graded | None:
        return self.base_run or self.recorded


def baseline_at(earlier: Earlier, name: str) -> Baseline | None:
    sidecar = earlier.sidecar(name)
    return earlier.baseline(sidecar) if sidecar else None


def is_rerecorded(earlier: Earlier, loaded: LoadedSuite, name: str) -> bool:
    """Whether the commit has a recording of that suite, and the work tree another."""
    then = earlier.sidecar_content(name)
    now = read_or_none(sidecar_path(loaded.project.evals, stored_name(loaded.project, name))) or b""
    return then is not None and then.split() != now.split()


def recording_at(earlier: Earlier, loaded: LoadedSuite, recorded: LoadedSuite) -> Past | None:
    """The commit's recording of `recorded`, with today's gold and grader."""
    baseline = baseline_at(earlier, recorded.suite.name)
    if baseline is None:
        return None
    own = baseline.sidecar if recorded is loaded else earlier.sidecar(loaded.suite.name)
    return Past(
        recorded=grade(loaded, *baseline.runs_for(recorded.inputs)),
        calibrated=own.calibrated if own else None,
        is_of_base=True,
    )
