"""The numbers in a file that contains only a run's totals, such as DVC's metrics.json."""

from collections.abc import Iterator
from typing import Any

from floorline.formats.cells import cell_number

SUFFIXES = (".json", ".yaml", ".yml")
_LARGEST = 1e100
_DEEPEST = 8


def numbers_in(document: object) -> dict[str, float]:
    """Each finite number by its path, as `test.accuracy`. Raises ValueError if two share one."""
    found: dict[str, float] = {}
    for name, number in _numbers(_results(document)) if isinstance(document, dict) else ():
        if found.setdefault(name, number) != number:
            raise ValueError(f'two numbers are named "{name}"')
    return found


def _results(figures: dict[str, Any]) -> dict[str, Any]:
    """Other tools' files hold settings and clocks too, which are left out."""
    tasks = figures.get("results")
    if isinstance(tasks, dict) and not figures.keys().isdisjoint(("versions", "configs", "n-shot")):
        return {task: _of_task(own) for task, own in tasks.items() if isinstance(own, dict)}
    run = figures.get("run", figures)  # MLflow's
    if isinstance(run, dict) and "info" in run and isinstance(data := run.get("data"), dict):
        logged = data.get("metrics")
        if isinstance(logged, list):
            return {m["key"]: m.get("value") for m in logged if isinstance(m, dict) and "key" in m}
        return logged if isinstance(logged, dict) else {}
    return {name: value for name, value in figures.items() if name != "step"}  # DVCLive's


def _of_task(figures: dict[str, Any]) -> dict[str, Any]:
    """lm-evaluation-harness writes `acc,none` for accuracy with no filter."""
    return {
        name.removesuffix(",none"): value
        for name, value in figures.items()
        if "_stderr" not in name and name not in ("alias", "name", "samples", "sample_len")
    }


def _numbers(
    figures: dict[str, Any], path: str = "", depth: int = 0
) -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from _numbers(value, f"{path}{name}.", depth + 1)
        elif not isinstance(value, bool):
            number = cell_number(value)
            if number is not None and abs(number) < _LARGEST:
                yield f"{path}{name}", number
