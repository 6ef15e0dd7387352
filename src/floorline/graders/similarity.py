"""The `similarity` grader: how near in meaning an answer is to a reference."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.graders.qa import answer_in, gold_answers
from floorline.graders.support.gold import Asserting, BadGold
from floorline.graders.support.values import as_text, fold, shown
from floorline.model.cases import Case
from floorline.model.grades import Grade

MINILM = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
WINDOW = 254
"""Tokens read at once. A longer text is read window by window, never cut off."""

_ALIASES = ("all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2")
_UNKNOWN = ("[UNK]", "<unk>")


MOST_UNKNOWN = 0.25
"""Past this share of unknown tokens, any two texts would look alike to the model."""
_UNRELATED = ("The kettle is on the third shelf.", "Quarterly tariffs on zinc rose.")


class Encoder:
    """Mean-pooled vectors of length 1."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        settings = json.loads(tokenizer.read_bytes()) | {"truncation": None, "padding": None}
        loaded = Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded  # from 1.0
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the same sums in the same order on every machine
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self.vector = functools.lru_cache(maxsize=8192)(self._vector)

    def unknown_share(self, text: str) -> float:
        """The share of the text's tokens that the model does not know."""
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        unknown = set(map(self._tokenizer.token_to_id, _UNKNOWN))
        return sum(token in unknown for token in ids) / len(ids) if ids else 1.0

    def _vector(self, text: str) -> Any:
        import numpy

        first, *ids, last = self._tokenizer.encode(text).ids
        names = [given.name for given in self._session.get_inputs()]
        total: Any = 0.0
        for start in range(0, max(len(ids), 1), WINDOW):
            window = numpy.array([[first, *ids[start : start + WINDOW], last]], dtype=numpy.int64)
            feed = {
                "input_ids": window,
                "attention_mask": window * 0 + 1,
                "token_type_ids": window * 0,
            }
            states = self._session.run(None, {name: feed[name] for name in names})[0]
            total = total + states[0].sum(axis=0, dtype=numpy.float64)
        return total / numpy.linalg.norm(total)


def load_encoder(model: str, revision: str | None, root: Path) -> Encoder:
    """Raises DataError when the extra or the model is unavailable."""
    try:
        folder = root / model
        files = _in_folder(folder) if folder.is_dir() else from_hub(model, revision)
        return _encoder(*files)
    except ImportError as error:
        raise DataError(
            "similarity-unavailable",
            f"the similarity grader needs the package {error.name}",
            remedy=how_to_install("similarity"),
        ) from None
    except Exception as error:  # the hub's client and both runtimes share no base class
        raise DataError(
            "similarity-unavailable",
            f'the model "{model}" cannot be loaded ({type(error).__name__})',
            remedy="Name a hub model that can be reached, or a folder. Either must contain"
            f" {TOKENIZER} and {' or '.join(WEIGHTS)}.",
        ) from None


@functools.lru_cache(maxsize=2)
def _encoder(weights: Path, tokenizer: Path) -> Encoder:
    return Encoder(weights, tokenizer)


def _in_folder(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise FileNotFoundError(WEIGHTS[0])
    return weights, folder / TOKENIZER


def folder_digest(folder: Path) -> str | None:
    """Tells one model in a folder from another. None if the folder contains none."""
    try:
        weights, tokenizer = _in_folder(folder)
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(tokenizer.read_bytes().replace(b"\r\n", b"\n"))
    except OSError:
        return None
    return digest.hexdigest()[:16]


def from_hub(model: str, revision: str | None) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download

    if model in (MINILM, *_ALIASES):
        model, revision = MINILM, revision or MINILM_REVISION
    tokenizer = Path(hf_hub_download(model, TOKENIZER, revision=revision))
    try:
        return Path(hf_hub_download(model, WEIGHTS[0], revision=revision)), tokenizer
    except OSError:
        return Path(hf_hub_download(model, WEIGHTS[1], revision=revision)), tokenizer


@dataclass(frozen=True, kw_only=True)
class Similarity(Asserting[list[str]]):
    """The score is the cosine with the nearest reference, from 0 to 1."""

    name: ClassVar[str] = "similarity"
    needs_extra: ClassVar[str] = "similarity"
    by_value: ClassVar[bool] = True

    model: str = MINILM
    revision: str | None = None
    threshold: float = 0.8
    root: Path = Path()

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise ValueError("threshold must be above 0 and at most 1")

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self.model, self.revision, self.root)

    def settings(self, written: Mapping[str, object]) -> dict[str, object]:
        """Not `files`: weights tend to be ignored or in LFS, so no base commit would hold them."""
        content = folder_digest(self.root / self.model)
        return super().settings(written) | ({"weights": content} if content else {})

    def prepare(self, cases: Sequence[Case]) -> Self:
        """Load the model before any run is paid for."""
        return self.knowing(_encoder=self._encoder)

    def wanted(self, case: Case) -> list[str]:
        references = [text for text in gold_answers(case.expected) if fold(text)]
        if not references:
            raise BadGold("the gold contains no reference text")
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
