"""Answers questions from the handbook: BM25 finds the pages, and one sentence of them is quoted."""

import functools
import math
import re
from collections import Counter
from pathlib import Path

PAGES = 3
K1, B = 1.5, 0.75
COMMON = {"a", "an", "the", "is", "are", "do", "i", "can", "may", "of", "to", "what", "how", "in"}


def answer(question: str) -> dict:
    contexts = retrieve(question)
    return {"answer": compose(question, contexts), "contexts": contexts}


def retrieve(question: str) -> list[dict]:
    scores = bm25(question)
    best = sorted(scores, key=lambda page: (-scores[page], page))[:PAGES]
    return [{"id": page, "text": pages()[page]} for page in best]


def compose(question: str, contexts: list[dict]) -> str:
    """Scripted: it stands where your model would be called."""
    if not contexts:
        return "The handbook does not say."
    sentences = re.split(r"(?<=\.) ", contexts[0]["text"].splitlines()[-1])
    sentence = max(sentences, key=lambda text: len(words(text).keys() & words(question).keys()))
    return f"{sentence} [{contexts[0]['id']}]"


@functools.cache
def pages() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("handbook").glob("*.md"))
    return {f"handbook/{file.name}": file.read_text(encoding="utf-8").strip() for file in files}


def words(text: str) -> Counter[str]:
    found = re.findall(r"\w+", text.lower())
    return Counter(word.removesuffix("s") for word in found if word not in COMMON)


def bm25(question: str) -> Counter[str]:
    index = {page: words(text) for page, text in pages().items()}
    average = sum(counts.total() for counts in index.values()) / len(index)
    scores: Counter[str] = Counter()
    for word in words(question):
        holders = {page: counts for page, counts in index.items() if word in counts}
        rarity = math.log(1 + (len(index) - len(holders) + 0.5) / (len(holders) + 0.5))
        for page, counts in holders.items():
            damping = K1 * (1 - B + B * counts.total() / average)
            scores[page] += rarity * counts[word] * (K1 + 1) / (counts[word] + damping)
    return scores
