"""No way in the table ends in exit 0, each remedy works, and docs/green.md counts them all."""

import re
import shlex
from itertools import chain

import pytest

from support.generated import WAYS, ways
from support.projects import call, codes, expect, said
from support.sandbox import REPO
from support.ways_unjudged import STALE
from support.ways_weakened import WEAKER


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
    assert ways() in (REPO / "docs/green.md").read_text("utf-8"), "Run `make docs`."
