"""The `code` grader."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from floorline.graders.base import Effects
from floorline.graders.support.executing import Executing
from floorline.graders.support.values import fences, shown, structured, unfenced
from floorline.model.cases import Case
from floorline.model.extra import Execution
from floorline.model.grades import Grade

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINES = re.compile(r"^(?:async def|def|class) (?!test|Test)", re.MULTILINE)
_ASSERTS = re.compile(r"^assert\b", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Code(Executing):
    """Right when the output's Python passes the gold's tests.

    Test functions and classes that the gold defines are run too. HumanEval's `check` is called
    with the function that the case's `entry_point` names.
    """

    name: ClassVar[str] = "code"
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)

    def gold(self, case: Case) -> object:
        entry_point = case.fields.get("entry_point")
        return [case.expected, entry_point] if entry_point else case.expected

    def job(self, case: Case) -> dict[str, Any]:
        gold = structured(case.expected)
        if isinstance(gold, list) and all(isinstance(line, str) for line in gold):
            gold = "\n".join(gold)
        if not isinstance(gold, str):
            raise ValueError(f"{shown(case.expected)} is not Python source")
        source, tests = _tests(gold, str(case.fields.get("entry_point") or ""))
        return {"gold": source, "tests": tests}

    def fenced(self, text: str) -> str:
        """A reply often ends with an example of use, or with what that prints."""
        return next(filter(_DEFINES.search, reversed(fences(text))), None) or unfenced(text)

    def execute(self, case: Case, source: str, effects: Effects) -> Execution:
        """Unless the gold plainly asserts, a pass counts only if an empty program fails."""
        done = super().execute(case, source, effects)
        is_in_doubt = done.get("output") == {} and not _ASSERTS.search(self.job(case)["gold"])
        if is_in_doubt and super().execute(case, "", effects).get("output") == {}:
            done["gold"] = {"error": "an empty program passes too, so it tests nothing"}
        return done

    def verdict(self, case: Case, done: Execution) -> Grade:
        if "gold" in done:
            return Grade.unscorable(f"the gold cannot be used: {done['gold']['error']}")
        error = done["output"].get("error")
        return Grade.passed() if error is None else Grade.failed(error)

    def ideal(self, case: Case) -> object:
        return self.made_up(case, "# passes its tests", {"output": {}})

    def corrupt(self, case: Case) -> list[object]:
        return [self.made_up(case, "raise SystemExit", {"output": {"error": "SystemExit"}})]


@lru_cache(maxsize=256)
def _tests(source: str, entry_point: str) -> tuple[str, list[str]]:
    """The source to run, and the test functions to call. Tests that nothing runs would pass."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, RecursionError) as error:
        raise ValueError(f"it is not Python: {error}") from None
    defined = [node for node in body if isinstance(node, _Function | ast.ClassDef)]
    run = [inner for node in body if node not in defined for inner in ast.walk(node)]
    called = {node.id for node in run if isinstance(node, ast.Name)}
    if entry_point and "check" in {node.name for node in defined} - called:
        return f"{source}\ncheck({entry_point})", []
    tests = [node for node in defined if _is_test(node, called)]
    acts = any(isinstance(node, ast.Assert | ast.Raise | ast.Call) for node in run)
    if not tests and not acts:
        raise ValueError("it runs no test, so any program would pass")
    functions = [node for node in tests if isinstance(node, _Function)]
    if needy := next(filter(_needs_pytest, functions), None):
        raise ValueError(f"{needy.name} takes arguments, which only pytest could give it")
    return source, [node.name for node in functions]


def _needs_pytest(test: _Function) -> bool:
    """Another decorator, such as mock.patch, may fill the arguments."""
    marks = all("mark." in ast.unparse(each) for each in test.decorator_list)
    return marks and len(test.args.args) > len(test.args.defaults)


def _is_test(node: _Function | ast.ClassDef, called: set[str]) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(isinstance(f, _Function) and f.name.startswith("test") for f in node.body)
    return node.name.startswith("test") and node.name not in called
