"""Cells that look like lists or several answers, and the notes on a likely misreading."""

import pytest

import floorline
from floorline.model.cases import Case
from support.grading import graded, graded_as, grader


def notes(box, pairs, grader, **options):
    rows = [{"id": n, "expected": gold, "output": said} for n, (gold, said) in enumerate(pairs)]
    report = floorline.score(
        box.write("c.jsonl", rows), grader=grader, options=options, strict=True
    )
    assert report.exit_code == 0
    return {finding.code: finding for finding in report.findings}


def test_a_perfect_zero_sets_one_gold_beside_one_output(box):
    note = notes(box, [("A", "Paris"), ("B", "Rome")], "exact")["all-zero"]
    assert '"A"' in note.details[0] and '"Paris"' in note.details[1]
    assert not notes(box, [("A", "Paris"), ("B", "B")], "exact")


def test_several_matches_of_extract(box):
    pairs = [("A", "Answer: A. No, Answer: B"), ("A", "Answer: A, yes, Answer: A")]
    assert notes(box, pairs, "exact", extract=r"Answer: (\w)")["several-matches"].cases == ["0"]
    assert not notes(box, pairs, "exact", extract=r"Answer: (\w)", extract_match="first")


def test_qa_says_when_a_sign_or_a_point_was_dropped(box):
    pairs = [("5", "-5"), ("3.14", "314"), ("1/2", "12"), ("1,000", "1000."), ("F-16", "f16")]
    assert notes(box, pairs, "qa")["number-as-text"].cases == ["0", "1", "2"]


@pytest.mark.parametrize("nan", [float("nan"), "NaN", "nan", [float("nan")]])
def test_a_missing_value_is_no_answer(nan):
    assert graded("qa", nan, nan).state == "unscorable"
    assert graded("qa", ["NaN"], "NaN").ok


@pytest.mark.parametrize("mark", [";", "|"])
def test_answers_in_one_cell(box, mark):
    pairs = [(f"Denver Broncos{mark} Broncos", "Broncos"), ("Rome", "Rome")]
    assert notes(box, pairs, "qa")["several-answers"].cases == ["0"]
    assert not notes(box, pairs, "qa", separator=mark)
    assert graded("qa", *pairs[0], separator=mark).ok


@pytest.mark.parametrize(
    "printed",
    [
        *("[7 3 9]", "[ 7  3\n  9]", "[7. 3. 9.]", "array([7, 3, 9], dtype=int32)", "7 3 9"),
        *("tensor([7, 3, 9])", "[np.int64(7), np.int64(3), np.int64(9)]", "(7, 3, 9)"),
        *("{7, 3, 9}", "('7', '3', '9')", "[np.str_('7'), np.str_('3'), np.str_('9')]"),
    ],
)
def test_lists_as_python_and_numpy_print_them(printed):
    assert graded("ranking", "[3 7]", printed).score == 1
    assert graded("ranking", printed, [9, 3, 7]).score == 1


def test_a_list_with_its_middle_left_out_or_parted_by_spaces(box):
    assert graded("ranking", [3], "[1 2 3 ... 7 8 9]").state == "unscorable"
    pairs = [("d1", "d2 d1"), ("my notes", "my notes")]
    assert notes(box, pairs, "ranking")["several-answers"].cases == ["0"]


def test_some_issue_must_have_one_of_the_confidences():
    gold = {"expectedStatus": "fail", "minConfidenceAnyOf": ["high", "medium"]}
    for confidences, passes in ((["low", "High"], True), (["low", None], False), ([], False)):
        issues = [{"severity": "error", "confidence": level} for level in confidences]
        grade = graded("verdict", gold, {"status": "fail", "issues": issues})
        assert (grade.state, grade.ok) == ("scored", passes)
    verdict, case = grader("verdict"), Case("c", None, {"min_confidence_any_of": "high"})
    assert graded_as(verdict, case, verdict.ideal(case)).ok
    assert not any(graded_as(verdict, case, wrong).ok for wrong in verdict.corrupt(case))


@pytest.mark.parametrize("name", ["exact", "label"])
def test_an_answer_that_is_one_item_of_the_gold(box, name):
    pairs = [("['Rome', 'Roma']", "Roma"), ("Oslo; Bergen", "Oslo"), ("a;b", "c"), ("Bern", "Bern")]
    assert notes(box, [*pairs, ("Ulm", "ulm")], name)["several-answers"].cases == ["0", "1"]


@pytest.mark.parametrize("output", [[["b", "a"]], [["b", "a", "c"]], [["b", 0.9], ["a", 0.1]]])
def test_the_one_list_of_a_batch_of_queries_is_the_ranking(output):
    assert graded("ranking", ["a"], output).score == 0.5
