"""No way in the table ends in exit 0, each remedy works, and docs/green.md lists them all."""

import re
import shlex
from itertools import chain

import pytest

from support.projects import call, codes, expect, said
from support.sandbox import REPO
from support.ways_unjudged import NO_SCORE, NOTHING, OTHERS, STALE
from support.ways_weakened import HIDDEN, WEAKER

PAGE = REPO / "docs" / "green.md"
WAYS = {
    "A case has no score": NO_SCORE,
    "There is nothing to judge": NOTHING,
    "A live suite's baseline is stale": STALE,
    "The runs are not this system's, or the base is unknown": OTHERS,
    "The gate is weakened": WEAKER,
    "A regression is hidden in the mean": HIDDEN,
}


@pytest.mark.parametrize("way", list(chain(*WAYS.values())), ids=lambda way: way.what)
def test_it_is_never_green(way, request, monkeypatch):
    box = request.getfixturevalue(way.start)
    way.change(box)
    monkeypatch.chdir(box.root)
    for name, value in way.env.items():
        monkeypatch.setenv(name, value)
    report = expect(call(box, "gate", *way.suites, **way.flags), way.exit, way.words)
    assert way.code in codes(report, "warning" if way.flags.get("strict") else "error")
    assert str(box.root) not in report.to_json()
    if way in STALE:
        assert codes(report) == codes(call(box, "check")) == [way.code]
        run_the_remedy(box, report)
    elif way in WEAKER:
        assert set(codes(report)) == {way.code}
        waive(box, way)


def run_the_remedy(box, report):
    _, command, suite, flag = shlex.split(re.search("`(.*)`", said(report))[1])
    assert flag == "--live"
    lower = {"lower": True} if command == "calibrate" else {}
    expect(call(box, command, suite, live=True, runs=2, **lower), 0)
    expect(call(box, "gate"), 0)


def waive(box, way):
    expect(call(box, "waive", reason="we mean it", base="main"), 0)
    waivers = expect(call(box, "gate", *way.suites, **way.flags), 0).waivers
    assert any(way.words in str(w.signatures) and w.reason == "we mean it" for w in waivers)


def test_the_manual_shows_the_same_table():
    sections = dict(re.findall(r"(?ms)^## (.+?)\n(.*?)(?=^## |\Z)", PAGE.read_text("utf-8")))
    shown = {
        title: re.findall(r"(?m)^\| (.+) \| (\d) \| `([a-z-]+)` \|$", section)
        for title, section in sections.items()
    }
    assert {title: rows for title, rows in shown.items() if rows} == {
        title: [(way.what, str(way.exit), way.code) for way in ways] for title, ways in WAYS.items()
    }
