"""The audit's reading of a script is checked against what bash really does with it."""

import os
import shutil
import subprocess

import pytest

from support.workflows import PROJECT, WORKFLOW, audited, line_of, script, steps

SCRIPTS = [
    "floorline gate",
    "floorline gate; echo done",
    "floorline gate || :",
    "floorline gate || exit 0",
    "floorline gate || exit 1",
    "floorline gate || exit $?",
    "floorline gate || exit",
    'floorline gate || { echo "::error::worse"; exit 1; }',
    'floorline gate || { echo "::warning::worse"; }',
    "floorline gate || (echo worse && exit 1)",
    "floorline gate && echo ok",
    "floorline gate && echo ok\necho more",
    "floorline gate && echo ok || echo worse",
    "echo a && floorline gate\necho more",
    "floorline gate &\necho more",
    "! floorline gate",
    "set +e\nfloorline gate",
    "set +e\nfloorline gate\necho more",
    "set +e\nfloorline gate\nexit 0",
    "set +e\nfloorline gate\ncode=$?\necho more\nexit $code",
    "set +e\nfloorline gate\necho more\ncode=$?\nexit $code",
    'set +e\nfloorline gate\nif [ $? -ne 0 ]; then exit 1; fi',
    'code=0\nfloorline gate || code=$?\necho more\nexit "${code}"',
    'floorline gate || code=$?\nexit "${code:-0}"',
    'n=0\nfor s in tickets; do floorline gate "$s" || n=$((n + 1)); done\n[ "$n" -eq 0 ]',
    "for try in 1 2; do floorline gate && break; done",
    "for try in 1 2; do floorline gate && break; echo again; done",
    "if ! floorline gate; then\n  echo worse\n  exit 1\nfi",
    "if ! floorline gate; then\n  echo worse\nfi",
    "if floorline gate; then echo ok; else exit 2; fi",
    "if floorline gate; then echo ok; elif false; then exit 1; fi",
    "floorline gate | cat",
    "set -o pipefail\nfloorline gate | cat",
    "set -euxo pipefail\nfloorline gate 2>&1 | cat | cat\necho more",
    "set -o pipefail\nset +o pipefail\nfloorline gate | cat",
    "floorline gate | cat\nset -o pipefail",
    "floorline gate | cat\nexit ${PIPESTATUS[0]}",
    "floorline gate | cat\nexit ${PIPESTATUS[1]}",
    "echo y | floorline gate",
    "floorline gate > >(cat)",
    "{ floorline gate; echo more; } | cat",
    "(cd evals && floorline gate)\necho more",
    "(floorline gate; echo more) || exit 1",
    'out=$(floorline gate)\necho "$out"',
    'export out=$(floorline gate)',
    'echo "report: $(floorline gate)"',
    'out="`floorline gate`"',
    'check() {\n  floorline "$@"\n  echo more\n}\ncheck gate',
    'check() { floorline "$@"; echo more; }\ncheck gate || exit 1',
    "function check { floorline gate || return 1; }\ncheck\necho more",
    "bash -c 'floorline gate; echo more'",
    "bash -ec 'floorline gate; echo more'",
    "bash <<'EOF'\nfloorline gate\necho more\nEOF",
    "cat <<EOF\nit's || true\nEOF\nfloorline gate # || true",
    'words=(gate --strict)\nwords+=(--base x)\nfloorline "${words[@]}"',
    "TOOL='floorline gate'\nA=1 timeout 60 env B=2 $TOOL",
    'case "$CI" in\n  true|1) floorline gate ;;\n  *) echo no ;;\nesac',
    'if [[ "$CI" == t* && -n "$CI" ]]; then floorline gate; fi',
    "exec floorline gate\necho more",
    "trap 'exit 0' EXIT\nfloorline gate",
    "trap 'exit 0' ERR\nfloorline gate",
    "trap 'echo more' EXIT\nfloorline gate",
    "floorline gate &\nwait $!",
    "floorline gate &\nwait",
    'line="floorline gate"\neval "$line"',
    "echo a | cat | cat\nset +e\nfloorline gate > log\necho more",
    "echo a | cat | cat\necho b\nfloorline gate > log\necho more",
    "true && floorline gate > log 2>&1 | cat || exit 1",
    "cat - <<'EOF' 2>&1 | cat\nexit 0\nEOF\nfloorline gate",
    "bash -e <<EOF || true\nfloorline gate\nEOF",
    "echo qualité\n\\floorline gate",
    "code=$(echo 1) 2>log\nfloorline gate || exit $code",
    "until floorline gate; do exit 1; done",
    "! { false; }\nfloorline gate",
    "! { floorline gate; }",
    "if ! { echo a; floorline gate; }; then exit 1; fi",
    "! if true; then floorline gate; fi\necho more",
    'op=-n x=a\nif [ "$op" "$x" ]; then floorline gate; fi',
    '[ a "=" a ] && [ ! -z "$CI" -a \\( 1 -lt 2 \\) ] || echo no\nfloorline gate',
    "cat <<EOF; floorline gate\nexit 0\nEOF",
    "cat <<'EOF' > log; floorline gate || true\nexit 1\nEOF\necho more",
]  # fmt: skip
MAKEFILES = [
    "check:\n\tfloorline gate\n\techo more\n",
    "check:\n\t-floorline gate\n",
    "check:\n\t@floorline gate; echo more\n",
    "check:\n\tfloorline gate | cat\n",
    "SHELL := bash\n.SHELLFLAGS := -eo pipefail -c\ncheck:\n\tfloorline gate | cat\n",
    ".ONESHELL:\ncheck:\n\tfloorline gate\n\techo more\n",
    ".IGNORE:\ncheck:\n\tfloorline gate\n",
    "TOOL ?= floorline\ncheck: lint gate # both\nlint:\n\techo a\ngate:\n\t$(TOOL) \\\n\t  $@\n",
    "check:\n\t$(MAKE) inner || true\ninner:\n\tfloorline gate\n",
    "check:\n\tfloorline gate; code=$$?; echo more; exit $$code\n",
    "check:\nifdef CI\n\tfloorline gate\nelse\n\t-floorline gate\nendif\n",
    "check:\nifeq ($(CI),true)\n\t-floorline gate\nelse\n\tfloorline gate\nendif\n",
]


