"""Full disks, read-only checkouts, kills and races: files stay whole, and nothing turns green."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import warnings

import pytest

import floorline
from floorline.project import locks
from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from floorline.project.saved_runs import load_saved
from support.changes import OUTPUTS
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    SUITE,
    append,
    call,
    cases,
    codes,
    copy_of,
    expect,
    regress,
    router,
)

CLAIM = "It is <!-- floorline tickets:accuracy -->1.0%<!-- /floorline --> right.\n"


def files(box):
    inside = (path.relative_to(box.root) for path in box.root.rglob("*") if path.is_file())
    theirs = {".git", ".floorline", "__pycache__"}
    return {
        str(name): (box / name).read_bytes() for name in inside if theirs.isdisjoint(name.parts)
    }


def in_a_child(box, prepare, work):
    """The exit code of `work`, or minus the signal that ended it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        code = 4
        try:
            os.chdir(box.root)
            prepare()
            code = work().exit_code
        except floorline.DataError:
            code = 3
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def stale_and_worse(box):
    regress(box, "*range(20)")
    box.write(CASES, cases(44))
    for name in "ab":
        expect(call(box, "run", live=True, cache=False, save=box / f"runs/{name}.json"), 0)


def published(box):
    expect(call(box, "publish"), 0)
    box.write("README.md", CLAIM)


def old_figures(box):
    published(box)
    box.edit("evals/metrics.json", "0.95", "0.96")


def lowered(box):
    box.write(FLOORS, "[suites.tickets.overall]\naccuracy = 0.99\n")


def bare(box):
    (box / CONFIG).unlink()
    box.write(OUTPUTS, [row | {"output": "bug"} for row in cases()])


def answered(box):
    bare(box)
    box.write(CONFIG, f'[suites.tickets]\ncases = "{OUTPUTS}"\ngrader = "label"\n')


WRITERS = {
    "calibrate": (stale_and_worse, lambda: floorline.calibrate(from_="runs")),
    "record": (stale_and_worse, lambda: floorline.record(from_="runs")),
    "waive": (lowered, lambda: floorline.waive(reason="agreed")),
    "publish": (old_figures, lambda: floorline.publish(badges=["a.svg"])),
    "claims": (published, lambda: floorline.claims("README.md", write=True)),
    "run": (answered, lambda: floorline.run(save="saved.json")),
    "init": (bare, lambda: floorline.init(cases=OUTPUTS, grader="label")),
}


def kill_at(moment):
    """SIGKILL just before this process's n-th change to the file system."""
    seen = []

    def watch(event, arguments):
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens or event in ("os.rename", "os.chmod")) and ".floorline" not in str(arguments[0]):
            seen.append(event)
            if len(seen) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(watch)


@pytest.mark.parametrize("command", WRITERS)
def test_a_kill_at_any_step_leaves_each_file_old_or_new(live_repo, tmp_path, command):
    prepare, work = WRITERS[command]
    prepare(live_repo)
    old, finished = files(live_repo), copy_of(live_repo, tmp_path / "finished")
    assert in_a_child(finished, lambda: None, work) in (0, 1)
    new = files(finished)
    assert new != old
    for moment in range(1, 99):
        box = copy_of(live_repo, tmp_path / str(moment))
        if in_a_child(box, kill_at(moment), work) != -signal.SIGKILL:
            break
        left = {name: content for name, content in files(box).items() if not name.endswith(".tmp")}
        assert old.keys() <= left.keys()
        assert [name for name in left if left[name] not in (old.get(name), new.get(name))] == []
        if command in ("calibrate", "record"):
            assert call(box, "gate").exit_code == 3
            last = box
    assert moment > 2
    if command == "calibrate":
        assert in_a_child(last, lambda: None, work) in (0, 1)
        assert files(last) == new
    if command == "run":
        assert load_saved(box / "saved.json", box.root)


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))


@pytest.mark.parametrize("command", WRITERS)
def test_a_write_that_runs_out_of_room_changes_nothing(live_repo, command):
    prepare, work = WRITERS[command]
    prepare(live_repo)
    old = files(live_repo)
    assert in_a_child(live_repo, no_room, work) == 3
    assert files(live_repo) == old


def test_a_gate_with_no_room_still_gives_its_verdict(repo):
    regress(repo)
    assert in_a_child(repo, no_room, floorline.gate) == 1


