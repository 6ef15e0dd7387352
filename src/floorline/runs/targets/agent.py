"""Runs an agent in a throw-away copy of a golden repo, and records what it did."""

import contextlib
import itertools
import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from floorline.errors import DataError, listed
from floorline.formats.transcripts.registry import read_transcript
from floorline.formats.transcripts.steps import Step, Transcript, clipped, count, stored, total
from floorline.graders.base import Messages, Ran, apply
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, with_extra
from floorline.model.targets import (
    AgentSpec,
    Command,
    ModelSpec,
    Workspace,
    prompts_of,
    workspace_of,
)
from floorline.project import git
from floorline.runs.checkout import make_temporary_folder, remove_tree
from floorline.runs.job import Job
from floorline.runs.process import Finished, Processes, environment, fill, interruptible
from floorline.runs.targets.base import Target, ran
from floorline.runs.targets.workspace import Copy, Goldens, gold_paths, protected
from floorline.runs.worker.pool import interpreter

TRANSCRIPT_LIMIT = 64 << 20
LONGEST_DIFF = 2_000_000
_SECONDS_TO_WIND_UP = 20

_INTERPRETER = re.compile(
    r"(?:python[\d.]*|pypy[\d.]*|node|bun|ruby|perl|(?:ba|z|da)?sh)(?:\.exe)?"
)
_WORD = re.compile(r"""\s*("[^"$`\\]*"|'[^']*'|[^\s"'$`\\;&|<>(){}]+)(?=\s|$)""")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "CDPATH")
_LEFT_OUT = (
    "_",
    "OLDPWD",
    "PYTEST_CURRENT_TEST",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STEP_SUMMARY",
)


class Launcher:
    """Starts commands in a copy: their words, their environment, and paths in what they print."""

    def __init__(self, job: Job, spec: AgentSpec) -> None:
        self._root = job.project.root.resolve()
        self._checkout = (git.top_level(self._root) or self._root).resolve()
        self._gold = gold_paths(job.project)
        self._wrap = spec.wrap
        self._args = {"root": str(self._root), "python": interpreter(job.project), **job.suite.args}
        self._env = self._unlinked(environment(job)) | dict(job.env)

    def agent(self, command: Command, copy: Path, session: str | None) -> Command:
        args = {"workspace": str(copy), "session": session or "", **self._args}
        return self._wrapped(self._located(fill(command, args), copy), copy)

    def test(self, command: Command, copy: Path) -> Command:
        """Tests run what the agent wrote, so they go in the sandbox too."""
        return self._wrapped(fill(command, {"python": self._args["python"]}), copy)

    def environment(self, copy: Path) -> dict[str, str]:
        """git stops looking for a repo at the copy, also if the agent deletes its `.git`."""
        return self._env | {"PWD": str(copy), "GIT_CEILING_DIRECTORIES": str(copy.parent)}

    def relative(self, printed: bytes, copy: Path) -> str:
        """What was printed, with paths that are the same in every run and on every machine."""
        text = printed.decode("utf-8-sig", errors="replace")
        places = ((f"{copy}{os.sep}", ""), (str(copy), "."), (f"{self._root}{os.sep}", "{root}/"))
        for path, short in places:
            for spelling in dict.fromkeys((path, json.dumps(path)[1:-1])):
                text = text.replace(spelling, short)
        return text

    def _wrapped(self, command: Command, copy: Path) -> Command:
        if self._wrap is None:
            return command
        args = {"workspace": str(copy), **self._args}
        wrap = self._located(fill(self._wrap, args), copy)
        shell = ["cmd", "/c"] if sys.platform == "win32" else ["sh", "-c"]
        words = [*shell, command] if isinstance(command, str) else command
        if isinstance(wrap, list):
            return [*wrap, *words]
        return " ".join([wrap, *map(_quoted, words)])

    def _located(self, command: Command, copy: Path) -> Command:
        """The program, or an interpreter's script, may be named relative to floorline.toml."""
        words, ends = (command, []) if isinstance(command, list) else _leading_words(command)
        homes = {place: self._home(words[place], copy, place) for place in _program_places(words)}
        if isinstance(command, list):
            return [homes.get(place) or word for place, word in enumerate(words)]
        for place, home in sorted(homes.items(), reverse=True):
            if home:
                start, end = ends[place]
                command = command[:start] + _quoted(home) + command[end:]
        return command

    def _home(self, word: str, copy: Path, place: int) -> str | None:
        on_path = place == 0 and "/" not in word and os.sep not in word
        here = os.path.isfile(self._root / word) and not os.path.exists(copy / word)  # noqa: PTH110, PTH113
        return str(self._root / word) if here and not on_path else None

    def _unlinked(self, env: Mapping[str, str]) -> dict[str, str]:
        """The environment without what says where the checkout is, or imports code from it."""
        inherited = git.clean_environment()
        kept = {
            name: value
            for name, value in env.items()
            if name not in _LEFT_OUT
            and (name in inherited or not name.startswith("GIT_"))
            and not self._leads_back(name, value)
        }
        for name in kept.keys() & _SEARCH_PATHS:
            entries = kept[name].split(os.pathsep)
            kept[name] = os.pathsep.join(entry for entry in entries if not self._inside(entry))
        return kept

    def _leads_back(self, name: str, value: str) -> bool:
        if name == "HOME" or name in _SEARCH_PATHS or not self._inside(value):
            return False
        path = Path(os.path.realpath(value))
        is_place = name in ("VIRTUAL_ENV", "TMPDIR")
        return is_place or path in (self._root, self._checkout, *self._gold)

    def _inside(self, value: str) -> bool:
        return Path(value).is_absolute() and Path(os.path.realpath(value)).is_relative_to(
            self._checkout
        )


