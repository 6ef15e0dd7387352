"""Whatever a command adds to its report is shown in every format, and stays text."""

import html as entities
import re

import pytest

from floorline.model.comparison import Comparison, Delta
from floorline.model.report import Report
from floorline.model.tool_results import Evidence, RepoAudit
from floorline.reports import html, junit, markdown
from floorline.reports.sections import sections
from support.reports import HOSTILE, assert_safe_in_a_log


def compared(text):
    report = Report.of("compare", [])
    report.paired, report.comparison = 9, Comparison(text, "second", [text], ["t-2"])
    report.deltas = {text: {"accuracy": Delta(0.9, 0.7, -0.2, -0.3, -0.1, 0.004)}}
    return report


def audited(text):
    report = Report.of("audit", [])
    report.repos = [RepoAudit(text, 1, 2, [Evidence("ci.yml", 3, text)], [])]
    return report


def words(text):
    return set(re.findall(r"[^\W_]+", entities.unescape(text)))


@pytest.mark.parametrize("report", [compared, audited])
@pytest.mark.parametrize("format", [html, junit, markdown])
def test_every_word_of_every_section_is_shown(format, report):
    parts = sections(report("marmalade"))
    cells = [
        cell for part in parts for row in [[part.title], *part.rows, part.lines] for cell in row
    ]
    assert "marmalade" in words(" ".join(cells))
    assert words(" ".join(cells)) <= words(format.render(report("marmalade")))
    hostile = format.render(report(HOSTILE))
    assert "<img" not in hostile
    assert_safe_in_a_log(hostile)
