"""Gold that is a table of rules, read into a typed value."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from floorline.errors import DataError
from floorline.graders.asserting import keyed, refuse_unread_columns
from floorline.graders.values import as_list, structured
from floorline.model.cases import Case
from floorline.model.converting import Misfit, convert

T = TypeVar("T")


def table_of(
    gold: object, keys: Collection[str], lists: Iterable[str], what: str = "the gold"
) -> dict[str, Any]:
    """Raises ValueError. A cell may hold JSON, and one item may stand for a key in `lists`."""
    given = {key: structured(value) for key, value in keyed(gold, keys, what).items()}
    return given | {key: as_list(given[key]) for key in lists if key in given}


def typed(table: dict[str, Any], kind: type[T]) -> T:
    """Raises ValueError."""
    try:
        return convert(table, kind, strict=False)
    except Misfit as misfit:
        raise ValueError(f"{misfit}. {misfit.remedy}") from None


def refuse_bad_gold(
    cases: Sequence[Case], read: Callable[[Case], object], keys: tuple[str, ...]
) -> None:
    """A misspelt rule would go unchecked, so it stops the suite before anything is run."""
    refuse_unread_columns(cases, keys)
    for case in cases:
        try:
            read(case)
        except ValueError as error:
            raise DataError(
                "bad-agent-gold",
                f'case "{case.id}" cannot be used: {error}',
                remedy="Correct the case's gold; the manual lists the keys that the grader takes.",
            ) from None
