"""What a script's source says of it. Comments are ignored, and nothing is run."""

import ast
import builtins
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from floorline.tools.audit.expressions import is_key_variable
from floorline.tools.audit.repo import Repo, joined

# The words by which an eval is told from other code. See docs/reference/audit.md.

EVAL = {"eval", "evals", "evaluate", "evaluation", "evaluations", "promptfoo", "deepeval"}
METRICS = {
    *("accuracy", "recall", "f1", "mrr", "ndcg", "bleu", "rouge", "kappa", "auc", "wer"),
    *("pass_rate", "hit_rate", "success_rate", "exact_match", "faithfulness", "relevancy"),
}
SCORES = METRICS | {"acc", "score", "scores", "precision", "correct", "hits", "agreement"}
LIMITS = {"threshold", "thresholds", "floor", "floors", "baseline"}
GOLD = {"gold", "golden", "goldens", "qrels", "ground_truth"}
ANSWERS = GOLD | {"expected", "label", "labels", "answer", "answers", "truth", "want", "relevant"}
GRADERS = {"grader", "graders", "grade", "grading", "scorer", "scorers", "judge"}
CASES = {"gold", "golden", "cases"}
FRAMEWORKS = {"deepeval", "ragas", "inspect_ai", "pydantic_evals", "braintrust", "autoevals"}
CHORES = {
    *("lint", "validate", "schema", "shape", "format", "typecheck", "build", "install", "setup"),
    *("upload", "download", "plot", "comment", "clean", "view", "docs"),
}
ENTRY_POINTS = {"run", "runner", "main", "gate", "harness", "bench", "benchmark", "measure"}
OFFLINE = {"offline", "mock", "fake", "stub", "replay", "cassette", "keyless", "recorded"}

DATA_FILE = re.compile(
    r"[^\s*?]{1,300}\.(?:csv|tsv|jsonl?|ya?ml|toml|parquet|xlsx|txt)", re.IGNORECASE
)
GOLD_FILE = re.compile(
    r"(?:^|/)(?:eval(?:uation)?s?/(?:[^/]+/)?[^/]+\.(?:csv|tsv|jsonl|parquet)"
    r"|(?:[^/]*[_-])?(?:gold(?:en)?|qrels|ground[_-]?truth|eval[_-]?(?:set|cases|data))"
    r"(?:[_-]?(?:set|cases|labels|data|v\d+))?\.(?:csv|tsv|jsonl?|ya?ml|parquet|xlsx|txt))$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")


def words_of(*texts: str) -> set[str]:
    """The words of names and paths in any case style, and each two neighbours as `pass_rate`."""
    found: set[str] = set()
    for text in texts:
        words = [word.lower() for word in _WORD.findall(text)]
        found.update(words, map("_".join, pairwise(words)))
    return found


def names_an_eval(*texts: str) -> bool:
    """`run_evals.py` does; `lint-evals` does not."""
    words = words_of(*texts)
    return bool(words & EVAL) and not words & CHORES


_EXITS = ("exit", "_exit", "SystemExit", "Exit", "fail")
_OUTPUTS = {"pred", "predicted", "prediction", "output", "actual", "got", "result"}
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_SCORERS = SCORES | GRADERS | {"metric", "metrics", "summarize", "summarise", "aggregate"}
_HARMLESS = {*dir(builtins), "pytest", "np", "pd"} - {"open"}
_ROUNDS = 6


def name_of(node: ast.AST) -> str:
    """The name that a node defines, uses or calls."""
    own = vars(node.func if isinstance(node, ast.Call) else node)
    name: str = own.get("id") or own.get("attr") or own.get("arg") or own.get("name") or ""
    return name if isinstance(name, str) else ""


def _texts(*nodes: ast.AST) -> Iterator[str]:
    for inner in (inner for node in nodes for inner in ast.walk(node)):
        value = inner.value if isinstance(inner, ast.Constant) else None
        yield value[:300] if isinstance(value, str) else name_of(inner)


def _limits_a_score(node: ast.AST) -> bool:
    """`accuracy < 0.9` or `value >= floor`; not `0 <= score <= 1`, `len(x) > 5`, `floor < 0.9`."""
    if isinstance(node, ast.Call) and name_of(node).startswith(("assertGreater", "assertLess")):
        sides = node.args[:2]
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERS):
        sides = [node.left, *node.comparators]
    else:
        return False
    if any(name_of(side) == "len" or getattr(side, "value", None) in (0, 1) for side in sides):
        return False
    if all(isinstance(side, ast.Constant) or _is_floor(side) for side in sides):
        return False
    return bool(words_of(*_texts(*sides)) & (SCORES | LIMITS))


def _is_floor(node: ast.AST) -> bool:
    while isinstance(node, ast.Subscript):
        node = node.value
    return name_of(node).lower() in LIMITS - {"baseline"}


