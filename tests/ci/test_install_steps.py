"""What `init` reads from a project's files. `make test-install` really runs the steps."""

import sys
import tomllib

import pytest
from ruamel.yaml import YAML

import floorline
from floorline.tools.init.install import PIP, Folders, NodeProject, PythonProject
from floorline.tools.init.workflows import source_of
from support.layouts import BUILT, PACKAGE, POETRY, PROJECT, lay_out, package

SOURCE = "git+https://example.invalid/floorline@v1"
HERE = f"3.{sys.version_info.minor}"
SETUPTOOLS = {"pyproject.toml": PROJECT + BUILT}
OWN = [f"{PIP} FL", "python -m venv .venv", ". .venv/bin/activate"]
BY_UV = [f"{PIP} FL uv", f"uv venv --seed --python {HERE} .venv", ". .venv/bin/activate"]
BY_POETRY = [f"{PIP} FL poetry", *OWN[1:]]


def folders(box, files, folder="."):
    for name, text in files.items():
        box.write(name, text)
    return Folders(box / folder, box.root)


def poetry(mode="", python="^3.9"):
    return {"pyproject.toml": POETRY.format(mode=mode, python=python)}


@pytest.mark.parametrize(
    ("files", "folder", "steps"),
    [
        (SETUPTOOLS | package("app"), ".", [f"{PIP} -e .", f"{PIP} FL"]),
        (
            SETUPTOOLS | package("app") | {"app/evals/a": ""},
            "app/evals",
            [f"{PIP} -e .", f"{PIP} FL"],
        ),
        ({"pyproject.toml": "[tool.ruff]"}, ".", [f"{PIP} FL"]),
        ({"pyproject.toml": "[broken"}, ".", [f"{PIP} FL"]),
        (
            SETUPTOOLS | package("src/app") | {"requirements.txt": "six==1.15\n".encode("utf-16")},
            ".",
            [*OWN, f"{PIP} -r requirements.txt", f"{PIP} -e ."],
        ),
        (
            SETUPTOOLS | package("app") | {"data/a": "", "requirements.txt": "six"},
            ".",
            [f"{PIP} -r requirements.txt", f"{PIP} FL"],
        ),
        (
            {"a/requirements.txt": "-e ../lib"},
            "a",
            [f"(cd a && {PIP} -r requirements.txt)", f"{PIP} FL"],
        ),
        (SETUPTOOLS | {"uv.lock": ""}, ".", [*BY_UV, "uv sync --active --locked"]),
        (
            {
                "pyproject.toml": '[tool.uv.workspace]\nmembers = ["packages/*"]',
                "uv.lock": "",
                "packages/a/pyproject.toml": PROJECT,
            },
            "packages/a",
            [*BY_UV, "(cd packages/a && uv sync --active --locked)"],
        ),
        (poetry() | package("src/app"), ".", [*BY_POETRY, "poetry install --no-interaction"]),
        (
            poetry() | {"main.py": ""},
            ".",
            [*BY_POETRY, "poetry install --no-interaction --no-root"],
        ),
        (
            poetry("package-mode = false") | package("app") | {"poetry.lock": ""},
            ".",
            [*BY_POETRY, "poetry install --no-interaction --no-root"],
        ),
    ],
)
def test_the_steps_follow_the_projects_own_files(box, files, folder, steps):
    project = PythonProject(folders(box, files, folder), None)
    assert [s for s in project.steps("FL", imports_graders=False) if s[0] != "#"] == steps


def test_a_named_interpreter_is_made_and_a_grader_gets_the_projects_packages(box):
    project = PythonProject(folders(box, SETUPTOOLS), "env/bin/python")
    steps = list(project.steps("FL", imports_graders=True))
    assert (steps[1], steps[-1]) == ("python -m venv env", f"{PIP} FL")


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({".python-version": "# ours\r\n3.12.4\r\n3.11\r\n"}, "3.12.4"),
        ({".python-version": "cpython@3.13"}, "3.13"),
        ({".python-version": "my-env"}, HERE),
        ({".tool-versions": "nodejs 20.1.0\npython 3.9.2\n"}, "3.9.2"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.9"'}, HERE),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.20.2"'}, "3.20"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.8, <3.11"'}, "3.10"),
        ({"pyproject.toml": PROJECT + 'requires-python = "==3.12.*"'}, "3.12"),
        ({"setup.py": "setup(python_requires='~=3.9.1')"}, "3.9"),
        (poetry(python="^3.20"), "3.20"),
        (poetry(python="~3.10"), "3.10"),
        (poetry(python="3.12.3"), "3.12.3"),
        (poetry(python="~3.8 || >=3.9 <3.10"), "3.9"),
    ],
)
def test_the_job_has_the_projects_python_if_floorline_runs_on_it(box, files, version):
    project = PythonProject(folders(box, files), None)
    is_older = int(version.split(".")[1]) < 11
    assert (project.version, project.job_version) == (version, HERE if is_older else version)


