"""What made a suite's outputs and what graded them, as named parts, so a change can be named.

What the config declares is known before a run. A stored fingerprint also names the files that were
seen to be read, and is checked by digesting those again. One that lacks the part `(scheme)` was
stored by 0.1.0, and is checked by that release's rules.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from floorline.digests import digest, digest_bytes, digests
from floorline.errors import DataError
from floorline.files import read_or_none
from floorline.graders.base import Grader, apply
from floorline.graders.custom import Code, Custom, Place, reference
from floorline.graders.registry import BUILT_IN
from floorline.graders.several import Several
from floorline.model.cases import Case, Record, Run
from floorline.model.settings import declared
from floorline.model.suites import GraderSpec, Project, Suite, SuiteSettings
from floorline.model.targets import (
    AgentSpec,
    ModelSpec,
    PythonSpec,
    Revision,
    SuiteSpec,
    Workspace,
    workspace_of,
)
from floorline.project.conversations import given_to
from floorline.project.corpus import digest_corpus
from floorline.project.dependencies import (
    ABSENT,
    ProjectFiles,
    dependencies,
    digest_of,
    files_in,
    ignored,
)
from floorline.project.gold_files import gold_paths
from floorline.project.python_text import without_comments

if TYPE_CHECKING:
    from floorline.project.sources import Read

Fingerprint = dict[str, str]
"""From a part, such as a file's path or `(args)`, to its digest."""
Difference = tuple[str, str, str]
"""A part, with its old and its new digest."""

GOLD_READ = "(gold)"
"""The target opened the cases file."""
UNOBSERVED = "(record of what was read)"
"""The part stored when the files that a run read are unknown. It is always stale."""
_SCHEME = {"(scheme)": "2"}
_READ = re.compile(r"\((read|unlisted) (.+)\)")
_TRIED = 20
_DEFAULT_OUTPUT = "output"


class Loaded(Protocol):
    """What is needed here of a `LoadedSuite`."""

    @property
    def project(self) -> Project: ...
    @property
    def suite(self) -> Suite: ...
    @property
    def built(self) -> Grader: ...
    @property
    def grader(self) -> Grader: ...
    @property
    def cases(self) -> Sequence[Case]: ...
    @property
    def chain(self) -> "Sequence[Loaded]": ...
    @property
    def corpora(self) -> Mapping[str, Path]: ...
    @property
    def fingerprint(self) -> Fingerprint: ...
    @property
    def own_fingerprint(self) -> Fingerprint: ...
    @property
    def grader_fingerprint(self) -> Fingerprint: ...


_DECLARED = [key for key, setting in declared(Suite).items() if setting.shapes_outputs]
SHAPING = ("target", "user", *_DECLARED)
"""The keys that say which system a suite runs."""


def settings_fingerprint(chain: Sequence[Suite]) -> Fingerprint:
    """The parts that those keys give, of a suite and of the suites that feed it."""
    parts: Fingerprint = {}
    for suite, suffix in _with_suffixes(chain):
        usual = SuiteSettings(cases=suite.cases)
        settings = {"target": suite.target.identity(), "user": suite.user and suite.user.identity()}
        settings |= {k: v for k in _DECLARED if (v := getattr(suite, k)) != getattr(usual, k)}
        parts |= {f"({key}){suffix}": digest(value) for key, value in settings.items() if value}
    return parts


def _with_suffixes(chain: Sequence[Suite]) -> list[tuple[Suite, str]]:
    return [(link, f" of {link.name}" if at else "") for at, link in enumerate(chain)]


def has_settings(chain: Sequence[Suite], stored: Mapping[str, str]) -> bool:
    """Whether the fingerprint is of this system, though its files may have changed since."""
    starts = tuple(f"({key})" for key in SHAPING)
    parts = _with_arms(chain, stored).items()
    return {p: v for p, v in parts if p.startswith(starts)} == settings_fingerprint(chain)


def _with_arms(chain: Sequence[Suite], stored: Mapping[str, str]) -> Mapping[str, str]:
    """A fingerprint from before a feeding suite gained arms, under the names of today."""
    for (link, suffix), feeder in zip(_with_suffixes(chain), chain[1:], strict=False):
        target, old = f"(target){suffix}", f" of {feeder.family}"
        if feeder.arm and stored.get(target) == digest(SuiteSpec(suite=feeder.family).identity()):
            stored = {
                f"{part}/{feeder.arm}" if part.endswith(old) else part: value
                for part, value in stored.items()
            } | {target: digest(link.target.identity())}
    return stored


