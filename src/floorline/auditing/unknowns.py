"""Values that the files do not settle, and what each depends on."""

import re
from dataclasses import dataclass

KEY, LABEL, PATHS, FORK, HEAD, BASE = "key", "label", "paths", "fork", "head", "base"
"""A secret; then a pull request's labels, changed files, origin, own commit and base commit."""

_OPEN, _CLOSE = "\ue000", "\ue001"
_HOLE = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_PROVIDER = re.compile(
    "OPENAI|ANTHROPIC|CLAUDE|GEMINI|GOOGLE_(?:API|AI|GENERATIVE)|VERTEX|BEDROCK|MISTRAL|COHERE|GROQ"
    "|OPENROUTER|TOGETHER|FIREWORKS|DEEPSEEK|PERPLEXITY|REPLICATE|VOYAGE|XAI|LLM|MODEL|JUDGE"
)
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET|CREDENTIALS")
_PLUMBING = re.compile(
    "^GH_|GITHUB|GITLAB|^CI_|CODECOV|COVERALLS|SONAR|SLACK|DISCORD|NPM|NODE_AUTH|PYPI|DOCKER"
    "|REGISTRY|TURBO|NX_|SENTRY|CACHE"
)


@dataclass(frozen=True)
class Unknown:
    """As text it is a hole that keeps its causes, so that it survives being put in a script."""

    causes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, *causes: str) -> "Unknown":
        return cls(frozenset(causes))

    def __str__(self) -> str:
        return _OPEN + ",".join(sorted(self.causes)) + _CLOSE


Truth = bool | Unknown


def secret(name: str) -> Unknown:
    """A paid key's causes are KEY and `key:NAME`."""
    name = re.sub(r"\W", "_", name.upper())
    return Unknown.of(KEY, f"{KEY}:{name}") if is_key(name) else Unknown()


def is_key(name: str) -> bool:
    """Whether a secret of this name may pay for model calls."""
    return names_model(name) or bool(_CREDENTIAL.search(name) and not _PLUMBING.search(name))


def names_model(name: str) -> bool:
    return bool(_PROVIDER.search(name))


def is_key_variable(name: str) -> bool:
    """Whether an environment variable is meant to hold such a key."""
    is_model_key = names_model(name) and name.endswith(("KEY", "TOKEN"))
    return name.isupper() and (is_model_key or name.endswith("API_KEY")) and is_key(name)


def unknown_in(*values: object) -> Unknown | None:
    """The causes of every unknown among the values, or inside their text."""
    holes = [
        hole
        for value in values
        if isinstance(value, str | Unknown)
        for hole in _HOLE.findall(str(value))
    ]
    return Unknown(frozenset(",".join(holes).split(",")) - {""}) if holes else None


def depends_on(cause: str, *values: object) -> bool:
    return cause in (unknown_in(*values) or Unknown()).causes


def keys_in(*values: object) -> list[str]:
    """The names of the keys that the values were made from."""
    causes = (unknown_in(*values) or Unknown()).causes
    return sorted(cause.partition(":")[2] for cause in causes if cause.startswith(f"{KEY}:"))


def readable(text: str) -> str:
    """Text for a report: a hole becomes dots, and half a surrogate pair a question mark."""
    return _HOLE.sub("...", text).encode(errors="replace").decode()


def negated(truth: Truth) -> Truth:
    return truth if isinstance(truth, Unknown) else not truth


def both(*truths: Truth) -> Truth:
    return False if False in truths else unknown_in(*truths) or True


def either(*truths: Truth) -> Truth:
    return True if True in truths else unknown_in(*truths) or False
