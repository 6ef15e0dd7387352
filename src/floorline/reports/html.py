"""The report as one HTML file that asks the network for nothing. `page/` holds its parts."""

import base64
import hashlib
from importlib.resources import files

from floorline.errors import counted
from floorline.model.escaping import visible
from floorline.model.figures import figure
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.trend import Trend
from floorline.reports import html_charts, html_search, outline
from floorline.reports.html_cases import case_data
from floorline.reports.plain import VERDICTS
from floorline.reports.sections import sections

MOST_ROWS = 2000
"""In one table, and of findings. A browser lays every row out; cases are paged instead."""


def render(report: Report, trend: Trend | None = None) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_part),
        autoescape=True,
        finalize=_inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        charts=html_charts,
        counted=counted,
        figure=figure,
        outline=outline,
        course=html_search.course,
        diff_lines=html_search.diff_lines,
        TONES=html_search.TONES,
        MOST_ROWS=MOST_ROWS,
        OVERALL=OVERALL,
        VERDICTS=VERDICTS,
    )
    script, style = _part("report.js"), _part("report.css")
    return environment.get_template("report.html").render(
        report=report,
        trend=trend or {},
        sections=sections(report),
        has_cases=any(suite.cases for suite in report.suites.values()),
        data=case_data(report),
        script=script,
        style=style,
        policy=(
            "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
            f"script-src {_allowed(script)}; style-src {_allowed(style)}"
        ),
    )


def _part(name: str) -> str:
    return files("floorline.reports").joinpath("page", name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    """The content-security-policy term that admits this script or style sheet, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _inert(value: object) -> object:
    """Text as it goes into the page, harmless there and in a CI log that prints the page."""
    from markupsafe import Markup, escape

    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return Markup(str(escape(visible(value))).replace("::", ":&#58;").replace("##", "#&#35;"))
