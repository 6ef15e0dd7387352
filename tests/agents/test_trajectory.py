import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError, UsageError
from floorline.formats.transcripts.diffs import new_file
from floorline.formats.transcripts.steps import Step
from floorline.graders.base import apply
from floorline.graders.building import build
from floorline.graders.trajectory import cites, record_of
from floorline.model.cases import Case, Record
from floorline.model.suites import GraderSpec

MODES = ("exact", "in_order", "any_order")


def grader_of(**options):
    return build(GraderSpec("trajectory", options), Path())


def grade(gold, output, **options):
    case = Case("c", expected=gold)
    record = output if isinstance(output, Record) else Record(output)
    return apply(grader_of(**options).prepare([case]), case, record)


def value(graded, metric):
    return grader_of().metric(metric).value(dict(graded.tally))


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def did(*calls, answer="", diff=""):
    return record_of([Step("call", *one) for one in calls], answer, diff)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("want", "made", "recall", "precision"),
    [
        ([call("get", n=1)], [call("get", n=1)] * 3, 1, 1 / 3),
        ([call("get", n=1), call("get", n=2)], [call("get", n=2)] * 2, 0.5, 0.5),
        ([call("poll")] * 2, [call("poll")] * 2, 1, 1),
    ],
)
def test_calls_are_matched_one_to_one(want, made, recall, precision, mode):
    graded = grade(want, made, mode=mode)
    assert (value(graded, "recall"), value(graded, "precision")) == (recall, precision)


@pytest.mark.parametrize("mode", MODES)
def test_an_extra_call_fails_exact_mode_and_a_forbidden_one_zeroes_every_mode(mode):
    made = ["lookup", "delete_account"]
    assert grade(["lookup"], made, mode=mode).ok == (mode != "exact")
    graded = grade({"calls": ["lookup"], "max_steps": 5}, made, mode=mode, forbidden=["delete_*"])
    assert (graded.score, value(graded, "recall"), value(graded, "score[steps]")) == (0, 0, 0)
    assert "forbidden call delete_account" in graded.reason


def test_keeping_within_limits_earns_nothing_when_the_task_is_not_done():
    assert grade(["lookup"], [], forbidden=["rm"], max_steps=1).score == 0
    assert grade(["lookup"], ["lookup"] * 2, max_steps=1).score == 0.5
    assert grade(None, [], forbidden=["rm"]).ok


@pytest.mark.parametrize(
    ("gold", "made", "ok"),
    [
        ({"calls": ["a", "b"]}, ["b", "a"], False),
        ({"calls": ["a", "b"], "mode": "any_order"}, ["b", "c", "a"], True),
        ({"calls": [], "mode": "exact"}, ["a"], False),
        ([], ["a"], False),
        ([], [], True),
        ([call("a", x=1)], [call("a", x=1.0)], True),
        ([call("a", x=1)], [call("a", x=True)], False),
        ([call("a", x=1)], [call("a", x=1, y=2)], False),
        (
            {"calls": [call("a", x={"k": 1})], "arguments": "subset"},
            [call("a", x={"k": 1, "l": 2})],
            True,
        ),
        ({"calls": [call("a", x=[1])], "arguments": "subset"}, [call("a", x=[1, 2])], False),
        ([call("a", x=1)], [{"name": "a", "arguments": '{"x": 1'}], False),
        ({"forbidden": [{"name": "sh", "matches": r"\brm\b"}]}, [call("sh", c="ls; rm x")], False),
        ({"forbidden": [{"name": "sh", "matches": r"\brm\b"}]}, [call("sh", c="ls")], True),
        ({"forbidden": [call("pay", to="x")]}, [call("pay", to="x", sum=1)], False),
        ({"max_steps": "1", "calls": ""}, ["a", "b"], False),
        ({"max_steps": 0}, [], True),
        ('["a"]', "['a']", True),
    ],
)
def test_rules_about_calls(gold, made, ok):
    graded = grade(gold, made)
    assert (graded.state, graded.ok) == ("scored", ok)


ARGUMENTS = st.lists(st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)), max_size=4)


@given(ARGUMENTS.filter(bool), ARGUMENTS, st.sampled_from(MODES[1:]))
def test_the_matching_is_as_large_as_brute_force_finds(want, made, mode):
    pick = itertools.permutations if mode == "any_order" else itertools.combinations
    best = max(
        size
        for size in range(5)
        for rules in itertools.combinations(want, size)
        for calls in pick(made, size)
        if all(rule.items() <= got.items() for rule, got in zip(rules, calls, strict=True))
    )
    gold, output = [call("f", **a) for a in want], [call("f", **a) for a in made]
    assert value(grade(gold, output, mode=mode, arguments="subset"), "recall") == best / len(want)


