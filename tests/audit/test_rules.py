"""Each rule has a workflow that trips it, and a near miss that does not."""

import pytest

from support.workflows import (
    PROJECT,
    WORKFLOW,
    audited,
    classic,
    codes,
    finding,
    job,
    line_of,
    script,
    steps,
    workflow,
)

GATE = "- run: floorline gate"
KEY = "env:\n  OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}"
BUILD = job("- run: python -m build", name="build")
LABELLED = "contains(github.event.pull_request.labels.*.name, 'run-evals')"
NIGHTLY = "on:\n  schedule: [{cron: '0 3 * * *'}]\n  workflow_dispatch:"
EVENTS = '["pull_request", "merge_group"]'
SUMMARY = "needs: [evals]\nif: always()"


def on_pull(filter):
    return steps(GATE, on=f"on:\n  merge_group:\n  pull_request:\n    {filter}")


def after_evals(step, keys):
    return workflow(job(GATE), job(step, keys=keys, name="all-green"))


def changes(condition):
    finder = job(
        "- uses: dorny/paths-filter@v3\n  id: filter",
        keys="outputs:\n  prompts: ${{ steps.filter.outputs.prompts }}",
        name="changes",
    )
    return workflow(finder, job(GATE, keys=f"needs: changes\nif: always() && {condition}"))


def refreshing(*commands):
    text = "\n".join(f"- run: {command}" for command in commands)
    keys = "if: github.event_name == 'push'"
    return workflow(
        job(GATE), job(text, keys=keys, name="refresh"), on="on: [pull_request, merge_group, push]"
    )


def privileged(checkout):
    labels = job(f"{checkout}\n- run: pip install -e . && pytest", name="label")
    return {".github/workflows/target.yml": workflow(labels, on="on: pull_request_target")}


