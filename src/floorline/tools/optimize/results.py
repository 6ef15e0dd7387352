"""The result of a search: a patch, a sentence, and the next thing to do."""

import shlex
from pathlib import Path

from floorline.errors import DataError, counted
from floorline.files import shown, write_whole, writing
from floorline.model.findings import Finding
from floorline.model.text import figure
from floorline.model.tool_results import Gain, Search
from floorline.project.baselines import fix_command
from floorline.tools.optimize.budget import budget_error
from floorline.tools.optimize.copies import SearchCopies
from floorline.tools.optimize.edits import patch, set_executable
from floorline.tools.optimize.experiment import ProjectExperiment


def require_a_verdict(search: Search) -> None:
    """An error if no candidate was judged, since that does not show that there is no gain."""
    fates = {candidate.fate for candidate in search.candidates}
    if fates <= {"unfinished"}:
        raise budget_error(f"no candidate was judged: {search.stopped}")
    if fates <= {"proposer-failed", "unfinished"}:
        raise DataError(
            "proposer-failed",
            f"no candidate was judged: {search.candidates[0].reason}",
            remedy="Fix the proposer, and start again. A command runs in a copy of the "
            "project that lacks the gold and what git ignores.",
        )


def write_patch(experiment: ProjectExperiment, search: Search) -> Path:
    assert search.winner is not None
    content = patch(experiment.original, experiment.files(search.winner.version))
    write_whole({experiment.budget.steps.patch: content}, experiment.loader.project.root)
    search.patch = experiment.redactor.value(content.decode(errors="replace"))
    return experiment.budget.steps.patch


def apply_patch(experiment: ProjectExperiment, copies: SearchCopies, search: Search) -> list[Path]:
    """Write the winner's files into the checkout, unless someone has edited them since."""
    assert search.winner is not None
    scope = copies.scope
    copies.check_untouched(scope.editable)
    edits = {
        scope.top / n: f for n, f in experiment.executor.versions[search.winner.version].items()
    }
    write_whole({path: file.content for path, file in edits.items() if file}, scope.root)
    for path, file in edits.items():
        with writing(path, scope.root):
            if file is None:
                path.unlink()
            else:
                set_executable(path, file.executable)
    search.applied = True
    return sorted(edits)


def next_step(experiment: ProjectExperiment, search: Search) -> Finding:
    project, suite = experiment.loader.project, experiment.plan.suite
    record, calibrate = (
        fix_command(command, project, suite) for command in ("record", "calibrate")
    )
    then = (
        f"record a new baseline with `{record}`, and recalibrate with `{calibrate}` so that the "
        "floors protect the gain."
    )
    live = [
        g.loaded.suite
        for g in experiment.plan.guards[1:]
        if experiment.loader.project.payer(g.loaded.suite)
    ]
    details = [
        f"{each.name} goes stale too: `{fix_command('record', project, each)}`" for each in live
    ]
    if search.applied:
        message = f"{suite.name}: the patch was applied"
        return Finding.note(
            "patch-applied", message, f"Now {then}", suite=suite.name, details=details
        )
    file = shown(experiment.budget.steps.patch, project.root)
    return Finding.note(
        "patch-ready",
        f"{suite.name}: the checkout is unchanged, and the gain is in a patch",
        f"Read it and run `git apply {shlex.quote(file)}`, or add --resume --apply. Then {then}",
        suite=suite.name,
        file=file,
        details=details,
    )


def summary(search: Search, improved: bool, *, is_whole: bool) -> str:
    tried = counted(len(search.candidates), "candidate")
    if improved and search.final:
        return f"Improved: {_change(search.metric, search.final)}."
    if not is_whole:
        return f"The search stopped without a result, after {tried}."
    if search.winner is None:
        return f"No reliable improvement: {tried} tried, and none kept."
    best = f"No reliable improvement: round {search.winner.round} won on the selection cases, but"
    if search.objection or search.final is None:
        return f"{best} failed once the final part was run: {search.objection}."
    return f"{best} {_change(search.metric, search.final)}."


def _change(metric: str, gain: Gain) -> str:
    moved = f"{metric} went from {figure(gain.before)} to {figure(gain.after)}"
    interval = "" if gain.low is None else f" (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
    return f"on {counted(gain.n, 'final case')} {moved}, a gain of {gain.gain:+.3f}{interval}"
