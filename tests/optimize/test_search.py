"""A whole search in a real project: its result, its patch, its refusals and its budget."""

import os
import shlex
import shutil
import sys
from collections import Counter

import pytest

import floorline
from floorline.errors import UsageError
from floorline.model.cases import Case
from floorline.tools.optimize.parts import split
from support.sandbox import REPO
from support.searches import CONFIG, ROWS, calibrate, codes, fates, journal, search, write_project

PATCH = ".floorline/optimize/words/best.patch"
PARTS = split([Case(r["id"], r["input"], r["expected"], r) for r in ROWS], ["kind"])
FINAL = [case.input for case in PARTS["final"]]


def more_config(box, text):
    box.write("floorline.toml", f"{box.read('floorline.toml')}\n{text}\n")


def test_the_example_classifier_really_improves(box):
    home = box / "examples/classifier"
    shutil.copytree(REPO / "examples/classifier", home, ignore=shutil.ignore_patterns(".floorline"))
    box.commit()
    command = ["optimize", "chats", "--edit", "rules.txt", "--metric", "accuracy", "--rounds", "2"]
    command += ["--proposer", f"{shlex.quote(sys.executable)} propose.py"]
    report = box.json(*command, cwd=home).expect(0).json
    assert report["improved"] is True and report["search"]["final"]["low"] > 0.2
    assert not box.git("status", "--porcelain")
    box.git("-C", home, "apply", ".floorline/optimize/chats/best.patch")
    gated = floorline.gate(config=home)
    assert gated.verdict == "pass"
    for suite, least in (("chats", 0.3), ("tickets", 0.05)):
        accuracy = gated.suites[suite].metrics["overall"]["accuracy"]
        assert accuracy.value > accuracy.floor + least


def test_gains_add_up_and_the_final_part_is_run_once_for_each_side(words, calls):
    edits = [["bravo", "charlie"], ["zulu"], ["zulu"], [], ["delta", "echo"]]
    report = search(words, f"add(*{edits}[round - 1])", rounds=5)
    assert fates(report) == ["kept", "no-gain", "unchanged", "unchanged", "kept"]
    final = report.search.final
    assert report.improved and final.n == len(FINAL)
    assert final.gain == pytest.approx(4 / 6) and final.low < final.gain < final.high
    assert sorted(calls()[-2 * len(FINAL) :]) == sorted(FINAL * 2)
    assert {Counter(calls())[question] for question in FINAL} == {2}
    assert report.search.spend.calls == len(calls())
    assert not words.git("status", "--porcelain") and codes(report) == ["patch-ready"]
    entries = journal(words)["candidates"]
    assert "+zulu" in entries[1]["diff"] and entries[1]["spend"]["calls"] and entries[1]["reason"]


def test_with_no_winner_the_final_part_stays_unseen_and_an_old_patch_goes(words, calls):
    words.write(PATCH, "from an earlier search")
    report = search(words, "prompt.write_text('')", apply=True)
    assert (report.verdict, report.to_dict()["improved"]) == ("measured", False)
    assert report.summary.startswith("No reliable improvement")
    assert fates(report) == ["loser"] and report.search.candidates[0].selection is None
    assert not set(calls()) & set(FINAL) and not (words / PATCH).exists()


def test_a_win_that_the_final_part_does_not_bear_out_is_no_improvement(words):
    lucky = [f"{case.input} => {case.expected}" for case in PARTS["selection"]]
    report = search(words, f"add(*{lucky})", apply=True)
    assert (fates(report), report.improved, report.search.final.gain) == (["kept"], False, 0)
    assert report.exit_code == 0 and not words.git("status", "--porcelain")


def test_a_floor_that_breaks_only_in_the_final_part_is_no_improvement(words):
    spoilt = next(question for question in FINAL if question.endswith("alpha"))
    report = search(words, f"learn(); add({spoilt!r} + ' => no')")
    assert (fates(report), report.improved) == (["kept"], False)
    assert report.search.final.low > 0 and "kind=first" in report.summary


