"""Planted personal data reaches no file but the gold, and no output of any command."""

import json
import shutil

import msgspec
import pytest

import floorline
from floorline.cli.output import render
from floorline.project.redaction import KINDS, Redaction
from floorline.tools.review.server import Asked, Pages, Site
from support import searches
from support.labelling import desk_of
from support.projects import call, codes, expect

EMAIL, PHONE, CARD = "jane.roe@example.com", "+1 415 555 0132", "4111 1111 1111 1111"
TRACES = ["jane.ro", "555 0132", "4111 1111", "ACC-1234", "Roebuck"]
PLANTED = [EMAIL, PHONE, CARD, "ACC-12345678", "Roebuck"]
APP = """
import os

def answer(text):
    print("asked", text)
    with open(os.environ["CALLS"], "a") as log:
        log.write("call\\n")
    if text.startswith("raise"):
        raise ValueError(f"cannot reach {text}")
    return text
"""
CONFIG = """
[suites.s]
cases = "gold.jsonl"
target = { python = "app:answer" }
grader = "exact"
lane = "live"
max_unjudged = 1
SETTING

[suites.fed]
cases = "gold.jsonl"
target = { suite = "s" }
grader = "label"
max_unjudged = 1
"""
REDACT = """redact = ["email", "phone", "card", 'ACC-\\d+', "privacy:hide"]"""


def gold():
    rows = [{"input": f"mine is {data}", "expected": f"mine is {data}"} for data in PLANTED]
    rows += [
        {"input": EMAIL, "expected": "john.doe@example.com"},  # the same, once both are hidden
        {"input": "x" * 45 + f" {EMAIL} {CARD}", "expected": "cut short in the reason"},
        {"input": f"raise {' '.join(PLANTED)}", "expected": "no"},
        {"input": "plain", "expected": "plain"},
    ]
    return [{"id": f"c{n}", **row} for n, row in enumerate(rows)]


def project(box, setting):
    box.write("floorline.toml", CONFIG.replace("SETTING", setting))
    box.write("app.py", APP)
    box.write("privacy.py", "def hide(text):\n    return text.replace('Roe' + 'buck', '[name]')\n")
    box.write("gold.jsonl", gold())
    return box


def accuracy(report, suite="s"):
    return report.suites[suite].metrics["overall"]["accuracy"].value


def stored(box):
    files = (
        path
        for path in box.root.rglob("*")
        if path.is_file() and not {".git", "__pycache__"} & {*path.parts}
    )
    return "".join(p.read_text(errors="ignore") for p in files if p.name != "gold.jsonl")


def test_nothing_planted_is_stored_or_printed_and_no_score_changes(box, calls):
    project(box, REDACT)
    printed = []
    live = {"live": True, "log": printed.append}
    reports = [
        expect(call(box, "run", "s", save=box / "run.json", **live), 0),
        expect(call(box, "calibrate", runs=2, **live), 0),
        expect(call(box, "gate"), 0),
        expect(call(box, "gate", from_=box / "run.json"), 0),
        expect(call(box, "gate", **live), 0),
    ]
    assert [accuracy(report) for report in reports] == [6 / 8] * 5
    assert [accuracy(report, "fed") for report in reports[1:]] == [6 / 8] * 4
    box.commit()
    box.write("gold.jsonl", [gold()[0] | {"expected": PHONE}, *gold()[1:]])
    reports += [
        call(box, "waive", reason="fixed", base="main"),
        call(box, "prove"),
        call(box, "check"),
    ]
    reports.append(call(box, "compare", "baseline", "s", suite="s", **live))
    formats = ("text", "markdown", "junit", "html", "json")
    everything = "".join([stored(box), *printed, *(render(r, f) for r in reports for f in formats)])
    assert [trace for trace in TRACES if trace in everything] == []
    assert "mine is [email]" in box.read("evals/baselines/s.jsonl")


@pytest.mark.parametrize(("setting", "more_calls"), [(REDACT, 2), ('store = "scores"', 2), ("", 0)])
def test_an_output_that_was_not_kept_is_asked_for_again_when_its_gold_changes(
    box, calls, setting, more_calls
):
    expect(call(project(box, setting), "calibrate", "s", runs=2, live=True), 0)
    calls()
    assert (accuracy(expect(call(box, "gate", "s"), 0)), calls()) == (6 / 8, 0)
    box.write(
        "gold.jsonl", [row | {"expected": EMAIL} if row["id"] == "c5" else row for row in gold()]
    )
    expect(call(box, "gate", "s"), 3)
    expect(call(box, "calibrate", "s", live=True), 0)
    assert (accuracy(expect(call(box, "gate", "s"), 0)), calls()) == (7 / 8, more_calls)


