import pytest

from floorline.model.cases import Case
from support.grading import graded, grader

GOLD = {
    "expectedStatus": "fail",
    "issueCount": {"min": 1, "max": 2},
    "severities": {"error": {"min": 1, "max": 1}},
    "mustMention": ["layer", "import"],
    "mustNotMention": ["store"],
}
ERROR = {"severity": "Error", "message": "Crosses a LAYER", "file": "store.ts"}
WARNING = {"severity": "warning", "message": "Long"}
REVIEW = {"status": "FAIL", "issues": [ERROR], "summary": "A bad import."}


@pytest.mark.parametrize(
    "gold",
    [
        GOLD,
        {"fixture": "a.ts", "applicableAgents": ["arch"], "agents": {"arch": GOLD}},
        {"arch": GOLD},
        {
            "expected_status": "fail",
            "issue_count": "1-2",
            "severities": '{"error": 1}',
            "must_mention": "layer; import",
            "must_not_mention": "['store']",
        },
    ],
)
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, ""),
        ({"issues": [ERROR, WARNING]}, ""),
        ({"status": "pass"}, 'the status is "pass", wanted "fail"'),
        ({"issues": [ERROR, WARNING, WARNING]}, "3 issues, wanted 1 to 2"),
        ({"issues": [ERROR, ERROR]}, "2 error issues, wanted 1"),
        ({"issues": [ERROR, {"message": "x"}]}, "an issue has no severity"),
        ({"issues": "none"}, 'issues is "none", not a list of objects'),
        ({"summary": "", "notes": "import"}, 'never mentions "import"'),
        ({"summary": "Imports the Store"}, 'mentions "store"'),
    ],
)
def test_a_verdict_is_all_or_nothing(gold, change, reason):
    grade = graded("verdict", gold, REVIEW | change)
    assert (grade.score, grade.reason) == (0 if reason else 1, reason)


def test_an_option_picks_among_several_agents():
    gold = {"agents": {"arch": GOLD, "naming": {"expectedStatus": "pass"}}}
    assert "option `agent`" in graded("verdict", gold, REVIEW).reason
    assert graded("verdict", gold, REVIEW, agent="arch").ok
    assert graded("verdict", gold, {"agents": {"arch": REVIEW}}, agent="arch").ok
    assert graded("verdict", gold, REVIEW, agent="naming").score == 0
    assert graded("verdict", gold, REVIEW, agent="docs").state == "unscorable"


@pytest.mark.parametrize(
    ("gold", "reason"),
    [
        ({"issueCount": {"min": 0}, "mustNotMention": []}, "asserts nothing"),
        ({"agents": {"a": GOLD | {"mustMentoin": ["x"]}}}, 'Did you mean "mustMention"'),
        ({"issueCount": {"min": 1, "mx": 2}}, 'Did you mean "max"'),
        ({"severities": {"eror": {"max": 0}}}, 'Did you mean "error"'),
        ({"issueCount": [3, 1]}, "no output can pass"),
        ({"issueCount": "a few"}, "not a range"),
        ({"issueCount": 10**6}, "not a range"),
        ({"issueCount": 1, "severities": {"error": "2+"}}, "no output can pass"),
        ({"mustMention": ["restore"], "mustNotMention": ["store"]}, "no output can pass"),
    ],
)
def test_bad_gold(gold, reason):
    grade = graded("verdict", gold, REVIEW)
    assert grade.state == "unscorable" and reason in grade.reason


def test_severities_can_be_declared():
    assert graded("verdict", {"severities": {"errors": 0}}, REVIEW, severities=["errors"]).ok
    assert graded("verdict", GOLD, REVIEW, severities=["p0"]).state == "unscorable"


@pytest.mark.parametrize("output", ["", {}, [], "Looks fine to me."])
def test_no_review_is_not_a_clean_review(output):
    assert graded("verdict", {"issueCount": {"max": 0}}, output).score == 0
    assert graded("skill_gate", {"mustNotMention": ["x"]}, output).score == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, ""),
        ({"gates": "b, A"}, ""),
        ({"gates": ["AB"]}, "missing gates: A"),
        ({"layers": None}, "missing layers: unit"),
        ({"report": "", "summary": "seam"}, 'never mentions "seam"'),
    ],
)
def test_skill_gate(change, reason):
    gold = {"expectedGates": ["A"], "expected_layers": ["unit"], "mustMention": ["seam"]}
    output = {"gates": ["A", "B"], "layers": ["Unit"], "report": "Add a Seam."} | change
    for given in (gold, {"skills": {"advisor": gold}}):
        grade = graded("skill_gate", given, output)
        assert (grade.score, grade.reason) == (0 if reason else 1, reason)


def test_skill_gold_that_asserts_nothing():
    assert graded("skill_gate", {"expectedGates": []}, {"gates": ["A"]}).state == "unscorable"


def test_only_what_is_read_counts_as_gold():
    def gold(**agents):
        case = Case("c", None, {"description": str(agents), "agents": agents})
        return grader("verdict", agent="arch").gold(case)

    assert gold(arch=GOLD) == gold(arch=GOLD, naming={"expectedStatus": "pass"})
    assert gold(arch=GOLD) != gold(arch=GOLD | {"mustMention": ["layer"]})


@pytest.mark.parametrize(("report", "ok"), [("A SEAM, a stub", True), ("A stub", False)])
def test_a_skill_s_keywords_add_to_what_it_must_mention(report, ok):
    gold = {"keywords": ["seam"], "mustMention": ["stub"]}
    assert graded("skill_gate", gold, {"report": report}).ok is ok
