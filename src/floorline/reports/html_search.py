"""The geometry of a search's plot, and its diffs line by line."""

from typing import NamedTuple

from floorline.model.search import Candidate, Fate, Search
from floorline.reports.html_charts import Scale

TONES: dict[Fate, str] = {
    "kept": "pass",
    "loser": "regression",
    "broke-floor": "regression",
    "out-of-bounds": "regression",
    "unhealthy": "cannot_judge",
    "proposer-failed": "cannot_judge",
}
_MOST_TICKS, _MOST_LINES = 20, 400


class Mark(NamedTuple):
    """`y` is None for a candidate that was not scored. `span` is its gain's interval."""

    candidate: Candidate
    x: float
    y: float | None
    span: tuple[float, float] | None
    is_labelled: bool


class Course(NamedTuple):
    """`best` is the SVG path of the best version so far, in a box of 100 by 100."""

    scale: Scale
    marks: list[Mark]
    best: str


def course(search: Search) -> Course:
    candidates = search.candidates
    spans = [_span(candidate) for candidate in candidates]
    scores = [each.selection.after if each.selection else None for each in candidates]
    scale = Scale.around([search.start, *scores, *(end for span in spans for end in span or ())])

    def height(value: float) -> float:
        return round(100 - scale.at(value), 2)

    marks, best = [], "" if search.start is None else f"M0 {height(search.start)}"
    every = len(candidates) // (_MOST_TICKS + 1) + 1
    for candidate, score, span in zip(candidates, scores, spans, strict=True):
        x = round(100 * candidate.round / (len(candidates) + 1), 2)
        y = None if score is None else height(score)
        ends = span and (height(span[0]), height(span[1]))
        marks.append(Mark(candidate, x, y, ends, candidate.round % every == 0))
        best += f"H{x}V{y}" if best and candidate.fate == "kept" else ""
    return Course(scale, marks, best and f"{best}H100")


def _span(candidate: Candidate) -> tuple[float, float] | None:
    """The gain's interval, laid round the candidate's score, which falls if it is a cost."""
    gain = candidate.selection
    if not gain or gain.before is None or gain.after is None:
        return None
    if gain.low is None or gain.high is None:
        return None
    sign = -1 if gain.gain * (gain.after - gain.before) < 0 else 1
    ends = gain.before + sign * gain.low, gain.before + sign * gain.high
    if 0 <= min(gain.before, gain.after) <= max(gain.before, gain.after) <= 1:  # a share
        return max(min(ends), 0.0), min(max(ends), 1.0)
    return ends


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with the class that colours it."""
    lines = diff.expandtabs(4).splitlines()
    shown = [line for line in lines[:_MOST_LINES] if not line.startswith("index ")]
    cut = [("muted", "The JSON report has the rest.")] * (len(lines) > _MOST_LINES)
    return [({"+": "fixed", "-": "broken"}.get(line[:1], "muted"), line) for line in shown] + cut
