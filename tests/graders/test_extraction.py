import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError, UsageError
from floorline.graders.support.dates import read_date
from floorline.graders.support.facts import Reading
from floorline.graders.support.numerals import Ambiguous
from floorline.model.cases import Case
from support.grading import graded, graded_as, grader, value_of

GOLD = {"dates": ["2024-03-01"], "parties": ["Acme, Inc.", "Børge A/S"], "amounts": ["$1,200.50"]}


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-21", "2024/3/21", "20240321", 20240321, "2024-03-21T23:30:00-05:00"),
        *("2024-03-21 00:00:00", "21/03/2024", "3/21/2024 9:05 PM", "21.03.2024", "3/21/24"),
        *("21 March 2024", "March 21st, 2024", "Thursday, Mar. 21, 2024", "21-MAR-24", "21MAR2024"),
        *("the 21st day of March, 2024", "this twenty-first day of March 2024"),
        *("21. März 2024", "le 21 mars 2024", "21 de marzo de 2024", "21 марта 2024 г."),
        *("2024年3月21日", "2024년 3월 21일", "٢١/٠٣/٢٠٢٤", datetime.date(2024, 3, 21)),
    ],
)
def test_dates_as_people_write_them(text):
    assert read_date(text) == "2024-03-21"


@given(st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)))
def test_dates_read_back_as_strftime_wrote_them(day):
    forms = {"%d %B %Y": None, "%a, %b %d, %Y": None, "%d.%m.%Y": "dmy", "%m/%d/%Y": "mdy"}
    for form, order in forms.items():
        assert read_date(day.strftime(form), order) == day.isoformat()


@pytest.mark.parametrize("text", ["03/04/2024", "3.4.2024", "03-04-24", "13/02/24"])
def test_an_ambiguous_date_is_never_guessed(text):
    with pytest.raises(Ambiguous):
        read_date(text)


@pytest.mark.parametrize(
    "text", ["2023-02-29", "31/31/2024", "March 3", "before 1 March 2024", "<2024-03-01", 45352]
)
def test_what_is_no_date(text):
    assert read_date(text) is None


def test_an_ambiguous_date_is_unscorable_in_gold_and_loses_in_an_output():
    doubtful, april = {"dates": ["03/04/2024"]}, {"dates": ["2024-04-03"]}
    in_gold, in_output = (
        graded("extraction", doubtful, april),
        graded("extraction", april, doubtful),
    )
    assert (in_gold.state, in_output.score) == ("unscorable", 0)
    assert "date_order" in in_gold.reason and "date_order" in in_output.reason
    assert graded("extraction", april, doubtful, date_order="dmy").ok
    assert not graded("extraction", april, doubtful, date_order="mdy").ok


@pytest.mark.parametrize(
    ("fact", "normal"),
    [
        ("$1,200.50", "1200.50 USD"),
        ("US$ 1200.5", "1200.50 USD"),
        ("$1,200.50 USD", "1200.50 USD"),
        ("$1,200 CAD", "1200.00 CAD"),
        ("CAD $1,200", "1200.00 CAD"),
        ("1.200,50 EUR", "1200.50 EUR"),
        ("1\u00a0200,50 €", "1200.50 EUR"),
        ("€1.200", "1200.00 EUR"),
        ("1.200,- Euro", "1200.00 EUR"),
        ("JPY 1200", "1200 JPY"),
        ("￥1,200", "1200 JPY"),
        ("120万円", "1200000 JPY"),
        ("KWD 1.250", "1.250 KWD"),
        ("CHF 1'200.50", "1200.50 CHF"),
        ("Rs.1,20,000", "120000.00 INR"),
        ("£2.5m", "2500000.00 GBP"),
        ("$1.250 million", "1250000.00 USD"),
        ("12 MXN", "12.00 MXN"),
        ("12 KRW", "12 KRW"),
        ("($5.00)", "-5.00 USD"),
        ("-$5", "-5.00 USD"),
        (19.99, "19.99"),
        ({"value_minor": 120050, "currency": "usd", "quote": "x"}, "1200.50 USD"),
        ({"value_minor": 1200, "currency": "JPY"}, "1200 JPY"),
        ({"value": {"value_minor": 5, "currency": "EUR"}, "span": [0, 1]}, "0.05 EUR"),
        ({"amount": "1,200.5", "currency": "$"}, "1200.50 USD"),
        ("$5 EUR", None),
        ("about $5", None),
        ("$5-$7", None),
        ("5 apples", None),
    ],
)
def test_money_as_people_write_it(fact, normal):
    assert Reading().normal("money", fact) == normal


