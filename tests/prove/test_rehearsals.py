"""Rehearsals, with real patches, repos, environments and signals."""

import json
import shutil
import signal
import subprocess
import sys
import venv
import zipfile

import pytest

from support.jobs import assert_ended, wait_until
from support.proofs import finding, probe, proven, snapshot, suite, verdict
from support.sandbox import Sandbox

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX shell and signals")

APP = "LABELS = 'ab'\n\ndef answer(text):\n    return LABELS[int(text.split()[1]) % 2]\n"
FLOORS = '[suites.s."team=a"]\naccuracy = 1\n[suites.s."team=b"]\naccuracy = 1'
GREEN, MISSED, REHEARSAL = (0, set()), (1, {"rehearsal-missed"}), "rehearsal fault.patch"


def diff(new="LABELS = 'aa'", file="app.py", old="LABELS = 'ab'"):
    return f"--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-{old}\n+{new}\n".encode()


def project(box, keys="", patch=None, app=APP):
    """The usual patch breaks the slice team=b and no other."""
    box.write("app.py", app)
    box.write("fault.patch", patch or diff())
    return suite(box, "abab", FLOORS, keys=keys, rows=lambda n: {"team": "ab"[n % 2]})


def rehearsed(box, **options):
    return proven(box, patch=box / "fault.patch", **options)


def test_the_named_slice_goes_red_and_the_checkout_is_untouched(box, tmp_path):
    project(box).commit()
    (temp := tmp_path / "temp").mkdir()
    before = snapshot(box.root)
    flags = ("--patch", "fault.patch", "--breaks", "team=b")
    result = box.json("prove", *flags, env={"TMPDIR": str(temp)}).expect(0)
    assert result.json["proofs"]["s"]["probes"][-1]["outcome"].startswith("red: accuracy in team=b")
    assert snapshot(box.root) == before and not list(temp.iterdir())


@pytest.mark.parametrize(
    ("patch", "breaks", "said"),
    [
        (diff(), "team=a", "another slice"),
        (diff(), "team=c", "has no limit"),
        (diff("LABELS = 'abc'"), None, "the gate stays green"),
        (diff("LABELS = 'a'"), None, "does not count as catching"),
        (diff("[suites.t]", "floorline.toml", "[suites.s]"), None, "no verdict"),
    ],
)
def test_a_fault_that_is_not_caught(box, patch, breaks, said):
    report = rehearsed(project(box, patch=patch), breaks=breaks)
    assert verdict(report) == MISSED and said in finding(report, "rehearsal-missed").message
    assert "floorline-" not in report.to_json()


@pytest.mark.parametrize(
    "patch",
    [
        diff(old="LABELS = 'xy'"),
        diff(file="gone.py"),
        diff(file="../app.py"),
        b"not a patch \xff",
        diff("format = 1 ", "evals/floors.toml", "format = 1"),
    ],
)
def test_a_patch_that_cannot_be_used_proves_nothing(box, patch):
    assert verdict(rehearsed(project(box, patch=patch))) == (3, {"bad-patch"})


def test_a_missing_patch(box):
    project(box, 'rehearsals = [{ patch = "gone.patch" }]')
    assert verdict(proven(box)) == (3, {"file-not-found"})
    assert verdict(proven(box, rehearse=False)) == GREEN
    assert verdict(proven(box, rehearse=False, patch="nowhere")) == (3, {"file-not-found"})


def test_a_gate_that_is_red_already_proves_nothing(box):
    project(box, app=APP.replace("% 2", "% 1"))
    assert verdict(rehearsed(box)) == (3, {"not-green"})


def test_a_patch_as_powershell_saves_it(box):
    text = diff().decode().replace("a/", "").replace("b/", "").strip().replace("\n", "\r\n")
    assert verdict(rehearsed(project(box, patch=text.encode("utf-16")))) == GREEN


def test_one_red_suite_is_enough_for_a_patch(box):
    arms = {"steady": "steady:answer", "own": "app:answer"}
    project(box, "\n".join(f'arms.{a}.target = {{ python = "{t}" }}' for a, t in arms.items()))
    box.write("steady.py", APP)
    floors = (FLOORS.replace("suites.s", f'suites."s/{arm}"') for arm in arms)
    box.write("evals/floors.toml", "\n".join(["format = 1", *floors]))
    report = rehearsed(box)
    assert verdict(report) == GREEN and probe(report, REHEARSAL, "s/own").holds


