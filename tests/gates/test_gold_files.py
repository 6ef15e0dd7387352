"""`cases` as a list of files or a glob."""

import glob
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorline.errors import UsageError
from floorline.project.config import load_project
from floorline.project.gold_files import is_match
from support.changes import commit
from support.projects import (
    CASES,
    CONFIG,
    append,
    call,
    case,
    cases,
    codes,
    expect,
    regress,
    router,
)

A, B = "evals/gold/a.jsonl", "evals/gold/b.csv"
GLOB = "evals/gold/*"


def as_csv(rows):
    return "".join(",".join(row) + "\n" for row in [rows[0], *(row.values() for row in rows)])


def split(box, named=GLOB, old=CASES):
    (box / CASES).unlink()
    box.write(A, cases()[:30])
    box.write(B, as_csv(cases()[30:]))
    box.edit(CONFIG, json.dumps(old), json.dumps(named))
    return box


def gate(box, code, *words, **options):
    return expect(call(box, "gate", base="main", **options), code, *words)


def error(report):
    [found] = (finding for finding in report.findings if finding.level == "error")
    return found.code, found.file, found.line


@pytest.mark.parametrize("named", [GLOB, [B, A], "evals/**/*.[jc]s*", [A, GLOB, f"./{B}"]])
def test_splitting_a_file_is_free(live_repo, calls, named):
    expect(call(live_repo, "publish"), 0)
    commit(live_repo)
    split(live_repo, named)
    assert gate(live_repo, 0, strict=True).suites["tickets"].health.scored == 40
    expect(call(live_repo, "publish", check=True), 0)
    assert calls() == 0


@pytest.mark.parametrize("named", [CASES, [CASES]])
def test_one_file_is_plain_text_to_a_program(box, named):
    router(box).edit(CONFIG, json.dumps(CASES), json.dumps(named))
    assert load_project(box.root).suites["tickets"].cases == CASES


@pytest.mark.parametrize(
    "named, drop",
    [
        (GLOB, lambda box: (box / B).unlink()),
        (GLOB, lambda box: box.git("mv", B, "evals/gold/.b.csv")),
        (GLOB, lambda box: box.edit(CONFIG, GLOB, f"{GLOB}.jsonl")),
        ([A, B], lambda box: box.edit(CONFIG, f', "{B}"', "")),
    ],
)
def test_a_dropped_file_is_removed_cases(box, named, drop):
    split(router(box, floors="accuracy = 0.9"), named).commit()
    drop(box)
    [found] = (f for f in gate(box, 1, "cases removed").findings if f.code == "gate-weakened")
    assert found.cases == [f"t{number}" for number in range(30, 40)]


def test_the_base_has_its_own_files_even_behind_a_link(box):
    split(router(box, floors="accuracy = 0.9"))
    (box / "evals/gold").rename(box / "data")
    (box / "evals/gold").symlink_to("../data")
    box.commit()
    box.write("data/easy.jsonl", cases(300)[40:])
    gate(box, 0)
    regress(box)
    gate(box, 1, "40 cases that the base had")
    (box / B).unlink()
    gate(box, 1, "cases removed")


def test_gold_outside_git_is_compared_by_its_digests(repo):
    split(repo).write(".gitignore", f"__pycache__/\n{B}\n")
    commit(repo)
    assert codes(gate(repo, 0, B), "warning") == ["not-rebuildable"]
    repo.edit(B, "t31,crash 31,bug", "t31,crash 31,other")
    gate(repo, 1, "gold edited")


@pytest.mark.parametrize(
    "change, expected, words",
    [
        (
            lambda box: append(box, B, "t02,x 1,bug,chat"),
            ("duplicate-id", B, 12),
            f"{A}, on line 3",
        ),
        (lambda box: append(box, B, "t30,x 1,bug,chat"), ("duplicate-id", B, 12), "on line 2"),
        (lambda box: box.edit(A, '"t07"', "t07"), ("malformed-file", A, 8), ""),
        (lambda box: box.edit(B, "expected", "gold"), ("missing-column", B, None), "expected"),
        (lambda box: box.edit(B, "id,", "key,"), ("missing-column", B, None), A),
        (lambda box: box.edit(CONFIG, GLOB, "gold/*"), ("no-cases", None, None), "no file"),
        (lambda box: box.edit(CONFIG, GLOB, "**/*.toml"), ("no-cases", None, None), "floors.toml"),
        (
            lambda box: append(box, CONFIG, 'never_mention = "39"'),
            ("prompt-gives-it-away", B, None),
            "",
        ),
        (lambda box: append(box, CONFIG, 'redact = "t39"'), ("personal-name", B, None), ""),
        (
            lambda box: box.write("evals/gold/c.jsonl", [case(50, turns=["and"])]),
            ("turns-not-sent", "evals/gold/c.jsonl", None),
            "",
        ),
        (
            lambda box: box.write("evals/gold/c.jsonl", [case(50, expect_fail="x")]),
            ("unknown-arm", "evals/gold/c.jsonl", None),
            "",
        ),
    ],
)
def test_an_error_names_the_file_and_line(box, change, expected, words):
    change(split(router(box, floors="accuracy = 0.9")))
    assert error(expect(call(box, "gate"), 3, words)) == expected


