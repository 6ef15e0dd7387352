"""Result files of promptfoo, Inspect, DeepEval, pydantic-evals and JUnit."""

import copy
import json
import sys

import pytest

import floorline
from floorline.graders.base import apply
from floorline.graders.value import Value
from support.loading import cases_in, outputs, run_in

FILES = [
    *(f"promptfoo/results.{suffix}" for suffix in ("json", "jsonl", "csv", "junit.xml")),
    *("inspect-ai/log.json", "inspect-ai/log.eval", "pydantic-evals/report.json"),
    *("deepeval/test_run.json", "deepeval/latest_test_run.json"),
    *("pytest/junit.xml", "pytest/junit-fixture-error.xml"),
]
KINDS = {"geo": ("geography", 5), "math": ("math", 4), "ext": ("extraction", 3)}
TWELVE = [
    {"id": f"{prefix}-{n + 1}", "category": category}
    for prefix, (category, cases) in KINDS.items()
    for n in range(cases)
]


@pytest.fixture
def peer(data):
    return lambda name: json.loads((data / "peer-results" / name).read_bytes())


def passed(suite, slice="overall"):
    rate = suite["metrics"][slice]["pass_rate"]
    return round(rate["value"] * rate["n"])


def states(box, document, name="results.json"):
    content = document if isinstance(document, str) else json.dumps(document)
    gold = cases_in(box, name, content, needs_gold=False)
    return {
        case.id: [apply(Value(), case, record) for record in gold.inline.records[case.id]]
        for case in gold.cases
    }


@pytest.mark.parametrize("name", FILES)
def test_each_file_alone_gives_the_counts_that_it_records(box, data, peer, name):
    counts = peer("expected.json")["files"][name]
    has_category = "No category" not in counts["note"]
    slices = ["--slice", "category"] * has_category
    result = box.json("score", data / "peer-results" / name, *slices)
    suite = result.expect(3 if counts["errored"] else 0).json["suites"]["default"]
    assert (suite["health"]["cases"], suite["health"]["errored"]) == (
        counts["cases"],
        counts["errored"],
    )
    assert (passed(suite), suite["health"]["scored"] - passed(suite)) == (8, counts["failed"])
    for category, wanted in counts["category_passed"].items() if has_category else ():
        assert passed(suite, f"category={category}") == wanted


@pytest.mark.parametrize("name", FILES)
def test_each_file_joins_to_the_twelve_cases(box, data, peer, name):
    gold = cases_in(box, "cases.jsonl", TWELVE, needs_gold=False)
    content = (data / "peer-results" / name).read_bytes()
    run = run_in(box, gold, name, content, needs_gold=False)
    grades = {key: apply(Value(), gold.cases[0], trials[0]) for key, trials in run.records.items()}
    lost = {row["id"] for row in TWELVE} - {key for key, grade in grades.items() if grade.ok}
    assert (lost, run.findings) == ({*peer("expected.json")["job"]["failed_ids"], "ext-3"}, [])


def test_the_case_that_deepeval_dropped_is_caught(box, data):
    box.write("cases.jsonl", TWELVE)
    result = box.json("score", "cases.jsonl", data / "peer-results/deepeval/test_run.json")
    assert result.expect(3).json["suites"]["default"]["health"]["unscored"] == 1
    assert "ext-3" in json.dumps(result.finding("unhealthy-run"))


def test_cases_with_other_ids_are_joined_by_input_and_can_be_graded_again(box, peer):
    gold = cases_in(box, "cases.csv", "id,input,expected\nq1,Capital of Australia?,Canberra\n")
    run = run_in(box, gold, "results.json", json.dumps(peer("promptfoo/results.json")))
    assert outputs(run) == {"q1": "Sydney"}


def test_promptfoo_providers_are_cases_and_repeats_are_trials(box, peer):
    document = peer("promptfoo/results.json")
    first = document["results"]["results"][0]
    other = first | {"provider": {"id": "other"}}
    document["results"]["results"] = [first, other, first, other | {"success": False}]
    assert {key: [g.ok for g in grades] for key, grades in states(box, document).items()} == {
        "geo-1|python:provider.py:default": [True, True],
        "geo-1|other": [True, False],
    }


def test_promptfoo_tests_with_no_description_are_named_by_their_variables(box, peer):
    document = peer("promptfoo/results.json")
    for row in document["results"]["results"]:
        del row["testCase"]["description"]
    found = states(box, document)
    assert len(found) == 12 and not found["Capital of Australia?"][0].ok


