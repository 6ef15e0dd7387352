"""What holds for every registered grader. A new grader needs a sample here."""

import contextlib
import json
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.graders.registry import BUILT_IN
from floorline.model.cases import Case
from support.grading import graded_as, grader, minilm_folder, value_of

SOURCE = "Acme Ltd pays $5 on 1 March 2024."
REVIEW = {
    "expectedStatus": "fail",
    "issueCount": {"min": 2, "max": 3},
    "severities": {"error": {"min": 1, "max": 1}},
    "mustMention": ["layer"],
    "mustNotMention": ["nothing"],
}
RUBRIC = {
    "citations": ["art_5", "art_9"],
    "phrases": ["thirty days"],
    "verdict": "allowed",
    "zero_if_missing": ["art_2"],
    "forbidden_citations": ["art_5a"],
    "forbidden_phrases": ["always"],
}
FACTS = {"dates": ["1 March 2024"], "parties": ["Acme"], "amounts": ["$5"], "terms": ["3 years"]}

# For each grader: its options, and the gold of each case of a small suite.
SAMPLES = {
    "exact": ({}, ["Oslo", 7, {"a": [1]}]),
    "label": ({}, ["billing", "bug"]),
    "value": ({}, [None]),
    "ranking": ({}, [["a", "b"], {"a": 2, "b": 0, "c": 1}]),
    "number": ({"tolerance": 0.5, "relative": 0.1, "find": "last"}, [17, "-1,234.5", "1/3", 0]),
    "qa": ({}, [["Denver Broncos", "Broncos"], [], "A", "北京"]),
    "checks": (
        {"lacks": "refund"},
        [None, {"contains": "sorry", "max_length": 30}, {"schema": {"required": ["id"]}}],
    ),
    "similarity": ({}, ["The parcel arrives on Monday."]),
    "rubric": ({}, [RUBRIC, *({key: gold} for key, gold in RUBRIC.items())]),
    "extraction": ({}, [FACTS, {"dates": []}]),
    "anchoring": ({}, [None, {"dates": []}]),
    "verdict": ({}, [REVIEW, *({key: gold} for key, gold in REVIEW.items())]),
    "skill_gate": ({}, [{"expectedGates": ["A"], "expectedLayers": ["unit"], "mustMention": "x"}]),
    "probability": ({}, [1, 0, 0]),
    "regression": ({}, [1.5, "-20", 0]),
    "multilabel": ({}, [["a", "b"], "c", []]),
    "spans": ({}, [["B-PER", "I-PER", "O"], [{"start": 0, "end": 4, "label": "ORG"}], ["O"]]),
    "text": ({}, ["the parcel arrives on Monday", ["it is here now", "it came"]]),
    "sql": ({"database": "shop.db"}, ["SELECT 1"]),
    "code": ({}, ["assert add(1, 2) == 3"]),
    "scores": ({}, [None]),
    "judge": ({"model": "openai:any", "criteria": ["It is polite."]}, ["Thank you."]),
    "integration": ({}, [{"test_commands": ["make test", "make lint"]}]),
    "trajectory": ({"forbidden": ["delete"]}, [{"calls": ["lookup", "reply"]}]),
    "choreography": ({"required": ["plan", "review"]}, [None]),
}

WORDS = [
    *("citations", "text", "verdict", "status", "issues", "summary", "severity", "message"),
    *("gates", "layers", "report", "dates", "parties", "amounts", "value", "value_minor"),
    *("currency", "quote", "span", "start", "end", "id", "answer", "agents", "score", "tests"),
    *("event", "phase", "role", "content", "tool_calls", "name", "type", "Acme", "a", "17"),
]
TEXTS = st.sampled_from(WORDS) | st.text(max_size=12)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=10,
)
CRASHED = "the grader raised"


@pytest.fixture(scope="module", params=BUILT_IN)
def suite(request, tmp_path_factory):
    assert request.param in SAMPLES, f"give the grader {request.param} a sample"
    if request.param == "similarity":
        minilm_folder()
    options, golds = SAMPLES[request.param]
    cases = [Case(f"c{n}", SOURCE, gold) for n, gold in enumerate(golds)]
    root = tmp_path_factory.mktemp(request.param)
    with contextlib.closing(sqlite3.connect(root / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    return grader(request.param, root, **options).prepare(cases), cases


def test_ideal_outputs_are_perfect(suite):
    prepared, cases = suite
    grades = [graded_as(prepared, case, prepared.ideal(case)) for case in cases]
    assert [(grade.score, grade.ok) for grade in grades] == [(1, True)] * len(cases), grades
    for name in prepared.metrics():
        metric = prepared.metric(name)
        best = (metric.scale or (0, 1))[not metric.lower_is_better]
        assert value_of(prepared, name, grades) == pytest.approx(best, abs=1e-9), name


def test_each_corrupt_output_is_worse_and_says_why(suite):
    prepared, cases = suite
    for case in cases:
        assert prepared.corrupt(case), case
        for output in prepared.corrupt(case):
            grade = graded_as(prepared, case, output)
            assert grade.state == "scored" and grade.score < 1, (case, output, grade)
            assert grade.reason and not grade.ok, (case, output, grade)


def test_a_missing_output_earns_nothing(suite):
    prepared, cases = suite
    assert {prepared.missing(case).score for case in cases} == {0}


@given(output=JSON)
def test_no_output_crashes_a_grader_or_scores_out_of_range(suite, output):
    prepared, cases = suite
    for case in cases[:3]:
        for form in (output, f"So:\n```json\n{json.dumps(output)}\n```"):
            grade = graded_as(prepared, case, form)
            assert CRASHED not in grade.reason
            assert grade.state != "scored" or 0 <= grade.score <= 1
            json.dumps(grade.details, allow_nan=False)
