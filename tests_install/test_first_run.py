"""The jobs that `init` writes, really run: each in a new clone and a new environment.

`make test-install` runs this. It needs a package index, and Node.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import floorline
from support.layouts import BUILT, NODE_ROUTER, PACKAGE, POETRY, PROJECT, ROUTER, lay_out, package
from support.sandbox import REPO, Sandbox

pytestmark = pytest.mark.timeout(1800)  # an install is slow on a busy machine

HERE = f"3.{sys.version_info.minor}"
OLD_SIX, OLD_CLICK = "1.15.0", "7.1.2"
"""Locked, though newer ones are allowed. floorline itself needs a later click."""
UV = f"uv lock -P six=={OLD_SIX}"
NARROW = (
    f'sed -i.bak \'s/"six"/"six=={OLD_SIX}"/; s/six = "\\*"/six = "{OLD_SIX}"/\' pyproject.toml'
)
WIDEN = "mv pyproject.toml.bak pyproject.toml"
POETRY_LOCK = f"{NARROW} && poetry lock && {WIDEN} && poetry lock"
PINS = f"six=={OLD_SIX}\nclick=={OLD_CLICK}\n"
FLAT, SRC = package("app"), package("src/app")
GRADER = "import six\n\ndef same(output, expected):\n    return output == expected\n"


def poetry(mode="", python="^3.9"):
    return {"pyproject.toml": POETRY.format(mode=mode, python=python)}


def built(more=""):
    return {"pyproject.toml": PROJECT + more + BUILT}


def layout(files, lock="", *, folder=".", ci="github", six=OLD_SIX, python=HERE, **init):
    return files, lock, folder, ci, six, python, init or {"command": "python -m app.router"}


def node(lock, more="", command="node router.js"):
    files = {"package.json": PACKAGE % more, "router.js": NODE_ROUTER}
    return layout(files, lock, six=None, python=None, command=command)


RANGE = 'requires-python = ">=3.9"\n'
LAYOUTS = {
    "pip-flat": layout(built() | FLAT, six=None),
    "pip-src": layout(built() | SRC, six=None),
    "pip-one-module": layout(
        built() | {"app.py": ROUTER}, six=None, command="cd .. && python -m app"
    ),
    "pip-requirements-flat": layout({"requirements.txt": PINS} | FLAT, target="app.router:route"),
    "pip-requirements-src": layout(built() | {"requirements.txt": PINS} | SRC),
    "pip-not-a-package": layout(built() | FLAT | {"data/a.txt": ""}, six=None),
    "pip-older-python": layout(
        {"requirements.txt": PINS, ".python-version": "3.10\n"} | FLAT,
        python="3.10",
        target="app.router:route",
    ),
    "uv-flat": layout({"pyproject.toml": PROJECT + RANGE} | FLAT, UV),
    "uv-src": layout(built(RANGE) | SRC, UV),
    "uv-own-grader": layout(
        built(RANGE) | SRC | {"grade.py": GRADER},
        UV,
        target="app.router:route",
        grader="grade:same",
    ),
    "uv-in-a-folder-gitlab": layout(built(RANGE) | SRC, UV, folder="my app", ci="gitlab"),
    "poetry-flat": layout(poetry() | FLAT, POETRY_LOCK),
    "poetry-src": layout(poetry() | SRC, POETRY_LOCK),
    "poetry-no-package": layout(poetry("package-mode = false") | FLAT, POETRY_LOCK, folder="api"),
    "poetry-older-python": layout(poetry(python="~3.10") | SRC, POETRY_LOCK, python="3.10"),
    "pdm": layout(
        {"pyproject.toml": PROJECT + RANGE} | FLAT, "pdm lock && rm -f .pdm-python", six=None
    ),
    "pipenv": layout({"Pipfile": f'[packages]\nsix = "=={OLD_SIX}"\n'} | FLAT, "pipenv lock"),
    "npm": node("npm install --package-lock-only"),
    "pnpm-built": node(
        "npx --yes pnpm@9.15.0 install --lockfile-only",
        ', "packageManager": "pnpm@9.15.0", "scripts": {"build": "mkdir dist; cp router.js dist"}',
        "node dist/router.js",
    ),
    "yarn": node("npx --yes yarn@1 install"),
}


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, REPO], check=True
    )
    return next(folder.glob("*.whl"))


def shell(script, folder, env):
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=env, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def jobs_of(box, ci):
    """The scripts of the calibrate job and of the gate job: the install, then the command."""
    load = YAML(typ="safe").load
    if ci == "gitlab":
        shared, gate, calibrate = load(box.read(".gitlab-ci.yml")).values()
        install = "\n".join(shared["before_script"])
        again = next(line for line in shared["before_script"] if line.startswith(". "))
        return install, *("\n".join([again, *job["script"]]) for job in (calibrate, gate))
    files = (box / ".github/workflows").iterdir()
    steps = (step for file in files for job in load(file)["jobs"].values() for step in job["steps"])
    runs = {step["name"]: step["run"] for step in steps if "run" in step}
    return runs["Install"], runs["Calibrate"], runs["Gate"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_first_run_installs_the_project_as_locked_and_gates_it(name, wheel, tmp_path):
    files, lock, folder, ci, six, python, options = LAYOUTS[name]
    ours = str(Path(sys.executable).parent)
    path = os.pathsep.join(entry for entry in os.environ["PATH"].split(os.pathsep) if entry != ours)
    env = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"} | {
        "CI": "true",
        "PIP_NO_COMPILE": "0",  # pip reads this one backwards: nothing is compiled ahead
        "PDM_CHECK_UPDATE": "false",
        "UV_PYTHON_DOWNLOADS": "never",
        "POETRY_VIRTUALENVS_PATH": str(tmp_path / "made"),
        "WORKON_HOME": str(tmp_path / "made"),
        "npm_config_prefix": str(tmp_path / "runner"),
        "npm_config_audit": "false",
    }
    if python not in (None, HERE) and not shutil.which(f"python{python}"):
        pytest.skip(f"no python{python} on PATH")
    box = Sandbox(tmp_path / "author")
    box.git("init", "-q", "-b", "main")
    lay_out(box, files | {".gitignore": "node_modules\n.venv\n"}, folder)
    code, said = shell(lock, box / folder, env | {"PATH": f"{ours}{os.pathsep}{path}"})
    assert code == 0, said
    floorline.init(box / folder, cases="tickets.csv", ci=ci, source=str(wheel), **options)
    box.commit()

    clone = Sandbox(tmp_path / "clone")
    clone.git("clone", "-q", str(box.root), ".")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "runner"], check=True)
    env["PATH"] = f"{tmp_path / 'runner/bin'}{os.pathsep}{path}"
    install, calibrate, gate = jobs_of(clone, ci)
    versions = "import six, sys; print('six', six.__version__, 'python', sys.version)"
    code, said = shell(install + (f'\npython -c "{versions}"' if python else ""), clone.root, env)
    assert code == 0, said
    assert not python or f" python {python}." in said
    assert not six or f"six {six} python" in said
    assert clone.git("diff", "--name-only") == ""

    code, said = shell(calibrate, clone.root, env)
    assert code == 0, said
    [schema] = (box / folder).rglob("floorline.schema.json")
    evals = clone / schema.parent.relative_to(box.root)
    shutil.copytree(clone / "calibrated", evals, dirs_exist_ok=True)
    assert "floor = 1.0" in (evals / "floors.toml").read_text()
    code, said = shell(gate, clone.root, env)
    assert code == 0, said
    for file in [*clone.git("ls-files").split("\n"), "dist/router.js"]:
        if file.endswith(("router.py", "app.py", "router.js")) and (clone / file).exists():
            clone.edit(file, "shipping", "account")
    code, said = shell(gate, clone.root, env)
    assert (code, "below-floor" in said) == (1, True), said


@pytest.mark.parametrize("pip", ["pip==23.2.1", "pip>=24.1"])
def test_old_and_new_pip_take_a_local_git_source(pip, tmp_path):
    box = Sandbox(tmp_path / "project")
    floorline.init(box.root, source=f"git+{REPO.as_uri()}")
    install = jobs_of(box, "github")[0].strip()
    script = f"{sys.executable} -m venv e && . e/bin/activate && pip install '{pip}'"
    code, said = shell(f"{script} && {{\n{install} --no-deps\n}}", tmp_path, os.environ)
    assert (code, "Successfully installed floorline" in said) == (0, True), said
