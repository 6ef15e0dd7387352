import pytest

import floorline
from floorline.model.grades import GraderVerdict
from floorline.model.report import Measurement, Report
from floorline.model.text import visible
from floorline.model.tool_results import Point
from floorline.reports import charts, html
from support import projects
from support.browser import chromium, visit
from support.reports import HOSTILE, assert_safe_in_a_log, below_floor, case, hostile, red, suite

TREND = {
    "tickets": {
        "accuracy": [Point("abc1234", "Start", 0.8, 0.77), Point("def5678", "Tune", 0.9, 0.871)]
    }
}


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(shared_browser, tmp_path):
    """Opens a report. The test fails if the page logs, throws, alerts or requests anything."""
    page, faults = shared_browser.new_page(), []

    def opened(report, trend=None):
        (tmp_path / "report.html").write_text(html.render(report, trend), encoding="utf-8")
        faults.append(visit(page, tmp_path / "report.html"))
        return page

    yield opened
    page.close()
    assert faults == [[]]


def ids(page):
    return [text.split("\n")[0] for text in page.locator(".case .id").all_inner_texts()]


def test_every_part_of_a_report_is_on_the_page(show):
    page = show(red(), TREND)
    assert page.locator("h1").inner_text() == "Regression"
    text = page.locator("main").inner_text()
    for part in [
        "Reason: new labels",
        "below the floor of 0.871",
        "Not checked: integration.",
        "Skipped secret: held out",
        "Wrote evals/floors.toml",
        "1 errored",
        "the committed baseline was replayed",
        "0/3 (expected to fail)",
    ]:
        assert part in text
    assert page.locator(".confusion tbody td").all_inner_texts() == [
        "90",
        "30",
        "0",
        "0",
        "78",
        "2",
    ]
    assert page.locator(".trend .dot title").all_text_contents() == [
        "abc1234 Start: 0.800, floor 0.770",
        "def5678 Tune: 0.900, floor 0.871",
    ]
    missed = page.locator(".gauge").first
    now, floor, band = (
        missed.locator(mark).bounding_box() for mark in (".value", ".limit", ".band")
    )
    assert now["x"] < floor["x"] < band["x"]


def test_cases_are_filtered_searched_and_opened(show):
    page = show(red())
    assert ids(page) == ["t-1", "t-2", "t-3", "t-4", "s-1"]
    page.get_by_role("button", name="Failing").click()
    assert ids(page) == ["t-1", "t-2"]
    page.get_by_role("link", name="channel=email").click()
    assert ids(page) == ["t-2", "t-3"]
    page.get_by_role("searchbox").fill("LOOKUP_order")
    page.locator(".case > summary").click()
    assert page.locator(".steps b").all_inner_texts() == [
        "User",
        "Assistant calls lookup_order",
        "Assistant",
    ]
    page.get_by_role("searchbox").fill("nothing has this")
    assert page.get_by_role("status").inner_text() == "No case matches."
    page.get_by_role("link", name="Show 1 case").click()
    page.locator(".sides").wait_for()
    assert page.locator(".sides pre").all_inner_texts() == ["billing", "billing", "shipping"]
    assert "floorline run tickets --case t-1" in page.locator(".detail").inner_text()
    page.locator("#focus").click()
    assert len(ids(page)) == 4
    page.get_by_role("link", name="3/3").click()
    assert ids(page) == ["s-1"]


def test_the_keyboard_alone_finds_and_opens_a_case_and_changed_words_are_marked(show):
    was = "The refund of the order will reach you within five working days."
    changed = case("long", was.replace("five", "ten"), change="broken", before=was)
    page = show(Report.of("gate", [], {"a": suite([case("other"), changed])}))
    page.keyboard.press("/")
    page.keyboard.type("refund")
    for _ in range(page.locator("#kinds button").count() + 1):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator("mark").all_inner_texts() == ["five", "ten"]


def test_it_is_light_or_dark_and_fits_a_phone(show):
    page = show(red(), TREND)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.locator("#theme").click()
    assert page.evaluate(background) == light
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".case > summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_text_stays_text(show):
    trend = {HOSTILE: {HOSTILE: [Point("abc1234", HOSTILE, 0.5, 0.4)]}}
    assert_safe_in_a_log(html.render(hostile(), trend))
    page = show(hostile(), trend)
    page.get_by_role("link", name="Show 1 case").click()
    page.locator(".sides").wait_for()
    assert page.locator(".sides pre").last.text_content().split("\n") == [
        visible(line) for line in HOSTILE.split("\n")
    ]
    assert page.locator(".headline").text_content() == visible(HOSTILE)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_10000_cases_are_all_searched_but_only_a_page_is_laid_out(show):
    cases = [case(f"t-{n}") for n in range(10_000)]
    page = show(Report.of("gate", [], {"a": suite(cases, cases_left_out=5)}))
    assert (
        page.locator("#count").inner_text()
        == "Showing 50 of 10,000. 5 more are not in this report."
    )
    page.locator("#more").click()
    assert len(ids(page)) == 100
    page.get_by_role("searchbox").fill("t-9999")
    assert ids(page) == ["t-9999"]