def really_fails(box, text):
    """Run it as GitHub would, with a `floorline` that reports a regression."""
    if not (shutil.which("bash") and shutil.which("make")):
        pytest.skip("bash and make are needed")
    box.write("../bin/floorline", '#!/bin/sh\ntouch "$RAN"\nexit 1\n').chmod(0o755)
    ran = box / "../ran"
    env = {"PATH": f"{box / '../bin'}{os.pathsep}{os.environ['PATH']}", "CI": "true", "RAN": ran}
    done = subprocess.run(["bash", "-e", "-c", text], cwd=box.root, env=env, capture_output=True)
    assert ran.exists(), done.stderr
    return done.returncode != 0


@pytest.mark.parametrize("text", SCRIPTS)
def test_a_failure_gets_out_of_a_script_just_when_it_does_in_bash(box, text):
    assert audited(box, script(text)).mechanism == (2 if really_fails(box, text) else 1)


@pytest.mark.parametrize("text", MAKEFILES)
def test_a_failure_gets_out_of_a_recipe_just_when_it_does_in_make(box, text):
    box.write("Makefile", text)
    repo = audited(box, script("make check"))
    assert repo.mechanism == (2 if really_fails(box, "make check") else 1)


@pytest.mark.parametrize(
    "text",
    [
        "echo floorline gate",
        "# floorline gate",
        "cat <<EOF\nfloorline gate\nEOF",
        "exit 0\nfloorline gate",
        "if false; then floorline gate; fi",
        "true || floorline gate",
        "unused() { floorline gate; }",
        "floorline gate --help",
        "pip install . || exit 0\nfloorline gate",
        "floorline gate other",
        "pip install floorline",
        '[ "$GITHUB_EVENT_NAME" = push ] || exit 0\nfloorline gate',
        'floorline gate\necho "never closed',
        "floorline gate\necho $(never closed",
        "if true; then floorline gate",
        "floorline gate\nfi",
        "floorline gate )",
        "floorline gate &&",
        "cat <<EOF &&\nfloorline gate\nEOF\necho more",
    ],
)
def test_a_gate_that_may_not_run_earns_nothing(box, text):
    assert audited(box, script(text)).mechanism == 0


@pytest.mark.parametrize(
    "command",
    [
        "uvx --from git+file:///src/floorline@v1 floorline gate",
        "uvx floorline@0.1 gate",
        "uv run --with floorline --python 3.12 floorline gate",
        "pipx run --spec . floorline gate",
        "poetry run python -u -m floorline gate tickets",
        ".venv/bin/floorline gate --config floorline.toml",
        "docker run --rm -v $PWD:/app -e CI image floorline gate",
        "pytest -q --floorline",
    ],
)
def test_the_gate_is_seen_behind_a_wrapper(box, command):
    assert audited(box, script(command)).mechanism == 2


