import json

import pytest

import floorline
from support import projects
from support.labelling import desk_of, lines
from support.projects import call, codes, expect
from support.provider import KEY

LOGGED = "evals/labels/s.jsonl"
LOG = [{"asked": 'café, "now"\nplease', "said": "billing"}, {"asked": "old", "said": "x"}]
FIELDS = {"input": "asked", "output": "said"}


def suite(
    box, name="gold.jsonl", content=b'{"id": 1, "input": "old", "expected": "bug"}\n', more=""
):
    box.write(
        "floorline.toml",
        f'[suites.s]\ncases = "{name}"\ntarget = {{ python = "app:answer" }}\n'
        f'grader = "exact"\n{more}',
    )
    box.write("app.py", "def answer(text):\n    return 'bug'\n")
    box.write(name, content)
    return box


def add(box, file, **options):
    return floorline.add_cases("s", file, config=box.root, **options)


def added(box):
    return [case for case in desk_of(box, "s").loaded.cases if case.input != "old"]


@pytest.mark.parametrize(
    ("name", "content", "more"),
    [
        ("gold.jsonl", b'{ "id":1,"input":"old",  "expected":"bug"}', ""),
        (
            "gold.jsonl",
            b'{"q": {"text": "old"}, "a": "bug"}\n',
            'fields = { input = "q.text", expected = "a" }',
        ),
        ("gold.csv", b"\xef\xbb\xbfID,Input,Expected,Team\r\n1,old,bug,a\r\n", ""),
        ("gold.csv", "id;input;expected\n1;old;problème résolu à côté\n".encode("cp1252"), ""),
        ("gold.tsv", b"input\texpected\nold\tbug", ""),
        ("gold.yaml", b"# ours\n- id: 1\n  input: old\n  expected: bug\n", ""),
    ],
)
def test_it_appends_in_the_golds_own_form_once_and_gives_no_gold(box, name, content, more):
    log = suite(box, name, content, more).write("log.jsonl", LOG * 2)
    report = expect(add(box, log, fields=FIELDS), 0)
    assert (report.summary, report.wrote[0]) == ("Added 1 case; 3 skipped as already there.", name)
    grown = (box / name).read_bytes()
    assert grown.startswith(content)
    assert [(case.input, case.expected) for case in added(box)] == [(LOG[0]["asked"], None)]
    assert [(e["source"], e["output"]) for e in lines(box, LOGGED)] == [
        ("log.jsonl, line 1", "billing")
    ]
    assert add(box, log, fields=FIELDS).summary.startswith("Added no case")
    assert (box / name).read_bytes() == grown


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gold.json", b'[{"id": 1, "input": "old", "expected": "bug"}]'),
        ("gold.csv", "id,input,expected\n1,old,bug\n".encode("utf-16")),
        ("gold.yaml", b"cases:\n  - {id: 1, input: old, expected: bug}\n"),
    ],
)
def test_gold_that_cannot_grow_gets_a_file_beside_it(box, name, content):
    log = suite(box, name, content).write("log.jsonl", LOG)
    assert codes(add(box, log, fields=FIELDS), "warning") == ["cases-added"]
    assert add(box, log, fields=FIELDS).summary.startswith("Added no case")
    assert (box / name).read_bytes() == content
    assert [row["input"] for row in lines(box, "gold.added.jsonl")] == [LOG[0]["asked"]]


def test_a_table_brings_its_own_gold_and_slices(box):
    table = suite(
        box,
        more='slices = ["team"]',
        content=[{"id": 1, "input": "old", "expected": "a", "team": "x"}],
    ).write("more.csv", "input,right,team,secret\nnew,b,y,z\n,c,y,z\n")
    assert codes(add(box, table, fields={"expected": "right"}), "warning") == ["logs-left-out"]
    [case] = added(box)
    assert (case.expected, case.fields["team"], "secret" in case.fields) == ("b", "y", False)


@pytest.mark.parametrize(
    ("file", "asked", "source"),
    [
        ("otel-jaeger/helm.json", "list all Helm releases", "3e289017fe03ffd7c4145316d2eb3d0d"),
        ("otel-otlp/tempo_export_with_batches.json", "list all helm releases", "dd547580319ab"),
        ("otel-spans/OPENAI_trace.json", "Find what year it is", ", trace "),
        ("anthropic-messages/tool_error.json", "What is the weather in SF?", "tool_error.json"),
    ],
)
def test_real_traces_become_cases(box, data, file, asked, source):
    expect(add(suite(box), data / "agent-transcripts" / file), 0)
    [case], [entry] = added(box), lines(box, LOGGED)
    assert case.input.startswith(asked)
    assert source in case.fields["added_from"]
    assert entry["output"] == entry["steps"][-1]["text"]


