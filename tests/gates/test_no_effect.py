"""Every suite key and case field against every kind of target and grader."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.model.cases import Case
from floorline.model.settings import Misfit, Needs, declared
from floorline.model.suites import Project, Suite
from floorline.model.targets import TARGETS
from floorline.project.gold import RESERVED
from floorline.project.no_effect import CASE_FIELDS, without_effect
from floorline.project.suite_tables import SUITE_KEYS, suites_of
from support.projects import CASES, CONFIG, append, call, case, cases, expect, router

KINDS = {
    "python": {"python": "a:f"},
    "chat": {"python": "a:f", "chat": True},
    "node": {"node": "a.js:f"},
    "command": {"command": "a"},
    "harness": {"command": "a", "writes": "out.csv"},
    "http": {"http": "http://localhost/a"},
    "model": {"model": "openai:m"},
    "agent": {"agent": "a"},
    "outputs": {"outputs": "out.csv"},
    "inline": None,
    "fed": {"suite": "free"},
    "fed-live": {"suite": "paid"},
}
FEEDERS = {
    name: {"cases": "other.csv", "grader": "exact", "target": KINDS["python"], "lane": lane}
    for name, lane in (("free", "offline"), ("paid", "live"))
}
GRADERS = [*BUILT_IN, "own:grade"]
READ = "outputs inline fed fed-live"
OFFLINE = f"python chat node command harness http {READ}"
OBSERVERS = "judge sql code"


class Row(NamedTuple):
    """The targets with which it has no effect, `unless` the grader is one of these.

    With those that it `warns` of, a guard goes unenforced. Every other pair has an effect.
    """

    value: str
    idle: str = ""
    unless: str = ""
    warns: str = ""
    refused: str = ""
    needs_cases: bool = False
    idle_without_cases: bool = False


KEYS = {
    "cases": Row('"c.csv"', needs_cases=True),
    "encoding": Row('"gbk"'),
    "fields": Row('{ id = "key" }', needs_cases=True),
    "exclude": Row("{ skip = true }", needs_cases=True),
    "metrics": Row('["score"]'),
    "custom_metrics": Row('{ mine = "a:f" }'),
    "lower_is_better": Row('["score"]'),
    "slices": Row('["tag"]', needs_cases=True),
    "args": Row('{ k = "zz" }', f"command harness model agent {READ}"),
    "depends_on": Row('["*.py"]', "fed fed-live", "judge", warns="fed-live"),
    "corpus": Row('{ docs = { path = "docs" } }'),
    "setup": Row('"make"', "fed fed-live", OBSERVERS),
    "user": Row('{ model = "openai:m" }', refused=f"python node command harness http agent {READ}"),
    "seeds": Row("true", refused=READ),
    "batch": Row("8", refused=f"chat node command harness http model agent {READ}"),
    "max_unjudged": Row("1", idle_without_cases=True),
    "on_missing": Row('"fail"'),
    "timeout": Row("5", READ, f"{OBSERVERS} own:grade"),
    "retries": Row("1", f"python chat node command harness agent {READ}", "judge"),
    "trials": Row("2", needs_cases=True),
    "confirm": Row("5", "outputs inline", OBSERVERS),
    "fail_on": Row('"worse"'),
    "must_not_break": Row("true", needs_cases=True),
    "against_base": Row("true"),
    "false_alarm": Row("0.05"),
    "margin": Row("0.1"),
    "max_cost": Row("1", READ, "judge", warns="fed-live"),
    "max_calls": Row("1", READ, "judge", warns="fed-live"),
    "max_age_days": Row("30", OFFLINE, "judge", warns="outputs inline fed-live"),
    "min_kappa": Row("0.6"),
    "live_on_pull_request": Row("true", OFFLINE, "judge"),
    "held_out": Row("true"),
    "never_mention": Row('["x"]', f"harness {READ}", warns=f"harness {READ}"),
    "rehearsals": Row('[{ patch = "a.diff" }]'),
    "redact": Row('["email"]'),
    "store": Row('"scores"'),
    "gate": Row("false"),
    "lane": Row('"live"'),
    "concurrency": Row("3", f"harness {READ}", OBSERVERS),
}
AXES = {"target", "grader", "graders", "validated_by", "arms"}
"""What the table is laid out over. `validated_by` is an option of the grader, which checks it."""

FIELDS = {
    "since": Row("2.0"),
    "expect_fail": Row("refused with no such arm"),
    "turns": Row("refused where it would not be sent"),
    "never_mention": Row("x", f"harness {READ}", warns=f"harness {READ}"),
    "workspace": Row("repo", "python chat node command http model", "own:grade"),
    "tool_results": Row("{}", "python node command http agent", "own:grade"),
    "goal": Row("a refund", "chat model", "own:grade"),
    "persona": Row("curt", "chat model", "own:grade"),
}


def outcome(target, grader, settings, fields):
    """The case has no input, as is usual where the target is not handed one."""
    table = {"grader": grader} | ({} if grader == "scores" else {"cases": "c.csv"})
    table |= {"target": KINDS[target]} if KINDS[target] else {}
    table |= {} if target.startswith("fed") else {"depends_on": ["*.py"]}
    feeders = FEEDERS if target.startswith("fed") else {}
    try:
        suites = suites_of(feeders | {"s": table | settings})
    except Misfit:
        return "refused"
    project = Project(config=Path("floorline.toml"), suites=suites)
    found = without_effect(project, suites["s"], Grader(), [Case("a", fields=fields)], {})
    return "".join(finding.level for finding in found) or "effect"


def due(row, target, grader):
    if target in row.refused.split() or (row.needs_cases and grader == "scores"):
        return "refused"
    if row.idle_without_cases and grader == "scores":
        return "note"
    if target not in row.idle.split() or grader in row.unless.split():
        return "effect"
    return "warning" if target in row.warns.split() else "note"


def wrong(row, settings, fields):
    return {
        (target, grader): got
        for target in KINDS
        for grader in GRADERS
        if (got := outcome(target, grader, settings, fields)) != due(row, target, grader)
    }


def test_every_key_field_and_target_is_in_the_table():
    assert KEYS.keys() | AXES == set(SUITE_KEYS)
    assert [key for key, setting in declared(Suite).items() if not setting.needs] == []
    assert declared(Suite).keys() >= KEYS.keys()
    assert {next(iter(table)) for table in KINDS.values() if table} == TARGETS.keys()
    plain = {"cases": "c.csv", "grader": "exact", "depends_on": "*"}
    suites = [plain | {"target": KINDS[kind]} for kind in ("chat", "agent")]
    suites[0]["user"] = {"model": "openai:m"}
    shaping = {name for table in suites for name in suites_of({"s": table})["s"].case_fields}
    assert FIELDS.keys() == CASE_FIELDS.keys() == {*RESERVED, *shaping}


@pytest.mark.parametrize("key", KEYS)
def test_a_key_has_an_effect_is_named_or_is_refused(key):
    row = KEYS[key]
    assert wrong(row, tomllib.loads(f"{key} = {row.value}"), {}) == {}
    if row.refused:
        assert Needs.CHECKED in declared(Suite)[key].needs


@pytest.mark.parametrize("name", FIELDS)
def test_a_case_field_has_an_effect_or_is_named(name):
    assert wrong(FIELDS[name], {}, {name: FIELDS[name].value}) == {}


def test_outputs_that_setup_makes_for_each_seed_can_be_confirmed():
    settings = {"seeds": True, "setup": "train {seed}", "confirm": 5, "timeout": 900}
    assert outcome("outputs", "exact", settings, {}) == "effect"


def named(report):
    """Each remark's level and suite, and the first thing that it puts in backticks."""
    found = (f for f in report.findings if f.code == "no-effect")
    return [(f.level, f.suite, f.message.split("`")[1]) for f in found]


