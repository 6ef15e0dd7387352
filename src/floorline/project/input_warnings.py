"""Warnings about a suite's inputs: leaked gold, assumed encodings, files that CI cannot rebuild."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.files import shown
from floorline.formats.table import folded
from floorline.formats.text import read_decoded
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.suites import Columns, GraderFields, Project, Suite
from floorline.model.targets import ARGUMENT, SEED, ModelSpec, OutputsSpec
from floorline.project import git
from floorline.project.fingerprints import GOLD_READ, Loaded, changed_reads
from floorline.project.gold_files import gold_files, gold_paths

# Settings under which a suite is handed its own gold, and so cannot fail.


def gold_leaks(project: Project, suite: Suite, grader: Grader) -> list[Finding]:
    specs = suite.grader.each()
    with_gold = (specs[name].fields for name, each in grader.each().items() if each.needs_gold)
    problem = next(filter(None, (_leak(project, suite, own) for own in with_gold)), None)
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


def of_reads(loaded: Loaded, runs: Sequence[Run]) -> list[Finding]:
    """Warnings about the files that were read for these runs."""
    name, source = loaded.suite.name, loaded.chain[-1].suite
    read = {part: value for run in runs for part, value in run.read.items()}
    found = []
    if GOLD_READ in read and any(each.needs_gold for each in loaded.built.each().values()):
        leak = f"the target opened {source.gold_name}, so it may have copied the gold"
        remedy = "Give the target only its input. Keep examples for a prompt in another file."
        found.append(Finding.warning("gold-leak", f"{name}: {leak}", remedy, suite=name))
    stored = {p: v for run in runs if run.source != "fresh" for p, v in run.read.items()}
    unlisted = {p: v for p, v in stored.items() if p.startswith("(unlisted ") and source.depends_on}
    if changed := [file for file, _, _ in changed_reads(loaded.project.root, unlisted)]:
        found.append(
            Finding.warning(
                "unlisted-dependency",
                f"{name}: the recorded run read {counted(len(changed), 'file')} that depends_on "
                f"leaves out, now changed: {listed(changed)}",
                "Record the suite again. If the file shapes the outputs, add it to depends_on.",
                suite=name,
            )
        )
    return found


def _leak(project: Project, suite: Suite, own: GraderFields) -> str | None:
    fields, target = suite.fields, suite.target
    gold = _names(own.expected or fields.expected or "expected")
    if target.runs and gold <= _names(fields.input or "input"):
        return "the target is given the gold as its input"
    if not isinstance(target, OutputsSpec):
        return None
    outputs = (project.root / target.outputs).resolve() if target.outputs else None
    if outputs and outputs not in map(Path.resolve, gold_paths(project, suite)):
        return None
    is_bare = outputs and not fields.output and outputs.suffix.lower() == ".txt"
    is_same = is_bare or gold == _names(own.output or fields.output or "output")
    return "the gold is graded against itself" if is_same else None


def _names(columns: Columns) -> set[str]:
    return set(map(folded, [columns] if isinstance(columns, str) else columns))


# Whether CI could rebuild a suite's inputs from a fresh clone.


def unseeded(suite: Suite) -> list[Finding]:
    """Only a note, as the braces may be those of a script."""
    settings = str(msgspec.to_builtins([suite.args, suite.setup, suite.target]))
    is_filled = suite.seeds or suite.args.get(SEED, "{seed}") != "{seed}"
    if is_filled or SEED not in ARGUMENT.findall(settings):
        return []
    return [
        Finding.note(
            "seed-not-filled",
            f"{suite.name}: {{seed}} is passed on literally, because the suite has no seeds",
            "Set seeds = true to give each run its own.",
        )
    ]


def unrebuildable(project: Project, suite: Suite) -> list[Finding]:
    root, files = project.root, gold_files(project, suite)
    paths = {
        f"the cases in {shown(root / name, root)}" if files[1:] else "the cases": name
        for name in files
    }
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
        elif path in ignored and not dvc_pointer(root / path):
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


def dvc_pointer(path: Path) -> Path | None:
    """The committed file by which DVC fetches this one, or a folder that holds it."""
    pointers = (each.with_name(f"{each.name}.dvc") for each in (path, *path.parents) if each.name)
    found = next((pointer for pointer in pointers if pointer.is_file()), None)
    return None if found is None or git.ignored(found.parent, [found.name]) else found


def _inside(path: Path, top: Path | None) -> bool:
    return top is not None and path.resolve().is_relative_to(top.resolve())


def assumed_encodings(project: Project, suite: Suite, grader: Grader) -> list[Finding]:
    """A note for the config, and each file of criteria or prompts, that is not Unicode."""
    specs = suite.grader.each()
    built_in = (each for name, each in grader.each().items() if specs[name].name in BUILT_IN)
    names = [name for each in built_in for name in each.files()]
    if isinstance(suite.target, ModelSpec):
        names = [*names, *suite.target.files()]
    notes = [
        msgspec.structs.replace(note, remedy="Save the file as UTF-8.")
        for note in _notes(project.config, project.root, None)
    ]
    for name in dict.fromkeys(names):
        notes += _notes(project.root / name, project.root, suite.encoding)
    return notes


def _notes(path: Path, root: Path, encoding: str | None) -> list[Finding]:
    """A file that cannot be read is reported by the code that needs it."""
    with contextlib.suppress(DataError):
        return list(read_decoded(path, root, encoding).notes)
    return []
