"""A search as tables: its candidates, then the final part and the patch."""

from floorline.errors import counted
from floorline.gates.paired import p_figure
from floorline.model.cases import Spend
from floorline.model.report import Report
from floorline.model.text import figure
from floorline.model.tool_results import Candidate, Gain, Search
from floorline.reports.sections import Section

_MOST_PATCH_LINES = 200
_HEADER = ("round", "selection", "gain", "runs", "calls", "cost", "fate", "why")
_FINAL = ("cases", "runs", "original", "winner", "gain", "95% interval", "p")


def sections(report: Report) -> list[Section]:
    search = report.search
    if search is None:
        return []
    rows = list(map(_row, search.candidates))
    found = [
        Section(f"Candidates for {search.metric} in {search.suite}", _HEADER, rows, _facts(search))
    ]
    if search.final:
        objection = [search.objection] if search.objection else []
        found.append(Section("The final part", _FINAL, [_final(search.final)], objection))
    if search.patch:
        lines = [line.expandtabs(4) for line in search.patch.splitlines()]
        rest = len(lines) - _MOST_PATCH_LINES
        more = [f"{counted(rest, 'more line')} in the file."] if rest > 0 else []
        found.append(Section("The patch", lines=[*lines[:_MOST_PATCH_LINES], *more], is_diff=True))
    return found


def _row(candidate: Candidate) -> list[str]:
    gain, spend = candidate.selection, candidate.spend
    judged = [figure(gain.after), f"{gain.gain:+.3f}", str(gain.runs)] if gain else [""] * 3
    paid = [f"{spend.calls:,}", f"{spend.cost:.4f}" if spend.cost else ""]
    return [str(candidate.round), *judged, *paid, candidate.fate, candidate.reason]


def _facts(search: Search) -> list[str]:
    parts = ", ".join(f"{cases:,} {part}" for part, cases in search.parts.items())
    start = f" The original scored {figure(search.start)} on the selection cases."
    return [
        f"Cases: {parts}." + start * (search.start is not None),
        f"A candidate is kept with a one-sided p of {search.threshold:.2g} or less.",
        *([f"Stopped early: {search.stopped}."] if search.stopped else []),
        _spent(search.spend),
    ]


def _spent(spend: Spend) -> str:
    cost = f", at a cost of {spend.cost:.4f}" if spend.cost else ""
    return f"The search made {counted(spend.calls, 'call')}{cost}."


def _final(gain: Gain) -> list[str]:
    interval = "" if gain.low is None else f"{gain.low:+.3f} to {gain.high:+.3f}"
    scores = [figure(gain.before), figure(gain.after), f"{gain.gain:+.3f}"]
    return [f"{gain.n:,}", str(gain.runs), *scores, interval, p_figure(gain.p)]
