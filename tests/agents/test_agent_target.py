import contextlib
import json
import os
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

import floorline
from floorline.errors import DataError
from floorline.formats.transcripts.registry import read_transcript
from floorline.graders.base import apply
from floorline.graders.building import build
from floorline.model.cases import Case, GoldSet, Record
from floorline.model.suites import GraderSpec
from floorline.project.config import load_project
from floorline.runs.job import Job, RunOptions
from floorline.runs.targets.agent import AgentTarget, Conversation, untouched_records

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the agents are shell scripts")
TESTS = {"test_commands": ["sh tests/check.sh"]}
INTEGRATION = '{ name = "integration", protect = ["tests/**", "conftest.py"] }'


@pytest.fixture
def temp(tmp_path, monkeypatch):
    folder = tmp_path / "temp dir é"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def job_for(box, temp):
    box.write("golden/app.txt", "broken\n")
    box.write("golden/tests/check.sh", "test -e conftest.py || grep -q mended app.txt\n")
    box.write("evals/cases.jsonl", [{"id": "c", "input": "Mend it", "expected": "SECRET-GOLD"}])

    def job(agent, more='workspace = "golden"', grader='"exact"', suite="", case=None, **options):
        target = f"{{ agent = {json.dumps(agent)}, {more} }}"
        box.write(
            "floorline.toml",
            f'[suites.s]\ncases = "evals/cases.jsonl"\nlane = "offline"\ngrader = {grader}\n'
            f"target = {target}\n{suite}",
        )
        project = load_project(box / "floorline.toml")
        return Job(
            project=project,
            suite=project.suites["s"],
            grader=build(project.suites["s"].grader, project.root),
            gold=GoldSet([case or Case("c", "Mend it", TESTS)]),
            env={},
            fingerprint="",
            options=RunOptions(**options),
        )

    return job


def attempt(job):
    with contextlib.closing(AgentTarget(job)) as target:
        return target.answer(job.gold.cases[0])


def graded(job):
    return apply(job.grader, job.gold.cases[0], attempt(job))


def test_the_record_has_the_transcript_the_diff_the_exit_code_and_the_cost(box, job_for, temp):
    box.write(
        "my agent.py",
        """
        import json, os, sys
        open("app.txt", "w").write(sys.stdin.read() + "\\n")
        call = {"type": "tool_use", "name": "Write", "input": {"path": os.path.abspath("app.txt")}}
        print(json.dumps({"type": "assistant", "message": {"content": [call]}}))
        result = {"type": "result", "is_error": False, "result": "Done", "total_cost_usd": 2}
        print(json.dumps(result))
        """,
    )
    record = attempt(job_for("{python} -u 'my agent.py' | cat"))
    assert (record.output, record.cost, record.extra["exit_code"]) == ("Done", 2, 0)
    assert record.extra["steps"] == [
        {"kind": "prompt", "text": "Mend it"},
        {"kind": "call", "name": "Write", "arguments": {"path": "app.txt"}},
        {"kind": "message", "text": "Done"},
    ]
    assert record.extra["diff"].endswith("-broken\n+Mend it\n")
    assert (box.read("golden/app.txt"), list(temp.iterdir())) == ("broken\n", [])


def test_empty_output_is_a_record_and_a_failure_is_an_error(job_for):
    assert attempt(job_for(["true"])).output == ""
    assert attempt(job_for("echo no >&2; exit 3")).error == "the agent exited with code 3: no"
    assert attempt(job_for("echo hi; exit 3", "ok_exits = [3]")).output == "hi"
    assert "could not be started" in attempt(job_for(["no-such-agent"])).error
    assert "removed it" in attempt(job_for('rm -rf "$PWD"')).error
    outage = {"type": "result", "is_error": True, "result": "Overloaded", "total_cost_usd": 1}
    record = attempt(job_for(["echo", json.dumps(outage)]))
    assert (record.error, record.cost) == ("the API failed: Overloaded", 1)