COMPOSITE = """
    name: evals
    inputs:
      lenient: {default: "false"}
    runs:
      using: composite
      steps:
        - run: floorline gate
          shell: bash
          continue-on-error: ${{ inputs.lenient == 'true' }}
"""
REUSABLE = """
    on:
      workflow_call:
        inputs:
          full: {type: boolean, default: true}
    jobs:
      gate:
        if: inputs.full
        runs-on: ubuntu-latest
        steps:
          - run: floorline gate
"""
JUSTFILE = "all: gate\n\ngate:\n    @floorline gate\n\nsoft:\n    -floorline gate\n"
TOX = "[testenv:gate]\ncommands =\n  floorline gate\n[testenv:soft]\ncommands=-floorline gate"
TASKFILE = """
    tasks:
      default: {deps: [gate]}
      gate: {cmds: [floorline gate]}
      soft: {cmds: [{cmd: floorline gate, ignore_error: true}]}
"""
NOXFILE = """
    def gate(session):
        session.run("floorline", "gate")  # floorline gate
    def soft(session):
        session.run("floorline", "gate", success_codes=[0, 1])
"""
PYPROJECT = """
    [tool.poe.tasks]
    all = ["gate"]
    gate = { cmd = "floorline gate" }
    soft = { shell = "floorline gate || true" }
    [tool.pdm.scripts]
    gate = "floorline gate"
    [tool.hatch.envs.evals.scripts]
    gate = ["floorline gate"]
    soft = ["- floorline gate"]
"""
CALLER = "on: pull_request\njobs:\n  evals:\n    uses: ./.github/workflows/shared.yml\n"
PACKAGE = '{\n "scripts": {\n  "ci": "npm run quality",\n  "quality": "floorline gate"\n }\n}'
SCRIPT = '#!/usr/bin/env bash\nset -eu\ncd "$(dirname "$0")/.."\nfloorline gate\necho more\n'


@pytest.mark.parametrize(
    ("file", "text", "sound", "unsound"),
    [
        ("Makefile", "all: gate\ngate:\n\tfloorline gate\n", script("make"), script("make -i")),
        ("package.json", PACKAGE, script("npm run ci"), script("pnpm quality || true")),
        ("ci/check.sh", SCRIPT, script("cd ci && ./check.sh"), script("sh ci/check.sh | tee x")),
        (
            ".github/actions/evals/action.yml",
            COMPOSITE,
            steps("- uses: ./.github/actions/evals"),
            steps("- uses: ./.github/actions/evals\n  with: {lenient: true}"),
        ),
        ("justfile", JUSTFILE, script("just"), script("just soft")),
        ("tox.ini", TOX, script("tox -e lint,gate"), script("tox -e soft")),
        ("Taskfile.yml", TASKFILE, script("task"), script("task soft")),
        ("noxfile.py", NOXFILE, script("nox -s gate"), script("nox -s soft")),
        ("pyproject.toml", PYPROJECT, script("poetry run poe all"), script("poe soft")),
        ("pyproject.toml", PYPROJECT, script("pdm run gate"), script("uv run gate")),
        (
            "pyproject.toml",
            PYPROJECT,
            script("hatch run evals:gate"),
            script("hatch run evals:soft"),
        ),
        (".github/workflows/shared.yml", REUSABLE, CALLER, CALLER + "    with: {full: false}\n"),
    ],
    ids=[
        *("make", "npm", "script", "action", "just", "tox"),
        *("task", "nox", "poe", "pdm", "hatch", "workflow"),
    ],
)
def test_the_gate_is_followed_into_other_files(box, file, text, sound, unsound):
    repo = audited(box, PROJECT | {file: text, WORKFLOW: sound})
    assert (repo.mechanism, repo.evidence[0].file) == (2, WORKFLOW)
    assert "floorline gate" in line_of(box, [e for e in repo.evidence if e.file == file][-1])
    assert audited(box, unsound).mechanism < 2


def test_a_script_without_errexit_loses_the_failure(box):
    box.write("check.sh", "#!/bin/sh\nfloorline gate\necho more\n")
    lost = audited(box, script("./check.sh")).findings[0]
    assert (lost.code, lost.file, lost.line) == ("exit-code-ignored", "check.sh", 2)


def test_a_project_in_a_folder_is_found(box):
    nested = {f"apps/router/{name}": text for name, text in PROJECT.items()}
    for text in [
        steps("- run: floorline gate", keys="defaults: {run: {working-directory: apps/router}}"),
        steps("- uses: acme/floorline@v1\n  with: {config: apps/router/floorline.toml}"),
        steps("- uses: acme/floorline@v1\n  with: {working-directory: apps/router}"),
    ]:
        assert audited(box, nested | {WORKFLOW: text}).mechanism == 2
    assert audited(box, {WORKFLOW: script("floorline gate")}).mechanism == 1


def test_the_command_of_a_retrying_action(box):
    step = "- uses: nick-fields/retry@v3\n  with:\n    command: floorline gate"
    assert audited(box, steps(step)).mechanism == 2
    assert audited(box, steps(step + "\n    continue_on_error: true")).mechanism == 1


def test_powershell_keeps_only_the_last_exit_code(box):
    for text, mechanism in [
        ("floorline gate\\necho more", 1),
        ("floorline gate | Tee-Object x", 2),
    ]:
        assert audited(box, steps(f'- run: "{text}"\n  shell: pwsh')).mechanism == mechanism


def test_the_library_is_a_gate_too(box):
    box.write("test_gate.py", "import floorline\nfloorline.gate().raise_for_verdict()\n")
    assert [audited(box, script(c)).mechanism for c in ("pytest", "python test_gate.py")] == [2, 2]
