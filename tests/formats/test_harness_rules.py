"""Other tools' results by their own rules: older versions, broken graders, reruns and totals."""

import csv
import io
import json

import pytest

import floorline
from floorline.errors import UsageError
from floorline.graders.base import apply
from floorline.graders.value import Value
from support.loading import cases_in, codes, run_in


def read(box, content, name="results.json"):
    content = content if isinstance(content, str) else json.dumps(content)
    gold = cases_in(box, name, content, needs_gold=False)
    grades = {c.id: [apply(Value(), c, r) for r in gold.inline.records[c.id]] for c in gold.cases}
    return grades, codes(gold)


def scores(grades):
    return {
        key: [g.state if g.score is None else g.score for g in gs] for key, gs in grades.items()
    }


def as_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def inspect_log(values, accuracy=None, **results):
    metrics = {"accuracy": {"value": accuracy}}
    return {
        "status": "success",
        "eval": {"task": "t", "dataset": {}},
        "results": {"scores": [{"name": "a", "scorer": "a", "metrics": metrics}]} | results,
        "samples": [
            {"id": n, "epoch": 1, "scores": {name: {"value": v} for name, v in row.items()}}
            for n, row in enumerate(values)
        ],
    }


def test_inspect_scores_in_words(box):
    rows = [{"a": "yes", "b": "no"}, {"a": "True", "b": "I"}, {"a": "No"}, {"a": "yes", "b": "hm"}]
    grades, found = read(box, inspect_log(rows, 0.75))
    assert scores(grades) == {"0": [0.5], "1": [0.5], "2": [0], "3": ["unscorable"]}
    assert found == []


@pytest.mark.parametrize(
    "log", [inspect_log([{"a": "correct"}], 0.0), inspect_log([{"a": "C"}], 1, completed_samples=2)]
)
def test_an_inspect_log_that_counts_otherwise_never_passes(box, log):
    report = floorline.score(box.write("log.json", json.dumps(log)), floors={"score": 0.5})
    assert report.exit_code == 3 and "totals-differ" in [f.code for f in report.findings]


def test_an_inspect_log_of_version_1(box):
    output = {"choices": [{"message": {"content": "Paris"}}]}
    log = inspect_log([]) | {
        "results": {"metrics": {"accuracy": {"value": 1}}},
        "samples": [{"id": 1, "score": {"value": "C"}, "output": output}],
    }
    assert (scores(read(box, log)[0]), read(box, log)[1]) == ({"1": [1]}, [])
    assert cases_in(box, "l.json", json.dumps(log)).inline.records["1"][0].output == "Paris"


def test_each_of_several_logs_is_judged(box):
    logs = [
        box.write(f"logs/2026-01-0{n}T10+00_Task.json", json.dumps(inspect_log([{"a": value}])))
        for n, value in enumerate("CIC")
    ]
    result = box.json("score", *logs, "--floor", "score=1").expect(1)
    verdicts = [suite["verdict"] for suite in result.json["suites"].values()]
    assert verdicts == ["pass", "regression", "pass"]
    with pytest.raises(UsageError):
        floorline.score(*logs, box.write("out.csv", "id,output\n1,a\n"))
    two = [box.write(f"{n}.eval", json.dumps(inspect_log([{"a": "C"}]))) for n in "ab"]
    assert "first-log-as-cases" in [f.code for f in floorline.score(*two).findings]


def promptfoo_row(name, passed, **more):
    grading = {"pass": passed, "reason": "as it was"}
    row = {"success": passed, "score": int(passed), "vars": {"q": name}, "gradingResult": grading}
    return row | {"testCase": {"description": name}, "promptIdx": 0} | more


@pytest.mark.parametrize("passed", [True, False])
@pytest.mark.parametrize(
    "part",
    [
        {"reason": "503", "metadata": {"graderError": True}},
        {"reason": "Custom function threw error: x is not defined\nStack Trace: ..."},
        {"reason": "Python code execution failed: no module"},
        {"reason": "a set", "componentResults": [{"reason": "API call error: 429"}]},
    ],
)
def test_a_promptfoo_assertion_that_broke_is_no_verdict(box, part, passed):
    row = promptfoo_row("a", passed, failureReason=int(not passed))
    row["gradingResult"]["componentResults"] = [{"pass": True}, {"pass": False} | part]
    grades, _ = read(box, {"results": {"results": [row, promptfoo_row("b", False)]}})
    assert scores(grades) == {"a": ["errored"], "b": [0]}


def test_a_promptfoo_error_whose_number_was_saved_as_text(box):
    row = promptfoo_row("a", False, failureReason="2", error="timed out")
    assert scores(read(box, {"results": [row]})[0]) == {"a": ["errored"]}


