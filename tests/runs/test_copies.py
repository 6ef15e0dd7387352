import os
import subprocess
import sys
from pathlib import Path

import pytest

from floorline.errors import DataError
from floorline.project.config import load_project
from floorline.runs.checkout import copy_files, scratch_copy


def copied(box, **options):
    copy = box.root.parent / "copy"
    copy_files(box.root, copy, **options)
    return copy


def listing(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())


def test_it_holds_what_git_would_commit_less_what_is_named(box):
    for name in ("app.py", "gone.py", "evals/gold.csv", "evals/more/gold.csv"):
        box.write(name, "committed")
    box.write(".gitignore", ".env\n")
    box.commit()
    (box / "gone.py").unlink()
    for name in ("app.py", "néw file.py", ".env"):
        box.write(name, "edited")
    (box / "alias.csv").symlink_to("evals/gold.csv")
    (box / "app.py").chmod(0o755)
    copy = copied(box, without=[Path("evals")])
    assert listing(copy) == [".gitignore", "app.py", "néw file.py"]
    assert (copy / "app.py").read_text() == "edited"
    assert (copy / "app.py").stat().st_mode & 0o100


def test_no_link_leads_back(box):
    inside, outside = box.write("data/a", "original"), box.write("../elsewhere/b", "original")
    links = {"absolute": inside, "relative": "data/a", "out": outside, "folder": outside.parent}
    for name, target in (links | {"up": "..", "loop": "loop"}).items():
        (box / name).symlink_to(target)
    copy = copied(box)
    for name in ("absolute", "relative", "out", "folder/b"):
        assert (copy / name).resolve().is_relative_to(copy)
        (copy / name).write_text("changed")
    assert (copy / "data/a").read_text() == "changed"
    assert inside.read_text() == outside.read_text() == "original"


def test_outside_git_environments_stay_behind(box):
    for name in ("app.py", "env/pyvenv.cfg", ".floorline/report.json", "__pycache__/app.pyc"):
        box.write(name, "")
    assert listing(copied(box)) == ["app.py"]


def test_a_copy_that_fails_is_a_clear_error(box):
    box.write("from/app.py", "")
    with pytest.raises(DataError) as raised:
        copy_files(box / "from", box.write("a file", "") / "to")
    assert raised.value.code == "cannot-copy"


CONFIG = """\
[suites.s]
cases = "cases.csv"
grader = "exact"
target = { python = "shop:answer" }
"""


def two_commits(box):
    """Returns the first one."""
    box.write("floorline.toml", CONFIG)
    box.write("cases.csv", "id,input,expected\na,1,old\n")
    box.write("lib/shop.py", "def answer(_): return 'old'\n")
    box.write(".gitignore", "model.bin\n")
    box.commit()
    box.git("tag", "first")
    box.write("lib/shop.py", "def answer(_): return 'new'\n")
    box.write("added.py", "")
    box.commit()
    box.write("model.bin", "weights")
    return "first"


def test_a_commit_is_copied_with_nothing_of_later_ones_and_then_removed(box):
    first = two_commits(box)
    project = load_project(box / "floorline.toml")
    with scratch_copy(project, commit=first, without=[box / "cases.csv"]) as copy:
        copy.add_ignored(copy.ignored())
        assert listing(copy.path) == [".gitignore", "floorline.toml", "lib/shop.py", "model.bin"]
        assert "old" in (copy.root / "lib/shop.py").read_text()
    assert not copy.holder.exists()


def test_a_python_that_names_the_checkout_imports_the_commit(box):
    first = two_commits(box)
    site = box.write("../site/shop.pth", f"{box / 'lib'}\n").parent
    code = f"import site; site.addsitedir({str(site)!r}); import shop; print(shop.answer(1))"
    with scratch_copy(load_project(box / "floorline.toml"), commit=first) as copy:
        said = [
            subprocess.check_output([sys.executable, "-Bc", code], env=os.environ | more, text=True)
            for more in ({}, copy.variables())
        ]
    assert said == ["new\n", "old\n"]


def test_a_shallow_clone_gives_a_commit_that_is_on_none_of_its_branches(box):
    first, shallow = two_commits(box), box.root.parent / "shallow"
    box.git("clone", "--depth=1", "--no-tags", box.root.as_uri(), str(shallow))
    box.git("-C", str(shallow), "fetch", "--depth=1", "origin", first)
    with scratch_copy(load_project(shallow / "floorline.toml"), commit="FETCH_HEAD") as copy:
        assert "old" in (copy.root / "lib/shop.py").read_text()


def test_a_submodule_is_copied_as_the_commit_pins_it(box):
    def commit_inner(text):
        box.write("inner/prompt.txt", text)
        box.git("-C", "inner", "add", ".")
        box.git("-C", "inner", "commit", "-m", text)

    box.git("init", "inner")
    commit_inner("old")
    first = two_commits(box)
    commit_inner("new")
    with scratch_copy(load_project(box / "floorline.toml"), commit=first) as copy:
        assert (copy.root / "inner/prompt.txt").read_text() == "old"


def test_a_commit_that_is_not_there_is_a_clear_error(box):
    two_commits(box)
    project = load_project(box / "floorline.toml")
    with pytest.raises(DataError) as raised, scratch_copy(project, commit="0" * 40):
        pass
    assert raised.value.code == "base-not-fetched"
