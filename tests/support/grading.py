"""Grading one output in process, as the pipeline does."""

import functools
from pathlib import Path

import pytest

from floorline.graders import similarity
from floorline.graders.base import apply
from floorline.graders.building import build
from floorline.metrics.metric import count, total
from floorline.model.cases import Case, Record
from floorline.model.suites import GraderSpec


def grader(name, /, root=Path(), **options):
    return build(GraderSpec(name, options), root)


def graded(name, gold, output, /, input=None, **options):
    case = Case("c", input, gold)
    return apply(grader(name, **options).prepare([case]), case, Record(output))


def graded_as(prepared, case, output):
    """`output` may be a whole record, as `ideal` and `corrupt` may give."""
    return apply(prepared, case, output if isinstance(output, Record) else Record(output))


def value_of(prepared, metric, grades):
    return prepared.metric(metric).value(total(count(grade.tally for grade in grades)))


@functools.cache
def minilm_folder():
    """Where the default model of `similarity` is, once downloaded. Skips if it cannot be."""
    try:
        _, tokenizer = similarity.from_hub(similarity.MINILM, None)
    except (ImportError, OSError) as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {type(error).__name__}")
    return tokenizer.parent