def _worked_examples(tree: ast.Module, nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """The tests that give a scorer nothing but data that the file makes up, as `f1([1], [0])`."""
    shared = _definitions(tree.body)
    called = {name_of(node) for node in nodes if isinstance(node, ast.Call)}
    for test in nodes if words_of(*called) & (_SCORERS | EVAL) else ():
        if isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef) and test.name.startswith(
            "test"
        ):
            inner = list(ast.walk(test))
            calls = [node for node in inner if isinstance(node, ast.Call) and _is_scorer(node)]
            defined = shared | _definitions(inner) if calls else {}
            if any(_is_made_up(call, defined) for call in calls):
                yield test


def _definitions(nodes: Sequence[ast.AST]) -> dict[str, ast.AST]:
    assigned = ((n.targets[0], n.value) for n in nodes if isinstance(n, ast.Assign))
    return {name_of(n): n for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)} | {
        name_of(name): value for target, value in assigned for name in ast.walk(target)
    }


def _is_scorer(call: ast.Call) -> bool:
    return bool(words_of(name_of(call)) & (_SCORERS | EVAL))


def _is_made_up(call: ast.Call, defined: dict[str, ast.AST]) -> bool:
    """Follows the arguments' names. An import among them may be the system, or its gold."""
    parts = [part for given in (*call.args, *call.keywords) for part in ast.walk(given)]
    seen = {name_of(call)} - defined.keys()
    parts += [] if seen else [call.func]
    for part in parts:
        if isinstance(part, ast.Name) and part.id in defined and part.id not in seen:
            seen.add(part.id)
            parts += ast.walk(defined[part.id])
    names = [part for part in parts if isinstance(part, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {part.arg for part in parts if isinstance(part, ast.arg)}
    foreign = {name.id for name in names} - seen - bound - _HARMLESS
    is_gold = any(name.isupper() and words_of(name) & CASES for name in seen)
    texts = [part.value for part in parts if isinstance(part, ast.Constant)]
    containers = sum(
        isinstance(part, ast.List | ast.Set | ast.Dict | ast.ListComp) for part in parts
    )
    is_metric = bool(words_of(name_of(call)) & _SCORERS)
    return (
        (containers >= 1 if is_metric else len(texts) > 2 and containers >= 1 and not is_gold)
        and all(re.fullmatch(r"[A-Z][a-z]\w*", name) for name in foreign)  # a class holds data
        and not any(isinstance(text, str) and DATA_FILE.fullmatch(text) for text in texts)
    )


def _is_quiet(value: ast.AST | None) -> bool:
    return value is None or (isinstance(value, ast.Constant) and not value.value)


class Flow:
    """`carriers` are the variables and functions whose value depends on such a comparison."""

    def __init__(self, tree: ast.Module, nodes: list[ast.AST]) -> None:
        self.nodes = nodes
        self.examples = {
            inner for test in _worked_examples(tree, nodes) for inner in ast.walk(test)
        }
        self.comparisons = set(filter(_limits_a_score, nodes)) - self.examples
        self.carriers: set[str] = set()
        self.failures: list[int] = []
        for _ in range(_ROUNDS * bool(self.comparisons)):
            known = len(self.carriers)
            self._follow(tree)
            if len(self.carriers) == known:
                break

    def gate_line(self) -> int | None:
        return min(self.failures, default=None)

    def answer_line(self) -> int | None:
        """Where an assertion holds something computed equal to the gold."""
        for node in self.nodes:
            match node:
                case ast.Assert(test=ast.Compare(left, [ast.Eq()], [right])):
                    if _is_answered(left, right) or _is_answered(right, left):
                        return node.lineno
        return None

    def skip_line(self) -> int | None:
        """Where a missing key leads to a skip, or to a return or an exit with no error."""
        holders = {
            name_of(node.targets[0])
            for node in self.nodes
            if isinstance(node, ast.Assign) and any(map(is_key_variable, _texts(node.value)))
        }

        def asks(test: ast.AST) -> bool:
            return any(is_key_variable(text) or text in holders - {""} for text in _texts(test))

        for node in self.nodes:
            if isinstance(node, ast.Call) and name_of(node) in ("skipif", "skipIf", "skipUnless"):
                if node.args and asks(node.args[0]):
                    return node.lineno
            elif isinstance(node, ast.If) and asks(node.test) and _gives_up(node.body[-1]):
                return node.lineno
        return None

    def _carries(self, node: ast.AST | None) -> bool:
        inner = ast.walk(node) if node else ()
        return any(each in self.comparisons or name_of(each) in self.carriers for each in inner)

    def _follow(self, tree: ast.Module) -> None:
        """An entry is a statement, its function, and whether a comparison decides that it runs."""
        waiting: list[tuple[ast.AST, str, bool]] = [(tree, "", False)]
        while waiting:
            node, function, is_decided = waiting.pop()
            self._statement(node, function, is_decided)
            function = (
                node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else function
            )
            if isinstance(node, ast.If):
                is_decided = is_decided or self._carries(node.test)
            inner = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt)]
            waiting += [(child, function, is_decided) for child in inner]
            self.carriers.discard("")

    def _statement(self, node: ast.AST, function: str, is_decided: bool) -> None:
        match node:
            case ast.Assign([target, *_], value) | ast.AugAssign(target, _, value):
                if is_decided or self._carries(value):
                    self.carriers.add(name_of(target))
            case ast.Return(value) if self._carries(value) or (is_decided and value):
                self.carriers.add(function)
            case ast.Assert(test) if is_decided or self._carries(test):
                self.failures.append(node.lineno)
            case ast.Raise(ast.Call() as call) | ast.Expr(ast.Call() as call):
                self._call(call, isinstance(node, ast.Raise), is_decided)

    def _call(self, call: ast.Call, is_raised: bool, is_decided: bool) -> None:
        first = call.args[0] if call.args else None
        if name_of(call) in _EXITS:
            fails = self._carries(first) or (is_decided and not _is_quiet(first))
        else:
            fails = call in self.comparisons or (is_raised and is_decided)
        self.failures += [call.lineno] * fails
        if is_decided and isinstance(call.func, ast.Attribute) and call.func.attr == "append":
            self.carriers.add(name_of(call.func.value))


