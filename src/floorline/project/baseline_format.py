"""The bytes of a baseline and its sidecar. docs/reference/stored-files.md describes both formats.

In format 2 a case has one line in each file, and no line depends on another case. So git can merge
two branches' cases, and an edited or missing line is still noticed.
"""

import base64
import functools
import hashlib
import itertools
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from floorline.digests import digest, digest_bytes
from floorline.model.baselines import Baseline, Calibrated, CalibrationHead, Group, Pinned, Sidecar
from floorline.model.cases import Record, Records, Run
from floorline.model.grades import Tally
from floorline.project.fingerprints import observed

T = TypeVar("T")

FORMAT = 2
MARK = "provenance"
_encode = msgspec.json.Encoder(order="deterministic").encode
_HEAD = ("format", "suite", "fingerprints", "runs", "calibration")
_NO_SCORE = "~"
# An entry starts with 15 bytes in base 64: of the input's digest, the gold's, and two checks.
_START, _PACKED = struct.Struct(">6s5sHH"), 20
_INPUT, _GOLD = 12, 10
"""How many hexadecimal digits of each digest are stored."""
_CHECKED = 0xFFFF
_EDITED = "was edited after floorline wrote it"


class Damaged(Exception):
    """What is wrong with a file, to follow its name."""


class Line(Struct, gc=False, omit_defaults=True, kw_only=True):
    """In each run the case has one record, or a list of them: its trials.

    In format 2 only the first line has `format`, runs that are all equal are given once, and
    `input` is left out where it is the calibrated one.
    """

    format: int | None = None
    id: str
    input: str | None = None
    runs: list[Record | list[Record]]


def read_sidecar(content: bytes) -> Sidecar:
    """Raises Damaged, or the decoder's error."""
    sidecar = msgspec.json.decode(content, type=Sidecar)
    if sidecar.format == 1:
        if sidecar.seal != digest(msgspec.json.decode(content) | {"seal": ""}):
            raise Damaged(_EDITED)
        return sidecar
    if sidecar.seal != _head_seal(sidecar):
        raise Damaged(_EDITED)
    try:
        sidecar.calibrated = _calibrated(sidecar)
    except (KeyError, ValueError, struct.error):
        raise Damaged(_EDITED) from None
    return sidecar


def _head_seal(sidecar: Sidecar) -> str:
    return digest([getattr(sidecar, key) for key in _HEAD])


def _entries(sidecar: Sidecar) -> Iterable[tuple[str, tuple[bytes, bytes, int, int], str]]:
    """Each case's id, the start of its entry unpacked, and the rest of the entry."""
    entries = list(filter(None, sidecar.cases.values()))
    starts = base64.urlsafe_b64decode("".join([entry[:_PACKED] for entry in entries]))
    cases = itertools.compress(sidecar.cases, sidecar.cases.values())
    rests = map(itemgetter(slice(_PACKED, None)), entries)
    return zip(cases, _START.iter_unpack(starts), rests, strict=True)


def _calibrated(sidecar: Sidecar) -> Calibrated | None:
    """Checks every entry, and gives the calibrated cases among them."""
    head, places = sidecar.calibration, {key: at for at, key in enumerate(sidecar.tallies)}
    members: dict[str, list[str]] = {}

    @functools.cache
    def meaning(rest: str) -> tuple[int, str, list[int | None], str]:
        group_key, then, _ = _parts(rest)
        group = sidecar.groups[group_key] if group_key else Group()
        slices = digest(group.slices)[:8] if head and head.columns else ""
        members[slices] = list(group.slices)
        keys = _each_run(then, head.runs) if head and then else []
        tallies = [None if key == _NO_SCORE else places[key] for key in keys]
        return _meaning_check(sidecar, rest), slices, tallies, group.since

    cases = {}
    for case, (asked, answer, check, _), rest in _entries(sidecar):
        start, slices, tallies, since = meaning(rest)
        given, gold = asked.hex(), answer.hex()
        if check != zlib.crc32(f"{case}{given}{gold}".encode(), start) & _CHECKED:
            raise Damaged(f'{_EDITED}, at the case "{case}"')
        if tallies:
            cases[case] = Pinned(given, gold, slices, tallies, since)
    if head is None or not cases:
        return None
    return Calibrated(head.ci, head.columns, list(sidecar.tallies.values()), cases, members)


def _parts(rest: str) -> tuple[str, str, str]:
    """The keys of a case's group, its calibrated tallies and its recorded ones."""
    _, group, then, *now = rest.split(",")
    return group, then, now[0] if now else then