# code, the mechanism left, what the finding's line holds, the workflow, its near miss
RULES = {
    "step may fail": (
        "continue-on-error", 1, "continue-on-error",
        steps(f"{GATE}\n  continue-on-error: true"),
        steps(f"{GATE}\n- run: ./notify\n  continue-on-error: true"),
    ),
    "job may fail": (
        "continue-on-error", 1, "continue-on-error",
        steps(GATE, keys="continue-on-error: true"),
        steps(GATE, keys="continue-on-error: false"),
    ),
    "may fail on pull requests": (
        "continue-on-error", 1, "continue-on-error",
        steps(f"{GATE}\n  continue-on-error: ${{{{ github.event_name == 'pull_request' }}}}"),
        steps(f"{GATE}\n  continue-on-error: ${{{{ github.event_name == 'schedule' }}}}"),
    ),
    "outcome not checked": (
        "continue-on-error", 1, "continue-on-error",
        steps(f"{GATE}\n  id: g\n  continue-on-error: true\n"
              "- if: steps.g.conclusion == 'failure'\n  run: exit 1"),
        steps(f"{GATE}\n  id: g\n  continue-on-error: true\n"
              "- if: steps.g.outcome == 'failure'\n  run: exit 1"),
    ),
    "or true": (
        "exit-code-ignored", 1, "|| true",
        script("floorline gate || true"),
        script("rm -r .cache || true\nfloorline gate"),
    ),
    "continued over lines": (
        "exit-code-ignored", 1, "uv run",
        script("echo start\nuv run --frozen \\\n  floorline \\\n  gate \\\n  || echo failed"),
        script("echo start\nuv run --frozen \\\n  floorline \\\n  gate \\\n  --strict"),
    ),
    "code kept and dropped": (
        "exit-code-ignored", 1, "floorline gate",
        steps('- run: floorline gate || echo "code=$?" >> "$GITHUB_OUTPUT"\n  id: g'),
        steps('- run: floorline gate || echo "code=$?" >> "$GITHUB_OUTPUT"\n  id: g\n'
              "- run: exit 1\n  if: steps.g.outputs.code == '1' || steps.g.outputs.code == '3'"),
    ),
    "cannot judge is let through": (
        "exit-code-ignored", 1, "floorline gate",
        script("floorline gate || [ $? -eq 3 ]"),
        script("floorline gate || [ $? -eq 0 ]"),
    ),
    "tee": (
        "pipe-without-pipefail", 1, "| tee",
        steps("- run: floorline gate | tee gate.log"),
        steps("- run: floorline gate | tee gate.log\n  shell: bash"),
    ),
    "tee under sh": (
        "pipe-without-pipefail", 1, "| tee",
        steps("- run: floorline gate 2>&1 | tee log", keys="defaults: {run: {shell: sh}}"),
        steps("- run: floorline gate 2>&1 | tee log", keys="defaults: {run: {shell: bash}}"),
    ),
    "skipped for a bot": (
        "green-when-skipped", 0, "if:",
        steps(GATE, keys="if: github.actor != 'dependabot[bot]'"),
        steps(GATE, keys="if: github.repository == 'acme/router'"),
    ),
    "skipped for forks": (
        "green-when-skipped", 0, "if:",
        steps(GATE, keys="if: github.event.pull_request.head.repo.full_name == github.repository"),
        steps(GATE, keys="if: ${{ !cancelled() }}"),
    ),
    "skipped on pull requests": (
        "green-when-skipped", 0, "if:",
        steps(f"{GATE}\n  if: github.ref == 'refs/heads/main'", on="on: [push, pull_request]"),
        steps(f"{GATE}\n  if: github.event_name != 'schedule'"),
    ),
    "skipped in the queue": (
        "green-when-skipped", 2, "if:",
        steps(GATE, keys="if: github.event_name == 'pull_request'"),
        steps(GATE, keys=f"if: contains(fromJSON('{EVENTS}'), github.event_name)"),
    ),
    "draft never run again": (
        "green-when-skipped", 0, "if:",
        steps(GATE, keys="if: github.event.pull_request.draft == false"),
        steps(GATE, keys="if: github.event.pull_request.draft == false",
              on="on:\n  merge_group:\n  pull_request:\n"
                 "    types: [opened, synchronize, ready_for_review]"),
    ),
    "quiet without the key": (
        "green-without-key", 0, "-z",
        script('if [ -z "$OPENAI_API_KEY" ]; then\n  echo skipping\n  exit 0\nfi\nfloorline gate'),
        script('if [ -z "$OPENAI_API_KEY" ]; then\n  echo replaying\nfi\nfloorline gate'),
    ),
    "key tested in an earlier step": (
        "green-without-key", 0, "if:",
        steps("- id: key\n  run: echo \"set=${{ secrets.LLM_KEY != '' }}\" >> $GITHUB_OUTPUT\n"
              f"{GATE}\n  if: steps.key.outputs.set == 'true'"),
        steps('- id: key\n  run: echo "set=true" >> $GITHUB_OUTPUT\n'
              f"{GATE}\n  if: steps.key.outputs.set == 'true'"),
    ),
    "needs": (
        "needs-without-always", 2, "needs:",
        workflow(BUILD, job(GATE, keys="needs: build")),
        workflow(BUILD, job(GATE, keys="needs: build\nif: always()")),
    ),
    "summary is skipped": (
        "needs-without-always", 2, "needs:",
        workflow(job(GATE), "  ok:\n    needs: evals\n    steps: [{run: echo ok}]\n"),
        after_evals("- run: ./deploy", "needs: evals"),
    ),
    "summary checks nothing": (
        "needs-unchecked", 2, "ok:",
        workflow(job(GATE), "  ok:\n    needs: evals\n    if: always()\n    steps: [run: echo]\n"),
        after_evals('- run: test "${{ needs.evals.result }}" = success', SUMMARY),
    ),
    "paths": (
        "path-filter", 0, "paths:",
        on_pull("paths: ['prompts/**']"),
        steps(GATE, on="on:\n  pull_request:\n  merge_group:\n  push:\n    paths: ['src/**']"),
    ),
    "paths-ignore": (
        "path-filter", 0, "paths-ignore:", on_pull("paths-ignore: ['**.md']"), on_pull("{}"),
    ),
    "a filter job": (
        "path-filter", 0, "if:",
        changes("needs.changes.outputs.prompts == 'true'"),
        changes("(needs.changes.outputs.prompts == 'true' || github.event_name != 'push')"),
    ),
    "git diff in the script": (
        "path-filter", 0, "git diff",
        script("git diff --name-only origin/main | grep -q ^prompts/ || exit 0\nfloorline gate"),
        script("git diff --name-only origin/main\nfloorline gate"),
    ),
    "label in a condition": (
        "label-only", 0, "if:",
        steps(GATE, keys=f"if: {LABELLED}"),
        steps(f"{GATE}\n- run: ./preview\n  if: {LABELLED}"),
    ),
    "label as the trigger": (
        "label-only", 0, "types:",
        on_pull("types: [labeled]"),
        on_pull("types: [opened, synchronize, reopened, labeled]"),
    ),
    "other branches": (
        "some-pull-requests", 0, "branches:",
        on_pull("branches: ['release/**']"),
        on_pull("branches: [main]"),
    ),
    "schedule": (
        "schedule-only", 0, "schedule:",
        steps(GATE, on=NIGHTLY),
        steps(GATE, on=f"{NIGHTLY}\n  pull_request:\n  merge_group:"),
    ),
    "push": (
        "no-pull-request", 0, "on:",
        steps(GATE, on="on: push"),
        steps(GATE, on="'on': [push, pull_request, merge_group]"),
    ),
    "no queue": (
        "no-merge-group", 2, "on:", steps(GATE, on="on: pull_request"), steps(GATE),
    ),
    "paid": (
        "paid-key-on-pull-request", 0, "floorline gate",
        steps("- run: floorline gate --live", keys=KEY),
        steps(GATE, keys="env:\n  GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}"),
    ),
    "paid in an earlier step": (
        "paid-key-on-pull-request", 0, "floorline gate",
        steps("- run: ./predict > out.jsonl\n  env: {K: '${{ secrets.ANTHROPIC_API_KEY }}'}\n"
              "- run: floorline gate --from out.jsonl"),
        steps("- run: ./predict > out.jsonl\n- run: floorline gate --from out.jsonl\n"
              "- uses: acme/review@v1\n  env: {K: '${{ secrets.ANTHROPIC_API_KEY }}'}"),
    ),
    "paid beside the gate": (
        "paid-key-on-pull-request", 2, "./smoke",
        workflow(job(GATE), job("- run: ./smoke", keys=KEY, name="smoke")),
        workflow(job(GATE), job("- run: ./smoke", keys=f"{KEY}\nif: github.ref_name == 'main'",
                                name="smoke")),
    ),
    "the base commit": (
        "base-checked-out", 0, "actions/checkout",
        steps("- uses: actions/checkout@v5\n  with: {ref: '${{ github.base_ref }}'}\n" + GATE),
        steps("- uses: actions/checkout@v5\n  with: {ref: main, path: base}\n" + GATE),
    ),
    "the wrong commit": (
        "pull-request-target", 0, "on:", steps(GATE, on="on: pull_request_target"), steps(GATE),
    ),
    "fork code by checkout": (
        "fork-code-with-secrets", 2, "actions/checkout",
        privileged("- uses: actions/checkout@v5\n"
                   "  with: {ref: '${{ github.event.pull_request.head.sha }}'}"),
        privileged("- uses: actions/checkout@v5\n"
                   "  with: {ref: '${{ github.event.pull_request.base.sha }}'}"),
    ),
    "fork code by gh": (
        "fork-code-with-secrets", 2, "gh pr checkout",
        privileged("- run: gh pr checkout ${{ github.event.number }}"),
        privileged("- run: gh pr edit ${{ github.event.number }} --add-label new"),
    ),
    "baseline pushed": (
        "ci-commits-baseline", 1, "git push",
        refreshing("floorline record", "git commit -am 'Refresh'", "git push"),
        refreshing("floorline record", "git add CHANGELOG.md", "git commit -m Log", "git push"),
    ),
    "baseline committed by an action": (
        "ci-commits-baseline", 1, "git-auto-commit",
        refreshing("floorline calibrate\n- uses: stefanzweifel/git-auto-commit-action@v5"),
        refreshing("floorline calibrate\n- uses: actions/upload-artifact@v4"),
    ),
    "calibrated just before": (
        "baseline-rewritten", 1, "floorline calibrate",
        script("floorline calibrate --lower\nfloorline gate"),
        script("floorline gate\nfloorline calibrate"),
    ),
    "regenerate and diff": (
        "diff-without-delete", 2, "git diff",
        script("floorline gate\npython table.py\ngit diff --exit-code docs/table.md"),
        script("floorline gate\nrm docs/*\npython table.py\ngit diff --exit-code docs/table.md"),
    ),
    "regenerate and status": (
        "diff-without-delete", 2, "git status",
        script('floorline gate\nfloorline publish\ntest -z "$(git status --porcelain)"'),
        script("floorline gate\nfloorline fresh docs/table.md -- python table.py"),
    ),
    "typed floors": (
        "declared-floors", 1, "floorline gate",
        {"evals/floors.toml": "[suites.tickets.overall]\naccuracy = 0.9  # basis: noise\n"},
        {},
    ),
    "health only": (
        "no-score-gate", 1, "floorline run", script("floorline run"), script("floorline gate"),
    ),
    "never calibrated": (
        "no-score-gate", 1, "floorline gate", {"evals/floors.toml": "format = 1\n"}, {},
    ),
    "a corpus on a laptop": (
        "input-not-rebuildable", 0, "floorline gate",
        {"floorline.toml": PROJECT["floorline.toml"] + '    corpus.notes.path = "../notes"\n'},
        {"floorline.toml": PROJECT["floorline.toml"]
         + '    corpus.notes = { git = "../notes", rev = "v1" }\n'},
    ),
}  # fmt: skip


