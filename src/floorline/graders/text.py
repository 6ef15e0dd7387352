"""The `text` grader. Its figures come from sacrebleu, jiwer and rouge-score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.formats.cells import cell_text
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.metrics.keys import UNUSABLE, by_rank, rank_key
from floorline.metrics.metric import Metric, Totals, as_error, mean_of, ratio
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_NAMES = ("wer", "cer", "bleu", "chrf", "rouge_l")
_PERCENT = (0.0, 100.0)


class _Libraries(NamedTuple):
    """`corpus` has sacrebleu's scorers, and `edits` jiwer's alignments, by metric."""

    corpus: dict[str, Any]
    edits: dict[str, Any]
    rouge: Any
    normalise: Any


@dataclass(frozen=True, kw_only=True)
class Text(Grader):
    """The gold is one reference or a list of them. A case passes if the output is one of them.

    It scores 1 minus its share of wrong characters. `normalize` puts both in lower case and drops
    punctuation, as is usual for speech. `tokenize` is BLEU's tokenizer.
    """

    name: ClassVar[str] = "text"
    needs_extra: ClassVar[str] = "text"
    default_metrics: ClassVar[tuple[str, ...]] = _NAMES
    metric_names: ClassVar[tuple[str, ...]] = _NAMES

    normalize: bool = False
    tokenize: Literal["13a", "intl", "zh", "char", "none"] = "13a"

    @cached_property
    def _libraries(self) -> _Libraries:
        try:
            import jiwer
            from rouge_score.rouge_scorer import RougeScorer
            from rouge_score.tokenizers import DefaultTokenizer
            from sacrebleu.metrics import BLEU, CHRF
        except ImportError as error:
            raise DataError(
                "missing-sdk",
                f"the text grader needs {error.name}, which is not installed",
                remedy=how_to_install("text"),
            ) from error
        steps = jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.RemoveMultipleSpaces()
        return _Libraries(
            {"bleu": BLEU(tokenize=self.tokenize, force=True), "chrf": CHRF()},
            {"wer": jiwer.process_words, "cer": jiwer.process_characters},
            RougeScorer(["rougeL"], tokenizer=DefaultTokenizer()),
            jiwer.Compose([*steps, jiwer.Strip()]),
        )

    def prepare(self, cases: Sequence[Case]) -> "Text":
        """Without the libraries, the suite stops before anything is run."""
        self.signatures()
        return self

    def signatures(self) -> dict[str, str]:
        """What each figure was computed with. sacrebleu has none until it has scored a text."""
        from importlib.metadata import version

        found = {}
        for name, scorer in self._libraries.corpus.items():
            scorer.corpus_score(["a"], [["a"]])
            found[name] = str(scorer.get_signature()).partition("|")[2]
        return found | {name: version(name) for name in ("jiwer", "rouge-score")}

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        return super().settings(written) | {"signatures": self.signatures()}

    def grade(self, case: Case, record: Record) -> Grade:
        if isinstance(record.output, list | dict) or record.output != record.output:
            return self._graded(case, None, f"got {shown(record.output)}, which is not a text")
        return self._graded(case, self._plain(record.output))

    def missing(self, case: Case) -> Grade:
        return self._graded(case, None, "no output")

    def _plain(self, value: Any) -> str:
        text = cell_text(value)
        return str(self._libraries.normalise(text)) if self.normalize else text

    def _graded(self, case: Case, said: str | None, reason: str = "") -> Grade:
        references = [self._plain(each) for each in _references(case)]
        if not references:
            return Grade.unscorable(f"the gold {shown(case.expected)} is not one or more texts")
        counts = self._counts(said or "", references)
        if said is None:
            return Grade.scored(0.0, reason, counts=counts | {"rouge_l": 0.0, UNUSABLE: 1.0})
        wrong, due = counts["cer:wrong"], counts["cer:due"]
        reason = f"got {shown(said)}, wanted {shown(references[0])}" if wrong else ""
        return Grade.scored(max(0.0, 1 - wrong / max(1, due)), reason, counts=counts)

    def _counts(self, said: str, references: list[str]) -> dict[str, float]:
        """Each library's sums for one case. Errors are counted against the nearest reference."""
        libraries = self._libraries
        counts = {
            "rouge_l": float(libraries.rouge.score_multi(references, said)["rougeL"].fmeasure)
        }
        for name, align in libraries.edits.items():
            edits = (_edits(align(reference, said)) for reference in references)
            counts[f"{name}:wrong"], counts[f"{name}:due"] = min(edits)
        for name, scorer in libraries.corpus.items():
            (sums,) = scorer._extract_corpus_statistics([said], [[each] for each in references])
            counts |= {rank_key(name, at): float(n) for at, n in enumerate(sums) if n}
        return counts

    def ideal(self, case: Case) -> object:
        return next(iter(_references(case)), "")

    def corrupt(self, case: Case) -> list[object]:
        longest = max((len(cell_text(each)) for each in _references(case)), default=0)
        return [" ".join(["\N{GREEK SMALL LETTER KOPPA}"] * (longest + 1)), {"not": "a text"}]

    def metric(self, name: str) -> Metric | None:
        if name in ("wer", "cer"):
            return as_error(Metric(name, partial(_error_rate, name)))
        if name in ("bleu", "chrf"):
            return Metric(name, partial(self._corpus_score, name), scale=_PERCENT)
        return mean_of(name, name) if name == "rouge_l" else super().metric(name)

    def _corpus_score(self, name: str, totals: Totals) -> float | None:
        """sacrebleu rounds BLEU's lengths, which means over runs and small nudges must survive."""
        if not totals.get("n"):
            return None
        scorer, sums = self._libraries.corpus[name], by_rank(totals, name)
        if name == "chrf":
            ordered = [sums.get(at, 0.0) for at in range(3 * scorer.order)]
            return float(scorer._compute_score_from_stats(ordered).score)
        said, due, *grams = (sums.get(at, 0.0) for at in range(2 + 2 * scorer.max_ngram_order))
        half = len(grams) // 2
        precision = scorer.compute_bleu(grams[:half], grams[half:], 1, 1, scorer.smooth_method)
        return (
            min(100.0, float(precision.score)) * math.exp(min(0, 1 - due / said)) if said else 0.0
        )


def _references(case: Case) -> list[Any]:
    """A text that only looks like a list, such as "[1, 2]" or "[noise]", is one reference."""
    gold = structured(case.expected)
    if isinstance(gold, list) and gold and all(isinstance(each, str) for each in gold):
        return gold
    is_text = not isinstance(case.expected, list | dict) and case.expected == case.expected
    return [case.expected] if is_text else []


def _edits(aligned: Any) -> tuple[float, float]:
    """The edits that it takes, and the length of the reference."""
    changed = aligned.substitutions + aligned.deletions
    return float(changed + aligned.insertions), float(changed + aligned.hits)


def _error_rate(name: str, totals: Totals) -> float | None:
    return ratio(totals.get(f"{name}:wrong", 0.0), totals.get(f"{name}:due", 0.0))
