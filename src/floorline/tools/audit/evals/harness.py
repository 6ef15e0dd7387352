"""What a command is to the ladder."""

import posixpath
import re
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from floorline.model.tool_results import Evidence
from floorline.tools.audit.evals import sources as known
from floorline.tools.audit.evals.sources import Source, module_file, names_an_eval, words_of
from floorline.tools.audit.repo import Place, Repo, joined
from floorline.tools.audit.shell.builtins import operands
from floorline.tools.audit.shell.npm import MANAGERS
from floorline.tools.audit.trace import Call, Caveat, Why


class Role(Enum):
    EVAL = auto()
    GOLD_TEST = auto()
    GRADER_TEST = auto()
    WRITES_BASELINE = auto()
    WRITES_FIGURES = auto()
    CHECKS_PUBLISHED = auto()
    CHECKS_CLAIMS = auto()


class Floors(IntEnum):
    """What can make an eval exit non-zero, from the least to the most."""

    NONE = auto()
    UNKNOWN = auto()
    DECLARED = auto()
    MEASURED = auto()


@dataclass
class Harness:
    """`note` is a sentence about its floors. `key` says why it needs one, if it does.

    `inputs` are the paths of the data it reads; `baselines`, of the floors and recordings that it
    is judged by. `project` is its floorline.toml, and `sidecar` a provenance file that it reads.
    """

    role: Role
    floors: Floors = Floors.UNKNOWN
    note: str = ""
    key: str = ""
    doubts: tuple[Caveat, ...] = ()
    inputs: list[str] = field(default_factory=list)
    baselines: list[str] = field(default_factory=list)
    ungated: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    project: str | None = None
    sidecar: str | None = None
    reads_outputs: bool = True
    """Whether an earlier step may be what runs the system."""
    is_origin_unseen: bool = False
    """Its floors count as measured, though no file says what they were measured on."""
    has_data: bool = True
    """False for a test that reads no file, which may be only a test of code."""


_SIDECAR = re.compile(r"provenance|sidecar|[._-]meta(?:data)?\.|manifest", re.IGNORECASE)
_MEASURED = re.compile(r"""^[^#\n]*?(?:\bmeasured\w*["']?\s*[:=]\s*\d)""", re.MULTILINE)


def held_to_limits(harness: Harness, repo: Repo, place: Place, files: list[str]) -> None:
    """A limit is measured if its file says so, or if the gate also checks a run's provenance."""
    harness.floors, harness.note = Floors.DECLARED, f"the limit at {place} was typed by a person"
    harness.evidence.append(Evidence(place.file, place.line, "fails when a score is too low"))
    names = {posixpath.basename(name) for name in files if words_of(name) & known.LIMITS}
    harness.baselines = [file for file in repo.files if posixpath.basename(file) in names]
    if harness.baselines:
        harness.note = f"{harness.baselines[0]} has no `measured` key to show what they came from"
    if harness.baselines and harness.sidecar:
        harness.floors, harness.is_origin_unseen = Floors.MEASURED, True
    for file in harness.baselines:
        text = repo.parsed(file, str) or ""
        if found := _MEASURED.search(text):
            harness.floors, harness.is_origin_unseen = Floors.MEASURED, False
            line = text.count("\n", 0, found.end()) + 1
            harness.evidence.append(Evidence(file, line, "records what its floors measured"))


def sidecar_in(repo: Repo, names: list[str]) -> str | None:
    """The checkout's provenance file that one of these names leads to."""
    endings = tuple(posixpath.basename(name) for name in names if _SIDECAR.search(name))
    return next((file for file in repo.files if file.endswith(endings)), None) if endings else None


def is_plug_in(repo: Repo, file: str) -> bool:
    """Whether the file is part of a package that joins something to an eval library."""
    libraries = known.FRAMEWORKS | {"promptfoo"}
    words = words_of(file)
    if words & libraries and words & {"integrations", "plugin", "plugins", "plug_in", "contrib"}:
        return True
    settings = "pyproject.toml" if file.endswith(".py") else "package.json"
    home = repo.nearest(posixpath.dirname(file), settings)
    named = repo.parsed(home, _name_words) or set()
    return bool(named & libraries) and not named & {"evals", "tests", "evaluation", "benchmark"}


def _name_words(settings: str) -> set[str]:
    return words_of(*re.findall(r"""\bname"? *[=:] *["']([^"'\n]*)""", settings)[:1])


def needs_key(harness: Harness, call: Call, source: Source, place: Place) -> None:
    """`place` is that of the line before the source's first."""
    is_optional = bool((words_of(*call.argv) | source.words) & known.OFFLINE)
    is_optional = is_optional or ("--live" in source.strings and "--live" not in call.argv)
    if source.skip_line:
        text = f"a test of {source.key or 'the key'}"
        harness.doubts += (Caveat(Why.KEY, place.down(source.skip_line), text),)
    elif source.key and not is_optional:
        harness.key = f"{place.file} uses {source.key}"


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
_TASK_RUNNERS = (
    *(*MANAGERS, "make", "just", "task", "tox", "nox", "poe", "invoke", "rake", "cargo"),
    *("gradle", "gradlew", "papermill"),
)
TOOLS = {
    *("pip", "ruff", "black", "mypy", "flake8", "pylint", "isort", "compileall", "py_compile"),
    *("json.tool", "yamllint", "eval", "promptfoo", "deepeval"),
}
_PLUMBING = {"install", "add", "ci", "eslint", "prettier", "tsc", "biome", "vet", "fmt", "-n"}
_VALUED = "-c -r --import --loader --prefix -C --dir --cwd -w --workspace --filter -F workspace"


def runs_nothing(call: Call) -> bool:
    """A linter, or the installing of a package."""
    return call.program in TOOLS or bool({"i", *_PLUMBING}.intersection(call.argv[1:3]))


def entry_of(call: Call, repo: Repo) -> tuple[str | None, str | None]:
    """The name of what the call runs, and its file if the checkout has one."""
    words = [w for w in operands(call.argv[1:], _VALUED) if w not in ("run", "workspace")]
    installed = repo.parsed(repo.nearest(call.cwd, "pyproject.toml"), _commands) or {}
    if call.program == "python" and call.argv[1:2] == ("-m",) and words:
        is_tool = words[0] in TOOLS
        return (None, None) if is_tool else (words[0], module_file(repo, words[0], call.cwd))
    if call.program in INTERPRETERS + _TASK_RUNNERS:
        if _PLUMBING.intersection(call.argv[1:2]):
            return None, None
        if call.program in (*MANAGERS, "cargo") and not {"run", "run-script", "test"} & {
            *call.argv
        }:
            words = words[:1]  # the rest are packages: installing a tool is not running it
        name = words[0] if words else ""
        name = " ".join(words) if call.program in _TASK_RUNNERS and "." not in name else name
    elif module := installed.get(call.program):
        return call.program, module_file(repo, module, call.cwd)
    elif call.program not in TOOLS and ("/" in call.argv[0] or names_an_eval(call.program)):
        name = call.argv[0]
    else:
        return None, None
    file = joined(call.cwd, name)
    return name, file if repo.has(file) and not file.endswith(".sh") else None


def _commands(text: str) -> dict[str, str]:
    """The module behind each command that a pyproject.toml installs."""
    return dict(re.findall(r"""^"?([\w-]+)"? *= *["']([\w.]+):[\w.]+["']""", text, re.MULTILINE))