def files(given):
    return given if isinstance(given, str) else PROJECT | {WORKFLOW: steps(GATE)} | given


@pytest.mark.parametrize("name", RULES)
def test_the_rule_is_tripped(box, name):
    code, mechanism, marked, tripping, _ = RULES[name]
    repo = audited(box, files(tripping))
    assert (codes(repo), repo.mechanism) == ({code}, mechanism)
    assert marked in line_of(box, finding(repo, code))
    assert repo.next_step


@pytest.mark.parametrize("name", RULES)
def test_its_near_miss_is_clean(box, name):
    repo = audited(box, files(RULES[name][-1]))
    assert (codes(repo), repo.mechanism, repo.rung) == (set(), 2, 1)


def test_one_file_with_a_keyless_job_and_a_paid_one(box):
    paid = f"if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'\n{KEY}"
    text = workflow(
        job(GATE, keys="if: github.event_name != 'schedule'", name="offline"),
        job("- run: floorline gate --live", keys=paid, name="live"),
        on=f"{NIGHTLY}\n  pull_request:\n  merge_group:",
    )
    repo = audited(box, text, classic("offline"))
    assert (codes(repo), repo.rung) == (set(), 2)
    assert "schedule, workflow_dispatch" in finding(repo, "not-gated").message


def test_a_key_that_is_withheld_from_pull_requests(box):
    key = "env:\n  K: ${{ github.event_name == 'schedule' && secrets.OPENAI_API_KEY || '' }}"
    assert audited(box, steps(GATE, keys=key)).mechanism == 2


