"""The public interface only grows. Run interface.py to add what is new to the snapshot."""

import click
import pytest

from compatibility import interface
from floorline.cli.commands.gate import command as gate
from floorline.graders.registry import BUILT_IN


def broken():
    return interface.breaks(interface.snapshot(), interface.current())


def test_nothing_in_the_snapshot_is_gone_or_changed():
    assert broken() == []


def test_a_lost_flag_or_grader_and_a_new_required_flag_are_caught(monkeypatch):
    kept = [parameter for parameter in gate.params if parameter.name != "strict"]
    added = [click.Option(["--free"]), click.Option(["--must"], required=True)]
    monkeypatch.setattr(gate, "params", kept + added)
    monkeypatch.delitem(BUILT_IN, "number")
    found = broken()
    assert "no longer: config.suites.*.grader(number).tolerance" in found
    assert [line for line in found if "number" not in line] == [
        "no longer: floorline gate --strict",
        "now: floorline gate needs --must",
    ]


@pytest.mark.parametrize(
    ("changed", "is_breaking"),
    [
        (lambda a, b=1, *, c=None, d=2: None, False),
        (lambda a=0, b=1, c=None: None, False),
        (lambda a, b=1: None, True),
        (lambda a, b=2, *, c=None: None, True),
        (lambda a, *, b=1, c=None: None, True),
        (lambda a, d=0, b=1, *, c=None: None, True),
        (lambda z, b=1, *, c=None: None, True),
        (lambda a, b=1, *, c: None, True),
        (lambda a, b=1, *, c=None, d: None, True),
    ],
)
def test_which_changes_to_a_signature_break_it(changed, is_breaking):
    old, new = (
        interface.sorted_out(["f", *interface.signature_facts("f", function)])
        for function in (lambda a, b=1, *, c=None: None, changed)
    )
    assert bool(interface.breaks(old, new)) == is_breaking
