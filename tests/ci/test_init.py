import json
import os
import tomllib

import pytest
from jsonschema import validate

import floorline
from floorline.tools.init.workflows import installed_from, requirement, source_of
from support.router import add_router

SOURCE = "git+https://example.invalid/floorline@v1"


def init(box, **options):
    return floorline.init(box.root, **{"source": SOURCE} | options)


def only_suite(box):
    [suite] = tomllib.loads(box.read("floorline.toml"))["suites"].values()
    return suite


def contents(box):
    return {path: path.read_bytes() for path in box.root.rglob("*") if path.is_file()}


def test_with_no_data_the_starter_passes_and_can_fail(box):
    printed = box.cli("init").expect(0).out
    assert printed.index("floorline calibrate") < printed.index("floorline gate")
    assert 'check "floorline" required' in printed
    assert "CODEOWNERS" in printed
    schema = box.read("floorline.toml").split("\n")[0].removeprefix("#:schema ")
    validate(tomllib.loads(box.read("floorline.toml")), json.loads(box.read(schema)))
    box.cli("calibrate").expect(0)
    box.cli("gate").expect(0)
    box.edit("evals/starter.py", '"parcel", ', "")
    assert "below-floor" in box.json("gate").expect(1).codes


def rows(header, line, count=6):
    return "\n".join([header, *(line.format(n=n, half=n % 2) for n in range(count)), ""])


@pytest.mark.parametrize(
    ("name", "content", "fields", "grader"),
    [
        ("a.csv", rows("id,input,expected", "{n},q{n},c{half}"), None, "label"),
        ("a.csv", rows("ID; Input ;EXPECTED", "{n};q{n};c{n}"), None, "exact"),
        (
            "My Gold (v2).csv",
            "\ufeffExport of March\n\n" + rows("Ticket ID,Message,Label", "t{n},q{n},c{half}"),
            {"id": "Ticket ID", "input": "Message", "expected": "Label"},
            "label",
        ),
        (
            "a.csv",
            rows("user_id,question,answer", "u{half},q{n},{n}.5"),
            {"input": "question", "expected": "answer"},
            "number",
        ),
        (
            "a.tsv",
            rows("Frage\tgold", "q{n}\tit is at the {n}th door"),
            {"input": "Frage", "expected": "gold"},
            "qa",
        ),
        (
            "a.jsonl",
            [{"qid": 1, "query": "q", "relevant": ["d1", "d2"]}],
            {"id": "qid", "input": "query", "expected": "relevant"},
            "ranking",
        ),
        ("a.jsonl", [{"input": "q", "expected": {"citations": ["a"]}}], None, "rubric"),
        ("a.jsonl", [{"input": "q", "expected": {"expected_status": "fail"}}], None, "verdict"),
        ("a.jsonl", [{"input": "q", "expected": {"parties": ["a"]}}], None, "extraction"),
        ("a.jsonl", [{"input": "q", "expected": {"colour": "red"}}], None, "exact"),
    ],
)
def test_the_columns_and_the_grader_are_guessed(box, name, content, fields, grader):
    box.write(name, content)
    init(box, cases=name, target="app:answer", ci="none")
    suite = only_suite(box)
    assert (suite["cases"], suite.get("fields"), suite["grader"]) == (name, fields, grader)


def test_flags_outrank_guesses_and_a_file_with_outputs_needs_no_target(box):
    box.write("a.csv", rows("text,label,final,prediction,channel", "q{n},x,c{half},c0,m{half}"))
    init(box, cases="a.csv", grader="exact", fields={"expected": "final"}, ci="none")
    assert only_suite(box) == {
        "cases": "a.csv",
        "fields": {"input": "text", "expected": "final", "output": "prediction"},
        "grader": "exact",
    }
    assert '# slices = ["channel"]' in box.read("floorline.toml")


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"cases": "tickets.csv"}, "no-target"),
        ({"target": "a:b"}, "bad-init"),
        ({"ci": "jenkins"}, "bad-init"),
        ({"cases": "tickets.csv", "target": "a:b", "command": "cat"}, "bad-init"),
        ({"cases": "tickets.csv", "target": "a:b", "fields": {"inptu": "x"}}, "bad-init"),
        ({"cases": "tickets.csv", "target": "a:b", "grader": "lable"}, "bad-grader"),
        ({"cases": "odd.csv", "target": "a:b"}, "missing-column"),
        ({"source": "floorline"}, "bad-source"),
        ({"source": "./${{ secrets.KEY }}"}, "bad-source"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(box, options, code):
    add_router(box)
    box.write("odd.csv", "a,b,c\n1,2,3\n")
    before = contents(box)
    with pytest.raises(floorline.FloorlineError) as raised:
        init(box, **options)
    assert (raised.value.code, contents(box)) == (code, before)


def test_it_never_overwrites(box):
    add_router(box)
    box.write(".github/workflows/floorline.yml", "mine")
    report = init(box, cases="tickets.csv", command="cat")
    assert "file-kept" in [finding.code for finding in report.findings]
    assert box.read(".github/workflows/floorline.yml") == "mine"
    before = contents(box)
    assert init(box).wrote == []
    with pytest.raises(floorline.UsageError, match="exists already"):
        init(box, cases="tickets.csv", target="other:route")
    assert contents(box) == before


def test_the_starter_does_not_adopt_a_file_of_the_users(box):
    box.write("evals/starter.csv", "mine")
    with pytest.raises(floorline.UsageError, match=r"starter\.csv: exists already"):
        init(box)
    assert not (box / "floorline.toml").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_it_asks(box):
    add_router(box)
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"tickets.csv\nrouter:route\n\n")
    result = box.cli("init", "--ci", "none", stdin=terminal).expect(0)
    os.close(keyboard)
    os.close(terminal)
    assert "The grader [label]" in result.err
    assert only_suite(box)["target"] == {"python": "router:route"}


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ("https://h.invalid/o/f@v1", "floorline[openai] @ git+https://h.invalid/o/f@v1"),
        ("git+https://me:pw@h.invalid/f", "floorline[openai] @ git+https://h.invalid/f"),
        ("git@h.invalid:o/f.git", "floorline[openai] @ git+ssh://git@h.invalid/o/f.git"),
        ("floorline @ https://h.invalid/f.whl", "floorline[openai] @ https://h.invalid/f.whl"),
        ("vendor/floorline", "./vendor/floorline[openai]"),
    ],
)
def test_an_install_line_has_a_path_or_a_url_and_no_password(box, monkeypatch, given, line):
    monkeypatch.chdir(box.root)
    assert requirement(source_of(given, box.root.resolve()), ["openai"]) == line


def test_the_default_source_is_where_this_copy_came_from(box):
    from_git = {"url": "https://h.invalid/f", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert installed_from(from_git) == "git+https://h.invalid/f@abc"
    assert installed_from({"url": (box / "a b").as_uri(), "dir_info": {}}) == str(box / "a b")
    with pytest.raises(floorline.UsageError, match="cannot tell where"):
        installed_from({})
    for source in ("/opt/f", "git+file:///opt/f", SOURCE):
        codes = [finding.code for finding in init(box, source=source).findings]
        assert ("local-source" in codes) == (source != SOURCE)


def test_recorded_outputs_are_not_sent_to_calibrate_which_would_refuse_them(box):
    box.write("a.csv", "id,expected,output\n1,a,a\n")
    [_, advice] = init(box, cases="a.csv", ci="none").findings
    assert [line.split()[1] for line in advice.details] == ["run", "gate"]
    assert "evals/floors.toml" in advice.details[0]
