"""A user's grader, with and without its own right and wrong answers."""

import pytest

from support.proofs import finding, proven, suite, verdict

NUMBERS = ["10", "20", "30", "40"]
CLASS = """
class Mine:
    def grade(self, case, record):
        return {grade}

    def ideal(self, case):
        return {ideal}

    def corrupt(self, case):
        return {corrupt}
"""
EQUAL = "record.output == case.expected"


def with_function(box, body, **settings):
    box.write("mine.py", f"def grade(output, expected):\n    return {body}\n")
    return suite(box, NUMBERS, "score = 0.7", '"mine:grade"', **settings)


def test_a_plain_function_is_proven(box):
    assert verdict(proven(with_function(box, "output == expected"), strict=True)) == (0, set())


def test_one_that_reads_only_numbers_is_proven_by_other_cases_answers(box):
    report = proven(with_function(box, "abs(float(output) - float(expected)) < 1"))
    assert report.exit_code == 0 and "ValueError" in finding(report, "grader-crashes").details[0]


def test_a_crash_is_not_a_detection(box):
    report = proven(with_function(box, "1 / (output == expected)"))
    assert verdict(report) == (1, {"grader-cannot-fail", "limit-cannot-fail"})
    assert "crash" in finding(report, "grader-cannot-fail").remedy


@pytest.mark.parametrize("body", ["False", "1 / 0", "output == expected != '10'"])
def test_one_that_rejects_the_gold(box, body):
    code, errors = verdict(proven(with_function(box, body)))
    assert code == 1 and "ideal-rejected" in errors


def test_recorded_outputs_stand_in_where_the_gold_is_no_answer(box):
    body = "output == f'{expected} kg'"
    with_function(box, body, keys='target = { outputs = "out.csv" }')
    assert "ideal(case)" in finding(proven(box), "ideal-rejected").remedy
    box.write("out.csv", "id,output\nc000,10 kg\nc001,20 kg\nc002,30 kg\nc003,41 kg\n")
    report = proven(box)
    assert report.exit_code == 0 and finding(report, "no-ideal").cases == ["c003"]


@pytest.mark.parametrize(
    ("grade", "ideal", "corrupt", "expected"),
    [
        (EQUAL, "case.expected", "['x']", (0, set())),
        (EQUAL, "'x'", "['y']", (1, {"ideal-rejected"})),
        (EQUAL, "case.expected", "['x', case.expected]", (1, {"corrupt-accepted"})),
        (EQUAL, "case.expected", "[]", (1, {"grader-cannot-fail", "limit-cannot-fail"})),
        (EQUAL, "case.expected", "1 / 0", (3, {"grader-failed"})),
        (
            f"0.8 + 0.2 * ({EQUAL})",
            "case.expected",
            "['x']",
            (1, {"limit-cannot-fail", "lazy-system-passes"}),
        ),
    ],
)
def test_a_class_is_held_to_its_own_answers(box, grade, ideal, corrupt, expected):
    box.write("mine.py", CLASS.format(grade=grade, ideal=ideal, corrupt=corrupt))
    assert verdict(proven(suite(box, NUMBERS, "score = 0.7", '"mine:Mine"'))) == expected
