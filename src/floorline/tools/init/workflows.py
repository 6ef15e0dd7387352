"""The CI files for a project, for GitHub or GitLab."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from urllib.request import url2pathname

from floorline.errors import DataError, UsageError
from floorline.files import shown
from floorline.formats import yamls
from floorline.formats.text import read_text
from floorline.graders.registry import BUILT_IN, built_in, declared, is_built_in
from floorline.model.suites import Project, Suite
from floorline.model.targets import PROVIDERS, VARIABLE, ModelSpec
from floorline.project import git
from floorline.project.gold_files import gold_files
from floorline.project.paths import HISTORY
from floorline.runs.secrets import endpoints
from floorline.tools.init.install import Folders, NodeProject, PythonProject
from floorline.tools.init.template import filled

# Where CI installs floorline from. It is on no index, so never by its bare name.

_URL = re.compile(r"[a-z+]+://")
_PASSWORD = re.compile(r"(?<=://)(?!git@|\$\{\w+\})[^/@]*@")
_REMEDY = "Give --source a path or a git URL, such as git+https://HOST/OWNER/floorline@TAG."


def source_of(given: str | None, top: Path) -> str:
    """A URL with no credentials in it, or a path: relative to `top` if it is inside."""
    source = given or installed_from(_direct_url())
    if "${{" in source or not source.isprintable():
        raise UsageError("bad-source", f"{source!r} cannot go in a CI file", remedy=_REMEDY)
    source = re.sub(r"^floorline\s*@\s*", "", source)
    source = re.sub(r"^(git@[^:/]+):", r"git+ssh://\1/", source)
    if _is_url(source):
        is_file = urlsplit(source).path.endswith((".whl", ".tar.gz", ".zip"))
        prefix = "" if is_file or "+" in source.partition(":")[0] else "git+"
        # Before 24.1, pip refuses a git URL that names no host.
        return (prefix + _PASSWORD.sub("", source)).replace("+file:///", "+file://localhost/")
    path = Path(source).expanduser().resolve()
    if given and not (path.exists() or re.search(r"[/\\]", source)):
        raise UsageError("bad-source", f'"{source}" is not a path or a URL', remedy=_REMEDY)
    return f"./{path.relative_to(top).as_posix()}" if path.is_relative_to(top) else path.as_posix()


def _is_url(source: str) -> bool:
    return _URL.match(source) is not None


def is_on_this_machine(source: str) -> bool:
    """A path outside the repository, which a CI runner is unlikely to have."""
    return "file://" in source if _is_url(source) else not source.startswith("./")


def _direct_url() -> dict[str, Any]:
    try:
        record = metadata.distribution("floorline").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        record = None
    return json.loads(record) if record else {}


def installed_from(record: dict[str, Any]) -> str:
    """The source that an installer's `direct_url.json` records, at the very commit."""
    url: str = record.get("url", "")
    if not url:
        raise UsageError("no-source", "cannot tell where floorline came from", remedy=_REMEDY)
    if vcs := record.get("vcs_info"):
        inner = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}{inner}"
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else url


def requirement(source: str, extras: list[str]) -> str:
    """What follows `pip install`."""
    wanted = f"[{','.join(extras)}]" if extras else ""
    return f"floorline{wanted} @ {source}" if _is_url(source) else source + wanted


Service = Literal["github", "gitlab", "none"]
GITLAB_FILE = ".gitlab-ci.yml"
_EDGES = (".pre", ".post")
"""A pipeline with jobs in these stages only is never run."""
_NEVER_NODE = ("python", "model", "outputs", "suite")


