import csv
import io
import subprocess

import pytest
from sklearn.metrics import cohen_kappa_score

from floorline.errors import UsageError
from support import projects
from support.labelling import ANSWERS, LABELS, answer, desk_of, is_good, judged, label_truly, lines
from support.projects import append, call, codes, expect, said
from support.provider import KEY, Provider, verdicts


def queue(desk, name="random"):
    return desk.queue(name, desk.labels())


def agreement(box):
    return call(box, "gate").suites["answers"].agreement


def require(box, least):
    box.edit("floorline.toml", "[suites.answers]\n", f"[suites.answers]\nmin_kappa = {least}\n")


def overrule(box, case, good, note="the judge misread it", suite="answers"):
    desk = desk_of(box, suite)
    return desk.save([desk.label(desk.first[case].key, good, {}, note, overrules=True)])[0]


def test_labels_measure_the_judge_with_no_second_suite(project):
    desk = desk_of(project)
    label_truly(desk, queue(desk))
    report = expect(call(project, "gate", strict=True), 0, "catches 10 of 15 bad outputs")
    found = report.suites["answers"].agreement
    people, judge = [is_good(answer(n)) for n in range(40)], [n % 4 > 0 for n in range(40)]
    assert found.kappa == pytest.approx(cohen_kappa_score(people, judge))
    assert [each.case for each in found.disagreements] == ["q01", "q09", "q17", "q25", "q33"]
    assert (found.estimate.judged, found.estimate.value) == (0.75, 0.625)
    assert [desk.outputs[key].case.id for key in queue(desk, "disagreed")][:2] == ["q01", "q09"]
    assert {line["author"] for line in lines(project)} == {"test"}


def test_each_criterion_has_its_kappa(project):
    desk = desk_of(project)
    texts = {key: output.record.output for key, output in desk.outputs.items()}
    met = {k: {"polite": "away" not in t, "right": "idea" not in t} for k, t in texts.items()}
    desk.save([desk.label(key, is_good(texts[key]), met[key]) for key in texts])
    assert agreement(project).criteria == {"polite": 1.0, "right": 0.0}


def test_the_estimate_takes_only_labels_before_the_first_gap_in_the_draw(project):
    desk = desk_of(project)
    keys = queue(desk)
    label_truly(desk, keys[:19] + keys[20:25] + keys[26:])
    assert (agreement(project).labels, agreement(project).estimate) == (38, None)
    label_truly(desk, keys[19:20])
    assert agreement(project).estimate.labels == 25


def test_min_kappa_gives_no_verdict_until_the_labels_bear_the_judge_out(project):
    require(project, 0.7)
    desk = desk_of(project)
    good = [key for key, output in desk.outputs.items() if is_good(output.record.output)]
    label_truly(desk, good[:19])
    expect(call(project, "gate"), 3, "there are 19 labels")
    label_truly(desk, good)
    expect(call(project, "gate"), 3, "all 25 labels have the same verdict")
    label_truly(desk, queue(desk))
    expect(call(project, "gate"), 0, "kappa of 0.714")
    project.edit("floorline.toml", "0.7", "0.8")
    assert codes(expect(call(project, "gate"), 3, "is 0.714")) == ["judge-not-validated"]


def test_dropping_the_labels_that_count_against_the_judge_is_a_weakening(project):
    require(project, 0.5)
    desk = desk_of(project)
    saved = label_truly(desk, queue(desk))
    base = project.commit()
    expect(call(project, "gate", base=base), 0)
    desk.save([desk.undo(next(label.id for label in saved if label.case == "q01"))])
    expect(call(project, "gate", base=base), 1, "labels changed or removed", "q01")
    project.edit("floorline.toml", "min_kappa = 0.5\n", "")
    expect(call(project, "gate", base=base), 1, "min_kappa changed")


def test_labels_outlive_their_outputs_but_not_their_judge(project):
    desk = desk_of(project)
    label_truly(desk, queue(desk))
    project.write(ANSWERS, project.read(ANSWERS).replace("number", "no.").encode())
    found = call(project, "review").suites["answers"].agreement
    assert (found.labels, found.caught, found.estimate) == (40, 10, None)
    project.edit("floorline.toml", "It is polite.", "It is kind.")
    found = call(project, "review").suites["answers"].agreement
    assert (found.labels, found.outdated) == (0, 40)


