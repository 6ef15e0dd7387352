import tomllib

import pytest
from jsonschema import Draft7Validator

from floorline.project.config import TOP_KEYS
from floorline.project.schema import KEY_HELP, config_schema
from floorline.project.suite_tables import SUITE_KEYS
from support.sandbox import REPO

SUITE = '[suites.a]\ncases = "a.csv"\n'


@pytest.fixture(scope="module")
def validator():
    Draft7Validator.check_schema(config_schema())
    return Draft7Validator(config_schema())


def test_the_committed_schema_is_the_one_that_the_command_prints(box):
    committed = (REPO / "floorline.schema.json").read_text(encoding="utf-8")
    is_current = box.cli("schema").expect(0).out == committed
    assert is_current, "Run: floorline schema > floorline.schema.json"


def test_it_has_and_describes_exactly_the_keys_that_the_loader_takes(validator):
    top = validator.schema["properties"]
    assert top.keys() == set(TOP_KEYS)
    assert top["suites"]["additionalProperties"]["properties"].keys() == set(SUITE_KEYS)
    assert KEY_HELP.keys() == {*TOP_KEYS, *SUITE_KEYS}


def test_every_example_is_valid(validator):
    configs = sorted(REPO.glob("examples/*/floorline.toml"))
    assert configs
    for config in configs:
        validator.validate(tomllib.loads(config.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ('grader = "label"\ntarget = { python = "a:b" }\nmax_unjudged = "2%"', True),
        ('grader = { name = "label", labels = ["x"] }\nslices = "channel"', True),
        ('grader = { name = "my.module:Mine", anything = 1 }', True),
        ('grader = "exact"\narms.b = { target = { prompt = "b.txt" }, args = { k = 1 } }', True),
        ("", False),
        ('grader = "lable"', False),
        ('grader = "label"\nslice = ["channel"]', False),
        ('grader = { name = "label", lables = ["x"] }', False),
        ('grader = "label"\ntarget = { python = "a:b", writes = "f" }', False),
        ('grader = "label"\ntrials = 0', False),
        ('grader = "label"\narms.b = { arms = {} }', False),
    ],
)
def test_it_tells_a_good_suite_from_a_bad_one(validator, text, is_valid):
    assert validator.is_valid(tomllib.loads(SUITE + text)) == is_valid
