"""The source of a user's grader, read and never run.

Only the code that the grader can reach counts, in its own module and in the project's modules that
it imports. So a target that lives beside its grader can change without the grader changing.
"""

import ast
from collections.abc import Callable, Iterable, Iterator

from floorline.digests import digest, digest_bytes
from floorline.project.dependencies import module_files
from floorline.project.python_text import code_lines

Read = Callable[[str], bytes | None]
"""Gives a file of the project, from the work tree or from a commit. None if it is not there."""

_Need = tuple[str, str | None]
"""A module, and one of its names or else None for all of them."""
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def digest_source(reference: str, read: Read, *, raw: bool = False) -> dict[str, str]:
    """A digest for each file that contains code of `module:Name`. With `raw`, as 0.1.0 made it."""
    return Source(reference, read, raw=raw).digests()


class Source:
    """The top-level statements that `module:Name` depends on."""

    def __init__(self, reference: str, read: Read, *, raw: bool = False) -> None:
        module, _, attribute = reference.rpartition(":")
        self._read, self._raw = read, raw
        self._modules: dict[str, _Module | None] = {}
        self._entered: set[_Module] = set()
        self._reached = self._closure([(module, attribute.partition(".")[0])], self._entered)
        if not raw:
            self._find_all([module])
            while collected := list(self._collected()):
                for owner, node in collected:
                    self._entered.add(owner)
                    self._reached |= {node} | self._closure(owner.uses([node]), self._entered)

    @property
    def files(self) -> set[str]:
        """Each module that importing the grader may import, needed or not."""
        return {module.file for module in self._modules.values() if module}

    def needs(self, file: str | None, line: int) -> bool:
        """False for a statement of those modules that the grader does not depend on."""
        bodies = (m.body for m in self._modules.values() if m and m.file == file)
        here = [n for body in bodies for n in body if _first(n) <= line <= (n.end_lineno or 0)]
        return not here or not self._reached.isdisjoint(here)

    def digests(self) -> dict[str, str]:
        entered = sorted(self._entered, key=lambda module: module.file)
        return {module.file: module.digest(self._reached) for module in entered}

    def _module(self, name: str) -> "_Module | None":
        if name not in self._modules:
            contents = ((file, self._read(file)) for file in module_files(name))
            found = (_Module(name, f, text, self._raw) for f, text in contents if text is not None)
            self._modules[name] = next(found, None)
        return self._modules[name]

    def _closure(self, needs: Iterable[_Need], entered: "set[_Module] | None") -> set[ast.stmt]:
        """With `entered`, also the statements of each module that might do anything."""
        waiting, reached = list(needs), set[ast.stmt]()
        seen: set[_Need] = set()
        while waiting:
            need = waiting.pop()
            if need not in seen and (module := self._module(need[0])):
                seen.add(need)
                nodes = module.defining(need[1])
                if entered is not None and module not in entered:
                    entered.add(module)
                    nodes = [*nodes, *module.effects]
                reached.update(nodes)
                waiting += module.uses(nodes, need[1])
        return reached

    def _find_all(self, names: list[str]) -> None:
        """Every module that is imported, if only for what importing it does, and their packages."""
        seen = set()
        while names:
            name = names.pop()
            if name not in seen:
                seen.add(name)
                if "." in name and not name.endswith(".py"):
                    names.append(name.rpartition(".")[0])
                if module := self._module(name):
                    names += module.imported()

    def _collected(self) -> Iterator[tuple["_Module", ast.stmt]]:
        """Statements that, as they run, get hold of something that the grader uses.

        `@check` may add its function to a list that the grader goes through.
        """
        for module in list(filter(None, self._modules.values())):
            for node in (node for node in module.body if node not in self._reached):
                if self._is_collected(module, node):
                    yield module, node

    def _is_collected(self, module: "_Module", node: ast.stmt) -> bool:
        decorators = node.decorator_list if isinstance(node, _Definition) else []
        held = self._held(module, [node] if node in module.effects else decorators)
        parts = (part for decorator in decorators for part in ast.walk(decorator))
        is_attached = any(isinstance(part, ast.Attribute) for part in parts)
        if any(map(_is_state, held)) or (is_attached and any(map(_is_wrapped, held))):
            return True
        return isinstance(node, ast.ClassDef) and self._is_registered(module, node)

    def _held(self, module: "_Module", nodes: Iterable[ast.AST]) -> set[ast.stmt]:
        return self._closure(module.uses(nodes), None) & self._reached

    def _is_registered(self, module: "_Module", node: ast.ClassDef) -> bool:
        """A class is collected by a base that keeps track of its subclasses."""
        bases = self._closure(module.uses([*node.bases, *node.keywords]), None)
        if bases.isdisjoint(self._reached):
            return False
        words = ("__init_subclass__", "__subclasses__", "metaclass=")
        return any(word in ast.unparse(n) for n in bases | self._reached for word in words)


