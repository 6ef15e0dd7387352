"""The public interface as plain facts. Run this file to add today's to the snapshot.

`offers` are what users may rely on, and can only grow. `demands` are what they must give, as
"OWNER needs NAME", and can only shrink for an owner that the snapshot knows.
"""

import inspect
import json
import sys
import typing
from pathlib import Path

import click
import msgspec

import floorline
from floorline.cli.main import COMMANDS, cli
from floorline.graders.registry import BUILT_IN, built_in
from floorline.metrics.common import NAMES
from floorline.model.report import EXIT_CODES
from floorline.project.suite_tables import TARGETS
from floorline.scaffold.schema import config_schema

SNAPSHOT = Path(__file__).with_name("interface.json")
NEEDS = " needs "
PLAIN = str | int | float | None


def python_facts():
    for name in floorline.__all__:
        yield (path := f"floorline.{name}")
        if callable(value := getattr(floorline, name)):
            yield from signature_facts(path, value)
        if isinstance(value, type):
            yield from class_facts(path, value)


def class_facts(path, kind):
    yield from (f"{path} is a {base.__name__}" for base in kind.__mro__[1:] if is_known(base))
    for name in dir(kind):
        if not name.startswith("_") and not hasattr(BaseException, name):
            yield f"{path}.{name}"
            if inspect.isroutine(member := getattr(kind, name)):
                yield from signature_facts(f"{path}.{name}", member)


def is_known(base):
    return base.__name__ in floorline.__all__ or base in (Exception, AssertionError)


def signature_facts(path, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception with no __init__ of its own
        return
    for place, parameter in enumerate(p for p in parameters if p.name != "self"):
        name, default = parameter.name, parameter.default
        if parameter.kind is parameter.VAR_KEYWORD:
            for keys in typing.get_args(parameter.annotation):
                yield from (f"{path}({key}=)" for key in keys.__annotations__)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{path}(*) from place {place}"
        else:
            yield f"{path}({name}=)"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{path}({name}=) at place {place}"
            if default is parameter.empty:
                yield f"{path}{NEEDS}{name}"
            elif default is not None and isinstance(default, PLAIN):
                yield f"{path}({name}=) defaults to {default!r}"


def command_facts():
    yield from (f"{verdict} exits {code}" for verdict, code in EXIT_CODES.items())
    for word in COMMANDS:
        yield (path := f"floorline {word}")
        parameters = cli.get_command(click.Context(cli), word).params
        for place, argument in enumerate(p for p in parameters if isinstance(p, click.Argument)):
            yield from parameter_facts(path, f"argument {place}", argument)
        for option in (p for p in parameters if isinstance(p, click.Option)):
            for flag in (*option.opts, *option.secondary_opts):
                yield from parameter_facts(path, flag, option)


def parameter_facts(command, name, parameter):
    is_flag = getattr(parameter, "is_flag", False)
    path = f"{command} {name}"
    yield path if is_flag else f"{path} VALUE"
    if parameter.multiple or parameter.nargs == -1:
        yield f"{path} repeats"
    if parameter.required:
        yield f"{command}{NEEDS}{name}"
    if not is_flag and isinstance(parameter.default, str | int | float):
        yield f"{path} defaults to {parameter.default}"
    yield from (f"{path} may be {choice}" for choice in getattr(parameter.type, "choices", ()))


def schema_facts(path, schema, definitions, within=()):
    """The keys, types, choices and defaults in a JSON Schema, by path and not by class name."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in within:
            yield from schema_facts(path, definitions[name], definitions, (*within, name))
        return
    path += variant(path, schema.get("properties", {}))
    yield path
    if schema.get("type", "null") != "null":
        yield f"{path} may be {schema['type']}"
    yield from (f"{path} may be {json.dumps(choice)}" for choice in schema.get("enum", ()))
    if isinstance(schema.get("default"), str | int | float):
        yield f"{path} defaults to {json.dumps(schema['default'])}"
    if "properties" in schema:
        yield from (f"{path}{NEEDS}{key}" for key in schema.get("required", ()))
    inner = [(f".{key}", each) for key, each in schema.get("properties", {}).items()]
    inner += [(".*", schema.get("additionalProperties")), ("[]", schema.get("items"))]
    inner += [("", each) for each in schema.get("anyOf", ())]
    for step, each in inner:
        if isinstance(each, dict) and not path.endswith(".arms.*"):  # an arm has a suite's keys
            yield from schema_facts(path + step, each, definitions, within)


def variant(path, keys):
    """Which target or grader a table is for."""
    if path.endswith(".target") and keys:
        return f"({next(kind for kind in TARGETS if kind in keys)})"
    if path.endswith((".grader", "config.suites.*.graders.*")) and keys:
        return f"({keys['name'].get('enum', ['custom'])[0]})"
    return ""


def report_facts():
    """A report is read and not given, so a key that is always there is an offer."""
    schema = msgspec.json.schema(floorline.Report)
    for fact in schema_facts("report", schema, schema["$defs"]):
        yield fact.replace(NEEDS, " always has ")


def metric_facts():
    yield from (f"metric {name}" for name in NAMES)
    for grader in BUILT_IN:
        yield from (f"metric {name} of {grader}" for name in built_in(grader).metric_names)


def current():
    config = config_schema()
    facts = {*python_facts(), *command_facts(), *report_facts(), *metric_facts()}
    return sorted_out(facts.union(schema_facts("config", config, config["definitions"])))


def sorted_out(facts):
    demands = {fact for fact in facts if NEEDS in fact}
    return {"offers": sorted(set(facts) - demands), "demands": sorted(demands)}


def breaks(old, new):
    offered = set(old["offers"])
    gone = offered - set(new["offers"])
    asked = set(new["demands"]) - set(old["demands"])
    return [f"no longer: {fact}" for fact in sorted(gone)] + [
        f"now: {fact}" for fact in sorted(asked) if fact.partition(NEEDS)[0] in offered
    ]


def snapshot():
    return json.loads(SNAPSHOT.read_text(encoding="utf-8"))


if __name__ == "__main__":
    today = current()
    if SNAPSHOT.exists() and (broken := breaks(snapshot(), today)):
        sys.exit("\n".join(["The snapshot was left as it is, since this breaks it:", *broken]))
    SNAPSHOT.write_text(json.dumps(today, indent=0) + "\n", encoding="utf-8")
