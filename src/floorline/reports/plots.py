"""The geometry of the ROC, reliability and predicted-against-actual plots."""

from typing import NamedTuple

from floorline.model.plots import Plot
from floorline.reports.charts import Scale


class Words(NamedTuple):
    x: str
    y: str
    diagonal: str


WORDS = {
    "roc": Words("false positive rate", "true positive rate", "chance"),
    "reliability": Words("predicted probability", "observed frequency", "perfect"),
    "predicted": Words("actual", "predicted", "perfect"),
}


class Mark(NamedTuple):
    """A point in a box of 100 by 100, and what to say of it."""

    x: float
    y: float
    radius: float
    text: str


class Trace(NamedTuple):
    name: str
    line: str
    marks: list[Mark]


class Drawing(NamedTuple):
    """Both axes share `scale`, so the diagonal is where the two are equal."""

    words: Words
    scale: Scale
    traces: list[Trace]


def drawing(plot: Plot) -> Drawing:
    words = WORDS[plot.kind]
    numbers = [number for series in plot.series for point in series.points for number in point]
    scale = Scale.around(numbers) if plot.kind == "predicted" else Scale(0.0, 1.0)
    traces = []
    for series in plot.series:
        marks, most = [], max(series.cases, default=1) or 1
        for at, (x, y) in enumerate(series.points):
            text, radius = f"{words.x} {x:.4g}, {words.y} {y:.4g}", 2.5
            if series.cases:
                text += f", n = {series.cases[at]:,}"
                radius = round(2.5 + 4 * (series.cases[at] / most) ** 0.5, 1)
            marks.append(Mark(scale.at(x), round(100 - scale.at(y), 2), radius, text))
        line = "M" + "L".join(f"{mark.x} {mark.y}" for mark in marks)
        is_curve, is_cloud = plot.kind == "roc", plot.kind == "predicted"
        traces.append(Trace(series.name, "" if is_cloud else line, [] if is_curve else marks))
    return Drawing(words, scale, traces)
