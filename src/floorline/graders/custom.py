"""A user's own grader: a Grader subclass, any class with a `grade` method, or a function."""

import contextlib
import copy
import dataclasses
import importlib
import importlib.util
import inspect
import io
import numbers
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, TextIO, get_args

import msgspec

from floorline.errors import DataError, UsageError, listed, suggest
from floorline.formats.reasoning import has_marker
from floorline.graders.base import Grader
from floorline.graders.options import instance
from floorline.graders.registry import BUILT_IN
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade, Tier
from floorline.model.settings import Misfit
from floorline.model.suites import GraderSpec
from floorline.model.text import log_line

ENTRY_POINTS = "floorline.graders"
_STDOUT, _STDERR = 1, 2
_OURS: set[str] = set()
"""The modules that were imported from a project, which the next project must not inherit."""


_ARGUMENTS: dict[str, Callable[[Case, Record], object]] = {
    "output": lambda _, record: record.output,
    "expected": lambda case, _: case.expected,
    "input": lambda case, _: case.input,
    "case": lambda case, _: case,
    "record": lambda _, record: record,
}
_TRAITS = ("version", "tier", "default_metrics", "metric_names", "gold_columns", "needs_gold")


def _refuse_exit(code: int) -> NoReturn:
    raise SystemExit(code)


