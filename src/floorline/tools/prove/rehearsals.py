"""Rehearsals: the real gate, on a copy of the repo with a bug patched in, must fail."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from floorline.errors import DataError, suggest
from floorline.files import SCRATCH, read_or_none, shown
from floorline.formats.text import detect, read_bytes
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.suites import Project, Suite
from floorline.model.targets import AgentSpec, workspace_of
from floorline.project import git
from floorline.project.dependencies import dependencies
from floorline.project.floors_file import floors_path
from floorline.project.gold_files import gold_files
from floorline.project.paths import BASELINES
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs import process
from floorline.runs.checkout import ScratchCopy, scratch_copy
from floorline.runs.executor import job_of
from floorline.runs.job import RunOptions
from floorline.runs.permission import require_live
from floorline.runs.process import interruptible
from floorline.tools.prove.results import ProbeResult, errors, failed, gist, held, missed, untried

_REPORT = "report.json"
_APPLY_SECONDS = 120
_PULL_REQUEST = (
    "GITHUB_EVENT_",
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_",
    "CI_EXTERNAL_PULL_REQUEST_",
    "CI_PIPELINE_SOURCE",
)


@contextlib.contextmanager
def _copy_for(project: Project, suites: Sequence[LoadedSuite]) -> Iterator[ScratchCopy]:
    """The checkout as it is on disk, with whatever the suites name that is not in git."""
    with scratch_copy(project) as copy:
        for path in _named(project, suites):
            copy.fill(path)
        copy.link_environments()
        yield copy


def _environment(copy: ScratchCopy, suites: Sequence[LoadedSuite]) -> dict[str, str]:
    """No pull request is named, since the copy has no history to find its base in."""
    env = {k: v for k, v in git.clean_environment().items() if not k.startswith(_PULL_REQUEST)}
    for loaded in suites:
        for name, corpus in loaded.suite.corpus.items():
            if corpus.env and env.get(corpus.env):
                env[corpus.env] = copy.moved(str(loaded.corpora[name]))
    return (
        env
        | copy.variables()
        | {
            "PWD": str(copy.root),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CEILING_DIRECTORIES": str(copy.holder),
        }
    )


def _named(project: Project, suites: Sequence[LoadedSuite]) -> Iterator[Path]:
    root = project.root
    yield from (floors_path(project), project.evals / BASELINES, root / SCRATCH / "corpus")
    for loaded in suites:
        suite = loaded.suite
        names = [*gold_files(project, suite), *dependencies(project, suite), *loaded.built.files()]
        names += [place for c in suite.corpus.values() for place in (c.path, c.git) if place]
        if isinstance(suite.target, AgentSpec):
            workspaces = {workspace_of(case, suite.target) for case in loaded.cases}
            names += [w if isinstance(w, str) else f"{w.git}/.git" for w in workspaces if w]
        yield from (root / name for name in names if not Path(name).is_absolute())
        yield from (place for place in loaded.corpora.values() if place.is_relative_to(root))


@dataclass(frozen=True)
class Patch:
    """A unified diff. `name` is what reports call it."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path, root: Path) -> "Patch":
        """PowerShell saves a diff as UTF-16, and editors drop the last line end."""
        content = read_bytes(path, root)
        if (encoding := detect(content) or "").startswith(("utf-16", "utf-32")):
            content = content.decode(encoding, "replace").encode()
        content = content.removeprefix(b"\xef\xbb\xbf")
        name = shown(path, root)
        return cls(path.name if name.startswith("..") else name, content)

    def apply(self, copy: ScratchCopy) -> None:
        """Its paths may start at the project or at the checkout's top, with or without `a/`."""
        floors = copy.at(floors_path(copy.project))
        before, refusals = read_or_none(floors), []
        whole = self.content.removesuffix(b"\n") + b"\n"
        for content in dict.fromkeys([whole, whole.replace(b"\r\n", b"\n")]):
            for folder in dict.fromkeys([copy.root, copy.path]):
                for strip in ("-p1", "-p0"):
                    done = _git_apply(copy, folder, strip, content)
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
            details=copy.unrooted(said).splitlines()[:3],
            remedy="Introduce the bug again in the current code, save it with `git diff`, and undo "
            "it.",
        )

    def _refuse_moved_floors(self, were_moved: bool) -> None:
        if were_moved:
            raise DataError(
                "bad-patch",
                "the patch changes the floors, so it proves nothing about them",
                file=self.name,
                remedy="Have it break the system, and leave floors.toml as it is.",
            )


def _git_apply(copy: ScratchCopy, folder: Path, strip: str, content: bytes) -> process.Finished:
    """Outside any repo, since inside one git silently skips the paths of other folders."""
    return process.run(
        ["git", "apply", strip, "--ignore-whitespace", "--whitespace=nowarn", "--unidiff-zero"],
        cwd=folder,
        env=_environment(copy, ()) | {"GIT_DIR": str(copy.holder / "no-repo"), "LC_ALL": "C"},
        stdin=content,
        timeout=_APPLY_SECONDS,
    )


