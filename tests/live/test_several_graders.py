"""Several graders on one run, and `fields.output` for every kind of target."""

import json
import shutil
import sys

import pytest

import floorline
from floorline.errors import UsageError
from floorline.graders.base import Grader
from floorline.graders.fielded import Fielded
from floorline.graders.several import Several
from support.projects import append, call, codes, expect
from support.provider import failure, verdicts

CONFIG, FLOORS = "floorline.toml", "evals/floors.toml"
OFFLINE = """
[suites.rag]
cases = "cases.jsonl"
target = { python = "app:answer" }

[suites.rag.graders.retrieval]
name = "ranking"
fields = { output = "contexts", expected = "documents" }

[suites.rag.graders.right]
name = "exact"
fields = { output = "answer" }
"""
POLITE = """
[suites.rag.graders.polite]
name = "judge"
model = "openai:j"
criteria = "It is polite."
fields = { output = "answer" }
"""
FAITHFUL = """
[suites.rag.graders.faithful]
name = "judge"
model = "openai:k"
rubric = "faithfulness"
fields = { output = "answer", context = "contexts" }
"""
APP = """
LOST, WRONG = {1}, {2}

def answer(n):
    with open("calls.log", "a") as log:
        log.write("x")
    return {"answer": "no" if n in WRONG else f"a{n}",
            "contexts": [{"id": "other" if n in LOST else f"d{n}", "text": f"about a{n}"}]}
"""


def cases(count=4):
    return [
        {"id": n, "input": n, "expected": f"a{n}", "documents": [f"d{n}"]} for n in range(count)
    ]


def judge(asked):
    if asked.body["model"] == "j":
        return verdicts(True)
    claim = asked.fenced("answer")
    return json.dumps({"claims": [{"claim": claim, "verdict": claim in asked.fenced("context")}]})


@pytest.fixture
def rag(box, server):
    server.reply = judge
    box.write(CONFIG, OFFLINE)
    box.write("cases.jsonl", cases())
    box.write("app.py", APP)
    box.write(".gitignore", "calls.log\n__pycache__/\n")
    return box


def values(report, suite="rag"):
    return {name: m.value for name, m in report.suites[suite].metrics["overall"].items()}


def rows(report, suite="rag"):
    return {case.id: case for case in report.suites[suite].cases}


def floors(box, text, suite="rag"):
    box.write(FLOORS, f'format = 1\n[suites."{suite}".overall]\n{text}\n')


def test_one_run_gives_every_graders_metrics_and_one_row_a_case(rag):
    report = expect(call(rag, "run"), 0)
    found = values(report)
    assert found["retrieval.recall@5"] == found["right.accuracy"] == 0.75
    assert found["pass_rate"] == 0.5
    assert rag.read("calls.log") == "x" * 4
    row = rows(report)["1"]
    assert {name: v.passed for name, v in row.graders.items()} == {
        "retrieval": False,
        "right": True,
    }
    assert row.graders["retrieval"].expected == ["d1"] and row.graders["right"].output == "a1"
    assert row.reason.startswith("retrieval: ") and "right" not in row.reason


def test_gold_that_is_not_applicable_leaves_a_case_out_of_that_grader_alone(rag):
    append(rag, CONFIG, FAITHFUL)
    edited = cases()
    edited[1]["documents"], edited[2]["expected"] = "n/a", "N/A"
    rag.write("cases.jsonl", edited)
    report = expect(call(rag, "run", live=True), 0)
    overall = report.suites["rag"].metrics["overall"]
    assert (overall["retrieval.mrr"].n, overall["retrieval.mrr"].value) == (3, 1)
    assert (overall["faithful.pass_rate"].n, overall["pass_rate"].value) == (4, 0.75)
    assert rows(report)["1"].graders["retrieval"].state == "n/a"
    assert report.suites["rag"].health.scored == 4


