"""What a run is seen to read guards its baseline, saved runs, the journal and the cache."""

import ast
import io
import os
import sqlite3
import sys
import tokenize
from contextlib import closing
from pathlib import Path

import pytest

from floorline.model.targets import CommandSpec
from floorline.project.config import load_project
from floorline.project.fingerprints import changes, file_of
from floorline.project.python_text import without_comments
from floorline.project.suites import load_suite
from support.jobs import outputs, run_of
from support.projects import CASES, CONFIG, SIDECAR, append, call, codes, expect, router

LOOKUP = "import json\ndef answer(text):\n    return json.load(open('table.json'))[text]\n"


def read_by(run):
    return {file_of(part) for part in run.read}


def test_every_way_of_reading_is_seen_and_nothing_else(box):
    source = """\
    import os, sqlite3, subprocess, sys, helper
    from pathlib import Path

    def answer(text):
        if text == "late":
            import lazy
            Path("linked/prompt.txt").read_text()
            sqlite3.connect("file:rows.db?mode=ro", uri=True).execute("SELECT * FROM t")
            subprocess.run([sys.executable, "child.py"], check=True)
            os.listdir("examples")
            open("model.bin").read(), open("built.txt").read(), open(os.__file__).read()
            Path("own.txt").write_text("x"), Path("own.txt").read_text()
        if text == "dies":
            open("last.txt").read()
            os._exit(1)
        if text == "hangs":
            open("slow.txt").read()
            __import__("time").sleep(60)
        return text
    """
    box.write("app.py", source)
    for name in ("helper.py", "lazy.py", "real/prompt.txt", "examples/a", "of_child.txt"):
        box.write(name, "")
    for name in ("model.bin", "last.txt", "slow.txt", "unused.txt", "seed.txt"):
        box.write(name, "")
    box.write("child.py", "open('of_child.txt').read()")
    box.write("build.py", "import os; open('seed.txt').read(); os.system('echo x > built.txt')")
    box.write(".gitignore", "*.bin\n")
    (box / "linked").symlink_to("real")
    with closing(sqlite3.connect(box / "rows.db")) as database:
        database.execute("CREATE TABLE t (a)")
    box.commit()
    inputs = ["first", "late", "dies", "hangs"]
    run = run_of(box, inputs, setup=[sys.executable, "build.py"], timeout=1.5)
    assert outputs(run) == ["first", "late", None, None]
    assert read_by(run) == {
        *("app.py", "helper.py", "lazy.py", "linked/prompt.txt", "rows.db", "examples/"),
        *("child.py", "of_child.txt", "last.txt", "slow.txt", "build.py", "seed.txt"),
    }


def test_a_command_reads_the_files_that_its_line_names(box):
    for name in ("a b.txt", "rules.txt", "log.txt", "other.txt"):
        box.write(name, "x")
    command = CommandSpec(command="cat 'a b.txt'; echo --rules=rules.txt >> log.txt")
    assert read_by(run_of(box, "a", command)) == {"a b.txt", "rules.txt"}


@pytest.mark.parametrize("again", [{"replay": True}, {"options": {"resume": True}}])
def test_the_cache_and_the_journal_are_dropped_when_a_file_that_was_read_changes(box, again):
    box.write("app.py", LOOKUP + "open('calls', 'a').write('x')\n")
    box.write("table.json", '{"a": "old"}')
    run_of(box, "a", **again)
    assert "table.json" in read_by(run_of(box, "a", **again))
    assert box.read("calls") == "x"
    box.write("table.json", '{"a": "new"}')
    assert [outputs(run_of(box, "a", **again)) for _ in range(2)] == [["new"], ["new"]]
    assert box.read("calls") == "xx"


def reading(box, settings=""):
    """The router, which reads a file for one case only."""
    router(box, settings, "accuracy = 0.5")
    box.write("rare.txt", "x")
    box.edit(
        "app.py", "    if os.environ", "    number == '7' and open('rare.txt')\n    if os.environ"
    )
    return box


