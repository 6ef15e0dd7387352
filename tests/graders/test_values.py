import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.graders.support import values

ANSWER = {"status": "fail", "note": "a } and a ``` inside"}
JSON = json.dumps(ANSWER)


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        repr(ANSWER),
        f"Here it is: {JSON}. Hope that helps [1].",
        f"```json\n{JSON}\n```",
        f"```json\r\n{JSON}\r\n```\r\n",
        f"```json {JSON} ```",
        f"```python\n{ANSWER!r}\n```",
        f'You asked for {{"status": "pass"}}, so:\n{JSON}',
        f'```\n{JSON}\n```\nIt would be {{"status": "pass"}} without the bug.',
        f'{{"broken" here}} then {JSON}',
        f'{JSON} and some {{"usage": 3}}',
    ],
)
def test_json_is_found_inside_text(text):
    assert values.object_in(text, ["status"]) == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        "",
        "no JSON",
        '{"issues": [{"status": "pass"}, {"sta',
        '{"a": NaN}',
        '{"a": "\\ud800"}',
        "[" * 50_000,
        '{"a"' * 50_000,
    ],
    ids=lambda text: text[:20],
)
def test_broken_json_gives_no_object(text):
    assert values.object_in(text) is None
    assert values.json_in(text) == text


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("STRASSE", "Straße"),
        ("ΟΔΟΣ", "οδος"),
        ("İSTANBUL IŞIK", "istanbul ışık"),
        ("cafe\u0301", "CAFÉ"),
        ("don’t  “go”\u00a0now", 'Don\'t "go"\nnow'),
        ("ＡＢＣ１２", "abc12"),
        ("co\u00adoperate", "cooperate"),
    ],
)
def test_folding(one, other):
    assert values.fold(one) == values.fold(other)


def test_folding_keeps_accents():
    assert values.fold("año") != values.fold("ano")


@pytest.mark.parametrize(
    "cell", [["a", "b"], '["a", "b"]', "['a', 'b']", "['a' 'b']", "a; b;", "a|b"]
)
def test_lists_in_cells(cell):
    assert values.as_list(cell, ";|") == ["a", "b"]


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("a.b", [0]),
        ("sources.id", ["x", "y"]),
        ("sources[].id", ["x", "y"]),
        ("sources[*].id", ["x", "y"]),
        ("sources[1].id", ["y"]),
        ("sources.5.id", []),
        ("final_answer", ["z"]),
        ("a.b.c", []),
    ],
)
def test_paths(path, found):
    output = {"a": {"b": 0}, "sources": [{"id": "x"}, {"id": "y"}, 3], "finalAnswer": "z"}
    assert values.at(output, path) == found


@given(st.text("{}[]\"'\\:,`\n 1a-", max_size=40))
def test_damaged_text_yields_only_json(text):
    for value in values.json_values(text):
        assert isinstance(json.loads(json.dumps(value, allow_nan=False)), dict | list)