@pytest.mark.skipif(os.name == "nt", reason="needs modes")
def test_the_patch_and_apply_give_the_same_files(words):
    for name, content in {"old.txt": b"gone\n", "dos.txt": b"a\r\nb", "run.sh": b"true\n"}.items():
        words.write(f"kit é/{name}", content)
    words.write(".gitignore", "*.log\n")
    words.commit()
    code = """
learn(); Path('agent.log').touch(); os.chdir('kit \\xe9'); os.remove('old.txt'); os.mkdir('new')
os.chmod('run.sh', 0o755); Path('new/empty').touch(); Path('dos.txt').write_bytes(b'a\\r\\n\\xff')
Path('blob').write_bytes(bytes(range(256)))
"""
    edit = [words / "prompt.txt", words / "kit é"]
    assert search(words, code, edit=edit).improved
    words.git("apply", "--index", PATCH)
    patched = words.git("write-tree")
    assert len(words.git("diff", "--cached", "--name-only").splitlines()) == 6
    words.git("reset", "-q", "--hard")
    report = search(words, code, edit=edit, resume=True, apply=True)
    (applied,) = report.findings
    assert "floorline record" in applied.remedy and "floorline calibrate" in applied.remedy
    words.git("add", "-A")
    assert words.git("write-tree") == patched


def test_a_held_out_suite_is_the_final_part_and_its_use_is_counted_once(words):
    held = CONFIG.replace("words", "unseen").replace('slices = ["kind"]', "held_out = true")
    more_config(words, held)
    words.write(
        "evals/unseen.jsonl", [row | {"input": f"a new {row['input']}"} for row in ROWS[:30]]
    )
    for resume in (False, True):
        report = search(words, "learn()", held_out="unseen", resume=resume)
        assert report.improved and "held-out-used" in codes(report)
    parts = report.search.parts
    assert (parts["final"], parts["feedback"] + parts["selection"]) == (30, 120)
    assert len(words.read("evals/held-out.jsonl").splitlines()) == 1
    assert codes(search(words, "learn()", suite="unseen")) == ["cannot-optimize"]
    assert codes(search(words, "learn()", held_out="words")) == ["held-out-overlap"]


def test_the_copys_code_runs_though_the_checkout_is_installed_and_named(box, monkeypatch):
    """The target is found by an absolute path, and imports from a folder on PYTHONPATH."""
    write_project(box, CONFIG.replace("app:answer", f"{(box / 'main.py').as_posix()}:answer"))
    box.write(
        "main.py", "from known import WORDS\nanswer = lambda q: WORDS.get(q.split()[-1], '?')"
    )
    box.write("lib/known.py", "WORDS = {'alpha': open('ignored.txt').read(), 'delta': 'DELTA'}\n")
    box.write("ignored.txt", "ALPHA")
    box.write(".gitignore", "ignored.txt\n")
    monkeypatch.setenv("PYTHONPATH", str(box / "lib"))
    calibrate(box)
    code = """
open('lib/known.py', 'a').write("MORE = dict(bravo='BRAVO', echo='ECHO')")
open('main.py', 'a').write("\\nimport known; WORDS.update(known.MORE)")
"""
    assert search(box, code, edit=[box / "lib", box / "main.py"]).improved


def test_a_harness_outside_git_is_given_its_cases(box):
    harness = (
        "import app, json; rows = map(json.loads, open('evals/words.jsonl')); open('out/o.jsonl', "
        "'w').writelines(json.dumps({'id': r['id'], 'output': app.answer(r['input'])}) + chr(10) "
        "for r in rows)"
    )
    target = f"""{{ command = ['{sys.executable}', "-Sc", "{harness}"], writes = "out/o.jsonl" }}"""
    write_project(box, CONFIG.replace('{ python = "app:answer" }', target))
    (box / "out").mkdir()
    floorline.calibrate(config=box.root, runs=2).raise_for_verdict()
    assert search(box, "learn()").improved


@pytest.mark.parametrize(
    ("file", "content", "code"),
    [
        (
            "evals/floors.toml",
            "format = 1\n[suites.words.overall]\naccuracy = 0.1",
            "no-measured-floors",
        ),
        ("evals/words.jsonl", ROWS[1:], "stale-baseline"),
        ("app.py", "def answer(question): raise OSError", "unhealthy-run"),
        ("app.py", "import nothing_of_that_name", "target-import"),
    ],
)
def test_a_suite_that_cannot_be_judged_is_refused(words, file, content, code):
    words.write(file, content)
    report = search(words, "learn()")
    assert (report.exit_code, report.improved, codes(report)) == (3, False, [code])


def test_a_suite_that_cannot_fail_is_refused(box, calls):
    config = CONFIG.replace('"exact"', '"lenient:grade"').replace("accuracy", "score")
    write_project(box, config).write("lenient.py", "def grade(output, expected): return 1.0")
    calibrate(box)
    before = len(calls())
    assert codes(search(box, "learn()")) == ["unproven-suite"] and len(calls()) == before


