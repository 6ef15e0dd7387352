"""Inspect's logs in their JSON form."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from floorline.formats import paths
from floorline.formats.cells import cell_number, cell_score, cell_text
from floorline.formats.results.rows import (
    Result,
    check_totals,
    items,
    mean_score,
    members,
    table_of,
)
from floorline.formats.table import Request, Table
from floorline.formats.transcripts.steps import text_of
from floorline.model.findings import Finding

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_UNNAMED = "score"
"""Logs of version 1 have one score a sample, which has no name."""


def read(document: Any, request: Request) -> Table | None:
    if not {"task", "dataset"} <= members(document, "eval").keys():
        return None
    return log_table(document, list(map(result_of, items(document, "samples"))), request)


def log_table(header: Any, results: list[Result], request: Request) -> Table:
    """A sample that the header lists and the log lacks is a case with no output."""
    logged = {cell_text(result.id) for result in results}
    planned = items(header, "eval", "dataset", "sample_ids")
    absent = [Result(id=name, trial=1) for name in planned if cell_text(name) not in logged]
    table = table_of("Inspect", request.file, results + absent)
    if (status := paths.get(header, "status")) != "success":
        table.findings.append(
            Finding.unjudged(
                "unfinished-log",
                f'{request.file}: the log\'s status is "{status}", so samples may be missing',
                "Finish it with `inspect eval-retry`, or run it again with --no-fail-on-error.",
                file=request.file,
            )
        )
    else:
        check_totals(table, _totals(header, results))
    return table


def _totals(header: Any, results: list[Result]) -> dict[str, tuple[Any, float]]:
    """Inspect takes the mean of each sample's epochs, and then of the samples."""
    completed = cell_number(paths.get(header, "results", "completed_samples")) or 0
    totals: dict[str, tuple[Any, float]] = {}
    if len(results) < completed:
        totals["completed samples"] = completed, len(results)
    epochs: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, part in result.parts.items():
            if (number := cell_score(part)) is not None:
                epochs[name][cell_text(result.id)].append(number)
    reducers = items(header, "eval", "config", "epochs_reducer") or ["mean"]
    older = {"name": _UNNAMED, "metrics": members(header, "results", "metrics")}
    for score in items(header, "results", "scores") or [older]:
        name, scorer = (cell_text(paths.get(score, key)) for key in ("name", "scorer"))
        samples = epochs.get(f"{scorer}.{name}") or epochs.get(name)
        if samples and (paths.get(score, "reducer") or reducers[0]) == "mean":
            ours = fmean(map(fmean, samples.values()))
            for metric in ("accuracy", "mean"):
                totals[f"{metric} of {name}"] = paths.get(score, "metrics", metric, "value"), ours
    return totals


def result_of(sample: Any) -> Result:
    """With several scorers the score is their mean, and each is a part."""
    older = members(sample, "score")
    scores = members(sample, "scores") or ({_UNNAMED: older} if older else {})
    parts: dict[str, Any] = {}
    for scorer, score in scores.items():
        value = paths.get(score, "value")
        named = {f"{scorer}.{key}": part for key, part in members(value).items()} or {scorer: value}
        parts |= {name: _LETTERS.get(cell_text(part), part) for name, part in named.items()}
    error = paths.get(sample, "error")
    usage = [
        cell_number(paths.get(used, "total_tokens"))
        for used in members(sample, "model_usage").values()
    ]
    return Result(
        id=paths.get(sample, "id"),
        trial=paths.get(sample, "epoch"),
        input=_input(paths.get(sample, "input")),
        expected=paths.get(sample, "target"),
        answer=_completion(members(sample, "output")),
        score=mean_score(list(parts.values())),
        parts=parts,
        reason=next((paths.get(score, "explanation") for score in scores.values()), None),
        error=None if error is None else paths.get(error, "message") or error,
        latency=paths.get(sample, "total_time"),
        tokens=sum(filter(None, usage)) if usage else None,
        metadata=members(sample, "metadata"),
    )


def _completion(output: dict[str, Any]) -> Any:
    """Older logs have only the model's message."""
    choices = items(output, "choices")
    if "completion" in output or not choices:
        return output.get("completion")
    return text_of(paths.get(choices[0], "message", "content"))


def _input(value: Any) -> Any:
    """Chat messages get fresh ids in every run, which would make each look like a new input."""
    if not isinstance(value, list):
        return value
    return [
        {"role": paths.get(message, "role"), "content": paths.get(message, "content")}
        for message in value
    ]
