"""The table of a report: each metric in each slice, beside its limit and its baseline."""

from collections.abc import Mapping

from floorline.judging.gate import Check
from floorline.judging.sample import Sample, mean
from floorline.metrics.metric import Metric
from floorline.model.report import Measurement
from floorline.stats.intervals import interval

Table = dict[str, dict[str, Measurement]]


def measure(sample: Sample, slice: str, metric: Metric, before: Sample | None) -> Measurement:
    """Over several runs the value and the bounds are means, and n is the least."""
    runs = range(len(sample.runs))
    values = sample.values(slice, metric)
    bounds = [interval(metric, sample.counts(run, slice)) for run in runs]
    earlier = before.values(slice, metric) if before else []
    return Measurement(
        value=mean(values),
        n=round(min(sample.totals(run, slice).get(metric.over, 0) for run in runs)),
        low=mean([bound[0] if bound else None for bound in bounds]),
        high=mean([bound[1] if bound else None for bound in bounds]),
        runs=values if len(values) > 1 else [],
        baseline=mean(earlier),
        baseline_runs=earlier,
    )


def table(sample: Sample, metrics: Mapping[str, Metric], before: Sample | None) -> Table:
    return {
        slice: {name: measure(sample, slice, metric, before) for name, metric in metrics.items()}
        for slice in sample.slices
    }


def with_limit(measurement: Measurement, check: Check, *, judged: bool) -> Measurement:
    measurement.floor = check.floor if judged else check.limit.floor
    measurement.ceiling = check.limit.ceiling
    measurement.basis = check.limit.basis
    measurement.holds = check.holds if judged else None
    if measurement.floor != check.limit.floor:
        measurement.written_floor = check.limit.floor
    return measurement
