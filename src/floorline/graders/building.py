"""From the `grader` key of a suite to a Grader."""

from pathlib import Path

from floorline.errors import UsageError
from floorline.graders.base import Grader
from floorline.graders.custom import Place, custom
from floorline.graders.options import instance
from floorline.graders.registry import BUILT_IN, built_in
from floorline.graders.support import patterns
from floorline.model.settings import Misfit
from floorline.model.suites import GraderFields, GraderSpec

SUPPLIED = ("root", "encoding", "has_context", "opponent", "unknown_columns")
"""Fields of a built-in grader that are not options, such as the project's folder."""


def build(
    spec: GraderSpec, root: Path, encoding: str | None = None, place: Place | None = None
) -> Grader:
    """`place` is where a user's grader runs. Raises UsageError for a bad grader or option."""
    if not spec.parts and spec.fields == GraderFields():
        return build_plain(spec, root, encoding, place)
    from floorline.graders.fielded import Fielded
    from floorline.graders.several import Several

    parts = {
        key: Fielded(inner=build_plain(own, root, encoding, place, key), fields=own.fields, key=key)
        for key, own in spec.each().items()
    }
    return Several(parts=parts) if spec.parts else parts[""]


def build_plain(
    spec: GraderSpec, root: Path, encoding: str | None, place: Place | None = None, key: str = ""
) -> Grader:
    """One grader, not yet pointed at its fields. `key` is its name among several."""
    grader: Grader
    supplied: dict[str, object] = {
        "root": root,
        "encoding": encoding,
        "has_context": bool(spec.fields.context),
        "opponent": None,
        "unknown_columns": frozenset(),
    }
    try:
        if spec.name in BUILT_IN:
            grader = instance(built_in(spec.name), spec.options, **supplied)
        else:
            grader = custom(spec, place or Place(root))
        for pattern in filter(None, (grader.extract, grader.extract_gold)):
            patterns.compiled(pattern)
        if grader.extract_match and grader.extract is None:
            raise ValueError("`extract_match` has no effect without `extract`")
    except Misfit as misfit:
        raise _bad_option(spec, key, str(misfit), misfit.remedy) from None
    except ValueError as error:
        raise _bad_option(spec, key, str(error), "Correct the grader's options.") from None
    return grader


def _bad_option(spec: GraderSpec, key: str, problem: str, remedy: str) -> UsageError:
    which = f'{key} ("{spec.name}")' if key else f'"{spec.name}"'
    return UsageError("bad-grader", f"the grader {which}: {problem}", remedy=remedy)