@pytest.mark.parametrize(
    ("change", "why"),
    [({"documents": None}, "retrieval: "), ({"documents": "n/a", "expected": "n/a"}, "every")],
)
def test_a_case_that_any_grader_cannot_score_has_no_score(rag, change, why):
    rag.write("cases.jsonl", [*cases(3), cases()[3] | change])
    report = expect(call(rag, "run"), 3)
    assert report.suites["rag"].health.unscorable == 1 and why in rows(report)["3"].reason


def test_trials_are_counted_for_each_grader(rag):
    rag.edit(
        CONFIG, "target", 'trials = 2\nmetrics = ["right.pass^2", "right.pass@2", "pass^2"]\ntarget'
    )
    append(
        rag,
        "app.py",
        "    \n_answer, SEEN = answer, set()\ndef answer(n):\n    got = _answer(n)\n"
        "    if n == 3 and n in SEEN: got['answer'] = 'no'\n    SEEN.add(n)\n    return got",
    )
    assert values(call(rag, "run")) == {"right.pass^2": 0.5, "right.pass@2": 0.75, "pass^2": 0.25}


def test_changing_one_grader_costs_only_its_calls(rag, server, monkeypatch):
    append(rag, CONFIG, POLITE + FAITHFUL)
    rag.write("cases.jsonl", cases(12))
    expect(call(rag, "calibrate", live=True, runs=2), 0)
    assert sorted(path.name for path in (rag / "evals/baselines").iterdir()) == [
        "rag.jsonl",
        "rag.provenance.json",
    ]
    assert (len(server.calls), len(rag.read("calls.log"))) == (48, 24)
    rag.edit(CONFIG, "It is polite.", "It is kind.")
    assert codes(expect(call(rag, "gate"), 3, "grader")) == ["stale-baseline"]
    assert call(rag, "calibrate", dry_run=True).calls == {"rag": 24}
    expect(call(rag, "calibrate", live=True), 0)
    assert [asked.body["model"] for asked in server.calls[48:]] == ["j"] * 24
    assert len(rag.read("calls.log")) == 24
    monkeypatch.delenv("OPENAI_API_KEY")
    report = expect(call(rag, "gate"), 0)
    assert rows(report)["2"].graders["faithful"].details["unsupported"] == ["no"]
    assert rows(report)["2"].context == [{"id": "d2", "text": "about a2"}]


def test_resume_asks_only_the_judge_that_failed(rag, server):
    append(rag, CONFIG, POLITE + FAITHFUL)
    server.reply = lambda asked: failure(400) if asked.body["model"] == "j" else judge(asked)
    expect(call(rag, "run", live=True), 3)
    server.reply, server.calls[:] = judge, []
    expect(call(rag, "run", live=True, resume=True), 0)
    assert [asked.body["model"] for asked in server.calls] == ["j"] * 4


def test_the_ratchet_goes_by_grader(rag):
    floors(rag, '"retrieval.mrr" = 0.7')
    base = rag.commit()

    def weakened(config, gold=None):
        rag.write(CONFIG, config)
        rag.write("cases.jsonl", gold or cases())
        found = call(rag, "gate", base=base).findings
        return [f.message.partition("base: ")[2] for f in found if f.code == "gate-weakened"]

    third = '[suites.rag.graders.third]\nname = "qa"\nfields = { expected = "more" }\n'
    assert weakened(OFFLINE + third, [row | {"more": "x"} for row in cases()]) == []
    assert weakened(OFFLINE.partition("[suites.rag.graders.right]")[0]) == [
        "grader changed, from right (exact) to none"
    ]
    [option] = weakened(OFFLINE.replace('"ranking"', '"ranking"\nmin_grade = 0.5'))
    assert option.startswith("grader option retrieval.min_grade changed")
    [path] = weakened(OFFLINE.replace('"answer" }', '"contexts" }'))
    assert path.startswith("grader option right.fields.output changed")
    [gold] = weakened(OFFLINE, [*cases(3), cases()[3] | {"documents": "n/a"}])
    assert gold.startswith('gold edited, from 3 {"retrieval": ["d3"]}') and "n/a" in gold


