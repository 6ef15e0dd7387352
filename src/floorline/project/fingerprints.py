"""What made a suite's outputs and what graded them, as named parts, so a change can be named."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from floorline.digests import digest, digest_file
from floorline.files import read_or_none
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.model.cases import Case
from floorline.model.settings import declared
from floorline.model.suites import GraderSpec, Project, Suite, SuiteSettings
from floorline.model.targets import AgentSpec, ModelSpec, Revision, Workspace, workspace_of
from floorline.project.conversations import given_to
from floorline.project.corpus import digest_corpus
from floorline.project.dependencies import dependencies, files_in

Fingerprint = dict[str, str]
"""From a part, such as a file's path or `(args)`, to its digest."""

ABSENT = "absent"


def target_fingerprint(project: Project, suite: Suite, corpora: Mapping[str, Path]) -> Fingerprint:
    """Leaves out what cannot shape an output: concurrency, time-outs, retries, budgets."""
    workspace = suite.target.workspace if isinstance(suite.target, AgentSpec) else None
    shaping = [key for key, setting in declared(Suite).items() if setting.shapes_outputs]
    usual = SuiteSettings(cases=suite.cases)
    settings = {
        "target": suite.target.identity(),
        "user": suite.user and suite.user.identity(),
        "workspace": _revision(workspace, project.root),
        **{key: value for key in shaping if (value := getattr(suite, key)) != getattr(usual, key)},
        "encoding": _reads_prompts(suite) and suite.encoding,
        "output field": not suite.target.runs and suite.fields.output,
    }
    parts = {f"({name})": digest(value) for name, value in settings.items() if value}
    parts |= {f"(corpus {name})": digest_corpus(place) for name, place in corpora.items()}
    return parts | {name: _of_file(project.root / name) for name in dependencies(project, suite)}


def grader_fingerprint(
    spec: GraderSpec, grader: Grader, root: Path, encoding: str | None = None
) -> Fingerprint:
    """`grader` is as built, before it has seen the cases."""
    parts = {"(grader)": digest([spec.name, grader.version, grader.settings(spec.options)])}
    if spec.name not in BUILT_IN:
        from floorline.graders.custom import reference
        from floorline.project.sources import digest_source

        parts |= digest_source(reference(spec.name), lambda name: read_or_none(root / name))
    elif encoding and grader.files():
        parts["(encoding)"] = digest(encoding)
    files = (file for name in grader.files() for file in files_in(root, name))
    return parts | {name: _of_file(root / name) for name in files}


def _reads_prompts(suite: Suite) -> bool:
    """Elsewhere `encoding` shapes only the inputs, which have digests of their own."""
    return isinstance(suite.target, ModelSpec) and bool(suite.target.files())


def _of_file(path: Path) -> str:
    try:
        return digest_file(path)
    except OSError:
        return ABSENT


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
    content = functools.cache(lambda name: _of_file(root / name))
    return {case.id: given_to(case, suite, content) for case in cases}


def input_digests(cases: Sequence[Case], suite: Suite, root: Path) -> dict[str, str]:
    """For each case, all of it that the target gets, a golden repo of its own included."""
    target = suite.target
    if not isinstance(target, AgentSpec):
        return {id: digest(given) for id, given in inputs_given(cases, suite, root).items()}

    @functools.cache
    def content(workspace: Workspace | None) -> object:
        if isinstance(workspace, str):
            return digest({name: _of_file(root / name) for name in files_in(root, workspace)})
        return _revision(workspace, root)

    def given(case: Case) -> list[object]:
        own = content(workspace_of(case, target)) if case.fields.get("workspace") else None
        return [case.input, *map(case.fields.get, target.case_fields), own]

    return {case.id: digest(given(case)) for case in cases}


def differences(old: Fingerprint, new: Fingerprint) -> list[tuple[str, str, str]]:
    """Each part that differs, with its old and new digest."""
    parts = ((part, old.get(part, ABSENT), new.get(part, ABSENT)) for part in sorted(old | new))
    return [part for part in parts if part[1] != part[2]]
