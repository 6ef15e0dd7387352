"""What a case asks of an agent's trajectory."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from floorline.graders import patterns
from floorline.graders.agents.calls import MOST_EXPECTED, Arguments, Mode, Rule, rule_in
from floorline.graders.agents.decisions import Find, Propose
from floorline.graders.agents.gold import table_of, typed
from floorline.graders.values import structured
from floorline.model.targets import Text

StepLimit = Annotated[int, Meta(ge=0)]
PATTERNS = ("answer_matches", "answer_avoids", "diff_matches", "diff_avoids")
ADDED = ("forbidden", *PATTERNS)
"""A case's lists under these keys add to the suite's. Its other keys replace the suite's."""


class Expectations(Struct, frozen=True, kw_only=True):
    """`calls` is None when any calls will do, and empty when none may be made. Each is a `Rule`."""

    calls: tuple[Any, ...] | None = None
    mode: Mode = "in_order"
    arguments: Arguments = "equal"
    forbidden: tuple[Any, ...] = ()
    max_steps: StepLimit | None = None
    answer_matches: tuple[Text, ...] = ()
    answer_avoids: tuple[Text, ...] = ()
    diff_matches: tuple[Text, ...] = ()
    diff_avoids: tuple[Text, ...] = ()
    find: Find | None = None
    propose: Propose | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.calls or ()


KEYS: tuple[str, ...] = Expectations.__struct_fields__


def expectations(gold: object, suite: dict[str, Any]) -> Expectations:
    """The gold is a list of calls or a table; `suite` holds the options. Raises ValueError."""
    gold = structured(gold)
    whole = gold if isinstance(gold, dict) and "name" not in gold else {"calls": gold}
    own = table_of(whole, KEYS, ("calls", *ADDED))
    table = suite | own | {key: [*suite.get(key, ()), *own.get(key, ())] for key in ADDED}
    if len(table.get("calls", ())) > MOST_EXPECTED:
        raise ValueError(f"it expects more than {MOST_EXPECTED} calls")
    table |= {key: list(map(rule_in, table[key])) for key in ("calls", "forbidden") if key in table}
    if "find" in table:
        find = {"record": table["find"]} if isinstance(table["find"], str) else table["find"]
        table["find"] = table_of(find, Find.__struct_fields__, ("distractors", "followed"), "find")
    if "propose" in table:
        keys = Propose.__struct_fields__
        table["propose"] = table_of(table["propose"], keys, keys, "propose")
    wanted = typed(table, Expectations)
    _check(wanted)
    return wanted


def _check(wanted: Expectations) -> None:
    written = [pattern for key in PATTERNS for pattern in getattr(wanted, key)]
    if wanted.find and wanted.propose:
        raise ValueError("it has both find and propose: make each a case of its own")
    if wanted.find:
        written += wanted.find.followed
        if wanted.find.record in wanted.find.distractors:
            raise ValueError(f"{wanted.find.record} is both the record and a distractor")
    if wanted.propose:
        written += [*wanted.propose.covers, *wanted.propose.avoids]
        if not wanted.propose.covers:
            raise ValueError("propose needs at least one pattern under covers")
    for pattern in written:
        patterns.compiled(pattern)
