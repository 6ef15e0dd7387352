"""Fleets, exit codes, and files that are damaged or hostile to a reader."""

import random
import shutil

import pytest

import floorline
from audit.test_gitlab import CASES
from audit.test_rules import RULES
from audit.test_shell import MAKEFILES, SCRIPTS
from floorline.cli.output import FORMATS, render
from support.sandbox import Sandbox
from support.workflows import PROJECT, WORKFLOW, audited, classic, codes, script, steps

GATE = steps("- run: floorline gate")


@pytest.fixture
def fleet(tmp_path):
    audited(Sandbox(tmp_path / "gated"), GATE, classic("evals"))
    audited(Sandbox(tmp_path / "nightly"), steps("- run: floorline gate", on="on: schedule"))
    audited(Sandbox(tmp_path / "plain"), {WORKFLOW: script("make lint")})
    return Sandbox(tmp_path)


def test_a_fleet_on_the_command_line(fleet):
    done = fleet.json("audit", "gated", "nightly", "plain", "--protection", "gated=reply.json")
    repos = done.expect(0).json["repos"]
    assert [(r["name"], r["rung"]) for r in repos] == [
        ("gated", 2),
        ("nightly", 0),
        ("plain", None),
    ]
    assert {"mechanism", "evidence", "findings"} <= repos[2].keys()
    assert done.json["verdict"] == "measured"
    assert str(fleet.root) not in done.out
    low = fleet.json("audit", "gated", "nightly", "plain", "--min-rung", 1).expect(1)
    assert low.finding("below-min-rung")["message"].startswith("nightly is at rung 0")


def test_a_repo_with_no_eval_is_below_nothing(fleet):
    assert floorline.audit([fleet / "gated", fleet / "plain"], min_rung=1).verdict == "pass"
    assert floorline.audit(fleet / "gated", min_rung=2).verdict == "regression"


@pytest.mark.parametrize("format", FORMATS)
def test_the_fleet_table_is_in_every_format(fleet, format):
    report = floorline.audit([fleet / "gated", fleet / "nightly", fleet / "plain"])
    text = render(report, format, fleet.root / "none.toml").replace("\\", "")
    assert all(word in text for word in ("gated", "plain", "schedule-only", "ci.yml"))


def test_repos_of_one_name_are_told_apart(fleet):
    shutil.copytree(fleet / "gated", fleet / "fork/gated")
    names = [repo.name for repo in floorline.audit([fleet / "gated", fleet / "fork/gated"]).repos]
    assert names == [f"{fleet.root.name}/gated", "fork/gated"]


def test_a_missing_repo_cannot_be_judged_and_the_rest_are_audited(fleet):
    report = floorline.audit([fleet / "gone", fleet / "gated"])
    assert (report.exit_code, report.findings[0].code, len(report.repos)) == (3, "no-repo", 1)


def test_a_rung_that_does_not_exist():
    with pytest.raises(floorline.UsageError, match="no rung 4"):
        floorline.audit(min_rung=4)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
FORKING = "f() { f; f; f; f; f; f; f; f; }\nf"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("on: push\njobs:\n  a: [unclosed\n", "not valid YAML"),
        ("on: push\non: pull_request\n", 'the key "on" is already used on line 1'),
        ("- a\n- list\n", "not a mapping"),
        ("on: push\n", "has no `jobs`"),
        ("on: push\njobs:\n  a: {}\n", "has no steps"),
        (steps("- run: x", keys="needs: ghost"), "needs ghost"),
        (steps("- run: x", keys="needs: evals"), "need each other"),
        (steps("- run: x\n  if: github.ref == "), "does not parse"),
        (BOMB, "past the limit"),
        ("a: &a [*a]\n", "*a refers to an anchor that is not yet defined"),
        (f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "nested too deeply"),
        ("a: " + "[" * 600, "nested too deeply"),
        ("#" * (3 << 20), "larger than the limit"),
        (script(FORKING), "expands past"),
        (script("promptfoo eval\n" * 224), "more than 50,000 commands to simulate a failure"),
        (script("promptfoo eval\n" * 2001), "more than 2,000 evals"),
    ],
    ids=lambda value: value[:20],
)
def test_a_workflow_that_cannot_be_read_is_never_green(box, text, said):
    audited(box, GATE)
    box.write(".github/workflows/other.yaml", text)
    report = floorline.audit(box.root, min_rung=1)
    assert (report.exit_code, report.repos[0].mechanism) == (3, 1)
    assert report.findings[0].code == "unreadable-workflow"
    assert said in report.findings[0].message
    assert report.findings[0].file == ".github/workflows/other.yaml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_workflow_as_windows_saves_it(box, encoding):
    text = "# qualité\n" + script("floorline \\\n  gate || true")
    repo = audited(box, PROJECT | {WORKFLOW: text.replace("\n", "\r\n").encode(encoding)})
    assert [(f.code, f.line) for f in repo.findings] == [("exit-code-ignored", 9)]


def test_a_link_out_of_the_checkout_is_not_followed(box):
    (box / "check.sh").symlink_to(box.write("../outside.sh", "floorline gate\n"))
    assert codes(audited(box, script("bash check.sh"))) == {"eval-not-run"}


def damaged(text, chance):
    pieces = [*"\n\t '\"`$(){}[]|&;<>*!#:-\\=,.\0é", "${{", "}}", "$(", "<<", "if ", "0", "null"]
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice([*pieces, ""]) + text[at + chance.choice([0, 0, 1, 4]) :]
    return text


def test_damaged_files_give_a_report(box):
    chance = random.Random(8)
    workflows = [rule[3] for rule in RULES.values() if isinstance(rule[3], str)]
    for _ in range(60):
        files = {
            WORKFLOW: damaged(chance.choice(workflows), chance),
            ".github/workflows/more.yml": script("make check\nbash check.sh"),
            ".gitlab-ci.yml": damaged(chance.choice(list(CASES.values()))[2], chance),
            "Makefile": damaged(chance.choice(MAKEFILES), chance),
            "check.sh": damaged(chance.choice(SCRIPTS), chance),
        }
        assert audited(box, PROJECT | files).rung in (0, 1)
