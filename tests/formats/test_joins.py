"""How rows become cases, and how outputs find their case."""

import pytest

from support.loading import as_json, cases_in, codes, golds, outputs, refusal, run_in, workbook

GOLD = "id,input,expected\n7,seven,a\n01,padded,b\n1,one,c\n"


@pytest.fixture
def gold(box):
    return cases_in(box, "gold.csv", GOLD)


def test_a_number_and_its_text_are_one_id_and_padding_makes_another(box, gold):
    rows = [{"id": 1.0, "output": "x"}, {"id": 7, "output": "y"}, {"id": " 01", "output": "z"}]
    assert outputs(run_in(box, gold, "o.jsonl", rows)) == {"1": "x", "7": "y", "01": "z"}


@pytest.mark.parametrize(
    ("name", "content", "first", "again"),
    [
        ("a.csv", 'id,expected\n7,"two\nlines"\n\n8,b\n7,c\n', 2, 6),
        ("a.jsonl", '{"id": 7, "expected": 1}\n{"id": "7", "expected": 1}\n', 1, 2),
        ("a.jsonl", '\n{"id": 7, "expected": 1}\n\n{"id": "7", "expected": 1}\n', 2, 4),
        ("a.json", as_json({"x": [1], "rows": [{"id": 7, "expected": ["]"]}] * 2}), 6, 12),
        ("a.json", '{\n"7": "a",\n"8": {"7": 1},\n"7": "b"\n}', 2, 4),
        ("a.yaml", "- id: 7\n  expected: a\n- id: '7'\n  expected: a\n", 1, 3),
        ("a.yaml", "7: a\n8: b\n'7': c\n", 1, 3),
        ("a.xlsx", lambda: workbook(S=[["id", "expected"], [7, "a"], [], ["7", "b"]]), 2, 4),
    ],
)
def test_a_repeated_id_is_refused_with_both_lines(box, name, content, first, again):
    error = refusal(cases_in, box, name, content() if callable(content) else content)
    assert (error.code, error.line) == ("duplicate-id", again)
    assert f'"7" is already used on line {first}' in str(error)


def test_a_repeated_output_is_refused_even_when_both_agree(box, gold):
    error = refusal(run_in, box, gold, "o.csv", "id,output\n7,a\n1,c\n7,a\n")
    assert str(error) == 'o.csv:4: the id "7" is already used on line 2'


def test_unknown_outputs_are_a_warning_and_are_left_out(box, gold):
    run = run_in(box, gold, "o.json", '{"7": "a", "99": "b"}')
    assert outputs(run) == {"7": "a"}
    assert [(f.code, f.level) for f in run.findings] == [("unknown-outputs", "warning")]


def test_null_and_an_empty_cell_are_no_output_but_empty_json_values_are(box, gold):
    assert outputs(run_in(box, gold, "o.csv", 'id,output\n7,""\n1, \n')) == {"7": None, "1": None}
    run = run_in(box, gold, "o.json", '{"7": "", "1": [], "01": null}')
    assert outputs(run) == {"7": "", "1": [], "01": None}


@pytest.mark.parametrize(
    ("name", "content", "answer"),
    [
        ("o.json", {"7": [{"id": "d1"}], "1": [{"id": "d2"}]}, [{"id": "d1"}]),
        ("o.json", {"7": {"id": "d1", "error": "x"}}, {"id": "d1", "error": "x"}),
        ("o.json", {"7": {"output": "a", "latency": 1}}, "a"),
        ("o.json", {"model": "m", "answers": {"7": "a"}}, "a"),
        ("o.json", {"output": [{"id": 7, "output": "a"}]}, "a"),
        ("o.json", {"predictions": ["a", "b", "c"]}, "a"),
        ("o.jsonl", {"id": 7, "output": [{"id": "d1"}]}, [{"id": "d1"}]),
        ("o.json", {"id": 7, "output": [{"id": "d1"}]}, [{"id": "d1"}]),
    ],
)
def test_answers_that_look_like_rows_stay_answers(box, gold, name, content, answer):
    assert outputs(run_in(box, gold, name, as_json(content)))["7"] == answer


