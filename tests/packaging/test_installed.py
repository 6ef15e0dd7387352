"""What a user gets, in an environment outside the checkout that has no extra."""

import re
import shlex
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

import floorline
from floorline.model.targets import PROVIDERS
from support.loading import parquet
from support.projects import call, cases, router
from support.sandbox import REPO

EXTRAS = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["optional-dependencies"]
SHIPPED = {".py", ".typed", ".j2", ".html", ".css", ".js", ".mjs", ".csv", ".toml"}


def test_the_wheel_holds_the_sources_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = [path.relative_to(REPO / "src") for path in (REPO / "src").rglob("*") if path.is_file()]
    sources = [path for path in files if not {"__pycache__", ".floorline"} & set(path.parts)]
    assert names == {path.as_posix() for path in sources}
    assert "floorline/py.typed" in names
    assert [path for path in sources if path.suffix not in SHIPPED] == []


def test_the_sdist_holds_the_sources_and_the_manual(sdist):
    with tarfile.open(sdist) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()} - {".gitignore", "PKG-INFO"}
    assert tops == {
        "LICENSE",
        "README.md",
        "docs",
        "floorline.schema.json",
        "pyproject.toml",
        "src",
    }


def test_every_module_imports_from_the_wheel_alone(installed, tmp_path):
    program = """
import importlib, pkgutil, floorline
for module in pkgutil.walk_packages(floorline.__path__, "floorline."):
    if not module.name.endswith(("__main__", "pytest_plugin", "worker.program")):
        print(importlib.import_module(module.name).__file__)
"""
    files = installed.run("python", "-c", program, cwd=tmp_path).expect(0).out.splitlines()
    assert len(files) > len(list((REPO / "src").rglob("*.py"))) - 10
    assert [file for file in files if not file.startswith(str(installed.home))] == []


def test_demo(installed, tmp_path):
    assert "below-floor" in installed.run("floorline", "demo", cwd=tmp_path).expect(0).out


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_init_then_calibrate_then_gate(installed, wheel, box, service):
    box.commit()
    installed.run("floorline", "init", "--ci", service, cwd=box.root).expect(0)
    assert any(wheel.name in path.read_text() for path in box.root.rglob("*.yml"))
    installed.run("floorline", "calibrate", "--runs", 2, cwd=box.root).expect(0)
    page = installed.run("floorline", "gate", "--format", "html", cwd=box.root).expect(0).out
    assert "<style" in page and "<script" in page


def test_an_isolated_install_gates_a_project_in_its_own_environment(
    installed, other_environment, box
):
    router(box, floors="accuracy = 0.9")
    box.edit("app.py", "import os", "import os, only_there")
    (other_environment.path("purelib") / "only_there.py").write_text("")
    assert other_environment.run("python", "-c", "import msgspec", cwd=box.root).code == 1

    def gate(**env):
        return installed.run("floorline", "gate", "--format", "json", cwd=box.root, env=env)

    assert "target-import" in gate().expect(3).codes
    active = gate(VIRTUAL_ENV=str(other_environment.home)).expect(0)
    assert active.metric("tickets", "accuracy")["value"] == 0.95
    box.edit("floorline.toml", "[suites", 'interpreter = "../environment"\n[suites')
    assert gate().expect(0).metric("tickets", "accuracy")["value"] == 0.95


def with_model(provider):
    target = f'{{ model = "{provider}:m", base_url = "http://127.0.0.1:9", api_key_env = false }}'
    return '{ python = "app:route" }', target, ["run", "--live"]


KEYLESS = ["--model", "openai:m", "--model-option", "base_url=http://127.0.0.1:9"]
KEYLESS += ["--model-option", "api_key_env=false"]
USES = {
    **{provider: with_model(provider) for provider in PROVIDERS},
    "dask": ("", "", ["run", "--scheduler", "local"]),
    "gepa": ("", "", ["optimize", "tickets", "--edit", "app.py", "--gepa", *KEYLESS, "--live"]),
    "parquet": ("tickets.jsonl", "tickets.parquet", ["run"]),
    "similarity": ('"label"\nmetrics = ["accuracy"]', '"similarity"', ["run"]),
    "text": ('"label"\nmetrics = ["accuracy"]', '"text"', ["run"]),
}


@pytest.mark.parametrize("extra", USES)
def test_a_missing_extra_gives_the_line_that_installs_its_packages(installed, box, extra):
    old, new, command = USES[extra]
    router(box).edit("floorline.toml", old, new)
    box.write("evals/tickets.parquet", parquet([{"id": 1, "input": "crash 1", "expected": "bug"}]))
    if extra == "gepa":
        box.write("evals/tickets.jsonl", cases(200))
        call(box, "calibrate", runs=2).raise_for_verdict()
    report = installed.run("floorline", *command, "--format", "json", cwd=box.root).expect(3).json
    (line,) = re.findall(r": pip install (.*)", "\n".join(f["remedy"] for f in report["findings"]))
    assert set(map(Requirement, shlex.split(line))) == set(map(Requirement, EXTRAS[extra]))


def test_review_without_its_extra_gives_the_line_that_installs_it(installed, box):
    call(router(box), "run").raise_for_verdict()
    said = installed.run("floorline", "review", "--no-open", cwd=box.root).expect(2).err
    (line,) = re.findall(r": pip install (.*)", said)
    assert set(map(Requirement, shlex.split(line))) == set(map(Requirement, EXTRAS["review"]))


def test_every_extra_is_tried_without():
    assert {*USES, "review"} == EXTRAS.keys() - {"test", "dev"}


USER = """\
import floorline
from floorline import Case, Grade, Grader, Record


class Mine(Grader):
    def grade(self, case: Case, record: Record) -> Grade:
        return Grade.passed()


code: int = floorline.gate("tickets", base="main", live=True, release="1.0").exit_code
floorline.gate(live="yes")  # refused: arg-type
floorline.gate(lvie=True)  # refused: call-arg
floorline.gaet()  # refused: attr-defined
text: str = floorline.run().exit_code  # refused: assignment
"""


def test_a_users_type_checker_sees_the_lazy_interface(installed, box):
    box.write("user.py", USER + "".join(f"reveal_type(floorline.{n})\n" for n in floorline.__all__))
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", installed.python]
    said = subprocess.run([*mypy, "user.py"], cwd=box.root, capture_output=True, text=True).stdout
    assert re.findall(r": error: .*\[(.+)\]", said) == re.findall(r"refused: (.+)", USER), said
    types = re.findall(r'Revealed type is "(.+)"', said)
    assert len(types) == len(floorline.__all__)
    assert not {"Any", "object", "builtins.object"} & set(types)
