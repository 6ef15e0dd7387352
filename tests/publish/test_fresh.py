import os
import signal
import subprocess
import sys

import pytest

import floorline
from floorline.tools.publish import fresh as regenerating
from floorline.tools.publish.stash import StashStore
from support.jobs import assert_ended, wait_until

ORIGINAL = b"a\nb\n"
SLOW = "echo half > table.md; echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60"
DIES = """
import os, sys
from pathlib import Path
from floorline.tools.publish.stash import StashStore, Stash

store = StashStore.at(Path.cwd())
with store.locked():
    Stash(store).keep([Path("table.md").resolve()], set())
os.remove("table.md")
os._exit(9)
"""
pytestmark = pytest.mark.skipif(os.name != "posix", reason="the commands are POSIX shell")


@pytest.fixture(autouse=True)
def table(box, monkeypatch):
    monkeypatch.chdir(box.root)
    path = box.write("table.md", ORIGINAL)
    path.chmod(0o754)
    os.utime(path, (1e9, 1e9))
    return path


def assert_untouched(path):
    assert (path.read_bytes(), path.stat().st_mode & 0o777, path.stat().st_mtime) == (
        ORIGINAL,
        0o754,
        1e9,
    )


@pytest.mark.parametrize(
    ("command", "exit_code", "code"),
    [
        (r"printf 'a\nb\n' > table.md", 0, None),
        (r"printf 'a\r\nb\r\n' >> table.md", 0, None),
        (r"printf 'a\nc\n' > table.md", 1, "out-of-date"),
        (r"printf 'a\nb' > table.md", 1, "out-of-date"),
        (r"printf 'a\0' > table.md", 1, "out-of-date"),
        ("true", 3, "not-regenerated"),
        ("mkdir table.md", 3, "not-regenerated"),
        ("ln -s nowhere table.md", 3, "not-regenerated"),
        ("rm -rf .floorline", 3, "not-regenerated"),
        (r"printf 'a\nb\n' > table.md; exit 2", 3, "generator-failed"),
        ("kill -9 $$", 3, "generator-failed"),
        (["./no-such-program"], 3, "generator-failed"),
    ],
)
def test_the_verdict_and_the_original(table, command, exit_code, code):
    report = floorline.fresh("table.md", command)
    assert (report.exit_code, [f.code for f in report.findings]) == (exit_code, [code] * bool(code))
    assert_untouched(table)


def test_the_command_line(box, table):
    script = r"echo ::error::hello; printf 'a\nc\n' > table.md"
    done = box.json("fresh", "table.md", "--", "sh", "-c", script, "--format").expect(1)
    assert (done.finding("out-of-date")["line"], done.finding("out-of-date")["details"]) == (
        2,
        ["-b", "+c"],
    )
    assert "hello" in done.err and not done.err.startswith("::")
    box.cli("fresh", "table.md", "true").expect(2)


def test_a_command_that_never_ends(box, table):
    assert "still running" in floorline.fresh("table.md", SLOW, timeout=0.3).findings[0].message
    assert_untouched(table)


def test_a_folder_stands_for_its_files(box):
    box.write("site/a/page.html", "x\n")
    make = "rm -rf site; mkdir -p site/a; echo x > site/a/page.html"
    assert floorline.fresh("site", make).exit_code == 0
    report = floorline.fresh("site", f"{make}; touch site/new.html")
    assert (report.exit_code, report.findings[0].file) == (1, "site/new.html")
    assert floorline.fresh("site", "rm -rf site").exit_code == 3
    assert [path.name for path in (box / "site").rglob("*.html")] == ["page.html"]


def test_what_is_refused_before_anything_runs(box, table, monkeypatch):
    assert (
        floorline.fresh(["table.md", "gone.md"], "touch ran").findings[0].code
        == "nothing-to-compare"
    )
    with pytest.raises(floorline.UsageError, match="working folder"):
        floorline.fresh(".", "touch ran")
    monkeypatch.setattr(regenerating, "MOST_BYTES", 2)
    assert floorline.fresh("table.md", "touch ran").findings[0].code == "too-large"
    assert not (box / "ran").exists()
    assert_untouched(table)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_original_comes_back_when_floorline_is_stopped(box, table, name):
    box.commit()
    with box.start("fresh", "table.md", "--", SLOW) as process:
        wait_until((box / "pid").exists)
        assert floorline.fresh("table.md", "true").findings[0].code == "fresh-busy"
        process.send_signal(getattr(signal, name))
        assert process.wait() != 0
    wait_until(lambda: not list(StashStore.at(box.root).folder.glob("run-*")))
    assert_ended(box / "pid")
    assert_untouched(table)


def lose_power():
    """What is left when the guardian dies too."""
    assert subprocess.run([sys.executable, "-c", DIES]).returncode == 9


def test_the_next_run_recovers(box, table):
    lose_power()
    assert not table.exists()
    report = floorline.fresh("table.md", r"printf 'a\nb\n' > table.md")
    assert (report.exit_code, report.findings[0].code) == (0, "originals-recovered")
    assert_untouched(table)


@pytest.mark.parametrize("is_committed", [False, True])
def test_recovery_loses_neither_version(box, table, is_committed):
    box.commit()
    lose_power()
    box.write("table.md", b"later\n")
    if is_committed:
        box.commit()
    kept = floorline.fresh("table.md", "true").findings[1].details[0].rpartition(" ")[2]
    versions = [table.read_bytes(), (box / kept).read_bytes()]
    assert versions == ([b"later\n", ORIGINAL] if is_committed else [ORIGINAL, b"later\n"])


def test_a_manifest_that_cannot_be_read_is_left_alone(box):
    lose_power()
    (manifest,) = StashStore.at(box.root).folder.glob("run-*/manifest.json")
    manifest.write_text('{"format": 2}')
    assert floorline.fresh("table.md", "true").findings[0].code == "cannot-recover"
    assert (manifest.parent / "0").read_bytes() == ORIGINAL
