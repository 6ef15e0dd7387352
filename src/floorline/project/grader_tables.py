"""A suite's `grader`, or its `[suites.NAME.graders.*]`, and the `fields` that each one reads."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from floorline.graders.registry import BUILT_IN, declared
from floorline.model.settings import Misfit, as_table, convert
from floorline.model.suites import SEVERAL, Fields, GraderFields, GraderSpec, Suite
from floorline.model.targets import TargetSpec, with_params

_NAME = re.compile(r"[A-Za-z][\w-]{0,59}", re.ASCII)
"""No dot, since `NAME.METRIC` is split at the first."""


def grader_of(table: Mapping[str, Any], fields: Fields, target: TargetSpec) -> GraderSpec:
    """From a suite's table. Raises Misfit."""
    if "graders" in table:
        return _several(table, fields)
    spec = _spec(table.get("grader"), table.get("validated_by"), "grader")
    # Of a file of outputs only the column is read, so the path has been followed by then.
    output = None if target.gives_rows else fields.output
    if spec.name in BUILT_IN and isinstance(spec.options.get("fields"), dict):
        raise Misfit(
            ["grader", "fields"],
            "a suite's only grader reads the suite's fields",
            "Move `fields` up to the suite, or name each grader: [suites.NAME.graders.GRADER].",
        )
    return _reading(spec, GraderFields(output=output, context=fields.context), "fields")


def _several(table: Mapping[str, Any], fields: Fields) -> GraderSpec:
    if "grader" in table:
        raise Misfit(["graders"], "the suite has a `grader` too", "Move it into `graders`.")
    tables = as_table(table["graders"], "graders")
    if not tables:
        raise Misfit(["graders"], "there is none", "Add a table: [suites.NAME.graders.GRADER].")
    parts = {name: _part(name, value, fields) for name, value in tables.items()}
    if fields.context and not any(declared(part.name).reads_context for part in parts.values()):
        raise _context_unread("fields")
    if "validated_by" in table:
        raise Misfit(
            ["validated_by"],
            "with several graders, each judge names its own",
            "Move validated_by into the judge's table.",
        )
    return GraderSpec(SEVERAL, parts=parts)


def _part(name: str, value: object, shared: Fields) -> GraderSpec:
    keys = ("graders", name)
    if not _NAME.fullmatch(name):
        raise Misfit(
            keys,
            "this cannot be a grader's name",
            "Use letters, digits, _ and -, starting with a letter.",
        )
    options = dict(value) if isinstance(value, dict) else {"name": value}
    own = convert(options.pop("fields", {}), GraderFields, *keys, "fields")
    spec = _spec(options, None, *keys)
    if not declared(spec.name).has_cases:
        raise Misfit(keys, f'"{spec.name}" grades whole runs, not cases', "Give it its own suite.")
    fields = GraderFields(
        output=own.output or shared.output,
        expected=own.expected or shared.expected,
        context=own.context or (shared.context if declared(spec.name).reads_context else None),
    )
    return _reading(spec, fields, *keys, "fields")


def _spec(value: object, validated_by: object, *keys: str) -> GraderSpec:
    options = dict(value) if isinstance(value, dict) else {"name": value}
    name = options.pop("name", None)
    if not isinstance(name, str) or not name:
        example = 'Write grader = "label", or with options grader = { name = "label", ... }.'
        remedy = example if keys == ("grader",) else 'Add which one it is: name = "label".'
        raise Misfit(keys, "the grader's name is missing", remedy)
    if validated_by is not None:
        options["validated_by"] = validated_by
    if declared(name).asks_model:
        try:
            options = with_params(options, keys[-1])
        except Misfit as misfit:
            raise misfit.under(*keys[:-1]) from None
    return GraderSpec(name, options)


def _reading(spec: GraderSpec, fields: GraderFields, *keys: str) -> GraderSpec:
    if fields.context and not declared(spec.name).reads_context:
        raise _context_unread(*keys)
    return msgspec.structs.replace(spec, fields=fields)


def _context_unread(*keys: str) -> Misfit:
    return Misfit((*keys, "context"), "only a judge reads a context", "Remove it.")


def overlaid_grader(shared: object, own: object) -> object:
    """An arm's options go over the suite's, unless it names another grader."""
    old = {"name": shared} if isinstance(shared, str) else shared
    if not (isinstance(old, dict) and isinstance(own, dict)):
        return own
    if own.get("name", old.get("name")) != old.get("name"):
        return own
    fields = [table.get("fields") for table in (old, own)]
    if isinstance(fields[0], dict) and isinstance(fields[1], dict):
        return old | own | {"fields": fields[0] | fields[1]}
    return old | own


def validating(suites: Mapping[str, Suite]) -> dict[str, Suite]:
    """The suites that some `validated_by` names, with the options that this implies."""
    named = {
        str(spec.options["validated_by"])
        for suite in suites.values()
        for spec in suite.grader.each().values()
        if declared(spec.name).validator_options and "validated_by" in spec.options
    }
    return {
        name: msgspec.structs.replace(suite, grader=_as_validator(suite.grader))
        for name, suite in suites.items()
        if name in named
    }


def _as_validator(spec: GraderSpec) -> GraderSpec:
    if "validated_by" in spec.options:
        return spec
    return msgspec.structs.replace(
        spec,
        options={**declared(spec.name).validator_options, **spec.options},
        parts={name: _as_validator(part) for name, part in spec.parts.items()},
    )
