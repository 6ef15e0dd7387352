"""A search in every format, and its plot in a real browser."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from floorline.model.report import Report
from floorline.model.tool_results import Candidate, Gain, Search
from floorline.reports import html, junit, markdown, text
from support.browser import chromium, visit
from support.reports import HOSTILE, assert_safe_in_a_log


def gain(before, after):
    return Gain(
        before, after, after - before, after - before - 0.1, after - before + 0.1, 0.01, 50, 3
    )


@pytest.fixture
def report():
    diff = f"--- a/p\n+++ b/p\n-old\n+{HOSTILE}\n"
    rounds = [("no-gain", gain(0.5, 0.45)), ("out-of-bounds", None), ("kept", gain(0.5, 0.7))]
    candidates = [
        Candidate(round=n, version=str(n), fate=fate, reason=HOSTILE, selection=found, diff=diff)
        for n, (fate, found) in enumerate(rounds, 1)
    ]
    made = Report.of("optimize", [], judged=False, summary="Improved.")
    made.improved = True
    made.search = Search(
        suite="s",
        metric="accuracy",
        parts={"feedback": 40, "selection": 50, "final": 50},
        threshold=0.05 / 3,
        start=0.5,
        candidates=candidates,
        final=gain(0.52, 0.69),
        patch=diff,
    )
    return made


@pytest.mark.parametrize("format", [text, markdown, junit, html])
def test_every_format_has_the_gain_and_keeps_text_as_text(report, format):
    rendered = format.render(report)
    assert "+0.070 to +0.270" in rendered and "out-of-bounds" in rendered.replace("\\", "")
    assert_safe_in_a_log(rendered)
    if format is junit:
        ElementTree.fromstring(rendered)


def test_markdown_has_the_patch_in_one_fence_that_it_cannot_close(report):
    report.search.patch += " ```\n ````\n+@everyone\n"
    [block] = [t for t in MarkdownIt().parse(markdown.render(report)) if t.type == "fence"]
    assert block.info == "diff"
    assert block.content.startswith("--- a/p\n") and block.content.endswith("+@everyone\n")


def test_the_page_plots_each_candidate_and_shows_its_diff(report, tmp_path):
    (tmp_path / "search.html").write_text(html.render(report), encoding="utf-8")
    with chromium() as browser:
        page = browser.new_page()
        faults = visit(page, tmp_path / "search.html")
        lower, unscored, kept = (
            mark.bounding_box() for mark in page.locator("#course .candidate .value").all()
        )
        assert lower["x"] < unscored["x"] < kept["x"] and kept["y"] < lower["y"] < unscored["y"]
        assert page.locator("#course .candidate.pass").count() == 1
        page.locator("#edits summary").last.click()
        assert page.locator("#edits details[open] .broken").all_inner_texts()[-1] == "-old"
    assert faults == []
