"""Warnings about a suite's inputs: gold that leaks, and files that CI could not rebuild."""

from pathlib import Path

from floorline.formats.table import folded
from floorline.model.findings import Finding
from floorline.model.suites import Columns, Suite
from floorline.model.targets import OutputsSpec
from floorline.project import git

# Settings under which a suite is handed its own gold, and so cannot fail.


def gold_leaks(suite: Suite, root: Path) -> list[Finding]:
    problem = _leak(suite, root)
    if problem is None:
        return []
    return [
        Finding.warning(
            "gold-leak",
            f"{suite.name}: {problem}, so its score says nothing about the system",
            "Correct `fields`, or the path of the outputs.",
            suite=suite.name,
        )
    ]


def _leak(suite: Suite, root: Path) -> str | None:
    fields, target, cases = suite.fields, suite.target, root / suite.cases
    gold = _names(fields.expected or "expected")
    if target.runs and gold <= _names(fields.input or "input"):
        return "the target is given the gold as its input"
    if not isinstance(target, OutputsSpec):
        return None
    if target.outputs and (root / target.outputs).resolve() != cases.resolve():
        return None
    is_bare = target.outputs and not fields.output and cases.suffix.lower() == ".txt"
    is_same = is_bare or gold == _names(fields.output or "output")
    return "the gold is graded against itself" if is_same else None


def _names(columns: Columns) -> set[str]:
    return set(map(folded, [columns] if isinstance(columns, str) else columns))


# Whether CI could rebuild a suite's inputs from a fresh clone.


def unrebuildable(suite: Suite, root: Path) -> list[Finding]:
    paths = {"the cases": suite.cases}
    if isinstance(suite.target, OutputsSpec) and suite.target.outputs:
        paths["the outputs"] = suite.target.outputs
    problems = {}
    for name, corpus in suite.corpus.items():
        if corpus.git and not corpus.rev:
            problems[f'the corpus "{name}"'] = "it names no `rev`"
        elif corpus.path and not corpus.git:
            paths[f'the corpus "{name}"'] = corpus.path
        elif not corpus.git:
            problems[f'the corpus "{name}"'] = f"only {corpus.env} says where it is"
    top = git.top_level(root)
    ignored = git.ignored(root, [path for path in paths.values() if _inside(root / path, top)])
    for what, path in paths.items():
        if Path(path).is_absolute():
            problems[what] = f"the path of {Path(path).name} is absolute"
        elif top and not _inside(root / path, top):
            problems[what] = f"{path} is outside the repo"
        elif path in ignored:
            problems[what] = f"git ignores {path}"
    return [
        Finding.warning(
            "not-rebuildable",
            f"{suite.name}: CI could not rebuild {what}: {problem}",
            "Commit it and name it by a relative path, or give a corpus `git` and `rev`.",
            suite=suite.name,
        )
        for what, problem in problems.items()
    ]


def _inside(path: Path, top: Path | None) -> bool:
    return top is not None and path.resolve().is_relative_to(top.resolve())
