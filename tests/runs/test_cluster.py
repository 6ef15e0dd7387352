"""A real Dask cluster on loopback."""

import os
import signal
import sys
import threading

import psutil
import pytest

from floorline.errors import DataError
from floorline.runs import cluster
from floorline.runs import cluster as visiting
from floorline.runs.runner import Runner
from support.jobs import assert_ended, codes, errors, job_of, lines_of, outputs, run_of, wait_until

distributed = pytest.importorskip("distributed")

APP = """
    import os, time
    def answer(n):
        with open("calls", "a") as calls, open("pids", "a") as pids:
            print(n, os.getppid(), file=calls)
            print(os.getpid(), file=pids)
        if n == 3:
            print("three")
            os._exit(0)
        if n == 10 and os.path.exists("stall"):
            os.remove("stall")
            open("stalled", "w").write(str(os.getppid()))
            time.sleep(300)
        return n * n
"""


@pytest.fixture(scope="module")
def local():
    with cluster.local_cluster(workers=2) as started:
        yield started


def on(local, **options):
    return {"scheduler": local.scheduler_address, **options}


def kill_the_stalled_worker(box):
    def kill():
        wait_until(lambda: lines_of(box / "stalled"))
        os.kill(int(box.read("stalled")), signal.SIGKILL)

    box.write("stall", "")
    threading.Thread(target=kill, daemon=True).start()


def test_it_listens_on_loopback_only(local):
    mine = psutil.Process()
    listening = {
        connection.laddr.ip
        for process in (mine, *mine.children(recursive=True))
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


def test_a_killed_worker_changes_no_result(box, local):
    box.write("app.py", APP)
    alone, log = run_of(box, range(30)), []
    (box / "calls").unlink()
    kill_the_stalled_worker(box)
    run = run_of(box, range(30), options=on(local, log=log.append))
    assert (outputs(run), errors(run), run.findings) == (outputs(alone), errors(alone), [])
    assert len({line.split()[1] for line in lines_of(box / "calls")}) >= 2
    assert lines_of(box / "stalled")
    assert "three" in log
    assert_ended(box / "pids")


def test_the_budget_counts_the_call_that_died_with_a_worker(box, local):
    box.write("app.py", APP)
    kill_the_stalled_worker(box)
    run = run_of(box, range(20), max_calls=20, options=on(local))
    assert codes(run) == ["budget-spent"]
    assert len(lines_of(box / "calls")) <= 20


def test_a_target_that_cannot_load_is_one_error(box, local):
    assert codes(run_of(box, range(20), options=on(local))) == ["target-import"]


def test_a_worker_with_other_code_does_not_answer(box):
    box.write("app.py", APP)
    box.write("helper.py", "new")
    job = job_of(box, [1])
    errand = visiting.pack(job)
    box.write("helper.py", "old")
    code, message, _ = visiting.attempt("run", errand, "key", job.gold.cases[0]).halt
    assert (code, "helper.py" in message) == ("unfit-worker", True)


def test_without_dask_the_remedy_is_the_extra(box, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(DataError) as raised:
        run_of(box, [1], options={"scheduler": "local"})
    assert raised.value.code == "needs-dask"
    assert 'install "dask[distributed]>=' in raised.value.remedy


def test_a_cluster_with_no_worker_is_not_waited_for(box, monkeypatch):
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0.1)
    with cluster.local_cluster(workers=0) as empty:
        assert codes(run_of(box, [1], options=on(empty))) == ["cluster-failed"]
        gone = on(empty)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with pytest.raises(DataError) as raised:
        run_of(box, [1], options=gone)
    assert raised.value.code == "no-scheduler"


def test_a_worker_gets_batches_and_the_model_of_each_seed(box, local):
    box.write("app.py", "M = open('model').read()\ndef answer(xs): return [M + x for x in xs]")
    train = ["{python}", "-c", "open('model', 'w').write('{seed}')"]
    job = job_of(box, "abc", batch=2, seeds=True, setup=train, options=on(local))
    with Runner(job) as runner:
        runs = [runner.run(job.gold.cases, index=seed, seed=seed) for seed in (0, 1)]
    assert list(map(outputs, runs)) == [["0a", "0b", "0c"], ["1a", "1b", "1c"]]
    errand = cluster.pack(cluster._for_travel(job), ["model"])
    box.write("model", "0")
    assert cluster.attempt("stale", errand, "key", job.gold.cases[0]).halt[0] == "unfit-worker"