def _each_run(keys: str, runs: int) -> list[str]:
    return keys.split(".") if "." in keys else [keys] * runs


def _meaning_check(sidecar: Sidecar, rest: str) -> int:
    """Covers what the keys stand for, and the grader that gave those tallies."""
    group, *histories = _parts(rest)
    tallies = [[sidecar.tallies.get(key) or None for key in each.split(".")] for each in histories]
    meaning = [rest, group and sidecar.groups[group], tallies, sidecar.fingerprints.grader]
    return zlib.crc32(_encode(meaning))


def _recording_check(sidecar: Sidecar) -> int:
    """Ties each line to its target, so that a line from another target is noticed after a merge."""
    return zlib.crc32(_encode([sidecar.fingerprints.target, len(sidecar.runs)]))


def unlisted_cases(content: bytes, sidecar: Sidecar) -> list[str]:
    """The calibrated cases of a baseline that its sidecar has lost. Raises the decoder's error."""
    if sidecar.format == 1 or content.count(b"\n") == len(sidecar.cases) - 1:
        return []
    lines = msgspec.json.Decoder(_Named).decode_lines(content)
    return [line.id for line in lines if line.input is None and line.id not in sidecar.cases]


class _Named(Struct, gc=False):
    id: str
    input: str | None = None


def read_baseline(content: bytes, sidecar: Sidecar) -> Baseline:
    """`content` has LF line ends. Raises Damaged, or the decoder's error."""
    if sidecar.format == 1:
        if hashlib.sha256(content).hexdigest() != sidecar.baseline:
            raise Damaged("was edited or truncated: its digest does not match the sidecar")
        lines = msgspec.json.Decoder(Line).decode_lines(content)
        return Baseline(
            sidecar, {line.id: line.input or "" for line in lines}, _runs(lines, sidecar)
        )
    texts, start = _unnumbered(content).splitlines(), _recording_check(sidecar)
    lines = list(map(msgspec.json.Decoder(Line).decode, texts))
    found = {line.id: zlib.crc32(text, start) for line, text in zip(lines, texts, strict=True)}
    del texts

    @functools.cache
    def grades_of(rest: str) -> list[Tally | None] | None:
        keys = _parts(rest)[2]
        return list(map(sidecar.tallies.get, _each_run(keys, len(sidecar.runs)))) if keys else None

    inputs, grades = {}, {}
    for case, (asked, _, _, check), rest in _entries(sidecar):
        if (tallies := grades_of(rest)) is not None:
            if case not in found or found[case] & _CHECKED != check:
                raise Damaged(
                    f'was edited or truncated: the case "{case}" is not as it was recorded'
                )
            inputs[case], grades[case] = asked.hex(), tallies
    inputs |= {line.id: line.input for line in lines if line.input}
    if len(grades) != len(lines):
        raise Damaged("was edited: it has lines that its sidecar does not list")
    del found
    return Baseline(sidecar, inputs, _runs(lines, sidecar), grades)


def _unnumbered(content: bytes) -> bytes:
    """After a merge the format may stand on any line, or on two."""
    return (b"\n" + content).replace(b'\n{"format":%d,' % FORMAT, b"\n{")[1:]


def _runs(lines: Sequence[Line], sidecar: Sidecar) -> list[Run]:
    """Where no case differs between the runs, they share their records, and so are graded once."""

    def records(run: int) -> Records:
        return {
            line.id: got if isinstance(got, list) else [got]
            for line in lines
            if (got := line.runs[run if len(line.runs) > 1 else 0]) != []
        }

    read = observed(sidecar.fingerprints.target)
    shared = records(0) if all(len(line.runs) == 1 for line in lines) else None
    return [
        Run(records(run) if shared is None else shared, "baseline", origin, read=read)
        for run, origin in enumerate(sidecar.runs)
    ]


