"""The same cases give the same result in every format, however the file was saved."""

import datetime
import gzip
import json

import pytest

from floorline.formats.yamls import parse_yaml
from floorline.project.gold import load_cases
from floorline.project.outputs import load_outputs
from support.loading import (
    as_json,
    cases_in,
    codes,
    golds,
    layout_of,
    outputs,
    parquet,
    refusal,
    run_in,
    workbook,
)

HEADER = ["id", "input", "expected"]
CELLS = [["1", "1,5 kg de café", "Größe"], ["2", 'say "hi"', "ok"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in CELLS]
CSV = 'id,input,expected\n1,"1,5 kg de café",Größe\n2,"say ""hi""",ok\n'
SEMICOLONS = 'id;input;expected\n1;1,5 kg de café;Größe\n2;"say ""hi""";ok\n'
TSV = 'id\tinput\texpected\n1\t1,5 kg de café\tGröße\n2\tsay "hi"\tok\n'
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
YAML = """\
- {id: 1, input: "1,5 kg de café", expected: Größe}
- id: 2
  input: say "hi"
  expected: ok
"""

SAVED = {
    "plain.csv": CSV,
    "bom-crlf.csv": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "cr.csv": CSV.replace("\n", "\r"),
    "cr-cr-lf.csv": CSV.replace("\n", "\r\r\n"),
    "utf-16.csv": TSV.encode("utf-16"),
    "utf-16-no-mark.csv": CSV.encode("utf-16-be"),
    "utf-32.csv": CSV.encode("utf-32"),
    "windows-1252.csv": SEMICOLONS.encode("cp1252"),
    "mac-roman.csv": CSV.encode("mac_roman"),
    "semicolons.csv": SEMICOLONS,
    "pipes.csv": SEMICOLONS.replace(";", "|"),
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": "Gold set, March,\nexported by the team\n\n" + CSV,
    "title-with-a-name.csv": "Input,,\n" + CSV,
    "blank-rows.csv": CSV.replace("\n2", "\n,,\n\n  \n2") + "\n,,\n",
    "header-case.csv": CSV.replace("id,input,expected", " ID ,Input,EXPECTED\u00a0"),
    "spaces.csv": 'id, input, expected\n1, "1,5 kg de café", Größe\n2, "say ""hi""", ok\n',
    "trailing-separator.csv": CSV.replace("\n", ",\n"),
    "joined-with-cat.csv": CSV.replace("\n2", "\n\ufeffid,input,expected\n2"),
    "float-ids.csv": CSV.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "UPPER.CSV": CSV,
    "table.txt": TSV,
    "table.tsv": TSV,
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "plain.jsonl": JSONL,
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\r\n\r\n"),
    "pretty.jsonl": "\n".join(map(as_json, ROWS)),
    "really-a-list.jsonl": json.dumps(ROWS),
    "utf-16.jsonl": JSONL.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "no-suffix": JSONL,
    "list.json": as_json(ROWS),
    "really-lines.json": JSONL,
    "inside.json": as_json({"meta": {"labels": ["a"]}, "data": {"cases": ROWS}}),
    "by-id.json": as_json({id: {"input": text, "expected": gold} for id, text, gold in CELLS}),
    "by-column.json": as_json({name: [row[name] for row in ROWS] for name in HEADER}),
    "pandas.json": as_json({name: {"0": ROWS[0][name], "1": ROWS[1][name]} for name in HEADER}),
    "split.json": as_json({"columns": HEADER, "index": [0, 1], "data": CELLS}),
    "grid.json": as_json([HEADER, *CELLS]),
    "list.yaml": YAML,
    "inside.yml": "# gold\nversion: 2\ncases:\n" + YAML,
    "documents.yaml": "".join(f"---\n{json.dumps(row)}\n" for row in ROWS),
    "book.xlsx": lambda: workbook(
        Notes=[["Read me"]], Gold=[["Gold set"], [], HEADER, [1, *CELLS[0][1:]], [], CELLS[1]]
    ),
    "columns.parquet": lambda: parquet(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_cases(box, name):
    gold = cases_in(box, name, SAVED[name]() if callable(SAVED[name]) else SAVED[name])
    assert [[case.id, case.input, case.expected] for case in gold.cases] == CELLS
    is_unicode = name not in ("windows-1252.csv", "mac-roman.csv")
    assert codes(gold) == ([] if is_unicode else ["assumed-encoding"])


@pytest.mark.parametrize(
    ("name", "content", "code", "line", "words"),
    [
        ("a.csv", "id,expected\n", "no-cases", None, "empty"),
        ("a.csv", "", "no-cases", None, "empty"),
        ("a.json", '{"cases": []}', "no-cases", None, "empty"),
        ("a.csv", "id,input,expected\na,1,5 kg,ok\n", "malformed-file", 2, "4 cells"),
        ("a.csv", 'id,expected\na,x\nb,"open\nc,y\n', "malformed-file", 3, "not closed"),
        ("a.csv", 'id, expected\na, "open\nc, y\n', "malformed-file", 2, "not closed"),
        ("a.csv", "id,expected,expected\na,x,y\n", "malformed-file", 1, "two columns"),
        ("a.csv", "id,expected\n<<<<<<< HEAD\na,x\n", "malformed-file", 2, "merge conflict"),
        ("a.csv", "id,Expected,EXPECTED\na,x,y\n", "ambiguous-column", None, "Expected, EXP"),
        ("a.csv", "id,expected\na,x\n,y\n", "missing-id", 3, "no id"),
        ("a.jsonl", '{"id": 1}\n{"id": 2, "id": 3}\n', "duplicate-id", 2, "already used"),
        ("a.jsonl", '{"id": "a:b", "expected": {"x": 1, "x": 2}}\n', "duplicate-id", 1, '"x"'),
        ("a.jsonl", '{"id": 1, "id": "\\u003a"}\n', "duplicate-id", 1, "already used"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "unreadable-file", None, "not a text"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "unreadable-file", None, "LFS"),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "unreadable-file", None, "gzip"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "unreadable-file", None, "Office"),
        ("a.jsonl", '{"id": 1}\n{"id": 2\n{"id": 3}\n', "malformed-file", 2, "not valid JSON"),
        ("a.jsonl", '{"id": 1}\n{"id": 2, "exp', "malformed-file", 2, "not valid JSON"),
        ("a.jsonl", '{"id": 1}\n7\n', "malformed-file", 2, "not an object"),
        ("a.json", '{"dev": [{"id": 1}], "test": [{"id": 2}]}', "which-rows", None, "2 lists"),
        ("a.json", "7", "malformed-file", None, "single value"),
        ("a.yaml", "- id: 1\n\texpected: x\n", "malformed-file", 2, "not valid YAML"),
        ("a.yaml", "- &a [*a]\n", "malformed-file", 1, "anchor"),
        ("a.yaml", "- !!python/object:a.B {}\n", "malformed-file", 1, "Python object"),
        ("a.qrels", "1 0 a 1\n1 0 b\n", "malformed-file", 2, "query 0 document grade"),
        ("a.qrels", "1 0 a 1\n1 0 b 1\n1 0 a 2\n", "duplicate-id", 3, "line 1"),
        ("a.run", "1 Q0 a 1 0.5 bm25\n", "malformed-file", None, "a TREC run"),
        ("a.xml", "<html/>", "malformed-file", 1, "not JUnit"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(box, name, content, code, line, words):
    error = refusal(cases_in, box, name, content)
    assert (error.code, error.file, error.line) == (code, name, line)
    assert words in str(error)


def test_a_missing_file_is_named_without_an_absolute_path(box):
    error = refusal(load_cases, box / "evals/gone.csv", layout_of(box))
    assert (error.code, str(error)) == ("file-not-found", "evals/gone.csv: there is no such file")


def test_cells_stay_text(box):
    gold = cases_in(box, "a.csv", "id,expected\n01,NA\n1,007\n2,null\n3,1e3\n4, \n")
    assert golds(gold) == {"01": "NA", "1": "007", "2": "null", "3": "1e3", "4": None}


@pytest.mark.parametrize(
    ("cell", "below", "read"),
    [
        ('"Mercy" is a song', "y", '"Mercy" is a song'),
        ('"12 inches', 'a 12"', '"12 inches'),
        ('"two\nlines"', "y", "two\nlines"),
    ],
)
def test_a_quote_in_a_tsv_cell_never_swallows_a_row(box, cell, below, read):
    gold = cases_in(box, "a.tsv", f"id\texpected\na\t{cell}\nb\t{below}\n")
    assert golds(gold) == {"a": read, "b": below}


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("id,expected,note\na,x\nb,y,z\n", "short-rows"),
        ("c,z\nid,expected\na,x\nb,y\n", "rows-above-header"),
        ("id,expected,cost\na,x,1\nb,y,2\nTotal,,3\n", "summary-row"),
    ],
)
def test_whatever_is_passed_over_is_said(box, content, code):
    gold = cases_in(box, "a.csv", content)
    assert (golds(gold), codes(gold)) == ({"a": "x", "b": "y"}, [code])


def test_a_case_about_a_total_is_not_a_summary(box):
    assert golds(cases_in(box, "a.csv", "input,expected\nmax,3\nsum,6\n")) == {
        "max": "3",
        "sum": "6",
    }


def test_spreadsheet_numbers_and_dates_read_as_they_were_typed(box):
    day, rows = datetime.datetime(2024, 3, 1), [[1.0, 0.1 + 0.2], [2, True], [4, "#N/A"]]
    gold = cases_in(box, "a.xlsx", workbook(Gold=[["id", "expected"], [3, day], *rows]))
    assert golds(gold) == {"1": "0.3", "2": "true", "3": "2024-03-01", "4": None}


def test_rows_names_a_list_or_a_sheet(box):
    book = workbook(Dev=[["id", "expected"], [1, "a"]], Test=[["id", "expected"], [2, "b"]])
    document = as_json({"sets": {"dev": [ROWS[0]], "test": [{"id": 2, "expected": "b"}]}})
    assert 'rows = "Dev"' in refusal(cases_in, box, "a.xlsx", book).remedy
    assert golds(cases_in(box, "a.xlsx", book, rows="test")) == {"2": "b"}
    assert golds(cases_in(box, "a.json", document, rows="sets.test")) == {"2": "b"}
    assert refusal(cases_in, box, "a.json", document, rows="tset").code == "which-rows"
    assert refusal(cases_in, box, "a.xlsx", book, rows="tset").code == "which-rows"


def test_lists_of_objects_can_be_the_gold_of_each_key(box):
    gold = {"q1": [{"id": "a"}], "q2": [{"id": "b"}]}
    assert '"."' in refusal(cases_in, box, "a.json", as_json(gold)).remedy
    assert golds(cases_in(box, "a.json", as_json(gold), rows=".")) == gold


def test_a_linked_folder_is_read_and_a_loop_is_refused(box):
    box.write("elsewhere/b.txt", "two")
    box.write("gold/a.txt", "one")
    (box / "gold/more").symlink_to(box / "elsewhere")
    assert golds(load_cases(box / "gold", layout_of(box))) == {"a": "one", "more/b": "two"}
    (box / "gold/loop").symlink_to(box / "gold")
    assert "reached twice" in str(refusal(load_cases, box / "gold", layout_of(box)))


def test_the_outputs_need_not_have_the_list_that_rows_names(box):
    gold = cases_in(box, "a.json", as_json({"claims": ROWS}), rows="claims")
    run = run_in(box, gold, "b.yaml", "verdicts:\n- {id: 2, output: ok}\n", rows="claims")
    assert outputs(run) == {"2": "ok"}


def test_a_folder_has_one_file_a_case(box):
    box.write("gold/a.test.json", '{"total": 3, "id": "invoice-9"}')
    box.write("gold/more/b.yaml", "total: 4")
    box.write("gold/.DS_Store", b"\0\1")
    box.write("out/a.test.txt", "three\n")
    box.write("out/more/b.txt", "")
    gold = load_cases(box / "gold", layout_of(box))
    assert golds(gold) == {"a.test": {"total": 3, "id": "invoice-9"}, "more/b": {"total": 4}}
    run = load_outputs(box / "out", gold, layout_of(box))
    assert outputs(run) == {"a.test": "three", "more/b": None}
    box.write("gold/a.test.yaml", "total: 5")
    assert refusal(load_cases, box / "gold", layout_of(box)).code == "duplicate-id"


def test_a_trec_run_is_sorted_by_score_then_by_id_descending(box):
    gold = cases_in(box, "judged", "# by hand\n1 0 m 1\n1 0 z 0\n2 0 a -1\n")
    run = run_in(box, gold, "found", "1 Q0 m 1 0.5 x\n2 Q0 a 1 1 x\n1 Q0 z 2 0.5 x\n1 Q0 b 3 9 x\n")
    assert golds(gold) == {"1": {"m": 1, "z": 0}, "2": {"a": -1}}
    assert outputs(run) == {"1": ["b", "z", "m"], "2": ["a"]}
    assert "not a number" in str(refusal(run_in, box, gold, "r", "1 Q0 a 1 1 x\n1 Q0 b 2 nan x\n"))


def test_beir_judgments(box):
    gold = cases_in(box, "test.tsv", "query-id\tcorpus-id\tscore\nq1\td1\t1\nq1\td2\t2\n")
    assert golds(gold) == {"q1": {"d1": 1, "d2": 2}}


def test_yaml_keeps_what_only_looks_like_a_boolean_number_or_date():
    text = "on: [NO, yes, 007, 2024-01-02, 1e3, 1_000, true, 7, 0.5, ~, '7', !!str 8]\n"
    assert parse_yaml(text, "a").value == {
        "on": ["NO", "yes", "007", "2024-01-02", "1e3", "1_000", True, 7, 0.5, None, "7", "8"]
    }


def test_yaml_merges_and_knows_its_lines():
    value, lines = parse_yaml("base: &b {x: 1, y: 2}\nrows:\n  - <<: *b\n    y: 3\n", "a")
    assert (value["rows"], lines["rows", 0, "y"]) == ([{"x": 1, "y": 3}], 4)


@pytest.mark.parametrize("name", ["a.jsonl", "a.yaml"])
def test_half_a_surrogate_pair_cannot_reach_a_report(box, name):
    content = '{"id": 1, "expected": "cut \\ud83d, whole \\ud83d\\ude00"}\n'
    assert golds(cases_in(box, name, content)) == {"1": "cut \ufffd, whole 😀"}


def test_a_large_file_loses_nothing_to_sharing(box):
    rows = [{"id": n, "expected": f"e{n % 3}", "output": n % 2 or None} for n in range(21_000)]
    rows[-1] = {"id": "last", "expected": ["e0"], "output": 1}
    gold = cases_in(box, "a.jsonl", rows)
    assert golds(gold) == {str(row["id"]): row["expected"] for row in rows}
    assert outputs(gold.inline) == {str(row["id"]): row["output"] for row in rows}


@pytest.mark.parametrize("text", ["çà et là", "äöü", "5 m³/h", "¿Qué? ¡Sí!", "þú á að"])
def test_unusual_western_text_is_still_windows_1252(box, text):
    gold = cases_in(box, "a.csv", f"id,expected\na,{text}\n".encode("cp1252"))
    assert golds(gold) == {"a": text}
