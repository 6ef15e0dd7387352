import json

from floorline.errors import suggest
from floorline.model.report import Report


def test_json_in_a_log_holds_no_runner_command():
    text = "###[error]a \\##vso[task.complete]"
    printed = Report.of("gate", [], summary=text).to_json()
    assert "##[" not in printed
    assert "##vso[" not in printed
    assert json.loads(printed)["summary"] == text


def test_a_key_made_of_known_ones_suggests_the_first():
    assert '"relative"?' in suggest("relative_tolerance", ["tolerance", "relative"])
    assert '"required"?' in suggest("required_phases", ["required_handoffs", "required"])
