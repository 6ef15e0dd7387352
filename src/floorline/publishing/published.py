"""metrics.json: the figures that a repo stands behind, and the keys that name them."""

import json
import math
from typing import Any

import msgspec
from msgspec import Struct

from floorline.errors import DataError, newer_format
from floorline.model.floors import OVERALL, Basis

FORMAT = 1
FILE_NAME = "metrics.json"
GENERATOR = "floorline publish"
MOST_BYTES = 64 << 20
_ATTRIBUTES = ("n", "low", "high", "floor", "ceiling")
_PUBLISH = "Run `floorline publish` and commit the file that it writes."


class Figure(Struct, omit_defaults=True):
    """The mean over the baseline's runs. `low` and `high` bound its 95% interval."""

    value: float | None
    n: int
    low: float | None = None
    high: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    basis: Basis | None = None


class PublishedSuite(Struct):
    """`metrics` goes from slice to metric name."""

    runs: int
    fingerprint: dict[str, str]
    metrics: dict[str, dict[str, Figure]]


class Published(Struct):
    format: int
    generator: str
    suites: dict[str, PublishedSuite]

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"

    def figures(self) -> dict[str, Figure]:
        """Every figure by its key: `suite:metric`, or `suite:slice:metric`."""
        found = {}
        for name, suite in self.suites.items():
            for slice, metrics in suite.metrics.items():
                for metric, figure in metrics.items():
                    if slice == OVERALL:
                        found[f"{name}:{metric}"] = figure
                    found[f"{name}:{slice}:{metric}"] = figure
        return found

    def numbers(self) -> dict[str, float | None]:
        """Every number that a document can quote. A count is an `int`."""
        figures = self.figures()
        found: dict[str, float | None] = {
            f"{key}:{attribute}": getattr(figure, attribute)
            for key, figure in figures.items()
            for attribute in _ATTRIBUTES
            if getattr(figure, attribute) is not None
        }
        return found | {key: figure.value for key, figure in figures.items()}


def parse(content: bytes) -> Any:
    """The JSON in a file, in whichever Unicode encoding it was saved; None if it is not JSON."""
    try:
        return json.loads(content, parse_constant=str, parse_float=_finite)
    except (ValueError, RecursionError):
        return None


def _finite(text: str) -> float | str:
    return float(text) if math.isfinite(float(text)) else text


def is_ours(document: Any) -> bool:
    return isinstance(document, dict) and document.get("generator") == GENERATOR


def refuse_newer(document: Any, file: str) -> None:
    if is_ours(document) and isinstance(found := document.get("format"), int) and found > FORMAT:
        raise newer_format(file, found, FORMAT)


def decode(content: bytes, file: str) -> Published:
    document = parse(content)
    refuse_newer(document, file)
    if not is_ours(document):
        what = "is not valid JSON" if document is None else "was not written by floorline"
        raise DataError("bad-metrics", what, file=file, remedy=_PUBLISH)
    try:
        return msgspec.convert(document, Published)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DataError(
            "bad-metrics", f"is damaged: {error}", file=file, remedy=_PUBLISH
        ) from error


def not_published(file: str) -> DataError:
    return DataError("not-published", "does not exist", file=file, remedy=_PUBLISH)
