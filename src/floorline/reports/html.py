"""The report as one HTML file that asks the network for nothing. `page/` holds its parts."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import msgspec

from floorline.errors import counted
from floorline.formats.transcripts.steps import Step
from floorline.model.floors import OVERALL
from floorline.model.report import CaseResult, Report
from floorline.model.text import figure, visible
from floorline.model.tool_results import Trend
from floorline.reports import charts, outline
from floorline.reports.outline import VERDICTS, as_text, case_status
from floorline.reports.sections import sections

# The cases as the page's script reads them: JSON that is safe inside a `<script>` element.

LONGEST = 20_000
"""Characters of one value. The JSON report has the rest."""


def case_data(report: Report) -> str:
    suites = [
        {
            "name": visible(name),
            "rerun": suite.rerun and visible(suite.rerun),
            "leftOut": suite.cases_left_out,
            "cases": [_case(case) for case in suite.cases],
        }
        for name, suite in report.suites.items()
    ]
    findings = [[visible(case) for case in finding.cases] for finding in report.findings]
    text = msgspec.json.encode({"suites": suites, "findings": findings}).decode()
    return text.replace("<", "\\u003c").replace("##", "#\\u0023").replace("::", ":\\u003a")


def _case(case: CaseResult) -> dict[str, Any]:
    details = case.details if isinstance(case.details, dict) else {"details": case.details}
    extra = {**details, **(case.extra or {})}
    steps = _steps(extra.get("steps"))
    if steps:
        del extra["steps"]
    notes = [
        [visible(str(name)).replace("_", " "), _text(_listed(value))]
        for name, value in extra.items()
        if value not in (None, "", [], {})
    ]
    shown = {
        "id": visible(case.id),
        "status": case_status(case),
        "change": case.change,
        "score": case.score,
        "input": _text(case.input),
        "gold": _text(case.expected),
        "before": _text(case.before),
        "output": _text(case.output),
        "reason": _text(case.reason or None),
        "slices": [visible(name) for name in case.slices],
        "steps": steps or None,
        "extra": notes or None,
    }
    return {key: value for key, value in shown.items() if value is not None}


def _listed(value: object) -> object:
    """A list of sentences reads better as lines than as JSON."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value


def _steps(transcript: object) -> list[list[str | None]]:
    """Each step's title and texts. A transcript of another shape is shown as it is."""
    try:
        steps = msgspec.convert(transcript, list[Step])
    except msgspec.ValidationError:
        return []
    return [
        [_title(step), _text(step.text or step.arguments), _text(step.result)] for step in steps
    ]


def _title(step: Step) -> str:
    who = "Sub-agent" if step.subagent else "Agent"
    titles = {"prompt": "Prompt", "message": who, "call": f"{who} calls {step.name}"}
    title = titles.get(step.kind, "Not understood")
    if step.exit_code:
        return visible(f"{title} (exit {step.exit_code})")
    return visible(f"{title} (failed)" if step.failed else title)


def _text(value: object) -> str | None:
    """Text with its line breaks; anything else as JSON, indented when it is long."""
    if value is None:
        return None
    text = as_text(value)
    if not isinstance(value, str) and len(text) > 60:
        text = msgspec.json.format(text, indent=2)
    if len(text) > LONGEST:
        text = f"{text[:LONGEST]}\n[{len(text) - LONGEST:,} more characters left out]"
    return "\n".join(map(visible, text.replace("\r\n", "\n").split("\n")))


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
        charts=charts,
        counted=counted,
        figure=figure,
        outline=outline,
        course=charts.course,
        diff_lines=charts.diff_lines,
        TONES=charts.TONES,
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
