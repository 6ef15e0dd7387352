"""From the `grader` key of a suite to a Grader."""

from pathlib import Path

from floorline.errors import UsageError
from floorline.graders.base import Grader
from floorline.graders.custom import Place, custom
from floorline.graders.options import instance
from floorline.graders.registry import BUILT_IN, built_in
from floorline.graders.support import patterns
from floorline.model.settings import Misfit
from floorline.model.suites import GraderSpec

SUPPLIED = ("root", "encoding")
"""Fields of a built-in grader that are not options: the project's folder, the suite's key."""


def build(
    spec: GraderSpec, root: Path, encoding: str | None = None, place: Place | None = None
) -> Grader:
    """`place` is where a user's grader runs. Raises UsageError for a bad grader or option."""
    grader: Grader
    try:
        if spec.name in BUILT_IN:
            grader = instance(built_in(spec.name), spec.options, root=root, encoding=encoding)
        else:
            grader = custom(spec, place or Place(root))
        for pattern in filter(None, (grader.extract, grader.extract_gold)):
            patterns.compiled(pattern)
        if grader.extract_match and grader.extract is None:
            raise ValueError("`extract_match` has no effect without `extract`")
    except Misfit as misfit:
        raise _bad_option(spec, str(misfit), misfit.remedy) from None
    except ValueError as error:
        raise _bad_option(spec, str(error), "Correct the grader's options.") from None
    return grader


def _bad_option(spec: GraderSpec, problem: str, remedy: str) -> UsageError:
    return UsageError("bad-grader", f'the grader "{spec.name}": {problem}', remedy=remedy)