def test_without_an_id_the_input_is_the_key(box):
    long = "word " * 30
    gold = cases_in(box, "g.csv", f"input,expected\n{long}a,1\n{long}b,2\nshort,3\n")
    rows = [{"input": text, "output": text[-1]} for text in ("short ", long + "b", long + "a")]
    run = run_in(box, gold, "o.jsonl", rows)
    assert gold.keyed_by == "input"
    assert {case.expected: outputs(run)[case.id] for case in gold.cases} == dict(
        zip("123", "ab ", strict=True)
    )
    error = refusal(cases_in, box, "g.csv", "input,expected\nx,1\nx,2\n")
    assert 'the input "x" is already used on line 2' in str(error)


def test_outputs_with_no_id_are_joined_by_their_input(box, gold):
    run = run_in(box, gold, "o.csv", "input,output\none,c\nseven,a\n")
    assert outputs(run) == {"1": "c", "7": "a"}
    twins = cases_in(box, "g.csv", "id,input,expected\n1,x,a\n2,x,b\n")
    assert refusal(run_in, box, twins, "o.csv", "input,output\nx,a\n").code == "cannot-join"


@pytest.mark.parametrize(
    ("name", "content"),
    [("o.txt", "a\n\nc\n\n"), ("o.csv", "output\na\n\nc\n"), ("o.json", '["a", null, "c"]')],
)
def test_lines_are_joined_in_the_order_of_the_file_and_a_gap_shifts_nothing(
    box, gold, name, content
):
    run = run_in(box, gold, name, content)
    assert (outputs(run), codes(run)) == ({"7": "a", "01": None, "1": "c"}, ["joined-by-line"])


def test_lines_are_joined_only_when_their_counts_match(box):
    gold = cases_in(box, "g.txt", "a, b\nc\nd\n")
    assert (gold.keyed_by, golds(gold)) == ("line", {"1": "a, b", "2": "c", "3": "d"})
    assert outputs(run_in(box, gold, "o.txt", "x\ny\n\n")) == {"1": "x", "2": "y"}
    for content in ("x\ny\n", "w\nx\ny\nz\n"):
        assert refusal(run_in, box, gold, "o.txt", content).code == "cannot-join"


def test_a_column_that_merely_resembles_the_gold_does_not_stop_a_join_by_line(box, gold):
    assert outputs(run_in(box, gold, "o.csv", "raw,output\na,a\nb,b\nx,x\n"))["1"] == "x"


def test_excluded_rows_give_no_inline_output(box):
    content = "id,split,expected,output\n1,test,a,kept\n1,dev,a,dropped\n2,dev,b,dropped\n"
    assert outputs(cases_in(box, "g.csv", content, exclude={"split": "dev"}).inline) == {
        "1": "kept"
    }


def test_bare_values_are_outputs_only_where_no_gold_is_needed(box):
    assert cases_in(box, "g.txt", "0.5\n1\n").inline is None
    scores = cases_in(box, "g.txt", "0.5\n1\n", needs_gold=False)
    assert outputs(scores.inline) == {"1": "0.5", "2": "1"}


def test_lines_are_not_joined_against_ids_that_nobody_named(box, gold):
    error = refusal(run_in, box, gold, "o.csv", "qid,output\n1,c\n7,a\n01,b\n")
    assert 'fields = { id = "id", output_id = "qid" }' in error.remedy
    bare = cases_in(box, "g.csv", "qid,expected\nx,a\ny,b\n")
    assert refusal(run_in, box, bare, "o.csv", "qid,output\ny,b\nx,a\n").code == "cannot-join"
    assert refusal(run_in, box, bare, "o.csv", "id,output\n2,b\n1,a\n").code == "cannot-join"
    assert outputs(run_in(box, bare, "o.csv", "qid,output\nx,a\ny,b\n")) == {"1": "a", "2": "b"}


def test_a_missing_column_lists_the_columns_and_the_line_that_mends_it(box, gold):
    error = refusal(run_in, box, gold, "o.csv", "id,model,pred_label\n7,m,a\n")
    assert (error.code, error.details) == (
        "missing-column",
        ("Columns found: id, model, pred_label.",),
    )
    assert 'fields = { output = "pred_label" }' in error.remedy
    assert (
        '{ expected = "expected" }'
        in refusal(cases_in, box, "g.csv", GOLD, expected="expcted").remedy
    )
    assert 'no column "key"' in str(refusal(cases_in, box, "g.csv", GOLD, id="key"))
    assert 'no column "input"' in str(refusal(cases_in, box, "g.txt", "a\n", needs_input=True))