def _quoted(word: str) -> str:
    return str(fill("{word}", {"word": word}))


def _leading_words(command: str) -> tuple[list[str], list[tuple[int, int]]]:
    """The plain words that a shell command starts with, and where each stands."""
    found = []
    word = _WORD.match(command)
    while word:
        found.append(word)
        word = _WORD.match(command, word.end())
    return [shlex.split(word[1])[0] for word in found], [word.span(1) for word in found]


def _program_places(words: list[str]) -> list[int]:
    if not words or not _INTERPRETER.fullmatch(Path(words[0]).name):
        return [0][: len(words)]
    script = next((n for n, word in enumerate(words) if n and not word.startswith("-")), None)
    is_code = any(word in ("-c", "-m", "-e") for word in words[:script])
    return [0] if script is None or is_code else [0, script]


@dataclass
class Conversation:
    """The turns of one attempt, gathered into its record."""

    turns: list[Transcript] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    exit_code: int | None = None
    seconds: float = 0.0
    error: str | None = None

    @property
    def session(self) -> str | None:
        return next((turn.session for turn in reversed(self.turns) if turn.session), None)

    def add(self, prompt: str, turn: Transcript) -> None:
        """API messages may restate the turns before them, and their prompt."""
        if turn.format == "messages" and self.steps and turn.steps[: len(self.steps)] == self.steps:
            self.steps = []
        restates = turn.format == "messages" and any(s.kind == "prompt" for s in turn.steps[:1])
        self.steps += [*([] if restates else [Step("prompt", text=prompt)]), *turn.steps]
        self.turns.append(turn)

    def record(self, diff: str | None) -> Record:
        """A cost is unknown unless every turn gave one."""
        extra: Extra = {
            "transcript": self.turns[-1].format if self.turns else "text",
            "steps": stored(self.steps),
            "exit_code": self.exit_code,
        }
        if not all(turn.shows_calls for turn in self.turns):
            extra["shows_calls"] = False
        if diff is not None:
            extra["diff"] = clipped(diff, LONGEST_DIFF)
            if len(diff) > LONGEST_DIFF:
                extra["diff_cut"] = True
        pairs = itertools.zip_longest(self.turns, self.turns[1:])
        billed = [turn for turn, later in pairs if not (later and _includes(later, turn))]
        costs, tokens = [turn.cost for turn in billed], [turn.tokens for turn in billed]
        record = Record(
            output=None if self.error else "".join(turn.answer for turn in self.turns[-1:]),
            error=self.error and clipped(self.error, 1000),
            latency=self.seconds,
            cost=None if None in costs and not self.error else total(costs),
            tokens=None if None in tokens and not self.error else count(tokens),
        )
        return with_extra(record, extra)


def _includes(later: Transcript, turn: Transcript) -> bool:
    """Whether the later turn reports the totals of both. In doubt, they are added up."""
    if not turn.session or later.session != turn.session:
        return False
    amounts = [(later.cost, turn.cost), (later.tokens, turn.tokens)]
    has_grown = all(old is None or (new is not None and new > old) for new, old in amounts)
    return has_grown and (later.running_total or 0 != later.other_tokens == turn.tokens)


@dataclass(frozen=True)
class WorkspaceEffects:
    """What a grader may do in the copy, once the agent has finished."""

    copy: Copy
    launcher: Launcher
    processes: Processes
    timeout: float

    def ask(self, messages: Messages, model: ModelSpec | None = None) -> Record:
        raise TypeError("a workspace may be on a Dask worker, out of the budget's reach")

    def run(self, command: Command, *, stdin: bytes = b"", capture: bool = False) -> Ran:
        path = self.copy.path
        done = self.processes.run(
            self.launcher.test(command, path),
            cwd=path,
            env=self.launcher.environment(path),
            stdin=stdin,
            timeout=self.timeout,
            capture=capture,
        )
        return ran(done, lambda printed: self.launcher.relative(printed, path))

    def restore(self, globs: Sequence[str]) -> list[str]:
        return [name.encode(errors="replace").decode() for name in self.copy.restore(globs)]


