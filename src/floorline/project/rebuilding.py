"""Whether CI could rebuild a suite's inputs from a fresh clone."""

from pathlib import Path

from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.model.targets import OutputsSpec
from floorline.project import git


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
