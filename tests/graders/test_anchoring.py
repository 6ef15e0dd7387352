import pytest

from floorline.model.cases import Case
from support.grading import graded, graded_as, grader, value_of

TEXT = "Acme Ltd shall pay\n$1,200.50 by 1 March 2024, to “Børge”."


@pytest.mark.parametrize(
    ("fact", "stands"),
    [
        ({"value": "x", "quote": "shall pay $1,200.50"}, True),
        ({"value": "x", "quote": '"BØRGE"'}, True),
        ({"value": "x", "quote": "shall not pay"}, False),
        ({"value": "x", "quote": " "}, False),
        ({"value": "x", "quote": 1}, False),
        ({"value": "x", "span": "Acme Ltd"}, True),
        ({"value": "acme", "span": [0, 8]}, True),
        ({"value": "acme", "start": 9, "end": 18}, False),
        ({"value": "2024-03-01", "span": {"start": 29, "end": 45}}, True),
        ({"value": "2024-03-02", "span": [29, 45]}, False),
        ({"value_minor": 120050, "currency": "USD", "span": [15, 28]}, True),
        ({"value": "x", "quote": "Acme", "span": [0, 4]}, True),
        ({"value": "x", "quote": "Acme", "span": [5, 9]}, False),
        ({"value": "Acme", "span": [0, 999]}, False),
        ({"value": "Acme", "span": [-57, 4]}, False),
        ({"value": "Acme", "span": [4, 4]}, False),
        ({"quote": "Acme"}, True),
    ],
)
def test_one_claim(fact, stands):
    grade = graded("anchoring", None, {"facts": [fact]}, input=TEXT)
    assert grade.score == stands
    assert stands or grade.reason


def test_the_share_by_case_and_pooled():
    true, false = {"value": "a", "quote": "Acme"}, {"value": "b", "quote": "Zenith"}
    outputs = [{"parties": [true, true, false, "flat"], "dates": [true]}, {"parties": ["flat"]}]
    grades = [graded("anchoring", None, output, input=TEXT) for output in outputs]
    assert [grade.score for grade in grades] == [0.75, 0]
    assert value_of(grader("anchoring"), "anchored", grades) == 0.6
    assert graded("anchoring", None, outputs[0], input=TEXT, require=True).score == 0.6


def test_silence_is_right_only_where_the_gold_has_no_fact():
    assert graded("anchoring", {"dates": []}, {}, input=TEXT).ok
    assert graded("anchoring", {"dates": ["2024"]}, {}, input=TEXT).score == 0


def test_exact_matching():
    output = {"facts": [{"value": "x", "quote": "acme"}]}
    assert graded("anchoring", None, output, input=TEXT, exact=True).score == 0


def test_where_the_source_is(box):
    box.write("docs/a.txt", TEXT)
    box.write("secret.txt", TEXT)
    output = {"facts": [{"value": "x", "quote": "Acme"}]}
    assert graded("anchoring", None, output, input={"document": TEXT}).ok
    assert graded_as(
        grader("anchoring", source="body"), Case("c", 1, None, {"body": TEXT}), output
    ).ok
    files = grader("anchoring", root=box.root, folder="docs")
    assert graded_as(files, Case("c", "a.txt"), output).ok
    assert files.gold(Case("c", "a.txt"))["source"] == TEXT
    for name in ("b.txt", "../secret.txt", None):
        assert graded_as(files, Case("c", name), output).state == "unscorable"