@pytest.mark.parametrize(
    ("more", "files", "version", "last"),
    [
        ("", {}, "lts/*", "npm install"),
        ("", {"package-lock.json": "", ".nvmrc": "v20.11.1\n"}, "20.11.1", "npm ci"),
        (', "engines": {"node": ">=18 <21"}', {"yarn.lock": ""}, "18", "--frozen-lockfile"),
        (
            ', "engines": {"node": "^20.9 || ^22"}',
            {"yarn.lock": "__metadata:"},
            "22",
            "--immutable",
        ),
    ],
)
def test_a_node_project_is_installed_from_its_lock_file(box, more, files, version, last):
    places = folders(box, files | {"package.json": PACKAGE % more})
    project = NodeProject(places, box / "package.json", builds=True)
    assert project.version == version
    assert list(project.steps())[-1].endswith(last)


def init(box, files, **options):
    lay_out(box, files)
    system = {} if "command" in options else {"target": "app.router:route"}
    report = floorline.init(box.root, cases="tickets.csv", source=SOURCE, **system, **options)
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(("system", "has_node"), [({}, False), ({"command": "node a.js"}, True)])
def test_node_is_set_up_only_for_a_target_that_may_need_it(box, system, has_node):
    init(box, {"package.json": PACKAGE % ""}, **system)
    job = YAML(typ="safe").load(box.read(".github/workflows/floorline.yml"))["jobs"]["floorline"]
    assert any("setup-node" in step.get("uses", "") for step in job["steps"]) == has_node
    assert job["steps"][0]["with"]["lfs"] is True


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (SETUPTOOLS | package("app"), "tests/evals"),
        ({"pyproject.toml": PROJECT, "app.py": ""}, "tests/evals"),
        ({"setup.py": "setup(name='app')"} | package("app"), "tests/evals"),
        ({"setup.py": "setup(packages=['app'])"} | package("app"), "evals"),
        ({"pyproject.toml": PROJECT + '[tool.setuptools]\npy-modules = ["app"]'}, "evals"),
        (SETUPTOOLS | package("src/app"), "evals"),
        (poetry() | package("app"), "evals"),
    ],
)
def test_a_flat_setuptools_project_gets_no_second_top_level_folder(box, files, folder):
    assert "not-installable" not in init(box, files)
    assert tomllib.loads(box.read("floorline.toml")).get("dir", "evals") == folder
    assert (box / folder / "floorline.schema.json").is_file()
    assert (box / "evals").exists() == (folder == "evals")


def test_what_would_spoil_the_first_run_is_named(box):
    files = {"evals/a": "", ".python-version": "3.9", "g.py": "def same(output, expected): ..."}
    codes = init(box, SETUPTOOLS | package("app") | files, grader="g:same")
    assert {"not-installable", "older-python"} <= set(codes)


def test_a_local_git_source_is_spelt_so_that_an_old_pip_takes_it(box):
    assert source_of("git+file:///opt/f@v1", box.root) == "git+file://localhost/opt/f@v1"


@pytest.mark.parametrize(
    ("files", "stage"),
    [
        ({".gitlab-ci.yml": "a: {script: [!reference [.b, script]]}"}, "test"),
        ({".gitlab-ci.yml": "stages: [build, test]"}, "test"),
        ({".gitlab-ci.yml": "stages: [.pre, check, ship]\na: !reference [.b]"}, "check"),
        ({".gitlab-ci.yml": "include: [{local: /ci/*.yml}]", "ci/a.yml": "stages: [qa]"}, "qa"),
        ({".gitlab-ci.yml": "include: [.gitlab-ci.yml, 'https://h.invalid/a.yml']"}, "test"),
    ],
)
def test_gitlab_jobs_are_in_a_stage_that_exists_and_need_no_variable(box, files, stage):
    assert "no-merge-request-pipeline" not in init(box, files, ci="gitlab")
    jobs = YAML(typ="safe").load(box.read(".gitlab/floorline.yml"))
    assert jobs[".floorline"]["stage"] == stage
    assert jobs["floorline-calibrate"]["rules"] == [
        {"if": '$CI_PIPELINE_SOURCE == "web"', "when": "manual", "allow_failure": True}
    ]


def test_a_gitlab_workflow_with_no_merge_request_pipeline_is_named(box):
    files = {".gitlab-ci.yml": "workflow: {rules: [{if: $CI_COMMIT_BRANCH}]}"}
    assert "no-merge-request-pipeline" in init(box, files, ci="gitlab")