def target_fingerprint(
    project: Project, suite: Suite, corpora: Mapping[str, Path], *, raw: bool = False
) -> Fingerprint:
    """Leaves out what cannot shape an output: concurrency, timeouts, retries, budgets.

    With `raw`, as 0.1.0 had it: comments count, and `interpreter` does not.
    """
    workspace = suite.target.workspace if isinstance(suite.target, AgentSpec) else None
    uses_python = isinstance(suite.target, PythonSpec) or suite.setup is not None
    output = None if suite.fields.output == _DEFAULT_OUTPUT else suite.fields.output
    settings = {
        "workspace": _revision(workspace, project.root),
        "encoding": _reads_prompts(suite) and suite.encoding,
        "output field": not suite.target.runs and output,
        "columns graded": _columns_graded(suite),
        "interpreter": uses_python and not raw and project.interpreter,
    }
    parts = settings_fingerprint([suite])
    parts |= {f"({name})": digest(value) for name, value in settings.items() if value}
    parts |= {f"(corpus {name})": digest_corpus(place) for name, place in corpora.items()}
    shown_to_a_model = {f for name in suite.target.files() for f in files_in(project.root, name)}
    return parts | {
        name: digest_of(project.root, name, raw=raw or name in shown_to_a_model)
        for name in dependencies(project, suite)
    }


def raw_fingerprint(loaded: Loaded) -> Fingerprint:
    """What 0.1.0 would store for the suite as it is now."""
    return {
        part if link is loaded else f"{part} of {link.suite.name}": value
        for link in loaded.chain
        for part, value in target_fingerprint(
            link.project, link.suite, link.corpora, raw=True
        ).items()
    }


def read_part(name: str, *, is_binding: bool = True) -> str:
    """If `depends_on` is set, a change to a file that it leaves out is only a warning."""
    return f"({'read' if is_binding else 'unlisted'} {name})"


def file_of(part: str) -> str | None:
    """The file, if the part is one that was seen to be read."""
    found = _READ.fullmatch(part)
    return found[2] if found else None


def observed(stored: Mapping[str, str]) -> Fingerprint:
    """The parts that only a run can give."""
    return {p: v for p, v in stored.items() if p in (GOLD_READ, UNOBSERVED) or file_of(p)}


def made_by(loaded: Loaded, runs: Iterable[Run]) -> Fingerprint:
    """The fingerprint to store with these runs."""
    known = {name for link in loaded.chain for name in link.own_fingerprint}
    read = {part: value for run in reversed(list(runs)) for part, value in run.read.items()}
    more = {part: read[part] for part in sorted(read) if file_of(part) not in known}
    return loaded.fingerprint | more | _SCHEME


def changes(loaded: Loaded, stored: Mapping[str, str]) -> list[Difference]:
    """How a stored fingerprint differs from this suite's."""
    stored = _with_arms([link.suite for link in loaded.chain], stored)
    root, read = loaded.project.root, observed(stored)
    old = {p: v for p, v in stored.items() if p not in read and p not in _SCHEME}
    if not _SCHEME.keys() <= stored.keys():
        return _raw_changes(loaded, old)
    now = loaded.fingerprint
    old |= {name: value for part, value in read.items() if (name := file_of(part)) and name in now}
    rules = bool(loaded.chain[-1].suite.depends_on)
    binding = {p: v for p, v in read.items() if not (rules and p.startswith("(unlisted "))}
    return sorted({*differences(old, now), *changed_reads(root, binding)})


def _raw_changes(loaded: Loaded, old: Fingerprint) -> list[Difference]:
    """0.1.0 also stored a default that was spelt out, and skipped linked folders."""
    root, now = loaded.project.root.resolve(), raw_fingerprint(loaded)

    def is_excused(part: str, was: str, is_: str) -> bool:
        if part.startswith("(output field)"):
            return (was, is_) == (digest(_DEFAULT_OUTPUT), ABSENT)
        folder = os.path.normpath((root / part).parent)
        return was == ABSENT and os.path.realpath(folder) != folder

    return [each for each in differences(old, now) if not is_excused(*each)]


