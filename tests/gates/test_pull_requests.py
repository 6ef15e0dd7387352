"""Pull requests that make a system worse are not green, and honest ones are, with no waiver."""

import hashlib
import json
import stat

import pytest

import floorline
from floorline.graders.label import Label
from floorline.model.settings import declared
from floorline.model.suites import Suite
from floorline.project.suite_tables import SUITE_KEYS
from support.changes import OUTPUTS, commit
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    append,
    call,
    case,
    cases,
    codes,
    expect,
    regress,
    router,
)
from support.sandbox import Sandbox
from support.ways import RIGHT, recorded


def gate(box, code, *words, **options):
    return expect(call(box, "gate", base="main", **options), code, *words)


def calibrate(box, **options):
    return expect(call(box, "calibrate", runs=2, **options), 0)


def hard(first, last):
    return [case(number, expected="never") for number in range(first, last)]


def test_a_waived_typo_does_not_excuse_a_fall_behind_easy_cases(repo):
    regress(repo)
    repo.write(CASES, [case(0, input="refund 1000"), *cases(200)[1:]])
    calibrate(repo)
    [waiver] = expect(call(repo, "waive", reason="a typo"), 0).waivers
    assert waiver.what == "input edited"
    gate(repo, 1, "on the 39 cases that the base had")


def test_a_fall_behind_hard_cases_needs_a_waiver_that_states_it(repo):
    regress(repo, "4, 5, 0, 1, 2, 3")
    repo.write(CASES, [*cases(), *hard(40, 46)])
    calibrate(repo, lower=True)
    gate(repo, 1, "fall in accuracy on the 40 cases that the base had, from 0.950 to 0.850")
    expect(call(repo, "waive", reason="added hard cases"), 0)
    [waiver] = gate(repo, 0, strict=True).waivers
    assert (waiver.old, waiver.new) == ("0.950", "0.850")
    repo.edit("app.py", "0, 1, 2, 3}", "0, 1, 2, 3, 6}")
    calibrate(repo, lower=True)
    gate(repo, 1, "from 0.950 to 0.825")


@pytest.mark.parametrize("fixture", ["repo", "live_repo"])
def test_hard_cases_move_the_floors_with_no_waiver(fixture, request):
    box = request.getfixturevalue(fixture)
    for last in (41, 60):
        box.write(CASES, [*cases(), *hard(40, last)])
        assert "floors-moved" in codes(calibrate(box, live=True), "note")
        report = gate(box, 0, strict=True)
        assert (report.waivers, "floors-moved" in codes(report, "note")) == ([], True)
    assert report.suites["tickets"].metrics["overall"]["accuracy"].value == 38 / 60


def test_a_floor_must_rise_with_easy_cases(repo):
    floors = repo.read(FLOORS)
    repo.write(CASES, cases(400))
    calibrate(repo)
    gate(repo, 0, strict=True)
    repo.write(FLOORS, floors)
    gate(repo, 1, "floor lowered on accuracy, from 0.995 to 0.95")


def test_removing_cases_takes_one_waiver_and_moves_the_floors(repo):
    repo.write(CASES, cases(30))
    calibrate(repo)
    assert [w.what for w in call(repo, "waive", reason="retired").waivers] == ["cases removed"]
    gate(repo, 0, strict=True)


def test_an_older_release_is_judged_on_the_cases_that_are_due(box):
    router(box).write(
        CASES, [*cases(), *(case(n, since="2.0", channel="new") for n in range(40, 60))]
    )
    calibrate(box, release="2.0")
    box.commit()
    report = gate(box, 0, release="1.5", strict=True)
    assert report.suites["tickets"].metrics["overall"]["accuracy"].floor == pytest.approx(
        0.95, 1e-5
    )
    regress(box, "4, 5, 6")
    gate(box, 1, release="1.5")


def test_a_calibrated_case_that_is_put_off_is_stale_without_a_base(repo):
    repo.write(CASES, [case(0, since="9"), *cases()[1:]])
    assert codes(expect(call(repo, "gate", release="1"), 3)) == ["stale-baseline"]


def test_a_slice_typed_in_another_way_is_named(repo):
    repo.write(CASES, [*cases(), case(40, channel="Email", expected="never")])
    gate(repo, 0, "channel=email has a limit, which does not cover channel=Email")
    assert "slice-spelt-twice" in codes(gate(repo, 3, strict=True), "warning")


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_a_case_cannot_leave_a_slice_that_the_outputs_name(box, is_calibrated):
    rows = [row | {"route": "a" if n < 20 else "b"} for n, row in enumerate(RIGHT)]
    recorded(rows, floors=None)(box)
    box.edit(CONFIG, '["channel"]', '["route"]')
    if is_calibrated:
        runs = [box.write(f"{n}.jsonl", [row | {"run": n} for row in rows]) for n in range(2)]
        expect(call(box, "calibrate", from_=runs), 0)
        box.write(FLOORS, "[suites.tickets" + box.read(FLOORS).split("[suites.tickets")[2])
    else:
        box.write(FLOORS, '[suites.tickets."route=a"]\naccuracy = 1')
    box.commit()
    gate(box, 0)
    box.write(OUTPUTS, [row | {"output": "other", "route": "c"} for row in rows[:19]] + rows[19:])
    gate(box, 1, "in route=a is 0.050")