def test_shards_pool_what_they_read(box):
    reading(box)
    for shard in (1, 2):
        expect(call(box, "run", shard=f"{shard}/2", save=box / f"runs/{shard}.json"), 0)
    expect(call(box, "gate", from_=box / "runs"), 0)
    box.write("rare.txt", "y")
    assert codes(expect(call(box, "gate", from_=box / "runs"), 3, "rare.txt")) == ["stale-run"]


def test_what_a_dask_worker_read_comes_back(box):
    pytest.importorskip("distributed")
    box.write("app.py", LOOKUP)
    box.write("table.json", '{"a": "b"}')
    assert read_by(run_of(box, "a", options={"scheduler": "local"})) == {"app.py", "table.json"}


def test_depends_on_rules_and_what_it_leaves_out_is_a_warning(box):
    reading(box, 'lane = "live"\ndepends_on = ["app.py"]')
    expect(call(box, "record", live=True), 0)
    expect(call(box, "gate", strict=True), 0)
    box.write("rare.txt", "y")
    assert codes(expect(call(box, "gate"), 0, "rare.txt"), "warning") == ["unlisted-dependency"]
    expect(call(box, "record", live=True), 0)
    expect(call(box, "gate", strict=True), 0)


def test_adding_depends_on_does_not_unwatch_what_a_recording_read(box):
    expect(call(reading(box, 'lane = "live"\n'), "record", live=True), 0)
    append(box, CONFIG, 'depends_on = ["app.py", "rare.txt"]')
    expect(call(box, "gate", strict=True), 0)
    box.edit(CONFIG, ', "rare.txt"', "")
    box.write("rare.txt", "y")
    expect(call(box, "gate"), 3, "rare.txt changed")


def test_topping_a_recording_up_keeps_what_its_earlier_cases_read(box):
    expect(call(reading(box, 'lane = "live"\n'), "calibrate", live=True, runs=2), 0)
    append(box, CASES, '{"id": "x", "input": "crash 99", "expected": "bug", "channel": "chat"}')
    expect(call(box, "calibrate", live=True), 0)
    assert "rare.txt" in box.read(SIDECAR)


def test_a_gold_leak_stays_with_the_recording_and_a_harness_has_none(box):
    router(box, 'lane = "live"\n', "accuracy = 0.5")
    append(box, "app.py", f"open({CASES!r}).read()")
    expect(call(box, "record", live=True), 0, "opened")
    assert codes(call(box, "gate"), "warning") == ["gold-leak"]
    router(box)
    box.write(
        "h.py", f"open('o.jsonl', 'w').write(open({CASES!r}).read().replace('expected', 'output'))"
    )
    target = f'command = ["{Path(sys.executable).as_posix()}", "h.py"], writes = "o.jsonl"'
    box.edit(CONFIG, 'python = "app:route"', target)
    expect(call(box, "gate", strict=True), 0)


def test_a_comment_in_a_live_target_changes_nothing_and_a_docstring_does(live_repo):
    live_repo.edit("app.py", "def route(text):\n", "\n# why\ndef route(text):  # how\n\n")
    expect(call(live_repo, "gate", base="main", strict=True), 0)
    live_repo.edit("app.py", "# how\n", '\n    """Be brief."""\n')
    expect(call(live_repo, "gate"), 3, "app.py changed")


@pytest.mark.parametrize(
    "code",
    [
        b"x = '# no'",
        b'x = """\n\n# no \n"""',
        rb"x = r'\'# no' '\\'",
        b'x = f"{d["#"]:#x} {{ # {y!r:{w}}"',
        b"x = f'{a:\"^9}' + '#'",
        rb'x = rf"\{d["#"]}"',
        b"x = 1 if'{'else '#'",
    ],
)
def test_only_comments_go(code):
    assert without_comments(b"# a\r\n\n" + code + b"  # it's\n  \ny = 2") == code + b"\ny = 2"


