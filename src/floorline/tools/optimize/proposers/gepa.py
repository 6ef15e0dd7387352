"""GEPA's reflective search, run on the feedback cases. Its best result is one candidate."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.graders.support.values import as_text
from floorline.tools.optimize.edits import Files
from floorline.tools.optimize.loop import Unfit
from floorline.tools.optimize.proposers.base import Example, Task
from floorline.tools.optimize.proposers.model import KEEP_PLACEHOLDERS, rewritten, texts_of

REFLECTIONS = 4
_PASSES = 8
_TEMPLATE = f"""This file steers a system:
```
<curr_param>
```

Here is how the system did on some inputs:
```
<side_info>
```

Write a better version of the file. It is judged on other inputs, so look for general causes.
{KEEP_PLACEHOLDERS} Reply with the whole new file inside ``` fences."""


def require_gepa() -> Any:
    try:
        return importlib.import_module("gepa")
    except ImportError as error:
        raise DataError(
            "missing-sdk",
            "--gepa needs the gepa package, which is not installed",
            remedy=how_to_install("gepa"),
        ) from error


@dataclass(frozen=True)
class GepaProposer:
    ask: Callable[[str], str]

    def __call__(self, task: Task) -> Files:
        adapter = _Adapter(task, self.ask)
        result = require_gepa().optimize(
            seed_candidate=texts_of(task.files),
            trainset=task.cases,
            adapter=adapter,
            reflection_lm=adapter.reflect,
            reflection_prompt_template=_TEMPLATE,
            max_metric_calls=_PASSES * len(task.cases),
            stop_callbacks=[adapter.is_done],
            logger=adapter,
            seed=task.feedback.round,
        )
        if adapter.fault:
            raise adapter.fault
        return rewritten(task.files, result.best_candidate)


class _Adapter:
    """GEPA logs an exception and carries on, so one that ends the round is kept in `fault`."""

    propose_new_texts = None

    def __init__(self, task: Task, ask: Callable[[str], str]) -> None:
        self.fault: Exception | None = None
        self._task, self._ask, self._reflections = task, ask, 0

    def evaluate(
        self, batch: Sequence[str], candidate: Mapping[str, str], capture_traces: bool = False
    ) -> Any:
        try:
            changes = rewritten(self._task.files, candidate)
            found = {each.id: each for each in self._guarded(self._task.attempt, changes, batch)}
            results = [found[id] for id in batch]
        except Unfit as fault:
            results = [Example(id, None, None, None, "errored", None, str(fault)) for id in batch]
        return require_gepa().EvaluationBatch(
            outputs=[result.output for result in results],
            scores=[result.score or 0.0 for result in results],
            trajectories=results if capture_traces else None,
        )

    def make_reflective_dataset(
        self, candidate: Mapping[str, str], eval_batch: Any, components_to_update: Sequence[str]
    ) -> dict[str, list[dict[str, str]]]:
        rows = [
            {
                "Input": as_text(result.input),
                "Output": as_text(result.output),
                "Expected": as_text(result.expected),
                "Feedback": f"score {result.score or 0:g}. {result.reason}",
            }
            for result in eval_batch.trajectories
        ]
        return dict.fromkeys(components_to_update, rows)

    def reflect(self, prompt: object) -> str:
        self._reflections += 1
        reply: str = self._guarded(self._ask, as_text(prompt))
        return reply

    def is_done(self, gepa_state: object) -> bool:
        return self.fault is not None or self._reflections >= REFLECTIONS

    def log(self, message: str) -> None:
        """Discards GEPA's own log, since floorline's journal records each step."""

    def _guarded(self, step: Callable[..., Any], *arguments: object) -> Any:
        if self.fault:
            raise self.fault
        try:
            return step(*arguments)
        except Unfit:
            raise
        except Exception as error:
            self.fault = error
            raise
