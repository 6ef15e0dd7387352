"""The `ranking` grader."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from floorline.errors import listed
from floorline.formats import paths
from floorline.formats.cells import cell_number, cell_text
from floorline.graders.base import Doubt, Grader
from floorline.graders.support.values import json_values, shown, structured, unfenced
from floorline.metrics import ranking as ranking_metrics
from floorline.metrics.metric import Metric
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_ID_KEYS = ("id", "doc_id", "docid", "document_id", "corpus_id", "source", "path")
_GRADE_KEYS = ("grade", "relevance", "rel", "score")
_SEPARATORS = ("\n", "\t", "|", ";", ",")
_FIGURES = re.compile(r"\d+(?:\s+\d+)+")
_ELIDED = re.compile(r"[\d'],?\s+\.\.\.,?\s+[\d']")
_STRANGER = "a-document-that-nobody-judged"


@dataclass(frozen=True, kw_only=True)
class Ranking(Grader):
    """Scores a list of documents by its average precision against the gold's judgments.

    `id_key` is where an object holds its document's id. `separator` splits a text into ids.
    """

    name: ClassVar[str] = "ranking"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("recall@5", "hit@1", "mrr", "ndcg@10")
    metric_names: ClassVar[tuple[str, ...]] = ranking_metrics.NAMES

    min_grade: float = 1
    id_key: str | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        if not self.min_grade > 0:
            raise ValueError("`min_grade` must be above 0")
        if "" in (self.id_key, self.separator):
            raise ValueError("`id_key` and `separator` cannot be empty")

    def grade(self, case: Case, record: Record) -> Grade:
        for value in (case.expected, record.output):
            if _is_elided(value):
                return Grade.unscorable(f"{shown(value)} was printed with its middle left out")
        grades = self._grades(case)
        if grades is None:
            return Grade.unscorable(
                f"the gold {shown(case.expected)} is neither a list of ids nor id: grade pairs"
            )
        ranking = self._ranking(record.output)
        counts = ranking_metrics.counts(ranking or [], grades, self.min_grade)
        score = counts.get("ap", 0.0)
        if ranking is None:
            reason = f"{shown(record.output)} is not a list of ids, nor of objects with an id"
            if "{" in reason and not self.id_key:
                reason += '. If the id is elsewhere, set id_key = "metadata.source" or the like'
        else:
            reason = "" if score >= 1 else _shortfall(ranking, self._best_first(grades))
        return Grade.scored(score, reason, counts=counts)

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        for value in () if grade.score or self.separator else (case.expected, record.output):
            ids = self._items(value) if isinstance(structured(value), str) else []
            if (
                len(ids) == 1
                and len(words := ids[0].split()) > 1
                and all(re.search(r"\d", word) for word in words)
            ):
                return Doubt(
                    "several-answers",
                    f"{shown(value)} was taken as one id",
                    'If spaces separate the ids, set the grader\'s option separator = " ".',
                )
        return super().doubt(case, record, grade)

    def missing(self, case: Case) -> Grade:
        grade = self.grade(case, Record([]))
        return Grade.failed("no output") if grade.state == "scored" else grade

    def relevant(self, case: Case) -> list[str]:
        """The documents that should be returned, the best first."""
        return self._best_first(self._grades(case) or {})

    def ideal(self, case: Case) -> object:
        grades = self._grades(case) or {}
        return sorted((name for name in grades if grades[name] > 0), key=lambda n: (-grades[n], n))

    def corrupt(self, case: Case) -> list[object]:
        relevant = self.relevant(case)
        strangers = [f"{_STRANGER}-{number}" for number in range(10)]
        return [strangers, [], [*strangers, *relevant]] if relevant else []

    def metric(self, name: str) -> Metric | None:
        return ranking_metrics.ranking_metric(name) or super().metric(name)

    def _best_first(self, grades: dict[str, float]) -> list[str]:
        relevant = (name for name, grade in grades.items() if grade >= self.min_grade)
        return sorted(relevant, key=lambda name: (-grades[name], name))

    def _grades(self, case: Case) -> dict[str, float] | None:
        """A document that is merely listed is relevant."""
        gold = structured(case.expected)
        if isinstance(gold, dict):
            judged = [(_document(name), grade) for name, grade in gold.items()]
        else:
            judged = [(self._id(item), self._grade_of(item)) for item in self._items(gold)]
        grades: dict[str, float] = {}
        for name, given in judged:
            grade = cell_number(given)
            if not name or grade is None or abs(grade) > 1e100:
                return None
            grades[name] = max(grade, grades.get(name, grade))
        return grades

    def _grade_of(self, item: Any) -> Any:
        stated = (item[key] for key in _GRADE_KEYS if isinstance(item, dict) and key in item)
        return next(stated, max(1, self.min_grade))

    def _ranking(self, output: Any) -> list[str] | None:
        """A list keeps its order. An object of id: score has none, so it is sorted as a run is."""
        output = structured(output)
        if isinstance(output, str):
            output = _inside(output)
        if isinstance(output, dict):
            scores = [(cell_number(score), _document(name)) for name, score in output.items()]
            if any(score is None for score, _ in scores):
                return None
            return [name for _, name in sorted(scores, reverse=True)]
        found = self._items(output)
        if len(found) == 1 and isinstance(found[0], list) and not _is_scored(found[0]):
            found = found[0]  # Chroma and FAISS give one list for each query
        ranking = list(map(self._id, found))
        return ranking if any(ranking) or not ranking else None

    def _items(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return list(value)
        if not isinstance(value, str):
            return [value]
        text = value.strip()
        if text[:1] + text[-1:] in ("[]", "()", "{}") and not re.search(r"[()]", text[1:-1]):
            text = text[1:-1].strip()  # a tuple or a set, as Python prints it
            if isinstance(inner := structured(f"[{text}]"), list) and not self.separator:
                return inner
        text = re.sub(r"^\[(.*)\]$", r"\1", text, flags=re.DOTALL)
        if not self.separator and _FIGURES.fullmatch(text):
            return text.split()
        separator = self.separator or next((s for s in _SEPARATORS if s in text), "\n")
        return [item for item in text.split(separator) if item.strip()]

    def _id(self, item: Any) -> str:
        """An item is an id, an object with one, or an (id, score) pair. "" where it is none."""
        if isinstance(item, list | tuple) and len(item) == 2:
            item = item[0]
        if isinstance(item, dict) and self.id_key:
            path = [self.id_key] if self.id_key in item else self.id_key.split(".")
            item = paths.get(item, *path)
        elif isinstance(item, dict):
            item = next((item[key] for key in _ID_KEYS if item.get(key) is not None), None)
        return "" if isinstance(item, dict | list | tuple) else _document(item)


def _is_scored(item: list[Any]) -> bool:
    """Whether it may be an (id, score) pair: two whole numbers can be read both ways."""
    return len(item) == 2 and cell_number(item[1]) is not None


def _is_elided(value: object) -> bool:
    """NumPy prints a long array as `[1 2 3 ... 8 9]`."""
    is_array = isinstance(value, str) and value.lstrip().startswith(("[", "array(", "tensor("))
    return is_array and isinstance(structured(value), str) and bool(_ELIDED.search(str(value)))


def _inside(text: str) -> Any:
    """The list in a model's reply. A bare `[3]` in a sentence is not taken for one."""
    text = unfenced(text)
    lists = (found for found in json_values(text) if isinstance(found, list) and found)
    return next((found for found in lists if isinstance(found[0], str | dict)), structured(text))


def _document(name: Any) -> str:
    """On Windows a retriever gives paths with backslashes."""
    return cell_text(name).replace("\\", "/")


def _shortfall(ranking: list[str], relevant: list[str]) -> str:
    if not relevant:
        return "no document is judged relevant"
    returned, wanted = set(ranking), set(relevant)
    missed = [name for name in relevant if name not in returned]
    first = next((rank for rank, name in enumerate(ranking, 1) if name in wanted), None)
    if first is None:
        return f"none of the {len(ranking)} returned is relevant; wanted {listed(missed, 3)}"
    if len(relevant) == 1:
        return f"the relevant document is at rank {first}"
    found = f"found {len(relevant) - len(missed)} of {len(relevant)}, the first at rank {first}"
    return f"{found}; missed {listed(missed, 3)}" if missed else found