def test_fields_reach_into_json_and_make_composites(box):
    row = {"doc": "a|b", "n": 1, "q": {"Text": "hi"}, "gold": '{"labels": ["x", "y"]}', "Since": 2}
    rows = [row, row | {"doc": "a", "n": "b|1"}]
    fields = {"id": ["doc", "n"], "input": ["q.text", "n"], "expected": "gold.labels.-1"}
    gold = cases_in(box, "g.jsonl", rows, columns=["q.text"], **fields)
    case = gold.cases[0]
    assert [case.id for case in gold.cases] == ["a\\|b|1", "a|b\\|1"]
    assert (case.input, case.expected) == ({"q.text": "hi", "n": 1}, "y")
    assert (case.fields["q.text"], case.fields["since"]) == ("hi", 2)


def test_gold_columns_make_up_the_gold(box):
    gold = cases_in(box, "g.csv", "id,Must,never\n1,a,\n2,,\n", gold_columns=("must", "never", "x"))
    assert golds(gold) == {"1": {"must": "a"}, "2": None}


def test_excluded_rows_are_counted_and_their_outputs_are_not_unknown(box):
    content = "id,expected\n1,a\n2,NA\n3,b\n2,na\n"
    gold = cases_in(box, "g.csv", content, exclude={"expected": ["na"]})
    assert (golds(gold), gold.excluded) == ({"1": "a", "3": "b"}, ["2"])
    run = run_in(box, gold, "o.csv", "id,output\n1,a\n2,x\n2,y\n")
    assert (outputs(run), codes(run)) == ({"1": "a"}, [])
    assert outputs(run_in(box, gold, "o.txt", "a\nx\nb\ny\n")) == {"1": "a", "3": "b"}
    assert outputs(run_in(box, gold, "o.txt", "a\nb\n")) == {"1": "a", "3": "b"}
    assert (
        refusal(cases_in, box, "g.csv", content, exclude={"lable": "na"}).code == "missing-column"
    )
    assert refusal(cases_in, box, "g.csv", content, exclude={"id": [1, 2, 3]}).code == "no-cases"


def test_trials_are_gathered_in_order(box):
    content = "id,try,expected,output\na,10,x,late\nb,2,y,only\na,2,x,early\n"
    records = cases_in(box, "g.csv", content, trial="try").inline.records
    assert {key: [r.output for r in trials] for key, trials in records.items()} == {
        "a": ["early", "late"],
        "b": ["only"],
    }
    assert "with trial 2" in str(
        refusal(cases_in, box, "g.csv", content + "b,2,y,z\n", trial="try")
    )
    assert "another expected" in str(
        refusal(cases_in, box, "g.csv", content + "b,3,z,z\n", trial="try")
    )
    assert refusal(cases_in, box, "g.csv", content, trial="run").code == "missing-column"


def test_only_the_outputs_need_the_trial_column(box):
    gold = cases_in(box, "g.csv", GOLD, trial="try", exclude={"id": "1"})
    run = run_in(box, gold, "o.csv", "id,try,output\n7,1,a\n7,2,b\n", trial="try")
    assert [record.output for record in run.records["7"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("row", "output", "error", "found"),
    [
        ({"error": "timed out"}, None, "timed out", []),
        ({"output": "", "error": {"message": "HTTP 500"}}, None, "HTTP 500", []),
        ({"output": None, "error": True}, None, "the outputs file marks it as an error", []),
        ({"output": "a", "error": "None"}, "a", None, []),
        ({"output": "a", "error": 0.25}, "a", None, []),
        ({"output": "a", "error": "wanted b"}, "a", None, ["error-beside-output"]),
    ],
)
def test_an_error_column_makes_an_errored_record(box, gold, row, output, error, found):
    run = run_in(box, gold, "o.jsonl", [{"id": 7, **row}])
    assert (run.records["7"][0].output, run.records["7"][0].error, codes(run)) == (
        output,
        error,
        found,
    )


def test_an_error_column_that_is_the_input_is_not_an_error(box):
    gold = cases_in(box, "g.csv", "id,error,expected,output\n1,disk full,io,\n", input="error")
    assert gold.inline.records["1"][0].error is None


def test_usage_and_slice_columns_of_the_outputs_are_kept(box, gold):
    content = "id;output;Latency (ms);latency_ms;cost;total_tokens;Model\n7;a;1;250;0,002;30;m\n"
    (record,) = run_in(box, gold, "o.csv", content, columns=["model", "input"]).records["7"]
    assert (record.latency, record.cost, record.tokens) == (0.25, 0.002, 30)
    assert record.extra == {"fields": {"model": "m"}}
