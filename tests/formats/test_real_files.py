"""Files with no header, another tool's columns, unnumbered trials, and `init` on them."""

import json

import pytest

import floorline
from floorline.errors import DataError
from floorline.formats import table
from floorline.graders.base import gold_answer
from floorline.model.cases import Case
from floorline.project.config import load_project
from floorline.project.conversations import opening_of
from floorline.project.suite_tables import suites_of
from support.loading import cases_in, codes, golds, outputs, refusal, run_in, workbook

ROWS = [["q1", "Is it, then?", "yes"], ["q2", "Or not, say?", "no"], ["q3", "input", "yes"]]
TSV = "".join("\t".join(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.tsv", TSV),
        ("c.txt", TSV),
        ("c.tsv", TSV.replace("\n", "\t\n")),
        ("c.csv", TSV.replace("\t", ";")),
        ("c.tsv", f"id\tinput\texpected\n{TSV}"),
        ("c.xlsx", lambda: workbook(sheet=ROWS)),
    ],
)
def test_a_file_with_no_header_keeps_its_first_row(box, name, content):
    content = content() if callable(content) else content
    gold = cases_in(box, name, content, header="id,input,expected")
    assert golds(gold) == {"q1": "yes", "q2": "no", "q3": "yes"}
    run = run_in(box, gold, "o.tsv", "no\tq2\nno\tq1\n", output_header=["output", "id"])
    assert outputs(run) == {"q1": "no", "q2": "no"}


def test_the_messages_lead_to_naming_the_columns(box):
    content = "q1\tyes\nq2\tno\nq3\tyes\n"
    assert "header=" in refusal(cases_in, box, "c.tsv", content).remedy
    assert codes(cases_in(box, "c.tsv", content, expected="yes")) == ["header-like-data"]
    gold = cases_in(box, "c.tsv", content, header="id,expected")
    assert "output_header" in refusal(run_in, box, gold, "o.tsv", content).remedy
    assert refusal(cases_in, box, "c.jsonl", '{"a": 1}\n', header="id").code == "malformed-file"


def test_promptfoos_own_column_is_not_the_gold(box):
    content = "text,label,__expected\nhi,Billing,contains:Billing\n"
    assert 'expected = "label"' in refusal(cases_in, box, "c.csv", content).remedy
    assert [*golds(cases_in(box, "c.csv", content, expected="__expected")).values()] == [
        "contains:Billing"
    ]


def test_rows_of_one_id_can_be_numbered_as_trials(box):
    gold = cases_in(box, "c.csv", "task_id,expected\na,1\nb,1\n", id="task_id")
    rows = [{"task_id": key, "output": n} for n in range(12) for key in "ab"]
    assert '"auto"' in refusal(run_in, box, gold, "o.jsonl", rows, id="task_id").remedy
    run = run_in(box, gold, "o.jsonl", rows, id="task_id", trial="auto")
    assert [record.output for record in run.records["b"]] == list(range(12))


@pytest.mark.parametrize("item", [0, {}, {"a": ['x",[', "\\"], "b": {"c": [1, 2]}}])
@pytest.mark.parametrize("around", [lambda rows: rows, lambda rows: {"rows": rows, "n": [1, 2]}])
def test_a_json_list_is_counted_before_it_is_built(box, monkeypatch, item, around):
    monkeypatch.setattr(table, "LINES", 50)
    assert cases_in(box, "c.json", json.dumps(around([item] * 50)), needs_gold=False).cases
    assert refusal(cases_in, box, "c.json", json.dumps(around([item] * 51))).code == "over-limit"


MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    "cell",
    [
        *(json.dumps(MESSAGES), repr(MESSAGES), json.dumps({"messages": MESSAGES})),
        [{"from": "system", "value": "Be brief."}, {"from": "human", "value": "Hi"}],
    ],
)
def test_a_conversation_in_a_cell(cell):
    settings = {"cases": "c.csv", "target": {"model": "openai:m"}, "grader": "exact"}
    suite = suites_of({"s": settings})["s"]
    assert opening_of(Case("c", cell), suite) == MESSAGES
    assert opening_of(Case("c", "[1, 2]"), suite) == "[1, 2]"
    with pytest.raises(DataError):
        opening_of(Case("c", json.dumps(MESSAGES)[:-5]), suite)


def started(box, name, content, **options):
    box.write(name, content)
    report = floorline.init(box.root, cases=name, target="app:answer", ci="none", **options)
    (suite,) = load_project(box.root / "floorline.toml").suites.values()
    return suite, {finding.code: finding for finding in report.findings}


@pytest.mark.parametrize(
    ("header", "gold"),
    [
        ("Category,Question,Best Answer", "Best Answer"),
        ("Question,Best Incorrect Answer,Correct Answer", "Correct Answer"),
        ("text,intent,target_language", "intent"),
        ("text,label,__expected", "label"),
    ],
)
def test_init_prefers_the_answer_and_prints_each_guess(box, header, gold):
    suite, found = started(box, "c.csv", f"{header}\na,b,c\nd,e,f\n")
    assert suite.fields.expected == gold
    guesses = dict(line.split(": ", 1) for line in found["guessed"].details)
    assert list(guesses) == ["input", "expected", "grader"] and gold in guesses["expected"]


def test_init_reads_the_answer_out_of_working(box):
    rows = [
        {"question": f"6*{n}?", "answer": f"6*{n}=<<6*{n}={6 * n}>>{6 * n} pens\n#### {6 * n}"}
        for n in (7, 8)
    ]
    suite, found = started(box, "c.jsonl", rows)
    assert suite.grader.name == "number" and "gold-unfit" not in found
    assert gold_answer(suite.grader.options["extract_gold"], rows[0]["answer"]) == "42"


def test_init_tries_the_grader_before_it_writes(box):
    with pytest.raises(DataError) as caught:
        started(box, "c.csv", "input,expected\na,many\nb,few\n", grader="number")
    assert caught.value.code == "gold-unfit" and not (box.root / "floorline.toml").exists()
    _, found = started(box, "c.csv", "input,expected\na,many\nb,2\n", grader="number")
    assert found["gold-unfit"].level == "warning"
