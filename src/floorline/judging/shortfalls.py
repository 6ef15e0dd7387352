"""The findings for limits that were missed, or that could not be judged."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from floorline.errors import counted, listed, suggest
from floorline.judging.casebook import Casebook
from floorline.judging.gate import Check
from floorline.judging.sample import Sample
from floorline.metrics.metric import Metric
from floorline.model.figures import figure, limit_figure
from floorline.model.findings import About, Finding
from floorline.model.floors import OVERALL, TOLERANCE
from floorline.model.report import Health

_MOST_IDS = 100


def _about(suite: str, check: Check) -> About:
    return About(suite=suite, slice=check.slice, metric=check.metric)


def _subject(suite: str, check: Check) -> str:
    return f"{suite}: {check.metric}" + ("" if check.slice == OVERALL else f" in {check.slice}")


def without_footing(
    suite: str, check: Check, sample: Sample, metrics: Mapping[str, Metric], known: Sequence[str]
) -> Finding | None:
    """For a limit on a metric or slice that is not there. The suite then gets no verdict."""
    if check.metric not in metrics:
        return Finding.unjudged(
            "unmatched-floor",
            f'{suite}: there is a limit on "{check.metric}", which this grader does not measure',
            suggest(check.metric, known),
            **_about(suite, check),
        )
    if all(sample.counts(run, check.slice) for run in range(len(sample.runs))):
        return None
    exists = bool(sample.slices.get(check.slice))
    return Finding.unjudged(
        "unhealthy-run",
        f"{suite}: cannot be judged, the slice {check.slice} has a limit and no "
        + ("scored case" if exists else "case"),
        "Mend its cases, so that they get a score."
        if exists
        else f"Add cases to it, or correct its name. {suggest(check.slice, sample.slices)}",
        **_about(suite, check),
    )


def undefined(suite: str, check: Check) -> Finding:
    return Finding.unjudged(
        "undefined-metric",
        f"{_subject(suite, check)} is undefined, so its limit cannot be judged",
        "Add cases that define it: kappa needs two labels, a precision needs an answer to count, "
        "pass@K needs K trials, and cost needs a price for every call.",
        **_about(suite, check),
    )


def turned_noisy(suite: str) -> Finding:
    return Finding.warning(
        "not-deterministic",
        f"{suite}: its floors assume that runs are alike, and these differed",
        f"It was judged by the noise rule. Seed the target, or run `floorline calibrate {suite} "
        "--lower` to measure its noise.",
        suite=suite,
    )


def missed(
    suite: str, check: Check, sample: Sample, metric: Metric, health: Health, book: Casebook
) -> Finding:
    assert check.value is not None
    failing = sorted(set(book.graded.slices[check.slice]).intersection(book.failing))
    broken = [at for at in failing if book.flips.get(at) == "broken"]
    about = _about(suite, check)
    about["details"] = [
        *filter(None, [_arithmetic(check, sample, metric), _runs(check, sample, metric)]),
        str(health),
        *([] if metric.usage else _flipped(book, check.slice, failing, broken)),
    ]
    about["cases"] = [book.graded.cases[at].id for at in (broken or failing)[:_MOST_IDS]]
    if check.floor is not None and check.value < check.floor - TOLERANCE:
        return Finding.worse(
            "below-floor",
            f"{_subject(suite, check)} is {figure(check.value, check.floor)}, "
            f"below the floor of {limit_figure(check.floor, check.value)}",
            f"Start with {'those' if broken else 'the failing cases'}: "
            ".floorline/report.json has each one's gold and output.",
            **about,
        )
    assert check.limit.ceiling is not None
    return Finding.worse(
        "above-ceiling",
        f"{_subject(suite, check)} is {figure(check.value, check.limit.ceiling)}, "
        f"above the ceiling of {limit_figure(check.limit.ceiling, check.value)}",
        "Find the change that raised it.",
        **about,
    )


def _arithmetic(check: Check, sample: Sample, metric: Metric) -> str:
    limit, totals = check.limit, sample.totals(0, check.slice)
    facts = []
    is_count = metric.name in ("accuracy", "pass_rate") and totals["passed"].is_integer()
    if is_count and check.floor is not None and len(set(sample.values(check.slice, metric))) == 1:
        needs = math.ceil((check.floor - TOLERANCE) * totals["n"])
        facts.append(f"{totals['passed']:.0f} of {totals['n']:.0f} right; the floor needs {needs}.")
    if limit.is_measured and limit.measured is not None and limit.runs:
        facts.append(f"Calibration measured {figure(limit.measured)} over {limit.runs} runs.")
    if limit.floor is not None and check.floor != limit.floor:
        facts.append(f"The written floor, {limit_figure(limit.floor)}, was adjusted to this run.")
    if limit.reason:
        facts.append(f"Why the limit is there: {limit.reason}")
    return " ".join(facts)


def _runs(check: Check, sample: Sample, metric: Metric) -> str:
    values = sample.values(check.slice, metric)
    if len(set(values)) == 1:
        return f"All {len(values)} runs gave that." * (len(values) > 1)
    return f"The mean of {len(values)} runs: {', '.join(map(figure, values))}."


def _flipped(book: Casebook, slice: str, failing: list[int], broken: list[int]) -> list[str]:
    def ids(positions: list[int]) -> str:
        return listed(book.graded.cases[at].id for at in positions[:6])

    lines = []
    if broken:
        where = _hot_spot(book, broken) if slice == OVERALL else ""
        lines.append(
            f"{counted(len(broken), 'case')} that passed in every baseline run now "
            f"fail{'s' * (len(broken) == 1)}{where}: {ids(broken)}"
        )
    if flaky := [at for at in failing if book.flips.get(at) == "flaky"]:
        lines.append(
            f"Flaky, passing in some runs only: {counted(len(flaky), 'case')}: {ids(flaky)}"
        )
    return lines


def _hot_spot(book: Casebook, broken: list[int]) -> str:
    """The slice that holds most of the broken cases, if there is one."""
    wanted = set(broken)
    slices = book.graded.slices
    counts = Counter({name: len(wanted.intersection(slices[name])) for name in slices})
    del counts[OVERALL]
    for name, inside in counts.most_common(1):
        is_denser = (
            inside / len(slices[name]) > 1.2 * len(broken) / len(slices[OVERALL])
            if inside
            else False
        )
        if inside > 1 and inside * 2 > len(broken) and is_denser:
            return f", {inside} of them in {name}"
    return ""
