import json

import pytest

from floorline.errors import DataError, UsageError
from floorline.model.cases import Case
from support.grading import graded, graded_as, grader, value_of

GOLD = {"citations": ["art_5", "art_9"], "phrases": ["Thirty days"], "verdict": "allowed"}
RIGHT = {"citations": ["art_9", "art_5"], "text": "Within THIRTY\ndays.", "verdict": "Allowed"}


@pytest.mark.parametrize(
    ("change", "score"),
    [
        ({}, 1),
        ({"citations": ["art_5a", "art_9"]}, 0.75),
        ({"citations": "art_5, art_9"}, 1),
        ({"citations": "see art_5.1 and art_9."}, 0.75),
        ({"citations": [{"id": "art_5", "title": "art_9"}]}, 0.75),
        ({"text": "soon", "question": "thirty days?"}, 0.75),
        ({"verdict": "not allowed"}, 0.75),
        ({"citations": [], "verdict": None}, 0.25),
    ],
)
def test_the_weighted_score(change, score):
    assert graded("rubric", GOLD, RIGHT | change).score == score
    assert graded("rubric", GOLD, f"```json\n{json.dumps(RIGHT | change)}\n```").score == score


def test_each_case_says_what_was_lost():
    grade = graded("rubric", GOLD, {"citations": ["art_5"], "text": "x", "verdict": "no"})
    lost = {"missing_citations": ["art_9"], "missing_phrases": ["Thirty days"], "zeroed": False}
    assert grade.details == lost
    assert "art_9" in grade.reason and "allowed" in grade.reason
    assert value_of(grader("rubric"), "score[citations]", [grade]) == 0.5


def test_a_part_with_no_gold_gives_up_its_weight():
    gold = {"citations": ["art_5"], "verdict": False}
    assert graded("rubric", gold, RIGHT).score == pytest.approx(2 / 3)
    assert graded("rubric", gold, RIGHT, weights={"verdict": 1.5}).score == 0.25
    assert graded("rubric", gold, RIGHT | {"verdict": False}).ok
    assert "score[phrases]" not in grader("rubric").prepare([Case("c", None, gold)]).metrics()


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ({"zero_if_missing": ["art_2"]}, {}),
        ({"zero_if_missing": True}, {"citations": ["art_5"]}),
        ({"zero_if_missing": ["thirty days"]}, {"text": "soon"}),
        ({"forbidden_citations": "art_1; art_2"}, {"citations": ["art_5", "art_9", "ART_2"]}),
        ({"forbiddenPhrases": ["within"]}, {}),
    ],
)
def test_a_hard_rule_zeroes_the_case(rule, change):
    grade = graded("rubric", GOLD | rule, RIGHT | change)
    assert (grade.score, grade.details["zeroed"]) == (0, True)


def test_fields_can_be_remapped():
    output = {"sources": [{"ref": "art_5"}], "a": {"b": "thirty days [art_9]"}, "ok": "allowed"}
    paths = {"citations": ["sources.ref", "a.b"], "text": ["note", "a.b"], "verdict": "ok"}
    assert graded("rubric", GOLD, output, **paths).ok


@pytest.mark.parametrize("output", ["", "art_5 art_9 thirty days allowed", {}, [], {"text": ""}])
def test_the_wrong_shape_loses_even_when_the_gold_only_forbids(output):
    assert graded("rubric", GOLD, output).score == 0
    assert graded("rubric", {"forbidden_phrases": ["never"]}, output).score == 0


@pytest.mark.parametrize(
    ("gold", "reason"),
    [
        ({}, "asserts nothing"),
        ({"citations": [], "notes": "to do"}, "asserts nothing"),
        (GOLD | {"forbiden_phrases": ["x"]}, 'Did you mean "forbidden_phrases"'),
        (GOLD | {"phrases": [" "]}, "not text to search for"),
        (GOLD | {"forbidden_phrases": '["a", "b'}, "does not parse"),
        (GOLD | {"forbidden_citations": ["art_5"]}, "needs and forbids"),
        (GOLD | {"Verdict": "banned"}, "twice"),
        ("allowed", "not an object"),
    ],
)
def test_bad_gold(gold, reason):
    grade = graded("rubric", gold, RIGHT)
    assert grade.state == "unscorable" and reason in grade.reason


@pytest.mark.parametrize(
    "row",
    [
        GOLD | {"forbiden_phrases": "x"},
        {"expected": GOLD, "forbidden_phrases": "x"},
    ],
)
def test_a_rule_in_a_column_that_is_not_read_is_refused(row):
    with pytest.raises(DataError, match="would assert nothing"):
        grader("rubric").prepare([Case("c", "q", GOLD, row)])


def test_an_unrelated_column_is_left_alone():
    case = Case("c", "q", {"phrases": ["days"]}, {"expected": {}, "verdict": "no", "topic": "x"})
    assert graded_as(grader("rubric").prepare([case]), case, RIGHT).ok


@pytest.mark.parametrize(
    "options",
    [
        {"weights": {"citation": 1}},
        {"weights": {"verdict": -1}},
        {"weights": {"citations": 0, "phrases": 0, "verdict": 0}},
        {"text": []},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError):
        grader("rubric", **options)