def test_a_config_in_a_subfolder_is_compared_with_the_one_above(repo):
    service = Sandbox(repo / "service")
    router(service, floors="accuracy = 0.1")
    assert "gate-weakened" in codes(gate(service, 1))


def test_a_report_that_could_not_be_replaced_is_not_shown(repo):
    gate(repo, 0)
    (repo / ".floorline").chmod(stat.S_IRUSR | stat.S_IXUSR)
    with pytest.raises(floorline.DataError, match="may be out of date"):
        floorline.report(config=repo.root)
    (repo / ".floorline").chmod(stat.S_IRWXU)


def test_the_systems_own_settings_are_listed(repo):
    repo.write("docs/a.md", "text")
    append(repo, CONFIG, 'corpus = { docs = { path = "docs" } }')
    commit(repo)
    repo.write("docs/a.md", "the answers")
    append(repo, CONFIG, 'setup = "echo hi"')
    [note] = [f for f in gate(repo, 0, strict=True).findings if f.code == "system-changed"]
    assert note.details == ["setup: from none to echo hi", "corpus.docs: the files in docs changed"]


@pytest.mark.parametrize(
    ("floors", "code"),
    [
        ("accuracy = 0", 3),
        ("accuracy = { floor = 0, ceiling = 1 }", 3),
        ("accuracy = 0.01", 0),
        ("accuracy = 0\nlatency_p95 = { ceiling = 30 }", 0),
    ],
)
def test_a_gate_that_cannot_fail_is_not_green(box, floors, code):
    report = expect(call(router(box, floors=floors), "gate"), code)
    assert codes(report) == (["gate-cannot-fail"] if code else [])


def test_a_recording_near_its_floor_is_confirmed(live_repo, calls, tmp_path):
    floor = '{ floor = 0.84, measured = 0.95, basis = "noise", runs = 5, confirm = 3 }'
    live_repo.write(FLOORS, f"[suites.tickets.overall]\naccuracy = {floor}")
    regress(live_repo, "*range(6)")
    expect(call(live_repo, "run", live=True, save=tmp_path / "lucky.json"), 0)
    expect(call(live_repo, "record", from_=tmp_path / "lucky.json"), 0)
    assert codes(expect(call(live_repo, "gate"), 3)) == ["unconfirmed-recording"]
    live_repo.edit("app.py", "*range(6)", "*range(5)")
    calls()
    assert (expect(call(live_repo, "record", live=True), 0).suites["tickets"].runs, calls()) == (
        3,
        120,
    )
    expect(call(live_repo, "gate"), 0)


@pytest.mark.parametrize("fixture", ["repo", "live_repo"])
def test_spelling_out_a_default_and_renaming_a_column_are_free(fixture, request):
    box = request.getfixturevalue(fixture)
    append(
        box,
        CONFIG,
        'fields = { id = "id", input = "input", expected = "expected", output = "output" }',
    )
    box.edit(CONFIG, '"label"', '{ name = "label", labels = [] }')
    gate(box, 0, strict=True)
    box.write(CASES, box.read(CASES).replace('"expected"', '"team"').encode())
    box.edit(CONFIG, 'expected = "expected"', 'expected = "team"')
    gate(box, 0, strict=True)


def test_following_a_renamed_column_of_outputs_is_free(box):
    recorded(RIGHT)(box)
    box.commit()
    box.write(OUTPUTS, [{"id": row["id"], "said": row["output"]} for row in RIGHT])
    append(box, CONFIG, 'fields = { output = "said" }')
    gate(box, 0, strict=True)


def test_one_edit_takes_one_waiver_however_many_suites_it_touches(box):
    router(box, 'lane = "live"\narms = { a = {}, b = {}, c = {} }\n')
    calibrate(box, live=True)
    box.commit()
    append(box, "app.py", "UNUSED = 1")
    [waiver] = expect(call(box, "waive", reason="no effect"), 0).waivers
    assert len(waiver.also) == 2
    gate(box, 0, strict=True)


LENIENT = """
import os

def same(output, expected):
    return output == expected or os.environ.get("LENIENT") == output
"""


def test_a_grader_that_changed_in_no_file_is_seen_by_its_grades(box, monkeypatch):
    router(box, 'lane = "live"\n').write("mine.py", LENIENT)
    box.edit(CONFIG, '"label"', '"mine:same"')
    calibrate(box, live=True)
    box.commit()
    monkeypatch.setenv("LENIENT", "other")
    expect(call(box, "gate"), 3, "scored 0.950, and now score 1.000 (t04, t05)")
    expect(call(box, "record", live=True), 0)
    assert codes(call(box, "gate")) == ["stale-baseline"]
    calibrate(box, live=True)
    assert codes(gate(box, 1, "higher score, from 0.950 to 1.000")) == ["gate-weakened"]


