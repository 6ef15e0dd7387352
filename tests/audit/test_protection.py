"""From `init` to rung 3, and what it takes to prove that a check is required."""

import json

import pytest

import floorline
from support.pages import serving
from support.workflows import (
    PROJECT,
    WORKFLOW,
    audited,
    classic,
    codes,
    finding,
    job,
    steps,
    workflow,
)

API = "/repos/acme/router"
FORBIDDEN = (403, {"message": "Resource not accessible by integration"}, {})
GATE = steps("- run: floorline gate")


def rules(*checks):
    parameters = {"required_status_checks": [{"context": c, "integration_id": 1} for c in checks]}
    return [{"type": "deletion"}, {"type": "required_status_checks", "parameters": parameters}]


def thin(level, name="main"):
    checks = {"enforcement_level": level, "contexts": ["evals"], "checks": []}
    return {"name": name, "protected": True, "protection": {"required_status_checks": checks}}


def ruleset(enforcement, include="~DEFAULT_BRANCH"):
    conditions = {"ref_name": {"include": [include], "exclude": []}}
    return {"enforcement": enforcement, "conditions": conditions, "rules": rules("evals")}


def required_workflow(path):
    workflows = [{"path": path, "repository_id": 7, "ref": "refs/heads/main"}]
    return [{"type": "workflows", "parameters": {"workflows": workflows}}]


@pytest.mark.parametrize(
    ("branch", "pattern", "rung"),
    [
        ("main", "~DEFAULT_BRANCH", 2),
        ("release/1", "~DEFAULT_BRANCH", 1),
        ("release/1", "refs/heads/*", 1),
        ("release/1", "refs/heads/**", 1),
        ("release/1", "refs/heads/release/*", 2),
        ("release/1/a", "refs/heads/release/*", 1),
        ("release/1/a", "refs/heads/release/**/*", 2),
        ("qa-1/a/b", "refs/heads/qa**/**/*", 2),
    ],
)
def test_a_ruleset_covers_the_branches_that_github_says(box, branch, pattern, rung):
    box.git("init", "-q", "-b", "main")
    audited(box, GATE, ruleset("active", pattern))
    box.commit()
    report = floorline.audit(box.root, branch=branch, protection=box / "../reply.json")
    assert report.repos[0].rung == rung


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (classic("lint", "evals"), None),
        ({"required_status_checks": {"checks": [{"context": "evals", "app_id": None}]}}, None),
        (thin("non_admins"), None),
        (rules("evals"), None),
        (ruleset("active"), None),
        (classic("lint", "ci / evals", "Evals"), "not-required"),
        ({"enforce_admins": {"enabled": True}}, "not-required"),
        (thin("off"), "not-required"),
        ([], "not-required"),
        (ruleset("evaluate"), "not-required"),
        (ruleset("active", "refs/heads/release/*"), "not-required"),
        (ruleset("active", "~ALL") | {"target": "tag"}, "not-required"),
        (ruleset("active", "~ALL") | {"target": "push"}, "not-required"),
        (ruleset("active", "refs/heads/**/*") | {"target": "branch"}, None),
        (ruleset("active", "refs/*"), "not-required"),
        (required_workflow(WORKFLOW), None),
        (required_workflow(".github/workflows/theirs.yml"), "protection-unknown"),
        (thin("everyone", name="develop"), "protection-unknown"),
        ([{"id": 1, "enforcement": "active"}], "protection-unknown"),
        ({"message": "Resource not accessible", "status": "403"}, "protection-unknown"),
        (None, "protection-unknown"),
    ],
)
def test_a_saved_reply(box, reply, outcome):
    repo = audited(box, GATE, reply)
    assert (repo.mechanism, repo.rung) == (2, 1 if outcome else 2)
    assert [found.code for found in repo.findings] == [outcome] * bool(outcome)


@pytest.mark.parametrize("text", ["", "not json", '{"hello": 1}', "[1]", "[" * 100_000])
def test_a_file_that_is_no_such_reply_is_refused(box, text):
    report = floorline.audit(box.root, protection=box.write("reply.json", text))
    assert (report.exit_code, report.findings[0].code) == (3, "bad-protection")


def test_pages_saved_by_powershell(box):
    audited(box, GATE)
    pages = json.dumps(rules("lint")) + "\r\n" + json.dumps(rules("evals"))
    saved = box.write("reply.json", pages.encode("utf-16"))
    assert floorline.audit(box.root, protection=saved).repos[0].rung == 2


MATRIX = "strategy:\n  matrix:\n    python: ['3.11', '3.12']\n    os: [linux]"


