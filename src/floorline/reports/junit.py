"""The report as JUnit XML, in the flat layout that GitLab and the usual GitHub actions read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from floorline.errors import counted
from floorline.model.report import Report, SuiteReport
from floorline.model.text import log_line
from floorline.reports import outline
from floorline.reports.outcomes import HEALTH, Outcome, outcomes
from floorline.reports.outline import VERDICTS, as_text
from floorline.reports.sections import sections

FILE_LIMIT = 29_000_000
"""Bytes. GitLab reads no file of more than 30 MB."""
MOST_LINES = 500
_GRAVITY = {"failure": 0, "error": 0, "skipped": 1, "passed": 2}


def render(report: Report, limit: int = FILE_LIMIT) -> str:
    tests = [_with_context(test, report) for test in outcomes(report)]
    tests += [
        Outcome(waiver.suite, f"waiver: {waiver.what}", "skipped", [outline.waived(waiver)])
        for waiver in report.waivers
    ]
    most = len(tests)
    while len((document := _document(report, _cut(tests, most))).encode()) > limit and most:
        most //= 2
    return document


def _with_context(test: Outcome, report: Report) -> Outcome:
    """A suite's flipped cases go with its health, and all that is not a suite with the rest."""
    if test.suite is None:
        context = list(_overview(report))
    elif test.name == HEALTH and test.suite in report.suites:
        context = list(_suite_context(report.suites[test.suite]))
    else:
        return test
    return Outcome(test.suite, test.name, test.state, [*test.lines, *context])


def _overview(report: Report) -> Iterator[str]:
    yield f"{VERDICTS[report.verdict]}. {outline.headline(report)}"
    yield from outline.scope(report)
    for finding in report.findings:
        if finding.level != "error":
            yield from finding.lines()
    for section in [*sections(report), *map(outline.grid_section, report.grids)]:
        yield section.title
        yield from (" | ".join(cells) for cells in [section.header, *section.rows] if cells)
        yield from section.lines


def _suite_context(suite: SuiteReport) -> Iterator[str]:
    yield from outline.changes(suite)
    for case in suite.cases:
        if case.change in ("broken", "fixed"):
            before, now = as_text(case.before, 160), as_text(case.output, 160)
            yield f"{case.change} {case.id}: was {before}, now {now}"
    for slice_name, metrics in suite.metrics.items():
        for metric, measurement in metrics.items():
            if not outline.is_limited(measurement):
                yield f"{metric} in {slice_name}: {outline.value_text(measurement)}"


def _cut(tests: list[Outcome], most: int) -> list[Outcome]:
    """The `most` worst tests, plus one that summarises the rest and has their worst result."""
    if most >= len(tests):
        return tests
    ranked = sorted(tests, key=lambda test: _GRAVITY[test.state])
    note = f"{counted(len(tests) - most, 'test')} left out to fit; the JSON report has them all."
    return [*ranked[:most], Outcome(None, "left out", ranked[most].state, [note])]


def _document(report: Report, tests: Sequence[Outcome]) -> str:
    groups: dict[str, list[Outcome]] = {}
    for test in tests:
        groups.setdefault(_line(test.suite or f"floorline {report.command}"), []).append(test)
    root = Element("testsuites", _counts("floorline", tests))
    for name, members in groups.items():
        group = SubElement(root, "testsuite", _counts(name, members))
        seen: Counter[str] = Counter()
        for test in members:
            title = _line(test.name)
            seen[title] += 1
            _case(group, name, title + f" ({seen[title]})" * (seen[title] > 1), test)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(name: str, tests: Sequence[Outcome]) -> dict[str, str]:
    states = Counter(test.state for test in tests)
    return {
        "name": name,
        "tests": str(len(tests)),
        "failures": str(states["failure"]),
        "errors": str(states["error"]),
        "skipped": str(states["skipped"]),
        "time": "0",
    }


def _case(group: Element, classname: str, name: str, test: Outcome) -> None:
    case = SubElement(group, "testcase", classname=classname, name=name, time="0")
    lines = [_line(line) for line in test.lines[:MOST_LINES]]
    if len(test.lines) > MOST_LINES:
        lines.append(f"{counted(len(test.lines) - MOST_LINES, 'more line')} left out.")
    if test.state == "passed":
        body = SubElement(case, "system-out")
    else:
        body = SubElement(case, test.state, message=lines[0])
    body.text = "\n".join(lines)  # GitLab shows the text and ignores `message`


def _line(text: str) -> str:
    """`log_line` spells out every character that XML forbids."""
    return log_line(as_text(text, 1000))