def test_a_fail_overruled_to_a_pass_is_a_weakening_shown_with_its_note(project):
    overrule(project, "q04", True, "rude, but it was asked to be")
    report = expect(call(project, "gate", base="main"), 1, 'q04 ("rude, but it was asked to be")')
    assert codes(report) == ["gate-weakened"]
    suite = report.suites["answers"]
    assert suite.metrics["overall"]["pass_rate"].value == 31 / 40
    assert (suite.agreement.labels, len(suite.agreement.disagreements)) == (1, 1)
    call(project, "waive", reason="agreed", base="main")
    expect(call(project, "gate", base="main"), 0)
    expect(call(project, "gate", base=project.commit()), 0)


def test_a_pass_overruled_to_a_fail_counts_and_taking_that_back_is_a_weakening(project):
    overrule(project, "q01", False, "evasive")
    assert codes(expect(call(project, "gate", base="main"), 1)) == ["below-floor"]
    base = project.commit()
    (project / LABELS).unlink()
    expect(call(project, "gate", base=base), 1, 'overruling label removed from q01 ("evasive")')


def test_overruling_holds_for_that_output_only_and_every_metric_follows(box):
    projects.router(box, floors="macro_f1 = 0.5")
    call(box, "calibrate", runs=2)
    for case in ("t04", "t05"):
        overrule(box, case, True, suite="tickets")
    found = expect(call(box, "gate"), 0).suites["tickets"].metrics["overall"]
    assert (found["accuracy"].value, found["macro_f1"].value) == (1.0, 1.0)
    box.edit("app.py", '"other"', '"another"')
    assert call(box, "gate").suites["tickets"].metrics["overall"]["accuracy"].value == 0.95


def test_a_plain_label_changes_no_grade_and_overruling_needs_a_note(project):
    desk = desk_of(project)
    with pytest.raises(UsageError, match="needs a note"):
        desk.label(desk.first["q04"].key, True, {}, " ", overrules=True)
    desk.save([desk.label(desk.first["q01"].key, False, {})])
    expect(call(project, "gate", base="main"), 0)


@pytest.mark.parametrize("by_union", [True, False])
def test_two_branches_labels_merge_and_the_later_one_stands(project, by_union):
    desk = desk_of(project)
    first, second, third = queue(desk)[:3]
    [early] = desk.save([desk.label(first, True, {})])
    if not by_union:  # as in a service's own merges
        project.write(".git/info/attributes", "* merge=text\n")
    project.commit()
    project.git("checkout", "-qb", "other")
    desk.save([desk.label(second, True, {}), desk.undo(early.id)])
    project.commit()
    project.git("checkout", "-q", "main")
    desk.save([desk.label(third, True, {}), desk.label(second, False, {})])
    project.commit()
    merged = subprocess.run(["git", "merge", "other"], cwd=project.root, capture_output=True)
    assert (merged.returncode == 0) == by_union
    assert {k: v.good for k, v in desk.labels().verdicts.items()} == {second: False, third: True}


@pytest.mark.parametrize(
    ("line", "code"),
    [('{"floorline":"label","format":1,"case"', "bad-labels"), ('{"format":2}', "newer-format")],
)
def test_a_line_that_cannot_be_read_gives_no_verdict(project, line, code):
    overrule(project, "q01", False)
    append(project, LABELS, line)
    assert codes(expect(call(project, "gate"), 3)) == [code]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_are_read_as_an_editor_saves_them(project, encoding):
    overrule(project, "q01", False, "évasif")
    project.write(LABELS, project.read(LABELS).replace("\n", "\r\n\r\n").encode(encoding))
    assert agreement(project).disagreements[0].note == "évasif"


def test_a_file_of_the_users_own_under_that_name_is_left_alone(project):
    project.write(LABELS, [{"id": 1, "label": "spam"}])
    expect(call(project, "gate", base="main", strict=True), 0)
    assert codes(call(project, "review")) == ["bad-labels"]


def test_the_queue_of_changes_is_against_the_base_even_after_recording(box):
    projects.calibrated(box.root).git("checkout", "-qb", "change")
    projects.regress(box, "4, 7")
    call(box, "record")
    call(box, "run")
    desk = desk_of(box, "tickets")
    changed = [desk.outputs[key] for key in queue(desk, "changed")]
    assert [(o.case.id, desk.before(o)) for o in changed] == [("t05", "other"), ("t07", "bug")]


