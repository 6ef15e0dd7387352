"""Rehearsals: the real gate, on a copy of the repo with a fault patched in, must go red."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from floorline.errors import DataError, suggest
from floorline.files import SCRATCH, read_or_none, shown, writing
from floorline.formats.text import read_bytes
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.suites import Project, Suite
from floorline.model.targets import AgentSpec, workspace_of
from floorline.project import git
from floorline.project.dependencies import dependencies
from floorline.project.floors_file import floors_path
from floorline.project.paths import BASELINES
from floorline.project.suites import LoadedSuite
from floorline.runs import process
from floorline.runs.checkout import copy_files, is_environment, link_to, remove_tree
from floorline.runs.permission import require_live
from floorline.runs.plan import Supply
from floorline.runs.process import interruptible
from floorline.runs.targets.workspace import temporary_folder
from floorline.tools.prove import redirect
from floorline.tools.prove.bench import Result, errors, failed, gist, held, missed, untried

# A scratch copy of the checkout, in which the real gate can run and reach nothing outside.

_PULL_REQUEST = (
    "GITHUB_EVENT_",
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_",
    "CI_EXTERNAL_PULL_REQUEST_",
    "CI_PIPELINE_SOURCE",
)


@dataclass(frozen=True)
class Stage:
    """Everything keeps its whole path under `holder`, so that `../data` is still `../data`."""

    project: Project
    checkout: Path
    holder: Path

    def at(self, original: Path) -> Path:
        whole = Path(os.path.normpath(original))
        return self.holder / whole.relative_to(whole.anchor)

    @property
    def root(self) -> Path:
        return self.at(self.project.root)

    def environment(self, suites: Sequence[LoadedSuite]) -> dict[str, str]:
        """No pull request is named, since the copy has no history to find its base in."""
        env = {k: v for k, v in git.clean_environment().items() if not k.startswith(_PULL_REQUEST)}
        for loaded in suites:
            for name, corpus in loaded.suite.corpus.items():
                if corpus.env and env.get(corpus.env):
                    env[corpus.env] = self._moved(str(loaded.corpora[name]))
        env |= redirect.variables(self.checkout, self.at(self.checkout), env.get("PYTHONPATH"))
        return env | {
            "PWD": str(self.root),
            "PATH": os.pathsep.join(map(self._moved, os.get_exec_path())),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CEILING_DIRECTORIES": str(self.holder),
        }

    def _moved(self, path: str) -> str:
        real = Path(os.path.realpath(path))
        is_copied = Path(path).is_absolute() and self.at(real).exists()
        return str(self.at(real)) if is_copied and real.is_relative_to(self.checkout) else path

    def unrooted(self, text: str) -> str:
        """What the copy's gate said, without the copy's path."""
        return text.replace(f"{self.root}{os.sep}", "").replace(str(self.holder), "")


@contextlib.contextmanager
def staged(project: Project, suites: Sequence[LoadedSuite]) -> Iterator[Stage]:
    """The checkout as it is on disk, with whatever the suites name that git does not hold."""
    checkout = (git.top_level(project.root) or project.root).resolve()
    with writing(Path("the temp folder"), Path()):
        stage = Stage(project, checkout, temporary_folder(project))
    try:
        copy_files(checkout, stage.at(checkout))
        with writing(Path("the scratch copy"), Path()):
            if not stage.at(project.config).exists():  # a project in a folder that git ignores
                copy_files(project.root, stage.root)
            for path in _named(project, suites):
                _add(path, stage.at(path))
            for folder in _environments(project, checkout):
                link_to(folder, stage.at(folder))
        yield stage
    finally:
        remove_tree(stage.holder)


def _named(project: Project, suites: Sequence[LoadedSuite]) -> Iterator[Path]:
    root = project.root
    yield from (floors_path(project), project.evals / BASELINES, root / SCRATCH / "corpus")
    for loaded in suites:
        suite = loaded.suite
        names = [suite.cases, *dependencies(project, suite), *loaded.built.files()]
        names += [place for c in suite.corpus.values() for place in (c.path, c.git) if place]
        if isinstance(suite.target, AgentSpec):
            workspaces = {workspace_of(case, suite.target) for case in loaded.cases}
            names += [w if isinstance(w, str) else f"{w.git}/.git" for w in workspaces if w]
        yield from (root / name for name in names if not Path(name).is_absolute())
        yield from (place for place in loaded.corpora.values() if place.is_relative_to(root))


def _add(original: Path, copy: Path) -> None:
    """Links are followed, and what is there already stays."""

    def copy_new(source: str, destination: str) -> None:
        if not os.path.lexists(destination):
            shutil.copy(source, destination)

    if original.is_dir():
        shutil.copytree(
            original,
            copy,
            ignore=_own_places,
            copy_function=copy_new,
            ignore_dangling_symlinks=True,
            dirs_exist_ok=True,
        )
    elif original.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy_new(str(original), str(copy))


def _own_places(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name == SCRATCH or is_environment(Path(folder, name))]


def _environments(project: Project, checkout: Path) -> Iterator[Path]:
    if project.interpreter and not Path(project.interpreter).is_absolute():
        named = Path(os.path.normpath(project.root / project.interpreter))
        home = next(filter(is_environment, (named, *named.parents[:2])), named)
        if home.exists():
            yield home
    for folder in (project.root, *project.root.parents):
        if folder.is_relative_to(checkout):
            yield from filter(is_environment, sorted(folder.iterdir()))


# Applying a patch to the scratch copy.

_SECONDS = 120


@dataclass(frozen=True)
class Patch:
    """A unified diff. `name` is how reports speak of it."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path, root: Path) -> "Patch":
        """PowerShell saves a diff as UTF-16, and editors drop the last line end."""
        content = read_bytes(path, root).removeprefix(b"\xef\xbb\xbf")
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            content = content.decode("utf-16", "replace").encode()
        name = shown(path, root)
        return cls(path.name if name.startswith("..") else name, content)

    def apply(self, stage: Stage) -> None:
        """Its paths may start at the project or at the checkout's top, with or without `a/`."""
        floors = stage.at(floors_path(stage.project))
        before, refusals = read_or_none(floors), []
        whole = self.content.removesuffix(b"\n") + b"\n"
        for content in dict.fromkeys([whole, whole.replace(b"\r\n", b"\n")]):
            for folder in dict.fromkeys([stage.root, stage.at(stage.checkout)]):
                for strip in ("-p1", "-p0"):
                    done = _git_apply(stage, folder, strip, content)
                    if done.code == 0 and not done.stopped:
                        return self._refuse_moved_floors(before != read_or_none(floors))
                    refusals.append(
                        done.failure() if done.stopped else done.stderr.decode(errors="replace")
                    )
        said = next((r for r in refusals if r and "No such file" not in r), refusals[0]) or ""
        raise DataError(
            "bad-patch",
            "the patch does not apply, so it proves nothing",
            file=self.name,
            details=stage.unrooted(said).splitlines()[:3],
            remedy="Make the fault again in today's code, save it with `git diff`, and undo it.",
        )

    def _refuse_moved_floors(self, were_moved: bool) -> None:
        if were_moved:
            raise DataError(
                "bad-patch",
                "the patch changes the floors, so it proves nothing about them",
                file=self.name,
                remedy="Have it break the system, and leave floors.toml as it is.",
            )