def test_scores_alone_commit_no_output(box, calls):
    project(box, 'store = "scores"').edit("floorline.toml", '"label"', '"exact"')
    report = expect(call(box, "calibrate", runs=2, live=True), 0)
    committed = "".join(path.read_text() for path in (box / "evals/baselines").glob("s.*"))
    assert [word for word in (*TRACES, "mine is", "plain") if word in committed] == []
    assert accuracy(expect(call(box, "gate"), 0), "fed") == accuracy(report, "fed")


@pytest.mark.parametrize("setting", [REDACT, 'store = "scores"'])
def test_a_baseline_that_is_older_than_the_setting_is_pointed_out(box, calls, setting):
    expect(call(project(box, ""), "calibrate", "s", runs=2, live=True), 0)
    assert "personal-data" in codes(call(project(box, setting), "gate", "s"), "warning")
    assert "personal-data" in codes(call(box, "check"), "warning")
    calls()
    expect(call(box, "calibrate", "s"), 0)
    assert (codes(call(box, "gate", "s"), "warning"), calls()) == ([], 0)


def alone(box, settings, rows):
    """One live suite, whose target gives back its input."""
    project(box, "").write("gold.jsonl", [{"id": f"c{n}", **row} for n, row in enumerate(rows)])
    box.write("floorline.toml", CONFIG.partition("grader")[0] + f'lane = "live"\n{settings}')
    return box


def test_a_hidden_label_counts_as_one_label_in_a_replay(box, calls):
    pairs = [
        (EMAIL, EMAIL),
        (EMAIL, "none"),
        ("none", EMAIL),
        ("none", "none"),
        ("ACC-12345678",) * 2,
    ]
    rows = [{"input": said, "expected": label} for label, said in pairs * 8]
    reports = [call(alone(box, 'grader = "label"', rows), "run", live=True)]
    shutil.rmtree(box / ".floorline")
    alone(box, f'grader = "label"\n{REDACT}', rows)
    reports += [call(box, "calibrate", runs=2, live=True), call(box, "gate")]
    values = [expect(r, 0).suites["s"].metrics["overall"]["macro_f1"].value for r in reports]
    assert values == pytest.approx([2 / 3] * 3)
    assert [trace for trace in TRACES if trace.lower() in stored(box).lower()] == []


def test_what_a_grader_prints_or_quotes_of_the_gold_is_hidden(box, calls, capfd):
    rows = [{"input": PHONE, "expected": f"{EMAIL} it is"}]
    alone(box, f'grader = "own:grade"\n{REDACT}', rows).write(
        "own.py",
        "def grade(output, expected):\n    print(output)\n    return 1, f'{expected[:10]}...'",
    )
    expect(call(box, "record", live=True), 0)
    printed = capfd.readouterr().err
    assert "[phone]" in printed
    assert [trace for trace in TRACES if trace in printed + stored(box)] == []


def test_a_metric_of_the_whole_set_gets_every_output_or_is_refused(box, calls):
    own = 'grader = "exact"\nfields = { output = "n" }\ncustom_metrics = { size = "own:size" }\n'
    rows = [{"input": {"n": "12", "by": by}, "expected": "12"} for by in (EMAIL, "nobody")]
    alone(box, own + REDACT, rows).write("own.py", "size = lambda _, said: len(''.join(said))")
    box.edit("app.py", "text.startswith", "str(text).startswith")
    for report in (call(box, "calibrate", runs=2, live=True), call(box, "gate")):
        assert expect(report, 0).suites["s"].metrics["overall"]["size"].value == 4
    box.edit("gold.jsonl", '"n": "12"', f'"n": "{EMAIL}"')
    assert codes(expect(call(box, "calibrate", live=True), 3)) == ["personal-name"]
    assert "jane.ro" not in stored(box)
    with pytest.raises(floorline.UsageError) as refused:
        call(alone(box, own + 'store = "scores"', rows), "check")
    assert refused.value.code == "bad-setting"


def test_scores_alone_commit_no_logged_output(box, tmp_path):
    (tmp_path / "log.csv").write_text("input,output\nnew,what was answered\n")
    expect(call(project(box, 'store = "scores"'), "add_cases", "s", tmp_path / "log.csv"), 0)
    assert "log.csv" in stored(box) and "what was answered" not in stored(box)