def _is_answered(output: ast.AST, gold: ast.AST) -> bool:
    is_computed = any(
        isinstance(node, ast.Call) and node.args and not hasattr(builtins, name_of(node))
        for node in ast.walk(output)
    )
    said = words_of(*_texts(output))
    is_output = bool(said & _OUTPUTS) or (is_computed and not said & (ANSWERS | SCORES))
    return is_output and bool(words_of(*_texts(gold)) & ANSWERS)


def _gives_up(last: ast.stmt) -> bool:
    match last:
        case ast.Return(value):
            return _is_quiet(value)
        case ast.Expr(ast.Call() as call) | ast.Raise(ast.Call() as call):
            is_exit = name_of(call) in _EXITS and all(map(_is_quiet, call.args))
            return is_exit or name_of(call) in ("skip", "skipTest")
    return False


SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".R", ".go")
_CLIENTS = {"OpenAI", "AsyncOpenAI", "AzureOpenAI", "Anthropic", "AsyncAnthropic", "ChatOpenAI"}
_COMMENT = re.compile(r"^[ \t]*(?://|#|/?\*).*", re.MULTILINE)
_STRING = re.compile(r"""["'`]([^"'`\n]{1,300})["'`]""")
_FAILS = re.compile(r"\b[Ee]xit\s*\(?\s*[1-9]|exitCode\s*=\s*[1-9]|\bthrow\b|setFailed")
_COMPARES = re.compile(r"\s[<>]=?\s|toBe(?:Greater|Less)Than")


@dataclass
class Source:
    """`gate_line` is where the script fails if a score misses a limit.

    `answer_line` is where an assertion compares an output with the gold, and `skip_line` where the
    script exits quietly if a key is missing.
    """

    names: set[str] = field(default_factory=set)
    strings: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    gate_line: int | None = None
    answer_line: int | None = None
    skip_line: int | None = None
    has_examples: bool = False
    words: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.words = words_of(*self.names, *self.strings, *self.imports)

    @cached_property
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
    flow = Flow(tree, nodes)
    names = {name for node in nodes if (name := name_of(node))}
    has_key = any(map(is_key_variable, {*names, *strings}))
    lines = flow.gate_line(), flow.answer_line(), flow.skip_line() if has_key else None
    return Source(names, strings, imports, *lines, has_examples=bool(flow.examples))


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
    """The file of a Python module or a relative JavaScript import, if the checkout contains it."""
    if module.startswith("."):
        stem = posixpath.splitext(module)[0]
        names = [module, *(stem + suffix for suffix in (".js", ".mjs", ".ts"))]
    else:
        stem = module.replace(".", "/")
        names = [f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py"]
    roots = [root for folder in (*folders, "") for root in (folder, joined(folder, "src"))]
    files = (joined(root, name) for root in roots for name in names)
    return repo.once((module_file, module, folders), lambda: next(filter(repo.has, files), None))


def imported(repo: Repo, file: str, source: Source, cwd: str) -> list[Source]:
    """The checkout's own modules that a file imports."""
    names = list(dict.fromkeys(source.imports))[:100]
    files = {module_file(repo, name, posixpath.dirname(file), cwd) for name in names if name}
    return [found for other in sorted(filter(None, files)) if (found := source_of(repo, other))]
