"""The changes that make a gold set easier. Adding a case never counts as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from floorline.digests import digest
from floorline.errors import counted, listed
from floorline.files import shown
from floorline.gates.calibration import gold_digest, slices_digest
from floorline.graders.support import values
from floorline.model.baselines import Calibrated, same_digest
from floorline.model.cases import Case, GoldSet
from floorline.model.floors import NONE, Change
from floorline.model.targets import listed_in
from floorline.project import git
from floorline.project.conversations import attached_to, field_of
from floorline.project.earlier import Earlier
from floorline.project.releases import is_later, since
from floorline.project.slices import membership
from floorline.project.suites import LoadedSuite

Aspect = Callable[[Case], object]


_MOST_SHOWN = 5
_GUARDS = ("expect_fail", "never_mention")


def of_cases(
    old: GoldSet,
    new: GoldSet,
    *,
    given: Aspect,
    gold: Aspect,
    columns: Sequence[str],
    release: str | None,
) -> Iterator[Change]:
    """`given` is what the target gets of a case. `columns` are those of the limited slices."""
    now, excluded = {case.id: case for case in new.cases}, set(new.excluded)
    gone = [case.id for case in old.cases if case.id not in now]
    yield from lost("cases-removed", [case for case in gone if case not in excluded])
    yield from lost("cases-excluded", [case for case in gone if case in excluded])
    pairs = [(case, now[case.id]) for case in old.cases if case.id in now and case != now[case.id]]
    asked = [pair for pair in pairs if pair[0].input is not None or field_of(pair[0], "goal")]
    yield from _edited("input-edited", asked, given)
    with_gold = [pair for pair in pairs if gold(pair[0]) is not None or _is_left_out(pair[1], gold)]
    for change in _edited("gold-edited", with_gold, gold):
        first = set(change.cases[:_MOST_SHOWN])
        yield _in_words(change, [pair for pair in pairs if pair[0].id in first], gold)
    yield from _edited("slices-edited", pairs, lambda case: membership(case, columns))
    yield from _edited(
        "cases-deferred", [p for p in pairs if _put_off(since(p[0]), since(p[1]), release)], since
    )
    for name in _GUARDS:
        loosened = [(was, is_) for was, is_ in pairs if not _guard(was, name) <= _guard(is_, name)]
        yield from lost("guard-removed", [was.id for was, _ in loosened], name)


def _is_left_out(case: Case, gold: Aspect) -> bool:
    """Of one of several graders. Giving a case its first gold is no edit, unless that is "n/a"."""
    golds = gold(case)
    return isinstance(golds, dict) and golds != case.expected and "n/a" in golds.values()


def _in_words(change: Change, first: Sequence[tuple[Case, Case]], gold: Aspect) -> Change:
    """With the old and new gold of the first few cases. A digest covers the rest."""
    more = len(change.cases) - len(first)

    golds = {was.id: _differing(was, now, gold) for was, now in first}

    def side(which: int, whole: str) -> str:
        text = ", ".join(f"{case} {values.shown(pair[which])}" for case, pair in golds.items())
        return f"{text}{f' and {more:,} more' if more else ''} #{digest(whole)[:8]}"

    old, new = side(0, change.old), side(1, change.new)
    return msgspec.structs.replace(change, old=old, new=new, formerly=(change.old, change.new))


def _differing(was: Case, now: Case, gold: Aspect) -> tuple[object, object]:
    """The gold is `expected`, unless the edit is in other columns that a grader reads."""
    if was.expected != now.expected:
        return was.expected, now.expected
    old, new = gold(was), gold(now)
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        return {key: old.get(key) for key in keys}, {key: new.get(key) for key in keys}
    return old, new


def lost(kind: str, ids: Sequence[str], subject: str = "") -> Iterator[Change]:
    if ids:
        yield Change(
            kind=kind, subject=subject, old=_bound(dict.fromkeys(ids)), new=NONE, cases=ids
        )


def of_attachments(loaded: LoadedSuite, earlier: Earlier) -> Iterator[Change]:
    """An image or a file that a case names is a part of its input."""
    suite, root = loaded.suite, loaded.project.root
    attached = {case.id: names for case in loaded.cases if (names := attached_to(case, suite))}
    if attached:
        diff = ("diff", "--name-only", "--relative", "--diff-filter=MT", "-z")
        edited = set((git.ask(root, *diff, earlier.snapshot.commit) or "").split("\0"))
        cases = [c for c in attached if any(shown(root / n, root) in edited for n in attached[c])]
        yield from _changed_cases("input-edited", [(c, "", loaded.inputs[c]) for c in cases])


def _edited(kind: str, pairs: Sequence[tuple[Case, Case]], aspect: Aspect) -> Iterator[Change]:
    digests = ((was.id, digest(aspect(was)), digest(aspect(now))) for was, now in pairs)
    return _changed_cases(kind, [entry for entry in digests if entry[1] != entry[2]])


def _changed_cases(kind: str, changed: Sequence[tuple[str, str, str]]) -> Iterator[Change]:
    """`changed` has each case's id, and its old and new digest."""
    if changed:
        old, new = {case: was for case, was, _ in changed}, {case: now for case, _, now in changed}
        edit = "inputs" if kind == "input-edited" else None
        yield Change(kind=kind, old=_bound(old), new=digest(new), cases=list(old), edit=edit)


def _bound(values: Mapping[str, object]) -> str:
    """Names a few of the cases for a reader, and identifies all of them with a digest."""
    return f"{counted(len(values), 'case')} ({listed(c[:40] for c in values)}) {digest(values)}"


def _put_off(was: str, now: str, release: str | None) -> bool:
    """Compares two values of `since`. With no release given, any later one could defer the case."""
    if release:
        return bool(now) and is_later(now, release) and not (was and is_later(was, release))
    return bool(now) and (not was or is_later(now, was))


def _guard(case: Case, name: str) -> set[str]:
    return set(map(str, listed_in(case, name)))


def of_digests(calibrated: Calibrated, loaded: LoadedSuite) -> Iterator[Change]:
    """The same, from the digests that the base committed: for gold in LFS, DVC or encrypted."""
    now, excluded = {case.id: case for case in loaded.gold.cases}, set(loaded.gold.excluded)
    gone = sorted(calibrated.cases.keys() - now.keys())
    yield from lost("cases-removed", [case for case in gone if case not in excluded])
    yield from lost("cases-excluded", [case for case in gone if case in excluded])
    pins = [(case, pin) for case in now.values() if (pin := calibrated.cases.get(case.id))]
    due = [(case, pin) for case, pin in pins if case.id in loaded.inputs]
    aspects = {
        "input-edited": [(c.id, pin.input, loaded.inputs[c.id]) for c, pin in due],
        "gold-edited": [(c.id, pin.gold, gold_digest(loaded, c)) for c, pin in pins],
        "slices-edited": [
            (c.id, pin.slices, slices_digest(c, calibrated.columns)) for c, pin in pins
        ],
    }
    for kind, digests in aspects.items():
        yield from _changed_cases(kind, [each for each in digests if not same_digest(*each[1:])])
    later = [
        (case.id, pin.since or "", since(case))
        for case, pin in pins
        if (
            case.id not in loaded.inputs
            if pin.since is None
            else _put_off(pin.since, since(case), None)
        )
    ]
    yield from _changed_cases("cases-deferred", later)
