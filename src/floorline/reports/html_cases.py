"""The cases as the page's script reads them: JSON that is safe inside a `<script>` element."""

from typing import Any

import msgspec

from floorline.model.escaping import visible
from floorline.model.report import CaseResult, Report
from floorline.reports.outline import case_status
from floorline.reports.plain import as_text
from floorline.transcripts.steps import Step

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
    title = {"prompt": "Prompt", "message": who, "call": f"{who} calls {step.name}"}[step.kind]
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
