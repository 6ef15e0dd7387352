"""The report as a pull-request comment or a step summary: the verdict first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from floorline.errors import counted
from floorline.model.findings import Finding, Level
from floorline.model.floors import OVERALL
from floorline.model.grades import gold_of
from floorline.model.report import CaseResult, Measurement, Report, SuiteReport, Verdict
from floorline.model.text import log_line, visible
from floorline.reports import outline
from floorline.reports.outline import VERDICTS, as_text
from floorline.reports.sections import Section, sections

# Markdown in which users' text stays text, cut to a size by leaving out what matters least.

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;", "`": "&#96;"}
_MARKUP = re.compile(
    r"""[&<>|`\\*~$\#]
    | (?<![^\W_])_ | _(?![^\W_])      # an underscore inside a word marks nothing up
    | (?<![^\W_])\[ | (?<=\])\(       # nor do the brackets of f1[billing]
    | (?<=:): | :(?=//) | (?<=www)\.  # workflow commands and bare links
    """,
    re.VERBOSE | re.IGNORECASE,
)
# GitHub finds mentions and references after it has undone escapes; only a character stops it.
_REFERENCE = re.compile(r"(?<![^\W_])@|@(?=[^\W\d])|\\#(?=\d)")
_FOOTNOTE_ROOM = 400


def escape(value: object, most: int = 1000) -> str:
    """One line that renders as the text itself. It must not be the first thing in a block."""
    text = visible(as_text(value, most))
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), text)
    return _REFERENCE.sub(r"\g<0>&#8203;", text)


def paragraph(text: str) -> str:
    """Text that may open a block, where a dash, a number or a slash would mean something."""
    escaped = escape(text.strip(), 2000)
    return re.sub(r"^(\d*)([^\w\s&\\])", lambda at: f"{at[1]}&#{ord(at[2])};", escaped)


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


@dataclass
class Block:
    """Items between a head and a tail, which are shown only if an item is.

    Blocks of a lower `rank` get room first. `total` counts the items there are, since `items`
    is lazy and may stop short; `noun` names one in the note on what was left out.
    """

    rank: int
    noun: str
    total: int
    items: Iterable[str]
    head: Sequence[str] = ()
    tail: Sequence[str] = ()
    kept: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._rest: Iterator[str] = iter(self.items)
        self._next = next(self._rest, None)

    def take(self, room: int) -> int:
        """Keep as many more items as fit in `room` bytes, and return the bytes used."""
        used = 0
        while self._next is not None:
            frame = [] if self.kept else [*self.head, *self.tail, ""]
            cost = _size([self._next, *frame])
            if used + cost > room:
                break
            used += cost
            self.kept.append(self._next)
            self._next = next(self._rest, None)
        return used


def fenced(rank: int, language: str, lines: Sequence[str]) -> Block:
    """A code block, whose fence is longer than any run of backticks in it."""
    safe = [log_line(as_text(line, 2000)) for line in lines]
    fence = "`" * (1 + max(map(len, re.findall("``+", "\n".join(safe))), default=2))
    return Block(rank, "line", len(safe), safe, [fence + language], [fence])


def fit(opening: Sequence[str], blocks: Sequence[Block], limit: int) -> str:
    """The opening, then the blocks in their order, in at most `limit` bytes of UTF-8."""
    room = limit - _size([*opening, ""]) - _FOOTNOTE_ROOM
    by_rank = sorted(blocks, key=lambda block: block.rank)
    for _, equals in groupby(by_rank, key=lambda block: block.rank):
        share = room // 2  # so that a flood of one kind leaves room for the next
        for block in equals:
            used = block.take(share)
            share, room = share - used, room - used
    for block in by_rank:
        room -= block.take(room)
    lines = [*opening, ""]
    for block in blocks:
        if block.kept:
            lines += [*block.head, *block.kept, *block.tail, ""]
    return "\n".join(lines + _footnote(by_rank))


def _footnote(blocks: Sequence[Block]) -> list[str]:
    missing: Counter[str] = Counter()
    for block in blocks:
        missing[block.noun] += block.total - len(block.kept)
    amounts = ", ".join(counted(number, noun) for noun, number in missing.items() if number)
    if not amounts:
        return []
    return [f"_To fit, this report has left out {amounts}. The HTML report shows more._", ""]


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


COMMENT_LIMIT = 64_000
"""Bytes. GitHub refuses a comment of more than 65,536 characters."""
MOST_CASES = 50
"""In each table of cases: nobody reads further in a comment."""

_MARKS: dict[Verdict, str] = {
    "pass": "✅",
    "regression": "❌",
    "cannot_judge": "⚠️",
    "measured": "📏",
}
_LEVELS: dict[Level, str] = {"error": "Error", "warning": "Warning", "note": "Note"}
_STATUS = {"passes": "✅ passes", "missed": "❌ **missed**", "not judged": "⚠️ not judged", "": ""}
_METRICS_HEAD = (
    "| Metric | Slice | Baseline | Now | Limit | Change | n | Result |",
    "|:--|:--|--:|--:|--:|--:|--:|:--|",
)
_FOLD_END = ("", "</details>")
_WAIVERS, _ERRORS, _SUITES, _LIMITS, _REMARKS, _FLIPS, _DETAIL = range(7)
_Line = tuple[str, str, Measurement]


def render(report: Report, limit: int = COMMENT_LIMIT) -> str:
    """At most `limit` bytes, provided that the verdict and its sentence fit."""
    opening = [
        f"## {_MARKS[report.verdict]} {VERDICTS[report.verdict]} · floorline {report.command}"
    ]
    if headline := outline.headline(report):
        opening += ["", paragraph(headline)]
    waivers = [f"> - {paragraph(outline.waived(waiver))}" for waiver in report.waivers]
    scope = [f"- {escape(line)}" for line in outline.scope(report)]
    findings = outline.joined(report.findings)
    errors = [finding for finding in findings if finding.level == "error"]
    remarks = [finding for finding in findings if finding.level != "error"]
    blocks = [
        Block(_WAIVERS, "waiver", len(waivers), waivers, ["> [!WARNING]", "> **Waived**", ">"]),
        Block(_ERRORS, "finding", len(errors), map(_finding, errors), ["### What is wrong", ""]),
        *(block for name, suite in report.suites.items() for block in _suite(name, suite)),
        *(block for part in sections(report) for block in _section(_LIMITS, part)),
        *(b for grid in report.grids for b in _section(_FLIPS, outline.grid_section(grid))),
        Block(_REMARKS, "finding", len(remarks), map(_finding, remarks), ["### Worth knowing", ""]),
        Block(_SUITES, "line", len(scope), scope, ["---", ""]),
    ]
    return fit(opening, blocks, limit)


def _finding(finding: Finding) -> str:
    lines = [f"**{_LEVELS[finding.level]}** `{finding.code}` {escape(finding.message)}"]
    lines += [escape(detail) for detail in finding.details[:12]]
    if len(finding.details) > 12:
        lines.append(f"({counted(len(finding.details) - 12, 'more line')} left out)")
    if finding.remedy:
        lines.append(f"**Next:** {escape(finding.remedy)}")
    return "- " + "<br>".join(lines)


def _suite(name: str, suite: SuiteReport) -> Iterator[Block]:
    title = f"### {_MARKS[suite.verdict]} {escape(name, 200)}"
    changes, catches = (
        map(escape, part(suite)) for part in (outline.changes, outline.rule_catches)
    )
    facts = "<br>".join([*changes, outline.provenance(suite), outline.health(suite), *catches])
    yield Block(_SUITES, "suite", 1, [f"{title}\n\n{facts}"])
    lines = [
        (s, metric, m) for s, metrics in suite.metrics.items() for metric, m in metrics.items()
    ]
    lines.sort(key=lambda line: (line[2].holds is not False, line[0] != OVERALL))
    first = [line for line in lines if _stands_out(line)]
    rest = [line for line in lines if not _stands_out(line)]
    yield Block(_LIMITS, "metric row", len(first), map(_metric, first), _METRICS_HEAD)
    head = [*_fold(f"{counted(len(rest), 'more row')}, by slice"), *_METRICS_HEAD]
    yield Block(_DETAIL, "metric row", len(rest), map(_metric, rest), head, _FOLD_END)
    yield from _cases(suite)


def _stands_out(line: _Line) -> bool:
    slice_name, _, measurement = line
    return slice_name == OVERALL or measurement.holds is False


def _metric(line: _Line) -> str:
    slice_name, metric, measurement = line
    return row(
        [
            escape(metric, 120),
            escape(slice_name, 120),
            outline.baseline_text(measurement),
            f"**{outline.value_text(measurement)}**",
            outline.limit_text(measurement),
            outline.change_text(measurement),
            f"{measurement.n:,}",
            _STATUS[outline.status_text(measurement)],
        ]
    )


def _cases(suite: SuiteReport) -> Iterator[Block]:
    groups: dict[str, list[CaseResult]] = {}
    for case in suite.cases:
        if title := _group(case):
            groups.setdefault(title, []).append(case)
    for title, cases in groups.items():
        flipped = cases[0].change in ("broken", "fixed")
        columns = ["Case", "Gold", *["Baseline"] * flipped, "Output", "Why"]
        head = [
            *_fold(f"{title}: {counted(len(cases), 'case')}", cases[0].change == "broken"),
            row(columns),
            row([":--"] * len(columns)),
        ]
        rows = [_case(case, flipped) for case in cases[:MOST_CASES]]
        yield Block(_FLIPS if flipped else _DETAIL, "case", len(cases), rows, head, _FOLD_END)
    yield Block(_DETAIL, "case", suite.cases_left_out, [])


def _group(case: CaseResult) -> str | None:
    if case.change == "broken":
        return "Passed in the baseline, fail now"
    if case.change == "fixed":
        return "Failed in the baseline, pass now"
    if case.passed or case.state == "deferred":
        return None
    return "Failing" if case.state == "scored" else "No score"


def _case(case: CaseResult, flipped: bool) -> str:
    values = [case.id, gold_of(case.expected, case.graders), *[case.before] * flipped, case.output]
    why = case.reason if case.state == "scored" else f"{case.state}: {case.reason}"
    return row([*("" if v is None else escape(v, 160) for v in values), escape(why, 200)])


def _fold(summary: str, unfolded: bool = False) -> list[str]:
    return [f"<details{' open' * unfolded}><summary>{summary}</summary>", ""]


def _section(rank: int, section: Section) -> Iterator[Block]:
    yield Block(_SUITES, "heading", 1, [f"### {escape(section.title, 300)}"])
    width = max([len(section.header), *map(len, section.rows)])
    header = [*section.header, *[""] * (width - len(section.header))]
    head = [row(escape(cell, 120) for cell in header), row([":--"] * width)]
    rows = (row(escape(cell, 500) for cell in cells) for cells in section.rows)
    yield Block(rank, "table row", len(section.rows), rows, head)
    if section.is_diff:
        yield fenced(rank, "diff", section.lines)
    else:
        lines = (f"- {paragraph(line)}" for line in section.lines)
        yield Block(rank, "line", len(section.lines), lines)
