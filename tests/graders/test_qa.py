import pytest

from floorline.model.cases import Case
from support.grading import graded, grader


@pytest.mark.parametrize(
    ("gold", "output", "f1", "exact"),
    [
        (["Denver Broncos", "Broncos"], "the broncos!", 1, True),
        ('["Denver Broncos", "Broncos"]', "Broncos", 1, True),
        ({"text": ["Oslo"], "answer_start": [3]}, "Oslo", 1, True),
        ({"answers": [{"text": "Oslo"}]}, 'Sure: {"answer": "Oslo"}', 1, True),
        ("Santa Clara, California", "Santa Clara", 0.8, False),
        ("Oslo", "", 0, False),
        ("Oslo", ["Oslo", "Bergen"], 0, False),
        (1973, "1973", 1, True),
        ("café", "cafe\u0301", 1, True),
        ("北京大学", "北京", 2 / 3, False),
        ("“Oslo”", "Oslo", 0, False),
        ([], "", 1, True),
        ([], {"answer": None}, 1, True),
        ("[]", "Oslo", 0, False),
        ("A", "a.", 1, True),
        ("A", "the", 0, False),
        ([".", "Oslo"], "", 0, False),
    ],
)
def test_scores(gold, output, f1, exact):
    grade = graded("qa", gold, output)
    assert (grade.score, grade.ok) == (pytest.approx(f1), exact)
    assert grade.ok or grade.reason


def test_invisible_gold_still_has_wrong_answers():
    assert grader("qa").corrupt(Case("c", None, "\u00ad"))


def test_a_phrase_can_stand_for_no_answer():
    assert graded("qa", [], "Unanswerable.", abstain="unanswerable").ok
    assert graded("qa", "no entry", "No answer", abstain=["no answer"]).score == 0


@pytest.mark.parametrize("gold", ["", None, {"anwsers": ["x"]}, [["x"]]])
def test_gold_that_asserts_nothing(gold):
    assert graded("qa", gold, "").state == "unscorable"


@pytest.mark.parametrize(
    ("output", "ok"), [('So:\n```json\n"Oslo"\n```', True), ("Oslo\n```\nx = 1\n```", False)]
)
def test_a_json_text_in_a_code_fence_is_the_answer(output, ok):
    assert graded("qa", ["Oslo"], output).ok is ok
