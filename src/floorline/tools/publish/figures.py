"""metrics.json: the figures that a repo publishes, and the keys that name them."""

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from floorline.digests import digest
from floorline.errors import DataError, newer_format
from floorline.files import shown
from floorline.gates import suite as gating
from floorline.gates.judgement import Judgement
from floorline.gates.report import attend
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, Basis
from floorline.project.baselines import fix_command, has_baseline
from floorline.project.suites import LoadedProject, LoadedSuite

FORMAT = 1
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


# The figures of the committed baselines, graded afresh and checked as the gate checks them.


@dataclass
class Gathering:
    """`published` may be used only if no finding is an error."""

    suites: LoadedProject
    published: Published = field(default_factory=lambda: Published(FORMAT, GENERATOR, {}))
    judgements: dict[str, Judgement] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def gather(self) -> None:
        project = self.suites.project
        for name, suite in project.suites.items():
            limits = self.suites.floors.suites.get(name, {}).values()
            if has_baseline(project, suite) or any(limit.is_measured for limit in limits):
                self.judgements[name] = attend(self.suites, suite, self._suite)
                self.findings += map(_as_warning, self.judgements[name].findings)
            else:
                self.skipped[name] = (
                    f"it has no baseline; run `{fix_command('record', project, suite)}`"
                )
        if not self.judgements:
            self.findings.append(
                Finding.unjudged(
                    "nothing-to-publish",
                    "no suite has a committed baseline",
                    "Run `floorline calibrate`, then publish.",
                )
            )

    def _suite(self, loaded: LoadedSuite) -> Judgement:
        judgement, baseline = gating.published(loaded)
        made = baseline.sidecar.fingerprints
        self.published.suites[loaded.suite.name] = PublishedSuite(
            runs=len(baseline.runs),
            fingerprint={"target": digest(made.target), "grader": digest(made.grader)},
            metrics={
                slice: {
                    metric: msgspec.convert(found, Figure, from_attributes=True)
                    for metric, found in row.items()
                }
                for slice, row in judgement.metrics.items()
            },
        )
        return judgement


def _as_warning(finding: Finding) -> Finding:
    """A figure below its floor is still true. Failing on it is the gate's job."""
    if finding.verdict != "regression":
        return finding
    return msgspec.structs.replace(finding, level="warning", verdict=None)


# Reading a document or a metrics.json, from disk or over HTTP, up to a limit.

_SECONDS = 30


def read_bytes(path: Path, root: Path) -> bytes:
    name = shown(path, root)
    try:
        if path.exists() and not path.is_file():
            raise DataError("cannot-read", "is not a file", file=name, remedy="Name a file.")
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise DataError(
            "cannot-read",
            f"cannot be read: {error.strerror}",
            file=name,
            remedy="Check the path and its permissions.",
        ) from error
    if len(content) > MOST_BYTES:
        raise _too_large(name)
    return content


def load_published(source: str | Path, root: Path) -> Published:
    """The figures in a metrics.json, given its path or its URL."""
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        name = _without_secrets(source)
        return decode(_download(source, name), name)
    path = root / source
    if not path.exists():
        raise not_published(shown(path, root))
    return decode(read_bytes(path, root), shown(path, root))


def _without_secrets(url: str) -> str:
    """A URL without its user, password and query, where tokens travel."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "the --metrics URL"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _download(url: str, name: str) -> bytes:
    import httpx

    from floorline.runs.http import TooLarge, fetch

    @contextlib.contextmanager
    def get() -> Iterator[httpx.Response]:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_SECONDS) as reply:
            if reply.status_code != httpx.codes.OK:
                raise _unreachable(name, f"HTTP {reply.status_code}")
            yield reply

    try:
        return fetch(get(), _SECONDS, MOST_BYTES)[1]
    except TooLarge:
        raise _too_large(name) from None
    except TimeoutError:
        raise _unreachable(name, f"no complete reply in {_SECONDS} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise _unreachable(name, type(error).__name__) from error


def _unreachable(name: str, cause: str) -> DataError:
    return DataError(
        "metrics-unreachable",
        f"{name} could not be fetched: {cause}",
        remedy="Check the URL: it must serve the raw file. For a private repo, download the "
        "file first and give its path.",
    )


def _too_large(name: str) -> DataError:
    return DataError(
        "too-large",
        f"{name} is larger than the limit of {MOST_BYTES >> 20} MiB",
        remedy="Check that it is the right file.",
    )
