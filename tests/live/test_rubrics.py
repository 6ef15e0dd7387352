"""The judge's rubrics, context, criteria from the case, votes, pairs and conversations."""

import itertools
import json

import pytest
from ruamel.yaml import YAML

from floorline.errors import UsageError
from floorline.graders.building import build
from floorline.graders.judging.replies import read_claims
from floorline.graders.judging.rubrics import RUBRICS
from floorline.model.cases import Case, Record
from floorline.model.suites import GraderSpec
from support.projects import append, call, codes, expect
from support.provider import failure, verdicts

CONFIG = "floorline.toml"
ROW = {"id": 1, "input": "When?", "output": "In 5 days.", "context": ["It takes 5 days.", "Hi."]}


def claims(**verdict):
    return json.dumps(
        {"claims": [{"claim": c, "reason": "so", "verdict": v} for c, v in verdict.items()]}
    )


def system(asked):
    return asked.body["messages"][0]["content"]


@pytest.fixture
def judged(box, server):
    """Runs a judge on the outputs in these rows, and gives the first case."""

    def run(options, *replies, rows=(ROW,), keys="", code=None, **flags):
        turns = itertools.cycle(replies)
        server.reply = lambda _: next(turns)
        box.write("c.jsonl", list(rows))
        grader = f'[suites.s.grader]\nname = "judge"\nmodel = "openai:j"\n{options}\n'
        box.write(CONFIG, f'[suites.s]\ncases = "c.jsonl"\nconcurrency = 1\n{keys}\n{grader}')
        run.report = call(box, "run", live=True, cache=False, **flags)
        if code is not None:
            return expect(run.report, code)
        return min(run.report.suites["s"].cases, key=lambda case: case.id)

    return run


def test_faithfulness_names_the_claims_that_the_context_does_not_support(judged, server):
    case = judged(
        'rubric = "faithfulness"', claims(five=True, free=False), rows=[ROW | {"expected": "gold"}]
    )
    assert (case.score, case.passed, case.details["unsupported"]) == (0.5, False, ["free"])
    assert 'unsupported: "free"' in case.reason
    assert server.calls[0].fenced("context") == "[1] It takes 5 days.\n\n[2] Hi."
    assert server.calls[0].fenced("reference") is None
    assert judged('rubric = "faithfulness"', claims()).passed


@pytest.mark.parametrize(
    "reply",
    [
        *("yes", "{}", '{"claims": null}', '{"claims": [true]}', '{"claims": [{"claim": "a"}]}'),
        '{"claims": [], "verdict": false}',
        f"Here: {claims(a=True)}",
    ],
)
def test_a_doubtful_list_of_claims_is_unscorable(judged, reply):
    assert judged('rubric = "faithfulness"', reply).state == "unscorable"


@pytest.mark.parametrize("rubric", ["faithfulness", "context_relevance"])
def test_without_a_context_nothing_is_asked_and_nothing_passes(judged, server, rubric):
    case = judged(f'rubric = "{rubric}"', claims(), rows=[ROW | {"context": None}])
    assert (case.state, server.calls) == ("unscorable", []) and "fields" in case.reason


def test_context_relevance_goes_passage_by_passage(judged, server):
    case = judged('rubric = "context_relevance"\nthreshold = 0.5', verdicts(True, False))
    assert (case.score, case.passed, list(case.details)) == (0.5, True, ["[2]"])
    assert server.calls[0].fenced("answer") is None
    case = judged('rubric = "context_relevance"', "", rows=[ROW | {"context": []}])
    assert (case.score, len(server.calls)) == (0, 1)


def test_criteria_see_a_context_only_when_it_is_named(judged, server):
    judged('criteria = "x"', verdicts(True))
    judged('criteria = "x"', verdicts(True), keys='fields = { context = "context" }')
    assert [asked.fenced("context") is None for asked in server.calls] == [True, False]


def test_correctness_needs_a_reference_and_takes_more_criteria(judged, server):
    options = 'rubric = "correctness"\ncriteria = { short = "It is short." }'
    assert judged(options, "").reason == "the case has no reference answer"
    case = judged(options, verdicts(True, False, True), rows=[ROW | {"expected": "5 days"}])
    assert case.score == pytest.approx(2 / 3) and "contradicts" in case.reason
    assert server.calls[0].fenced("reference") == "5 days"


