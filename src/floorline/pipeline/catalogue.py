"""A project's suites, each loaded once, and how they feed one another."""

from dataclasses import replace

from floorline.errors import DataError
from floorline.graders.base import Grader
from floorline.graders.building import build
from floorline.model.floors import Floors
from floorline.model.grades import Tier
from floorline.model.suites import Project, Suite
from floorline.model.targets import SuiteSpec
from floorline.pipeline.loading import Loaded, load_suite
from floorline.project import corpus
from floorline.project.digests import digest
from floorline.project.fingerprints import Fingerprint
from floorline.running.job import Job, RunOptions


class Catalogue:
    def __init__(self, project: Project, floors: Floors, options: RunOptions) -> None:
        self.project = project
        self.floors = floors
        self.options = options
        self._graders: dict[str, Grader] = {}
        self._loaded: dict[str, Loaded] = {}

    def grader(self, suite: Suite) -> Grader:
        if suite.name not in self._graders:
            self._graders[suite.name] = build(suite.grader, self.project.root)
        return self._graders[suite.name]

    def tier(self, suite: Suite) -> Tier | None:
        """None for a grader that cannot be imported: its suite must be taken, and fail."""
        try:
            return self.grader(suite).tier
        except DataError:
            return None

    def loaded(self, suite: Suite) -> Loaded:
        if suite.name not in self._loaded:
            limits = self.floors.suites.get(suite.name)
            loaded = load_suite(
                self.project, suite, self.options.release, limits, self.grader(suite)
            )
            if sources := self.chain(suite)[1:]:
                loaded = replace(loaded, source=self.loaded(sources[0]))
            self._loaded[suite.name] = loaded
        return self._loaded[suite.name]

    def chain(self, suite: Suite) -> list[Suite]:
        """The suite, then in turn each one whose outputs it grades."""
        if isinstance(suite.target, SuiteSpec):
            return [suite, *self.chain(self.project.suites[suite.target.suite])]
        return [suite]

    def payer(self, suite: Suite) -> Suite | None:
        """The nearest suite of the chain that is live."""
        return next((link for link in self.chain(suite) if link.lane == "live"), None)

    def fingerprint(self, suite: Suite) -> Fingerprint:
        parts: Fingerprint = {}
        for link in self.chain(suite):
            own = self.loaded(link).target_fingerprint
            parts |= {p if link is suite else f"{p} of {link.name}": d for p, d in own.items()}
        return parts

    def job(self, suite: Suite) -> Job:
        loaded = self.loaded(suite)
        return Job(
            project=self.project,
            suite=suite,
            grader=loaded.grader,
            gold=loaded.gold,
            env=corpus.environment(suite, loaded.corpora),
            fingerprint=digest(self.fingerprint(suite)),
            options=self.options,
        )
