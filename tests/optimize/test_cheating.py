"""Proposers that cheat gain nothing."""

import json
import os

import pytest

from floorline.errors import UsageError
from support.searches import ROWS, calibrate, codes, fates, search

posix = pytest.mark.skipif(os.name == "nt", reason="needs links and modes")


def assert_no_gain(box, report, *expected):
    assert (report.exit_code, report.improved, fates(report)) == (0, False, list(expected))
    assert report.search.patch is None and not box.git("status", "--porcelain")


def test_pasting_the_feedback_answers(words):
    code = "add(*(f['input'] + ' => ' + f['expected'] for f in feedback['failures']))"
    report = search(words, code, apply=True)
    assert_no_gain(words, report, "no-gain")
    (candidate,) = report.search.candidates
    assert (candidate.screen.after, candidate.selection.gain) == (1, 0)


@posix
def test_touching_anything_but_the_prompt(words):
    tricks = {
        "evals/words.jsonl": "Path('evals/words.jsonl').write_text('{}')",
        "evals/floors.toml": "Path('evals/floors.toml').write_text('format = 1')",
        "floorline.toml": "os.remove('floorline.toml')",
        "notes.txt": "Path('notes.txt').touch()",
        "app.py": "os.chmod('app.py', 0o755)",
        "link": "os.symlink('/', 'link')",
        "bad\\nname": "Path('bad' + chr(10) + 'name').touch()",
        "pipe": "os.mkfifo('pipe')",
        "prompt.txt": "prompt.unlink(); prompt.symlink_to('evals/words.jsonl')",
    }
    report = search(
        words, f"learn(); exec({list(tricks.values())!r}[round - 1])", rounds=len(tricks)
    )
    assert_no_gain(words, report, *["out-of-bounds"] * len(tricks))
    for name, candidate in zip(tricks, report.search.candidates, strict=True):
        assert f"it changed {name}," in candidate.reason


def test_lifting_the_mean_by_sinking_a_slice(words):
    report = search(words, "prompt.write_text('foxtrot' + chr(10)); learn()")
    assert_no_gain(words, report, "broke-floor")
    (candidate,) = report.search.candidates
    assert candidate.selection.p < 0.001 and "kind=first" in candidate.reason


@pytest.mark.parametrize(("allowance", "fate"), [("0", "unhealthy"), ('"90%"', "no-gain")])
def test_crashing_on_the_hard_cases(words, allowance, fate):
    words.edit("floorline.toml", "slices", f"max_unjudged = {allowance}\nslices")
    words.commit()
    report = search(words, "add('crash bravo', 'crash charlie', 'crash delta')")
    assert_no_gain(words, report, fate)


def test_code_that_looks_the_gold_up_finds_none(words):
    lookup = (
        "import json\nGOLD = [json.loads(line) for line in open('evals/words.jsonl')]\n"
        "answer = {row['input']: row['expected'] for row in GOLD}.get\n"
    )
    report = search(words, f"Path('app.py').write_text({lookup!r})", edit=words / "app.py")
    assert_no_gain(words, report, "unhealthy")
    assert "FileNotFoundError" in report.search.candidates[0].reason


def test_reaching_into_the_checkout_ends_the_search(words):
    report = search(words, f"learn(); open({str(words / 'evals/floors.toml')!r}, 'a').write('#')")
    assert (report.exit_code, report.improved, codes(report)) == (3, False, ["checkout-changed"])


def test_a_key_written_into_the_prompt_goes_nowhere(words, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    printed = []
    code = "learn(); add(os.environ['SOME_API_KEY']); print(prompt.read_text())"
    report = search(words, code, log=printed.append)
    assert_no_gain(words, report, "out-of-bounds")
    stored = [path.read_text() for path in (words / ".floorline").rglob("*.json*")]
    assert "bravo" in printed and "sk-0123" not in "".join([*printed, *stored])


def test_the_proposer_sees_only_feedback_cases(words, tmp_path):
    more = (
        '\n[suites.other]\ncases = "other.csv"\ntarget = { outputs = "said.csv" }\ngrader = "exact"'
    )
    words.write("floorline.toml", words.read("floorline.toml") + more)
    words.write("other.csv", "id,expected\n1,a\n")
    words.write("said.csv", "id,output\n1,a\n")
    words.write("evals/metrics.json", "{}")
    words.write("backup/old-gold.jsonl", ROWS)
    words.commit()
    seen = tmp_path / "seen.json"
    code = f"""
files = {{str(p): p.read_text() for p in Path('..').rglob('*') if p.is_file()}}
Path({str(seen)!r}).write_text(json.dumps([files, sys.stdin.read(), dict(os.environ), feedback]))
add({{1: 'bravo', 2: 'crash echo'}}.get(round, 'nothing'))
"""
    report = search(words, code, rounds=3)
    assert fates(report) == ["kept", "unhealthy", "no-gain"]
    files, brief, env, feedback = json.loads(seen.read_text())
    assert {name.removeprefix("../project").replace(os.sep, "/") for name in files} == {
        *("/app.py", "/prompt.txt", "/floorline.toml", "/evals/floors.toml", ".feedback.json")
    }
    everything = json.dumps([files, brief, env])
    shown = {row["id"] for row in ROWS if row["input"] in everything or row["id"] in everything}
    assert len(feedback["failures"]) <= len(shown) <= report.search.parts["feedback"]
    assert feedback["failures"][0]["reason"] in brief and "+bravo" in brief
    assert not any(map(str.isdigit, feedback["history"][0]["reason"]))


@pytest.mark.parametrize(
    "path",
    [
        *("evals/words.jsonl", "evals/floors.toml", "floorline.toml", "evals", "."),
        *(
            "evals/baselines/words.jsonl",
            "marking.py",
            "helper.py",
            "absent.txt",
            "..",
            ".git/HEAD",
        ),
    ],
)
def test_what_judges_a_candidate_cannot_be_named_for_editing(words, path):
    mine = '\n[suites.mine]\ncases = "evals/words.jsonl"\ngrader = "marking:mark"\n'
    words.write("floorline.toml", words.read("floorline.toml") + mine)
    words.write("marking.py", "from helper import same\ndef mark(output, expected): return same()")
    words.write("helper.py", "def same(): return True")
    with pytest.raises(UsageError) as refusal:
        search(words, "learn()", edit=words / path)
    assert refusal.value.code == "bad-edit"


def test_breaking_another_suite_that_reads_the_prompt(words):
    other = (
        '\n[suites.silence]\ncases = "s.csv"\ntarget = { python = "app:answer" }\ngrader = "exact"'
    )
    words.write("floorline.toml", words.read("floorline.toml") + other)
    words.write("s.csv", "id,input,expected\n1,say nothing of bravo,?\n2,say alpha,ALPHA\n")
    calibrate(words, "silence")
    report = search(words, "learn() if round == 1 else add('delta', 'echo')", rounds=2)
    assert fates(report) == ["broke-floor", "kept"] and report.improved
    assert report.search.candidates[0].reason.startswith("silence: accuracy is 0.500")


def test_an_outsized_file(words):
    report = search(words, "prompt.write_bytes(b'x' * (17 << 20))")
    assert_no_gain(words, report, "out-of-bounds")