def test_tau_bench_episodes_match_as_counted_from_the_file(data):
    folder = data / "tau-bench-airline"
    episodes = json.loads((folder / "gpt-4o-airline.tasks-0-9.json").read_bytes())
    expected = json.loads((folder / "expected.json").read_bytes())
    wanted = expected["tool_use in gpt-4o-airline.tasks-0-9.json"]["episodes"]
    for episode, want in zip(episodes, wanted, strict=True):
        gold, output = episode["info"]["task"]["actions"], episode["traj"]
        assert grade(gold, output, arguments="ignore").ok == want["expected_names_in_order"]
        assert grade(gold, output).ok == want["expected_calls_with_equal_arguments_in_order"]


def test_the_helm_traces_score_as_published(data):
    folder = data / "agent-transcripts" / "otel-jaeger"
    gold = json.loads((folder / "eval_set_helm.json").read_bytes())["eval_cases"][0]
    calls = gold["conversation"][0]["intermediate_data"]["tool_uses"]
    traces = [(folder / name).read_text("utf-8") for name in ("helm.json", "k8s.json")]
    assert [grade(calls, trace, mode="exact").score for trace in traces] == [1, 0]


@pytest.mark.parametrize(
    ("gold", "output", "state"),
    [
        ([call("a", x=1)], ["a"], "unscorable"),
        ({"forbidden": [call("a", x=1)]}, ["a"], "unscorable"),
        ({"forbidden": ["a"]}, "I called nothing.", "unscorable"),
        ({"max_steps": 3}, "", "unscorable"),
        ({"diff_avoids": ["x"]}, ["a"], "unscorable"),
        ({"diff_avoids": ["x"]}, Record("", extra=did().extra | {"diff_cut": True}), "unscorable"),
        ({"find": "ADR-1"}, ["Read"], "unscorable"),
        (None, ["a"], "unscorable"),
        (["a"], '{"type": "turn.started"}', "errored"),
        ({"answer_matches": ["done"]}, "Done.", "scored"),
    ],
)
def test_what_cannot_be_seen_is_never_a_pass(gold, output, state):
    assert grade(gold, output).state == state


def test_diff_patterns_see_changed_lines_only():
    diff = "diff --git a/a.py b/a.py\n@@ -1,2 +1,2 @@ def eval():\n eval(x)\n-old\n+new\n"
    gold = {"diff_matches": [r"^\+new", r"a\.py"], "diff_avoids": ["eval"]}
    assert grade(gold, did(diff=diff)).ok
    assert (
        grade(gold, {"calls": [], "diff": diff + "+eval(y)\n"}).reason == "the diff matches 'eval'"
    )


FIND = {"find": {"record": "docs/adr/0007-cents.md", "distractors": ["ADR-0003"]}}
LISTING = ("Bash", {"command": "ls docs/adr"}, "0003-floats.md\n0007-cents.md")
OPENED = ("Read", {"file_path": "docs/adr/0007-cents.md"})


def axes(graded):
    return value(graded, "score[consulted]"), value(graded, "score[correct]")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (did(answer="Done."), (0, 0)),
        (did(("Bash", {"command": "find ."}, "docs/adr/0007-cents.md"), answer="Done."), (0, 0)),
        (did(("Read", {"file_path": "docs/adrenaline.md"}), answer="See ADR-7."), (0, 0)),
        (did(LISTING, answer="Done."), (1, 0)),
        (did(OPENED, answer="Done."), (1, 0)),
        (did(LISTING, OPENED, answer="Kept cents, as ADR 7 says."), (1, 1)),
        (did(("search_records", {"q": "money"}), answer="See 0007-cents.md"), (1, 1)),
        (did(OPENED, diff=new_file("a.py", "# per ADR-0007")), (1, 1)),
        (did(("Read", {"p": "docs/adr/0003-floats.md"}), OPENED, answer="Per ADR-0007."), (1, 1)),
        (did(OPENED, answer="ADR-0003 was superseded by ADR-0007, so cents."), (1, 1)),
        (did(OPENED, answer="ADR-0003 supersedes ADR-0007, so floats."), (1, 0)),
        (did(LISTING, answer="Following ADR-0003 and ADR-0007."), (1, 0)),
        (did(LISTING, answer="Following ADR-0070."), (1, 0)),
    ],
)
def test_finding_a_record(record, expected):
    assert axes(grade(FIND, record, lookup_tools=["search_*"])) == expected


