"""The source of a user's grader, read and never run.

Only the code that the grader can reach counts, in its own module and in the project's modules that
it imports. So a target that lives beside its grader can change without the grader changing.
"""

import ast
from collections.abc import Callable, Iterator

from floorline.digests import digest
from floorline.project.dependencies import module_files

Read = Callable[[str], bytes | None]
"""Gives a file of the project, from the work tree or from a commit. None if it is not there."""

_Need = tuple[str, str | None]
"""A module, and one of its names or else None for all of them."""


def digest_source(reference: str, read: Read) -> dict[str, str]:
    """A digest for each file that holds code of `module:Name`."""
    module, _, attribute = reference.rpartition(":")
    waiting: list[_Need] = [(module, attribute.partition(".")[0])]
    seen: set[_Need] = set()
    modules: dict[str, _Module | None] = {}
    while waiting:
        need = waiting.pop()
        if need not in seen:
            seen.add(need)
            if need[0] not in modules:
                modules[need[0]] = _find(need[0], read)
            if found := modules[need[0]]:
                waiting += found.reach(need[1])
    return {found.file: found.digest() for found in modules.values() if found}


def _find(name: str, read: Read) -> "_Module | None":
    for file in module_files(name):
        if (content := read(file)) is not None:
            return _Module(name, file, content.replace(b"\r\n", b"\n"))
    return None


class _Module:
    def __init__(self, name: str, file: str, content: bytes) -> None:
        self.file = file
        self._package = name.removesuffix(".py").replace("/", ".").split(".")
        if not file.endswith("/__init__.py"):
            self._package.pop()
        self._lines = content.decode(errors="replace").split("\n")
        self._reached: set[ast.stmt] = set()
        try:
            self._body = [node for node in ast.parse(content).body if not _is_inert(node)]
        except (SyntaxError, ValueError, RecursionError):
            self._body = []

    def reach(self, name: str | None) -> Iterator[_Need]:
        """Take in the statements that `name` rests on, and give what they import."""
        used = {name}
        while new := [
            node
            for node in self._body
            if node not in self._reached
            and (name is None or (bound := _binds(node)) is None or bound & used)
        ]:
            self._reached.update(new)
            inner = [part for node in new for part in ast.walk(node)]
            used |= {part.id for part in inner if isinstance(part, ast.Name)}
        for node in self._reached:
            for part in ast.walk(node):
                yield from self._imports(part, used if part is node and name else None)

    def _imports(self, node: ast.AST, used: set[str | None] | None) -> Iterator[_Need]:
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = self._package[: len(self._package) + 1 - node.level] if node.level else []
            module = ".".join([*above, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name == "*":
                    yield module, None
                elif used is None or (alias.asname or alias.name) in used:
                    yield from ((module, alias.name), (f"{module}.{alias.name}", None))

    def digest(self) -> str:
        if not self._body:
            return digest(self._lines)
        return digest([self._text(node) for node in self._body if node in self._reached])

    def _text(self, node: ast.stmt) -> list[str]:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return self._lines[first - 1 : node.end_lineno]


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
