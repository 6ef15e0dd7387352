"""The report as one HTML file that makes no network requests. `page/` holds its parts."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from floorline.errors import counted
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.text import figure, visible
from floorline.model.tool_results import Trend
from floorline.reports import charts, outline
from floorline.reports.cases import PAIRED, case_data
from floorline.reports.outline import VERDICTS
from floorline.reports.plots import drawing
from floorline.reports.sections import sections

MOST_ROWS = 2000
"""The most rows in one table, and the most findings.

A browser lays every row out; cases are paged instead.
"""


def render(
    report: Report, trend: Trend | None = None, *, served: bool = False, framed: bool = False
) -> str:
    """A page that is `served` by `floorline review` links to the page for labelling.

    One that is `framed` is a frame's `srcdoc`, where a link would lead to the outer page.
    """
    data = case_data(report)
    return _page(
        "report.html",
        scripts=("case.js", "report.js"),
        styles=("report.css", "plots.css"),
        data=data | {"served": served},
        served=served,
        framed=framed,
        report=report,
        trend=trend or {},
        sections=[
            each for each in sections(report) if not (each.is_of_cases and report.paired_cases)
        ],
        has_cases=bool(data["suites"]),
        changes=_changes(report),
    )


def render_review() -> str:
    """The page for labelling. It asks the server that sent it for one output at a time."""
    return _page(
        "review.html",
        scripts=("case.js", "review.js"),
        styles=("report.css", "review.css"),
        data={},
        connects="'self'",
    )


class Changed(NamedTuple):
    suite: str
    broken: int
    fixed: int


def _changes(report: Report) -> list[Changed]:
    lists = {name: suite.cases for name, suite in report.suites.items()}
    found = []
    for name, cases in (lists | {PAIRED: report.paired_cases}).items():
        counts = Counter(case.change for case in cases)
        if counts["broken"] or counts["fixed"]:
            found.append(Changed(name, counts["broken"], counts["fixed"]))
    return found


def address(**filters: object) -> str:
    """A link to the list of cases, as report.js reads it."""
    return "#cases?" + urlencode({key: visible(str(value)) for key, value in filters.items()})


def _page(
    template: str,
    *,
    scripts: tuple[str, ...],
    styles: tuple[str, ...],
    data: object,
    connects: str = "'none'",
    framed: bool = False,
    **values: object,
) -> str:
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
        address=address,
        charts=charts,
        counted=counted,
        drawing=drawing,
        figure=figure,
        outline=outline,
        course=charts.course,
        diff_lines=charts.diff_lines,
        TONES=charts.TONES,
        MOST_ROWS=MOST_ROWS,
        OVERALL=OVERALL,
        PAIRED=PAIRED,
        VERDICTS=VERDICTS,
    )
    script, style = ("\n".join(map(_part, names)) for names in (scripts, styles))
    bases = "about:" if framed else "'none'"
    return environment.get_template(template).render(
        **values,
        data=_in_script(data),
        framed=framed,
        script=script,
        style=style,
        policy=(
            f"default-src 'none'; img-src data:; base-uri {bases}; form-action 'none'; "
            f"connect-src {connects}; script-src {_allowed(script)}; style-src {_allowed(style)}"
        ),
    )


def _in_script(data: object) -> str:
    """JSON that is safe inside a `<script>` element, and in a CI log that prints the page."""
    text = msgspec.json.encode(data).decode()
    return text.replace("<", "\\u003c").replace("##", "#\\u0023").replace("::", ":\\u003a")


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
