from pathlib import Path

import pytest

from floorline.errors import DataError
from floorline.runs.checkout import copy_files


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
