"""From the `grader` key of a suite to a Grader."""

import dataclasses
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from floorline.errors import UsageError
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN, built_in
from floorline.graders.support import patterns
from floorline.model.settings import Misfit, convert, refuse_unknown
from floorline.model.suites import GraderSpec

ROOT = "root"
"""A field of this name is given the project's folder. It is not an option."""


def build(spec: GraderSpec, root: Path) -> Grader:
    """Raises UsageError for an unknown grader or a bad option."""
    grader: Grader
    try:
        if spec.name in BUILT_IN:
            grader = instance(built_in(spec.name), spec.options, root)
        else:
            from floorline.graders.custom import custom

            grader = custom(spec, root)
        if grader.extract is not None:
            patterns.compiled(grader.extract)
    except Misfit as misfit:
        raise _bad_option(spec, str(misfit), misfit.remedy) from None
    except ValueError as error:
        raise _bad_option(spec, str(error), "Correct the grader's options.") from None
    return grader


def _bad_option(spec: GraderSpec, problem: str, remedy: str) -> UsageError:
    return UsageError("bad-grader", f'the grader "{spec.name}": {problem}', remedy=remedy)


def instance(kind: type[Any], options: Mapping[str, Any], root: Path) -> Any:
    """A dataclass built from options, each converted to its field's type."""
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    given: dict[str, Any] = {ROOT: root} if fields.pop(ROOT, None) else {}
    refuse_unknown(options, fields)
    hints = typing.get_type_hints(kind, include_extras=True) if options else {}
    for name, field in fields.items():
        if name in options:
            given[name] = _option(options[name], hints[name], name)
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise Misfit([name], "this option is needed", f"Add {name} = ... to the grader.")
    return kind(**given)


def _option(value: object, kind: Any, name: str) -> object:
    """`--option` cannot tell text from a number, nor one item from a list: try each reading."""
    try:
        return convert(value, kind, name)
    except Misfit:
        readings: list[object] = []
        if isinstance(value, str):
            readings = [[part.strip() for part in value.split(",")]]
        elif isinstance(value, int | float) and not isinstance(value, bool):
            readings = [str(value)]
        for reading in readings:
            try:
                return convert(reading, kind, name)
            except Misfit:
                continue
        raise
