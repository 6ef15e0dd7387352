"""The geometry of the page's charts. Positions are percentages, so a chart fits any width."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from floorline.model.floors import OVERALL
from floorline.model.report import Measurement, SuiteReport
from floorline.model.tool_results import Candidate, Fate, Point, Search

MOST_LABELS = 30
SHADES = 5
_FINEST = 1e-4


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float | None]) -> "Scale":
        """A padded scale with round ends, which stay within 0 to 1 when the values do."""
        known = _known(values) or [0.0, 1.0]
        low, high = min(known), max(known)
        size = max(abs(low), abs(high))
        is_flat = high - low <= size * _FINEST  # as when a floor is its value, rounded down
        air = (size * 0.05 or 0.05) if is_flat else max((high - low) * 0.15, size * 0.002)
        step = 10.0 ** math.floor(math.log10(min(max(air * 3, 1e-6), 1e300)))
        start, end = (low - air) // step * step, -(-(high + air) // step) * step
        return cls(max(start, 0.0) if low >= 0 else start, min(end, 1.0) if high <= 1 else end)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low or 1), 2)


class Row(NamedTuple):
    """A measurement, the scale it is drawn on, and the least and most that baseline runs gave."""

    slice: str
    metric: str
    measurement: Measurement
    scale: Scale
    band: tuple[float, float] | None


def rows(suite: SuiteReport, *, overall: bool) -> list[Row]:
    """The overall rows, or the slices' with misses first. A metric's rows share one scale."""
    chosen = [
        (name, metric, measurement)
        for name, metrics in suite.metrics.items()
        if (name == OVERALL) == overall
        for metric, measurement in metrics.items()
    ]
    drawn: defaultdict[str, list[float | None]] = defaultdict(list)
    for _, metric, m in chosen:
        drawn[metric] += [m.value, m.low, m.high, m.floor, m.ceiling, m.baseline, *m.baseline_runs]
    scales = {metric: Scale.around(values) for metric, values in drawn.items()}
    found = [Row(name, metric, m, scales[metric], _band(m)) for name, metric, m in chosen]
    return found if overall else sorted(found, key=lambda row: row.measurement.holds is not False)


def _band(measurement: Measurement) -> tuple[float, float] | None:
    runs = _known(measurement.baseline_runs)
    return (min(runs), max(runs)) if runs else None


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


class Matrix(NamedTuple):
    """`cells` has a count and a shade for each gold label and each output label."""

    gold: list[str]
    output: list[str]
    cells: list[list[tuple[int, int]]]
    left_out: int


def matrix(confusion: Mapping[str, Mapping[str, int]]) -> Matrix:
    """With too many labels to draw, those in the most mistakes are kept."""
    mistakes = Counter(dict.fromkeys(confusion, 0))
    for gold, outputs in confusion.items():
        for output, times in outputs.items():
            mistakes.update(dict.fromkeys([gold, output], times * (gold != output)))
    kept = {label for label, _ in mistakes.most_common(MOST_LABELS)}
    golds = [label for label in confusion if label in kept]
    columns = golds + sorted(kept.difference(golds))
    cells = []
    for gold in golds:
        counts = [confusion[gold].get(output, 0) for output in columns]
        total = sum(confusion[gold].values()) or 1
        cells.append([(times, math.ceil(SHADES * times / total)) for times in counts])
    return Matrix(golds, columns, cells, len(mistakes) - len(kept))


class Dot(NamedTuple):
    x: float
    y: float
    point: Point


class Plot(NamedTuple):
    """`line` and `floor` are SVG paths in a box of 100 by 100; `now` is this run's height."""

    scale: Scale
    dots: list[Dot]
    line: str
    floor: str
    now: float | None


def plot(points: Sequence[Point], now: float | None) -> Plot:
    """One step for each commit, with this run at the right-hand edge."""
    scale = Scale.around([now, *(p.value for p in points), *(p.floor for p in points)])
    edges = [round(100 * step / len(points), 2) for step in range(len(points) + 1)]

    def height(value: float) -> float:
        return round(100 - scale.at(value), 2)

    dots, floor, joined = [], "", False
    for x, point, until in zip(edges, points, edges[1:], strict=False):
        if point.value is not None:
            dots.append(Dot(x, height(point.value), point))
        if point.floor is not None:
            floor += f"{'L' if joined else 'M'}{x} {height(point.floor)}H{until}"
        joined = point.floor is not None
    line = "M" + "L".join(f"{dot.x} {dot.y}" for dot in dots) if dots else ""
    return Plot(scale, dots, line, floor, None if now is None else height(now))


# The geometry of a search's plot, and its diffs line by line.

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
    """The gain's interval around the candidate's score, reversed if lower is better."""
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