def test_calibrate_notes_what_looks_personal(box, calls):
    report = expect(call(project(box, ""), "calibrate", "s", runs=2, live=True), 0)
    [note] = [finding for finding in report.findings if finding.code == "personal-data"]
    assert 'redact = ["email", "card", "phone"]' in note.remedy
    assert "personal-data" not in codes(
        call(project(box, REDACT), "calibrate", "s", live=True), "note"
    )


def test_an_id_cannot_be_redacted_and_a_misspelt_kind_is_no_pattern(box):
    project(box, REDACT).write("gold.jsonl", [{"input": EMAIL, "expected": "x"}])
    report = expect(call(box, "run", "s", live=True), 3, "[email]")
    assert codes(report) == ["personal-name"]
    with pytest.raises(floorline.UsageError, match='"emails" is not a kind'):
        call(project(box, 'redact = "emails"'), "check")


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("write to o'neil+tag@mail.example.co.uk.", "write to [email]."),
        ("(415) 555-0132, 415.555.0132 or 4155550132", "[phone], [phone] or [phone]"),
        ("+44 20 7946 0958 / 020 7946 0958 / +4930901820", "[phone] / [phone] / [phone]"),
        ("4111-1111-1111-1111 and 378282246310005.", "[card] and [card]."),
        (f"{CARD} 12/26, {PHONE} {CARD}", "[card] 12/26, [phone][card]"),
        (json.dumps(f"a\n{CARD}\t{PHONE}x7"), '"a\\n[card]\\t[phone]x7"'),
        (
            "卡号4111111111111111和415\u2011555\u20110132,415-555-0133",
            "卡号[card]和[phone],[phone]",
        ),
        (f"'{EMAIL}'", "'[email]'"),
        ("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20", None),
        ("4111 1111 1111 1112", "4111 1111 1111 1112"),
        ("on 2024-01-15 at 10:30, $1,234,567.89, 0.4155550132, v1.2.3", None),
        ("0.8760692392099815, 221.28375807005506, 8.51808259547483e-07", None),
        ("3782.822463.10005 or 4111111111111111.00000", "[card] or [card].00000"),
    ],
)
def test_the_kinds(text, hidden):
    assert Redaction(KINDS, None).text(text) == (hidden or text)


@pytest.mark.parametrize("source", ["baseline", "report"])
def test_labels_are_redacted_and_bound_to_the_whole_output(box, calls, source):
    project(box, REDACT)
    expect(call(box, "calibrate", runs=2, live=True), 0)
    (box / ".floorline/report.json").unlink()
    if source == "report":
        (box / "evals/baselines/s.jsonl").rename(box / "aside")
        expect(call(box, "run", "s", live=True), 0)
    desk = desk_of(box, "s")
    assert [desk.grade(output).ok for output in desk.first.values()] == [*[True] * 5, 0, 0, 1]
    site = Site({"s": desk}, Pages(None, None, msgspec.to_builtins), None)
    key = desk.first["c5"].key
    pages = [site.label(Asked(key=key, good=True, note=f"{EMAIL} is right", overrules=True))]
    pages += [site.item(Asked(key=key)) for key in desk.outputs]
    expect(call(box, "review", "s", export=box / "sheet.csv", queue="all"), 0)
    assert [trace for trace in TRACES if trace in stored(box) + str(pages)] == []
    assert accuracy(call(box, "run", "s", live=True)) == 7 / 8
    box.edit("app.py", "return text", "return text.replace('jane', 'joan')")
    assert accuracy(call(box, "run", "s", live=True)) == 5 / 8


def test_cases_from_a_log_are_redacted_and_added_once(box, tmp_path):
    project(box, REDACT)
    log = tmp_path / "log.csv"
    log.write_text(f"input,output\nmine is {EMAIL},ok\ncall {PHONE},I called {PHONE}\n")
    for _ in range(2):
        expect(call(box, "add_cases", "s", log), 0)
    assert box.read("gold.jsonl").count("\n") == len(gold()) + 1
    assert "call [phone]" in box.read("gold.jsonl")
    assert [trace for trace in TRACES if trace in stored(box)] == []


def test_a_search_stores_nothing_planted_and_finds_the_same_gain(box):
    searches.write_project(box, searches.CONFIG + 'redact = "email"\n')
    box.edit("app.py", 'else "?"', f'else "ask {EMAIL[:4]}" + "{EMAIL[4:]}"')
    report = searches.search(searches.calibrate(box), "learn(); print(feedback)")
    assert report.improved
    assert "jane.ro" not in stored(box) + report.to_json()