@pytest.mark.parametrize("module", [ast, tokenize, os, sqlite3.dbapi2, pytest.approx])
def test_real_code_keeps_its_meaning_and_loses_every_comment(module):
    source = Path(sys.modules[getattr(module, "__module__", module.__name__)].__file__).read_bytes()
    code = without_comments(source)
    assert ast.dump(ast.parse(code)) == ast.dump(ast.parse(source))
    assert tokenize.COMMENT not in {t.type for t in tokenize.tokenize(io.BytesIO(code).readline)}


def outputs_project(box, lane):
    rows = "".join(f"{n},a\n" for n in range(10))
    box.write("c.csv", "id,expected\n" + rows)
    box.write("out.csv", "id,output\n" + rows)
    box.write("app.py", "GOOD = True\n")
    target = 'target = { outputs = "out.csv" }\ndepends_on = ["app.py"]'
    box.write(CONFIG, f'[suites.s]\ncases = "c.csv"\ngrader = "exact"\nlane = "{lane}"\n{target}')
    box.write("evals/floors.toml", "[suites.s.overall]\npass_rate = 0.5")
    expect(call(box, "record", live=True), 0)
    box.commit()
    box.write("app.py", "GOOD = False\n")
    return box


@pytest.mark.parametrize("lane", ["offline", "live"])
def test_recorded_outputs_cannot_be_stamped_afresh(box, lane):
    outputs_project(box, lane)
    for command in ("gate", "record", "gate"):
        assert codes(expect(call(box, command, live=True), 3, "app.py")) == ["stale-baseline"]
    expect(call(box, "record", live=True, from_=box / "out.csv"), 3, "not regenerated")
    expect(call(box, "gate"), 3, "app.py")
    box.edit("out.csv", "9,a", "9,b")
    expect(call(box, "record", live=True), 0)
    expect(call(box, "gate"), 0)


@pytest.mark.parametrize("lane", ["offline", "live"])
def test_a_waiver_says_that_the_outputs_would_be_the_same(box, lane):
    expect(call(outputs_project(box, lane), "waive", reason="only a rename"), 0)
    for command in ("gate", "record", "gate", "publish"):
        expect(call(box, command, **{"live": True} if command == "record" else {}), 0)


def test_a_run_that_could_not_be_observed_is_never_current(box, monkeypatch):
    router(box, 'lane = "live"\n', "accuracy = 0.5")
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(box / "gone"))
        expect(call(box, "record", live=True), 0)
    expect(call(box, "gate"), 3, "record of what was read")


def test_a_fingerprint_of_the_first_release_stands_while_nothing_changes(box):
    box.write("c.csv", "id,expected,output\n1,a,a\n")
    box.write("app/a.py", "A = 1  # one\n")
    box.write("shared/b.txt", "")
    (box / "app/more").symlink_to("../shared")
    settings = 'fields = { output = "output" }\ndepends_on = ["app"]\nsetup = "true"'
    box.write(
        CONFIG, f'interpreter = "env"\n[suites.s]\ncases = "c.csv"\ngrader = "exact"\n{settings}'
    )
    stored = {
        "(setup)": "18d10c7d2b4b04aa",
        "(output field)": "4bbb1f9446ff0829",
        "app/a.py": "7da528fd405b2a7e",
    }

    def changed():
        project = load_project(box.root)
        return [part for part, _, _ in changes(load_suite(project, project.suites["s"]), stored)]

    assert changed() == []
    box.edit("app/a.py", "1", "2")
    assert changed() == ["app/a.py"]


def test_a_new_depends_on_that_leaves_out_what_the_base_read_weakens_the_gate(box):
    expect(call(reading(box, 'lane = "live"\n'), "record", live=True), 0)
    box.commit()
    append(box, CONFIG, 'depends_on = ["app.py", "rare.txt"]')
    expect(call(box, "gate", base="main"), 0)
    box.edit(CONFIG, ', "rare.txt"', "")
    assert codes(expect(call(box, "gate", base="main"), 1, "rare.txt")) == ["gate-weakened"]