@pytest.mark.parametrize("key", ['lane = "live"', "held_out = true"])
def test_live_and_held_out_suites_are_not_run_unasked(box, key):
    project(box, f'{key}\nrehearsals = [{{ patch = "fault.patch", breaks = "team=b" }}]')
    report = proven(box, "s")
    assert report.exit_code == 0 and finding(report, "not-rehearsed").level == "warning"
    assert verdict(proven(box, "s", patch=box / "fault.patch")) == (3, {"not-rehearsed"})


def test_a_live_rehearsal_keeps_the_rule_for_pull_requests(box, monkeypatch):
    project(box, 'lane = "live"')
    assert verdict(rehearsed(box, live=True)) == GREEN
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    assert verdict(rehearsed(box, live=True)) == (3, {"live-on-fork"})


def test_a_subfolder_project_with_ignored_and_outside_data_on_a_pull_request(box, monkeypatch):
    reads = "".join(f"assert open('{f}').read()\n" for f in ("docs/a", "../../../far/b", "../c"))
    corpora = 'corpus = { near = { path = "docs" }, far = { path = "../../../far" } }'
    inner = Sandbox(box / "services/bot")
    project(inner, corpora, diff(file="services/bot/app.py"), APP + reads)
    for name in ("services/bot/docs/a", "../far/b", "services/c"):
        box.write(name, "text")
    box.write(".gitignore", "docs\n")
    event = box.write(
        "../event.json", json.dumps({"pull_request": {"base": {"sha": box.commit()}}})
    )
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    assert verdict(rehearsed(inner)) == GREEN


def test_a_kill_leaves_the_checkout_as_it_was_and_ends_the_target(box, tmp_path):
    pid = tmp_path / "pid"
    note = f"open({str(pid)!r}, 'w').write(str(os.getpid()))"
    hang = f"import os, time; open('litter', 'w'); {note}; time.sleep(99)"
    project(box, patch=diff(hang)).commit()
    before = snapshot(box.root)
    with box.start("prove", "--patch", "fault.patch", env={"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: pid.exists() and pid.read_text())
        assert snapshot(box.root) == before
        process.send_signal(signal.SIGKILL)
    assert_ended(pid)
    assert snapshot(box.root) == before


PACKAGE = """
[project]
name = "shop"
version = "1"

[tool.setuptools]
packages = ["shop"]
package-dir = {{ {mapping} }}
"""
STYLES = {
    "pth": ('"" = "lib"', "lib/shop", "__editable__.shop-1.pth"),
    "finder": ('shop = "code"', "code", "__editable___shop_1_finder.py"),
}
TARGETS = {
    "python": 'target = { python = "shop.rules:answer" }',
    "command": 'target = { command = [".venv/bin/python", "-m", "shop"] }',
}


@pytest.mark.parametrize("style", STYLES)
def test_the_copy_runs_under_an_editable_install_in_the_projects_own_environment(box, style):
    mapping, folder, mark = STYLES[style]
    box.write("pyproject.toml", PACKAGE.format(mapping=mapping))
    box.write(f"{folder}/__init__.py", "")
    box.write(f"{folder}/rules.py", APP)
    box.write(f"{folder}/__main__.py", "from shop.rules import answer\nprint(answer(input()))\n")
    box.write(".gitignore", ".venv\n")
    install_editable(box, mark)
    for target in TARGETS.values():
        project(box, target, diff(file=f"{folder}/rules.py"), app="")
        box.edit("floorline.toml", "[suites.s]", 'interpreter = ".venv"\n[suites.s]')
        box.commit()
        before = snapshot(box.root)
        assert verdict(rehearsed(box, breaks="team=b")) == GREEN, target
        assert snapshot(box.root) == before


def install_editable(box, mark):
    """What `pip install -e .` does, less the seconds that it takes to start."""
    venv.create(box / ".venv", symlinks=True)
    build = "import setuptools.build_meta as backend; backend.build_editable('wheels')"
    subprocess.run([sys.executable, "-c", build], cwd=box.root, check=True, capture_output=True)
    (packages,) = box.root.glob(".venv/lib/*/site-packages")
    with zipfile.ZipFile(next(box.root.glob("wheels/*.whl"))) as wheel:
        wheel.extractall(packages)
    shutil.rmtree(box / "wheels")
    assert (packages / mark).exists()
