"""A change that passed on new runs, and would leave behind a recording that is stale."""

import contextlib
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError, FloorlineError
from floorline.files import shown
from floorline.gates import freshness
from floorline.gates.freshness import Staleness
from floorline.gates.judgement import Judgement
from floorline.model.findings import Finding
from floorline.model.floors import Waiver, unexcused
from floorline.project.base import likely_base
from floorline.project.baselines import fix_command, load_baseline
from floorline.project.ci import in_ci
from floorline.project.earlier import Earlier, earlier
from floorline.project.fingerprints import changes
from floorline.project.gold_files import gold_paths
from floorline.project.suites import LoadedSuite


@dataclass(frozen=True)
class LeftStale:
    """A live suite whose recording a gate with no key would refuse."""

    loaded: LoadedSuite
    found: Sequence[Staleness]

    def finding(self, base: Earlier | None, runs: Sequence[Path]) -> Finding:
        """A warning on the change that does it, and a note on any other.

        `runs` are the files that hold the new runs, if they were kept.
        """
        project, suite = self.loaded.project, self.loaded.suite
        remedy = f"Run `{fix_command('record', project, suite)}` and commit what it writes."
        if runs:
            files = "".join(f" --from {shlex.quote(shown(run, Path.cwd()))}" for run in runs)
            kept = (
                "Keep this job's runs as an artifact, and in the branch run" if in_ci() else "Run"
            )
            remedy = (
                f"{kept} `floorline record {suite.name}{files}`, which makes no call, and commit "
                "what it writes."
            )
        is_own = self._is_changed_since(base or self._likely_base())
        when = "once this change is merged" if is_own else "already"
        return (Finding.warning if is_own else Finding.note)(
            "leaves-stale",
            f"{suite.name}: its recording is stale {when}, so a gate without --live cannot judge "
            f"it: {self.found[0].problem}",
            remedy,
            suite=suite.name,
            details=[f"Also, {stale.problem}" for stale in self.found[1:20]],
        )

    def _likely_base(self) -> Earlier | None:
        with contextlib.suppress(FloorlineError):
            commit = likely_base(self.loaded.project.root)
            return earlier(self.loaded.project, commit) if commit else None
        return None

    def _is_changed_since(self, base: Earlier | None) -> bool:
        """Whether git shows an edit to anything that makes it stale."""
        project, chain = self.loaded.project, self.loaded.chain
        stored = load_baseline(project, self.loaded.suite).sidecar.fingerprints.target
        paths = {project.config, *gold_paths(project, self.loaded.suite)}
        paths = paths if any(stale.cases for stale in self.found) else set()
        for part, _, _ in changes(self.loaded, stored):
            for link in chain[1:]:
                part = part.removesuffix(f" of {link.suite.name}")
            if part.startswith("(corpus "):
                paths.update(place for link in chain for place in link.corpora.values())
            paths.add(project.config if part.startswith("(") else project.root / part)
        return base is not None and any(map(base.has_changed, paths))


def left_stale(judgements: Iterable[Judgement], waivers: Sequence[Waiver]) -> list[LeftStale]:
    """Of the suites that passed on runs other than their recording, and those that feed them."""
    passed = (
        each.evidence.loaded
        for each in judgements
        if each.evidence and not each.evidence.terms.is_replay and not each.has_errors
    )
    left: dict[str, LeftStale] = {}
    for link in (link for loaded in passed for link in loaded.chain if link.payer):
        with contextlib.suppress(DataError):  # with no recording, none can go stale
            for loaded, stale in freshness.standing(link, link.payer).stale:
                found = [s for s in stale if not s.change or unexcused([s.change], waivers)]
                if loaded is link.payer and (found := [s for s in found if s.command == "record"]):
                    left.setdefault(loaded.suite.name, LeftStale(loaded, found))
    return list(left.values())
