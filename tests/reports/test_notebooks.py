"""Frames, lists and functions in place of files, and a report in a cell."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest

import floorline
from support.browser import chromium

pd = pytest.importorskip("pandas")

GOLD = pd.DataFrame({"expected": list("abcd"), "kind": list("xxyy")}, index=[3, 0, 2, 1])
ROWS = GOLD.reset_index(drop=True)
WITH_IDS = GOLD.assign(id=[0, 1, 2, 3])


@pytest.fixture(autouse=True)
def here(box, monkeypatch):
    monkeypatch.chdir(box.root)


def failed(report):
    report.raise_for_verdict()
    return [case.id for case in report.suites["default"].cases if not case.passed]


def codes(report):
    return [finding.code for finding in report.findings]


def outputs(text, index=None, name=None):
    return pd.DataFrame({"output": list(text)}, index=index).rename_axis(name)


@pytest.mark.parametrize(
    ("cases", "given", "wrong"),
    [
        (GOLD.assign(output=list("abc?")), None, "1"),
        (GOLD, outputs("b?ca")[::-1], "1"),
        (GOLD, np.array(list("abc?")), "1"),
        (GOLD.expected, outputs("abc?", GOLD.index).output.iloc[[1, 0, 3, 2]], "1"),
        (GOLD.set_axis([13, 10, 12, 11]), outputs("abc?"), "11"),
        (ROWS, outputs("abc?")[::-1], "3"),
        (WITH_IDS, outputs("abc?", GOLD.index)[::-1], "3"),
        (WITH_IDS, outputs("?cba", [3, 2, 1, 0], "ticket"), "3"),
        (WITH_IDS, [{"id": np.int64(n), "output": x} for n, x in enumerate("abc?")][::-1], "3"),
        (ROWS.assign(id=list("pqrs")), outputs("?cba", list("srqp")), "s"),
        (ROWS.set_index(["kind", ROWS.index]).assign(output=list("abc?")), None, "y|3"),
        (pd.concat([ROWS[:2]] * 2), pd.concat([outputs("ab"), outputs("a?")]), "4"),
        (pd.Series([{"a": 1}, {"a": 2}]), pd.Series([{"a": 1}, {"a": 3}]), "1"),
        (ROWS.assign(bin=pd.cut(range(4), 2)), list("abc?"), "3"),
        (ROWS.to_dict("records"), outputs("abc?", GOLD.index), "4"),
    ],
)
def test_outputs_are_joined_to_their_own_cases(cases, given, wrong):
    assert failed(floorline.score(cases, given)) == [wrong]


@pytest.mark.parametrize(
    ("cases", "given"),
    [
        (GOLD, outputs("abcd")),
        (ROWS, list("abc")),
        (pd.concat([ROWS[:2]] * 2), outputs("abab", [1, 0, 1, 0])),
        (ROWS.assign(id=[1, 0, 3, 2]), outputs("dcba", [3, 2, 1, 0])),
    ],
)
def test_a_join_that_is_in_doubt_is_refused(cases, given):
    report = floorline.score(cases, given)
    assert (report.exit_code, codes(report)) == (3, ["cannot-join"])


@pytest.mark.parametrize("empty", [np.nan, np.float32("nan"), pd.NA, pd.NaT, None])
def test_an_empty_cell_is_no_output(empty):
    rows = [{"expected": np.int64(1), "output": output} for output in (np.float64(1), empty)]
    for cases in (rows, pd.DataFrame(rows)):
        report = floorline.score(cases, grader="label", max_unjudged=1)
        health = report.suites["default"].health
        assert (health.scored, health.unscored) == (1, 1)
        assert report.suites["default"].metrics["overall"]["accuracy"].value == 1


@pytest.mark.parametrize(
    "cases",
    [{"a": 1}, [{"expected": object()}], [{"expected": 1}, 2], ["\ud800"], GOLD[["kind", "kind"]]],
)
def test_what_is_no_table_is_refused(cases):
    with pytest.raises(floorline.UsageError, match="cases table"):
        floorline.score(cases)


def test_a_function_is_the_grader():
    cases, known = ROWS.assign(output=list("ABc?")), str.lower
    assert failed(floorline.score(cases, grader=lambda got, gold: known(got) == gold)) == ["3"]

    async def has(output, *, letter):
        return output != letter, "it is that letter"

    async def in_a_cell():
        return floorline.score(cases, grader=has, options={"letter": "B"})

    assert failed(asyncio.run(in_a_cell())) == ["1"]
    report = floorline.score(cases, grader=lambda output: 1 / 0)
    assert report.exit_code == 3 and "ZeroDivisionError" in report.cases_frame().reason[0]


def test_compare_takes_frames_with_or_without_a_config(box):
    gold = pd.DataFrame({"id": range(12), "expected": "a"})
    sides = gold[["id"]].assign(output="a"), gold[["id"]].assign(output="b")
    report = floorline.compare(*sides, cases=gold, grader=lambda a, b: a == b, metrics=["score"])
    assert report.exit_code == 1
    assert report.deltas_frame()[["metric", "delta"]].to_numpy().tolist() == [["score", -1]]
    gold.to_csv(box / "gold.csv", index=False)
    config = box.write("in/floorline.toml", '[suites.s]\ncases = "../gold.csv"\ngrader = "exact"')
    assert list(floorline.compare(*sides, config=config).suites) == ["A (table 1)", "B (table 2)"]


def test_frames_hold_every_case_and_metric(box):
    cases = pd.DataFrame({"expected": np.arange(10_001) % 2, "output": 1})
    cases["kind"] = cases.expected
    report = floorline.score(cases, slices=["kind"])
    frame, metrics = report.cases_frame(), report.metrics_frame().set_index(["slice", "metric"])
    assert (len(frame), frame.passed.sum(), frame.id[0]) == (10_001, 5000, "0")
    assert metrics.value["kind=1", "accuracy"] == 1 and metrics.n["overall", "accuracy"] == 10_001
    assert len(report._repr_html_()) < 500_000
    cases.to_csv("cases.csv")
    with pytest.warns(UserWarning, match="1 case"):
        assert len(floorline.score("cases.csv").cases_frame()) == 10_000


def test_pandas_is_imported_only_for_a_frame(box):
    script = """
        import sys, floorline
        report = floorline.score([{"expected": 1, "output": 1}])
        assert report._repr_html_() and "pandas" not in sys.modules
        sys.modules["pandas"] = None
        try:
            report.metrics_frame()
        except floorline.UsageError as error:
            print(error.code)
    """
    done = subprocess.run([sys.executable, box.write("cell.py", script)], capture_output=True)
    assert done.stdout.split() == [b"needs-pandas"], done.stderr


def test_a_report_works_in_a_cell_and_its_text_stays_text(box):
    text = '"></iframe><script>document.title = "taken"</script>'
    report = floorline.score(ROWS.assign(output=["a", "b", "c", text]))
    path = box.write("notebook.html", f"<title>notebook</title>{report._repr_html_()}")
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.goto(path.as_uri())
        cell = page.frame_locator("iframe")
        cell.locator("#to-cases").click()
        cell.locator("#search").fill("taken")
        cell.locator(".case:only-child").wait_for(timeout=10_000)
        assert text in cell.locator(".case").inner_text()
        assert (page.title(), faults) == ("notebook", [])
