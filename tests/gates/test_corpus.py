import pytest

from support.projects import CONFIG, call, codes, expect, said
from support.sandbox import Sandbox

SEARCH = """\
import os, pathlib

def search(query):
    folder = pathlib.Path(os.environ.get("DOCS") or os.environ["FLOORLINE_CORPUS_DOCS"])
    assert folder.is_absolute()
    return [f"docs/{path.name}" for path in folder.glob("*.md") if query in path.read_text()]
"""


def documents(box, folder):
    for word in ("ant", "bee", "cat"):
        box.write(f"{folder}/{word}.md", word)


def project(box, corpus):
    box.write("app.py", SEARCH)
    box.write(
        "q.jsonl",
        [{"input": word, "expected": [f"docs/{word}.md"]} for word in ("ant", "bee", "cat")],
    )
    box.write("evals/floors.toml", "[suites.s.overall]\nmrr = 1.0")
    suite = (
        '[suites.s]\ncases = "q.jsonl"\ntarget = { python = "app:search" }\ngrader = "ranking"\n'
    )
    box.write(CONFIG, f"{suite}corpus.docs = {{ {corpus} }}\n")
    return box


def test_a_missing_empty_or_partial_corpus_is_not_a_regression(box):
    project(box, 'path = "data"')
    expect(call(box, "gate"), 3, "is missing at data")
    box.write("data/.gitkeep", "x")
    expect(call(box, "gate"), 3, "is empty at data")
    documents(box, "data")
    expect(call(box, "gate", strict=True), 0)
    (box / "data/bee.md").unlink()
    assert codes(expect(call(box, "gate"), 3, "1 of 3 cases", "docs/bee.md")) == ["missing-corpus"]


def test_its_variable_overrides_the_path_and_reaches_the_target(box, monkeypatch):
    documents(project(box, 'path = "data", env = "DOCS"'), "data")
    expect(call(box, "gate"), 0)
    monkeypatch.setenv("DOCS", str(box / "elsewhere"))
    assert str(box.root) not in said(expect(call(box, "gate"), 3, "where DOCS points"))
    (box / "data").rename(box / "elsewhere")
    expect(call(box, "gate"), 0)


def test_it_is_cloned_at_its_revision(box, tmp_path):
    remote = Sandbox(tmp_path / "remote")
    documents(remote, ".")
    whole = remote.commit()
    project(box, f'git = "{remote.root.as_uri()}", rev = "main"')
    expect(call(box, "gate", strict=True), 0)
    remote.git("rm", "-q", "bee.md")
    remote.commit()
    expect(call(box, "gate"), 3, "docs/bee.md")
    box.edit(CONFIG, '"main"', f'"{whole}"')
    expect(call(box, "gate"), 0)
    remote.root.rename(tmp_path / "gone")
    expect(call(box, "gate"), 0)
    assert {path.name for path in (box / ".floorline/corpus").glob("*/*")} == {"docs"}
    box.edit(CONFIG, whole, "v9")
    expect(call(box, "gate"), 3, "cannot be fetched at v9")


def test_an_edited_corpus_makes_a_recording_stale(box):
    documents(project(box, 'path = "data"'), "data")
    box.edit(CONFIG, "[suites.s]", '[suites.s]\nlane = "live"')
    expect(call(box, "record", live=True), 0)
    box.write("data/ant.md", "aunt")
    expect(call(box, "gate"), 3, "the corpus docs changed")


@pytest.mark.parametrize(
    ("path", "ignored", "words"),
    [
        ("data", "data/", 'the corpus "docs": git ignores data'),
        ("data", "q.jsonl", "the cases: git ignores q.jsonl"),
        ("{root}/data", "", "the path of data is absolute"),
        ("../data", "", "outside the repo"),
    ],
)
def test_what_ci_could_not_rebuild_draws_a_warning(box, path, ignored, words):
    path = path.format(root=box.root)
    documents(project(box, f'path = "{path}"'), path)
    box.write(".gitignore", ignored)
    box.commit()
    report = expect(call(box, "gate"), 0, words)
    assert codes(report, "warning") == ["not-rebuildable"]
    assert str(box.root) not in report.to_json()
