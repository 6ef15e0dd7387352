"""What a script's source says of it. Comments count for nothing, and nothing is run."""

import ast
import posixpath
import re
import warnings
from dataclasses import dataclass, field

from floorline.auditing.harnesses import python_flow
from floorline.auditing.harnesses.vocabulary import DATA_FILE, LIMITS, SCORES, words_of
from floorline.auditing.repo import Repo, joined
from floorline.auditing.unknowns import is_key_variable

SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".R", ".go")
_CLIENTS = {"OpenAI", "AsyncOpenAI", "AzureOpenAI", "Anthropic", "AsyncAnthropic", "ChatOpenAI"}
_COMMENT = re.compile(r"^[ \t]*(?://|#|/?\*).*", re.MULTILINE)
_STRING = re.compile(r"""["'`]([^"'`\n]{1,300})["'`]""")
_FAILS = re.compile(r"\b[Ee]xit\s*\(?\s*[1-9]|exitCode\s*=\s*[1-9]|\bthrow\b|setFailed")
_COMPARES = re.compile(r"\s[<>]=?\s|toBe(?:Greater|Less)Than")


@dataclass
class Source:
    """`gate_line` is where a score is held to a limit with failure as the price.

    `answer_line` is where an assertion compares an output with the gold, and `skip_line` where the
    script gives up quietly for want of a key.
    """

    names: set[str] = field(default_factory=set)
    strings: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    gate_line: int | None = None
    answer_line: int | None = None
    skip_line: int | None = None
    words: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.words = words_of(*self.names, *self.strings, *self.imports)

    @property
    def data_files(self) -> list[str]:
        return [string for string in self.strings if DATA_FILE.fullmatch(string)]

    @property
    def key(self) -> str:
        """The key or the provider's client that the code names."""
        names = sorted({*self.names, *self.strings})
        return next((name for name in names if name in _CLIENTS or is_key_variable(name)), "")


def python_source(text: str) -> Source:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Source(set(re.findall(r"\w+", _COMMENT.sub("", text))), _STRING.findall(text))
    nodes = list(ast.walk(tree))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings, imports = [], []
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings += [node.value[:300]] * (node not in docstrings)
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports += [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)]
    flow = python_flow.Flow(tree, nodes)
    names = {name for node in nodes if (name := python_flow.name_of(node))}
    return Source(names, strings, imports, flow.gate_line(), flow.answer_line(), flow.skip_line())


def other_source(text: str) -> Source:
    """Without a parser, a failure counts if it comes within three lines of the comparison."""
    text = _COMMENT.sub("", text)
    lines, strings = text.split("\n"), _STRING.findall(text)
    gates = (
        number
        for number, line in enumerate(lines, 1)
        if _COMPARES.search(line)
        and words_of(line) & SCORES
        and (words_of(line) & LIMITS or re.search(r"\.\d", line))
        and ("expect(" in line or _FAILS.search("\n".join(lines[number - 1 : number + 3])))
    )
    imports = re.findall(r"""(?:from|require\(|import) ?["']([^"'\n]{1,200})["']""", text)
    return Source(set(re.findall(r"\w+", text)), strings, imports, next(gates, None))


def source_of(repo: Repo, file: str) -> Source | None:
    return repo.parsed(file, python_source if file.endswith(".py") else other_source)


def module_file(repo: Repo, module: str, *folders: str) -> str | None:
    """The file of a Python module or a relative JavaScript import, if the checkout holds it."""
    if module.startswith("."):
        stem = posixpath.splitext(module)[0]
        names = [module, *(stem + suffix for suffix in (".js", ".mjs", ".ts"))]
    else:
        stem = module.replace(".", "/")
        names = [f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py"]
    roots = [root for folder in (*folders, "") for root in (folder, joined(folder, "src"))]
    return next(filter(repo.has, (joined(root, name) for root in roots for name in names)), None)


def imported(repo: Repo, file: str, source: Source, cwd: str) -> list[Source]:
    """The checkout's own modules that a file imports."""
    names = list(dict.fromkeys(source.imports))[:100]
    files = {module_file(repo, name, posixpath.dirname(file), cwd) for name in names if name}
    return [found for other in sorted(filter(None, files)) if (found := source_of(repo, other))]