@pytest.mark.parametrize(
    ("keys", "required", "other"),
    [
        ("name: Quality gate", "Quality gate", "evals"),
        (MATRIX, "evals (3.12, linux)", "evals"),
        (MATRIX + "\nname: py${{ matrix.python }}", "py3.11", "py3.11 (3.11, linux)"),
        (
            MATRIX + "\ncontinue-on-error: ${{ matrix.python == '3.12' }}",
            "evals (3.11, linux)",
            "evals (3.12, linux)",
        ),
        (
            MATRIX + "\n    exclude: [{python: '3.11'}]",
            "evals (3.12, linux)",
            "evals (3.11, linux)",
        ),
    ],
)
def test_the_required_name_is_the_checks(box, keys, required, other):
    text = steps("- run: floorline gate", keys=keys)
    assert [audited(box, text, classic(name)).rung for name in (required, other)] == [2, 1]


def test_a_called_workflows_check_is_named_after_both_jobs(box):
    shared = workflow(job("- run: floorline gate", name="gate"), on="on: workflow_call")
    caller = "on: pull_request\njobs:\n  ci:\n    uses: ./.github/workflows/shared.yml\n"
    files = PROJECT | {".github/workflows/shared.yml": shared, WORKFLOW: caller}
    assert [audited(box, files, classic(name)).rung for name in ("ci / gate", "gate")] == [2, 1]


@pytest.fixture
def asked(box, monkeypatch):
    audited(box, GATE)
    box.commit()
    box.git("remote", "add", "origin", "git@example.invalid:acme/router.git")

    def ask(replies):
        with serving({API + path: reply for path, reply in replies.items()}) as server:
            monkeypatch.setenv("GITHUB_API_URL", server.url)
            monkeypatch.setenv("GITHUB_TOKEN", "made-up-token")
            report = floorline.audit(box.root, github=True)
        assert {headers["Authorization"] for _, headers in server.requests} == {
            "Bearer made-up-token"
        }
        assert "made-up-token" not in report.to_json()
        return report.repos[0]

    return ask


CLASSIC, BRANCH, RULES = "/branches/main/protection", "/branches/main", "/rules/branches/main"
NEXT = {"Link": f'<{{url}}{API}{RULES}?page=2>; rel="next"'}


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ({CLASSIC: classic("evals"), RULES: []}, None),
        ({CLASSIC: FORBIDDEN, BRANCH: thin("everyone")}, None),
        ({CLASSIC: classic("lint"), RULES: rules("evals")}, None),
        ({RULES: (200, rules("lint"), NEXT), f"{RULES}?page=2": rules("evals")}, None),
        ({"": {"default_branch": "trunk"}, "/rules/branches/trunk": rules("evals")}, None),
        ({CLASSIC: classic("lint"), RULES: []}, "not-required"),
        (
            {CLASSIC: FORBIDDEN, BRANCH: {"name": "main", "protected": False}, RULES: []},
            "not-required",
        ),
        ({CLASSIC: FORBIDDEN, BRANCH: FORBIDDEN, RULES: []}, "protection-unknown"),
        ({CLASSIC: classic("lint"), RULES: FORBIDDEN}, "protection-unknown"),
        (
            {CLASSIC: b"<html>", RULES: (200, [], {"Link": '<{url}0/x>; rel="next"'})},
            "protection-unknown",
        ),
        ({}, "protection-unknown"),
    ],
)
def test_the_api(asked, replies, outcome):
    repo = asked(replies)
    assert (repo.mechanism, repo.rung) == (2, 1 if outcome else 2)
    assert [found.code for found in repo.findings] == [outcome] * bool(outcome)


def test_a_refusal_is_named(asked):
    assert "HTTP 403" in finding(asked({CLASSIC: FORBIDDEN}), "protection-unknown").message


def test_from_init_to_rung_three(box):
    box.commit()
    box.git("remote", "add", "origin", "https://example.invalid/acme/router")
    box.cli("init", "--source", "../floorline").expect(0)
    assert floorline.audit(box.root).repos[0].mechanism == 1

    floorline.calibrate(config=box.root)
    repo = floorline.audit(box.root).repos[0]
    assert (repo.mechanism, repo.rung, codes(repo)) == (2, 1, set())

    def proven(replies):
        with serving({API + path: reply for path, reply in replies.items()}) as server:
            done = box.json(
                "audit", "--github", "--min-rung", 2, env={"GITHUB_API_URL": server.url}
            )
        return done.code, done.json["repos"][0]["mechanism"], done.json["repos"][0]["rung"]

    assert proven({CLASSIC: classic("floorline")}) == (0, 2, 2)
    floorline.publish(config=box.root).raise_for_verdict()
    box.edit(".github/workflows/floorline.yml", "# - run: floorline", "- run: floorline")
    assert proven({CLASSIC: FORBIDDEN}) == (1, 3, 1)
    assert proven({CLASSIC: FORBIDDEN, RULES: rules("floorline")}) == (0, 3, 3)


def test_what_init_writes_for_gitlab(box):
    box.commit()
    box.cli("init", "--ci", "gitlab", "--source", "../floorline").expect(0)
    floorline.calibrate(config=box.root)
    repo = floorline.audit(box.root).repos[0]
    assert (repo.mechanism, codes(repo)) == (2, set())