def written(baseline: Baseline) -> tuple[bytes, bytes]:
    """The baseline's and the sidecar's content. The same runs always give the same bytes."""
    calibrated, grades = baseline.calibrated, baseline.grades or {}
    pins, known = (calibrated.cases, calibrated.tallies) if calibrated else ({}, [])
    members = calibrated.members if calibrated else {}
    groups = {
        case: Group(tuple(members.get(pin.slices, ())), pin.since or "")
        for case, pin in pins.items()
    }
    group_keys = _keyed(set(groups.values()) - {Group()})
    used = {known[at] for pin in pins.values() for at in pin.tallies if at is not None}
    used |= {tally for each in grades.values() for tally in each if tally}
    keys = _keyed({tuple((key, float(amount)) for key, amount in tally) for tally in used})
    sidecar = msgspec.structs.replace(
        baseline.sidecar,
        floorline=MARK,
        format=FORMAT,
        baseline="",
        calibrated=None,
        calibration=calibrated
        and CalibrationHead(calibrated.ci, calibrated.columns, calibrated.runs),
        groups={key: group for group, key in group_keys.items()},
        tallies={key: tally for tally, key in keys.items()},
        cases={},
    )
    sidecar.seal = _head_seal(sidecar)

    def history(tallies: Iterable[Tally | None]) -> str:
        each = [keys[tally] if tally else _NO_SCORE for tally in tallies]
        return each[0] if len(set(each)) == 1 else ".".join(each)

    start, meaning = (
        _recording_check(sidecar),
        functools.cache(functools.partial(_meaning_check, sidecar)),
    )
    lines = []
    for case in sorted({*pins, *baseline.inputs}, key=_scattered):
        pin, line, now = pins.get(case), b"", ""
        then = history(None if at is None else known[at] for at in pin.tallies) if pin else ""
        if case in baseline.inputs:
            line, now = _line(baseline, case, pin), history(grades.get(case, [None]))
            lines.append(line)
        rest = f",{group_keys.get(groups.get(case, Group()), '')},{then}"
        rest += "" if now == then else f",{now}"
        given, gold = (pin.input[:_INPUT], pin.gold[:_GOLD]) if pin else ("0" * _INPUT, "0" * _GOLD)
        own = zlib.crc32(f"{case}{given}{gold}".encode(), meaning(rest))
        checks = own & _CHECKED, zlib.crc32(line, start) & _CHECKED
        packed = _START.pack(bytes.fromhex(given), bytes.fromhex(gold), *checks)
        sidecar.cases[case] = base64.urlsafe_b64encode(packed).decode() + rest
    content = b'{"format":%d,' % FORMAT + b"\n".join(lines)[1:] + b"\n"
    return content, _laid_out(sidecar)


def _scattered(case: str) -> tuple[str, str]:
    """Not sorted by id, or two branches would both append cases and get a merge conflict."""
    return digest_bytes(case.encode()), case


def _line(baseline: Baseline, case: str, pin: Pinned | None) -> bytes:
    trials = (run.records.get(case, []) for run in baseline.runs)
    runs = [each[0] if len(each) == 1 else each for each in trials]
    if len(set(map(_encode, runs))) == 1:
        runs = runs[:1]
    is_calibrated_input = pin is not None and baseline.has_input(case, pin.input)
    given = None if is_calibrated_input else baseline.inputs[case][:_INPUT]
    return _encode(Line(id=case, input=given, runs=runs))


def _keyed(values: set[T]) -> dict[T, str]:
    """A short key for each value, made from the value, so that two branches choose the same."""
    hashes = {
        base64.urlsafe_b64encode(hashlib.sha256(_encode(value)).digest()).decode(): value
        for value in values
    }
    keys: dict[str, T] = {}
    for whole, value in sorted(hashes.items(), key=lambda pair: pair[0]):
        keys[next(whole[:n] for n in range(3, 44) if whole[:n] not in keys)] = value
    return {value: key for key, value in keys.items()}


def _laid_out(sidecar: Sidecar) -> bytes:
    """JSON in which a case, a tally or a fingerprint's part takes one line.

    Each long table ends with an empty entry, so that every line before it can end in a comma.
    """
    document: dict[str, Any] = msgspec.to_builtins(sidecar)
    tables = {"groups": b"{}", "tallies": b"[]", "cases": b'""'}
    rows = {name: document.pop(name, {}) for name in tables}
    parts = [msgspec.json.format(_encode_in_order(document), indent=1).removesuffix(b"\n}")]
    parts += (
        b' "%s": {\n%s"":%s}' % (name.encode(), _rows(rows[name]), end)
        for name, end in tables.items()
    )
    return b",\n".join(parts) + b"\n}\n"


def _encode_in_order(document: dict[str, Any]) -> bytes:
    return msgspec.json.encode(
        {key: msgspec.Raw(_encode(value)) for key, value in document.items()}
    )


def _rows(table: Mapping[str, object]) -> bytes:
    return b"".join(b"%s:%s,\n" % (_encode(key), _encode(value)) for key, value in table.items())