def _git_apply(stage: Stage, folder: Path, strip: str, content: bytes) -> process.Finished:
    """Outside any repo, since inside one git passes over the paths of other folders in silence."""
    return process.run(
        ["git", "apply", strip, "--ignore-whitespace", "--whitespace=nowarn", "--unidiff-zero"],
        cwd=folder,
        env=stage.environment(()) | {"GIT_DIR": str(stage.holder / "no-repo"), "LC_ALL": "C"},
        stdin=content,
        timeout=_SECONDS,
    )


_REPORT = "report.json"


class _Report(Struct):
    findings: list[Finding]


@dataclass(frozen=True)
class Rehearsals:
    """Each run of the gate gets a copy of its own, so that none sees what another built."""

    supply: Supply
    _unpatched: dict[str, list[Finding]] = field(default_factory=dict)

    def why_not(self, suite: Suite) -> str | None:
        """What keeps a suite's target from being run for a rehearsal."""
        if any(link.held_out for link in self.supply.chain(suite)):
            return "it is held out, and a rehearsal would be an uncounted look"
        if self.supply.payer(suite) and not self.supply.options.live:
            return "it is live, and --live was not given"
        return None

    def configured(self, suite: Suite) -> Iterator[Result]:
        """The suite's own `rehearsals`."""
        root = self.supply.project.root
        for rehearsal in suite.rehearsals:
            patch = Patch.read(root / rehearsal.patch, root)
            if why := self.why_not(suite):
                message = f"{suite.name}: {patch.name} was not rehearsed: {why}"
                remedy = (
                    "Add --live for a live suite. Move a held-out suite's rehearsal to another."
                )
                warning = Finding.warning("not-rehearsed", message, remedy)
                yield untried(f"rehearsal {patch.name}", why, warning)
            else:
                yield self.rehearse(suite, patch, rehearsal.breaks)

    def rehearse(self, suite: Suite, patch: Patch, breaks: str | None) -> Result:
        """With no slice in `breaks`, any limit will do. Raises DataError if it cannot be held."""
        name = f"rehearsal {patch.name}"
        limited = {slice for slice, _ in self.supply.loaded(suite).limits}
        if breaks is not None and breaks not in limited:
            said = f"{breaks} has no limit, so it cannot go red"
            return _missed(suite, patch, said, suggest(breaks, limited))
        for link in self.supply.chain(suite):
            require_live(self.supply.job(link))
        with interruptible(), staged(self.supply.project, self._chain(suite)) as stage:
            patch.apply(stage)
            self._require_green(suite)
            findings = self._gate(stage, suite, f"with {patch.name}")
        red = missed(findings)
        if caught := [finding for finding in red if breaks in (None, finding.slice)]:
            return held(name, f"red: {gist(caught[0])}")
        return _uncaught(suite, patch, breaks, findings)

    def _chain(self, suite: Suite) -> list[LoadedSuite]:
        return [self.supply.loaded(link) for link in self.supply.chain(suite)]

    def _require_green(self, suite: Suite) -> None:
        if suite.name not in self._unpatched:
            with staged(self.supply.project, self._chain(suite)) as stage:
                self._unpatched[suite.name] = errors(self._gate(stage, suite, "unpatched"))
        if objections := self._unpatched[suite.name]:
            raise DataError(
                "not-green",
                "the gate is not green on a copy without the patch, so red would prove nothing",
                details=[gist(objections[0]), *objections[0].details[:3]],
                remedy="Get `floorline gate` to pass first. If it does, the target reads a file "
                "that git ignores: name it under `corpus` or `depends_on`, or build it in `setup`.",
            )

    def _gate(self, stage: Stage, suite: Suite, label: str) -> list[Finding]:
        options, out = self.supply.options, stage.holder / _REPORT
        command = [sys.executable, "-P", "-m", "floorline", "gate", "--no-cache", f"--out={out}"]
        command += [f"--config={stage.at(stage.project.config)}", *["--live"] * options.live]
        command += [f"--release={options.release}"] if options.release else []
        if options.log:
            options.log(f"{suite.name}: running the gate on a copy, {label}")
        env = stage.environment(self._chain(suite))
        done = process.run([*command, "--", suite.name], cwd=stage.root, env=env, log=options.log)
        try:
            text = stage.unrooted(out.read_text(encoding="utf-8"))
            return msgspec.json.decode(text, type=_Report).findings
        except (OSError, msgspec.DecodeError):
            said = stage.unrooted(f"the gate {done.failure(()) or ''}")
            return [Finding.unjudged("no-report", said, "Run the gate with the patch applied.")]


def _uncaught(suite: Suite, patch: Patch, breaks: str | None, findings: list[Finding]) -> Result:
    where = "the gate" if breaks is None else "the overall slice" if breaks == OVERALL else breaks
    objections = errors(findings)
    if red := missed(findings):
        said = f"{where} stays green, though another slice goes red"
        return _missed(suite, patch, said, "Name the slice that the fault belongs to.", red)
    if objections:
        said = "the gate gives no verdict, and a crash is not a detection"
        remedy = "Write a patch under which the target runs, and answers wrongly."
        return _missed(suite, patch, said, remedy, objections)
    remedy = "This fault would be merged. Add cases that it gets wrong, or tighten the floor."
    return _missed(suite, patch, f"{where} stays green", remedy)


def _missed(
    suite: Suite, patch: Patch, said: str, remedy: str, seen: Sequence[Finding] = ()
) -> Result:
    finding = Finding.worse(
        "rehearsal-missed",
        f"{suite.name}: with {patch.name}, {said}",
        remedy,
        details=[line for f in seen[:1] for line in (gist(f), *f.details[:3])],
    )
    return failed(f"rehearsal {patch.name}", said, finding)
