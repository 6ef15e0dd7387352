"""The words by which an eval is told from other code. docs/audit.md lists them."""

import re
from itertools import pairwise

EVAL = {"eval", "evals", "evaluate", "evaluation", "evaluations", "promptfoo", "deepeval"}
METRICS = {
    *("accuracy", "recall", "f1", "mrr", "ndcg", "bleu", "rouge", "kappa", "auc", "wer"),
    *("pass_rate", "hit_rate", "success_rate", "exact_match", "faithfulness", "relevancy"),
}
SCORES = METRICS | {"acc", "score", "scores", "precision", "correct", "hits", "agreement"}
LIMITS = {"threshold", "thresholds", "floor", "floors", "baseline"}
GOLD = {"gold", "golden", "goldens", "qrels", "ground_truth"}
ANSWERS = GOLD | {"expected", "label", "labels", "answer", "answers", "truth", "want", "relevant"}
GRADERS = {"grader", "graders", "grade", "grading", "scorer", "scorers", "judge"}
FRAMEWORKS = {"deepeval", "ragas", "inspect_ai", "pydantic_evals", "braintrust", "autoevals"}
CHORES = {
    *("lint", "validate", "schema", "shape", "format", "typecheck", "build", "install", "setup"),
    *("upload", "download", "plot", "comment", "clean", "view", "docs"),
}
ENTRY_POINTS = {"run", "runner", "main", "gate", "harness", "bench", "benchmark", "measure"}
OFFLINE = {"offline", "mock", "fake", "stub", "replay", "cassette", "keyless", "recorded"}

DATA_FILE = re.compile(
    r"[^\s*?]{1,300}\.(?:csv|tsv|jsonl?|ya?ml|toml|parquet|xlsx|txt)", re.IGNORECASE
)
GOLD_FILE = re.compile(
    r"(?:^|/)(?:eval(?:uation)?s?/(?:[^/]+/)?[^/]+\.(?:csv|tsv|jsonl|parquet)"
    r"|(?:[^/]*[_-])?(?:gold(?:en)?|qrels|ground[_-]?truth|eval[_-]?(?:set|cases|data))"
    r"(?:[_-]?(?:set|cases|labels|data|v\d+))?\.(?:csv|tsv|jsonl?|ya?ml|parquet|xlsx|txt))$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")


def words_of(*texts: str) -> set[str]:
    """The words of names and paths in any case style, and each two neighbours as `pass_rate`."""
    found: set[str] = set()
    for text in texts:
        words = [word.lower() for word in _WORD.findall(text)]
        found.update(words, map("_".join, pairwise(words)))
    return found


def names_an_eval(*texts: str) -> bool:
    """`run_evals.py` does; `lint-evals` does not."""
    words = words_of(*texts)
    return bool(words & EVAL) and not words & CHORES
