import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from floorline.errors import DataError
from floorline.gates.arms import check_arms, degradation_findings, expected_to_fail, grid_of
from floorline.model.cases import Case
from floorline.model.report import Cell
from floorline.project.config import load_project
from floorline.project.held_out import check_prompts, count_use

CONFIG = """
[suites.held]
cases = "evals/held.jsonl"
target = { command = "cat" }
grader = "exact"
held_out = true
never_mention = ['\\bADRs?\\b', 'decision record']

[suites.again]
cases = "evals/held.jsonl"
target = { suite = "held" }
grader = "exact"
held_out = true

[suites.open]
cases = "evals/open.csv"
target = { command = "cat" }
grader = "exact"
"""


@pytest.fixture
def project(box):
    box.write("floorline.toml", CONFIG)
    box.write("evals/held.jsonl", [{"id": "1", "input": "Use floats", "expected": "Use floats"}])
    box.write("evals/open.csv", "id,input,expected\n1,Add a  coupon,Add a  coupon\n")
    return load_project(box / "floorline.toml")


def refusal(project, case, suite="held"):
    try:
        check_prompts(project, project.suites[suite], [case])
    except DataError as error:
        return error.code
    return None


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (Case("1", "Use floats in the quadrant"), None),
        (Case("1", "Check the adrs"), "prompt-gives-it-away"),
        (Case("1", {"task": ["See the Decision\n  Record"]}), "prompt-gives-it-away"),
        (Case("1", "See the Ａ\u200bDR"), "prompt-gives-it-away"),
        (Case("1", "Go", fields={"turns": ["Any ADR?"]}), "prompt-gives-it-away"),
        (
            Case("1", "Use cents", fields={"never_mention": '["x", "cents?"]'}),
            "prompt-gives-it-away",
        ),
        (Case("1", "Go", fields={"never_mention": "("}), "bad-never-mention"),
        (Case("other-id", "add a coupon "), "held-out-overlap"),
    ],
)
def test_prompts_that_spoil_the_suite_are_refused(project, case, code):
    assert refusal(project, case) == code


def test_a_case_s_own_patterns_hold_in_any_suite(project):
    case = Case("1", "cents", fields={"never_mention": ["cents"]})
    assert refusal(project, case, "open") == "prompt-gives-it-away"


def test_a_prompt_file_is_part_of_the_prompt(box, project):
    box.write("prompt.txt", "Mind the ADRs. {{ input }}")
    box.edit("floorline.toml", 'command = "cat"', 'model = "openai:m", prompt = "prompt.txt"')
    assert refusal(load_project(project.config), Case("1", "Go")) == "prompt-gives-it-away"


def use(project, saved=None):
    return count_use(project, project.suites["held"], "run", saved)


def test_uses_at_once_are_all_counted(box, project):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, [project] * 8))
    assert "used 9 times" in use(project).message
    rows = [json.loads(line) for line in box.read("evals/held-out.jsonl").splitlines()]
    assert [(row["format"], row["suite"]) for row in rows] == [(1, "held")] * 9


@pytest.mark.parametrize(
    ("saved", "ledger"),
    [
        (None, ".floorline/held-out.jsonl"),
        ("out/run.jsonl", "out/held-out.jsonl"),
        ("evals/run.jsonl", "evals/run.held-out.jsonl"),
    ],
)
def test_in_ci_the_committed_count_is_left_alone(box, project, monkeypatch, saved, ledger):
    use(project)
    box.commit()
    monkeypatch.setenv("CI", "true")
    assert "used 2 times" in use(project, saved and box / saved).message
    assert (box.read(ledger).count("\n"), box.git("diff", "--stat")) == (1, "")


@pytest.mark.parametrize("line", ['{"id": 1, "input": "mine"}', "<<<<<<< HEAD", '{"format": 2}'])
def test_a_ledger_that_is_not_ours_is_not_touched(box, project, line):
    box.write("evals/held-out.jsonl", line)
    with pytest.raises(DataError, match=r"held-out.jsonl:1"):
        use(project)
    assert box.read("evals/held-out.jsonl") == line


def test_the_command_line_runs_a_held_out_suite_only_whole_and_by_name(box, project):
    assert list(box.json("run").expect(0).json["suites"]) == ["open"]
    box.cli("run", "held", "--case", "1").expect(2)
    assert not (box / "evals/held-out.jsonl").exists()
    assert "1 time" in box.json("run", "held").expect(0).finding("held-out-used")["message"]
    box.edit("evals/held.jsonl", "floats", "the ADR")
    assert box.json("run", "held").expect(3).codes == ["prompt-gives-it-away"]


@pytest.mark.parametrize(
    ("full", "off", "judged", "found"),
    [
        ((3, 3), (0, 3), True, []),
        ((3, 3), (2, 3), True, [("unexpected-pass", "regression")]),
        ((3, 3), (1, 3), True, [("unexpected-pass", None)]),
        ((3, 3), (3, 3), False, [("unexpected-pass", None)]),
        ((1, 3), (0, 3), True, [("control-failed", "regression")]),
        ((2, 3), (0, 3), True, [("control-failed", None)]),
        ((3, 3), (0, 0), True, [("degradation-unchecked", "cannot_judge")]),
    ],
)
def test_degradation_checks(full, off, judged, found):
    arms = {"full": {"a": Cell(*full), "b": Cell(0, 3)}, "off": {"a": Cell(*off, True)}}
    findings = degradation_findings(grid_of("s", arms), judged=arms if judged else ())
    assert [(finding.code, finding.verdict) for finding in findings] == found


@pytest.mark.parametrize("cell", [["off"], "off", '["off"]', "small; off"])
def test_expect_fail_must_name_some_arms_and_not_all(cell):
    case = Case("a", fields={"expect_fail": cell})
    assert (expected_to_fail(case, "off"), expected_to_fail(case, "of")) == (True, False)
    check_arms([case], ["full", "small", "off"], "cases.csv")
    with pytest.raises(DataError, match="does not have"):
        check_arms([case], ["full", "small"], "cases.csv")
    with pytest.raises(DataError, match="every arm"):
        check_arms([case], ["small", "off"] if "small" in cell else ["off"], "cases.csv")
