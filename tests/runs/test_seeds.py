"""`seeds`: each run is trained anew. And the Python that `setup` uses."""

import json
import venv

import pytest

import floorline
from support.jobs import assert_ended, lines_of
from support.provider import KEYS, Provider

TRAIN = 'setup = "echo {seed} >> trained; echo $FLOORLINE_SEED > model"'
PYTHON = 'target = { python = "app:answer" }'
APP = """
    import random
    SEED, SKILL = int(open("model").read()), 0.8
    def answer(n, seed=SEED):
        assert seed == SEED
        return n if random.Random(f"{SEED} {n}").random() < SKILL else "wrong"
"""


def project(box, *lines, cases=40):
    box.write("app.py", APP)
    box.write(".gitignore", "trained\nmodel\n.floorline\n")
    box.write("cases.jsonl", [{"id": n, "input": n, "expected": n} for n in range(cases)])
    head = ["[suites.s]", 'cases = "cases.jsonl"', 'grader = "exact"']
    return {"config": box.write("floorline.toml", "\n".join([*head, *lines]))}


def trained(box):
    seeds = list(map(int, lines_of(box / "trained")))
    (box / "trained").unlink(missing_ok=True)
    return seeds


def codes(report):
    return [finding.code for finding in report.findings]


def stored_seeds(box):
    return [
        run["seed"] for run in json.loads(box.read("evals/baselines/s.provenance.json"))["runs"]
    ]


def test_each_run_is_trained_anew_and_a_miss_is_confirmed_with_other_seeds(box):
    at = project(box, "seeds = true", TRAIN, PYTHON, 'args = { seed = "{seed}" }')
    measured = floorline.calibrate(**at).suites["s"].metrics["overall"]["accuracy"]
    assert trained(box) == stored_seeds(box) == [0, 1, 2, 3, 4]
    assert measured.basis == "noise" and len(set(measured.runs)) > 1
    report = floorline.gate(**at, strict=True)
    assert report.exit_code == 0 and trained(box)[0] == 0
    box.edit("app.py", "0.8", "0.3")
    assert (floorline.gate(**at).exit_code, trained(box)) == (1, [0, 1, 2])


def test_a_recording_never_repeats_a_seed(box):
    at = project(box, "seeds = true", TRAIN, PYTHON, 'lane = "live"', cases=3) | {"live": True}
    floorline.record(**at, runs=5)
    floorline.record(**at)
    floorline.record(**at)
    assert stored_seeds(box) == [2, 3, 4, 5, 6] and trained(box) == list(range(7))
    box.write("cases.jsonl", [{"id": n, "input": n, "expected": n} for n in range(4)])
    floorline.calibrate(**at)
    assert trained(box) == stored_seeds(box) == [2, 3, 4, 5, 6]


def said(report):
    return [case.output for case in report.suites["s"].cases]


def test_the_cache_and_resume_keep_seeds_apart(box):
    target = (
        """target = { command = 'echo {seed} >> trained; test ! -e "no$(cat)" && echo {seed}' }"""
    )
    live = ['lane = "live"', 'depends_on = ["app.py"]']
    at = project(box, "seeds = true", target, *live, cases=2) | {"live": True}
    for seed, calls in ((0, [0, 0]), (1, [1, 1]), (0, [])):
        assert said(floorline.run("s", **at, seed=seed)) == [str(seed)] * 2
        assert trained(box) == calls
    for seed, calls in ((2, [2]), (3, [3, 3])):
        stop = box.write("no1", "")
        assert floorline.run("s", **at, seed=2, cache=False).exit_code == 3
        stop.unlink()
        trained(box)
        report = floorline.run("s", **at, seed=seed, cache=False, resume=True)
        assert (said(report), trained(box)) == ([str(seed)] * 2, calls)


def test_saved_runs_need_seeds_of_their_own_and_shards_the_same(box):
    at = project(box, "seeds = true", TRAIN, PYTHON)

    def saved(name, **flags):
        floorline.run(**at, save=box / name, **flags).raise_for_verdict()
        return box / name

    whole, half = saved("a.run"), saved("1.run", shard="1/2", seed=7)
    assert "repeated-seed" in codes(floorline.calibrate(**at, from_=[whole, saved("b.run")]))
    other = saved("2.run", shard="2/2")
    assert "foreign-shard" in codes(floorline.calibrate(**at, from_=[whole, half, other]))
    other = saved("2.run", shard="2/2", seed=7)
    floorline.calibrate(**at, from_=[whole, half, other]).raise_for_verdict()
    assert stored_seeds(box) == [0, 7]


