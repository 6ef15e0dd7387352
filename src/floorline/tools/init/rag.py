"""Recognising the cases of a RAG pipeline, and the graders to propose for it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from floorline.formats.table import Table, folded
from floorline.graders.support.values import as_list, structured
from floorline.project import columns

_PASSAGES = (
    *("contexts", "retrieved contexts", "retrieval context", "source documents", "passages"),
    *("retrieved", "context"),
)
_ANSWERS = ("answer", "response", "actual output", "result", "output")
_DOCUMENTS = (
    "documents",
    *(
        f"{whose} {what}{ending}".strip()
        for whose in ("expected", "relevant", "reference", "gold", "ground truth", "")
        for what in ("source", "document", "doc", "chunk", "passage", "context")
        for ending in (" ids", "s")
        if ending == " ids" or (whose and what in ("source", "document", "doc"))
    ),
    *("relevant", "sources"),
)
_REFERENCES = ("expected", "expected output", "expected answer", "ground truth", "reference")
JUDGE = "openai:gpt-4.1"


class Rag(NamedTuple):
    """The paths of an output's answer and passages, and the columns of their gold."""

    answer: str
    passages: str
    reference: str | None
    documents: str | None

    def graders(self, for_answers: str) -> dict[str, dict[str, Any]]:
        """By name. The judge, which costs money, is last."""
        found: dict[str, dict[str, Any]] = {}
        if self.documents:
            fields = {"output": self.passages, "expected": self.documents}
            found["retrieval"] = {"name": "ranking", "fields": fields}
        if self.reference:
            fields = {"output": self.answer, "expected": self.reference}
            found["right"] = {"name": for_answers, "fields": fields}
        fields = {"output": self.answer, "context": self.passages}
        judge = {"name": "judge", "model": JUDGE, "rubric": "faithfulness", "fields": fields}
        return found | {"faithful": judge}


def recognise(table: Table, given: Mapping[str, Any], *, has_target: bool) -> Rag | None:
    """By an output that has an answer and passages, as an object or in two columns.

    The target is not called. With one, gold for both the documents and the answer is the sign.
    """
    if table.harness or given.keys() & {"output", "expected"}:
        return None
    documents, reference = _first(table.columns, _DOCUMENTS), _first(table.columns, _REFERENCES)
    objects = map(structured, (columns.find(table, "output") or [])[:20])
    keys = next((list(each) for each in objects if isinstance(each, dict)), [])
    if (answer := _first(keys, _ANSWERS)) and (passages := _first(keys, _PASSAGES)):
        return Rag(answer, passages, reference, documents)
    answer = _first(table.columns, _ANSWERS)
    if has_target:
        is_listed = documents and any(map(_is_list, columns.require(table, documents, "expected")))
        gold = reference or (answer if answer and folded(answer) == "answer" else None)
        return Rag("answer", "contexts", gold, documents) if is_listed and gold else None
    passages = _first(table.columns, _PASSAGES)
    is_listed = passages and any(map(_is_list, columns.require(table, passages, "output")))
    return (
        Rag(answer, passages, reference, documents) if answer and passages and is_listed else None
    )


def _first(names: Iterable[str], usual: Iterable[str]) -> str | None:
    spelt = {folded(name): name for name in names}
    return next((spelt[name] for name in usual if name in spelt), None)


def _is_list(value: object) -> bool:
    return isinstance(structured(value), list) and all(
        isinstance(item, str | dict | int) for item in as_list(value)
    )