class AgentTarget(Target):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.suite.target, AgentSpec)
        self._spec = job.suite.target
        self._launcher = Launcher(job, self._spec)
        self._goldens = Goldens(job.project)
        self._processes = Processes()
        self._changed = threading.Condition()
        self._holders: set[Path] = set()
        self._closed = False
        try:  # a bad golden repo stops the suite before any agent is paid for
            for workspace in {workspace_of(case, self._spec) for case in job.gold.cases}:
                self._check_protect(workspace)
        except BaseException:
            self.close()
            raise

    def answer(self, case: Case) -> Record:
        return self._in_copy(case, prompts_of(case))

    def untouched(self, case: Case) -> Record:
        """The record of an agent that does nothing, which the case's tests must fail."""
        return self._in_copy(case, [])

    def close(self) -> None:
        with self._changed:
            self._closed = True
        self._processes.close()
        with self._changed:
            self._changed.wait_for(lambda: not self._holders, _SECONDS_TO_WIND_UP)
            for holder in self._holders:
                remove_tree(holder)
        self._goldens.close()

    def _check_protect(self, workspace: Workspace | None) -> None:
        golden = self._goldens.get(workspace)
        globs = self.job.grader.protected()
        if globs and not protected(golden, globs):
            raise DataError(
                "nothing-protected",
                f"protect ({listed(globs)}) matches no file in the golden repo",
                remedy='Write each glob relative to the golden repo, as in protect = ["tests/**"].',
            )

    def _in_copy(self, case: Case, prompts: list[str]) -> Record:
        conversation = Conversation()
        try:
            with self._holder() as (holder, keep):
                copy = Copy(self._goldens.get(workspace_of(case, self._spec)), holder)
                self._talk(conversation, prompts, copy.path)
                record = self._finished(case, conversation, copy)
                if self.job.options.keep and not apply(self.job.grader, case, record).ok:
                    keep.append(f"{self.job.suite.name}: kept the copy of {case.id}: {copy.path}")
                return record
        except OSError as error:
            why = error.strerror or "a file could not be copied"
            conversation.error = conversation.error or f"the copy of the repo is unusable: {why}"
            return conversation.record(None)

    @contextlib.contextmanager
    def _holder(self) -> Iterator[tuple[Path, list[str]]]:
        """A temporary folder, which is removed unless the list gets a line to announce it with."""
        with self._changed:
            if self._closed:
                raise OSError(0, "the run was stopped")
            holder = make_temporary_folder(self.job.project)
            self._holders.add(holder)
        keep: list[str] = []
        try:
            yield holder, keep
        finally:
            if not keep or self._closed:
                remove_tree(holder)
            elif self.job.options.log:
                self.job.options.log(keep[0])
            with self._changed:
                self._holders.discard(holder)
                self._changed.notify_all()

    def _talk(self, conversation: Conversation, prompts: list[str], copy: Path) -> None:
        """One process a turn. The time limit is for all of them together."""
        spec, limit = self._spec, self.job.suite.seconds_per_case
        # An orchestrator's events are its output, also when they are spans.
        format = "text" if self.job.grader.tier == "acceptance" else spec.transcript
        for turn, prompt in enumerate(prompts):
            command = spec.follow_up if turn and spec.follow_up else spec.agent
            done = self._processes.run(
                self._launcher.agent(command, copy, conversation.session),
                cwd=copy,
                env=self._launcher.environment(copy) | {"FLOORLINE_TURN": str(turn + 1)},
                stdin=prompt.encode(errors="replace"),
                timeout=max(limit - conversation.seconds, 0.001),
                limit=TRANSCRIPT_LIMIT,
                log=self.job.options.log,
            )
            printed = b"" if done.stopped == "output" else done.stdout
            transcript = read_transcript(self._launcher.relative(printed, copy), format)
            conversation.add(prompt, transcript)
            conversation.seconds += done.seconds
            conversation.exit_code = None if done.stopped else done.code
            failure = self._failure(done, copy, spec.ok_exits)
            causes = [
                failure and f"the agent {failure}",
                None if done.stopped else transcript.error,
            ]
            conversation.error = "; ".join(filter(None, causes)) or None
            if conversation.error:
                return

    def _failure(self, done: Finished, copy: Path, ok_exits: tuple[int, ...]) -> str | None:
        if done.stopped == "timeout":
            return f"timed out after {self.job.suite.seconds_per_case:g} s"
        failure = done.failure(ok_exits)
        return failure and self._launcher.relative(failure.encode(), copy)

    def _finished(self, case: Case, conversation: Conversation, copy: Copy) -> Record:
        record = conversation.record(copy.diff())
        if (grader := self.job.grader.in_workspace()) and record.error is None:
            timeout = self.job.suite.seconds_per_case
            effects = WorkspaceEffects(copy, self._launcher, self._processes, timeout)
            for found in grader.observe(case, record, effects):
                record = with_extra(record, found)
        if self._closed:  # an exit code caused by stopping the run is nobody's result
            raise OSError(0, "the run was stopped")
        return record


def untouched_records(job: Job, cases: list[Case]) -> dict[str, Record]:
    """Each case's tests, run on its golden repo as it stands. No agent is started."""
    with interruptible(), contextlib.closing(AgentTarget(job)) as target:
        return {case.id: target.untouched(case) for case in cases}
