import os
import shutil

import pytest

from floorline import DataError
from floorline.project.base import find_base


@pytest.mark.skipif(os.name != "posix", reason="needs a shell script on PATH")
def test_a_checkout_of_another_owner_is_not_blamed_on_its_depth(box, tmp_path, monkeypatch):
    commit = box.commit("First")
    real = shutil.which("git")
    git = box.write("../bin/git", f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {real} "$@"')
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(git.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(DataError) as raised:
        find_base(box.root, commit)
    assert (raised.value.code, "safe.directory" in raised.value.remedy) == ("git-refused", True)

    (tmp_path / "gitconfig").write_text(f"[safe]\ndirectory = {box.root}\n")
    assert find_base(box.root, commit) == commit

    git.unlink()
    with pytest.raises(DataError, match="could not be started"):
        find_base(box.root, commit)
