import pytest

from floorline.cli.announce import SUMMARY_LIMIT, announce, comment_key
from floorline.model.findings import Finding
from floorline.model.report import Report
from support.github import BOT, TOKEN, Api, job_environment
from support.reports import red

PERSON = {"login": "someone", "type": "User"}


@pytest.fixture
def api(tmp_path, monkeypatch):
    with Api() as api:
        payload = {"pull_request": {"number": 7}}
        for name, value in job_environment(
            tmp_path, tmp_path, api, "pull_request", payload
        ).items():
            monkeypatch.setenv(name, value)
        yield api


def post(folder, report=None, token=TOKEN, key="evals"):
    announce(report or red(), folder, token=token, key=key)


def test_the_comment_is_found_on_a_later_page_and_a_persons_copy_is_left_alone(api, tmp_path):
    post(tmp_path)
    text = api.comments.pop()["body"]
    for _ in range(120):
        api.add("Looks good.", PERSON)
    api.add(text, PERSON)
    api.add(text, BOT)
    post(tmp_path, Report.of("gate", []))
    assert [comment["body"] == text for comment in api.comments[120:]] == [True, False]


def test_a_personal_token_edits_its_own_comment_and_each_key_has_one(api, tmp_path):
    api.user = PERSON
    for key in ("a", "b", "a"):
        post(tmp_path, key=key)
    assert len(api.comments) == 2


@pytest.mark.parametrize(
    ("refusal", "token"), [(422, TOKEN), (500, TOKEN), (None, "x"), (None, "")]
)
def test_a_failure_to_comment_is_only_a_notice(api, tmp_path, capsys, refusal, token):
    api.refusal = refusal
    post(tmp_path, token=token)
    assert "::notice title=floorline::No comment was posted" in capsys.readouterr().out


def test_an_api_that_is_down_is_only_a_notice(api, tmp_path, capsys):
    api.shutdown()
    api.server_close()
    post(tmp_path)
    assert "the call to GitHub failed (ConnectError)" in capsys.readouterr().out


def test_the_summary_counts_what_the_step_has_written_already(api, tmp_path, capsys):
    summary = tmp_path / "summary.md"
    summary.write_bytes(b"x" * (SUMMARY_LIMIT - 9000))
    found = [Finding.worse("below-floor", "語" * 300, "Fix it.", suite=f"s{n}") for n in range(400)]
    report = Report.of("gate", found)
    post(tmp_path, report)
    assert SUMMARY_LIMIT - 3000 < summary.stat().st_size <= SUMMARY_LIMIT
    assert "left out" in api.comments[0]["body"]
    post(tmp_path, report)
    assert summary.stat().st_size <= SUMMARY_LIMIT
    assert "The step summary is full" in capsys.readouterr().out


def test_a_summary_that_cannot_be_written_is_only_a_notice(api, tmp_path, capsys):
    (tmp_path / "summary.md").mkdir()
    post(tmp_path)
    assert "The step summary cannot be written" in capsys.readouterr().out
    assert len(api.comments) == 1


def test_an_annotation_names_its_file_from_the_root_of_the_repo(api, tmp_path, capsys):
    finding = Finding.unjudged("duplicate-id", "m", "r", file="evals/a.csv", line=3)
    post(tmp_path / "app", Report.of("gate", [finding]), token=None)
    assert "file=app/evals/a.csv,line=3::" in capsys.readouterr().out
    assert api.calls == []


def test_a_comment_under_its_old_key_is_taken_over(api, tmp_path):
    post(tmp_path, key="old")
    announce(red(), tmp_path, token=TOKEN, key="new", old_key="old")
    post(tmp_path, key="new")
    assert len(api.comments) == 1


def test_two_projects_in_one_job_do_not_share_a_comment(api, tmp_path):
    assert comment_key(tmp_path / "a") != comment_key(tmp_path / "b")
