"""The `similarity` grader: how near in meaning an answer is to a reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from floorline.graders import embeddings
from floorline.graders.asserting import Asserting, BadGold
from floorline.graders.qa import answer_in, gold_answers
from floorline.graders.values import as_text, fold, shown
from floorline.model.cases import Case
from floorline.model.grades import Grade

MOST_UNKNOWN = 0.25
"""Past this share of unknown tokens, any two texts would look alike to the model."""
_UNRELATED = ("The kettle is on the third shelf.", "Quarterly tariffs on zinc rose.")


@dataclass(frozen=True, kw_only=True)
class Similarity(Asserting[list[str]]):
    """The score is the cosine with the nearest reference, from 0 to 1."""

    name: ClassVar[str] = "similarity"
    by_value: ClassVar[bool] = True

    model: str = embeddings.MINILM
    revision: str | None = None
    threshold: float = 0.8
    root: Path = Path()

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise ValueError("threshold must be above 0 and at most 1")

    @cached_property
    def _encoder(self) -> embeddings.Encoder:
        return embeddings.load_encoder(self.model, self.revision, self.root)

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        """Not `files`: weights tend to be ignored or in LFS, so no base commit would hold them."""
        content = embeddings.folder_digest(self.root / self.model)
        return super().settings(written) | ({"weights": content} if content else {})

    def prepare(self, cases: Sequence[Case]) -> Self:
        """Load the model before any run is paid for."""
        return self.knowing(_encoder=self._encoder)

    def wanted(self, case: Case) -> list[str]:
        references = [text for text in gold_answers(case.expected) if fold(text)]
        if not references:
            raise BadGold("the gold holds no reference text")
        for text in references:
            if self._encoder.unknown_share(text) > MOST_UNKNOWN:
                raise BadGold(
                    f"the model cannot read the script of {shown(text)};"
                    " name a multilingual one in the grader's option `model`"
                )
        return references

    def assess(self, wanted: list[str], output: object) -> Grade:
        answer = output if output in wanted else answer_in(output)
        if isinstance(answer, dict | list) or not fold(as_text(answer)):
            return Grade.failed(f"{shown(answer)} is not a text answer")
        vector = self._encoder.vector
        cosine, nearest = max((float(vector(as_text(answer)) @ vector(t)), t) for t in wanted)
        score = round(min(max(cosine, 0.0), 1.0), 5)  # later digits differ between processors
        if score >= self.threshold:
            return Grade.scored(score, ok=True)
        reason = f"similarity {score:.3f} to {shown(nearest)}, below {self.threshold:g}"
        return Grade.scored(score, reason, ok=False)

    def right(self, wanted: list[str]) -> object:
        return wanted[0]

    def wrong(self, wanted: list[str]) -> list[object]:
        return ["", *(text for text in _UNRELATED if text not in wanted)]