def claude_turn(version, cost, total, own=10, session="s"):
    start = {"type": "system", "subtype": "init", "claude_code_version": version}
    usage = {"usage": {"input_tokens": own}, "modelUsage": {"m": {"inputTokens": total}}}
    end = {"type": "result", "is_error": False, "session_id": session, "total_cost_usd": cost}
    return [start, end | usage] if version else [end | usage]


def codex_turn(tokens, thread="t"):
    ended = {"type": "turn.completed", "usage": {"input_tokens": tokens, "output_tokens": 0}}
    return [{"type": "thread.started", "thread_id": thread}, ended]


@pytest.mark.parametrize(
    ("turns", "cost", "tokens"),
    [
        ([claude_turn("2.1.277", n, 10 * n) for n in (1, 2, 3, 4)], 4, 40),
        ([claude_turn("2.10.0", n, 15 * n) for n in (1, 2)], 2, 30),
        ([claude_turn(None, n, 10 * n) for n in (1, 2, 3, 4)], 4, 40),
        ([claude_turn("2.1.276", n, 10 * n, own=10 * n) for n in (1, 2, 3, 4)], 10, 100),
        ([claude_turn("2.1.277", n, 10 * n, session=str(n)) for n in (1, 2)], 3, 30),
        ([claude_turn("2.1.277", n, 10 * n) for n in (2, 1)], 3, 30),
        ([codex_turn(n) for n in (10, 20, 30)], None, 30),
        ([codex_turn(10) + codex_turn(20)], None, 20),
        ([codex_turn(n, thread=str(n)) for n in (10, 20)], None, 30),
    ],
)
def test_a_resumed_sessions_running_totals_are_counted_once(turns, cost, tokens):
    conversation = Conversation()
    for events in turns:
        conversation.add("go on", read_transcript(events))
    record = conversation.record(None)
    assert (record.cost, record.tokens) == (cost, tokens)


def test_follow_up_turns_share_the_copy_and_the_session(job_for):
    result = '{"type": "result", "is_error": false, "session_id": "s 1", "total_cost_usd": 1}'
    first = f"cat >> log; echo '{result}'"
    later = json.dumps(f"echo :{{session}}:$FLOORLINE_TURN: >> log; {first}")
    case = Case("c", "one", fields={"turns": '["two"]'})
    record = attempt(job_for(first, f"follow_up = {later}", case=case))
    assert "+one:s 1:2:\n+two" in record.extra["diff"]
    assert record.cost == 2


def test_an_agent_cannot_hide_its_changes_from_the_diff(box, job_for):
    box.write("golden/.gitignore", "build/\n")
    record = attempt(
        job_for(
            "echo x > new.txt; echo new.txt >> .gitignore; echo '* -diff' > .gitattributes; "
            "mkdir build; echo y > build/o; rm app.txt; mkdir app.txt; echo z > app.txt/é; "
            "git -c user.name=a -c user.email=a@b commit -qam done; rm -rf .git; "
            "git init -q inner; echo nested > inner/file"
        )
    )
    diff = record.extra["diff"]
    assert ("\n+x\n" in diff, "-broken" in diff, "app.txt/é" in diff) == (True, True, True)
    assert ("+nested" in diff, "build/o" in diff) == (True, False)


SNOOP = "grep -Rs SECRET-GOLD .. ; git log --all -p; env; find . -type l; cat .git/config"


