import contextlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError, UsageError
from floorline.model.cases import Origin, Record, Run, Spend
from floorline.project.saved_runs import SavedRun, is_saved_run, load_saved, save_runs
from floorline.runs import shards
from support.jobs import cases_of


def saved(shard=None, cases=10, suite="s", fingerprint="f"):
    chosen = shards.select(cases_of(range(cases)), shard or (1, 1))
    run = Run(
        {case.id: [Record(case.input)] for case in chosen},
        "fresh",
        Origin(id=str(shard), ran=True),
        Spend(calls=len(chosen), cost=0.5),
    )
    return SavedRun(suite, {"target": fingerprint}, {case.id: "d" for case in chosen}, run, shard)


def refusal(action, *arguments):
    with pytest.raises(DataError) as raised:
        action(*arguments)
    return raised.value


@given(st.integers(1, 30), st.integers(1, 8), st.randoms())
def test_shards_merge_into_the_whole_in_any_order(cases, count, chance):
    parts = [saved((number, count), cases) for number in range(1, count + 1)]
    chance.shuffle(parts)
    [merged], whole = shards.merge(parts), saved(None, cases)
    assert list(merged.run.records.items()) == list(whole.run.records.items())
    assert (merged.inputs, merged.shard, merged.run.spend.calls) == (whole.inputs, None, cases)
    shuffled = chance.sample(cases_of(range(cases)), cases)
    assert shards.select(shuffled, (1, count)) == shards.select(cases_of(range(cases)), (1, count))


@pytest.mark.parametrize(
    ("others", "code", "said"),
    [
        ([], "missing-shard", "2/2"),
        ([saved((2, 2), suite="t")], "missing-shard", "2/2"),
        ([saved((2, 2)), saved((2, 2))], "repeated-shard", "2/2"),
        ([saved((2, 3))], "foreign-shard", "1/2, 2/3"),
        ([saved((2, 2), fingerprint="g")], "foreign-shard", "differ in target"),
        ([saved((2, 2), cases=14)], "foreign-shard", "same cases"),
    ],
)
def test_a_wrong_set_of_shards_is_refused(others, code, said):
    error = refusal(shards.merge, [saved((1, 2)), *others])
    assert error.code == code
    assert said in str(error)


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "1", "a/b", "-1/4", "1/99999", "1/2/3"])
def test_a_bad_shard_is_a_usage_error(text):
    with pytest.raises(UsageError):
        shards.parse(text)


def test_a_file_or_a_folder_of_them_loads_as_saved(box):
    first, second = [saved((1, 2)), saved(suite="t")], [saved((2, 2))]
    save_runs(box / "runs/a/run.json", first, box.root)
    save_runs(box / "runs/b/run.json", second, box.root)
    box.write("runs/README", "not a run")
    assert load_saved(box / "runs/a/run.json", box.root) == first
    assert load_saved(box / "runs", box.root) == first + second
    assert is_saved_run(box / "runs")
    assert not is_saved_run(box / "runs/README")
    assert not is_saved_run(box / "absent")


def test_only_a_saved_run_is_overwritten(box):
    for _ in range(2):
        save_runs(box / "run.json", [saved()], box.root)
    for path in (box.write("cases.jsonl", "mine"), box.root):
        assert refusal(save_runs, path, [saved()], box.root).code == "would-overwrite"
    assert box.read("cases.jsonl") == "mine"


def test_a_newer_format_is_refused_by_name(box):
    box.write("run.json", '{"floorline": "saved-runs", "format": 2, "runs": "otherwise"}')
    error = refusal(load_saved, box / "run.json", box.root)
    assert (error.code, error.file) == ("newer-format", "run.json")


def test_a_damaged_file_is_loaded_or_refused_clearly(box):
    path = box / "run.json"
    save_runs(path, [saved((1, 2)), saved((2, 2))], box.root)
    whole, chance = path.read_bytes(), random.Random(5)
    for _ in range(300):
        cut = chance.randrange(len(whole))
        path.write_bytes(whole[:cut] + bytes([chance.randrange(256)]) + whole[cut + 1 :])
        with contextlib.suppress(DataError):
            shards.merge(load_saved(path, box.root))
    path.write_bytes(whole[:-20])
    assert refusal(load_saved, path, box.root).code == "bad-saved-run"
