"""A file of recorded outputs is stale once its `depends_on` changes, until it is made again."""

from collections.abc import Sequence

from floorline.files import shown
from floorline.model.baselines import Baseline
from floorline.model.cases import Run
from floorline.model.targets import OutputsSpec
from floorline.project.dependencies import files_in, ignored
from floorline.project.fingerprints import Difference, changes
from floorline.project.gold_files import gold_files
from floorline.project.suites import LoadedSuite


def outputs_files(loaded: LoadedSuite) -> list[str]:
    """The files of outputs, where the suite has `depends_on` and nothing here makes them anew."""
    source = loaded.chain[-1].suite
    if not isinstance(source.target, OutputsSpec) or not source.depends_on or source.setup:
        return []
    root, named = loaded.project.root, source.target.outputs
    names = [named] if named else gold_files(loaded.project, source)
    return [shown(root / name, root) for name in names]


def outdated_by(
    loaded: LoadedSuite, baseline: Baseline, runs: Sequence[Run] = ()
) -> list[Difference]:
    """The dependencies that changed while the outputs, or any of `runs`, stayed as recorded."""
    files, root = outputs_files(loaded), loaded.project.root
    if not files or ignored(root, files) == set(files):  # each job makes such a file for itself
        return []
    source, stored = loaded.chain[-1], baseline.sidecar.fingerprints.target
    suffix = "" if source is loaded else f" of {source.suite.name}"
    own = {name + suffix for file in files for name in files_in(root, file)}
    changed = [each for each in changes(loaded, stored) if not each[0].startswith("(")]
    if source.suite.target == OutputsSpec():
        is_remade = all(map(source.other_outputs, baseline.runs))
    else:
        is_remade = any(part in own for part, _, _ in changed)
    recorded = {run.origin.id for run in baseline.runs} - {""}
    if is_remade and recorded.isdisjoint(run.origin.id for run in runs):
        return []
    return [each for each in changed if each[0] not in own and each[0].endswith(suffix)]