def test_a_read_only_checkout_is_gated_and_never_written(repo):
    """Root may write anywhere, until it gives that capability up."""
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("running as root, and setpriv is missing")
    shutil.rmtree(repo / ".floorline")
    regress(repo)
    old = files(repo)
    subprocess.run(["chmod", "-R", "a-w", repo.root], check=True)

    def cli(*words):
        command = [*unprivileged * (os.geteuid() == 0), sys.executable, "-m", "floorline", *words]
        return subprocess.run(command, cwd=repo.root, capture_output=True, text=True)

    gated, calibrated = cli("gate", "--base=main"), cli("calibrate", "--runs=2", "--lower")
    subprocess.run(["chmod", "-R", "u+w", repo.root], check=True)
    assert (gated.returncode, "below-floor" in gated.stdout) == (1, True)
    assert (calibrated.returncode, "cannot-write" in calibrated.stdout) == (3, True)
    assert files(repo) == old


def test_a_calibration_waits_its_turn_and_keeps_what_was_written_meanwhile(box):
    router(box, SUITE.replace("suites.tickets", "suites.other"))
    ran = threading.Event()

    def progress(*_):
        ran.set()

    options = {"runs": 2, "progress": progress}
    waiting = threading.Thread(target=call, args=(box, "calibrate", "tickets"), kwargs=options)
    with locks.exclusive(box.root):
        waiting.start()
        assert ran.wait(60)
        waiting.join(0.7)
        assert not (box / FLOORS).exists()
        typed = "[suites.other.overall]\naccuracy = 0.5\n[suites.tickets.overall]\nkappa = 0.25\n"
        box.write(FLOORS, typed + "accuracy = 0.75")
    waiting.join()
    suites = load_floors(load_project(box.root)).suites
    assert suites["other"]["overall", "accuracy"].floor == 0.5
    assert [limit.floor for limit in suites["tickets"].values()] == [0.25, 0.75, 0.95, 0.95]


def test_a_lock_that_is_never_let_go_is_reported(live_repo, monkeypatch):
    lowered(live_repo)
    monkeypatch.setattr(locks, "_PATIENCE", 0.01)
    with locks.exclusive(live_repo.root):
        assert codes(expect(call(live_repo, "waive", reason="x"), 3)) == ["cannot-write"]


SPLINTERS = [b"", b"-1", b"0", b"1e999", b"nan", b"null", b"[]", b"{}", b'""', b"true", b"\xff"]
SPLINTERS += [b"9" * 400, b'"\\ud800"', b"\0", b"\n", b"[" * 2000, b"0.5", b"99"]


def damaged(content, chance):
    """A value, or any stretch, replaced by one that does not belong there."""
    values = [found.span() for found in re.finditer(rb'"[^"\n]*"|-?[\d.]+|true|false', content)]
    start = chance.randrange(len(content))
    anywhere = start, start + chance.choice([1, 5, 80, len(content)])
    start, end = chance.choice([chance.choice(values[:30]), chance.choice(values), anywhere])
    return content[:start] + chance.choice(SPLINTERS) + content[end:]


@pytest.mark.parametrize("name", [CONFIG, FLOORS, BASELINE, SIDECAR, "saved.json"])
def test_a_damaged_file_gives_a_report_or_a_usage_error(live_repo, name):
    regress(live_repo, "*range(20)")
    append(live_repo, CONFIG, "max_age_days = 9\nmax_unjudged = 1")
    expect(call(live_repo, "run", live=True, save=live_repo / "saved.json"), 0)
    expect(call(live_repo, "record", from_=live_repo / "saved.json"), 0)
    shutil.rmtree(live_repo / ".git")
    whole, chance = (live_repo / name).read_bytes(), random.Random(name)
    offered = {"from_": live_repo / name} if name == "saved.json" else {}
    for _ in range(int(os.environ.get("FLOORLINE_DAMAGE_ROUNDS", "40"))):
        live_repo.write(name, damaged(whole, chance))
        try:
            report = call(live_repo, "gate", **offered)
        except floorline.UsageError:
            assert name in (CONFIG, FLOORS)
        else:
            assert report.to_json()
            assert report.exit_code in (1, 3)


@pytest.mark.parametrize("sizing", ["confirm = " + "9" * 400, "measured = inf"], ids=len)
def test_a_floor_sized_past_all_reason_is_refused(box, sizing):
    router(box, floors=f'accuracy = {{ floor = 0.9, basis = "noise", {sizing} }}')
    with pytest.raises(floorline.UsageError, match="at most 1,000,000"):
        call(box, "gate")


def test_a_path_that_the_system_refuses_is_named(box):
    router(box, floors="accuracy = 0.5").edit(CONFIG, "tickets.jsonl", "x" * 300)
    expect(call(box, "gate"), 3, "tickets: evals/xxx", "cannot be read")
    box.write(CONFIG, f'dir = "{"x" * 300}"\n{SUITE}')
    assert codes(expect(call(box, "gate"), 3)) == ["unreadable-file"]
    assert box.json("check").expect(3).codes == ["unreadable-file"]