@pytest.mark.parametrize(("cases", "exit_code"), [(ROWS[:1] + ROWS[5:6], 3), (ROWS[:18], 0)])
def test_too_few_cases(box, cases, exit_code):
    write_project(box, CONFIG.replace('slices = ["kind"]', "")).write("evals/words.jsonl", cases)
    report = search(calibrate(box), "add('zulu')")
    assert (report.exit_code, set(codes(report))) == (exit_code, {"too-few-cases"})


def test_a_broken_or_red_neighbour_is_not_the_candidates_fault(words):
    for name, target in (("broken", "nowhere:answer"), ("red", "app:answer")):
        more_config(words, CONFIG.replace(".words]", f".{name}]").replace("app:answer", target))
        floors = f"{words.read('evals/floors.toml')}\n[suites.{name}.overall]\naccuracy = 0.99\n"
        words.write("evals/floors.toml", floors)
    for resume in (False, True):
        report = search(words, "add('bravo', 'echo')", resume=resume)
        assert report.improved and codes(report) == ["floors-unchecked", "patch-ready"]


@pytest.mark.parametrize(
    "flags",
    [
        {"metric": "acuracy"},
        {"metric": "latency_p95"},
        {"rounds": 0},
        {"max_cost": float("nan")},
        {"max_calls": -1},
        {"proposer": None},
        {"model": "openai:too"},
        {"gepa": True},
        {"edit": []},
        {"held_out": "nothing"},
        {"proposer": None, "model": "no-provider"},
        {"proposer": None, "model": "openai:x", "model_options": {"prompt": "p"}},
    ],
)
def test_bad_flags(words, flags):
    with pytest.raises(UsageError):
        search(words, "learn()", **flags)


def test_a_proposer_that_never_works_is_not_a_normal_result(words):
    code = "learn(); __import__('time').sleep(60) if round == 1 else sys.exit('no luck')"
    report = search(words, code, rounds=9, proposer_timeout=1)
    assert (report.exit_code, codes(report), len(fates(report))) == (3, ["proposer-failed"], 3)
    assert "timed out" in report.findings[0].message


def test_the_feedback_file_is_also_a_placeholder(words):
    command = "grep -o -e BRAVO -e ECHO {feedback} | sort -u | tr A-Z a-z >> prompt.txt"
    if not shutil.which("tr"):
        pytest.skip("needs a POSIX shell")
    assert search(words, proposer=command).improved


def test_a_limit_on_calls_leaves_enough_for_the_final_part(words, calls):
    report = search(words, "add('bravo', 'echo', str(round))", rounds=9, max_calls=330)
    assert (
        report.improved and fates(report) == ["kept", "no-gain", "unfinished"][: len(fates(report))]
    )
    assert fates(report)[-1] == "unfinished" and "330 calls" in report.search.stopped
    assert len(calls()) <= 330
    more = search(words, "add('bravo', 'echo', str(round))", rounds=9, max_calls=9999, resume=True)
    assert more.to_json() == report.to_json()


def test_a_budget_too_small_for_one_candidate_can_be_raised(words, calls):
    report = search(words, "learn()", max_calls=150)
    assert (report.exit_code, codes(report)) == (3, ["budget-spent"]) and len(calls()) <= 150
    report = search(words, "learn()", resume=True)
    assert report.improved and report.search.spend.calls == len(calls())


def test_a_live_suite_that_reads_the_prompt_must_be_run_too(words, calls):
    paid = CONFIG.replace(".words]", ".paid]") + 'lane = "live"\ndepends_on = ["prompt.txt"]'
    more_config(words, paid)
    floors = f"{words.read('evals/floors.toml')}\n[suites.paid.overall]\naccuracy = 0.3\n"
    words.write("evals/floors.toml", floors)
    (refusal,) = search(words, "learn()").findings
    assert refusal.code == "needs-live" and "paid" in refusal.details[0] and not calls()
    report = search(words, "learn()", live=True)
    assert report.improved and "paid goes stale" in report.findings[0].details[0]
    assert sorted(calls()[-3 * len(FINAL) :]) == sorted(FINAL * 3)


def test_apply_leaves_a_file_alone_that_was_edited_meanwhile(words):
    def edit_it(line):
        if line.startswith("round 1"):
            words.write("prompt.txt", "mine\n")

    report = search(words, "learn()", apply=True, log=edit_it)
    assert (report.exit_code, codes(report)) == (3, ["checkout-changed"])
    assert words.read("prompt.txt") == "mine\n" and (words / PATCH).exists()


def test_without_git(words, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert codes(search(words, "learn()")) == ["needs-git"]