def test_leaving_out_a_case_that_had_no_gold_weakens_the_gate(rag):
    checks = '[suites.rag.graders.said]\nname = "checks"\ncontains = "a"\n'
    head = OFFLINE.partition("[suites.rag.graders")[0]
    rag.write(CONFIG, head + checks + POLITE.replace('"answer"', '"answer", expected = "skip"'))
    floors(rag, '"polite.pass_rate" = 0.9')
    rag.write("cases.jsonl", [{"id": 0, "input": 0, "skip": "n/a"}, {"id": 1, "input": 1}])
    base = rag.commit()
    rag.write("cases.jsonl", [{"id": n, "input": n, "skip": "n/a"} for n in (0, 1)])
    assert "gate-weakened" in codes(call(rag, "gate", base=base))


def test_context_that_the_target_left_null_is_not_taken_from_the_case(rag, server):
    append(rag, CONFIG, FAITHFUL)
    rag.write("cases.jsonl", [row | {"contexts": ["a0 a1 a2 a3"]} for row in cases()])
    rag.write("app.py", "def answer(n):\n    return {'answer': f'a{n}', 'contexts': None}")
    report = expect(call(rag, "run", live=True), 3)
    assert (rows(report)["0"].graders["faithful"].state, server.calls) == ("unscorable", [])


def test_prove_tries_each_grader_and_each_floor(rag):
    append(rag, CONFIG, FAITHFUL)
    floors(
        rag, '"retrieval.mrr" = 0.7\n"right.score" = 0.7\n"faithful.score" = 0.7\npass_rate = 0.5'
    )
    proof = expect(call(rag, "prove"), 0).proofs["rag"]
    held = {probe.name: probe.holds for probe in proof.probes}
    assert all(held.values()) and {"wrong answers (faithful)", "empty answer"} <= held.keys()
    assert [(breach.trips, breach.can_break) for breach in proof.limits] == [(True, 1)] * 3 + [
        (True, 2)
    ]


def test_prove_finds_the_grader_that_cannot_fail(rag):
    rag.write("kind.py", "def grade(output):\n    return 1\n")
    append(rag, CONFIG, '[suites.rag.graders.kind]\nname = "kind:grade"')
    floors(rag, '"retrieval.mrr" = 0.7\n"kind.score" = 0.7')
    report = expect(call(rag, "prove"), 1, "grader kind: no wrong answer")
    assert codes(report) == ["grader-cannot-fail", "limit-cannot-fail"]


def test_arms_are_compared_by_each_graders_metrics(rag):
    rag.write("cases.jsonl", cases(30))
    rag.edit("app.py", "(n):", "(n, lost=1):\n    LOST = range(lost)")
    append(rag, CONFIG, "[suites.rag.arms.a]\n[suites.rag.arms.b]\nargs = { lost = 20 }")
    deltas = expect(floorline.compare("a", "b", config=rag.root), 1).deltas["overall"]
    assert (deltas["retrieval.mrr"].outcome, deltas["retrieval.mrr"].down) == ("worse", 19)
    assert deltas["right.accuracy"].delta == 0


def test_an_arm_changes_one_option_of_one_grader(rag):
    own = 'graders.right = { fields = { output = "contexts.0.id", expected = "documents.0" } }'
    append(rag, CONFIG, f"[suites.rag.arms.a]\n[suites.rag.arms.b]\n{own}")
    report = call(rag, "run")
    failing = {arm: [c.id for c in s.cases if not c.passed] for arm, s in report.suites.items()}
    assert failing == {"rag/a": ["1", "2"], "rag/b": ["1"]}


def test_optimize_climbs_one_graders_metric(rag):
    rag.write("cases.jsonl", cases(90))
    rag.write("lost.txt", "80")
    rag.edit("app.py", "{1}, {2}", "range(int(open('lost.txt').read())), {2}")
    rag.write("propose.py", "open('lost.txt', 'w').write('0')")
    expect(call(rag, "calibrate", runs=2), 0)
    rag.commit()
    found = rag.json(
        *("optimize", "rag", "--edit", "lost.txt", "--metric", "retrieval.mrr", "--rounds", "1"),
        *("--proposer", f'"{sys.executable}" propose.py'),
    )
    assert found.expect(0).json["improved"] is True