@dataclass(frozen=True)
class Pipelines:
    """`top` is the root of the repository, from which CI runs every command."""

    project: Project
    top: Path
    source: str

    @property
    def job(self) -> str:
        """The check to require. Each project of a repository has its own."""
        parts = re.findall(r"\w+", shown(self.project.root, self.top), re.ASCII)
        return "-".join(["floorline", *parts])

    @property
    def suites(self) -> list[Suite]:
        """A held-out suite is for a person to run, never for a job."""
        return [suite for suite in self.project.suites.values() if not suite.held_out]

    @property
    def live(self) -> list[Suite]:
        return [suite for suite in self.suites if self.project.payer(suite)]

    def github(self) -> dict[Path, str]:
        kinds = {"gate": ""}
        if not self.live or self.live != self.suites:
            kinds["calibrate"] = "-calibrate"
        if self.live:
            kinds["live"] = "-live"
        folder = self.top / ".github" / "workflows"
        return {
            folder / f"{self.job}{suffix}.yml": self._filled(f"github-{kind}.yml.j2")
            for kind, suffix in kinds.items()
        }

    def gitlab(self) -> dict[Path, str]:
        """The pipeline itself, or a file to include in the one that the repository has."""
        main = self.top / GITLAB_FILE
        is_free = not main.exists() or f"\n.{self.job}:".encode() in main.read_bytes()
        path = main if is_free else self.top / ".gitlab" / f"{self.job}.yml"
        stages = [stage for stage in self.gitlab_setting("stages") or () if stage not in _EDGES]
        stage = "test" if "test" in stages or not stages else str(stages[0])
        return {path: self._filled("gitlab.yml.j2", stage=stage)}

    def gitlab_setting(self, key: str) -> Any:
        """A top-level key of the repository's own pipeline, or of a local file that it includes."""
        files = [self.top / GITLAB_FILE]
        for file in files:
            pipeline = _pipeline(file, self.top)
            if key in pipeline:
                return pipeline[key]
            included = pipeline.get("include")
            for entry in reversed(included if isinstance(included, list) else [included]):
                name = entry.get("local") if isinstance(entry, dict) else entry
                glob = name.lstrip("/").replace("**.", "**/*.") if isinstance(name, str) else ""
                files += [path for path in self.top.glob(glob) if path not in files] if glob else []
        return None

    def _filled(self, template: str, **more: object) -> str:
        config = shown(self.project.config, self.top)
        return filled(
            template,
            job=self.job,
            branch=_default_branch(self.top),
            python=self.python.job_version,
            node=self._node.version if self._node else "",
            install=list(self._install()),
            activate=self.python.activate,
            submodules=(self.top / ".gitmodules").is_file(),
            history=shown(self.project.root / HISTORY, self.top),
            config="" if self.project.root == self.top else f" --config {shlex.quote(config)}",
            evals=shown(self.project.evals, self.top),
            tiers="".join(f" --tier {tier}" for tier in self._tiers()),
            live=_names(self.live),
            live_names=" ".join(suite.name for suite in self.live),
            offline=_names([s for s in self.suites if s not in self.live]) if self.live else "",
            keys=sorted({key for suite in self.live for key in _keys(self.project, suite)}),
            **more,
        )

    def _tiers(self) -> list[str]:
        """A bare `gate` takes only the unit tier, and would let other recordings go stale."""
        graders = {g.name for s in self.live for g in s.grader.each().values()} & BUILT_IN.keys()
        more = {built_in(name).tier for name in graders} - {"unit"}
        return ["unit", *sorted(more)] if more else []

    @cached_property
    def python(self) -> PythonProject:
        return PythonProject(Folders(self.project.root, self.top), self.project.interpreter)

    @cached_property
    def _node(self) -> NodeProject | None:
        """A Python project's front end is not installed unless a target might run it."""
        folders = self.python.folders
        package = folders.nearest("package.json")
        others = [s.target for s in self.suites if s.target.kind not in _NEVER_NODE]
        if package is None or not others:
            return None
        builds = re.search(r"\b(?:dist|build|lib|out)/", repr(others)) is not None
        return NodeProject(folders, package, builds)

    @property
    def imports_graders(self) -> bool:
        return any(not is_built_in(suite.grader) or suite.custom_metrics for suite in self.suites)

    def _install(self) -> Iterator[str]:
        if self._node:
            yield from self._node.steps()
        elif not self.python.home:
            yield "# Install here whatever the system under test needs."
        extras = {
            extra
            for suite in self.project.suites.values()
            for extra in _extras(self.project, suite)
        }
        if "vertex" in extras:
            yield "# Before a live step, sign in to Google Cloud: Vertex takes no key."
        floorline = requirement(self.source, sorted(extras))
        yield from self.python.steps(floorline, imports_graders=self.imports_graders)


def _pipeline(file: Path, top: Path) -> dict[str, Any]:
    """A GitLab file's settings: its last document. One that cannot be read has none."""
    try:
        documents = yamls.parse_all(read_text(file, top), file.name)
    except DataError:
        return {}
    found = documents[-1].value if documents else None
    return found if isinstance(found, dict) else {}


def _names(suites: list[Suite]) -> str:
    return "".join(f" {shlex.quote(suite.name)}" for suite in suites)


def _extras(project: Project, suite: Suite) -> Iterator[str]:
    for spec in endpoints(suite):
        if isinstance(spec, ModelSpec) and spec.provider in PROVIDERS:
            yield spec.provider
    yield from filter(
        None, (declared(spec.name).needs_extra for spec in suite.grader.each().values())
    )
    files = [*gold_files(project, suite), suite.target.outputs_file or ""]
    if any(name.lower().endswith(".parquet") for name in files):
        yield "parquet"


def _keys(project: Project, suite: Suite) -> set[str]:
    """The variables that the suite's endpoints name; for the user's own code, the usual ones."""
    keys: set[str] = set()
    for spec in (spec for link in project.chain(suite) for spec in endpoints(link)):
        if isinstance(spec, ModelSpec) and spec.key_variable:
            keys.add(spec.key_variable)
        if isinstance(spec, ModelSpec) and spec.provider == "azure" and not spec.base_url:
            keys.add(PROVIDERS["azure"].address_variable)
        if isinstance(spec, ModelSpec) and spec.provider == "bedrock" and not spec.key_variable:
            keys.update(("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"))
        if isinstance(spec, ModelSpec) and spec.provider == "vertex" and not spec.base_url:
            keys.update(PROVIDERS["vertex"].places)
        for text in (spec.url or "", *spec.headers.values()):
            keys.update(found[1] for found in VARIABLE.finditer(text) if found[2] is None)
    named = {key for key in keys if key.isidentifier()}
    return named or {"OPENAI_API_KEY", "ANTHROPIC_API_KEY"}


def _default_branch(top: Path) -> str:
    remote = git.ask(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    usual = git.ask(top, "branch", "--list", "--format=%(refname:short)", "main", "master")
    current = git.ask(top, "symbolic-ref", "--short", "HEAD")
    return (remote or usual or current or "main").split("\n")[0].removeprefix("origin/")