def test_a_failure_is_followed_down_a_chain_of_skipped_jobs(box):
    chain = [job("- run: make", keys=f"needs: j{n}", name=f"j{n + 1}") for n in range(5)]
    last = job("- run: exit 1\n  if: TEST", keys="needs: j5\nif: always()", name="ok")
    text = workflow(job(GATE, name="j0"), *chain, last)
    assert (
        audited(box, text.replace("TEST", "needs.j5.result != 'success'"), classic("ok")).rung == 2
    )
    assert (
        audited(box, text.replace("TEST", "needs.j5.result == 'failure'"), classic("ok")).rung == 1
    )


def test_a_required_gate_that_needs_a_job_that_is_not(box):
    text = workflow(BUILD, job(GATE, keys="needs: build", name="gate"))
    repo = audited(box, text, classic("gate"))
    assert (codes(repo), repo.rung) == ({"needs-without-always"}, 1)
    repo = audited(box, text, classic("gate", "build"))
    assert (codes(repo), repo.rung) == (set(), 2)


@pytest.mark.parametrize(
    ("step", "rung"),
    [
        ("- run: exit 1\n  if: contains(needs.*.result, 'failure')", 2),
        ('- run: |\n    [[ "${{ needs.evals.result }}" == success ]] || exit 1', 2),
        ("- uses: re-actors/alls-green@release/v1\n  with: {jobs: '${{ toJSON(needs) }}'}", 2),
        ("- uses: re-actors/alls-green@release/v1\n  with: {allowed-failures: evals}", 1),
        ("- run: exit 1\n  if: needs.evals.result == 'cancelled'", 1),
        ("- run: echo ${{ needs.evals.result }}", 1),
    ],
)
def test_a_required_summary_job_counts_only_if_the_gate_can_fail_it(box, step, rung):
    assert audited(box, after_evals(step, SUMMARY), classic("all-green")).rung == rung


