"""Hosts a user's grader or metric. Part of the worker: standard library only.

A request is a JSON list of a method of `Session` and its arguments. The reply is
`["value", VALUE]`, or the kind of error and its parts.
"""

from __future__ import annotations

import importlib
import json
import numbers
import sys
from collections.abc import Mapping
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from typing import Any

if TYPE_CHECKING or __package__:
    from floorline.runs.worker.floorline_values import plain
else:
    from floorline_values import plain

_ARGUMENTS = ("output", "expected", "input", "case", "record")
_METHODS = ("ideal", "corrupt", "missing", "prepare", "gold", "files", "metrics", "metric")
_OF_METRIC = ("name", "is_mean", "over", "usage", "lower_is_better", "scale")


class Session:
    """`graders` are the user's object and those that its `prepare` gave, each with its options."""

    def __init__(self, found: Any = None) -> None:
        self._found = found
        self._graders: list[tuple[Any, list[str], dict[str, Any]]] = []
        self._metrics: dict[tuple[int, str], Any] = {}
        self._loop: AbstractEventLoop | None = None

    def serve(self, request: str) -> str:
        method, *arguments = json.loads(request)
        try:
            return json.dumps(["value", getattr(self, method)(*arguments)], default=plain)
        except BaseException as error:
            return json.dumps(_described(error))

    def load(self, reference: str, lent: list[str]) -> None:
        """What the project's environment lacks is looked for in the folders that are `lent`."""
        sys.path += [folder for folder in lent if folder not in sys.path]
        module, _, attribute = reference.rpartition(":")
        self._found = _module(module)
        for part in attribute.split("."):
            self._found = getattr(self._found, part)

    def call(self, arguments: list[Any]) -> Any:
        return self._awaited(self._found(*arguments))

    def build(self, options: dict[str, Any], root: str, traits: list[str]) -> dict[str, Any]:
        own = self._found
        if isinstance(own, type):
            own, options = _constructed(own, options, root), {}
        found = {trait: getattr(own, trait) for trait in traits if hasattr(own, trait)}
        return {"traits": found, "code": _code_of(self._found), "hosted": self._keep(own, options)}

    def _keep(self, own: Any, options: dict[str, Any]) -> dict[str, Any]:
        function = getattr(own, "grade", own)
        if not callable(function):
            raise ValueError("it is neither a function nor a class with a grade method")
        names = _parameters(function, options)
        self._graders.append((own, names, options))
        defined = [method for method in _METHODS if _defines(own, method)]
        return {"number": len(self._graders) - 1, "parameters": names, "methods": defined}

    def grade(self, number: int, _case: str, values: list[Any]) -> list[Any]:
        own, names, options = self._graders[number]
        given = [_as_given(name, values[at]) for at, name in enumerate(names)]
        return _verdict(self._awaited(getattr(own, "grade", own)(*given, **options)))

    def ask(self, number: int, method: str, *case: dict[str, Any]) -> Any:
        cases = [_as_given("case", each) for each in case]
        result = self._awaited(getattr(self._graders[number][0], method)(*cases))
        if method == "missing":
            return _verdict(result)
        if method in ("ideal", "corrupt"):
            answers = [result] if method == "ideal" else result
            return [[_is_ours(answer, "Record"), answer] for answer in answers]
        return result if method == "gold" else [str(name) for name in result]

    def prepare(self, number: int, cases: list[dict[str, Any]]) -> dict[str, Any] | None:
        own = self._graders[number][0]
        ready = self._awaited(own.prepare([_as_given("case", case) for case in cases]))
        return None if ready is None or ready is own else self._keep(ready, {})

    def metric(self, number: int, name: str) -> dict[str, Any] | None:
        found = self._metrics[number, name] = self._graders[number][0].metric(name)
        if found is None:
            return None
        return {key: getattr(found, key) for key in _OF_METRIC if hasattr(found, key)}

    def measure(self, number: int, name: str, totals: dict[str, float]) -> float | None:
        if (number, name) not in self._metrics:
            self.metric(number, name)
        value = self._metrics[number, name].value(totals)
        return None if value is None else float(value)

    def _awaited(self, result: Any) -> Any:
        """Every call shares one event loop, so a client made by the first serves the rest."""
        if not hasattr(type(result), "__await__"):
            return result
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        if asyncio._get_running_loop() is None:
            return self._loop.run_until_complete(result)
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:  # a notebook's own loop holds this thread
            return pool.submit(self._loop.run_until_complete, result).result()


