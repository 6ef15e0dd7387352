"""`redact`: hiding personal data in whatever floorline stores or prints."""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from floorline.errors import DataError, FloorlineError, UsageError, counted, listed, suggest
from floorline.graders.support import patterns
from floorline.model.cases import Case
from floorline.model.suites import Project, Suite
from floorline.project.slices import membership

T = TypeVar("T")
KINDS = {
    "email": r"(?<![A-Za-z\d_])\w[\w.%+'-]{0,63}"
    r"(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63})*\.[^\W\d_]{2,}",
    "card": r"(?<![A-Za-z\d]|\d\.)(?!\d{1,12}\.\d{5,}(?!\.?\d))"  # not a decimal fraction
    r"(?:(?=\d{4})|(?<!\d[ -]))\d(?:[ .-]?\d){12,18}(?!\d)",
    "phone": r"(?<![A-Za-z\d+]|\d\.)(?:"
    r"(?:\+|00(?=[1-9]\d{0,2}[ -]))\d(?:[ ./-]?\(?\d\)?){7,14}"  # +44 20 7946 0958
    r"|(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"  # (415) 555-0132
    r")(?!\d)|(?<![A-Za-z\d.+])(?:"
    r"\(?0[1-9]\d{0,3}\)?(?:[ /-]?\d){7,8}(?![:/])"  # 020 7946 0958
    r"|[2-9]\d{2}[2-9]\d{6}|\d{3}-\d{4}(?!-)"  # 4155550132, 555-0132
    r")(?![A-Za-z\d]|[.,]\d)",
}
_DISGUISED = re.compile(
    r"\\(?:[nrt]|x[\da-f]{2}|u[\da-f]{4})|[\xa0\u2007\u2009\u202f]|([\u2010-\u2013\u2212])"
)
"""An escape in quoted text, and a typographer's space or hyphen."""
_FUNCTION = re.compile(r"[\w./-]+:[\w.]+")
_CUT = re.compile(r"\.\.\.|…")
_LEAST_CUT = 3
_SECONDS = patterns.SECONDS * 5
_NAMES = frozenset(
    {"code", "level", "verdict", "suite", "slice", "slices", "metric", "metrics", "deltas", "id"}
    | {"state", "change", "command", "source", "tier", "lane", "tiers", "file", "wrote", "rerun"}
)
"""Fields of a report that hold floorline's own words, or names that were checked on loading."""


class Redaction:
    """Replaces each match by its kind, such as `[email]`. False if there is nothing to look for."""

    def __init__(self, entries: Iterable[str], function: Callable[[str], Callable[[str], str]]):
        """`function` finds a user's `module:function`. Raises ValueError for a bad entry."""
        entries = list(dict.fromkeys(entries))
        kinds = [kind for kind in KINDS if kind in entries]
        own = [entry for entry in entries if entry not in KINDS]
        self._patterns = [(kind, patterns.compiled(KINDS[kind])) for kind in kinds]
        self._patterns += [("hidden", _own(e)) for e in own if not _FUNCTION.fullmatch(e)]
        self._functions = [function(entry) for entry in own if _FUNCTION.fullmatch(entry)]
        self._found: dict[str, dict[str, str]] = {}
        self._whole = functools.lru_cache(maxsize=4096)(self._replaced)

    def __bool__(self) -> bool:
        return bool(self._patterns or self._functions)

    def text(self, text: str) -> str:
        """Also hides the start of anything found earlier, where a message cut it short."""
        text = self._whole(text)
        for cut in reversed(list(_CUT.finditer(text))) if self._found else ():
            text = self._without_start(text[: cut.start()]) + text[cut.start() :]
        return text

    def value(self, value: T) -> T:
        """A JSON value or a struct with all its texts redacted."""
        hidden: Any = value
        if isinstance(value, str):
            hidden = self.text(value)
        elif type(value) is int and len(digits := str(value)) > 8 and self.text(digits) != digits:
            hidden = self.text(digits)
        elif isinstance(value, dict):
            hidden = {
                k if isinstance(v, Struct) else self.value(k): self.value(v)
                for k, v in value.items()
            }
        elif isinstance(value, list | tuple):
            hidden = type(value)(map(self.value, value))
        elif isinstance(value, Struct):
            fields = {
                key: getattr(value, key) for key in value.__struct_fields__ if key not in _NAMES
            }
            hidden = msgspec.structs.replace(
                value, **{k: self._field(k, v) for k, v in fields.items()}
            )
        return hidden  # type: ignore[no-any-return]

    def finds(self, value: object) -> bool:
        return bool(self) and self.value(value) != value

    def _field(self, key: str, value: object) -> object:
        is_count = isinstance(value, int) and key not in ("input", "expected", "output", "before")
        return value if is_count else self.value(value)

    def _replaced(self, text: str) -> str:
        try:
            spans = sorted(self._spans(text), key=lambda span: (span[0], -span[1]))
        except TimeoutError:
            return "[hidden]"
        parts, done = [], 0
        for start, end, kind in spans:
            self._remember(kind, text[start:end])
            if end > done:
                parts += [text[done:start], f"[{kind}]"]
                done = end
        text = "".join([*parts, text[done:]])
        for function in self._functions:
            hidden = function(text)
            self._remember("hidden", _differing(text, hidden))
            text = hidden
        return text

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Every pattern sees the whole text, so that one match cannot break up another."""
        plain = _DISGUISED.sub(lambda found: "-" if found[1] else " " * len(found[0]), text)
        for kind, pattern in self._patterns:
            is_card = kind == "card"
            for form in {plain} if kind in KINDS else {text, plain}:
                for match in pattern.finditer(form, overlapped=is_card, timeout=_SECONDS):
                    if found := _card_in(match[0]) if is_card else match[0]:
                        yield match.start(), match.start() + len(found), kind

    def _remember(self, kind: str, found: str) -> None:
        if len(found) > _LEAST_CUT:
            self._found.setdefault(found[:_LEAST_CUT], {})[found] = kind

    def _without_start(self, text: str) -> str:
        for at in range(max(0, len(text) - 200), len(text) - _LEAST_CUT + 1):
            for found, kind in list(self._found.get(text[at : at + _LEAST_CUT], {}).items()):
                if found.startswith(text[at:]):
                    return f"{text[:at]}[{kind}]"
        return text


def _own(pattern: str) -> Any:
    if difflib.get_close_matches(pattern.casefold(), KINDS, cutoff=0.7):
        raise ValueError(f'"{pattern}" is not a kind. {suggest(pattern, KINDS)}')
    return patterns.compiled(pattern)


def _differing(text: str, hidden: str) -> str:
    """What a user's function took out, from its first change on."""
    pairs = enumerate(zip(text, hidden, strict=False))
    return next((text[at:] for at, (one, other) in pairs if one != other), "")


