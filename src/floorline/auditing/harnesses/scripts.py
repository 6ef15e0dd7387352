"""A repo's own scripts: whether one is an eval is read from its source, then from its name."""

import posixpath
import re
from collections.abc import Sequence

from floorline.auditing.documents import Place
from floorline.auditing.harnesses import vocabulary as known
from floorline.auditing.harnesses.harness import Floors, Harness, Role
from floorline.auditing.harnesses.sources import (
    SUFFIXES,
    Source,
    imported,
    module_file,
    other_source,
    python_source,
    source_of,
)
from floorline.auditing.harnesses.vocabulary import names_an_eval, words_of
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell.npm import MANAGERS
from floorline.auditing.shell.wrappers import operands, option
from floorline.auditing.trace import Call, Caveat, Why
from floorline.model.audit import Evidence

INTERPRETERS = (
    "python",
    "node",
    "tsx",
    "ts-node",
    "bun",
    "deno",
    "ruby",
    "Rscript",
    "go",
    "bash",
    "sh",
)
_TASK_RUNNERS = (*MANAGERS, "make", "just", "task", "tox", "nox", "poe", "invoke", "rake", "cargo")
_TOOLS = {
    *("pip", "ruff", "black", "mypy", "flake8", "pylint", "isort", "compileall", "py_compile"),
    *("json.tool", "yamllint", "eval", "promptfoo", "deepeval"),
}
_PLUMBING = {"install", "add", "ci", "eslint", "prettier", "tsc", "biome", "vet", "fmt", "-n"}
_MEASURED = re.compile(r"""^[^#\n]*?(?:\bmeasured\w*["']?\s*[:=]\s*\d)""", re.MULTILINE)


def recognise(call: Call, repo: Repo) -> Harness | None:
    name, file = _entry(call, repo)
    if name is None:
        return None
    inline = call.stdin or "".join(option(call.argv, "-c", "-e", "--eval")[:1])
    if file:
        source = source_of(repo, file)
    elif inline and call.program in ("python", "node"):
        source = (python_source if call.program == "python" else other_source)(inline)
    else:
        return _unread(call, name)
    return _read(call, repo, file or "", source) if source else None


def _entry(call: Call, repo: Repo) -> tuple[str | None, str | None]:
    """The name of what the call runs, and its file if the checkout has one."""
    words = [w for w in operands(call.argv[1:], "-c -r --import --loader") if w != "run"]
    if call.program == "python" and call.argv[1:2] == ("-m",) and words:
        is_tool = words[0] in _TOOLS
        return (None, None) if is_tool else (words[0], module_file(repo, words[0], call.cwd))
    if call.program in INTERPRETERS + _TASK_RUNNERS:
        if _PLUMBING.intersection(call.argv[1:2]):
            return None, None
        name = words[0] if words else ""
        name = " ".join(words) if call.program in _TASK_RUNNERS and "." not in name else name
    elif call.program not in _TOOLS and ("/" in call.argv[0] or names_an_eval(call.program)):
        name = call.argv[0]
    else:
        return None, None
    file = joined(call.cwd, name)
    return name, file if repo.has(file) and not file.endswith(".sh") else None


def _unread(call: Call, name: str) -> Harness | None:
    """With no source to read, the command line and the step's name have to say it."""
    flags = words_of(*(word for word in call.argv if word.startswith("-")))
    is_script = name.endswith((*SUFFIXES, ".sh")) or call.argv[1:2] == ("-m",)
    by_flags = flags & (known.METRICS | known.GOLD) or any(map(known.GOLD_FILE.search, call.argv))
    by_use = is_script and (by_flags or names_an_eval(call.step))
    if words_of(name) & known.CHORES or not (names_an_eval(name) or by_use):
        return None
    note = f"the audit could not read what `{name}` runs"
    return Harness(Role.EVAL, Floors.UNKNOWN, note, inputs=_paths(call, []))


def _read(call: Call, repo: Repo, file: str, source: Source) -> Harness | None:
    modules = imported(repo, file, source, call.cwd)
    files = source.data_files + [word for word in call.argv if known.DATA_FILE.fullmatch(word)]
    sidecar = _sidecar(repo, [source, *modules])
    role = _outward_role(file, source, files, call) or role_of(file, source, modules, files)
    if role is not Role.EVAL:
        return role and Harness(role, sidecar=sidecar)
    harness = Harness(role, inputs=_paths(call, source.strings), sidecar=sidecar)
    place = Place(file, 0) if file else call.place
    harness.note = f"no exit in {file or 'the script'} could be tied to a score"
    if source.gate_line:
        held_to_limits(harness, repo, place.down(source.gate_line), files)
    needs_key(harness, call, source, place)
    return harness