class _Aside(io.TextIOBase):
    """Stands in for stdout and stderr, and passes each line on to stderr as plain text."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO | None) -> None:
        self._stream, self.rest = stream, ""

    def fileno(self) -> int:
        return _STDERR

    def write(self, text: str) -> int:
        *lines, self.rest = (self.rest + text).split("\n")
        if lines and self._stream is not None:
            with contextlib.suppress(OSError, ValueError):
                self._stream.write("".join(f"{log_line(line)}\n" for line in lines))
        return len(text)


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """What the code prints goes to stderr, and `os._exit` raises instead of ending the gate."""
    kept, aside = (sys.stdout, sys.stderr, os._exit), _Aside(sys.stderr)
    sys.stdout = sys.stderr = aside
    os._exit = _refuse_exit  # type: ignore[assignment]
    stdout = _divert_stdout()
    try:
        yield
    except (Exception, SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # such as pytest.fail, or a cancelled task
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
    finally:
        if stdout is not None:
            os.dup2(stdout, _STDOUT)
            os.close(stdout)
        sys.stdout, sys.stderr, os._exit = kept
        if aside.rest:
            aside.write("\n")


def _divert_stdout() -> int | None:
    """Send what child processes print to stderr. Gives a descriptor for the real stdout."""
    try:
        os.fstat(_STDERR)
        stdout = os.dup(_STDOUT)
    except OSError:
        return None
    os.dup2(_STDERR, _STDOUT)
    return stdout


def reference(name: str) -> str:
    """`module:Name` for a grader that is named so already, or by an entry point."""
    if ":" in name:
        return name
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        raise UsageError(
            "bad-grader",
            f'there is no grader "{name}"',
            remedy=f'{suggest(name, [*BUILT_IN, *installed])} Name your own as "module:Name".',
        )
    return installed[name]


def imported(name: str, root: Path) -> Any:
    module, _, attribute = reference(name).rpartition(":")
    try:
        with shielded(), _from_project(root):
            found = _module(module, root)
            for part in attribute.split("."):
                found = getattr(found, part)
    except (Exception, SystemExit) as error:
        cause = str(error).replace(f"{root}{os.sep}", "")
        raise DataError(
            "grader-failed",
            f'the grader "{name}" cannot be imported: {type(error).__name__}: {cause}',
            remedy="A grader runs in floorline's own environment, from the project's folder or "
            "its src/. Correct the name, or install what it needs there.",
        ) from error
    return found


def _module(name: str, root: Path) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"_grader_{Path(name).stem}", root / name)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _from_project(root: Path) -> Iterator[None]:
    """Import from `root` first, afresh, and with no bytecode that a quick edit could outlive."""
    for name in _OURS:
        sys.modules.pop(name, None)
    _OURS.clear()
    folders = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]
    before, writes = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes
        for name in sys.modules.keys() - before:
            module = vars(sys.modules[name])
            home = str(module.get("__file__") or next(iter(module.get("__path__") or ()), ""))
            is_local = home.startswith(str(root)) and "site-packages" not in home
            if is_local and not name.startswith("floorline"):
                _OURS.add(name)


@dataclass(frozen=True, kw_only=True)
class Custom(Grader):
    """Runs the user's code so that it can neither print into the report nor end the process.

    `own` is the user's object, whose methods stand in for the usual ones where it has them.
    """

    own: object
    call: Callable[[Case, Record], object]
    reads_case: bool
    root: Path

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            with shielded():
                grade = _as_grade(self.call(case, record))
        except DataError:
            raise
        except (Exception, SystemExit) as error:
            grade = Grade.unscorable(f"the grader raised {type(error).__name__}: {error}")
        return msgspec.structs.replace(grade, reason=self._plain(grade.reason))

    def _plain(self, text: object) -> str:
        """As a report can hold it: UTF-8, and with paths from the project's folder."""
        return str(text).replace(f"{self.root}{os.sep}", "").encode(errors="replace").decode()

    def _ask(self, method: str, *arguments: object) -> Any:
        chosen = getattr(self.own, method, None)
        if not callable(chosen):
            return getattr(Grader, method)(self, *arguments)
        return self._guarded(method, chosen, *arguments)

    def _guarded(self, method: str, chosen: Callable[..., Any], *arguments: object) -> Any:
        try:
            with shielded():
                return chosen(*arguments)
        except DataError:
            raise
        except (Exception, SystemExit) as error:
            raise DataError(
                "grader-failed",
                f'{method}() of the grader "{self.name}" raised {type(error).__name__}: '
                + self._plain(error),
                remedy="Fix the grader.",
            ) from error

    def ideal(self, case: Case) -> object:
        return self._ask("ideal", case)

    def corrupt(self, case: Case) -> list[object]:
        return list(self._ask("corrupt", case))

    def missing(self, case: Case) -> Grade:
        return _as_grade(self._ask("missing", case))

    def prepare(self, cases: Sequence[Case]) -> Grader:
        ready = self._ask("prepare", cases)
        if ready is None or ready is self or ready is self.own:
            return self
        return dataclasses.replace(self, own=ready, call=_caller(ready.grade, {})[0])

    def gold(self, case: Case) -> object:
        """A grader that is handed the case may read any field of it as gold."""
        says = getattr(type(self.own), "gold", Grader.gold) is not Grader.gold
        if self.reads_case and not says:
            ignored = ("output", "since")
            return [case.expected, {k: v for k, v in case.fields.items() if k not in ignored}]
        return self._ask("gold", case)

    def files(self) -> list[str]:
        return list(self._ask("files"))

    def metrics(self) -> Sequence[str]:
        return list(self._ask("metrics"))

    def metric(self, name: str) -> Metric | None:
        found: Metric | None = self._ask("metric", name)
        if found is None or getattr(type(self.own), "metric", Grader.metric) is Grader.metric:
            return found
        return dataclasses.replace(found, value=partial(self._guarded, name, found.value))


def custom(spec: GraderSpec, root: Path) -> Grader:
    """Raises Misfit or ValueError for a bad option."""
    found = imported(spec.name, root)
    options = dict(spec.options)
    shared = {f.name: options.pop(f.name) for f in dataclasses.fields(Grader) if f.name in options}
    own = found
    if isinstance(found, type):
        own, options = _constructed(found, options, root), {}
    function = getattr(own, "grade", own)
    if not callable(function):
        raise ValueError("it is neither a function nor a class with a grade method")
    call, names = _caller(function, options)
    traits = {trait: getattr(own, trait) for trait in _TRAITS if hasattr(own, trait)}
    if traits.get("tier", "unit") not in get_args(Tier):  # no job would ever take the suite
        raise ValueError(f"its tier is {traits['tier']!r}, not one of {listed(get_args(Tier))}")
    traits.setdefault("needs_gold", bool({"expected", "case"} & set(names)))
    kind: type[Custom] = type("Custom", (Custom,), traits | {"name": spec.name})
    usual: dict[str, Any] = {
        f.name: getattr(own, f.name, f.default) for f in dataclasses.fields(Grader)
    }
    usual["keep_reasoning"] = usual["keep_reasoning"] or _looks_for_reasoning(found)
    checked = instance(Grader, shared)
    return kind(
        **usual | {name: getattr(checked, name) for name in shared},
        own=own,
        call=call,
        reads_case="case" in names,
        root=root,
    )


