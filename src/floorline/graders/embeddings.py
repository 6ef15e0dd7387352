"""Sentence embeddings from an ONNX model, by hub name or from a folder."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from floorline.errors import DataError
from floorline.extras import how_to_install

MINILM = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
WINDOW = 254
"""Tokens read at once. A longer text is read window by window, never cut off."""

_ALIASES = ("all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2")
_UNKNOWN = ("[UNK]", "<unk>")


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
    """Raises DataError when the extra or the model is not to be had."""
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
            remedy="Name a hub model that can be reached, or a folder. Either must hold"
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
    """Tells one model in a folder from another. None if the folder holds none."""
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
