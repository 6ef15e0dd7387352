"""Paths into JSON values."""

import json

import pytest

from floorline.formats import paths

REPLY = {"Hits": [{"id": "a"}, {"id": "b", "rank": 2}], "none": None}


@pytest.mark.parametrize(
    ("path", "value"),
    [("Hits[0].id", "a"), ("Hits.-1.id", "b"), ("Hits.*.id", ["a", "b"]), ("none", None)],
)
def test_follow(path, value):
    assert paths.follow(REPLY, paths.steps(path)) == value


@pytest.mark.parametrize(
    "path",
    ["hits", "Hits.2", "Hits.id", "Hits.*.rank", "none.a", "Hits." + "9" * 5000],
    ids=lambda path: path[:12],
)
def test_what_is_not_there(path):
    with pytest.raises(LookupError):
        paths.follow(REPLY, paths.steps(path))
    assert paths.get(REPLY, *paths.steps(path)) is None


def test_the_exact_spelling_of_a_key_comes_first():
    assert paths.key_in({"A": 1, "a": 2}, "a", str.lower) == "a"
    assert paths.key_in({"A": 1}, "a", str.lower) == "A"


def test_each_value_is_parsed_before_it_is_stepped_into():
    assert paths.follow(json.dumps({"a": "[1, 2]"}), ["a", "1"], parse=json.loads) == 2


@pytest.mark.parametrize(
    ("path", "values"),
    [("hits.id", ["a", "b"]), ("hits.*.rank", [2]), ("hits[1].*", ["b", 2]), ("none", [])],
)
def test_gather_leaves_out_what_is_not_there(path, values):
    assert paths.gather(REPLY, path, str.lower) == values