def test_a_suites_further_misses_join_the_first_and_keep_their_cases(show):
    report = red()
    report.findings.insert(1, below_floor(metric="kappa"))
    page = show(report)
    shown = page.locator("#findings > details > summary .message").all_inner_texts()
    assert shown[1:] == ["agent/a: 1 errored", "2 cases are new"]
    assert "Also: kappa is 0.840" in page.locator("#findings").inner_text()
    page.get_by_role("link", name="Show 1 case for kappa").click()
    assert ids(page) == ["t-1"]


def test_a_report_with_no_suite_has_its_summary(show):
    page = show(Report.of("publish", [], summary="Wrote 3 figures."))
    assert page.locator("main").inner_text().split() == ["Passed", "Wrote", "3", "figures."]


@pytest.mark.parametrize(
    "values", [[0, 0], [1, 1], [0.84, 0.871], [-0.3, 0.2], [1e-9, 2e-9], [40, 9e6], [-5, -5]]
)
def test_every_value_falls_inside_its_scale(values):
    scale = charts.Scale.around(values)
    assert scale.low < scale.high
    assert all(0 <= scale.at(value) <= 100 for value in values)


def test_undefined_metrics_and_gaps_in_history_render():
    metrics = {"overall": {"kappa": Measurement(None, 0, floor=0.5, runs=[None, None])}}
    trend = {"a": {"kappa": [Point("a", "s", None, 0.5), Point("b", "s", 0.6, None)]}}
    assert "kappa is undefined" in html.render(
        Report.of("gate", [], {"a": suite([], metrics)}), trend
    )


def test_a_large_matrix_keeps_the_labels_that_are_confused():
    confusion = {f"l{n}": {f"l{n}": 5} for n in range(100)} | {"x": {"l99": 3}}
    matrix = charts.matrix(confusion)
    assert {"x", "l99"} <= set(matrix.gold)
    assert (len(matrix.output), matrix.left_out) == (30, 71)


def opened(page):
    return page.locator(".case[open] .links code").all_inner_texts()


def test_a_filter_a_search_and_a_case_survive_reload_and_back(show):
    page = show(red())
    page.get_by_role("button", name="Failing").click()
    page.get_by_role("searchbox").press_sequentially("t-2")
    page.locator(".case > summary").click()
    page.reload()
    assert (ids(page), opened(page)) == (["t-2"], ["t-2"])
    assert page.get_by_role("searchbox").input_value() == "t-2"
    page.get_by_role("link", name="Metrics").click()
    assert ids(page) == ["t-2"]
    seen = []
    for _ in range(4):
        page.go_back()
        seen.append((len(ids(page)), opened(page)))
    assert seen == [(1, ["t-2"]), (1, []), (2, []), (5, [])]


def test_the_address_of_the_last_of_10000_cases_lays_out_one_page(show):
    page = show(Report.of("gate", [], {"a": suite(case(f"t {n}&") for n in range(10_000))}))
    page.goto(page.url + html.address(case="t 9999&"))
    assert (len(ids(page)), opened(page)) == (50, ["t 9999&"])
    page.locator("#earlier").click()
    assert page.locator("#count").inner_text() == "Showing 9,901 to 10,000 of 10,000."
    page.goto(page.url.partition("#")[0] + html.address(case="gone", show="constructor"))
    assert page.locator("#count").inner_text().startswith("The case gone is not in this list.")


def test_equal_json_in_another_order_is_not_marked_as_changed(show):
    was = {"amount": 120, "currency": "EUR", "vendor": "Northwind Traders", "paid": True}
    page = show(
        Report.of("gate", [], {"a": suite([case("t", dict(reversed(was.items())), before=was)])})
    )
    page.locator(".case > summary").click()
    _, before, now = page.locator(".sides pre").all_inner_texts()
    assert (before, page.locator("mark").count()) == (now, 0)


def test_a_finding_lists_all_150_cases_that_broke_and_the_top_of_the_page_says_so(show, box):
    projects.router(box).write(projects.CASES, projects.cases(200))
    projects.call(box, "calibrate", runs=2)
    projects.regress(box, ", ".join(map(str, range(152))))
    page = show(projects.call(box, "gate"))
    assert page.locator(".changed").inner_text() == "150 cases broke"
    assert "report.json" not in page.locator("#findings").inner_text()
    page.get_by_role("link", name="Show 150 cases").click()
    assert page.locator("#count").inner_text() == "Showing 50 of 150."