def changed_reads(root: Path, read: Mapping[str, str]) -> list[Difference]:
    """Those of the files that were read which are now different."""
    old = {name: value for part, value in read.items() if (name := file_of(part))}
    found = differences(old, {name: digest_of(root, name) for name in old})
    unwatched = ignored(root, (name for name, _, _ in found))
    unknown = [(UNOBSERVED, read[UNOBSERVED], ABSENT)] if UNOBSERVED in read else []
    return [each for each in found if each[0] not in unwatched] + unknown


def is_current(loaded: Loaded, stored: Mapping[str, str]) -> bool:
    """Whether new runs would be of the same system, down to the files that are not listed."""
    return not changes(loaded, stored) and not changed_reads(loaded.project.root, stored)


def grader_fingerprint(
    spec: GraderSpec, grader: Grader, root: Path, encoding: str | None = None, *, raw: bool = False
) -> Fingerprint:
    """`grader` is as built, before it has seen the cases. Several may have code in one file."""
    parts: Fingerprint = {}
    for name, each in grader.each().items():
        own = _of_grader(name, spec.each()[name], each, root, encoding, raw)
        shared = (part for part in own if parts.get(part, own[part]) != own[part])
        parts |= own | {part: digest([parts[part], own[part]]) for part in shared}
    return parts


def _of_grader(
    name: str, spec: GraderSpec, grader: Grader, root: Path, encoding: str | None, raw: bool
) -> Fingerprint:
    what: list[object] = [spec.name, grader.version, grader.settings(spec.options)]
    if name or spec.fields.context:
        what.append(spec.fields)
    parts = {f"(grader {name})" if name else "(grader)": digest(what)}
    if spec.name not in BUILT_IN:
        from floorline.project.sources import digest_source

        name = reference(spec.name)
        parts |= digest_source(name, lambda file: read_or_none(root / file), raw=raw)
    elif encoding and grader.files():
        parts["(encoding)"] = digest(encoding)
    files = (file for name in grader.files() for file in files_in(root, name))
    is_text = raw or spec.name in BUILT_IN
    return parts | {name: digest_of(root, name, raw=is_text) for name in files}


def graded_by(loaded: Loaded) -> Fingerprint:
    """The grader's fingerprint to store. Ask after grading, when it has read its files."""
    parts, root = loaded.grader_fingerprint, loaded.project.root
    read = {read_part(name): digest_of(root, name) for name in _graders_reads(loaded)}
    return parts | {p: v for p, v in read.items() if file_of(p) not in parts} | _SCHEME


def grader_changes(loaded: Loaded, stored: Mapping[str, str]) -> list[Difference]:
    """How a stored fingerprint differs from this grader's."""
    suite, root = loaded.suite, loaded.project.root
    old = {p: v for p, v in stored.items() if not file_of(p) and p not in _SCHEME}
    if _SCHEME.keys() <= stored.keys():
        return differences(old, loaded.grader_fingerprint) + changed_reads(root, stored)
    now = grader_fingerprint(suite.grader, loaded.built, root, suite.encoding, raw=True)
    return differences(old, now)


def grader_parts(
    loaded: Loaded, read: "Read", more: Iterable[str] = (), *, raw: bool = False, key: str = ""
) -> Fingerprint:
    """A digest of each file of the grader, as `read` gives it. Ask after grading.

    These are its source, the files that it declares and those that it was seen to read, and any
    `more`. With `raw`, the digests are those that a waiver of 0.1.0 holds. `key` names one of
    several graders.
    """
    root, name, parts = loaded.project.root, loaded.suite.grader.each()[key].name, {}
    files = [file for each in loaded.built.each()[key].files() for file in files_in(root, each)]
    for file in (*files, *more, *_reads_of(loaded, key)):
        if not file.endswith("/") and (content := read(file)) is not None:
            is_code = file.endswith(".py") and not raw and name not in BUILT_IN
            text = without_comments(content) if is_code else content.replace(b"\r\n", b"\n")
            parts[file] = digest_bytes(text)
    if name in BUILT_IN:
        return parts
    from floorline.project.sources import digest_source

    return digest_source(reference(name), read, raw=raw) | parts


def listed_by(loaded: Loaded, key: str) -> list[str]:
    """The folders whose names a grader was seen to list."""
    return [name for name in _reads_of(loaded, key) if name.endswith("/")]


