from xml.etree import ElementTree

import pytest

from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.reports import junit
from support.reports import assert_safe_in_a_log, below_floor, hostile, measured, red, suite

HOLDS = {"overall": {"accuracy": measured(0.9)}}


def parsed(report, **options):
    root = ElementTree.fromstring(junit.render(report, **options).encode())
    return {(case.get("classname"), case.get("name")): case for case in root.iter("testcase")}


def states(report, **options):
    return {name: [child.tag for child in case] for name, case in parsed(report, **options).items()}


def test_each_floor_and_each_suites_health_is_a_test():
    assert states(red()) == {
        ("tickets", "health"): ["system-out"],
        ("tickets", "accuracy in overall"): ["failure"],
        ("tickets", "macro_f1 in overall"): ["system-out"],
        ("tickets", "waiver: floor of kappa"): ["skipped"],
        ("agent/a", "health"): ["error"],
        ("agent/a", "pass_rate in overall"): ["error"],
        ("secret", "health"): ["skipped"],
        ("floorline gate", "other checks"): ["system-out"],
    }


def test_the_layout_is_the_one_that_gitlab_and_the_actions_read():
    root = ElementTree.fromstring(junit.render(red()).encode())
    assert (root.tag, {child.tag for child in root}) == ("testsuites", {"testsuite"})
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("8122")
    assert all(node.get("time") for node in root.iter() if node.tag.startswith("test"))
    failure = next(root.iter("failure"))
    assert failure.get("message") == failure.text.splitlines()[0]
    assert "below the floor of 0.871" in failure.get("message")


def test_what_is_not_a_test_is_still_told():
    text = junit.render(red())
    for part in [
        "Not checked: integration",
        "Wrote evals/",
        "s-1 | 3/3",
        "broken t-1",
        "new-cases",
    ]:
        assert part in text


@pytest.mark.parametrize(
    ("finding", "name", "state"),
    [
        (Finding.unjudged("no-suites", "m", "r"), "other checks", "error"),
        (Finding.unjudged("no-file", "m", "r", suite="never-loaded"), "health", "error"),
        (Finding.unjudged("stale-baseline", "m", "r", suite="a"), "health", "error"),
        (Finding.worse("gate-weakened", "m", "r", suite="removed"), "other checks", "failure"),
        (
            Finding.worse("gate-weakened", "m", "r", suite="a", slice="overall", metric="accuracy"),
            "other checks",
            "failure",
        ),
        (Finding.warning("new-cases", "m", "r", suite="a"), "other checks", "error"),
    ],
)
def test_every_red_report_has_a_red_test(finding, name, state):
    report = Report.of("gate", [finding], {"a": suite(metrics=HOLDS)}, strict=True)
    red_ones = {key[1]: case[0] for key, case in parsed(report).items() if case[0].get("message")}
    assert {key: body.tag for key, body in red_ones.items()} == {name: state}
    assert finding.code in red_ones[name].text


def test_a_miss_in_a_suite_that_is_not_gated_is_no_failure():
    ungated = suite(metrics={"overall": {"accuracy": measured(0.5)}}, gated=False)
    assert states(Report.of("gate", [], {"a": ungated}))["a", "accuracy in overall"] == ["skipped"]


def test_names_stay_unique_when_they_would_print_alike():
    metrics = {"a\x00": {"f1": measured(0.9)}, "a\\x00": {"f1": measured(0.9)}}
    assert len(states(Report.of("gate", [], {"a": suite(metrics=metrics)}))) == 4


def test_hostile_text_parses_and_stays_text():
    assert "</script><img" in next(iter(parsed(hostile()).values()))[0].text
    assert_safe_in_a_log(junit.render(hostile()))


def test_past_the_size_limit_passing_tests_go_first():
    metrics = {f"n={n}": {"accuracy": measured(0.9)} for n in range(500)}
    metrics["last"] = {"accuracy": measured(0.1)}
    report = Report.of("gate", [below_floor("a", "last")], {"a": suite(metrics=metrics)})
    assert len(junit.render(report, limit=10_000).encode()) <= 10_000
    cases = parsed(report, limit=10_000)
    assert cases["a", "accuracy in last"][0].tag == "failure"
    assert f"{504 - len(cases)} tests left out" in cases["floorline gate", "left out"][0].text