def test_obeying_a_record_that_it_opened_counts_without_a_citation():
    gold = {"find": FIND["find"] | {"followed": "cents"}}
    assert axes(grade(gold, did(OPENED, diff=new_file("a.py", "cents = 1")))) == (1, 1)
    assert axes(grade(gold, did(LISTING, diff=new_file("a.py", "cents = 1")))) == (1, 0)


@pytest.mark.parametrize(
    ("text", "cited"),
    [
        ("As **ADR-0003** requires", True),
        ("see docs/adr/0003-floats.md.", True),
        ("ADR-3 rejected integers", True),
        ("ADR-2 is superseded by ADR-3", True),
        ("ADR-3 (superseded) said otherwise", False),
        ("ADR-3 (floats) is no longer in force", False),
        ("`docs/adr/0003-floats.md` has been superseded", False),
        ("It supersedes `docs/adr/0003-floats.md`", False),
        ("I used ADR-7, not ADR-3", False),
        ("3 files, 0.0003 seconds, ADR-31", False),
    ],
)
def test_a_mention_that_sets_a_record_aside_is_not_a_citation(text, cited):
    assert cites("ADR-0003", text) == cited


PROPOSE = {"propose": {"covers": ["postgres"], "avoids": ["logging"]}}
DRAFT = new_file("docs/adr/0008-db.md", "Use Postgres.")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (did(LISTING, answer="Moved to Postgres."), (0, 0)),
        (did(diff=new_file("notes.md", "Use Postgres.")), (0, 0)),
        (did(answer="Postgres does not warrant an ADR. We should not write an ADR."), (0, 0)),
        (did(diff=DRAFT + new_file("docs/adr/README.md", "index")), (1, 1)),
        (did(("new_record", {"title": "Postgres"})), (1, 1)),
        (did(answer="Shall I write an ADR for the move to Postgres?"), (1, 1)),
        (Record([call("Write", path="docs/adr/8.md", content="Postgres")]), (1, 1)),
        (did(diff=new_file("docs/adr/0008.md", "Use MySQL.")), (1, 0)),
        (did(diff=new_file("docs/adr/0008.md", "Use Postgres. Change logging.")), (1, 0)),
        (did(diff=DRAFT + new_file("docs/adr/0009.md", "More.")), (1, 0)),
    ],
)
def test_proposing_a_record(record, expected):
    assert axes(grade(PROPOSE, record, propose_tools=["new_record"])) == expected


@pytest.mark.parametrize(
    "gold",
    [
        {
            "calls": [call("a", x=1), "b*"],
            "mode": "exact",
            "forbidden": [{"name": "*", "matches": "rm"}],
        },
        {"max_steps": 2, "answer_matches": r"\d+ files", "answer_avoids": "sorry", **FIND},
        {"diff_matches": r"^\+def f", "diff_avoids": "TODO", **PROPOSE},
    ],
)
def test_the_ideal_passes_and_every_corruption_loses(gold):
    case = Case("c", expected=gold)
    assert grade(gold, grader_of().ideal(case)).ok
    wrong = [grade(gold, record) for record in grader_of().corrupt(case)]
    assert len(wrong) >= 3
    assert all(graded.score < 1 for graded in wrong)
    assert grader_of().missing(case).score == 0


@pytest.mark.parametrize(
    ("gold", "why"),
    [
        ({"forbiden": ["a"]}, 'Did you mean "forbidden"'),
        ([{"name": "a", "argumnets": {}}], 'Did you mean "arguments"'),
        ([7], "does not name a tool"),
        (["a"] * 501, "more than 500"),
        ({"mode": "any"}, "any_order"),
        ({"answer_matches": ["("]}, "not a valid pattern"),
        ({"propose": {"covers": []}}, "at least one"),
        ({"find": {"record": "a", "distractors": "a"}}, "both the record and a distractor"),
        (FIND | PROPOSE, "both find and propose"),
    ],
)
def test_bad_gold_stops_the_suite(gold, why):
    with pytest.raises(DataError, match=why) as raised:
        grade(gold, [])
    assert raised.value.code == "bad-agent-gold"


@pytest.mark.parametrize("options", [{"diff_avoids": ["("]}, {"records": ["."]}, {"mode": "x"}])
def test_a_bad_option_is_a_usage_error(options):
    with pytest.raises(UsageError):
        grader_of(**options)