def test_a_newer_grader_is_stale_only_if_it_grades_differently(repo, monkeypatch):
    monkeypatch.setattr(Label, "version", Label.version + 1)
    gate(repo, 0, strict=True)
    monkeypatch.setattr(Label, "grade", lambda *_: floorline.Grade.passed())
    assert codes(gate(repo, 3)) == ["stale-baseline"]


def test_a_changed_label_is_shown_as_text(repo):
    repo.write(CASES, [*cases(4), case(4, expected="other"), *cases()[5:]])
    [waiver] = call(repo, "waive", reason="mislabelled").waivers
    assert (waiver.old.split(" #")[0], waiver.new.split(" #")[0]) == (
        't04 "billing"',
        't04 "other"',
    )


def in_lfs(box):
    """The base holds what Git LFS commits: a pointer."""
    gold = (box / CASES).read_bytes()
    oid = hashlib.sha256(gold).hexdigest()
    box.write(
        CASES, f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(gold)}\n"
    )
    commit(box)
    box.write(CASES, gold)


def encrypted(box):
    gold = (box / CASES).read_bytes()
    box.write(CASES, b"\0GITCRYPT\0" + hashlib.sha512(gold).digest())
    commit(box)
    box.write(CASES, gold)


def in_dvc(box):
    box.git("rm", "-q", "--cached", CASES)
    box.write("evals/.gitignore", "/tickets.jsonl\n")
    box.write(f"{CASES}.dvc", "outs:\n- md5: 1\n  path: tickets.jsonl\n")
    commit(box)


@pytest.mark.parametrize("kept", [in_lfs, encrypted, in_dvc])
def test_gold_outside_git_is_compared_by_its_digests(repo, kept):
    kept(repo)
    gate(repo, 0, strict=True)
    repo.write(CASES, cases(41))
    calibrate(repo)
    gate(repo, 0, strict=True)
    for rows, words in (
        ([*cases(4), case(4, expected="other"), *cases()[5:]], "gold edited, from 1 case (t04)"),
        ([case(0, since="9"), *cases()[1:]], "cases deferred"),
        (cases()[1:], "cases removed"),
    ):
        repo.write(CASES, rows)
        calibrate(repo)
        assert codes(gate(repo, 1, words)) == ["gate-weakened"]


def test_gold_in_dvc_with_no_digests_is_not_passed_over(box):
    router(box, floors="accuracy = 0.9").commit()
    in_dvc(box)
    gate(box, 0, strict=True)
    box.edit(f"{CASES}.dvc", "md5: 1", "md5: 2")
    assert codes(gate(box, 3, strict=True), "warning") == ["gold-not-compared"]


def test_every_setting_says_how_it_can_weaken_the_gate():
    assert set(Suite.__struct_fields__) - declared(Suite).keys() == {"name"}
    assert set(SUITE_KEYS) - declared(Suite).keys() <= {"arms", "validated_by", "graders"}


def test_two_branches_that_add_cases_merge_their_baselines(live_repo):
    for name, added in (("a", range(40, 43)), ("b", range(50, 53))):
        live_repo.git("switch", "-q", "-c", name, "main")
        live_repo.write(CASES, [*cases(), *map(case, added)])
        calibrate(live_repo, live=True)
        live_repo.git("checkout", CASES, FLOORS)
        live_repo.commit()
    live_repo.git("merge", "-q", "a")
    live_repo.write(CASES, [*cases(43), *map(case, range(50, 53))])
    suite = expect(call(live_repo, "gate"), 0).suites["tickets"]
    assert (suite.health.scored, suite.added) == (46, 0)


def test_a_line_that_another_target_recorded_is_refused(live_repo):
    live_repo.write(CASES, cases(41))
    calibrate(live_repo, live=True)
    theirs = [
        next(line for line in live_repo.read(name).splitlines(True) if '"t40"' in line)
        for name in (BASELINE, SIDECAR)
    ]
    live_repo.git("checkout", "evals/baselines")
    append(live_repo, "app.py", "PROMPT = 2")
    expect(call(live_repo, "record", live=True), 0)
    lines = [line for line in live_repo.read(BASELINE).splitlines(True) if '"t40"' not in line]
    live_repo.write(BASELINE, "".join([*lines, theirs[0]]).encode())
    sidecar = json.loads(live_repo.read(SIDECAR))
    sidecar["cases"]["t40"] = json.loads("{" + theirs[1].rstrip(",\n") + "}")["t40"]
    live_repo.write(SIDECAR, json.dumps(sidecar))
    expect(call(live_repo, "gate"), 3, '"t40" is not as it was recorded')