def _module(name: str) -> Any:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    from importlib.util import module_from_spec, spec_from_file_location
    from pathlib import Path

    spec: Any = spec_from_file_location(f"_grader_{Path(name).stem}", Path(name).absolute())
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_ours(value: object, name: str) -> bool:
    """By name, as this Python may have another floorline, or none."""
    kinds = type(value).__mro__
    return any(k.__name__ == name and k.__module__.startswith("floorline.") for k in kinds)


def _described(error: Any) -> list[Any]:
    if _is_ours(error, "DataError"):
        place = f"{error.file}:{error.line}" if error.line else error.file
        message = str(error)[len(place) + 2 :] if error.file else str(error)
        return ["data", error.code, message, error.remedy, error.file, error.line, error.details]
    if _is_ours(error, "Misfit"):
        return ["misfit", error.keys, error.problem, error.remedy]
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return ["raised", kinds, str(error)[:10_000]]


def _constructed(kind: Any, options: dict[str, Any], root: str) -> Any:
    """With floorline at hand, a dataclass's options are checked against its fields' types."""
    from pathlib import Path

    if not hasattr(kind, "__dataclass_fields__"):
        return kind(**options)
    try:
        from floorline.graders.options import instance
    except (ImportError, SyntaxError):
        supplied = {"root": Path(root)} if "root" in kind.__dataclass_fields__ else {}
        return kind(**options, **supplied)
    return instance(kind, options, root=Path(root))


def _defines(own: object, method: str) -> bool:
    found = getattr(own, method, None)
    return callable(found) and getattr(found, "__module__", "") != "floorline.graders.base"


def _code_of(found: Any) -> str:
    import inspect

    try:
        return inspect.getsource(sys.modules[found.__module__])
    except (OSError, TypeError, KeyError, AttributeError):
        return ""


def _parameters(function: Any, options: dict[str, Any]) -> list[str]:
    """Arguments go by name. Other names take, in order, those of the usual two that are left."""
    import inspect

    signature = inspect.signature(function)
    needed = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and name not in options
        and (parameter.default is parameter.empty or name in _ARGUMENTS)
    ]
    usual = ("case", "record") if inspect.ismethod(function) else ("output", "expected")
    spare = [name for name in usual if name not in needed]
    names = [name if name in _ARGUMENTS or not spare else spare.pop(0) for name in needed]
    problem = next((repr(name) for name in names if name not in _ARGUMENTS), None)
    try:
        signature.bind(*names, **options)
    except TypeError as error:
        problem = problem or str(error)
    if problem:
        raise ValueError(
            f"it cannot be called ({problem}): it may take {', '.join(_ARGUMENTS)} and its options"
        )
    return names


def _as_given(name: str, value: Any) -> Any:
    """Code that imports floorline gets its own `Case` and `Record`, and other code their fields."""
    if name not in ("case", "record"):
        return value
    floorline = sys.modules.get("floorline")
    return getattr(floorline, name.title(), SimpleNamespace)(**value)


def _verdict(result: Any) -> list[Any]:
    """From a Grade, a truth value, a score, a (score, reason) pair, or a dict of those keys."""
    if _is_ours(result, "Grade"):
        tally = result.tally and [(str(key), float(amount)) for key, amount in result.tally]
        details = result.details and json.loads(json.dumps(_shown(result.details), default=_shown))
        return ["grade", result.state, result.score, result.ok, str(result.reason), tally, details]
    score, reason, passed = result, "", None
    if isinstance(result, tuple) and len(result) == 2:
        score, reason = result
    elif isinstance(result, Mapping):
        passed = result.get("passed")
        score, reason = result.get("score", passed), result.get("reason", "")
    if type(score).__module__ == "numpy" and not getattr(score, "shape", None):
        score = score.item()
    if not isinstance(score, numbers.Real) or not (passed is None or isinstance(passed, bool)):
        reason = f"the grader gave {score!r:.80}, not a score or True or False"
        return ["grade", "unscorable", None, False, reason, None, None]
    return ["score", float(score), str(reason), passed]


def _shown(value: Any) -> Any:
    """What has no JSON form is shown by its type, which contains no address."""
    try:
        return dict(value) if isinstance(value, Mapping) else plain(value)
    except (TypeError, ValueError):
        return f"<{type(value).__name__}>"


serve = Session().serve
