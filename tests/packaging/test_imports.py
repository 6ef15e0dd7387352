"""What the sources import, held against what the package declares and what Windows has.

`make lint` type-checks for Windows, which finds a POSIX-only attribute wherever it is used.
"""

import ast
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from floorline.extras import how_to_install
from floorline.model.targets import PROVIDERS, ModelSpec
from support.sandbox import REPO

PROJECT = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
EXTRAS = {k: v for k, v in PROJECT["optional-dependencies"].items() if k not in ("test", "dev")}
SDKS = {ModelSpec(model=f"{provider}:m").sdk for provider in PROVIDERS}
POSIX_ONLY = {"curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog"}
POSIX_ONLY |= {"termios", "tty"}


@pytest.fixture(scope="module")
def trees():
    return {path: ast.parse(path.read_bytes()) for path in (REPO / "src").rglob("*.py")}


def imports(node):
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [node.module.partition(".")[0]]
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "import_module":
        return [arg.value.partition(".")[0] for arg in node.args if isinstance(arg, ast.Constant)]
    return []


def names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def test_what_is_imported_is_declared_and_what_is_declared_is_imported(trees):
    used = {name for tree in trees.values() for node in ast.walk(tree) for name in imports(node)}
    foreign = {name for name in used - sys.stdlib_module_names if not name.startswith("floorline")}
    homes = metadata.packages_distributions() | {"ruamel": ["ruamel.yaml"], "distributed": ["dask"]}
    packages = names(homes.get(name, [name])[0] for name in foreign | SDKS)
    declared = names(PROJECT["dependencies"]).union(*map(names, EXTRAS.values()))
    # Only pytest itself loads the plugin, and only a caller who asks for a frame needs pandas.
    assert packages - {"pytest", "pandas"} == declared


def test_every_dependency_has_a_lower_bound_and_no_other():
    for group in (PROJECT["dependencies"], *EXTRAS.values()):
        for requirement in group:
            assert [s.operator for s in Requirement(requirement).specifier] == [">="], requirement


def unguarded(node):
    """POSIX-only imports that neither a `try` nor a test of the platform comes before."""
    yield from POSIX_ONLY.intersection(imports(node))
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and "sys.platform" in ast.unparse(child.test):
            if isinstance(child.body[-1], ast.Return | ast.Raise):
                return
        elif not (isinstance(child, ast.Try) and catches_import_errors(child)):
            yield from unguarded(child)


def catches_import_errors(block):
    return any(h.type and "ImportError" in ast.unparse(h.type) for h in block.handlers)


def test_nothing_imports_a_posix_only_module_unguarded(trees):
    assert [(path, name) for path, tree in trees.items() for name in unguarded(tree)] == []


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import os, fcntl", ["fcntl"]),
        ("def f():\n from pwd import getpwuid", ["pwd"]),
        ("try:\n import pty\nexcept OSError:\n pass", ["pty"]),
        ("if sys.platform == 'win32':\n x = 1\nimport pty", ["pty"]),
        ("try:\n import pty\nexcept ImportError:\n pass", []),
        ("if sys.platform != 'win32':\n import pty", []),
        ("def f():\n if sys.platform == 'win32':\n  return\n import pty", []),
    ],
)
def test_the_check_for_posix_modules_can_fail(source, found):
    assert list(unguarded(ast.parse(source))) == found


@pytest.mark.parametrize(
    ("mark", "command"),
    [
        ("pipx_metadata.json", "pipx inject floorline"),
        ("uv-receipt.toml", 'uv pip install --python "$(uv tool dir)/floorline"'),
    ],
)
def test_an_isolated_install_is_told_its_own_tools_command(mark, command, tmp_path, monkeypatch):
    (tmp_path / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert f'{command} "pyarrow>=' in how_to_install("parquet")


def test_with_no_metadata_to_go_by_the_line_is_for_a_checkout():
    assert how_to_install("undeclared").endswith('pip install ".[undeclared]"')