OUTWARD = f"{GATE}\n- run: floorline publish --check\n- run: floorline claims README.md"


@pytest.mark.parametrize(
    ("text", "mechanism"),
    [
        (OUTWARD, 3),
        (OUTWARD.replace("README.md", "README.md --metrics evals/metrics.json"), 3),
        (OUTWARD.replace("README.md", "README.md --metrics https://example.invalid/m.json"), 2),
        (OUTWARD.replace("README.md", "README.md --write"), 2),
        (OUTWARD.replace("README.md", "README.md || true"), 2),
        (OUTWARD.replace(" --check", ""), 2),
        (OUTWARD.replace("floorline publish", "floorline publish && floorline publish"), 2),
        (OUTWARD.replace("floorline claims README.md", "echo floorline claims README.md"), 2),
        (OUTWARD + "\n  if: github.event_name == 'push'", 2),
    ],
)
def test_rung_three_needs_both_outward_checks(box, text, mechanism):
    repo = audited(box, steps(text), classic("evals"))
    assert (repo.mechanism, repo.rung) == (mechanism, mechanism)


def test_rung_three_needs_its_checks_to_be_required_too(box):
    text = workflow(job(GATE), job(OUTWARD.partition("\n")[2], name="docs"))
    repo = audited(box, text, classic("evals"))
    assert (repo.mechanism, repo.rung) == (3, 2)
    assert '"docs"' in repo.next_step


def test_rung_three_needs_the_published_file(box):
    kept = {name: text for name, text in PROJECT.items() if name != "evals/metrics.json"}
    assert audited(box, kept | {WORKFLOW: steps(OUTWARD)}).mechanism == 2


def test_gold_that_git_ignores_cannot_be_rebuilt(box):
    box.write(".gitignore", "*.csv\n")
    box.commit()
    assert codes(audited(box, steps(GATE))) == {"input-not-rebuildable"}
    assert audited(box, steps(f"- run: dvc pull\n{GATE}")).mechanism == 2