def _looks_for_reasoning(grader: Any) -> bool:
    """Code that names a marker such as </think> handles the reasoning itself."""
    import ast

    try:
        code = ast.unparse(ast.parse(inspect.getsource(sys.modules[grader.__module__])))
    except (OSError, TypeError, KeyError, AttributeError, SyntaxError):
        return False
    return has_marker(code.replace("\\", ""))


def _constructed(kind: type[Any], options: dict[str, Any], root: Path) -> object:
    try:
        with shielded():
            if dataclasses.is_dataclass(kind):
                return instance(kind, options, root=root)
            return kind(**options)
    except (Misfit, ValueError):
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"building it raised {type(error).__name__}: {error}") from error


def _caller(
    function: Callable[..., object], options: Mapping[str, object]
) -> tuple[Callable[[Case, Record], object], list[str]]:
    """Arguments go by name. Other names take, in order, those of the usual two that are left."""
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
    try:
        getters = [_ARGUMENTS[name] for name in names]
        signature.bind(*names, **options)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"it cannot be called ({error}): it may take {', '.join(_ARGUMENTS)} and its options"
        ) from None

    def call(case: Case, record: Record) -> object:
        """On copies, or a grader that sorts or pops would edit the gold and the recording."""
        return function(*(copy.deepcopy(get(case, record)) for get in getters), **options)

    return call, names


def _as_grade(result: object) -> Grade:
    """A Grade, a truth value, a score, a (score, reason) pair, or a dict of those keys."""
    if isinstance(result, Grade):
        grade = result
    elif isinstance(result, tuple) and len(result) == 2:
        grade = _scored(result[0], str(result[1]))
    elif isinstance(result, Mapping):
        passed = result.get("passed")
        grade = _scored(result.get("score", passed), str(result.get("reason", "")), passed)
    else:
        grade = _scored(result, "")
    if grade.state not in ("scored", "unscorable") or (grade.state == "scored" and not grade.tally):
        return Grade.unscorable("build the grade with Grade.scored, passed, failed or unscorable")
    if grade.score is not None and not -1e-9 <= grade.score <= 1 + 1e-9:
        return Grade.unscorable(f"the grader gave {grade.score}, which is not from 0 to 1")
    return _storable(grade) if grade is result else grade


def _storable(grade: Grade) -> Grade:
    """With counts that add up, and details that a report can hold."""
    tally = grade.tally and tuple((str(key), float(amount)) for key, amount in grade.tally)
    if not all(abs(amount) <= 1e100 for _, amount in tally or ()):
        return Grade.unscorable("one of the grader's counts is not a finite number")
    details = grade.details and msgspec.json.decode(
        msgspec.json.encode(dict(grade.details), enc_hook=_as_json)
    )
    return msgspec.structs.replace(grade, tally=tally, details=details)


def _as_json(value: Any) -> object:
    """A numpy value as its numbers, and anything else by its type, which holds no address."""
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def _scored(score: Any, reason: str, passed: object = None) -> Grade:
    if type(score).__module__ == "numpy" and not getattr(score, "shape", None):
        score = score.item()
    if not isinstance(score, numbers.Real) or not isinstance(passed, bool | None):
        return Grade.unscorable(f"the grader gave {score!r:.80}, not a score or True or False")
    if not reason and float(score) < 1:
        reason = f"the grader gave {float(score):g}"
    return Grade.scored(float(score), reason, ok=passed)