def test_an_export_of_several_traces_gives_a_case_each(box, data):
    files = ("otel-jaeger/helm.json", "otel-spans/OPENAI_trace.json", "otel-jaeger/k8s.json")
    helm, spans, k8s = (json.loads((data / "agent-transcripts" / f).read_bytes()) for f in files)
    log = suite(box).write("log.jsonl", [{"data": helm["data"] + k8s["data"]}, *spans["spans"]])
    assert add(box, log).summary == "Added 2 cases; 1 skipped as already there."
    assert "two Helm releases" in lines(box, LOGGED)[0]["output"]


@pytest.mark.parametrize(
    "file",
    ["codex-exec-json/hello_world.jsonl", "claude-code-stream-json/general_purpose_compute.jsonl"],
)
def test_a_transcript_without_its_prompt_needs_one_given(box, data, file):
    path = data / "agent-transcripts" / file
    expect(add(suite(box), path), 3, "--input TEXT")
    expect(add(box, path, input="Do it"), 0)
    assert [case.input for case in added(box)] == ["Do it"]


@pytest.mark.parametrize(
    ("chat", "turns", "output"), [("true", ["And B?"], "b"), ("false", None, "a")]
)
def test_a_log_that_repeats_a_conversation_gives_it_once(box, chat, turns, output):
    said = [("user", "A?"), ("assistant", "a"), ("user", "And B?"), ("assistant", "b")]
    messages = [{"role": role, "content": content} for role, content in said]
    log = suite(box).write("log.jsonl", [{"messages": messages[:2]}, {"messages": messages}])
    box.edit("floorline.toml", '"app:answer"', f'"app:answer", chat = {chat}')
    expect(add(box, log), 0)
    assert [(case.input, case.fields.get("turns")) for case in added(box)] == [("A?", turns)]
    assert lines(box, LOGGED)[0]["output"] == output


def test_a_log_that_is_cut_off_adds_nothing(box):
    line = json.dumps({"messages": [{"role": "user", "content": "new"}]})
    report = expect(add(box, suite(box).write("log.jsonl", f"{line}\n{line[:30]}")), 3)
    assert (codes(report), report.findings[0].line, added(box)) == (["bad-log"], 2, [])


def test_typed_gold_is_graded_and_the_ratchet_watches_it(box):
    projects.router(box, floors="accuracy = 0.9")
    log = box.write("log.jsonl", [{"input": "refund 77", "output": "bug"}])
    expect(floorline.add_cases("tickets", log, config=box.root), 0, "give them gold")
    expect(call(box, "gate"), 3, "1 unscorable")
    desk = desk_of(box, "tickets")
    [key] = desk.queue("gold", desk.labels())
    assert desk.offered_gold(key, desk.labels()).output == "bug"
    desk.save([desk.gold(key, "billing")])
    assert expect(call(box, "gate"), 0).suites["tickets"].health.scored == 41
    base = box.commit()
    desk.save([desk.gold(key, "bug")])
    assert codes(expect(call(box, "gate", base=base), 1, "gold edited")) == ["gate-weakened"]


def test_gold_comes_back_in_a_csv_as_json_where_the_rest_is(box):
    suite(box, content=[{"id": 1, "input": "old", "expected": {"n": 1}}, {"id": 2, "input": "new"}])
    call(box, "review", export=box / "gold.csv", queue="gold")
    text = box.read("gold.csv").rstrip()
    expect(call(box, "review", import_=box.write("in.csv", text + "two")), 3, "gold is JSON")
    expect(call(box, "review", import_=box.write("in.csv", text + '"{""n"": 2}"')), 0)
    assert [case.expected for case in added(box)] == [{"n": 2}]


def test_a_logged_formula_is_kept_out_of_a_csv(box):
    log = suite(box, "gold.csv", "id,input,expected\n1,old,bug\n").write(
        "log.jsonl", [{"input": "=1+1"}]
    )
    assert add(box, log).wrote[0] == "gold.added.jsonl"


def test_a_key_in_a_log_is_stored_nowhere(box, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    said = [{"role": role, "content": f"it is {KEY}"} for role in ("user", "assistant")]
    expect(add(box, suite(box).write("log.jsonl", [{"messages": said}])), 0)
    assert "it is " in box.read("gold.jsonl")
    assert KEY not in box.read("gold.jsonl") + box.read(LOGGED)