def test_each_judge_is_validated_by_its_own_suite(rag, server):
    check = FAITHFUL.replace("rag.graders.faithful", "check.graders.f")
    append(
        rag, CONFIG, f'{FAITHFUL}validated_by = "check"\n[suites.check]\ncases = "l.jsonl"{check}'
    )
    labelled = [("a", "yes"), ("z", "no")]
    rag.write(
        "l.jsonl", [{"id": a, "answer": a, "contexts": "a", "expected": e} for a, e in labelled]
    )
    floors(rag, 'pass_rate = 0.2\n[suites.check.overall]\n"f.kappa" = 0.6')
    expect(call(rag, "record", live=True), 0)
    expect(call(rag, "gate", "rag"), 0)
    rag.edit(CONFIG, 'validated_by = "check"', 'validated_by = "check"\nvotes = 3')
    expect(call(rag, "gate", "rag"), 3, "its judge faithful is not validated", "differs in votes")


def test_an_agent_is_tested_in_its_workspace_and_judged_on_its_answer(box, server):
    server.reply = lambda asked: verdicts("done" in asked.fenced("answer"))
    box.write("agent.py", "open('made', 'w').close(); print('done')")
    box.write("golden/keep", "")
    box.write("cases.jsonl", [{"id": 1, "input": "go", "expected": "{python} -c \"open('made')\""}])
    box.write(
        CONFIG,
        """
        [suites.rag]
        cases = "cases.jsonl"
        depends_on = ["agent.py"]
        target = { agent = "{python} agent.py", workspace = "golden" }
        graders.tests = "integration"
        graders.said = { name = "judge", model = "openai:j", criteria = "x", reference = false }
        """,
    )
    report = expect(call(box, "run", "rag", live=True), 0)
    assert values(report)["tests.pass_rate"] == values(report)["said.pass_rate"] == 1
    assert report.suites["rag"].tier == "integration" and len(server.calls) == 1