def test_the_base_and_a_comparison_train_each_of_their_runs(box):
    train = TRAIN.replace("trained", "$TRAINED").replace("$TRAINED", f"{box.root.parent}/log")
    at = project(box, "seeds = true", "against_base = true", train, PYTHON)
    base, log = box.commit(), box.root.parent / "log"
    assert floorline.gate(**at, base=base).exit_code == 0
    assert lines_of(log) == ["0", "0"]
    box.edit("app.py", "0.8", "0.2")
    log.unlink()
    assert "worse-than-base" in codes(floorline.gate(**at, base=base))
    seeds = lines_of(log)
    assert len(set(seeds)) > 2 and {seeds.count(seed) for seed in seeds} == {2}
    log.unlink()
    assert floorline.compare(base, "s", runs=2, **at).exit_code == 1
    assert lines_of(log) == ["0", "1", "0", "1"]


def test_a_case_that_must_not_break_is_run_again_on_new_models(box):
    at = project(box, "seeds = true", "must_not_break = true", TRAIN, PYTHON, cases=8)
    box.edit("app.py", "0.8", "2")
    assert "seeds-unused" in codes(floorline.calibrate(**at, runs=2))
    box.edit("app.py", "return n if", "return n if n and")
    trained(box)
    assert "case-broken" in codes(floorline.gate(**at))
    assert trained(box) == [0, 1, 2]


def test_totals_that_setup_writes_are_measured_over_seeds(box):
    config = """
        [suites.s]
        grader = "scores"
        seeds = true
        setup = '''echo {seed} >> trained; echo '{"accuracy":' $(cat skill){seed}} > metrics.json'''
        target = { outputs = "metrics.json" }
    """
    at = {"config": box.write("floorline.toml", config)}
    box.write("skill", "0.8")
    measured = floorline.calibrate(**at).suites["s"].metrics["overall"]["accuracy"]
    assert measured.runs == [0.8, 0.81, 0.82, 0.83, 0.84]
    floorline.gate(**at).raise_for_verdict()
    trained(box)
    box.write("skill", "0.5")
    assert (floorline.gate(**at).exit_code, trained(box)) == (1, [0, 1, 2])


def test_what_setup_left_running_is_ended_before_the_next_seed(box):
    setup = """setup = '''
        for pid in $(cat pids); do case $(ps -o stat= -p $pid) in [RS]*) exit 1; esac; done
        echo {seed} > model; sleep 300 > /dev/null 2>&1 & echo $! >> pids
    '''"""
    at = project(box, "seeds = true", setup, PYTHON)
    floorline.calibrate(**at, runs=2).raise_for_verdict()
    assert_ended(box / "pids")


def test_a_model_is_sent_the_seed_only_where_it_is_asked_for(box, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    for params, sent in ((', seed = "{seed}"', 4), ("", None)):
        with Provider() as provider:
            target = f'target = {{ model = "openai:m", base_url = "{provider.url}"{params} }}'
            floorline.run("s", **project(box, "seeds = true", target, cases=1), live=True, seed=4)
        assert provider.calls[0].body.get("seed") == sent


def test_a_seed_that_nothing_fills_is_noted(box):
    at = project(box, "setup = 'test {seed} = 0'", PYTHON)
    assert codes(floorline.run(**at)) == ["setup-failed", "seed-not-filled"]
    with pytest.raises(floorline.UsageError, match="uses a seed"):
        floorline.run(**at, seed=1)
    at = project(box, "setup = 'test {seed} = 0'", 'target = { command = "cat" }', "args.seed = 0")
    assert codes(floorline.run(**at)) == []


@pytest.mark.parametrize(
    ("lines", "key"),
    [(['target = { outputs = "o.csv" }'], "seeds"), ([PYTHON, "args.seed = 1"], "args.seed")],
)
def test_seeds_that_could_have_no_effect_are_refused(box, lines, key):
    with pytest.raises(floorline.UsageError, match=rf"suites\.s\.{key}"):
        floorline.run(**project(box, "seeds = true", *lines))


@pytest.mark.parametrize(
    "setup", ['"true && python t.py"', '["python", "t.py"]', '"{python} t.py"']
)
def test_setup_uses_the_interpreter(box, setup):
    venv.create(box / "env", symlinks=True)
    at = project(box, f"setup = {setup}", 'target = { command = "cat" }', cases=1)
    box.write("floorline.toml", 'interpreter = "env"\n' + box.read("floorline.toml"))
    box.write("t.py", "import sys; open('prefix', 'w').write(sys.prefix)")
    floorline.run(**at).raise_for_verdict()
    assert (box / "env").samefile(box.read("prefix"))