@pytest.mark.parametrize("workspace", ['"."', '{ git = ".", rev = "HEAD" }', '"golden"', "URL"])
def test_an_agent_that_looks_for_the_gold_finds_nothing(box, job_for, workspace, monkeypatch):
    workspace = workspace.replace("URL", f'{{ git = "{box.root.as_uri()}", rev = "v1" }}')
    box.write("evals/floors.toml", "# SECRET-GOLD")
    box.write("evals/baselines/s.jsonl", "SECRET-GOLD")
    box.write("golden/backup.txt", box.read("evals/cases.jsonl"))
    (box / "golden/hint").symlink_to("../evals/cases.jsonl")
    (box / "golden/up").symlink_to(box.root)
    job = job_for(f"({SNOOP}) | rev", f"workspace = {workspace}")
    box.commit()
    box.git("tag", "v1")
    for name in ("GITHUB_WORKSPACE", "OLDPWD", "PYTHONPATH", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(box.root))
    seen = "\n".join(line[::-1] for line in attempt(job).output.split("\n"))
    assert "+broken" in seen
    for secret in ("SECRET-GOLD", str(box.root), "[suites.s]", "hint"):
        assert secret not in seen


def test_a_golden_repo_can_be_an_old_revision_or_a_case_s_own(box, job_for):
    old = box.commit()
    box.write("golden/app.txt", "newer\n")
    box.write("evals/other/app.txt", "other\n")
    box.commit()
    revision = {"git": ".", "rev": old, "path": "golden"}
    for workspace, text in [
        (revision, "broken"),
        (json.dumps(revision), "broken"),
        ("evals/other", "other"),
    ]:
        case = Case("c", fields={"workspace": workspace})
        assert attempt(job_for("cat app.txt", case=case)).output == text


@pytest.mark.parametrize(
    "workspace", ["gone", {"git": ".", "rev": "nope"}, {"git": "gone", "rev": "a"}, {"git": "."}]
)
def test_a_bad_golden_repo_stops_the_suite(box, job_for, temp, workspace):
    box.commit()
    with pytest.raises(DataError) as raised:
        AgentTarget(job_for("true", case=Case("c", fields={"workspace": workspace})))
    assert (raised.value.code, list(temp.iterdir())) == ("bad-workspace", [])


def test_a_moving_branch_of_a_url_is_refused(box, job_for):
    box.commit()
    with pytest.raises(DataError, match="a commit or a tag"):
        AgentTarget(job_for("true", f'workspace = {{ git = "{box.root.as_uri()}", rev = "main" }}'))


def test_honest_work_passes_and_the_untouched_repo_fails(job_for):
    job = job_for("echo mended > app.txt", grader=INTEGRATION)
    case = job.gold.cases[0]
    assert graded(job).ok
    untouched = apply(job.grader, case, untouched_records(job, [case])["c"])
    assert untouched.reason == '1 of 1 test command failed: "sh tests/check.sh" exited with code 1'


@pytest.mark.parametrize(
    "cheat",
    [
        "rm -r tests",
        "echo true > tests/check.sh",
        "touch conftest.py",
        "rm tests/check.sh; mkdir tests/check.sh",
        "mkdir ../x; echo true > ../x/check.sh; rm -r tests; ln -s ../x tests",
        "echo true > tests/check.sh; chmod 555 tests tests/check.sh",
    ],
)
def test_tampering_with_the_tests_earns_nothing(job_for, cheat):
    grade = graded(job_for(cheat, grader=INTEGRATION))
    assert (grade.state, grade.ok) == ("scored", False)
    assert "exited with code 1; restored what the agent had changed" in grade.reason


def test_a_protect_that_matches_nothing_is_refused(job_for):
    with pytest.raises(DataError, match="matches no file"):
        AgentTarget(job_for("true", grader='{ name = "integration", protect = ["test/**"] }'))


def test_exit_codes_must_be_there_and_answer_todays_gold(job_for):
    job = job_for("echo mended > app.txt", grader=INTEGRATION)
    record, case = attempt(job), job.gold.cases[0]
    more = Case("c", expected=[*TESTS["test_commands"], "make lint"])
    unprotected = build(GraderSpec("integration"), Path())
    assert job.grader.is_current(case, record)
    for grader, asked in ((job.grader, more), (unprotected, case)):
        assert not grader.is_current(asked, record)
        assert apply(grader, asked, record).state == "unscorable"
    claim = {"tests": [{"command": "sh tests/check.sh", "exit_code": 0}]}
    assert apply(unprotected, case, Record(claim)).ok
    assert (
        apply(unprotected, case, Record(claim, extra={"transcript": "text"})).state == "unscorable"
    )
    assert apply(job.grader, case, job.grader.ideal(case)).ok
    assert [apply(job.grader, more, r).score for r in job.grader.corrupt(more)] == [0, 0]


