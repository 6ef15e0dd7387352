"""Finds the pages of the handbook that answer a query, by BM25 or by MiniLM embeddings."""

import functools
import json
import math
import os
import re
from collections import Counter
from pathlib import Path

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
K1, B = 1.5, 0.75


@functools.cache
def pages() -> dict[str, str]:
    folder = Path(os.environ.get("HANDBOOK") or Path(__file__).with_name("handbook"))
    return {
        f"handbook/{p.name}": p.read_text(encoding="utf-8") for p in sorted(folder.glob("*.md"))
    }


def search(query: str, method: str) -> list[str]:
    scores = {"bm25": bm25, "minilm": minilm}[method](query)
    return sorted(scores, key=lambda page: -scores[page])[:5]


@functools.cache
def words(text: str) -> Counter[str]:
    return Counter(word.removesuffix("s") for word in re.findall(r"\w+", text.lower()))


def bm25(query: str) -> dict[str, float]:
    index = {page: words(text) for page, text in pages().items()}
    average = sum(counts.total() for counts in index.values()) / len(index)
    scores: dict[str, float] = {}
    for word in words(query):
        holders = {page: counts for page, counts in index.items() if word in counts}
        rarity = math.log(1 + (len(index) - len(holders) + 0.5) / (len(holders) + 0.5))
        for page, counts in holders.items():
            damping = K1 * (1 - B + B * counts.total() / average)
            weight = rarity * counts[word] * (K1 + 1) / (counts[word] + damping)
            scores[page] = scores.get(page, 0.0) + weight
    return scores


def minilm(query: str) -> dict[str, float]:
    return {page: float(embed(query) @ embed(text)) for page, text in pages().items()}


@functools.cache
def embed(text: str):
    import numpy

    tokenizer, session = model()
    ids = numpy.array([tokenizer.encode(text).ids], dtype=numpy.int64)
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    mean = session.run(None, feed)[0][0].mean(axis=0)
    return mean / numpy.linalg.norm(mean)


@functools.cache
def model():
    import onnxruntime
    from tokenizers import Tokenizer

    vocabulary, weights = download()
    settings = json.loads(Path(vocabulary).read_bytes()) | {"padding": None}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer = tokenizer.compile()
    onnxruntime.disable_telemetry_events()
    return tokenizer, onnxruntime.InferenceSession(weights)


def download() -> list[str]:
    from huggingface_hub import hf_hub_download

    names = ("tokenizer.json", "onnx/model.onnx")
    return [hf_hub_download(MODEL, name, revision=REVISION) for name in names]
