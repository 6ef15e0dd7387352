"""Right and wrong answers for the `value` grader, whose scores have no fixed scale."""

from floorline.graders.applying import apply
from floorline.graders.value import Value
from floorline.metrics.metric import spelling
from floorline.model.cases import Record
from floorline.proving.bench import Bench


def ends_of_scale(bench: Bench, grader: Value) -> tuple[Record, Record]:
    """A top score and a bottom one.

    The scale runs from 0 to 1, unless a threshold, a limit or a recorded score lies outside.
    """
    on_score = [
        (name.part, limit)
        for (_, metric), limit in bench.quality.items()
        if (name := spelling(metric)).base == "score"
    ]
    bounds = (bound for _, limit in on_score for bound in (limit.floor, limit.ceiling))
    recorded = (
        apply(bench.loaded.grader, case, record).score
        for case in bench.loaded.cases
        for record in bench.records_of(case.id)
    )
    seen = [0.0, 1.0, *(n for n in (*bounds, *recorded, grader.threshold) if n is not None)]
    least, most = min(seen), max(seen)
    top = most + 1 if most > 1 else 1.0
    bottom = least - 1 if least < 0 or grader.threshold == 0 else 0.0
    parts = {part for part, _ in on_score if part is not None}

    def scoring(score: float) -> Record:
        return Record({"score": score, "parts": dict.fromkeys(parts, score)})

    return scoring(top), scoring(bottom)
