import pytest

from floorline.model.report import Measurement, Report
from floorline.model.text import visible
from floorline.model.tool_results import Point
from floorline.reports import charts, html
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
    page.get_by_role("button", name="channel=email").click()
    assert ids(page) == ["t-2", "t-3"]
    page.get_by_role("searchbox").fill("LOOKUP_order")
    page.locator(".case summary").click()
    assert page.locator(".steps b").all_inner_texts() == [
        "Prompt",
        "Agent calls lookup_order",
        "Agent",
    ]
    page.get_by_role("searchbox").fill("nothing has this")
    assert page.get_by_role("status").inner_text() == "No case matches."
    page.get_by_role("button", name="Show 1 case").click()
    page.locator(".sides").wait_for()
    assert page.locator(".sides pre").all_inner_texts() == ["billing", "billing", "shipping"]
    assert "floorline run tickets --case t-1" in page.locator(".detail").inner_text()
    page.locator("#focus").click()
    assert len(ids(page)) == 4
    page.get_by_role("button", name="3/3").click()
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
    page.locator(".case summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_text_stays_text(show):
    trend = {HOSTILE: {HOSTILE: [Point("abc1234", HOSTILE, 0.5, 0.4)]}}
    assert_safe_in_a_log(html.render(hostile(), trend))
    page = show(hostile(), trend)
    page.get_by_role("button", name="Show 1 case").click()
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


def test_a_suites_further_misses_are_folded_before_the_warnings(show):
    report = red()
    report.findings.insert(1, below_floor(metric="kappa"))
    shown = show(report).locator("#findings > details > summary .message").all_inner_texts()
    assert shown[1:] == ["1 more missed limit", "agent/a: 1 errored", "2 cases are new"]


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