def _is_state(node: ast.stmt) -> bool:
    """Whether it defines something that can be added to."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
        is_logger = "getLogger" in ast.unparse(node.value)
        return not isinstance(node.value, ast.Constant) and not is_logger
    return isinstance(node, ast.ClassDef) and any(map(_is_state, node.body))


def _is_wrapped(node: ast.stmt) -> bool:
    """Such as a function under `singledispatch`, which has a `register` of its own."""
    return isinstance(node, _Definition) and bool(node.decorator_list)


class _Module:
    """`effects` are the statements that might do more than define names."""

    def __init__(self, name: str, file: str, content: bytes, raw: bool) -> None:
        self.file, self._name, self._raw = file, name, raw
        self._package = name.removesuffix(".py").replace("/", ".").split(".")
        if not file.endswith("/__init__.py"):
            self._package.pop()
        self._content = content.replace(b"\r\n", b"\n")
        try:
            self.body = [node for node in ast.parse(self._content).body if not _is_inert(node)]
        except (SyntaxError, ValueError, RecursionError):
            self.body = []
        self.effects: list[ast.stmt] = []
        self._defining: dict[str, list[ast.stmt]] = {}
        for node in self.body:
            names = _binds(node) if raw else _binds_within(node)
            if names is None:
                self.effects.append(node)
            for each in names or ():
                self._defining.setdefault(each, []).append(node)

    def defining(self, name: str | None) -> list[ast.stmt]:
        return self.body if name is None else self._defining.get(name, [])

    def uses(self, nodes: Iterable[ast.AST], name: str | None = None) -> Iterator[_Need]:
        """What the nodes name and import. Of a top-level `from`, only the `name` that is needed."""
        for node in nodes:
            for part in ast.walk(node):
                if isinstance(part, ast.Name):
                    yield self._name, part.id
                yield from self._imports(part, name if part is node else None)

    def imported(self) -> Iterator[str]:
        parts = (part for node in self.body for part in ast.walk(node))
        return (module for part in parts for module, _ in self._imports(part, None))

    def _imports(self, node: ast.AST, only: str | None) -> Iterator[_Need]:
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = self._package[: len(self._package) + 1 - node.level] if node.level else []
            module = ".".join([*above, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name == "*":
                    yield module, None
                elif only in (None, alias.asname or alias.name):
                    yield from ((module, alias.name), (f"{module}.{alias.name}", None))

    def digest(self, reached: set[ast.stmt]) -> str:
        spans = [(_first(n), n.end_lineno or 0) for n in self.body if n in reached]
        if self._raw:
            lines = self._content.decode(errors="replace").split("\n")
            return digest([lines[a - 1 : b] for a, b in spans] if self.body else lines)
        kept = {number for first, last in spans for number in range(first, last + 1)}
        code = (line for at, line in code_lines(self._content) if at in kept or not self.body)
        return digest_bytes(b"\n".join(code))


def _first(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_inert(node: ast.stmt) -> bool:
    """A docstring, or code that runs only when the module is the program."""
    if isinstance(node, ast.If):
        return ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _binds(node: ast.stmt) -> set[str] | None:
    """The names that a statement defines. None if it might do anything else."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        names = {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
        return None if "*" in names else names
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if all(isinstance(target, ast.Name) for target in targets):
            return {ast.unparse(target) for target in targets}
    return None


def _binds_within(node: ast.stmt) -> set[str] | None:
    """Also for `with open(...) as file: PROMPT = file.read()`."""
    if not isinstance(node, ast.With):
        return _binds(node)
    inner = [_binds(each) for each in node.body]
    return None if None in inner else set().union(*filter(None, inner))
