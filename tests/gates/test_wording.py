import json
import re
import shlex

import click
import pytest

from floorline.cli.main import COMMANDS, cli
from floorline.cli.output import render
from floorline.errors import UsageError, suggest
from floorline.model.report import Report
from floorline.reports import outline
from floorline.reports.annotations import annotations
from support.projects import CONFIG, FLOORS, SUITE, append, call, codes, crash, regress, router


def test_json_in_a_log_holds_no_runner_command():
    text = "###[error]a \\##vso[task.complete]"
    printed = Report.of("gate", [], summary=text).to_json()
    assert "##[" not in printed
    assert "##vso[" not in printed
    assert json.loads(printed)["summary"] == text


def test_a_key_made_of_known_ones_suggests_the_first():
    assert '"relative"?' in suggest("relative_tolerance", ["tolerance", "relative"])
    assert '"required"?' in suggest("required_phases", ["required_handoffs", "required"])


@pytest.mark.parametrize(
    ("old", "new", "meant"),
    [
        ("slices =", "slice =", "slices"),
        ('"label"', '"lable"', "label"),
        ('"label"', '{ name = "label", lables = ["bug"] }', "labels"),
        ('"accuracy"', '"acuracy"', "accuracy"),
    ],
)
def test_an_unknown_name_suggests_the_nearest_and_lists_no_other(box, old, new, meant):
    router(box).edit(CONFIG, old, new)
    with pytest.raises(UsageError) as raised:
        call(box, "run")
    assert raised.value.remedy.startswith(f'Did you mean "{meant}"?')
    assert "," not in raised.value.remedy


def test_a_name_like_no_other_gets_a_short_list():
    assert suggest("zzz", ["b", "a"]) == "Known: a, b."
    assert suggest("zzz", (f"key{n}" for n in range(40))).count("key") == 5


def test_an_unknown_command_suggests_the_nearest():
    with pytest.raises(click.UsageError, match='Did you mean "gate"'):
        cli.main(["gat"], standalone_mode=False)


def test_help_groups_the_commands_with_the_everyday_ones_first():
    groups = cli.get_help(click.Context(cli)).partition("Options:")[2].split("\n\n")[1:]
    listed = [re.findall(r"(?m)^  (\w+)  ", group) for group in groups]
    assert listed[0] == ["init", "run", "calibrate", "gate", "report"]
    assert [name for names in listed for name in names] == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_parses(name):
    command = cli.get_command(click.Context(cli), name)
    example = command.get_help(click.Context(command)).split("Example:")[1]
    program, word, *args = shlex.split(example.partition(">")[0])
    assert (program, word) == ("floorline", name)
    command.make_context(name, args)


def shown(report):
    """How many errors a person sees in each format."""
    return {
        render(report, "text").count("\nerror["),
        render(report, "markdown").count("**Error**"),
        render(report, "html").count('<span class="pill">error</span>'),
        sum(line.startswith("::error") for line in annotations(report.findings)),
    }


def three_suites(box):
    router(box)
    for name in ("target", "third"):
        append(box, CONFIG, SUITE.replace("suites.tickets", f"suites.{name}"))
    return box


def test_a_broken_import_in_three_suites_is_shown_once(box):
    append(three_suites(box), "app.py", "import nowhere")
    report = call(box, "run")
    assert codes(report) == ["target-import", "unhealthy-run"] * 3
    assert shown(report) == {1}
    assert "target, third" in render(report, "text")


def test_crashes_are_joined_only_if_the_error_is_the_same(box):
    crash(three_suites(box), "1, 2, 3, 4, 5")
    append(box, CONFIG, 'exclude = { channel = ["chat"] }')
    append(box, CONFIG, SUITE.replace("suites.tickets", "suites.own").replace(":route", ":own"))
    append(box, "app.py", "def own(text):\n    raise KeyError('KEY')")
    report = call(box, "run")
    assert codes(report) == ["unhealthy-run"] * 4
    assert [cause.positions for cause in outline.causes(report.findings)] == [[0, 1, 2], [3]]
    assert shown(report) == {2}


SLICE_FLOORS = "".join(
    f'[suites.tickets."channel={name}"]\naccuracy = 0.9\n' for name in ("chat", "email")
)


def test_one_drop_that_misses_three_floors_is_shown_once(box):
    regress(router(box, floors=f"accuracy = 0.9\n{SLICE_FLOORS}"), "*range(12)")
    report = call(box, "gate")
    assert codes(report) == ["below-floor"] * 3
    assert render(report, "junit").count("<failure") == 3
    assert shown(report) == {1}
    lead = outline.joined(report.findings)[0]
    assert (lead.slice, sum("channel=" in line for line in lead.details[-2:])) == ("overall", 2)


def test_slices_that_fail_on_different_cases_are_shown_apart(box):
    regress(router(box), "*range(12)")
    box.write(FLOORS, f"format = 1\n{SLICE_FLOORS}")
    assert shown(call(box, "gate")) == {2}


@pytest.mark.parametrize("named", [(), ("tickets",)])
def test_a_tier_is_unchecked_only_if_the_project_has_such_a_suite(box, named):
    report = call(router(box), "run", *named)
    assert (report.tiers.ran, report.tiers.not_run) == (["unit"], [])
    assert "Not checked" not in render(report, "text")
    flow = SUITE.replace("suites.tickets", "suites.flow").partition("grader")[0]
    append(box, CONFIG, f'{flow}grader = "choreography"')
    report = call(box, "run", *named)
    assert (report.tiers.ran, report.tiers.not_run) == (["unit"], ["acceptance"])