@pytest.mark.parametrize("target", ["", 'target = { outputs = "out.csv" }'])
@pytest.mark.parametrize("column", ["answer", "output"])
def test_graders_read_the_columns_of_a_file(rag, target, column):
    config = OFFLINE.replace('target = { python = "app:answer" }', target)
    rag.write(
        CONFIG,
        config.replace('fields = { output = "answer" }', "") if column == "output" else config,
    )
    rag.write("out.csv", f"id,{column},contexts\n0,a0,d0\n1,a1,x\n")
    made = [{column: "a0", "contexts": ["d0"]}, {column: "a1", "contexts": ["x"]}]
    rag.write(
        "cases.jsonl",
        [row | ({} if target else own) for row, own in zip(cases(2), made, strict=True)],
    )
    found = values(expect(call(rag, "run"), 0))
    assert (found["retrieval.mrr"], found["right.accuracy"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("target", 'grader = "exact"\ntarget', "has a `grader` too"),
        ("graders.right", 'graders."a.b"', "cannot be a grader's name"),
        ('name = "exact"', "", "name is missing"),
        ('output = "answer"', 'outputs = "answer"', 'unknown key "outputs"'),
        ('output = "answer"', 'context = "contexts"', "only a judge reads a context"),
        ('name = "exact"', 'name = "exact"\nfoo = 1', 'the grader right ("exact")'),
        ("target", 'metrics = ["mrr"]\ntarget', "retrieval.mrr"),
        ("target", 'metrics = ["right.cost"]\ntarget', "have no metric"),
        ("target", 'validated_by = "x"\ntarget', "each judge names its own"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(rag, old, new, said):
    rag.edit(CONFIG, old, new)
    with pytest.raises(UsageError) as caught:
        call(rag, "run")
    assert said in f"{caught.value} {caught.value.remedy}"


def test_a_graders_metric_without_quotes_is_pointed_out(rag):
    floors(rag, "retrieval.mrr = 0.7")
    with pytest.raises(UsageError) as caught:
        call(rag, "gate")
    assert 'write "retrieval.mrr" in quotes' in caught.value.remedy


def test_adding_a_grader_and_calibrating_again_needs_no_waiver(rag):
    expect(call(rag, "calibrate", runs=2), 0)
    base = rag.commit()
    append(rag, CONFIG, '[suites.rag.graders.more]\nname = "qa"\nfields.output = "answer"')
    assert codes(expect(call(rag, "gate", base=base), 3)) == ["stale-baseline"]
    expect(call(rag, "calibrate", runs=2), 0)
    expect(call(rag, "gate", base=base), 0)


def test_a_gold_column_that_no_case_has_is_named(rag):
    rag.edit(CONFIG, '"documents"', '"document"')
    assert codes(expect(call(rag, "run"), 3, '"document"', "documents")) == ["missing-column"]
    assert not (rag / "calls.log").exists()


REPLY = {"answer": "99 days", "contexts": ["It takes 5 days"]}
TARGETS = {
    "python": '{ python = "app:answer" }',
    "command": json.dumps([sys.executable, "app.py"]).join(["{ command = ", " }"]),
    "model": '{ model = "openai:m" }',
    "http": '{ http = "URL/ask" }',
    "suite": '{ suite = "source" }',
}


@pytest.fixture
def pointed(box, server):
    def run(kind, path, reply=REPLY):
        server.reply = lambda _: reply if isinstance(reply, str) else json.dumps(reply)
        box.write(
            "app.py", f"import json\nanswer = lambda _: {reply!r}\nprint(json.dumps(answer(0)))"
        )
        box.write("c.jsonl", [{"id": 1, "input": "q", "expected": {"contains": "5 days"}}])
        shared = 'cases = "c.jsonl"\ngrader = "checks"\ndepends_on = ["app.py"]\n'
        box.write(
            CONFIG,
            f"[suites.source]\n{shared}target = {TARGETS['python']}\n"
            f"[suites.rag]\n{shared}target = {TARGETS[kind].replace('URL', server.root)}\n"
            f'fields = {{ output = "{path}" }}',
        )
        return call(box, "run", "rag", live=True)

    return run


@pytest.mark.parametrize("kind", TARGETS)
def test_the_output_field_is_applied_to_every_target(pointed, kind):
    assert values(pointed(kind, "answer"))["pass_rate"] == 0
    expect(pointed(kind, "no.such.path"), 3, '"no.such.path" leads to nothing', "answer, contexts")


def test_a_path_goes_into_lists_and_past_reasoning_but_not_into_a_cut_off_object(pointed):
    assert values(pointed("model", "contexts[0]"))["pass_rate"] == 1
    thought = f'<think>{{"answer": "5 days"}}</think>```json\n{json.dumps(REPLY)}\n```'
    assert values(pointed("model", "answer", thought))["pass_rate"] == 0
    expect(pointed("model", "answer", json.dumps(REPLY)[:-3]), 3, "leads to nothing")


def test_a_bare_answer_is_still_graded_where_the_field_names_a_files_column(pointed, box):
    assert values(expect(pointed("python", "pred", "5 days"), 0))["pass_rate"] == 1
    box.write("old.csv", "id,pred,other\n1,99 days,5 days\n")
    report = floorline.compare(box / "old.csv", "rag", suite="rag", config=box.root)
    assert report.comparison.fixed == ["1"]


OWN_TO_A_PLAIN_GRADER = {
    *("ideal", "corrupt", "identity", "model_spec", "gold_folder"),
    *("measures_agreement", "opponent_name", "names_markers"),
}


@pytest.mark.parametrize(
    ("wrapper", "derived"),
    [(Several, {"settings"}), (Fielded, {"needs_new_output", "in_workspace"})],
)
def test_a_wrapper_forwards_every_method_that_is_not_asked_through_each(wrapper, derived):
    methods = {name for name, value in vars(Grader).items() if callable(value) and name[0] != "_"}
    assert methods - set(vars(wrapper)) == OWN_TO_A_PLAIN_GRADER | derived


KB = """
import functools, pathlib, re
from rank_bm25 import BM25Okapi

SHIFT, INVENTED = 0, ""

def words(text):
    return re.findall(r"[a-z0-9]+", text.lower())

@functools.cache
def index():
    files = sorted(pathlib.Path("corpus").rglob("*.md"))
    pages = {f.relative_to("corpus").as_posix(): f.read_text(encoding="utf-8") for f in files}
    return pages, BM25Okapi([words(text) for text in pages.values()])

def answer(query):
    with open("calls.log", "a") as log:
        log.write("x")
    pages, bm25 = index()
    ranked = [p for _, p in sorted(zip(-bm25.get_scores(words(query)), pages))][SHIFT:][:5]
    contexts = [{"id": page, "text": " ".join(words(pages[page])[:20])} for page in ranked]
    return {"answer": f"{contexts[0]['text']}{INVENTED} [1]", "contexts": contexts}
"""
KB_SUITE = """
[suites.rag]
cases = "gold_set.yaml"
fields = { input = "query" }
target = { python = "app:answer" }
metrics = ["retrieval.recall@5", "retrieval.mrr", "faithful.pass_rate", "cited.pass_rate"]
concurrency = 1
confirm = 1
graders.retrieval.name = "ranking"
graders.retrieval.fields = { output = "contexts", expected = "expected_sources" }
graders.cited = { name = "checks", pattern = '\\[1\\]$', fields = { output = "answer" } }
"""


def test_on_a_real_retriever_damage_turns_only_its_own_grader_red(rag, server, data):
    source = data / "kb-agent-retrieval"
    shutil.copytree(source / "corpus", rag / "corpus", copy_function=shutil.copyfile)
    rag.write("gold_set.yaml", (source / "gold_set.yaml").read_bytes())
    rag.write("app.py", KB)
    rag.write(CONFIG, KB_SUITE + FAITHFUL)

    def by_quoting(asked):
        claim = asked.fenced("answer").removesuffix(" [1]")
        return json.dumps(
            {"claims": [{"claim": claim, "verdict": claim in asked.fenced("context")}]}
        )

    server.reply = by_quoting
    found = values(expect(call(rag, "calibrate", live=True, runs=2), 0))
    known = json.loads((source / "expected.json").read_text())["computed"]["bm25_top5.jsonl"]
    assert found["retrieval.recall@5"] == pytest.approx(known["R@5"])
    assert found["retrieval.mrr"] == pytest.approx(known["RR"])
    assert len(rag.read("calls.log")) == len(server.calls) == 2 * 27
    assert len(list((rag / "evals/baselines").glob("*.jsonl"))) == 1

    def red(old, new):
        rag.write("app.py", KB.replace(old, new))
        report = expect(call(rag, "gate", live=True), 1)
        return {f.metric.partition(".")[0] for f in report.findings if f.level == "error"}

    assert red('= 0, ""', '= 3, ""') == {"retrieval"}
    assert red('= 0, ""', '= 0, " since 1066"') == {"faithful"}
    assert red('} [1]"', '}"') == {"cited"}


def test_adding_a_judge_leaves_the_offline_floors_alone_with_no_warning(rag):
    expect(call(rag, "calibrate", runs=2), 0)
    append(rag, CONFIG, POLITE)
    report = expect(call(rag, "calibrate", runs=2, live=True), 0)
    assert "floor-not-lowered" not in codes(report, "warning")
    measured = report.suites["rag"].metrics["overall"]
    assert measured["right.accuracy"].floor == 0.75
    assert all(each.catches is None or each.catches <= each.value for each in measured.values())


def test_a_report_shows_gold_that_only_a_grader_has(rag):
    rag.edit(CONFIG, '{ output = "answer" }', '{ output = "answer", expected = "fact" }')
    rag.write("cases.jsonl", [{"id": 2, "input": 2, "fact": "marmalade", "documents": ["d2"]}])
    floors(rag, "pass_rate = 1")
    assert '{"retrieval":["d2"],"right":"marmalade"}' in rag.cli("gate").expect(1).out
