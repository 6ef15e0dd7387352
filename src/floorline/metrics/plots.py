"""The points of the ROC, reliability and predicted-against-actual plots."""

from collections.abc import Sequence

from floorline.metrics import errors
from floorline.metrics.keys import by_values
from floorline.metrics.metric import Totals
from floorline.model.plots import Plot, Series

_MOST_CURVES = 6
_STEPS = 200
_MOST_DOTS = 500


def of_probabilities(totals: Totals, classes: Sequence[str]) -> list[Plot]:
    """`classes` has the positive class, or each class. The commonest get a ROC curve."""
    import numpy as np

    from floorline.metrics.probabilities import BINS, KIND, by_score, confidences, one_against_rest

    golds, outputs, times = by_values(totals, KIND)
    if all(output is None for output in outputs):
        return []
    weights = np.array(times, float)
    splits = (by_score(*side)(weights) for side in one_against_rest(golds, outputs))
    sides = [
        (n, *split) for n, split in zip(classes, splits, strict=True) if all(map(np.any, split))
    ]
    sides.sort(key=lambda side: -side[1].sum())
    curves = []
    for name, positives, negatives in sides[:_MOST_CURVES]:
        x, y = (np.append(0, each.cumsum()) / each.sum() for each in (negatives, positives))
        firsts = np.unique(((x + y) * _STEPS / 2).round(9).astype(int), return_index=True)[1]
        kept = sorted({*firsts.tolist(), *np.maximum(firsts - 1, 0).tolist(), len(x) - 1})
        curves.append(Series(name, [(round(float(x[i]), 4), round(float(y[i]), 4)) for i in kept]))
    happened, said, bins = confidences(golds, outputs)
    cases, xs, ys = (np.bincount(bins, weights * v, BINS).tolist() for v in (1, said, happened))
    filled = [at for at in range(BINS) if cases[at]]
    reliability = Series(
        classes[0] if len(classes) == 1 else "the likeliest class",
        [(round(xs[at] / cases[at], 4), round(ys[at] / cases[at], 4)) for at in filled],
        [round(cases[at]) for at in filled],
    )
    roc = [Plot("roc", "ROC", curves, len(sides) - len(curves))] if curves else []
    return [*roc, Plot("reliability", "Reliability", [reliability])]


def of_predictions(totals: Totals) -> list[Plot]:
    """Of many cases, the worst few and an even spread of the others."""
    golds, outputs, _ = by_values(totals, errors.KIND)
    points = sorted(zip(golds, outputs, strict=True), key=lambda pair: -abs(pair[1] - pair[0]))
    worst, rest = points[: _MOST_DOTS // 25], sorted(points[_MOST_DOTS // 25 :])
    stride = -(-len(rest) // (_MOST_DOTS - len(worst))) or 1
    drawn = sorted([*worst, *rest[::stride]])
    title, left_out = "Predicted against actual", len(points) - len(drawn)
    return [Plot("predicted", title, [Series("cases", drawn)], left_out)] if drawn else []
