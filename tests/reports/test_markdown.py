import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.text import visible
from floorline.reports import markdown
from floorline.reports.markdown import escape, paragraph
from support.reports import assert_safe_in_a_log, below_floor, case, hostile, measured, red, suite

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = st.text(alphabet=list("\\`*_~[]()<>&|#@:/!$-+=.1aw \n\t\x00é"), max_size=24)


class Page(HTMLParser):
    """Markdown as an independent renderer shows it."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(PARSER.render(source))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data.replace("\u200b", "")


def test_the_verdict_comes_first_and_every_part_is_shown():
    text = markdown.render(red())
    assert text.startswith("## ❌ Regression")
    for part in [
        "1 of 2 limits missed; 1 suite cannot be judged.",
        "| accuracy | overall | 0.902 | **0.840** | ≥ 0.871 | -0.062 | 200 | ❌ **missed** |",
        "| macro_f1 | overall | 0.902 | **0.910** | ≥ 0.871 | +0.008 | 200 | ✅ passes |",
        "| accuracy | channel=email |",
        "9 scored, 1 errored, 0 unscored, 0 unscorable, 0 deferred",
        "The system ran (",
        "the committed baseline was replayed",
        "| t-1 | billing | billing | shipping | wanted billing |",
        "| t-3 | billing | account | billing |",
        "| s-1 | 3/3 | 0/3 (expected to fail) |",
        "Not checked: integration.",
        "Skipped secret: held out",
        "Wrote evals/floors.toml",
        "`new-cases` 2 cases are new",
    ]:
        assert part in text
    assert text.index("Reason: new labels") < text.index("<details")
    assert "left out" not in text


def test_a_suites_further_misses_join_the_first():
    findings = [below_floor(), below_floor(metric="kappa"), below_floor("other")]
    _, own, other = markdown.render(Report.of("gate", findings)).split("**Error**")
    assert "Also: kappa is 0.840" in own
    assert "other: accuracy" in other


def test_a_value_just_under_its_floor_does_not_print_as_the_floor():
    report = Report.of("gate", [], {"a": suite(metrics={"overall": {"f1": measured(0.87096)}})})
    assert "**0.87096** | ≥ 0.871" in markdown.render(report)


def test_hostile_text_adds_no_element_mention_or_command():
    text = markdown.render(hostile())
    assert Page(text).tags == Page(markdown.render(hostile("plain"))).tags
    assert not re.search(r"@\w|#\d", PARSER.render(text))
    assert "http://" not in text
    assert_safe_in_a_log(text)


@given(MARKUP)
def test_any_text_in_a_cell_renders_as_itself(text):
    page = Page(f"| a |\n|--|\n| x{escape(text)}x |")
    assert page.tags == ["table", "thead", "tr", "th", "tbody", "tr", "td"]
    assert page.text.split("a", 1)[1].strip() == f"x{visible(text)}x"


@given(MARKUP.filter(str.strip))
def test_any_text_that_opens_a_block_stays_a_paragraph(text):
    page = Page(paragraph(text))
    assert (page.tags, page.text.strip()) == (["p"], visible(text.strip()))


def test_400_long_failures_fit_a_comment_and_are_counted():
    cases = [case(f"t-{n}", "語<" * 250, change="broken", before="語" * 500) for n in range(400)]
    text = markdown.render(
        Report.of("gate", [below_floor()], {"a": suite(cases, cases_left_out=7)})
    )
    shown = len(re.findall(r"^\| t-\d+ ", text, re.MULTILINE))
    assert len(text.encode()) <= markdown.COMMENT_LIMIT < 65_536
    assert text.startswith("## ❌ Regression")
    assert shown > 10
    assert f"left out {407 - shown} cases" in text


@pytest.mark.parametrize("limit", [4096, 20_000, 64_000])
def test_a_flood_of_findings_leaves_room_for_waivers_and_metrics(limit):
    report = red()
    report.findings += [Finding.worse("gate-weakened", "語" * 200, "Undo it.")] * 2000
    text = markdown.render(report, limit)
    assert len(text.encode()) <= limit
    assert "Reason: new labels" in text
    assert "❌ **missed**" in text
    assert f"left out {2003 - text.count('**Next:**'):,} findings" in text
    assert text.count("<details") == text.count("</details>")
