import json

import pytest

from floorline.errors import DataError
from floorline.runs.permission import require_live

MODEL = 'target = { model = "openai:m" }\n'
OURS = {"full_name": "us/app", "fork": False}
THEIRS = {"full_name": "them/app", "fork": True}


def pull(head, base=OURS):
    return {"pull_request": {"head": {"repo": head}, "base": {"repo": base}}}


def after(event, head):
    return {"workflow_run": {"event": event, "head_repository": head, "repository": OURS}}


def refusal(job):
    try:
        require_live(job)
    except DataError as error:
        return error.code
    return None


def outcomes(job):
    """Without, then with, `live_on_pull_request`."""
    settings = ("", "live_on_pull_request = true")
    return [refusal(job(MODEL + setting, live=True)) for setting in settings]


FREE, OWN, FORK = [None, None], ["live-on-pull-request", None], ["live-on-fork"] * 2


def test_only_a_live_suite_needs_the_flag(job):
    assert refusal(job(MODEL)) == "needs-live"
    assert refusal(job(MODEL, live=True)) is None
    assert refusal(job(MODEL + 'lane = "offline"')) is None


@pytest.mark.parametrize(
    ("event", "payload", "wanted"),
    [
        ("push", {"repository": THEIRS}, FREE),
        ("schedule", {}, FREE),
        ("merge_group", {}, FREE),
        ("pull_request", pull(OURS), OWN),
        ("pull_request", pull(THEIRS, base=THEIRS), OWN),
        ("pull_request", pull({"fork": False}), OWN),
        ("pull_request", pull(THEIRS), FORK),
        ("pull_request", pull({"fork": True}), FORK),
        ("pull_request", pull(None), FORK),
        ("pull_request", None, FORK),
        ("pull_request_target", pull(THEIRS), FORK),
        ("pull_request_review", pull(THEIRS), FORK),
        ("workflow_run", after("push", OURS), FREE),
        ("workflow_run", after("pull_request", OURS), OWN),
        ("workflow_run", after("pull_request", THEIRS), FORK),
        ("issue_comment", {"issue": {"pull_request": {}}}, FORK),
        ("issue_comment", {"issue": {}}, FREE),
    ],
)
def test_github(job, box, monkeypatch, event, payload, wanted):
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(box.write("event.json", json.dumps(payload))))
    assert outcomes(job) == wanted


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({"PIPELINE_SOURCE": "schedule", "PROJECT_ID": "1"}, FREE),
        ({"MERGE_REQUEST_SOURCE_PROJECT_ID": "1", "MERGE_REQUEST_PROJECT_ID": "1"}, OWN),
        ({"MERGE_REQUEST_SOURCE_PROJECT_ID": "2", "MERGE_REQUEST_PROJECT_ID": "1"}, FORK),
        ({"PIPELINE_SOURCE": "merge_request_event"}, FORK),
    ],
)
def test_gitlab(job, monkeypatch, variables, wanted):
    for name, value in variables.items():
        monkeypatch.setenv(f"CI_{name}", value)
    assert outcomes(job) == wanted