class _Report(Struct):
    findings: list[Finding]


@dataclass(frozen=True)
class Rehearsals:
    """Each run of the gate gets a copy of its own, so that none sees what another built."""

    loader: LoadedProject
    options: RunOptions
    _unpatched: dict[str, list[Finding]] = field(default_factory=dict)

    def why_not(self, suite: Suite) -> str | None:
        """Why a suite's target cannot be run for a rehearsal."""
        if any(link.held_out for link in self.loader.project.chain(suite)):
            return "it is held out, and a rehearsal would use it without being counted"
        if self.loader.project.payer(suite) and not self.options.live:
            return "it is live, and --live was not given"
        return None

    def configured(self, suite: Suite) -> Iterator[ProbeResult]:
        """The suite's own `rehearsals`."""
        root = self.loader.project.root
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

    def rehearse(self, suite: Suite, patch: Patch, breaks: str | None) -> ProbeResult:
        """With no slice in `breaks`, any limit will do. Raises DataError if it cannot be run."""
        name = f"rehearsal {patch.name}"
        limited = {slice for slice, _ in self.loader.load(suite).limits}
        if breaks is not None and breaks not in limited:
            said = f"{breaks} has no limit, so it cannot fail"
            return _missed(suite, patch, said, suggest(breaks, limited))
        for link in self._chain(suite):
            require_live(job_of(link, self.options))
        with interruptible(), _copy_for(self.loader.project, self._chain(suite)) as copy:
            patch.apply(copy)
            self._require_green(suite)
            findings = self._gate(copy, suite, f"with {patch.name}")
        red = missed(findings)
        if caught := [finding for finding in red if breaks in (None, finding.slice)]:
            return held(name, f"red: {gist(caught[0])}")
        return _uncaught(suite, patch, breaks, findings)

    def _chain(self, suite: Suite) -> list[LoadedSuite]:
        return self.loader.load(suite).chain

    def _require_green(self, suite: Suite) -> None:
        if suite.name not in self._unpatched:
            with _copy_for(self.loader.project, self._chain(suite)) as copy:
                self._unpatched[suite.name] = errors(self._gate(copy, suite, "unpatched"))
        if objections := self._unpatched[suite.name]:
            raise DataError(
                "not-green",
                "the gate does not pass on a copy without the patch, so a failure with it would "
                "prove nothing",
                details=[gist(objections[0]), *objections[0].details[:3]],
                remedy="Get `floorline gate` to pass first. If it does, the target reads a file "
                "that git ignores: name it under `corpus` or `depends_on`, or build it in `setup`.",
            )

    def _gate(self, copy: ScratchCopy, suite: Suite, label: str) -> list[Finding]:
        options, out = self.options, copy.holder / _REPORT
        command = [sys.executable, "-P", "-m", "floorline", "gate", "--no-cache", f"--out={out}"]
        command += [f"--config={copy.at(copy.project.config)}"]
        command += ["--live"] if options.live else []
        command += [f"--release={options.release}"] if options.release else []
        if options.log:
            options.log(f"{suite.name}: running the gate on a copy, {label}")
        env = _environment(copy, self._chain(suite))
        done = process.run([*command, "--", suite.name], cwd=copy.root, env=env, log=options.log)
        try:
            text = copy.unrooted(out.read_text(encoding="utf-8"))
            return msgspec.json.decode(text, type=_Report).findings
        except (OSError, msgspec.DecodeError):
            said = copy.unrooted(f"the gate {done.failure(()) or ''}")
            return [Finding.unjudged("no-report", said, "Run the gate with the patch applied.")]


def _uncaught(
    suite: Suite, patch: Patch, breaks: str | None, findings: list[Finding]
) -> ProbeResult:
    where = "the gate" if breaks is None else "the overall slice" if breaks == OVERALL else breaks
    objections = errors(findings)
    if red := missed(findings):
        said = f"{where} still passes, though another slice fails"
        return _missed(suite, patch, said, "Name the slice that the patch breaks.", red)
    if objections:
        said = "the gate gives no verdict, which does not count as catching the bug"
        remedy = "Write a patch under which the target runs, and answers wrongly."
        return _missed(suite, patch, said, remedy, objections)
    remedy = "This bug would be merged. Add cases that it gets wrong, or tighten the floor."
    return _missed(suite, patch, f"{where} stays green", remedy)


def _missed(
    suite: Suite, patch: Patch, said: str, remedy: str, seen: Sequence[Finding] = ()
) -> ProbeResult:
    finding = Finding.worse(
        "rehearsal-missed",
        f"{suite.name}: with {patch.name}, {said}",
        remedy,
        details=[line for f in seen[:1] for line in (gist(f), *f.details[:3])],
    )
    return failed(f"rehearsal {patch.name}", said, finding)
