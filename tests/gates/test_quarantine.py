import datetime

import pytest

from floorline import UsageError
from support.projects import (
    FLOORS,
    append,
    call,
    codes,
    crash,
    expect,
    regress,
    router,
)

TODAY = datetime.datetime.now(datetime.UTC).date()


def day(offset):
    return str(TODAY + datetime.timedelta(days=offset))


def quarantine(box, case, until=30, **more):
    return call(
        box, "quarantine", "tickets", case, reason="flaky upstream", until=day(until), **more
    )


def test_it_is_its_own_waiver_and_floors_move_to_the_cases_left(repo):
    regress(repo, "4, 5, 0")
    expect(call(repo, "gate", base="main"), 1)
    expect(quarantine(repo, "t00"), 0)
    report = expect(call(repo, "gate", base="main", strict=True), 0)
    suite = report.suites["tickets"]
    assert suite.metrics["overall"]["accuracy"].floor == pytest.approx(37 / 39)
    assert [(w.what, w.reason) for w in report.waivers] == [
        ("case t00 in quarantine", "flaky upstream")
    ]
    assert not next(case for case in suite.cases if case.id == "t00").passed
    repo.edit("app.py", "4, 5, 0", "4, 5, 0, 1")
    expect(call(repo, "gate", base="main"), 1)


def test_a_hard_case_in_quarantine_buys_no_room(repo):
    expect(quarantine(repo, "t04"), 0)
    regress(repo, "4, 5, 0")
    expect(call(repo, "gate"), 1)


def test_a_must_pass_case_shows_alone_and_rests_in_quarantine(live_repo):
    append(live_repo, FLOORS, '[suites.tickets."id=t04"]\naccuracy = 1')
    report = expect(call(live_repo, "gate"), 1, "id=t04")
    assert [name for name in report.suites["tickets"].metrics if name.startswith("id=")] == [
        "id=t04"
    ]
    expect(quarantine(live_repo, "t04"), 0)
    expect(call(live_repo, "gate", strict=True), 0)
    expect(call(live_repo, "quarantine", "tickets", "t04", lift=True), 0)
    expect(call(live_repo, "gate"), 1)


def test_its_crash_spoils_no_run(repo):
    crash(repo, "0")
    expect(quarantine(repo, "t00"), 0)
    for command in ("gate", "record", "calibrate", "gate"):
        expect(call(repo, command), 0)


@pytest.mark.parametrize(
    "spoil", [lambda box: regress(box, "4, 5, 0"), lambda box: crash(box, "0")]
)
def test_calibrating_meanwhile_neither_blocks_the_gate_nor_forgives_the_case(repo, spoil):
    spoil(repo)
    expect(quarantine(repo, "t00"), 0)
    floors = repo.read(FLOORS)
    assert codes(expect(call(repo, "calibrate", lower=True), 0), "warning") == []
    assert repo.read(FLOORS) == floors
    expect(call(repo, "gate", base="main", strict=True), 0)
    expect(call(repo, "quarantine", "tickets", "t00", lift=True), 0)
    assert call(repo, "gate").exit_code in (1, 3)


def test_a_case_that_must_not_break_is_not_forgiven_when_its_quarantine_ends(box):
    router(box, "must_not_break = true\nmargin = 0.2\n")
    expect(call(box, "calibrate"), 0)
    regress(box, "4, 5, 0")
    expect(quarantine(box, "t00", until=0), 0)
    expect(call(box, "calibrate"), 0)
    base = box.commit()
    expect(call(box, "gate"), 0)
    box.edit(FLOORS, day(0), day(-1))
    assert codes(expect(call(box, "gate"), 1)) == ["case-broken"]
    expect(call(box, "quarantine", "tickets", "t00", lift=True), 0)
    assert codes(expect(call(box, "gate", base=base), 1)) == ["case-broken"]


def test_it_is_shown_by_a_gate_that_does_not_run_its_suite(repo):
    append(repo, "floorline.toml", repo.read("floorline.toml").replace("s.tickets", "s.other"))
    expect(call(repo, "quarantine", "other", "t00", reason="slow", until=day(1)), 0)
    assert [(w.suite, w.reason) for w in call(repo, "gate", "tickets").waivers] == [
        ("other", "slow")
    ]


def test_an_expired_one_counts_again_and_one_that_came_right_is_pointed_out(repo):
    expect(quarantine(repo, "t00", until=0), 0)
    assert "quarantine-passing" in codes(expect(call(repo, "gate"), 0), "note")
    repo.edit(FLOORS, day(0), day(-1))
    regress(repo, "4, 5, 0")
    report = expect(call(repo, "gate"), 1)
    assert ("quarantine-expired" in codes(report, "note"), report.waivers) == (True, [])


def test_it_cannot_last_or_go_unexplained(repo):
    for options in ({"until": day(91)}, {"until": day(-1)}, {"until": "soon"}, {"reason": " "}):
        with pytest.raises(UsageError):
            call(repo, "quarantine", "tickets", "t00", **{"reason": "r", "until": day(1)} | options)
    with pytest.raises(UsageError, match="no case"):
        quarantine(repo, "t99")
    expect(quarantine(repo, "t00", until=90), 0)
    repo.edit(FLOORS, day(90), day(91))
    assert codes(expect(call(repo, "gate"), 3)) == ["quarantine-too-long"]


def test_a_gate_with_every_limit_in_quarantine_is_not_green(box):
    router(box).write(FLOORS, '[suites.tickets."id=t00"]\naccuracy = 1')
    expect(quarantine(box, "t00"), 0)
    assert codes(expect(call(box, "gate"), 3)) == ["gate-cannot-fail"]


def test_the_flakiest_cases_are_named(box):
    router(box, "trials = 4\n", floors="accuracy = 0.5")
    box.edit(
        "app.py",
        "    kind, number",
        "    if text == 'refund 0' and next(TURNS) % 2: return 'no'\n    kind, number",
    )
    append(box, "app.py", "TURNS = iter(range(99))")
    expect(call(box, "gate"), 0, "The flakiest: t00 passed 2 of 4")