@pytest.mark.parametrize(
    ("text", "reading", "normal"),
    [
        ("$3.499", Reading(decimal="."), "3.499 USD"),
        ("1.200 USD", Reading(decimal=","), "1200.00 USD"),
        ("50 kr", Reading(currency="NOK"), "50.00 NOK"),
    ],
)
def test_doubtful_money_needs_an_option(text, reading, normal):
    with pytest.raises(Ambiguous):
        Reading().normal("money", text)
    assert reading.normal("money", text) == normal


def test_facts_are_compared_as_normalised_sets():
    output = {
        "Dates": [{"value": "1 March 2024", "quote": "x"}, "2024-03-01"],
        "parties": "ACME INC; BØRGE A/S",
        "amounts": {"value_minor": 120050, "currency": "USD"},
        "_debug": 1,
    }
    assert graded("extraction", GOLD, output).ok


def test_the_invented_and_the_missed_are_listed_and_pooled():
    cases = [Case("a", None, GOLD), Case("b", None, {"dates": []})]
    prepared = grader("extraction").prepare(cases)
    outputs = [GOLD | {"amounts": ["€1,200.50"], "parties": ["Acme Inc"]}, {"colours": ["red"]}]
    grades = [graded_as(prepared, *pair) for pair in zip(cases, outputs, strict=True)]
    assert grades[0].details == {
        "invented": {"amounts": ["1200.50 EUR"]},
        "missed": {"amounts": ["1200.50 USD"], "parties": ["børge a/s"]},
    }
    wanted = {"precision": 2 / 4, "recall": 2 / 4, "f1[parties]": 2 / 3, "recall[amounts]": 0}
    assert {name: value_of(prepared, name, grades) for name in wanted} == wanted


def test_a_missing_or_misshapen_output_misses_every_fact():
    case, prepared = Case("a", None, GOLD), grader("extraction")
    for lost in (prepared.missing(case), graded_as(prepared, case, ["Acme"])):
        assert value_of(prepared, "recall", [lost, graded_as(prepared, case, GOLD)]) == 0.5


def test_one_fabricated_fact_a_family_lowers_that_family():
    case = Case("a", None, GOLD)
    prepared = grader("extraction").prepare([case])
    for family, output in zip(GOLD, prepared.corrupt(case)[1:], strict=False):
        grades = [graded_as(prepared, case, output)]
        assert [name for name in GOLD if value_of(prepared, f"precision[{name}]", grades) < 1] == [
            family
        ]


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (Case("a", None, GOLD | {"terms": []}), {}),
        (Case("a", None, GOLD), {"families": {"terms": "text"}}),
        (Case("a", None, {"dates": "2024"}, {"dates": "2024", "amounts": None}), {}),
    ],
)
def test_a_family_with_no_gold_cannot_be_judged(case, options):
    with pytest.raises(DataError, match="no case has a gold fact"):
        grader("extraction", **options).prepare([case])


def test_nor_can_a_metric_of_such_a_family():
    prepared = grader("extraction", ignore=["terms"]).prepare(
        [Case("a", None, GOLD | {"terms": []})]
    )
    with pytest.raises(DataError, match="terms"):
        prepared.metric("precision[terms]")


@pytest.mark.parametrize("gold", [{}, "Acme", {"dates": ["upon signing"]}])
def test_bad_gold(gold):
    assert graded("extraction", gold, {}).state == "unscorable"


@pytest.mark.parametrize("options", [{"families": {"x": "colour"}}, {"currency": "euro"}])
def test_bad_options(options):
    with pytest.raises(UsageError):
        grader("extraction", **options)


@given(st.text("0123456789.,/- $€marchk½²:t(", max_size=14))
def test_damaged_facts_are_read_or_refused(text):
    for kind in ("date", "money", "number", "name"):
        try:
            normal = Reading().normal(kind, text)
        except Ambiguous as doubt:
            normal = str(doubt)
        assert normal is None or normal.strip()


def test_numbers_that_read_two_ways_need_the_decimal_option():
    gold, options = {"weights": "1,5; 1,250"}, {"families": {"weights": "number"}}
    with pytest.raises(DataError, match="two ways"):
        graded("extraction", gold, {}, **options)
    assert graded("extraction", gold, {"weights": [1.25, 1.5]}, decimal=",", **options).ok