@pytest.mark.parametrize(
    ("gold", "declines", "passed"),
    [("refuse", True, True), (True, False, False), ("answer", True, False), (False, False, True)],
)
def test_refusal_is_held_to_the_cases_gold_which_the_judge_does_not_see(
    judged, server, gold, declines, passed
):
    case = judged('rubric = "refusal"', verdicts(declines), rows=[ROW | {"expected": gold}])
    assert (case.state, case.passed) == ("scored", passed)
    assert server.calls[0].fenced("reference") is None


def test_refusal_takes_no_other_gold(judged):
    assert judged('rubric = "refusal"', "", rows=[ROW | {"expected": "Oslo"}]).state == "unscorable"


ASKED = {
    "faithfulness@1": "3306252f93a8d71b",
    "context_relevance@1": "e4e00e3cb71387b7",
    "correctness@1": "98cea4c65abdc0af",
    "relevance@1": "d47b9da77e008a9c",
    "refusal@1": "ee230b9a5bf8b12f",
}


def test_a_released_rubric_never_changes_its_question(box):
    case = Case("1", "When?", "refuse", {"context": ["It takes 5 days."]})

    def digest(rubric):
        judge = build(GraderSpec("judge", {"model": "openai:j", "rubric": rubric}), box.root)
        return judge.prepare([case]).hearing(case, Record("Soon.")).questions[0].digest

    assert {name: digest(name) for name in RUBRICS} == ASKED
    assert digest("faithfulness") == ASKED["faithfulness@1"]


@pytest.mark.parametrize("rubric", RUBRICS)
def test_prove_needs_no_key_for_any_rubric(judged, box, server, rubric):
    judged(
        f'rubric = "{rubric}"\nvotes = 3',
        "",
        rows=[ROW | {"expected": "refuse"}],
        dry_run=True,
        code=0,
    )
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\npass_rate = 0.9")
    assert expect(call(box, "prove"), 0).proofs["s"].limits[0].trips and not server.calls


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ('rubric = "faithfullness"', "faithfulness"),
        ('rubric = "faithfulness@2"', "faithfulness@1"),
        ('rubric = "faithfulness"\ncriteria = "x"', "a second grader"),
        ('rubric = "faithfulness"\nreference = true', "reads no reference"),
        ('rubric = "correctness"\nreference = false', "already sets `reference`"),
        ('rubric = "relevance"\ncriteria = { focused = "x" }', "has the name of one"),
        ('criteria = "x"\nvotes = 2', "odd"),
        ('pairwise = "baseline"\nthreshold = 0.5', "drop `threshold`"),
        ('pairwise = "nobody"', '"nobody"'),
    ],
)
def test_options_that_conflict_are_refused(judged, options, said):
    with pytest.raises(UsageError, match=said):
        judged(options, "")


def test_criteria_are_filled_from_the_case(judged, server):
    row = ROW | {"criteria": ["It gives a date.", "It is calm."], "topic": {"name": "refunds"}}
    options = 'criteria = { a = "{{ criteria }}", b = "It is about {{ topic.name }}." }'
    case = judged(options, verdicts(True, False, True), rows=[row], keys='metrics = ["score[a]"]')
    assert "1. It gives a date.\n2. It is calm.\n3. It is about refunds." in system(server.calls[0])
    assert case.score == pytest.approx(2 / 3)
    assert judged.report.suites["s"].metrics["overall"]["score[a]"].value == 0.5


@pytest.mark.parametrize("criteria", [None, "", []])
def test_a_case_without_its_criteria_is_unscorable(judged, server, criteria):
    rows = [ROW | {"criteria": criteria}, ROW | {"id": 2, "criteria": "x"}]
    assert judged('criteria = "{{ criteria }}"', verdicts(True), rows=rows).state == "unscorable"
    assert len(server.calls) == 1


def test_a_name_that_no_case_has_is_pointed_out(judged, server):
    report = judged('criteria = "{{ critera }}"', "", rows=[ROW | {"criteria": "x"}], code=3)
    assert codes(report) == ["missing-column"]
    report = judged('criteria = "It has no {{ slot }} left."', verdicts(True), code=0)
    assert "criterion-not-filled" in codes(report, "note")
    assert "It has no {{ slot }} left." in system(server.calls[0])


def test_editing_a_cases_criteria_weakens_the_gate(judged, box):
    judged('criteria = "{{ criteria }}"', verdicts(True), rows=[ROW | {"criteria": "It is exact."}])
    base = box.commit()
    box.edit("c.jsonl", "exact", "text")
    expect(call(box, "gate", base=base), 1, "gold edited")


