"""Small projects of each common kind. Every one's router needs the package `six` or `ms`."""

from support.router import SYSTEM, add_router

BUILT = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n'
POETRY = """
[tool.poetry]
name = "app"
version = "1"
{mode}
[tool.poetry.dependencies]
python = "{python}"
six = "*"

[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""
ROUTER = f"import six\n{SYSTEM}\nif __name__ == '__main__':\n    print(route(input()))\n"
NODE_ROUTER = """
require("ms");
const text = require("fs").readFileSync(0, "utf8");
console.log(/refund/.test(text) ? "billing" : /parcel/.test(text) ? "shipping" : "account");
"""
PACKAGE = '{"name": "app", "version": "1.0.0", "dependencies": {"ms": "^2.0.0"}%s}'


def lay_out(box, files, folder="."):
    """The files, with the router's gold beside them."""
    add_router(box, folder)
    (box / folder / "router.py").unlink()
    for name, text in files.items():
        box.write(f"{folder}/{name}", text)


def package(where):
    return {f"{where}/__init__.py": "", f"{where}/router.py": ROUTER}
