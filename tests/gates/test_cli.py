import json
import os
import pty
import subprocess
import sys

import pytest

from support.projects import CASES, call, case, regress, router


@pytest.mark.parametrize("suffix", ["txt", "json", "md", "xml", "html"])
def test_out_takes_its_format_from_the_suffix_and_replaces_only_a_report(repo, suffix):
    regress(repo)
    call(repo, "gate")
    name = f"out/report.{suffix}"
    for _ in range(2):
        result = repo.cli("report", "--out", name).expect(1)
        assert "not-ours" not in result.err
    assert repo.read(name).startswith(
        {"txt": "floorline", "json": "{", "md": "##"}.get(suffix, "<")
    )
    assert "below the floor" in result.out


@pytest.mark.parametrize("out", [CASES, "/dev/full", "app.py/report.json"])
def test_a_report_that_cannot_be_written_goes_to_stdout_with_the_same_code(repo, out):
    result = repo.json("gate", "--out", out).expect(0)
    assert result.json["verdict"] == "pass"
    assert "error[" in result.err
    assert repo.git("status", "--porcelain") == ""


def test_a_closed_pipe_does_not_change_the_verdict(repo):
    regress(repo)
    read, write = os.pipe()
    os.close(read)
    with repo.start("gate", stdout=write, stderr=write) as process:
        os.close(write)
    assert process.returncode == 1


def test_an_ascii_locale_and_an_awkward_path(tmp_path):
    from support.sandbox import Sandbox

    box = router(Sandbox(tmp_path / "mes évals 'x'"), floors="accuracy = 1")
    box.write(CASES, [case(0, expected="факту́ра")])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "факту́ра" in box.cli("gate", env=ascii_only).expect(1).out


def test_report_shows_no_old_verdict_after_a_command_that_failed(repo):
    call(repo, "gate")
    repo.write("floorline.toml", "[[[")
    repo.cli("gate").expect(2)
    assert repo.json("report").expect(3).codes == ["no-report"]


def test_a_terminal_gets_a_bar_and_colour_and_a_log_gets_neither(repo):
    repo.edit(
        "app.py", "    kind, number =", "    __import__('time').sleep(0.01)\n    kind, number ="
    )
    screen, terminal = pty.openpty()
    with repo.start("gate", stdout=terminal, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while True:
            try:
                shown += os.read(screen, 65536)
            except OSError:
                break
    os.close(screen)
    assert process.returncode == 0
    assert "━".encode() in shown
    assert b"\x1b[1;32mPassed" in shown
    logged = repo.cli("gate", env={"CI": "true"}).expect(0)
    assert logged.err == "tickets: 40/40\n"
    assert "\x1b" not in logged.out


def test_start_up_loads_no_heavy_library():
    code = "import sys, json, floorline.cli.commands.gate; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    heavy = {
        "numpy",
        "httpx",
        "jinja2",
        "rich",
        "regex",
        "ruamel",
        "tomlkit",
        "openpyxl",
        "sqlite3",
    }
    assert not heavy & {name.partition(".")[0] for name in loaded}


def test_the_demo_tells_the_whole_story_even_on_a_pull_request(box):
    env = {"CI": "true", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_BASE_REF": "main"}
    out = box.cli("demo", env=env).expect(0).out
    steps = ["Calibrated", "Passed", "channel=email is", "gate-weakened", "unhealthy-run"]
    assert [out.index(step) for step in steps] == sorted(out.index(step) for step in steps)
    assert "channel=chat is" not in out
    assert list(box.root.iterdir()) == []