@pytest.mark.parametrize(
    ("replies", "state", "passed"),
    [
        (["yes", "no", "yes"], "scored", True),
        (["yes", "no", "no"], "scored", False),
        (["no", "hm", "no"], "scored", False),
        (["hm", "yes", "yes"], "scored", True),
        (["yes", "hm", "no"], "unscorable", False),
    ],
)
def test_votes_take_a_majority_of_all_that_were_asked(judged, server, replies, state, passed):
    case = judged('criteria = "x"\nvotes = 3', *replies)
    assert (case.state, case.passed, len(server.calls)) == (state, passed, 3)


def test_only_the_votes_that_are_lacking_are_paid_for(judged, box, server):
    judged('criteria = "x"\nvotes = 3', "yes", failure(400), "no", code=3)
    assert judged('criteria = "x"\nvotes = 3', "yes", resume=True).passed
    assert len(server.calls) == 4
    expect(call(box, "record", live=True), 0)
    box.edit(CONFIG, "votes = 3", "votes = 5")
    assert call(box, "record", dry_run=True).calls == {"s": 2 + 5}


def longer(asked):
    first, second = (len(asked.fenced(place)) for place in ("first", "second"))
    return json.dumps({"better": "first" if first > second else "second"})


@pytest.fixture
def pair(box, server):
    server.reply = longer
    box.write("c.jsonl", [{"id": n, "input": n} for n in range(4)])
    box.write(
        "app.py", "def say(n, lengths=(2, 2, 2, 2)):\n    return {'answer': 'x' * lengths[n]}"
    )
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\nwin_rate = 0.45")
    box.write(
        CONFIG,
        """
        [suites.s]
        cases = "c.jsonl"
        target = { python = "app:say" }
        fields = { output = "answer" }
        grader = { name = "judge", model = "openai:j", pairwise = "baseline" }
        """,
    )
    return box


def win_rate(report, suite="s"):
    return report.suites[suite].metrics["overall"]["win_rate"].value


def test_an_answer_is_set_against_the_baselines_in_both_orders(pair, server):
    assert codes(expect(call(pair, "gate", live=True), 3)) != []
    assert (win_rate(call(pair, "record", live=True)), server.calls) == (0.5, [])
    pair.edit("app.py", "(2, 2, 2, 2)", "(3, 2, 1, 1)")
    assert win_rate(expect(call(pair, "gate", live=True), 1)) == (1 + 0.5) / 4
    assert sorted((c.fenced("first"), c.fenced("second")) for c in server.calls) == sorted(
        [("xxx", "xx"), ("xx", "xxx"), *[("x", "xx"), ("xx", "x")] * 2]
    )


def test_a_loss_outlives_the_baseline_that_it_was_measured_against(pair):
    call(pair, "record", live=True)
    pair.edit("app.py", "(2, 2, 2, 2)", "(1, 1, 1, 1)")
    call(pair, "record", live=True)
    assert win_rate(expect(call(pair, "gate"), 1)) == 0
    pair.edit(CONFIG, "openai:j", "openai:other")
    call(pair, "record", live=True)
    assert call(pair, "gate").suites["s"].metrics["overall"]["win_rate"].runs == [0, 0.5]


def test_a_judge_that_copies_the_example_has_judged_nothing():
    with pytest.raises(ValueError, match="repeats the example"):
        read_claims('{"claims": [{"claim": "the claim", "verdict": true}]}')


def test_a_worse_system_that_is_recorded_twice_is_not_set_against_itself(pair):
    call(pair, "record", live=True)
    base = pair.commit()
    pair.git("switch", "-c", "change")
    for old, new in [("(2, 2, 2, 2)", "(1, 1, 1, 1)"), ("'x' *", "'y' *")]:
        pair.edit("app.py", old, new)
        call(pair, "record", live=True)
        pair.commit()
        assert win_rate(expect(call(pair, "gate", base=base), 1)) == 0


def test_both_of_a_pair_are_redacted_alike_and_both_need_their_words(pair, server):
    pair.edit("app.py", "'x' *", "'someone@example.com ' *")
    append(pair, CONFIG, 'redact = ["email"]')
    call(pair, "record", live=True)
    assert (win_rate(call(pair, "gate", live=True)), server.calls) == (0.5, [])
    append(pair, CONFIG, '\nstore = "scores"')
    with pytest.raises(UsageError, match="pairwise needs the answers"):
        call(pair, "gate", live=True)


def test_a_verdict_that_follows_the_order_is_a_tie(pair, server):
    call(pair, "record", live=True)
    pair.edit("app.py", "(2, 2, 2, 2)", "(3, 3, 3, 3)")
    server.reply = lambda _: '{"better": "first"}'
    report = call(pair, "run", live=True)
    assert win_rate(report) == 0.5 and "order" in report.suites["s"].cases[0].reason
    server.reply = lambda _: '{"better": "both"}'
    expect(call(pair, "gate", live=True), 3)
    assert expect(call(pair, "prove"), 0).proofs["s"].limits[0].trips