def _card_in(digits: str) -> str:
    """The card number that they start with, if any. An expiry date or a code may follow it."""
    usual = (re.match(rf"(?=\d{{4}})(?:\D?\d){{{size}}}(?!\d)", digits) for size in (16, 15))
    return next(filter(_passes_luhn, [*(found[0] for found in usual if found), digits]), "")


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def redaction_of(project: Project, suites: Iterable[Suite]) -> Redaction:
    """For what these suites, and those that feed them, store or print. Raises UsageError."""
    links = [link for suite in suites for link in project.chain(suite) if link.redact]

    def function(reference: str) -> Callable[[str], str]:
        from floorline.graders.custom import Code, Place

        seconds = links[0].seconds_per_case
        place = Place(project.root, project.interpreter, seconds, hide=lambda _: "[hidden]")
        code = Code(reference, place, f'the redact function "{reference}"')
        return lambda text: hidden if isinstance(hidden := code(text), str) else "[hidden]"

    try:
        return Redaction((entry for link in links for entry in link.redact), function)
    except ValueError as error:
        raise UsageError(
            "bad-setting",
            f"redact: {error}",
            file=project.config.name,
            remedy=f"Each entry is {listed(KINDS)}, a regular expression, or module:function.",
        ) from None


def hiding_lines(project: Project, suite: Suite) -> Callable[[str], str]:
    """For what the suite's grader or metric prints. Nothing is started until it prints."""
    redaction = functools.cache(lambda: redaction_of(project, [suite]))

    def hidden(line: str) -> str:
        try:
            return redaction().text(line)
        except FloorlineError:
            return "[hidden]"

    return hidden


def kinds_in(content: bytes) -> list[str]:
    """The kinds of personal data that the start of a file seems to hold."""
    # A bare run of ten digits is more often an id or a count than a phone number.
    text = re.sub(r"(?<![\d+])\d{10}(?!\d)", "", content[: 1 << 18].decode(errors="ignore"))
    hidden = Redaction(KINDS, lambda _: str).text(text)
    return [kind for kind in KINDS if hidden.count(f"[{kind}]") > text.count(f"[{kind}]")]


def refuse_in_names(
    redaction: Redaction, cases: Sequence[Case], columns: Sequence[str], file: str
) -> None:
    """Ids and slices name things in committed files, so they cannot be redacted."""
    slices = {name for case in cases for name in membership(case, columns)}
    for what, names in (("id", [case.id for case in cases]), ("slice", sorted(slices))):
        if found := [hidden for name in names if (hidden := redaction.text(name)) != name]:
            raise DataError(
                "personal-name",
                f"{counted(len(found), what)} would store what `redact` hides: {listed(found)}",
                file=file,
                remedy="Give each case a plain id, and slice by a column with no personal data. "
                "With no id column, the input is the id.",
            )