def test_promptfoo_json_of_version_2_and_its_totals(box):
    rows = [
        {"success": False, "score": 0, "vars": {"q": "b?"}, "error": "timed out"},
        {"success": True, "score": 1, "vars": {"q": "a?"}, "latencyMs": 3},
    ]
    body = [{"description": name, "test": {"vars": {"q": f"{name}?"}}} for name in "ab"]
    stats = {"successes": 1, "failures": 1}
    summary = {"version": 2, "results": rows, "table": {"body": body}, "stats": stats}
    for document in (summary, {"results": summary, "config": {}}):
        grades, found = read(box, document)
        assert (scores(grades), found) == ({"a": [1], "b": ["errored"]}, [])
    assert floorline.score(box.root / "results.json").suites["default"].health.scored == 1
    for other in ({"failures": 2}, {"successes": 0, "failures": 2}):
        assert read(box, summary | {"stats": stats | other})[1] == ["totals-differ"]


def test_promptfoo_csv_with_metric_columns(box):
    group = ["Status", "Score", "Named Scores", "Metric: tone", "Grader Reason", "Comment"]
    broke = ["FAIL", "0.00", "", "", "Custom function threw error: x", ""]
    content = as_csv(
        ["Description", "q", "[one] p", *group, "[two] p", *group],
        ["a", "a?", "A", "FAIL", "0.50", '{"size":1}', "0.25", "too curt", "", "B", *broke],
    )
    grades, _ = read(box, content, "results.csv")
    assert scores(grades) == {"a|one": [0.5], "a|two": ["errored"]}
    tally = dict(grades["a|one"][0].tally)
    assert (tally["score:tone"], tally["score:size"]) == (0.25, 1)
    assert grades["a|one"][0].reason == "too curt"


@pytest.mark.parametrize("heading", ["[echo] {{q}}", '{"display": "{{q}}", "provider": "echo"}'])
def test_older_promptfoo_csv(box, heading):
    content = as_csv(
        ["q", heading],
        ["a", "[PASS] (1.00)\n\nA\n\nPass Reason: All assertions passed"],
        ["b", "[FAIL] (0.50, tone: 0.25, size: 1.00)\n\nB\n\nFail Reason: too curt"],
        ["c", "[ERROR] (0.00)\n\ntimed out"],
        ["d", "[FAIL] (0.00)\n\nAPI error: 500"],
    )
    grades, _ = read(box, content, "results.csv")
    assert scores(grades) == {"a": [1], "b": [0.5], "c": ["errored"], "d": ["errored"]}
    assert (dict(grades["b"][0].tally)["score:tone"], grades["b"][0].reason) == (0.25, "too curt")
    assert floorline.score(box.root / "results.csv").suites["default"].health.scored == 2


def test_deepeval_metrics_that_decide_nothing(box):
    passing, bare = {"name": "m", "success": True, "score": 0.9}, {"name": "n", "score": 0.4}
    cases = [
        {"name": "a", "success": True, "metricsData": [passing, bare | {"success": None}]},
        {"name": "b", "metricsData": [bare]},
        {
            "name": "c",
            "success": True,
            "metricsData": [passing, bare | {"success": False, "flaky": True}],
        },
        {"name": "d", "success": False, "metricsMetadata": [{"metric": "m", "success": False}]},
    ]
    run = {"testCases": cases, "testPassed": 2, "testFailed": 1}
    grades, found = read(box, run)
    assert scores(grades) == {"a": [1], "b": [0.4], "c": [1], "d": [0]}
    assert dict(grades["a"][0].tally)["score:n"] == 0.4 and "totals-differ" not in found
    assert "totals-differ" in read(box, run | {"testFailed": 2})[1]


def junit(*tests, tool="pytest tests", **counts):
    stated = " ".join(f'{key}="{value}"' for key, value in counts.items())
    cases = "".join(f'<testcase name="{name}">{inner}</testcase>' for name, inner in tests)
    return f'<testsuites name="{tool}"><testsuite {stated}>{cases}</testsuite></testsuites>'


def test_ids_that_pytest_escaped_are_joined(box):
    ids = ["größe", "是", "🙂", "a\\b", "plain"]
    gold = cases_in(box, "cases.jsonl", [{"id": name} for name in ids], needs_gold=False)
    tests = [(f"test_x[{name.encode('unicode_escape').decode()}]", "") for name in ids]
    run = run_in(box, gold, "r.xml", junit(*tests), needs_gold=False)
    assert (set(run.records), run.findings) == (set(ids), [])


def test_a_rerun_counts_once_and_hides_no_failure(box):
    failure = "<failure>no</failure>"
    tests = [("a", ""), ("b", ""), ("a", ""), ("b", failure), ("c", failure), ("c", "")]
    grades, found = read(box, junit(*tests, failures=2), "r.xml")
    assert (scores(grades), found) == ({"a": [1], "b": [0], "c": [0]}, ["repeated-tests"])


def test_promptfoo_junit_repeats_are_trials(box):
    broke = '<failure message="Assertion failed">Score: 0\nReason: API error: 503</failure>'
    tests = [("test 1: a", ""), ("test 2: a", "<failure>no</failure>"), ("test 3: b", broke)]
    grades, _ = read(box, junit(*tests, tool="promptfoo"), "r.xml")
    assert scores(grades) == {"a": [1, 0], "b": ["errored"]}


def test_a_failure_that_junit_counts_and_we_did_not_see(box):
    assert read(box, junit(("a", "<broken/>"), failures=1), "r.xml")[1] == ["totals-differ"]
