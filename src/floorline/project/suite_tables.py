"""The `[suites.NAME]` tables of floorline.toml: arms, targets and their defaults."""

import re
from typing import Any, get_args

import msgspec

from floorline.errors import listed, suggest
from floorline.formats.text import check_encoding
from floorline.graders.registry import declared
from floorline.model.settings import Misfit, as_table, convert, refuse_unknown
from floorline.model.suites import USUAL_CONCURRENCY, Concurrency, Suite, SuiteSettings
from floorline.model.targets import (
    SEED,
    Lane,
    ModelSpec,
    NodeSpec,
    OutputsSpec,
    PythonSpec,
    RemoteSpec,
    SuiteSpec,
    TargetSpec,
    with_params,
)
from floorline.model.targets import TARGETS as TARGETS
from floorline.project.grader_tables import grader_of, overlaid_grader, validating

_OWN_KEYS = ("target", "grader", "graders", "lane", "concurrency", "validated_by")
SUITE_KEYS = (*SuiteSettings.__struct_fields__, *_OWN_KEYS, "arms")
_NAME = re.compile(r"\w[\w.+@-]{0,99}")
NO_CASES = "floorline.toml"
"""The placeholder for the gold file of a suite that has no cases."""

_LISTS = ("metrics", "lower_is_better", "slices", "depends_on", "never_mention", "redact")


def suites_of(tables: dict[str, Any]) -> dict[str, Suite]:
    """Every suite by name. One with arms is there only as `suite/arm`. Raises Misfit."""
    suites: dict[str, Suite] = {}
    _check_names(tables, "suites")
    for name, table in tables.items():
        try:
            followed = {} if as_table(table).get("arms") else _followed_arms(table, tables)
            suites |= _family(name, table | {"arms": followed} if followed else table)
        except Misfit as misfit:
            raise misfit.under("suites", name) from None
    suites = {name: _linked(suite, suites) for name, suite in suites.items()}
    for suite in suites.values():
        _refuse_loop(suite, suites)
    return suites | validating(suites)


