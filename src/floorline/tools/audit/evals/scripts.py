"""A repo's own scripts: whether one is an eval is read from its source, then from its name."""

import posixpath
import re
from collections.abc import Sequence

from floorline.tools.audit.evals import floorline
from floorline.tools.audit.evals import sources as known
from floorline.tools.audit.evals.harness import (
    Floors,
    Harness,
    Role,
    entry_of,
    held_to_limits,
    is_plug_in,
    needs_key,
    runs_nothing,
    sidecar_in,
)
from floorline.tools.audit.evals.sources import (
    SUFFIXES,
    Source,
    imported,
    names_an_eval,
    other_source,
    python_source,
    source_of,
    words_of,
)
from floorline.tools.audit.repo import Place, Repo, joined
from floorline.tools.audit.shell.builtins import option
from floorline.tools.audit.trace import Call

_RUNS_NOTHING = {"--help", "--version", "--list", "--dry-run"}
_CHECKS_SHAPE = re.compile(r"--(?:validate|lint|schema)(?:-only)?|--check-(?:schema|gold|dataset)")


def recognise(call: Call, repo: Repo) -> Harness | None:
    """An eval's script scores nothing when it is told only to list or to validate."""
    harness = _script(call, repo)
    if harness is None or harness.role is not Role.EVAL:
        return harness
    if any(map(_CHECKS_SHAPE.fullmatch, call.argv)):
        return Harness(Role.GOLD_TEST)
    return None if _RUNS_NOTHING.intersection(call.argv) else harness


def _script(call: Call, repo: Repo) -> Harness | None:
    name, file = entry_of(call, repo)
    if name is None or (call.inner and all(map(runs_nothing, call.inner))):
        return None
    if call.inner:
        return _unread(call, name) if names_an_eval(name) else None
    inline = call.stdin or "".join(option(call.argv, "-c", "-e", "--eval")[:1])
    if file:
        source = source_of(repo, file)
    elif inline and call.program in ("python", "node"):
        source = (python_source if call.program == "python" else other_source)(inline)
    else:
        return _unread(call, name)
    return (
        _read(call, repo, file or "", source)
        if source and not (file and is_plug_in(repo, file))
        else None
    )


def _flags_say_eval(call: Call) -> bool:
    flags = words_of(*(word for word in call.argv if word.startswith("-")))
    has_gold = flags & known.GOLD or any(map(known.GOLD_FILE.search, call.argv))
    return bool(flags & known.METRICS or (has_gold and flags & (known.LIMITS | {"min", "fail"})))


def _unread(call: Call, name: str) -> Harness | None:
    """With no source to read, the command line and the step's name have to say it."""
    is_script = name.endswith((*SUFFIXES, ".sh")) or call.argv[1:2] == ("-m",)
    by_use = is_script and (_flags_say_eval(call) or names_an_eval(call.step))
    is_of_gold = words_of(name) & known.GOLD and not names_an_eval(posixpath.basename(name))
    if is_script and is_of_gold and not by_use:
        return Harness(Role.GOLD_TEST)
    if words_of(name) & known.CHORES or not (names_an_eval(name) or by_use):
        return None
    note = f"nothing but its name or its flags says what `{name}` does"
    return Harness(Role.EVAL, Floors.UNKNOWN, note, inputs=_paths(call, []))


def _read(call: Call, repo: Repo, file: str, source: Source) -> Harness | None:
    if gates := floorline.from_python(call, repo, source):
        return gates[0]
    modules = imported(repo, file, source, call.cwd)
    files = source.data_files + [word for word in call.argv if known.DATA_FILE.fullmatch(word)]
    near = files + [name for module in modules for name in module.data_files]
    sidecar = sidecar_in(repo, near)
    role = _outward_role(file, source, files, call) or role_of(file, source, modules, files)
    if _flags_say_eval(call) or {"floorline", "gate"} <= source.words:
        role = Role.EVAL if role in (None, Role.GOLD_TEST) else role
    if role is not Role.EVAL:
        return role and Harness(role, sidecar=sidecar)
    harness = Harness(role, inputs=_paths(call, source.strings), sidecar=sidecar)
    place = Place(file, 0) if file else call.place
    harness.note = f"no exit in {file or 'the script'} could be tied to a score"
    if source.gate_line:
        held_to_limits(harness, repo, place.down(source.gate_line), near)
    needs_key(harness, call, source, place)
    return harness


def role_of(file: str, source: Source, modules: Sequence[Source], files: list[str]) -> Role | None:
    """An eval scores something against gold. One that only reads the gold tests its shape."""
    words = source.words.union(*(module.words for module in modules))
    files = files + [name for module in modules for name in module.data_files]
    has_gold_file = any(map(known.GOLD_FILE.search, files))
    has_gold = has_gold_file or bool(words & known.GOLD or (files and words & known.ANSWERS))
    scores = source.words & known.METRICS or source.gate_line or source.answer_line
    if source.gate_line and source.words & known.METRICS:
        return Role.EVAL
    stem = words_of(posixpath.basename(file))
    counts = source.words & known.SCORES and source.words & known.ANSWERS
    if has_gold and (scores or counts) and not stem & known.CHORES:
        return Role.EVAL
    if not stem & (known.CHORES | known.GOLD):
        if stem & known.EVAL or uses_framework(source):
            return Role.EVAL
        if words_of(file) & known.EVAL and (words & known.SCORES or is_entry_point(file)):
            return Role.EVAL
    return Role.GOLD_TEST if any(map(known.GOLD_FILE.search, files)) else None


def is_entry_point(file: str) -> bool:
    return bool(words_of(posixpath.basename(file)) & known.ENTRY_POINTS)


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


def _paths(call: Call, strings: list[str]) -> list[str]:
    """The gold files and the absolute paths that a command or its source names."""
    texts = [word.rpartition("=")[2] for word in call.argv[1:]] + strings
    return [
        text if text.startswith("~") or text[1:2] == ":" else joined(call.cwd, text)
        for text in texts
        if known.GOLD_FILE.search(text) or re.match(r"~/|/[\w.]+/|[A-Z]:[\\/]", text)
    ]
