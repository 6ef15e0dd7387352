import json

import pytest

import floorline

APP = """
import pathlib

def answer(text, wrong=0):
    broken = pathlib.Path(__file__).with_name("broken")
    return "no" if int(text) < (12 if broken.exists() else wrong) else "yes"
"""
SUITE = """
[suites.t]
cases = "gold.jsonl"
target = { python = "app:answer" }
grader = "exact"
"""
ARMS = """
[suites.t.arms.good]
[suites.t.arms.bad]
args = { wrong = 10 }
"""


def gold(cases=40):
    return [{"id": n, "input": str(n), "expected": "yes", "half": n // 20} for n in range(cases)]


def outputs(wrong=0, cases=40):
    return [{"id": n, "output": "no" if n < wrong else "yes"} for n in range(cases)]


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.fixture
def project(box, monkeypatch):
    box.write("gold.jsonl", gold())
    box.write("app.py", APP)
    box.write("floorline.toml", SUITE)
    box.write("good.jsonl", outputs())
    box.write("bad.jsonl", outputs(10))
    monkeypatch.chdir(box.root)
    return box


def test_defense_news_as_published(data, box):
    news = data / "defense-news"
    files = news / "baseline_predictions.csv", news / "gold_predictions_v3.at-ad449db.csv"
    flags = ["--cases", news / "gold.csv", "--grader", "label"]
    flags += ["--field", "expected=category", "--field", "output=pred_category"]
    result = box.json("compare", *files, *flags).expect(0).json
    accuracy = result["deltas"]["overall"]["accuracy"]
    assert result["paired"] == 54
    assert [len(result["comparison"][change]) for change in ("fixed", "broken")] == [14, 3]
    assert [round(accuracy[key], 3) for key in "ab"] == [0.722, 0.926]
    assert round(accuracy["p"], 4) == 0.0127
    text = box.cli("compare", *reversed(files), *flags).expect(1).out
    assert "3 fixed, 14 broken, p 0.0127" in text and "Broken by B (14)" in text


def test_cranfield_as_computed_by_trec_eval_and_scipy(data, box):
    folder = data / "cranfield"
    wanted = json.loads((folder / "expected.json").read_text())["nDCG@10, minilm against bm25"]
    flags = "--cases", folder / "cranqrel.trec.txt", "--grader", "ranking", "--metric", "ndcg@10"
    result = box.json("compare", folder / "bm25.run", folder / "minilm.run", *flags).expect(0).json
    ndcg = result["deltas"]["overall"]["ndcg@10"]
    assert ndcg["delta"] == pytest.approx(wanted["mean_difference"], abs=1e-9)
    assert (result["paired"], ndcg["up"], ndcg["down"]) == (225, wanted["better"], wanted["worse"])
    assert 0.5 < ndcg["p"] / wanted["paired_t_p"] < 2
    assert 0.02 < ndcg["low"] < ndcg["delta"] < ndcg["high"] < 0.09


def test_files_under_a_suite_with_slices(project):
    report = floorline.compare("good.jsonl", project / "bad.jsonl", slices=["half"])
    assert [(f.code, f.slice) for f in report.findings] == [
        ("worse-beyond-chance", "overall"),
        ("worse-beyond-chance", "half=0"),
    ]
    assert report.comparison.broken == [str(n) for n in range(10)]
    assert (report.comparison.examples[0].a, report.comparison.examples[0].b) == ("yes", "no")
    assert str(project.root) not in report.to_json()
    assert floorline.compare("bad.jsonl", "good.jsonl", suite="t").verdict == "pass"
    assert floorline.compare("bad.jsonl", "bad.jsonl").deltas["overall"]["accuracy"].p == 1


@pytest.mark.parametrize("sides", [("short.jsonl", "good.jsonl"), ("good.jsonl", "short.jsonl")])
def test_each_side_must_be_healthy(project, sides):
    project.write("short.jsonl", outputs(10)[10:])
    report = floorline.compare(*sides, cases="gold.jsonl")
    assert (report.exit_code, codes(report), report.deltas) == (3, ["unhealthy-run"], None)
    assert "short.jsonl" in report.findings[0].message
    allowed = floorline.compare(*sides, cases="gold.jsonl", max_unjudged=10)
    assert (allowed.exit_code, allowed.paired) == (0, 30)


def test_a_missing_file_and_sides_with_nothing_in_common(project):
    assert floorline.compare("good.jsonl", "gone.jsonl").exit_code == 3
    assert codes(floorline.compare("baseline", "good.jsonl")) == ["stale-baseline"]
    project.write("first.jsonl", outputs()[:20])
    project.write("last.jsonl", outputs()[20:])
    report = floorline.compare("first.jsonl", "last.jsonl", cases="gold.jsonl", max_unjudged="50%")
    assert (report.exit_code, codes(report)[0]) == (3, "nothing-to-compare")


def test_the_baseline_and_saved_runs_against_changed_code(project):
    floorline.calibrate(runs=2).raise_for_verdict()
    floorline.run(save="old.json")
    project.write("broken", "")
    project.edit("app.py", "import pathlib", "import os, pathlib")
    floorline.run(save="new.json")
    for sides in (("baseline", "t"), ("baseline", "new.json"), ("old.json", "new.json")):
        report = floorline.compare(*sides)
        assert (report.verdict, len(report.comparison.broken)) == ("regression", 12), sides
    assert floorline.compare("old.json", "t").verdict == "regression"
    assert floorline.compare("old.json", "new.json", cases="gold.jsonl").paired == 40

    project.write("gold.jsonl", [{**gold()[0], "input": "99"}, *gold(41)[1:]])
    report = floorline.compare("baseline", "t")
    assert (report.paired, report.findings[-1].code) == (39, "cases-not-compared")
    assert report.findings[-1].cases == ["0", "40"]
    assert codes(floorline.compare("old.json", "t")) == ["stale-run"]


def test_arms(project):
    project.write("floorline.toml", SUITE + ARMS)
    result = project.json("compare", "good", "bad", "--suite", "t").expect(1)
    assert result.json["deltas"]["overall"]["accuracy"]["delta"] == -0.25
    assert floorline.compare("t/bad", "t/good").verdict == "pass"
    assert floorline.compare("good.jsonl", "bad.jsonl", suite="t").verdict == "regression"
    floorline.run(save="both.json")
    assert floorline.compare("both.json", "bad").deltas["overall"]["accuracy"].delta == 0
    with pytest.raises(floorline.UsageError, match="could belong to t/good, t/bad"):
        floorline.compare("both.json", "good.jsonl")


def test_a_live_arm_is_its_baseline_unless_that_is_stale(project):
    project.write("floorline.toml", SUITE + 'lane = "live"\ndepends_on = ["app.py"]\n' + ARMS)
    floorline.calibrate(runs=2, live=True).raise_for_verdict()
    report = floorline.compare("good", "bad")
    assert report.verdict == "regression"
    assert {suite.source for suite in report.suites.values()} == {"baseline"}
    project.edit("app.py", "import pathlib", "import os, pathlib")
    assert set(codes(floorline.compare("good", "bad"))) == {"stale-baseline"}
    assert floorline.compare("good", "bad", live=True).verdict == "regression"


def test_runs_of_other_suites_and_other_graders_are_refused(project):
    project.write("floorline.toml", SUITE + SUITE.replace(".t]", ".u]").replace("exact", "label"))
    assert codes(floorline.compare("t", "u")) == ["graded-differently"]
    floorline.run("u", save="u.json")
    assert codes(floorline.compare("u.json", "t", suite="t")) == ["foreign-run"]


@pytest.mark.parametrize(
    ("sides", "given", "code"),
    [
        (("basline", "good.jsonl"), {}, "unknown-side"),
        (("good.jsonl", "bad.jsonl"), {"suite": "v"}, "unknown-suite"),
        (("good.jsonl", "bad.jsonl"), {"grader": "label"}, "bad-setting"),
        (("good.jsonl", "bad.jsonl"), {"suite": "t", "cases": "gold.jsonl"}, "bad-setting"),
    ],
)
def test_bad_usage(project, sides, given, code):
    with pytest.raises(floorline.UsageError) as caught:
        floorline.compare(*sides, **given)
    assert caught.value.code == code


@pytest.mark.parametrize("format", ["markdown", "html", "junit"])
def test_every_format_shows_the_comparison(project, format):
    out = project.cli("compare", "good.jsonl", "bad.jsonl", "--format", format).expect(1).out
    assert "worse-beyond-chance" in out and "0.750" in out
