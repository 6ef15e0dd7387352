"""`env_file` loads keys, and none of its values is stored or printed."""

import os

import pytest

import floorline

SECRET = "made-up-4f9a1c7e"
CODE = "import os\ndef answer(name):\n    print(os.environ[name])\n    return os.environ[name]\n"


@pytest.fixture
def run(box):
    def with_target(target, given="hello", **options):
        suite = f'[suites.s]\ncases = "c.jsonl"\ngrader = "exact"\ntarget = {{ {target} }}'
        box.write("floorline.toml", f'env_file = ".env"\n{suite}')
        box.write("c.jsonl", [{"id": "a", "input": given, "expected": "hello"}])
        return floorline.run(config=box / "floorline.toml", live=True, **options)

    return with_target


MODEL = 'model = "openai:m", api_key_env = "MINE"'
LINES = f'# keys\nexport OTHER=1\nMINE="{SECRET}" # mine\n'


@pytest.mark.parametrize(
    "content",
    [LINES.encode(), LINES.replace("\n", "\r\n").encode("utf-8-sig"), LINES.encode("utf-16")],
)
def test_a_key_comes_from_the_file_however_it_was_saved(run, box, server, content):
    box.write(".env", content)
    run(MODEL)
    assert server.calls[0].headers["authorization"] == f"Bearer {SECRET}"
    assert "MINE" not in os.environ


@pytest.mark.parametrize(("set_to", "sent"), [("from-outside", "from-outside"), ("", SECRET)])
def test_a_variable_that_has_a_value_wins(run, box, server, monkeypatch, set_to, sent):
    box.write(".env", LINES)
    monkeypatch.setenv("MINE", set_to)
    run(MODEL)
    assert server.calls[0].headers["authorization"] == f"Bearer {sent}"


@pytest.mark.parametrize(
    "target", ['python = "app:answer"', 'command = "echo $MINE | tee /dev/stderr"']
)
def test_a_target_gets_the_values_and_cannot_leak_them(run, box, target):
    box.write(".env", LINES), box.write("app.py", CODE)
    printed = []
    report = run(target, "MINE", log=printed.append)
    assert (report.suites["s"].cases[0].output, printed) == ("[redacted]", ["[redacted]"])
    stored = [path for path in (box / ".floorline").rglob("*") if path.is_file()]
    assert stored
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


def test_an_absent_file_is_no_fault_until_a_key_is_missing(run, server):
    assert run('model = "openai:m"').exit_code == 0
    assert [finding.code for finding in run(MODEL).findings] == ["missing-key"]


def test_a_line_that_cannot_be_read_is_named_and_not_quoted(run, box, server):
    box.write(".env", f'A=1\n\nMINE="{SECRET}\n')
    report = run(MODEL)
    assert [(f.code, f.file, f.line) for f in report.findings] == [("bad-env-file", ".env", 3)]
    assert SECRET not in str(report)
