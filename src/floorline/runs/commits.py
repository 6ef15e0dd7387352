"""Running the target as another commit had it, on today's cases and with today's grader."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property

import msgspec

from floorline.digests import digest
from floorline.errors import DataError
from floorline.files import SCRATCH, scratch
from floorline.model.cases import Case, Record, Run
from floorline.model.settings import declared
from floorline.model.suites import Project, Suite
from floorline.model.targets import HttpSpec, OutputsSpec, SuiteSpec
from floorline.project.dependencies import dependencies
from floorline.project.gold import load_gold
from floorline.project.gold_files import gold_paths, paths_to_read
from floorline.project.suites import LoadedSuite
from floorline.runs.checkout import ScratchCopy, copying, is_environment, scratch_copy
from floorline.runs.executor import Executor, job_of
from floorline.runs.job import Job
from floorline.runs.plan import fresh_run
from floorline.runs.worker.pool import interpreter

_LONG_AGO = 946_684_800
"""The year 2000: older than any source, and young enough for a zip file."""


class CommitExecutor(Executor):
    """Runs one suite in a scratch copy of `commit`, within the budget that `today` has for it.

    `then` is the project as that commit had it. A suite that it lacks keeps today's settings.
    """

    def __init__(
        self, today: Executor, loaded: LoadedSuite, commit: str, then: Project | None
    ) -> None:
        super().__init__(dataclasses.replace(today.options, scheduler=None), beside=today)
        self.commit = commit
        self._today = {link.suite.name: link for link in loaded.chain}
        self._project = loaded.project
        self._then = then or loaded.project
        self.loaded = self._as_it_was(
            loaded,
            self._then.source_of(was)
            if (was := self._then.suites.get(loaded.suite.name))
            else None,
        )
        self._copies = contextlib.ExitStack()

    def __exit__(self, *_: object) -> None:
        with self._copies:
            super().__exit__()

    def draw(self, number: int, cases: Sequence[Case] | None = None) -> Run:
        """Never from the cache. Raises DataError if the run was stopped."""
        self._refuse_same_server()
        try:
            run = self.run(fresh_run(self.loaded, number, cases))
        except DataError as error:
            said = [self._unrooted(text) for text in (str(error), *error.details)]
            raise DataError(error.code, said[0], details=said[1:], remedy=error.remedy) from None
        if halt := next((finding for finding in run.findings if finding.level == "error"), None):
            problem = self._unrooted(halt.message.partition(": ")[2])
            details = [self._unrooted(line) for line in halt.details]
            raise DataError(halt.code, problem, details=details, remedy=halt.remedy)
        records = {id: list(map(self._cleaned, trials)) for id, trials in run.records.items()}
        return msgspec.structs.replace(run, records=records, findings=[])

    def _as_it_was(self, loaded: LoadedSuite, was: Suite | None) -> LoadedSuite:
        """The suite that makes the outputs gets the settings that shaped them, except `trials`."""
        if loaded.source:
            return dataclasses.replace(loaded, source=self._as_it_was(loaded.source, was))
        if was is None:
            return loaded
        shaping = (key for key, setting in declared(Suite).items() if setting.shapes_outputs)
        settings = {key: getattr(was, key) for key in ("target", *shaping) if key != "trials"}
        lane = "live" if "live" in (was.lane, loaded.suite.lane) else "offline"
        suite = msgspec.structs.replace(loaded.suite, lane=lane, **settings)
        return dataclasses.replace(loaded, suite=suite)

    def _refuse_same_server(self) -> None:
        was = self.loaded.chain[-1].suite
        now = self._today[was.name].suite
        is_same = (was.target, was.args) == (now.target, now.args)
        if isinstance(was.target, HttpSpec) and is_same and not was.setup:
            raise DataError(
                "same-server",
                "both sides would call the same server, so its code would not run",
                remedy="Start the server from `setup`, which runs in each side's own files.",
            )

    @cached_property
    def _copy(self) -> ScratchCopy:
        """The commit's files, and what git ignores unless it is part of the system under test."""
        was = self.loaded.chain[-1].suite
        now, root = self._today[was.name], self._project.root
        cases = gold_paths(self._project, now.suite) if was.target.answers_all else []
        own = {was.target.outputs_file, now.suite.target.outputs_file}
        own.update(dependencies(self._project, now.suite))
        copy = self._copies.enter_context(
            scratch_copy(self._project, commit=self.commit, without=cases)
        )
        own_paths = {(root / name).resolve() for name in own if name}
        copy = dataclasses.replace(copy, left_out=copy.left_out | own_paths, is_whole=True)
        copy.link_environments()
        for path in cases:
            copy.add(path)
        for place in now.corpora.values():
            if place.resolve().is_relative_to(copy.top):
                copy.add(place, link=True)
        if was.setup:
            _bring_for_building(copy)
        else:
            copy.add_ignored(copy.ignored())
        return copy

    def _job(self, loaded: LoadedSuite) -> Job:
        job = job_of(self._today[loaded.suite.name], self.options)
        if isinstance(loaded.suite.target, SuiteSpec):  # only its grader is called
            job = dataclasses.replace(job, suite=loaded.suite)
        else:
            project = msgspec.structs.replace(
                self._project,
                config=self._then.config,
                interpreter=self._project.interpreter and interpreter(self._project),
            )
            job = self._copy.job(dataclasses.replace(job, project=project, suite=loaded.suite))
        with contextlib.suppress(OSError):  # a read-only checkout only cannot be resumed
            scratch(self._project.root)
        return dataclasses.replace(
            job,
            fingerprint=digest([job.fingerprint, self.commit]),
            journal_folder=self._project.root / SCRATCH / f"runs-of-{self.commit[:12]}",
        )

    def _outputs(self, loaded: LoadedSuite) -> Run:
        """Outputs that are only read are the commit's own file, or the column in its cases."""
        project = msgspec.structs.replace(self._project, config=self._copy.at(self._then.config))
        layout = dataclasses.replace(loaded.layout, root=project.root)
        loaded = dataclasses.replace(loaded, project=project, layout=layout)
        if loaded.suite.target == OutputsSpec():
            was = self._then.suites.get(loaded.suite.name, loaded.suite)
            inline = load_gold(paths_to_read(project, was), layout).inline
            loaded = dataclasses.replace(
                loaded, gold=msgspec.structs.replace(loaded.gold, inline=inline)
            )
        return super()._outputs(loaded)

    def _unrooted(self, text: str) -> str:
        return self._copy.unrooted(text) if "_copy" in vars(self) else text

    def _cleaned(self, record: Record) -> Record:
        if record.error is None:
            return record
        return msgspec.structs.replace(record, error=self._unrooted(record.error))


def _bring_for_building(copy: ScratchCopy) -> None:
    """`setup` may write over ignored files, so they are copied and not linked.

    They are also made to look old, or `make` would take the work tree's build for the commit's.
    """
    for original in copy.ignored():
        is_new = not os.path.lexists(copy.at(original))
        copy.add(original, link=is_environment(original))
        there = copy.at(original)
        if is_new and there.exists() and not there.is_symlink():
            with copying():
                for path in (there, *there.rglob("*")):
                    if not path.is_symlink():
                        os.utime(path, (_LONG_AGO, _LONG_AGO))