def test_a_judge_that_wavers_on_one_output_puts_it_in_a_queue(project):
    desk = desk_of(project)
    assert queue(desk, "wavered") == []
    desk = desk_of(project)
    record = desk.first["q02"].record
    reply = record.extra["judge"] | {"reply": '{"verdicts": [true, false]}'}
    desk.first["q02"].records.append(type(record)(record.output, extra={"judge": reply}))
    assert queue(desk, "wavered") == [desk.first["q02"].key]


def test_with_no_outputs_review_says_how_to_get_some(box):
    expect(call(projects.router(box), "review"), 3, "floorline run")


def exported(box, **options):
    expect(call(box, "review", export=box / "out.csv", **options), 0)
    return list(csv.DictReader(io.StringIO((box / "out.csv").read_text(encoding="utf-8-sig"))))


def take_back(box, rows, encoding="utf-8", delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return call(box, "review", import_=box.write("in.csv", text.getvalue().encode(encoding)))


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t")])
def test_a_csv_goes_out_with_no_verdict_and_comes_back_as_excel_saves_it(
    project, encoding, delimiter
):
    rows = exported(project)
    assert list(rows[0]) == [
        *("key", "case", "input", "gold", "output"),
        *("label", "met: polite", "met: right", "note", "overrule"),
    ]
    for row in rows[:30]:
        row |= {"label": "Good " if is_good(row["output"]) else "BAD", "note": "déjà vu; très bien"}
    assert take_back(project, rows[::-1], encoding, delimiter).summary == "Imported 30 new labels."
    assert take_back(project, rows).summary == "Imported 0 new labels."
    assert agreement(project).estimate.labels == 30
    assert lines(project)[0]["note"] == "déjà vu; très bien"
    with pytest.raises(UsageError, match="may contain labels"):
        exported(project)


@pytest.mark.parametrize(
    "cells", [{"label": "maybe"}, {"note": "hm"}, {"label": "bad", "overrule": "y"}]
)
def test_a_bad_row_is_named_and_nothing_is_imported(project, cells):
    first, second, *_ = exported(project)
    report = expect(take_back(project, [first | {"label": "good"}, second | cells]), 3)
    assert (codes(report), report.findings[0].line) == (["bad-label"], 3)
    assert not (project / LABELS).exists()


def test_a_row_whose_output_has_changed_is_left_out(project):
    first, second, *_ = (row | {"label": "good"} for row in exported(project))
    report = take_back(project, [first, second | {"key": "o-0"}])
    assert (codes(report, "warning"), len(lines(project))) == (["labels-left-out"], 1)
    assert second["case"] in said(report)


def test_a_formula_stays_text_in_the_csv(box):
    outputs = ["=cmd|' /c calc'!A0", "+1", " @SUM(A1)", "-2", "'quoted"]
    rows = exported(judged(box, outputs), queue="all")
    assert [row["output"] for row in rows] == [f"'{output.strip()}" for output in outputs]


SEVERAL = """
[suites.rag]
cases = "cases.jsonl"
[suites.rag.graders.right]
name = "exact"
fields = { output = "answer" }
[suites.rag.graders.tone]
name = "judge"
model = "openai:j"
base_url = "URL"
votes = 3
criteria = { polite = "It is polite to {{ who }}." }
fields = { output = "answer", context = "notes" }
"""


def test_several_graders_have_their_criteria_split_votes_and_overruling(box, monkeypatch):
    rows = [
        {"id": n, "input": n, "expected": "a", "who": who} for n, who in enumerate(["Al", "Bo"])
    ]
    box.write("cases.jsonl", [row | {"output": {"answer": "a", "notes": ["p"]}} for row in rows])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    votes = iter([True, False, False])
    with Provider(lambda sent: verdicts("to Al." in str(sent.body) or next(votes))) as server:
        box.write("floorline.toml", SEVERAL.replace("URL", server.url))
        expect(call(box, "record", live=True), 0)
    desk = desk_of(box, "rag")
    [key] = queue(desk, "wavered")
    assert desk.criteria(desk.outputs[key].case) == {"tone.polite": "It is polite to Bo."}
    desk.save([desk.label(key, True, {"tone.polite": True}, "it is", overrules=True)])
    assert lines(box, "evals/labels/rag.jsonl")[0]["met"]["tone.polite"] is False
    found = call(box, "review").suites["rag"].metrics["overall"]
    assert (found["pass_rate"].value, found["tone.pass_rate"].value) == (1.0, 1.0)