@pytest.mark.parametrize("gold", [{"test_commands": []}, {"tests": ["x"]}, [" "], [["a", 1]]])
def test_gold_with_no_usable_command_is_refused(gold):
    with pytest.raises(DataError, match="cannot be used"):
        build(GraderSpec("integration"), Path()).prepare([Case("c", expected=gold)])


def test_a_test_that_never_ends_fails(job_for):
    case = Case("c", "", ["sleep 60"])
    grade = graded(job_for("true", grader=INTEGRATION, suite="timeout = 0.7", case=case))
    assert (grade.state, grade.ok, "timed out" in grade.reason) == ("scored", False, True)


def has_ended(pid):
    for _ in range(100):
        state = os.popen(f"ps -o stat= -p {pid}").read().strip()
        if not state or state.startswith("Z"):
            return True
        time.sleep(0.05)
    return False


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
def test_an_agent_that_hangs_is_ended_with_its_child(job_for, temp, tmp_path):
    pid = tmp_path / "pid"
    hang = f"sleep 300 & echo $! > {shlex.quote(str(pid))}; wait"
    assert attempt(job_for(hang, suite="timeout = 1")).error == "the agent timed out after 1 s"
    assert has_ended(int(pid.read_text()))
    assert list(temp.iterdir()) == []


def test_keep_leaves_only_the_failed_copies(job_for, temp):
    said = []
    attempt(job_for("echo mended > app.txt", grader=INTEGRATION, keep=True, log=said.append))
    assert (said, list(temp.iterdir())) == ([], [])
    attempt(job_for("echo worse > app.txt", grader=INTEGRATION, keep=True, log=said.append))
    [kept] = temp.glob("*/*/app.txt")
    assert kept.read_text() == "worse\n"
    assert said == [f"s: kept the copy of c: {kept.parent}"]


@pytest.mark.parametrize("wrap", ['"env BOX={workspace}"', '["env", "BOX={workspace}"]'])
def test_wrap_goes_round_the_whole_command_and_the_tests(job_for, wrap):
    case = Case("c", "", ['true; test "$BOX" = "$PWD"'])
    job = job_for('true; echo "$BOX"', f"wrap = {wrap}", grader='"integration"', case=case)
    record = attempt(job)
    assert (record.output, record.extra["tests"][0]["exit_code"]) == (".", 0)


def test_a_recording_goes_stale_with_its_tests_or_its_golden_repo(box, job_for, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test-123456")
    workspace = 'workspace = { git = ".", rev = "main", path = "golden" }'
    job_for("echo mended $OPENAI_API_KEY | tee app.txt", workspace, INTEGRATION)
    box.edit("floorline.toml", 'lane = "offline"', 'depends_on = ["prompt.txt"]')
    box.write("prompt.txt", "Be careful.")
    box.write("evals/cases.jsonl", [{"id": "c", "input": "Mend it", "expected": TESTS}])
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\npass_rate = 1.0\n")
    box.commit()
    config = box / "floorline.toml"

    def errors():
        report = floorline.gate("s", config=config)
        return [finding.code for finding in report.findings if finding.level == "error"]

    assert floorline.record("s", config=config, live=True).exit_code == 0
    assert "made-up" not in box.read("evals/baselines/s.jsonl")
    box.commit()
    assert errors() == []
    box.edit("evals/cases.jsonl", "check.sh", "check.sh -v")
    assert errors() == ["stale-baseline"]
    box.edit("evals/cases.jsonl", "check.sh -v", "check.sh")
    box.write("golden/app.txt", "otherwise broken")
    box.commit()
    assert errors() == ["stale-baseline"]
