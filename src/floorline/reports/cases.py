"""Cases as the page's script reads them. Every value is text that is ready to be shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from floorline.formats.transcripts.registry import read_transcript
from floorline.formats.transcripts.steps import Step
from floorline.model.grades import GraderVerdict
from floorline.model.report import Attempt, CaseResult, Report
from floorline.model.text import visible
from floorline.reports.outline import case_status

LONGEST = 20_000
"""Characters of one value. The JSON report has the rest."""

PAIRED = "B against A"
"""The name under which a comparison's cases are listed."""

View = dict[str, Any]
_PASSAGE_KEYS = ("contexts", "context", "passages", "documents", "sources")
_TEXT_KEYS = ("text", "content", "page_content", "passage")


def case_data(report: Report) -> View:
    suites: list[View] = [
        {
            "name": visible(name),
            "runs": suite.runs,
            "rerun": suite.rerun and visible(suite.rerun),
            "leftOut": suite.cases_left_out,
            "cases": list(map(case_view, suite.cases)),
        }
        for name, suite in report.suites.items()
        if suite.cases and not report.paired_cases
    ]
    if report.paired_cases:
        cases = list(map(case_view, report.paired_cases))
        left_out = max(0, (report.paired or 0) - len(cases))
        suites.append({"name": PAIRED, "sides": ["A", "B"], "leftOut": left_out, "cases": cases})
    findings = [
        {"code": visible(finding.code), "cases": list(map(visible, finding.cases))}
        for finding in report.findings
    ]
    return {"suites": suites, "findings": findings}


def case_view(case: CaseResult) -> View:
    attempts = case.attempts
    before = case.before
    if any(attempt.trial > 1 for attempt in attempts) and isinstance(before, list) and before:
        before = before[0]  # of the baseline's trials, only the first is shown
    view = {
        "id": visible(case.id),
        "change": case.change,
        "input": text_of(case.input),
        "asked": _conversation(case.input),
        "gold": text_of(case.expected),
        "before": _answer_text(before),
        "slices": list(map(visible, case.slices)),
        "attempts": [_attempt(attempt, attempts, before) for attempt in attempts] or None,
    }
    if not attempts:
        return _present(view | _answer(case, before))
    first = min(attempts, key=lambda a: (a.same_as is not None, a.state == "scored", a.passed))
    shown = {"shown": attempts.index(first), "status": case_status(case)}
    return _present(view | shown)


def _attempt(attempt: Attempt, attempts: Sequence[Attempt], before: object) -> View:
    names = [f"Run {attempt.run}"] if attempts[-1].run > 1 else []
    if any(other.trial > 1 for other in attempts[:2]):
        names.append(f"{'trial' if names else 'Trial'} {attempt.trial}")
    name = ", ".join(names) or f"Trial {attempt.trial}"
    if attempt.same_as is not None:
        return {"name": name, "sameAs": attempt.same_as}
    return _present({"name": name} | _answer(attempt, before))


def _answer(result: CaseResult | Attempt, before: object) -> View:
    """What one attempt gave, and what the grader made of it."""
    extra = {key: value for key, value in (result.extra or {}).items() if key != "concealed"}
    if result.context:
        extra.pop("context", None)
    steps = _steps(extra.get("steps"))
    if steps:
        del extra["steps"]
    else:
        steps = _conversation(result.output) or []
    rest, old = (_in_parts(output)[1] for output in (result.output, before))
    changed = {f"{key} before": value for key, value in old.items() if value != rest.get(key)}
    rest = {key: value for key, value in rest.items() if not steps or key != "tool_calls"}
    status = "passed" if result.passed else "failed"
    return {
        "status": status if result.state == "scored" else result.state,
        "score": result.score,
        "output": _answer_text(result.output),
        "passages": _passages(result.context or _retrieved(result.output)[1]),
        "graders": [_verdict(*each) for each in result.graders.items()] or None,
        "reason": text_of(result.reason or None),
        "steps": steps or None,
        "extra": _notes(rest | changed | _details(result.details) | extra),
    }


