import json

from floorline.files import write_whole
from floorline.project import baselines
from floorline.project.config import load_project
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    append,
    call,
    cases,
    codes,
    expect,
    regress,
    router,
)


def runs(box):
    return len(json.loads(box.read(SIDECAR))["runs"])


def test_a_live_suite_is_gated_on_its_baseline_with_no_call(live_repo, calls):
    suite = expect(call(live_repo, "gate"), 0).suites["tickets"]
    assert (suite.source, suite.runs, calls()) == ("baseline", 2, 0)
    assert expect(call(live_repo, "gate", live=True), 0).suites["tickets"].source == "fresh"
    assert calls() == 40


def test_an_offline_suite_s_code_may_change_but_not_its_calibration(repo):
    append(repo, "app.py", "EDITED = 1")
    expect(call(repo, "gate"), 0)
    expect(call(repo, "check"), 0)
    (repo / SIDECAR).unlink()
    expect(call(repo, "gate"), 3, SIDECAR)


def test_what_shapes_no_output_makes_nothing_stale(live_repo):
    append(live_repo, CONFIG, "concurrency = 2\ntimeout = 5\nretries = 0\nmax_calls = 9")
    live_repo.write(CASES, [row | {"note": "new"} for row in reversed(cases())])
    live_repo.write(SIDECAR, json.dumps(json.loads(live_repo.read(SIDECAR)), indent=4))
    expect(call(live_repo, "gate", strict=True), 0)


def test_a_crlf_checkout_is_not_stale(live_repo, tmp_path):
    live_repo.git("clone", "-q", "-c", "core.autocrlf=true", ".", tmp_path / "windows")
    clone = type(live_repo)(tmp_path / "windows")
    assert all(b"\r\n" in (clone / name).read_bytes() for name in ("app.py", BASELINE, CASES))
    expect(call(clone, "gate", base="HEAD", strict=True), 0)


def test_a_glob_sees_new_files_and_not_the_eval_s_own(box):
    router(box, 'lane = "live"\ndepends_on = ["**/*"]\n').write(".gitignore", "*.log\n__pycache__")
    box.commit()
    expect(call(box, "calibrate", live=True, runs=2), 0)
    box.write("debug.log", "ignored")
    box.write(CASES, cases(41))
    expect(call(box, "gate"), 0)
    box.write("prompts/new.txt", "new")
    expect(call(box, "gate"), 3, "prompts/new.txt changed")
    box.edit(CONFIG, '"**/*"', '"**/*", "promts/*"')
    assert codes(call(box, "gate")) == ["no-such-dependency"]


def test_record_adds_runs_up_to_five_and_starts_anew_on_a_change(live_repo, calls):
    floors = live_repo.read(FLOORS)
    counts = [expect(call(live_repo, "record", live=True), 0) and runs(live_repo) for _ in range(4)]
    assert (counts, calls()) == ([3, 4, 5, 5], 160)
    append(live_repo, "app.py", "EDITED = 1")
    expect(call(live_repo, "record", live=True), 0)
    assert (runs(live_repo), live_repo.read(FLOORS)) == (1, floors)
    expect(call(live_repo, "gate"), 0)


def test_recording_until_lucky_does_not_work(live_repo, monkeypatch):
    regress(live_repo, "*range(0 if os.environ.get('LUCKY') else 20)")
    recorded = expect(call(live_repo, "record", live=True), 0, "will not pass them")
    assert recorded.suites["tickets"].runs == 3
    red = expect(call(live_repo, "gate"), 1, "18 cases that passed in every")
    assert red.suites["tickets"].metrics["overall"]["accuracy"].baseline == 0.95
    monkeypatch.setenv("LUCKY", "1")
    expect(call(live_repo, "record", live=True), 0)
    expect(call(live_repo, "gate"), 1)


def test_a_saved_run_is_recorded_once(live_repo):
    saved = live_repo / "saved.json"
    expect(call(live_repo, "run", live=True, save=saved), 0)
    expect(call(live_repo, "record", from_=saved), 0)
    expect(call(live_repo, "record", from_=saved), 3, "repeated-recording", "Copies of one")
    assert runs(live_repo) == 3


def test_record_does_not_change_the_calibrated_cases(live_repo):
    live_repo.write(CASES, cases()[1:])
    expect(call(live_repo, "record", live=True), 0, "will not pass them")
    expect(call(live_repo, "gate"), 3, "now removed")


def test_with_declared_floors_every_case_must_be_recorded(box):
    router(box, 'lane = "live"\n', floors="accuracy = 0.9")
    expect(call(box, "gate"), 3, "is missing")
    expect(call(box, "record", live=True), 0)
    expect(call(box, "gate"), 0)
    box.write(CASES, cases(41))
    expect(call(box, "gate"), 3, "1 case was never recorded (t40)")


def test_a_quiet_live_lane_is_noticed(live_repo):
    append(live_repo, CONFIG, "max_age_days = 30")
    expect(call(live_repo, "gate"), 0)
    project = load_project(live_repo.root)
    old = baselines.load_baseline(project, project.suites["tickets"])
    old.sidecar.runs = [type(run)(id=run.id, date="2020-01-01") for run in old.sidecar.runs]
    write_whole(baselines.files_of(old, project.evals), project.root)
    expect(call(live_repo, "gate"), 3, "on 2020-01-01, is over 30 days old")
    expect(call(live_repo, "record", live=True), 0)
    expect(call(live_repo, "gate"), 0)


def test_a_newer_sidecar_is_refused_by_name_and_kept(repo):
    repo.edit(SIDECAR, '"format": 2', '"format": 3')
    for command in ("gate", "calibrate", "record"):
        assert codes(expect(call(repo, command), 3, SIDECAR, "format 3")) == ["newer-format"]