def _graders_reads(loaded: Loaded) -> list[str]:
    return [file for key in loaded.built.each() for file in _reads_of(loaded, key)]


def _reads_of(loaded: Loaded, key: str) -> list[str]:
    """Leaves out its source, the gold, and what a target beside it read as their module was
    imported.
    """
    grader, written = loaded.built.each()[key], loaded.suite.grader.each()[key].name
    if not isinstance(grader, Custom):
        return []
    if not grader.code.has_graded:
        whole, cases = loaded.grader, loaded.cases[:_TRIED]
        own = whole.parts[key].cases_of(cases) if isinstance(whole, Several) else cases
        _try_out(whole.each()[key], own)
    return _seen_by(loaded, grader.code, written)


def metric_reads(loaded: Loaded, name: str, place: Place) -> list[str]:
    """The files that one of `custom_metrics` reads when it is tried on the gold."""
    written = loaded.suite.custom_metrics[name]
    code, golds = Code(written, place, name), [case.expected for case in loaded.cases]
    with contextlib.suppress(DataError):
        code(golds, golds)
    return [file for file in _seen_by(loaded, code, written) if not file.endswith("/")]


def _seen_by(loaded: Loaded, code: Code, written: str) -> list[str]:
    from floorline.project.sources import Source

    root, files = loaded.project.root, ProjectFiles(loaded.project)
    source = Source(reference(written), lambda file: read_or_none(root / file))
    gold, names = [path.resolve() for path in gold_paths(loaded.project, loaded.suite)], set()
    for path, is_folder, module, line in code.host.seen():
        name = files.name_of(path, is_folder=is_folder)
        is_needed = not module or source.needs(files.name_of(module), line)
        if name and is_needed and not any(map((root / name).resolve().is_relative_to, gold)):
            names.add(name)
    names -= source.files
    return sorted(names - ignored(root, names))


def _try_out(grader: Grader, cases: Sequence[Case]) -> None:
    """A command that grades nothing, such as `waive`, must still learn what the grader reads."""
    for case in cases:
        for output in (case.expected, "not the answer"):
            apply(grader, case, Record(output))


def _columns_graded(suite: Suite) -> list[str]:
    """A file's records hold only the columns that the graders read."""
    paths = {*suite.grader.paths("output"), *suite.grader.paths("context")}
    return sorted(paths) if suite.target.gives_rows else []


def _reads_prompts(suite: Suite) -> bool:
    """Elsewhere `encoding` shapes only the inputs, which have digests of their own."""
    return isinstance(suite.target, ModelSpec) and bool(suite.target.files())


def _revision(workspace: object, root: Path) -> str | None:
    """A branch can move, so a golden repo in git counts by its content."""
    if not isinstance(workspace, Revision):
        return None
    from floorline.project.git import tree_of

    return tree_of(workspace, root)


def inputs_given(cases: Sequence[Case], suite: Suite, root: Path) -> dict[str, object]:
    """Each case's input, with the rest of its conversation and a digest of each attached file."""
    if not suite.target.converses:
        return {case.id: case.input for case in cases}
    content = functools.cache(lambda name: digest_of(root, name, raw=True))
    return {case.id: given_to(case, suite, content) for case in cases}


def input_digests(cases: Sequence[Case], suite: Suite, root: Path) -> dict[str, str]:
    """For each case, all of it that the target gets, a golden repo of its own included."""
    target = suite.target
    if not isinstance(target, AgentSpec):
        inputs = inputs_given(cases, suite, root)
        return dict(zip(inputs, digests(inputs.values()), strict=True))

    @functools.cache
    def content(workspace: Workspace | None) -> object:
        if isinstance(workspace, str):
            return digest({f: digest_of(root, f, raw=True) for f in files_in(root, workspace)})
        return _revision(workspace, root)

    def given(case: Case) -> list[object]:
        own = content(workspace_of(case, target)) if case.fields.get("workspace") else None
        return [case.input, *map(case.fields.get, target.case_fields), own]

    return {case.id: digest(given(case)) for case in cases}


def differences(old: Fingerprint, new: Fingerprint) -> list[Difference]:
    """Each part that differs, with its old and new digest."""
    parts = ((part, old.get(part, ABSENT), new.get(part, ABSENT)) for part in sorted(old | new))
    return [part for part in parts if part[1] != part[2]]