def test_a_green_report_leads_to_the_cases_that_broke(show):
    cases = [case("a", change="broken", before="billing"), case("b", "billing", change="fixed")]
    page = show(Report.of("gate", [], {"s": suite(cases, verdict="pass")}))
    page.get_by_role("link", name="1 case broke").click()
    assert ids(page) == ["a"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator(".case .answer:visible").all_inner_texts() == [
        "billing",
        "billing",
        "shipping",
    ]


def test_a_comparison_has_the_whole_list_of_cases(show, box, monkeypatch):
    monkeypatch.chdir(box.root)
    long = "a wrong answer " * 10
    box.write("gold.jsonl", [{"id": n, "input": f"ask {n}", "expected": "x"} for n in range(40)])
    box.write("a.jsonl", [{"id": n, "output": "x"} for n in range(40)])
    box.write("b.jsonl", [{"id": n, "output": long if n < 30 else "x"} for n in range(40)])
    page = show(floorline.compare("a.jsonl", "b.jsonl", cases="gold.jsonl"))
    page.get_by_role("link", name="Show 30 cases").click()
    assert len(ids(page)) == 30
    page.get_by_role("searchbox").fill("ask 29")
    page.locator(".sides").wait_for()
    assert page.locator(".sides h3").all_inner_texts() == ["Gold", "A", "B"]
    assert page.locator(".sides pre").all_text_contents() == ["x", "x", long]


def test_every_trial_can_be_read_and_has_an_address(show, box):
    rows = [{"id": "t", "trial": n, "expected": "a", "output": o} for n, o in enumerate("aba")]
    report = floorline.score(box.write("trials.jsonl", rows), fields={"trial": "trial"})
    page = show(report)
    assert page.locator(".case .pills").inner_text() == "passed 2 of 3"
    page.locator(".case > summary").click()
    assert page.locator(".sides pre").last.inner_text() == "b"
    page.get_by_role("button", name="Trial 3").click()
    page.reload()
    assert page.locator(".sides.passed pre").last.inner_text() == "a"


def test_only_runs_that_differ_are_in_the_report(show, box):
    projects.router(box).write(
        "app.py",
        """
        from pathlib import Path

        def route(text):
            if text != "refund 0":
                return "billing"
            with Path(__file__).with_name("calls").open("a") as calls:
                calls.write(".")
                return "bug" if calls.tell() == 2 else "billing"
        """,
    )
    report = projects.call(box, "calibrate", runs=3)
    [varied] = [each for each in report.suites["tickets"].cases if each.attempts]
    found = [(each.run, each.passed, each.same_as) for each in varied.attempts]
    assert found == [(1, True, None), (2, False, None), (3, True, 0)]
    text = show(report).locator("main").inner_text()
    for part in ("Mean of 3 runs", "run 1 of 3: gold in rows", "Always passing", "passed 2 of 3"):
        assert part in text


def test_a_conversation_folds_its_calls_and_passages_stand_beside_the_answer(show):
    call = {"id": "1", "function": {"name": "lookup", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "in transit"},
        {"role": "assistant", "content": "On its way."},
    ]
    rag = {"answer": "Five days.", "contexts": ["One.", {"id": "d2", "text": "Two."}]}
    page = show(Report.of("gate", [], {"a": suite([case("chat", messages), case("rag", rag)])}))
    for row in page.locator(".case > summary").all():
        row.click()
    assert page.locator(".steps p").all_inner_texts() == ["Where is it?", "On its way."]
    result = page.locator(".call pre").last
    assert not result.is_visible()
    page.locator(".call summary").click()
    assert result.inner_text() == "in transit"
    assert page.locator(".passages p").all_inner_texts() == ["One.", "Two."]
    answer, passages = (
        page.locator(f".beside {p}").bounding_box() for p in (".sides", ".passages")
    )
    assert answer["x"] + answer["width"] < passages["x"]


def test_a_value_that_equals_its_floor_is_drawn_on_it():
    plot = charts.plot([Point("a", "s", 61 / 72, 0.847222)], 61 / 72)
    assert abs(plot.scale.at(0.847222) - plot.scale.at(61 / 72)) < 0.1
    assert f"{plot.scale.low:.3f}" != f"{plot.scale.high:.3f}"


def test_each_graders_verdict_is_in_the_row_and_the_judges_passages_in_the_case(show):
    graders = {
        "found": GraderVerdict("scored", True, 1.0),
        "faithful": GraderVerdict(
            "scored", False, 0.5, "one claim", {"unsupported": ["It is free."]}
        ),
        "exact": GraderVerdict("n/a", False),
    }
    page = show(Report.of("gate", [], {"a": suite([case("t", graders=graders, context=["One."])])}))
    assert page.locator(".case .pill").all_inner_texts() == [
        "failed",
        "✓ found",
        "✗ faithful",
        "– exact",
    ]
    page.locator(".case > summary").click()
    assert "unsupported: It is free." in page.locator(".verdicts").inner_text()
    assert page.locator(".passages").inner_text() == "One."