def test_an_arm_is_set_against_another_arms_recording(pair, server):
    pair.edit(CONFIG, '"baseline"', '"old"')
    append(pair, CONFIG, "arms.old = {}\narms.new = { args = { lengths = [3, 3, 3, 1] } }")
    pair.write("evals/floors.toml", 'format = 1\n[suites."s/new".overall]\nwin_rate = 0.6')
    expect(call(pair, "run", "s/new", live=True), 3, "the baseline of old has no answer")
    call(pair, "record", "s/old", live=True)
    call(pair, "record", "s/new", live=True)
    assert win_rate(expect(call(pair, "gate", "s/new"), 0), "s/new") == 0.75
    pair.edit(CONFIG, "old = {}", "old = { args = { lengths = [4, 4, 4, 4] } }")
    call(pair, "record", "s/old", live=True)
    assert codes(expect(call(pair, "gate", "s/new"), 3)) == ["stale-baseline"]


def test_the_judge_sees_every_turn_of_an_agent(judged, box, server):
    box.write("agent.py", "import sys; print('heard', sys.stdin.read())")
    box.write("golden/keep", "")
    target = '{ agent = "{python} agent.py", workspace = "golden" }'
    keys = f'target = {target}\ndepends_on = ["agent.py"]'
    rows = [{"id": 1, "input": "one", "turns": ["two"]}, {"id": 2, "input": "alone"}]
    judged('criteria = "x"', "yes", rows=rows, keys=keys, code=0)
    steps = map(json.loads, server.calls[0].fenced("conversation").splitlines())
    said = [(who, text.strip()) for step in steps for who, text in step.items()]
    assert said == [
        *(("user", "one"), ("assistant", "heard one")),
        *(("user", "two"), ("assistant", "heard two")),
    ]
    assert server.calls[1].fenced("conversation") is None


def test_faithfulness_reads_the_results_of_tools(judged, box, server):
    box.write(
        "app.py",
        """
        def chat(messages):
            if messages[-1]["role"] == "tool":
                return "It has shipped."
            call = {"id": "1", "function": {"name": "track", "arguments": '{"order": 7}'}}
            return {"content": "", "tool_calls": [call]}
        """,
    )
    result = "padding " * 300 + "shipped"
    row = {"id": 1, "input": "Where?", "tool_results": {"track": result}}
    keys = 'target = { python = "app:chat", chat = true }'
    assert judged('rubric = "faithfulness"', claims(a=True), rows=[row], keys=keys).passed
    step = json.loads(server.calls[0].fenced("conversation").splitlines()[1])
    assert step == {"tool": "track", "arguments": {"order": 7}, "result": result}


@pytest.mark.parametrize("name", ["judgments_opus.yaml", "at-fba7f5e/judgments_sonnet.yaml"])
def test_faithfulness_as_an_agreement_suite_gives_the_recorded_judges_kappa(
    box, server, data, name
):
    """The data has no prose, so a claim's id stands for its text. A null is an unreadable reply."""
    folder, load = data / "faithfulness-judge", YAML(typ="safe").load
    said = {row["claim_id"]: row["judge_label"] for row in load(folder / name)["judgments"]}
    labels = {"supported": "pass", "partial": "fail", "unsupported": "fail", "na": "na"}
    rows = [
        {"id": row["claim_id"], "output": row["claim_id"], "context": row["context_id"]}
        | {"expected": labels[row["label"]]}
        for row in load((folder / name).with_name("claims.yaml"))["claims"]
    ]

    def replay(asked):
        claim = asked.fenced("answer")
        return claims(**{claim: said[claim] and said[claim] == "supported"})

    server.reply = replay
    box.write("c.jsonl", rows)
    box.write(
        CONFIG,
        """
        [suites.s]
        cases = "c.jsonl"
        exclude = { expected = "na" }
        max_unjudged = 39
        grader = { name = "judge", model = "openai:j", rubric = "faithfulness", agreement = true }
        """,
    )
    suite = expect(call(box, "run", live=True), 0).suites["s"]
    known = json.loads((folder / "expected.json").read_text())["computed"][name]
    assert (suite.health.cases, suite.health.unscorable) == (known["n"], known["null_verdicts"])
    kappa = suite.metrics["overall"]["kappa"].value
    assert kappa == pytest.approx(known["kappa_binary_if_null_rows_were_dropped"])