def _followed_arms(table: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    """A suite with no arms has those of the suite that it grades, gated where they are."""
    for _ in tables:  # a loop is refused later
        target = table.get("target")
        source = tables.get(str(target.get("suite"))) if isinstance(target, dict) else None
        if not isinstance(source, dict):
            break
        table = source
        if isinstance(arms := table.get("arms"), dict) and arms:
            is_off = {
                arm: isinstance(own, dict) and own.get("gate") is False for arm, own in arms.items()
            }
            return {arm: {"gate": False} if is_off[arm] else {} for arm in arms}
    return {}


def _check_names(tables: dict[str, Any], *keys: str) -> None:
    """Names become file names, on systems that may not tell letter cases apart."""
    seen: set[str] = set()
    for name in tables:
        if not _NAME.fullmatch(name) or name.casefold() in seen:
            raise Misfit(
                (*keys, name),
                "this cannot be a name",
                "Use up to 100 letters, digits and . _ + @ -, and differ by more than case.",
            )
        seen.add(name.casefold())


def _family(name: str, table: dict[str, Any]) -> dict[str, Suite]:
    refuse_unknown(table, SUITE_KEYS)
    shared = dict(table)
    arms = as_table(shared.pop("arms", {}), "arms")
    _check_names(arms, "arms")
    family = {}
    for arm, own in arms.items():
        refuse_unknown(as_table(own, "arms", arm), SUITE_KEYS[:-1], "arms", arm)
        try:
            family[f"{name}/{arm}"] = _suite(f"{name}/{arm}", _overlaid(shared, own))
        except Misfit as misfit:
            if misfit.keys and misfit.keys[0] in own:
                raise misfit.under("arms", arm) from None
            raise
    return family or {name: _suite(name, shared)}


def _overlaid(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """An arm's keys replace the suite's; tables of the same sort are merged key by key."""
    merged = shared | own
    if "grader" in own:
        merged["grader"] = overlaid_grader(shared.get("grader"), own["grader"])
    for key, other in (("grader", "graders"), ("graders", "grader")):
        if key in own and other not in own:
            merged.pop(other, None)
    for key in ("args", "fields", "target", "graders", "user"):
        old, new = shared.get(key), own.get(key)
        if not (isinstance(old, dict) and isinstance(new, dict)):
            continue
        other_target = key == "target" and any(kind in new and kind not in old for kind in TARGETS)
        if key == "graders":
            new = {name: overlaid_grader(old.get(name), table) for name, table in new.items()}
        if not other_target:
            merged[key] = old | new
    return merged


def _suite(name: str, table: dict[str, Any]) -> Suite:
    plain = {
        key: [value] if key in _LISTS and isinstance(value, str) else value
        for key, value in table.items()
        if key not in _OWN_KEYS
    }
    if isinstance(cases := table.get("cases"), list) and len(cases) == 1:
        plain["cases"] = cases[0]
    if isinstance(table.get("user"), dict):
        plain["user"] = with_params(table["user"], "user")
    if not _has_cases(table):
        _refuse_keys_of_cases(table)
        plain["cases"] = NO_CASES
    settings = convert(plain, SuiteSettings)
    if settings.encoding is not None:
        check_encoding(settings.encoding)
    target = _target(table["target"]) if "target" in table else OutputsSpec()
    if isinstance(target, RemoteSpec):
        try:
            target = target.with_args(settings.args)
        except ValueError as error:
            raise Misfit(["args"], str(error), "Correct the value that fills the target.") from None
    grader = grader_of(table, settings.fields, target)
    if settings.user and not target.converses:
        raise Misfit(
            ["user"],
            f"a simulated user needs a chat target, and this {target.kind} target is not one",
            "Use a model target, or add chat = true to a python, node, http or command one.",
        )
    pays = settings.user or any(declared(g.name).asks_model for g in grader.each().values())
    lane = table.get("lane", "live" if pays else target.lane)
    if lane not in get_args(Lane):
        raise Misfit(["lane"], f"{lane!r} is not a lane", suggest(str(lane), get_args(Lane)))
    concurrency: int = convert(
        table.get("concurrency", USUAL_CONCURRENCY[lane]),
        Concurrency,
        "concurrency",
    )
    suite = Suite(
        **msgspec.structs.asdict(settings),
        name=name,
        target=target,
        grader=grader,
        lane=lane,
        concurrency=concurrency,
    )
    _check_dependencies(suite)
    _check_seeds(suite)
    _check_batch(suite)
    return suite


def _check_seeds(suite: Suite) -> None:
    if not suite.seeds:
        return
    if not suite.target.runs and not (suite.setup and suite.target.outputs_file):
        raise Misfit(
            ["seeds"],
            "this suite only reads its outputs, so no seed could change them",
            "Set it on the suite that makes them, or write the file of outputs in `setup`.",
        )
    if suite.args.get(SEED, "{seed}") != "{seed}":
        raise Misfit(
            ["args", SEED],
            "this fixes the seed, and `seeds` gives each run its own",
            'Write seed = "{seed}", or give the argument another name.',
        )


def _check_batch(suite: Suite) -> None:
    if suite.batch and (not isinstance(suite.target, PythonSpec) or suite.target.chat):
        what = "a conversation" if suite.target.converses else f"the {suite.target.kind} target"
        raise Misfit(
            ["batch"],
            f"{what} cannot take a list of inputs",
            "Remove it: it is for a python target without `chat`. A command that `writes` a file "
            "answers all cases at once.",
        )


def _has_cases(table: dict[str, Any]) -> bool:
    parts = table.get("graders")
    for key, part in parts.items() if isinstance(parts, dict) else ():
        if not _has_cases({"grader": part}):
            problem = "it grades a whole run, and other graders grade cases"
            raise Misfit(["graders", key], problem, "Give it a suite of its own.")
    grader = table.get("grader")
    name = grader.get("name") if isinstance(grader, dict) else grader
    return not isinstance(name, str) or declared(name).has_cases


def _refuse_keys_of_cases(table: dict[str, Any]) -> None:
    for key in ("cases", "fields", "exclude", "slices", "trials", "must_not_break"):
        if key in table:
            raise Misfit(
                [key],
                "this grader reads a run's totals, so the suite has no cases",
                'Remove it. Name a run\'s file as target = { outputs = "metrics.json" }.',
            )


def _target(value: object) -> TargetSpec:
    table = as_table(value, "target")
    kinds = [kind for kind in TARGETS if kind in table]
    if not kinds:
        first = next(iter(table), "")
        raise Misfit(["target"], "the kind of target is missing", suggest(first, TARGETS))
    for kind in kinds:
        if set(kinds) <= set(TARGETS[kind].__struct_encode_fields__):
            table = with_params(table, "target") if kind == "model" else table
            return convert(table, TARGETS[kind], "target")
    raise Misfit(
        ["target"], f"names several kinds: {listed(kinds)}", "Keep one, or make each an arm."
    )


def _check_dependencies(suite: Suite) -> None:
    known = isinstance(suite.target, PythonSpec | NodeSpec | ModelSpec) or not suite.target.runs
    if suite.lane == "live" and not known and not suite.depends_on:
        raise Misfit(
            ["depends_on"],
            f"a live {suite.target.kind} target must list the files that its outputs depend on",
            'Add depends_on = ["src/**/*.py"], so that a change to them makes the recording stale.',
        )
    for name, corpus in suite.corpus.items():
        if not _NAME.fullmatch(name) or not (corpus.path or corpus.env or corpus.git):
            raise Misfit(
                ["corpus", name],
                "a corpus needs a plain name, and a path, env or git",
                'Write it as docs = { path = "data/docs" }.',
            )


def _linked(suite: Suite, suites: dict[str, Suite]) -> Suite:
    """An arm that grades another suite's outputs takes those of the arm with its name."""
    if not isinstance(suite.target, SuiteSpec):
        return suite
    for source in (suite.target.suite, f"{suite.target.suite}/{suite.arm}"):
        if source in suites:
            return msgspec.structs.replace(suite, target=SuiteSpec(suite=source))
    raise Misfit(
        ["suites", suite.family, "target"],
        f'there is no suite "{suite.target.suite}"',
        suggest(suite.target.suite, suites),
    )


def _refuse_loop(suite: Suite, suites: dict[str, Suite]) -> None:
    chain = [suite.name]
    while isinstance(target := suites[chain[-1]].target, SuiteSpec):
        if target.suite in chain:
            raise Misfit(
                ["suites", suite.family, "target"],
                f"the suites grade each other's outputs: {' -> '.join([*chain, target.suite])}",
                "Give one of them a target that makes outputs.",
            )
        chain.append(target.suite)