def role_of(file: str, source: Source, modules: Sequence[Source], files: list[str]) -> Role | None:
    """An eval scores something against gold. One that only reads the gold tests its shape."""
    words = source.words.union(*(module.words for module in modules))
    files = files + [name for module in modules for name in module.data_files]
    has_gold_file = any(map(known.GOLD_FILE.search, files))
    has_gold = has_gold_file or bool(words & known.GOLD or (files and words & known.ANSWERS))
    scores = source.words & known.METRICS or source.gate_line or source.answer_line
    if has_gold and (scores or (source.words & known.SCORES and source.words & known.ANSWERS)):
        return Role.EVAL
    stem = words_of(posixpath.basename(file))
    if not stem & (known.CHORES | known.GOLD):
        if stem & known.EVAL or uses_framework(source):
            return Role.EVAL
        if words_of(file) & known.EVAL and (words & known.SCORES or is_entry_point(file)):
            return Role.EVAL
    return Role.GOLD_TEST if any(map(known.GOLD_FILE.search, files)) else None


def is_entry_point(file: str) -> bool:
    return bool(words_of(posixpath.basename(file)) & {"run", "main", "gate"})


def uses_framework(source: Source) -> bool:
    return any(name.partition(".")[0] in known.FRAMEWORKS for name in source.imports)


def _outward_role(file: str, source: Source, files: list[str], call: Call) -> Role | None:
    """A script about metrics.json that is not the gate publishes it, or checks what quotes it."""
    if not any(name.endswith("metrics.json") for name in files) or source.gate_line:
        return None
    if words_of(posixpath.basename(file)) & known.EVAL:
        return None
    documents = [t for t in (*source.strings, *call.argv) if t.endswith((".md", ".rst", ".html"))]
    can_fail = bool(source.names & {"exit", "SystemExit", "exitCode"})
    if documents:
        return Role.CHECKS_CLAIMS if can_fail else Role.WRITES_FIGURES
    if can_fail and "--check" in call.argv:
        return Role.CHECKS_PUBLISHED
    return Role.WRITES_FIGURES if words_of(file) & {"publish", "gen", "generate"} else None


def _sidecar(repo: Repo, sources: list[Source]) -> str | None:
    named = {name for source in sources for name in source.data_files if "provenance" in name}
    return (
        next((file for file in repo.files if file.endswith(tuple(named))), None) if named else None
    )


def held_to_limits(harness: Harness, repo: Repo, place: Place, files: list[str]) -> None:
    """A limit is measured only if the file that holds it records what was measured."""
    harness.floors, harness.note = Floors.DECLARED, f"the limit at {place} was typed by a person"
    harness.evidence.append(Evidence(place.file, place.line, "fails when a score is too low"))
    names = {posixpath.basename(name) for name in files if words_of(name) & known.LIMITS}
    harness.baselines = [file for file in repo.files if posixpath.basename(file) in names]
    for file in harness.baselines:
        text = repo.parsed(file, str) or ""
        if found := _MEASURED.search(text):
            harness.floors = Floors.MEASURED
            line = text.count("\n", 0, found.end()) + 1
            harness.evidence.append(Evidence(file, line, "records what its floors measured"))


def needs_key(harness: Harness, call: Call, source: Source, place: Place) -> None:
    """`place` is that of the line before the source's first."""
    is_optional = bool((words_of(*call.argv) | source.words) & known.OFFLINE)
    is_optional = is_optional or ("--live" in source.strings and "--live" not in call.argv)
    if source.skip_line:
        text = f"a test of {source.key or 'the key'}"
        harness.doubts += (Caveat(Why.KEY, place.down(source.skip_line), text),)
    elif source.key and not is_optional:
        harness.key = f"{place.file} uses {source.key}"


def _paths(call: Call, strings: list[str]) -> list[str]:
    """The gold files and the absolute paths that a command or its source names."""
    texts = [word.rpartition("=")[2] for word in call.argv[1:]] + strings
    return [
        text if text.startswith("~") or text[1:2] == ":" else joined(call.cwd, text)
        for text in texts
        if known.GOLD_FILE.search(text) or re.match(r"~/|/[\w.]+/|[A-Z]:[\\/]", text)
    ]
