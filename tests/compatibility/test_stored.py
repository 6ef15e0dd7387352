"""Files that earlier releases wrote open whole and give the same verdict. See store.py."""

import json
import re
import tomllib

import msgspec
import pytest

import floorline
from compatibility.store import FLOORS, QUESTIONS, STORED, answer, check_out, drop_waivers, edit
from floorline.project.baselines import load_baseline
from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from floorline.project.saved_runs import load_saved
from floorline.publishing.published import decode
from support.projects import codes, expect, said

RELEASES = sorted(folder.name for folder in STORED.iterdir())


@pytest.fixture(params=RELEASES)
def root(request, tmp_path):
    return check_out(STORED / request.param, tmp_path / "project")


def test_this_release_has_stored_its_files():
    assert floorline.__version__ in RELEASES, "run: python tests/compatibility/store.py"


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_same_answer(root, question):
    report = expect(QUESTIONS[question](root), 0)
    assert answer(report) == json.loads((root / "answers.json").read_bytes())[question]


def test_the_stored_floors_still_catch_a_drop(root):
    edit(root / "app.py", '"refund 4"', '"refund 4" and "1" not in text')
    assert set(codes(expect(floorline.gate("tickets", config=root), 1))) == {"below-floor"}
    assert codes(expect(floorline.gate("paid", config=root), 3)) == ["stale-baseline"]


def test_it_is_the_waiver_that_excuses_the_lowered_floor(root):
    drop_waivers(root)
    assert codes(expect(QUESTIONS["gate"](root), 1)) == ["gate-weakened"]


def test_the_ledger_goes_on_counting(root):
    expect(QUESTIONS["gate unseen"](root), 0, "used 2 times")


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def lost(written, read):
    kept = set(leaves(msgspec.json.decode(msgspec.json.encode(read))))
    assert kept
    return set(leaves(written)) - kept


def test_nothing_that_was_written_is_dropped_on_reading(root):
    project = load_project(root)
    for name in ("tickets", "paid"):
        baseline = load_baseline(project, project.suites[name])
        stem = root / "evals/baselines" / name
        assert not lost(
            json.loads(stem.with_suffix(".provenance.json").read_bytes()), baseline.sidecar
        )
        for line in map(json.loads, stem.with_suffix(".jsonl").read_bytes().splitlines()):
            trials = [run if isinstance(run, list) else [run] for run in line["runs"]]
            assert not lost(trials, [run.records[line["id"]] for run in baseline.runs])
    saved, metrics = root / "run.json", (root / "evals/metrics.json").read_bytes()
    assert not lost(json.loads(saved.read_bytes())["runs"], load_saved(saved, root))
    assert not lost(json.loads(metrics), decode(metrics, "metrics.json"))
    written, floors = tomllib.loads((root / FLOORS).read_text("utf-8")), load_floors(project)
    assert not lost(written["waivers"], floors.waivers)
    for name in ("tickets", "paid"):
        for slice, limits in written["suites"][name].items():
            assert not lost(
                limits, {metric: floors.suites[name][slice, metric] for metric in limits}
            )


def from_the_future(path):
    newer, count = re.subn(rb'(format"? ?[:=] ?)\d+', rb"\g<1>99", path.read_bytes())
    assert count
    path.write_bytes(newer)
    return newer


@pytest.mark.parametrize(
    ("file", "question", "code"),
    [
        ("evals/baselines/paid.jsonl", "gate", "newer-format"),
        ("evals/baselines/paid.provenance.json", "gate", "newer-format"),
        ("evals/baselines/tickets.provenance.json", "gate", "newer-format"),
        ("run.json", "gate --from", "newer-format"),
        ("evals/metrics.json", "claims", "newer-format"),
        ("evals/held-out.jsonl", "gate unseen", "bad-held-out-ledger"),
    ],
)
def test_a_newer_format_is_refused_by_name(root, file, question, code):
    from_the_future(root / file)
    report = expect(QUESTIONS[question](root), 3, file, "format 99", "Upgrade floorline")
    assert code in codes(report), said(report)


def test_newer_floors_are_refused_by_name(root):
    from_the_future(root / FLOORS)
    with pytest.raises(floorline.UsageError, match=r"floors\.toml.*format 99"):
        QUESTIONS["gate"](root)


@pytest.mark.parametrize(
    ("file", "write"),
    [
        (
            "evals/baselines/tickets.provenance.json",
            lambda r: floorline.record("tickets", config=r),
        ),
        ("evals/metrics.json", lambda root: floorline.publish(config=root)),
    ],
)
def test_a_newer_file_is_not_written_over(root, file, write):
    newer = from_the_future(root / file)
    expect(write(root), 3, "format 99")
    assert (root / file).read_bytes() == newer