def test_a_note_leaves_a_strict_gate_green_and_is_true(box, calls):
    router(box, "retries = 5\nmax_unjudged = 1\nmargin = 0.1\n", "accuracy = 0.9")
    box.edit("app.py", "CRASH = set()", "CRASH = {9}")
    expected = [("note", "tickets", "retries"), ("note", "tickets", "margin")]
    assert named(expect(call(box, "gate"), 0)) == expected
    assert calls() == 40
    assert named(expect(call(box, "check", strict=True), 0)) == expected


def test_a_budget_that_does_not_reach_the_paid_suite_is_a_warning(live_repo, calls):
    follower = f'[suites.f]\ncases = "{CASES}"\ntarget.suite = "tickets"\ngrader = "exact"\n'
    append(live_repo, CONFIG, follower + "max_calls = 3")
    assert named(call(live_repo, "run", "f", live=True)) == [("warning", "f", "max_calls")]
    assert calls() == 40
    expect(call(live_repo, "check", strict=True), 3)


@pytest.mark.parametrize(
    "settings, expected",
    [
        ("gate = false\nmust_not_break = true", [("tickets", "must_not_break")]),
        ("against_base = true\narms = { a = {}, b.gate = false }", []),
        (
            "arms.a = {}\narms.b = { gate = false, against_base = true }",
            [("tickets/b", "against_base")],
        ),
        (
            "retries = 1\narms = { a = {}, b = {} }",
            [("tickets/a", "retries"), ("tickets/b", "retries")],
        ),
        ('retries = 1\narms = { a = {}, b.target.http = "http://localhost" }', []),
    ],
)
def test_a_key_that_arms_share_need_serve_only_one(box, settings, expected):
    assert [each[1:] for each in named(call(router(box, settings), "check"))] == expected


