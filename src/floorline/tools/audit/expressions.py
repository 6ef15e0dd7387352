"""Values that the files do not determine, and the conditions that GitHub and GitLab share."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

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


class ExpressionError(Exception):
    """The condition is not one that the CI service would accept."""


class _Falsy(Unknown):
    """`unknown && false`: no one can say which value it is, but it is not true."""


class _Truthy(Unknown):
    """`unknown || true`."""


def truth_of(value: object) -> Truth:
    if isinstance(value, _Falsy | _Truthy):
        return isinstance(value, _Truthy)
    return unknown_in(value) or isinstance(value, list | dict) or bool(value)


class Expression(ABC):
    """Evaluates as it parses. `&&` and `||` give one of their operands, as in JavaScript."""

    token: ClassVar[re.Pattern[str]]
    comparisons: ClassVar[tuple[str, ...]]

    def __init__(self, text: str) -> None:
        self.tokens = ["", *reversed(self.token.findall(text))]

    def value(self) -> Any:
        try:
            value = self.either()
        except RecursionError:
            raise ExpressionError("it is nested too deeply") from None
        self.expect("")
        return value

    def took(self, text: str) -> bool:
        if found := self.tokens[-1] == text:
            self.take()
        return found

    def take(self) -> str:
        return self.tokens.pop() if len(self.tokens) > 1 else ""

    def expect(self, text: str) -> None:
        if not self.took(text):
            raise ExpressionError(f"`{self.tokens[-1] or text}` is unexpected or missing")

    def either(self) -> Any:
        left = self.both()
        while self.took("||"):
            left = _short_circuit(left, self.both(), stops_at=True)
        return left

    def both(self) -> Any:
        left = self.comparison()
        while self.took("&&"):
            left = _short_circuit(left, self.comparison(), stops_at=False)
        return left

    def comparison(self) -> Any:
        left = self.unary()
        while self.tokens[-1] in self.comparisons:
            left = self.compare(left, self.take(), self.unary())
        return left

    def unary(self) -> Any:
        return negated(truth_of(self.unary())) if self.took("!") else self.operand()

    def bracketed(self) -> Any:
        value = self.either()
        self.expect(")")
        return value

    @abstractmethod
    def operand(self) -> Any: ...

    @abstractmethod
    def compare(self, left: Any, sign: str, right: Any) -> Truth: ...


def _short_circuit(left: object, right: object, *, stops_at: bool) -> object:
    truth = truth_of(left)
    if not isinstance(truth, Unknown):
        return left if truth == stops_at else right
    causes = (unknown_in(left, right) or truth).causes
    if truth_of(right) is stops_at:
        return _Truthy(causes) if stops_at else _Falsy(causes)
    return Unknown(causes)