def test_an_inspect_log_that_stopped_early_is_never_green(box, peer):
    log = peer("inspect-ai/log.json")
    log["samples"] = [sample for sample in log["samples"] if sample["id"] == "geo-1"]
    assert [grades[0].state for grades in states(box, log).values()].count("unscored") == 11
    del log["eval"]["dataset"]["sample_ids"]
    path = box.write("log.json", json.dumps(log | {"status": "cancelled"}))
    report = floorline.score(path)
    assert report.verdict == "cannot_judge"
    assert "unfinished-log" in [finding.code for finding in report.findings]


def test_inspect_epochs_are_trials_and_scorers_are_parts(box, peer):
    log = peer("inspect-ai/log.json")
    sample = log["samples"][0]
    log["samples"] = [
        sample | {"epoch": 2, "scores": {"match": {"value": "C"}, "judge": {"value": "P"}}},
        sample | {"epoch": 1},
        sample | {"epoch": 3, "scores": {"match": {"value": "perhaps"}}},
    ]
    first, second, third = states(box, log)[sample["id"]]
    assert (first.score, second.score, third.state) == (1, 0.75, "unscorable")
    assert dict(second.tally)["score:judge"] == 0.5


def test_a_metric_or_evaluator_that_broke_is_not_a_verdict(box, peer):
    run, report = peer("deepeval/test_run.json"), peer("pydantic-evals/report.json")
    run["testCases"][0]["metricsData"][0]["error"] = "the judge timed out"
    report["cases"][0]["evaluator_failures"] = [{"name": "Judge", "error_message": "timed out"}]
    unjudged = copy.deepcopy(report)
    unjudged["cases"][0] |= {"evaluator_failures": [], "assertions": {}}
    found = [states(box, document)["geo-1"][0].state for document in (run, report, unjudged)]
    assert found == ["errored", "errored", "unscored"]


def test_metadata_cannot_pose_as_a_verdict(box, peer):
    report = peer("pydantic-evals/report.json")
    for case in report["cases"]:
        case["metadata"] = {"output": 1, "id": "same", "error": "none of ours"}
    (grade,) = states(box, report)["geo-5"]
    assert (grade.state, grade.ok) == ("scored", False)


def test_junit_outcomes(box):
    xml = """
        <testsuite name="s">
          <testcase name="skipped"><skipped/></testcase>
          <testcase name="failed"><failure>line one\nline two</failure></testcase>
          <testcase name="scored">
            <properties><property name="score" value="0.8"/></properties>
          </testcase>
          <testcase name="twice"><failure message="no"/></testcase>
          <testcase name="twice"><error message="failed on teardown with X"/></testcase>
        </testsuite>
    """
    found = {key: (g.state, g.score, g.ok, g.reason) for key, (g,) in states(box, xml, "r").items()}
    assert found == {
        "s::skipped": ("unscored", None, False, "no output"),
        "s::failed": ("scored", 0, False, "line one"),
        "s::scored": ("scored", 0.8, True, ""),
        "s::twice": ("errored", None, False, "failed on teardown with X"),
    }


def test_a_team_keeps_pytest_and_gains_floors_and_health(box):
    command = [sys.executable, "-m", "pytest", "-q", "evals", "--junitxml=results.xml"]
    box.write("evals/cases.csv", "id\none\ntwo\n")
    box.write("evals/floors.toml", "format = 1\n[suites.sums.overall]\npass_rate = 1.0\n")
    box.write(
        "floorline.toml",
        f"""
        [suites.sums]
        cases = "evals/cases.csv"
        target = {{ command = {json.dumps(command)}, writes = "results.xml", ok_exits = [0, 1] }}
        grader = "value"
        slices = ["size"]
        """,
    )
    box.write(
        "evals/test_sums.py",
        """
        import pytest

        @pytest.mark.parametrize("word", ["one", "two"])
        def test_length(word, record_property):
            record_property("size", "short")
            assert len(word) == 3
        """,
    )
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    assert box.json("gate", env=alone).expect(0).metric("sums", "score", "size=short")["n"] == 2
    box.edit("evals/test_sums.py", "len(word) == 3", 'word == "one"')
    box.json("gate", env=alone).expect(1)
    box.edit("evals/test_sums.py", ', "two"', "")
    box.json("gate", env=alone).expect(3)
