import pytest

from floorline.errors import DataError, UsageError
from floorline.graders.support import patterns
from floorline.model.cases import Case
from support.grading import graded, graded_as, grader, value_of

ORDER = {
    "type": "object",
    "required": ["id", "lines"],
    "properties": {
        "id": {"type": "string", "pattern": r"^[A-Z]{2}-\d{4}$"},
        "lines": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/count"}},
    },
    "patternProperties": {"^x-": {"type": "string"}},
    "additionalProperties": False,
    "$defs": {"count": {"type": "integer", "minimum": 1}},
}
GOOD = {"id": "AB-1234", "lines": [2]}
CHECKS = [
    ({"contains": "Straße"}, "STRASSE 1", "road"),
    ({"contains": ["a; b", "c"]}, "a; b c", "a b c"),
    ({"contains": "Oslo", "case_sensitive": True}, "Oslo", "oslo"),
    ({"type": "contains", "value": "東京"}, "東京都", "京都"),
    ({"lacks": 'say "no"'}, {"a": "yes"}, {"a": 'say "no"'}),
    ({"pattern": r"^(yes|no)\b[^a-z]\d+$"}, "no 12", "maybe 12"),
    ({"pattern": "[1]"}, "1", "2"),
    ({"length": {"min": 2, "max": 3}}, "cafe\u0301"[1:], "café"),
    ({"min_length": 40}, "x" * 40, "x"),
    ({"words": "2-3"}, "a b", "a b c d"),
    ({"schema": ORDER}, 'Done:\n```json\n{"id": "AB-1234", "lines": [2]}\n```', "Done."),
    ({"schema": ORDER}, GOOD | {"x-a": "b"}, GOOD | {"y": "b"}),
    ({"schema": ORDER}, GOOD, GOOD | {"x-a": 1}),
    ({"schema": ORDER}, GOOD, GOOD | {"lines": [0]}),
    ({"schema": {"required": ["id"]}}, GOOD, "no JSON here"),
    ({"schema": {"type": "integer"}}, "12", "twelve"),
    ({"schema": {"type": "string", "format": "date"}}, "2024-02-29", "2023-02-29"),
]


@pytest.mark.parametrize(("check", "good", "bad"), CHECKS)
def test_each_check_for_a_case_and_for_a_suite(check, good, bad):
    for gold, options in ((check, {}), ([check], {}), ("a label", {"checks": [check]})):
        assert graded("checks", gold, good, **options).ok
        grade = graded("checks", gold, bad, **options)
        assert grade.score < 1 and grade.reason


@pytest.mark.parametrize(
    "gold",
    [
        *(check for check, _, _ in CHECKS),
        {"pattern": ["^Dear ", r"\.$"], "contains": "order", "lacks": "x", "words": "12-20"},
        {"pattern": r"^\p{Greek}+$", "example": "αβ"},
    ],
)
def test_a_right_answer_can_be_made_up(gold):
    case, checks = Case("c", None, gold), grader("checks")
    assert graded_as(checks, case, checks.ideal(case)).ok
    assert checks.corrupt(case)


def test_weights_names_and_must_pass():
    suite = [{"lacks": "refund", "must_pass": True, "weight": 0}]
    gold = '[{"contains": "sorry", "weight": 3, "name": "tone"}, {"max_length": 5}]'
    grade = graded("checks", gold, "So sorry", checks=suite)
    assert (grade.score, grade.reason) == (0.75, "8 characters, wanted 0 to 5")
    assert value_of(grader("checks"), "score[tone]", [grade]) == 1
    assert graded("checks", gold, "sorry, refund", checks=suite).score == 0


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"contains": ""}, "empty"),
        ({"lacks": ["a", " "]}, "not text to search for"),
        ({"contians": "a"}, 'Did you mean "contains"'),
        ({"weight": 2}, "checks nothing"),
        ({"contains": "a", "weight": -1}, "weight"),
        ({"contains": "a", "must_pass": "maybe"}, "true or false"),
        ({"pattern": "("}, "not a valid pattern"),
        ({"min_length": 0}, "any output meets"),
        ({"schema": {"type": "thing"}}, "not valid"),
        ({"schema": {"items": {"requried": ["a"]}}}, 'Did you mean "required"'),
        ({"schema": {"items": {"$ref": "other.json"}}}, "only local references"),
        ({"schema": {"$ref": "#/$defs/gone"}}, "not in it"),
        ({"schema": {"patternProperties": {"a": {}}, "unevaluatedProperties": False}}, "cannot"),
    ],
)
def test_a_bad_check_is_refused_at_load(check, message):
    with pytest.raises(UsageError, match=message):
        grader("checks", checks=[check])
    with pytest.raises(DataError, match=message):
        grader("checks").prepare([Case("c", None, check)])


def test_no_check_is_no_pass():
    assert graded("checks", None, "x").state == "unscorable"
    assert graded("checks", {"contains": []}, "x").state == "unscorable"
    with pytest.raises(DataError, match="does not parse"):
        graded("checks", '{"lacks": "x', "x", contains="x")
    with pytest.raises(UsageError, match="checks of its own"):
        grader("checks", per_case=False)
    assert graded("checks", {"dates": []}, "x", contains="x", per_case=False).ok


def test_a_schema_from_a_file(box):
    box.write("order.json", '{"required": ["id"]}')
    checks = grader("checks", root=box.root, schema="order.json")
    assert checks.files() == ["order.json"]
    assert [graded_as(checks, Case("c"), output).ok for output in (GOOD, {})] == [True, False]
    with pytest.raises(UsageError, match="cannot be read"):
        grader("checks", root=box.root, schema="gone.json")


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)+$", "^(a|a)*$"])
def test_a_pattern_that_never_ends_is_stopped(pattern, monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    text = "a" * 40 + "!"
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    for check, output in (
        ({"pattern": pattern}, text),
        ({"schema": draft | {"pattern": pattern, "items": {"$ref": "#"}}}, [text]),
        (
            {"schema": {"additionalProperties": False, "patternProperties": {pattern: {}}}},
            {text: 1},
        ),
    ):
        grade = graded("checks", check, output)
        assert grade.score == 0 or "ran for over" in grade.reason