def test_a_list_must_name_a_file_and_each_must_exist(box):
    split(router(box), [A, "evals/gone.csv"])
    assert error(call(box, "run"))[1] == "evals/gone.csv"
    box.edit(CONFIG, json.dumps([A, "evals/gone.csv"]), "[]")
    with pytest.raises(UsageError, match="cases"):
        load_project(box.root)


def test_a_file_whose_name_looks_like_a_glob_is_that_file(box):
    router(box, floors="accuracy = 0.9").edit(CONFIG, CASES, "t[1].jsonl")
    box.write("t[1].jsonl", cases())
    box.write("t1.jsonl", cases(5))
    box.commit()
    assert gate(box, 0).suites["tickets"].health.scored == 40
    (box / "t[1].jsonl").unlink()
    gate(box, 1, "cases removed")


def test_what_must_hold_of_the_set_need_not_hold_of_each_file(box):
    split(router(box, "exclude = { skip = true }\n"))
    expect(call(box, "run"), 3, "skip")
    box.write("evals/gold/c.jsonl", [case(50, skip=True)])
    box.write("evals/gold/d.csv", "id,input,expected\n")
    result = expect(call(box, "run"), 0).suites["tickets"]
    assert (result.health.scored, result.excluded) == (40, 1)


def test_outputs_join_across_files_by_line_or_inline(box):
    box.write(CONFIG, '[suites.s]\ncases = "*.txt"\ngrader = "exact"\ntarget.outputs = "out.txt"\n')
    for name, text in {"a.txt": "x\ny\n", "b.txt": "z\nw\n", "out.txt": "x\ny\nz\nno\n"}.items():
        box.write(name, text)
    assert [c.id for c in call(box, "run").suites["s"].cases if not c.passed] == ["4"]
    box.write(CONFIG, '[suites.s]\ncases = "*.csv"\ngrader = "exact"\n')
    box.write("a.csv", "id,expected,output\na,x,x\n")
    box.write("b.csv", "id,expected,output\nb,x,y\n")
    result = call(box, "run").suites["s"]
    assert (result.health.scored, [c.id for c in result.cases if not c.passed]) == (2, ["b"])


def test_every_file_is_gold_and_none_a_dependency(live_repo):
    append(split(live_repo), CONFIG, 'depends_on = ["**/*"]')
    expect(call(live_repo, "record", live=True), 0)
    append(live_repo, B, "t50,crash 50,bug,chat")
    gate(live_repo, 0)
    append(live_repo, "app.py", f"open({B!r}).close()")
    assert "gold-leak" in codes(call(live_repo, "run", live=True), "warning")


def test_a_held_out_case_is_looked_for_in_every_file(box):
    held = '[suites.held]\ncases = "held/*"\ntarget.python = "app:route"\ngrader = "label"\n'
    split(router(box, held + "held_out = true\n"))
    box.write("held/1.jsonl", [case(50)])
    box.write("held/2.jsonl", [case(39)])
    report = expect(call(box, "run", "held"), 3, f"In {B} too")
    assert error(report) == ("held-out-overlap", "held/2.jsonl", None)


@pytest.mark.parametrize("named, level", [(GLOB, "note"), ([A, B], "warning")])
def test_cases_are_added_to_the_last_file_or_beside_it(box, named, level):
    split(router(box, "exclude = { skip = true }\n"), named)
    append(box, A, json.dumps(case(50, skip=True)))

    def add(*inputs):
        box.write("log.jsonl", [{"input": text} for text in inputs])
        return expect(call(box, "add_cases", "tickets", box / "log.jsonl"), 0)

    assert add("refund 1", "crash 70").wrote[0] == B
    report = add("=crash 71")
    assert report.wrote[0] == "evals/gold/b.added.jsonl"
    assert codes(report, level) == ["cases-added"]
    assert add("=crash 71", "crash 70").wrote == []


STEPS = st.lists(
    st.sampled_from(["*", "**", "a", "?", "*.csv", ".*", "[ab]*"]), min_size=1, max_size=3
)


def test_a_glob_finds_in_a_commit_what_it_finds_on_disk(box):
    names = ["b.csv", ".c.csv", "a/b.csv", "a/a/a", "a/.h/b.csv", ".h/a", "c/a/b.csv", "a/.x"]
    for name in names:
        box.write(name, "x")

    @settings(max_examples=150, derandomize=True, database=None, deadline=None)
    @given(STEPS)
    def check(steps):
        on_disk = set(glob.glob("/".join(steps), root_dir=box.root, recursive=True))  # noqa: PTH207
        assert {name for name in names if is_match(steps, name.split("/"))} == on_disk & set(names)

    check()
