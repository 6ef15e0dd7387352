from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError, UsageError
from floorline.graders.base import gold_answer
from floorline.graders.support.numerals import read_number
from floorline.model.cases import Case
from support.grading import graded, grader


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,234,567.5", "1234567.5"),
        ("1.234.567,5", "1234567.5"),
        ("1 234 567,5", "1234567.5"),
        ("1\u202f234", "1234"),
        ("1'234.50", "1234.5"),
        ("12,34,567", "1234567"),
        ("1,234", "1234"),
        ("1.234", "1.234"),
        ("0,125", "0.125"),
        ("1,5", "1.5"),
        (".5", "0.5"),
        ("−3", "-3"),
        ("1.5E-3", "0.0015"),
        ("12.5 %", "12.5"),
        ("1/3", "1/3"),
        ("1½", "1.5"),
        ("١٧٫٥", "17.5"),
        ("１７", "17"),
        ("1.2 million", "1200000"),
        ("3万", "30000"),
        ("Twenty-one", "21"),
        ("two thousand three hundred and five", "2305"),
        ("thirty (30)", "30"),
    ],
)
def test_numbers_as_people_write_them(text, number):
    assert read_number(text) == Fraction(number)


@pytest.mark.parametrize(
    "value",
    [
        *("", "NaN", "inf", "1,2,3", "1.2.3", "1,23.4", "1 2", "10²", "1/0", "17 apples", "5-7"),
        *("five two", "thirty (31)", "1e99999", "9" * 5000, True, float("nan"), [1]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_no_number(value):
    assert read_number(value) is None


@given(st.decimals(-(10**12), 10**12, places=2))
def test_every_grouping_reads_alike(number):
    english = f"{number:,.2f}"
    german = english.translate(str.maketrans(",.", ".,"))
    for text in (english, german, german.replace(".", " "), english.replace(",", "'")):
        assert read_number(text) == Fraction(number)


@pytest.mark.parametrize("finding", [{"find": "last"}, {"extract": "It is (.*)"}])
def test_brackets_are_no_sign_and_a_bound_is_no_answer(finding):
    assert graded("number", "17", "It is (17).", **finding).ok
    assert graded("number", "17", "It is <17", **finding).score == 0


@pytest.mark.parametrize(
    ("output", "find", "passes"),
    [
        ("9 + 8 = **17**", "last", True),
        ("17, since 9 + 8", "first", True),
        ("答案是17个", "only", True),
        ("It costs $17.00.", "only", True),
        ("17 apples; yes, 17", "only", True),
        ("3 boxes hold 17", "only", False),
        ("It is -17", "last", False),
        ("It is 170", "last", False),
        ("It is 17 million", "last", False),
        ("model x17", "last", False),
        ("more than 17", "last", False),
        ("It is not 17", "last", False),
        ("15-17", "last", False),
        ("16 or 17", "last", False),
        ("17 or 18", "first", False),
        ("between 15 and 17", "last", False),
        ("17+", "last", False),
        ("9 + 8 => 17", "last", True),
        ("It is 17", None, False),
        ('```json\n{"answer": 17}\n```', None, True),
    ],
)
def test_finding_the_answer(output, find, passes):
    grade = graded("number", 17, output, find=find)
    assert (grade.state, grade.ok) == ("scored", passes)


def test_tolerances_are_inclusive_and_exact():
    assert graded("number", 1.0, 1.1, tolerance=0.1).ok
    assert graded("number", -200, -202, relative=0.01).ok
    assert graded("number", 0.3, 0.1 + 0.2).ok
    assert not graded("number", 10**20, 10**20 + 1).ok
    assert graded("number", 200, 203, relative=0.01).reason == "got 203, wanted 200 within 2"


def test_bad_gold_and_bad_options():
    assert graded("number", "many", 3).state == "unscorable"
    with pytest.raises(UsageError, match="tolerance"):
        grader("number", tolerance=-1)


def test_a_decimal_comma_in_the_gold_makes_three_decimals_ambiguous():
    cases = [Case("a", expected="1,5"), Case("b", expected="1,234")]
    with pytest.raises(DataError, match="two ways"):
        grader("number").prepare(cases)
    assert graded("number", "1,234", 1.234, decimal=",").ok


def test_a_number_in_a_code_fence_is_found():
    assert graded("number", 17, "Here it is:\n```json\n17\n```").ok
    assert not graded("number", 17, "17\n```json\n18\n```").ok


@pytest.mark.parametrize("around", ["{}", "So 3 steps give {}."])
@pytest.mark.parametrize(
    ("output", "number"),
    [
        (r"\boxed{9{,}500}", 9500),
        (r"$9,\!500$", 9500),
        (r"9\,500", 9500),
        (r"\frac{1}{2}", 0.5),
        (r"\(-\dfrac{3}{4}\)", -0.75),
        (r"\frac{-1}{2}", -0.5),
        (r"\frac12", 0.5),
        (r"\boxed{\frac{1.5}{3}}", 0.5),
        (r"2\frac{1}{2}", 2.5),
        ("2 1/2", 2.5),
        (r"1.5 \times 10^{3}", 1500),
        ("1.5 x 10^3", 1500),
        ("1.5×10⁻³", 0.0015),
        ("1.5 * 10<sup>3</sup>", 1500),
        (r"\[\boxed{\textbf{\$18}}\]", 18),
        (r"$$18\%$$", 18),
        (r"18^\circ", 18),
        ("<answer>18</answer>", 18),
        ("<b>18</b>", 18),
        ("__18__", 18),
        ("<<9*2=18>>18", 18),
    ],
)
def test_markup_is_read(output, number, around):
    find = "last" if around != "{}" else None
    grade = graded("number", number, around.format(output), find=find)
    assert grade.ok, grade.reason


@pytest.mark.parametrize("find", ["first", "last"])
@pytest.mark.parametrize(
    "output",
    [
        *(r"2\sqrt{5}", r"\sqrt{5}", r"\sqrt[2]{5}", "2√5", "sqrt(5)", r"5\pi", "5π", "2 + 5"),
        *("2*5", "2 * 5", "2**5", "2 x 5", r"2 \cdot 5", "2^{5}", "2x + 5", "2x-5", "x/5", "5/x"),
        *(r"\frac{5}{x}", r"\frac{x}{5}", r"\frac{2}{\sqrt{5}}", r"\frac{2+x}{5}", r"\log_{2} x"),
        *(r"2 \pm 5", r"\le 5", "2:5", "(2,5)", r"\boxed{2\sqrt{5}}", "2(5)", r"\binom{5}{2}"),
    ],
)
def test_a_fragment_of_a_formula_is_never_the_number(output, find):
    for gold in (2, 5, -5, 2.5):
        assert not graded("number", gold, f"It is {output}", find=find).ok


@pytest.mark.parametrize(
    "output",
    [
        *("It is $18/day.", "18 m^2", "Total:18", "* 18", "It is 18!", "9 * 2 = 18", "x = 18"),
        *("Answer - 18", r"\boxed{18}, as 9 * 2 shows", r"18 \text{ eggs}", "18x faster", "*18*"),
        *(r"x \approx 18", "It is a **18**", "1. Add.\n2. Get 18"),
        *("It takes 18 days [1][2].", "18 [1, 3]", "18【4:0†source】", "Step 2: it is [18]"),
    ],
)
def test_a_plain_number_beside_other_signs(output):
    assert graded("number", 18, output, find="last").ok


@pytest.mark.parametrize("gold", ["(1,200)", "($1,200)", "$(1,200)", "(1200)"])
def test_parentheses_in_the_gold_may_be_a_loss(gold):
    assert "parentheses" in graded("number", gold, "1200").reason
    assert graded("number", gold, "-1200", parentheses="negative").ok
    assert not graded("number", gold, "1200", parentheses="negative").ok
    assert graded("number", gold, "1200", parentheses="plain").ok


@pytest.mark.parametrize("output", ["(1,200)", "($1200)", "[1,200]", "A result of (1,200)."])
def test_a_loss_or_a_list_is_not_the_number(output):
    assert not graded("number", 1200, output, find="last").ok


@pytest.mark.parametrize("gold", ["6*7=42 pens\n#### 42", r"So $6 \cdot 7 = \boxed{42}$."])
def test_gold_with_working_leads_to_the_option(gold):
    pattern = graded("number", gold, 42).reason.partition("extract_gold = ")[2].strip("'")
    assert gold_answer(pattern, gold) == "42"