@pytest.mark.parametrize(
    "settings, idle",
    [
        ('target.command = "run {depth}"', []),
        ('target.command = "run {deph}"', ["args.depth"]),
        ('target.command = "run"\nsetup = "index {depth}"', []),
        ('target = { command = "run", writes = "{depth}.csv" }', []),
        ('target.http = "http://localhost/{depth}"\ntarget.body = { q = "{{ input }}" }', []),
        ('target.http = "http://localhost"\ntarget.body = { q = "{{ input }}" }', ["args.depth"]),
        ('target = { model = "openai:m", prompt = "uses.txt" }', []),
        ('target = { model = "openai:m", prompt = "lacks.txt" }', ["args.depth"]),
    ],
)
def test_an_argument_that_reaches_nothing_is_named(box, settings, idle):
    router(box, "args.depth = 77\nheld_out = true").edit(
        CONFIG, 'target = { python = "app:route" }', settings
    )
    box.write("uses.txt", "{{ input }} at {{ depth }}")
    box.write("lacks.txt", "{{ input }}")
    assert [each[2] for each in named(call(box, "check"))] == idle


def test_a_field_that_something_else_reads_is_not_named(box):
    router(box).write(CASES, [case(0, **{"Tool Results": "{}"}), *cases()[1:]])
    [finding] = (f for f in call(box, "check").findings if f.code == "no-effect")
    assert (finding.level, finding.cases) == ("note", ["t00"])
    box.edit(CONFIG, '"channel"', '"Tool Results"')
    assert named(call(box, "check")) == []
    box.edit(CONFIG, '"Tool Results"', '"channel"')
    talk = f'[suites.t]\ncases = "{CASES}"\ntarget = {{ python = "app:route", chat = true }}\n'
    append(box, CONFIG, talk + 'grader = "exact"')
    assert named(call(box, "check")) == []


@pytest.mark.parametrize("grader", ['grader = "trajectory"', 'graders.one = "trajectory"'])
@pytest.mark.parametrize(
    "row, expected",
    [
        ({"calls": ["look"], "forbidden": ["drop"]}, []),
        ({"expected": {"calls": ["look"], "forbidden": ["drop"]}, "forbidden": ["drop"]}, []),
        ({"expected": {"calls": ["look"]}, "forbidden": ["drop"]}, [("warning", "s", "forbidden")]),
        ({"expected": {"calls": ["look"]}, "mode": "easy"}, [("note", "s", "mode")]),
    ],
)
def test_a_column_of_gold_beside_expected_is_named(box, grader, row, expected):
    box.write(CONFIG, f'[suites.s]\ncases = "c.jsonl"\n{grader}\n')
    box.write("c.jsonl", [{"id": "a", "output": "x"} | row])
    assert named(expect(call(box, "check"), 0)) == expected
