"""The ways in which a gold set can ask less than it did. Adding a case is never one."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from floorline.errors import counted, listed
from floorline.judging.ratchet import NONE, Weakening
from floorline.judging.releases import is_deferred, is_later, since
from floorline.judging.slices import membership
from floorline.model.agents import listed_in
from floorline.model.cases import Case, GoldSet
from floorline.project.digests import digest

Aspect = Callable[[Case], object]
INPUT_EDITED = "input edited"
_GUARDS = ("expect_fail", "never_mention")


def of_cases(
    old: GoldSet,
    new: GoldSet,
    *,
    given: Aspect,
    gold: Aspect,
    columns: Sequence[str],
    release: str | None,
) -> Iterator[Weakening]:
    """`given` is what the target gets of a case. `columns` are those of the limited slices."""
    now, excluded = {case.id: case for case in new.cases}, set(new.excluded)
    gone = [case.id for case in old.cases if case.id not in now]
    yield from lost("cases removed", [case for case in gone if case not in excluded])
    yield from lost("cases excluded", [case for case in gone if case in excluded])
    pairs = [(case, now[case.id]) for case in old.cases if case.id in now and case != now[case.id]]
    yield from _edited(INPUT_EDITED, [pair for pair in pairs if pair[0].input is not None], given)
    yield from _edited("gold edited", [pair for pair in pairs if gold(pair[0]) is not None], gold)
    yield from _edited("slices edited", pairs, lambda case: membership(case, columns))
    yield from _edited("cases deferred", [p for p in pairs if _put_off(*p, release)], since)
    for name in _GUARDS:
        loosened = [(was, is_) for was, is_ in pairs if not _guard(was, name) <= _guard(is_, name)]
        yield from lost(f"{name} removed from cases", [was.id for was, _ in loosened])


def lost(what: str, ids: Sequence[str]) -> Iterator[Weakening]:
    if ids:
        yield Weakening(what, _bound(dict.fromkeys(ids)), NONE, cases=ids)


def _edited(what: str, pairs: Sequence[tuple[Case, Case]], aspect: Aspect) -> Iterator[Weakening]:
    digests = ((was.id, digest(aspect(was)), digest(aspect(now))) for was, now in pairs)
    changed = [entry for entry in digests if entry[1] != entry[2]]
    if changed:
        old, new = {case: was for case, was, _ in changed}, {case: now for case, _, now in changed}
        yield Weakening(what, _bound(old), digest(new), cases=list(old))


def _bound(values: Mapping[str, object]) -> str:
    """Names a few of the cases for a reader, and binds all of them with a digest."""
    return f"{counted(len(values), 'case')} ({listed(c[:40] for c in values)}) {digest(values)}"


def _put_off(was: Case, now: Case, release: str | None) -> bool:
    """With no release to go by, any later `since` could come to defer the case."""
    if release:
        return is_deferred(now, release) and not is_deferred(was, release)
    return bool(since(now)) and (not since(was) or is_later(since(now), since(was)))


def _guard(case: Case, name: str) -> set[str]:
    return set(map(str, listed_in(case, name)))
