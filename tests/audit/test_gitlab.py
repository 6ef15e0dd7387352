import pytest

from support.workflows import PROJECT, audited, codes, finding, line_of

FILE = ".gitlab-ci.yml"
MERGING = '- if: $CI_PIPELINE_SOURCE == "merge_request_event"'
LINT = f"lint:\n  script: [ruff check]\n  rules:\n    {MERGING}\n"


def gate(*keys, rules=(MERGING,), script="[floorline gate]"):
    lines = [f"script: {script}", *keys, *["rules:"] * bool(rules), *(f"  {r}" for r in rules)]
    return "evals:\n" + "".join(f"  {line}\n" for line in lines)


CASES = {
    "allow_failure": (
        "continue-on-error",
        1,
        gate("allow_failure: true"),
        gate("allow_failure: false"),
    ),
    "exit codes": (
        "continue-on-error",
        1,
        gate("allow_failure: {exit_codes: [3]}"),
        gate(),
    ),
    "in a rule": (
        "continue-on-error",
        1,
        gate(rules=[MERGING, "  allow_failure: true"]),
        gate(rules=[MERGING, "- if: $CI_COMMIT_BRANCH", "  allow_failure: true"]),
    ),
    "manual": (
        "some-pull-requests",
        0,
        gate("when: manual", rules=[]),
        gate("when: always", rules=[]),
    ),
    "changes": (
        "path-filter",
        0,
        gate(rules=[MERGING, "  changes: [prompts/*]"]),
        gate(rules=[MERGING, "  changes: [prompts/*]", MERGING]),
    ),
    "only changes": (
        "path-filter",
        0,
        gate("only: {refs: [merge_requests], changes: [src/*]}", rules=[]),
        gate("only: [merge_requests, main]", rules=[]),
    ),
    "label": (
        "label-only",
        0,
        gate(rules=["- if: $CI_MERGE_REQUEST_LABELS =~ /evals/"]),
        gate(rules=["- if: $CI_MERGE_REQUEST_IID && $CI_PIPELINE_SOURCE =~ /^merge/"]),
    ),
    "key": (
        "green-without-key",
        0,
        gate(rules=["- if: $OPENAI_API_KEY == null", "  when: never", MERGING]),
        gate(rules=["- if: $CI_COMMIT_TAG", "  when: never", MERGING]),
    ),
    "schedule": (
        "schedule-only",
        0,
        gate("only: [schedules]", rules=[]),
        gate("except: [schedules]", rules=[]),
    ),
    "left out of the pipeline that counts": (
        "no-pull-request",
        0,
        LINT + gate(rules=[]),
        f"workflow:\n  rules:\n    {MERGING}\n" + LINT + gate(rules=[]),
    ),
    "or true": (
        "exit-code-ignored",
        1,
        gate(script="['floorline gate || true']"),
        gate(script="['floorline gate | tee log', echo more]"),
    ),
    "after_script": (
        "exit-code-ignored",
        1,
        gate("after_script: [floorline gate]", script="[echo]"),
        gate("before_script: [floorline gate]", script="[echo]"),
    ),
    "extends": (
        "continue-on-error",
        1,
        ".soft:\n  allow_failure: true\n" + gate("extends: .soft"),
        ".soft:\n  allow_failure: true\n" + gate("extends: [.soft]", "allow_failure: false"),
    ),
    "anchor": (
        "continue-on-error",
        1,
        ".soft: &soft\n  allow_failure: true\n" + gate("<<: *soft"),
        ".run:\n  script: [floorline gate]\n" + gate(script="[!reference [.run, script]]"),
    ),
    "commits": (
        "ci-commits-baseline",
        1,
        gate() + "b:\n  script: [floorline record, git add evals, git commit -m x, git push]\n",
        gate() + "b:\n  script: [floorline record]\n  artifacts: {paths: [evals]}\n",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule_and_its_near_miss(box, name):
    code, mechanism, tripping, sound = CASES[name]
    repo = audited(box, PROJECT | {FILE: tripping})
    assert (codes(repo), repo.mechanism) == ({code}, mechanism)
    repo = audited(box, {FILE: sound})
    assert (codes(repo), repo.mechanism) == (set(), 2)


def test_includes_are_followed_when_they_are_local(box):
    main = "include:\n  - local: /ci/*.yml\n  - template: Security/SAST.gitlab-ci.yml\n"
    repo = audited(box, PROJECT | {FILE: main, "ci/evals.yml": gate()})
    assert (repo.mechanism, repo.evidence[0].file) == (2, "ci/evals.yml")
    assert "template" in line_of(box, finding(repo, "not-followed"))


@pytest.mark.parametrize(("strategy", "mechanism"), [("", 1), ("strategy: depend", 2)])
def test_a_child_pipeline_counts_if_its_parent_waits(box, strategy, mechanism):
    main = f"child:\n  trigger:\n    include: child.yml\n    {strategy}\n"
    files = PROJECT | {FILE: main, "child.yml": gate(rules=[])}
    assert audited(box, files).mechanism == mechanism


@pytest.mark.parametrize(("setting", "rung"), [(True, 2), (False, 1)])
def test_the_project_must_require_its_pipeline(box, setting, rung):
    reply = {"id": 7, "only_allow_merge_if_pipeline_succeeds": setting}
    assert audited(box, PROJECT | {FILE: gate()}, reply).rung == rung
