"""Rules about tool calls, and matching expected calls to made ones, one to one."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from floorline.errors import suggest
from floorline.graders import patterns
from floorline.graders.agents.conduct import Unseen
from floorline.graders.values import shown, texts_in
from floorline.transcripts.documents import mapping
from floorline.transcripts.steps import ARGUMENT_KEYS, Step, call_in

Mode = Literal["exact", "in_order", "any_order"]
Arguments = Literal["equal", "subset", "ignore"]
MOST_EXPECTED = 500
_KEYS = ("name", "tool", "tool_name", "function", "matches", "id", "type", *ARGUMENT_KEYS)


class Rule(NamedTuple):
    """`name` may have `*` in it. `matches` is a pattern that some argument's text must match."""

    name: str
    arguments: Any = None
    matches: str | None = None

    def __str__(self) -> str:
        asked = shown(self.arguments) if self.arguments is not None else self.matches
        return f"{self.name}({asked})" if asked else self.name


def rule_in(item: object) -> Rule:
    """A tool's name, or a call as any transcript spells it. Raises ValueError."""
    if isinstance(item, str) and item.strip():
        return Rule(item.strip())
    for key in mapping(item):
        if key not in _KEYS:
            raise ValueError(f'a call has the unknown key "{key}". {suggest(str(key), _KEYS)}')
    call = call_in(item)
    if call is None or not call.name:
        raise ValueError(f"{shown(item)} does not name a tool")
    pattern = str(mapping(item).get("matches") or "") or None
    if pattern:
        patterns.compiled(pattern)
    return Rule(call.name, call.arguments, pattern)


def fits(rule: Rule, call: Step, arguments: Arguments) -> bool | None:
    """None when it turns on arguments that the transcript did not record."""
    if rule.name != call.name and not fnmatchcase(call.name, rule.name):
        return False
    subset = arguments == "subset"
    compared = not (
        rule.arguments is None or arguments == "ignore" or (subset and rule.arguments == {})
    )
    if call.arguments is None:
        return None if compared or rule.matches else True
    if compared and not _same(rule.arguments, call.arguments, subset):
        return False
    return not rule.matches or bool(patterns.search(f"(?m){rule.matches}", told(call)))


def told(call: Step) -> str:
    """The text of a call's arguments, one value a line."""
    return "\n".join(texts_in(call.arguments))


def _same(wanted: object, got: object, subset: bool) -> bool:
    """Equality as JSON has it: 1 is 1.0, and is not true."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        keys_fit = wanted.keys() <= got.keys() if subset else wanted.keys() == got.keys()
        return keys_fit and all(_same(value, got[key], subset) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(got, list):
        pairs = zip(wanted, got, strict=False)
        return len(wanted) == len(got) and all(_same(a, b, subset) for a, b in pairs)
    return isinstance(wanted, bool) == isinstance(got, bool) and wanted == got


def first_forbidden(rules: Sequence[Rule], calls: Sequence[Step]) -> Step | None:
    """Leaving an argument out of a rule forbids every value of it."""
    verdicts = [(fits(rule, call, "subset"), call) for call in calls for rule in rules]
    found = next((call for verdict, call in verdicts if verdict), None)
    if found is None:
        _refuse_unrecorded([call for verdict, call in verdicts if verdict is None])
    return found


def _refuse_unrecorded(calls: Sequence[Step]) -> None:
    if calls:
        raise Unseen(f"the transcript does not record the arguments of {calls[0].name}")


def matched(
    rules: Sequence[Rule], calls: Sequence[Step], mode: Mode, arguments: Arguments
) -> dict[int, int]:
    """The largest pairing, from a rule's place to a call's. No call serves two rules."""
    verdicts = [[fits(rule, call, arguments) for call in calls] for rule in rules]
    pair = _in_any_order if mode == "any_order" else _in_order
    pairs = pair([[verdict is True for verdict in row] for row in verdicts])
    unknown = [calls[j] for row in verdicts for j, verdict in enumerate(row) if verdict is None]
    if unknown and len(pair([[v is not False for v in row] for row in verdicts])) > len(pairs):
        _refuse_unrecorded(unknown)
    return pairs


def _in_order(fit: list[list[bool]]) -> dict[int, int]:
    """The longest common subsequence."""
    width = len(fit[0]) if fit else 0
    best = [[0] * (width + 1) for _ in range(len(fit) + 1)]
    for i in reversed(range(len(fit))):
        for j in reversed(range(width)):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], fit[i][j] + best[i + 1][j + 1])
    pairs: dict[int, int] = {}
    i = j = 0
    while best[i][j]:
        if fit[i][j]:
            pairs[i] = j
            i, j = i + 1, j + 1
        elif best[i][j + 1] == best[i][j]:
            j += 1
        else:
            i += 1
    return pairs


def _in_any_order(fit: list[list[bool]]) -> dict[int, int]:
    """Augmenting paths: taking the first fit would let a loose rule take a strict one's call."""
    choices = [[j for j, fitting in enumerate(row) if fitting] for row in fit]
    taken: dict[int, int] = {}

    def place(rule: int, tried: set[int]) -> bool:
        for call in sorted(choices[rule], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or place(taken[call], tried):
                    taken[call] = rule
                    return True
        return False

    for rule in range(len(fit)):
        place(rule, set())
    return {rule: call for call, rule in taken.items()}
