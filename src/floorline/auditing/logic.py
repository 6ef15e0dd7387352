"""The part that GitHub's and GitLab's conditions share: `!`, comparisons, `&&`, `||`, brackets."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from floorline.auditing.unknowns import Truth, Unknown, negated, unknown_in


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
