"""The JSON Schema of floorline.toml, made from the types that read it."""

import dataclasses
import json
import typing
from typing import Any

import msgspec

from floorline.graders.building import SUPPLIED
from floorline.graders.registry import BUILT_IN, built_in
from floorline.model.settings import declared
from floorline.model.suites import Concurrency, GraderFields, Suite, SuiteSettings
from floorline.model.targets import TARGETS, Lane

_OTHER_KEYS = {
    "requires": 'The versions of floorline that may judge this project, such as ">=0.1".',
    "dir": "The folder of floors.toml and the baselines.",
    "interpreter": "The Python that runs Python targets. By default the active environment's.",
    "env_file": 'A file of keys, such as ".env", for the variables that are not set.',
    "suites": "Each suite by name: cases, a target and a grader.",
    "validated_by": "The suite that measures this judge against known labels.",
    "graders": "Several graders of one run, by name, each with its options and `fields`.",
    "arms": "Variants of the suite, each with its own args or keys, named suite/arm.",
}
KEY_HELP = _OTHER_KEYS | {key: each.help for key, each in declared(Suite).items()}

Schema = dict[str, Any]
_CUSTOM: Schema = {"type": "string", "pattern": ":", "description": "Your own: module:Name."}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=2) + "\n"


def config_schema() -> Schema:
    """Draft 7, which every TOML editor reads."""
    graders = [_grader_table(name) for name in BUILT_IN]
    (_, lane, concurrency, own_fields, *tables), types = msgspec.json.schema_components(
        [SuiteSettings, Lane, Concurrency, GraderFields, *TARGETS.values(), *graders],
        ref_template="#/definitions/{name}",
    )
    types = {name: _for_toml(schema) for name, schema in types.items()}
    for name in BUILT_IN:
        types[f"grader.{name}"]["properties"]["fields"] = own_fields
    custom = {"type": "object", "properties": {"name": _CUSTOM}, "required": ["name"]}
    keys = types.pop(SuiteSettings.__name__)["properties"]
    for key in ("metrics", "lower_is_better", "slices", "depends_on", "never_mention", "redact"):
        del keys[key]["description"]
        keys[key] = {"anyOf": [keys[key], {"type": "string"}]}
    keys |= {
        "target": {"anyOf": tables[: len(TARGETS)]},
        "grader": {"anyOf": [{"enum": list(BUILT_IN)}, _CUSTOM, *tables[len(TARGETS) :], custom]},
        "graders": _table_of({"$ref": "#/definitions/key.grader"}),
        "lane": lane,
        "concurrency": concurrency,
        "validated_by": {"type": "string"},
    }
    types |= {f"key.{key}": _described(key, schema) for key, schema in keys.items()}
    shared = {key: {"$ref": f"#/definitions/key.{key}"} for key in keys}
    # An arm's tables are merged into the suite's, so neither need be complete by itself.
    merged = ("target", "grader", "graders")
    partial = {key: {"anyOf": [shared[key], {"type": "object"}]} for key in merged}
    arms = _described("arms", _table_of(_table(shared | partial)))
    suite = _table(shared | {"arms": arms})
    suite["anyOf"] = [
        {"required": needed} for needed in (["cases", "grader"], ["cases", "graders"], ["arms"])
    ]
    totals = [{"const": "scores"}, {"type": "object", "properties": {"name": {"const": "scores"}}}]
    only_totals = {"properties": {"grader": {"anyOf": totals}}}
    suite["anyOf"].append({"required": ["grader"], "allOf": [only_totals]})
    top = {
        "requires": {"type": "string"},
        "dir": {"type": "string", "default": "evals"},
        "interpreter": {"type": "string"},
        "env_file": {"type": "string"},
        "suites": _table_of(suite),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "floorline.toml",
        **_table({key: _described(key, schema) for key, schema in top.items()}),
        "definitions": dict(sorted(types.items())),
    }


def _grader_table(name: str) -> type:
    """A struct with the keys of `grader = { name = "...", ... }`."""
    kind = built_in(name)
    hints = typing.get_type_hints(kind, include_extras=True)
    fields: list[Any] = [("name", typing.Literal[name])]
    for field in dataclasses.fields(kind):
        if not field.init or field.name in SUPPLIED:
            continue
        if field.default is field.default_factory is dataclasses.MISSING:
            fields.append((field.name, hints[field.name]))
        else:
            is_plain = isinstance(field.default, str | int | float)
            fields.append((field.name, hints[field.name], field.default if is_plain else None))
    return msgspec.defstruct(
        f"grader.{name}",
        fields,
        kw_only=True,
        forbid_unknown_fields=True,
        namespace={"__doc__": kind.__doc__},
    )


def _table(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _table_of(member: Schema) -> Schema:
    return {"type": "object", "additionalProperties": member}


def _described(key: str, schema: Schema) -> Schema:
    return {"description": KEY_HELP[key], **schema} if key in KEY_HELP else schema


def _for_toml(schema: Schema) -> Schema:
    """Without null, which TOML lacks, empty defaults, or a docstring's notes for programmers."""
    tidy = {key: value for key, value in schema.items() if key != "title"}
    if not isinstance(tidy.get("default"), str | int | float):
        tidy.pop("default", None)
    if tidy.get("required") == []:
        del tidy["required"]
    if "description" in tidy:
        tidy["description"] = " ".join(tidy["description"].strip().split("\n\n")[0].split())
    if "properties" in tidy:
        tidy["properties"] = {key: _for_toml(each) for key, each in tidy["properties"].items()}
    if "anyOf" in tidy:
        tidy["anyOf"] = [_for_toml(each) for each in tidy["anyOf"] if each != {"type": "null"}]
        if len(tidy["anyOf"]) == 1:
            tidy |= tidy.pop("anyOf")[0]
    return tidy