def _verdict(name: str, verdict: GraderVerdict) -> View:
    status = "passed" if verdict.passed else "failed"
    view = {
        "name": visible(name),
        "status": status if verdict.state == "scored" else verdict.state,
        "score": verdict.score,
        "reason": text_of(verdict.reason or None),
        "extra": _notes({"gold": verdict.expected} | _details(verdict.details)),
    }
    return _present(view)


def _details(details: object) -> dict[str, object]:
    return details if isinstance(details, dict) else {"details": details}


def _present(view: View) -> View:
    return {key: value for key, value in view.items() if value is not None}


def _notes(values: Mapping[Any, object]) -> list[list[str | None]] | None:
    return [
        [visible(str(name)).replace("_", " "), text_of(_as_lines(value))]
        for name, value in values.items()
        if value not in (None, "", [], {})
    ] or None


def _as_lines(value: object) -> object:
    """A list of sentences reads better as lines than as JSON."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value


def _retrieved(output: object) -> tuple[object, object]:
    """The answer and the passages, of an output that has both."""
    if isinstance(output, dict) and len(output) > 1:
        for key in _PASSAGE_KEYS:
            if output.get(key) and isinstance(output[key], list):
                rest = {name: value for name, value in output.items() if name != key}
                return next(iter(rest.values())) if len(rest) == 1 else rest, output[key]
    return output, None


def _in_parts(output: object) -> tuple[object, dict[str, object]]:
    """An `answer` is read as text, apart from the output's other fields."""
    whole = _retrieved(output)[0]
    if isinstance(whole, dict) and isinstance(whole.get("answer"), str):
        return whole["answer"], {key: value for key, value in whole.items() if key != "answer"}
    return whole, {}


def _answer_text(output: object) -> str | None:
    return text_of(_in_parts(output)[0])


def _passages(found: object) -> list[list[str | None]] | None:
    """Each passage's text, and whatever else is said of it, such as its source."""
    if not found:
        return None
    return list(map(_passage, found if isinstance(found, list) else [found]))


def _passage(passage: object) -> list[str | None]:
    table = passage if isinstance(passage, dict) else {}
    key = next((key for key in _TEXT_KEYS if isinstance(table.get(key), str)), None)
    if key is None:
        return [text_of(passage), None]
    about = (f"{name}: {text_of(value)}" for name, value in table.items() if name != key)
    return [text_of(table[key]), text_of(" · ".join(about))]


def _conversation(value: object) -> list[View] | None:
    """The steps of a value that is itself a list of messages or a transcript."""
    is_json = isinstance(value, list | dict) or (
        isinstance(value, str) and value.startswith(("{", "["))
    )
    if not is_json:
        return None
    transcript = read_transcript(value)
    is_read = transcript.format != "text" and any(s.kind != "unread" for s in transcript.steps)
    return list(map(_step, transcript.steps)) if is_read else None


def _steps(transcript: object) -> list[View]:
    """A transcript of another shape is shown as it is."""
    try:
        return list(map(_step, msgspec.convert(transcript, list[Step]))) if transcript else []
    except msgspec.ValidationError:
        return []


def _step(step: Step) -> View:
    who = "Sub-agent" if step.subagent else "Assistant"
    if step.kind != "call":
        asker = "To the sub-agent" if step.subagent else "User"
        title = {"prompt": asker, "message": who, "unread": "Not understood"}[step.kind]
        return {"kind": step.kind, "title": title, "text": text_of(step.text)}
    fault = f"exit {step.exit_code}" if step.exit_code else "failed" if step.failed else None
    call = {
        "kind": step.kind,
        "title": visible(f"{who} calls {step.name}"),
        "text": text_of(step.arguments),
        "result": text_of(step.result),
        "fault": fault,
    }
    return _present(call)


def text_of(value: object) -> str | None:
    """Text with its line breaks; anything else as JSON, indented when it is long.

    Keys are sorted, as a baseline's are, so that equal values read the same.
    """
    if value is None:
        return None
    if isinstance(value, str):
        text = value
    else:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=repr)
        text = msgspec.json.encode(plain, order="sorted").decode()
        text = msgspec.json.format(text, indent=2) if len(text) > 60 else text
    if len(text) > LONGEST:
        text = f"{text[:LONGEST]}\n[{len(text) - LONGEST:,} more characters left out]"
    return "\n".join(map(visible, text.replace("\r\n", "\n").split("\n")))
